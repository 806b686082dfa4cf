"""Closing a goal by algebra alone: cases, common denominators, and comparing sums term by term."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bpproof.kernel.binders import is_bound, opened, renamed_atom, role
from bpproof.kernel.context import Context
from bpproof.kernel.gathering import centring
from bpproof.kernel.goals import Goal
from bpproof.kernel.guards import is_zero
from bpproof.kernel.polynomials import BRACKETS, GUARDS, Atom, Poly
from bpproof.model.integers import ONE, Unknown
from bpproof.prove.equations import settled

MOST_ANCHORS = 6
DEEPEST = 3


def algebra(goal: Goal, depth: int = DEEPEST) -> Goal:
    """Equal to the goal, and closed if it can be."""
    goal = _cancel_in_sums(settled(goal))
    if goal.closed:
        return goal
    guard = _case_of_maximum(goal) or next_guard(goal.poly)
    if guard:
        return goal.by_cases(guard, partial(algebra, depth=depth))
    if any(atom.kind == "base" for atom in goal.poly.atoms):
        result = goal.without_denominators(partial(algebra, depth=depth))
        if result.closed or any(atom.kind == "base" and e < 0 for m in goal.poly.terms for atom, e in m):
            return result
    return _term_by_term(goal, depth) if depth else goal


def next_guard(poly: Poly) -> Atom | None:
    """A guard to split on: brackets before signs, and one that holds no other guard."""
    if "branch" not in poly.tags:
        return None
    guards = [atom for atom in poly.walk() if atom.kind in GUARDS and not any(map(is_bound, atom.free))]
    return min(guards, key=lambda atom: (atom.kind not in BRACKETS, len(atom.tags)), default=None)


def _case_of_maximum(goal: Goal) -> Atom | None:
    """If a short maximum meets comparisons, the guard that its first term is the largest."""
    if "pos" not in goal.poly.tags:
        return None
    labels = (u for atom in goal.poly.walk() for n in atom.indices for u in n.unknowns() if u.kind == "label")
    for label in (u for u in labels if isinstance(u.name, tuple) and u.free <= goal.poly.free):
        low, high = label.indices[:2]
        for value in range((high - low).constant + 1) if not (high - low).terms and (high - low).constant < 4 else ():
            if guard := is_zero(goal.context, label.linear - low - value).atom:
                return guard
    return None


def opened_sums(context: Context, poly: Poly) -> Iterator[tuple[tuple[Unknown, ...], Poly]]:
    for atom in {atom: None for monomial in poly.terms for atom, e in monomial if atom.kind == "sum" and e >= 1}:
        indices = context.fresh(2 * atom.binds)[1][atom.binds :]
        yield indices, opened(atom, indices)


def as_anchor(context: Context, atom: Atom, indices: tuple[Unknown, ...]) -> tuple[Atom, int]:
    atom = context.including(indices).substitute(atom.poly, centring(atom, indices)).atom or atom
    own = sorted([index for index in indices if index in atom.free], key=lambda index: role(atom, index))
    return renamed_atom(atom, dict(zip(own, context.fresh(len(own))[1], strict=True))), len(own)


def _cancel_in_sums(goal: Goal) -> Goal:
    while "base" in goal.poly.tags:
        denominators = {
            as_anchor(goal.context, atom, indices): None
            for indices, body in opened_sums(goal.context, goal.poly)
            for monomial in body.terms
            for atom, e in monomial
            if atom.kind == "base" and e < 0 and not atom.free.isdisjoint(indices)
        }
        before = goal
        for base, count in sorted(denominators, key=lambda each: -len(each[0].tags)):
            goal = goal.under_sum(base, count, partial(Goal.divide, base=base))
        if goal is before:
            break
        goal = settled(goal)
    return goal


def _is_awkward(atom: Atom, indices: tuple[Unknown, ...]) -> bool:
    """Whether equal sums may look different because of this factor."""
    if atom.kind != "ge":
        return not atom.tags.isdisjoint(("branch", "base"))
    n = atom.indices[0]
    ends = [n.solve(index) for index in indices if index in n.free]
    end = ends[0] if len(ends) == 1 else None
    return not (end is ONE or (end and end.bare and end.bare.kind in ("size", "table")))


def anchors(context: Context, poly: Poly) -> list[tuple[Atom, int]]:
    """Atoms that tell the indices of the awkward factors apart from the others."""
    found: dict[tuple[Atom, int], None] = {}
    for indices, body in opened_sums(context, poly):
        leaves = [a for a in body.walk() if a.kind in ("entry", "slope", "whole") and not any(map(is_bound, a.free))]
        for monomial in body.terms:
            for atom, _ in monomial:
                own = atom.free.intersection(indices)
                if own and _is_awkward(atom, indices):
                    near = [leaf for leaf in leaves if not leaf.free.isdisjoint(own)]
                    near.sort(
                        key=lambda leaf: (
                            len(own ^ leaf.free.intersection(indices)),
                            leaf.tags.isdisjoint(atom.tags - {"entry"}),
                        )
                    )
                    found |= {as_anchor(context, leaf, indices): None for leaf in near[:2]}
    return list(found)[:MOST_ANCHORS]


def _term_by_term(goal: Goal, depth: int) -> Goal:
    while not goal.closed:
        for anchor, count in anchors(goal.context, goal.poly):
            result = goal.under_sum(anchor, count, partial(_case_by_case, depth=depth - 1))
            if _weight(result.poly) < _weight(goal.poly):
                goal = settled(result)
                break
        else:
            break
    return algebra(goal, 0) if goal.poly and any(atom.kind in (*GUARDS, "base") for atom in goal.poly.atoms) else goal


def _weight(poly: Poly) -> tuple[int, int]:
    return sum(atom.binds**2 for monomial in poly.terms for atom, _ in monomial), len(poly.terms)


def _case_by_case(goal: Goal, depth: int) -> Goal:
    """Split the range of a sum by its brackets, and drop each part on which its terms cancel."""
    guard = next((atom for atom in goal.poly.atoms if atom.kind in BRACKETS), None)
    if guard:
        return goal.by_cases(guard, partial(_case_by_case, depth=depth), all_or_nothing=False)
    return algebra(goal, depth)
