"""Identities of determinants, inverses and products, for a matrix whose structure shows in its entries."""

from __future__ import annotations

from fractions import Fraction
from itertools import combinations, permutations

from bpproof.kernel import matrices
from bpproof.kernel.binders import opened
from bpproof.kernel.context import POSITIVE, Context
from bpproof.kernel.factors import factored
from bpproof.kernel.guards import at_least_zero, brackets, is_zero
from bpproof.kernel.matrices import determinant, entry_of, inverse, only, scalar_product
from bpproof.kernel.polynomials import ONE, Atom, Poly, add, constant, multiply, product
from bpproof.kernel.powers import exp, integer_power, log, power
from bpproof.kernel.sums import regrouped, split
from bpproof.model import integers
from bpproof.model.integers import Linear, Unknown, integer

LARGEST_WRITTEN_OUT = 3


def _matrix(context: Context, n: Linear, body: Poly, i: Unknown, j: Unknown) -> Poly:
    """The n by n matrix with `body` at (i, j)."""
    return matrices.array(context.including([i, j]), (n, n), lambda c, at: c.substitute(body, {i: at[0], j: at[1]}))


def _as_product(context: Context, matrix: Atom) -> tuple[Poly, Poly] | None:
    """Two square matrices, neither of them the identity, whose product this is."""
    n, (inner, (i, j)) = matrix.indices[0], context.fresh(2)
    inner = inner.under([i.linear - 1, n - i.linear, j.linear - 1, n - j.linear])
    body = opened(matrix, (i, j))
    if len(body.terms) != 1:
        return None
    ((factors, c),) = body.terms.items()
    same = is_zero(inner, i.linear - j.linear)
    core, scales = split(factors, lambda atom: {i, j} <= atom.free)
    if core and Poly({core: 1}) != same and (scales or c != 1):
        columns, rows = split(scales, lambda atom: j in atom.free)
        pair = (
            (product(core + rows, c), Poly({columns: 1}) * same)
            if columns
            else (Poly({rows: c}) * same, Poly({core: 1}))
        )
        return _matrix(context, n, pair[0], i, j), _matrix(context, n, pair[1], i, j)
    if not body.atom or body.atom.kind != "sum":
        return None
    indices = inner.fresh(body.atom.binds)[1]
    (terms,) = opened(body.atom, indices).terms
    for k in indices:
        _, ranges, rest = regrouped(inner, indices, terms, (k,))
        if ranges == brackets(inner.including(indices), (k.linear - 1, n - k.linear)) and len(rest.terms) == 1:
            ((factors, c),) = rest.terms.items()
            right, left = split(factors, lambda atom: j in atom.free)
            if all(i not in atom.free for atom, _ in right):
                outer = context.including([*indices])
                return _matrix(outer, n, Poly({left: c}), i, k), _matrix(outer, n, Poly({right: 1}), k, j)
    return None


def _diagonal_of(context: Context, matrix: Atom) -> matrices.Factors | None:
    inner, (i, j) = context.fresh(2)
    same = is_zero(inner, i.linear - j.linear).atom
    if all((same, 1) in monomial for monomial in opened(matrix, (i, j)).terms):
        return lambda c, k: entry_of(c, matrix, (k, k))
    return None


def _inverted(context: Context, matrix: Atom) -> tuple[Atom, int] | None:
    """If the matrix is inv(A) or its transpose: A, and 1 or -1 to tell which."""
    indices = context.fresh(2)[1]
    atom, at = opened(matrix, indices).atom, tuple([index.linear for index in indices])
    if atom and atom.kind == "inverse" and atom.args[0].free.isdisjoint(indices) and atom.indices in (at, at[::-1]):
        return (
            (only(atom.args[0]), 1 if atom.indices == at else -1)
            if only(atom.args[0]).indices == matrix.indices
            else None
        )
    return None


def _leibniz(context: Context, matrix: Atom, rows: list[int], columns: list[int]) -> Poly:
    terms = []
    for order in permutations(columns):
        sign = (-1) ** sum(a > b for a, b in combinations(order, 2))
        entries = [entry_of(context, matrix, (integer(r), integer(c))) for r, c in zip(rows, order, strict=True)]
        terms.append(multiply(entries).scaled(sign))
    return add(terms)


def _all_indices(matrix: Atom) -> list[int] | None:
    n = matrix.indices[0]
    return None if n.terms or n.constant > LARGEST_WRITTEN_OUT else list(range(1, n.constant + 1))


def simpler_determinant(context: Context, atom: Atom) -> Poly | None:
    matrix = only(atom.args[0])
    if diagonal := _diagonal_of(context, matrix):
        return scalar_product(context, integers.ONE, matrix.indices[0], diagonal)
    if found := _inverted(context, matrix):
        return power(context, determinant(context, found[0].poly), -1)
    if pair := _as_product(context, matrix):
        return determinant(context, pair[0]) * determinant(context, pair[1])
    every = _all_indices(matrix)
    return None if every is None else _leibniz(context, matrix, every, every)


def simpler_inverse(context: Context, atom: Atom) -> Poly | None:
    """The matrix is invertible, so its square factors are too."""
    matrix, (i, j) = only(atom.args[0]), atom.indices
    if diagonal := _diagonal_of(context, matrix):
        return is_zero(context, i - j) * power(context, diagonal(context, i), -1)
    if found := _inverted(context, matrix):
        return entry_of(context, found[0], (i, j)[:: found[1]])
    if pair := _as_product(context, matrix):
        return matrices.over(
            context, matrix.indices[:1], lambda c, k: inverse(c, pair[1], i, k[0]) * inverse(c, pair[0], k[0], j)
        )
    every = _all_indices(matrix)
    if every is None:
        is_symmetric = matrices.transposed(context, matrix) is matrix
        return (atom.poly + inverse(context, matrix.poly, j, i)).scaled(Fraction(1, 2)) if is_symmetric else None
    cofactors = [
        is_zero(context, i - r) * is_zero(context, j - c)
        * _leibniz(context, matrix, [k for k in every if k != c], [k for k in every if k != r]).scaled((-1) ** (r + c))
        for r in every for c in every
    ]  # fmt: skip
    return add(cofactors) * power(context, _leibniz(context, matrix, every, every), -1)


def simpler_product(context: Context, atom: Atom) -> Poly | None:
    """A product of scalars, factor by factor: a constant gives a power, and a positive factor a sum of logarithms."""
    low, high = atom.indices[:2]
    inner, (k,) = context.fresh(1)
    inner = inner.under((k.linear - low, high - k.linear))
    matrix = only(opened(atom, (k,)))
    if any(n is not integers.ONE for n in (*matrix.indices, *atom.indices[2:])):
        return None
    body = entry_of(inner, matrix, (integers.ONE,) * 2)
    if not body:
        return at_least_zero(context, low - high - 1)
    c, factors = factored(body)
    parts = [constant(c), *[power(inner, f, e) if e.denominator != 1 else f for f, e in factors]]
    exponents = [1, *[1 if e.denominator != 1 else e for _, e in factors]]
    products = [_product_of(context, inner, k, low, high, part) for part in parts]
    return multiply([power(context, each, e) for each, e in zip(products, exponents, strict=True)])


def _product_of(context: Context, inner: Context, k: Unknown, low: Linear, high: Linear, factor: Poly) -> Poly:
    def at(deeper: Context, index: Linear) -> Poly:
        return deeper.substitute(factor, {k: index})

    outer = context.including([k])
    if factor == ONE:
        return ONE
    if k not in factor.free and not context.partial(factor) and context.generic(factor):
        count = high - low + 1
        return at_least_zero(context, count) * integer_power(context, factor, count) + at_least_zero(
            context, -count - 1
        )
    if inner.signs(factor) == POSITIVE:
        return exp(context, matrices.summed(outer, [low], [high], lambda c, index: log(c, at(c, index[0]))))
    return scalar_product(outer, low, high, at)
