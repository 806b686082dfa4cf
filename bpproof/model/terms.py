"""The index form: every expression as a formula for one real entry.

Matrix notation, broadcasting and implied ranges are gone from it. It is what the kernel proves and what
`evaluate` evaluates, so the docstrings here are the meaning of the language.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, Unknown

Relation = Literal[">", ">=", "==", "!="]


@dataclass(frozen=True)
class Range:
    """`index` runs from `low` to `high`, both included. The range is empty if `high < low`."""

    index: Unknown
    low: Linear
    high: Linear

    @property
    def rows(self) -> tuple[Linear, Linear]:
        """Two expressions that are both >= 0 exactly inside the range."""
        return self.index.linear - self.low, self.high - self.index.linear


class Term:
    """A real number, or undefined. A term is undefined if any term that it reads is."""

    def parts(self) -> Iterator[Term]:
        for value in vars(self).values():
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Term):
                    yield part

    @lru_cache(maxsize=1 << 14)  # noqa: B019 (terms are immutable, and the cache is bounded)
    def walk(self) -> tuple[Term, ...]:
        """This term and all inside it, each once, without following names."""
        found, pending = dict[Term, None](), [self]
        while pending:
            term = pending.pop()
            if term not in found:
                found[term] = None
                pending += reversed(list(term.parts()))
        return tuple(found)


@dataclass(frozen=True, eq=False)
class Number(Term):
    value: Fraction


@dataclass(frozen=True, eq=False)
class Pi(Term):
    pass


@dataclass(frozen=True, eq=False)
class Whole(Term):
    """An integer expression used as a real number."""

    value: Linear


@dataclass(frozen=True, eq=False)
class Ref(Term):
    """One entry of a named quantity. Entries count from 1."""

    name: str
    member: Linear | None
    indices: tuple[Linear, ...]


@dataclass(frozen=True, eq=False)
class Add(Term):
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Mul(Term):
    factors: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Power(Term):
    """If the exponent is a `Whole` or an integer `Number`, any base will do, but not 0 below a negative
    exponent, and 0^0 = 1. Any other exponent needs a positive base."""

    base: Term
    exponent: Term


@dataclass(frozen=True, eq=False)
class Apply(Term):
    """A smooth row of the table of functions. `sqrt(0)` is 0, and has no derivative."""

    function: str
    argument: Term


@dataclass(frozen=True, eq=False)
class Larger(Term):
    """max(left, right). `relu`, `abs` and `min` are spelled with it."""

    left: Term
    right: Term


@dataclass(frozen=True, eq=False)
class Generic(Term):
    """Derivative number `order` of an arbitrary smooth function. Members are unrelated functions."""

    name: str
    member: Linear | None
    order: int
    argument: Term


@dataclass(frozen=True, eq=False)
class Parameter(Term):
    """The formal argument of the enclosing `Call`."""

    name: str


@dataclass(frozen=True, eq=False)
class Call(Term):
    """Derivative number `order` of `body` in `parameter`, where that equals `argument`."""

    function: str | None
    """What the author calls `body`. It adds nothing to the meaning."""
    parameter: Parameter
    body: Term
    order: int
    argument: Term


@dataclass(frozen=True, eq=False)
class Array(Term):
    """A whole tensor, as the argument of a functional or a matrix operation. Each axis starts at 1."""

    axes: tuple[Range, ...]
    body: Term


@dataclass(frozen=True, eq=False)
class Functional(Term):
    """An arbitrary smooth function of all the entries of its arguments, and unrelated at other shapes."""

    name: str
    member: Linear | None
    arguments: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class IndexTest(Term):
    """`difference RELATION 0`, between integers."""

    relation: Relation
    difference: Linear

    def cases(self, truth: bool) -> list[tuple[Linear, ...]]:
        """Disjoint cases that make up `self is truth`; in each, every expression listed is >= 0."""
        e = self.difference - 1 if self.relation == ">" else self.difference
        if self.relation in (">", ">="):
            return [(e,)] if truth else [(-e - 1,)]
        return [(e, -e)] if truth == (self.relation == "==") else [(e - 1,), (-e - 1,)]


@dataclass(frozen=True, eq=False)
class ValueTest(Term):
    """`left RELATION right`, between reals."""

    relation: Relation
    left: Term
    right: Term


Test = IndexTest | ValueTest


@dataclass(frozen=True, eq=False)
class Where(Term):
    """Only the chosen branch is read."""

    test: Test
    then: Term
    otherwise: Term


@dataclass(frozen=True, eq=False)
class Reduce(Term):
    """An empty sum is 0 and an empty product 1. A maximum needs a range that is not empty."""

    operation: Literal["sum", "prod", "max"]
    over: Range
    body: Term


@dataclass(frozen=True, eq=False)
class Derivative(Term):
    """The rate at which `body` changes as a small amount is added to the entry `variable`.

    If `total`, all that is defined from the variable is recomputed. If not, other names and inner derivatives
    are held fixed, except that a `body` which is a `Ref` is first replaced by its definition.
    """

    body: Term
    variable: Ref
    total: bool


@dataclass(frozen=True, eq=False)
class Stop(Term):
    """The value of `body`, held fixed by every derivative taken outside it."""

    body: Term


@dataclass(frozen=True, eq=False)
class Inverse(Term):
    matrix: Array
    row: Linear
    column: Linear


@dataclass(frozen=True, eq=False)
class Det(Term):
    matrix: Array


@dataclass(frozen=True, eq=False)
class Chain(Term):
    """An entry of the product of `factor` over a range, left to right. The empty product is the identity."""

    over: Range
    factor: Array
    row: Linear
    column: Linear


ZERO, ONE, MINUS_ONE = (Number(Fraction(value)) for value in (0, 1, -1))


def free_indices(term: Term) -> list[Unknown]:
    """In the order in which they first appear."""
    bound = {x.index for x in _fields(term) if isinstance(x, Range)}
    found = dict.fromkeys(unknown for n in integers_in(term) for unknown in n.unknowns() if unknown.kind == "index")
    return [index for index in found if index not in bound]


def integers_in(term: Term) -> list[Linear]:
    parts = [(x.low, x.high) if isinstance(x, Range) else (x,) for x in _fields(term)]
    return [n for group in parts for n in group if isinstance(n, Linear)]


def _fields(term: Term) -> Iterator[object]:
    for part in term.walk():
        for value in vars(part).values():
            yield from value if isinstance(value, tuple) else (value,)


@lru_cache(maxsize=4096)
def may_be_undefined(term: Term) -> bool:
    """Whether it holds an operation that is not defined for all reals, whatever that is applied to."""
    return any(
        isinstance(part, Inverse)
        or (isinstance(part, Apply) and FUNCTIONS[part.function].domain != "all")
        or (isinstance(part, Power) and not _is_natural(part.exponent))
        for part in term.walk()
    )


def _is_natural(term: Term) -> bool:
    return isinstance(term, Number) and term.value.denominator == 1 and term.value >= 0


def is_kink(term: Term) -> bool:
    return isinstance(term, (Larger, ValueTest)) or (isinstance(term, Reduce) and term.operation == "max")


def as_test(term: Term) -> Test:
    if not isinstance(term, (IndexTest, ValueTest)):
        raise TypeError(f"{term} is not a test")
    return term


def negative(term: Term) -> Term:
    return Number(-term.value) if isinstance(term, Number) else Mul((MINUS_ONE, term))


def quotient(top: Term, bottom: Term) -> Term:
    return Mul((top, Power(bottom, MINUS_ONE)))


def kron(i: Linear, j: Linear) -> Term:
    return Where(IndexTest("==", i - j), ONE, ZERO)
