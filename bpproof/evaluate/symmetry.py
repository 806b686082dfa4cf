"""Long sums in a few steps, at points where each tensor, and the weights of each functional, repeat themselves.

Suppose that an input's entries stay the same once an index passes `VARIED`, and that entry indices are used only as
whole subscripts and in tests of equality. Cut the integers at every bound of a range and around every fixed subscript.
A permutation within the pieces then changes no input, range or test, and so no value. Hence in a sum, the terms of one
piece are equal, but for those whose index is held by an outer index or by the variable of a derivative.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from bpproof.model import terms
from bpproof.model.integers import Linear, Unknown, integer
from bpproof.model.network import Identity, Network

VARIED = 2


@dataclass(frozen=True)
class Symmetry:
    identity: Identity
    """It holds of this identity and its hypotheses, and of nothing else."""
    rigid: frozenset[Unknown]
    """Indices that are not permuted: members, and those that are computed with."""
    cuts: frozenset[Linear]
    """The last number of each piece."""


def clipped(indices: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([min(index, VARIED + 1) for index in indices])


def classes(span: range, cuts: Collection[int], held: Collection[int]) -> Iterator[tuple[int, int]]:
    """One index from each class of equal terms, and the size of that class."""
    edges = sorted({span.start - 1, *(cut for cut in cuts if cut in span), span.stop - 1}) if span else []
    for before, last in pairwise(edges):
        own = sorted({index for index in held if before < index <= last})
        yield from ((index, 1) for index in own)
        if others := last - before - len(own):
            yield next(index for index in range(before + 1, last + 1) if index not in own), others


def parts_under(network: Network, roots: Sequence[terms.Term]) -> list[terms.Term]:
    """Every term that these may read, also through names."""
    bodies = [clause.body for name in network.cone(roots) for clause in network.clauses[name] if clause.body]
    return [part for root in (*roots, *bodies) for part in root.walk()]


def symmetry_of(network: Network, identity: Identity) -> Symmetry | None:
    """None if the identity can tell one entry from another by more than equality."""
    hypotheses = (*network.hypotheses, *identity.hypotheses)
    roots = [identity.left, identity.right, *(test for each in hypotheses for test in each.tests)]
    clauses = [clause for name in network.cone(roots) for clause in network.clauses[name]]
    parts = parts_under(network, roots)
    if any(c.value is not None and c.axes for c in clauses) or any(
        isinstance(p, (terms.Inverse, terms.Det, terms.Chain)) for p in parts
    ):
        return None
    ranges = [*identity.ranges, *(r for each in hypotheses for r in each.ranges), *(r for c in clauses for r in c.axes)]
    ranges += [part.over for part in parts if isinstance(part, terms.Reduce)]
    ranges += [axis for part in parts if isinstance(part, terms.Array) for axis in part.axes]
    subscripts = [axis.index.linear for clause in clauses for axis in clause.axes]
    numbers = [bound for each in ranges for bound in (each.low, each.high)]
    numbers += [clause.members.index.linear for clause in clauses if clause.members]
    pairs = []
    for part in parts:
        if isinstance(part, (terms.Ref, terms.Generic, terms.Functional)):
            numbers += [part.member] if part.member else []
            subscripts += part.indices if isinstance(part, terms.Ref) else ()
        elif isinstance(part, terms.IndexTest) and _compares_two(part):
            pairs.append([unknown.linear for unknown, _ in part.difference.terms])
        elif isinstance(part, (terms.Whole, terms.IndexTest)):
            numbers.append(part.value if isinstance(part, terms.Whole) else part.difference)
    if any(unknown.kind == "label" for n in numbers for unknown in n.unknowns()):
        return None
    rigid = frozenset(index for n in numbers for index in n.free)
    subscripts += [n for pair in pairs if not all(n.bare in rigid for n in pair) for n in pair]
    cuts = [integer(cut) for cut in range(VARIED + 1)]
    for n in subscripts:  # the list grows by the subscripts of labels
        if n.bare and n.bare.kind == "label" and not (n.bare.indices[0].free or n.bare.indices[1].free):
            subscripts += n.bare.indices[2:]
            cuts += network.labels[n.bare.name].shape
        elif not n.free and all(unknown.kind != "label" for unknown in n.unknowns()):
            cuts += [n - 1, n]
        elif not n.bare or n.bare.kind != "index" or n.bare in rigid:
            return None
    for bound in (n for each in ranges if each.index not in rigid for n in (each.low - 1, each.high)):
        if bound.bare and bound.bare.kind == "table":
            cuts += map(integer, bound.bare.name[2])
        elif bound.free:
            return None
        else:
            cuts.append(bound)
    return Symmetry(identity, rigid, frozenset(cuts))


def _compares_two(test: terms.IndexTest) -> bool:
    """Whether it is `i == j` or `i != j`, between indices or labels."""
    difference = test.difference
    plain = all(unknown.kind in ("index", "label") for unknown, _ in difference.terms) and not difference.constant
    return plain and test.relation in ("==", "!=") and sorted(c for _, c in difference.terms) == [-1, 1]
