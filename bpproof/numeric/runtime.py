"""What generated code calls besides NumPy. Each function needs NumPy alone, so its text can go out with that code."""

import functools
import math
from typing import Any

import numpy

Array = Any


def batched_product(left: Array, right: Array, batch: int, summed: int) -> Array:
    """Axes (batch, rows, summed) times (batch, summed, columns), where each of these may be several axes."""
    shared, rows = left.shape[:batch], left.shape[batch : left.ndim - summed]
    inner, columns = math.prod(right.shape[batch : batch + summed]), right.shape[batch + summed :]
    product = left.reshape(*shared, math.prod(rows), inner) @ right.reshape(*shared, inner, math.prod(columns))
    return product.reshape(shared + rows + columns)


def column_sums(matrix: Array) -> Array:
    """BLAS is several times quicker at this than `sum(0)`, which takes one short row at a time."""
    if matrix.dtype != float:
        return matrix.sum(0)
    ones = numpy.empty(len(matrix))
    ones.fill(1.0)
    return ones.dot(matrix)


def finite(shift: Array) -> Array:
    """An exponent that can be taken out of a sum of exponentials, even if all of them are exp(-inf)."""
    return numpy.where(numpy.isfinite(shift), shift, 0.0)


def inverse(matrices: Array) -> Array:
    """A singular matrix gives NaN, like any other undefined value, so that an unchosen branch may hold one."""
    try:
        return numpy.linalg.inv(matrices)
    except numpy.linalg.LinAlgError:
        singular = numpy.linalg.slogdet(matrices)[0][..., None, None] == 0
        regular = numpy.where(singular, numpy.eye(matrices.shape[-1]), matrices)
        return numpy.where(singular, numpy.nan, numpy.linalg.inv(regular))


def adjugate(matrices: Array) -> Array:
    """det(A) * inv(A), which a singular matrix has too. That of U diag(s) V is adj(V) adj(diag(s)) adj(U)."""
    try:
        return numpy.linalg.det(matrices)[..., None, None] * numpy.linalg.inv(matrices)
    except numpy.linalg.LinAlgError:
        known = numpy.isfinite(matrices).all((-2, -1), keepdims=True)
        u, s, v = numpy.linalg.svd(numpy.where(known, matrices, 0.0))
        others = numpy.where(numpy.eye(s.shape[-1]), 1.0, s[..., None, :]).prod(-1)
        sign = numpy.sign(numpy.linalg.det(u @ v))[..., None, None]
        return numpy.where(known, sign * ((u * others[..., None, :]) @ v).swapaxes(-1, -2), numpy.nan)


def sigmoid_slope(t: Array) -> Array:
    """Unlike s * (1 - s), it keeps its digits where s is close to 1."""
    e = numpy.exp(-abs(t))
    return e / (1.0 + e) ** 2


def sigmoid_and_denominator(t: Array) -> tuple[Array, Array]:
    """s and 1 / (1 - s), from one exponential. Subtracting s from 1 would lose its digits where s is close to 1."""
    e = numpy.exp(numpy.minimum(t, 709.0))
    denominator = e + 1.0
    e /= denominator
    return e, denominator


def times(a: Array, b: Array) -> Array:
    """A product in which zero wins over what is undefined."""
    return numpy.where((a == 0) | (b == 0), 0.0, a * b)


def over(a: Array, b: Array) -> Array:
    return numpy.where(a == 0, 0.0, a / b)


def scattered(length: int, positions: Array, values: Array) -> Array:
    """Row `i` is the sum of the values at position `i`. Other positions are dropped."""
    total, inside = numpy.zeros((length, *values.shape[positions.ndim :])), (positions >= 0) & (positions < length)
    numpy.add.at(total, positions[inside], values[inside])
    return total


def stacked(rows: dict[int, Array]) -> Array:
    return numpy.array(list(rows.values()))


def has_nan(result: Any) -> bool:
    if isinstance(result, (dict, list, tuple)):
        return any(map(has_nan, result.values() if isinstance(result, dict) else result))
    return result is not None and bool(numpy.isnan(result).any())


def mended_by(careful: Any, valued: bool) -> Any:
    """An entry that no chosen branch reads has the gradient 0, which the chain rule may multiply by NaN.

    A result with a NaN is therefore computed again by `careful`, in which zero times anything is zero. A zero that
    came of overflow or underflow must not count so, unless the value, which comes first if `valued`, is unharmed.
    """

    def mend(quick: Any) -> Any:
        @functools.wraps(quick)
        def mended(*arguments: Any, **keywords: Any) -> Any:
            def run(function: Any, **errors: Any) -> Any:
                with numpy.errstate(all="ignore", **errors):
                    return function(*[dict(x) if type(x) is dict else x for x in arguments], **keywords)

            results = run(quick)
            if not has_nan(results):
                return results
            try:
                return run(careful, under="raise", over="raise")[-len(results) :]
            except FloatingPointError:
                again = run(careful)
                return again[-len(results) :] if valued and numpy.isfinite(again[0]).all() else results

        return mended

    return mend


HELPERS = (
    batched_product, finite, inverse, adjugate, sigmoid_slope, sigmoid_and_denominator, times, over, scattered, stacked,
    column_sums, has_nan, mended_by,
)  # fmt: skip
