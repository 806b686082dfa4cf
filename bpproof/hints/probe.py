"""A few points at which wrong guesses are thrown out cheaply. Passing them shows nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import islice
from math import prod

from flint import arb, ctx

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import holds, instances
from bpproof.evaluate.numbers import NoValue, OutOfSteps, Scalar, midpoint, primal
from bpproof.evaluate.point import Budget, Indices, Integers, Point
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, Network
from bpproof.refute.goal import Goal
from bpproof.refute.sampling import Sampler

STEPS = 100_000
"""For each point. The values of names and their derivatives are worked out once, and serve every guess."""
STEPS_PER_NAME = 400
"""In a network so deep that this comes to more."""
WIDE_STEPS = 6_000
_PLANS = (
    ("signed", 3, ((3, 2, 2), (2,), (2, 1, 1, 1))),
    ("unit", 4, ((2, 3, 2, 3), (1, 2), (1, 2, 1, 1))),
    ("negative", 2, ((2, 2, 3), (2, 1), (1, 1, 2, 1))),
)
"""The style of the values, the depth, and widths to try until no tensor has more than `MOST_ENTRIES`.

A deep network gets the last of those widths at once.
"""
MOST_ENTRIES = 40
_SPREADS = ((1, 0), (0, 0), (0, -1), (-1, -1), (2, 1))
"""Index number `r` is put at place `a * r + b` of its range: off the diagonal, on it, and at both ends."""
LARGEST_DENOMINATOR = 1000


class Probe:
    """Points that meet the hypotheses of one identity, for trying others like it."""

    def __init__(self, network: Network, identity: Identity, names: Sequence[str], points: int = len(_PLANS)) -> None:
        """`names` are those that the claim reads, directly or in turn."""
        self.goal = goal = Goal(network, identity, Budget(0))
        self.points: list[Evaluation] = []
        self._clauses = [clause for name in names for clause in network.clauses[name]]
        for style, depth, choices in () if goal.wide else _PLANS[:points]:
            goal.budget = Budget(max(STEPS, STEPS_PER_NAME * len(names)))
            with suppress(NoValue):
                for widths in choices[-1:] if goal.is_deep else choices:
                    point = Point(supplier=Sampler(network, goal.random, widths, (depth,), (style,)))
                    indices = goal.arranged(point, {})
                    if self._most_entries(point) <= MOST_ENTRIES:
                        break
                self.points.append(Evaluation(network, goal.mended(point, indices), goal.bits, goal.budget))

    def _most_entries(self, point: Point) -> int:
        integers = Integers(self.goal.network, point, self.goal.budget)
        shapes = [clause.shape(None) for clause in self._clauses if not any(axis.high.free for axis in clause.axes)]
        return max((prod(integers(size, {}) for size in shape) for shape in shapes), default=1)

    @property
    def is_wide(self) -> bool:
        """Whether the sizes are fixed so large that no point can be shared."""
        return self.goal.wide

    @cached_property
    def _in_domain(self) -> Evaluation | None:
        """A point at which the first identity is defined and false. No guess may escape by being undefined there."""
        identity = self.goal.identity
        points = () if identity.doubts else self.points
        return next((at for at in points if not all(self._agree(*pair) for pair in self._values(at, identity))), None)

    def passes(self, identity: Identity) -> bool:
        if self.is_wide:
            return self._passes_where_entries_repeat(identity)
        seen = False
        for at in sorted(self.points, key=lambda at: at is not self._in_domain):
            for pair in self._values(at, identity):
                if not self._agree(*pair):
                    return False
                seen = True
            if at is self._in_domain and not seen:
                return False
        return seen

    def _passes_where_entries_repeat(self, identity: Identity) -> bool:
        """Such a point is cheap at any width, but belongs to one identity. If there is none, the kernel must decide."""
        goal = Goal(self.goal.network, identity, Budget(WIDE_STEPS))
        with suppress(NoValue):
            sampler = Sampler(goal.network, goal.random, (2,), (3,), ("unit",), plain=True)
            point = Point(supplier=sampler, symmetry=goal.symmetry)
            at = Evaluation(goal.network, goal.mended(point, goal.arranged(point, {})), goal.bits, goal.budget)
            return all(self._agree(*pair) for pair in islice(self._values(at, identity), 1))
        return True

    def ratio(self) -> Fraction | None:
        """The left side over the right, if that seems to be one simple fraction. Among given numbers, any would be."""
        if any(clause.value is not None for clause in self._clauses):
            return None
        pairs = (pair for at in self.points[:1] for pair in self._values(at, self.goal.identity))
        for left, right in pairs:
            with suppress(NoValue, OverflowError):
                if not arb(right).contains(0):
                    value = float(midpoint(left) / midpoint(right))
                    near = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
                    return near if near and abs(near - value) < 1e-12 else None
        return None

    def _agree(self, left: Scalar, right: Scalar) -> bool:
        """Deep gradients are tiny, so the test is relative, except where assumed equations hold only nearly."""
        with ctx.workprec(self.goal.bits):
            scale = arb(left).abs_upper() + arb(right).abs_upper() + int(self.goal.assumes_equations)
            return not abs(arb(left) - arb(right)) * 2 ** min(self.goal.bits // 2, 200) > scale

    def _values(self, at: Evaluation, identity: Identity) -> Iterator[tuple[Scalar, Scalar]]:
        for indices in _some_indices(at, identity):
            try:
                if all(holds(at, each) for each in instances(at.integers, identity.hypotheses, indices)):
                    yield primal(at(identity.left, indices)), primal(at(identity.right, indices))
            except OutOfSteps:
                return
            except NoValue:
                continue


def _some_indices(at: Evaluation, identity: Identity) -> Iterator[Indices]:
    seen = []
    for a, b in _SPREADS:
        indices: dict[Unknown, int] = {}
        with suppress(NoValue):
            for r, each in enumerate(identity.ranges):
                if not (span := at.integers.span(each, indices)):
                    break
                indices[each.index] = span[(a * r + b) % len(span)]
        if len(indices) == len(identity.ranges) and indices not in seen:
            seen.append(indices)
            yield indices
