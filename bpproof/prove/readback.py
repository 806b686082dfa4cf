"""The kernel's normal forms as SymPy expressions, for messages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, count

import sympy as sp

from bpproof.kernel.definitions import ends
from bpproof.kernel.polynomials import GUARDS, Atom, Monomial, Poly
from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import ONE, Linear, Unknown
from bpproof.model.network import Network
from bpproof.model.spelling import integer_expression


@dataclass(frozen=True)
class Readback:
    network: Network
    names: Mapping[Unknown, sp.Symbol] = field(default_factory=dict)

    def naming(self, indices: tuple[Unknown, ...]) -> Readback:
        """Give each index a letter of its own: the one that the author gave it, if that is still free."""
        names = dict(self.names)
        for index in (index for index in indices if index not in names):
            taken = {symbol.name for symbol in names.values()} | self.network.clauses.keys() | self.network.sizes.keys()
            letters = chain([index.name[0]] if index.name[0].isalpha() else [], "ijkpqrs", (f"k{n}" for n in count(1)))
            names[index] = nodes.index(next(letter for letter in letters if letter not in taken))
        return Readback(self.network, names)

    def __call__(self, poly: Poly) -> sp.Expr:
        inner = self.naming(tuple(sorted(poly.free, key=lambda index: (not index.name[0].isalpha(), index.name))))
        terms = [sp.Rational(c.numerator, c.denominator) * inner._monomial(m) for m, c in poly.terms.items()]
        return sp.Add(*terms)

    def _integer(self, n: Linear) -> sp.Expr:
        return integer_expression(n, self.names)

    def _monomial(self, monomial: Monomial) -> sp.Expr:
        return sp.Mul(*[sp.Pow(self._atom(atom), sp.Rational(e.numerator, e.denominator)) for atom, e in monomial])

    def condition(self, guard: Atom) -> sp.Basic:
        side = self(guard.args[0]) if guard.args else self.naming(tuple(guard.free))._integer(guard.indices[0])
        left = sp.Add(*[term for term in sp.Add.make_args(side) if not term.could_extract_minus_sign()])
        return {"ge": sp.Ge, "pos": sp.Gt}.get(guard.kind, sp.Eq)(left, left - side, evaluate=False)

    def _atom(self, atom: Atom) -> sp.Expr:
        kind, indices = atom.kind, [self._integer(n) for n in atom.indices]
        if kind in GUARDS:
            test = self.condition(atom)
            return nodes.Kron(*test.args) if kind == "eq" else nodes.Where(test, 1, 0)
        if kind in ("entry", "place"):
            whole = (
                nodes.Named(atom.name)(indices.pop(0)) if self.network.is_family(atom.name) else nodes.Named(atom.name)
            )
            return nodes.Entry(whole, *indices) if indices else whole
        if kind == "slope":
            target, places = ends(atom)
            result = self._atom(target)
            for place in places:
                result = nodes.D(result, self._atom(place))
            return result
        if kind == "sum":
            return self._sum(atom)
        if atom.binds:
            return self._array(atom) if kind == "array" else self._chain(atom, indices)
        return self._function(atom, indices, [self(arg) for arg in atom.args])

    def _inside(self, atom: Atom) -> Readback:
        return Readback(self.network, {i: s for i, s in self.names.items() if i not in atom.bound}).naming(atom.bound)

    def _array(self, atom: Atom) -> sp.Expr:
        """A name if it is one, or its transpose. Otherwise `entries(i, j, formula)`."""
        inner = self._inside(atom)
        body, axes = inner(atom.args[0]), tuple(inner.names[index] for index in atom.bound)
        if not axes or (isinstance(body, nodes.Entry) and body.args[1:] in (axes, axes[::-1])):
            return body if not axes else body.args[0] if body.args[1:] == axes else nodes.Transpose(body.args[0])
        return body if all(n is ONE for n in atom.indices) else nodes.Call(sp.Symbol("entries"), 0, *axes, body)

    def _chain(self, atom: Atom, indices: list[sp.Expr]) -> sp.Expr:
        inner, (low, high, i, j) = self._inside(atom), indices
        k, factor = inner.names[atom.bound[0]], inner(atom.args[0])
        whole = nodes.ProductOver(factor if atom.name > 0 else factor.xreplace({k: low + high - k}), k, low, high)
        return whole if all(n is ONE for n in atom.args[0].atoms[0].indices) else nodes.Entry(whole, i, j)

    def _function(self, atom: Atom, indices: list[sp.Expr], args: list[sp.Expr]) -> sp.Expr:
        kind = atom.kind
        if kind in ("base", "stop", "held", "signed", "whole"):
            return [*args, *indices][0]
        if kind in ("pi", "prime"):
            return sp.pi if kind == "pi" else sp.Integer(atom.name)
        if kind in ("square", "power", "raised"):
            return sp.Pow(args[0], indices[0] if indices else 2, evaluate=False)
        if kind in ("exp", "log", "apply"):
            return FUNCTIONS[atom.name or kind].sympy(args[0], evaluate=False)
        if kind == "generic":
            function = sp.Symbol(atom.name[0])
            return nodes.Call(nodes.Member(function, *indices) if indices else function, atom.name[1], *args)
        if kind == "det":
            return nodes.Det(args[0].args[0] if isinstance(args[0], nodes.Transpose) else args[0])
        if kind == "inverse":
            return nodes.Entry(nodes.Inverse(*args), *indices)
        if kind == "adjugate":
            return nodes.Entry(nodes.Call(sp.Symbol("adj"), 0, *args), *indices)
        if kind == "slot":
            return (
                nodes.Entry(nodes.Named(f"argument{atom.name}"), *indices)
                if indices
                else nodes.Named(f"argument{atom.name}")
            )
        function = nodes.Member(sp.Symbol(atom.name), *indices) if indices else sp.Symbol(str(atom.name))
        result = nodes.Call(function, 0, *args[1:])
        for slot, times in next(iter(atom.args[0].terms)) if atom.args else ():
            for _ in range(int(times)):
                result = nodes.D(result, self._atom(slot))
        return result

    def _sum(self, atom: Atom) -> sp.Expr:
        inner = self._inside(atom)
        (factors,) = map(list, atom.args[0].terms)
        limits = []
        for position, index in enumerate(atom.bound):
            usable = [(a, e) for a, e in factors if a.kind == "ge" and a.free.isdisjoint(atom.bound[position + 1 :])]
            ends_ = [next((f for f in usable if f[0].indices[0].coefficient(index) == side), None) for side in (1, -1)]
            values = [f[0].indices[0].solve(index) if f else None for f in ends_]
            bounds = [
                inner._integer(v) if v is not None else end for v, end in zip(values, (-sp.oo, sp.oo), strict=True)
            ]
            factors = [
                f for f in factors if f not in [end for end, v in zip(ends_, values, strict=True) if v is not None]
            ]
            limits.append((inner.names[index], *bounds))
        result = inner._monomial(tuple(factors))
        for limit in reversed(limits):
            result = nodes.SumOver(result, *limit)
        return result
