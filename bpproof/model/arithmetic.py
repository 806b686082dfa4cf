"""Sums, products and powers of terms. Plain numbers are folded exactly, and nothing else is touched."""

from __future__ import annotations

from fractions import Fraction
from math import prod

from bpproof.model.terms import Add, Mul, Number, Power, Term

LARGEST_EXPONENT = 10_000
MOST_BITS = 100_000


def add(*parts: Term) -> Term:
    numbers = [part.value for part in parts if isinstance(part, Number)]
    return _number(sum(numbers, Fraction(0))) if len(numbers) == len(parts) else Add(parts)


def multiply(*parts: Term) -> Term:
    numbers = [part.value for part in parts if isinstance(part, Number)]
    return _number(prod(numbers, start=Fraction(1))) if len(numbers) == len(parts) else Mul(parts)


def power(base: Term, exponent: Term) -> Term:
    if not isinstance(exponent, Number):
        return Power(base, exponent)
    n = exponent.value
    if abs(n) > LARGEST_EXPONENT:
        raise OverflowError(f"an exponent is larger than {LARGEST_EXPONENT:,}")
    if not isinstance(base, Number) or n.denominator != 1 or (base.value == 0 and n < 0):
        return Power(base, exponent)
    _check(_bits(base.value) * abs(n.numerator))
    return Number(base.value**n.numerator)


def _number(value: Fraction) -> Number:
    _check(_bits(value))
    return Number(value)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _check(bits: int) -> None:
    if bits > MOST_BITS:
        raise OverflowError(f"a number needs more than {MOST_BITS:,} bits")


def exact(value: float) -> Fraction:
    """The decimal that a float was typed as."""
    return Fraction(repr(float(value)))
