"""The index form of sums, means, products, maxima and minima."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.scope import Binder, Scope, unequal
from bpproof.model.tensors import Indices, Operations, Tensor
from bpproof.model.terms import Range, Term
from bpproof.model.text import text

if TYPE_CHECKING:
    from bpproof.model.elaborate import Elaborator


def over_an_index(reader: Elaborator, e: nodes.Reduction, scope: Scope) -> Tensor:
    written, symbol, *bounds = _with_plain_bounds(e).args
    binder = reader.binder(nodes.in_own_nodes(symbol))
    if bounds:
        binder.bounds = reader.linear(bounds[0], scope), reader.linear(bounds[1], scope)
    inner = scope.bind(binder)
    body = reader.tensor(written, inner)
    reader.settle(binder, scope.binders)
    over = binder.range
    if isinstance(e, nodes.ProductOver) and body.rank == 2:
        return _matrix_product(reader, binder, body, Operations(reader, inner, e), scope)
    shape = tuple(reader.meet(size.substitute({over.index: over.low}), size, inner, e) for size in body.shape)
    reduce = _reducer(reader, e, over, scope)
    return Tensor(shape, lambda i: reduce(body.at(i)))


def over_all_entries(reader: Elaborator, e: nodes.Reduction, here: Operations) -> Tensor:
    body = reader.tensor(e.args[0], here.scope)
    axes = here.axes(body.shape)
    reducers = [_reducer(reader, e, axis, here.scope) for axis in reversed(axes)]

    def at(_: Indices) -> Term:
        result = body.at(tuple(axis.index.linear for axis in axes))
        for reduce in reducers:
            result = reduce(result)
        return result

    return Tensor((), at)


def _reducer(reader: Elaborator, e: nodes.Reduction, over: Range, scope: Scope) -> Callable[[Term], Term]:
    if isinstance(e, (nodes.SumOver, nodes.ProductOver)):
        return partial(terms.Reduce, "sum" if isinstance(e, nodes.SumOver) else "prod", over)
    if isinstance(e, nodes.MeanOver):
        return lambda body: terms.quotient(terms.Reduce("sum", over, body), terms.Whole(over.high - over.low + 1))
    cause = f"`{text(e)}` is taken over {over.low}..{over.high}, which is empty"
    reader.require(scope, [(over.low - over.high - 1,)], cause, (over.low, over.high), e)
    if isinstance(e, nodes.MaxOver):
        return partial(terms.Reduce, "max", over)
    return lambda body: terms.negative(terms.Reduce("max", over, terms.negative(body)))


def _matrix_product(reader: Elaborator, binder: Binder, factor: Tensor, inside: Operations, outer: Scope) -> Tensor:
    over, (rows, columns) = binder.range, factor.shape
    k = over.index.linear
    inside.subscripts.meet(
        columns, rows.substitute({over.index: k + 1}), inside.scope.guard([(over.high - k - 1,)]), inside.node
    )
    shape = rows.substitute({over.index: over.low}), columns.substitute({over.index: over.high})
    cause = f"`{text(inside.node)}` may be empty, and is not square"
    reader.require(outer.guard([(over.low - over.high - 1,)]), unequal(*shape), cause, shape, inside.node)
    return Tensor(shape, lambda i: terms.Chain(over, inside.array(factor), *i))


def _with_plain_bounds(e: nodes.Reduction) -> nodes.Reduction:
    """A sum from max(a, b) is a sum from a of the terms that are not below b; likewise up to a minimum."""
    if not isinstance(e, nodes.SumOver) or len(e.args) < 4:
        return e
    body, k, low, high = e.args
    low, high = nodes.in_own_nodes(low), nodes.in_own_nodes(high)
    lows = low.args if isinstance(low, nodes.Maximum) else (low,)
    highs = high.args if isinstance(high, nodes.Minimum) else (high,)
    tests = [sp.Le(a, b, evaluate=False) for a, b in [*((x, k) for x in lows[1:]), *((k, x) for x in highs[1:])]]
    return nodes.SumOver(nodes.Where(nodes.AllOf(*tests), body, 0), k, lows[0], highs[0]) if tests else e
