"""One model that the document may mean: its definitions, with the losses and assumptions that it leaves unsaid."""

from __future__ import annotations

import re
from collections import Counter

from bpproof.documents import vocabulary as known
from bpproof.documents.defining import Defined
from bpproof.documents.draft import Paper, Supposition
from bpproof.documents.gradients import Differentiator
from bpproof.documents.outline import Definition, Version, is_backward, is_error_term
from bpproof.documents.shapes import Misfit
from bpproof.documents.tokens import Unread
from bpproof.documents.translate import Reading
from bpproof.documents.tree import Member, Node, base_of, letters_in, name, stem_and_label
from bpproof.documents.values import Algebra


class World(Defined):
    def __init__(self, paper: Paper, version: Version, supposed: Supposition, refused: dict[Definition, str]) -> None:
        super().__init__(paper, version, supposed, refused)
        setting = self.setting
        self._complete()
        self._assume()
        labels = [
            label
            for tree in self.trees
            for each in tree.all("name")
            if is_error_term(each) and (label := stem_and_label(each.text)[1])
        ]
        setting.last_error = max(labels, default=0)
        setting.forget_cones()

    def _sinks(self) -> list[str]:
        setting = self.setting
        forward = {each for each, body in setting.bodies.items() if not is_backward(body)}
        used = {read for each in forward for read in setting.reads[each]}
        setting.forget_cones()
        ends = [each for each in setting.bodies if each in forward and each not in used]
        looped = [each for each in setting.bodies if each in forward and (each, True) in setting.quantities]
        covered = {each for end in ends for each in setting.cone(end)}
        in_loops = [each for each in looped if each not in covered]
        read_back = [
            q.name
            for d, pairs in self.members.items()
            for q, m in pairs
            if d.head.member and m != d.head.member and q.name in in_loops
        ]
        return ends + read_back[-1:]

    def _whole(self, text: str, letter: str = "") -> Node:
        quantity = self.setting.quantities.get((text, True))
        return name(text, Member(letter or quantity.top) if quantity else None)

    def _suppose(self, head: Node, body: Node, sure: bool, what: str) -> None:
        self.define(Definition(head, body))
        self.names.add(head.text)
        self.assumed.append(what)
        if not sure:
            self.guessed[head.text] = f"{head.text} = ..."

    def _complete(self) -> None:
        setting = self.setting
        self._bridge()
        is_loss = [
            each
            for each in setting.bodies
            if base_of(each) in known.LOSSES and (q := setting.quantities.get((each, False))) and not q.unknowns
        ]
        undefined = [
            each
            for each in self.numerators
            if each not in setting.bodies
            and each not in self.opaque
            and base_of(each) in known.LOSSES | {"l"}
            and (each, False) not in setting.quantities
        ]
        undefined += [
            each
            for (each, family) in setting.quantities
            if family and each in known.LOSSES and each not in setting.reads
        ]
        wanted = (
            any(is_backward(tree) for tree in self.claimed)
            and not is_loss
            and not undefined
            and not self.opaque & known.LOSSES
        )
        scalars = [
            each
            for each in self.numerators
            if each in setting.bodies and (q := setting.quantities.get((each, False))) and not q.unknowns
        ]
        said = [pair[0].text for pair in self.paper.arguments]
        for loss in dict.fromkeys(
            undefined or ([*said, "C"][:1] if wanted and not set(scalars) & set(self._sinks()) else [])
        ):
            self._abstract_loss(loss, is_loss)
        sinks = self._sinks()
        ranked = [*self.numerators, *reversed(sinks)]
        candidates = [
            each
            for each in ranked
            if each in setting.bodies and (q := setting.quantities.get((each, False))) and not q.unknowns
        ]
        best = max(
            candidates,
            key=lambda each: (base_of(each) in known.LOSSES, each in sinks, self.numerators[each]),
            default=None,
        )
        setting.loss = name(best) if best else None
        below = [
            node
            for each in (setting.bodies.get(best or "", name("")), *self.claimed)
            for frac in each.all("frac")
            for node in frac.args[1].all("name")
        ]
        setting.batch = next(
            (node for node in below if node.text in ("m", "N", "n") and not node.member and not node.indices), None
        )

    def _bridge(self) -> None:
        """Join what the prose joins: an output that the loss calls by another name, or an activation of `z`."""
        setting = self.setting
        for text, family in [*setting.quantities]:
            if text in setting.bodies or text in self.opaque:
                continue
            sinks = [each for each in self._sinks() if text not in setting.cone(each)]
            sinks = [each for each in sinks if (each, True) in setting.quantities] or sinks[-1:]
            if base_of(text).lower() == "yhat" and not family and len(sinks) == 1:
                self._suppose(name(text), self._whole(sinks[0]), False, f"`{text}` is `{sinks[0]}`")
            source = next((each + text[1:] for each in "zZ" if each + text[1:] in setting.bodies), None)
            if (
                base_of(text) in ("a", "A", "h")
                and source
                and (source, family) in setting.quantities
                and not any(source in reads for reads in setting.reads.values())
            ):
                function = next(
                    (node.text for tree in self.claimed for node in tree.all("call") if node.primes), "sigma"
                )
                member = Member("l") if family else None
                self._suppose(
                    name(text, member),
                    Node("call", function, (name(source, member),)),
                    False,
                    f"`{text}` is `{function}({source})`",
                )

    def _abstract_loss(self, loss: str, defined: list[str]) -> None:
        setting, sinks = self.setting, self._sinks()
        uses = [node for tree in self.claimed for node in tree.all("name") if node.text == loss]
        stepwise = (loss, True) in setting.quantities or any(node.member for node in uses)
        sinks = [each for each in sinks if loss not in setting.cone(each)]
        if defined and not stepwise and defined[-1] in sinks:
            self._suppose(name(loss), name(defined[-1]), False, f"`{loss}` is `{defined[-1]}`")
            return
        variables = {node.args[-1].bare.text for tree in self.claimed for node in tree.all("derivative", "gradient")}
        said = [
            pair[1].text for pair in self.paper.arguments if pair[0].text == loss and pair[1].text in setting.bodies
        ]
        ends = said[-1:] or [each for each in sinks if setting.cone(each) & variables] or sinks
        shared = Counter(each for end in ends for each in setting.cone(end))
        sure = max(shared.values(), default=0) < 2
        if not ends:
            return
        timed = [
            each
            for each in ends
            if (q := setting.quantities.get((each, True))) and q.top != setting.tops["l"] or stepwise
        ]
        letter = next((node.member.letter for node in uses if node.member and node.member.letter.islower()), "t")
        call = Node(
            "call",
            f"{loss}_of",
            tuple(self._whole(each, letter if timed else "") for each in ends),
            member=Member(letter) if timed else None,
        )
        what = f"`{loss}` is any smooth function of {', '.join(f'`{each}`' for each in ends)}"
        if stepwise:
            self._suppose(name(loss, Member(letter)), call, sure, what)
        if (loss, False) not in setting.quantities:
            body = Node("sum", letter, (name(loss, Member(letter)) if stepwise else call,)) if timed else call
            self._suppose(name(loss), body, sure and not timed, what if not timed else what + ", summed over the steps")

    def _assume(self) -> None:
        setting = self.setting
        read = Differentiator(setting, Algebra(setting.sizes, "strict"), Reading())
        for test in self.version.assumptions:
            try:
                if not letters_in(test):
                    self.conditions.append(read.test(self.prepared(test, ())))
            except (Unread, Misfit):
                continue
        targets = [
            q
            for (text, _), q in setting.quantities.items()
            if text in ("y", "Y", "t", "T", "p", "q") and text not in setting.bodies and q.unknowns
        ]
        self.has_targets = bool(targets)
        for quantity in targets[:1] if self.supposed.one_hot else ():
            at = "k" if len(quantity.unknowns) == 1 else "k, i" if setting.rows is False else "i, k"
            member, loop = ("{l}", f" for l in 1..{quantity.top}") if quantity.top else ("", "")
            self.conditions.append(f"sum(k, {quantity.name}{member}[{at}]) = 1{loop}")
        prose = self.paper.contents.prose
        if re.search(known.IMPLIED_SUMS, prose):
            setting.implied_sums = "always"
        elif setting.implied_sums == "never" and not any(tree.all("sum") for tree in (*self.bodies, *self.trees)):
            setting.implied_sums = "perhaps"
