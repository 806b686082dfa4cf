"""Reading floats as the numbers that they stand for, so that `3 * 0.044715` and `0.134145` are one constant."""

from __future__ import annotations

from fractions import Fraction
from itertools import combinations_with_replacement
from math import isfinite, log, pi, prod
from typing import Any

import numpy as np

from bpproof.testing.balls import CONSTANT_ULPS
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node

MOST_RELATED = 8


def rational_of(node: Node) -> Fraction | None:
    """Of a node that `Constants` has been over."""
    if node.op == "number":
        return node.detail
    return Fraction(node.number) if node.number is not None and isfinite(node.number) else None


def _simple(value: float, error: float) -> Fraction | None:
    """A short decimal or a small fraction within this relative error. Few reals have one by chance."""
    digits = 12 if error < 1e-10 else 4 if error < 1e-5 else 1
    if not 1e-300 < abs(value) < 1e300:
        return None
    exact, room = Fraction(value), 10 ** (digits - 1) if digits > 1 else 4
    options = [Fraction(f"{value:.{digits}g}")]
    options += [exact.limit_denominator(max(1, int((room / abs(value)) ** 0.5)))]
    options += [1 / Fraction(f"{1 / value:.{digits}g}")]
    return next((each for each in options if abs(each - exact) <= error * abs(exact)), None)


def _is_likely(multiple: Fraction, error: float) -> bool:
    """Among short floats and many candidates, only a very simple multiple is no accident."""
    return error < 1e-10 or abs(multiple.numerator) * multiple.denominator <= 24


class Constants:
    def __init__(self) -> None:
        self.taken: dict[float, str] = {}
        self._known: dict[tuple[float, Any], Node] = {}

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
        as_written = Fraction(str(value))
        is_short = error < 1e-5 and as_written == Fraction(f"{x:.5g}")
        if simple := as_written if is_short else _simple(x, error):
            text = str(simple) if 10**30 % simple.denominator else repr(float(simple))
            return op.rational(simple), "" if simple == as_written else text
        root_pi, log_two = op.sqrt(op.PI), op.apply("log", op.constant(2))
        units = [(op.PI, pi, "pi"), (root_pi, pi**0.5, "sqrt(pi)"), (log_two, log(2), "log(2)")]
        units += [
            (op.sqrt(op.constant(2)), 2**0.5, "sqrt(2)"),
            (op.mul(op.sqrt(op.constant(2)), root_pi), (2 * pi) ** 0.5, "sqrt(2 pi)"),
        ]
        for node, size, name in units:
            for e in (1, -1):
                if (simple := _simple(x / size**e, error)) and _is_likely(simple, error):
                    return op.mul(op.rational(simple), op.power(node, e)), f"{simple} {'*/'[e < 0]} {name}"
        square = _simple(x * x, 2 * error)
        if square and square.numerator * square.denominator < 10**7:
            return op.mul(op.constant(np.sign(x)), op.sqrt(op.rational(square))), f"{'-' * (x < 0)}sqrt({square})"
        return self._related(x, error) or (op.rational(as_written), "")

    def _related(self, x: float, error: float) -> tuple[Node, str] | None:
        """A simple multiple of an earlier constant, of its reciprocal, or of the product of two."""
        earlier = [(c, node) for (c, _), node in self._known.items() if isfinite(c) and c != round(c)][:MOST_RELATED]
        options = [(c**e, op.power(node, e), f"{'*/'[e < 0]} {c!r}") for c, node in earlier for e in (1, -1)]
        options += [
            (a * b, op.mul(m, n), f"* {a!r} * {b!r}") for (a, m), (b, n) in combinations_with_replacement(earlier, 2)
        ]
        found = [(simple, node, text) for c, node, text in options if (simple := _simple(x / c, 2 * error))]
        if not found:
            return None
        simple, node, text = min(found, key=lambda each: abs(each[0].numerator) * each[0].denominator)
        if not _is_likely(simple, error):
            return None
        return self._folded(op.mul(op.rational(simple), node)), f"{simple} {text}"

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
