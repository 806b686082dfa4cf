"""`lambdify`: a NumPy function for a model's quantities and their derived gradients."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.pickling import as_written
from bpproof.model.source import InputError
from bpproof.model.text import text
from bpproof.numeric.arguments import Arguments, KeywordError
from bpproof.numeric.generated import Generated, unshared
from bpproof.numeric.rows import Rows
from bpproof.numeric.shortcut import Shortcut, shortcut
from bpproof.numeric.sizes import Layout, params_of
from bpproof.numeric.wanted import Wanted, derived, named, read, read_all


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
        variables = [nodes.Named(name) for name in params_of(model.network)] if wrt is None else read_all(model, wrt)
        return Gradients(model, read(model, of), variables)
    if wrt is not None:
        raise InputError("`wrt` has no meaning beside `outputs`", help='ask for a derivative there: "d(C, W)"')
    return Outputs(model, read_all(model, outputs), alone=isinstance(outputs, (str, sp.Basic)))


class Outputs:
    """Call it with keywords. `program` is the generated code, and `source` its text."""

    valued = False
    """Whether the first result is the value of which the others are gradients."""

    def __init__(
        self, model: Model, expressions: Sequence[sp.Expr], alone: bool = False, rows: Rows | None = None
    ) -> None:
        self._recipe: tuple[Any, ...] = Model(statements=model.statements), list(expressions), alone, rows
        network, names = named(model, expressions)
        by_chain_rule = derived(model, expressions, network, names)
        if rows:
            network, names, by_chain_rule = rows.applied(network, names, by_chain_rule)
        distinct = list(dict.fromkeys(names))
        self._network, self._code = network, Generated(network, distinct, by_chain_rule, self.valued)
        self.program = self._code.program
        self._places, self._alone = [distinct.index(name) for name in names], alone
        # A gradient that is zero reads nothing, but its shape still comes from its variable.
        mentioned = {x.name for e in expressions for x in e.atoms(nodes.Named)} & model.network.clauses.keys()
        inputs = [name for name in mentioned if any(c.body is None for c in model.network.clauses[name])]
        self._arguments = Arguments(network, self.program, inputs)
        self._shortcut: Shortcut = lambda given: None

    def __reduce__(self) -> tuple[Any, ...]:
        """Generated code cannot be pickled, so it is generated again."""
        return _rebuilt, (type(self), as_written(self._recipe))

    @property
    def source(self) -> str:
        return self._code.source

    def __call__(self, /, *positional: Any, **given: Any) -> Any:
        if positional:
            raise KeywordError("values are passed by keyword", help="write `f(x=..., W=...)`")
        found = self._shortcut(given)
        return self._checked(given) if found is None else found

    def _checked(self, given: dict[str, Any]) -> Any:
        arguments, prepared = self._arguments(given)
        is_repeated = prepared.function is not None
        prepared.function = function = prepared.function or self._code.quickest(arguments)
        results = function(*unshared(arguments))
        if len(results) < len(self._places):
            return self._packed(prepared.layout, [deepcopy(results[place]) for place in self._places])
        packed = partial(self._packed, prepared.layout)
        keywords = frozenset(given)
        if is_repeated and keywords not in prepared.shortcuts and keywords <= self._network.clauses.keys():
            by_name = dict(zip(self.program.arguments, arguments, strict=True))
            prepared.shortcuts[keywords] = shortcut(given, by_name, function, results, packed)
        self._shortcut = prepared.shortcuts.get(keywords) or self._shortcut
        return packed(results)

    def unchecked(self, like: dict[str, Any]) -> Callable[[Callable[..., Any], dict[str, Any]], Any] | None:
        """`call(function, changes)`: a call with the keywords `like`, but for some tensors, to a form of `program`.

        There is none if the program takes more than numbers, or two results are one.
        """
        arguments, prepared = self._arguments(like)
        layout = prepared.layout

        def call(function: Callable[..., Any], changes: dict[str, Any]) -> Any:
            values = dict(zip(self.program.arguments, unshared(arguments), strict=True))
            for name, x in changes.items():
                values[name] = dict(zip(layout.members[name], x, strict=True)) if name in layout.members else x
            return self._packed(layout, function(*[values[name] for name in self.program.arguments]))

        return call if self._code.takes_only_numbers and len({*self._places}) == len(self._places) else None

    def _packed(self, layout: Layout, results: Sequence[Any]) -> Any:
        return listed(results[0]) if self._alone else tuple(map(listed, results))


class Gradients(Outputs):
    valued = True

    def __init__(self, model: Model, of: sp.Expr, variables: Sequence[sp.Expr], rows: Rows | None = None) -> None:
        if isinstance(of, sp.Symbol) and of.name in model.network.clauses and model.network.is_family(of.name):
            raise InputError(f"`{of.name}` is a family", help=f"say which member, as in `{of.name}{{1}}`")
        super().__init__(model, [of, *(nodes.D(of, v) for v in variables)], rows=rows)
        self._recipe, self._keys = (self._recipe[0], of, list(variables), rows), [text(v) for v in variables]

    def _packed(self, layout: Layout, results: Sequence[Any]) -> Any:
        # Of a family that is partly defined, only the members that were given.
        pairs = zip(self._keys, results[1:], strict=True)
        return results[0], {key: listed(result, layout.members.get(key)) for key, result in pairs}


def _rebuilt(kind: type[Outputs], recipe: bytes) -> Outputs:
    return kind(*pickle.loads(recipe))


def listed(result: Any, members: Sequence[int] | None = None) -> Any:
    return [result[m] for m in (sorted(result) if members is None else members)] if type(result) is dict else result
