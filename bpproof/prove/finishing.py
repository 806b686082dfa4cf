"""What to try when nothing is left to unfold: algebra, and then each way of writing things out."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from bpproof.kernel.binders import is_bound, opened, subscripts
from bpproof.kernel.context import Context
from bpproof.kernel.goals import Goal, Tactic
from bpproof.kernel.guards import rows_of
from bpproof.kernel.polynomials import Atom
from bpproof.model.integers import Linear
from bpproof.prove.algebra import algebra
from bpproof.prove.equations import settled

ROUNDS, LARGEST_STRIDE = 12, 8


def finish(goal: Goal) -> Goal:
    result = algebra(goal)
    for move in _MOVES:
        if result.closed:
            break
        goal, before = move(goal), goal
        result = result if goal is before else algebra(goal)
    return result


def _repeated(*moves: Tactic) -> Tactic:
    def tactic(goal: Goal) -> Goal:
        for _ in range(ROUNDS):
            before = goal
            for move in moves:
                goal = move(goal)
            if goal is before:
                break
        return goal

    return tactic


def _expand(which: str) -> Tactic:
    return partial(Goal.expand, which=which)


def _with_inverses(goal: Goal) -> Goal:
    return settled(goal.with_inverses()) if "inverse" in goal.poly.tags else goal


def _for_assumptions(goal: Goal) -> Goal:
    """Bring out the whole sums and the plain masks that assumptions speak of."""
    is_assumed = any(equation.source == "assumption" for equation in goal.equations)
    return _repeated(Goal.with_masks, _expand("sums from 1"))(goal) if is_assumed else goal


def _given_values(goal: Goal) -> Goal:
    for name, clauses in goal.theory.network.clauses.items():
        if f"${name}" in goal.poly.tags and any(clause.value is not None for clause in clauses):
            goal = goal.unfold(name, given=True)
    return goal


def _by_strides(goal: Goal) -> Goal:
    """Where one sum steps through an axis in strides, split the sums that run over all of it."""
    bodies = [atom.args[0] for atom in goal.poly.walk() if atom.kind == "sum"]
    found = [(axis, n) for body in bodies for atom in body.atoms for axis, n in subscripts(atom)]
    strides = {axis: abs(c) for axis, n in found for u, c in n.terms if is_bound(u) and 1 < abs(c) <= LARGEST_STRIDE}
    for axis, stride in strides.items():
        goal = goal.by_residues(stride, axis)
    return goal


def _end(atom: Atom, row: Linear) -> Hashable:
    """What tells one end of a sum from others, but for its constant and the names of its indices."""
    return frozenset(_names(atom)), tuple(sorted((c, u.kind == "index" or u.key) for u, c in row.terms))


def _ends_aligned(goal: Goal) -> Goal:
    """Inside a function, sums cannot be compared term by term. Cut each back to the shortest of its kind."""
    inner = (
        atom for outer in goal.poly.walk() if outer.kind in ("exp", "log", "base") for atom in outer.args[0].walk()
    )
    constants: dict[Hashable, set[int]] = {}
    for atom in (atom for atom in inner if atom.kind == "sum"):
        for row in rows_of(atom.args[0].atoms):
            constants.setdefault(_end(atom, row), set()).add(row.constant)
    longer = {end: max(found) for end, found in constants.items() if 0 < max(found) - min(found) <= 2}
    return goal.split_sums(lambda atom, row: longer.get(_end(atom, row)) == row.constant) if longer else goal


def _cut(chains: list[Atom], context: Context, atom: Atom) -> Linear | None:
    """Where to split a product so that it lines up with the others: beside one of their ends, or at a bracket in it."""
    low, high = atom.indices[:2]
    (k,) = context.fresh(1)[1]
    points = [a.indices[0].solve(k) for a in opened(atom, (k,)).walk() if a.kind == "eq"]
    points += [] if (high - low).terms else [low]
    for other in (other for other in chains if _names(other) == _names(atom)):
        points += [other.indices[0] - 1, other.indices[1] + 1]
    usable = (p for p in points if p is not None and not any(map(is_bound, p.free)))
    return next((p for p in usable if context.facts.entails(p - low) and context.facts.entails(high - p)), None)


def _names(atom: Atom) -> set[str]:
    return {tag for tag in atom.tags if tag[0] == "$"}


def _aligned_once(goal: Goal) -> Goal:
    chains = [atom for atom in goal.poly.walk() if atom.kind == "chain"]
    return goal.split_products(partial(_cut, chains)) if chains else goal


def with_products_aligned(goal: Goal) -> Goal:
    """Powers of one matrix can be split at either end, and only one of them may line up with the other terms."""
    other = goal.expand("matrix powers")
    if other is not goal and (other := _repeated(_aligned_once)(other)).closed:
        return other
    return _repeated(_aligned_once)(goal)


_functions = _repeated(_expand("functions"), _expand("addition formulas"), Goal.without_sines)
_MOVES: tuple[Tactic, ...] = (
    _with_inverses,
    _for_assumptions,
    _functions,
    with_products_aligned,
    _repeated(_expand("determinants"), _expand("inverses"), _expand("products"), _aligned_once),
    _with_inverses,
    _repeated(_ends_aligned),
    _by_strides,
    _given_values,
    _repeated(_expand("short sums"), _expand("geometric sums")),
    _functions,
    partial(Goal.in_arguments, tactic=algebra),
)
