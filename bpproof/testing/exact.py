"""A trace at one point, entry by entry in FLINT's balls: slow, and as precise as is asked."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from bpproof.model.functions import FUNCTIONS
from bpproof.testing.balls import CONSTANT_ULPS, Ball, terms_per_entry
from bpproof.tracing.graph import Node, cone

EITHER, NAN = arb(0.5, 0.5), arb("nan")
"""EITHER is what a comparison gives if it is a tie or too close to call."""


def each(function: Callable[..., Any], *arrays: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _rational(value: Fraction) -> arb:
    return arb(fmpq(value.numerator, value.denominator))


def _power(t: arb, e: Fraction) -> arb:
    if e.denominator != 1:
        return t if t.is_zero() and e > 0 else t ** _rational(e) if t > 0 else NAN
    if t.mid().is_zero() and e > 0:  # FLINT gives NaN for this power
        return reduce(arb.__mul__, [t] * int(e))
    return t ** int(e)


def work(roots: list[Node], known: Container[Node] = ()) -> int:
    """The number of scalar operations."""
    nodes = [node for node in cone(roots, known) if node not in known]
    return sum(node.size * (terms_per_entry(node) if node.op == "einsum" else 1) for node in nodes)


def as_floats(balls: np.ndarray) -> Ball:
    mid, rad = (each(lambda x, f=f: float(f(x)), balls).astype(float) for f in (arb.mid, arb.rad))
    return Ball(mid, rad * 1.001 + np.spacing(abs(mid)))


class Exact:
    """`Exact(point, bits)(node)` is an array of balls. If `loose`, float constants are known only to their rounding."""

    def __init__(self, point: Mapping[str, Any], bits: int, loose: bool = False) -> None:
        self.point, self.bits, self.loose = point, bits, loose
        self.values: dict[Node, np.ndarray] = {}

    def __call__(self, root: Node) -> np.ndarray:
        with ctx.workprec(self.bits), np.errstate(all="ignore"):
            for node in cone([root], self.values):
                if node not in self.values:
                    value = getattr(self, f"_{node.op}")(node, *[self.values[arg] for arg in node.args])
                    self.values[node] = np.broadcast_to(np.asarray(value, object), node.shape)
        return self.values[root]

    def _input(self, node: Node) -> Any:
        value = self.point[node.detail]
        return each(arb, *value) if isinstance(value, Ball) else each(arb, np.asarray(value, float))

    def _constant(self, node: Node) -> Any:
        error = self.loose * CONSTANT_ULPS * float(np.finfo(node.detail.dtype).eps)
        return each(lambda c: arb(c) if c == np.round(c) else arb(c, error * abs(c)), node.detail.astype(float))

    def _number(self, node: Node) -> Any:
        return _rational(node.detail)

    def _pi(self, node: Node) -> Any:
        return arb.pi()

    def _add(self, node: Node, *terms: np.ndarray) -> Any:
        return reduce(np.add, terms)

    def _mul(self, node: Node, *factors: np.ndarray) -> Any:
        return reduce(np.multiply, factors)

    def _power(self, node: Node, a: np.ndarray) -> Any:
        return each(lambda t: _power(t, node.detail), a)

    def _apply(self, node: Node, a: np.ndarray) -> Any:
        return each(arb.atan if node.detail == "arctan" else FUNCTIONS[node.detail].ball, a)  # type: ignore[arg-type]

    def _maximum(self, node: Node, a: np.ndarray, b: np.ndarray) -> Any:
        return each(lambda s, t: s if s > t else t if t > s else s.max(t), a, b)

    def _greater(self, node: Node, a: np.ndarray, b: np.ndarray) -> Any:
        return each(lambda s, t: arb(1) if s > t else arb(0) if s < t else EITHER, a, b)

    def _equal(self, node: Node, a: np.ndarray, b: np.ndarray) -> Any:
        return each(lambda s, t: arb(0) if s != t else EITHER, a, b)

    def _where(self, node: Node, *args: np.ndarray) -> Any:
        return each(lambda c, s, t: s if c > 0.5 else t if c < 0.5 else s.union(t), *args)

    def _einsum(self, node: Node, *args: np.ndarray) -> Any:
        axes, result = node.detail
        operands = [part for pair in zip(args, axes, strict=True) for part in pair]
        return np.einsum(*operands, result, optimize=len(args) > 2)

    def _gather(self, node: Node, *args: np.ndarray) -> Any:
        return np.concatenate([arg.ravel() for arg in args])[node.detail]

    def _scatter(self, node: Node, a: np.ndarray) -> Any:
        total = np.full(node.size, arb(0), object)
        np.add.at(total, node.detail.ravel(), a.ravel())
        return total.reshape(node.shape)

    def _max(self, node: Node, a: np.ndarray) -> Any:
        return reduce(lambda s, t: self._maximum(node, s, t), a.T)

    def _first(self, node: Node, a: np.ndarray) -> Any:
        possible = ~each(arb.__lt__, a, self._max(node, a)[:, None]).astype(bool)
        alone = possible.sum(-1, keepdims=True) == 1
        return each(lambda may, sure: arb(0) if not may else arb(1) if sure else EITHER, possible, alone)

    _share = _tied = _first

    def _inverse(self, node: Node, a: np.ndarray) -> Any:
        return arb_mat(a.tolist()).inv(nonstop=True).tolist()

    def _det(self, node: Node, a: np.ndarray) -> Any:
        return arb_mat(a.tolist()).det()
