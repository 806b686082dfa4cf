"""A world as a checked model, which gives verdicts on `.bp` claims and the values of formulas."""

from __future__ import annotations

import re
from collections import defaultdict
from fractions import Fraction
from functools import cached_property

from bpproof.documents.chains import Chain
from bpproof.documents.draft import Paper, Supposition
from bpproof.documents.outline import Definition, Version
from bpproof.documents.readings import Readings
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Node
from bpproof.documents.world import World
from bpproof.documents.writing import Written
from bpproof.evaluate.numbers import NoValue
from bpproof.evaluate.values import Values, point_from
from bpproof.model.model import Model
from bpproof.model.order import components
from bpproof.model.source import InputError
from bpproof.read.bp import claim_about, loads
from bpproof.read.syntax import Text
from bpproof.report import Link
from bpproof.verdicts import Judge

MOST_LINES_TOGETHER = 100


class Court:
    """A world with its model and its judge."""

    def __init__(self, paper: Paper, version: Version, supposed: Supposition) -> None:
        refused: dict[Definition, str] = {}
        while True:
            self.world = World(paper, version, supposed, refused)
            self.written = Written(self.world)
            try:
                self.model = loads(self.written.text) if self.written.lines else Model()
                break
            except InputError as error:
                origin = self.written.lines[error.span.line - 1][1] if error.span else None
                if isinstance(origin, Text):
                    raise InputError(error.cause, origin.span, error.help) from None
                if origin is None or origin in refused or origin not in self.world.origin.values():
                    raise Unread(f"the definitions do not make a model: {error.cause}") from None
                refused[origin] = error.cause
        self.judge, self._verdicts = Judge(self.model.network), dict[str, Link]()
        self._judges: dict[frozenset[int], tuple[Model, Judge]] = {}

    @cached_property
    def _parts(self) -> dict[str, tuple[int, ...]]:
        """For each name, the lines that share names with it, directly or through others."""
        network, touches = self.model.network, defaultdict(list)
        names = {*network.clauses, *network.sizes, *network.functions, *network.labels}
        for number, (line, _) in enumerate(self.written.lines):
            for word in names.intersection(re.findall(r"\w+", line)):
                touches[word].append(str(number))
                touches[str(number)].append(word)
        groups = [(group, tuple(int(each) for each in group if each.isdigit())) for group in components(dict(touches))]
        return {name: numbers for group, numbers in groups for name in group if name in names}

    def about(self, claim: str) -> tuple[Model, Judge]:
        """Of a long model, only the part that the claim is joined to, so that each link costs the same."""
        if len(self.written.lines) <= MOST_LINES_TOGETHER:
            return self.model, self.judge
        part = frozenset(number for word in set(re.findall(r"\w+", claim)) for number in self._parts.get(word, ()))
        if part not in self._judges:
            model = loads("\n".join(self.written.lines[number][0] for number in sorted(part))) if part else Model()
            self._judges[part] = model, Judge(model.network)
        return self._judges[part]

    def verdict(self, text: str) -> Link:
        """Of the claims in `text`, one a line: the worst."""
        if text not in self._verdicts:
            links = [self._verdict(line) for line in text.split("\n")]
            self._verdicts[text] = min(
                links, key=lambda link: ("refuted", "unread", "unknown", "proved").index(link.verdict)
            )
        return self._verdicts[text]

    def _verdict(self, line: str) -> Link:
        try:
            model, judge = self.about(line)
            claim = claim_about(model, f"claim link{len(self._verdicts)}: {line}")
            return judge.identity(model.checked(claim).link(0, 1), claim)
        except InputError as error:
            return Link(None, "unread", error.cause)

    def value(self, chain: Chain, tree: Node, given: dict[str, Node]) -> Fraction:
        reading = next(iter(Readings(self.written, chain, [tree])), None)
        try:
            identity = self.model.checked(
                claim_about(self.model, f"claim value: {reading and reading.sides[0]} = 0")
            ).link(0, 1)
            numbers: dict[str | tuple[str, int], str] = {
                text: "-" * (each.kind == "neg") + each.unsigned.text
                for text, each in given.items()
                if each.unsigned.kind == "number"
            }
            if reading is None or reading.reads & self.world.guessed.keys() or identity.ranges or identity.doubts:
                raise Unread("it is not one number")
            value = Values(self.model.network, point_from(self.model.network, numbers))(identity.left)
        except (InputError, NoValue, ValueError) as error:
            raise Unread(str(error)) from None
        exact = value.mid().fmpq() if hasattr(value, "mid") else value
        return Fraction(int(exact.p), int(exact.q))
