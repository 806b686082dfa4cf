"""Proving two graphs equal a piece at a time, so that the cost follows their depth and not their number of paths.

Going from the inputs up, a node that has the values of an earlier one is put to the kernel, and if they are equal it is
replaced by that one. Values only suggest what to ask.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np

from bpproof.prove.prover import Effort, Proof, Prover
from bpproof.testing.balls import Ball, Balls
from bpproof.testing.exact import work
from bpproof.testing.proof.constants import Constants
from bpproof.testing.proof.lowering import Lowering, is_opaque, radices
from bpproof.testing.proof.written_out import WrittenOut
from bpproof.trace import operations as op
from bpproof.trace.graph import Node, cone

MOST_MISSES = 12
MOST_WRITTEN_OUT = 400_000
"""Scalar operations."""
MOST_ENTRIES = 300
"""Entries of different form that are put to the kernel for one identity."""
LONGEST_AS_ARRAYS = 300
"""Nodes. A longer formula comes from loops over entries."""


class Sweep:
    def __init__(self, roots: Sequence[Node], samples: Sequence[Balls], constants: Constants) -> None:
        self.samples, self.constants, self.rng = samples, constants, np.random.default_rng(0)
        self.merged: dict[Node, Node] = {}
        self._weights = self.rng.uniform(1, 2, 257)
        nodes = cone(roots)
        uses = Counter(arg for node in nodes for arg in node.args)
        in_a_sum = {arg for node in nodes if node.op == "add" for arg in node.args if uses[arg] == 1}
        earlier: dict[Hashable, Node] = {}
        misses = 0
        for node in nodes:
            new = self._rebuilt(node)
            if new.args and new.varies and not is_opaque(new) and (mark := self._fingerprint(node)):
                other = op.constant(0, new.shape) if mark == "zero" else earlier.setdefault(mark, new)
                wanted = mark == "zero" or (node not in in_a_sum and node not in roots)
                if other is not new and wanted and misses < MOST_MISSES:
                    proved = self._proved(new, other, Effort.FULL)
                    new, misses = other if proved else new, misses + (not proved)
            self.merged[node] = new

    def equal(self, left: Node, right: Node) -> bool:
        return self._proved(self.merged[left], self.merged[right], Effort.UTMOST)

    def _rebuilt(self, node: Node) -> Node:
        args = [self.merged[arg] for arg in node.args]
        if node.op in ("mul", "einsum", "scatter") and any(arg.number == 0 for arg in args):
            return op.constant(0, node.shape)
        return op.rebuilt(node, args)

    def _fingerprint(self, node: Node) -> Hashable:
        balls = [sample(node) for sample in self.samples]
        if all(self._cancels(node, sample) for sample in self.samples):
            return "zero"
        weights = np.resize(self._weights, node.size)
        marks = [np.ravel(ball.mid) @ weights for ball in balls]
        return (node.shape, *[f"{mark:.8g}" for mark in marks]) if np.isfinite(marks).all() else None

    @staticmethod
    def _cancels(node: Node, sample: Balls) -> bool:
        """In a deep graph the balls are too wide to tell."""
        size, ball = abs(sample(node).mid).max(), sample(node)
        operands = min if node.op in ("mul", "einsum") else max
        is_small = size <= 1e-9 * operands(abs(sample(arg).mid).max() for arg in node.args)
        return bool((abs(ball.mid) <= ball.rad).all()) and (
            is_small or all(abs(sample(a).mid).max() < 1e-14 for a in node.args)
        )

    def _proved(self, left: Node, right: Node, effort: Effort) -> bool:
        if left is right:
            return True
        tried = 0
        for cut in _cuts(left, right):
            if self._holds_freely(left, right, cut):
                if self._as_arrays(left, right, cut, Effort.FULL) or self._by_entries(left, right, cut):
                    return True
                if effort is not Effort.UTMOST:
                    return False
                if (tried := tried + 1) == 2:
                    break
        return effort is Effort.UTMOST and self._as_arrays(left, right, (), effort)

    def _holds_freely(self, left: Node, right: Node, cut: Collection[Node]) -> bool:
        """Whether the two still seem equal when the cut nodes move on their own."""
        sample = self.samples[0]
        mids = {node: sample(node).mid for node in cut}
        moved = {
            n: Ball(x + 1e-3 * self.rng.random(n.shape) * (abs(x) + (x == 0)), np.zeros(n.shape))
            for n, x in mids.items()
        }
        balls = Balls(sample.point, decided=True, known=moved)
        return not balls(left).apart(balls(right)).any()

    def _as_arrays(self, left: Node, right: Node, cut: Collection[Node], effort: Effort) -> bool:
        nodes = [node for node in cone([left, right], cut) if node not in cut]
        if len(nodes) > LONGEST_AS_ARRAYS:
            return False
        radix = radices(nodes)
        return any(_by_kernel(Lowering(left, right, cut, each), effort) for each in ([radix, {}] if radix else [{}]))

    def _by_entries(self, left: Node, right: Node, cut: Collection[Node]) -> bool:
        if work([left, right], cut) > MOST_WRITTEN_OUT:
            return False
        pairs = list(WrittenOut([left, right], cut, self.constants).differences())
        return len(pairs) <= MOST_ENTRIES and all(_by_kernel(Lowering(*pair, (), {}), Effort.FULL) for pair in pairs)


def _by_kernel(lowering: Lowering, effort: Effort) -> bool:
    return isinstance(Prover(lowering.network).attempt(lowering.identity, "", effort, plain=True), Proof)


def _is_mask(node: Node) -> bool:
    """Whether it is made of branches alone. Left free, it would be more than 0 or 1."""
    return node.op == "above" or (
        node.op in ("where", "gather") and all(not a.varies or _is_mask(a) for a in node.args)
    )


def _cuts(left: Node, right: Node) -> Iterator[set[Node]]:
    """The latest nodes that both sides are built from, and then such sets further and further back."""
    if right.varies:
        shared = set(cone([left])).intersection(cone([right]))
    else:
        shared = {node for node, uses in Counter(arg for node in cone([left]) for arg in node.args).items() if uses > 1}
    shared = {node for node in shared if node.varies and node.args and not _is_mask(node)}
    opened = 0
    while True:
        cut = [node for node in cone([left, right], shared) if node in shared]
        yield set(cut)
        latest = [node for node in cut if not is_opaque(node)][-1 - opened // 2 :]
        if not latest:
            return
        opened += len(latest)
        shared.difference_update(latest)
