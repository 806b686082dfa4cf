"""Moving a point until it meets the hypotheses on values. Nothing here is trusted: `evaluate` checks the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from random import Random

from flint import fmpq

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import Instance, Unmet, equations_of, gap_of, holds, instances, meeting
from bpproof.evaluate.numbers import MINUS_ONE, ONE, ZERO, Scalar, Undecided, Undefined
from bpproof.evaluate.point import Budget, Entry, Indices, Integers, Point
from bpproof.model.network import Hypothesis, Network
from bpproof.model.terms import Test, ValueTest
from bpproof.refute.equations import classical_matrices, newton
from bpproof.refute.lines import Changes, Gap, Line, crossings, exact_roots, lines_through, tensors_in
from bpproof.refute.sizes import is_on_integers

SWEEPS = 3
TINY = fmpq(1, 2**60)


class Mender:
    """Mends one broken instance at a time, sparing the others if it can, and then the equations all at once.

    If `gently`, the point is nearly right already: only equations are mended, and only by tiny moves.
    """

    def __init__(
        self,
        network: Network,
        hypotheses: Sequence[Hypothesis],
        point: Point,
        indices: Indices,
        bits: int,
        random: Random,
        budget: Budget,
        gently: bool = False,
    ) -> None:
        self.network, self.hypotheses, self.indices = network, hypotheses, indices
        self.bits, self.random, self.budget, self.gently = bits, random, budget, gently
        self.point = replace(point.changed({}), roots=())
        on_values = [each for each in hypotheses if not is_on_integers(each)]
        self.instances = list(instances(Integers(network, self.point, budget), on_values, indices))
        self.instances.sort(key=_is_equation)
        self.readers: dict[Entry, dict[int, None]] = {}
        """For each input, the numbers of the instances that read it."""
        self.met: set[int] = set()
        self.special = False

    def mended(self) -> Point:
        """Raises `Unmet` if it fails."""
        at = self._evaluation()
        if all(_holds(at, each) for each in self.instances):
            return self.point
        start, text = self.point, ""
        # Special solutions, such as all zeros, are easy to find and to read, but many false claims hold at them.
        for special in (False,) if self.gently else self.random.sample((False, True), 2):
            self.point, self.special = start.changed({}), special
            broken = self._sweeps()
            if not broken:
                return self.point
            text, swept = self.instances[broken[0]].hypothesis.text, self.point
            if not any(_is_equation(self.instances[number]) for number in broken):
                break
            for point in self._classical() if self.special else self._newton():
                with suppress(Unmet, Undefined, Undecided):
                    meeting(self.network, self.hypotheses, point, self.indices, self.bits, self.budget)
                    if not self.gently or _is_tiny(point.values, swept):
                        return point
        raise Unmet(f"no values were found that meet `{text}` and the other assumptions")

    def _sweeps(self) -> list[int]:
        """The instances that are still broken."""
        for sweep in range(SWEEPS + 1):
            broken = [number for number in range(len(self.instances)) if not self._look(number)[0]]
            if sweep == SWEEPS or not sum(map(self._mend, broken)):
                break
        return broken

    def _classical(self) -> Iterator[Point]:
        start = self.point
        read = {entry: start.values[entry] for entry in self.readers if entry in start.values}
        for changes in classical_matrices(read, self.random):
            self.point = start.changed(changes)
            if all(self._look(n)[0] for n in {n: None for entry in changes for n in self.readers[entry]}):
                self._sweeps()
                yield self.point

    def _newton(self) -> Iterator[Point]:
        equations = [equations_of(each)[0] for each in self.instances if _is_equation(each)]
        for _ in range(1 if self.gently else 2):
            with suppress(Undefined, Undecided):
                yield from newton(self.network, self.point, equations, self.random, self.budget)

    def _evaluation(self) -> Evaluation:
        return Evaluation(self.network, self.point, self.bits, self.budget)

    def _look(self, number: int) -> tuple[bool, Changes]:
        """Whether an instance holds, and the inputs that it reads."""
        at = self._evaluation()
        met = _holds(at, self.instances[number])
        (self.met.add if met else self.met.discard)(number)
        for entry in at.inputs:
            self.readers.setdefault(entry, {})[number] = None
        return met, at.inputs

    def _mend(self, number: int) -> bool:
        met, inputs = self._look(number)
        if met:
            return True
        fallback = None
        for changes in self._moves(self.instances[number], inputs):
            if (self.gently and not _is_tiny(changes, self.point)) or not self._would_hold([number], changes):
                continue
            others = {other: None for entry in changes for other in self.readers[entry] if other in self.met}
            if self._would_hold(list(others), changes):
                fallback = changes
                break
            fallback = fallback or changes
        self.point.values.update(fallback or {})
        return fallback is not None and self._look(number)[0]

    def _would_hold(self, numbers: Sequence[int], changes: Changes) -> bool:
        with _trying(self.point, changes):
            at = self._evaluation()
            return all(_holds(at, self.instances[number]) for number in numbers)

    def _gap(self, test: Test, indices: Indices, changes: Changes) -> Scalar:
        with _trying(self.point, changes):
            return gap_of(self._evaluation(), test, indices)

    def _moves(self, instance: Instance, inputs: Changes) -> Iterator[Changes]:
        if self.gently and not _is_equation(instance):
            return
        tests = [test for test in instance.hypothesis.tests if isinstance(test, ValueTest)]
        order = self.random.sample(list(inputs), len(inputs))
        order.sort(key=lambda entry: (entry[0] in self.network.functions, len(self.readers[entry])))
        for test in self.random.sample(tests, len(tests)):
            gap = partial(self._gap, test, instance.indices)
            if test.relation == "==":
                yield from self._onto(gap, inputs, order)
                continue
            yield from ({entry: -inputs[entry]} for entry in order[:2])
            for line in lines_through(inputs, order):
                yield from crossings(gap, line, self.random)
            yield from _dominant_diagonals(inputs)

    def _onto(self, gap: Gap, inputs: Changes, order: list[Entry]) -> Iterator[Changes]:
        """Moves that may make the gap exactly 0."""
        for line in lines_through(inputs, order):
            roots = exact_roots(gap, line)
            yield from map(line.at, roots if self.gently else self.random.sample(roots, len(roots)))
        for tensor in tensors_in(inputs):
            # One point of a quadric gives all others: a line through it meets the quadric just once more.
            entry = self.random.choice(list(tensor))
            axis = Line(dict.fromkeys(tensor, ZERO), {other: ONE if other == entry else ZERO for other in tensor})
            for corner in map(axis.at, exact_roots(gap, axis) if len(tensor) > 1 else ()):
                chord = Line(corner, {other: x - corner[other] for other, x in tensor.items()})
                yield from (chord.at(t) for t in exact_roots(gap, chord) if t)
                if self.special:
                    yield corner
        if self.special:
            for x in self.random.sample([ZERO, ONE, MINUS_ONE], 3):
                yield from ({entry: x} for entry in order[:2])
            yield dict.fromkeys(inputs, ZERO)


@contextmanager
def _trying(point: Point, changes: Changes) -> Iterator[None]:
    """Change a point for a while. A copy would cost time in proportion to the whole point."""
    before = {entry: point.values[entry] for entry in changes}
    point.values.update(changes)
    try:
        yield
    finally:
        point.values.update(before)


def _dominant_diagonals(inputs: Changes) -> Iterator[Changes]:
    """A heavy diagonal makes a matrix positive definite."""
    for tensor in tensors_in(inputs):
        weight = sum(map(abs, tensor.values()))
        yield {
            entry: weight + abs(x) for entry, x in tensor.items() if len(entry[2]) == 2 == entry[2].count(entry[2][0])
        }


def _is_equation(instance: Instance) -> bool:
    """Whether it leaves the point no room: each alternative is an equation, or is about integers."""
    on_values = [test for test in instance.hypothesis.tests if isinstance(test, ValueTest)]
    return len(equations_of(instance)) == len(on_values)


def _is_tiny(changes: Changes, point: Point) -> bool:
    return all(abs(x - point.values.get(entry, x)) < TINY for entry, x in changes.items())


def _holds(at: Evaluation, instance: Instance) -> bool:
    try:
        return holds(at, instance)
    except (Undefined, Undecided):
        return False
