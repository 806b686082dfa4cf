"""Giving names to parts of definitions, where a gradient in that part is needed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.model import Model
from bpproof.model.statements import Definition, Statement
from bpproof.model.text import text
from bpproof.steps.notation import Names, expressions_in, head, with_parts, with_statements

MOST_PRODUCTS = 4

Choice = Callable[[sp.Expr], list[sp.Expr]]
"""The parts of a formula that are to have names, inner ones first."""


def with_named_arguments(model: Model, target: str) -> Model:
    """The slope of an arbitrary functional can be written only as a derivative in a name, so each argument gets one."""
    functionals = {name for name, function in model.network.functions.items() if function.functional}

    def arguments(body: sp.Expr) -> list[sp.Expr]:
        calls = [call for call in body.atoms(nodes.Call) if head(call.args[0]).name in functionals]
        return sorted({e for call in calls for e in call.args[2:] if not isinstance(head(e), sp.Symbol)}, key=_length)

    return _with_names(model, target, arguments) if functionals else model


def with_named_products(model: Model, target: str, inner: tuple[type, ...] = (nodes.MatMul, nodes.Softmax)) -> Model:
    """Where a matrix product reads one of these operations, or there are many, each gets a name.

    Each product, and the gradient in it, is then worked out once.
    """

    def products(body: sp.Expr) -> list[sp.Expr]:
        found = body.atoms(nodes.MatMul, nodes.Softmax)
        is_nested = any(arg.has(*inner) for e in found for arg in e.args)
        return sorted(found - {body}, key=_length) if is_nested or len(found) > MOST_PRODUCTS else []

    return _with_names(model, target, products)


def _length(e: sp.Expr) -> tuple[int, str]:
    return len(text(e)), text(e)


def _with_names(model: Model, target: str, choice: Choice) -> Model:
    """A definition is left alone if a name would change what `partial` means, or be read outside a `where`."""
    partials = [p for s in model.statements for e in expressions_in(s) for p in e.atoms(nodes.Partial)]
    cone = set(model.network.order.upstream([target])) - {str(head(partial.args[0])) for partial in partials}
    names, statements = Names(model), list[Statement]()
    for s in model.statements:
        if isinstance(s, Definition) and s.name in cone and not s.body.has(nodes.Where, sp.Piecewise, nodes.D):
            statements += _in_parts(s, choice(s.body), model, names)
        else:
            statements.append(s)
    return model if len(statements) == len(model.statements) else with_statements(model, statements)


def _in_parts(statement: Definition, parts: list[sp.Expr], model: Model, names: Names) -> list[Definition]:
    added, new = [], dict[sp.Basic, sp.Basic]()
    bound = {e.args[1] for e in statement.body.atoms(nodes.Reduction) if len(e.args) > 1}
    bound |= {index for e in statement.body.atoms(sp.Sum, sp.Product) for index in e.variables}
    for part in parts:
        loops = tuple(loop for loop in statement.loops if part.has(loop.variable))
        member = statement.member if loops else None
        indices = {s for s in part.free_symbols if not isinstance(s, nodes.Named) and s.name not in _known(model)}
        if indices <= {member} - bound:
            name = nodes.Named(names.new(*["P"] * isinstance(part, nodes.Softmax), "u", "v", "part"))
            body = with_parts(part, new)
            added.append(Definition(name=name.name, member=member, body=body, loops=loops, span=statement.span))
            new[part] = name if member is None else name(member)
    return [*added, replace(statement, body=with_parts(statement.body, new))] if added else [statement]


def _known(model: Model) -> set[str]:
    return {*model.network.sizes, *model.network.functions, *FUNCTIONS}
