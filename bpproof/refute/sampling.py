"""Random sizes, labels, values and indices, drawn only when they are read. Every draw is seeded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle
from random import Random

from flint import fmpq

from bpproof.evaluate.numbers import ZERO, OutOfRange, Scalar
from bpproof.evaluate.point import Entry, Indices, Integers
from bpproof.evaluate.smooth import CURVE_DEGREE
from bpproof.evaluate.symmetry import VARIED
from bpproof.model.integers import Unknown
from bpproof.model.network import Network
from bpproof.model.terms import Range

STYLES = {
    "signed": (-150, 150, 100),
    "unit": (5, 95, 100),
    "positive": (10, 300, 100),
    "negative": (-200, -5, 100),
    "small": (-99, 99, 1000),
    "large": (-999, 999, 100),
    "whole": (-3, 3, 1),
    "counting": (1, 3, 1),
}
"""The least and the greatest numerator, and the denominator."""


class Sampler:
    """Supplies a point. Each tensor is drawn in one of `styles`, and sizes take the values `widths` in turn.

    If `plain`, the entries past `VARIED` along any axis share one small value, so that a large tensor is soon told.
    """

    def __init__(
        self,
        network: Network,
        random: Random,
        widths: Sequence[int],
        depths: Sequence[int] = (),
        styles: Sequence[str] = ("signed",),
        plain: bool = False,
    ) -> None:
        self.network, self.random, self.styles, self.plain = network, random, styles, plain
        self._widths = cycle(widths)
        self._depths = cycle(depths) if depths else self._widths
        self._integers: dict[Entry, int] = {}
        self._values: dict[Entry, Scalar] = {}
        self._styles: dict[str, str] = {}

    def size(self, entry: Entry) -> int:
        if entry not in self._integers:
            self._integers[entry] = next(self._depths if self._counts_members(entry[0]) else self._widths)
        return self._integers[entry]

    def _counts_members(self, name: str) -> bool:
        runs = [clause.members for clauses in self.network.clauses.values() for clause in clauses if clause.members]
        return any(unknown.name == name for run in runs for unknown in run.high.unknowns())

    def label(self, entry: Entry, low: int, high: int) -> int:
        if entry not in self._integers:
            self._integers[entry] = self.random.getrandbits(64)
        return low + self._integers[entry] % (high - low + 1)

    def value(self, entry: Entry) -> Scalar:
        name, member, indices = entry
        if self.plain and name in self.network.clauses and max(indices, default=0) > VARIED:
            entry = name, member, ()
        if entry not in self._values:
            self._values[entry] = self._draw(entry) / (100 if entry[2] != indices else 1)
        return self._values[entry]

    def _draw(self, entry: Entry) -> Scalar:
        name, _, indices = entry
        if name in self.network.functions and len(indices) == 1 and 2 <= indices[0] <= CURVE_DEGREE:
            return ZERO  # powers of powers soon outgrow any precision
        if name not in self._styles:
            self._styles[name] = self.random.choice(self.styles)
        least, most, denominator = STYLES[self._styles[name]]
        return fmpq(least + int(self.random.random() * (most - least + 1)) or most, denominator)


def some_indices(
    integers: Integers, ranges: Sequence[Range], first: Indices, tries: int, hints: Sequence[int], random: Random
) -> Iterator[Indices]:
    """`first`, then the corners and other choices, each once. Ends, hints and near-diagonals are favoured."""
    yield first
    seen = {tuple(first[each.index] for each in ranges)}
    for attempt in range(tries if ranges else 0):
        indices: dict[Unknown, int] = {}
        try:
            for each in ranges:
                span = integers.span(each, indices)
                if not span:
                    break
                earlier = [value + step for value in indices.values() for step in (0, 0, -1, 1)]
                special = [value for value in (span[0], span[-1], *earlier, *hints) if value in span]
                anywhere = random.randint(span[0], span[-1])
                usual = random.choice(special) if random.random() < 0.4 else anywhere
                indices[each.index] = (span[0], span[-1])[attempt] if attempt < 2 else usual
        except OutOfRange:
            continue
        key = tuple(indices.values())
        if len(key) == len(ranges) and key not in seen:
            seen.add(key)
            yield indices
