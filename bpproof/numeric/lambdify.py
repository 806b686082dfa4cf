"""`lambdify`: a NumPy function for a model's quantities and their derived gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy
import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.model.text import text
from bpproof.numeric.arguments import Arguments, KeywordError
from bpproof.numeric.program import Program, generate
from bpproof.numeric.shortcut import Shortcut, shortcut
from bpproof.numeric.sizes import Layout
from bpproof.numeric.wanted import Wanted, derived, named, read, read_all
from bpproof.numeric.written_out import written_out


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
    if not isinstance(model, Model):
        raise InputError(f"{model!r} is not a model", help="read a file with `bpproof.load`")
    if outputs is None:
        params = [name for name, clauses in model.network.clauses.items() if any(c.role == "param" for c in clauses)]
        variables = [nodes.Named(name) for name in params] if wrt is None else read_all(model, wrt)
        return Gradients(model, read(model, of), variables)
    if wrt is not None:
        raise InputError("`wrt` has no meaning beside `outputs`", help='ask for a derivative there: "d(C, W)"')
    return Outputs(model, read_all(model, outputs), alone=isinstance(outputs, (str, sp.Basic)))


class Outputs:
    """Call it with keywords. `program` is the generated code, and `source` its text."""

    def __init__(self, model: Model, expressions: Sequence[sp.Expr], alone: bool = False) -> None:
        self._network, self._names = named(model, expressions)
        self._distinct = distinct = list(dict.fromkeys(self._names))
        self._derived = derived(model, expressions, self._network, self._names)
        self.program = generate(self._network, distinct, self._derived)
        self._places, self._alone = [distinct.index(name) for name in self._names], alone
        # A gradient that is zero reads nothing, but its shape still comes from its variable.
        mentioned = {x.name for e in expressions for x in e.atoms(nodes.Named)} & model.network.clauses.keys()
        inputs = [name for name in mentioned if any(c.body is None for c in model.network.clauses[name])]
        self._arguments = Arguments(self._network, self.program, inputs)
        self._shortcut: Shortcut = lambda given: None

    @property
    def source(self) -> str:
        return self.program.source

    @cached_property
    def _absorbing(self) -> Program:
        return generate(self._network, self._distinct, self._derived, absorbing=True)

    def _speculating(self, *arguments: Any) -> Sequence[Any]:
        """An entry that no chosen branch reads has the gradient 0, which the chain rule may multiply by NaN."""
        with numpy.errstate(all="ignore"):
            results = self.program.function(*_unshared(arguments))
            if not (self._derived and any(map(_has_nan, results))):
                return results
        try:
            # A zero that came of underflow must not absorb anything.
            with numpy.errstate(all="ignore", under="raise", over="raise"):
                given = dict(zip(self.program.arguments, arguments, strict=True))
                return self._absorbing.function(*map(given.get, self._absorbing.arguments))
        except FloatingPointError:
            return results

    def _quickest(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        program = self.program
        general = self._speculating if program.speculative else program.function
        if program.slopes or self._network.labels.keys() & program.arguments:
            return general
        return written_out(program.function, arguments, general)

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        if positional:
            raise KeywordError("values are passed by keyword", help="write `f(x=..., W=...)`")
        found = self._shortcut(given)
        return self._checked(given) if found is None else found

    def _checked(self, given: dict[str, Any]) -> Any:
        arguments, prepared = self._arguments(given)
        is_repeated = prepared.function is not None
        prepared.function = function = prepared.function or self._quickest(arguments)
        results = function(*_unshared(arguments))
        if len(results) < len(self._places):
            return self._packed(prepared.layout, [deepcopy(results[place]) for place in self._places])
        packed = partial(self._packed, prepared.layout)
        keywords = frozenset(given)
        if is_repeated and keywords not in prepared.shortcuts and keywords <= self._network.clauses.keys():
            by_name = dict(zip(self.program.arguments, arguments, strict=True))
            prepared.shortcuts[keywords] = shortcut(given, by_name, function, results, packed)
        self._shortcut = prepared.shortcuts.get(keywords) or self._shortcut
        return packed(results)

    def _packed(self, layout: Layout, results: Sequence[Any]) -> Any:
        return _listed(results[0]) if self._alone else tuple(map(_listed, results))


class Gradients(Outputs):
    def __init__(self, model: Model, of: sp.Expr, variables: Sequence[sp.Expr]) -> None:
        if isinstance(of, sp.Symbol) and of.name in model.network.clauses and model.network.is_family(of.name):
            raise InputError(f"`{of.name}` is a family", help=f"say which member, as in `{of.name}{{1}}`")
        super().__init__(model, [of, *(nodes.D(of, v) for v in variables)])
        self._keys = [text(v) for v in variables]

    def _packed(self, layout: Layout, results: Sequence[Any]) -> Any:
        # Of a family that is partly defined, only the members that were given.
        pairs = zip(self._keys, results[1:], strict=True)
        return results[0], {key: _listed(result, layout.members.get(key)) for key, result in pairs}


def _has_nan(result: Any) -> bool:
    return any(map(_has_nan, result.values())) if type(result) is dict else math.isnan(result.sum())


def _unshared(arguments: Sequence[Any]) -> list[Any]:
    """A program adds the members that it computes to the families that it is given."""
    return [dict(x) if type(x) is dict else x for x in arguments]


def _listed(result: Any, members: Sequence[int] | None = None) -> Any:
    return [result[m] for m in (sorted(result) if members is None else members)] if type(result) is dict else result
