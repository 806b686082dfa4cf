"""Real numbers that are exact where they can be, and carry their own derivatives.

A scalar is an exact rational or a ball. A `Dual` is `value + slope * h` for one small amount `h`, named by its tag.
Duals nest, the largest tag outermost, which gives higher derivatives. A number that is no `Dual` is constant in every
`h`. The converse fails: a slope of 0 says nothing about higher orders, so a `Dual` is never simplified away.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import Any

from flint import arb, fmpq

Scalar = Any
"""`fmpq` or `arb`."""
Real = Any
"""A scalar or a `Dual`."""

ZERO, ONE, MINUS_ONE = fmpq(0), fmpq(1), fmpq(-1)
MOST_EXACT_BITS = 3000
"""Rationals double in length with each layer, so past this they become balls."""


class NoValue(Exception):
    """Evaluation ended without a number. The message says why."""


class Undefined(NoValue):
    """The term has no value here, or no derivative that could be shown to exist."""


class OutOfRange(Undefined):
    """An index or a member left its range."""


class Undecided(NoValue):
    """The balls are too wide to tell. More precision may help."""


class OutOfSteps(NoValue):
    """The budget is spent."""


class Dual:
    __slots__ = ("slope", "tag", "value")

    def __init__(self, tag: int, value: Real, slope: Real) -> None:
        self.tag, self.value, self.slope = tag, value, slope


def rational(value: Fraction | int) -> Scalar:
    return fmpq(value.numerator, value.denominator)


def primal(x: Real) -> Scalar:
    while type(x) is Dual:
        x = x.value
    return x


def slope_in(tag: int, x: Real) -> Real:
    """The derivative in the amount `tag`, which must be the newest in `x`."""
    return x.slope if type(x) is Dual and x.tag == tag else ZERO


def identity_of(x: Real) -> Hashable:
    """Equal only for equal numbers, for as long as the caller holds on to `x`."""
    return (x.p, x.q) if type(x) is fmpq else id(x)


def is_zero(x: Real) -> bool:
    return type(x) is fmpq and not x


def sign(x: Scalar) -> int:
    # On balls, a comparison means "certainly".
    if x > 0:
        return 1
    if x < 0:
        return -1
    if x == 0:
        return 0
    raise Undecided("two numbers are too close to compare")


def gap(a: Scalar, b: Scalar) -> Scalar:
    """`a - b`. One ball stands for one number, so its gap to itself is exactly 0."""
    return ZERO if a is b else a - b


def add(a: Real, b: Real) -> Real:
    if type(a) is Dual:
        if type(b) is not Dual or b.tag < a.tag:
            return Dual(a.tag, add(a.value, b), a.slope)
        if b.tag == a.tag:
            return Dual(a.tag, add(a.value, b.value), add(a.slope, b.slope))
    if type(b) is Dual:
        return Dual(b.tag, add(a, b.value), b.slope)
    return b if a is ZERO else a if b is ZERO else a + b


def multiply(a: Real, b: Real) -> Real:
    if type(a) is fmpq:
        if a is ONE:
            return b
        if not a:
            return ZERO
    if type(b) is fmpq:
        if b is ONE:
            return a
        if not b:
            return ZERO
    if type(a) is Dual:
        if type(b) is not Dual or b.tag < a.tag:
            return Dual(a.tag, multiply(a.value, b), multiply(a.slope, b))
        if b.tag == a.tag:
            return Dual(a.tag, multiply(a.value, b.value), add(multiply(a.slope, b.value), multiply(a.value, b.slope)))
    if type(b) is Dual:
        return Dual(b.tag, multiply(a, b.value), multiply(a, b.slope))
    product = a * b
    return arb(product) if type(product) is fmpq and product.height_bits() > MOST_EXACT_BITS else product


def subtract(a: Real, b: Real) -> Real:
    return ZERO if a is b else add(a, multiply(MINUS_ONE, b))


def dot(left: Iterable[Real], right: Iterable[Real]) -> Real:
    total = ZERO
    for a, b in zip(left, right, strict=True):
        total = add(total, multiply(a, b))
    return total


def reciprocal(x: Real) -> Real:
    if type(x) is Dual:
        r = reciprocal(x.value)
        return Dual(x.tag, r, multiply(multiply(MINUS_ONE, x.slope), multiply(r, r)))
    if sign(x) == 0:
        raise Undefined("a division by 0")
    return 1 / x


def whole_power(x: Real, n: int) -> Real:
    """By repeated squaring, since FLINT's own power of a ball centred on 0 is not a number."""
    if n < 0:
        x, n = reciprocal(x), -n
    result = ONE
    while n:
        if n & 1:
            result = multiply(result, x)
        n >>= 1
        if n:
            x = multiply(x, x)
    return result


def finite(x: Scalar) -> Scalar:
    if type(x) is not fmpq and not x.is_finite():
        raise Undecided("a number is too large or too uncertain to enclose")
    return x


def midpoint(x: Scalar) -> Scalar:
    """A rational near `x`."""
    if type(x) is fmpq:
        return x
    _, exponent = finite(x).mid().man_exp()
    if abs(exponent) > 20 * MOST_EXACT_BITS:  # FLINT would abort the process
        raise Undecided("a number is too large or too small to write out")
    return x.mid().fmpq()


def decimal(x: Scalar, digits: int) -> str:
    """At most this many significant digits, all of them certain."""
    ball = arb(x)
    if ball.contains(0):
        return "0"
    mantissa, e, exponent = ball.str(digits, radius=False).partition("e")
    mantissa = mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa
    return mantissa + e + exponent.removeprefix("+")
