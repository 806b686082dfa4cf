"""Proving two graphs equal a piece at a time, so that the cost follows their depth and not their number of paths.

Going from the inputs up, a node that has the values of an earlier one is put to the kernel, and if they are equal it is
replaced by that one. Values only suggest what to ask.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from fractions import Fraction
from itertools import islice
from math import inf

import numpy as np

from bpproof.prove.prover import Effort, Proof, Prover
from bpproof.testing.balls import Ball, Balls
from bpproof.testing.exact import work
from bpproof.testing.proof.constants import Constants
from bpproof.testing.proof.lowering import Lowering, is_opaque, radices
from bpproof.testing.proof.written_out import WrittenOut
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node, cone, rewritten

MOST_MISSES, MOST_OPENED = 12, 200
MOST_WRITTEN_OUT = 400_000
"""Scalar operations."""
MOST_ENTRIES = 300
"""Entries of different form that are put to the kernel for one identity."""
LONGEST_AS_ARRAYS = 300
"""Nodes. A longer formula comes from loops over entries."""


class Sweep:
    def __init__(
        self, exact: Sequence[Node], claimed: Sequence[Node], samples: Sequence[Balls], constants: Constants
    ) -> None:
        self.samples, self.constants, self.rng = samples, constants, np.random.default_rng(0)
        self.merged: dict[Node, Node] = {}
        self._weights = self.rng.uniform(1, 2, 257)
        self._earlier: dict[Hashable, list[tuple[Node, float]]] = defaultdict(list)
        roots, first = {*exact, *claimed}, cone(exact)
        nodes = [*first, *cone(claimed, set(first))]
        uses = Counter(arg for node in dict.fromkeys(nodes) for arg in node.args)
        in_a_sum = {arg for node in nodes if node.op == "add" for arg in node.args if uses[arg] == 1}
        misses = 0
        for k, node in enumerate(nodes):
            if node in self.merged:
                continue
            new = self._rebuilt(node)
            if new.args and new.varies and not is_opaque(new):
                other = self._twin(node, new, scaled=k >= len(first) and uses[node] > 1)
                wanted = other.number == 0 or (node not in in_a_sum and node not in roots)
                if other is not new and wanted and misses < MOST_MISSES:
                    proved = self._proved(new, other, is_last=False)
                    new, misses = other if proved else new, misses + (not proved)
            self.merged[node] = new

    def equal(self, left: Node, right: Node) -> bool:
        return self._proved(self.merged[left], self.merged[right], is_last=True)

    def _rebuilt(self, node: Node) -> Node:
        args = [self.merged[arg] for arg in node.args]
        if node.op in ("mul", "einsum", "scatter") and any(arg.number == 0 for arg in args):
            return op.constant(0, node.shape)
        return op.rebuilt(node, args)

    def _twin(self, node: Node, new: Node, scaled: bool) -> Node:
        """Zero, or an earlier node, or if `scaled` a multiple of one, that has the values of this one. Else itself."""
        if all(_cancels(node, sample) for sample in self.samples):
            return op.constant(0, node.shape)
        weights = np.resize(self._weights, node.size)
        size, second = (np.ravel(sample(node).mid) @ weights for sample in self.samples)
        if not np.isfinite(second / size):
            return new
        alike = self._earlier[node.shape, f"{second / size:.8g}"]
        if same := [other for other, its_size in alike if abs(size / its_size - 1) < 1e-9]:
            return new if self.samples[0](node).apart(self.samples[0](same[0])).any() else same[0]
        if scaled and alike and alike[0][0] not in cone([new]):
            factor = Fraction(size / alike[0][1]).limit_denominator(10_000)
            if abs(factor * alike[0][1] / size - 1) < 1e-11:
                return op.mul(op.rational(factor), alike[0][0])
        alike.append((new, size))
        return new

    def _proved(self, left: Node, right: Node, is_last: bool) -> bool:
        """More is spent on an identity that the proof cannot do without."""
        if left is right:
            return True
        cut = self._cut(left, right)
        nodes = [node for node in cone([left, right], cut) if node not in cut]
        only_moves = not any(node.op in ("apply", "power") and node.varies for node in nodes)
        irregular = only_moves and any(
            node.op == "scatter" or (node.op == "gather" and node.args[1:]) for node in nodes
        )
        limit = MOST_WRITTEN_OUT if is_last or only_moves else MOST_WRITTEN_OUT // 40
        if self._as_arrays(left, right, cut, Effort.GLANCE if irregular else Effort.FULL):
            return True
        if self._by_entries(left, right, cut, limit) or (irregular and self._as_arrays(left, right, cut, Effort.FULL)):
            return True
        return is_last and not irregular and self._as_arrays(left, right, (), Effort.FULL if cut else Effort.UTMOST)

    def _cut(self, left: Node, right: Node) -> set[Node]:
        """The latest nodes under both sides whose formulas do not seem to matter to the identity."""
        shared = set(cone([left])).intersection(cone([right])) if right.varies else set(cone([left])[:-1])
        shared = {node for node in shared if node.varies and node.args and not _is_mask(node)}
        free: set[Node] = set()
        for turn in range(MOST_OPENED):
            cut = [node for node in cone([left, right], shared) if node in shared]
            untried = [node for node in cut if node not in free and not is_opaque(node)]
            if not untried or (not turn and self._holds_freely(left, right, cut, untried)):
                return set(cut)
            if self._holds_freely(left, right, cut, untried[-1:]):
                free.add(untried[-1])
            else:
                shared.remove(untried[-1])
        return free

    def _holds_freely(self, left: Node, right: Node, cut: Sequence[Node], moving: Sequence[Node]) -> bool:
        """Whether the two still seem equal when these nodes move on their own."""
        sample, known = self.samples[0], {}
        for node in cut:
            x = sample(node).mid
            change = 1e-2 * self.rng.random(node.shape) * (abs(x) + (x == 0)) if node in moving else 0
            known[node] = Ball(x + change, np.minimum(sample(node).rad, 1e-12 * abs(x).max()))
        balls = Balls(sample.point, decided=True, known=known)
        return not balls(left).apart(balls(right)).any()

    def _as_arrays(self, left: Node, right: Node, cut: Collection[Node], effort: Effort) -> bool:
        nodes = [node for node in cone([left, right], cut) if node not in cut]
        if len(nodes) > LONGEST_AS_ARRAYS:
            return False
        radix = radices(nodes)
        return any(_by_kernel(Lowering(left, right, cut, each), effort) for each in ([radix, {}] if radix else [{}]))

    def _by_entries(self, left: Node, right: Node, cut: Collection[Node], limit: int) -> bool:
        if work([left, right], cut) > limit:
            return False
        pairs = list(islice(WrittenOut([left, right], cut, self.constants).differences(), MOST_ENTRIES + 1))
        return len(pairs) <= MOST_ENTRIES and all(_by_kernel(Lowering(*pair, (), {}), Effort.FULL) for pair in pairs)


def _by_kernel(lowering: Lowering, effort: Effort) -> bool:
    return isinstance(Prover(lowering.network).attempt(lowering.identity, "", effort, plain=True), Proof)


def _cancels(node: Node, sample: Balls) -> bool:
    """Whether it seems to be 0. In a deep graph the balls alone are too wide to tell."""
    ball, sizes = sample(node), [abs(sample(arg).mid).max() for arg in node.args]
    scale = min(sizes) if node.op in ("mul", "einsum") else max(sizes)
    return bool((abs(ball.mid) <= ball.rad).all()) and abs(ball.mid).max() <= 1e-9 * scale


def _is_mask(node: Node) -> bool:
    """Whether it is made of branches alone. Left free, it would be more than 0 or 1."""
    return node.op == "above" or (
        node.op in ("where", "gather") and all(not a.varies or _is_mask(a) for a in node.args)
    )


def without_scalar_seed(exact: Sequence[Node], claimed: Sequence[Node], seed: Node) -> list[Node]:
    """Put 1 for a scalar grad_output, if the claimed gradients are proportional to it as the exact ones are."""
    degree: dict[Node, float] = {}
    for node in cone(claimed):
        own = [degree[arg] for arg in node.args]
        terms = {degree[arg] for arg in node.args[node.op == "where" :] if arg.number != 0}
        if node is seed or not any(own):
            degree[node] = node is seed
        elif node.op in ("mul", "einsum"):
            degree[node] = sum(own)
        else:
            is_linear = node.op in ("add", "gather", "scatter") or (node.op == "where" and not own[0])
            degree[node] = terms.pop() if is_linear and len(terms) == 1 else inf
    if any(degree[root] != 1 for root in claimed):
        return [*exact, *claimed]
    return rewritten(
        [*exact, *claimed], lambda node, args: op.constant(1, seed.shape) if node is seed else op.rebuilt(node, args)
    )
