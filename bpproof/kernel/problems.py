"""An identity to be proved: the goals that it gives, and the one place where a Theorem is made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bpproof.kernel.context import NULL, Law
from bpproof.kernel.goals import Goal, Step, Tactic
from bpproof.kernel.guards import brackets
from bpproof.kernel.kinks import ties
from bpproof.kernel.laws import Equation, generalised
from bpproof.kernel.lowering import Kink, Need, Notes, unwrapped
from bpproof.kernel.polynomials import Poly, Unsupported, add, multiply
from bpproof.kernel.sums import shadow
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, indices_of, names_in, rows_of

MOST_READS_OF_A_NAME = 3


@dataclass(frozen=True)
class Theorem:
    """The identity holds almost everywhere that both sides are defined. That may be nowhere: see `needs` and `ties`."""

    theory: Theory
    steps: tuple[Step, ...]
    needs: tuple[Need, ...]
    """Conditions for being defined that could not be shown to hold always."""
    ties: tuple[Kink, ...]
    """Kinks on which a derivative may fail to exist, for a set of positive measure."""
    lemma: Equation | None
    differentiates: bool


class Problem:
    def __init__(self, theory: Theory, identity: Identity, name: str = "") -> None:
        if identity.doubts:
            raise Unsupported(f"it could not be shown to fit: {identity.doubts[0].cause}")
        self.identity, self.name, self.sides = identity, name, (identity.left, identity.right)
        self.shared = theory
        self.theory = Theory(theory.network, identity.hypotheses, identity.ranges) if identity.hypotheses else theory
        self.context = self.theory.root.under(rows_of(identity.ranges)).tight
        if self.context.facts.contradictory:
            raise Unsupported(
                "the claim is about nothing: its ranges are always empty, or its assumptions contradict each other"
            )

    @cached_property
    def difference(self) -> Poly:
        lower = self.theory.lowering(self.sides)
        return lower(self.context, self.identity.left) - lower(self.context, self.identity.right)

    def _survey(self) -> Notes:
        notes = Notes()
        for side in self.sides:
            self.theory.lowering(self.sides, notes)(self.context, side)
        return notes

    @cached_property
    def notes(self) -> Notes:
        has_kinks = any(terms.is_kink(part) for side in self.sides for part in side.walk())
        return self._survey() if has_kinks or any(map(terms.may_be_undefined, self.sides)) else Notes()

    @cached_property
    def unsure(self) -> frozenset[str] | None:
        """The names that must be defined for both sides to be. None if the sides need something of their own."""
        if self.theory.unmet(self.notes.needs):
            return None
        return self._unsure_names

    @cached_property
    def _unsure_names(self) -> frozenset[str]:
        return frozenset().union(*map(self.theory.unsure, names_in(self.sides)))

    @property
    def allows_induction(self) -> bool:
        """The identity must be defined, and its own conditions must hold, at the other members too."""
        hypotheses, own = self.identity.hypotheses, set(indices_of(self.identity.ranges))
        mentioned = {index for each in hypotheses for test in each.tests for index in terms.free_indices(test)}
        mentioned.update(*[row.free for each in hypotheses for row in rows_of(each.ranges)])
        return self.unsure is not None and own.isdisjoint(mentioned)

    def goal(self, lemmas: Sequence[Theorem] = (), in_domain: bool = False) -> Goal:
        """With `in_domain`, what both sides need in order to be defined is assumed."""
        context, poly = self.context, self.difference
        if in_domain:
            context = replace(context, laws=(*context.laws, *self._domain()), memo={})
            poly = context.renewed(poly)
        # A hypothesis with several cases, such as `i != j`, is a factor that is not 0 where the hypothesis holds.
        alternatives = [cases for each in self.theory.hypotheses if (cases := each.cases) and len(cases) > 1]
        poly *= multiply(add([brackets(context, rows) for rows in cases]) for cases in alternatives)
        known = [theorem.lemma for theorem in lemmas if theorem.lemma and theorem.theory is self.theory]
        return Goal(self.theory, context, poly, (*self.theory.equations, *known), self)

    def _domain(self) -> Iterator[Law]:
        notes, seen = self._survey(), Counter[str]()
        for context, entry in notes.reads:  # the list grows as definitions are followed
            seen[entry.name] += 1
            if self.theory.unsure(entry.name) and seen[entry.name] <= MOST_READS_OF_A_NAME:
                self.theory.definitions.value(context, entry, notes=notes)
        for need in (need for need in self.theory.unmet(notes.needs) if need.sure):
            context = need.context
            poly = unwrapped(context, unwrapped(context, need.poly, "signed"), "square")
            opened = self.context.fresh(context.depth)[1]
            # An index that the need does not mention only has to have some value.
            rows = shadow([index for index in opened if index not in poly.free], context.facts.rows)
            for variant in self.theory.variants(context, poly) if rows is not None else ():
                yield generalised([index for index in opened if index in poly.free], rows or (), variant, need.signs)

    def _exposed(self) -> Poly:
        """The difference, with names that only stand for a derivative replaced by it."""
        poly, network = self.difference, self.theory.network
        for name in sorted(names_in(self.sides)):
            if all(isinstance(clause.body, terms.Derivative) for clause in network.clauses[name]):
                poly = self.theory.definitions.unfolded(self.context, poly, name)
        return poly

    def law(self, fixed: Collection[Unknown] = ()) -> Law:
        """The identity for all indices but the fixed ones."""
        ranges = self.identity.ranges
        return generalised([i for i in indices_of(ranges) if i not in fixed], rows_of(ranges), self._exposed(), NULL)

    def theorem(self, goal: Goal) -> Theorem:
        return self._theorem(goal, self)

    def _theorem(self, goal: Goal, origin: object) -> Theorem:
        if not goal.closed or goal.origin is not origin:
            raise Unsupported("the goal is not closed, or belongs to another problem")
        theory = self.theory
        names = sorted(self._unsure_names, key=theory.network.order.position.__getitem__)
        needs = theory.unmet([*(need for name in names for need in theory.survey(name)[0].needs), *self.notes.needs])
        lemma = None
        if self.unsure is not None and theory is self.shared:
            lemma = Equation(self.law(), "lemma", self.name, self.unsure)
        kinks = ties(theory, self.sides, self.notes, one_point=not self.identity.ranges)
        slopes = bool(needs) and theory.network.differentiates(self.sides)
        return Theorem(theory, goal.steps, tuple(needs), tuple(kinks), lemma, slopes)


def by_induction(
    claims: Sequence[tuple[Problem, Unknown]], side: int, lemmas: Sequence[Theorem], tactic: Tactic
) -> list[Theorem] | None:
    """Prove the identities together, each at its index, assuming them all at higher (side 1) or lower (-1) values.

    The indices that bound that one stay fixed, so it has finitely many values and the induction is well founded.
    """
    theorems = []
    for problem, index in claims:
        assumed = [_hypothesis(other, own, index, side, together=len(claims) > 1) for other, own in claims]
        if side not in (1, -1) or any(other.theory is not problem.theory for other, _ in claims):
            raise Unsupported("an induction runs up or down, within one theory")
        goal, origin = problem.goal(lemmas), object()
        goal = tactic(replace(goal, equations=(*goal.equations, *assumed), origin=origin))
        if not goal.closed:
            return None
        theorems.append(problem._theorem(goal, origin))
    return theorems


def _hypothesis(problem: Problem, own: Unknown, current: Unknown, side: int, together: bool) -> Equation:
    ranges, fixed = problem.identity.ranges, set[Unknown]()
    for each in reversed(ranges):
        if each.index is own or each.index in fixed:
            fixed |= each.low.free | each.high.free
    if not problem.allows_induction or own not in indices_of(ranges) or (together and fixed):
        raise Unsupported("induction needs a claim that is defined at every step, with no condition on its indices")
    law = problem.law(fixed)
    variable = law.variables[[i for i in indices_of(ranges) if i not in fixed].index(own)]
    beyond = (variable.linear - current.linear) * side - 1
    return Equation(replace(law, rows=(*law.rows, beyond)), "induction", str(own), problem.unsure or frozenset())
