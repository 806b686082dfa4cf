"""The chain rule on a trace. The tests have the kernel prove each rule from its own derivatives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from bpproof.tracing import operations as op
from bpproof.tracing.graph import ENTRYWISE, STEPS, Node, cone

SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "exp": lambda t, y: y,
    "log": lambda t, y: op.power(t, -1),
    "tanh": lambda t, y: op.subtract(op.ONE, op.power(y, 2)),
    "sigmoid": lambda t, y: op.mul(y, op.subtract(op.ONE, y)),
    "softplus": lambda t, y: op.apply("sigmoid", t),
    "erf": lambda t, y: op.divide(op.mul(op.rational(2), op.apply("exp", op.negative(op.power(t, 2)))), op.sqrt(op.PI)),
    "sin": lambda t, y: op.apply("cos", t),
    "cos": lambda t, y: op.negative(op.apply("sin", t)),
    "arctan": lambda t, y: op.power(op.add(op.ONE, op.power(t, 2)), -1),
}
"""Of y = f(t)."""
MOST_MASKS = 3


def _slope(node: Node, k: int) -> Node:
    """Of a smooth entrywise operation, in its operand number k."""
    t = node.args[k]
    if node.op == "mul":
        return op.mul(*node.args[:k], *node.args[k + 1 :])
    if node.op == "apply":
        return SLOPES[node.detail](t, node)
    if node.op == "add":
        return op.ONE
    in_its_own_terms = {-1: op.power(node, 2), Fraction(1, 2): op.power(node, -1)}
    return op.mul(op.rational(node.detail), in_its_own_terms.get(node.detail) or op.power(t, node.detail - 1))


def _branches(node: Node) -> tuple[Node, Node, Node]:
    """A maximum or a `where`, as (condition, then, otherwise)."""
    return (op.greater(*node.args), *node.args) if node.op == "maximum" else node.args  # type: ignore[return-value]


def _moving(nodes: Sequence[Node], variables: Sequence[Node]) -> set[Node]:
    moving = set(variables)
    for node in nodes:
        if node.op not in STEPS and not moving.isdisjoint(node.args[node.op == "where" :]):
            moving.add(node)
    return moving


def gradients(outputs: Sequence[Node], seeds: Sequence[Node], variables: Sequence[Node]) -> list[Node]:
    """The gradient of the sum of all `output * seed`.

    An adjoint is kept apart by the branch that it comes from, so that the slope of a branch which is not taken,
    such as that of sqrt(x) in where(x > 0, sqrt(x), 0), is not read.
    """
    nodes = cone(outputs)
    moving = _moving(nodes, variables)
    adjoints: dict[Node, dict[Node, list[Node]]] = defaultdict(lambda: defaultdict(list))

    def give(arg: Node, mask: Node, amount: Node, shape: tuple[int, ...]) -> None:
        if arg.shape != shape:
            mask, amount = op.ONE, op.summed_to(op.broadcast(op.where(mask, amount, op.ZERO), shape), arg.shape)
        adjoints[arg][mask].append(amount)

    def whole(node: Node) -> Node:
        parts = [op.where(mask, op.add(*amounts), op.ZERO) for mask, amounts in adjoints[node].items()]
        return op.broadcast(op.add(*parts), node.shape)

    for output, seed in zip(outputs, seeds, strict=True):
        give(output, op.ONE, seed, output.shape)
    for node in reversed(nodes):
        if node not in moving or not adjoints[node] or node.op == "input":
            continue
        if node.op not in ENTRYWISE:
            for arg, amount in _pulled_back(node, whole(node), moving):
                give(arg, op.ONE, amount, arg.shape)
            continue
        by_mask = adjoints[node] if len(adjoints[node]) <= MOST_MASKS else {op.ONE: [whole(node)]}
        for mask, amounts in by_mask.items():
            g = op.add(*amounts)
            if node.op in ("maximum", "where"):
                condition, *branches = _branches(node)
                for arg, taken in zip(branches, (condition, op.logical_not(condition)), strict=True):
                    if arg in moving:
                        give(arg, op.mul(mask, taken), g, node.shape)
            else:
                for k in (k for k, arg in enumerate(node.args) if arg in moving):
                    give(node.args[k], mask, op.mul(g, _slope(node, k)), node.shape)
    return [whole(variable) for variable in variables]


def _pulled_back(node: Node, g: Node, moving: set[Node]) -> Iterator[tuple[Node, Node]]:
    a = node.args[0]
    if node.op == "gather":
        for source, here, entries in op.parts(node.args, node.detail):
            if source in moving and here.all():
                yield source, op.scatter(g, entries.reshape(g.shape), source.shape)
            elif source in moving:
                yield source, op.scatter(op.gather([g], np.flatnonzero(here)), entries, source.shape)
    elif node.op == "scatter":
        yield a, op.gather([g], node.detail)
    elif node.op == "einsum":
        yield from ((arg, _through_product(node, g, k)) for k, arg in enumerate(node.args) if arg in moving)
    elif node.op == "max":
        yield a, op.mul(Node("share", [a], a.shape), op.reshape(g, (*g.shape, 1)))
    elif node.op == "inverse":
        yield a, op.negative(op.einsum([node, g, node], ["ki", "kl", "jl"], "ij"))
    elif node.op == "det":
        yield a, op.mul(g, node, op.rearranged(op.inverse(a), np.transpose))
    else:
        raise ValueError(f"no derivative rule for `{node.op}`")


def _through_product(node: Node, g: Node, k: int) -> Node:
    (axes, result), arg = node.detail, node.args[k]
    others = [*axes[:k], result, *axes[k + 1 :]]
    own = list(dict.fromkeys(axes[k]))
    read = [name for name in own if any(name in each for each in others)]
    amount = op.einsum([*node.args[:k], g, *node.args[k + 1 :]], others, read)
    sizes = dict(zip(axes[k], arg.shape, strict=True))
    amount = op.reshape(amount, tuple(sizes[name] if name in read else 1 for name in own))
    amount = op.broadcast(amount, tuple(sizes[name] for name in own))
    if len(own) == len(axes[k]):
        return amount
    return op.scatter(amount, np.einsum(op.positions(arg.shape), axes[k], own), arg.shape)  # onto a diagonal


def tangents(outputs: Sequence[Node], directions: Mapping[Node, Node]) -> list[Node]:
    """The derivative of each output as the variables move in these directions."""
    nodes = cone(outputs)
    moving, found = _moving(nodes, list(directions)), dict(directions)

    def of(node: Node) -> Node:
        return found.get(node) or op.constant(0, node.shape)

    for node in (node for node in nodes if node in moving and node not in directions):
        args, changing = node.args, [k for k, arg in enumerate(node.args) if arg in moving]
        if node.op in ("maximum", "where"):
            condition, then, otherwise = _branches(node)
            tangent = op.where(condition, of(then), of(otherwise))
        elif node.op in ENTRYWISE:
            tangent = op.add(*[op.mul(of(args[k]), _slope(node, k)) for k in changing])
        elif node.op == "einsum":
            tangent = op.add(*[op.rebuilt(node, [*args[:k], of(args[k]), *args[k + 1 :]]) for k in changing])
        elif node.op == "max":
            tangent = Node("picked", [args[0], of(args[0])], node.shape)
        elif node.op in ("gather", "scatter"):
            tangent = op.rebuilt(node, list(map(of, args)))
        elif node.op == "inverse":
            tangent = op.negative(op.einsum([node, of(args[0]), node], ["ik", "kl", "lj"], "ij"))
        else:
            tangent = op.total(op.mul(of(args[0]), next(_pulled_back(node, op.ONE, moving))[1]))
        found[node] = op.broadcast(tangent, node.shape)
    return list(map(of, outputs))
