"""Guards: factors that are 1 where a condition holds and 0 elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from math import gcd, lcm
from typing import NamedTuple

from bpproof.kernel.binders import oriented
from bpproof.kernel.context import NEGATIVE, NONZERO, NULL, POSITIVE, Context, Signs, remembered
from bpproof.kernel.factors import factored, leading
from bpproof.kernel.polynomials import BRACKETS, GUARDS, ONE, ZERO, Atom, Poly, add, constant, multiply, spend
from bpproof.model.facts import negation
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, combine


def whole(n: Linear) -> Poly:
    """An integer expression as a real number."""
    parts = [constant(n.constant)]
    for unknown, c in n.terms:
        value = (
            multiply(map(whole, unknown.indices))
            if unknown.kind == "product"
            else Atom("whole", None, (unknown.linear,)).poly
        )
        parts.append(value.scaled(c))
    return add(parts)


def as_integer(poly: Poly) -> Linear | None:
    """A positive multiple of `poly` as an integer expression, if it is linear in integers."""
    if not all(not m or (len(m) == 1 and m[0][0].kind == "whole" and m[0][1] == 1) for m in poly.terms):
        return None
    terms = poly.scaled(lcm(*[c.denominator for c in poly.terms.values()])).terms
    return combine([(m[0][0].indices[0].terms[0][0], int(c)) for m, c in terms.items() if m], int(terms.get((), 0)))


def _primitive(n: Linear) -> Linear:
    factor = gcd(*[c for _, c in n.terms]) or 1
    return Linear(tuple([(unknown, c // factor) for unknown, c in n.terms]), n.constant // factor)


@remembered
def at_least_zero(context: Context, n: Linear) -> Poly:
    n = _primitive(context.facts.reduce(n))
    if context.facts.entails(n):
        return ONE
    return ZERO if context.facts.entails(negation(n)) else Atom("ge", None, (n,)).poly


@remembered
def is_zero(context: Context, n: Linear) -> Poly:
    n = context.facts.reduce(n)
    if context.facts.entails(n) and context.facts.entails(-n):
        return ONE
    is_impossible = n.constant % (gcd(*[c for _, c in n.terms]) or 1) or context.facts.excludes((n, -n))
    return ZERO if is_impossible or not n.terms else Atom("eq", None, (oriented(_primitive(n)),)).poly


def brackets(context: Context, rows: Iterable[Linear]) -> Poly:
    """The guard that all the rows are >= 0."""
    rows = tuple(rows)
    return multiply(is_zero(context, n) if -n in rows else at_least_zero(context, n) for n in rows)


def rows_of(atoms: Iterable[Atom]) -> list[Linear]:
    """What the brackets among the atoms say."""
    found = [atom for atom in atoms if atom.kind in BRACKETS]
    return [atom.indices[0] for atom in found] + [-atom.indices[0] for atom in found if atom.kind == "eq"]


def meaning(guard: Atom) -> tuple[Poly, Signs]:
    return guard.args[0], POSITIVE if guard.kind == "pos" else NULL


def cases(context: Context, guard: Atom) -> Iterator[tuple[Poly, Context, bool]]:
    """Cases that are disjoint and cover everything: each with its own protective guard, and whether `guard` holds.

    That is told here, since asking the case's facts again could fail to show it, and "not shown" is not "false".
    """
    if guard.kind in BRACKETS:
        n = guard.indices[0]
        spend(len(context.facts.rows) ** 2 // 4)  # each case looks for equalities among all the facts
        holding, *failing = [(n,), (negation(n),)] if guard.kind == "ge" else [(n, -n), (n - 1,), (negation(n),)]
        for rows in (holding, *failing):
            if not context.facts.excludes(rows) and not context.under(rows).tight.facts.contradictory:
                yield brackets(context, rows), context.under(rows).tight, rows is holding
        return
    poly = guard.args[0]
    for sign, test in zip((POSITIVE, NULL, NEGATIVE), _plain_sign(context, poly, True), strict=True):
        if test:
            yield test, context.in_case([(poly, sign)]), sign == meaning(guard)[1]


class Sign(NamedTuple):
    """Three guards that add up to 1."""

    positive: Poly
    zero: Poly
    negative: Poly

    def times(self, other: Sign) -> Sign:
        (p, z, n), (q, y, m) = self, other
        return Sign(p * q + n * m, z + (p + n) * y, p * m + n * q)

    @property
    def opposite(self) -> Sign:
        return Sign(*self[::-1])


@remembered
def sign_of(context: Context, poly: Poly, protective: bool) -> Sign:
    """The guards for the sign of `poly`. Protective ones are sums of products, with no subtraction."""
    n = as_integer(poly)
    if n is not None:
        return Sign(at_least_zero(context, n - 1), is_zero(context, n), at_least_zero(context, negation(n)))
    guard = next((atom for atom in poly.atoms if atom.kind in GUARDS), None)
    if guard:
        return _by_cases(context, poly, guard, protective)
    if len(context.signs(poly)) == 1 or context.cases:
        plain = _plain_sign(context, poly, protective)
        if ONE in plain:
            return plain
    c, factors = factored(poly)
    result = Sign(*[ONE if holds else ZERO for holds in (c > 0, c == 0, c < 0)])
    for factor, e in factors:
        p, z, m = _sign_of_factor(context, factor, protective)
        result = result.times(Sign(p, z, m) if e.denominator == 1 and e % 2 else Sign(p + m, z, ZERO))
    return result


def _by_cases(context: Context, poly: Poly, guard: Atom, protective: bool) -> Sign:
    """The sign of a polynomial that holds a guard, from its sign where the guard holds and where it fails."""
    if guard.kind in BRACKETS or protective:
        parts = [(test, c, c.renewed(given(poly, guard, holds))) for test, c, holds in cases(context, guard)]
    else:
        parts = [
            (guard.poly, context, given(poly, guard, True)),
            (ONE - guard.poly, context, given(poly, guard, False)),
        ]
    signs = [[test * each for each in sign_of(inner, part, protective)] for test, inner, part in parts]
    return Sign(*[add([sign[i] for sign in signs]) for i in range(3)])


def given(poly: Poly, guard: Atom, holds: bool) -> Poly:
    """`poly` with a guard at its top level set to 1 or 0."""
    kept = [(m, c) for m, c in poly.terms.items() if holds or (guard, 1) not in m]
    return add([Poly({tuple([f for f in m if f[0] is not guard]): c}) for m, c in kept])


def _sign_of_factor(context: Context, factor: Poly, protective: bool) -> Sign:
    atom = factor.atom
    if atom and atom.kind == "apply" and FUNCTIONS[atom.name].increasing and FUNCTIONS[atom.name].parity == "odd":
        return sign_of(context, atom.args[0], protective)
    if atom and atom.kind == "log":
        return sign_of(context, atom.args[0] - ONE, protective)
    if sorted(factor.terms.values()) == [-1, 1] and all(atom.kind == "exp" for atom in factor.atoms):
        exponent = add([atom.args[0].scaled(c * e) for m, c in factor.terms.items() for atom, e in m])
        return sign_of(context, exponent, protective)  # exp is increasing
    if as_integer(factor) is not None:
        return sign_of(context, factor, protective)
    if leading(factor) < 0:
        return _plain_sign(context, -factor, protective).opposite
    return _plain_sign(context, factor, protective)


def _plain_sign(context: Context, poly: Poly, protective: bool) -> Sign:
    possible = context.signs(poly)
    if len(possible) <= 1:  # with no sign possible, nothing is claimed here
        return Sign(*[ONE if (possible or NULL) == sign else ZERO for sign in (POSITIVE, NULL, NEGATIVE)])
    zero = _tie(context, poly, protective) if 0 in possible else ZERO
    if not possible >= NONZERO and not (protective and zero):
        return Sign(ONE - zero, zero, ZERO) if 1 in possible else Sign(ZERO, zero, ONE - zero)
    positive = Atom("pos", protective, (), (poly,)).poly if 1 in possible else ZERO
    if not protective:
        return Sign(positive, zero, ONE - positive - zero)
    return Sign(positive, zero, Atom("pos", True, (), (-poly,)).poly if -1 in possible else ZERO)


def _tie(context: Context, poly: Poly, protective: bool) -> Poly:
    """The guard that `poly = 0`, up to a set of measure zero. `x[i] - x[j]` is 0 just where `i = j`."""
    if context.generic(poly):
        return ZERO
    for n in coincidences(poly):
        guard = is_zero(context, n).atom
        if guard:
            parts = [(test, inner, inner.renewed(poly)) for test, inner, _ in cases(context, guard)]
            ties = [test * sign_of(inner, part, protective).zero for test, inner, part in parts]
            if all(atom.kind in BRACKETS for tie in ties for atom in tie.atoms):
                return add(ties)
            break
    return Atom("zero", protective, (), (poly,)).poly


def coincidences(poly: Poly) -> Iterator[Linear]:
    """Differences of indices that keep two entries of one quantity apart."""
    entries = [atom for atom in poly.walk() if atom.kind == "entry"]
    free = poly.free
    for a, b in combinations(entries, 2):
        if a.name == b.name:
            yield from (i - j for i, j in zip(a.indices, b.indices, strict=True) if i is not j and (i - j).free <= free)
