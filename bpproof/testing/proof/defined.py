"""That the backward pass divides by no zero, and takes no bad root or logarithm, where the forward pass does not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bpproof.testing.proof.cases import Cases, NotProved
from bpproof.testing.proof.signs import Signs
from bpproof.tracing import operations as op
from bpproof.tracing.graph import ENTRYWISE, Node, cone, rewritten


def _need(node: Node) -> bool | None:
    """Whether its operand must be positive, or only nonzero. None if it may be anything."""
    if node.op == "power" and (node.detail < 0 or node.detail.denominator > 1):
        return node.detail.denominator > 1
    return True if node.op == "apply" and node.detail == "log" else None


def _reads(roots: Sequence[Node]) -> Iterator[tuple[Node, tuple[Node, bool] | None]]:
    """Each node, with the innermost branch that it is read in, if it is read there entry by entry."""
    seen = set[tuple[Node, tuple[Node, bool] | None]]()
    pending: list[tuple[Node, tuple[Node, bool] | None]] = [(root, None) for root in roots]
    while pending:
        node, branch = read = pending.pop()
        if read not in seen:
            seen.add(read)
            yield read
            if node.op == "where":
                condition, then, otherwise = node.args
                pending += [(condition, branch), (then, (condition, True)), (otherwise, (condition, False))]
            else:
                pending += [(arg, branch if node.op in ENTRYWISE else None) for arg in node.args]


def _flattens(node: Node) -> bool:
    """Whether its slope in an operand can vanish, so that a corner of that operand need not show in it."""
    if node.op in ("mul", "einsum"):
        return sum(arg.varies for arg in node.args) > 1
    return node.op == "det" or (node.op == "power" and node.detail > 1) or (node.op == "apply" and node.detail == "cos")


def _smoothed_roots(cases: Cases, forward: Sequence[Node]) -> set[Node]:
    """The roots of which the forward pass may be differentiable at 0, as `norm(x)**2` and `x / (norm(x) + eps)` are.

    An affine radicand is no such case, since it is negative beside each of its zeros.
    """
    smoothed: set[Node] = set()
    roots_in: dict[Node, set[Node]] = {}
    for node in cone(forward):
        roots = roots_in[node] = set[Node]()
        for arg in node.args:
            if node.op in ("add", "gather"):  # two copies of one corner can cancel in a sum
                smoothed |= roots & roots_in[arg]
            roots |= roots_in[arg]
        is_root = node.op == "power" and node.detail > 0 and node.detail.denominator > 1
        if is_root and any(atom.op != "input" for atom, _ in cases.linear([(node.args[0], 1)]).pivot):
            roots.add(node)
        if _flattens(node):
            smoothed |= roots
            roots.clear()
    return smoothed


def require_defined(
    signs: Signs, forward: Sequence[Node], exact: Sequence[Node], claimed: Sequence[Node]
) -> dict[Node, Node]:
    """The chain rule's formula is held to it too, since the kernel's proof says nothing where that is undefined.

    Returns the operations that are defined only thanks to a branch, each with a mask of where it is read.
    """
    guarded: dict[Node, Node] = {}
    branches = {node for node in cone(forward) if node.op == "where" and node.args[0].varies}
    always = cone([*forward, *(node.args[0] for node in cone(forward, branches) if node in branches)], branches)
    unconditional = {node for node, branch in _reads(forward) if branch is None}.intersection(always)
    smoothed = _smoothed_roots(signs.cases, forward) & unconditional
    for node in unconditional:
        if node in smoothed:
            signs.assume_nonnegative(node.args[0])
        elif (positive := _need(node)) is not None:
            signs.assume(node.args[0], positive)
    inverted = {node.args[0] for node in always if node.op == "inverse"}
    for whose, roots in (("the backward pass", claimed), ("the chain rule", exact)):
        # A backward pass that is defined at the zero of a smoothed root is right there by continuity.
        for node in smoothed if roots is exact else ():
            signs.assume(node.args[0], positive=True)
        for node, branch in _reads(roots):
            if node.op == "inverse" and not _is_regular(node.args[0], inverted, signs):
                raise NotProved(f"{whose} inverts a matrix that may be singular")
            if (positive := _need(node)) is not None and node not in smoothed:
                test = Signs.positive if positive else Signs.nonzero
                if test(signs, node.args[0]):
                    continue
                if (
                    not branch
                    or np.broadcast_shapes(branch[0].shape, node.shape) != node.shape
                    or not test(signs.given(*branch), node.args[0])
                ):
                    trouble = "take a root or logarithm of what is not positive" if positive else "divide by 0"
                    raise NotProved(f"{whose} may {trouble} where the forward pass does not")
                read = op.broadcast(branch[0] if branch[1] else op.logical_not(branch[0]), node.shape)
                guarded[node] = op.logical_or(guarded[node], read) if node in guarded else read
    if not guarded.keys().isdisjoint(cone(guarded.values())):
        raise NotProved("a branch hangs on something that is defined only in another branch")
    return guarded


def made_total(roots: Sequence[Node], guarded: Mapping[Node, Node]) -> list[Node]:
    """Where a guarded operation is not read it gets 1, so that every node is defined wherever the forward pass is."""

    def rule(node: Node, args: list[Node]) -> Node:
        return op.rebuilt(node, [op.where(guarded[node], args[0], op.ONE)] if node in guarded else args)

    return rewritten(roots, rule)


def _is_regular(matrix: Node, inverted: set[Node], signs: Signs) -> bool:
    determinant = op.determinant(matrix)
    return matrix in inverted or (determinant in signs.cases.pieces and signs.nonzero(determinant))
