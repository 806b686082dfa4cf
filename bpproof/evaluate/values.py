"""The value of terms at a point, to as many bits as are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from flint import arb, fmpq

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.numbers import Scalar, Undecided, rational
from bpproof.evaluate.point import Budget, Entry, Indices, Point
from bpproof.model.model import exact_values
from bpproof.model.network import Network
from bpproof.model.terms import Term

MOST_BITS = 1 << 14
STEPS = 20_000_000


def precisions(first: int, most: int = MOST_BITS) -> Iterator[int]:
    yield first
    while first < most:
        first *= 4
        yield first


def point_from(network: Network, given: Mapping[str | tuple[str, int], Any]) -> Point:
    """From sizes, labels and inputs by name, such as `{"n": 2, "x": [1, "0.5"], ("W", 1): [[1, 2]]}`."""
    point = Point()
    for key, value in given.items():
        name, member = (key, None) if isinstance(key, str) else key
        for entry, number in _entries((name, member, ()), exact_values(value)):
            if name in network.clauses:
                point.values[entry] = rational(number)
            elif number.denominator == 1 and (name in network.sizes or name in network.labels):
                point.integers[entry] = number.numerator
            else:
                raise ValueError(f"`{name}` cannot have the value {number}")
    return point


def _entries(entry: Entry, value: Any) -> Iterator[tuple[Entry, Fraction]]:
    if isinstance(value, Fraction):
        yield entry, value
    else:
        for index, part in enumerate(value, 1):
            yield from _entries((entry[0], entry[1], (*entry[2], index)), part)


class Values:
    """`Values(network, point)(term, indices)` is an `fmpq`, or an `arb` that encloses the value.

    A ball is right to `bits` bits, or else holds 0 and is narrower than 2^(-4 bits). What one call works out is kept
    for the next. A call raises `NoValue` if the term is undefined, reads something that has no value, or cannot be
    settled. Hypotheses are not looked at. `on_a_tie` tells whether any branch so far was decided by a tie.
    """

    def __init__(self, network: Network, point: Point, bits: int = 64, steps: int = STEPS) -> None:
        self.bits = bits
        budget, first = Budget(steps), 2 * bits + 32
        self._evaluations = [Evaluation(network, point, each, budget) for each in precisions(first, MOST_BITS + first)]

    def __call__(self, term: Term, indices: Indices | None = None) -> Scalar:
        trouble = Undecided(f"the value could not be found to {self.bits} bits")
        for at in self._evaluations:
            try:
                x = at(term, indices or {})
            except Undecided as error:
                trouble = error
                continue
            if type(x) is fmpq or x.rel_accuracy_bits() >= self.bits:
                return x
            if x.contains(0) and x.rad() < arb(2) ** (-4 * self.bits):
                return x
        raise trouble

    @property
    def on_a_tie(self) -> bool:
        return any(each.sign == 0 for at in self._evaluations for each in at.comparisons)
