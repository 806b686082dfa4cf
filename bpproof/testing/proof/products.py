"""One spelling for each product, so that `(A.T @ B).T` and `B.T @ A` are one node however large they are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node


def _upright(node: Node, names: Sequence[int]) -> tuple[Node, list[int]]:
    """The same operand with its axes in an order that does not depend on how it was transposed."""
    if node.op != "gather":
        return node, list(names)
    axes = range(len(names))
    profiles = [node.detail.sum(tuple(j for j in axes if j != k)) / (node.size // node.shape[k]) for k in axes]
    order = sorted(axes, key=lambda k: (-abs(np.diff(profiles[k])).sum() / max(node.shape[k] - 1, 1), node.shape[k]))
    return op.rearranged(node, lambda at: at.transpose(order)), [names[k] for k in order]


def standard(node: Node) -> Node:
    if node.op != "einsum" or len(node.args) < 2:
        return node
    axes, result = node.detail
    operands = sorted(map(_upright, node.args, axes), key=lambda operand: operand[0].serial)
    kept = [name for name in dict.fromkeys(name for _, names in operands for name in names) if name in result]
    product = op.einsum([arg for arg, _ in operands], [names for _, names in operands], kept)
    return op.rearranged(product, lambda at: at.transpose([kept.index(name) for name in result]))
