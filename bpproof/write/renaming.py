"""Giving indices names that tell them apart. To SymPy, two symbols that print alike can still differ."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import nodes
from bpproof.model.functions import ROW_OF_CLASS


def parts(expressions: Iterable[sp.Basic]) -> Iterator[sp.Basic]:
    """Every subexpression, in bpproof's own nodes, from left to right."""
    pending = list(expressions)[::-1]
    while pending:
        e = nodes.in_own_nodes(pending.pop())
        yield e
        pending += reversed(e.args)


def symbols(expressions: Iterable[sp.Basic]) -> list[sp.Symbol]:
    return list(dict.fromkeys(e for e in parts(expressions) if isinstance(e, sp.Symbol)))


def is_compound(e: sp.Basic) -> bool:
    """Whether it is an operation of the language."""
    kinds = (sp.Add, sp.Mul, sp.Pow, Relational, nodes.Operation, nodes.AllOf, nodes.AnyOf)
    return isinstance(e, kinds) or type(e) in ROW_OF_CLASS


def rebuilt(e: sp.Basic, args: Sequence[sp.Basic]) -> sp.Basic:
    """The same operation on other operands. `xreplace` would evaluate it, and lose the author's order."""
    if tuple(args) == e.args:
        return e
    if isinstance(e, (sp.Add, sp.Mul, sp.Pow)):
        return nodes.unevaluated(type(e), args)
    return e.func(*args, evaluate=False) if type(e) in ROW_OF_CLASS else sp.Basic.__new__(type(e), *args)


class Renaming:
    """One statement's expressions, in which no index is captured, or mistaken for a name of the model.

    `declared` maps the model's names to what they are to be called. `bound` are the statement's own variables.
    """

    def __init__(
        self,
        expressions: Sequence[sp.Basic],
        declared: Mapping[str, str],
        bound: Collection[sp.Symbol] = (),
        allowed: Callable[[str], bool] = bool,
    ) -> None:
        self._declared, self._allowed = declared, allowed
        self._reserved = set(declared.values())
        self._written = {symbol.name for symbol in symbols(expressions)}
        self._free: dict[sp.Symbol, sp.Symbol] = {}
        free = dict.fromkeys(chain(bound, *map(_unbound, expressions)))
        # A Dummy gives way to the symbol that its author named.
        for symbol in sorted(free, key=lambda symbol: isinstance(symbol, sp.Dummy)):
            if symbol in bound or isinstance(symbol, sp.Dummy) or symbol.name not in declared:
                self._free[symbol] = self._fresh(symbol, {each.name for each in self._free.values()})

    def __call__(self, e: sp.Basic) -> sp.Basic:
        return self._renamed(e, self._free)

    def _renamed(self, e: sp.Basic, names: Mapping[sp.Symbol, sp.Symbol]) -> sp.Basic:
        e = nodes.in_own_nodes(e)
        if isinstance(e, sp.Symbol):
            return names[e] if e in names else _called(e, self._declared.get(e.name, e.name))
        if isinstance(e, nodes.Reduction) and len(e.args) > 1:
            body, index, *bounds = map(nodes.in_own_nodes, e.args)
            outer = {names[each].name for each in _unbound(e) if each in names}
            inside = {**names, index: self._fresh(index, outer)}
            return rebuilt(e, [self._renamed(body, inside), inside[index], *[self._renamed(b, names) for b in bounds]])
        return rebuilt(e, [self._renamed(arg, names) for arg in e.args]) if is_compound(e) else e

    def _fresh(self, symbol: sp.Symbol, taken: set[str]) -> sp.Symbol:
        letters = "tuvs" if symbol.is_integer is None and symbol.is_real else "ijkmpqrsuv"
        spare = (name for name in chain(letters, (f"i{n}" for n in count(1))) if name not in self._written)
        names = (name for name in chain([symbol.name], spare) if name not in taken and name not in self._reserved)
        return _called(symbol, next(filter(self._allowed, names)))


def _called(symbol: sp.Symbol, name: str) -> sp.Symbol:
    if name == symbol.name and not isinstance(symbol, sp.Dummy):
        return symbol
    return nodes.Named(name) if isinstance(symbol, nodes.Named) else sp.Symbol(name, **symbol.assumptions0)


def _unbound(e: sp.Basic) -> list[sp.Symbol]:
    """Free symbols in the order of writing, which unlike a set's is the same in every run."""
    e = nodes.in_own_nodes(e)
    if isinstance(e, sp.Symbol):
        return [e]
    if isinstance(e, nodes.Reduction) and len(e.args) > 1:
        index = nodes.in_own_nodes(e.args[1])
        return [s for s in _unbound(e.args[0]) if s != index] + [s for bound in e.args[2:] for s in _unbound(bound)]
    return [symbol for arg in e.args for symbol in _unbound(arg)] if is_compound(e) else []
