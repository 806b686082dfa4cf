"""The steps of gradient descent."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy

from bpproof.model.source import InputError
from bpproof.numeric.lambdify import Gradients
from bpproof.numeric.written_out import RAISED, written_out_loop
from bpproof.training.examples import Examples

BLOW_UP = 1e12
"""A loss this many times the first, or this many times 1, has diverged. Waiting for inf can take very long."""
WORTH_WRITING_OUT = 500
"""Steps that repay the time it takes to write a small network's loop out in floats."""
ROWS_AT_ONCE = 1024


class DivergedError(InputError):
    """The loss or a param is no longer a usable number."""


def batches(rows: Any, size: int, epochs: int, rng: numpy.random.Generator | None) -> Iterator[Any]:
    """Matrices with the rows of one step in each line. The last step of an epoch takes those that are left."""
    if size >= len(rows):
        yield from _blocks(numpy.broadcast_to(rows, (epochs, len(rows))))
        return
    for _ in range(epochs):
        order, whole = rng.permutation(rows) if rng else rows, len(rows) // size * size
        yield from _blocks(order[:whole].reshape(-1, size))
        if whole < len(rows):
            yield order[None, whole:]


def _blocks(steps: Any) -> Iterator[Any]:
    return (steps[start : start + 1000] for start in range(0, len(steps), 1000))


class Descent:
    """`params = params - rate * gradient`. For a model of one example, the loss of a batch is the mean over it."""

    def __init__(
        self, f: Gradients, examples: Examples, given: Mapping[str, Any], start: Mapping[str, Any], rate: float
    ) -> None:
        self._f, self._examples, self._given, self._rate = f, examples, dict(given), rate
        self._members = {name: len(x) if isinstance(x, list) else None for name, x in start.items()}
        self._state = [numpy.array(x, float)[()] for x in self._flat(start)]
        self._loops: dict[int, Callable[..., Any] | None] = {}
        self.losses: list[float] = []
        """That of each step's batch, before the step."""
        self._limit = math.inf

    @property
    def params(self) -> dict[str, Any]:
        return self._named(self._state)

    def _flat(self, values: Mapping[str, Any]) -> list[Any]:
        return [x for name, n in self._members.items() for x in ([values[name]] if n is None else values[name])]

    def _named(self, state: Sequence[Any]) -> dict[str, Any]:
        rest = iter(state)
        return {name: next(rest) if n is None else [next(rest) for _ in range(n)] for name, n in self._members.items()}

    def _step(self, f: Callable[..., Any], state: list[Any], batch: dict[str, Any], rows: int) -> Any:
        """Changes the state, and returns the loss."""
        loss, gradients = f(batch | self._named(state))
        rows = rows if self._examples.one_by_one else 1
        for place, change in enumerate(self._flat(gradients)):
            change *= self._rate / rows
            state[place] -= change
        return loss if rows == 1 else loss / rows

    def _call(self, values: dict[str, Any]) -> Any:
        return self._f(**self._given, **values)

    def run(self, steps: Any, done: Callable[[int], None]) -> None:
        """One step for each line of the matrix. `done` is told of them as they are taken."""
        if self._run_written_out(steps):
            done(len(steps))
            return
        for rows in steps:
            self.losses.append(self._usable(self._step(self._call, self._state, self._examples.batch(rows), len(rows))))
            done(1)

    def write_out(self, rows: Any) -> None:
        """Make the steps on batches of this size quicker, if the network is small enough."""
        arrays, like = self._examples.arrays, self._given | self._examples.batch(rows) | self.params
        if not (call := self._f.unchecked(like)):
            return

        def step(function: Callable[..., Any], before: Sequence[Any], item: Sequence[Any]) -> tuple[Any, list[Any]]:
            state = [x.copy() if isinstance(x, numpy.ndarray) else x for x in before]
            batch = self._examples.arranged(dict(zip(arrays, item, strict=True)))
            return self._step(partial(call, function), state, batch, len(rows)), state

        item = [array[rows] for array in arrays.values()]
        self._loops[len(rows)] = written_out_loop(step, self._f.program.function, self._state, item)

    def _run_written_out(self, steps: Any) -> bool:
        """Steps in which anything goes wrong are left to the arrays, which mend it or say where."""
        if loop := self._loops.get(steps.shape[1]):
            columns = [array[steps].tolist() for array in self._examples.arrays.values()]
            losses = [0.0] * len(steps)
            with suppress(*RAISED):
                state = loop(losses, zip(*columns, strict=True) if columns else [()] * len(steps), *self._state)
                if math.isfinite(sum(losses) + sum(x.sum() for x in state)) and max(map(abs, losses)) < self._limit:
                    self._state = list(state)
                    self.losses += losses
                    return True
        return False

    def loss(self, rows: Any, size: int) -> float:
        """The mean over these rows. A model for a batch gets them `size` at a time, as it does in training."""
        size, total = ROWS_AT_ONCE if self._examples.one_by_one else size, 0.0
        for part in (rows[start : start + size] for start in range(0, len(rows), size)):
            value = self._call(self._examples.batch(part) | self.params)[0]
            total += value if self._examples.one_by_one else value * len(part)
        return float(total / len(rows))

    def checked_loss(self, rows: Any, size: int) -> float:
        """`loss`, if it and the params are usable. The first sets the scale for all that follow."""
        loss = self._usable(self.loss(rows, size))
        if not self.losses:
            self._limit = BLOW_UP * max(1.0, abs(loss))
        for name, value in self.params.items():
            if not all(numpy.isfinite(x).all() for x in (value if isinstance(value, list) else [value])):
                raise self._diverged(f"`{name}` is not finite")
        return loss

    def _usable(self, loss: float) -> float:
        if not abs(loss) < self._limit:
            raise self._diverged(f"the loss is {loss:.3g}")
        return float(loss)

    def _diverged(self, sign: str) -> DivergedError:
        if not self.losses:
            help = "the model is undefined or overflows there: scale the data, or give the params values to start from"
            return DivergedError(f"{sign} before the first step", help=help)
        help = f"try a lower rate, such as {self._rate / 10:g}, or scale the data"
        return DivergedError(f"training diverged: {sign} after step {len(self.losses):,}", help=help)
