"""What matrix notation means, entry by entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from bpproof.model import terms
from bpproof.model.integers import ONE, Linear
from bpproof.model.scope import Scope
from bpproof.model.subscripts import Subscripts
from bpproof.model.terms import Range, Term
from bpproof.model.text import text

Indices = tuple[Linear, ...]


@dataclass(frozen=True)
class Tensor:
    """A shape, and the formula for the entry at any indices. `at` may be called once all ranges are settled."""

    shape: tuple[Linear, ...]
    at: Callable[[Indices], Term]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def map(self, function: Callable[[Term], Term]) -> Tensor:
        return Tensor(self.shape, lambda i: function(self.at(i)))


def scalar(term: Term) -> Tensor:
    return Tensor((), lambda _: term)


def shape_text(shape: Sequence[Linear]) -> str:
    return f"[{', '.join(map(str, shape))}]" if shape else "a scalar"


@dataclass(frozen=True)
class Operations:
    """Operations on tensors at one node of a statement, which is where a misfit is reported."""

    subscripts: Subscripts
    scope: Scope
    node: sp.Basic

    def meet(self, left: Linear, right: Linear) -> Linear:
        return self.subscripts.meet(left, right, self.scope, self.node)

    def axes(self, shape: Sequence[Linear], name: str = "k") -> tuple[Range, ...]:
        return tuple(Range(self.subscripts.fresh(name), ONE, size) for size in shape)

    def array(self, tensor: Tensor, batch: Indices = ()) -> terms.Array:
        axes = self.axes(tensor.shape[len(batch) :])
        return terms.Array(axes, tensor.at((*batch, *(axis.index.linear for axis in axes))))

    def total(self, size: Linear, summand: Callable[[Linear], Term]) -> Term:
        (axis,) = self.axes([size])
        return terms.Reduce("sum", axis, summand(axis.index.linear))

    def needs_rank(self, tensor: Tensor, least: int, most: int, what: str) -> None:
        if not least <= tensor.rank <= most:
            raise self.subscripts.misfit(f"`{text(self.node)}` needs {what}, not {shape_text(tensor.shape)}", self.node)

    def broadcast(self, shapes: Sequence[Indices]) -> Indices:
        """As in NumPy: line up the last axes, and stretch those whose size is the number 1."""
        shape: list[Linear] = []
        for axis in range(-max(map(len, shapes)), 0):
            first, *rest = [s[axis] for s in shapes if len(s) >= -axis and s[axis] is not ONE] or [ONE]
            for size in rest:
                self.meet(first, size)
            shape.append(first)
        return tuple(shape)

    def entrywise(self, function: Callable[..., Term], operands: Sequence[Tensor]) -> Tensor:
        shape = self.broadcast([operand.shape for operand in operands])
        return Tensor(shape, lambda i: function(*[x.at(narrowed(i, shape, x.shape)) for x in operands]))

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        for operand in (left, right):
            self.needs_rank(operand, 1, operand.rank, "a vector or a matrix on each side of @ (use * for a scalar)")
        batch = self.broadcast([left.shape[:-2], right.shape[:-2]])
        rows, columns = left.shape[-2:-1], right.shape[-1:] if right.rank > 1 else ()
        inner = self.meet(left.shape[-1], right.shape[-1 - len(columns)])

        def at(i: Indices) -> Term:
            b, row, column = i[: len(batch)], i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
            u, v = (narrowed(b, batch, operand.shape[:-2]) for operand in (left, right))
            return self.total(inner, lambda k: terms.Mul((left.at((*u, *row, k)), right.at((*v, k, *column)))))

        return Tensor((*batch, *rows, *columns), at)

    def transpose(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 0, 2, "at most two axes (write a tensor's transpose by entry)")
        return Tensor(x.shape[::-1], lambda i: x.at(i[::-1]))

    def outer(self, u: Tensor, v: Tensor) -> Tensor:
        for operand in (u, v):
            self.needs_rank(operand, 1, 1, "two vectors")
        return Tensor(u.shape + v.shape, lambda i: terms.Mul((u.at(i[:1]), v.at(i[1:]))))

    def diag(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 1, 2, "a vector or a square matrix")
        if x.rank == 2:
            return Tensor((self.meet(*x.shape),), lambda i: x.at(i * 2))
        return Tensor(x.shape * 2, lambda i: terms.Mul((terms.kron(*i), x.at(i[:1]))))

    def trace(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 2, 2, "a square matrix")
        size = self.meet(*x.shape)
        return Tensor((), lambda _: self.total(size, lambda k: x.at((k, k))))

    def inv(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 2, x.rank, "a square matrix")
        self.meet(*x.shape[-2:])
        return Tensor(x.shape, lambda i: terms.Inverse(self.array(x, i[:-2]), *i[-2:]))

    def det(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 2, x.rank, "a square matrix")
        self.meet(*x.shape[-2:])
        return Tensor(x.shape[:-2], lambda i: terms.Det(self.array(x, i)))

    def softmax(self, x: Tensor) -> Tensor:
        self.needs_rank(x, 1, x.rank, "at least one axis")
        e = x.map(lambda term: terms.Apply("exp", term))
        return Tensor(x.shape, lambda i: terms.quotient(e.at(i), self.total(x.shape[-1], lambda k: e.at((*i[:-1], k)))))

    def stop(self, x: Tensor) -> Tensor:
        return x.map(terms.Stop)


def narrowed(indices: Indices, shape: Indices, operand: Indices) -> Indices:
    """The entry of an operand that broadcasting puts at these indices."""
    skipped = len(shape) - len(operand)
    return tuple(
        ONE if size is ONE and whole is not ONE else index
        for index, whole, size in zip(indices[skipped:], shape[skipped:], operand, strict=True)
    )
