"""The two sides of an identity at one point: the certificate behind every counterexample and witness."""

from __future__ import annotations

from dataclasses import dataclass

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import meeting
from bpproof.evaluate.numbers import OutOfRange, Scalar
from bpproof.evaluate.point import Budget, Indices, Point
from bpproof.model.network import Identity, Network


@dataclass(frozen=True)
class Sides:
    """Both sides are defined here, the indices are in range, and every hypothesis holds.

    If the point is on a tie, it may be on a kink that is excused. That is for the caller to rule out.
    """

    point: Point
    indices: Indices
    left: Scalar
    right: Scalar
    gap: Scalar
    of_sides: Evaluation
    of_hypotheses: Evaluation

    @property
    def differ(self) -> bool:
        return bool(self.gap > 0 or self.gap < 0)

    @property
    def on_a_tie(self) -> bool:
        return any(each.sign == 0 for each in self.of_sides.comparisons)


def sides_at(network: Network, identity: Identity, point: Point, indices: Indices, bits: int, budget: Budget) -> Sides:
    """Raises `NoValue` unless all that `Sides` says is certain."""
    if identity.doubts:
        raise OutOfRange("the claim may not fit")
    if point.symmetry and point.symmetry.identity is not identity:
        raise ValueError("the symmetry of the point is that of another identity")
    met = meeting(network, (*network.hypotheses, *identity.hypotheses), point, indices, bits, budget)
    at = Evaluation(network, met.point, met.bits, budget)
    for each in identity.ranges:
        if indices[each.index] not in at.integers.span(each, indices):
            raise OutOfRange(f"`{each.index}` is outside its range")
    left, right = at(identity.left, indices), at(identity.right, indices)
    return Sides(point, indices, left, right, at.difference(left, right), at, met)
