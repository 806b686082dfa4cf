"""Whole tensors as atoms: arrays, inverses, determinants and products."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bpproof.kernel.binders import closed, opened, role, subscripts
from bpproof.kernel.context import Context
from bpproof.kernel.guards import at_least_zero, brackets, is_zero
from bpproof.kernel.polynomials import ZERO, Atom, Poly, Unsupported
from bpproof.kernel.sums import total
from bpproof.model.integers import ONE, Linear
from bpproof.model.integers import ZERO as ZERO_INDEX

Entries = Callable[[Context, tuple[Linear, ...]], Poly]
"""A formula at given indices, in a context that knows their ranges."""


def _ranges(indices: Sequence[Linear], shape: Sequence[Linear]) -> list[Linear]:
    return [row for i, size in zip(indices, shape, strict=True) for row in (i - 1, size - i)]


def array(context: Context, shape: Sequence[Linear], entries: Entries) -> Poly:
    inner, indices = context.fresh(len(shape))
    at, shape = tuple([i.linear for i in indices]), tuple(map(context.facts.reduce, shape))
    return closed("array", None, shape, indices, entries(inner.under(_ranges(at, shape)), at)).poly


def summed(context: Context, lows: Sequence[Linear], highs: Sequence[Linear], entries: Entries) -> Poly:
    """The sum over a box."""
    inner, indices = context.fresh(len(lows))
    at = tuple([i.linear for i in indices])
    rows = [row for i, low, high in zip(at, lows, highs, strict=True) for row in (i - low, high - i)]
    guard = brackets(inner, rows)
    return total(context, indices, guard * entries(inner.under(rows), at)) if guard else ZERO


def over(context: Context, shape: Sequence[Linear], entries: Entries) -> Poly:
    """The sum over all entries of a shape."""
    return summed(context, [ONE] * len(shape), shape, entries)


def only(poly: Poly) -> Atom:
    if poly.atom is None:
        raise Unsupported(f"{poly} is not one atom")
    return poly.atom


def entry_of(context: Context, binder: Atom, at: Sequence[Linear]) -> Poly:
    """The body of an array or a product, at indices that lie in its range."""
    inner, indices = context.fresh(binder.binds)
    return inner.substitute(opened(binder, indices), dict(zip(indices, at, strict=True)))


def transposed(context: Context, matrix: Atom) -> Atom:
    return only(array(context, matrix.indices, lambda inner, at: entry_of(inner, matrix, at[::-1])))


def _upright(context: Context, matrix: Poly) -> tuple[Poly, bool]:
    """The matrix or its transpose, the same for both, and whether it was transposed."""
    given = only(matrix)
    other = transposed(context, given)
    return (other.poly, True) if (role(other), other.key) < (role(given), given.key) else (matrix, False)


def inverse(context: Context, matrix: Poly, i: Linear, j: Linear) -> Poly:
    matrix, turned = _upright(context, matrix)
    return Atom("inverse", None, (j, i) if turned else (i, j), (matrix,)).poly


def determinant(context: Context, matrix: Poly) -> Poly:
    return Atom("det", None, (), (_upright(context, matrix)[0],)).poly


def adjugate(context: Context, matrix: Poly, i: Linear, j: Linear) -> Poly:
    """It exists for every matrix, and is `det * inv` for one that is almost never singular."""
    det = determinant(context, matrix)
    if 0 not in context.signs(det) or context.generic(det):
        return det * inverse(context, matrix, i, j)
    return Atom("adjugate", None, (i, j), (matrix,)).poly


Factors = Callable[[Context, Linear], Poly]
"""The array that stands at one place in a product."""


def chain(context: Context, direction: int, low: Linear, high: Linear, factor: Factors, i: Linear, j: Linear) -> Poly:
    """Entry (i, j) of the product of the factors, from low to high, or from high to low if `direction` is -1."""
    low, high = context.facts.reduce(low), context.facts.reduce(high)
    if context.facts.entails(low - high - 1):
        return is_zero(context, i - j)
    if context.facts.entails(low - high):
        rows = (high - low,)
        matrix = only(factor(context.under(rows), low))
        empty = at_least_zero(context, low - high - 1) * is_zero(context, i - j)
        return brackets(context, rows) * entry_of(context.under(rows), matrix, (i, j)) + empty
    inner, (k,) = context.fresh(1)
    body = factor(inner.under((k.linear - low, high - k.linear)), k.linear)
    anchors = sorted((axis, n.constant, n.key, n) for axis, n in subscripts(only(body)) if n.solve(k) is not None)
    if anchors and (n := anchors[0][-1]) is not k.linear:  # run over that subscript instead, as sums do
        sign = n.coefficient(k)
        low, high = [n.substitute({k: end}) for end in (low, high)][::sign]
        old = (k.linear - n + k.linear * sign) * sign
        body, direction = inner.under((k.linear - low, high - k.linear)).substitute(body, {k: old}), direction * sign
    if k not in body.free and high is not ZERO_INDEX:  # a power of one matrix; a search may also end it at 0
        low, high, direction = ONE, high - low + 1, 1
    return closed("chain", direction, (low, high, i, j), (k,), body).poly


def scalar_product(context: Context, low: Linear, high: Linear, factor: Factors) -> Poly:
    """Scalars are 1 by 1 matrices."""
    return chain(context, 1, low, high, lambda c, k: array(c, (ONE, ONE), lambda inner, _: factor(inner, k)), ONE, ONE)


def part_of_chain(context: Context, atom: Atom, low: Linear, high: Linear, i: Linear, j: Linear) -> Poly:
    """The product of the same factors over part of the range."""
    return chain(context, atom.name, low, high, lambda inner, k: entry_of(inner, atom, (k,)), i, j)


def around(context: Context, atom: Atom, k: Linear, middle: Callable[[Context, Poly], Poly]) -> Poly:
    """The chain, with `middle` applied to each entry of factor k, which lies in its range."""
    low, high, i, j = atom.indices
    before, after = [(low, k - 1), (k + 1, high)][:: atom.name]
    matrix = only(entry_of(context, atom, (k,)))

    def term(inner: Context, at: tuple[Linear, ...]) -> Poly:
        sides = part_of_chain(inner, atom, *before, i, at[0]) * part_of_chain(inner, atom, *after, at[1], j)
        return sides * middle(inner, entry_of(inner, matrix, at))

    return over(context, matrix.indices, term)


def split_at(context: Context, atom: Atom, k: Linear) -> Poly | None:
    """The chain with factor k written out, if k is surely in its range."""
    inside = context.facts.entails(k - atom.indices[0]) and context.facts.entails(atom.indices[1] - k)
    return around(context, atom, k, lambda _, entry: entry) if inside else None
