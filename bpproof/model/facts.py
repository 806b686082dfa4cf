"""What follows from inequalities between sizes and indices, by Fourier-Motzkin elimination.

Every answer runs one way: "entailed" and "contradictory" are certain, and their opposites mean only "not shown".
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import permutations
from math import gcd
from typing import Any

from bpproof.model.integers import Linear, Unknown, free_in, integer

Row = tuple[dict[Any, int], int, bool]
"""(coefficients, constant, strict): the linear form is >= 0, or > 0 if strict."""

MOST_ROWS = 400


def infeasible(rows: Iterable[Row], integral: bool) -> bool:
    """Whether the rows certainly have no common solution, in the integers or in the reals."""
    pending = list(rows)
    while len(pending) <= MOST_ROWS:
        strongest: dict[Hashable, Row] = {}
        for row in pending:
            coefficients, constant, strict = row = _reduced(row, integral)
            if not coefficients:
                if constant < 0 or (strict and constant == 0):
                    return True
                continue
            direction = frozenset(coefficients.items())
            known = strongest.get(direction)
            if known is None or (constant, not strict) < (known[1], not known[2]):
                strongest[direction] = row
        if not strongest:
            return False
        pending = _eliminate(list(strongest.values()))
    return False


def _reduced(row: Row, integral: bool) -> Row:
    """Divide by the common factor. Over the integers, rounding the constant down loses no solution."""
    coefficients, constant, strict = row
    factor = gcd(*coefficients.values()) if integral else gcd(constant, *coefficients.values())
    if factor <= 1:
        return row
    return {x: c // factor for x, c in coefficients.items()}, constant // factor, strict


def _eliminate(rows: list[Row]) -> list[Row]:
    """Project out one unknown. Those with unit coefficients go first, since that step is exact for integers."""
    counts: dict[Any, list[int]] = {}
    for coefficients, _, _ in rows:
        for x, c in coefficients.items():
            count = counts.setdefault(x, [0, 0, 0])
            count[c > 0] += 1
            count[2] |= abs(c) > 1
    one_sided = {x for x, (upper, lower, _) in counts.items() if not (upper and lower)}
    if one_sided:
        return [row for row in rows if one_sided.isdisjoint(row[0])]
    x = min(counts, key=lambda x: (counts[x][2], counts[x][0] * counts[x][1]))
    result = [row for row in rows if x not in row[0]]
    for lower in (row for row in rows if row[0].get(x, 0) > 0):
        for upper in (row for row in rows if row[0].get(x, 0) < 0):
            a, b = -upper[0][x], lower[0][x]
            total = {y: a * lower[0].get(y, 0) + b * upper[0].get(y, 0) for y in lower[0] | upper[0]}
            result.append(({y: c for y, c in total.items() if c}, a * lower[1] + b * upper[1], lower[2] or upper[2]))
    return result


def negation(row: Linear) -> Linear:
    """Over the integers, `row >= 0` fails exactly where `-row - 1 >= 0`."""
    return -row - 1


class Facts:
    """Linear expressions known to be at least 0, and unknowns known to equal something simpler."""

    def __init__(self, rows: tuple[Linear, ...] = (), solved: dict[Unknown, Linear] | None = None) -> None:
        self.rows = rows
        self.solved = solved or {}
        self._entailed: dict[Linear, bool] = dict.fromkeys(rows, True)
        self._quotients: dict[Unknown, Linear | None] = {}
        self._extended: dict[tuple[Linear, ...], Facts] = {}

    def assume(self, rows: Iterable[Linear]) -> Facts:
        new = tuple(dict.fromkeys(row for row in map(self.reduce, rows) if not self._entailed.get(row)))
        if not new:
            return self
        if new not in self._extended:
            self._extended[new] = Facts(self.rows + new, self.solved)
        return self._extended[new]

    def reduce(self, value: Linear) -> Linear:
        """Apply the known equalities, also inside `n{l}`, where one can bring another into play."""
        for _ in self.solved:
            value, before = value.substitute(self.solved), value
            if value is before:
                break
        return value.map(self._simpler_quotient) if value.has_quotient else value

    def _simpler_quotient(self, unknown: Unknown) -> Linear | None:
        """`(k + 1) // 2` is 1 if k lies in 1..2, and is `k // 2` if k is even."""
        if unknown.kind != "floor":
            return None
        if unknown not in self._quotients:
            dividend = unknown.indices[0]
            others = [integer(0), integer(1)]
            others += [(dividend - dividend.constant) // unknown.name + c for c in (0, 1) if dividend.constant]
            gaps = ((other, unknown.linear - other) for other in others)
            same = (other for other, gap in gaps if self._refutes([gap - 1]) and self._refutes([negation(gap)]))
            self._quotients[unknown] = None  # a label's range may ask this very question
            self._quotients[unknown] = None if self.contradictory else next(same, None)
        return self._quotients[unknown]

    def entails(self, row: Linear) -> bool:
        """Whether `row >= 0` certainly holds."""
        answer = self._entailed.get(row)
        if answer is None:
            self._entailed[row] = False  # a label's range may ask this very question
            goal = self.reduce(row)
            answer = self._entailed[row] = self._decide(goal) if goal.terms else goal.constant >= 0
        return answer

    def _decide(self, goal: Linear) -> bool:
        inner = free_in(unknown for unknown, _ in goal.terms if unknown.kind != "index")
        if goal.free - inner - self._mentioned:
            return False  # nothing is known of that index, and most questions are of this kind
        if any(row.terms == goal.terms and row.constant <= goal.constant for row in self.rows):
            return True
        return self._refutes([negation(goal)])

    @cached_property
    def _mentioned(self) -> frozenset[Unknown]:
        return free_in(self.rows)

    def equal(self, left: Linear, right: Linear) -> bool:
        return left is right or (self.entails(left - right) and self.entails(right - left))

    def excludes(self, rows: Sequence[Linear]) -> bool:
        """Whether the rows certainly cannot all hold here."""
        return self._refutes([self.reduce(row) for row in rows])

    @cached_property
    def contradictory(self) -> bool:
        return self._refutes(self.rows)

    @cached_property
    def tight(self) -> Facts:
        """The same facts, with each inequality that can only be an equality turned into a substitution."""
        if self.contradictory:
            return self
        # The arguments of a solved label may have become simpler since, and then it must be solved again.
        moved = [
            (old.at(tuple(map(self.reduce, old.indices))), value) for old, value in self.solved.items() if old.indices
        ]
        gaps = [gap for new, value in moved if (gap := self.reduce(new - value)).terms or gap.constant]
        if again := [row for gap in gaps for row in (gap, -gap) if row not in self.rows]:
            return Facts((*self.rows, *again), self.solved).tight
        sizes = [(unknown.linear - 1) for unknown in self._rows_of if unknown.kind == "size"]
        for row in (*self.rows, *sizes):
            for unknown, _ in sorted(row.terms, key=lambda term: _ELIMINATION_ORDER.index(term[0].kind)):
                value = row.solve(unknown)
                if value is not None and self.entails(-row):
                    return self._with_solution(unknown, value).tight
        return self

    def _with_solution(self, unknown: Unknown, value: Linear) -> Facts:
        step = {unknown: value}
        rows = [row.substitute(step) for row in (*self.rows, *self._axioms(unknown))]
        solved = dict(step)
        for old, meaning in self.solved.items():
            moved, meaning = old.linear.substitute(step), meaning.substitute(step)
            if moved is old.linear:
                solved[old] = meaning
            else:
                rows += [moved - meaning, meaning - moved]
        return Facts(tuple(dict.fromkeys(row for row in rows if row.terms or row.constant < 0)), solved)

    @cached_property
    def _rows_of(self) -> dict[Unknown, list[Linear]]:
        rows: dict[Unknown, list[Linear]] = {}
        for row in self.rows:
            for unknown, _ in row.terms:
                rows.setdefault(unknown, []).append(row)
        return rows

    def _refutes(self, rows: Sequence[Linear]) -> bool:
        """Eliminate, using only the facts that share an unknown with `rows`, directly or in turn."""
        relevant, seen = list(rows), set()
        for row in relevant:
            for unknown, _ in row.terms:
                if unknown not in seen:
                    seen.add(unknown)
                    relevant += self._rows_of.get(unknown, ())
                    relevant += self._axioms(unknown)
        return infeasible([(dict(row.terms), row.constant, False) for row in dict.fromkeys(relevant)], integral=True)

    def _axioms(self, unknown: Unknown) -> Iterator[Linear]:
        """What holds of an unknown by its kind."""
        value = unknown.linear
        if unknown.kind == "size":
            yield value - 1
        elif unknown.kind == "table":
            yield from (value - min(unknown.name[2]), -value + max(unknown.name[2]))
        elif unknown.kind == "floor":
            remainder = unknown.indices[0] - value * unknown.name
            yield from (remainder, -remainder + (unknown.name - 1))
        elif unknown.kind == "label":
            low, high = unknown.indices[:2]
            if self.entails(high - low):  # else the axiom would claim that the range is not empty
                yield from (value - low, high - value)
        elif unknown.kind == "product":
            if all(self.entails(factor - 1) for factor in unknown.indices):
                yield from (value - factor for factor in unknown.indices)
            # For a flattened axis, as in x[(h-1)*D + j]: what is known of h may be multiplied by D.
            for h, size in permutations(unknown.indices, 2) if len(unknown.indices) == 2 else ():
                if h.free and not size.free and self.entails(size):
                    rows = self._rows_of.get(h.terms[0][0], ())
                    yield from (row * size for row in rows if all(u.kind != "product" for u, _ in row.terms))


_ELIMINATION_ORDER = ("label", "index", "floor", "product", "size", "table")
