"""Why what is proved between the ties holds on them too.

The kernel proves the identity with each branch free to go either way, whatever the data. So if the backward pass
treats a tie as it treats one side, its value there is the chain rule with the slopes of that side.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from bpproof.testing.balls import Balls
from bpproof.testing.proof.cases import Cases, NotProved
from bpproof.testing.proof.signs import Signs
from bpproof.tracing import operations as op
from bpproof.tracing.graph import KINKS, Node, cone, rewritten

Tie = tuple[Node, Fraction]
MOST_MATCHED = 200_000


def require_sides(
    cases: Cases, signs: Signs, forward: Sequence[Node], claimed: Sequence[Node], samples: Sequence[Balls]
) -> None:
    """Each tie must go to one side throughout, or be one mixture of both in which the backward pass is affine.

    The forward pass must take the same side, unless the tie has measure zero.
    """
    sides: dict[Tie, set[Fraction | None]] = {}
    mixed: dict[Tie, set[Node]] = {}
    for roots in (claimed, forward):
        for node in cases.steps(roots):
            pieces = cases.pieces[node]
            for cut, side in pieces.jumps():
                tie = cases.tie(pieces.pivot, cut)
                if roots is claimed or not _is_rare(tie, [atom for atom, _ in pieces.pivot], signs, samples[0]):
                    sides.setdefault(tie, set()).add(side if roots is claimed or side in (0, 1) else None)
                    mixed.setdefault(tie, set()).update([node] if side not in (0, 1) else [])
    chosen = {}
    for tie, (side, *others) in sides.items():
        if others or side is None or not 0 <= side <= 1 or (mixed[tie] and not _is_affine(claimed, mixed[tie])):
            raise NotProved(
                f"a tie at {float(tie[1]):g} is treated like neither of its sides, and that case is undecided"
            )
        chosen[tie] = side
    if chosen and not _are_compatible(chosen, samples):
        raise NotProved("two branches change at the same points, and take opposite sides there")


def _is_rare(tie: Tie, atoms: list[Node], signs: Signs, sample: Balls) -> bool:
    """An analytic function that is not constant takes a value on a set of measure zero."""
    for node in cone(atoms):
        has_branch_point = (
            node.detail == "log" if node.op == "apply" else node.op == "power" and node.detail.denominator > 1
        )
        if node.op in KINKS or (has_branch_point and not signs.positive(node.args[0])):
            return False
    ball = sample(tie[0])
    return bool((abs(ball.mid - float(tie[1])) > 2 * ball.rad + 1e-9).all())


def _is_affine(roots: Sequence[Node], steps: set[Node]) -> bool:
    degree: dict[Node, int] = {}
    for node in cone(roots, steps):
        own = [degree.get(arg, 0) for arg in node.args]
        if node in steps:
            degree[node] = 1
        elif node.op in ("mul", "einsum"):
            degree[node] = sum(own)
        elif node.op in ("add", "gather", "scatter") or (node.op == "where" and not own[0]):
            degree[node] = max(own)
        else:
            degree[node] = 2 * any(own)
    return all(degree[root] <= 1 for root in roots)


def _are_compatible(sides: dict[Tie, Fraction], samples: Sequence[Balls]) -> bool:
    """Gaps that are multiples of each other tie together, as in relu(x[0] - x[1]) - relu(x[1] - x[0]).

    Their kinks may cancel, so they must take the same side. Three points tell the other gaps apart.
    """
    gaps = np.array([np.concatenate([np.ravel(at(pivot).mid - float(cut)) for pivot, cut in sides]) for at in samples])
    side = np.concatenate([np.full(pivot.size, float(each) - 0.5) for (pivot, _), each in sides.items()])
    side, ratios = side * np.sign(gaps[0]), gaps[1:] / gaps[0]
    order = np.argsort(ratios[0])
    side, ratios = side[order], ratios[:, order]
    together = np.isclose(ratios[:, 1:], ratios[:, :-1], 1e-9, 0) & np.isfinite(ratios[:, 1:])
    constant = np.isclose(ratios[:, 1:], 1, 1e-9, 0).all(0) | (ratios[:, 1:] == 0).all(0)
    return not (together.all(0) & ~constant & (side[1:] != side[:-1])).any()


def with_shares(exact: Sequence[Node], claimed: Sequence[Node]) -> list[Node]:
    """The slope of a maximum may be any weights on its largest entries. Take those that the backward pass has."""
    weights = {
        node.args[0]: node if node.op == "first" else op.divide(node, op.total(node, -1, keepdims=True))
        for node in cone(claimed)
        if node.op in ("first", "tied")
    }
    by_window: dict[frozenset[tuple[int, int]], dict[tuple[int, int], int]] = {}

    def matched(rows: Node) -> Node | None:
        if not by_window and sum(each.size for each in weights) < MOST_MATCHED:
            for each, start in zip(weights, op.starts(list(weights)), strict=False):
                for k, row in enumerate(_entries(each)):
                    by_window[frozenset(row)] = (
                        {entry: start + k * len(row) + j for j, entry in enumerate(row)}
                        if len(set(row)) == len(row)
                        else {}
                    )
        windows = [(by_window.get(frozenset(row)), row) for row in _entries(rows)] if by_window else []
        if not windows or not all(found and len(found) == len(row) for found, row in windows):
            return None
        return op.gather(list(weights.values()), [[found[entry] for entry in row] for found, row in windows if found])

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op != "share" or not weights:
            return op.rebuilt(node, args)
        return weights.get(node.args[0]) or matched(node.args[0]) or node

    return rewritten(exact, rule)


def _entries(rows: Node) -> list[list[tuple[int, int]]]:
    """Which entry of which node each is. Entries of padding are told apart by their order."""
    serial, entry = np.empty((2, *rows.shape), int)
    for source, here, entries in op.parts(*op.origin(rows)):
        serial[here], entry[here] = source.serial, entries if source.number is None else np.cumsum(here, -1)[here]
    return [list(zip(*row, strict=True)) for row in zip(serial.tolist(), entry.tolist(), strict=True)]
