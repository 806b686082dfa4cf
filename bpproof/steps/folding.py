"""The search for a short form: parts of a formula are folded back into the names that the model gives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice, product

from bpproof.model.integers import Linear, Unknown
from bpproof.steps.algebra import cancelled, expanded, tidied
from bpproof.steps.context import Context
from bpproof.steps.formulas import Formula, Rational, power, substitute
from bpproof.steps.slopes import with_softmax

MOST_MATCHES = 16


@dataclass(frozen=True)
class Rule:
    """`head ^ exponent = value`, at any indices for which the rows are >= 0."""

    head: Formula
    exponent: Rational
    value: Formula
    rows: tuple[Linear, ...]
    source: str
    """The name whose definition it comes from, or nothing for an assumption."""

    def __call__(self, context: Context, e: Formula) -> Formula:
        if not self.head.names <= e.names or self.head.kind not in e.kinds:
            return e
        base, exponent = e.as_power
        times = Fraction(exponent) / self.exponent
        if times.denominator == 1 and (at := self._match(context, base)) is not None:
            return power(substitute(self.value, at), times)
        if e.kind == "sum" and any(
            p.kind == "sum" and (p.names, p.size) == (e.names, e.size) for p in self.value.walk()
        ):
            return e  # as in a softmax, whose denominator is what the rule is to cancel
        # A bare entry is replaced only where the result can cancel against other terms.
        is_polynomial = e.kind in ("add", "mul", "sum") or (e.kind == "power" and e.head in (2, 3))
        return context.map(e, self) if is_polynomial or self.head.kind != "entry" else e

    def _match(self, context: Context, e: Formula) -> dict[Unknown, Linear] | None:
        if e.kind != self.head.kind or e.names != self.head.names or e.size != self.head.size:
            return None
        values: dict[Unknown, dict[Linear, None]] = {index: {} for index in self.head.free}
        reads = [part for part in e.walk() if part.indices]
        for pattern in (part for part in self.head.walk() if part.indices):
            for read in (read for read in reads if (read.kind, read.head) == (pattern.kind, pattern.head)):
                for n, m in zip(pattern.indices, read.indices, strict=False):
                    for index in n.free & values.keys():
                        value = _solved(n - m, index)
                        if value is not None and value.free <= e.free:
                            values[index][value] = None
        for choice in islice(product(*values.values()), MOST_MATCHES):
            at = dict(zip(values, choice, strict=True))
            if substitute(self.head, at) is e and context.entails(row.substitute(at) for row in self.rows):
                return at
        return None


def _solved(n: Linear, index: Unknown) -> Linear | None:
    """The value of the index that makes `n` zero, also where it has a stride."""
    c = abs(n.coefficient(index))
    return (n // c).solve(index) if c and (n // c) * c is n else None


def rules_from(formula: Formula, value: Formula, rows: tuple[Linear, ...], source: str) -> list[Rule]:
    """Solve `formula = value` for each of its parts in turn."""
    needed = frozenset().union(*[row.free for row in rows])
    return [
        Rule(head, exponent, solution, rows, source)
        for head, exponent, solution in _solutions(formula, value)
        if head.names and head.kind != "mul" and solution.free | needed <= head.free
    ]


def _solutions(e: Formula, value: Formula) -> Iterator[tuple[Formula, Rational, Formula]]:
    base, exponent = e.as_power
    yield base, exponent, value
    if e.kind == "power" and (1 / Fraction(exponent)).denominator == 1:
        yield from islice(_solutions(base, power(value, 1 / Fraction(exponent))), 1, None)
    elif e.kind == "add" and len(e.args) <= 3:
        for term in e.args:
            yield from _solutions(term, value - (e - term))
    elif e.kind == "mul" and "guard" not in e.kinds:
        for factor in e.args:
            # Dividing by a scale gives forms that authors know. Dividing by a gate gives ones that puzzle them.
            if not (rest := e / factor).names or rest.free < factor.free:
                yield from _solutions(factor, value / rest)


def denominators(e: Formula) -> set[Formula]:
    return {part.args[0] for part in e.walk() if part.kind == "power" and part.head < 0 and part.names}


def _divisors(e: Formula) -> frozenset[str]:
    return frozenset().union(*[base.names for base in denominators(e)])


@dataclass(frozen=True)
class Folder:
    rules: Sequence[Rule]
    definition: Callable[[Context, Formula], Formula]
    """An entry's defining formula, or the entry."""

    def shortened(self, context: Context, e: Formula) -> tuple[Formula, list[str]]:
        """Take the move that shortens the formula most, until none does. Also gives the sources of the moves."""
        e, sources = tidied(context, e), list[str]()
        while True:
            moves = list(self._moves(context, e))
            best, used = min(moves, key=lambda move: move[0].size, default=(e, []))
            if best.size >= e.size and (best := with_softmax(context, e)) is not e:
                best, used = tidied(context, best), []  # last, since a name of the model's is better
            if best.size >= e.size:
                return e, list(dict.fromkeys(sources))
            e = best
            sources += used

    def _moves(self, context: Context, e: Formula) -> Iterator[tuple[Formula, list[str]]]:
        for rule in (rule for rule in self.rules if rule.head.names <= e.names):
            for form in dict.fromkeys([e, expanded(context, e)] if rule.head.kind == "sum" else [e]):
                if (new := rule(context, form)) is not form:
                    new = tidied(context, new)
                    # A new denominator would leave the result undefined where the gradient is not.
                    if _divisors(new) <= _divisors(e) | ({rule.source} if rule.head in denominators(e) else set()):
                        yield new, [rule.source]
        if "sum" not in e.kinds:
            return
        for form in dict.fromkeys([e, expanded(context, e)]):
            used: list[str] = []
            if (new := context.replaced(form, "sum", partial(self._constant, used=used))) is not form:
                yield tidied(context, new), used

    def _constant(self, context: Context, total: Formula, used: list[str]) -> Formula:
        """A sum that the definitions make constant, as that of deviations from their mean is."""
        e, names = total, []
        for _ in range(0 if "slope" in total.kinds or len(total.names) > 2 else 3):
            e, before = context.replaced(e, "entry", self.definition), e
            if e is before or e.size > 100:
                break
            names += sorted(before.names - e.names)
            e = cancelled(context, expanded(context, e))
            if not e.names:
                used += names
                return e
        return context.map(total, lambda inner, body: inner.replaced(body, "sum", partial(self._constant, used=used)))
