"""Every branch as a test of one quantity against a number.

`clip(x / 6 + 0.5, 0, 1)`, `abs(x) >= 3` and `maximum(x, 0) > 0` are all piecewise linear in one *pivot*, here x. The
cuts divide the line into cells: open intervals, and between them the ties. In the `opened` graph the only branches are
nodes `above(pivot, cut)`, and it says nothing about ties.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

from bpproof.testing.domains import Domain
from bpproof.testing.proof.constants import rational_of
from bpproof.tracing import operations as op
from bpproof.tracing.graph import Node, cone

Pivot = tuple[tuple[Node, Fraction], ...]
"""A linear combination whose first coefficient is 1. It is empty for a constant."""
Line = tuple[Fraction, Fraction]
"""A slope and an offset."""
NIL, UNIT = Fraction(0), Fraction(1)
MOST_TERMS = 12


class NotProved(Exception):
    """The message says what stood in the way."""


@dataclass(frozen=True)
class Pieces:
    """A function of the pivot. `lines[k]` holds on the interval before `cuts[k]`, and `ties[k]` is the value on it."""

    pivot: Pivot
    lines: tuple[Line, ...]
    cuts: tuple[Fraction, ...] = ()
    ties: tuple[Fraction, ...] = ()

    def line_at(self, t: Fraction) -> Line:
        k = bisect_left(self.cuts, t)
        return (NIL, self.ties[k]) if self.cuts[k : k + 1] == (t,) else self.lines[k]

    def jumps(self) -> Iterator[tuple[Fraction, Fraction | None]]:
        """Each cut at which it is not continuous, with how far its value there is from the left limit to the right."""
        for cut, tie, sides in zip(self.cuts, self.ties, pairwise(self.lines), strict=True):
            left, right = (_value(line, cut) for line in sides)
            if not left == tie == right:
                yield cut, (tie - left) / (right - left) if left != right else None

    @property
    def is_steps(self) -> bool:
        return not any(slope for slope, _ in self.lines)


def _value(line: Line, t: Fraction) -> Fraction:
    return line[0] * t + line[1]


def _inside(cuts: Sequence[Fraction]) -> list[Fraction]:
    """A point of each interval."""
    return [cuts[0] - 1, *((a + b) / 2 for a, b in pairwise(cuts)), cuts[-1] + 1] if cuts else [NIL]


def _combined(rule: Callable[..., Line], args: Sequence[Pieces], compares: bool = False) -> Pieces | None:
    """`rule(t, *lines)` gives the line that holds at t. If it `compares` two, their crossings are cuts too."""
    pivots = {arg.pivot for arg in args} - {()}
    if len(pivots) > 1:
        return None
    cuts = sorted({cut for arg in args for cut in arg.cuts})
    if compares:
        pairs = [[arg.line_at(t) for arg in args] for t in _inside(cuts)]
        cuts = sorted({*cuts, *((b[1] - a[1]) / (a[0] - b[0]) for a, b in pairs if a[0] != b[0])})
    lines, at_cuts = ([rule(t, *[arg.line_at(t) for arg in args]) for t in points] for points in (_inside(cuts), cuts))
    ties = list(map(_value, at_cuts, cuts))
    kept = [k for k, cut in enumerate(cuts) if lines[k] != lines[k + 1] or ties[k] != _value(lines[k], cut)]
    lines = [*(lines[k] for k in kept), lines[-1]]
    return Pieces(next(iter(pivots), ()), tuple(lines), tuple(cuts[k] for k in kept), tuple(ties[k] for k in kept))


def _product(_: Fraction, *lines: Line) -> Line:
    """At most one has a slope."""
    slope, offset = NIL, UNIT
    for a, b in lines:
        slope, offset = slope * b + offset * a, offset * b
    return slope, offset


_RULES: dict[str, Any] = {
    "add": lambda t, *lines: (sum((a for a, _ in lines), NIL), sum((b for _, b in lines), NIL)),
    "mul": _product,
    "maximum": lambda t, a, b: a if _value(a, t) > _value(b, t) else b,
    "greater": lambda t, a, b: (NIL, Fraction(_value(a, t) > _value(b, t))),
    "equal": lambda t, a, b: (NIL, Fraction(_value(a, t) == _value(b, t))),
    "where": lambda t, c, a, b: a if _value(c, t) else b,
}
_AT_ZERO = {"exp": UNIT, "tanh": NIL, "erf": NIL, "sigmoid": Fraction(1, 2)}
"""Increasing functions, and their values at 0."""
_COMPARING = ("maximum", "greater", "equal")


class Cases:
    def __init__(self, roots: Sequence[Node], domain: Mapping[str, Domain] | None = None) -> None:
        self.domain = domain or {}
        self.pieces: dict[Node, Pieces] = {}
        """Each node as a function of a pivot, which at worst is the node itself."""
        self.opened: dict[Node, Node] = {}
        self.gaps: set[Fraction] = set()
        """The cuts of maxima that are no function of one pivot."""
        for node in cone(roots):
            self.pieces[node] = pieces = self._analysed(node)
            self.opened[node] = self._open(node, pieces)

    def linear(self, terms: Sequence[tuple[Node, int]]) -> Pieces:
        """A sum of multiples of nodes, as one line in a new pivot."""
        weights, offset = dict[Node, Fraction](), NIL
        for node, sign in terms:
            pieces = self.pieces[node]
            pivot, (slope, shift) = (((node, UNIT),), (UNIT, NIL)) if pieces.cuts else (pieces.pivot, pieces.lines[0])
            offset += sign * shift
            for atom, weight in pivot:
                weights[atom] = weights.get(atom, NIL) + sign * slope * weight
        kept = sorted([term for term in weights.items() if term[1]], key=lambda term: term[0].serial)
        lead = kept[0][1] if kept else NIL
        return Pieces(tuple((atom, weight / lead) for atom, weight in kept), ((lead, offset),))

    def _compared(self, kind: str, a: Node, b: Node) -> Pieces:
        found = _combined(_RULES[kind], [self.linear([(a, 1), (b, -1)]), Pieces((), ((NIL, NIL),))], True)
        if found is None:
            raise NotProved("a comparison could not be analysed")
        return found

    def _analysed(self, node: Node) -> Pieces:
        if (value := rational_of(node)) is not None:
            return Pieces((), ((NIL, value),))
        args = [self.pieces[arg] for arg in node.args]
        if node.op in ("greater", "equal") and any(arg.number == 0 for arg in node.args):
            args = list(map(self._same_sign, node.args))
        if node.op == "gather" and len(args) == 1 and not args[0].pivot:
            return args[0]
        is_linear = node.op != "mul" or sum(not arg.is_steps for arg in args) <= 1
        has_rule = node.op in _RULES and is_linear and (node.op != "where" or args[0].is_steps)
        if has_rule and (found := _combined(_RULES[node.op], args, node.op in _COMPARING)):
            return found
        if node.op in ("greater", "equal"):
            return self._compared(node.op, *node.args)
        if node.op == "add" and len((line := self.linear([(arg, 1) for arg in node.args])).pivot) <= MOST_TERMS:
            return line
        return Pieces(((node, UNIT),), ((UNIT, NIL),))

    def _same_sign(self, node: Node) -> Pieces:
        """Something with the sign of the node, as x has that of tanh(x), of exp(x) - 1 and so of an ELU."""
        pieces = self.pieces[node]
        if pieces.cuts or len(pieces.pivot) != 1:
            return pieces
        ((atom, _),), ((slope, offset),), inner = pieces.pivot, pieces.lines, None
        if atom.op == "apply" and -offset / slope == _AT_ZERO.get(atom.detail):
            inner = self._same_sign(atom.args[0])
        elif atom.op in ("where", "maximum") and not offset:
            args = [
                self.pieces[arg] if (atom.op, k) == ("where", 0) else self._same_sign(arg)
                for k, arg in enumerate(atom.args)
            ]
            inner = (
                _combined(_RULES[atom.op], args, atom.op == "maximum")
                if atom.op == "maximum" or args[0].is_steps
                else None
            )
        return (inner and _combined(_product, [inner, Pieces((), ((NIL, slope),))])) or pieces

    def pivot_node(self, pivot: Pivot) -> Node:
        return op.add(*[op.mul(op.rational(weight), self.opened[atom]) for atom, weight in pivot])

    def tie(self, pivot: Pivot, cut: Fraction) -> tuple[Node, Fraction]:
        """The plainest quantity and number whose difference has the sign of `pivot - cut`: x and 0 for exp(x) and 1."""
        (atom, _), *others = pivot
        if not others and atom.op == "apply" and _AT_ZERO.get(atom.detail) == cut:
            inner = self.linear([(atom.args[0], 1)])
            if (line := inner.lines[0])[0] > 0:
                return self.tie(inner.pivot, -line[1] / line[0])
        return self.pivot_node(pivot), cut

    def _written(self, pieces: Pieces) -> Node:
        pivot = self.pivot_node(pieces.pivot)
        lines = [op.add(op.mul(op.rational(a), pivot) if a else op.ZERO, op.rational(b)) for a, b in pieces.lines]
        result, bounds = lines[0], (pivot.op == "input" and self.domain.get(pivot.detail)) or Domain()
        for cut, (before, line) in zip(pieces.cuts, pairwise(lines), strict=True):
            if cut <= bounds.low:
                result = line
            elif line is not before and cut < bounds.high:
                tested, level = self.tie(pieces.pivot, cut)
                above = Node("above", [tested], tested.shape, level)
                result = above if (line, result) == (op.ONE, op.ZERO) else op.where(above, line, result)
        return result

    def _open(self, node: Node, pieces: Pieces) -> Node:
        args = [self.opened[arg] for arg in node.args]
        is_atom = pieces.pivot[:1] == ((node, UNIT),)
        if pieces.cuts or (node.op in _COMPARING and not is_atom):
            return op.broadcast(self._written(pieces), node.shape)
        if node.op == "maximum":
            test = self._compared("greater", *node.args)
            self.gaps.update(test.cuts)
            return op.broadcast(op.where(self._written(test), *args), node.shape)
        return op.rebuilt(node, args)

    def steps(self, roots: Sequence[Node]) -> list[Node]:
        """The piecewise linear nodes that the roots are built from by continuous operations."""
        seen, pending = set[Node](), list(roots)
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                pieces = self.pieces[node]
                is_atom = pieces.pivot[:1] == ((node, UNIT),)
                pending += node.args if is_atom else [atom for atom, _ in pieces.pivot]
        return [node for node in seen if self.pieces[node].cuts]
