"""Reading floats as the numbers that they stand for, so that `3 * 0.044715` and `0.134145` are one constant."""

from __future__ import annotations

from fractions import Fraction
from math import isfinite, log, pi, prod
from typing import Any

import numpy as np

from bpproof.testing.balls import CONSTANT_ULPS
from bpproof.trace import operations as op
from bpproof.trace.graph import Node


def rational_of(node: Node) -> Fraction | None:
    """Of a node that `Constants` has been over."""
    if node.op == "number":
        return node.detail
    return Fraction(node.number) if node.number is not None and isfinite(node.number) else None


def _simple(value: float, error: float) -> Fraction | None:
    """A short decimal or a small fraction within this relative error. Few reals have one by chance."""
    digits = 12 if error < 1e-10 else 4 if error < 1e-5 else 1
    exact, room = Fraction(value), 10 ** (digits - 1) if digits > 1 else 4
    options = [Fraction(f"{value:.{digits}g}")]
    options += [exact.limit_denominator(max(1, int((room / abs(value)) ** 0.5)))]
    options += [1 / Fraction(f"{1 / value:.{digits}g}")]
    return next((each for each in options if abs(each - exact) <= error * abs(exact)), None)


class Constants:
    def __init__(self) -> None:
        self.taken: dict[float, str] = {}
        self._known: dict[tuple[float, Any], Node] = {}
        self._strange: list[Fraction] = []

    def scalar(self, value: np.ndarray) -> Node:
        key = float(value), value.dtype
        if key not in self._known:
            is_whole = not isfinite(key[0]) or (key[0] == round(key[0]) and abs(key[0]) < 2**53)
            self._known[key], meaning = (op.constant(key[0]), "") if is_whole else self._read(value)
            if meaning:
                self.taken[key[0]] = meaning
        return self._known[key]

    def _read(self, value: np.ndarray) -> tuple[Node, str]:
        x, error = float(value), CONSTANT_ULPS * float(np.finfo(value.dtype).eps)
        if 0 < 1 - x <= 2 * error:  # 1 - eps is meant to stay below 1
            return op.rational(Fraction(x)), ""
        if simple := _simple(x, error):
            text = str(simple) if 10**30 % simple.denominator else repr(float(simple))
            return op.rational(simple), "" if simple == Fraction(str(value)) else text
        root_pi, log_two = op.sqrt(op.PI), op.apply("log", op.constant(2))
        units = [(op.PI, pi, "pi"), (root_pi, pi**0.5, "sqrt(pi)"), (log_two, log(2), "log(2)")]
        units += [
            (op.sqrt(op.constant(2)), 2**0.5, "sqrt(2)"),
            (op.mul(op.sqrt(op.constant(2)), root_pi), (2 * pi) ** 0.5, "sqrt(2 pi)"),
        ]
        for node, size, name in units:
            for e in (1, -1):
                if simple := _simple(x / size**e, error):
                    return op.mul(op.rational(simple), op.power(node, e)), f"{simple} {'*/'[e < 0]} {name}"
        square = _simple(x * x, 2 * error)
        if square and square.numerator * square.denominator < 10**7:
            return op.mul(op.constant(np.sign(x)), op.sqrt(op.rational(square))), f"{'-' * (x < 0)}sqrt({square})"
        return self._related(x, error)

    def _related(self, x: float, error: float) -> tuple[Node, str]:
        """A simple multiple of a power of an earlier constant, or else the float as it is."""
        for other in self._strange[:20]:
            for e in (1, -1, 2, -2):
                if simple := _simple(x / float(other**e), 2 * error):
                    return op.rational(simple * other**e), f"{simple} * {float(other)!r}" + f"**{e}" * (e != 1)
        self._strange.append(Fraction(x))
        return op.rational(Fraction(x)), ""

    def rule(self, node: Node, args: list[Node]) -> Node:
        """Scalars become exact, and an array of two values becomes a formula in a mask."""
        if node.op == "constant":
            if not node.detail.ndim:
                exact = self.scalar(node.detail)
                return exact if not node.shape else op.add(exact, op.constant(0, node.shape))
            values = np.unique(node.detail)
            if len(values) != 2 or not np.isfinite(values).all():
                return node
            low, high = (self.scalar(np.asarray(value)) for value in values)
            return op.add(low, op.mul(self._folded(op.subtract(high, low)), op.constant(node.detail == values[1])))
        return self._folded(op.rebuilt(node, args))

    def _folded(self, node: Node) -> Node:
        if node.varies or node.shape or node.op not in ("add", "mul", "power"):
            return node
        values = [value for arg in node.args if (value := rational_of(self._folded(arg))) is not None]
        if len(values) < len(node.args) or (node.op == "power" and (node.detail.denominator != 1 or not values[0])):
            return node
        return op.rational(
            values[0] ** int(node.detail) if node.op == "power" else (sum if node.op == "add" else prod)(values)
        )
