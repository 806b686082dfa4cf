"""Products that are not multiplied out yet, so that sums become matrix products and exponentials do not overflow.

exp(a) / sum(exp(b)) is held as exp(a - m) / sum(exp(b - m)), with m the largest b. That one rule gives the stable
forms of softmax, log-sum-exp and 1 / (1 + exp(-t)), however they were written.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import sympy as sp

from bpproof.model.integers import Unknown
from bpproof.numeric.code import call, method
from bpproof.numeric.fields import MINUS_INFINITY, NOUGHT, Field, constant, indices_in
from bpproof.numeric.places import Place


@dataclass(frozen=True)
class Product:
    """`coefficient * prod(factors) / prod(divisors) * exp(sum(exponents))`"""

    factors: tuple[Field, ...] = ()
    divisors: tuple[Field, ...] = ()
    exponents: tuple[Field, ...] = ()
    coefficient: float = 1.0

    def __mul__(self, other: Product) -> Product:
        return Product(
            self.factors + other.factors, self.divisors + other.divisors, self.exponents + other.exponents,
            self.coefficient * other.coefficient,
        )  # fmt: skip

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.factors + self.divisors + self.exponents


def mantissa(p: Product, at: Place) -> Field:
    if p.coefficient == -1 and p.factors:
        smallest, *others = sorted(p.factors, key=lambda x: len(x.axes))
        return at.product([at.negative(smallest), *others], p.divisors)
    return at.product([constant(p.coefficient), *p.factors] if p.coefficient != 1 else p.factors, p.divisors)


def exponent(exponents: Sequence[Field], at: Place) -> Field:
    return reduce(lambda a, b: at.operate(a, "+", b), sorted(exponents, key=lambda x: -len(x.axes)), NOUGHT)


def _merged(exponents: Sequence[Field], at: Place) -> list[Field]:
    """Added up as far as that makes no larger array."""
    groups: list[list[Field]] = []
    for x in sorted(exponents, key=lambda x: -len(x.axes)):
        group = next((group for group in groups if {*x.axes} <= {*group[0].axes}), None)
        if group is None:
            groups.append(group := [])
        group.append(x)
    return [exponent(group, at) for group in groups]


def _exponentiated(p: Product, exponents: Sequence[Field], at: Place) -> Product:
    return replace(p, factors=p.factors + tuple(at.apply("numpy.exp", x) for x in exponents), exponents=())


def multiplied(p: Product, at: Place) -> Field:
    return mantissa(_exponentiated(p, [exponent(p.exponents, at)] if p.exponents else [], at), at)


def power(p: Product, n: int, at: Place) -> Product:
    if abs(n) != 1:
        base = mantissa(p, at)
        raised = at.operate(at.real(base) if base.code.is_Number else base, "**", Field(sp.Integer(abs(n))))
        p = Product((raised,), (), tuple(at.operate(constant(abs(n)), "*", x) for x in p.exponents))
    if n >= 0:
        return p
    number = (constant(p.coefficient),) if p.coefficient != 1 else ()
    return Product(p.divisors, number + p.factors, tuple(map(at.negative, p.exponents)))


def logarithm(p: Product, at: Place) -> Field:
    if not p.exponents:
        return at.apply("numpy.log", mantissa(p, at))
    if p.coefficient != 1 or p.factors or p.divisors:
        sign, p = ("+", p) if p.factors or p.coefficient != 1 else ("-", replace(p, factors=p.divisors, divisors=()))
        return at.operate(exponent(p.exponents, at), sign, at.apply("numpy.log", mantissa(p, at)))
    return exponent(p.exponents, at)


def added(terms: Sequence[Product], at: Place, wide: bool) -> Product:
    """If `wide`, the largest exponent stays outside the sum."""
    shifts: tuple[Field, ...] = ()
    if wide and any(p.exponents for p in terms):
        peak = reduce(partial(at.apply, "numpy.maximum"), dict.fromkeys(exponent(p.exponents, at) for p in terms))
        shifts = (at.apply("finite", peak),)
        terms = [p * Product(exponents=(at.negative(shifts[0]),)) for p in terms]
    total = NOUGHT
    for p in sorted(terms, key=lambda p: p.coefficient < 0) if len(terms) == 2 else terms:  # b - a, not -a + b
        negative = p.coefficient < 0 and total != NOUGHT
        p = replace(p, coefficient=-p.coefficient) if negative else p
        total = at.operate(total, "-" if negative else "+", multiplied(p, at))
    return Product((total,), exponents=shifts)


def chosen(mask: Field, then: Product, otherwise: Product, at: Place, wide: bool) -> Product:
    branches, where = (then, otherwise), partial(at.apply, "numpy.where", mask)
    if not (wide and (then.exponents or otherwise.exponents)):
        return Product((where(*[multiplied(p, at) for p in branches]),))
    exponents = [exponent(p.exponents, at) if p.coefficient else MINUS_INFINITY for p in branches]
    return Product((where(*[mantissa(p, at) for p in branches]),), exponents=(where(*exponents),))


def summed(p: Product, indices: Collection[Unknown], mask: Field | None, at: Place, wide: bool) -> Product:
    """The sum over the indices, where the mask holds. If `wide`, the largest exponent stays outside it."""
    exponents, shifts = _merged(p.exponents, at), []
    for number, x in enumerate(exponents):
        if mask and ({*mask.axes} <= {*x.axes} or (wide and len(exponents) == 1)):
            x = exponents[number] = at.apply("numpy.where", mask, x, MINUS_INFINITY)
        if wide:
            shifts.append(at.apply("finite", at.reduce(x, "max", indices)))
            exponents[number] = at.operate(x, "-", shifts[-1])
    p = _exponentiated(p, exponents, at)
    total = _contracted(p, indices, at) if mask is None else Product((_masked(p, indices, mask, at),))
    return replace(total, exponents=tuple(shifts))


def _contracted(p: Product, indices: Collection[Unknown], at: Place) -> Product:
    factors = sorted(p.factors, key=lambda x: len(x.axes))
    outside = tuple(x for x in p.divisors if {*x.axes}.isdisjoint(indices))
    for x in (x for x in p.divisors if x not in outside):
        host = next((y for y in factors if {*x.axes} == {*y.axes}), None)
        if host:
            factors.remove(host)
        factors.append(at.product([host] if host else [], [x]))
    return Product(tuple(at.contract(factors, indices)), outside, (), p.coefficient)


def _masked(p: Product, indices: Collection[Unknown], mask: Field, at: Place) -> Field:
    def by_entry(place: Place) -> Field:
        return place.reduce(place.apply("numpy.where", mask, mantissa(p, place), NOUGHT), "sum", indices)

    fields = (mask, *p.fields)
    if len(indices_in(fields)) == max(len(x.axes) for x in fields):
        return by_entry(at)
    # Multiplying by the mask keeps the matrix product. It is right unless a term outside the mask is not finite.
    quick = mantissa(_contracted(p * Product((at.real(mask),)), indices, at), at)
    sound, slow = method(call("numpy.isfinite", quick.code), "all"), at.within()
    return at.either(sound, (at.within(), quick), (slow, by_entry(slow)))
