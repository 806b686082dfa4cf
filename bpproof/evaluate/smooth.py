"""Smooth functions of numbers. Their derivatives come from FLINT's power series, not from the table's slopes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from math import factorial

from flint import arb, arb_series, fmpq

from bpproof.evaluate.numbers import (
    ONE,
    ZERO,
    Dual,
    Real,
    Scalar,
    Undecided,
    Undefined,
    add,
    dot,
    finite,
    identity_of,
    is_zero,
    midpoint,
    multiply,
    primal,
    reciprocal,
    sign,
    subtract,
    whole_power,
)
from bpproof.model.functions import FUNCTIONS

Matrix = list[list[Real]]


class Table:
    """The table's functions at one precision. One argument always gives one ball, so that ties can be seen."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Scalar, Scalar]] = {}

    def apply(self, name: str, x: Real, order: int = 0) -> Real:
        """Derivative number `order`, at an argument inside the domain or on its edge."""
        if type(x) is Dual:
            slope = multiply(self.apply(name, x.value, order + 1), x.slope)
            return Dual(x.tag, self.apply(name, x.value, order), slope)
        key = name, order, identity_of(x)
        if key not in self._known:
            self._known[key] = x, _derivative(name, x, order)  # holding `x` keeps its id from being used again
        return self._known[key][1]


def _derivative(name: str, x: Scalar, order: int) -> Scalar:
    row, exact = FUNCTIONS[name], type(x) is fmpq
    if row.ball is None:
        raise TypeError(f"`{name}` is not smooth")
    if order and row.domain != "all" and sign(x) == 0:
        raise Undefined(f"`{name}` has no derivative at 0")
    if name == "sqrt" and exact and not order and x.p.is_square() and x.q.is_square():
        return fmpq(x.p.isqrt(), x.q.isqrt())
    if order:
        try:
            series = row.ball(arb_series([arb(x), 1], prec=order + 1))
        except (ValueError, ZeroDivisionError):
            raise Undecided(f"the argument of `{name}` is too uncertain") from None
        if series.prec <= order:
            raise Undecided(f"derivative number {order} of `{name}` is too high")
        result = finite(series[order] * factorial(order))
    else:
        result = finite(row.ball(arb(x)))
    return midpoint(result) if exact and result.is_exact() else result


CURVE_DEGREE = 3
HEIGHT, CENTRE = CURVE_DEGREE + 1, CURVE_DEGREE + 2


def curve(coefficient: Callable[..., Real], t: Real) -> Real:
    """An instance of an arbitrary function: `c0 + c1 t + c2 t^2 + c3 t^3 + c4 / (1 + (t - c5)^2)`.

    It is rational, so exact numbers stay exact. No linear law holds of all translates of the last term.
    """
    result = ZERO
    for power in range(CURVE_DEGREE, -1, -1):
        result = add(multiply(result, t), coefficient(power))
    height = coefficient(HEIGHT)
    if is_zero(height):
        return result
    return add(result, multiply(height, reciprocal(add(ONE, whole_power(subtract(t, coefficient(CENTRE)), 2)))))


def surface(coefficient: Callable[..., Real], entries: Sequence[tuple[Hashable, int, Real]]) -> Real:
    """An instance of an arbitrary functional: `sum(k, c[1,k] x[k] + c[2,k] x[k]^2) + curve(sum(k, c[0,k] x[k]))`.

    Each of the `entries` is a place `k`, the number of equal entries that it stands for, and `x[k]`.
    """
    totals = [x if times == 1 else multiply(fmpq(times), x) for _, times, x in entries]
    separate = dot(totals, [add(coefficient(1, k), multiply(coefficient(2, k), x)) for k, _, x in entries])
    return add(separate, curve(coefficient, dot(totals, [coefficient(0, k) for k, _, _ in entries])))


def eliminate(matrix: Matrix) -> tuple[Real, Matrix | None]:
    """The determinant and the inverse, by Gauss and Jordan's method. A singular matrix has no inverse."""
    n = len(matrix)
    rows = [[*row, *(ONE if i == j else ZERO for j in range(n))] for i, row in enumerate(matrix)]
    determinant = ONE
    for k in range(n):
        best = max(range(k, n), key=lambda i: arb(primal(rows[i][k])).abs_lower())
        if sign(primal(rows[best][k])) == 0:
            for row in rows[k:]:
                sign(primal(row[k]))  # the whole column must be certainly 0
            if any(type(x) is Dual for row in matrix for x in row):
                raise Undefined("a derivative is taken at a singular matrix")
            return ZERO, None
        if best != k:
            rows[k], rows[best], determinant = rows[best], rows[k], subtract(ZERO, determinant)
        determinant, scale = multiply(determinant, rows[k][k]), reciprocal(rows[k][k])
        pivot = rows[k] = [multiply(scale, x) for x in rows[k]]
        for i, row in enumerate(rows):
            if i != k:
                rows[i] = [subtract(x, multiply(row[k], y)) for x, y in zip(row, pivot, strict=True)]
    return determinant, [row[n:] for row in rows]
