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
from bpproof.model.integers import Linear, Unknown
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
        if atom.binds or kind == "array":
            inner = self.naming(atom.bound)
            return sp.Function(kind)(*[inner.names[index] for index in atom.bound], *indices, inner(atom.args[0]))
        return self._function(atom, indices, [self(arg) for arg in atom.args])

    def _function(self, atom: Atom, indices: list[sp.Expr], args: list[sp.Expr]) -> sp.Expr:
        kind = atom.kind
        if kind in ("base", "stop", "held", "signed", "whole"):
            return [*args, *indices][0]
        if kind in ("pi", "prime"):
            return sp.pi if kind == "pi" else sp.Integer(atom.name)
        if kind in ("square", "power"):
            return sp.Pow(args[0], indices[0] if indices else 2, evaluate=False)
        if kind in ("exp", "log", "apply"):
            return FUNCTIONS[atom.name or kind].sympy(args[0], evaluate=False)
        if kind == "generic":
            function = sp.Symbol(atom.name[0])
            return nodes.Call(nodes.Member(function, *indices) if indices else function, atom.name[1], *args)
        return sp.Function(atom.name if kind == "functional" else kind)(*indices, *args)

    def _sum(self, atom: Atom) -> sp.Expr:
        inner = Readback(self.network, {i: s for i, s in self.names.items() if i not in atom.bound}).naming(atom.bound)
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
