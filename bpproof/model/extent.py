"""What a claim speaks of, in words."""

from __future__ import annotations

from collections.abc import Sequence

from bpproof.model import terms
from bpproof.model.network import Identity, Network
from bpproof.model.statements import Loop
from bpproof.model.text import text


def extent(network: Network, identities: Sequence[Identity], loops: Sequence[Loop] = ()) -> str:
    """For example: "for all sizes L, n{0..L}; any sigma, cost; all values of x, W; l in 1..L-1"."""
    sides = [side for identity in identities for side in (identity.left, identity.right)]
    clauses = [clause for name in network.cone(sides) for clause in network.clauses[name]]
    formulas = network.formulas(sides)
    ranges = [*(r for identity in identities for r in identity.ranges), *(r for c in clauses for r in c.ranges)]
    integers = [n for formula in formulas for n in terms.integers_in(formula)]
    integers += [end for each in ranges for end in (each.low, each.high)]
    unknowns = {unknown.name for n in integers for unknown in n.unknowns()}
    called = {p.name for f in formulas for p in f.walk() if isinstance(p, (terms.Generic, terms.Functional))}
    free = {clause.name for clause in clauses if clause.body is None and clause.value is None}
    given = {clause.name for clause in clauses if clause.value is not None}
    sizes = [
        f"{name}{{{size.members.low}..{size.members.high}}}" if size.members else name
        for name, size in network.sizes.items()
        if name in unknowns
    ]
    parts = {
        "all sizes ": sizes,
        "any smooth ": [name for name in network.functions if name in called],
        "all values of ": [name for name in (*network.clauses, *network.labels) if name in free or name in unknowns],
        "the given values of ": [name for name in network.clauses if name in given],
        "": [
            f"{text(index)} in {text(low)}..{text(high)}".replace(" - ", "-").replace(" + ", "+")
            for index, low, high in loops
        ],
    }
    listed = [words + ", ".join(names) for words, names in parts.items() if names]
    return "for " + "; ".join(listed) if listed else "for these numbers"
