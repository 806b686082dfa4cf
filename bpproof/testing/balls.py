"""A trace at one point, in ball arithmetic on whole arrays of floats. NaN stands for "nothing is known"."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bpproof.tracing.graph import Node, cone

DOUBLE = float(np.finfo(float).eps)
CONSTANT_ULPS = 4
"""How far a float constant may be from the number that it stands for."""


class Ball(NamedTuple):
    mid: np.ndarray
    rad: np.ndarray

    @property
    def low(self) -> np.ndarray:
        return self.mid - self.rad

    @property
    def high(self) -> np.ndarray:
        return self.mid + self.rad

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.mid) & np.isfinite(self.rad)

    def apart(self, other: Ball) -> np.ndarray:
        """Where the two certainly differ."""
        return self.known & other.known & (abs(self.mid - other.mid) > (self.rad + other.rad) * 1.001)


def _between(low: np.ndarray, high: np.ndarray) -> Ball:
    return Ball((low + high) / 2, (high - low) / 2 + DOUBLE * np.maximum(abs(low), abs(high)) * (low != high))


def _chosen(condition: np.ndarray, a: Ball, b: Ball) -> Ball:
    return Ball(np.where(condition, a.mid, b.mid), np.where(condition, a.rad, b.rad))


def _mask(surely: np.ndarray, perhaps: np.ndarray) -> Ball:
    open_ = perhaps & ~surely
    return Ball(surely + open_ / 2, open_ / 2)


def _sigmoid(t: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -t))


def _erf(t: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, np.ravel(t).tolist()), float).reshape(np.shape(t))


_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "exp": (np.exp, lambda t, r, y: y * np.expm1(r)),
    "log": (np.log, lambda t, r, y: -np.log1p(-r / t)),
    "tanh": (np.tanh, lambda t, r, y: r / np.cosh(np.maximum(abs(t) - r, 0)) ** 2),
    "sigmoid": (_sigmoid, lambda t, r, y: np.minimum(r / 4, y * np.expm1(r)) + DOUBLE * y * np.maximum(-t, 0)),
    "softplus": (lambda t: np.logaddexp(0, t), lambda t, r, y: r),
    "erf": (_erf, lambda t, r, y: 1.13 * r),
    "sin": (np.sin, lambda t, r, y: r),
    "cos": (np.cos, lambda t, r, y: r),
    "arctan": (np.arctan, lambda t, r, y: r),
}
"""Each function, and a bound on how far it moves from y = f(t) within r of t."""


def contract(arrays: Sequence[np.ndarray], node: Node) -> np.ndarray:
    operands = [part for pair in zip(arrays, node.detail[0], strict=True) for part in pair]
    large = len(arrays) > 1 and node.size * terms_per_entry(node) > 100_000
    return np.einsum(*operands, node.detail[1], optimize=large)


def terms_per_entry(node: Node) -> int:
    sizes = {
        name: n
        for arg, axes in zip(node.args, node.detail[0], strict=True)
        for name, n in zip(axes, arg.shape, strict=True)
    }
    return math.prod(sizes.values()) // max(node.size, 1)


class Balls:
    """`Balls(point)(node)` encloses the exact value. With `epsilon`, it is where floats that coarse should land.

    A comparison that the balls leave open, or that is a tie, counts as anything from 0 to 1. So the gradient at a kink
    encloses every value of the chain rule on subgradients. If `decided`, comparisons go by the midpoints instead.
    """

    def __init__(
        self, point: Mapping[str, Any], epsilon: float | None = None, decided: bool = False,
        known: Mapping[Node, Ball] | None = None,
    ) -> None:  # fmt: skip
        self.point, self.decided, self.certain = point, decided, epsilon is None
        self.unit = (epsilon or DOUBLE) / 2
        self.tiny = 1e-300 if self.unit < 1e-10 else 1e-37 if self.unit < 1e-5 else 1e-7
        self.values: dict[Node, Ball] = dict(known or {})
        self.ties: set[Node] = set()
        """The comparisons that were ties, or too close to call."""
        self.undefined: set[Node] = set()
        """The operations that were certainly given something outside their domain."""

    def __call__(self, root: Node) -> Ball:
        with np.errstate(all="ignore"):
            for node in cone([root], self.values):
                if node not in self.values:
                    ball = getattr(self, f"_{node.op}")(node, *[self.values[arg] for arg in node.args])
                    fits = np.shape(ball.mid) == np.shape(ball.rad) == node.shape
                    self.values[node] = ball if fits else Ball(*[np.broadcast_to(part, node.shape) for part in ball])
        return self.values[root]

    def _rounded(self, mid: np.ndarray, rad: np.ndarray, times: float = 1) -> Ball:
        return Ball(mid, rad + times * self.unit * abs(mid))

    def _summed(self, count: int) -> float:
        """The relative error of a sum. In practice it grows as the square root of the bound."""
        return self.unit * (2 * count + 2 if self.certain else 2 * math.sqrt(count) + 1)

    def _input(self, node: Node) -> Ball:
        value = self.point[node.detail]
        return value if isinstance(value, Ball) else Ball(np.asarray(value, float), np.zeros(()))

    def _constant(self, node: Node) -> Ball:
        value = node.detail.astype(float)
        error = CONSTANT_ULPS * np.finfo(node.detail.dtype).eps.astype(float) + self.unit
        return Ball(value, np.where(value == np.round(value), 0, error * abs(value)))

    def _number(self, node: Node) -> Ball:
        return self._rounded(np.asarray(float(node.detail)), np.zeros(()))

    def _pi(self, node: Node) -> Ball:
        return self._rounded(np.asarray(math.pi), np.zeros(()))

    def _add(self, node: Node, *terms: Ball) -> Ball:
        return reduce(lambda a, b: self._rounded(a.mid + b.mid, a.rad + b.rad), terms)

    def _mul(self, node: Node, *factors: Ball) -> Ball:
        def times(a: Ball, b: Ball) -> Ball:
            left, right = abs(a.mid), abs(b.mid) + b.rad
            underflow = self.tiny * ((left != 0) & (right != 0))
            return Ball(a.mid * b.mid, left * (b.rad + self.unit * right) + a.rad * right + underflow)

        if len(factors) == 2 and node.args[0].number == -1:
            return Ball(-factors[1].mid, factors[1].rad)
        return reduce(times, factors)

    def _power(self, node: Node, a: Ball) -> Ball:
        e: Fraction = node.detail
        size, y = abs(a.mid), a.mid ** float(e)
        if (e < 0 and ((size == 0) & (a.rad == 0)).any()) or (e.denominator > 1 and (a.high < 0).any()):
            self.undefined.add(node)
        if e.denominator == 1 and e > 0:
            rad = int(e) * a.rad * (size + a.rad) ** int(e - 1)
        else:
            rad = np.where(a.rad == 0, 0, abs(y) * np.expm1(-abs(float(e)) * np.log1p(-a.rad / size)))
        if float(e) != e:
            rad = rad + DOUBLE * np.nan_to_num(abs(y * np.log(abs(y))))
        return self._rounded(y, rad + self.tiny * (size != 0), 4)

    def _apply(self, node: Node, a: Ball) -> Ball:
        function, spread = _FUNCTIONS[node.detail]
        if node.detail == "log" and (a.high <= 0).any():
            self.undefined.add(node)
        y = function(a.mid)
        return self._rounded(y, spread(a.mid, a.rad, y) + self.tiny * ((a.mid != 0) | (y != 0)), 8)

    def _maximum(self, node: Node, a: Ball, b: Ball) -> Ball:
        rad = np.where(a.low > b.high, a.rad, np.where(b.low > a.high, b.rad, np.maximum(a.rad, b.rad)))
        return Ball(np.maximum(a.mid, b.mid), rad)

    def _comparison(self, node: Node, holds: np.ndarray, close: np.ndarray) -> Ball:
        if close.any():
            self.ties.add(node)
        return Ball(holds * 1.0, np.zeros(())) if self.decided else _mask(holds & ~close, holds | close)

    def _greater(self, node: Node, a: Ball, b: Ball) -> Ball:
        return self._comparison(node, a.mid > b.mid, ~(abs(a.mid - b.mid) > a.rad + b.rad))

    def _above(self, node: Node, a: Ball) -> Ball:
        return self._greater(node, a, self._number(node))

    def _equal(self, node: Node, a: Ball, b: Ball) -> Ball:
        return self._comparison(node, a.mid == b.mid, ~(abs(a.mid - b.mid) > a.rad + b.rad))

    def _where(self, node: Node, condition: Ball, a: Ball, b: Ball) -> Ball:
        result, open_ = _chosen(condition.mid > 0.5, a, b), ~(condition.rad < 0.1)
        return (
            _chosen(open_, _between(np.minimum(a.low, b.low), np.maximum(a.high, b.high)), result)
            if open_.any()
            else result
        )

    def _einsum(self, node: Node, *args: Ball) -> Ball:
        sizes = [abs(a.mid) for a in args]
        least = contract(sizes, node)
        most = contract([size + a.rad for size, a in zip(sizes, args, strict=True)], node)
        rad = abs(most - least) + self._summed(terms_per_entry(node) + len(args)) * most + self.tiny * (most != 0)
        return Ball(contract([a.mid for a in args], node), rad)

    def _gather(self, node: Node, *args: Ball) -> Ball:
        joined = (
            np.concatenate([np.ravel(x) for x in part]) if args[1:] else np.ravel(part[0])
            for part in zip(*args, strict=True)
        )
        return Ball(*[part[node.detail] for part in joined])

    def _scatter(self, node: Node, a: Ball) -> Ball:
        index = node.detail.ravel()
        rad = a.rad + self._summed(np.bincount(index).max()) * abs(a.mid)
        return Ball(*[np.bincount(index, np.ravel(part), node.size).reshape(node.shape) for part in (a.mid, rad)])

    def _candidates(self, node: Node, a: Ball) -> tuple[np.ndarray, np.ndarray]:
        """The entries that may be the largest of their row, and those among them that have a rival."""
        possible = ~(a.high < a.low.max(-1, keepdims=True))
        return possible, possible & (possible.sum(-1, keepdims=True) > 1)

    def _max(self, node: Node, a: Ball) -> Ball:
        return Ball(a.mid.max(-1), np.where(self._candidates(node, a)[0], a.rad, 0).max(-1))

    def _first(self, node: Node, a: Ball) -> Ball:
        holds = np.arange(node.shape[1]) == a.mid.argmax(-1)[:, None]
        return self._comparison(node, holds, self._candidates(node, a)[1])

    _share = _first

    def _tied(self, node: Node, a: Ball) -> Ball:
        return self._comparison(node, a.mid == a.mid.max(-1, keepdims=True), self._candidates(node, a)[1])

    def _picked(self, node: Node, a: Ball, b: Ball) -> Ball:
        possible = self._candidates(node, a)[0]
        return _between(np.where(possible, b.low, np.inf).min(-1), np.where(possible, b.high, -np.inf).max(-1))

    def _inverted(self, a: Ball) -> tuple[np.ndarray, float]:
        """An approximate inverse Y, and a bound on the norm of I - Y A."""
        try:
            y = np.linalg.inv(a.mid)
        except np.linalg.LinAlgError:
            return a.mid * np.nan, np.nan
        residual = abs(np.eye(len(y)) - y @ a.mid) + abs(y) @ (a.rad + self._summed(len(y)) * abs(a.mid))
        norm = residual.sum(-1).max()
        return y, norm if norm < 0.5 / len(y) else np.nan

    def _inverse(self, node: Node, a: Ball) -> Ball:
        y, error = self._inverted(a)
        return Ball(y, 2 * error * abs(y).sum(-1).max())

    def _det(self, node: Node, a: Ball) -> Ball:
        y = np.linalg.det(a.mid)
        return self._rounded(y, 8 * len(a.mid) * self._inverted(a)[1] * abs(y), 4 + 2 * abs(np.log(abs(y))))
