"""The three searches: for a misfit, for a counterexample, and for a witness. Each gives the same answer every time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice

from flint import arb, fmpq

from bpproof.evaluate.evaluation import ON_A_KINK, Evaluation
from bpproof.evaluate.hypotheses import Unmet, holds, instances, meeting
from bpproof.evaluate.numbers import OutOfRange, OutOfSteps, Scalar, Undecided, Undefined
from bpproof.evaluate.point import Budget, Indices, Integers, Point, index_names
from bpproof.evaluate.rounded import Rounding, compare
from bpproof.evaluate.sides import Sides
from bpproof.evaluate.values import precisions
from bpproof.model.network import Doubt, Hypothesis, Identity, Network
from bpproof.model.nodes import Decimal
from bpproof.model.terms import ZERO, Term
from bpproof.refute.aiming import across, into_domain, is_domain, trace
from bpproof.refute.goal import FAILURES, LEAST_BITS, WIDE, Goal, OnAKink
from bpproof.refute.sampling import STYLES, Sampler, some_indices
from bpproof.refute.shrinking import shrunk
from bpproof.refute.sizes import Arrangement, at_least_zero
from bpproof.refute.spelling import counterexample_from, labels_from, sizes_from
from bpproof.report import Counterexample

QUICK_STEPS = (12_000, 1_500, 600)
"""For each point in turn."""
QUICK_WIDEST = 64
STEPS_PER_NAME = {1: 60, 2: 240}
"""For the quick points of a deep network, by their width."""
THOROUGH_STEPS = 300_000
FIRST_POINT_STEPS = 700_000
"""At large fixed sizes the first point without a symmetry is the only one, so it may overdraw the budget."""
WITNESS_STEPS = 1_000_000
MISFIT_STEPS = 300_000
SHRINKING_STEPS = 40_000
DENSE_TURN = 10
"""At large fixed sizes, the first point that has no symmetry."""


@dataclass(frozen=True)
class Witness:
    """Somewhere at these sizes and indices the assumptions hold and both sides are defined."""

    sizes: dict[str, int] = field(default_factory=dict)
    indices: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class NoWitness:
    reason: str


@dataclass(frozen=True)
class _Plan:
    """How to draw one point."""

    widths: Sequence[int]
    depths: Sequence[int] = ()
    styles: Sequence[str] = ("signed",)
    precision: int = 1
    """A multiple of the usual number of bits."""


_QUICK = (_Plan((2, 3, 2, 2), (3,)), _Plan((3, 2, 1, 2), (2,)), _Plan((1,), (1,), ("negative", "large")))
_SIGNS = ("signed", "unit", "negative")


def _plans(goal: Goal) -> Iterator[_Plan]:
    """Cheap and likely points first."""
    yield from (_Plan((2, 3, 4), (3,)), _Plan((1,)), _Plan((2,), (4,), ("unit",)), _Plan((3, 2), (2,)))
    yield from (_Plan((2, 1), (1,), ("negative",)), _Plan((2,), precision=24), _Plan((1, 2), (6,), ("large",)))
    random = goal.random
    for hint in goal.hints[:24]:
        yield _Plan((hint,), (2,))
        yield _Plan(random.sample((hint, 1, 2), 3), (hint,))
    for turn in count():
        large = 5 + turn // 4 % 8
        styles = random.choice([("signed",), ("signed",), _SIGNS, tuple(STYLES), (random.choice(tuple(STYLES)),)])
        sizes = [random.randint(1, 4) for _ in range(8)]
        if turn % 4 == 0:
            yield _Plan((large, *(min(n, 2) for n in sizes[: turn % 3])), (2,), styles)
        elif turn % 4 == 1:
            yield _Plan(random.sample((1, 2, 2), 3), (large,), styles)
        elif turn % 4 == 2:
            yield _Plan(random.sample((random.choice((large, *goal.hints[:24])), *sizes[:2]), 3), (), styles)
        else:
            yield _Plan(sizes, (), styles)


def _placed(goal: Goal, plan: _Plan) -> tuple[Point, Indices]:
    goal.points += 1
    sampler = Sampler(goal.network, goal.random, plan.widths, plan.depths, plan.styles)
    # At large sizes most points are symmetric, which makes them cheap. The rest can lie on a tie that persists.
    symmetric = goal.points % DENSE_TURN > 0
    point = Point(supplier=sampler, symmetry=goal.symmetry if goal.wide and symmetric else None)
    indices = goal.arranged(point, {})
    if goal.wide or max(point.integers.values(), default=0) > WIDE:
        point.symmetry = goal.symmetry if symmetric else None
        sampler.plain = point.symmetry is not None or goal.points % 3 != 2
    return goal.mended(point, indices), indices


def _reported(goal: Goal, found: Sides, cost: int) -> Counterexample:
    goal.budget = Budget(min(SHRINKING_STEPS + 3 * cost, THOROUGH_STEPS // 2))
    return counterexample_from(goal, shrunk(goal, found))


# Counterexamples


def counterexample(network: Network, identity: Identity, thorough: bool) -> Counterexample | None:
    """A certified point, off the kinks that are excused, where the sides differ. None says nothing."""
    goal = Goal(network, identity, Budget(0))
    hunt = _Hunt(goal, thorough)
    spent = 0
    for plan, steps in _thorough(goal) if thorough else _quick(goal):
        goal.budget = Budget(steps, None if thorough else QUICK_WIDEST)
        with suppress(OutOfSteps, *FAILURES):
            if found := hunt.at(plan):
                return _reported(goal, found, steps - goal.budget.left)
        spent += steps - goal.budget.left
        if spent > THOROUGH_STEPS:
            break
    return None


def _quick(goal: Goal) -> list[tuple[_Plan, int]]:
    if goal.is_deep:
        return [(_Plan((width,), (2,)), steps * len(goal.cone)) for width, steps in STEPS_PER_NAME.items()]
    return list(zip(_QUICK, QUICK_STEPS, strict=True))


def _thorough(goal: Goal) -> Iterator[tuple[_Plan, int]]:
    if goal.is_deep and not goal.wide:
        yield _Plan((1,), (2,)), FIRST_POINT_STEPS
    first = DENSE_TURN - 1 if goal.wide and goal.symmetry else 0
    for number, plan in enumerate(islice(_plans(goal), 150)):
        yield plan, FIRST_POINT_STEPS if number == first else THOROUGH_STEPS // 4


class _Hunt:
    def __init__(self, goal: Goal, thorough: bool) -> None:
        self.goal, self.thorough = goal, thorough
        self.reached: set[tuple[Term, int]] = set()
        """The branches that some point has taken."""
        self.aimed: dict[Term, int] = {}

    def at(self, plan: _Plan) -> Sides | None:
        goal = self.goal
        point, indices = _placed(goal, plan)
        try:
            found = self._scan(point, indices, goal.bits * plan.precision)
        except Undefined:
            with suppress(*FAILURES):
                point, indices = _placed(goal, replace(plan, styles=("unit",)) if goal.random.random() < 0.7 else plan)
            point = into_domain(goal, point, indices) if self.thorough else point
            found = self._scan(point, indices, goal.bits)
        return found or (self._aim(point, indices, 6) if self.thorough and goal.points > 3 else None)

    def _scan(self, point: Point, first: Indices, bits: int) -> Sides | None:
        """Compare the sides at several indices. Raises `Undefined` if they are defined at none."""
        goal, identity = self.goal, self.goal.identity
        at = Evaluation(goal.network, point, bits, goal.budget)
        hints, tries = (goal.hints, 24) if self.thorough else ((), 3)
        trouble: Undefined | None = None
        defined = False
        for indices in some_indices(at.integers, identity.ranges, first, tries, hints, goal.random):
            try:
                if self._looks_false(at, indices) and (found := self._confirmed(point, indices, bits)):
                    return found
                defined = True
            except Undefined as error:
                trouble = error
            except (Unmet, Undecided):
                continue
        self.reached.update((each.site, each.sign) for each in at.comparisons)
        if trouble and not defined:
            raise trouble
        return None

    def _looks_false(self, at: Evaluation, indices: Indices) -> bool:
        """Whether the point deserves a closer look: the sides differ, or the balls are too wide to say."""
        identity = self.goal.identity
        if at.point.roots:
            return True
        try:
            if not all(holds(at, each) for each in instances(at.integers, identity.hypotheses, indices)):
                return False
            left, right = at(identity.left, indices), at(identity.right, indices)
        except Undecided:
            return True
        return not _negligible(at.difference(left, right), left, at.bits)

    def _confirmed(self, point: Point, indices: Indices, bits: int) -> Sides | None:
        goal = self.goal
        for each in precisions(bits, 16 * goal.bits):
            sides = goal.sides(point, indices, each)
            if sides.differ:
                goal.budget.left += THOROUGH_STEPS // 10  # the check for kinks should not fail for want of steps
                try:
                    return goal.off_kinks(sides)
                finally:
                    goal.budget.left -= THOROUGH_STEPS // 10
            if point.roots or _negligible(sides.gap, sides.left, goal.bits):
                break
        return None

    def _aim(self, point: Point, indices: Indices, depth: int) -> Sides | None:
        """Steer into branches that no point has taken, and from there into those that they open."""
        goal = self.goal
        at = trace(goal, point, indices)
        for number, each in enumerate(at.comparisons if depth else ()):
            untaken = (each.site, -each.sign or 1) not in self.reached
            if is_domain(each) or not untaken or self.aimed.get(each.site, 0) >= 3:
                continue
            self.aimed[each.site] = self.aimed.get(each.site, 0) + 1
            for moved in across(goal, at, indices, number):
                with suppress(*FAILURES):
                    moved = into_domain(goal, moved, indices)
                    if found := self._scan(moved, indices, goal.bits) or self._aim(moved, indices, depth - 1):
                        return found
        return None


def _negligible(gap: Scalar, side: Scalar, bits: int) -> bool:
    """Whether the gap is 0, or holds 0 and has lost less than half of its precision."""
    if type(gap) is fmpq:
        return not gap
    scale = arb(side).abs_lower()
    return bool(gap.contains(0) and gap.rad() * 2 ** (bits // 2) <= (scale if scale > 0 else 1))


# Witnesses


# Small points cost so little that many are tried before any is aimed into the domain.
_AT_RANDOM = (_Plan((2,), styles=("unit",)), *[_Plan((1,), styles=(s,)) for s in ("unit", "signed") * 8], _Plan((2, 3)))


def witness(network: Network, identity: Identity, always_defined: bool) -> Witness | Counterexample | NoWitness:
    """One point that shows that the claim is about something. If `always_defined`, the sides are not evaluated."""
    goal = Goal(network, identity, Budget(WITNESS_STEPS))
    troubles: list[Exception] = []
    for number, plan in enumerate(_witness_plans(goal)):
        try:
            point, indices = _placed(goal, plan)
            if always_defined:
                return _assumed(goal, point, indices)
            point = point if number < len(_AT_RANDOM) else into_domain(goal, point, indices)
            sides = goal.off_kinks(goal.sides(point, indices))
        except OutOfSteps as error:
            troubles.append(error)
            break
        except FAILURES as error:
            troubles.append(error)
            if number > len(_AT_RANDOM) + 5 and goal.budget.left < WITNESS_STEPS - THOROUGH_STEPS // 2:
                break
            continue
        if sides.differ:
            return _reported(goal, sides, WITNESS_STEPS - goal.budget.left)
        return Witness(sizes_from(network, sides.point.integers), index_names(identity.ranges, indices))
    return NoWitness(_reason(troubles))


def _witness_plans(goal: Goal) -> Iterator[_Plan]:
    yield from _AT_RANDOM
    yield from islice(_plans(goal), 40)


def _assumed(goal: Goal, point: Point, indices: Indices) -> Witness:
    bits = goal.bits if goal.assumes_values else LEAST_BITS
    met = meeting(goal.network, goal.hypotheses, point, indices, bits, goal.budget)
    return Witness(sizes_from(goal.network, met.point.integers), index_names(goal.identity.ranges, indices))


def _reason(troubles: Sequence[Exception]) -> str:
    """The trouble at the point that got furthest."""
    stages = (OnAKink, Undecided, Undefined, Unmet, OutOfSteps)
    trouble = next(each for stage in stages for each in troubles if isinstance(each, stage))
    if isinstance(trouble, OnAKink):
        return "every point that was tried is on a kink"
    if str(trouble) == ON_A_KINK:
        return f"{ON_A_KINK} at every point that was tried"
    if isinstance(trouble, Undefined):
        return f"a side is defined at no point that was tried: {trouble}"
    return str(trouble) if isinstance(trouble, Unmet) else f"no point that was tried could be evaluated: {trouble}"


def rounding(network: Network, identity: Identity, decimal: Decimal) -> Rounding:
    """Decide `identity.left ~ decimal`, finding values for what only the model's assumptions need."""
    goal = Goal(network, Identity((), (), ZERO, ZERO), Budget(WITNESS_STEPS))
    with suppress(OutOfSteps):
        for plan in _witness_plans(goal):
            with suppress(*FAILURES):
                point, _ = _placed(goal, plan)
                meeting(network, network.hypotheses, point, {}, goal.bits, goal.budget)
                return compare(network, identity, decimal, point)
    return compare(network, identity, decimal)


# Misfits


class _Lenient(Integers):
    """A size that is read outside its family is itself a misfit, and its value does not matter."""

    def absent(self, name: str, member: int | None) -> int:
        return 1


def misfit(network: Network, identity: Identity) -> Counterexample | None:
    """Sizes and indices that meet the assumptions, and at which one of the identity's doubts comes true."""
    goal = Goal(network, identity, Budget(MISFIT_STEPS))
    plans = [_Plan(range(2, 12)), _Plan(range(2, 12), (3,)), _Plan((3, 2, 1)), _Plan((1, 2, 3))]
    for plan in (*plans, *islice(_plans(goal), 24)):
        for doubt in identity.doubts:
            try:
                return _realised(goal, doubt, plan)
            except FAILURES:
                continue
            except OutOfSteps:
                return None
    return None


def _realised(goal: Goal, doubt: Doubt, plan: _Plan) -> Counterexample:
    network, identity = goal.network, goal.identity
    point = Point(supplier=Sampler(network, goal.random, plan.widths, plan.depths, plan.styles))
    ranges = doubt.ranges
    rows = [at_least_zero(row, doubt.cause) for row in doubt.rows]
    arrangement = Arrangement(network, point, {}, goal.random, goal.budget, _Lenient)
    integers = arrangement.settle(ranges, [*identity.hypotheses, *rows])
    indices = arrangement.indices
    if goal.assumes_values:
        fitting = tuple(each for each in identity.hypotheses if _fits(goal, each, point, indices))
        assumed = Goal(network, Identity(ranges, fitting, ZERO, ZERO), goal.budget)
        labelled = any(entry[0] in network.labels for entry in point.integers)
        start = replace(point, symmetry=assumed.symmetry if assumed.wide and not labelled else None)
        meeting(network, assumed.hypotheses, assumed.mended(start, indices), indices, assumed.bits, goal.budget)
    numbers = [f"{n} = {integers(n, indices)}" for n in dict.fromkeys(doubt.shown) if n.terms]
    return Counterexample(
        sizes_from(network, integers.read),
        index_names(ranges, indices),
        labels_from(integers, dict(integers.read)),
        misfit=doubt.cause + (f"; here {' and '.join(numbers)}" if numbers else ""),
        span=doubt.span,
    )


def _fits(goal: Goal, hypothesis: Hypothesis, point: Point, indices: Indices) -> bool:
    """A condition that reads outside a tensor is the misfit, and cannot be asked to hold."""
    at = Evaluation(goal.network, point, goal.bits, goal.budget)
    try:
        for instance in instances(at.integers, [hypothesis], indices):
            with suppress(Undecided):
                holds(at, instance)
    except Undefined as error:
        return not isinstance(error, OutOfRange)
    return True
