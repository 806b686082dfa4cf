"""Whether a point certainly meets hypotheses.

Balls can show an inequality but never an equation. So an equation holds either in exact arithmetic, or because
Krawczyk's test finds a solution inside a tiny box; everything is then evaluated over the whole box.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flint import arb, arb_mat, ctx, fmpq

from bpproof.evaluate.evaluation import HOLDS, Evaluation
from bpproof.evaluate.numbers import ONE, Dual, NoValue, Scalar, Undecided, sign, slope_in
from bpproof.evaluate.point import Budget, Entry, Indices, Integers, Point
from bpproof.evaluate.worlds import OUTSIDE
from bpproof.model.network import Hypothesis, Network
from bpproof.model.terms import IndexTest, Test, ValueTest

ROOT_RADIUS = fmpq(1, 2**320)
ROOT_BITS = 512


class Unmet(NoValue):
    """The point does not meet a hypothesis."""


class Instance(NamedTuple):
    """A hypothesis at one value of its indices."""

    hypothesis: Hypothesis
    indices: Indices


class Equation(NamedTuple):
    test: ValueTest
    indices: Indices

    def gap(self, at: Evaluation) -> Scalar:
        return at.gap(self.test.left, self.test.right, self.indices)


def instances(integers: Integers, hypotheses: Iterable[Hypothesis], indices: Indices) -> Iterator[Instance]:
    for hypothesis in hypotheses:
        for each in integers.every(hypothesis.ranges, indices):
            yield Instance(hypothesis, each)


def gap_of(at: Evaluation, test: Test, indices: Indices) -> Scalar:
    if isinstance(test, IndexTest):
        return at.integers(test.difference, indices)
    return at.gap(test.left, test.right, indices)


def holds(at: Evaluation, instance: Instance) -> bool:
    """Raises if no alternative is certain and one could not be decided."""
    trouble = None
    for test in instance.hypothesis.tests:
        try:
            if HOLDS[test.relation](sign(gap_of(at, test, instance.indices)), 0):
                return True
        except NoValue as error:
            trouble = error
    if trouble:
        raise trouble
    return False


def equations_of(instance: Instance) -> list[Equation]:
    tests = instance.hypothesis.tests
    return [Equation(t, instance.indices) for t in tests if isinstance(t, ValueTest) and t.relation == "=="]


def meeting(
    network: Network, hypotheses: Iterable[Hypothesis], point: Point, indices: Indices, bits: int, budget: Budget
) -> Evaluation:
    """An evaluation that encloses a point at which the hypotheses hold. Raises `NoValue` if that is not certain."""
    if point.roots:
        bits = max(bits, ROOT_BITS)
        with ctx.workprec(bits):
            box = point.changed({entry: arb(point.values[entry], ROOT_RADIUS) for entry in point.roots})
    at = Evaluation(network, box if point.roots else point, bits, budget)
    for name, label in network.labels.items():
        if at.integers(label.high - label.low, {}) < 0:
            raise Unmet(f"`{name}` has no value to take")
    unsettled = []
    for instance in instances(at.integers, hypotheses, indices):
        try:
            if not holds(at, instance):
                raise Unmet(f"`{instance.hypothesis.text}` does not hold")
        except Undecided:
            if not point.roots or not equations_of(instance):
                raise
            unsettled.append(equations_of(instance)[0])
    if unsettled and not _has_root(at, point, unsettled):
        raise Unmet("an assumed equation could not be shown to hold")
    return at


def jacobian(at: Evaluation, equations: Sequence[Equation], unknowns: Sequence[Entry]) -> list[list[Scalar]]:
    """One row for each equation. It is the true rate of change, which `stop` does not alter."""
    columns = []
    for entry in unknowns:
        point = at.point.changed({entry: Dual(OUTSIDE, at.point.values[entry], ONE)})
        moved = Evaluation(at.network, point, at.bits, at.budget)
        columns.append([slope_in(OUTSIDE, equation.gap(moved)) for equation in equations])
    return [list(row) for row in zip(*columns, strict=True)]


def _has_root(box: Evaluation, centre: Point, equations: Sequence[Equation]) -> bool:
    """Krawczyk: f has a zero in X if -Y f(x) + (I - Y f'(X)) (X - x) lies inside X - x, for any one matrix Y."""
    n = len(centre.roots)
    if len(equations) != n:
        return False
    middle = Evaluation(box.network, box.point.changed(centre.values), box.bits, box.budget)
    with ctx.workprec(box.bits):
        slopes = arb_mat(jacobian(box, equations, centre.roots))
        try:
            y = slopes.mid().inv().mid()
        except ZeroDivisionError:
            return False
        residual = arb_mat([[equation.gap(middle)] for equation in equations])
        identity = arb_mat([[int(i == j) for j in range(n)] for i in range(n)])
        image = (identity - y * slopes) * arb_mat([[arb(0, ROOT_RADIUS)]] * n) - y * residual
        return all(abs(x) < ROOT_RADIUS for x in image.entries())
