"""The trace: a graph of real arrays. Equal operations on equal operands are one node, so `is` compares formulas.

| op        | operands | detail            | meaning                                                             |
| input     |          | name              | any real array                                                      |
| constant  |          | the array         |                                                                     |
| number    |          | a Fraction        | a scalar that no float has rounded                                  |
| pi        |          |                   |                                                                     |
| add, mul  | any      |                   | entrywise, broadcast as in NumPy, like the next six                 |
| power     | a        | a Fraction        | a fractional power needs a >= 0                                     |
| apply     | a        | name              | a smooth function, from `operations.FUNCTIONS`                      |
| maximum   | a, b     |                   |                                                                     |
| greater   | a, b     |                   | 1 where a > b, else 0                                               |
| equal     | a, b     |                   | 1 where a = b, else 0                                               |
| where     | c, a, b  |                   | a where c is 1 and b where it is 0; the other need not be defined   |
| above     | a        | a Fraction        | 1 where a is above it, else 0; only in proofs, and silent on ties   |
| einsum    | any      | (operands, result)| each a tuple of axis numbers                                        |
| gather    | any      | an integer array  | those entries of the operands, flattened and joined                 |
| scatter   | a        | an integer array  | zeros, with each entry of a added at that flat position             |
| max       | a matrix |                   | the largest entry of each row                                       |
| first     | a matrix |                   | 1 at the first largest entry of each row, else 0                    |
| tied      | a matrix |                   | 1 at every largest entry                                            |
| share     | a matrix |                   | any weights on the largest entries that sum to 1: the slope of max  |
| picked    | two      |                   | the sum of each row of share(a) * b                                 |
| inverse   | a matrix |                   |                                                                     |
| det       | a matrix |                   |                                                                     |

`operations.py` has the functions that build nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from itertools import count
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

Shape = tuple[int, ...]
ENTRYWISE = frozenset({"add", "mul", "power", "apply", "maximum", "greater", "equal", "where"})
SELECTORS = frozenset({"first", "tied", "share"})
STEPS = SELECTORS | {"greater", "equal"}
"""Those that are constant between their jumps."""
KINKS = STEPS | {"maximum", "max"}


class Untraceable(Exception):
    """The code does something for which the graph has no primitive. The message says what."""


Look = Callable[["Node"], np.ndarray]
"""Gives a node's value at the point being traced. A trace that has looked at one that varies holds only near there."""


class Node:
    __slots__ = ("__weakref__", "args", "detail", "op", "serial", "shape", "varies")
    op: str
    args: tuple[Node, ...]
    detail: Any
    shape: Shape
    serial: int
    """Larger than that of every operand."""
    varies: bool
    """Whether it reads an input."""
    _interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
    _serials = count()

    def __new__(cls, op: str, args: Sequence[Node], shape: Shape, detail: Any = None) -> Node:
        mark = detail
        if isinstance(detail, np.ndarray):
            mark = detail.dtype, detail.tobytes()
            detail = np.frombuffer(mark[1], detail.dtype).reshape(detail.shape)  # a copy that cannot be written
        key = op, tuple(args), shape, mark
        self = cls._interned.get(key)
        if self is None:
            self = cls._interned[key] = object.__new__(cls)
            self.op, self.args, self.shape, self.detail, self.serial = op, key[1], shape, detail, next(cls._serials)
            self.varies = op == "input" or any(arg.varies for arg in args)
        return self

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def number(self) -> float | None:
        """Its value, if it is a constant with all entries alike."""
        return float(self.detail) if self.op == "constant" and not self.detail.ndim else None

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape} #{self.serial}>"


def cone(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The roots and all that they are computed from, operands first. Nothing behind a node in `stop` is visited."""
    found, pending = set[Node](), list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            if node not in stop:
                pending += node.args
    return in_order(found)


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.serial)


def rewritten(roots: Sequence[Node], rule: Callable[[Node, list[Node]], Node]) -> list[Node]:
    """Apply `rule(node, its new operands)` from the leaves up."""
    new: dict[Node, Node] = {}
    for node in cone(roots):
        new[node] = rule(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]
