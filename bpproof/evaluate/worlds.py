"""The values of names, worked out when they are read and then remembered.

`d(u, v)` is the slope of `u` in a *world* where a small amount has been added to `v`. Worlds nest as derivatives do.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from flint import ctx

from bpproof.evaluate import numbers
from bpproof.evaluate.numbers import ONE, ZERO, Dual, Real, add, primal
from bpproof.evaluate.point import Budget, Entry, Indices, Integers, Point, spelled
from bpproof.evaluate.symmetry import clipped
from bpproof.model import terms
from bpproof.model.integers import Unknown
from bpproof.model.network import Clause, Network
from bpproof.model.terms import Term

OUTSIDE = 0
"""The tag of a change to the point itself, which no `stop` holds back. All other tags are larger."""
ONE_SIDED = 1
"""The mark of a result that took a branch because of the side from which a tie was left."""

_DEEPEST = 100
_MARKS = 4096
_FREE: WeakKeyDictionary[Term, list[Unknown]] = WeakKeyDictionary()


class World:
    """The parent world with a small amount added to `variable`. The first world has neither."""

    def __init__(self, parent: World | None, variable: Entry | None, total: bool, tag: int) -> None:
        self.parent, self.variable, self.total, self.tag = parent, variable, total, tag
        self.depth: int = parent.depth + 1 if parent else 0
        self.held: tuple[int, ...] = (*parent.held, *variable[2]) if parent and variable else ()
        """The indices of the variables."""
        self.known: dict[Hashable, tuple[Any, int]] = {}
        """Each result with the marks of all that it read."""
        self.children: dict[Hashable, World] = {}

    def added_to(self, entry: Entry) -> Real:
        """The small amounts on this entry, which stay on it when it is recomputed."""
        if self.parent is None:
            return ZERO
        earlier = self.parent.added_to(entry)
        return Dual(self.tag, earlier, ONE) if entry == self.variable else earlier


class Frame(NamedTuple):
    world: World
    indices: Indices
    arguments: dict[Term, Real]
    primes: int
    """How many derivatives of functions are open, besides those of the world."""


class _TooDeep(Exception):
    """Work out this entry first, from the top of the stack."""


class Worlds(ABC):
    def __init__(self, network: Network, point: Point, bits: int, budget: Budget) -> None:
        self.network, self.point, self.bits, self.budget = network, point, bits, budget
        self.integers = Integers(network, point, budget)
        self.inputs: dict[Entry, Real] = {}
        self._base = World(None, None, True, OUTSIDE)
        self._clauses: dict[tuple[str, int | None], tuple[Clause, list[int]]] = {}
        self._marks: dict[Hashable, int] = {}
        self._read = 0
        """The marks, one bit each, of all that the result in hand has read so far."""
        self._depth = 0
        budget.spend(10)

    @abstractmethod
    def _value(self, term: Term, frame: Frame) -> Real: ...

    def __call__(self, term: Term, indices: Indices) -> Real:
        """A number that encloses the term's value. Raises `NoValue`."""
        pending = [partial(self._value, term, Frame(self._base, indices, {}, 0))]
        with ctx.workprec(self.bits):
            while pending:
                self._read = self._depth = 0
                try:
                    result = pending[-1]()
                    pending.pop()
                except _TooDeep as needed:
                    pending.append(partial(self._entry, *needed.args))
                except RecursionError:
                    raise numbers.OutOfSteps("a formula is nested too deeply") from None
        numbers.finite(primal(result))
        return result

    def _ref(self, term: terms.Ref, frame: Frame) -> Real:
        return self._entry(frame.world, self._locate(term, frame.indices))

    def _locate(self, term: terms.Ref, indices: Indices) -> Entry:
        whole = self.integers
        member = None if term.member is None else whole(term.member, indices)
        return term.name, member, tuple([whole(index, indices) for index in term.indices])

    def clause(self, entry: Entry) -> tuple[Clause, list[int]]:
        """The clause that gives the entry its meaning, and its shape. Raises if there is no such entry."""
        name, member, _ = entry
        if (name, member) not in self._clauses:
            for clause in self.network.clauses[name]:
                if clause.members is None or member in self.integers.span(clause.members, {}):
                    at = {clause.members.index: member} if clause.members else {}
                    self._clauses[name, member] = clause, [self.integers(axis.high, at) for axis in clause.axes]
                    break
            else:
                raise numbers.OutOfRange(f"there is no `{spelled(name, member)}`")
        found = self._clauses[name, member]
        self.integers.check_inside(entry, found[1])
        return found

    def _mark(self, entry: Entry) -> int:
        """A bit for the entry's row. Rows may share one, which costs only work that could have been skipped."""
        row = entry[0], entry[1], () if self.point.symmetry else entry[2][:1]  # there, one row is read for many
        return 2 << self._marks.setdefault(row, len(self._marks) % _MARKS)

    def _entry(self, world: World, entry: Entry) -> Real:
        known = world.known.get(entry)
        if known is None:
            if self._depth > _DEEPEST:
                raise _TooDeep(world, entry)
            outer, self._read = self._read, 0
            self._depth += 1
            known = world.known[entry] = self._new_entry(world, entry), self._read
            self._depth -= 1
            self._read = outer
        self._read |= known[1]
        return known[0]

    def _new_entry(self, world: World, entry: Entry) -> Real:
        if world.parent is None or world.variable is None:
            self._read = self._mark(entry)
            clause = self.clause(entry)[0]
            return self._given(clause, entry) if clause.body is None else self._defined(world, entry)
        before = self._entry(world.parent, entry)
        if entry == world.variable:
            return Dual(world.tag, before, ONE)
        # What did not read the variable cannot change with it.
        if world.total and self._read & self._mark(world.variable) and self.clause(entry)[0].body is not None:
            return add(self._defined(world, entry), world.added_to(entry))
        return before

    def _defined(self, world: World, entry: Entry) -> Real:
        clause = self.clause(entry)[0]
        if clause.body is None:
            return self._entry(world, entry)
        indices = {axis.index: index for axis, index in zip(clause.axes, entry[2], strict=True)}
        if clause.members:
            indices[clause.members.index] = entry[1]
        return self._value(clause.body, Frame(world, indices, {}, 0))

    def _given(self, clause: Clause, entry: Entry) -> Real:
        value: Any = clause.value
        if value is None:
            return self._free((entry[0], entry[1], clipped(entry[2])) if self.point.symmetry else entry)
        for index in entry[2]:
            value = value[index - 1]
        return numbers.rational(value)

    def _free(self, entry: Entry) -> Real:
        values = self.point.values
        if entry not in values:
            values[entry] = self.integers.supplier(entry).value(entry)
        self.inputs[entry] = values[entry]
        return values[entry]

    def _remembered(self, work: Callable[[Any, Frame], Any], term: Term, frame: Frame) -> Any:
        if frame.arguments:
            return work(term, frame)
        if term not in _FREE:
            _FREE[term] = terms.free_indices(term)
        key = work, term, *[frame.indices[index] for index in _FREE[term]]
        known = frame.world.known.get(key)
        if known is None:
            outer, self._read = self._read, 0
            known = frame.world.known[key] = work(term, frame), self._read
            self._read = outer
        self._read |= known[1]
        return known[0]
