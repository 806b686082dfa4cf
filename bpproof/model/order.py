"""Which quantity is computed from which, and the check that no quantity is computed from itself."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple, TypeVar

V = TypeVar("V", bound=Hashable)


class Part(NamedTuple):
    """Clause number `number` of a name."""

    name: str
    number: int


class Edge(NamedTuple):
    """Member `m` of a clause reads members of `source` that lie between `m + least` and `m + most`."""

    source: Part
    least: float = -inf
    most: float = inf


def components(graph: Mapping[V, Iterable[V]]) -> list[list[V]]:
    """Strongly connected components, each after all that it points to (Kosaraju's method, without recursion)."""
    reverse: dict[V, list[V]] = {node: [] for node in graph}
    for node, targets in graph.items():
        for target in targets:
            reverse[target].append(node)
    seen: set[V] = set()
    finished = [node for root in reversed(list(graph)) for node in _postorder(reverse, root, seen)]
    seen.clear()
    return [part for root in reversed(finished) if (part := list(_postorder(graph, root, seen)))]


def _postorder(graph: Mapping[V, Iterable[V]], root: V, seen: set[V]) -> Iterator[V]:
    stack = [] if root in seen else [(root, iter(graph[root]))]
    seen.add(root)
    while stack:
        node, targets = stack[-1]
        for target in targets:
            if target not in seen:
                seen.add(target)
                stack.append((target, iter(graph[target])))
                break
        else:
            yield stack.pop()[0]


class Order:
    def __init__(self, edges: Mapping[Part, Sequence[Edge]] | None = None) -> None:
        self.edges = edges or {}
        self.reads: dict[str, dict[str, None]] = {}
        self.readers: dict[str, dict[Part, None]] = {part.name: {} for part in self.edges}
        self._parts: dict[str, list[Part]] = {}
        for part, sources in self.edges.items():
            self._parts.setdefault(part.name, []).append(part)
            self.reads.setdefault(part.name, {}).update({edge.source.name: None for edge in sources})
            for edge in sources:
                self.readers[edge.source.name][part] = None
        self._sources: dict[str, frozenset[str]] = {}
        self._downstream: dict[str, frozenset[str]] = {}
        self._offsets: dict[tuple[str, int], dict[str, float]] = {}

    @cached_property
    def _loops(self) -> list[list[Part]]:
        return components({part: [edge.source for edge in edges] for part, edges in self.edges.items()})

    def cycle(self) -> list[Part] | None:
        """Clauses that may be defined from themselves: going round them does not always move to lower members,
        nor always to higher ones."""
        return next((loop for loop in self._loops if self._direction(loop) is None), None)

    def _direction(self, loop: list[Part]) -> int | None:
        """1 if every cycle leads to lower members, -1 if to higher ones, and 0 if there is no cycle."""
        inner = [(part, edge) for part in loop for edge in self.edges[part] if edge.source in loop]
        if not inner:
            return 0
        for sign in (1, -1):
            # Lengthen each edge a little: a cycle of length 0 then shows as a positive one.
            steps = [(part, edge.source, _gain(edge, sign) + 1 / (len(loop) + 1)) for part, edge in inner]
            if inf not in _longest(dict.fromkeys(loop, 0.0), steps, len(loop)).values():
                return sign
        return None

    @cached_property
    def stages(self) -> list[list[str]]:
        """Names in an order of computation. Those in one stage are a recurrence, listed in its order at one member."""
        return [self._within_member(names) for names in components(self.reads)]

    def _within_member(self, names: list[str]) -> list[str]:
        level = {
            name: [
                edge.source.name
                for part in self._parts[name]
                for edge in self.edges[part]
                if edge.source.name in names and edge.least <= 0 <= edge.most
            ]
            for name in names
        }
        return [name for group in components(level) for name in group]

    @cached_property
    def position(self) -> dict[str, tuple[int, int]]:
        """For each name, its stage and its place in that stage."""
        return {name: (i, j) for i, stage in enumerate(self.stages) for j, name in enumerate(stage)}

    @cached_property
    def direction(self) -> dict[str, int]:
        """1 for a name in a recurrence that runs upwards, -1 if downwards, else 0."""
        found = {part.name: sign for loop in self._loops if (sign := self._direction(loop)) for part in loop}
        for stage in self.stages:  # members that are written out one by one make no cycle, yet run one way
            inner = [
                e for name in stage for part in self._parts[name] for e in self.edges[part] if e.source.name in stage
            ]
            for sign in (1, -1):
                if inner and found.keys().isdisjoint(stage) and all(_gain(edge, sign) <= 0 for edge in inner):
                    found |= dict.fromkeys(stage, sign)
        return {name: found.get(name, 0) for name in self.reads}

    def upstream(self, names: Iterable[str]) -> list[str]:
        """The names and all that they are computed from, earliest first."""
        seen: set[str] = set()
        found = [name for root in names for name in _postorder(self.reads, root, seen)]
        return sorted(found, key=self.position.__getitem__)

    def sources(self, name: str) -> frozenset[str]:
        """The names that this one is computed from. It is among them only if it is in a recurrence."""
        if name not in self._sources:
            self._sources[name] = frozenset(self.upstream(self.reads[name]))
        return self._sources[name]

    def between(self, source: str, target: str) -> list[str]:
        """The names that carry a change in `source` to `target`, and `target` itself if it is reached."""
        return sorted(self.downstream(source) & (self.sources(target) | {target}), key=self.position.__getitem__)

    def downstream(self, name: str) -> frozenset[str]:
        """The names that are computed from this one. It is among them only if it is in a recurrence."""
        if name not in self._downstream:
            reached, pending = set[str](), [name]
            while pending:
                new = {part.name for part in self.readers[pending.pop()]} - reached
                reached |= new
                pending += new
            self._downstream[name] = frozenset(reached)
        return self._downstream[name]

    def offsets(self, name: str, source: str) -> tuple[float, float]:
        """Bounds on `k - m`, if member `m` of `name` is computed from member `k` of `source`."""
        return -self._furthest(name, -1).get(source, inf), self._furthest(name, 1).get(source, inf)

    def _furthest(self, name: str, sign: int) -> dict[str, float]:
        if (name, sign) not in self._offsets:
            parts = [part for source in reversed(self.upstream([name])) for part in self._parts[source]]
            steps = [(part, edge.source, _gain(edge, sign)) for part in parts for edge in self.edges[part]]
            lengths = _longest(dict.fromkeys(self._parts[name], 0.0), steps, len(parts))
            furthest = self._offsets[name, sign] = {}
            for part, source, gain in steps:  # a last step, so that the empty path does not count
                if part in lengths:
                    furthest[source.name] = max(furthest.get(source.name, -inf), lengths[part] + gain)
        return self._offsets[name, sign]


def _gain(edge: Edge, sign: int) -> float:
    return edge.most if sign > 0 else -edge.least


def _longest(lengths: dict[Part, float], steps: list[tuple[Part, Part, float]], size: int) -> dict[Part, float]:
    """Longest paths by Bellman and Ford's method. What still grows after `size` rounds is unbounded."""
    for round in range(2 * size + 2):
        grown = False
        for start, end, gain in steps:
            if start in lengths and lengths[start] + gain > lengths.get(end, -inf):
                lengths[end], grown = lengths[start] + gain if round <= size else inf, True
        if not grown:
            break
    return lengths
