"""The range of each node of a trace, by interval arithmetic that knows the branches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from bpproof.testing.balls import Balls, terms_per_entry
from bpproof.testing.proof.cases import Cases, Pieces, Pivot
from bpproof.tracing import operations as op
from bpproof.tracing.graph import ENTRYWISE, STEPS, Node, cone


class Interval(NamedTuple):
    """The ends are exact, or infinite."""

    low: Any = -inf
    high: Any = inf
    low_open: bool = True
    high_open: bool = True

    @property
    def ends(self) -> list[tuple[Any, bool]]:
        return [(self.low, self.low_open), (self.high, self.high_open)]

    @property
    def positive(self) -> bool:
        return self.low > 0 or (self.low == 0 and self.low_open)

    @property
    def nonzero(self) -> bool:
        return self.positive or self.times(exactly(-1)).positive

    def plus(self, other: Interval) -> Interval:
        return Interval(
            self.low + other.low,
            self.high + other.high,
            self.low_open or other.low_open,
            self.high_open or other.high_open,
        )

    def times(self, other: Interval) -> Interval:
        def product(a: tuple[Any, bool], b: tuple[Any, bool]) -> tuple[Any, bool]:
            return (0, (0, False) not in (a, b)) if 0 in (a[0], b[0]) else (a[0] * b[0], a[1] or b[1])

        return hull([product(a, b) for a in self.ends for b in other.ends])

    def within(self, other: Interval) -> Interval:
        low, high = max(self.ends[0], other.ends[0]), min(self.ends[1], other.ends[1], key=lambda e: (e[0], not e[1]))
        return Interval(low[0], high[0], low[1], high[1])


def hull(ends: Sequence[tuple[Any, bool]]) -> Interval:
    low, high = min(ends), max(ends, key=lambda end: (end[0], not end[1]))
    return Interval(low[0], high[0], low[1], high[1])


def exactly(value: Any) -> Interval:
    return Interval(value, value, False, False)


POSITIVE, NONNEGATIVE, MASK = Interval(0), Interval(0, inf, False), Interval(0, 1, False, False)
_BOUNDS = {
    "exp": POSITIVE,
    "softplus": POSITIVE,
    "sigmoid": Interval(0, 1),
    "tanh": Interval(-1, 1),
    "erf": Interval(-1, 1),
}
_BOUNDS |= dict.fromkeys(("sin", "cos"), Interval(-1, 1, False, False))


def _cells(pieces: Pieces) -> Iterator[tuple[Interval, Fraction, Fraction]]:
    for (low, high), line in zip(pairwise([-inf, *pieces.cuts, inf]), pieces.lines, strict=True):
        yield Interval(low, high), *line
    yield from ((exactly(cut), Fraction(0), tie) for cut, tie in zip(pieces.cuts, pieces.ties, strict=True))


class Signs:
    """What is known of values. `bounds` holds of pivots, and `nonzeros` are pivots with values that they avoid."""

    def __init__(self, cases: Cases, outer: Signs | None = None, local: Mapping[Pivot, Interval] | None = None) -> None:
        self.cases, self._outer, self._local = cases, outer, local or {}
        self.bounds: dict[Pivot, Interval] = outer.bounds if outer else {}
        self.nonzeros: set[tuple[Pivot, Fraction]] = outer.nonzeros if outer else set()
        self._ranges: dict[Node, Interval] = {}

    def given(self, condition: Node, truth: bool) -> Signs:
        """For the entries at which the condition has this truth."""
        pieces = self.cases.pieces[condition]
        ends = [end for cell, slope, offset in _cells(pieces) if slope or bool(offset) == truth for end in cell.ends]
        return Signs(self.cases, self, {pieces.pivot: hull(ends)} if ends else {})

    def range(self, root: Node) -> Interval:
        outer = self._outer
        for node in cone([root], self if outer else self._ranges):
            if node not in self._ranges:
                self._ranges[node] = (
                    outer.range(node) if outer and node.op not in ENTRYWISE else self._of_operation(node)
                )
                self._ranges[node] = self._ranges[node].within(self._of_pieces(self.cases.pieces[node]))
        return self._ranges[root]

    def __contains__(self, node: object) -> bool:
        """Whether its range is found without going behind it. A condition says nothing of other entries."""
        return isinstance(node, Node) and (node in self._ranges or node.op not in ENTRYWISE)

    def _of_pieces(self, pieces: Pieces) -> Interval:
        terms = [self._ranges.get(atom, Interval()).times(exactly(weight)) for atom, weight in pieces.pivot]
        pivot = reduce(Interval.plus, terms, exactly(0))
        pivot = pivot.within(self.bounds.get(pieces.pivot, pivot)).within(self._local.get(pieces.pivot, pivot))
        parts = [(cell.within(pivot), slope, offset) for cell, slope, offset in _cells(pieces)]
        parts = [
            (c, a, b) for c, a, b in parts if c.low < c.high or (c.low == c.high and not (c.low_open or c.high_open))
        ]
        return (
            hull([end for c, a, b in parts for end in c.times(exactly(a)).plus(exactly(b)).ends])
            if parts
            else Interval()
        )

    def _of_operation(self, node: Node) -> Interval:
        args = [self._ranges[arg] for arg in node.args]
        if node.op == "input" and (domain := self.cases.domain.get(node.detail)):
            low, high = (Fraction(end) if isfinite(end) else end for end in (domain.low, domain.high))
            return Interval(low, high)
        if node.op == "constant" and np.isfinite(node.detail).all():
            return Interval(Fraction(float(node.detail.min())), Fraction(float(node.detail.max())), False, False)
        if node.op in ("mul", "einsum"):
            return self._of_product(node, args)
        if node.op == "add":
            return reduce(Interval.plus, args)
        if node.op in ("gather", "where", "max"):
            return hull([end for arg in args[node.op == "where" :] for end in arg.ends])
        if node.op == "maximum":
            return hull([max(args[0].ends[0], args[1].ends[0]), hull(args[0].ends + args[1].ends).ends[1]])
        if node.op == "scatter":
            return args[0].times(NONNEGATIVE)
        if node.op == "power":
            return _of_power(args[0], node.detail)
        if node.op == "apply":
            return (
                POSITIVE
                if node.detail == "log" and args[0].plus(exactly(-1)).positive
                else _BOUNDS.get(node.detail, Interval())
            )
        return MASK if node.op in STEPS else POSITIVE if node.op == "pi" else Interval()

    def _of_product(self, node: Node, args: list[Interval]) -> Interval:
        factors = [*zip(node.args, node.detail[0], strict=True)] if node.op == "einsum" else node.args
        product = reduce(Interval.times, args)
        if len(factors) == 2 and factors[0] == factors[1]:
            product = product.within(NONNEGATIVE)
        if node.op == "mul":
            return product
        return (
            POSITIVE
            if _counts_maxima(node) or self._has_a_positive_term(node)
            else product.times(exactly(terms_per_entry(node)))
        )

    def _has_a_positive_term(self, node: Node) -> bool:
        """Whether it is a sum of positive terms under a constant mask that leaves some in each row."""
        (term, *others), ((axes, *_), result), kept = node.args, node.detail, np.ones(node.args[0].shape)
        while term.op == "where" and term.args[2].number == 0 and not term.args[0].varies:
            kept, term = kept * Balls({}, decided=True)(term.args[0]).mid, term.args[1]
        is_masked = not others and term is not node.args[0]
        return is_masked and self.range(term).positive and bool(np.einsum(kept.astype(int), axes, result).all())

    def positive(self, node: Node) -> bool:
        return self.range(node).positive or (self.range(node).low == 0 and self.nonzero(node))

    def _root(self, node: Node) -> tuple[Pivot, Fraction, Fraction]:
        """The node is slope * (pivot - root)."""
        pieces = self.cases.linear([(node, 1)])
        slope, offset = pieces.lines[0]
        return pieces.pivot, -offset / slope if slope else offset, slope

    def nonzero(self, node: Node) -> bool:
        if self.range(node).nonzero or self._root(node)[:2] in self.nonzeros:
            return True
        signs = self._outer if self._outer and node.op == "gather" else self
        return node.op in ("mul", "power", "gather") and all(map(signs.nonzero, node.args))

    def assume_nonnegative(self, node: Node) -> None:
        self._assume_above_zero(node, strictly=False)

    def _assume_above_zero(self, node: Node, strictly: bool) -> None:
        pivot, root, slope = self._root(node)
        if slope:
            side = Interval(root, inf, strictly) if slope > 0 else Interval(-inf, root, True, strictly)
            self.bounds[pivot] = side.within(self.bounds.get(pivot, side))
            self._ranges.clear()

    def assume(self, node: Node, positive: bool) -> None:
        pivot, root, slope = self._root(node)
        if not slope:
            return
        self.nonzeros.add((pivot, root))
        pieces = self.cases.pieces[node]
        self.nonzeros.update((pieces.pivot, cut) for cut, tie in zip(pieces.cuts, pieces.ties, strict=True) if not tie)
        if positive:
            self._assume_above_zero(node, strictly=True)
        self._ranges.clear()
        covers = node.op == "gather" and np.unique(node.detail).size == op.starts(node.args)[-1]
        for arg in node.args if covers or node.op in ("mul", "power") else ():
            self.assume(arg, positive and covers)


def _of_power(base: Interval, e: Fraction) -> Interval:
    if e == -1 and base.positive:
        return hull(
            [
                (inf, True) if end == 0 else (1 / Fraction(end) if isfinite(end) else 0, open_)
                for end, open_ in base.ends
            ]
        )
    if e.denominator == 1 and e % 2 and base.low < 0:
        return Interval()
    strict = POSITIVE if e < 0 or base.nonzero else NONNEGATIVE
    is_small = e > 0 and Interval(-1, 1).within(base) == base
    return strict.within(Interval(-1, 1)) if is_small else strict


def _counts_maxima(node: Node) -> bool:
    """Whether each entry is a sum over a whole row of `tied`, which is at least 1."""
    (mask, *others), ((axes, *_), result) = node.args, node.detail
    sources = mask.args if mask.op == "gather" else (mask,)
    if others or len(set(axes)) < len(axes) or [source.op for source in sources] != ["tied"]:
        return False
    rows = np.sort(op.origin(op.windows(mask, [k for k, name in enumerate(axes) if name not in result]))[1])
    width = sources[0].shape[1]
    return rows.shape[1] == width and bool((rows == rows[:, :1] // width * width + np.arange(width)).all())
