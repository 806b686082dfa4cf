"""What to unfold next: slopes earliest first, then values latest first, with a test for zero after each step.

Unfolding everything would double the terms with each layer, and would never end for a family.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

from bpproof.kernel.definitions import ends
from bpproof.kernel.goals import Goal, Tactic
from bpproof.kernel.guards import at_least_zero
from bpproof.kernel.polynomials import Atom, OutOfBudget, budget, spend
from bpproof.model import terms
from bpproof.prove.algebra import algebra
from bpproof.prove.equations import settled
from bpproof.prove.finishing import finish, with_products_aligned
from bpproof.prove.layers import (
    Layer,
    defined_entries,
    extreme,
    guard_on_members,
    is_common_factor,
    layers_of_slopes,
    member_anchors,
    terms_with,
)
from bpproof.prove.shortcuts import by_lemma, with_slopes_in_sight


@dataclass(frozen=True)
class Search:
    members: int = 3
    """How many members of a recurrence to unfold."""
    patience: int = 1
    """A multiple of the usual budget for a side attempt."""
    forward: bool = False
    hasty: bool = False
    under_a_sum: bool = False

    def _attempt(self, goal: Goal, tactic: Tactic, steps: int = 300) -> Goal:
        """The goal closed, or as it was, within some steps for each of its terms."""
        try:
            with budget(self.patience * steps * (8 + len(goal.poly.terms))):
                result = tactic(goal)
        except OutOfBudget:
            spend(0)  # raises again if an outer budget is what ran out
            return goal
        return result if result.closed else goal

    def _member_by_member(self, goal: Goal, layer: Layer, tactic: Callable[[Search, Goal], Goal]) -> Goal:
        """For shared weights, where the goal is a sum over time: prove it at each time."""
        if layer.member is None and goal.theory.network.order.direction[layer.name] and not self.under_a_sum:
            inside = partial(tactic, replace(self, under_a_sum=True))
            for anchor, count in member_anchors(goal)[:2]:
                result = self._attempt(goal, partial(Goal.under_sum, anchor=anchor, count=count, tactic=inside), 700)
                if result.closed:
                    return result
        return goal

    # Slopes

    def __call__(self, goal: Goal, taken: int = 0, new: frozenset[Layer] = frozenset()) -> Goal:
        """`taken` counts steps in recurrences. `new` layers came out of one slope, so they will hardly cancel."""
        order, first = goal.theory.network.order, True
        while not (goal := settled(with_slopes_in_sight(goal))).closed:
            if guard := guard_on_members(goal):
                return goal.by_cases(guard, partial(self, taken=taken, new=new))
            layer, forward = self._next_slope(goal)
            if layer is None:
                break
            if first and order.direction[layer.name]:
                goal, first = self._member_by_member(goal, layer, Search.__call__), False
            if not forward and (rest := self._without_cancelling_part(goal, layer, new)) is not goal:
                goal = rest
                continue
            taken += order.direction[layer.name] != 0 and not layer.is_fixed(goal.theory.network)
            if order.direction[layer.name] and taken > self.members * len(order.stages[order.position[layer.name][0]]):
                break
            goal, before = by_lemma(goal, "slope", layer), goal
            if goal is before and (goal := goal.chain_rule(layer.name, layer.has, forward)) is before:
                break
            if self.patience < 10:
                old, made = layers_of_slopes(goal, before.poly), layers_of_slopes(goal, goal.poly - before.poly)
                new = (new - made) | {each for each in made - old if Layer(each.name, None) not in old}
        return self.values(goal)

    def _without_cancelling_part(self, goal: Goal, layer: Layer, new: frozenset[Layer]) -> Goal:
        """The terms with this slope may cancel among themselves, whatever it unfolds to."""
        if len(goal.poly.terms) > 1 and (layer in new or sum(map(layer.is_in, goal.poly.terms)) < 2):
            return goal
        return goal.on_part(
            layer.is_in, partial(self._attempt, tactic=replace(self, members=2, hasty=True).values, steps=70)
        )

    def _next_slope(self, goal: Goal) -> tuple[Layer | None, bool]:
        if "slope" not in goal.poly.tags:
            return None, False
        slopes = [ends(atom) for atom in goal.poly.walk() if atom.kind == "slope"]
        can_go_back = goal.theory.definitions.can_go_backward
        ahead = [w for w, places in slopes if self.forward or not all(can_go_back(v.name, w.name) for v in places)]
        ahead = ahead or _further_of_two_targets(goal, slopes)
        if ahead:
            return extreme(goal, ahead, latest=True), True
        return extreme(goal, [place for _, places in slopes for place in places], latest=False), False

    def inductive(self, goal: Goal) -> Goal:
        """Split off the end of the range, where the hypothesis says nothing, and take a step in each case."""
        law = goal.equations[-1].law
        beyond = law.rows[-1]  # says that the hypothesis's member lies past the goal's
        (member,) = beyond.free.intersection(law.variables)
        nearest = {member: beyond.solve(member) or beyond}
        rows = (row.substitute(nearest) for row in law.rows)
        guards = (at_least_zero(goal.context, row).atom for row in rows if row.free.isdisjoint(law.variables))
        guard = next((guard for guard in guards if guard and guard.free <= goal.poly.free), None)
        return goal.by_cases(guard, self.step_first) if guard else self.step_first(goal)

    def step_first(self, goal: Goal, steps: int | None = None) -> Goal:
        """For an induction: unfold each recurrence that no slope depends on, until the hypothesis takes it away."""
        goal, order = settled(with_slopes_in_sight(goal)), goal.theory.network.order
        if guard := guard_on_members(goal):
            return goal.by_cases(guard, partial(self.step_first, steps=steps))
        subjects = set(order.upstream(ends(atom)[0].name for atom in goal.poly.walk() if atom.kind == "slope"))
        entries = [a for a in defined_entries(goal) if subjects and order.direction[a.name] and a.name not in subjects]
        if not entries or steps == 0:
            return self(goal)
        layer = extreme(goal, entries, latest=True)
        steps = 2 * len(order.stages[order.position[layer.name][0]]) if steps is None else steps
        return self.step_first(goal.unfold(layer.name, layer.has), steps - 1)

    # Values

    def values(self, goal: Goal, kept: frozenset[str] = frozenset()) -> Goal:
        """Unfold values: first only those that look as if they matter, and then all but the kept ones."""
        if "chain" in goal.poly.tags and not kept:
            goal = with_products_aligned(goal)
        skipped: list[str] = []
        result = self._values(goal, kept, skipped)
        return result if result.closed or not skipped or self.hasty else self._values(goal, kept, None)

    def _values(self, goal: Goal, kept: frozenset[str], skipped: list[str] | None) -> Goal:
        order = goal.theory.network.order
        while not (goal := settled(goal)).closed:
            entries = [atom for atom in defined_entries(goal) if atom.name not in kept]
            if not entries:
                return finish(goal)
            layer = extreme(goal, entries, latest=True)
            if order.direction[layer.name]:
                stage = order.stages[order.position[layer.name][0]]
                return self._recurrence(goal, stage, kept, self.members * len(stage))
            if skipped is not None and _looks_free(goal, layer.name, kept):
                skipped.append(layer.name)
                kept |= {layer.name}
                continue
            if _looks_ripe(goal, layer.name) and (result := self._attempt(goal, algebra)).closed:
                return result
            goal = goal.unfold(layer.name)
            if terms.Derivative in goal.theory.definitions.uses(layer.name):
                return self(goal)
            if f"${layer.name}" in goal.poly.tags:  # some of its members are inputs
                kept |= {layer.name}
            if guard := guard_on_members(goal):
                return goal.by_cases(guard, partial(self._values, kept=kept, skipped=skipped))
        return goal

    def _recurrence(self, goal: Goal, stage: list[str], kept: frozenset[str], steps: int) -> Goal:
        """Unfold a recurrence for some steps. If that alone is not enough, try the other names at each of them."""
        rest, states = partial(self.values, kept=kept.union(stage)), []
        if not goal.poly.tags.isdisjoint(("pos", "base")) and (result := self._attempt(goal, algebra)).closed:
            return result
        while not (goal := settled(goal)).closed:
            if guard := guard_on_members(goal):
                goal = goal.by_cases(guard, partial(self._recurrence, stage=stage, kept=kept, steps=steps))
                break
            entries = [atom for atom in defined_entries(goal) if atom.name in stage]
            if not entries or not steps:
                states.append(goal)
                break
            layer = extreme(goal, entries, latest=True)
            if (goal := self._member_by_member(goal, layer, partial(Search.values, kept=kept))).closed:
                break
            is_alone = len({(atom.name, atom.indices[0]) for atom in entries}) == 1 and is_common_factor(
                goal, layer.name
            )
            if is_alone and (result := self._attempt(goal, rest)).closed:
                return result
            if not is_alone and terms_with(goal, layer.name) > 1:  # in one term alone, it cannot cancel as it is
                states.append(goal)
            further, before, steps = (
                by_lemma(goal, "entry", layer),
                goal,
                steps - (self.hasty or not layer.is_fixed(goal.theory.network)),
            )
            goal = goal.unfold(layer.name, layer.has) if further is goal else further
            if "slope" in goal.poly.tags and "slope" not in before.poly.tags and self.members:
                return replace(self, members=self.members - 1)(goal)
        results = (self._attempt(state, rest) for state in ([] if goal.closed else states))
        return next((result for result in results if result.closed), goal if goal.closed or not states else states[0])


def _further_of_two_targets(goal: Goal, slopes: list[tuple[Atom, list[Atom]]]) -> list[Atom]:
    """Going backwards through a recurrence never brings the slopes of two targets together. Going forwards may."""
    order = goal.theory.network.order
    for (w, places), (other, same) in permutations(slopes, 2):
        if places == same and any(order.direction[name] for name in order.between(places[0].name, other.name)):
            if order.direction[w.name] and order.position[w.name][0] == order.position[other.name][0]:
                gap = (w.indices[0] - other.indices[0]) * order.direction[w.name]
                if not gap.terms and (gap.constant, order.position[w.name]) > (0, order.position[other.name]):
                    return [w]
            elif (
                not order.direction[other.name] and other.name in order.sources(w.name) and not order.direction[w.name]
            ):
                return [w]
    return []


def _looks_free(goal: Goal, name: str, kept: frozenset[str]) -> bool:
    """Whether the name seems to vary independently of the rest of the goal, so that its definition cannot help.

    It does if it is a common factor, or if it reads an input that nothing else in the goal depends on.
    """
    if is_common_factor(goal, name):
        return True
    order, uses = goal.theory.network.order, goal.theory.definitions.uses
    others = {tag[1:] for tag in goal.poly.tags if tag[0] == "$"} - {name}
    shared = {*others, *order.upstream(others - kept)}
    while len(order.reads[name]) == 1 and uses(name) <= _ENTRYWISE:
        (name,) = order.reads[name]
        if name in shared or order.direction[name]:
            return False
    is_polynomial = uses(name) <= _POLYNOMIAL
    return is_polynomial and any(not order.reads[source] and source not in shared for source in order.reads[name])


_POLYNOMIAL = {terms.Ref, terms.Add, terms.Mul, terms.Number, terms.Reduce}
_ENTRYWISE = {terms.Ref, terms.Apply, terms.Generic}


def _looks_ripe(goal: Goal, name: str) -> bool:
    """Whether algebra might close the goal before this name is unfolded. It cannot if the name is in one term alone."""
    return terms_with(goal, name) > 1 and not goal.poly.tags.isdisjoint(("base", "branch"))
