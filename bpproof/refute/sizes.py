"""Sizes, labels and indices that meet conditions on integers, found by mending one broken condition at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from bpproof.evaluate.evaluation import HOLDS
from bpproof.evaluate.hypotheses import Unmet
from bpproof.evaluate.numbers import OutOfRange
from bpproof.evaluate.point import Budget, Entry, Indices, Integers, Point
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Hypothesis, Network
from bpproof.model.terms import IndexTest, Range

SWEEPS = 12
NEARBY = 8


class EmptyRange(Unmet):
    """No index was found in a range."""


def is_on_integers(hypothesis: Hypothesis) -> bool:
    return all(isinstance(test, IndexTest) for test in hypothesis.tests)


def at_least_zero(row: Linear, text: str) -> Hypothesis:
    return Hypothesis((), (IndexTest(">=", row),), text)


def _trouble(hypothesis: Hypothesis) -> Unmet:
    if not hypothesis.text:
        return EmptyRange("the claim's range was empty at all sizes that were tried")
    return Unmet(f"no sizes and indices were found that meet `{hypothesis.text}` and the other assumptions")


class Arrangement:
    """Changes `point` and `indices` in place until the indices are in range and the conditions hold."""

    def __init__(
        self,
        network: Network,
        point: Point,
        indices: Indices,
        random: Random,
        budget: Budget,
        reader: type[Integers] = Integers,
    ) -> None:
        self.network, self.point, self.random, self.budget, self.reader = network, point, random, budget, reader
        self.indices = dict(indices)
        self._moves: Counter[Entry | Unknown] = Counter()

    def settle(self, ranges: Sequence[Range], conditions: Sequence[Hypothesis]) -> Integers:
        """Returns the integers that were read. Raises `Unmet` if it does not come to rest."""
        trouble = Unmet()
        for _ in range(SWEEPS):
            integers, moves = self._fresh(), self._moves.total()
            try:
                for hypothesis, own in self._conditions(integers, ranges, conditions):
                    tests = [test for test in hypothesis.tests if isinstance(test, IndexTest)]
                    if not any(HOLDS[t.relation](integers(t.difference, {**self.indices, **own}), 0) for t in tests):
                        trouble = _trouble(hypothesis)
                        if not any(self._mend(test, own) for test in self.random.sample(tests, len(tests))):
                            raise trouble
                        integers.read.clear()
            except OutOfRange as error:  # a change has put a label, or a member read later, out of range
                trouble = trouble if trouble.args else Unmet(str(error))
                self.point.integers = {e: n for e, n in self.point.integers.items() if e[0] in self.network.sizes}
                continue
            if self._moves.total() == moves:
                return integers
        raise trouble

    def _fresh(self) -> Integers:
        self.budget.spend(5)
        return self.reader(self.network, self.point, self.budget)

    def _conditions(
        self, integers: Integers, ranges: Sequence[Range], conditions: Sequence[Hypothesis]
    ) -> Iterator[tuple[Hypothesis, Indices]]:
        def instances(hypotheses: Sequence[Hypothesis]) -> Iterator[tuple[Hypothesis, Indices]]:
            for hypothesis in filter(is_on_integers, hypotheses):
                for every in integers.every(hypothesis.ranges, self.indices):
                    yield hypothesis, {each.index: every[each.index] for each in hypothesis.ranges}

        for name, label in self.network.labels.items():
            yield at_least_zero(label.high - label.low, f"{name} in {label.low}..{label.high}"), {}
        yield from instances(self.network.hypotheses)
        for each in ranges:
            if each.index not in self.indices:
                span = integers.span(each, self.indices)
                self.indices[each.index] = self.random.randint(span.start, max(span.start, span.stop - 1))
            yield from ((at_least_zero(row, ""), {}) for row in each.rows)
        yield from instances(conditions)

    def _mend(self, test: IndexTest, own: Indices) -> bool:
        """Move one unknown, if any, to the nearest value at which the test holds. Those moved least go first."""
        integers = self._fresh()
        gap = integers(test.difference, {**self.indices, **own})
        free = [index for index in self.indices if index in test.difference.free and index not in own]
        unknowns: list[Entry | Unknown] = [*integers.read, *free]
        if not unknowns:
            return False
        self.random.shuffle(unknowns)
        unknowns.sort(key=lambda each: (self._moves[each], not isinstance(each, Unknown) and not each[2]))
        for unknown in unknowns:
            start = self._place(unknown)[unknown]
            for value in self._candidates(unknown, start, gap, test, own):
                found = self._gap_at(unknown, value, test, own)
                if found is not None and HOLDS[test.relation](found, 0):
                    self._place(unknown)[unknown] = value
                    self._moves[unknown] += 1
                    return True
        self._place(unknowns[0])[unknowns[0]] += 1
        self._moves[unknowns[0]] += 1
        return True

    def _place(self, unknown: Entry | Unknown) -> dict[Any, int]:
        return self.indices if isinstance(unknown, Unknown) else self.point.integers

    def _candidates(self, unknown: Entry | Unknown, start: int, gap: int, test: IndexTest, own: Indices) -> list[int]:
        values = set(range(start - NEARBY, start + NEARBY + 1))
        for step in (1, 720):  # the long step sees through a floor
            further = self._gap_at(unknown, start + step, test, own)
            if further is not None and further != gap:
                root = start - gap * step // (further - gap)
                values.update(range(root - 2, root + 3))
        return sorted(values - {start}, key=lambda value: (abs(value - start), value))

    def _gap_at(self, unknown: Entry | Unknown, value: int, test: IndexTest, own: Indices) -> int | None:
        place = self._place(unknown)
        before, place[unknown] = place[unknown], value
        try:
            return self._fresh()(test.difference, {**self.indices, **own})
        except OutOfRange:
            return None
        finally:
            place[unknown] = before
