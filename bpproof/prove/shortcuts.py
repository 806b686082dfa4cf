"""Using earlier claims in place of unfolding."""

from __future__ import annotations

from functools import lru_cache, partial

from bpproof.kernel.definitions import ends
from bpproof.kernel.goals import Goal
from bpproof.kernel.laws import Equation
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.prove.equations import head_of, is_lemma, used
from bpproof.prove.layers import Layer, defined_entries, layers_of_slopes, names


@lru_cache(maxsize=4096)
def subjects(lemma: Equation, theory: Theory) -> set[tuple[str, str]]:
    """What the lemma can take the place of unfolding: slopes in a name, or the entries of a recurrence."""
    head = head_of(lemma, theory.network.order)
    if head and head.atom.kind == "slope":
        return {("slope", place.name) for place in ends(head.atom)[1]}
    recurs = head and head.atom.kind == "entry" and theory.network.order.direction[head.atom.name]
    return {("entry", head.atom.name)} if head and recurs else set()


def by_lemma(goal: Goal, kind: str, layer: Layer) -> Goal:
    """Take the layer away with a lemma that brings in no strange name. Later claims tend to go further."""
    lemmas = [each for each in goal.equations if is_lemma(each) and (kind, layer.name) in subjects(each, goal.theory)]
    own = names(goal.poly) if lemmas else set()
    known = set(goal.theory.network.order.upstream(own))
    useful = [each for each in reversed(lemmas) if _names_in(each) <= known]
    for lemma in sorted(useful, key=lambda each: len(_names_in(each) - own)):
        result = goal.on_part(layer.is_in if kind == "slope" else bool, partial(used, equations=[lemma]))
        if result is not goal and not _is_left(result, kind, layer):
            return result
    return goal


@lru_cache(maxsize=4096)
def _names_in(lemma: Equation) -> set[str]:
    return names(lemma.law.poly)


def _is_left(goal: Goal, kind: str, layer: Layer) -> bool:
    if kind == "slope":
        return layer in layers_of_slopes(goal, goal.poly)
    return any(layer.has(goal.context, entry) for entry in defined_entries(goal))


def with_slopes_in_sight(goal: Goal) -> Goal:
    """Unfold the names that hide a derivative, except those that a lemma says a slope equals."""
    order, hiding = goal.theory.network.order, _hiding(goal.theory)
    if hiding.isdisjoint(names(goal.poly)):
        return goal
    hiding -= {name for each in goal.equations if is_lemma(each) for name in _gradient_named(each)}
    while found := [tag[1:] for tag in goal.poly.tags if tag[0] == "$" and tag[1:] in hiding]:
        name = max(found, key=order.position.__getitem__)
        goal, hiding = goal.unfold(name), hiding - {name}
    return goal


@lru_cache(maxsize=4096)
def _gradient_named(lemma: Equation) -> list[str]:
    """The name, if the lemma says no more than that a slope equals it."""
    atoms = lemma.law.poly.atoms
    return [atom.name for atom in atoms if atom.kind == "entry" and len(atoms) == 2]


@lru_cache(maxsize=16)
def _hiding(theory: Theory) -> frozenset[str]:
    order, found = theory.network.order, set[str]()
    for name in (name for stage in order.stages for name in stage if not order.direction[name]):
        if terms.Derivative in theory.definitions.uses(name) or not found.isdisjoint(order.reads[name]):
            found.add(name)
    return frozenset(found)
