"""Proving that a traced backward pass is the chain rule on the traced forward pass. See docs/gradcheck.md."""

from __future__ import annotations

from collections.abc import Sequence

from bpproof.testing.balls import Balls
from bpproof.testing.program import Program
from bpproof.testing.proof.cases import Cases, NotProved
from bpproof.testing.proof.constants import Constants
from bpproof.testing.proof.defined import made_total, require_defined
from bpproof.testing.proof.products import standard
from bpproof.testing.proof.signs import Signs
from bpproof.testing.proof.ties import require_sides, with_shares
from bpproof.tracing.graph import Node, rewritten

__all__ = ["NotProved", "prove", "thresholds"]
MOST_THRESHOLDS = 16


def prove(program: Program, samples: Sequence[Balls]) -> dict[float, str]:
    """Returns the constants that were taken as exact, or raises NotProved. The samples only guide the search."""
    from bpproof.testing.proof.sweep import Sweep, without_scalar_seed  # refuting needs no kernel and no SymPy

    constants, count = Constants(), len(program.wanted)
    general = {program.variables[name]: each.general(program.variables[name]) for name, each in program.domain.items()}

    def exactly(node: Node, args: list[Node]) -> Node:
        return general.get(node) or standard(constants.rule(node, args))

    nodes = rewritten(
        [*program.exact, *(program.claimed.nodes if program.claimed else ()), *program.forward.nodes], exactly
    )
    claimed, forward = nodes[count : 2 * count], nodes[2 * count :]
    exact = with_shares(nodes[:count], claimed)
    cases = Cases([*forward, *exact, *claimed], program.domain)
    signs = Signs(cases)
    require_sides(cases, signs, forward, claimed, samples)
    if guarded := require_defined(signs, forward, exact, claimed):
        exact, claimed = made_total(exact, guarded), made_total(claimed, guarded)
        cases = Cases([*exact, *claimed], program.domain)
    nodes = [cases.opened[node] for node in (*exact, *claimed)]
    if [seed.size for seed in program.seeds] == [1]:
        nodes = without_scalar_seed(nodes[:count], nodes[count:], program.seeds[0])
    sweep = Sweep(nodes[:count], nodes[count:], samples[:2], constants)
    for name, left, right in zip(program.wanted, nodes[count:], nodes[:count], strict=True):
        if not sweep.equal(left, right):
            raise NotProved(
                f"the kernel could not show that the gradient of {name} is the one that the chain rule gives"
            )
    return constants.taken


def thresholds(nodes: Sequence[Node]) -> list[float]:
    """The values at which something changes branch, or a denominator is 0."""
    cases = Cases(rewritten(nodes, Constants().rule))
    found = {cut for pieces in cases.pieces.values() for cut in pieces.cuts} | cases.gaps
    for node in cases.pieces:
        if node.op == "power" and node.detail < 0:
            pieces = cases.pieces[node.args[0]]
            if all(atom.op == "input" for atom, _ in pieces.pivot):
                found.update(-offset / slope for slope, offset in pieces.lines if slope)
    return [float(t) for t in sorted(found, key=abs)[:MOST_THRESHOLDS] if abs(t) < 1e300]
