"""An identity under test: placing points where its hypotheses hold, and judging what is found there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from random import Random

from flint import fmpq

from bpproof.evaluate.hypotheses import Unmet
from bpproof.evaluate.numbers import Undecided, Undefined
from bpproof.evaluate.point import Budget, Entry, Indices, Point
from bpproof.evaluate.sides import Sides, sides_at
from bpproof.evaluate.symmetry import Symmetry, parts_under, symmetry_of
from bpproof.evaluate.values import precisions
from bpproof.model import terms
from bpproof.model.integers import Linear
from bpproof.model.network import Identity, Network
from bpproof.refute.assumptions import Mender
from bpproof.refute.lines import Changes
from bpproof.refute.sizes import Arrangement, is_on_integers

FAILURES = (Unmet, Undefined, Undecided)
"""What can go wrong at one point, and not at the next."""
WIDE = 12
DEEP = 60
LEAST_BITS = 192
MOST_CONSTANT_BITS = 4096
BITS_PER_NAME, MOST_DEPTH_BITS = 6, 4096
NUDGE_BITS = 64
NUDGE = fmpq(1, 2**180)


class OnAKink(Undefined):
    """The point is on a tie that was not shown to persist."""


class Goal:
    def __init__(self, network: Network, identity: Identity, budget: Budget) -> None:
        self.network, self.identity, self.budget = network, identity, budget
        self.random = Random(0)
        self.points = 0
        """How many have been drawn."""
        self.hypotheses = (*network.hypotheses, *identity.hypotheses)
        self.assumes_values = not all(map(is_on_integers, self.hypotheses))

    @cached_property
    def parts(self) -> list[terms.Term]:
        """Every term that the sides and the hypotheses may read."""
        tests = [test for each in self.hypotheses for test in each.tests]
        return parts_under(self.network, [self.identity.left, self.identity.right, *tests])

    @cached_property
    def assumes_equations(self) -> bool:
        tests = [test for each in self.hypotheses for test in each.tests]
        return any(isinstance(test, terms.ValueTest) and test.relation == "==" for test in tests)

    @cached_property
    def wide(self) -> bool:
        """Whether some size is fixed at more than a reader could list."""
        axes = [axis.high for clauses in self.network.clauses.values() for clause in clauses for axis in clause.axes]
        tables = [max(u.name[2]) for size in axes for u in size.unknowns() if u.kind == "table"]
        return max([0, *tables, *(size.constant for size in axes)]) > WIDE

    @cached_property
    def cone(self) -> list[str]:
        return self.network.cone([self.identity.left, self.identity.right])

    @property
    def is_deep(self) -> bool:
        """Whether the sides read so many names that only narrow points are cheap."""
        return len(self.cone) > DEEP

    @cached_property
    def symmetry(self) -> Symmetry | None:
        return symmetry_of(self.network, self.identity)

    @cached_property
    def _ties(self) -> list[tuple[set[str], set[str]]]:
        """For each hypothesis, the names that it constrains, and all the names that it needs."""
        result = []
        for each in self.hypotheses:
            parts = parts_under(self.network, each.tests)
            named = {p.name for p in parts if isinstance(p, (terms.Ref, terms.Generic, terms.Functional))}
            ranges = [r for name in named for clause in self.network.clauses.get(name, ()) for r in clause.ranges]
            integers = _integers_in(parts, [*each.ranges, *ranges])
            counted = {u.name for n in integers for u in n.unknowns() if u.kind in ("size", "label")}
            result.append((named or counted, named | counted))
        return result

    def read_at(self, sides: Sides) -> tuple[Changes, dict[Entry, int]]:
        """The values and the integers that the sides read, with those that the hypotheses tie to them."""
        own, assumed = sides.of_sides, sides.of_hypotheses
        names = {entry[0] for entry in (*own.inputs, *own.integers.read)}
        for _ in self._ties:
            names = names.union(*(needed for constrained, needed in self._ties if constrained & names))
        values = {e: x for e, x in (own.inputs | assumed.inputs).items() if e[0] in names}
        values |= {entry: sides.point.values[entry] for entry in sides.point.roots if entry in values}
        return values, {e: n for e, n in (own.integers.read | assumed.integers.read).items() if e[0] in names}

    @cached_property
    def bits(self) -> int:
        """Enough to see an error in the last digit of any constant, and a gradient that many layers have shrunk."""
        numbers = [part.value for part in self.parts if isinstance(part, terms.Number)]
        longest = max((n.numerator.bit_length() + n.denominator.bit_length() for n in numbers), default=0)
        for_depth = min(BITS_PER_NAME * len(self.cone), MOST_DEPTH_BITS) if self.is_deep else 0
        return LEAST_BITS + min(2 * longest, MOST_CONSTANT_BITS) + for_depth

    @cached_property
    def hints(self) -> list[int]:
        """The sizes and indices that constants point to, smallest first."""
        integers = list(_integers_in(self.parts, [*self.identity.ranges]))
        constants = {abs(n.constant) for n in integers}
        constants |= {u.name for n in integers for u in n.unknowns() if u.kind == "floor"}
        if any(isinstance(part, terms.Whole) for part in self.parts):
            constants |= {abs(int(part.value)) for part in self.parts if isinstance(part, terms.Number)}
        return sorted({c + step for c in constants if 2 < c < 10**6 for step in (-1, 0, 1, 2)})

    def arranged(self, point: Point, indices: Indices) -> Indices:
        """Settle the point's integers, in place, and choose indices."""
        arrangement = Arrangement(self.network, point, indices, self.random, self.budget)
        arrangement.settle(self.identity.ranges, self.identity.hypotheses)
        return arrangement.indices

    def mended(self, point: Point, indices: Indices, gently: bool = False) -> Point:
        """A point nearby that should meet the hypotheses on values."""
        if not self.assumes_values:
            return point
        return Mender(
            self.network, self.hypotheses, point, indices, self.bits, self.random, self.budget, gently
        ).mended()

    def sides(self, point: Point, indices: Indices, bits: int = 0) -> Sides:
        """At a precision that decides every branch."""
        *lower, highest = precisions(bits or self.bits, 16 * self.bits)
        for each in lower:
            try:
                return sides_at(self.network, self.identity, point, indices, each, self.budget)
            except Undecided:
                continue
        return sides_at(self.network, self.identity, point, indices, highest, self.budget)

    def off_kinks(self, sides: Sides) -> Sides:
        """The same sides, if every tie that they sit on persists. Raises `OnAKink` if not.

        Every input and every coefficient of an arbitrary function is nudged at random, one way and then the opposite
        way, and only the assumed equations are restored. A tie of measure zero would not survive that, except by a
        chance of about 2^-64. The opposite way catches a point on the edge of what the assumptions allow.
        """
        if not sides.on_a_tie:
            return sides
        if sides.point.symmetry:  # entries that are kept equal cannot be nudged apart
            raise OnAKink("it is on a kink")
        inputs = [*sides.of_sides.inputs, *sides.of_hypotheses.inputs]
        values = {**sides.of_sides.point.values, **sides.point.values}
        nudges = {entry: NUDGE * (self.random.getrandbits(NUDGE_BITS + 1) - 2**NUDGE_BITS) for entry in inputs}
        for way in (1, -1) if inputs else ():
            nudged = {entry: values[entry] + way * x for entry, x in nudges.items()}
            point = Point(dict(sides.of_sides.point.integers), nudged, sides.point.supplier)
            try:
                point = self.mended(point, sides.indices, gently=True)
                beside = self.sides(point, sides.indices, sides.of_sides.bits + 2 * LEAST_BITS)
            except FAILURES:
                raise OnAKink("it is on a kink") from None
            # An equation with a kink of its own, such as relu(s) = 0, can pull the point back to the edge of a region.
            pulled_back = any(each.sign == 0 for each in beside.of_hypotheses.comparisons)
            if pulled_back or _branches(beside) != _branches(sides) or beside.differ < sides.differ:
                raise OnAKink("it is on a kink")
        return sides


def _branches(sides: Sides) -> list[tuple[terms.Term, int]]:
    return [(each.site, each.sign) for each in sides.of_sides.comparisons]


def _integers_in(parts: Sequence[terms.Term], ranges: Sequence[terms.Range]) -> Iterator[Linear]:
    fields = [x for p in parts for value in vars(p).values() for x in (value if isinstance(value, tuple) else (value,))]
    for x in (*fields, *ranges):
        if isinstance(x, terms.Range):
            yield from (x.low, x.high)
        elif isinstance(x, Linear):
            yield x
