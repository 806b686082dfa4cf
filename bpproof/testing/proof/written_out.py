"""Arrays written out entry by entry, for code whose indices the kernel cannot follow: loops, im2col, argmax."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bpproof.testing.exact import each
from bpproof.testing.proof.constants import Constants, rational_of
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node, cone, in_order


def _split(term: Node) -> tuple[Fraction, tuple[Node, ...]]:
    """A term as its coefficient and its other factors."""
    factors = term.args if term.op == "mul" else (term,)
    return (factors[0].detail, factors[1:]) if factors[0].op == "number" else (Fraction(1), factors)


def _number(value: Fraction) -> Node:
    return Node("number", (), (), value)


def _term(coefficient: Fraction, factors: Sequence[Node]) -> Node:
    if not coefficient or not factors:
        return _number(coefficient)
    args = factors if coefficient == 1 else [_number(coefficient), *factors]
    return args[0] if len(args) == 1 else Node("mul", args, ())


def _product(*terms: Node) -> Node:
    coefficient, factors = Fraction(1), list[Node]()
    for own, rest in map(_split, terms):
        coefficient = coefficient if own == 1 else coefficient * own
        factors += rest
    return _term(coefficient, in_order(factors))


def _sum(*terms: Node) -> Node:
    total: dict[tuple[Node, ...], Any] = {}
    for term in terms:
        for own, factors in map(_split, term.args if term.op == "add" else (term,)):
            total[factors] = total[factors] + own if factors in total else own
    kept = in_order(_term(own, factors) for factors, own in total.items() if own)
    return Node("add", kept, ()) if kept[1:] else kept[0] if kept else _number(Fraction(0))


def _where(condition: Node, then: Node, otherwise: Node) -> Node:
    if condition.op == "number":
        return then if condition.detail else otherwise
    return (
        _sum(otherwise, _product(condition, _sum(then, _product(_number(Fraction(-1)), otherwise))))
        if otherwise.op != "number" or otherwise.detail
        else _product(condition, then)
    )


class WrittenOut:
    """Sums and products are flattened and sorted, so that the order of a loop makes no difference."""

    def __init__(self, roots: Sequence[Node], cut: Collection[Node], constants: Constants) -> None:
        self.constants, self.arrays = constants, dict[Node, np.ndarray]()
        uses = Counter(arg for node in cone(roots, cut) if node not in cut for arg in node.args)
        self._chains: dict[Node, list[np.ndarray]] = {}
        for node in cone(roots, cut):
            if node.op == "add" and node not in cut:  # a long run of `+=` is added up once, at its end
                self._chains[node] = [
                    t
                    for a in node.args
                    for t in (self._chains[a] if a in self._chains and uses[a] == 1 else [self._read(a)])
                ]
            else:
                args = [] if node in cut else list(map(self._read, node.args))
                self.arrays[node] = np.broadcast_to(self._written(node, args, node in cut), node.shape)
        self.roots = list(map(self._read, roots))

    def _read(self, node: Node) -> np.ndarray:
        if node not in self.arrays:
            self.arrays[node] = np.broadcast_to(
                each(_sum, *self._chains[node])
                if len(self._chains[node]) < 30
                else _along_last(np.stack(np.broadcast_arrays(*self._chains[node]), -1)),
                node.shape,
            )
        return self.arrays[node]

    def _scalar(self, value: Any) -> Node:
        node = self.constants.scalar(np.asarray(value))
        return node if (exact := rational_of(node)) is None else _number(exact)

    def _written(self, node: Node, args: list[np.ndarray], is_cut: bool) -> Any:
        if (value := rational_of(node)) is not None:
            return np.asarray(_number(value))
        if node.op == "constant":
            values, back = np.unique(node.detail, return_inverse=True)
            return np.array([self._scalar(value) for value in values])[back.reshape(node.detail.shape)]
        if is_cut or node.op in ("input", "first", "tied", "share", "inverse", "det"):
            return each(lambda k: Node("input", (), (), (node.serial, k)), op.positions(node.shape))
        if node.op in ("mul", "where"):
            return each(_product if node.op == "mul" else _where, *args)
        if node.op == "gather":
            return np.concatenate([arg.ravel() for arg in args])[node.detail]
        if node.op == "scatter":
            buckets: list[list[Node]] = [[] for _ in range(node.size)]
            for k, term in zip(node.detail.flat, args[0].flat, strict=True):
                buckets[k].append(term)
            return np.array([_sum(*terms) for terms in buckets]).reshape(node.shape)
        if node.op == "max":
            return np.array([Node("max", in_order(set(row)), ()) for row in args[0]])
        if node.op == "einsum":
            return self._einsum(node, args)
        return each(lambda *entries: Node(node.op, entries, (), node.detail), *args) if args else np.asarray(node)

    def _einsum(self, node: Node, args: list[np.ndarray]) -> np.ndarray:
        axes, result = node.detail
        order = list(dict.fromkeys([*result, *(name for names in axes for name in names)]))
        aligned = []
        for arg, names in zip(args, axes, strict=True):
            at = np.einsum(op.positions(arg.shape), names, [name for name in order if name in names])
            aligned.append(np.expand_dims(arg.ravel()[at], [k for k, name in enumerate(order) if name not in names]))
        return _along_last((each(_product, *aligned) if args[1:] else aligned[0]).reshape(*node.shape, -1))

    def differences(self) -> Iterator[tuple[Node, Node]]:
        """The pairs of entries that are not one node, but for those that only rename an earlier pair's inputs."""
        seen = set[Hashable]()
        for pair in zip(*(root.flat for root in self.roots), strict=True):
            if pair[0] is not pair[1]:
                nodes = cone(pair)
                number = {node: k for k, node in enumerate(nodes)}
                form = [(n.op, _detail(n), *map(number.get, n.args)) for n in nodes]
                if (key := (*map(number.get, pair), *form)) not in seen:
                    seen.add(key)
                    yield pair


def _detail(node: Node) -> Hashable:
    return None if node.op == "input" else node.serial if node.op == "constant" else node.detail


def _along_last(terms: np.ndarray) -> np.ndarray:
    return np.array([_sum(*row) for row in terms.reshape(-1, terms.shape[-1])]).reshape(terms.shape[:-1])
