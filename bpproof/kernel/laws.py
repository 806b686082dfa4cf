"""Instances of a law. Matching only proposes values; an instance is sound because its rows are entailed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from itertools import combinations, islice
from typing import Literal

from bpproof.kernel.binders import is_bound, opened, renamed
from bpproof.kernel.context import Context, Law, Signs, variables
from bpproof.kernel.guards import given, rows_of
from bpproof.kernel.polynomials import BRACKETS, Atom, Monomial, Poly, Rational, Unsupported, spend
from bpproof.kernel.powers import power
from bpproof.kernel.sums import regrouped, split, total
from bpproof.model.integers import Linear, Unknown

MOST_MATCHES = 24
Values = dict[Unknown, Linear]


def generalised(indices: Sequence[Unknown], rows: Iterable[Linear], poly: Poly, signs: Signs) -> Law:
    names = dict(zip(indices, variables(len(indices)), strict=True))
    values = {old: new.linear for old, new in names.items()}
    return Law(tuple(names.values()), tuple([row.substitute(values) for row in rows]), renamed(poly, names), signs)


def _leaves(poly: Poly) -> list[Atom]:
    return [atom for atom in poly.walk() if atom.indices and atom.kind in ("entry", "place", "inverse", "chain")]


def matches(context: Context, law: Law, pattern: Poly, target: Poly) -> Iterator[Values]:
    """Values for the law's variables, inside its range, that make subscripts in `pattern` equal some in `target`."""
    found = _solutions(frozenset(law.variables), _leaves(pattern), _leaves(target), {})
    for values in {frozenset(values.items()): values for values in islice(found, MOST_MATCHES)}.values():
        if all(context.facts.entails(row.substitute(values)) for row in law.rows):
            yield values


def _solutions(
    wanted: frozenset[Unknown], patterns: list[Atom], targets: list[Atom], values: Values
) -> Iterator[Values]:
    if wanted == values.keys():
        yield values
        return
    for position, pattern in enumerate(patterns):
        for target in targets:
            if (pattern.kind, pattern.name, len(pattern.indices)) == (target.kind, target.name, len(target.indices)):
                spend(1)
                more = _unified(wanted, pattern, target, dict(values))
                if len(more) > len(values):
                    yield from _solutions(wanted, patterns[position + 1 :], targets, more)


def _unified(wanted: frozenset[Unknown], pattern: Atom, target: Atom, values: Values) -> Values:
    for mine, theirs in zip(pattern.indices, target.indices, strict=True):
        gap = mine.substitute(values) - theirs
        unknown = list(gap.free & wanted)
        if len(unknown) == 1 and not any(map(is_bound, gap.free)) and (value := gap.solve(unknown[0])) is not None:
            values[unknown[0]] = value
    return values


def instance(context: Context, poly: Poly, values: Mapping[Unknown, Linear]) -> Poly:
    poly = context.substitute(poly, values)
    return context.renewed(poly) if context.facts.solved or not poly.tags.isdisjoint(BRACKETS) else poly


@dataclass(frozen=True, eq=False)
class Equation:
    """A law that says `poly = 0`, and why it holds.

    It holds only where the `unsure` quantities are defined.
    """

    law: Law
    source: Literal["assumption", "lemma", "induction", "inverse", "case"]
    name: str = ""
    unsure: frozenset[str] = frozenset()

    def applied(self, context: Context, poly: Poly, monomial: Monomial, head: Atom, share: Rational = 1) -> Poly:
        """Solve for `head` in that monomial of the law, and put the solution for each instance of it in `poly`.

        With `share` below 1 only that part is replaced: half of it turns `A[i,j]` into the mean of it and `A[j,i]`.
        """
        degree, law = dict(monomial)[head], self.law
        ranges, others = split(monomial, lambda atom: atom.kind == "ge")  # solve only where these brackets hold
        cofactor = Poly({tuple([f for f in others if f[0] is not head]): law.poly.terms[monomial]})
        if degree < 1 or degree.denominator != 1 or context.partial(cofactor) or 0 in context.signs(cofactor):
            raise Unsupported("the equation cannot be solved for that factor")
        law = replace(law, rows=(*law.rows, *rows_of(dict(ranges))))
        known = reduce(lambda poly, guard: given(poly, guard, True), dict(ranges), law.poly)
        solution = head.poly ** int(degree) - (known * power(context, cofactor, -1)).scaled(Fraction(share))
        names = {tag for tag in head.tags if tag[0] in "$@"}

        def direct(inner: Context, atom: Atom, e: Rational) -> Poly | None:
            if (atom.kind, atom.name) == (head.kind, head.name) and (
                degree == 1 or (e.denominator == 1 and e >= degree)
            ):
                for values in matches(inner, law, head.poly, atom.poly):
                    if instance(inner, head.poly, values).atom is atom:
                        times, left = (e, 0) if degree == 1 else divmod(e, degree)
                        return power(inner, instance(inner, solution, values), times) * atom.poly ** int(left)
            return None

        def rule(inner: Context, atom: Atom, e: Rational) -> Poly | None:
            result = direct(inner, atom, e)
            if result is None and atom.kind == head.kind == "sum" and atom.binds > head.binds:
                return _in_larger_sum(inner, atom, e)
            return result

        def _in_larger_sum(inner: Context, atom: Atom, e: Rational) -> Poly | None:
            indices = inner.fresh(atom.binds)[1]
            (body,) = opened(atom, indices).terms
            most = min(len(self.law.variables), atom.binds - head.binds)
            for kept in (each for count in range(most, 0, -1) for each in combinations(indices, count)):
                deeper, ranges, parts = regrouped(inner, indices, body, kept)
                new = deeper.theory.rewrite(
                    deeper, parts, {a for a in parts.atoms if names <= a.tags}.__contains__, direct
                )
                if new != parts:
                    return power(inner, total(inner, kept, ranges * new), e)
            return None

        return context.theory.rewrite(context, poly, lambda atom: head.kind in atom.tags and names <= atom.tags, rule)
