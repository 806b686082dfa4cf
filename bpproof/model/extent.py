"""What a claim speaks of, in words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from bpproof.model import terms
from bpproof.model.network import Identity, Network
from bpproof.model.statements import Loop
from bpproof.model.text import text


def extent(network: Network, identities: Sequence[Identity], loops: Sequence[Loop] = ()) -> str:
    """For example: "for all sizes L, n{0..L}; any sigma, cost; all values of x, W; l in 1..L-1"."""
    sides = [side for identity in identities for side in (identity.left, identity.right)]
    clauses = [clause for name in network.cone(sides) for clause in network.clauses[name]]
    ranges = {r for each in identities for r in each.ranges} | {r for each in clauses for r in each.ranges}
    unknowns = {u.name for end in {end for r in ranges for end in (r.low, r.high)} for u in end.unknowns()}
    unknowns = unknowns.union(*map(_mentioned, network.formulas(sides)))
    free = {clause.name for clause in clauses if clause.body is None and clause.value is None}
    given = {clause.name for clause in clauses if clause.value is not None}
    sizes = [
        f"{name}{{{size.members.low}..{size.members.high}}}" if size.members else name
        for name, size in network.sizes.items()
        if name in unknowns
    ]
    parts = {
        "all sizes ": sizes,
        "any smooth ": [name for name in network.functions if name in unknowns],
        "all values of ": [name for name in (*network.clauses, *network.labels) if name in free or name in unknowns],
        "the given values of ": [name for name in network.clauses if name in given],
        "": [
            f"{text(index)} in {text(low)}..{text(high)}".replace(" - ", "-").replace(" + ", "+")
            for index, low, high in loops
        ],
    }
    listed = [words + ", ".join(names) for words, names in parts.items() if names]
    return "for " + "; ".join(listed) if listed else "for these numbers"


@lru_cache(maxsize=4096)
def _mentioned(formula: terms.Term) -> frozenset[object]:
    """The names of its sizes, labels and functions. A deep network's formulas recur in every claim."""
    called = [p.name for p in formula.walk() if isinstance(p, (terms.Generic, terms.Functional))]
    return frozenset([*called, *(u.name for n in terms.integers_in(formula) for u in n.unknowns())])
