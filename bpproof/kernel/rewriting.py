"""Rebuilding a polynomial through the constructors: for substitution, for a new context, or to apply a rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bpproof.kernel import guards, matrices, powers
from bpproof.kernel.binders import opened
from bpproof.kernel.context import Context, Rule
from bpproof.kernel.polynomials import BRACKETS, GUARDS, Atom, Factor, Poly, Unsupported, add, multiply, spend
from bpproof.kernel.sums import split, total
from bpproof.model.integers import Linear, Unknown


@dataclass(frozen=True)
class Rewriting:
    """Atoms that it `touches` are rebuilt with `values` for their free indices, and then offered to `rule`."""

    touches: Callable[[Atom], bool]
    rule: Rule | None
    values: Mapping[Unknown, Linear]
    done: dict[tuple[Context, Factor], Poly] = field(default_factory=dict)

    def poly(self, context: Context, poly: Poly) -> Poly:
        touched = {atom for atom in poly.atoms if self.touches(atom)}
        if not touched:
            return poly
        terms = []
        for monomial, c in poly.terms.items():
            changing, fixed = split(monomial, touched.__contains__)
            in_order = sorted(changing, key=lambda factor: factor[0].kind not in GUARDS)
            terms.append(multiply(self.factor(context, factor) for factor in in_order) * Poly({fixed: c}))
        return add(terms)

    def factor(self, context: Context, factor: Factor) -> Poly:
        if (context, factor) not in self.done:
            spend(1)
            atom, e = factor
            new = self.atom(context, atom)
            same = new.atom
            if same and self.rule and (result := self.rule(context, same, e)) is not None:
                self.done[context, factor] = result
            elif same is atom:
                self.done[context, factor] = Poly({(factor,): 1})
            else:
                self.done[context, factor] = powers.power(context, new, e)
        return self.done[context, factor]

    def index(self, context: Context, n: Linear) -> Linear:
        return context.facts.reduce(n.substitute(self.values))

    def atom(self, context: Context, atom: Atom) -> Poly:
        kind, name = atom.kind, atom.name
        indices = tuple([self.index(context, n) for n in atom.indices])
        if kind == "sum":
            return self._sum(context, atom)
        if kind == "array":
            return matrices.array(context, indices, lambda inner, at: self._body(inner, atom, at))
        if kind == "chain":
            low, high, i, j = indices
            return matrices.chain(context, name, low, high, lambda inner, k: self._body(inner, atom, (k,)), i, j)
        args = tuple([self.poly(context, arg) for arg in atom.args])
        if kind in _PLAIN:
            return Atom(kind, name, indices, args).poly
        if kind not in _CONSTRUCTORS:
            raise Unsupported(f"no constructor for `{kind}`")
        return _CONSTRUCTORS[kind](context, name, *args, *indices)

    def _body(self, context: Context, binder: Atom, at: tuple[Linear, ...]) -> Poly:
        """Rewriting comes first, so that `values` never reach into `at`."""
        if all(n.bare in n.free and n.bare not in binder.free and n.bare not in self.values for n in at):
            return self.poly(context, opened(binder, [n.terms[0][0] for n in at]))
        inner, indices = context.fresh(binder.binds)
        return inner.substitute(self.poly(inner, opened(binder, indices)), dict(zip(indices, at, strict=True)))

    def _sum(self, context: Context, atom: Atom) -> Poly:
        inner, indices = context.fresh(atom.binds)
        ((monomial, c),) = opened(atom, indices).terms.items()
        ranges, rest = split(monomial, lambda atom: atom.kind in BRACKETS)
        guard = self.poly(inner, Poly({ranges: c}))
        if not guard:
            return guard
        body = self.poly(inner.under(guards.rows_of(guard.atoms)), Poly({rest: 1}))
        return total(context, indices, guard * body)


_PLAIN = {
    "entry",
    "place",
    "slot",
    "slope",
    "pi",
    "prime",
    "generic",
    "functional",
    "parameter",
    "stop",
    "held",
    "square",
    "signed",
}
_CONSTRUCTORS: dict[str, Callable[..., Poly]] = {
    "whole": lambda context, _, n: guards.whole(n),
    "ge": lambda context, _, n: guards.at_least_zero(context, n),
    "eq": lambda context, _, n: guards.is_zero(context, n),
    "pos": lambda context, protective, poly: guards.sign_of(context, poly, protective).positive,
    "zero": lambda context, protective, poly: guards.sign_of(context, poly, protective).zero,
    "base": lambda context, _, poly: poly,
    "power": lambda context, _, base, n: powers.integer_power(context, base, n),
    "raised": lambda context, _, base, n: powers.integer_power(context, base, n),
    "exp": lambda context, _, poly: powers.exp(context, poly),
    "log": lambda context, _, poly: powers.log(context, poly),
    "apply": powers.apply,
    "inverse": lambda context, _, matrix, i, j: matrices.inverse(context, matrix, i, j),
    "adjugate": lambda context, _, matrix, i, j: matrices.adjugate(context, matrix, i, j),
    "det": lambda context, _, matrix: matrices.determinant(context, matrix),
}
