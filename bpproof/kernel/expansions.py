"""Atoms written out in other terms. These make forms larger, so a search asks for them last."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from bpproof.kernel import matrices
from bpproof.kernel.binders import opened, subscripts
from bpproof.kernel.context import NULL, Context, Law, variables
from bpproof.kernel.guards import at_least_zero, given, is_zero, rows_of
from bpproof.kernel.laws import instance, matches
from bpproof.kernel.linear_algebra import simpler_determinant, simpler_inverse, simpler_product
from bpproof.kernel.lowering import column
from bpproof.kernel.polynomials import ONE, ZERO, Atom, Poly, Rational, add, magnitude
from bpproof.kernel.powers import apply, power
from bpproof.kernel.sums import total, within
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, integer

LONGEST_SUM, LARGEST_MULTIPLE = 16, 6


Expansion = Callable[[Context, Atom], Poly | None]
"""Something equal to the atom, or None."""


def _meaning(context: Context, atom: Atom) -> Poly | None:
    formula = FUNCTIONS[atom.name].meaning
    return None if formula is None else column(context, formula, atom.args[0])


def _addition_formula(context: Context, atom: Atom) -> Poly | None:
    angle = atom.args[0]
    if atom.name not in ("sin", "cos"):
        return None
    monomial, c = angle.frozen[0]
    if len(angle.terms) == 1 and not (c.denominator == 1 and 1 < magnitude(c) <= LARGEST_MULTIPLE):
        return None
    a = Poly({monomial: c if len(angle.terms) > 1 else c // magnitude(c)})
    (sin_a, cos_a), (sin_b, cos_b) = ([apply(context, f, x) for f in ("sin", "cos")] for x in (a, angle - a))
    return sin_a * cos_b + cos_a * sin_b if atom.name == "sin" else cos_a * cos_b - sin_a * sin_b


def pythagoras(context: Context, atom: Atom, e: Rational) -> Poly | None:
    if (atom.kind, atom.name) != ("apply", "sin") or e.denominator != 1 or e < 2:
        return None
    return (ONE - apply(context, "cos", atom.args[0]) ** 2) ** int(e // 2) * atom.poly ** int(e % 2)


def _short_sum(context: Context, atom: Atom) -> Poly | None:
    """If two brackets leave `n` only the values 0..width, then 1 is the sum of the guards that `n` is each of them."""
    inner, indices = context.fresh(atom.binds)
    body = opened(atom, indices)
    rows = [n for n in rows_of(body.atoms) if any(n.solve(index) is not None for index in indices)]
    for n, gap in ((n, n + other) for n in rows for other in rows):
        if not gap.terms and gap.constant < LONGEST_SUM:
            return total(context, indices, body * add([is_zero(inner, n - v) for v in range(gap.constant + 1)]))
    return None


def _from_one(context: Context, atom: Atom) -> Poly | None:
    """A sum from `low` is the sum from 1 less the terms before `low`, if those are defined too."""
    inner, indices, ranges, body = within(context, atom)
    for guard, k in ((guard, k) for guard in ranges.atoms for k in indices):
        own = [n for n in rows_of(ranges.atoms) if k in n.free]
        low, width = guard.indices[0].solve(k), sum(own[1:], own[0]) if own else None
        if len(own) != 2 or not low or not width or guard.indices[0].coefficient(k) != 1 or not low.free - {*indices}:
            continue
        is_inside = context.facts.entails(low - 1) and context.facts.entails(width + 1)
        if is_inside and not (
            context.partial(body) or body.tags & {"branch", "slope"} or (low.free | width.free) & {*indices}
        ):
            outer = context.including(indices)
            start = at_least_zero(outer, k.linear - 1) * (ONE - at_least_zero(outer, low - k.linear - 1))
            return total(context, indices, given(ranges, guard, True) * start * body)
    return None


def two_valued(law: Law, context: Context, guard: Atom) -> Poly | None:
    """If the law is `m^2 = m`, then a guard g(m) is the line through g(0) and g(1)."""
    m = law.poly.atoms[0].poly if len(law.poly.atoms) == 1 else ZERO
    if guard.protects or law.poly not in (m * m - m, m - m * m) or not m:
        return None
    for values in matches(context, law, m, guard.args[0]):
        entry = instance(context, m, values).atom
        if entry and entry in guard.args[0].atoms:
            at_0, at_1 = (context.replace(guard.poly, "entry", partial(_set, entry, value)) for value in (ZERO, ONE))
            return at_0 + (at_1 - at_0) * entry.poly if not context.partial(guard.poly) else None
    return None


def _set(entry: Atom, value: Poly, context: Context, atom: Atom, e: Rational) -> Poly | None:
    return power(context, value, e) if atom is entry else None


def without_an_end(chosen: Callable[[Atom, Linear], bool], context: Context, atom: Atom) -> Poly | None:
    """`n >= 0` is `n = 0` or `n >= 1`, so the terms at one end of a sum can be written apart."""
    inner, indices = context.fresh(atom.binds)
    body = opened(atom, indices)
    n = next((n for n in rows_of(body.atoms) if chosen(atom, n)), None)
    return None if n is None else total(context, indices, body * (is_zero(inner, n) + at_least_zero(inner, n - 1)))


def by_residues(modulus: int, axis: int, context: Context, atom: Atom) -> Poly | None:
    """Each integer is `modulus * q + r` in one way. The index to split is one that stands bare in that axis."""
    inner, indices = context.fresh(atom.binds)
    body = opened(atom, indices)
    k = next((n.bare for a in body.atoms for at, n in subscripts(a) if at == axis and n.bare in indices), None)
    if k is None or modulus < 1:
        return None
    return total(context, indices, add([inner.substitute(body, {k: k.linear * modulus + r}) for r in range(modulus)]))


def _geometric(context: Context, atom: Atom) -> Poly | None:
    """If each term is r times the one before, the sum is (last * r - first) / (r - 1)."""
    inner, indices, ranges, body = within(context, atom)
    k, rows = indices[0], rows_of(ranges.atoms)
    ends = {row.coefficient(k): row.solve(k) for row in rows}
    low, high = ends.get(1), ends.get(-1)
    if (
        len(indices) > 1
        or len(rows) != 2
        or not low
        or not high
        or any(a.kind not in ("power", "exp") for a in body.atoms)
    ):
        return None
    inner = context.including(indices)
    ratio = inner.substitute(body, {k: k.linear + 1}) * power(inner, body, -1)
    if k in ratio.free or not context.generic(ratio - ONE):
        return None
    first, beyond = (inner.substitute(body, {k: end}) for end in (low, high + 1))
    return at_least_zero(context, high - low) * (beyond - first) * power(context, ratio - ONE, -1)


def _ending_at_zero(context: Context, atom: Atom) -> Poly | None:
    """A power of one matrix is a product over any range of the right length."""
    low, high, i, j = atom.indices
    if atom.bound[0] in atom.args[0].free:
        return None
    return matrices.chain(context, 1, low - high, integer(0), lambda *_: atom.args[0], i, j)


EXPANSIONS: dict[str, tuple[str, Expansion]] = {
    "functions": ("apply", _meaning),
    "addition formulas": ("apply", _addition_formula),
    "short sums": ("sum", _short_sum),
    "sums from 1": ("sum", _from_one),
    "geometric sums": ("sum", _geometric),
    "determinants": ("det", simpler_determinant),
    "inverses": ("inverse", simpler_inverse),
    "matrix powers": ("chain", _ending_at_zero),
    "products": ("chain", simpler_product),
}


def inverse_laws(context: Context, poly: Poly) -> Iterator[Law]:
    """They rewrite only monomials that hold the inverse, and where such a monomial counts, the inverse exists."""
    for matrix in {atom.args[0]: None for atom in poly.walk() if atom.kind == "inverse"}:
        if matrix.free <= poly.free:
            yield from (_inverse_law(context, matrix, on_the_left) for on_the_left in (True, False))


def _inverse_law(context: Context, matrix: Poly, on_the_left: bool) -> Law:
    array, names = matrices.only(matrix), variables(2)
    i, j, n = names[0].linear, names[1].linear, array.indices[0]
    rows = (i - 1, n - i, j - 1, n - j)

    def term(inner: Context, at: tuple[Linear, ...]) -> Poly:
        own, other = ((i, at[0]), (at[0], j)) if on_the_left else ((at[0], j), (i, at[0]))
        return matrices.entry_of(inner, array, own) * matrices.inverse(inner, matrix, *other)

    inner = context.under(rows)
    return Law(names, rows, matrices.over(inner, [n], term) - is_zero(inner, i - j), NULL)
