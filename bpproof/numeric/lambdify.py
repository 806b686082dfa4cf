"""`lambdify`: a NumPy function for a model's quantities and their derived gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import count
from typing import Any

import numpy
import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.model.statements import Claim
from bpproof.model.text import text
from bpproof.numeric.arguments import Arguments, KeywordError
from bpproof.numeric.program import generate
from bpproof.numeric.sizes import Layout

Wanted = str | sp.Expr


def lambdify(
    model: Model,
    of: Wanted = "C",
    outputs: Wanted | Iterable[Wanted] | None = None,
    wrt: Wanted | Iterable[Wanted] | None = None,
) -> Outputs:
    """A function of the model's inputs and params, by keyword, that returns `(value, {name: gradient})`.

    The value is that of `of`, and the gradients are in the names `wrt`: by default, every param. With `outputs`, it
    returns a tuple of those instead. Each of these is a name, a SymPy expression, or `.bp` text such as "d(C, z{1})".
    A family goes in and comes out as a list. Raises InputError, as does the function if its arguments do not fit.
    """
    if outputs is None:
        params = [name for name, clauses in model.network.clauses.items() if any(c.role == "param" for c in clauses)]
        variables = [nodes.Named(name) for name in params] if wrt is None else _read_all(model, wrt)
        return Gradients(model, _read(model, of), variables)
    if wrt is not None:
        raise InputError("`wrt` has no meaning beside `outputs`", help='ask for a derivative there: "d(C, W)"')
    return Outputs(model, _read_all(model, outputs), alone=isinstance(outputs, (str, sp.Basic)))


class Outputs:
    """Call it with keywords. `program` is the generated code, and `source` its text."""

    def __init__(self, model: Model, expressions: Sequence[sp.Expr], alone: bool = False) -> None:
        self._network, self._names = _explicit(model, expressions)
        distinct = list(dict.fromkeys(self._names))
        self.program = generate(self._network, distinct)
        self._places, self._alone = [distinct.index(name) for name in self._names], alone
        # A gradient that is zero reads nothing, but its shape still comes from its variable.
        mentioned = {x.name for e in expressions for x in e.atoms(nodes.Named)} & model.network.clauses.keys()
        inputs = [name for name in mentioned if any(c.body is None for c in model.network.clauses[name])]
        self._arguments = Arguments(self._network, self.program, inputs)
        run = self.program.function
        self._run = numpy.errstate(all="ignore")(run) if self.program.speculative else run

    @property
    def source(self) -> str:
        return self.program.source

    def _results(self, positional: tuple[Any, ...], given: dict[str, Any]) -> tuple[Sequence[Any], Layout]:
        if positional:
            raise KeywordError("values are passed by keyword", help="write `f(x=..., W=...)`")
        arguments, layout = self._arguments(given)
        results = self._run(*arguments)
        if len(results) < len(self._places):
            results = [deepcopy(results[place]) for place in self._places]
        return results, layout

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        results = tuple(map(_listed, self._results(positional, given)[0]))
        return results[0] if self._alone else results


class Gradients(Outputs):
    def __init__(self, model: Model, of: sp.Expr, variables: Sequence[sp.Expr]) -> None:
        if isinstance(of, sp.Symbol) and of.name in model.network.clauses and model.network.is_family(of.name):
            raise InputError(f"`{of.name}` is a family", help=f"say which member, as in `{of.name}{{1}}`")
        super().__init__(model, [of, *(nodes.D(of, v) for v in variables)])
        self._keys = [text(v) for v in variables]

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        (value, *results), layout = self._results(positional, given)
        gradients = {}
        for key, result in zip(self._keys, results, strict=False):
            if type(result) is dict:  # of a family that is partly defined, only the members that were given
                result = [result[member] for member in layout.members.get(key) or sorted(result)]
            gradients[key] = result
        return value, gradients


def _listed(result: Any) -> Any:
    return [result[member] for member in sorted(result)] if type(result) is dict else result


def _explicit(model: Model, expressions: Sequence[sp.Expr]) -> tuple[Network, list[str]]:
    """A network in which each expression has a name, and a formula without derivatives."""
    from bpproof.steps.explicit import explicit

    derived, formulas = explicit(model, list(expressions))
    named = Model(statements=[s for s in derived.statements if not isinstance(s, Claim)])
    taken = {getattr(statement, "name", None) for statement in named.statements}
    fresh = (name for number in count(1) if (name := f"output_{number}") not in taken)
    quantities = derived.network.clauses
    names = [
        e.name if isinstance(e, sp.Symbol) and e.name in quantities else named.define(next(fresh), e).name
        for e in formulas
    ]
    return (derived if taken.issuperset(names) else named).network, names


def _read_all(model: Model, wanted: Wanted | Iterable[Wanted]) -> list[sp.Expr]:
    return [_read(model, each) for each in ([wanted] if isinstance(wanted, (str, sp.Basic)) else wanted)]


def _read(model: Model, wanted: Wanted) -> sp.Expr:
    if isinstance(wanted, sp.Expr):
        return wanted
    if not isinstance(wanted, str):
        raise InputError(f"{wanted!r} is not a name, `.bp` text or a SymPy expression")
    if wanted in model.network.clauses:
        return nodes.Named(wanted)
    from bpproof.read.expressions import Expressions
    from bpproof.read.syntax import Text

    network, line = model.network, Text(repr(wanted), 1, f"_ = {wanted}")
    tables = {
        "quantity": network.clauses,
        "size": network.sizes,
        "function": network.functions,
        "labels": network.labels,
    }
    _, body, loops = line.parse().children
    if loops:
        raise InputError("an output has no `for`", line.span, "define a family in the model, and ask for its name")
    return Expressions(line, {name: kind for kind, names in tables.items() for name in names})(body)
