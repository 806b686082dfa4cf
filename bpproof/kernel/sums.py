"""Sums in normal form.

A sum runs over all integers, and brackets among its factors give the range. So a `kron` is removed by
substitution, and a change of index needs no care for the ends. A closed sum has one monomial for its body, is
connected through its indices, and holds no sum with a positive exponent that depends on them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import permutations
from math import comb

from bpproof.kernel.binders import closed, in_canonical_order, opened, subscripts
from bpproof.kernel.context import Context, remembered
from bpproof.kernel.guards import at_least_zero, brackets, meaning, rows_of, whole
from bpproof.kernel.polynomials import (
    BRACKETS,
    GUARDS,
    ONE,
    ZERO,
    Atom,
    Factor,
    Monomial,
    Poly,
    Unsupported,
    add,
    multiply,
    product,
    spend,
)
from bpproof.model.facts import negation
from bpproof.model.integers import Linear, Unknown

Indices = tuple[Unknown, ...]
ROUNDS = 16


def total(context: Context, indices: Indices, body: Poly, anchored: bool = False, rounds: int = ROUNDS) -> Poly:
    """The sum of `body` over all integer values of the indices, of which the context says nothing.

    `anchored` and `rounds` only keep the search for a tidier form from going round in circles.
    """
    if not indices:
        return body
    parts = []
    for monomial, c in body.terms.items():
        outside = [
            (a, e) for a, e in monomial
            if a.kind not in GUARDS and a.free.isdisjoint(indices) and not context.theory.partial(a, e)
        ]  # fmt: skip
        inside = tuple([factor for factor in monomial if factor not in outside]) if outside else monomial
        result = _total(context, indices, inside, anchored, rounds)
        parts.append(result * Poly({tuple(outside): c}) if outside else result.scaled(c))
    return add(parts)


def within(context: Context, atom: Atom) -> tuple[Context, Indices, Poly, Poly]:
    """Open a sum: the context under its brackets, its indices, the brackets, and the rest of its body."""
    inner, indices = context.fresh(atom.binds)
    ((monomial, c),) = opened(atom, indices).terms.items()
    ranges, rest = split(monomial, lambda atom: atom.kind in BRACKETS)
    return inner.under(rows_of(a for a, _ in ranges)), indices, Poly({ranges: 1}), Poly({rest: c})


def split(monomial: Monomial, chosen: Callable[[Atom], bool]) -> tuple[Monomial, Monomial]:
    return tuple([f for f in monomial if chosen(f[0])]), tuple([f for f in monomial if not chosen(f[0])])


def regrouped(context: Context, indices: Indices, body: Monomial, kept: Indices) -> tuple[Context, Poly, Poly]:
    """Sum over all but the kept indices: the context for the result, the brackets on the kept alone, the result."""
    others = tuple([i for i in indices if i not in kept])
    ranges, rest = split(body, lambda atom: atom.kind in BRACKETS and atom.free.isdisjoint(others))
    inner = context.including(indices).under(rows_of(a for a, _ in ranges))
    return inner, Poly({ranges: 1}), total(inner, others, Poly({rest: 1}))


@remembered
def _total(context: Context, indices: Indices, body: Monomial, anchored: bool, rounds: int) -> Poly:
    spend(len(body))
    inner = context.including(indices)
    for atom, e in body:
        if atom.kind == "sum" and e >= 1 and not atom.free.isdisjoint(indices):
            more = inner.fresh(atom.binds)[1]
            return total(context, indices + more, product([*body, (atom, -1)]) * opened(atom, more))
    ranges, rest = split(body, lambda atom: atom.kind in BRACKETS)
    region = _region(inner, indices, ranges)
    if region is None:
        return ZERO
    if isinstance(region, dict):
        return total(context, tuple([i for i in indices if i not in region]), inner.substitute(Poly({body: 1}), region))
    for n in (*(atom.indices[0] for atom, _ in body if atom.kind in (*BRACKETS, "whole")), *_subscripts(rest)):
        for unknown in n.unknowns():
            if unknown.kind == "floor" and not unknown.free.isdisjoint(indices):
                return _without_floor(context, indices, body, unknown)
    if not anchored and (shift := _anchors(indices, rest)):
        return total(context, indices, inner.substitute(Poly({body: 1}), shift), anchored=True)
    simpler = _under_guards(inner, region, rest) if rounds else None
    if simpler is not None:
        return total(context, indices, Poly({region: 1}) * simpler, anchored, rounds - 1)
    for step in (_counted, _cancelled):
        result = step(context, indices, region, rest)
        if result is not None:
            return result
    return _separated(context, indices, region, rest)


def _subscripts(factors: Monomial) -> Iterator[Linear]:
    return (n for atom, _ in factors for _, n in subscripts(atom))


@remembered
def _region(context: Context, indices: Indices, ranges: Monomial) -> Monomial | dict[Unknown, Linear] | None:
    """None if the range is empty; else the one value that some index can take; else the brackets that are needed."""
    atoms = [atom for atom, _ in ranges]
    rows = rows_of(atoms)
    for atom in atoms:
        if atom.kind == "eq" and (value := _solved(indices, atom.indices[0])):
            return value
    if _is_a_wide_box(context, indices, rows):
        return ranges
    if context.facts.excludes(rows):
        return None
    for row in rows:
        if (value := _solved(indices, row)) and context.facts.excludes([*rows, row - 1]):
            return value
    if value := _block(context, indices, rows):
        return value
    rough = [_without_labels(context, indices, row) for row in rows]
    for row, index in ((row, index) for row in rough for index in indices):
        c = -row.coefficient(index)
        upper = row + index.linear * c
        # a <= c * index <= b, with room for at most one multiple of c
        narrow = (gap for other in rough if not (gap := row + other).terms and gap.constant < c)
        if c > 1 and upper.free.isdisjoint(indices) and any(narrow):
            return {index: upper // c}
    for atom in list(atoms):
        if atom.kind == "ge" and context.facts.excludes(
            [*rows_of(a for a in atoms if a is not atom), negation(atom.indices[0])]
        ):
            atoms.remove(atom)
    return tuple([(atom, 1) for atom in atoms])


def _block(context: Context, indices: Indices, rows: list[Linear]) -> dict[Unknown, Linear] | None:
    """If `index * size` is confined to `size` consecutive integers, then any value that fits is the only one."""
    products = [u for row in rows for u, _ in row.terms if u.kind == "product" and len(u.indices) == 2]
    for index, size in ((k.bare, n) for u in products for k, n in permutations(u.indices) if k.bare in indices):
        if index is None or size.free or not context.facts.entails(size - 1):
            continue
        lower = (row for row in rows if (row - index.linear * size).free.isdisjoint(indices))
        for row in (row for row in lower if size - 1 - row in rows):
            guesses = [k + c for u in products for k in u.indices if k.free.isdisjoint(indices) for c in (0, 1, -1)]
            for value in guesses:
                offset = row.substitute({index: value})
                if context.facts.entails(offset) and context.facts.entails(size - 1 - offset):
                    return {index: value}
    return None


def _without_labels(context: Context, indices: Indices, row: Linear) -> Linear:
    """A weaker row, in which each label that depends on the indices is at the end of its range that favours the row."""
    labels = [(u, c) for u, c in row.terms if u.kind == "label" and not u.free.isdisjoint(indices)]
    usable = [(u, c) for u, c in labels if context.facts.entails(u.indices[1] - u.indices[0])]
    return sum([(u.indices[c > 0] - u.linear) * c for u, c in usable], row)


def _is_a_wide_box(context: Context, indices: Indices, rows: list[Linear]) -> bool:
    """The usual case, in which there is nothing to do: each index has two ends of its own, with room between."""
    if len(rows) != 2 * len(indices):
        return False
    for index in indices:
        ends = [row for row in rows if index in row.free]
        if len(ends) != 2 or abs(ends[0].coefficient(index)) != 1:
            return False
        width = ends[0] + ends[1]
        if not width.free.isdisjoint(indices) or context.facts.entails(-width):
            return False
    return True


def _solved(indices: Indices, n: Linear) -> dict[Unknown, Linear] | None:
    return next(({i: value} for i in reversed(indices) if (value := n.solve(i)) is not None), None)


def _without_floor(context: Context, indices: Indices, body: Monomial, quotient: Unknown) -> Poly:
    """`e // c` is the one q with `0 <= e - c * q < c`, so sum over q too."""
    inner, (q,) = context.including(indices).fresh(1)
    remainder = quotient.indices[0] - q.linear * quotient.name
    pinned = brackets(inner, (remainder, -remainder + (quotient.name - 1)))
    return total(context, (*indices, q), pinned * inner.substitute(Poly({body: 1}), {quotient: q.linear}))


def _anchors(indices: Indices, factors: Monomial) -> dict[Unknown, Linear]:
    """A change of indices, one to one on the integers, that leaves the first subscripts that it can as bare indices."""
    found = [(axis, n) for atom, _ in factors for axis, n in subscripts(atom) if not n.free.isdisjoint(indices)]
    if all(n.bare for _, n in found):
        return {}
    values = {index: index.linear for index in indices}
    loose = list(indices)
    for _, written in sorted(
        found, key=lambda each: (_is_strided(each[1]), each[0], len(each[1].terms), each[1].constant)
    ):
        n = written.substitute(values)
        for index in loose:
            c = n.coefficient(index)
            if c > 1 and len(n.terms) == 1:  # it cannot be bare, but its offset can lie in 0..c-1
                step = {index: index.linear - n.constant // c}
            elif (root := n.solve(index)) is not None:
                step = {index: root + index.linear * c}
            else:
                continue
            values = {i: value.substitute(step) for i, value in values.items()}
            loose.remove(index)
            break
    return {index: value for index, value in values.items() if value is not index.linear}


def _is_strided(n: Linear) -> bool:
    return all(abs(c) > 1 for _, c in n.terms)


def _under_guards(context: Context, ranges: Monomial, factors: Monomial) -> Poly | None:
    """The factors, if one of them is simpler where the brackets and the other guards hold."""
    atoms = [atom for atom, _ in factors]
    equalities = any(atom.kind == "eq" for atom, _ in ranges)
    context = context.under(rows_of(atom for atom, _ in ranges))
    for factor in factors:
        atom, alone = factor[0], Poly({(factor,): 1})
        if equalities or "branch" in atom.tags:
            names = {tag for tag in atom.tags if tag[0] == "$"}
            # A partial factor may lean only on protective guards, since its new form is defined only where they hold.
            usable = [g for g in atoms if g.kind in GUARDS and (g.protects or not context.partial(alone))]
            others = [meaning(g) for g in usable if g is not atom and not names.isdisjoint(g.tags)]
            new = (context.tight if equalities else context).in_case(others).renewed(alone)
            # A protective guard stays even if others imply it, since they may be rewritten as differences.
            if new != alone and not (atom.protects and others and new):
                return new * Poly({tuple([other for other in factors if other is not factor]): 1})
    return None


def _counted(context: Context, indices: Indices, ranges: Monomial, factors: Monomial) -> Poly | None:
    """Sum out an index on which only the range, and perhaps a power of the index itself, depends."""
    inner = context.including(indices)
    for index in indices:
        uses, rest = split(factors, partial(_mentions, index))
        p = dict(uses).get(Atom("whole", None, (index.linear,)), 0)
        if len(uses) > (p != 0) or p < 0 or p.denominator != 1:
            continue
        own, others = split(ranges, partial(_mentions, index))
        ends = [(atom.indices[0].coefficient(index), atom.indices[0].solve(index)) for atom, _ in own]
        if any(end is None for _, end in ends):
            continue
        lows, highs = ([end for c, end in ends if c == sign and end is not None] for sign in (1, -1))
        if not lows or not highs:
            raise Unsupported("a sum with no end")
        # The range runs from the first of the largest lower ends to the first of the smallest upper ends.
        pieces = [
            multiply([
                *[at_least_zero(inner, low - other - (k < i)) for k, other in enumerate(lows)],
                *[at_least_zero(inner, other - high - (k < j)) for k, other in enumerate(highs)],
                at_least_zero(inner, high - low), _power_sum(whole(high), int(p)) - _power_sum(whole(low - 1), int(p)),
            ])
            for i, low in enumerate(lows) for j, high in enumerate(highs)
        ]  # fmt: skip
        return total(context, tuple([i for i in indices if i is not index]), add(pieces) * product([*others, *rest]))
    return None


def _mentions(index: Unknown, atom: Atom) -> bool:
    return index in atom.free


def _power_sum(n: Poly, p: int) -> Poly:
    """1^p + ... + n^p, by Pascal's identity."""
    sums: list[Poly] = []
    for q in range(p + 1):
        lower = add([sums[k].scaled(comb(q + 1, k)) for k in range(q)])
        sums.append(((n + ONE) ** (q + 1) - ONE - lower).scaled(Fraction(1, q + 1)))
    return sums[-1]


def _cancelled(context: Context, indices: Indices, ranges: Monomial, factors: Monomial) -> Poly | None:
    """If summing first over the indices that a denominator does not mention gives that denominator, cancel it."""
    for atom, e in factors:
        kept = tuple([i for i in indices if i in atom.free])
        if atom.kind != "sum" or e >= 0 or not 0 < len(kept) <= len(indices) - atom.binds:
            continue
        others = [i for i in indices if i not in kept]
        available = frozenset().union(*[a.tags for a, k in factors if a is not atom and not a.free.isdisjoint(others)])
        if atom.tags - {"sum", "branch", *BRACKETS} <= available:
            _, outer, result = regrouped(context, indices, (*ranges, *factors), kept)
            if all(dict(monomial).get(atom, 0) > e for monomial in result.terms):
                return total(context, kept, outer * result)
    return None


def _separated(context: Context, indices: Indices, ranges: Monomial, factors: Monomial) -> Poly:
    """The product of the sum's connected parts.

    A partial factor is known to be defined only if the whole sum has a term. So it leaves only with a guard that says
    so, and if there is no such guard to be had, the sum stays in one piece.
    """
    inside, outside = split((*ranges, *factors), lambda atom: not atom.free.isdisjoint(indices))
    parts = _components(indices, inside)
    guard = ONE
    if any(context.theory.partial(*factor) for factor in factors) and (len(parts) > 1 or outside):
        rows = None if any(a.protects and a.kind != "ge" for a, _ in inside) else shadow(indices, rows_of(dict(ranges)))
        if rows is None:
            outside, more = split(outside, lambda atom: atom.kind in BRACKETS)
            parts = [(list(indices), [*inside, *more])]
        elif any(context.theory.partial(*factor) for factor in (factors if len(parts) > 1 else outside)):
            guard = brackets(context, rows)
    sums = []
    for own, body in parts:
        ((monomial, _),) = product(body).terms.items()
        sums.append((closed("sum", None, (), in_canonical_order(own, monomial), Poly({monomial: 1})), 1))
    return guard * product([*sums, *outside])


def _components(indices: Indices, factors: Sequence[Factor]) -> list[tuple[list[Unknown], list[Factor]]]:
    parts: list[tuple[list[Unknown], list[Factor]]] = [([index], []) for index in indices]
    for factor in factors:
        joined = [part for part in parts if not factor[0].free.isdisjoint(part[0])]
        parts = [part for part in parts if factor[0].free.isdisjoint(part[0])]
        parts.append(([i for own, _ in joined for i in own], [*(f for _, body in joined for f in body), factor]))
    return parts


def shadow(indices: Iterable[Unknown], ranges: Iterable[Linear]) -> list[Linear] | None:
    """Rows that hold exactly where the range is not empty. Elimination is exact while the coefficients are 1 or -1."""
    rows, left = list(ranges), list(indices)
    while left:
        index = next((i for i in left if all(i not in n.free or n.solve(i) is not None for n in rows)), None)
        if index is None:
            return None
        left.remove(index)
        pairs = [a + b for a in rows if a.coefficient(index) > 0 for b in rows if b.coefficient(index) < 0]
        rows = list(dict.fromkeys([*[n for n in rows if index not in n.free], *pairs]))
    return rows
