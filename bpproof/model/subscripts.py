"""Reading the integer part of one statement: indices, their ranges, and whether they stay inside them."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from itertools import count
from operator import add, mul

import sympy as sp

from bpproof.model import nodes
from bpproof.model.facts import Facts
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import ONE, Linear, Unknown, integer
from bpproof.model.network import Doubt, Network
from bpproof.model.scope import Binder, Cases, Obligation, Scope, Use, outside, unequal
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Loop, Statement
from bpproof.model.terms import Range
from bpproof.model.text import text

LARGEST_DEGREE = 8


class Misfit(InputError):
    """An expression that fits at no size. That is an error in a definition, and refutes a claim."""


class Subscripts:
    def __init__(self, network: Network, statement: Statement, given: Facts) -> None:
        self.network, self.statement, self.given = network, statement, given
        self.free: dict[sp.Symbol, Binder] = {}
        """Indices that range over the whole statement."""
        self.obligations: list[Obligation] = []
        self._binders: dict[Unknown, Binder] = {}
        # A claim's indices meet those of definitions and assumptions in one proof, so they are numbered apart.
        self._serial = count(-1, -1) if isinstance(statement, Claim) else count()

    # Indices and their ranges

    def fresh(self, name: str) -> Unknown:
        return Unknown("index", (name, next(self._serial)))

    def binder(self, symbol: sp.Basic) -> Binder:
        if not isinstance(symbol, sp.Symbol):
            raise self.statement.error(f"`{text(symbol)}` cannot be an index", symbol, "use a plain name such as `k`")
        if self.is_size(symbol):
            raise self.statement.error(
                f"`{symbol.name}` is a size, and is used as an index", symbol, "rename the index"
            )
        binder = Binder(symbol, self.fresh(symbol.name))
        self._binders[binder.index] = binder
        return binder

    def open_loops(self, loops: Sequence[Loop], scope: Scope) -> None:
        for loop in loops:
            if loop.variable in self.free:
                raise self.statement.error(f"`{text(loop.variable)}` is given two ranges", help="remove one")
            self.free[loop.variable] = self.binder(loop.variable)
        for loop in loops:
            self.free[loop.variable].bounds = self.linear(loop.low, scope), self.linear(loop.high, scope)

    def settle(self, binder: Binder, visible: Sequence[Binder]) -> None:
        """Give an index the range of the axes that it stands alone in, and require that these agree."""
        if binder.bounds is None and not binder.axes:
            binder.bounds = binder.like
        if binder.bounds is None:
            known = {each.index for each in (*self.free.values(), *visible)} - {binder.index}
            uses = [use for use in binder.axes if use.size.free <= known]
            if not uses:
                raise self._no_range(binder)
            # Under `where(i <= m, x[i], ...)` the author is keeping `i` inside the axis, not ranging over it.
            first = min(uses, key=lambda use: use.scope.guards_mention(binder.index))
            binder.bounds = ONE, first.size
            for use in binder.axes:
                if use.size is first.size:
                    continue
                if use.scope.guards_mention(binder.index):
                    self._require_inside(binder.index.linear, use.size, use.scope, use.node)
                else:
                    cause = (
                        f"two axes of different size meet: `{binder.symbol.name}` runs over {first.size} "
                        f"in `{text(first.node)}` and over {use.size} in `{text(use.node)}`"
                    )
                    self.require(use.scope, unequal(first.size, use.size), cause, (first.size, use.size), use.node)

    def give_up_on_ranges(self) -> None:
        for binder in self.free.values():
            if binder.bounds is None and not binder.axes:
                binder.bounds = ONE, ONE

    def _no_range(self, binder: Binder) -> InputError:
        name, network = binder.symbol.name, self.network
        if binder.axes:
            cause = f"the axis of `{name}` changes inside the statement"
            return self.statement.error(cause, binder.symbol, f"write its range: `{name} in 1..n`")
        if binder.is_member:
            return self.statement.error(
                f"the member index `{name}` has no range", binder.symbol, f"add `for {name} in 1..L`"
            )
        if binder not in self.free.values() or binder.is_subscript:
            cause = f"the index `{name}` has no range, because it stands alone in no axis"
            where = f"for {name} in 1..n" if binder in self.free.values() else f"sum({name} in 1..n, ...)"
            return self.statement.error(cause, binder.symbol, f"write it out, as in `{where}`")
        if name in FUNCTIONS or name in nodes.WORDS:
            return self.statement.error(
                f"unknown name `{name}`", binder.symbol, f"to use the function, write `{name}(...)`"
            )
        if name == "e":
            return self.statement.error(
                "unknown name `e`", binder.symbol, "write `exp(x)` for e^x, or declare it: `input e`"
            )
        close = get_close_matches(name, [*network.clauses, *network.sizes, *network.labels], n=1)
        help = f"did you mean `{close[0]}`? If not, " if close else ""
        help += f"declare it (`input {name}`), or give it a range as an index (`for {name} in 1..n`)"
        return self.statement.error(f"unknown name `{name}`", binder.symbol, help)

    def settle_free(self) -> tuple[Range, ...]:
        """The ranges of the whole statement, each after those that its bounds mention."""
        for binder in self.free.values():
            self.settle(binder, ())
        ranges = {binder.index: binder.range for binder in self.free.values()}
        needs = {index: [i for i in ranges if i in r.low.free | r.high.free] for index, r in ranges.items()}
        try:
            return tuple(ranges[index] for index in TopologicalSorter(needs).static_order())
        except CycleError as error:
            names = " and ".join(f"`{index}`" for index in error.args[1][1:])
            raise self.statement.error(f"the range of {names} depends on itself") from None

    def facts(self, scope: Scope) -> Facts:
        return scope.facts(self.given, list(self.free.values()))

    # Integer expressions

    def is_size(self, e: sp.Basic) -> bool:
        return isinstance(e, sp.Symbol) and not isinstance(e, sp.Dummy) and e.name in self.network.sizes

    def is_quantity(self, e: sp.Basic, scope: Scope) -> bool:
        if not isinstance(e, sp.Symbol) or isinstance(e, sp.Dummy) or e in scope.names or e in self.free:
            return False
        return e.name in self.network.clauses

    def is_integer(self, e: sp.Basic, scope: Scope) -> bool:
        """Whether it is built from whole numbers, sizes, indices and labels alone."""
        e = nodes.in_own_nodes(e)
        if isinstance(e, sp.Symbol):
            if e in scope.names:
                return isinstance(scope.names[e], Linear)
            return not self.is_quantity(e, scope) and e.name not in self.network.functions
        if isinstance(e, nodes.Member):
            return self.is_size(e.args[0])
        if isinstance(e, nodes.Entry):
            return getattr(e.args[0], "name", None) in self.network.labels
        if e.is_Pow:
            return bool(e.exp.is_Integer and 0 < e.exp <= LARGEST_DEGREE) and self.is_integer(e.base, scope)
        if e.is_Add or e.is_Mul or isinstance(e, (nodes.Quotient, nodes.Remainder)):
            return all(self.is_integer(part, scope) for part in e.args)
        return bool(e.is_Integer)

    def linear(self, e: sp.Basic, scope: Scope) -> Linear:
        if not self.is_integer(e, scope):
            help = "sizes, indices and bounds are built from whole numbers, sizes and indices, with + - * // %"
            raise self.statement.error(f"`{text(e)}` stands where an integer is needed", e, help)
        return self._linear(nodes.in_own_nodes(e), scope)

    def _linear(self, e: sp.Basic, scope: Scope) -> Linear:
        if e.is_Integer:
            return integer(int(e))
        if isinstance(e, sp.Symbol):
            return self._symbol(e, scope)
        if isinstance(e, nodes.Member):
            return self._size(e.args[0].name, self.linear(e.args[1], scope), scope, e)
        if isinstance(e, nodes.Entry):
            return self._label(e.args[0].name, e.args[1:], scope, e)
        parts = [self.linear(part, scope) for part in e.args]
        if e.is_Add:
            return reduce(add, parts)
        if e.is_Mul or e.is_Pow:
            return reduce(lambda a, b: self._bounded(mul(a, b), e), parts if e.is_Mul else parts[:1] * int(e.exp))
        dividend, divisor = parts
        if divisor.terms or divisor.constant < 1:
            raise self.statement.error(f"`{text(e)}` divides by something other than a positive constant", e)
        quotient = dividend // divisor.constant
        return quotient if isinstance(e, nodes.Quotient) else dividend - quotient * divisor.constant

    def _bounded(self, value: Linear, e: sp.Basic) -> Linear:
        degree = max((len(u.indices) for u, _ in value.terms if u.kind == "product"), default=1)
        if degree > LARGEST_DEGREE or len(value.terms) > 1000 or value.constant.bit_length() > 4096:
            raise self.statement.error(f"`{text(e)}` is too large for a size or an index", e)
        return value

    def _symbol(self, e: sp.Symbol, scope: Scope) -> Linear:
        if e in scope.names:
            return scope.names[e]
        if self.is_size(e):
            return self._size(e.name, None, scope, e)
        if e.name in self.network.labels:
            return self._label(e.name, (), scope, e)
        if e not in self.free:
            self.free[e] = self.binder(e)
        return self.free[e].index.linear

    def _size(self, name: str, member: Linear | None, scope: Scope, node: sp.Basic) -> Linear:
        size = self.network.sizes[name]
        self.check_member(name, size.members is not None, member, node)
        if size.members is None or member is None:
            return size.value
        low, high = size.members.low, size.members.high
        cause = f"an index leaves its range: `{text(node)}` exists only for members {low}..{high}"
        self.require(scope, outside(member, low, high), cause, (member,), node)
        return size.value.substitute({size.members.index: member})

    def _label(self, name: str, subscripts: Sequence[sp.Basic], scope: Scope, node: sp.Basic) -> Linear:
        label = self.network.labels[name]
        if len(subscripts) != len(label.shape):
            raise self.statement.error(f"`{name}` holds indices, and needs {len(label.shape)} subscript(s)", node)
        where = [self.subscript(s, size, scope, node) for s, size in zip(subscripts, label.shape, strict=True)]
        return Unknown("label", name, (label.low, label.high, *where)).linear

    def check_member(self, name: str, is_family: bool, member: Linear | None, node: sp.Basic) -> None:
        for index in member.free & self._binders.keys() if member else ():
            self._binders[index].is_member = self._binders[index] in self.free.values()
        if is_family and member is None:
            raise self.statement.error(f"`{name}` is a family", node, f"say which member: `{name}{{l}}`")
        if member is not None and not is_family:
            raise self.statement.error(
                f"`{name}` is not a family", node, f"write `{name}`, or `{name}[i]` for an entry"
            )

    def subscript(self, e: sp.Basic, size: Linear, scope: Scope, node: sp.Basic) -> Linear:
        """An index into an axis of this size."""
        value = self.linear(e, scope)
        binder = self._binders.get(value.bare) if value.bare else None
        for index in value.free & self._binders.keys():
            self._binders[index].is_subscript = True
        if binder and binder.bounds is None and isinstance(nodes.in_own_nodes(e), sp.Symbol):
            binder.axes.append(Use(size, scope, node))
        elif not (binder and binder.bounds == (ONE, size)):
            self._require_inside(value, size, scope, node)
        return value

    def difference(self, left: sp.Basic, right: sp.Basic, scope: Scope) -> Linear:
        """For a comparison. An index in no axis, as `k` in `kron(k, y[i])`, ranges over the label that it meets."""
        a, b = self.linear(left, scope), self.linear(right, scope)
        for index, label in ((a.bare, b.bare), (b.bare, a.bare)):
            if index in self._binders and label and label.kind == "label":
                self._binders[index].like = label.indices[0], label.indices[1]
        return a - b

    # Fit

    def _require_inside(self, value: Linear, size: Linear, scope: Scope, node: sp.Basic) -> None:
        cause = f"an index leaves its range: in `{text(node)}`, {value} must lie in 1..{size}"
        self.require(scope, outside(value, ONE, size), cause, (value, size), node)

    def require(self, scope: Scope, violations: Cases, cause: str, shown: tuple[Linear, ...], node: sp.Basic) -> None:
        span = self.statement.spans.get(node, self.statement.span)
        self.obligations.append(Obligation(scope, violations, cause, shown, span))

    def meet(self, left: Linear, right: Linear, scope: Scope, node: sp.Basic) -> Linear:
        """Two axes that must have one size."""
        if left is not right:
            cause = f"two axes of different size meet in `{text(node)}`: {left} and {right}"
            self.require(scope, unequal(left, right), cause, (left, right), node)
        return left

    def misfit(self, cause: str, node: sp.Basic, help: str | None = None) -> Misfit:
        return Misfit(cause, self.statement.spans.get(node, self.statement.span), help)

    def doubts(
        self, obligations: Sequence[Obligation], ranges: Sequence[Range], conditions: Sequence[Cases] = ()
    ) -> tuple[Doubt, ...]:
        try:
            return tuple(doubt for each in obligations for doubt in each.doubts(self.given, ranges, conditions))
        except OverflowError as error:
            raise self.statement.error(str(error), help="split the statement") from None
