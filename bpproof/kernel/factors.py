"""Taking the evident factors out of a polynomial."""

from __future__ import annotations

from fractions import Fraction

from bpproof.kernel.binders import monomial_role
from bpproof.kernel.polynomials import GUARDS, ONE, Atom, Factor, Poly, Rational, add, multiply, product, spend, tidy


def leading(poly: Poly) -> Rational:
    """The coefficient of the simplest monomial, chosen if possible without regard to the names of indices."""
    return min(poly.frozen, key=lambda term: (len(term[0]), any(a.args for a, _ in term[0]), monomial_role(term[0])))[1]


def factored(poly: Poly) -> tuple[Rational, list[tuple[Poly, Rational]]]:
    """(c, [(f, e), ...]) with `poly = c * prod(f ** e)`. Each f is one atom, or has no content and leads with 1."""
    content: dict[Atom, Rational] = {}
    while common := _content(poly):
        inverse = [(atom, -e) for atom, e in common]
        poly = add([product([*monomial, *inverse], c) for monomial, c in poly.terms.items()])
        if not poly:
            return 0, []
        for atom, e in common:
            content[atom] = tidy(content.get(atom, 0) + e)
    c = leading(poly)
    core = poly.scaled(1 / Fraction(c))
    factors = [(atom.args[0] if atom.kind == "base" else atom.poly, e) for atom, e in content.items() if e]
    return c, factors if core == ONE else [*factors, (core, 1)]


def repeated(poly: Poly) -> list[tuple[Poly, Rational]]:
    """`poly` as a product of powers of square-free factors, found by FLINT and checked by multiplying back."""
    exponents = [e for monomial in poly.terms for _, e in monomial]
    is_plain = all(atom.kind not in GUARDS for atom in poly.atoms) and all(
        e.denominator == 1 and 0 < e < 16 for e in exponents
    )
    if not is_plain or not 2 < len(poly.terms) <= 64 or max(exponents) < 2:
        return [(poly, 1)]
    from flint import fmpq, fmpq_mpoly_ctx

    atoms = poly.atoms
    terms = {tuple([dict(m).get(a, 0) for a in atoms]): fmpq(c.numerator, c.denominator) for m, c in poly.terms.items()}
    factors: list[tuple[Poly, Rational]] = []
    for part, k in fmpq_mpoly_ctx.get(("x", len(atoms))).from_dict(terms).factor_squarefree()[1]:
        factor = add(
            [product(zip(atoms, map(int, e), strict=True), Fraction(int(c.p), int(c.q))) for e, c in part.terms()]
        )
        factors.append((factor.scaled(1 / Fraction(leading(factor))), int(k)))
    return factors if multiply([factor ** int(k) for factor, k in factors]) == poly else [(poly, 1)]


def _content(poly: Poly) -> list[Factor]:
    """Each atom to its lowest exponent. A denominator stays where it is if a guard may be what keeps it from 0."""
    if any(atom.protects for atom in poly.atoms):
        return []
    exponents = [dict(monomial) for monomial in poly.terms]
    lowest = [(atom, min([each.get(atom, 0) for each in exponents])) for atom in poly.atoms if atom.kind not in GUARDS]
    return [(atom, e) for atom, e in lowest if e]


def cleared(poly: Poly) -> Poly:
    """`poly` times denominators that cannot be 0, because some monomial divides by them with no guard."""
    lowest: dict[Atom, Rational] = {}
    for monomial in poly.terms:
        if not any(atom.protects for atom, _ in monomial):
            for atom, e in monomial:
                if atom.kind == "base" and e < lowest.get(atom, 0):
                    lowest[atom] = e
    if not lowest:
        return poly
    atom = max(lowest, key=lambda atom: (len(atom.tags), atom.key))
    spend(len(poly.terms))
    return add([product([*monomial, (atom, -lowest[atom])], c) for monomial, c in poly.terms.items()])


def quotient(top: Poly, bottom: Poly) -> Poly | None:
    """`top / bottom` if it divides exactly. The long division is checked by multiplying back."""
    atoms = sorted({*top.atoms, *bottom.atoms}, key=lambda atom: (atom not in bottom.atoms, atom.key))
    rest, divisor = ({tuple([dict(m).get(a, 0) for a in atoms]): c for m, c in p.terms.items()} for p in (top, bottom))
    count = len(bottom.atoms)
    least = [min([v[i] for v in rest]) - min([v[i] for v in divisor]) for i in range(count)]
    lead, terms = max(divisor), []
    while rest:
        highest = max(rest)
        step, c = [a - b for a, b in zip(highest, lead, strict=True)], Fraction(rest[highest]) / divisor[lead]
        if any(e < low or (e < 0 and a.kind in GUARDS) for a, e, low in zip(atoms, step, least, strict=False)):
            return None
        terms.append(product([(atom, tidy(e)) for atom, e in zip(atoms, step, strict=True) if e], c))
        spend(len(divisor))
        for exponents, k in divisor.items():
            place = tuple([a + b for a, b in zip(step, exponents, strict=True)])
            if left := rest.pop(place, 0) - c * k:
                rest[place] = left
    result = add(terms)
    return result if result * bottom == top else None
