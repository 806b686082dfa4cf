"""A few points at which wrong guesses are thrown out cheaply. Passing them shows nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

from flint import arb, ctx

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import holds, instances
from bpproof.evaluate.numbers import NoValue, OutOfSteps, Scalar, midpoint, primal
from bpproof.evaluate.point import Budget, Indices, Point
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, Network
from bpproof.refute.goal import Goal
from bpproof.refute.sampling import Sampler

STEPS = 100_000
"""For each point. The values of names and their derivatives are worked out once, and serve every guess."""
_PLANS = (((3, 2, 2), (3,), "signed"), ((2, 3, 2, 3), (4,), "unit"), ((2, 2, 3), (2,), "negative"))
"""Widths, depths and the style of the values."""
_SPREADS = ((1, 0), (0, 0), (0, -1), (-1, -1), (2, 1))
"""Index number `r` is put at place `a * r + b` of its range: off the diagonal, on it, and at both ends."""
LARGEST_DENOMINATOR = 1000


class Probe:
    """Points that meet the hypotheses of one identity, for trying others like it."""

    def __init__(self, network: Network, identity: Identity, points: int = len(_PLANS)) -> None:
        self.goal = goal = Goal(network, identity, Budget(0))
        self.points: list[Evaluation] = []
        for widths, depths, style in () if goal.wide else _PLANS[:points]:
            goal.budget = Budget(STEPS)
            with suppress(NoValue):
                point = Point(supplier=Sampler(network, goal.random, widths, depths, (style,)))
                point = goal.mended(point, goal.arranged(point, {}))
                self.points.append(Evaluation(network, point, goal.bits, goal.budget))

    @property
    def blind(self) -> bool:
        """Whether the sizes are fixed so large that the kernel is the cheaper test."""
        return self.goal.wide

    @cached_property
    def _in_domain(self) -> Evaluation | None:
        """A point at which the first identity is defined and false. No guess may escape by being undefined there."""
        identity = self.goal.identity
        points = () if identity.doubts else self.points
        return next((at for at in points if not all(self._agree(*pair) for pair in self._values(at, identity))), None)

    def passes(self, identity: Identity) -> bool:
        seen = False
        for at in sorted(self.points, key=lambda at: at is not self._in_domain):
            for pair in self._values(at, identity):
                if not self._agree(*pair):
                    return False
                seen = True
            if at is self._in_domain and not seen:
                return False
        return seen or self.blind

    def ratio(self) -> Fraction | None:
        """The left side over the right, if that seems to be one simple fraction."""
        pairs = (pair for at in self.points[:1] for pair in self._values(at, self.goal.identity))
        for left, right in pairs:
            with suppress(NoValue, OverflowError):
                if not arb(right).contains(0):
                    value = float(midpoint(left) / midpoint(right))
                    near = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
                    return near if near and abs(near - value) < 1e-12 else None
        return None

    def _agree(self, left: Scalar, right: Scalar) -> bool:
        with ctx.workprec(self.goal.bits):
            scale = arb(left).abs_upper() + arb(right).abs_upper() + 1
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
