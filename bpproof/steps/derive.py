"""The gradients of any model, found by the chain rule and checked by the kernel a step at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import TypeAlias

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.build import within_limits
from bpproof.model.model import Model
from bpproof.model.network import Network
from bpproof.model.order import Part
from bpproof.model.source import InputError
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Claim, Declaration, Definition
from bpproof.model.text import text
from bpproof.steps.checking import Progress, Style, derivation
from bpproof.steps.derivation import Derivation
from bpproof.steps.explicit import differentiable, holds_derivative
from bpproof.steps.notation import Names, extended, head
from bpproof.steps.parts import with_named_arguments, with_named_products

Quantity: TypeAlias = str | sp.Expr


def derive(
    model: Model,
    of: Quantity | None = None,
    wrt: Quantity | Iterable[Quantity] | None = None,
    *,
    progress: Progress | None = None,
) -> Derivation:
    """The gradient of `of` in each of `wrt`, with the steps that lead to it.

    By default `of` is the final scalar, and `wrt` every param that it depends on or, if there is none, every input.
    If `of` is a tensor `Y`, the scalar is `sum(dY * Y)` for a new input `dY`, the gradient from above.
    Parts of a definition get names where the equations need them: see `parts`.
    `progress(done, total)` is called after each equation.
    """
    given = model.network
    names = [] if wrt is None else [_name_in(given, each) for each in _listed(wrt)]
    model, target = _scalar(model, final_scalar(given, names) if of is None else quantity(of))
    if wrt is None:
        names = _default_variables(given, model.network, target)
    if not names:
        raise InputError("there is nothing to differentiate with respect to", help="name a param or an input")
    model = with_named_arguments(differentiable(model, target), target)
    model = with_named_products(model, target, (nodes.Softmax,))
    parts = [part for name in dict.fromkeys(names) for part in _parts(model.network, name, defaults=wrt is None)]
    with within_limits(model.network.clauses[target][0].statement):
        return derivation(model, target, parts, Style(), progress)


def final_scalar(network: Network, variables: Collection[str] = ()) -> sp.Expr:
    """The last scalar that nothing else is computed from, leaving aside all that is built from a derivative.

    A scalar that belongs to a backward pass written by hand is read by other formulas, so it gives way to the loss.
    """
    tainted: set[str] = set()
    for stage in network.order.stages:
        if any(holds_derivative(network, name) or not tainted.isdisjoint(network.order.reads[name]) for name in stage):
            tainted.update(stage)
    scalars = [
        name
        for name, (clause, *_) in network.clauses.items()
        if clause.role == "defined" and not clause.members and not clause.axes and name not in tainted
    ]
    if not scalars:
        help = "define one, such as `C = sum((a - y)^2) / 2`, or say which tensor to differentiate"
        raise InputError("the model defines no scalar to differentiate", help=help)
    differentiated = {
        part.body.name
        for clauses in network.clauses.values()
        for clause in clauses
        for part in (clause.body.walk() if clause.body else ())
        if isinstance(part, terms.Derivative) and isinstance(part.body, terms.Ref)
    }
    inner = set(network.order.upstream(source for name in scalars for source in network.order.reads[name]))

    def merit(name: str) -> tuple[int, ...]:
        is_read = any(part.name not in tainted for part in network.order.readers[name])
        trains = any(network.clauses[source][0].role == "param" for source in network.order.sources(name))
        return len(network.order.sources(name).intersection(variables)), name in differentiated, trains, not is_read

    return nodes.Named(
        max(reversed([name for name in scalars if name not in inner or name in differentiated]), key=merit)
    )


def quantity(given: Quantity) -> sp.Expr:
    """A name or a member, such as `W`, `a{2}` or `a{L}`."""
    if not isinstance(given, str):
        return sp.sympify(given, strict=True)
    name, brace, member = given.strip().removesuffix("}").partition("{")
    if not name.isidentifier() or (brace and not (member.isidentifier() or member.isdecimal())):
        raise InputError(f"`{given}` is not the name of a quantity", help="give a name such as `C` or `a{L}`")
    return nodes.Named(name)(int(member) if member.isdecimal() else nodes.size(member)) if brace else nodes.Named(name)


def _listed(wrt: Quantity | Iterable[Quantity]) -> Iterator[sp.Expr]:
    for each in [wrt] if isinstance(wrt, (str, sp.Basic)) else wrt:
        yield from map(quantity, each.replace(",", " ").split() if isinstance(each, str) else [each])


def _name_in(network: Network, e: sp.Expr) -> str:
    """The name of a quantity. A member or an entry stands for all of it."""
    e = head(nodes.in_own_nodes(e))
    if isinstance(e, sp.Symbol) and e.name in network.clauses:
        return e.name
    close = get_close_matches(text(e), list(network.clauses), n=1)
    help = f"did you mean `{close[0]}`?" if close else "name an input, a param or a defined quantity"
    raise InputError(f"the model has no quantity `{text(e)}`", help=help)


def _scalar(model: Model, of: sp.Expr) -> tuple[Model, str]:
    """A model in which a defined scalar stands for `of`, and its name."""
    network, names = model.network, Names(model)
    name = _name_in(network, of) if isinstance(of, (sp.Symbol, nodes.Member)) else ""
    if isinstance(of, sp.Symbol) and network.is_family(name):
        last = network.clauses[name][-1].members
        example = f"{name}{{{last.high if last else 1}}}"
        raise InputError(f"`{name}` is a family", help=f"say which member to differentiate, such as `{example}`")
    checked = model.checked(Claim(name="", sides=(of, of)))
    for doubt in checked.link(0, 1).doubts:
        raise InputError(doubt.cause)
    if checked.ranges:
        raise InputError(f"`{text(of)}` has a free index", help="differentiate a scalar or a whole tensor")
    shape = tuple(integer_expression(size, {}) for size in checked.sides[0].shape)
    if not shape and isinstance(of, sp.Symbol):
        return model, name
    scalar = names.new("C", "loss")
    if not shape:
        return extended(model, [Definition(name=scalar, body=of)]), scalar
    above = Declaration(name=names.new(f"d{name}" if name else "G", "G"), role="input", shape=shape)
    body = nodes.SumOver(nodes.unevaluated(sp.Mul, [nodes.Named(above.name), of]))
    return extended(model, [above, Definition(name=scalar, body=body)]), scalar


def _default_variables(given: Network, network: Network, target: str) -> list[str]:
    sources = network.order.sources(target)
    for role in ("param", "input"):
        names = [n for n, clauses in given.clauses.items() if n in sources and any(c.role == role for c in clauses)]
        if names:
            return names
    raise network.clauses[target][0].statement.error(f"`{target}` depends on no param and no input")


def _parts(network: Network, name: str, defaults: bool) -> list[Part]:
    """A family may have given members and defined ones, such as a first state and the later ones."""
    return [Part(name, n) for n, clause in enumerate(network.clauses[name]) if not defaults or clause.role != "defined"]
