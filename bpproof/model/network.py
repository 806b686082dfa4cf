"""A model once it has been checked: every shape known, every range explicit, every formula in index form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bpproof.model import statements
from bpproof.model.facts import Facts
from bpproof.model.integers import Linear, Unknown
from bpproof.model.order import Order
from bpproof.model.source import Span
from bpproof.model.terms import Derivative, IndexTest, Range, Ref, Term, Test, is_kink, may_be_undefined


@dataclass(frozen=True, eq=False)
class Clause:
    """One declaration or definition: a whole quantity, or a run of members of a family.

    The clauses of one name never overlap. The axes and the body may mention `members.index`.
    """

    name: str
    role: Literal["input", "param", "defined"]
    members: Range | None
    axes: tuple[Range, ...]
    body: Term | None
    value: statements.Values | None
    statement: statements.Introduction

    @property
    def ranges(self) -> tuple[Range, ...]:
        return (self.members, *self.axes) if self.members else self.axes

    @property
    def entry(self) -> Ref:
        """The entry that `body` defines."""
        member = self.members.index.linear if self.members else None
        return Ref(self.name, member, tuple(axis.index.linear for axis in self.axes))

    def covers(self, member: Linear | None) -> tuple[Linear, ...]:
        """Expressions that are all >= 0 exactly if the member belongs to this clause."""
        return () if self.members is None or member is None else (member - self.members.low, self.members.high - member)

    def shape(self, member: Linear | None) -> tuple[Linear, ...]:
        at = {self.members.index: member} if self.members and member else {}
        return tuple(axis.high.substitute(at) for axis in self.axes)


@dataclass(frozen=True)
class SizeDeclaration:
    """`value` is an Unknown unless the size is fixed. For a family it mentions `members.index`."""

    members: Range | None
    value: Linear


@dataclass(frozen=True)
class LabelDeclaration:
    shape: tuple[Linear, ...]
    low: Linear
    high: Linear


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """For all indices in the ranges, both sides of some test are defined and that test holds."""

    ranges: tuple[Range, ...]
    tests: tuple[Test, ...]
    text: str

    @property
    def cases(self) -> list[tuple[Linear, ...]] | None:
        """If it speaks of integers alone and has no range of its own: its cases, as in `IndexTest.cases`."""
        tests = [test for test in self.tests if isinstance(test, IndexTest)]
        if self.ranges or len(tests) < len(self.tests):
            return None
        return [case for test in tests for case in test.cases(True)]


@dataclass(frozen=True)
class Doubt:
    """A way in which a claim may not fit. It does not, if some sizes and indices make every row >= 0.

    The rows include those of the ranges. `shown` names integers whose values help to explain the misfit.
    """

    ranges: tuple[Range, ...]
    rows: tuple[Linear, ...]
    cause: str
    shown: tuple[Linear, ...]
    span: Span | None


@dataclass(frozen=True, eq=False)
class Identity:
    """`left = right` for all indices in `ranges` that meet `hypotheses` and those of the network.

    A range mentions only earlier ranges' indices. While any doubt stands, the terms may read outside a tensor.
    """

    ranges: tuple[Range, ...]
    hypotheses: tuple[Hypothesis, ...]
    left: Term
    right: Term
    doubts: tuple[Doubt, ...] = ()


@dataclass(eq=False)
class Network:
    sizes: dict[str, SizeDeclaration] = field(default_factory=dict)
    labels: dict[str, LabelDeclaration] = field(default_factory=dict)
    functions: dict[str, statements.Function] = field(default_factory=dict)
    clauses: dict[str, list[Clause]] = field(default_factory=dict)
    hypotheses: list[Hypothesis] = field(default_factory=list)
    order: Order = field(default_factory=Order)
    """Which quantity is computed from which."""

    @cached_property
    def facts(self) -> Facts:
        return facts_from(Facts(), self.hypotheses)

    def clauses_at(self, name: str, member: Linear | None) -> list[Clause]:
        """The clauses that a member may belong to. One that is written for just that member excludes the others."""
        clauses = self.clauses[name]
        return [c for c in clauses if c.members and c.members.low is member is c.members.high] or clauses

    def is_family(self, name: str) -> bool:
        return self.clauses[name][0].members is not None

    @cached_property
    def kinked(self) -> frozenset[str]:
        """The names that have a kink in their own definition or upstream of it."""
        return self.following(lambda body: any(map(is_kink, body.walk())))

    @cached_property
    def risky(self) -> frozenset[str]:
        """The names that have a partial operation in their own definition or upstream of it."""
        return self.following(may_be_undefined)

    def following(self, holds: Callable[[Term], bool]) -> frozenset[str]:
        """The names with a formula of which this holds, and all that are computed from them."""
        found: set[str] = set()
        for stage in self.order.stages:
            inherited = any(not found.isdisjoint(self.order.reads[name]) for name in stage)
            if inherited or any(clause.body and holds(clause.body) for name in stage for clause in self.clauses[name]):
                found.update(stage)
        return frozenset(found)

    def formulas(self, terms: Sequence[Term]) -> list[Term]:
        """The terms, and the definitions of all that they read."""
        return [*terms, *(clause.body for name in self.cone(terms) for clause in self.clauses[name] if clause.body)]

    def differentiates(self, terms: Sequence[Term]) -> bool:
        """Whether there is a derivative or a prime in the terms, or in what they read."""
        parts = (part for formula in self.formulas(terms) for part in formula.walk())
        return any(isinstance(part, Derivative) or getattr(part, "order", 0) for part in parts)

    def cone(self, terms: Iterable[Term]) -> list[str]:
        """The names that the terms read, directly or in turn, earliest first."""
        return self.order.upstream(names_in(terms))


def names_in(terms: Iterable[Term]) -> set[str]:
    return {ref.name for term in terms for ref in term.walk() if isinstance(ref, Ref)}


def facts_from(facts: Facts, hypotheses: Iterable[Hypothesis]) -> Facts:
    """Add the hypotheses that are plain inequalities or equalities between integers."""
    for hypothesis in hypotheses:
        cases = hypothesis.cases
        if cases is not None and len(cases) == 1:
            facts = facts.assume(cases[0])
    return facts.tight


def rows_of(ranges: Iterable[Range]) -> tuple[Linear, ...]:
    return tuple(row for each in ranges for row in each.rows)


def indices_of(ranges: Iterable[Range]) -> tuple[Unknown, ...]:
    return tuple(each.index for each in ranges)
