"""A place in the generated code: which indices are open there, and how integers and entries are read at it.

An index is either a Python integer, as the member of a family is, or runs along an axis of the arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count

import sympy as sp

from bpproof.model.facts import Facts
from bpproof.model.integers import ONE, Linear, Unknown
from bpproof.model.network import Network
from bpproof.model.terms import Parameter, Range
from bpproof.numeric.code import ALL, Code, Names, Slice, call, infix, method, subscript
from bpproof.numeric.fields import Arrays, Field, indices_in


@dataclass
class Variables:
    """What all places in one function share."""

    network: Network
    names: Names
    symbols: dict[str, sp.Symbol] = field(default_factory=dict)
    """The variable for each name of the model that the code uses."""
    slopes: dict[str, int] = field(default_factory=dict)
    """For each arbitrary function, the highest derivative that the code calls."""
    denominators: dict[str, sp.Symbol] = field(default_factory=dict)
    """For each sigmoid `a` of which `1 - a` is read, the variable that holds `1 / (1 - a)`."""
    branches: bool = False
    """Whether the code computes values that it may then not choose."""
    _serial: count[int] = field(default_factory=lambda: count(1))

    def __post_init__(self) -> None:
        # Before any temporary, so that the model's names are kept, and are the same in all its programs.
        own = (*self.network.sizes, *self.network.labels, *self.network.functions, *self.network.clauses)
        self.spelled = {name: self.names.new(name) for name in sorted(own, key=lambda name: not name.isascii())}

    def __getitem__(self, name: str) -> sp.Symbol:
        return self.symbols.setdefault(name, self.spelled[name])

    def index(self, like: Unknown) -> Unknown:
        """The model numbers its own indices from 0 upwards, so these differ from them all."""
        return Unknown("index", (like.name[0], -next(self._serial)))


@dataclass(frozen=True)
class Place(Arrays):
    variables: Variables
    facts: Facts
    """What holds of the Python integers here. Ranges and tests along axes add nothing: all entries are computed."""
    meanings: Mapping[Unknown, Linear] = field(default_factory=dict)
    """The model's indices in terms of those below."""
    ranges: Mapping[Unknown, Range] = field(default_factory=dict)
    numbers: Mapping[Unknown, Code] = field(default_factory=dict)
    parameters: Mapping[Parameter, Field] = field(default_factory=dict)
    sharing: bool = False
    """Whether `x == max(...)` here is the chain rule's way of saying that the maximum came from `x`."""

    def __call__(self, n: Linear) -> Linear:
        return n.substitute(self.meanings)

    def varies(self, n: Linear) -> bool:
        return not n.free.isdisjoint(self.ranges)

    def may_be_empty(self, index: Unknown) -> bool:
        return not self.facts.entails(self.ranges[index].high - self.ranges[index].low)

    def within(self, rows: Iterable[Linear] = ()) -> Place:
        """An inner block, to be nested under a loop or a test that makes these rows >= 0."""
        return replace(self, block=self.block.inner(), facts=self.facts.assume(rows))

    def meaning(self, index: Unknown, value: Linear) -> Place:
        return replace(self, meanings={**self.meanings, index: value})

    def numbered(self, like: Unknown, code: Code) -> tuple[Place, Linear]:
        """With one more Python integer."""
        index = self.variables.index(like)
        return replace(self, numbers={**self.numbers, index: code}), index.linear

    def loop(self, over: Range) -> tuple[Place, Callable[[], None]]:
        """The inside of a Python loop, and what writes the loop once that is filled."""
        low, high, counter = self(over.low), self(over.high), self.variables.names.new(over.index.name[0] or "l")
        outside, k = self.numbered(over.index, counter)
        inside = outside.meaning(over.index, k).within((k - low, high - k))
        parts = counter, self.number(low), self.number(high + 1)
        return inside, lambda: self.block.nest("for {} in range({}, {}):", parts, inside.block)

    def along(self, over: Range) -> tuple[Place, Unknown, list[Field]]:
        """With one more axis. If its length differs from entry to entry, it has the greatest, and a mask."""
        low, high, index = self(over.low), self(over.high), self.variables.index(over.index)
        place, offset = self, low - 1 if self.varies(low) and not self.varies(high - low) else ONE - 1
        bounds = [low - offset, high - offset]
        tests = []
        for side, (extreme, sign) in enumerate((("min", 1), ("max", -1))):
            if self.varies(bounds[side]):
                tests.append((index.linear - bounds[side]) * sign)
                place, bounds[side] = place._extreme(bounds[side], extreme, index)
        length = place.number(bounds[1] - bounds[0] + 1)
        if not place.facts.entails(bounds[1] - bounds[0] + 1):
            length = self.block.let(call("max", length, 0))
        ranges, lengths = {**self.ranges, index: Range(index, *bounds)}, {**self.lengths, index: length}
        place = replace(place, ranges=ranges, lengths=lengths).meaning(over.index, index.linear + offset)
        return place, index, [place.compare(test, ">=") for test in tests]

    def _extreme(self, n: Linear, which: str, like: Unknown) -> tuple[Place, Linear]:
        ends = [(c, self.ranges.get(u)) for u, c in n.terms]
        corner = {r.index: r.high if (c > 0) == (which == "max") else r.low for c, r in ends if r}
        if all(u in corner or not self.varies(u.linear) for u, _ in n.terms):
            return self, n.substitute(corner)
        entries = method(method(self.integers(n).code, "ravel"), "tolist")
        return self.numbered(like, self.block.let(call(which, infix(entries, "or", sp.Tuple(0)))))

    # Integers

    def number(self, n: Linear) -> Code:
        """A Python integer."""
        plain = replace(self, absorbing=False) if self.absorbing else self
        return sp.Add(n.constant, *[c * plain._unknown(u).code for u, c in n.terms])

    def integers(self, n: Linear) -> Field:
        """An array of integers, or a Python integer."""
        if self.absorbing:
            return replace(self, absorbing=False).integers(n)
        moving = [(u, c) for u, c in n.terms if self.varies(u.linear)]
        rest = reduce(lambda rest, term: rest - term[0].linear * term[1], moving, n)
        if not moving:
            return Field(self.number(n))
        parts = []
        for u, c in sorted(moving, key=lambda term: term[1] < 0):
            part = self._unknown(u) if abs(c) == 1 else self.operate(Field(sp.Integer(abs(c))), "*", self._unknown(u))
            parts.append(part if c > 0 else self.negative(part))
        if rest.terms or rest.constant:
            parts.append(self.negative(Field(self.number(-rest))) if rest.constant < 0 else Field(self.number(rest)))
        return reduce(lambda a, b: self.operate(a, "+", b), parts)

    def compare(self, n: Linear, relation: str) -> Field:
        return self.operate(self.integers(n - n.constant), relation, Field(sp.Integer(-n.constant)))

    def _unknown(self, u: Unknown) -> Field:
        if u in self.ranges:
            over = self.ranges[u]
            return self.named(call("numpy.arange", self.number(over.low), self.number(over.high + 1)), (u,))
        if u.kind == "index":
            return Field(self.numbers[u])
        if u.kind == "size":
            size = self.variables[u.name]
            return self.named(subscript(size, self.number(u.indices[0]))) if u.indices else Field(size)
        if u.kind == "table":
            return self.named(subscript(sp.Tuple(*u.name[2]), self.number(u.indices[0] - u.name[1])))
        if u.kind == "label":
            return self.entries(self.variables[u.name], self.variables.network.labels[u.name].shape, u.indices[2:])
        if u.kind == "floor":
            return self.operate(self.integers(u.indices[0]), "//", Field(sp.Integer(u.name)))
        return reduce(lambda a, b: self.operate(a, "*", b), map(self.integers, u.indices))

    # Entries of arrays

    def entries(self, array: Code, shape: Sequence[Linear], indices: Sequence[Linear]) -> Field:
        """`array[indices]`, by slices if it can be. A branch that is not chosen may read outside: that is clipped."""
        items = [self._slice(n, size) for n, size in zip(indices, shape, strict=True)]
        axes = [index for n in indices for index in self.in_order(n.free)]
        if None not in items and len(set(axes)) == len(axes):
            return Field(array, tuple(axes)) if set(items) <= {ALL} else self.named(subscript(array, *items), axes)
        return self.gather(array, [self.position(n, size) for n, size in zip(indices, shape, strict=True)])

    def gather(self, array: Code, positions: Sequence[Field]) -> Field:
        axes = self.in_order(indices_in(positions))
        return self.named(subscript(array, *[self.aligned(x, axes) for x in positions]), axes)

    def position(self, n: Linear, size: Linear) -> Field:
        """Counted from 0."""
        found = self.integers(n - 1)
        rows = [row for index in self.in_order(n.free) for row in self.ranges[index].rows]
        if self._inside(n, size, self.facts.assume(rows)):
            return found
        return self.apply("numpy.clip", found, Field(sp.S.Zero), Field(self.number(size - 1)))

    def _inside(self, n: Linear, size: Linear, facts: Facts) -> bool:
        return facts.entails(n - 1) and facts.entails(size - n)

    def _slice(self, n: Linear, size: Linear) -> Code | None:
        moving = [(u, c) for u, c in n.terms if self.varies(u.linear)]
        if not moving:
            return self.position(n, size).code
        (index, step), *others = moving
        if others or index not in self.ranges or step < 0:
            return None
        over = self.ranges[index]
        if n.bare and over.low is ONE and self.facts.equal(over.high, size):
            return ALL
        if not self._inside(n, size, self.facts.assume(over.rows)):
            return None
        start = self.number(n.substitute({index: over.low}) - 1)
        return Slice(start, start + step * self.lengths[index], *[sp.Integer(step)] * (step > 1))

    # Branches

    def either(self, test: Code, *branches: tuple[Place, Field]) -> Field:
        """A Python `if` and its `else`, whose values have been written into inner blocks."""
        result, axes = self.variables.names.new("chosen"), self.in_order(indices_in(x for _, x in branches))
        for header, parts, (place, x) in zip(("if {}:", "else:"), ([test], []), branches, strict=True):
            place.block.assign(result, place.full(x, axes) if axes else place.real(x).code)
            self.block.nest(header, parts, place.block)
        return Field(result, axes)
