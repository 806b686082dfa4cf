"""The index form of `where`, and what each branch may take for granted about indices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.scope import Cases, Scope, both
from bpproof.model.tensors import Indices, Operations, Tensor, narrowed
from bpproof.model.terms import Term

if TYPE_CHECKING:
    from bpproof.model.elaborate import Elaborator


@dataclass(frozen=True)
class Condition:
    """A condition on entries. `choose(indices, then, otherwise)` builds the term that branches on it."""

    shape: Indices
    choose: Callable[[Indices, Term, Term], Term]
    if_true: Cases
    if_false: Cases
    """What its truth and its falsity imply for the integers."""


def _condition(reader: Elaborator, e: sp.Basic, scope: Scope) -> Condition:
    e = nodes.in_own_nodes(e)
    if isinstance(e, (nodes.AllOf, nodes.AnyOf)):
        first = _condition(reader, e.args[0], scope)
        if len(e.args) == 1:
            return first
        if isinstance(e, nodes.AllOf):
            return _conjunction(
                reader, first, _condition(reader, e.func(*e.args[1:]), scope.guard(first.if_true)), e, scope
            )
        rest = _condition(reader, e.func(*e.args[1:]), scope.guard(first.if_false))
        return _negation(_conjunction(reader, _negation(first), _negation(rest), e, scope))
    tests = reader.comparison(e, scope)
    test = tests.at(()) if all(reader.is_integer(side, scope) for side in e.args) else None
    cases: list[Cases] = [test.cases(truth) if isinstance(test, terms.IndexTest) else [()] for truth in (True, False)]
    return Condition(tests.shape, lambda i, a, b: terms.Where(terms.as_test(tests.at(i)), a, b), *cases)


def _conjunction(reader: Elaborator, p: Condition, q: Condition, node: sp.Basic, scope: Scope) -> Condition:
    shape = Operations(reader, scope, node).broadcast([p.shape, q.shape])

    def choose(i: Indices, then: Term, otherwise: Term) -> Term:
        return p.choose(narrowed(i, shape, p.shape), q.choose(narrowed(i, shape, q.shape), then, otherwise), otherwise)

    return Condition(shape, choose, both(reader.given, [p.if_true, q.if_true]), p.if_false + q.if_false)


def where(reader: Elaborator, here: Operations, e: sp.Basic, then: sp.Basic, otherwise: sp.Basic) -> Tensor:
    if e is sp.true or e is sp.false:
        return reader.tensor(then if e is sp.true else otherwise, here.scope)
    c = _condition(reader, e, here.scope)
    a, b = reader.tensor(then, here.scope.guard(c.if_true)), reader.tensor(otherwise, here.scope.guard(c.if_false))
    shape = here.broadcast([c.shape, a.shape, b.shape])
    return Tensor(
        shape, lambda i: c.choose(narrowed(i, shape, c.shape), *[x.at(narrowed(i, shape, x.shape)) for x in (a, b)])
    )


def _negation(c: Condition) -> Condition:
    return Condition(c.shape, lambda i, then, otherwise: c.choose(i, otherwise, then), c.if_false, c.if_true)
