"""Bringing the terms of a polynomial under one summation sign, so that they can be compared term by term."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce

from bpproof.kernel.binders import is_bound, opened, renamed, renamed_atom, role, subscripts
from bpproof.kernel.context import Context
from bpproof.kernel.factors import quotient
from bpproof.kernel.guards import given, rows_of
from bpproof.kernel.polynomials import BRACKETS, ZERO, Atom, Monomial, Poly, Rational, add, product
from bpproof.kernel.sums import Indices, regrouped, split
from bpproof.model.integers import Linear, Unknown


@dataclass(frozen=True)
class Gathered:
    """The polynomial equals `rest` plus the sum of `ranges * body` over `indices`. The context knows the ranges."""

    context: Context
    indices: Indices
    ranges: Poly
    body: Poly
    rest: Poly


def gathered(context: Context, poly: Poly, anchor: Atom, count: int) -> Gathered:
    """Open each sum that holds a copy of `anchor`, which is written in the next `count` fresh indices.

    A monomial with several copies is opened at each, with equal weights. Any such choice keeps the value.
    """
    inner, indices = context.fresh(count)
    body, rest = [], []
    for monomial, c in poly.terms.items():
        ways = list(_openings(inner, monomial, anchor, indices))
        lowest = min([exponent for exponent, _ in ways], default=0)
        best = [way for exponent, way in ways if exponent == lowest]
        body += [way.scaled(Fraction(c) / len(best)) for way in best]
        rest.append(ZERO if ways else Poly({monomial: c}))
    whole = add(body)
    shared = [atom for atom in whole.atoms if atom.kind in BRACKETS and all((atom, 1) in m for m in whole.terms)]
    terms = reduce(lambda poly, guard: given(poly, guard, True), shared, whole)
    return Gathered(inner.under(rows_of(shared)), indices, product([(atom, 1) for atom in shared]), terms, add(rest))


def centring(atom: Atom, indices: Indices) -> dict[Unknown, Linear]:
    """A shift of the indices that takes the offsets out of the atom's subscripts: `h{t-1}` becomes `h{t}`."""
    shifts = {
        k: k.linear - n.constant for _, n in reversed(subscripts(atom)) if (k := (n - n.constant).bare) in indices
    }
    return {k: value for k, value in shifts.items() if k and value.constant and atom.kind != "base"}


def _openings(context: Context, monomial: Monomial, anchor: Atom, indices: Indices) -> Iterator[tuple[Rational, Poly]]:
    for atom, e in monomial:
        if atom.kind != "sum" or e < 1 or not anchor.tags <= atom.tags:
            continue
        inner, own = context.fresh(atom.binds)
        body = opened(atom, own)
        for copy in (copy for copy in body.walk() if (copy.kind, copy.name) == (anchor.kind, anchor.name)):
            if len(copy.free.intersection(own)) != len(indices) or any(map(is_bound, copy.free)):
                continue
            shift = centring(copy, own)
            centred = inner.substitute(copy.poly, shift).atom or copy
            found = sorted([i for i in own if i in copy.free], key=partial(role, centred))
            names = dict(zip(found, sorted(indices, key=partial(role, anchor)), strict=True))
            if renamed_atom(centred, names) is anchor:
                others = [i for i in own if i not in names]
                terms = renamed(inner.substitute(body, shift), names).terms
                parts = [(regrouped(context, (*indices, *others), factors, indices), c) for factors, c in terms.items()]
                exponent = dict(next(iter(terms), ())).get(anchor, 0) if anchor.kind == "base" else 0
                yield exponent, add([(r * v).scaled(c) for (_, r, v), c in parts]) * product([*monomial, (atom, -1)])


def divided(poly: Poly, base: Atom) -> Poly:
    """Cancel `base` against the terms that divide by it most, for as long as it goes into them exactly."""
    groups: dict[tuple[Monomial, Rational], dict[Monomial, Rational]] = {}
    for monomial, c in poly.terms.items():
        guards, others = split(monomial, lambda atom: atom.protects)
        groups.setdefault((guards, dict(others).get(base, 0) % 1), {})[others] = c
    return add([Poly({guards: 1}) * _divided(Poly(terms), base) for (guards, _), terms in groups.items()])


def _divided(poly: Poly, base: Atom) -> Poly:
    while (lowest := min([dict(m).get(base, 0) for m in poly.terms], default=0)) < 0:
        pole = Poly({m: c for m, c in poly.terms.items() if (base, lowest) in m})
        top = pole * Poly({((base, -lowest),): 1})
        result = quotient(top, base.args[0])
        if result is None:
            break
        poly = poly - pole + result * product([(base, lowest + 1)])
    return poly
