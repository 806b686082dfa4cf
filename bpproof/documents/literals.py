"""Matrices written out entry by entry, and arithmetic on them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Node, product

Grid = list[list[Node]]
MOST_ENTRIES = 400


def entries(tree: Node, lookup: Callable[[Node], Node | None]) -> Grid:
    """A formula for each entry. `lookup` gives the matrix that was written out for a name. A number is 1 by 1."""
    if tree.kind in ("name", "derivative", "gradient"):
        found = lookup(tree)
        return entries(found, lambda _: None) if found else [[tree]]
    if tree.kind == "matrix":
        grid = [[Node("group", args=(cell,)) for cell in row.args] for row in tree.args]
        if len({*map(len, grid)}) != 1 or len(grid) * len(grid[0]) > MOST_ENTRIES:
            raise Unread("a matrix is ragged, or too large")
        return grid
    if tree.kind == "group" and tree.text == "[" and tree.args[1:]:
        return [list(tree.args)]
    parts = [entries(arg, lookup) for arg in tree.args]
    if all(map(_is_number, parts)):
        return [[tree.with_args(*(part[0][0] for part in parts))]]
    if tree.kind == "T":
        return [list(column) for column in zip(*parts[0], strict=True)]
    if tree.kind == "mul":
        return reduce(lambda left, pair: _product(left, *pair), zip(tree.signs, parts[1:], strict=True), parts[0])
    if tree.kind not in ("add", "neg", "frac", "pow", "group", "call") or tree.text in (
        "softmax",
        "diag",
        "sum",
        "det",
    ):
        raise Unread("this operation on a matrix written out is not read")
    return _entrywise(lambda *cells: Node("group", args=(tree.with_args(*cells),)), parts)


def _is_number(grid: Grid) -> bool:
    return len(grid) == len(grid[0]) == 1


def _entrywise(combine: Callable[..., Node], parts: list[Grid]) -> Grid:
    shapes = {(len(part), len(part[0])) for part in parts} - {(1, 1)} or {(1, 1)}
    if len(shapes) > 1:
        raise Unread("matrices written out have different shapes")
    ((rows, columns),) = shapes
    return [
        [combine(*(part[i % len(part)][j % len(part[0])] for part in parts)) for j in range(columns)]
        for i in range(rows)
    ]


def _product(left: Grid, sign: str, right: Grid) -> Grid:
    is_square = len(left) == len(left[0]) == len(right) == len(right[0]) > 1
    if sign == "/" or (sign == "*" and is_square):
        raise Unread("cannot tell which product of matrices is meant")
    if sign == "⊙" or _is_number(left) or _is_number(right) or len(left[0]) != len(right):
        return _entrywise(product, [left, right])
    columns = list(zip(*right, strict=True))
    return [
        [Node("group", args=(Node("add", args=tuple(map(product, row, each))),)) for each in columns] for row in left
    ]
