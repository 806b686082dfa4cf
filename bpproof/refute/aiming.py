"""Steering a point into a branch that chance does not reach, or into the domain of a logarithm or a root."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from bpproof.evaluate.evaluation import Comparison, Evaluation
from bpproof.evaluate.numbers import Scalar, Undecided, Undefined, sign
from bpproof.evaluate.point import Indices, Point
from bpproof.model import terms
from bpproof.refute.goal import FAILURES, Goal
from bpproof.refute.lines import Changes, crossings, lines_through

MOST_REPAIRS = 40


def is_domain(comparison: Comparison) -> bool:
    return isinstance(comparison.site, (terms.Apply, terms.Power))


def trace(goal: Goal, point: Point, indices: Indices) -> Evaluation:
    """Evaluate the sides as far as they go."""
    at = Evaluation(goal.network, point, goal.bits, goal.budget)
    with suppress(Undefined, Undecided):
        at.gap(goal.identity.left, goal.identity.right, indices)
    return at


def across(goal: Goal, at: Evaluation, indices: Indices, number: int) -> Iterator[Point]:
    """Points on one line at which comparison `number` of a trace goes the other way, the farthest first."""
    target = at.comparisons[number]
    visit = sum(each.site is target.site for each in at.comparisons[:number])
    gap = partial(_gap, goal, at.point, indices, target.site, visit)
    order = goal.random.sample(list(at.inputs), len(at.inputs))
    order.sort(key=lambda entry: entry[0] in goal.network.functions)
    for line in lines_through(at.inputs, order):
        found = False
        for changes in crossings(gap, line, goal.random):
            with suppress(*FAILURES):
                if sign(gap(changes)) not in (0, target.sign):
                    yield goal.mended(at.point.changed(changes), indices)
                    found = True
        if found:
            return


def _gap(goal: Goal, point: Point, indices: Indices, site: terms.Term, visit: int, changes: Changes) -> Scalar:
    gaps = [each.gap for each in trace(goal, point.changed(changes), indices).comparisons if each.site is site]
    if visit >= len(gaps):
        raise Undefined("the comparison is not reached")
    return gaps[visit]


def into_domain(goal: Goal, point: Point, indices: Indices) -> Point:
    """Mend the first argument that is outside its domain, for as long as that lets the evaluation get further."""
    at = trace(goal, point, indices)
    for _ in range(MOST_REPAIRS):
        if not (at.comparisons and is_domain(at.comparisons[-1]) and at.comparisons[-1].sign < 0):
            break
        reached = len(at.comparisons)
        traces = (trace(goal, each, indices) for each in across(goal, at, indices, reached - 1))
        better = next(
            (t for t in traces if len(t.comparisons) >= reached and t.comparisons[reached - 1].sign > 0), None
        )
        if better is None:
            break
        at = better
    return at.point
