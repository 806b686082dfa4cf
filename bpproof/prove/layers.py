"""Looking at a goal layer by layer: which is computed first or last, and where it stands."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from bpproof.kernel.binders import is_bound
from bpproof.kernel.context import Context
from bpproof.kernel.definitions import ends
from bpproof.kernel.goals import Goal
from bpproof.kernel.polynomials import Atom, Monomial, Poly, Rational
from bpproof.model.integers import Linear
from bpproof.model.network import Network
from bpproof.prove.algebra import as_anchor, opened_sums


@dataclass(frozen=True)
class Layer:
    """The entries or places of one name: at one member, or at all of them if `member` is None."""

    name: str
    member: Linear | None

    def is_fixed(self, network: Network) -> bool:
        """Whether the family has a small, fixed number of members, so that unfolding it comes to an end."""
        ends = [n for clause in network.clauses[self.name] if (run := clause.members) for n in (run.low, run.high)]
        return self.member is not None and all(not n.terms and abs(n.constant) <= 64 for n in (self.member, *ends))

    def has(self, context: Context, atom: Atom) -> bool:
        return atom.name == self.name and (self.member is None or atom.indices[0] is self.member)

    def is_in(self, monomial: Monomial) -> bool:
        places = (place for atom in Poly({monomial: 1}).walk() if atom.kind == "slope" for place in ends(atom)[1])
        return any(
            p.name == self.name and (self.member is None or p.indices[0] is self.member or is_summed(p)) for p in places
        )


def is_summed(atom: Atom) -> bool:
    return any(map(is_bound, atom.indices[0].free))


def member_anchors(goal: Goal) -> list[tuple[Atom, int]]:
    """Entries or slopes whose member every term sums over, with the number of summed indices in each."""
    is_family, found = goal.theory.network.is_family, dict[tuple[Atom, int], None]()
    for indices, body in opened_sums(goal.context, goal.poly):
        for atom in (a for a in body.walk() if a.kind in ("entry", "slope") and not any(map(is_bound, a.free))):
            named = ends(atom)[1][0] if atom.kind == "slope" else atom
            if is_family(named.name) and not named.indices[0].free.isdisjoint(indices):
                found[as_anchor(goal.context, atom, indices)] = None
    tags = [Poly({monomial: 1}).tags for monomial in goal.poly.terms]
    usable = [
        (atom, count) for atom, count in found if (count == 1 or atom.args) and all(atom.tags <= each for each in tags)
    ]
    return sorted(usable, key=lambda each: each[1])


def defined_entries(goal: Goal) -> list[Atom]:
    clauses = goal.theory.definitions.clauses
    reads = goal.theory.network.clauses
    entries = (atom for atom in goal.poly.walk() if atom.kind == "entry" and any(c.body for c in reads[atom.name]))
    return [
        a
        for a in entries
        if len(reads[a.name]) == 1 or is_summed(a) or any(c.body for c, _ in clauses(goal.context, a))
    ]


def extreme(goal: Goal, atoms: Iterable[Atom], latest: bool) -> Layer:
    """The layer that is computed first, or last."""
    order, sign = goal.theory.network.order, 1 if latest else -1
    atoms = list(atoms)
    stage = sign * max(sign * order.position[atom.name][0] for atom in atoms)
    atoms = [atom for atom in atoms if order.position[atom.name][0] == stage]
    if not order.direction[atoms[0].name]:
        return Layer(max(atoms, key=lambda atom: sign * order.position[atom.name][1]).name, None)
    best, *others = [atom for atom in atoms if not is_summed(atom)] or atoms
    for atom in others:
        gap = (atom.indices[0] - best.indices[0]) * (sign * order.direction[atom.name])
        later_name = sign * (order.position[atom.name][1] - order.position[best.name][1]) > 0
        if is_summed(atom) or gap.constant == 0 and not gap.terms:
            best = atom if later_name else best
        elif goal.context.facts.entails(gap):
            best = atom
    return Layer(best.name, None if is_summed(best) else best.indices[0])


def guard_on_members(goal: Goal) -> Atom | None:
    """A bracket such as `l = L`, which decides what there is to unfold."""
    brackets = [atom for atom in goal.poly.atoms if atom.kind in ("ge", "eq")]
    if not brackets:
        return None
    is_family = goal.theory.network.is_family
    members = [a.indices[0] for a in goal.poly.walk() if a.kind in ("entry", "place") and is_family(a.name)]
    indices = frozenset().union(*[member.free for member in members])
    return next((atom for atom in brackets if atom.free <= indices), None) if members else None


def names(poly: Poly) -> set[str]:
    return {tag[1:] for tag in poly.tags if tag[0] in "$@"}


def layers_of_slopes(goal: Goal, poly: Poly) -> frozenset[Layer]:
    direction = goal.theory.network.order.direction
    places = [place for atom in poly.walk() if atom.kind == "slope" for place in ends(atom)[1]]
    return frozenset(Layer(p.name, p.indices[0] if direction[p.name] and not is_summed(p) else None) for p in places)


def terms_with(goal: Goal, name: str) -> int:
    return sum(any(f"${name}" in atom.tags for atom, _ in monomial) for monomial in goal.poly.terms)


def is_common_factor(goal: Goal, name: str) -> bool:
    degrees = {_degree(monomial, name) for monomial in goal.poly.terms}
    return len(degrees) == 1 < len(goal.poly.terms) and 0 not in degrees


def _degree(monomial: Monomial, name: str) -> Rational:
    """Not counting where it stands inside a function."""
    inner = (e * _degree(next(iter(a.args[0].terms)), name) for a, e in monomial if a.kind == "sum")
    return sum(e for atom, e in monomial if (atom.kind, atom.name) == ("entry", name)) + sum(inner)
