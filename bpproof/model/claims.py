"""Claims and assumptions in index form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.elaborate import Elaborator
from bpproof.model.network import Doubt, Hypothesis, Identity, Network, rows_of
from bpproof.model.scope import Obligation, Scope, unequal
from bpproof.model.statements import Claim
from bpproof.model.subscripts import Misfit
from bpproof.model.tensors import Operations, Tensor, scalar, shape_text
from bpproof.model.terms import Range
from bpproof.model.text import text

MOST_ALTERNATIVES = 64


@dataclass(frozen=True)
class Comparisons:
    """At every entry, one of these tensors of tests holds."""

    tests: tuple[Tensor, ...]
    here: Operations

    def hypothesis(self, ranges: Sequence[Range]) -> Hypothesis:
        stretched = [self.here.entrywise(lambda test, *_: test, [test, *self.tests]) for test in self.tests]
        axes = self.here.axes(stretched[0].shape, "i")
        at = tuple(axis.index.linear for axis in axes)
        tests = tuple(terms.as_test(test.at(at)) for test in stretched)
        return Hypothesis((*ranges, *axes), tests, text(self.here.node).replace("==", "="))


def comparisons(reader: Elaborator, condition: sp.Basic, scope: Scope) -> Iterator[Comparisons]:
    for alternatives in _conjuncts(condition):
        node = alternatives[0] if len(alternatives) == 1 else nodes.AnyOf(*alternatives)
        here = Operations(reader, scope, node)
        tests = tuple(reader.comparison(e, scope) for e in alternatives)
        here.broadcast([test.shape for test in tests])
        yield Comparisons(tests, here)


def _conjuncts(condition: sp.Basic) -> list[tuple[sp.Basic, ...]]:
    """The condition as an `and` of `or`s."""
    condition = nodes.in_own_nodes(condition)
    if condition is sp.true or condition is sp.false:
        return [] if condition is sp.true else [(sp.Gt(0, 0, evaluate=False),)]
    if isinstance(condition, nodes.AllOf):
        return [part for each in condition.args for part in _conjuncts(each)]
    if not isinstance(condition, nodes.AnyOf):
        return [(condition,)]
    result: list[tuple[sp.Basic, ...]] = [()]
    for each in condition.args:
        result = [a + b for a, b in product(result, _conjuncts(each))]
        if len(result) > MOST_ALTERNATIVES:
            raise OverflowError(f"a condition has more than {MOST_ALTERNATIVES} cases")
    return result


class CheckedClaim:
    """A claim whose names and ranges are resolved. Whether it fits is a question for each link."""

    def __init__(self, network: Network, claim: Claim) -> None:
        self.claim = claim
        self._reader = reader = Elaborator(network, claim, network.facts)
        self._misfits: dict[int, Misfit] = {}
        reader.open_loops(claim.loops, Scope(side=-1))
        self.sides = [self._side(number, side) for number, side in enumerate(claim.sides)]
        universal = {binder.index for binder in reader.free.values()}
        conditions = [each for c in claim.conditions for each in comparisons(reader, c, Scope(side=-1))]
        if self._misfits:  # the side that would have given an index its range may be the one that does not fit
            reader.give_up_on_ranges()
        ranges = reader.settle_free()
        self.ranges = tuple(each for each in ranges if each.index in universal)
        # An index that stands only in a condition ranges over that condition: `if y[k] >= 0` speaks of every k.
        self._own_ranges = tuple(each for each in ranges if each.index not in universal)
        self.hypotheses = tuple(each.hypothesis(self._ranges_in(each.here.node)) for each in conditions)

    def _side(self, number: int, side: sp.Expr) -> Tensor:
        reader = self._reader
        try:
            return reader.tensor(side, Scope(side=number))
        except Misfit as misfit:
            self._misfits[number] = misfit
            reader.obligations = [each for each in reader.obligations if each.scope.side != number]
            return scalar(terms.ZERO)

    def _ranges_in(self, condition: sp.Basic) -> tuple[Range, ...]:
        used = {binder.index for symbol, binder in self._reader.free.items() if condition.has(symbol)}
        return tuple(each for each in self._own_ranges if each.index in used)

    def link(self, first: int, last: int) -> Identity:
        """That side `first` equals side `last`. Only a scalar is stretched."""
        reader, left, right = self._reader, self.sides[first], self.sides[last]
        obligations = [each for each in reader.obligations if each.scope.side in (-1, first, last)]
        misfits = [self._misfits[number] for number in (first, last) if number in self._misfits]
        span = self.claim.side_spans[last] if self.claim.side_spans else None
        shapes = f"the left side is {shape_text(left.shape)} and the right side is {shape_text(right.shape)}"
        if left.rank and right.rank and left.rank != right.rank:
            misfits.append(Misfit(f"the sides have different numbers of axes: {shapes}", span))
        if misfits:
            doubts = [Doubt(self.ranges, rows_of(self.ranges), misfit.cause, (), misfit.span) for misfit in misfits]
            return Identity(self.ranges, self.hypotheses, terms.ZERO, terms.ZERO, tuple(doubts))
        for a, b in zip(left.shape, right.shape, strict=False):
            if a is not b:
                cause = f"two axes of different size meet: {shapes}"
                obligations.append(Obligation(Scope(), unequal(a, b), cause, (a, b), span))
        axes = Operations(reader, Scope(), self.claim.sides[first]).axes(left.shape or right.shape, "i")
        at = tuple(axis.index.linear for axis in axes)
        sides = left.at(at[: left.rank]), right.at(at[: right.rank])
        return Identity((*self.ranges, *axes), self.hypotheses, *sides, self._doubts(obligations))

    def _doubts(self, obligations: Sequence[Obligation]) -> tuple[Doubt, ...]:
        reader = self._reader
        known = [cases for each in (*reader.network.hypotheses, *self.hypotheses) if (cases := each.cases) is not None]
        in_sides = [each for each in obligations if each.scope.side >= 0]
        in_conditions = [each for each in obligations if each.scope.side < 0]
        return reader.doubts(in_sides, self.ranges, known) + reader.doubts(
            in_conditions, self.ranges + self._own_ranges, known
        )
