"""Statements and chains of a derivation as formulas, with their ranges."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.statements import Loop
from bpproof.steps.derivation import Chain
from bpproof.write import boxes
from bpproof.write.boxes import Box, Glyph, joined, row
from bpproof.write.layout import Notation
from bpproof.write.outline import Formula

Setter = Callable[[sp.Basic], Box]
Given = statements.Definition | statements.Function


def setter(notation: Notation, expressions: Sequence[sp.Basic], loops: Sequence[Loop], own: Sequence = ()) -> Setter:
    return notation.together(
        [*expressions, *(part for loop in loops for part in loop)], [*(loop.variable for loop in loops), *own]
    )


def ranges(set_: Setter, loops: Sequence[Loop], downwards: bool = False) -> Box | None:
    """l = 1, …, L"""
    runs = [
        row(set_(variable), boxes.EQUALS, run(set_, *((high, low) if downwards else (low, high))))
        for variable, low, high in loops
    ]
    return joined(Glyph(r",\quad ", ";  ", 1.5, 0), runs) if runs else None


def run(set_: Setter, first: sp.Expr, last: sp.Expr) -> Box:
    """1, …, L"""
    if first == last:
        return set_(first)
    adjacent = first.is_Integer and last.is_Integer and abs(first - last) == 1
    return joined(boxes.COMMA, [set_(first), *([] if adjacent else [boxes.ELLIPSIS]), set_(last)])


def introduced(statement: statements.Introduction) -> sp.Expr:
    """The quantity, size or function that a statement gives a meaning, whole."""
    kinds = {statements.Size: nodes.size, statements.Function: sp.Symbol}
    name = kinds.get(type(statement), nodes.Named)(statement.name)
    return name if statement.member is None else nodes.Member(name, statement.member)


def definition(notation: Notation, statement: Given) -> Formula:
    left = introduced(statement)
    if isinstance(statement, statements.Function):
        left, own = nodes.Call(left, 0, *statement.parameters), statement.parameters
    else:
        left, own = nodes.Entry(left, *statement.indices) if statement.indices else left, statement.indices
    set_ = setter(notation, [left, statement.body], statement.loops, own)
    return Formula(set_(left), boxes.EQUALS, set_(statement.body), ranges(set_, statement.loops))


def assumption(notation: Notation, statement: statements.Assumption) -> Formula:
    set_ = setter(notation, [statement.condition], statement.loops)
    condition, over = set_(statement.condition), ranges(set_, statement.loops)
    if isinstance(condition, boxes.Row) and statement.condition.is_Relational:
        left, sign, right = condition.items
        return Formula(left, sign, right, over)
    return Formula(boxes.NOTHING, boxes.NOTHING, condition, over)


def result(notation: Notation, chain: Chain) -> Formula:
    set_ = setter(notation, [chain.left, chain.result], chain.loops)
    return Formula(set_(chain.left), boxes.EQUALS, set_(chain.result), ranges(set_, chain.loops))
