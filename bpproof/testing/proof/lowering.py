"""Two nodes as an identity in the kernel's index form. Sums stay sums, so nothing here grows with the shapes.

What the kernel need not know is left free, which only makes the identity more general: the nodes that are `cut`,
maxima and their masks, arrays of constants, irregular indices, and the cell that each pivot lies in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations, count
from typing import Any

import numpy as np

from bpproof.model import terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, Unknown, integer
from bpproof.model.network import Clause, Identity, LabelDeclaration, Network, names_in
from bpproof.model.order import Edge, Order, Part
from bpproof.model.statements import Introduction
from bpproof.model.terms import IndexTest, Range, Term
from bpproof.testing.proof.constants import rational_of
from bpproof.tracing import operations as op
from bpproof.tracing.graph import SELECTORS, Node, Shape, cone

Digits = tuple[Linear, ...]
At = Sequence[Digits]
"""For each axis, the digits of its index, counted from 1."""
OPAQUE = SELECTORS | {"input", "max", "inverse", "det", "above"}
DEEPEST_INLINE = 12


def is_opaque(node: Node) -> bool:
    return node.op in OPAQUE or (node.op == "apply" and node.detail not in FUNCTIONS)


class _Leaves:
    def __init__(self, cut: Collection[Node]) -> None:
        self.cut = cut

    def __contains__(self, node: Any) -> bool:
        return node in self.cut or is_opaque(node)


def radices(nodes: Sequence[Node]) -> dict[int, Shape]:
    """Axes that a reshape made out of several, by size, as the sizes of those."""
    found: dict[int, Shape] = {}
    for node in nodes:
        if node.op == "gather" and len(node.args) == 1:
            coordinates = np.stack(np.unravel_index(node.detail, node.args[0].shape or (1,)), -1)
            for axis, size in enumerate(node.shape):
                line, digits = (
                    np.moveaxis(coordinates, axis, -2)[(0,) * (len(node.shape) - 1)],
                    list[int](),
                )
                while len(line) > 1:
                    steps = np.diff(line, axis=0)
                    run = 1 + int(np.argmax(np.append((steps != steps[0]).any(-1), True)))
                    run = run if len(line) % run == 0 else len(line)
                    digits, line = [run, *digits], line[::run]
                if len(digits) > len(found.get(size, (size,))):
                    found[size] = tuple(digits)
    return found


class Lowering:
    def __init__(self, left: Node, right: Node, cut: Collection[Node], radix: Mapping[int, Shape]) -> None:
        self.network, self.radix, self.leaves = Network(), radix, _Leaves(cut)
        self._serials, self._labels = count(), dict[Any, str]()
        nodes = cone([left, right], self.leaves)
        self._cuts: dict[Node, list[Fraction]] = {}
        for node in sorted((node for node in nodes if node.op == "above"), key=lambda node: node.detail):
            self._cuts.setdefault(node.args[0], []).append(node.detail)
        uses = Counter(arg for node in nodes if node not in self.leaves for arg in node.args)
        self.names: dict[Node, str] = {}
        depth: dict[Node, int] = {}
        for node in nodes:
            depth[node] = 0 if node in self.leaves else 1 + max((depth[arg] for arg in node.args), default=0)
            is_free = node.op != "above" and (node in self.leaves or (node.op == "constant" and not _is_plain(node)))
            is_shared = uses[node] > 1 and node.varies and depth[node] > (node.op in ("gather", "where"))
            if is_free or is_shared or depth[node] > DEEPEST_INLINE:
                self._declare(node, is_free)
                depth[node] = 0
        ranges, at = self._indices(left.shape)
        self.identity = Identity(ranges, (), self.entry(left, at), self.entry(right, at))
        bodies = {name: [clause.body] if clause.body else [] for name, (clause,) in self.network.clauses.items()}
        self.network.order = Order(
            {Part(n, 0): [Edge(Part(s, 0)) for s in sorted(names_in(b))] for n, b in bodies.items()}
        )

    def _digits(self, size: int) -> Shape:
        return () if size == 1 else self.radix.get(size, (size,))

    def _fine(self, shape: Shape) -> Shape:
        return tuple(digit for size in shape for digit in self._digits(size))

    def _indices(self, shape: Shape) -> tuple[tuple[Range, ...], At]:
        axes = [
            [Range(Unknown("index", ("i", next(self._serials))), integer(1), integer(n)) for n in self._digits(size)]
            for size in shape
        ]
        return tuple(r for axis in axes for r in axis), [tuple(r.index.linear for r in axis) for axis in axes]

    def _declare(self, node: Node, is_free: bool) -> None:
        name, (ranges, at) = f"v{len(self.names)}", self._indices(node.shape)
        body = None if is_free else self.entry(node, at)
        role: Any = "input" if is_free else "defined"
        self.network.clauses[name] = [Clause(name, role, None, ranges, body, None, Introduction(name=name))]
        self.names[node] = name

    def _label(self, key: Any, high: int, at: Sequence[Linear], shape: Shape) -> Linear:
        name = self._labels.setdefault(key, f"y{len(self._labels)}")
        self.network.labels[name] = LabelDeclaration(tuple(map(integer, shape)), integer(1), integer(high))
        return Unknown("label", name, (integer(1), integer(high), *at)).linear

    def entry(self, node: Node, at: At) -> Term:
        """`at` may be that of an array to which the node is broadcast."""
        at = [
            digits if size > 1 else () for digits, size in zip(at[len(at) - len(node.shape) :], node.shape, strict=True)
        ]
        flat = [digit for digits in at for digit in digits]
        if node in self.names:
            return terms.Ref(self.names[node], None, tuple(flat))
        if (value := rational_of(node)) is not None:
            return terms.Number(value)
        if node.op == "above":
            cuts = self._cuts[node.args[0]]
            cell = self._label(node.args[0], len(cuts) + 1, flat, self._fine(node.shape))
            return _if([IndexTest(">", cell - 1 - cuts.index(node.detail))], terms.ONE)
        if node.op == "constant":
            return self._masked(node.detail.reshape(self._fine(node.shape)) == 1, flat, terms.ONE)
        if node.op in ("einsum", "gather", "scatter"):
            return getattr(self, f"_{node.op}")(node, at, flat)
        return _entrywise(node, [self.entry(arg, at) for arg in node.args])

    def _einsum(self, node: Node, at: At, flat: list[Linear]) -> Term:
        axes, result = node.detail
        sizes = {
            name: n
            for arg, names in zip(node.args, axes, strict=True)
            for name, n in zip(names, arg.shape, strict=True)
        }
        summed = [name for name in sizes if name not in result]
        ranges, inner = self._indices(tuple(sizes[name] for name in summed))
        index = dict(zip([*result, *summed], [*at, *inner], strict=True))
        factors = [self.entry(arg, [index[name] for name in names]) for arg, names in zip(node.args, axes, strict=True)]
        return _sum(ranges, terms.Mul(tuple(factors)))

    def _gather(self, node: Node, at: At, flat: list[Linear]) -> Term:
        parts = []
        for source, here, entries in op.parts(node.args, node.detail.reshape(self._fine(node.shape))):
            if source.number != 0:
                digits = iter(self._coordinates(entries, source.shape, here, flat))
                place = [tuple(next(digits) for _ in self._digits(size)) for size in source.shape]
                parts.append(self._masked(here, flat, self.entry(source, place)))
        return terms.Add(tuple(parts))

    def _scatter(self, node: Node, at: At, flat: list[Linear]) -> Term:
        (source,) = node.args
        ranges, inner = self._indices(source.shape)
        everywhere = np.ones(self._fine(source.shape), bool)
        targets = self._coordinates(node.detail.ravel(), node.shape, everywhere, [r.index.linear for r in ranges])
        return _sum(
            ranges, _if([IndexTest("==", a - b) for a, b in zip(targets, flat, strict=True)], self.entry(source, inner))
        )

    def _coordinates(self, entries: np.ndarray, shape: Shape, here: np.ndarray, flat: list[Linear]) -> list[Linear]:
        """The digits of these entries of an array, as functions of the position in `here` that reads them."""
        fine, result = self._fine(shape), []
        for size, values in zip(fine, np.unravel_index(entries, fine) if fine else (), strict=True):
            table = np.full(here.shape, -1)
            table[here] = values
            result.append(_affine(table, flat) or self._tabulated(table, size, flat))
        return result

    def _tabulated(self, table: np.ndarray, size: int, flat: list[Linear]) -> Linear:
        """An integer in 1..size that depends on as few of the indices as it can. -1 marks the entries not read."""
        kept = list(range(table.ndim))
        for axis in reversed(range(table.ndim)):
            top = table.max(axis, keepdims=True)
            if ((table == top) | (table < 0)).all():
                table = top.squeeze(axis)
                kept.pop(axis)
        return self._label((size, table.shape, table.tobytes()), size, [flat[k] for k in kept], table.shape)

    def _masked(self, mask: np.ndarray, flat: list[Linear], term: Term) -> Term:
        """The term where the mask holds, and 0 elsewhere."""
        if mask.all():
            return term
        if (tests := self._tests(mask, flat)) is not None:
            return _if(tests, term)
        if (tests := self._tests(~mask, flat)) is not None:
            return reduce(lambda inner, test: terms.Where(test, inner, term), tests, terms.ZERO)  # type: ignore[arg-type,return-value]
        first = bool(mask.flat[0])
        return _if([IndexTest("==", self._tabulated((mask != first) * 1, 2, flat) - (1 if first else 2))], term)

    def _tests(self, mask: np.ndarray, flat: list[Linear]) -> list[IndexTest] | None:
        """Comparisons that hold just on the mask, if it is a box, a band or triangle, or one-hot in its last axis."""
        grid = np.ix_(*map(np.arange, mask.shape))
        forms = [(grid[k], flat[k] - 1) for k in range(mask.ndim)]
        forms += [
            (grid[j] + s * grid[k], flat[j] - 1 + (flat[k] - 1) * s)
            for j, k in combinations(range(mask.ndim), 2)
            for s in (-1, 1)
        ]
        tests, hull = [], np.ones(mask.shape, bool)
        for values, form in forms:
            chosen = np.broadcast_to(values, mask.shape)[mask]
            low, high = int(chosen.min()), int(chosen.max())
            for holds, row in ((values >= low, form - low), (values <= high, -form + high)):
                if (hull & ~holds).any():
                    tests.append(IndexTest(">=", row))
                    hull &= holds
            if np.array_equal(hull, mask):
                return tests
        if mask.ndim > 1 and (mask.sum(-1) == 1).all():
            return [IndexTest("==", self._tabulated(mask.argmax(-1), mask.shape[-1], flat[:-1]) - flat[-1])]
        return None


def _is_plain(constant: Node) -> bool:
    return rational_of(constant) is not None or bool(((constant.detail == 0) | (constant.detail == 1)).all())


def _affine(table: np.ndarray, flat: list[Linear]) -> Linear | None:
    """The table plus 1, if that is an affine function of the position wherever it is read."""
    first = np.unravel_index(np.argmax(table >= 0), table.shape)
    fitted, result = np.asarray(table[first]), integer(int(table[first]) + 1)
    for axis, along in enumerate(np.ix_(*map(np.arange, table.shape))):
        start = int(first[axis])
        beside = table[(*first[:axis], min(start + 1, table.shape[axis] - 1), *first[axis + 1 :])]
        if step := int(beside - table[first]) if beside >= 0 else 0:
            fitted, result = fitted + step * (along - start), result + (flat[axis] - 1 - start) * step
    return result if ((table == fitted) | (table < 0)).all() else None


def _if(tests: Sequence[IndexTest], term: Term) -> Term:
    for test in tests:
        term = terms.Where(test, term, terms.ZERO)
    return term


def _sum(ranges: Sequence[Range], term: Term) -> Term:
    for each in ranges:
        term = terms.Reduce("sum", each, term)
    return term


def _entrywise(node: Node, args: list[Term]) -> Term:
    if node.op in ("add", "mul"):
        return (terms.Add if node.op == "add" else terms.Mul)(tuple(args))
    if node.op == "power":
        return terms.Power(args[0], terms.Number(node.detail))
    if node.op == "apply":
        return terms.Apply(node.detail, args[0])
    if node.op == "where":
        return _branch(*args)
    if node.op == "pi":
        return terms.Pi()
    raise ValueError(f"`{node.op}` has no index form")


def _branch(condition: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, terms.Number):
        return then if condition.value else otherwise
    if isinstance(condition, terms.Where):
        return terms.Where(
            condition.test, _branch(condition.then, then, otherwise), _branch(condition.otherwise, then, otherwise)
        )
    return terms.Add(
        (terms.Mul((condition, then)), terms.Mul((terms.Add((terms.ONE, terms.negative(condition))), otherwise)))
    )
