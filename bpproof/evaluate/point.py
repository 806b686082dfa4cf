"""One choice of sizes, labels, inputs and arbitrary functions, and the value of integer expressions there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count, repeat
from math import prod
from typing import Any, Protocol

from bpproof.evaluate.numbers import NoValue, OutOfRange, OutOfSteps, Real
from bpproof.evaluate.symmetry import VARIED, Symmetry, classes, clipped
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Network
from bpproof.model.terms import Range

Entry = tuple[str, Any, tuple[Any, ...]]
"""(name, member or None, indices). A size has no indices. The indices of an arbitrary function name the coefficients
of its instance (see `smooth.py`), and the member of a functional is (member, shapes of the arguments)."""
Indices = Mapping[Unknown, int]


class Missing(NoValue):
    """The point gives no value to something that is read."""


class Supplier(Protocol):
    """Fills in a point as it is read."""

    def size(self, entry: Entry) -> int: ...
    def label(self, entry: Entry, low: int, high: int) -> int: ...
    def value(self, entry: Entry) -> Real: ...


@dataclass
class Point:
    """Values that the model itself gives take the place of those here."""

    integers: dict[Entry, int] = field(default_factory=dict)
    """Sizes and labels."""
    values: dict[Entry, Real] = field(default_factory=dict)
    supplier: Supplier | None = None
    roots: tuple[Entry, ...] = ()
    """Entries whose values only approximate a solution of the assumed equations (see `hypotheses.py`)."""
    symmetry: Symmetry | None = None
    """If there is one, an entry with an index just past `VARIED` stands for all from there on."""

    def changed(self, values: Mapping[Entry, Real]) -> Point:
        return replace(self, integers=dict(self.integers), values={**self.values, **values})


class Budget:
    """Steps are counted, not seconds, so that verdicts repeat on any machine."""

    def __init__(self, steps: int, widest: int | None = None) -> None:
        self.left = steps
        self.widest = steps if widest is None else widest
        """A longer range than this is not begun."""

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfSteps("the budget of steps is spent")


def spelled(name: str, member: int | None, indices: Sequence[int] = ()) -> str:
    return (
        str(name)
        + ("" if member is None else f"{{{member}}}")
        + (f"[{', '.join(map(str, indices))}]" if indices else "")
    )


class Integers:
    """Integer expressions at a point. `read` holds the sizes and labels that were needed."""

    def __init__(self, network: Network, point: Point, budget: Budget) -> None:
        self.network, self.point, self.budget = network, point, budget
        self.read: dict[Entry, int] = {}

    def __call__(self, e: Linear, indices: Indices) -> int:
        total = e.constant
        for unknown, c in e.terms:
            total += c * (indices[unknown] if unknown.kind == "index" else self.unknown(unknown, indices))
        return total

    def unknown(self, unknown: Unknown, indices: Indices) -> int:
        parts = [self(part, indices) for part in unknown.indices]
        if unknown.kind == "size":
            return self.size(unknown.name, parts[0] if parts else None)
        if unknown.kind == "label":
            return self._label(unknown.name, parts[0], parts[1], tuple(parts[2:]))
        if unknown.kind == "floor":
            return parts[0] // unknown.name
        if unknown.kind == "product":
            return prod(parts)
        name, first, values = unknown.name
        if not 0 <= parts[0] - first < len(values):
            return self.absent(name, parts[0])
        return values[parts[0] - first]

    def size(self, name: str, member: int | None) -> int:
        entry, point = (name, member, ()), self.point
        if entry not in self.read:
            members = self.network.sizes[name].members
            if members and member not in self.span(members, {}):
                return self.absent(name, member)
            if entry not in point.integers:
                point.integers[entry] = self.supplier(entry).size(entry)
            if point.integers[entry] < 1:
                raise OutOfRange(f"the size `{spelled(name, member)}` is below 1")
            self.read[entry] = point.integers[entry]
        return self.read[entry]

    def absent(self, name: str, member: int | None) -> int:
        raise OutOfRange(f"there is no `{spelled(name, member)}`")

    def _label(self, name: str, low: int, high: int, where: tuple[int, ...]) -> int:
        entry, point = (name, None, where), self.point
        self.check_inside(entry, [self(size, {}) for size in self.network.labels[name].shape])
        if point.symmetry:
            entry, low, high = (name, None, clipped(where)), max(low, 1), min(high, VARIED)
        if entry not in self.read:
            if entry not in point.integers and low <= high:
                point.integers[entry] = self.supplier(entry).label(entry, low, high)
            if not low <= point.integers.get(entry, low) <= high:
                raise OutOfRange(f"`{spelled(*entry)}` is outside {low}..{high}")
            self.read[entry] = point.integers[entry]
        return self.read[entry]

    def supplier(self, entry: Entry) -> Supplier:
        if self.point.supplier is None:
            raise Missing(f"`{entry[0]}` has no value")
        return self.point.supplier

    def check_inside(self, entry: Entry, shape: Sequence[int]) -> None:
        for index, size in zip(entry[2], shape, strict=True):
            if not 1 <= index <= size:
                raise OutOfRange(f"there is no `{spelled(*entry)}`")

    def span(self, over: Range, indices: Indices) -> range:
        return range(self(over.low, indices), self(over.high, indices) + 1)

    def run(self, over: Range, indices: Indices, held: Iterable[int] = ()) -> Iterable[tuple[int, int]]:
        """The indices to go through, each with the number of indices that it stands for."""
        span, symmetry = self.span(over, indices), self.point.symmetry
        if symmetry and over.index not in symmetry.rigid:
            return classes(span, self._cuts, {*indices.values(), *held})
        if span.stop - span.start > min(self.budget.widest, self.budget.left):
            raise OutOfSteps(f"a range of {span.stop - span.start:,} is too long for the budget of steps")
        return zip(span, repeat(1))

    @cached_property
    def _cuts(self) -> set[int]:
        return {self(cut, {}) for cut in self.point.symmetry.cuts} if self.point.symmetry else set()

    def every(self, ranges: Sequence[Range], indices: Indices) -> Iterator[Indices]:
        """All values of the indices in the ranges, the last running fastest. Under a symmetry, one of each kind."""
        return (each for each, _ in self.counted(ranges, indices))

    def counted(
        self, ranges: Sequence[Range], indices: Indices, held: Sequence[int] = ()
    ) -> Iterator[tuple[Indices, int]]:
        """The same, each with the number that it stands for."""
        if not ranges:
            yield indices, 1
            return
        for value, times in self.run(ranges[0], indices, held):
            self.budget.spend(1)
            for each, more in self.counted(ranges[1:], {**indices, ranges[0].index: value}, held):
                yield each, times * more


def index_names(ranges: Sequence[Range], indices: Indices) -> dict[str, int]:
    """The indices under their author's names. Those that clash, as a tensor's axes do, take other letters."""
    written = [str(each.index.name[0]) for each in ranges]
    spare = (name for name in chain("ijkpqr", map("i{}".format, count(2))) if name not in written)
    named: dict[str, int] = {}
    for name, each in zip(written, ranges, strict=True):
        named[next(spare) if name in named else name] = indices[each.index]
    return named
