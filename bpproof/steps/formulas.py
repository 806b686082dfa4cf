"""Formulas for one entry, as the search for closed forms handles them.

They keep their brackets, unlike the kernel's normal form. They are interned, so `is` compares them, up to the
order of terms and factors and the names of bound indices.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from bpproof.model.integers import Linear, Unknown, fingerprint, free_in
from bpproof.model.terms import Range

Rational = int | Fraction
BINDERS = ("sum", "prod", "largest", "smallest", "array", "factors")


class Formula:
    """
    | kind              | head                | indices             | args                           |
    | number            | its value           |                     |                                |
    | pi, whole         |                     | (n,) if whole       |                                |
    | entry             | (name, is a family) | member, subscripts  |                                |
    | slope             | d, partial or given |                     | (u, entry)                     |
    | add               |                     |                     | terms                          |
    | mul               | coefficient         |                     | factors                        |
    | power             | exponent            |                     | (base,)                        |
    | raised, max, min  |                     |                     | (base, exponent), (a, b)       |
    | apply             | (name, primes)      | (member,) if any    | (argument,)                    |
    | guard             | >=, == or !=        | (n,)                | 1 if `n HEAD 0`, else 0        |
    | where             | relation            |                     | (left, right, then, otherwise) |
    | any of BINDERS    | the bound index     | (low, high)         | (body,)                        |
    | functional        | name                | (member,) if any    | arrays                         |
    | softmax, inverse  |                     | which entry         | (array,)                       |
    | chain             |                     | which entry         | (factors,)                     |
    | det, stop         |                     |                     | (array,), (value,)             |

    A guard protects the other factors of its product: they are read only where it holds.
    """

    __slots__ = ("__weakref__", "args", "free", "head", "height", "indices", "key", "kind", "kinds", "names", "size")
    kind: str
    head: Any
    indices: tuple[Linear, ...]
    args: tuple[Formula, ...]
    free: frozenset[Unknown]
    names: frozenset[str]
    """The quantities whose values it reads. A slope reads none."""
    kinds: frozenset[str]
    height: int
    key: int
    size: int
    """How long it looks to a reader."""
    _interned: WeakValueDictionary[Hashable, Formula] = WeakValueDictionary()

    def __new__(
        cls, kind: str, head: Any = None, indices: tuple[Linear, ...] = (), args: tuple[Formula, ...] = ()
    ) -> Formula:
        self = cls._interned.get((kind, head, indices, args))
        if self is None:
            self = cls._interned[kind, head, indices, args] = object.__new__(cls)
            self.kind, self.head, self.indices, self.args = kind, head, indices, args
            self.free = free_in((*indices, *args)) - {head} if kind in BINDERS else free_in((*indices, *args))
            inside = () if kind == "slope" else args
            self.names = frozenset(head[:1] if kind == "entry" else ()).union(*[arg.names for arg in inside])
            self.kinds = frozenset([kind]).union(*[arg.kinds for arg in inside])
            self.height = head.name[1] + 1 if kind in BINDERS else max([arg.height for arg in args], default=0)
            self.key = hash((fingerprint((kind, str(head))), *[part.key for part in indices], *[a.key for a in args]))
            self.size = _size(self)
        return self

    def __add__(self, other: Formula) -> Formula:
        return add([self, other])

    def __neg__(self) -> Formula:
        return multiply([self], -1)

    def __sub__(self, other: Formula) -> Formula:
        return add([self, -other])

    def __mul__(self, other: Formula) -> Formula:
        return multiply([self, other])

    def __truediv__(self, other: Formula) -> Formula:
        return multiply([self, power(other, -1)])

    @property
    def terms(self) -> tuple[Formula, ...]:
        return self.args if self.kind == "add" else () if self is ZERO else (self,)

    @property
    def coefficient(self) -> Rational:
        return self.head if self.kind in ("number", "mul") else 1

    @property
    def factors(self) -> tuple[Formula, ...]:
        """All but the coefficient."""
        return self.args if self.kind in ("number", "mul") else (self,)

    @property
    def as_power(self) -> tuple[Formula, Rational]:
        return (self.args[0], self.head) if self.kind == "power" else (self, 1)

    @property
    def member(self) -> Linear | None:
        return self.indices[0] if self.head[1] else None

    @property
    def subscripts(self) -> tuple[Linear, ...]:
        return self.indices[self.head[1] :]

    def walk(self) -> Iterator[Formula]:
        """Every part, as often as it occurs. Bound indices are left as they are."""
        yield self
        for arg in self.args:
            yield from arg.walk()


def _size(e: Formula) -> int:
    inside = sum(arg.size for arg in e.args)
    if e.kind in ("add", "mul"):
        return inside + len(e.args) - 1 + (abs(e.coefficient) != 1)
    if e.kind == "power":
        return inside + (0 if not e.names else 1 if e.head == -1 else 3)
    if e.kind in ("entry", "slope"):
        return 2
    if e.kind == "sum" and any(_is_jacobian(factor) for factor in e.args[0].factors):
        return inside + 12
    return inside + {"number": 1, "pi": 1, "whole": 1, "array": 0}.get(e.kind, 3)


def _is_jacobian(e: Formula) -> bool:
    """Whether it is a bracket with more indices than anything that it reads, and so a large table to compute."""
    reads = [len(part.free) for part in e.walk() if part.kind in ("entry", "softmax")] if e.kind == "add" else []
    return len(e.free) > max(reads, default=len(e.free))


def _plain(value: Rational) -> Rational:
    return value.numerator if value.denominator == 1 else value


def number(value: Rational) -> Formula:
    return Formula("number", _plain(value))


ZERO, ONE = number(0), number(1)


def whole(n: Linear) -> Formula:
    return Formula("whole", None, (n,)) if n.terms else number(n.constant)


def entry(name: str, member: Linear | None, subscripts: Iterable[Linear]) -> Formula:
    return Formula("entry", (name, member is not None), (*([] if member is None else [member]), *subscripts))


def slope(how: str, u: Formula, v: Formula) -> Formula:
    """`given` is a `d` that cannot be worked out, because it is the derivative of an arbitrary functional."""
    return Formula("slope", how, (), (u, v))


def _ordered(parts: Iterable[Formula]) -> tuple[Formula, ...]:
    return tuple(sorted(parts, key=lambda part: part.key))


def _product(coefficient: Rational, factors: tuple[Formula, ...]) -> Formula:
    if not factors or not coefficient:
        return number(coefficient)
    return factors[0] if coefficient == 1 and len(factors) == 1 else Formula("mul", _plain(coefficient), (), factors)


def add(parts: Iterable[Formula]) -> Formula:
    totals: dict[tuple[Formula, ...], Rational] = {}
    pending = list(parts)
    for part in pending:
        if len(part.factors) == 1 and part.factors[0].kind == "add" and abs(part.coefficient) == 1:
            pending += [term if part.coefficient == 1 else -term for term in part.factors[0].args]
        else:
            totals[part.factors] = totals.get(part.factors, 0) + part.coefficient
    terms = [_product(c, factors) for factors, c in totals.items() if c]
    return ZERO if not terms else terms[0] if len(terms) == 1 else Formula("add", None, (), _ordered(terms))


def multiply(parts: Iterable[Formula], coefficient: Rational = 1) -> Formula:
    exponents: dict[Formula, Rational] = {}
    for part in parts:
        coefficient *= part.coefficient
        for factor in part.factors:
            base, exponent = factor.as_power
            exponents[base] = exponents.get(base, 0) + exponent
    factors = [power(base, exponent) for base, exponent in exponents.items() if exponent]
    if any(factor.kind in ("number", "mul") for factor in factors):  # as sqrt(2) * sqrt(2) is
        return multiply(factors, coefficient)
    return _product(coefficient, _ordered(factors))


def power(base: Formula, exponent: Rational) -> Formula:
    exponent = _plain(exponent)
    if exponent == 0 or base is ONE:
        return ONE
    if exponent == 1 or (base.kind == "guard" and exponent > 0):
        return base
    is_whole = isinstance(exponent, int)
    if is_whole and base.kind in ("number", "mul") and (base is not ZERO or exponent > 0):
        return multiply([power(f, exponent) for f in base.factors], Fraction(base.coefficient) ** int(exponent))
    if base.kind == "power" and (is_whole or base.head % 2):  # the root of a square is not the base
        return power(base.args[0], base.head * exponent)
    return Formula("power", exponent, (), (base,))


def raised(base: Formula, exponent: Formula) -> Formula:
    return power(base, exponent.head) if exponent.kind == "number" else Formula("raised", None, (), (base, exponent))


def guard(relation: str, n: Linear) -> Formula:
    if not n.terms:
        return ONE if {">=": n.constant >= 0, "==": n.constant == 0, "!=": n.constant != 0}[relation] else ZERO
    return Formula("guard", relation, (-n if relation != ">=" and n.terms[0][1] < 0 else n,))


def guards(rows: Iterable[Linear]) -> Formula:
    return multiply(guard(">=", row) for row in rows)


def same(a: Formula, b: Formula) -> Formula:
    """1 if two entries are one and the same, else 0."""
    if a.head != b.head:
        return ZERO
    return multiply(guard("==", m - n) for m, n in zip(a.indices, b.indices, strict=False))


def where(relation: str, left: Formula, right: Formula, then: Formula, otherwise: Formula) -> Formula:
    if then is otherwise:
        return then
    if left.coefficient <= 0 and right.coefficient <= 0 and (left.coefficient or right.coefficient):
        left, right = -right, -left
    return Formula("where", relation, (), (left, right, then, otherwise))


def bind(kind: str, over: Range, body: Formula) -> Formula:
    """A bound index is named after the depth of the binders below it, so that it captures nothing."""
    if kind == "sum" and body is ZERO:
        return ZERO
    index = Unknown("index", ("#", body.height))
    return Formula(kind, index, (over.low, over.high), (substitute(body, {over.index: index.linear}),))


def opened(e: Formula, index: Unknown) -> tuple[Range, Formula]:
    return Range(index, *e.indices), substitute(e.args[0], {e.head: index.linear})


def element(array: Formula, subscripts: Sequence[Linear]) -> Formula:
    for subscript in subscripts:
        array = substitute(array.args[0], {array.head: subscript})
    return array


def unused_index(taken: frozenset[Unknown]) -> Unknown:
    return next(index for n in count() if (index := Unknown("index", ("?", n))) not in taken)


def rebuilt(e: Formula, args: Sequence[Formula], indices: tuple[Linear, ...] | None = None) -> Formula:
    """The same operation on other parts."""
    indices = e.indices if indices is None else indices
    match e.kind:
        case "add":
            return add(args)
        case "mul":
            return multiply(args, e.head)
        case "power":
            return power(args[0], e.head)
        case "raised":
            return raised(*args)
        case "where":
            return where(e.head, *args)
        case "guard":
            return guard(e.head, indices[0])
        case "whole":
            return whole(indices[0])
    return Formula(e.kind, e.head, indices, tuple(args))


def substitute(e: Formula, values: Mapping[Unknown, Linear]) -> Formula:
    """Give free indices other values, all at once. No value holds an index that is bound in `e`."""
    if e.free.isdisjoint(values):
        return e
    indices = tuple([n.substitute(values) for n in e.indices])
    args = [substitute(arg, values) for arg in e.args]
    return ZERO if e.kind == "sum" and args[0] is ZERO else rebuilt(e, args, indices)
