"""From what a caller asks for to names in a network whose formulas hold no derivative."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import count
from typing import Any, TypeAlias

import sympy as sp

from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.model import Model
from bpproof.model.network import Clause, Network
from bpproof.model.source import InputError
from bpproof.model.statements import Assumption, Claim, Definition, Statement
from bpproof.model.terms import Ref
from bpproof.steps.explicit import explicit, holds_derivative
from bpproof.steps.notation import Names, with_parts

Wanted: TypeAlias = str | sp.Expr


def named(model: Model, expressions: Sequence[sp.Expr]) -> tuple[Network, list[str]]:
    """A network in which each expression has a name, and a formula without derivatives."""
    # A formula that leans on an assumption about values would be wrong, and silently so, for arrays that break it.
    kept = [s for s in model.statements if not isinstance(s, Claim) and not _is_about_values(s, model.network)]
    plain = model if len(kept) + len(model.claims) == len(model.statements) else Model(statements=kept)
    rewritten, formulas = explicit(*_with_own_abs(plain, expressions))
    extended = Model(statements=[s for s in rewritten.statements if not isinstance(s, Claim)])
    taken = {getattr(statement, "name", None) for statement in extended.statements}
    fresh = (name for number in count(1) if (name := f"output_{number}") not in taken)
    quantities = rewritten.network.clauses
    names = [
        e.name if isinstance(e, sp.Symbol) and e.name in quantities else extended.define(next(fresh), e).name
        for e in formulas
    ]
    network = (rewritten if taken.issuperset(names) else extended).network
    return network, [_original(name, network) for name in names]


def _with_own_abs(model: Model, expressions: Sequence[sp.Expr]) -> tuple[Model, list[sp.Expr]]:
    """The chain rule leaves the slope of a declared function as a prime, which `slopes` makes 0 at the kink of `abs`.

    Its `where(u > 0, 1, -1)` for the built-in one could not be told from an author's, which must stay -1 there.
    """
    bodies = [*expressions, *(s.body for s in model.statements if isinstance(s, Definition))]
    parts = [x for e in bodies for x in sp.postorder_traversal(e) if isinstance(x, sp.Abs)]
    if not parts:
        return model, list(expressions)
    own, calls = Model(statements=model.statements), dict[sp.Basic, sp.Basic]()
    absolute = own.function(Names(model).new("absolute"), lambda t: sp.Abs(t))
    for part in parts:
        calls[part] = absolute(with_parts(part.args[0], calls))
    statements = [
        replace(s, body=with_parts(s.body, calls)) if isinstance(s, Definition) else s for s in own.statements
    ]
    return Model(statements=statements), [with_parts(e, calls) for e in expressions]


def derived(model: Model, expressions: Sequence[sp.Expr], network: Network, names: Sequence[str]) -> set[str]:
    """The names in `network` whose formulas are the chain rule's, and not the author's or the caller's."""
    own = {name for name in model.network.clauses if not holds_derivative(model.network, name)}
    own |= {name for name, e in zip(names, expressions, strict=True) if not e.has(nodes.D, nodes.Partial)} - {
        *model.network.clauses
    }
    return network.clauses.keys() - own


def _is_about_values(statement: Statement, network: Network) -> bool:
    return isinstance(statement, Assumption) and any(
        x.name in network.clauses for x in statement.condition.atoms(nodes.Named)
    )


def _original(name: str, network: Network) -> str:
    """The defined name that this one merely repeats, which saves a copy."""
    while True:
        clauses, first = network.clauses[name], network.clauses[name][0].body
        if not isinstance(first, Ref) or first.name == name:
            return name
        others = network.clauses[first.name]
        for clause in clauses:
            own = clause.entry
            if not isinstance(x := clause.body, Ref) or (x.name, x.member, x.indices) != (
                first.name,
                own.member,
                own.indices,
            ):
                return name
        if any(other.body is None for other in others) or _extent(others) != _extent(clauses):
            return name
        name = first.name


def _extent(clauses: Sequence[Clause]) -> set[Any]:
    return {(c.members.low, c.members.high, c.shape(c.members.low)) if c.members else c.shape(None) for c in clauses}


def read_all(model: Model, wanted: Wanted | Iterable[Wanted]) -> list[sp.Expr]:
    return [read(model, each) for each in ([wanted] if isinstance(wanted, (str, sp.Basic)) else wanted)]


def read(model: Model, wanted: Wanted) -> sp.Expr:
    e, network = _expression(model, wanted), model.network
    known = [*network.clauses, *network.sizes, *network.labels, *network.functions, *FUNCTIONS]
    called = {name for call in e.atoms(nodes.Call) for name in call.args[0].free_symbols}
    for name in sorted({symbol.name for symbol in e.free_symbols - called if symbol.is_Symbol} - {*known}):
        close = get_close_matches(name, network.clauses, n=1)
        help = f"did you mean `{close[0]}`?" if close else f"the model has {', '.join(list(network.clauses)[-12:])}"
        raise InputError(
            f"unknown name `{name}`", help=help if e.is_Symbol else f"{help}; for all entries, omit `[...]`"
        )
    return e


def _expression(model: Model, wanted: Wanted) -> sp.Expr:
    if isinstance(wanted, sp.Expr):
        return wanted
    if not isinstance(wanted, str):
        raise InputError(f"{wanted!r} is not a name, `.bp` text or a SymPy expression")
    if wanted in model.network.clauses:
        return nodes.Named(wanted)
    from bpproof.read.bp import kinds_in
    from bpproof.read.expressions import Expressions
    from bpproof.read.syntax import Text

    line = Text(repr(wanted), 1, f"_ = {wanted}")
    _, body, loops = line.parse().children
    if loops:
        raise InputError("an output has no `for`", line.span, "define a family in the model, and ask for its name")
    return Expressions(line, kinds_in(model))(body)
