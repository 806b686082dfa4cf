"""Which way round to use an equation."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from bpproof.kernel.binders import role
from bpproof.kernel.definitions import ends
from bpproof.kernel.goals import Goal
from bpproof.kernel.laws import Equation
from bpproof.kernel.polynomials import Atom, Monomial, Poly, Rational, Unsupported
from bpproof.model.order import Order

ROUNDS = 6


class Head(NamedTuple):
    monomial: Monomial
    atom: Atom
    share: Rational


def is_lemma(equation: Equation) -> bool:
    return equation.source == "lemma"


@lru_cache(maxsize=4096)
def head_of(equation: Equation, order: Order) -> Head | None:
    """The factor to solve for: the one that would otherwise be unfolded first."""
    poly = equation.law.poly
    inductive = equation.source == "induction"
    slopes = [atom for atom in poly.walk() if atom.kind == "slope"] if inductive else []
    subjects = set(order.upstream(ends(atom)[0].name for atom in slopes))
    candidates = []
    for monomial in poly.terms:
        main = [(atom, e) for atom, e in monomial if atom.kind not in ("whole", "pi", "prime", "ge")]
        if len(main) == 1 and main[0][1] >= 1 and main[0][1].denominator == 1 and not main[0][0].protects:
            atom, e = main[0]
            elsewhere = Poly({m: c for m, c in poly.terms.items() if m != monomial and (e == 1 or m != ((atom, 1),))})
            if set(equation.law.variables) <= atom.free and atom not in elsewhere.walk():
                candidates.append(((*_urgency(atom, order, subjects, inductive), e), monomial, atom))
    if not candidates:
        return None
    rank, monomial, atom = max(candidates, key=lambda candidate: candidate[0])
    twins = [other for other_rank, _, other in candidates if other_rank == rank and role(other) == role(atom)]
    return Head(monomial, atom, Fraction(1, 2) if len(twins) == 2 and equation.law.variables else 1)


def _urgency(atom: Atom, order: Order, subjects: set[str], inductive: bool) -> tuple[int, ...]:
    if atom.kind == "slope":
        place = min(ends(atom)[1], key=lambda place: order.position[place.name])
        member = place.indices[0].constant if order.direction[place.name] else 0
        return 2, -order.position[place.name][0], -member, -order.position[place.name][1]
    latest = max([order.position[tag[1:]] for tag in atom.tags if tag[0] == "$"], default=(-1, -1))
    if atom.kind == "entry" and order.direction[atom.name]:
        return 3 if inductive and atom.name not in subjects else 1, latest[0], 0, latest[1]
    return 0, latest[0], atom.height, latest[1]


def used(goal: Goal, equations: Iterable[Equation]) -> Goal:
    for equation in equations:
        head = head_of(equation, goal.theory.network.order)
        if head and not goal.closed:
            try:
                goal = goal.use(equation, *head)
            except Unsupported:
                continue
    return goal


def settled(goal: Goal) -> Goal:
    """The goal with all that is assumed applied to it. Lemmas wait until their heads are due to be unfolded."""
    goal = goal.release()
    assumed = [equation for equation in goal.equations if not is_lemma(equation)]
    for _ in range(ROUNDS if assumed else 0):
        goal, before = used(goal, assumed), goal
        if goal is before:
            break
    return goal
