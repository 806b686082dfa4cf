"""Integer expressions: sizes, indices and the bounds of ranges.

Each is a `Linear` combination of `Unknown`s. Both are interned, so `is` compares them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakValueDictionary
from zlib import crc32

Kind = Literal["index", "size", "table", "label", "floor", "product"]


@lru_cache(maxsize=1 << 14)
def fingerprint(value: Hashable) -> int:
    """A hash that is the same in every run. It orders terms, and never identifies them."""
    return crc32(repr(value).encode())


class Unknown:
    """An integer that is not a linear combination of others.

    | kind    | name                    | indices             | meaning                     |
    | index   | (text, serial)          |                     | a free or bound index       |
    | size    | text                    | (member,) if any    | n, n{l}: at least 1         |
    | table   | (text, first, values)   | (member,)           | n{l}, with given values     |
    | label   | text                    | (low, high, *where) | y[i]: in low..high          |
    | floor   | divisor                 | (dividend,)         | e // c                      |
    | product | None                    | the factors         | n * m                       |
    """

    __slots__ = ("__weakref__", "free", "indices", "key", "kind", "linear", "name")
    kind: Kind
    name: Any
    indices: tuple[Linear, ...]
    free: frozenset[Unknown]
    key: int
    linear: Linear
    _interned: WeakValueDictionary[Hashable, Unknown] = WeakValueDictionary()

    def __new__(cls, kind: Kind, name: Any, indices: tuple[Linear, ...] = ()) -> Unknown:
        self = cls._interned.get((kind, name, indices))
        if self is None:
            self = cls._interned[kind, name, indices] = object.__new__(cls)
            self.kind, self.name, self.indices = kind, name, indices
            self.free = frozenset([self]) if kind == "index" else free_in(indices)
            self.key = hash((fingerprint((kind, name)), *(index.key for index in indices)))
            self.linear = Linear(((self, 1),), 0)
        return self

    def at(self, indices: tuple[Linear, ...]) -> Linear:
        """The same function of other arguments."""
        if self.kind == "floor":
            return indices[0] // self.name
        if self.kind == "product":
            result = ONE
            for factor in indices:
                result = result * factor
            return result
        if self.kind == "table":
            return table(self.name, indices[0])
        return Unknown(self.kind, self.name, indices).linear

    def __repr__(self) -> str:
        if self.kind == "floor":
            return f"({bracketed(self.indices[0])} // {self.name})"
        if self.kind == "product":
            return "*".join(map(str, self.indices))
        text = self.name if isinstance(self.name, str) else self.name[0]
        if self.kind == "label":
            return f"{text}[{', '.join(map(str, self.indices[2:]))}]"
        return f"{text}{{{self.indices[0]}}}" if self.indices else str(text)


class Linear:
    """`constant + sum(coefficient * unknown)`, with integer coefficients."""

    __slots__ = ("__weakref__", "constant", "free", "has_quotient", "key", "terms")
    terms: tuple[tuple[Unknown, int], ...]
    constant: int
    free: frozenset[Unknown]
    has_quotient: bool
    key: int
    _interned: WeakValueDictionary[Hashable, Linear] = WeakValueDictionary()

    def __new__(cls, terms: tuple[tuple[Unknown, int], ...], constant: int) -> Linear:
        self = cls._interned.get((terms, constant))
        if self is None:
            self = cls._interned[terms, constant] = object.__new__(cls)
            self.terms, self.constant = terms, constant
            self.free = free_in(unknown for unknown, _ in terms)
            self.has_quotient = any(u.kind == "floor" or any(n.has_quotient for n in u.indices) for u, _ in terms)
            # Doubled, because Python hashes -1 and -2 alike.
            self.key = hash((2 * constant, *[(unknown.key, 2 * c) for unknown, c in terms]))
        return self

    @lru_cache(maxsize=1 << 14, typed=True)  # noqa: B019 (bounded, and the same few sums recur all through a proof)
    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        return combine(self.terms + other.terms, self.constant + other.constant)

    def __neg__(self) -> Linear:
        return self * -1

    def __sub__(self, other: Linear | int) -> Linear:
        return self + -other

    @lru_cache(maxsize=1 << 14, typed=True)  # noqa: B019
    def __mul__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            terms = tuple([(unknown, c * other) for unknown, c in self.terms]) if other else ()
            return Linear(terms, self.constant * other)
        products = [(_product(u, v), a * b) for u, a in self.terms for v, b in other.terms]
        return combine(products, 0) + self * other.constant + Linear(other.terms, 0) * self.constant

    def __floordiv__(self, divisor: int) -> Linear:
        """Floor division by a positive constant, with whole multiples taken outside."""
        whole = combine([(unknown, c // divisor) for unknown, c in self.terms], self.constant // divisor)
        rest = self - whole * divisor
        return whole + Unknown("floor", divisor, (rest,)).linear if rest.terms else whole

    def coefficient(self, unknown: Unknown) -> int:
        return next((c for other, c in self.terms if other is unknown), 0)

    @property
    def bare(self) -> Unknown | None:
        """The unknown that this is, if it is no more than one."""
        return self.terms[0][0] if self.terms and self.terms[0][0].linear is self else None

    def unknowns(self) -> Iterator[Unknown]:
        """Every unknown in it, at any depth."""
        for unknown, _ in self.terms:
            yield unknown
            for index in unknown.indices:
                yield from index.unknowns()

    def solve(self, unknown: Unknown) -> Linear | None:
        """The value of `unknown` that makes this zero, if that is a linear expression in the rest."""
        c = self.coefficient(unknown)
        if abs(c) != 1:
            return None
        value = unknown.linear - self * c
        return None if unknown in value.unknowns() else value

    def substitute(self, values: Mapping[Unknown, Linear]) -> Linear:
        """Replace unknowns by their values, all at once."""
        return self.map(values.get) if values else self

    def map(self, value_of: Callable[[Unknown], Linear | None]) -> Linear:
        terms: list[tuple[Unknown, int]] = []
        constant, changed = self.constant, False
        for unknown, c in self.terms:
            value = value_of(unknown)
            if value is None and unknown.indices:
                value = unknown.at(tuple([index.map(value_of) for index in unknown.indices]))
            if value is None:
                value = unknown.linear
            if unknown.linear is self:
                return value
            changed = changed or value is not unknown.linear
            terms += [(inner, c * k) for inner, k in value.terms]
            constant += c * value.constant
        return combine(terms, constant) if changed else self

    def __repr__(self) -> str:
        ordered = sorted(self.terms, key=lambda term: (term[1] < 0, repr(term[0])))
        parts = [(c, repr(unknown) if abs(c) == 1 else f"{abs(c)}*{unknown!r}") for unknown, c in ordered]
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        return "".join(("-" if c < 0 else "+") + text for c, text in parts).removeprefix("+")


def free_in(parts: Iterable[Any]) -> frozenset[Unknown]:
    return frozenset().union(*[part.free for part in parts])


def combine(terms: Iterable[tuple[Unknown, int]], constant: int) -> Linear:
    total: dict[Unknown, int] = {}
    for unknown, c in terms:
        total[unknown] = total.get(unknown, 0) + c
    return Linear(tuple(sorted([term for term in total.items() if term[1]], key=lambda term: term[0].key)), constant)


def integer(value: int) -> Linear:
    return Linear((), value)


def table(name: tuple[str, int, tuple[int, ...]], member: Linear) -> Linear:
    _, first, values = name
    if not member.terms and 0 <= member.constant - first < len(values):
        return integer(values[member.constant - first])
    return Unknown("table", name, (member,)).linear


def _product(u: Unknown, v: Unknown) -> Unknown:
    factors = [f for w in (u, v) for f in (w.indices if w.kind == "product" else (w.linear,))]
    return Unknown("product", None, tuple(sorted(factors, key=lambda factor: factor.key)))


def bracketed(value: Linear) -> str:
    return repr(value) if value.bare or not value.terms else f"({value})"


ZERO, ONE = integer(0), integer(1)
