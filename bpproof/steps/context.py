"""What is known of the indices at a place in a formula, and the sums and guards that it settles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bpproof.model import integers
from bpproof.model.facts import Facts
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import indices_of, rows_of
from bpproof.model.terms import Range
from bpproof.steps import formulas
from bpproof.steps.formulas import BINDERS, ONE, ZERO, Formula, add, bind, guards, multiply, rebuilt, substitute

Rewrite = Callable[["Context", Formula], Formula]


@dataclass(frozen=True)
class Context:
    facts: Facts
    depth: int = 0

    def assume(self, rows: Iterable[Linear]) -> Context:
        return Context(self.facts.assume(rows), self.depth)

    def enter(self, over: Range) -> Context:
        return Context(self.facts.assume(over.rows), self.depth + 1)

    def fresh(self, low: Linear, high: Linear) -> tuple[Context, Range]:
        over = Range(Unknown("index", ("~", self.depth)), low, high)
        return self.enter(over), over

    def open(self, e: Formula) -> tuple[Context, Range, Formula]:
        inner, over = self.fresh(*e.indices)
        return inner, over, formulas.opened(e, over.index)[1]

    def entails(self, rows: Iterable[Linear]) -> bool:
        return all(map(self.facts.entails, rows))

    def excludes(self, rows: Sequence[Linear]) -> bool:
        return any(not row.terms and row.constant < 0 for row in rows) or self.facts.excludes(rows)

    def guarded(self, product: Formula) -> Context:
        """The context of the other factors."""
        tests = [(f.head, f.indices[0]) for f in product.factors if f.kind == "guard" and f.head != "!="]
        return self.assume(row for relation, n in tests for row in ((n,) if relation == ">=" else (n, -n)))

    def map(self, e: Formula, rewrite: Rewrite) -> Formula:
        """Rewrite each part, in its own context. A slope has no parts."""
        if e.kind in BINDERS:
            inner, over, body = self.open(e)
            body = rewrite(inner, body)
            return self.total([over], body) if e.kind == "sum" else bind(e.kind, over, body)
        if not e.args or e.kind == "slope":
            return e
        inner = self.guarded(e) if e.kind == "mul" and "guard" in e.kinds else self
        return rebuilt(e, [rewrite(self if arg.kind == "guard" else inner, arg) for arg in e.args])

    def find(self, e: Formula, kind: str) -> Iterator[tuple[Context, Formula]]:
        """Each part of that kind, with its context."""
        if e.kind == kind:
            yield self, e
        elif kind in e.kinds and e.kind in BINDERS:
            inner, _, body = self.open(e)
            yield from inner.find(body, kind)
        elif kind in e.kinds:
            inner = self.guarded(e) if e.kind == "mul" else self
            for arg in e.args:
                yield from inner.find(arg, kind)

    def replaced(self, e: Formula, kind: str, rewrite: Rewrite) -> Formula:
        """Rewrite the outermost parts of that kind."""
        if kind not in e.kinds:
            return e
        if e.kind == kind:
            return rewrite(self, e)
        return self.map(e, lambda inner, part: inner.replaced(part, kind, rewrite))

    def settled(self, e: Formula) -> Formula:
        """Without the guards that are decided here, and with constant factors outside their sums."""
        if e.kind == "guard":
            return self._decided(e)
        return e if e.kinds.isdisjoint(("guard", "sum")) else _by_equations(self.map(e, Context.settled))

    def _decided(self, test: Formula) -> Formula:
        (n,) = test.indices
        rows = (n,) if test.head == ">=" else (n, -n)
        holds, fails = (ZERO, ONE) if test.head == "!=" else (ONE, ZERO)
        return holds if self.entails(rows) else fails if self.facts.entails(-n - 1) or self.excludes(rows) else test

    def total(self, ranges: Sequence[Range], body: Formula) -> Formula:
        """The sum over the ranges, outermost first. An index that a guard fixes is put in, not summed over."""
        if not ranges or body is ZERO:
            return body
        if body.kind == "add" and any(_solution(ranges, term) for term in body.args):
            return add(self.total(ranges, term) for term in body.args)
        if found := _solution(ranges, body):
            fixed, value = found
            at = {fixed.index: value}
            rest = [Range(r.index, r.low.substitute(at), r.high.substitute(at)) for r in ranges if r is not fixed]
            inner = Context(self.facts.assume(rows_of(rest)), self.depth + len(ranges))
            body = inner.settled(substitute(body * guards(fixed.rows), at))
            return replace(self, depth=inner.depth).total(rest, body)
        first, *others = ranges
        if others:
            return self.total([first], self.enter(first).total(others, body))
        return self._sum(first, body)

    def _sum(self, over: Range, body: Formula) -> Formula:
        outside = [factor for factor in body.factors if over.index not in factor.free]
        inside = []
        for factor in (factor for factor in body.factors if over.index in factor.free):
            if narrower := self._narrowed(over, factor):
                over = narrower
            else:
                inside.append(factor)
        count = over.high - over.low + 1
        if self.facts.entails(-count):
            return ZERO
        if over.low is over.high and over.low is not integers.ONE:  # an axis of size 1 keeps its matrix product
            return multiply([*outside, substitute(multiply(inside), {over.index: over.low})], body.coefficient)
        if not inside and self.facts.entails(count):
            return multiply([*outside, formulas.whole(count)], body.coefficient)
        return multiply([*outside, bind("sum", over, multiply(inside))], body.coefficient)

    def _narrowed(self, over: Range, test: Formula) -> Range | None:
        """The range, with a guard that only moves one of its ends taken into it."""
        end = test.indices[0].solve(over.index) if test.kind == "guard" and test.head == ">=" else None
        if end is None:
            return None
        if test.indices[0].coefficient(over.index) > 0:
            return replace(over, low=end) if self.facts.entails(end - over.low) else None
        return replace(over, high=end) if self.facts.entails(over.high - end) else None


def _solution(ranges: Sequence[Range], body: Formula) -> tuple[Range, Linear] | None:
    """An index that has one value only, and that value. One that the other indices do not enter is best."""
    bound = indices_of(ranges)
    equations = [f.indices[0] for f in body.factors if f.kind == "guard" and f.head == "=="]
    found = [(r, value) for r in ranges for n in equations if (value := n.solve(r.index)) is not None]
    found = found or [(r, value) for r in ranges if (value := _in_window(r.index, body)) is not None]
    in_bounds = integers.free_in(end for r in ranges for end in (r.low, r.high))
    usable = [(r, value) for r, value in found if value.free.isdisjoint(bound) or r.index not in in_bounds]
    return min(usable, key=lambda each: not each[1].free.isdisjoint(bound), default=None)


def _in_window(index: Unknown, body: Formula) -> Linear | None:
    """If guards say `n - c < c * index <= n`, as windows that do not overlap do, then `n // c`."""
    rows = [f.indices[0] for f in body.factors if f.kind == "guard" and f.head == ">="]
    for row in rows:
        c = -row.coefficient(index)
        n = row + index.linear * c
        if c > 1 and index not in n.free and -row + (c - 1) in rows:
            return n // c
    return None


def _by_equations(e: Formula) -> Formula:
    """Beside `kron(j, y[i])`, write `j` for `y[i]`; and beside `kron(j, i)` for `i`, if factors then cancel."""
    for test in (f for f in e.factors if f.kind == "guard" and f.head == "==" and e.kind == "mul"):
        for unknown, _ in test.indices[0].terms:
            value = test.indices[0].solve(unknown)
            if value is not None and value.bare and value.bare.kind == "index":
                new = multiply([f if f is test else _relabelled(f, unknown, value) for f in e.args], e.head)
                if unknown.kind == "label" or new.size < e.size:
                    return new
    return e


def _relabelled(e: Formula, label: Unknown, value: Linear) -> Formula:
    if e.kind in BINDERS or not label.free <= e.free:
        return e
    indices = tuple(n.substitute({label: value}) for n in e.indices)
    return rebuilt(e, [_relabelled(arg, label, value) for arg in e.args], indices)
