"""The signs that a polynomial may have where it is defined. A sign that is left out is certainly impossible."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from functools import reduce
from math import isfinite, lcm
from typing import Any, Protocol

from bpproof.kernel.context import ANY, NONNEGATIVE, NONZERO, NULL, POSITIVE, Context, Law, Signs
from bpproof.kernel.factors import leading
from bpproof.kernel.guards import as_integer, rows_of
from bpproof.kernel.laws import instance, matches
from bpproof.kernel.polynomials import GUARDS, ONE, Atom, Monomial, Poly, Rational, constant, spend
from bpproof.kernel.sums import shadow, within
from bpproof.model.facts import Row, infeasible
from bpproof.model.functions import FUNCTIONS

DEEPEST = 4
_nesting = ContextVar("nesting", default=0)


class Quantities(Protocol):
    def signs_of_entry(self, context: Context, entry: Atom, offset: Rational) -> Signs:
        """The signs of `entry + offset`, from the entry's definition."""

    def laws_of_maxima(self, context: Context, poly: Poly) -> Iterable[Law]: ...


def signs(context: Context, poly: Poly, quantities: Quantities) -> Signs:
    if (signs, poly) not in context.memo:
        context.memo[signs, poly] = ANY  # the laws may lead back to this very question
        spend(len(poly.terms))
        found = _by_structure(context, poly, quantities)
        context.memo[signs, poly] = found if len(found) == 1 else found & _by_laws(context, poly, quantities)
    return context.memo[signs, poly]


def _by_structure(context: Context, poly: Poly, quantities: Quantities) -> Signs:
    n = as_integer(poly)
    if n is not None:
        tests = {1: (n - 1,), 0: (n, -n), -1: (-n - 1,)}
        return frozenset(sign for sign, rows in tests.items() if not context.facts.excludes(rows))
    if poly.tags <= _CONSTANT_KINDS:
        return _of_constant(poly)
    if len(poly.atoms) == 1 and (atom := poly.atoms[0]).kind == "entry" and set(poly.terms) <= {(), ((atom, 1),)}:
        c = poly.terms[((atom, 1),)]
        return _times(_sign(c), quantities.signs_of_entry(context, atom, Fraction(poly.terms.get((), 0)) / c))
    if poly.atom:
        return _of_atom(context, poly.atom)
    found = NULL
    for monomial, c in poly.terms.items():
        found = _plus(found, _times(_sign(c), _of_monomial(context, monomial)))
        if found == ANY:
            break
    return found


def _sign(c: Rational) -> Signs:
    return frozenset([(c > 0) - (c < 0)])


def _times(a: Signs, b: Signs) -> Signs:
    return frozenset(x * y for x in a for y in b)


def _plus(a: Signs, b: Signs) -> Signs:
    return frozenset(z for x in a for y in b for z in (ANY if x * y < 0 else [x or y]))


def _of_monomial(context: Context, monomial: Monomial) -> Signs:
    found = POSITIVE
    for atom, e in monomial:
        possible = context.signs(atom.poly) - (NULL if e < 0 else frozenset())
        found = _times(
            found, possible & NONNEGATIVE if e.denominator != 1 else possible if e % 2 else _absolute(possible)
        )
    return found or NULL  # a factor that cannot be defined stands behind a guard that fails


def _absolute(possible: Signs) -> Signs:
    return frozenset(map(abs, possible))


def _of_atom(context: Context, atom: Atom) -> Signs:
    kind = atom.kind
    if kind in GUARDS:
        return NONNEGATIVE
    if kind in ("exp", "pi", "prime"):
        return POSITIVE
    if kind in ("base", "stop", "held"):
        return context.signs(atom.args[0])
    if kind == "signed":
        return atom.name
    if kind == "square":
        return _absolute(context.signs(atom.args[0]))
    if kind == "log":
        return context.signs(atom.args[0] - ONE)
    if kind == "apply":
        row = FUNCTIONS[atom.name]
        return POSITIVE if row.bounds[0] >= 0 else context.signs(atom.args[0]) if row.increasing and row.parity else ANY
    if kind == "sum":
        inner, indices, ranges, body = within(context, atom)
        each, rows = inner.signs(body), shadow(indices, rows_of(ranges.atoms))
        has_a_term = rows is not None and all(map(context.facts.entails, rows))
        return _plus(each, each | NULL) | (frozenset() if has_a_term else NULL)
    return ANY


_CONSTANT_KINDS = frozenset({"pi", "prime", "exp", "log", "apply", "base", "square"})


def _of_constant(poly: Poly) -> Signs:
    from flint import ctx  # loaded only when a claim compares irrational constants

    with ctx.workprec(256):
        value = _ball(poly)
        return ANY if not value.is_finite() or value.contains(0) else _sign(1 if value > 0 else -1)


def _ball(poly: Poly) -> Any:
    from flint import arb, fmpq

    def atom_value(atom: Atom) -> Any:
        if not atom.args:
            return arb.pi() if atom.kind == "pi" else arb(atom.name)
        x = _ball(atom.args[0])
        if atom.kind in ("base", "square"):
            return x if atom.kind == "base" else x * x
        return (FUNCTIONS[atom.name or atom.kind].ball or arb)(x)

    def rational(c: Rational) -> Any:
        return arb(fmpq(c.numerator, c.denominator))

    terms = [reduce(lambda x, f: x * atom_value(f[0]) ** rational(f[1]), m, rational(c)) for m, c in poly.terms.items()]
    return sum(terms, arb(0))


def _by_laws(context: Context, poly: Poly, quantities: Quantities) -> Signs:
    """Linear reasoning, in which each monomial is an unknown real."""
    if _nesting.get() >= DEEPEST:  # the signs of a law's own monomials can lead back to that law, under a new index
        return ANY
    token = _nesting.set(_nesting.get() + 1)
    try:
        return _eliminated(context, poly, list(_instances(context, poly, quantities)))
    finally:
        _nesting.reset(token)


def _eliminated(context: Context, poly: Poly, known: list[tuple[Poly, Signs]]) -> Signs:
    if not known and (len(poly.terms) == 1 or not any(atom.kind in ("apply", "whole", *GUARDS) for atom in poly.atoms)):
        return ANY
    possible = set(ANY)
    for other, allowed in known:
        if allowed == NONZERO and other and other.scaled(Fraction(leading(poly)) / leading(other)) == poly:
            possible.discard(0)
    for monomial in {m: None for each in (poly, *[other for other, _ in known]) for m in each.terms if m}:
        known += _bounds(context, monomial)
    rows = [row for each in known for row in _rows(*each)]
    spend(len(rows))
    return frozenset(s for s in possible if not infeasible([*rows, *_rows(poly, frozenset([s]))], integral=False))


def _instances(context: Context, poly: Poly, quantities: Quantities) -> Iterator[tuple[Poly, Signs]]:
    """The laws that speak of the atoms of `poly`, or of the atoms of those laws in turn."""
    laws = [*context.laws, *context.cases, *quantities.laws_of_maxima(context, poly)]
    target = poly
    for _ in range(3):
        heads = {(atom.kind, atom.name) for atom in target.atoms}
        related = [law for law in laws if any((atom.kind, atom.name) in heads for atom in law.poly.atoms)]
        laws = [law for law in laws if law not in related]
        found = [
            (other, law.signs)
            for law in related
            for values in matches(context, law, law.poly, target)
            if not set((other := instance(context, law.poly, values)).atoms).isdisjoint(target.atoms)
        ]
        yield from found
        if not found or not laws:
            break
        target = Poly({((atom, 1),): 1 for other, _ in found for atom in other.atoms})


def _bounds(context: Context, monomial: Monomial) -> Iterator[tuple[Poly, Signs]]:
    term = Poly({monomial: 1})
    yield term, _of_monomial(context, monomial)
    atom = term.atom
    if atom and atom.kind == "apply":
        for bound, side in zip(FUNCTIONS[atom.name].bounds, (1, -1), strict=True):
            if isfinite(bound):
                yield (term - constant(Fraction(bound))).scaled(side), POSITIVE
    elif atom and atom.kind in GUARDS:
        yield ONE - term, NONNEGATIVE
    elif atom and atom.kind == "whole" and context.facts.entails(atom.indices[0] - 1):
        yield term - ONE, NONNEGATIVE


def _rows(poly: Poly, allowed: Signs) -> Iterator[Row]:
    whole = poly.scaled(lcm(*[c.denominator for c in poly.terms.values()])).terms
    for side in (1, -1):
        if -side not in allowed:
            yield {m: side * int(c) for m, c in whole.items() if m}, side * int(whole.get((), 0)), 0 not in allowed
