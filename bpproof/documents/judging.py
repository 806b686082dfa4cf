"""The verdict on one link. It is proved if a fair reading is, and refuted only if every reading that fits is false."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from bpproof.documents import vocabulary as known
from bpproof.documents.court import Court
from bpproof.documents.draft import Paper, Supposition, has_tensor_notation
from bpproof.documents.literals import entries
from bpproof.documents.numbers import Arithmetic
from bpproof.documents.outline import Step, Version, is_numeric
from bpproof.documents.readings import Readings
from bpproof.documents.tokens import Unread
from bpproof.documents.translate import Reading
from bpproof.documents.tree import Node
from bpproof.report import Link


@dataclass(frozen=True)
class Finding:
    """A verdict, with the reading that it is about."""

    link: Link
    reading: Reading | None = None
    supposed: Supposition = Supposition()
    paste: str = ""


def unread(reason: str, paste: str = "") -> Finding:
    return Finding(Link(None, "unread", reason), paste=paste)


def _flat(tree: Node) -> Node:
    return tree.bare.with_args(*map(_flat, tree.bare.args))


class Hearing:
    """Judges the links of one version of the model."""

    def __init__(self, paper: Paper, version: Version) -> None:
        self.paper, self.version = paper, version
        self._courts: dict[Supposition, Court | Unread] = {}
        self._balance: dict[str, int] = {}

    def court(self, supposed: Supposition) -> Court:
        if supposed not in self._courts:
            try:
                self._courts[supposed] = Court(self.paper, self.version, supposed)
            except Unread as error:
                self._courts[supposed] = error
        if isinstance(court := self._courts[supposed], Unread):
            raise court
        return court

    def finding(self, step: Step) -> Finding:
        """A side that cannot be read is stepped over, so that the ends of a chain are still compared."""
        if step.right.tree is None:
            return unread(step.right.fault)
        found = None
        for side in reversed(step.chain.sides[max(0, step.number - 3) : step.number]):
            earlier = self._between(step, side.tree, step.right.tree) if side.tree else unread(side.fault)
            if (
                found is None
                or earlier.link.verdict == "proved"
                or (earlier.link.verdict == "refuted" and not is_numeric(step.right.tree))
            ):
                found = earlier
            if found.link.verdict != "unread":
                break
        doubt = step.left.doubt or step.right.doubt
        return unread(doubt) if found is None or (doubt and found.link.verdict == "refuted") else found

    def _between(self, step: Step, left: Node, right: Node) -> Finding:
        try:
            if left.all("matrix") or right.all("matrix"):
                return self._by_entries(step, left, right)
            plain = self.court(Supposition())
            bases = [Supposition(), Supposition(written_out=True)][: 1 + plain.world.has_both]
            decimals = any("." in each.text for side in (left, right) for each in side.all("number"))
            approximate = step.right.sign is not None and step.right.sign.text == "≈"
            if not (decimals and (is_numeric(left) or is_numeric(right))) and not (
                is_numeric(left) and is_numeric(right)
            ):
                found = [self._in_general(step, left, right, base) for base in bases]
                best = min(found, key=lambda each: ("proved", "unknown", "refuted", "unread").index(each.link.verdict))
                numbers = decimals or is_numeric(right) or len(right.all("number")) > len(left.all("number")) + 2
                if best.link.verdict == "refuted" and approximate:
                    best = unread("it is only meant to hold roughly")
                if best.link.verdict == "proved" or not (numbers and (is_numeric(right) or self._has_values(plain))):
                    return best
                if (
                    not decimals
                    and not is_numeric(right)
                    and best.link.verdict == "refuted"
                    and len(right.all("name")) >= len(left.all("name")) - 1
                ):
                    return best
                if (
                    not is_numeric(right)
                    and not any(is_numeric(side.tree) for side in step.chain.sides if side.tree)
                    and not self._has_values(plain)
                ):
                    return best
                if not self._has_values(plain) and (
                    best.link.verdict != "refuted" or right.unsigned.text in ("0", "1")
                ):
                    return best
            return self._at_the_point(step, left, right)
        except Unread as error:
            return unread(error.reason, error.paste)

    def _by_entries(self, step: Step, left: Node, right: Node) -> Finding:
        """Numbers are compared to their digits, and formulas as identities in all their letters."""
        printed, definitions = self.paper.outline.printed, self.version.definitions

        def lookup(node: Node) -> Node | None:
            earlier = [value for position, value in printed.get(node, ()) if position < step.position]
            return earlier[-1] if earlier else None

        if lookup(left) is None and left.kind == "name" and (own := definitions.get((left.text, ""))) and own.body:
            left = own.body
        grids = entries(left, lookup), entries(right, lookup)
        if [*map(len, grids[0])] != [*map(len, grids[1])]:
            return unread("its sides are not both matrices written out, of one shape")
        pairs = [(a.bare, b.bare) for rows in zip(*grids, strict=True) for a, b in zip(*rows, strict=True)]
        numeric = all(is_numeric(b) for _, b in pairs)
        found = [self._at_the_point(step, a, b) if numeric else self._as_identity(step, a, b) for a, b in pairs]
        worst = min(found, key=lambda each: ("refuted", "unread", "unknown", "proved").index(each.link.verdict))
        row, column = divmod(found.index(worst), len(grids[0][0]))
        where = "" if worst.link.verdict == "proved" else f"entry ({row + 1}, {column + 1}): "
        return Finding(replace(worst.link, message=where + worst.link.message))

    def _as_identity(self, step: Step, left: Node, right: Node) -> Finding:
        names = [{node.text for node in side.all("name")} for side in (left, right)]
        if any(self.court(Supposition()).world.setting.has(text) for text in names[0] | names[1]):
            return self._in_general(step, left, right, Supposition(scalars=True))
        return (
            Finding(Link(None, "proved", "proved"))
            if _flat(left) == _flat(right)
            else unread("its letters are not defined")
        )

    def _has_values(self, court: Court) -> bool:
        return any(
            node.text not in known.SCALARS and court.world.setting.has(node.text) for node in self.paper.outline.printed
        )

    def _at_the_point(self, step: Step, left: Node, right: Node) -> Finding:
        named = self._named_activations
        court = self.court(Supposition(scalars=True, activation=named[0] if len(named) == 1 else ""))
        arithmetic = Arithmetic(court.world, step, lambda tree, given: court.value(step.chain, tree, given))
        return Finding(arithmetic.link(court.world.prepared(left, ()), court.world.prepared(right, ())))

    @cached_property
    def _named_activations(self) -> list[str]:
        words = {**known.ACTIVATION_WORDS, "softmax": "softmax"}
        return [name for name, pattern in words.items() if re.search(pattern, self.paper.contents.prose)]

    def _others(self, step: Step, base: Supposition, reads: set[str]) -> Iterator[tuple[Supposition, str, str]]:
        """Other worlds, each with what it supposes and, unless the document says as much, the line that would."""
        world, prose = self.court(base).world, self.paper.contents.prose
        abstract = sorted(
            each
            for each in reads
            if world.setting.abstract.get(each, ("",))[0] == "function" and each not in self.paper.notes.abstract
        )
        one_hot = "" if re.search(known.ONE_HOT, prose) else "assume sum(k, y[k]) = 1"
        if world.has_targets and any(node.text in ("log", "softmax") for body in world.bodies for node in body.walk()):
            yield replace(base, one_hot=True), "the targets summing to 1", one_hot
        named = self._named_activations
        if abstract and (named or not re.search(known.ANY_ACTIVATION, prose)):
            for name in dict.fromkeys([*named, "sigmoid", "tanh", "relu", "identity"]):
                line = (
                    ""
                    if name in named
                    else f"function {abstract[0]}(t) = {'t' if name == 'identity' else f'{name}(t)'}"
                )
                yield replace(base, activation=name, one_hot=name == "softmax"), f"`{abstract[0]}` as {name}", line
        for rival in self.version.rivals[-6:]:
            if rival.head.text in reads or rival.head.text in world.setting.functions:
                yield replace(base, rival=rival), f"`{rival.head.text}` as it was defined before", ""
        if (
            world.setting.tensors
            and not world.firmly_tensors
            and not any(has_tensor_notation(s.tree) for s in step.chain.sides if s.tree)
        ):
            contradicted = any(map(has_tensor_notation, world.trees)) or re.search(known.TENSOR_WORDS, prose)
            if not (contradicted and world.capitals):
                yield replace(base, scalars=True), "every quantity as a number", "input x[n]" if contradicted else ""

    def _in_general(self, step: Step, left: Node, right: Node, base: Supposition) -> Finding:
        court = self.court(base)
        readings = Readings(court.written, step.chain, [left, right])
        tried, held_back = list[Finding](), list[Finding]()
        for reading in readings:
            found = Finding(court.verdict(reading.text), reading, base)
            if found.link.verdict != "proved":
                tried.append(found)
            elif (objection := self._objection(reading, base)) is None:
                return found
            elif objection:
                held_back.append(Finding(Link(None, "unknown", objection), reading, base))
        if not tried and not readings.fault and (forced := readings.forced()):
            if (forced.loose or court.world.summed) and not forced.doubt:
                forced.doubt = "its shapes do not fit as written, and authors differ on them"
            link = court.verdict(forced.text)
            fits = link.verdict != "refuted"
            tried.append(Finding(Link(None, "unread", "its shapes do not fit") if fits else link, forced, base))
        reads = set().union(*(each.reading.reads for each in (*tried, *held_back) if each.reading))
        for supposed, what, line in self._others(step, base, reads) if tried else ():
            if proved := self._proof_in(supposed, step, left, right):
                if line:
                    held_back.append(unread(f"it holds with {what}, which the document does not say", line))
                    continue
                proved.notes[what] = None
                return Finding(self.court(supposed).verdict(proved.text), proved, supposed)
        if held_back:
            return held_back[0]
        if readings.fault or not tried:
            fault = readings.fault or Unread("its shapes do not fit under any reading")
            return unread(fault.reason, fault.paste)
        for each in tried:
            if each.link.verdict != "refuted" and (each is tried[0] or each.link.verdict == "unknown"):
                return each
        for each in tried:
            if each.reading and each.reading.guess and each.link.counterexample and each.link.counterexample.misfit:
                return unread(f"its shapes do not fit as they were understood, but {each.reading.guess}")
        doubts = [each.reading for each in tried[:1] if each.reading and each.reading.doubt]
        if doubts:
            return unread(f"it does not follow from what was understood, but {doubts[0].doubt}", doubts[0].paste)
        return next((each for each in tried if each.reading and not each.reading.conventions), tried[0])

    def _proof_in(self, supposed: Supposition, step: Step, left: Node, right: Node) -> Reading | None:
        try:
            court = self.court(supposed)
        except Unread:
            return None
        for reading in Readings(court.written, step.chain, [left, right]):
            if (
                not reading.stretch
                and court.verdict(reading.text).verdict == "proved"
                and all(
                    self._support(each, replace(supposed, activation="", one_hot=False, rival=None)) >= 0
                    for each in reading.conventions
                )
            ):
                return reading
        return None

    def _objection(self, reading: Reading, base: Supposition) -> str | None:
        """Why a proved reading does not settle the link. It is empty if the document contradicts the reading."""
        for convention in sorted(reading.conventions):
            support = self._support(convention, base)
            setting = self.court(base).world.setting
            if support < 0 and "summed loss" in convention and setting.batch and setting.batch.text in setting.spare:
                return f"it is off by a factor `{setting.batch.text}`, which no definition has"
            if support <= 0:
                return "" if support < 0 else f"it holds only with {convention}, and the section is divided on that"
        return reading.stretch or None

    def _support(self, convention: str, base: Supposition) -> int:
        """How many more links of the section hold only under a convention than only without it."""
        if convention not in self._balance:
            court, balance = self.court(base), 0
            for step in self.version.steps:
                if step.left.tree and step.right.tree:
                    readings = [
                        each
                        for each in Readings(court.written, step.chain, [step.left.tree, step.right.tree])
                        if not each.stretch
                    ]
                    if any(convention in each.offered for each in readings):
                        proved = {
                            convention in each.conventions
                            for each in readings
                            if court.verdict(each.text).verdict == "proved"
                        }
                        balance += (proved == {True}) - (proved == {False})
            self._balance[convention] = balance
        return self._balance[convention]
