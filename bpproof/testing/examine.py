"""Judging a backward pass at one point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bpproof.testing.balls import DOUBLE, Ball, Balls
from bpproof.testing.program import Program, Sample
from bpproof.testing.search import Search
from bpproof.tracing import operations as op
from bpproof.tracing.gradient import tangents
from bpproof.tracing.graph import Node, cone

MARGIN = 8
"""Real code may round differently from the trace: by this many times the trace's own error."""
MOST_EXACT_WORK = 3_000_000
STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Finding:
    """The gradient for `name` is `got`, which is wrong at the entries marked `wrong`."""

    kind: Literal["value", "undefined", "smooth", "kink", "floats"]
    name: str
    wrong: np.ndarray
    got: np.ndarray
    exact: Ball
    sample: Sample


def _largest(array: np.ndarray) -> float:
    return float(np.max(abs(array), initial=0, where=np.isfinite(array)))


class Examination:
    def __init__(self, program: Program, sample: Sample, search: Search, epsilon: float) -> None:
        self.program, self.sample, self.search, self.epsilon = program.near(sample), sample, search, epsilon
        self.point = sample.point(program.domain)
        self.balls = Balls(self.point)
        self.floats = self.balls if epsilon <= DOUBLE else Balls(self.point, epsilon)
        self.scale = max(map(_largest, sample.seeds))

    @cached_property
    def outputs(self) -> list[np.ndarray]:
        return self.program.subject.forward(self.sample.inputs)

    @cached_property
    def got(self) -> list[np.ndarray]:
        """What the real backward pass returns."""
        found, result = self.program.subject.backward(self.sample.inputs, self.sample.seeds), []
        for name in self.program.wanted:
            shape, gradient = self.sample.inputs[name].shape, found[name]
            gradient = np.full(shape, np.nan) if gradient is None or gradient.shape != shape else gradient.astype(float)
            result.append(Balls({name: gradient})(self.program.seen(name, op.variable(name, shape))).mid)
        return result

    @property
    def is_defined(self) -> bool:
        return all(self.balls(node).known.all() for node in self.program.forward.nodes)

    @property
    def is_outside_domain(self) -> bool:
        """Which is more than that floats overflow."""
        is_finite = all(np.isfinite(y).all() for y in self.outputs)
        return not (self.is_defined or is_finite or any(self._best(y).known.all() for y in self.program.forward.nodes))

    def _are_narrow(self, balls: list[Ball]) -> bool:
        narrow = sum(np.count_nonzero(b.rad <= 1e-4 * _largest(b.mid) + 1e-12 * self.scale) for b in balls)
        return bool(4 * narrow >= sum(ball.mid.size for ball in balls))

    @cached_property
    def is_sharp(self) -> bool:
        """Whether agreeing with the exact gradient means much here. Balls widen with each layer."""
        return self._are_narrow([self.balls(node) for node in self.program.exact])

    def _strays(self, real: np.ndarray, node: Node, floor: float = 0) -> np.ndarray:
        """Where real floats are further from the trace than rounding explains."""
        ball = self.floats(node)
        margin = MARGIN if self.epsilon < 1e-4 else 1  # in half precision, any more would hide gross faults
        slack = margin * self.epsilon * (4 * _largest(ball.mid) + floor)
        return ball.apart(Ball(real.astype(float), (margin - 1) * self._rounding(node) + slack))

    def _rounding(self, node: Node) -> np.ndarray:
        """The radius, without the part that is due to kinks."""
        ball = self.floats(node)
        return np.minimum(ball.rad, self._decided_floats(node).rad) if self.floats.ties else ball.rad

    @cached_property
    def _decided_floats(self) -> Balls:
        return Balls(self.point, self.epsilon, decided=True)

    @property
    def forward_is_faithful(self) -> bool:
        pairs = zip(self.outputs, self.program.forward.nodes, strict=True)
        return not any(real.shape != node.shape or self._strays(real, node, 1).any() for real, node in pairs)

    @property
    def backward_is_faithful(self) -> bool:
        pairs = zip(self.got, self.program.claimed.nodes, strict=True) if self.program.claimed else ()
        return not any(self._strays(real, node, self.scale).any() for real, node in pairs)

    def _each(self) -> Iterator[tuple[str, np.ndarray, Node]]:
        return zip(self.program.wanted, self.got, self.program.exact, strict=True)

    def _far_off(self, got: np.ndarray, exact: Node) -> np.ndarray:
        """Where half the digits of the largest entry are lost, beyond what the chain rule itself would lose."""
        lost = abs(got - self.floats(exact).mid) > self.epsilon**0.5 * _largest(self.floats(exact).mid)
        return lost & self._strays(got, exact, 4 * self.scale)

    def wrong_formula(self) -> Finding | None:
        found = self._by_trace() if self.program.claimed else self._by_floats()
        return found or self._where_smooth() or self._along_directions()

    def _by_trace(self) -> Finding | None:
        claimed = self.program.claimed.nodes if self.program.claimed else []
        for (name, got, node), claim in zip(self._each(), claimed, strict=True):
            exact, balls = self.balls(node), self.balls
            balls(claim)
            if on_a_tie := bool(balls.ties) and not balls.ties.isdisjoint(cone([claim])):
                balls = self._decided
            wrong = exact.apart(balls(claim))
            if on_a_tie:  # which branch is taken there is for the real code to say
                wrong &= self._strays(got, node)
            if wrong.any():
                shown = np.where(self._strays(got, node), got, balls(claim).mid)
                return Finding("value", name, wrong, shown, exact, self.sample)
            wrong = exact.known & ~np.isfinite(got) & ~balls(claim).known
            if wrong.any() and not balls.undefined.isdisjoint(cone([claim])):
                return Finding("undefined", name, wrong, got, exact, self.sample)
        return None

    @cached_property
    def _decided(self) -> Balls:
        return Balls(self.point, decided=True)

    def _by_floats(self) -> Finding | None:
        for name, got, node in self._each():
            wrong = self._strays(got, node, self.scale) if self.sample.moderate else self._far_off(got, node)
            if wrong.any():
                return Finding("value", name, wrong, got, self.balls(node), self.sample)
            wrong = self.floats(node).known & np.isnan(got)
            if self.sample.moderate and wrong.any() and all(np.isfinite(y).all() for y in self.outputs):
                return Finding("undefined", name, wrong, got, self.balls(node), self.sample)
        return None

    def _where_smooth(self) -> Finding | None:
        """Kinks can cancel, as in relu(x) - relu(-x). The gradient is then the limit of those on every side."""
        exact = [self.balls(node) for node in self.program.exact]
        if not self.sample.moderate or all((ball.rad < STEP * self.scale).all() for ball in exact):
            return None
        limits: list[Ball] = []
        for balls in self.search.nearby(self.sample, STEP):
            here = [balls(node) for node in self.program.exact]
            limits = limits or here
            tolerance = 1e-3 * max(self.scale, *[_largest(ball.mid) for ball in limits])
            if not all((abs(a.mid - b.mid) + a.rad < tolerance).all() for a, b in zip(here, limits, strict=True)):
                return None
            pairs = zip(self.outputs, self.program.forward.nodes, strict=True)
            if not all((abs(balls(node).mid - y) < tolerance + 4 * self.epsilon * abs(y)).all() for y, node in pairs):
                return None
        for (name, got, _), limit in zip(self._each(), limits, strict=True):
            wrong = ~(abs(got - limit.mid) < tolerance * max(10, 1e3 * self.epsilon**0.5))
            if wrong.any():
                return Finding("smooth", name, wrong, got, Ball(np.round(limit.mid, 3), 0 * limit.rad), self.sample)
        return None

    def _along_directions(self) -> Finding | None:
        """Each entry may be possible and the whole not, as when two tied maxima both get all of the gradient."""
        program = self.program
        if self.balls.ties.isdisjoint(cone(program.exact)) or any(each.kind for each in program.domain.values()):
            return None
        singles = [[name] for name in program.wanted] if program.wanted[1:] else []
        for names in [list(program.wanted), *singles[:4]]:
            moves = {program.variables[name]: op.constant(1, program.variables[name].shape) for name in names}
            rates = tangents(program.forward.nodes, moves)
            total = op.add(*[op.total(op.mul(*pair)) for pair in zip(rates, program.seeds, strict=True)])
            chosen = [(got, node) for name, got, node in self._each() if name in names]
            got = np.asarray(sum(got.sum() for got, _ in chosen))
            slack = sum(
                (self.epsilon**0.5 * (abs(got) + self.scale) + MARGIN * self._rounding(node)).sum()
                for got, node in chosen
            )
            if self.floats(total).apart(Ball(got, np.asarray(slack))):
                return Finding("kink", " and ".join(names), np.asarray(True), got, self.balls(total), self.sample)
        return None

    def slightly_wrong(self) -> Finding | None:
        """For an error that the rounding of doubles may hide."""
        from bpproof.testing.exact import Exact, as_floats, work

        claimed = self.program.claimed.nodes if self.program.claimed else []
        if not claimed or work([*claimed, *self.program.exact]) > MOST_EXACT_WORK:
            return None
        exact = Exact(self.point, 128 if self.is_sharp else 1024, loose=True)
        self.is_sharp = self._are_narrow([as_floats(exact(node)) for node in self.program.exact])
        for (name, _, node), claim in zip(self._each(), claimed, strict=True):
            right, got = as_floats(exact(node)), as_floats(exact(claim))
            if right.apart(got).any():
                return Finding("value", name, right.apart(got), got.mid, right, self.sample)
        return None

    def bad_floats(self) -> Finding | None:
        for name, got, node in self._each():
            wrong = ~np.isfinite(got) | self._far_off(got, node)
            if wrong.any():
                return Finding("floats", name, wrong, got, self._best(node), self.sample)
        return None

    def _best(self, node: Node) -> Ball:
        from bpproof.testing.exact import Exact, as_floats, work

        ball = self.balls(node)
        return ball if ball.known.all() or work([node]) > MOST_EXACT_WORK else as_floats(Exact(self.point, 256)(node))

    def simpler(self, finding: Finding) -> Iterator[Sample]:
        """Samples that are easier to read, and may fail as well."""
        sample, subject, free = self.sample, self.program.subject, self.search.free
        domain = self.program.domain
        for digits in (0, 1, 2, None):
            inputs = dict(sample.inputs)
            for name in free:
                values = inputs[name] if digits is None else np.round(inputs[name].astype(float), digits) + 0
                inputs[name] = subject.rounded(domain[name].entered(values) if name in domain else values, inputs[name])
            if finding.kind != "kink" and len(sample.seeds) == 1 and sample.seeds[0].shape == finding.wrong.shape:
                one = op.positions(finding.wrong.shape) == np.argmax(finding.wrong)
                yield Sample(inputs, (one.astype(sample.seeds[0].dtype),), sample.moderate)
            yield Sample(inputs, tuple(np.asarray(np.sign(seed)) for seed in sample.seeds), sample.moderate)

    def lightened(self) -> Examination:
        """Forget the values of the trace, which are large."""
        for balls in (each for each in vars(self).values() if isinstance(each, Balls)):
            balls.values.clear()
        return self
