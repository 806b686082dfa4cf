"""Making a counterexample small enough to check by hand. Each step is certified afresh."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from flint import fmpq

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.numbers import ONE, ZERO, OutOfSteps, Scalar
from bpproof.evaluate.point import Entry, Indices, Point
from bpproof.evaluate.sides import Sides
from bpproof.evaluate.smooth import HEIGHT
from bpproof.refute.goal import FAILURES, Goal
from bpproof.refute.lines import Changes, simplest_near, tensors_in
from bpproof.refute.sampling import Sampler, some_indices

ROUND = [ZERO, ONE, fmpq(2), fmpq(-1), fmpq(1, 2), fmpq(3), fmpq(-2)]
"""The simplest numbers, simplest first."""
MOST_TENSORS = 32
"""No one checks more than this many by hand, however round their entries."""
# The coefficients that are set to 1, each as its first index and its number of indices (see `curve` and `surface`).
_SIMPLE_FUNCTIONS = [{(2, 1)}, {(1, 1)}, {(3, 1)}, {(HEIGHT, 1)}]
_SIMPLE_FUNCTIONALS = [{(2, 2)}, {(1, 2)}, {(0, 2), (2, 1)}]


def shrunk(goal: Goal, found: Sides) -> Sides:
    shrinker = _Shrinker(goal, found)
    with suppress(OutOfSteps):
        shrinker.sizes()
        shrinker.functions()
        shrinker.all_tensors()
        if shrinker.is_within_reach():
            shrinker.tensors()
            shrinker.entries()
    return shrinker.best


def _length(x: Scalar) -> int:
    return ROUND.index(x) if x in ROUND else len(ROUND) + x.height_bits() + x.q.bit_length()


class _Shrinker:
    def __init__(self, goal: Goal, found: Sides) -> None:
        self.goal, self.best = goal, found

    def _sizes_of(self, sides: Sides) -> dict[Entry, int]:
        read = {**sides.of_hypotheses.integers.read, **sides.of_sides.integers.read}
        return {entry: n for entry, n in read.items() if entry[0] in self.goal.network.sizes}

    def _cost(self, sides: Sides) -> tuple[int, int, int]:
        lengths = [0, 0]
        for entry, x in self.goal.read_at(sides)[0].items():
            lengths[entry[0] in self.goal.network.clauses] += _length(x)
        return sum(self._sizes_of(sides).values()), lengths[0], lengths[1]

    def _offer(self, point: Point, indices: Indices, mend: bool = True) -> bool:
        with suppress(*FAILURES):
            sides = self.goal.sides(
                self.goal.mended(point, indices) if mend else point, indices, self.best.of_sides.bits
            )
            if sides.differ and self._cost(sides) < self._cost(self.best):
                self.best = self.goal.off_kinks(sides)
                return True
        return False

    def _change(self, changes: Changes) -> bool:
        return self._offer(self.best.point.changed(changes), self.best.indices, self.goal.assumes_equations)

    def sizes(self) -> None:
        for cap in (1, 2):
            if self._resize({entry: min(n, cap) for entry, n in self._sizes_of(self.best).items()}):
                break
        for entry in self._sizes_of(self.best):
            while (n := self._sizes_of(self.best).get(entry, 1)) > 1:
                if not any(self._resize({entry: less}) for less in sorted({1, min(2, n - 1), n // 2, n - 1})):
                    break

    def _resize(self, sizes: dict[Entry, int]) -> bool:
        goal, before = self.goal, self._sizes_of(self.best)
        if sizes.items() <= before.items():
            return False
        point = replace(self.best.point.changed({}), integers={**before, **sizes}, roots=())
        with suppress(*FAILURES):
            first = goal.arranged(point, {})
            if sum(point.integers.get(entry, 0) for entry in before) >= sum(before.values()):
                return False
            at = Evaluation(goal.network, point, goal.bits, goal.budget)
            choices = some_indices(
                at.integers, goal.identity.ranges, first, 6, [*self.best.indices.values()], goal.random
            )
            return any(self._offer(point, indices) for indices in choices)
        return False

    def _groups(self, functions: bool) -> list[Changes]:
        tensors = tensors_in(self.goal.read_at(self.best)[0])
        return [each for each in tensors if (next(iter(each))[0] in self.goal.network.functions) == functions]

    def functions(self) -> None:
        """Try single powers: t^2 for a function, and sum(u^2) or sum(u)^2 for a functional."""
        for instance in self._groups(functions=True):
            of_tensors = isinstance(next(iter(instance))[1], tuple)
            for kept in _SIMPLE_FUNCTIONALS if of_tensors else _SIMPLE_FUNCTIONS:
                if self._change({e: ONE if (e[2][0], len(e[2])) in kept else ZERO for e in instance}):
                    break

    def all_tensors(self) -> None:
        goal = self.goal
        for style in ("counting", "whole", "counting", "whole"):
            sampler = Sampler(goal.network, goal.random, [1], styles=[style], plain=goal.wide)
            if self._change({e: sampler.value(e) for group in self._groups(functions=False) for e in group}):
                break

    def is_within_reach(self) -> bool:
        """Each change costs a whole evaluation, so going tensor by tensor is quadratic in a deep network."""
        return len(self._groups(functions=False)) <= MOST_TENSORS

    def tensors(self) -> None:
        for tensor in self._groups(functions=False):
            if len(tensor) > 1 and not self._change(dict.fromkeys(tensor, ZERO)):
                self._change(dict.fromkeys(tensor, ONE))

    def entries(self) -> None:
        for entry in self.goal.read_at(self.best)[0]:
            x = self.best.point.values.get(entry)
            if x is not None and not (x == 1 and entry[0] in self.goal.network.functions):  # f(t) = 0 explains little
                any(self._change({entry: simpler}) for simpler in _simpler(x))


def _simpler(x: Scalar) -> Iterator[Scalar]:
    yield from ROUND[: _length(x)]
    if x not in ROUND:
        scales = [fmpq(10) ** digits for digits in (0, 1, 2, 3, 4, 6, 8, 12, 16, 32)]
        near = [(x * scale).floor() / scale + step / scale for scale in scales for step in (0, 1)]
        yield from dict.fromkeys(y for y in (*near, simplest_near(x, 12)) if len(ROUND) <= _length(y) < _length(x))
