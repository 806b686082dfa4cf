"""What generated code calls besides NumPy. Each function needs NumPy alone, so its text can go out with that code."""

from __future__ import annotations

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


def sigmoid_slope(t: Array) -> Array:
    """Unlike s * (1 - s), it keeps its digits where s is close to 1."""
    e = numpy.exp(-abs(t))
    return e / (1.0 + e) ** 2


def sigmoid_and_denominator(t: Array) -> tuple[Array, Array]:
    """s and 1 / (1 - s), from one exponential. Subtracting s from 1 would lose its digits where s is close to 1."""
    e = numpy.exp(numpy.minimum(t, 709.0))
    denominator = e + 1.0
    return e / denominator, denominator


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


HELPERS = (batched_product, finite, inverse, sigmoid_slope, sigmoid_and_denominator, times, over, scattered, stacked)
