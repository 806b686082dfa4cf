"""The meaning of each kind of term at one point: lazy, remembered, and differentiated in forward mode."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from itertools import count
from operator import eq, ge, gt, ne
from typing import Any, NamedTuple

from flint import arb, ctx, fmpq

from bpproof.evaluate import numbers, smooth
from bpproof.evaluate.numbers import MINUS_ONE, ONE, ZERO, Dual, Real, Scalar, Undefined, add, multiply, primal, sign
from bpproof.evaluate.point import Budget, Indices, Point
from bpproof.evaluate.symmetry import clipped
from bpproof.evaluate.worlds import ONE_SIDED, OUTSIDE, Frame, World, Worlds
from bpproof.model import terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.network import Network
from bpproof.model.terms import Term

HOLDS = {">": gt, ">=": ge, "==": eq, "!=": ne}
"""Whether a relation holds between a number and 0."""
ON_A_KINK = "a derivative is taken on a kink"


class Comparison(NamedTuple):
    """A branch chosen by the sign of `gap`, which is 0 on a tie; or an argument in its domain (1) or outside (-1)."""

    site: Term
    gap: Scalar
    sign: int


class Evaluation(Worlds):
    """Terms at one point and one precision. `inputs` and `comparisons` record what they depended on."""

    def __init__(self, network: Network, point: Point, bits: int, budget: Budget) -> None:
        super().__init__(network, point, bits, budget)
        self.comparisons: list[Comparison] = []
        self._table = smooth.Table()
        self._tags = count(OUTSIDE + 1)
        self._from_below: set[int] = set()
        """The tags of amounts that are negative."""
        self._negatives: dict[int, Real] = {}
        self._results: dict[Hashable, tuple[list[Real], Real]] | None = None

    def gap(self, left: Term, right: Term, indices: Indices) -> Real:
        return self.difference(self(left, indices), self(right, indices))

    def difference(self, left: Real, right: Real) -> Real:
        with ctx.workprec(self.bits):
            return numbers.subtract(left, right)

    def _value(self, term: Term, frame: Frame) -> Real:
        budget = self.budget
        budget.left -= 1
        if budget.left < 0:
            budget.spend(0)
        self._depth += 1
        result = _RULES[type(term)](self, term, frame)
        self._depth -= 1
        return result

    # Arithmetic and functions

    def _once(self, work: Callable[[list[Real]], Real], operands: list[Real]) -> Real:
        """Where values are compared, the same work on the same numbers gives the same ball, so that a tie is seen."""
        if self._results is None:
            return work(operands)
        key = work, *map(numbers.identity_of, operands)
        if key not in self._results:
            self._results[key] = operands, work(operands)
        return self._results[key][1]

    def _expect_ties(self) -> None:
        self._results = self._results or {}

    def _add(self, term: terms.Add, frame: Frame) -> Real:
        return self._once(self._sum, [self._value(part, frame) for part in term.terms])

    def _multiply(self, term: terms.Mul, frame: Frame) -> Real:
        return self._once(self._product, [self._value(part, frame) for part in term.factors])

    def _sum(self, values: list[Real]) -> Real:
        total = ZERO
        for x in values:
            total = ZERO if self._negatives.get(id(x)) is total else add(total, x)
        return total

    def _product(self, values: list[Real]) -> Real:
        product = ONE
        for x in values:
            product = self._negative(x) if product is MINUS_ONE else multiply(product, x)
        return product

    def _negative(self, x: Real) -> Real:
        """Remembered both ways, so that a minimum is the very ball that it was chosen from, and `x - x` is 0."""
        if type(x) is fmpq:
            return -x
        if id(x) not in self._negatives:
            negative = self._negatives[id(x)] = multiply(MINUS_ONE, x)
            self._negatives[id(negative)] = x
        return self._negatives[id(x)]

    def _number(self, term: terms.Number, frame: Frame) -> Real:
        p, q = term.value.as_integer_ratio()
        return (ZERO, ONE, MINUS_ONE)[p] if q == 1 and -1 <= p <= 1 else fmpq(p, q)

    def _power(self, term: terms.Power, frame: Frame) -> Real:
        base, exponent = self._value(term.base, frame), self._value(term.exponent, frame)
        if isinstance(term.exponent, (terms.Whole, terms.Number)) and exponent.q == 1:
            self.budget.spend(exponent.height_bits() // 4)
            return self._once(_whole_power, [base, exponent])
        self._require_sign(term, base, 1, "the base of a fractional power is not positive")
        if type(exponent) is fmpq and exponent.q <= 2 and exponent.height_bits() < 16:
            return numbers.whole_power(self._table.apply("sqrt", base) if exponent.q == 2 else base, int(exponent.p))
        return self._table.apply("exp", multiply(exponent, self._table.apply("log", base)))

    def _apply(self, term: terms.Apply, frame: Frame) -> Real:
        x, domain = self._value(term.argument, frame), FUNCTIONS[term.function].domain
        if domain != "all":
            self._require_sign(term, x, int(domain == "positive"), f"the argument of `{term.function}` is not {domain}")
        return self._table.apply(term.function, x)

    def _require_sign(self, site: Term, x: Real, least: int, otherwise: str) -> None:
        inside = sign(primal(x)) >= least
        self.comparisons.append(Comparison(site, primal(x), 1 if inside else -1))
        if not inside:
            raise Undefined(otherwise)

    def _call(self, term: terms.Call, frame: Frame) -> Real:
        def body(x: Real) -> Real:
            arguments = {**frame.arguments, term.parameter: x}
            return self._value(term.body, Frame(frame.world, frame.indices, arguments, frame.primes + term.order))

        return self._primed(body, term.order, self._value(term.argument, frame), frame)

    def _generic(self, term: terms.Generic, frame: Frame) -> Real:
        member = self._member(term, frame)
        instance = partial(smooth.curve, lambda *k: self._free((term.name, member, k)))
        self.budget.spend(8)
        return self._primed(instance, term.order, self._value(term.argument, frame), frame)

    def _functional(self, term: terms.Functional, frame: Frame) -> Real:
        member = self._member(term, frame), tuple(self._shape(argument, frame) for argument in term.arguments)
        entries = []
        for number, argument in enumerate(term.arguments):
            for indices, times in self.integers.counted(argument.axes, frame.indices, frame.world.held):
                at = tuple([indices[axis.index] for axis in argument.axes])
                place = number, clipped(at) if self.point.symmetry else at
                entries.append((place, times, self._value(argument.body, frame._replace(indices=indices))))
        self.budget.spend(8 + 4 * len(entries))
        return smooth.surface(lambda *k: self._free((term.name, member, k)), entries)

    def _member(self, term: terms.Generic | terms.Functional, frame: Frame) -> int | None:
        return None if term.member is None else self.integers(term.member, frame.indices)

    # Derivatives

    def _primed(self, function: Callable[[Real], Real], order: int, x: Real, frame: Frame) -> Real:
        if order == 0:
            return function(x)
        self.budget.spend(2 ** min(order, 60))

        def slope(side: int) -> Real:
            tag = self._tag(side)
            return numbers.slope_in(tag, self._primed(function, order - 1, Dual(tag, x, ONE), frame))

        return self._two_sided(slope, frame) if order == 1 else slope(1)

    def _derivative(self, term: terms.Derivative, frame: Frame) -> Real:
        world = frame.world
        if world.parent and not world.total:
            return self._value(term, frame._replace(world=world.parent))
        variable = self._locate(term.variable, frame.indices)
        self.clause(variable)

        def slope(side: int) -> Real:
            key = variable, term.total, side
            if key not in world.children:
                world.children[key] = World(world, variable, term.total, self._tag(side))
            moved = world.children[key]
            if not term.total and isinstance(term.body, terms.Ref):
                entry = self._locate(term.body, frame.indices)
                read = self._entry if entry == variable else self._defined
                return numbers.slope_in(moved.tag, read(moved, entry))
            return numbers.slope_in(moved.tag, self._value(term.body, frame._replace(world=moved)))

        return self._two_sided(slope, frame)

    def _tag(self, side: int) -> int:
        tag = next(self._tags)
        if side < 0:
            self._from_below.add(tag)
        return tag

    def _two_sided(self, slope: Callable[[int], Real], frame: Frame) -> Real:
        """The slope from above. If it moved off a tie, the slope from below must certainly be the same."""
        if frame.world.depth + frame.primes:
            return slope(1)  # an inner derivative cannot move off a tie: see `_compare`
        outer, self._read = self._read, 0
        result = slope(1)
        if self._read & ONE_SIDED:
            below = slope(-1)
            if Dual in (type(result), type(below)) or sign(numbers.gap(result, below)):
                raise Undefined(ON_A_KINK)
        self._read = outer | self._read & ~ONE_SIDED
        return result

    def _stop(self, term: terms.Stop, frame: Frame) -> Real:
        arguments = dict(frame.arguments)
        for parameter, x in arguments.items():
            while type(x) is Dual and x.tag != OUTSIDE:
                x = arguments[parameter] = x.value
        return self._value(term.body, Frame(self._base, frame.indices, arguments, 0))

    # Branches

    def _compare(self, site: Term, a: Real, b: Real, frame: Frame) -> tuple[int, int]:
        """The sign of `a - b` at the point, and its sign once the small amounts are added."""
        difference = numbers.gap(primal(a), primal(b))
        here = sign(difference)
        self.comparisons.append(Comparison(site, difference, here))
        if here or a is b or Dual not in (type(a), type(b)):
            return here, here
        # A tie that moves. The first order tells where it goes only if there is just one amount.
        moving = numbers.subtract(a, b)
        if (
            frame.world.depth + frame.primes != 1
            or moving.tag == OUTSIDE
            or Dual in map(type, (moving.value, moving.slope))
        ):
            raise Undefined(ON_A_KINK)
        beside = sign(moving.slope) * (-1 if moving.tag in self._from_below else 1)
        if beside:
            self._read |= ONE_SIDED
        elif isinstance(site, terms.ValueTest):
            raise Undefined(ON_A_KINK)
        return here, beside

    def _larger_of(self, site: Term, a: Real, b: Real, frame: Frame) -> Real:
        beside = self._compare(site, a, b, frame)[1]
        # If the two agree to first order either will do, but the result moves if one of them does.
        return a if beside > 0 or (beside == 0 and type(a) is Dual) else b

    def _larger(self, term: terms.Larger, frame: Frame) -> Real:
        return self._larger_of(term, self._value(term.left, frame), self._value(term.right, frame), frame)

    def _where(self, term: terms.Where, frame: Frame) -> Real:
        test, holds = term.test, HOLDS[term.test.relation]
        if isinstance(test, terms.IndexTest):
            here = beside = self.integers(test.difference, frame.indices)
        else:
            self._expect_ties()
            here, beside = self._compare(test, self._value(test.left, frame), self._value(test.right, frame), frame)
        result = self._value(term.then if holds(beside, 0) else term.otherwise, frame)
        if holds(here, 0) != holds(beside, 0):
            at_the_tie = self._value(term.then if holds(here, 0) else term.otherwise, frame)
            if sign(numbers.gap(primal(result), primal(at_the_tie))):
                raise Undefined(ON_A_KINK)
        return result

    # Sums and matrices

    def _reduce(self, term: terms.Reduce, frame: Frame) -> Real:
        if term.operation == "max":
            self._expect_ties()
        indices = dict(frame.indices)
        inner, values = frame._replace(indices=indices), []
        for index, times in self.integers.run(term.over, frame.indices, frame.world.held):
            indices[term.over.index] = index
            x = self._value(term.body, inner)
            if times == 1:
                values.append(x)
            elif term.operation == "max":
                values += [x, x]  # so that the tie among them is seen
            else:
                values.append(multiply(fmpq(times), x) if term.operation == "sum" else numbers.whole_power(x, times))
        if term.operation == "max":
            return self._largest(term, values, frame)
        return self._once(self._sum if term.operation == "sum" else self._product, values)

    def _largest(self, site: Term, values: list[Real], frame: Frame) -> Real:
        if not values:
            raise Undefined("a maximum is taken over nothing")
        # Starting from the likely winner keeps ties among the losers, which are no kinks, out of it.
        first = max(range(len(values)), key=lambda k: arb(primal(values[k])).mid())
        best = values.pop(first)
        for x in values:
            best = self._larger_of(site, best, x, frame)
        return best

    def _shape(self, term: terms.Array, frame: Frame) -> tuple[int, ...]:
        return tuple(max(self.integers(axis.high, frame.indices), 0) for axis in term.axes)

    def _array(self, term: terms.Array, frame: Frame) -> tuple[tuple[int, ...], list[Real]]:
        shape = self._shape(term, frame)
        everywhere = self.integers.every(term.axes, frame.indices)
        return shape, [self._value(term.body, frame._replace(indices=indices)) for indices in everywhere]

    def _eliminated(self, term: terms.Array, frame: Frame) -> tuple[Real, smooth.Matrix | None]:
        (n, columns), values = self._array(term, frame)
        if n != columns:
            raise numbers.OutOfRange("a matrix is not square")
        self.budget.spend(n**3)
        return smooth.eliminate([values[i * n : (i + 1) * n] for i in range(n)])

    def _inverse(self, term: terms.Inverse, frame: Frame) -> Real:
        inverse = self._remembered(self._eliminated, term.matrix, frame)[1]
        if inverse is None:
            raise Undefined("a singular matrix is inverted")
        row, column = self.integers(term.row, frame.indices), self.integers(term.column, frame.indices)
        self.integers.check_inside(("inv", None, (row, column)), [len(inverse)] * 2)
        return inverse[row - 1][column - 1]

    def _chain(self, term: terms.Chain, frame: Frame) -> Real:
        row, column = self.integers(term.row, frame.indices), self.integers(term.column, frame.indices)
        vector: list[Real] | None = None
        for indices in self.integers.every([term.over], frame.indices):
            (m, n), values = self._remembered(self._array, term.factor, frame._replace(indices=indices))
            self.budget.spend(m * n)
            if vector is None:
                self.integers.check_inside(("prod", None, (row,)), [m])
                vector = values[(row - 1) * n : row * n]
            elif len(vector) == m:
                vector = [numbers.dot(vector, values[j::n]) for j in range(n)]
            else:
                raise numbers.OutOfRange("two factors of a product do not fit")
        if vector is None:
            return ONE if row == column else ZERO
        self.integers.check_inside(("prod", None, (column,)), [len(vector)])
        return vector[column - 1]


def _whole_power(operands: list[Real]) -> Real:
    return numbers.whole_power(operands[0], int(operands[1].p))


_RULES: dict[type, Callable[[Evaluation, Any, Frame], Real]] = {
    terms.Number: Evaluation._number,
    terms.Pi: lambda self, term, frame: arb.pi(),
    terms.Whole: lambda self, term, frame: fmpq(self.integers(term.value, frame.indices)),
    terms.Ref: Evaluation._ref,
    terms.Add: Evaluation._add,
    terms.Mul: Evaluation._multiply,
    terms.Power: Evaluation._power,
    terms.Apply: Evaluation._apply,
    terms.Larger: Evaluation._larger,
    terms.Generic: Evaluation._generic,
    terms.Parameter: lambda self, term, frame: frame.arguments[term],
    terms.Call: Evaluation._call,
    terms.Functional: lambda self, term, frame: self._remembered(self._functional, term, frame),
    terms.Where: Evaluation._where,
    terms.Reduce: lambda self, term, frame: self._remembered(self._reduce, term, frame),
    terms.Derivative: Evaluation._derivative,
    terms.Stop: Evaluation._stop,
    terms.Inverse: Evaluation._inverse,
    terms.Det: lambda self, term, frame: self._remembered(self._eliminated, term.matrix, frame)[0],
    terms.Chain: Evaluation._chain,
}
