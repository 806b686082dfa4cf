"""Putting equations in an order in which they can be computed, with those that feed each other in one loop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import NamedTuple

import sympy as sp

from bpproof.model.network import Network
from bpproof.model.order import components
from bpproof.model.scope import Scope
from bpproof.model.statements import Loop
from bpproof.write.reading import name_and_member, reader_of


@dataclass(frozen=True)
class Assignment:
    left: sp.Expr
    right: sp.Expr
    loops: tuple[Loop, ...]
    indices: tuple[sp.Symbol, ...] = ()

    @property
    def members(self) -> Loop | None:
        """The loop whose turn `l` computes member `l`."""
        return next((loop for loop in self.loops if loop.variable == name_and_member(self.left)[1]), None)


class Stage(NamedTuple):
    """The assignments of one loop, in their order within a turn, or one assignment that needs no loop."""

    numbers: list[int]
    recurrent: bool
    direction: int
    """1 if members are computed upwards, -1 if downwards, and 0 if that is not known."""


def stages(network: Network, assignments: Sequence[Assignment]) -> Iterator[Stage]:
    """The given order is kept as far as it can be."""
    setters: dict[str, list[int]] = {}
    for number, assignment in enumerate(assignments):
        setters.setdefault(name_and_member(assignment.left)[0], []).append(number)
    needs = {n: list(_needs(network, each, assignments, setters)) for n, each in enumerate(assignments)}
    for group in in_order({number: [other for other, _ in each] for number, each in needs.items()}):
        inner = {n: [(other, offset) for other, offset in needs[n] if other in group] for n in group}
        offsets = {offset for each in inner.values() for _, offset in each}
        signs = {None if offset is None else (offset < 0) - (offset > 0) for offset in offsets} - {0}
        turn = list(in_order({n: [other for other, offset in each if offset == 0] for n, each in inner.items()}))
        known = len(signs) == 1 and len(turn) == len(group)
        yield Stage([n for each in turn for n in each], bool(offsets), (signs.pop() or 0) if known else 0)


def _needs(
    network: Network, assignment: Assignment, assignments: Sequence[Assignment], setters: Mapping[str, list[int]]
) -> Iterator[tuple[int, int | None]]:
    """The assignments that it may read, each with how many members further on, if that is a constant."""
    reader = reader_of(network, [assignment.right], assignment.loops, assignment.indices)
    own = name_and_member(assignment.left)[1]
    for read in reader.reads:
        for number in setters.get(read.name, ()):
            other = assignments[number]
            member = name_and_member(other.left)[1]
            if read.member is None or member is None:
                yield number, None
                continue
            ends = other.members[1:] if other.members else () if other.loops else (member, member)
            bounds = [reader.linear(end, Scope()) for end in ends]
            if not bounds or not reader.facts(read.scope).excludes((read.member - bounds[0], bounds[1] - read.member)):
                gap = None if own is None else read.member - reader.linear(own, Scope())
                yield number, None if gap is None or gap.terms else gap.constant


def in_order(graph: Mapping[int, list[int]]) -> Iterator[list[int]]:
    """The strongly connected components, each after those that it needs, and otherwise lowest first."""
    groups = {min(group): sorted(group) for group in components(graph)}
    leader = {number: first for first, group in groups.items() for number in group}
    sorter = TopologicalSorter({f: {leader[o] for n in group for o in graph[n]} - {f} for f, group in groups.items()})
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for first in sorter.get_ready():
            heappush(ready, first)
        sorter.done(first := heappop(ready))
        yield groups[first]
