"""What is known at one place in a proof."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from bpproof.kernel.polynomials import Atom, Poly, Rational
from bpproof.model import terms
from bpproof.model.facts import Facts
from bpproof.model.integers import Linear, Unknown

Signs = frozenset[int]
ANY, POSITIVE, NEGATIVE, NULL = frozenset((-1, 0, 1)), frozenset((1,)), frozenset((-1,)), frozenset((0,))
NONZERO, NONNEGATIVE = POSITIVE | NEGATIVE, POSITIVE | NULL


@dataclass(frozen=True)
class Law:
    """For all `variables` that make every row >= 0, the sign of `poly` is among `signs`."""

    variables: tuple[Unknown, ...]
    rows: tuple[Linear, ...]
    poly: Poly
    signs: Signs


@cache
def _levels(first: int, count: int) -> tuple[Unknown, ...]:
    return tuple([Unknown("index", ("_", level)) for level in range(first, first + count)])


def variables(count: int) -> tuple[Unknown, ...]:
    """Names for the variables of a law, which no other index has."""
    return tuple([Unknown("index", ("?", i)) for i in range(count)])


Rule = Callable[["Context", Atom, Rational], Poly | None]
"""Gives something equal to `atom ** exponent`, or None to leave it."""


class Definitions(Protocol):
    def derivative(self, context: Context, poly: Poly, place: Atom) -> Poly: ...

    def partial_derivative(self, context: Context, poly: Poly, place: Atom, of_definition: bool) -> Poly: ...

    def is_given(self, term: terms.Term) -> bool: ...

    def argmax(self, term: terms.Reduce, index: Callable[[Linear], Linear]) -> Linear: ...


class Theory(Protocol):
    """The questions that need the network, and the rewriting that ties the constructors together."""

    @property
    def definitions(self) -> Definitions: ...

    def rewrite(
        self, context: Context, poly: Poly, touches: Callable[[Atom], bool], rule: Rule | None = None,
        values: Mapping[Unknown, Linear] | None = None,
    ) -> Poly: ...  # fmt: skip

    def signs(self, context: Context, poly: Poly) -> Signs:
        """The signs that `poly` may have where it is defined."""

    def generic(self, context: Context, poly: Poly) -> bool:
        """Whether `poly` is certainly non-zero almost everywhere, at every choice of sizes and indices."""

    def partial(self, atom: Atom, exponent: Rational) -> bool:
        """Whether the factor might be undefined somewhere."""


@dataclass(eq=False)
class Context:
    """Facts about integers, and laws about signs. Indices opened here are numbered below `depth`."""

    theory: Theory
    facts: Facts
    laws: tuple[Law, ...] = ()
    cases: tuple[Law, ...] = ()
    """Laws that come from a case split. They may fail a small step away, so nothing is differentiated under them."""
    depth: int = 0
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def _child(self, facts: Facts, cases: tuple[Law, ...], depth: int) -> Context:
        if (facts, cases, depth) == (self.facts, self.cases, self.depth):
            return self
        if (facts, cases, depth) not in self.memo:
            self.memo[facts, cases, depth] = Context(self.theory, facts, self.laws, cases, depth)
        return self.memo[facts, cases, depth]

    def fresh(self, count: int) -> tuple[Context, tuple[Unknown, ...]]:
        return self._child(self.facts, self.cases, self.depth + count), _levels(self.depth, count)

    def including(self, indices: Iterable[Unknown]) -> Context:
        """A context whose fresh indices differ from these, which came from `fresh`."""
        return self._child(self.facts, self.cases, max([self.depth, *[index.name[1] + 1 for index in indices]]))

    def under(self, rows: Iterable[Linear]) -> Context:
        return self._child(self.facts.assume(rows), self.cases, self.depth)

    @property
    def tight(self) -> Context:
        return self._child(self.facts.tight, self.cases, self.depth)

    @property
    def plain(self) -> Context:
        return self._child(self.facts, (), self.depth)

    def in_case(self, cases: Sequence[tuple[Poly, Signs]]) -> Context:
        return self._child(self.facts, (*self.cases, *[Law((), (), *case) for case in cases]), self.depth)

    def signs(self, poly: Poly) -> Signs:
        return self.theory.signs(self, poly)

    def generic(self, poly: Poly) -> bool:
        return self.theory.generic(self, poly)

    def partial(self, poly: Poly) -> bool:
        return any(self.theory.partial(atom, e) for monomial in poly.terms for atom, e in monomial)

    def substitute(self, poly: Poly, values: Mapping[Unknown, Linear]) -> Poly:
        """Put integer expressions for free indices, all at once."""
        changed = frozenset().union(*[unknown.free for unknown in values])
        return self.theory.rewrite(self, poly, lambda atom: not changed.isdisjoint(atom.free), values=values)

    def renewed(self, poly: Poly) -> Poly:
        """Bring a polynomial from a context that knew less to its normal form here."""
        return self.theory.rewrite(self, poly, lambda atom: True)

    def replace(self, poly: Poly, tag: str, rule: Rule) -> Poly:
        """Apply the rule to every atom with this tag, at any depth, from the inside out."""
        return self.theory.rewrite(self, poly, lambda atom: tag in atom.tags, rule)


P = ParamSpec("P")
R = TypeVar("R")


def remembered(function: Callable[Concatenate[Context, P], R]) -> Callable[Concatenate[Context, P], R]:
    """Cache a function's results in its context, since they hold only there."""

    @wraps(function)
    def cached(context: Context, /, *args: P.args, **_: P.kwargs) -> R:
        key = function, *args
        result = context.memo.get(key, context)
        if result is context:
            result = context.memo[key] = function(context, *args, **_)
        return result

    return cached
