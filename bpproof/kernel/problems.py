"""An identity to be proved: the goals that it gives, and the one place where a Theorem is made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bpproof.kernel.context import NULL, Context, Law
from bpproof.kernel.goals import Goal, Step
from bpproof.kernel.guards import brackets
from bpproof.kernel.kinks import ties
from bpproof.kernel.laws import Equation, generalised
from bpproof.kernel.lowering import Kink, Need, Notes, unwrapped
from bpproof.kernel.polynomials import Poly, Unsupported, add, multiply
from bpproof.kernel.theory import Theory, may_be_undefined
from bpproof.model import terms
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, indices_of, rows_of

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
        self._origins: list[object] = []

    def _difference(self, context: Context) -> Poly:
        lower = self.theory.lowering(self.sides)
        return lower(context, self.identity.left) - lower(context, self.identity.right)

    @cached_property
    def difference(self) -> Poly:
        return self._difference(self.context)

    @cached_property
    def notes(self) -> Notes:
        notes = Notes()
        if any(
            may_be_undefined(side)
            or any(
                isinstance(p, (terms.Larger, terms.ValueTest, terms.Reduce)) and getattr(p, "operation", "max") == "max"
                for p in side.walk()
            )
            for side in self.sides
        ):
            for side in self.sides:
                self.theory.lowering(self.sides, notes)(self.context, side)
        return notes

    @cached_property
    def unsure(self) -> frozenset[str] | None:
        """The names that must be defined for both sides to be. None if the sides need something of their own."""
        if self.theory.unmet(self.notes.needs):
            return None
        read = {part.name for side in self.sides for part in side.walk() if isinstance(part, terms.Ref)}
        return frozenset().union(*map(self.theory.unsure, read))

    def goal(
        self, lemmas: Sequence[Theorem] = (), in_domain: bool = False, induction: tuple[Unknown, int] | None = None
    ) -> Goal:
        """With `in_domain`, what both sides need in order to be defined is assumed.

        With `induction=(l, step)`, so is the identity at `l + step`, where that is in its range.
        """
        context, poly = self.context, self.difference
        if in_domain:
            context = replace(context, laws=(*context.laws, *self._domain()), memo={})
            poly = context.renewed(poly)
        # A hypothesis with several cases, such as `i != j`, is a factor that is not 0 where the hypothesis holds.
        alternatives = [cases for each in self.theory.hypotheses if (cases := each.cases) and len(cases) > 1]
        poly *= multiply(add([brackets(context, rows) for rows in cases]) for cases in alternatives)
        known = [theorem.lemma for theorem in lemmas if theorem.lemma and theorem.theory is self.theory]
        assumed = [self._hypothesis(*induction)] if induction else []
        self._origins.append(object())
        return Goal(self.theory, context, poly, (*self.theory.equations, *known, *assumed), self._origins[-1])

    def _domain(self) -> Iterator[Law]:
        notes, seen = Notes(), Counter[str]()
        for side in self.sides:
            self.theory.lowering(self.sides, notes)(self.context, side)
        for context, entry in notes.reads:  # the list grows as definitions are followed
            seen[entry.name] += 1
            if self.theory.unsure(entry.name) and seen[entry.name] <= MOST_READS_OF_A_NAME:
                self.theory.definitions.value(context, entry, notes=notes)
        for need in (need for need in self.theory.unmet(notes.needs) if need.sure):
            context = need.context
            poly = unwrapped(context, unwrapped(context, need.poly, "signed"), "square")
            opened = self.context.fresh(context.depth)[1]
            yield from (
                generalised(opened, context.facts.rows, p, need.signs) for p in self.theory.variants(context, poly)
            )

    def _exposed(self) -> Poly:
        """The difference, with names that only stand for a derivative replaced by it."""
        poly, network = self.difference, self.theory.network
        for name in reversed(network.cone(self.sides)):
            if all(isinstance(clause.body, terms.Derivative) for clause in network.clauses[name]):
                poly = self.theory.definitions.unfolded(self.context, poly, name)
        return poly

    def _hypothesis(self, index: Unknown, step: int) -> Equation:
        """Sizes and earlier indices bound `index` at both ends and stay fixed, so the induction is well founded."""
        ranges = self.identity.ranges
        if self.unsure is None or self.identity.hypotheses or not step or index not in indices_of(ranges):
            raise Unsupported("induction needs a claim that is defined at every step, and has no condition of its own")
        fixed = {index}
        for each in reversed(ranges):
            if each.index in fixed:
                fixed |= each.low.free | each.high.free
        law = generalised([i for i in indices_of(ranges) if i not in fixed], rows_of(ranges), self._exposed(), NULL)
        rows = tuple([row.substitute({index: index.linear + step}) for row in law.rows])
        poly = self.context.under(rows).substitute(law.poly, {index: index.linear + step})
        return Equation(Law(law.variables, rows, poly, NULL), f"induction on {index}", self.unsure)

    def theorem(self, goal: Goal) -> Theorem:
        if not goal.closed or not any(goal.origin is origin for origin in self._origins):
            raise Unsupported("the goal is not closed, or belongs to another problem")
        theory, ranges = self.theory, self.identity.ranges
        unsure = sorted(
            frozenset().union(*map(theory.unsure, theory.network.cone(self.sides))),
            key=theory.network.order.position.__getitem__,
        )
        needs = theory.unmet([*(need for name in unsure for need in theory.survey(name)[0].needs), *self.notes.needs])
        lemma = None
        if self.unsure is not None and theory is self.shared:
            law = generalised(indices_of(ranges), rows_of(ranges), self._exposed(), NULL)
            lemma = Equation(law, f"the claim {self.name}", self.unsure)
        return Theorem(theory, goal.steps, tuple(needs), tuple(ties(theory, self.sides, self.notes)), lemma)
