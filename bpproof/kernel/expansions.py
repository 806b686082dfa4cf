"""Atoms written out in other terms. These make forms larger, so a search asks for them last."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from bpproof.kernel import matrices
from bpproof.kernel.binders import opened
from bpproof.kernel.context import NULL, Context, Law, variables
from bpproof.kernel.guards import is_zero, rows_of
from bpproof.kernel.lowering import column
from bpproof.kernel.polynomials import ONE, Atom, Poly, Rational, add
from bpproof.kernel.powers import apply, power
from bpproof.kernel.sums import total
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear

LONGEST_SUM, LARGEST_MULTIPLE = 16, 6


def _meaning(context: Context, atom: Atom, e: Rational) -> Poly | None:
    formula = FUNCTIONS[atom.name].meaning
    return None if formula is None else power(context, column(context, formula, atom.args[0]), e)


def _trigonometry(context: Context, atom: Atom, e: Rational) -> Poly | None:
    """The addition formulas, and sin^2 = 1 - cos^2."""
    if atom.name not in ("sin", "cos"):
        return None
    angle = atom.args[0]
    monomial, c = angle.frozen[0]
    is_multiple = c.denominator == 1 and 1 < abs(c) <= LARGEST_MULTIPLE
    if len(angle.terms) > 1 or is_multiple:
        a = Poly({monomial: c if len(angle.terms) > 1 else c // abs(c)})
        (sin_a, cos_a), (sin_b, cos_b) = ([apply(context, f, x) for f in ("sin", "cos")] for x in (a, angle - a))
        return power(context, sin_a * cos_b + cos_a * sin_b if atom.name == "sin" else cos_a * cos_b - sin_a * sin_b, e)
    if atom.name == "sin" and e.denominator == 1 and e >= 2:
        return (ONE - apply(context, "cos", angle) ** 2) ** int(e // 2) * atom.poly ** int(e % 2)
    return None


def _short_sum(context: Context, atom: Atom, e: Rational) -> Poly | None:
    """If two brackets leave `n` only the values 0..width, then 1 is the sum of the guards that `n` is each of them."""
    inner, indices = context.fresh(atom.binds)
    body = opened(atom, indices)
    rows = [n for n in rows_of(body.atoms) if any(n.solve(index) is not None for index in indices)]
    for n, gap in ((n, n + other) for n in rows for other in rows):
        if not gap.terms and gap.constant < LONGEST_SUM:
            return power(
                context,
                total(context, indices, body * add([is_zero(inner, n - v) for v in range(gap.constant + 1)])),
                e,
            )
    return None


def _peel(at_high_end: bool, context: Context, atom: Atom, e: Rational) -> Poly | None:
    return power(context, matrices.peeled(context, atom, at_high_end), e)


EXPANSIONS: dict[str, tuple[str, Callable[[Context, Atom, Rational], Poly | None]]] = {
    "functions": ("apply", _meaning),
    "trigonometry": ("apply", _trigonometry),
    "short sums": ("sum", _short_sum),
    "lowest factor": ("chain", partial(_peel, False)),
    "highest factor": ("chain", partial(_peel, True)),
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
