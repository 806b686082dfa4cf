"""A small network written out: each entry of each quantity as a formula in other entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from bpproof.evaluate.point import Budget, Entry, Indices, Integers, Point
from bpproof.model import nodes, terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import integer
from bpproof.model.network import Clause, Network
from bpproof.model.source import InputError
from bpproof.model.text import negated
from bpproof.write.bp import value_text

STEPS = 20_000
"""Of writing out. Far more than a page can hold."""
Leaf = Callable[[sp.Expr, terms.Term], sp.Expr]
"""What to write for an entry or a derivative, given as a symbol and as a term with no free index."""


def symbol(entry: Entry) -> sp.Expr:
    name, member, indices = entry
    whole = nodes.Named(name) if member is None else nodes.Named(name)(member)
    return whole[indices] if indices else whole


def reference(entry: Entry) -> terms.Ref:
    name, member, indices = entry
    return terms.Ref(name, None if member is None else integer(member), tuple(map(integer, indices)))


class Entries:
    """Raises NoValue for a size that the point lacks, or if there is too much to write out."""

    def __init__(self, network: Network, point: Point | None = None) -> None:
        self.network, self.integers = network, Integers(network, point or Point(), Budget(STEPS))

    def located(self, ref: terms.Ref, at: Indices) -> Entry:
        member = None if ref.member is None else self.integers(ref.member, at)
        return ref.name, member, tuple(self.integers(index, at) for index in ref.indices)

    def clause(self, name: str, member: int | None) -> Clause:
        return next(
            c for c in self.network.clauses[name] if not c.members or member in self.integers.span(c.members, {})
        )

    def of(self, clause: Clause) -> Iterator[Entry]:
        return (self.located(clause.entry, at) for at in self.integers.every(clause.ranges, {}))

    def definition(self, entry: Entry) -> tuple[terms.Term | None, Indices]:
        name, member, indices = entry
        clause = self.clause(name, member)
        values = indices if member is None else (member, *indices)
        return clause.body, {over.index: value for over, value in zip(clause.ranges, values, strict=True)}

    def written(self, term: terms.Term, at: Indices, leaf: Leaf = lambda e, _: e) -> sp.Expr:
        """With every sum written term by term, and every test between indices decided."""
        return _Writer(self, leaf, at, {})(term)

    def reads(self, term: terms.Term, at: Indices) -> dict[sp.Expr, Entry]:
        found: dict[sp.Expr, Entry] = {}

        def note(e: sp.Expr, leaf: terms.Term) -> sp.Expr:
            found.update({e: self.located(leaf, {})} if isinstance(leaf, terms.Ref) else {})
            return e

        written = self.written(term, at, note).atoms(nodes.Named, nodes.Member, nodes.Entry)
        return {e: entry for e, entry in found.items() if e in written}

    def upstream(self, top: Entry) -> dict[Entry, dict[sp.Expr, Entry]]:
        """For `top` and all that it is computed from, what each reads."""
        found: dict[Entry, dict[sp.Expr, Entry]] = {}
        pending = [top]
        while pending:
            if (entry := pending.pop()) not in found:
                body, at = self.definition(entry)
                found[entry] = self.reads(body, at) if body else {}
                pending += found[entry].values()
        return {entry: found[entry] for entry in sorted(found, key=self.place)}

    def place(self, entry: Entry) -> tuple[object, ...]:
        """Sorts as the forward pass goes: stage by stage, in a recurrence member by member."""
        (name, member, indices), order = entry, self.network.order
        stage, within = order.position[name]
        return stage, (member or 0) * (order.direction[name] or 1), within, indices


@dataclass(frozen=True)
class _Writer:
    entries: Entries
    leaf: Leaf
    at: Indices
    arguments: dict[terms.Term, sp.Expr]

    def __call__(self, term: terms.Term) -> sp.Expr:
        self.entries.integers.budget.spend(1)
        match term:
            case terms.Number(value):
                return _number(value)
            case terms.Whole(value):
                return sp.Integer(self.entries.integers(value, self.at))
            case terms.Pi():
                return sp.pi
            case terms.Parameter():
                return self.arguments[term]
            case terms.Ref():
                entry = self.entries.located(term, self.at)
                return self.leaf(symbol(entry), reference(entry))
            case terms.Derivative(terms.Ref() as body, variable, total):
                u, v = (self.entries.located(ref, self.at) for ref in (body, variable))
                written = (nodes.D if total else nodes.Partial)(symbol(u), symbol(v))
                return self.leaf(written, terms.Derivative(reference(u), reference(v), total))
            case terms.Add(parts):
                return _sum(list(map(self, parts)))
            case terms.Mul(parts):
                return _product([*map(self, parts[:1]), *(_divisor(part) or self(part) for part in parts[1:])])
            case terms.Power(base, exponent):
                return nodes.unevaluated(sp.Pow, [self(base), self(exponent)])
            case terms.Reduce(operation, over, body):
                return {"sum": _sum, "prod": _product, "max": _largest}[operation](self._each([over], body))
            case terms.Larger(left, right):
                return _largest([self(left), self(right)])
            case terms.Where(terms.IndexTest() as test, then, otherwise):
                holds = any(all(self.entries.integers(row, self.at) >= 0 for row in case) for case in test.cases(True))
                return self(then if holds else otherwise)
            case terms.Where(terms.ValueTest(relation, left, right), then, otherwise):
                return nodes.Where(
                    sp.Rel(self(left), self(right), relation, evaluate=False), self(then), self(otherwise)
                )
            case terms.Stop(body):
                return nodes.Stop(self(body))
        return self._function(term)

    def _function(self, term: terms.Term) -> sp.Expr:
        match term:
            case terms.Apply("sqrt", argument):
                return nodes.unevaluated(sp.Pow, [self(argument), sp.S.Half])
            case terms.Apply(name, argument):
                return FUNCTIONS[name].sympy(self(argument), evaluate=False)
            case terms.Call(str(name), _, _, order, argument) | terms.Generic(name, None, order, argument):
                return nodes.Call(sp.Symbol(name), order, self(argument))
            case terms.Generic(name, member, order, argument) if member is not None:
                return nodes.Call(nodes.Member(sp.Symbol(name), self(terms.Whole(member))), order, self(argument))
            case terms.Call(_, parameter, body, 0, argument):
                return _Writer(self.entries, self.leaf, self.at, {**self.arguments, parameter: self(argument)})(body)
            case terms.Functional(name, _, arrays):
                return nodes.Call(sp.Symbol(name), 0, *(e for each in arrays for e in self._each(each.axes, each.body)))
        cause = "an inverse, a determinant, a product of many matrices or the derivative of an unnamed formula"
        raise InputError(f"{cause} cannot be written out entry by entry", help="`bpproof derive` handles it")

    def _each(self, ranges: Sequence[terms.Range], body: terms.Term) -> list[sp.Expr]:
        places = self.entries.integers.every(ranges, self.at)
        return [_Writer(self.entries, self.leaf, at, self.arguments)(body) for at in places]


def _number(value: Fraction) -> sp.Expr:
    """As its author is likely to have written it: 0.35, but 1/2."""
    if value.denominator <= 2 or "/" in value_text(value):
        return sp.Rational(value.numerator, value.denominator)
    size = nodes.Decimal(value_text(abs(value)))
    return size if value > 0 else nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, size])


def _divisor(term: terms.Term) -> sp.Expr | None:
    """The index form keeps `x / 2` as `x * (1/2)`."""
    if isinstance(term, terms.Number) and term.value.numerator == 1 and term.value != 1:
        return nodes.unevaluated(sp.Pow, [sp.Integer(term.value.denominator), sp.S.NegativeOne])
    return None


def _sum(parts: Sequence[sp.Expr]) -> sp.Expr:
    return nodes.unevaluated(sp.Add, [part for part in parts if part is not sp.S.Zero] or [sp.S.Zero])


def _product(parts: Sequence[sp.Expr]) -> sp.Expr:
    """Signs go to the front, and what a decided test has left of a factor goes."""
    factors = [factor for part in parts for factor in sp.Mul.make_args(part)]
    sign = [sp.S.NegativeOne] * (sum(factor is sp.S.NegativeOne for factor in factors) % 2)
    rest = [factor for factor in factors if factor is not sp.S.One and factor is not sp.S.NegativeOne]
    if sign and len(rest) == 1 and isinstance(rest[0], nodes.Maximum) and None not in map(negated, rest[0].args):
        return nodes.Minimum(*map(negated, rest[0].args))  # as the index form spells it
    return sp.S.Zero if any(f is sp.S.Zero for f in rest) else nodes.unevaluated(sp.Mul, sign + rest or [sp.S.One])


def _largest(parts: Sequence[sp.Expr]) -> sp.Expr:
    parts = [e for part in parts for e in (part.args if isinstance(part, nodes.Maximum) else [part])]
    return nodes.Maximum(*parts) if len(parts) > 1 else parts[0]
