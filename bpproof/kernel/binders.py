"""The one owner of bound indices: opening and closing binders, and the order in which a sum names its indices.

Only `renamed`, `opened` and `closed` bear on soundness. The rest chooses among equal forms.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from bpproof.kernel.polynomials import Atom, Factor, Monomial, Poly, bound_indices, is_bound
from bpproof.model.integers import Linear, Unknown, fingerprint


def renamed(poly: Poly, names: Mapping[Unknown, Unknown]) -> Poly:
    """Rename free indices one to one, to names that are neither free nor bound in `poly`."""
    return Poly({_in_order([(renamed_atom(a, names), e) for a, e in m]): c for m, c in poly.terms.items()})


def _in_order(factors: list[Factor]) -> Monomial:
    return tuple(sorted(factors, key=lambda factor: factor[0].key))


def renamed_atom(atom: Atom, names: Mapping[Unknown, Unknown]) -> Atom:
    used = frozenset([(old, names[old]) for old in atom.free if old in names])
    if not used:
        return atom
    if used not in atom.memo:
        names = dict(used)
        values = {old: new.linear for old, new in used}
        indices = tuple([index.substitute(values) for index in atom.indices])
        if atom.kind == "eq":
            indices = (oriented(indices[0]),)
        atom.memo[used] = Atom(atom.kind, atom.name, indices, tuple([renamed(a, names) for a in atom.args]), atom.binds)
    return atom.memo[used]


def opened(atom: Atom, indices: Sequence[Unknown]) -> Poly:
    """The body of a binder, with these fresh indices for the bound ones."""
    return renamed(atom.args[0], dict(zip(atom.bound, indices, strict=True)))


def closed(kind: str, name: Any, own: tuple[Linear, ...], indices: Sequence[Unknown], body: Poly) -> Atom:
    """Bind the indices. They are named by a height above all in the body, so nothing is captured."""
    height = max([atom.height for atom in body.atoms], default=0) + 1
    names = dict(zip(indices, bound_indices(height, len(indices)), strict=True))
    return Atom(kind, name, own, (renamed(body, names),), len(indices))


def oriented(n: Linear) -> Linear:
    """`n` or `-n`, the same for both."""
    return -n if n.terms and n.terms[0][1] < 0 else n


def role(atom: Atom, index: Unknown | None = None) -> int:
    """A hash of the part that one index plays in the atom, blind to the names of the other free indices."""
    which = index if index in atom.free else None
    if which not in atom.memo:
        indices = [_linear_role(n, which) for n in atom.indices]
        if atom.kind == "eq":
            indices[0] += _linear_role(-atom.indices[0], which)
        args = [sum([hash((monomial_role(m, which), 2 * c)) for m, c in arg.terms.items()]) for arg in atom.args]
        atom.memo[which] = hash((fingerprint((atom.kind, atom.name)), *indices, *args))
    return atom.memo[which]


def monomial_role(monomial: Monomial, index: Unknown | None = None) -> int:
    return sum([hash((role(atom, index), 2 * e)) for atom, e in monomial])


def _linear_role(n: Linear, index: Unknown | None) -> int:
    total = 0
    for unknown, c in n.terms:
        if unknown.kind == "index":
            colour = 1 if unknown is index else unknown.key if is_bound(unknown) else 0
        else:
            colour = hash((fingerprint(unknown.name), *[_linear_role(inner, index) for inner in unknown.indices]))
        total += hash((colour, 2 * c))
    return hash((total, 2 * n.constant))


def in_canonical_order(indices: Sequence[Unknown], monomial: Monomial) -> list[Unknown]:
    """Order a sum's indices by colour refinement, so that the order does not depend on their names."""
    if len(indices) == 1:
        return list(indices)
    members = [(atom, 2 * e, [i for i in indices if i in atom.free]) for atom, e in monomial]
    colours = _refined(dict.fromkeys(indices, 0), members)
    for outer in sorted({i for atom, _ in monomial for i in atom.free} - set(indices), key=lambda i: i.key):
        if len(set(colours.values())) < len(indices):
            near = {i: sum([hash((role(a, i), role(a, outer))) for a, _, own in members if i in own]) for i in indices}
            colours = _refined({i: hash((colours[i], near[i])) for i in indices}, members)
    while len(set(colours.values())) < len(indices):  # the tied indices are nearly always interchangeable
        tied = [i for i in indices if list(colours.values()).count(colours[i]) > 1]
        chosen = min(tied, key=colours.__getitem__)
        colours = _refined({**colours, chosen: colours[chosen] + 1}, members)
    return sorted(indices, key=colours.__getitem__)


def _refined(colours: dict[Unknown, int], members: list[tuple[Atom, Any, list[Unknown]]]) -> dict[Unknown, int]:
    while True:
        new = dict(colours)
        for atom, e, own in members:
            around = sum([hash((role(atom, i), colours[i])) for i in own])
            for i in own:
                new[i] += hash((role(atom, i), e, around))
        count = len(set(new.values()))
        if count == len(new) or count <= len(set(colours.values())):
            return new
        colours = new


def subscripts(atom: Atom) -> tuple[tuple[int, Linear], ...]:
    """Each subscript inside the atom that mentions only free indices, with a hash of the axis that it stands in."""
    if "subscripts" not in atom.memo:
        found = [each for arg in atom.args for inner in arg.atoms for each in subscripts(inner)]
        if atom.kind in ("entry", "place", "slot", "generic", "functional", "inverse"):
            found += [(fingerprint((atom.kind, atom.name, axis)), n) for axis, n in enumerate(atom.indices)]
        labels = [u for n in atom.indices for u in n.unknowns() if u.kind == "label"]
        found += [(fingerprint((u.name, axis)), n) for u in labels for axis, n in enumerate(u.indices[2:])]
        atom.memo["subscripts"] = tuple({each: None for each in found if each[1].free and each[1].free <= atom.free})
    return atom.memo["subscripts"]
