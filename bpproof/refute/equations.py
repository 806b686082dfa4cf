"""Solving several assumed equations at once: by Newton's method, or by trying matrices of a classical kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from flint import fmpq, fmpq_mat

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import ROOT_BITS, ROOT_RADIUS, Equation, jacobian
from bpproof.evaluate.numbers import Scalar, Undecided, Undefined, is_zero
from bpproof.evaluate.point import Budget, Entry, Point
from bpproof.model.network import Network
from bpproof.refute.lines import Changes, rounded, simplest_near, tensors_in

NEWTON_STEPS = 40
LARGEST_MATRIX = 32


def newton(
    network: Network, point: Point, equations: Sequence[Equation], random: Random, budget: Budget
) -> Iterator[Point]:
    """Points that may solve the equations: exactly, or else nearly, with the entries that were moved as `roots`."""

    def gaps_at(where: Point) -> tuple[Evaluation, list[Scalar]]:
        at = Evaluation(network, where, ROOT_BITS, budget)
        return at, [equation.gap(at) for equation in equations]

    at, gaps = gaps_at(point)
    unknowns = random.sample(list(at.inputs), len(at.inputs))
    unknowns.sort(key=lambda entry: entry[0] in network.functions)
    for _ in range(NEWTON_STEPS):
        if all(map(is_zero, gaps)):
            yield point
            return
        if _size(gaps) < ROOT_RADIUS / 2**64:
            yield point.changed({entry: simplest_near(point.values[entry], 10**12) for entry in unknowns})
            yield replace(point, roots=tuple(unknowns))
            return
        step = _newton_step(jacobian(at, equations, unknowns), gaps, unknowns, budget)
        unknowns = list(step)
        for damping in (1, 2, 8, 64):
            trial = point.changed({e: rounded(point.values[e] - x / damping, ROOT_BITS) for e, x in step.items()})
            try:
                found = gaps_at(trial)
            except (Undefined, Undecided):
                continue
            if _size(found[1]) < _size(gaps):
                point, (at, gaps) = trial, found
                break
        else:
            return


def _size(gaps: Sequence[Scalar]) -> Scalar:
    return sum(abs(rounded(gap, 32)) for gap in gaps)


def _newton_step(slopes: list[list[Scalar]], gaps: list[Scalar], unknowns: list[Entry], budget: Budget) -> Changes:
    """A solution of the linear equations that moves only the first unknowns that are needed."""
    if not unknowns:
        return {}
    budget.spend(len(gaps) ** 2 * len(unknowns))
    rows = [[rounded(x, ROOT_BITS) for x in (*row, gap)] for row, gap in zip(slopes, gaps, strict=True)]
    reduced, rank = fmpq_mat(rows).rref()
    pivots = [(next(k for k, x in enumerate(row) if x), row[-1]) for row in reduced.tolist()[:rank]]
    return {unknowns[k]: x for k, x in pivots if k < len(unknowns)}


def classical_matrices(values: Changes, random: Random) -> Iterator[Changes]:
    """The matrices among the values, all together and then one by one, made orthogonal and made permutations.

    Such equations repeat each other and are not linear, so Newton's solution of them could not be certified.
    """
    matrices = [
        t
        for t in tensors_in(values)
        if all(len(e[2]) >= 2 and not isinstance(e[1], tuple) and max(e[2]) <= LARGEST_MATRIX for e in t)
    ]
    for reflections in (2, 0):
        each = [_orthogonal(matrix, reflections, random) for matrix in matrices]
        if len(each) > 1:
            yield {entry: x for changes in each for entry, x in changes.items()}
        yield from each


def _orthogonal(matrix: Changes, reflections: int, random: Random) -> Changes:
    """A corner of a permutation times Householder reflections, which keep the entries rational."""
    n = max(index for entry in matrix for index in entry[2][-2:])
    q = fmpq_mat([[int(j == k) for j in range(n)] for k in random.sample(range(n), n)])
    for _ in range(reflections + random.randrange(2) if reflections else 0):
        v = fmpq_mat([[random.choice((-2, -1, 1, 2, 3))] for _ in range(n)])
        q -= (q * v) * v.transpose() * (fmpq(2) / (v.transpose() * v)[0, 0])
    return {entry: q[entry[2][-2] - 1, entry[2][-1] - 1] for entry in matrix}
