"""Closed forms for a side that is a gradient, from the deriver, in the names and indices of the claim."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import sympy as sp

from bpproof.hints.trees import in_own_nodes, is_name, names_in, substituted
from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.model.statements import Definition, Introduction
from bpproof.steps.derivation import Derivation
from bpproof.write.renaming import is_compound, rebuilt

MOST_BETWEEN = 16
"""Past this many quantities between the scalar and the variable, a derivation costs more than a hint should."""


def _split(e: sp.Basic) -> tuple[sp.Basic, tuple[sp.Basic, ...], tuple[sp.Basic, ...]]:
    """The name, its member if it has one, and its subscripts."""
    whole, subscripts = (e.args[0], e.args[1:]) if isinstance(e, nodes.Entry) else (e, ())
    name, member = (whole.args[0], whole.args[1:]) if isinstance(whole, nodes.Member) else (whole, ())
    return name, member, subscripts


def _meaning(e: sp.Basic, definition: Definition) -> sp.Basic:
    """What a use of the name stands for. The entry of a derivative is the derivative in an entry."""
    _, member, subscripts = _split(e)
    pairs = [*zip([definition.member], member, strict=False), *zip(definition.indices, subscripts, strict=False)]
    body = substituted(in_own_nodes(definition.body), {own: new for own, new in pairs if isinstance(own, sp.Symbol)})
    if isinstance(body, nodes.D) and definition.indices and not subscripts:
        return nodes.D(body.args[0], body.args[1].args[0]) if isinstance(body.args[1], nodes.Entry) else body
    if subscripts and not definition.indices:
        return (
            nodes.D(body.args[0], body.args[1][subscripts])
            if isinstance(body, nodes.D)
            else nodes.Entry(body, *subscripts)
        )
    return body


def as_derivative(model: Model, side: sp.Basic) -> nodes.D | None:
    """`d(C, z{l})` for itself or for `delta{l}`, and `d(f(x), x)` for `f'(x)`."""
    if isinstance(side, nodes.Call) and side.args[1] == 1 and is_name(side.args[-1]):
        return nodes.D(nodes.Call(side.args[0], 0, side.args[2]), side.args[2])
    name = _split(side)[0]
    clauses = model.network.clauses.get(name.name, []) if isinstance(name, nodes.Named) else []
    if clauses and isinstance(definition := clauses[-1].statement, Definition):
        side = _meaning(side, definition)
    return side if isinstance(side, nodes.D) else None


def closed_forms(model: Model, side: sp.Basic) -> list[sp.Expr]:
    """Guesses, since the member or the indices may not match. There are none unless the side is a scalar's gradient."""
    if (derivative := as_derivative(model, side)) is None:
        return []
    of, variable = derivative.args
    order, name = model.network.order, _split(variable)[0]
    between = set(order.upstream(names_in(model.network, of))) & order.downstream(name.name)
    if len(between) > MOST_BETWEEN:
        return []
    from bpproof.steps.derive import derive

    try:
        derivation = derive(model, of, name)
    except InputError:
        return []
    own = {each.name for each in model.statements if isinstance(each, Introduction)}
    new = {s.name: s for s in derivation.model.statements if isinstance(s, Definition) and s.name not in own}
    return [_without(new, in_own_nodes(e)) for e in _results(derivation, variable)]


def _results(derivation: Derivation, variable: sp.Expr) -> Iterator[sp.Expr]:
    name, member, subscripts = _split(variable)
    for gradient in derivation.gradients:
        own_name, own_member, _ = _split(gradient.variable)
        chain = gradient.by_entry if subscripts else gradient.whole
        if own_name == name and chain:
            pairs = [
                *zip(own_member, member, strict=False),
                *zip((axis.variable for axis in gradient.axes), subscripts, strict=False),
            ]
            letters = {each.variable for each in (*chain.loops, *gradient.axes)}
            yield substituted(in_own_nodes(chain.result), {own: new for own, new in pairs if own in letters})
    with suppress(InputError):  # less tidy, but it joins the members' cases and captures no index
        yield derivation.gradient(variable, names=True)


def _without(new: dict[str, Definition], e: sp.Basic) -> sp.Basic:
    """With the names that the derivation brought in written out."""
    name = _split(e)[0]
    if isinstance(name, nodes.Named) and name.name in new:
        return _without(new, _meaning(e, new[name.name]))
    return rebuilt(e, [_without(new, arg) for arg in e.args]) if is_compound(e) else e
