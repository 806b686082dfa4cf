"""One gradient out of a derivation, at the caller's own indices."""

from __future__ import annotations

from dataclasses import dataclass, replace

import sympy as sp

from bpproof.model import integers, nodes
from bpproof.model.elaborate import Elaborator
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Network
from bpproof.model.scope import Scope, both
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Statement
from bpproof.model.text import text
from bpproof.steps.algorithm import gradient_names
from bpproof.steps.context import Context
from bpproof.steps.derivation import Derivation, Gradient
from bpproof.steps.derive import quantity
from bpproof.steps.formulas import Formula, add, entry, guards, slope, substitute
from bpproof.steps.graph import axes_of
from bpproof.steps.notation import Letters, head
from bpproof.steps.slopes import lift

LONGEST, DEEPEST = 2000, 16
"""Past this size or nesting of sums, gradients from above stay as `d(...)`: they can double with each layer."""


@dataclass(frozen=True)
class _Equation:
    indices: tuple[Linear, ...]
    """Of the entry that it is for."""
    members: tuple[Linear, Linear] | None
    result: Formula

    def covers(self, read: Formula) -> tuple[Linear, ...]:
        return (read.indices[0] - self.members[0], self.members[1] - read.indices[0]) if self.members else ()

    def at(self, read: Formula) -> Formula:
        pairs = zip(self.indices, read.indices, strict=True)
        return substitute(self.result, {own.bare: n for own, n in pairs if own.bare and own.free})


class _Equations:
    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.top = derivation, entry(derivation.of.name, None, ())
        self.quantities = {name: quantity for quantity, name in gradient_names(derivation).items()}
        self.quantities |= {each.name: head(each.body.args[1]).name for each in derivation.names}
        self.found: dict[str, list[_Equation]] = {}

    def of(self, name: str) -> list[_Equation]:
        if name not in self.found:
            self.found[name] = [self._read(g) for g in self.derivation.gradients if head(g.variable).name == name]
        return self.found[name]

    def _read(self, gradient: Gradient) -> _Equation:
        chain = gradient.by_entry
        variable = (
            gradient.variable[tuple(axis.variable for axis in gradient.axes)] if gradient.axes else gradient.variable
        )
        claim = Claim(name="", sides=(variable, chain.result), loops=chain.loops)
        identity = self.derivation.model.checked(claim).link(0, 1)
        read = lift(identity.left)
        ends = [(each.low, each.high) for each in identity.ranges if each.index.linear is read.member]
        members = None if read.member is None else ends[0] if ends else (read.member, read.member)
        return _Equation(read.indices, members, lift(identity.right))

    def value(self, context: Context, read: Formula) -> Formula | None:
        """None unless the equations cover the entry."""
        cases = [each for each in self.of(read.head[0]) if not context.excludes(each.covers(read))]
        gaps = both(context.facts, [[(-row - 1,) for row in each.covers(read)] for each in cases])
        if any(not context.facts.assume(gap).contradictory for gap in gaps):
            return None
        return context.settled(add(guards(each.covers(read)) * each.at(read) for each in cases))

    def written_out(self, context: Context, e: Formula) -> Formula:
        while True:
            longer = context.replaced(e, "entry", self._one_step)
            if longer is e or longer.size > LONGEST or longer.height > DEEPEST:
                return context.replaced(e, "entry", lambda _, read: self._as_derivative(read))
            e = longer

    def _as_derivative(self, read: Formula) -> Formula:
        name = self.quantities.get(read.head[0])
        return read if name is None else slope("d", self.top, entry(name, read.member, read.subscripts))

    def _one_step(self, context: Context, read: Formula) -> Formula:
        """Only where the equation that applies is known, and comes to an end."""
        if read.head[0] not in self.quantities:
            return read
        variable = self._as_derivative(read).args[1]
        for each in self.of(variable.head[0]):
            ends = [row.terms for row in each.covers(variable)]
            recurs = self.derivation.model.network.order.direction[variable.head[0]]
            if context.entails(each.covers(variable)) and (not recurs or not any(ends) or self._near_top(variable)):
                return context.settled(each.at(variable))
        return read

    def _near_top(self, variable: Formula) -> bool:
        """Whether a fixed number of members lie between it and the one at which the recurrence starts."""
        first = self.of(variable.head[0])[0].members
        rises = self.derivation.model.network.order.direction[variable.head[0]] > 0
        return first is not None and not (first[rises] - variable.indices[0]).terms


def gradient(derivation: Derivation, variable: sp.Expr | str, names: bool) -> sp.Expr:
    model, variable = derivation.model, nodes.in_own_nodes(quantity(variable))
    equations, name = _Equations(derivation), head(variable)
    if not isinstance(name, sp.Symbol) or not equations.of(name.name):
        known = ", ".join(dict.fromkeys(f"`{head(each.variable)}`" for each in derivation.gradients))
        raise InputError(f"the derivation has no gradient in `{text(variable)}`", help=f"it has {known}; see `wrt`")
    reader = Elaborator(model.network, Statement(), model.network.facts)
    tensor = reader.tensor(variable, Scope())
    axes = axes_of(tensor.shape)
    read = lift(tensor.at(tuple(axis.index.linear for axis in axes)))
    context = Context(model.network.facts).assume(_bounds(model.network, read))
    e = None if context.facts.contradictory else equations.value(context, read)
    if e is None:
        raise InputError(f"the derivation has no gradient in `{text(variable)}`", help="an index is out of its range")
    e = e if names else equations.written_out(context, e)
    letters: dict[Unknown, sp.Expr] = {binder.index: symbol for symbol, binder in reader.free.items()}
    speller = replace(Letters(model).speller, letters=letters, limits=True)
    for axis in axes:
        speller = speller.lettered(axis)
    result = speller.whole(e, axes) if axes else speller(e)
    if result is None:
        example = text(variable[tuple(speller.letters[axis.index] for axis in axes)])
        raise InputError(f"the gradient in `{text(variable)}` has no matrix form", help=f"ask for `{example}`")
    return _evaluated(result)


def _bounds(network: Network, read: Formula) -> list[Linear]:
    """What holds of the indices, given that the entry exists."""
    clauses = [c for c in network.clauses[read.head[0]] if not network.facts.excludes(c.covers(read.member))]
    if not clauses:
        return [integers.integer(-1)]
    rows = [
        row
        for n, size in zip(read.subscripts, clauses[-1].shape(read.member), strict=True)
        for row in (n - 1, size - n)
    ]
    ends = [clause.covers(read.member) for clause in clauses if clause.members]
    for side in (0, 1):
        rows += [a[side] for a in ends if all(network.facts.entails(a[side] - b[side]) for b in ends)]
    return rows


def _evaluated(e: sp.Basic) -> sp.Basic:
    """As SymPy would have built it, so that it compares equal to what the caller builds."""
    args = [_evaluated(arg) for arg in e.args]
    if isinstance(e, nodes.SumOver) and len(args) == 4:
        return sp.Sum(args[0], tuple(args[1:]))
    return e.doit() if isinstance(e, nodes.Decimal) else e.func(*args) if args else e
