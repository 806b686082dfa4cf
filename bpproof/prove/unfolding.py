"""What to unfold next: slopes earliest first, then values latest first, with a test for zero after each step.

Unfolding everything would double the terms with each layer, and would never end for a family.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import permutations

from bpproof.kernel.binders import is_bound
from bpproof.kernel.context import Context
from bpproof.kernel.definitions import ends
from bpproof.kernel.goals import Goal, Tactic
from bpproof.kernel.laws import Equation
from bpproof.kernel.polynomials import Atom, Monomial, OutOfBudget, Poly, Rational, budget, spend
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.integers import Linear
from bpproof.prove.algebra import algebra, as_anchor, opened_sums
from bpproof.prove.equations import head_of, is_lemma, settled, used
from bpproof.prove.finishing import finish, with_products_aligned

GLANCE = 40
"""Steps for each term of a part of a goal, to see whether it cancels by itself."""


@dataclass(frozen=True)
class Layer:
    """The entries or places of one name: at one member, or at all of them if `member` is None."""

    name: str
    member: Linear | None

    def has(self, context: Context, atom: Atom) -> bool:
        return atom.name == self.name and (self.member is None or atom.indices[0] is self.member)

    def is_in(self, monomial: Monomial) -> bool:
        places = (place for atom in Poly({monomial: 1}).walk() if atom.kind == "slope" for place in ends(atom)[1])
        return any(
            p.name == self.name and (self.member is None or p.indices[0] is self.member or _is_summed(p))
            for p in places
        )


def _is_summed(atom: Atom) -> bool:
    return any(map(is_bound, atom.indices[0].free))


def attempt(goal: Goal, steps: int, tactic: Tactic) -> Goal:
    """The goal closed, or as it was."""
    try:
        with budget(steps):
            result = tactic(goal)
    except OutOfBudget:
        spend(0)  # raises again if an outer budget is what ran out
        return goal
    return result if result.closed else goal


@dataclass(frozen=True)
class Search:
    members: int = 3
    """How many members of a recurrence to unfold."""
    patience: int = 1
    forward: bool = False
    slopes_unfolded: int = 0
    hasty: bool = False
    under_a_sum: bool = False
    new_layers: frozenset[Layer] = frozenset()
    """Slopes that all came out of one earlier slope. Their terms are unlikely to cancel among themselves."""

    def __call__(self, goal: Goal) -> Goal:
        search = self
        while not (goal := settled(_without_derivative_names(goal))).closed:
            if guard := _guard_on_members(goal):
                return goal.by_cases(guard, search)
            layer, forward = search._next_slope(goal)
            if layer is None:
                return search.values(goal)
            if layer.member is None and goal.theory.network.order.direction[layer.name] and not search.under_a_sum:
                search = replace(search, under_a_sum=True)
                if (result := search._member_by_member(goal)).closed:
                    return result
            may_cancel = layer not in search.new_layers and sum(map(layer.is_in, goal.poly.terms)) > 1
            if not forward and (may_cancel or len(goal.poly.terms) == 1):
                goal, before = goal.on_part(layer.is_in, search._glance), goal
                if goal is not before:
                    continue
            order = goal.theory.network.order
            if order.direction[layer.name]:
                if search.slopes_unfolded >= self.members * len(order.stages[order.position[layer.name][0]]):
                    return search.values(goal)
                search = replace(search, slopes_unfolded=search.slopes_unfolded + 1)
            goal, before = _by_lemma(goal, "slope", layer.name), goal
            if goal is before:
                goal = goal.chain_rule(layer.name, layer.has, forward)
            if goal is before:
                return search.values(goal)
            if self.patience < 10:
                old, made = _layers(goal, before.poly), _layers(goal, goal.poly - before.poly)
                new = {each for each in made - old if Layer(each.name, None) not in old}
                search = replace(search, new_layers=(search.new_layers - made) | new)
        return goal

    def _member_by_member(self, goal: Goal) -> Goal:
        """For shared weights, where the goal is a sum over time: prove it at each time."""
        for anchor in _member_anchors(goal)[:2]:
            steps = self.patience * (4000 + 1000 * len(goal.poly.terms))
            if (result := attempt(goal, steps, partial(Goal.under_sum, anchor=anchor, count=1, tactic=self))).closed:
                return result
        return goal

    def _glance(self, part: Goal) -> Goal:
        return attempt(part, self.patience * (600 + GLANCE * len(part.poly.terms)), replace(self, members=2, hasty=True).values)

    def _next_slope(self, goal: Goal) -> tuple[Layer | None, bool]:
        if "slope" not in goal.poly.tags:
            return None, False
        slopes = [ends(atom) for atom in goal.poly.walk() if atom.kind == "slope"]
        can_go_back = goal.theory.definitions.can_go_backward
        ahead = [w for w, places in slopes if self.forward or not all(can_go_back(v.name, w.name) for v in places)]
        ahead = ahead or _further_of_two_targets(goal, slopes)
        if ahead:
            return _extreme(goal, ahead, latest=True), True
        return _extreme(goal, [place for _, places in slopes for place in places], latest=False), False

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
            entries = [atom for atom in _defined_entries(goal) if atom.name not in kept]
            if not entries:
                return finish(goal)
            layer = _extreme(goal, entries, latest=True)
            if order.direction[layer.name]:
                stage = order.stages[order.position[layer.name][0]]
                return self._recurrence(goal, stage, kept, self.members * len(stage))
            if skipped is not None and _looks_free(goal, layer.name, kept):
                skipped.append(layer.name)
                kept |= {layer.name}
                continue
            steps = self.patience * (2000 + 300 * len(goal.poly.terms))
            if _looks_ripe(goal, layer.name) and (result := attempt(goal, steps, algebra)).closed:
                return result
            goal = goal.unfold(layer.name)
            if terms.Derivative in goal.theory.definitions.uses(layer.name):
                return self(goal)
            if f"${layer.name}" in goal.poly.tags:  # some of its members are inputs
                kept |= {layer.name}
            if guard := _guard_on_members(goal):
                return goal.by_cases(guard, partial(self._values, kept=kept, skipped=skipped))
        return goal

    def _recurrence(self, goal: Goal, stage: list[str], kept: frozenset[str], steps: int) -> Goal:
        """Unfold a recurrence for some steps. If that alone is not enough, try the other names at each of them."""
        states = []
        while not (goal := settled(goal)).closed:
            if guard := _guard_on_members(goal):
                result = goal.by_cases(guard, partial(self._recurrence, stage=stage, kept=kept, steps=steps))
                if result.closed:
                    return result
                break
            entries = [atom for atom in _defined_entries(goal) if atom.name in stage]
            layer = _extreme(goal, entries, latest=True) if entries and steps else None
            if layer is None or _terms_with(goal, layer.name) > 1:  # in one term alone, it cannot cancel as it is
                states.append(goal)
            if layer is None:
                break
            further, steps = _by_lemma(goal, "entry", layer.name), steps - 1
            goal, before = goal.unfold(layer.name, layer.has) if further is goal else further, goal
            if "slope" in goal.poly.tags and "slope" not in before.poly.tags and self.members:
                return replace(self, members=self.members - 1)(goal)
        return goal if goal.closed else next((r for g in states if (r := self._try_rest(g, kept.union(stage))).closed), (states or [goal])[0])

    def _try_rest(self, goal: Goal, kept: frozenset[str]) -> Goal:
        return attempt(goal, self.patience * (2000 + 300 * len(goal.poly.terms)), partial(self.values, kept=kept))

    def step_first(self, goal: Goal, steps: int | None = None) -> Goal:
        """For an induction: unfold each recurrence that no slope depends on, until the hypothesis takes it away."""
        goal, order = settled(_without_derivative_names(goal)), goal.theory.network.order
        if guard := _guard_on_members(goal):
            return goal.by_cases(guard, partial(self.step_first, steps=steps))
        subjects = set(order.upstream(ends(atom)[0].name for atom in goal.poly.walk() if atom.kind == "slope"))
        entries = [a for a in _defined_entries(goal) if subjects and order.direction[a.name] and a.name not in subjects]
        if not entries or steps == 0:
            return self(goal)
        layer = _extreme(goal, entries, latest=True)
        steps = 2 * len(order.stages[order.position[layer.name][0]]) if steps is None else steps
        return self.step_first(goal.unfold(layer.name, layer.has), steps - 1)


def _further_of_two_targets(goal: Goal, slopes: list[tuple[Atom, list[Atom]]]) -> list[Atom]:
    """Going backwards through a recurrence never brings the slopes of two targets together. Going forwards may."""
    order = goal.theory.network.order
    for (w, places), (other, same) in permutations(slopes, 2):
        if places == same and any(order.direction[name] for name in order.between(places[0].name, other.name)):
            if order.direction[w.name] and order.position[w.name][0] == order.position[other.name][0]:
                gap = (w.indices[0] - other.indices[0]) * order.direction[w.name]
                if not gap.terms and (gap.constant, order.position[w.name]) > (0, order.position[other.name]):
                    return [w]
            elif not order.direction[other.name] and other.name in order.sources(w.name) and not order.direction[w.name]:
                return [w]
    return []


def _member_anchors(goal: Goal) -> list[Atom]:
    """Entries of a family that every term sums over, by the member alone."""
    is_family, found = goal.theory.network.is_family, {}
    for indices, body in opened_sums(goal.context, goal.poly):
        for atom in (atom for atom in body.walk() if atom.kind == "entry" and is_family(atom.name)):
            own = atom.free.intersection(indices)
            if len(own) == 1 and own <= atom.indices[0].free and not any(map(is_bound, atom.free)):
                found[as_anchor(goal.context, atom, indices)[0]] = None
    return [atom for atom in found if _terms_with(goal, atom.name) == len(goal.poly.terms)]


def _defined_entries(goal: Goal) -> list[Atom]:
    clauses = goal.theory.definitions.clauses
    reads = goal.theory.network.clauses
    entries = (atom for atom in goal.poly.walk() if atom.kind == "entry" and any(c.body for c in reads[atom.name]))
    return [
        a
        for a in entries
        if len(reads[a.name]) == 1 or _is_summed(a) or any(c.body for c, _ in clauses(goal.context, a))
    ]


def _without_derivative_names(goal: Goal) -> Goal:
    """Unfold the names that hide a derivative, so that all slopes are in sight. Those that a lemma leads to stay."""
    order = goal.theory.network.order
    hiding = _hiding(goal.theory) - {n for each in goal.equations if is_lemma(each) for n in _names(each.law.poly)}
    while names := [tag[1:] for tag in goal.poly.tags if tag[0] == "$" and tag[1:] in hiding]:
        name = max(names, key=order.position.__getitem__)
        goal = goal.unfold(name)
        if f"${name}" in goal.poly.tags:
            hiding -= {name}
    return goal


@lru_cache(maxsize=16)
def _hiding(theory: Theory) -> frozenset[str]:
    order, found = theory.network.order, set()
    for name in (name for stage in order.stages for name in stage if not order.direction[name]):
        if terms.Derivative in theory.definitions.uses(name) or not found.isdisjoint(order.reads[name]):
            found.add(name)
    return frozenset(found)


def _extreme(goal: Goal, atoms: Iterable[Atom], latest: bool) -> Layer:
    """The layer that is computed first, or last."""
    order, sign = goal.theory.network.order, 1 if latest else -1
    atoms = list(atoms)
    stage = sign * max(sign * order.position[atom.name][0] for atom in atoms)
    atoms = [atom for atom in atoms if order.position[atom.name][0] == stage]
    if not order.direction[atoms[0].name]:
        return Layer(max(atoms, key=lambda atom: sign * order.position[atom.name][1]).name, None)
    best, *others = [atom for atom in atoms if not _is_summed(atom)] or atoms
    for atom in others:
        gap = (atom.indices[0] - best.indices[0]) * (sign * order.direction[atom.name])
        later_name = sign * (order.position[atom.name][1] - order.position[best.name][1]) > 0
        if _is_summed(atom) or gap.constant == 0 and not gap.terms:
            best = atom if later_name else best
        elif goal.context.facts.entails(gap):
            best = atom
    return Layer(best.name, None if _is_summed(best) else best.indices[0])


def _guard_on_members(goal: Goal) -> Atom | None:
    """A bracket such as `l = L`, which decides what there is to unfold."""
    brackets = [atom for atom in goal.poly.atoms if atom.kind in ("ge", "eq")]
    if not brackets:
        return None
    is_family = goal.theory.network.is_family
    members = [a.indices[0] for a in goal.poly.walk() if a.kind in ("entry", "place") and is_family(a.name)]
    indices = frozenset().union(*[member.free for member in members])
    return next((atom for atom in brackets if atom.free <= indices), None) if members else None


def _lemmas(goal: Goal, kind: str, name: str) -> list[Equation]:
    heads = [(e, head_of(e, goal.theory.network.order)) for e in goal.equations if is_lemma(e)]
    fitting = [(e, head.atom) for e, head in heads if head and head.atom.kind == kind]
    return [e for e, atom in fitting if name in ([p.name for p in ends(atom)[1]] if kind == "slope" else [atom.name])]


def _by_lemma(goal: Goal, kind: str, name: str) -> Goal:
    """A lemma that brings in no strange name. Later claims tend to go further, so they are tried first."""
    lemmas = _lemmas(goal, kind, name)
    own = _names(goal.poly)
    known = set(goal.theory.network.order.upstream(own)) if lemmas else set()
    useful = [each for each in reversed(lemmas) if _names(each.law.poly) <= known]
    useful.sort(key=lambda each: len(_names(each.law.poly) - own))
    return next((new for each in useful if (new := used(goal, [each])) is not goal), goal)


def _names(poly: Poly) -> set[str]:
    return {tag[1:] for tag in poly.tags if tag[0] in "$@"}


def _layers(goal: Goal, poly: Poly) -> frozenset[Layer]:
    direction = goal.theory.network.order.direction
    places = [place for atom in poly.walk() if atom.kind == "slope" for place in ends(atom)[1]]
    return frozenset(Layer(p.name, p.indices[0] if direction[p.name] and not _is_summed(p) else None) for p in places)


def _terms_with(goal: Goal, name: str) -> int:
    return sum(any(f"${name}" in atom.tags for atom, _ in monomial) for monomial in goal.poly.terms)


def _looks_free(goal: Goal, name: str, kept: frozenset[str]) -> bool:
    """Whether the name seems to vary independently of the rest of the goal, so that its definition cannot help.

    It does if it is a common factor, or if it reads an input that nothing else in the goal depends on.
    """
    degrees = {_degree(monomial, name) for monomial in goal.poly.terms}
    if len(degrees) == 1 < len(goal.poly.terms) and 0 not in degrees:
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


def _degree(monomial: Monomial, name: str) -> Rational:
    """Not counting where it stands inside a function."""
    inner = (e * _degree(next(iter(a.args[0].terms)), name) for a, e in monomial if a.kind == "sum")
    return sum(e for atom, e in monomial if (atom.kind, atom.name) == ("entry", name)) + sum(inner)


def _looks_ripe(goal: Goal, name: str) -> bool:
    """Whether algebra might close the goal before this name is unfolded. It cannot if the name is in one term alone."""
    return _terms_with(goal, name) > 1 and not goal.poly.tags.isdisjoint(("base", "branch"))


