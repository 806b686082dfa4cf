"""The indices in force at a place in a statement, and what must hold there for the statement to fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import sympy as sp

from bpproof.model.facts import Facts
from bpproof.model.integers import Linear, Unknown, integer
from bpproof.model.network import Doubt, rows_of
from bpproof.model.source import Span
from bpproof.model.terms import Range

Cases = list[tuple[Linear, ...]]
"""A condition on integers: it holds if, in some case, every expression is >= 0."""

MOST_CASES = 256


@dataclass(eq=False)
class Binder:
    """An index. If no range is written, it comes from the axes that the index stands alone in."""

    symbol: sp.Symbol
    index: Unknown
    bounds: tuple[Linear, Linear] | None = None
    axes: list[Use] = field(default_factory=list)
    like: tuple[Linear, Linear] | None = None
    """The range of a label that it is compared with."""
    is_member: bool = False
    is_subscript: bool = False
    """These two only make the message better, if it turns out to have no range."""

    @property
    def range(self) -> Range:
        if self.bounds is None:
            raise LookupError(f"the range of {self.symbol} is not settled yet")
        return Range(self.index, *self.bounds)


@dataclass(frozen=True)
class Use:
    """A place where an index stands alone in an axis of this size."""

    size: Linear
    scope: Scope
    node: sp.Basic


@dataclass(frozen=True)
class Scope:
    names: Mapping[sp.Symbol, Any] = field(default_factory=dict)
    """An index stands for a Linear, and a function's parameter for a Term."""
    binders: tuple[Binder, ...] = ()
    guards: tuple[Cases, ...] = ()
    side: int = 0
    """Which side of a chain this is in."""

    def bind(self, binder: Binder) -> Scope:
        return replace(self, names={**self.names, binder.symbol: binder.index.linear}, binders=(*self.binders, binder))

    def guard(self, cases: Cases) -> Scope:
        return self if () in cases else replace(self, guards=(*self.guards, cases))

    def guards_mention(self, index: Unknown) -> bool:
        return any(index in row.free for cases in self.guards for case in cases for row in case)

    def facts(self, given: Facts, outer: Sequence[Binder] = ()) -> Facts:
        """What is known here, from the ranges settled so far."""
        ranges = [binder.range for binder in (*outer, *self.binders) if binder.bounds]
        return given.assume([*rows_of(ranges), *(row for cases in self.guards if len(cases) == 1 for row in cases[0])])


@dataclass(frozen=True)
class Obligation:
    """None of the `violations` may happen in `scope`."""

    scope: Scope
    violations: Cases
    cause: str
    shown: tuple[Linear, ...]
    span: Span | None

    def doubts(self, given: Facts, outer: Sequence[Range], conditions: Sequence[Cases]) -> Iterator[Doubt]:
        """The violations that could not be ruled out."""
        ranges = (*outer, *(binder.range for binder in self.scope.binders))
        facts = given.assume(rows_of(ranges))
        for violation in self.violations:
            if facts.excludes(violation):
                continue
            for case in both(facts, [[violation], *conditions, *self.scope.guards]):
                if not _impossible(facts.assume(case), ranges):
                    yield Doubt(ranges, (*rows_of(ranges), *case), self.cause, self.shown, self.span)


def both(facts: Facts, conditions: Iterable[Cases]) -> Cases:
    """The cases in which all the conditions hold."""
    cases: Cases = [()]
    for condition in conditions:
        cases = [(*a, *b) for a, b in product(cases, condition) if not facts.excludes((*a, *b))]
        if len(cases) > MOST_CASES:
            raise OverflowError(f"the conditions on indices make more than {MOST_CASES} cases")
    return cases


def _impossible(facts: Facts, ranges: Sequence[Range]) -> bool:
    """Given widths say nothing until the layer is known, so a short fixed range of layers is tried one by one."""
    facts = facts.tight
    if facts.contradictory:
        return True
    layers = {i for row in facts.rows for u in row.unknowns() if u.indices and u.kind != "label" for i in u.free}
    for each in ranges:
        low, high = facts.reduce(each.low), facts.reduce(each.high)
        if each.index in layers and not (low.terms or high.terms) and high.constant - low.constant < MOST_CASES:
            gaps = [each.index.linear - integer(value) for value in range(low.constant, high.constant + 1)]
            return all(facts.assume([gap, -gap]).tight.contradictory for gap in gaps)
    return False


def unequal(left: Linear, right: Linear) -> Cases:
    return [(left - right - 1,), (right - left - 1,)]


def outside(value: Linear, low: Linear, high: Linear) -> Cases:
    return [(low - value - 1,), (value - high - 1,)]
