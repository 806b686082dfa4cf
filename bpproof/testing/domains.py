"""The sets to which an input can be confined."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from bpproof.testing.balls import DOUBLE, Ball
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node


def _transposed(x: Node) -> Node:
    return op.rearranged(x, lambda at: np.swapaxes(at, -1, -2))


@dataclass(frozen=True)
class Domain:
    """Entries lie strictly between the bounds. A `simplex` has rows that sum to 1."""

    low: float = -inf
    high: float = inf
    kind: str = ""

    @staticmethod
    def declared(given: Any) -> Domain:
        known = {"positive": Domain(0), "symmetric": Domain(kind="symmetric"), "simplex": Domain(0, 1, "simplex")}
        if isinstance(given, str) and given in known:
            return known[given]
        if isinstance(given, (tuple, list)) and len(given) == 2 and given[0] < given[1]:
            return Domain(float(given[0]), float(given[1]))
        raise ValueError(f"{given!r} is not a domain: give (low, high) or one of {', '.join(map(repr, known))}")

    def __str__(self) -> str:
        return self.kind or f"in ({self.low:g}, {self.high:g})"

    def holds(self, x: np.ndarray) -> bool:
        close = np.sqrt(np.finfo(x.dtype).eps)
        if self.kind == "symmetric":
            return x.ndim > 1 and x.shape[-1] == x.shape[-2] and np.allclose(x, np.swapaxes(x, -1, -2), close, close)
        inside = bool(((self.low <= x) & (x <= self.high)).all())
        return inside and (self.kind != "simplex" or (x.ndim > 0 and np.allclose(x.sum(-1), 1, close, close)))

    def entered(self, x: np.ndarray) -> np.ndarray:
        """A point of the domain, which keeps what it can of x."""
        if self.kind == "symmetric":
            return np.triu(x) + np.swapaxes(np.triu(x, 1), -1, -2)
        step = abs(x) + 0.125
        if self.kind == "simplex":
            return step / step.sum(-1, keepdims=True)
        if inf in (self.high, -self.low):
            other = self.low + step if self.high == inf else self.high - step
        else:
            other = self.low + (self.high - self.low) * step / (1 + step)
        return np.where((self.low < x) & (x < self.high), x, other)

    def ball(self, x: np.ndarray) -> Ball:
        """Holds a point that is exactly in the domain, which floats may miss."""
        mid = x.astype(float)
        if self.kind == "simplex":
            return Ball(mid, mid * 2 * (abs(mid.sum(-1, keepdims=True) - 1) + DOUBLE * x.shape[-1]))
        return Ball(mid, abs(mid - np.swapaxes(mid, -1, -2)) if self.kind else np.zeros(()))

    def tangential(self, gradient: Node) -> Node:
        """The part of a gradient that a move within the domain can see."""
        if self.kind == "simplex":
            return op.subtract(gradient, op.mean(gradient, -1, keepdims=True))
        return self.general(gradient)

    def general(self, free: Node) -> Node:
        """Any point of the domain, in terms of an array that is free but for its bounds."""
        if self.kind == "simplex":
            return op.divide(free, op.total(free, -1, keepdims=True))
        return op.divide(op.add(free, _transposed(free)), op.constant(2)) if self.kind else free
