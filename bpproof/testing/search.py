"""The points at which a backward pass is tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from bpproof.testing.balls import Balls
from bpproof.testing.domains import Domain
from bpproof.testing.program import Sample
from bpproof.testing.subject import Subject

Draw = Callable[[str, np.ndarray], np.ndarray]
MOST_SINGLED_OUT, MOST_ROUNDS = 6, 10


class Search:
    """The same points on every run."""

    def __init__(
        self, subject: Subject, outputs: Sequence[np.ndarray], held: Sequence[str], domain: Mapping[str, Domain]
    ) -> None:
        self.subject, self.outputs, self.domain = subject, outputs, domain
        self.free = [name for name in subject.inputs if name not in held]
        self.rng = np.random.default_rng(0)

    def sample(self, draw: Draw, moderate: bool = True) -> Sample:
        inputs = dict(self.subject.inputs)
        for name in self.free:
            values = np.broadcast_to(draw(name, inputs[name].astype(float)), inputs[name].shape)
            values = self.domain[name].entered(values) if name in self.domain else values
            inputs[name] = np.array(self.subject.rounded(values, inputs[name]))
        return Sample(inputs, self.seeds(), moderate)

    def seeds(self) -> tuple[np.ndarray, ...]:
        draws = [self.rng.uniform(0.5, 1.5, y.shape) * self.rng.choice((-1, 1), y.shape) for y in self.outputs]
        return tuple(self.subject.rounded(draw, y) for draw, y in zip(draws, self.outputs, strict=True))

    def given(self) -> Sample:
        return Sample(dict(self.subject.inputs), self.seeds(), moderate=False)

    def jittered(self, sample: Sample) -> Sample:
        """Off every tie."""
        step = max(self.subject.epsilon**0.5, 1e-6)

        def draw(name: str, _: np.ndarray) -> np.ndarray:
            x = sample.inputs[name]
            return x + step * (abs(x) + step) * self.rng.standard_normal(x.shape)

        return self.sample(draw, sample.moderate)

    def normal(self, name: str, x: np.ndarray) -> np.ndarray:
        """Small enough that a long dot product stays moderate."""
        return self.rng.standard_normal(x.shape) * min(1, 3 / max((*x.shape, 1)) ** 0.5)

    def alike(self, name: str, x: np.ndarray) -> np.ndarray:
        """Positive, or a probability, if the given input is."""
        if (x >= 0).all():
            return self.rng.uniform(0.05, 0.95 if (x <= 1).all() else 3, x.shape)
        return self.normal(name, x)

    def close(self, name: str, x: np.ndarray) -> np.ndarray:
        return x * self.rng.uniform(0.9, 1, x.shape) + 0.01 * (x == 0) * self.rng.random(x.shape)

    def generic(self) -> Iterator[Sample]:
        """Further and further in from "anything", since the forward pass may be undefined there."""
        for draw in (self.normal, self.alike, self.close):
            yield from (self.sample(draw) for _ in range(3))

    def zeros(self) -> Iterator[Sample]:
        yield self.sample(lambda name, x: np.zeros(()))
        yield self.sample(lambda name, x: self.alike(name, x) * self.rng.integers(0, 2, x.shape))

    def ties(self) -> Iterator[Sample]:
        yield self.sample(lambda name, x: 1 + 0 * x)
        yield self.sample(lambda name, x: self.rng.integers(1, 3, x.shape))
        for _ in range(self._rounds(4)):
            yield self.sample(lambda name, x: self.rng.integers(-1, 3, x.shape))
        for one in self._singled_out():
            yield self.sample(lambda name, x, one=one: 0 * x if name == one else self.alike(name, x))  # type: ignore[misc]

    def extremes(self) -> Iterator[Sample]:
        for scale in (4, 30, 1000, 1e-3, 1e-7):
            yield self.sample(lambda name, x, s=scale: s * self.alike(name, x), moderate=False)  # type: ignore[misc]
        for side in (-1, 1):
            yield self.sample(lambda name, x, s=side: s * 8 * self.rng.random(x.shape), moderate=False)  # type: ignore[misc]

    def around(self, thresholds: Sequence[float]) -> Iterator[Sample]:
        """On, between and beyond the values at which the code changes branch.

        One input at a time takes them while the others are 0 or 1, so that a difference or a product does too.
        """
        marks = sorted({sign * t for t in thresholds for sign in (1, -1)} | {0.0})
        pool = [*marks, *((a + b) / 2 for a, b in pairwise(marks)), 2 * marks[0] - 1, 2 * marks[-1] + 1]
        moderate = all(t == 0 or 1e-2 < abs(t) < 10 for t in marks)
        for one in self._singled_out() or self.free:
            size = self.subject.inputs[one].size
            for rest in (0, 1, None) if self.free[1:] else (0,):
                order = self.rng.permutation(pool)
                for turn in range(min(ceil(len(pool) / size), MOST_ROUNDS)):

                    def draw(name: str, x: np.ndarray) -> np.ndarray:
                        if name == one:  # noqa: B023 (called before the loop goes on)
                            return np.resize(np.roll(order, -turn * size), x.shape)  # noqa: B023
                        return self.alike(name, x) if rest is None else rest + 0 * x  # noqa: B023

                    yield self.sample(draw, moderate)

    def _singled_out(self) -> list[str]:
        return self.free[:MOST_SINGLED_OUT] if self.free[1:] else []

    def _rounds(self, values: int) -> int:
        smallest = min(self.subject.inputs[name].size for name in self.free)
        return min(ceil(3 * values / smallest), 4)

    def nearby(self, sample: Sample, step: float) -> Iterator[Balls]:
        """Evaluations a small step from the sample, in opposite pairs of directions."""
        for round_ in range(4):
            moves = {n: self.rng.uniform(-1 if round_ else 0.5, 1, sample.inputs[n].shape) for n in self.free}
            for side in (step, -step):
                moved = {name: sample.inputs[name].astype(float) + side * move for name, move in moves.items()}
                moved |= {name: self.domain[name].entered(moved[name]) for name in moved if name in self.domain}
                yield Balls(Sample(sample.inputs | moved, sample.seeds).point(self.domain))
