"""One layout for every picture: a graph with no cycle, in layers (after Sugiyama, Tagawa and Toda)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean

from bpproof.write.pictures.drawing import Point

Edge = tuple[Hashable, Hashable]
SWEEPS, MARGIN = 8, 0.5


@dataclass(frozen=True)
class Placement:
    size: Point
    centres: dict[Hashable, Point]
    bends: dict[Edge, list[Point]]
    """Where an edge passes the layers between its ends."""


def place(sizes: Mapping[Hashable, Point], edges: Sequence[Edge], gap: Point, downwards: bool = False) -> Placement:
    """`gap` is between layers, and between neighbours in a layer. The given order is kept unless edges would cross."""
    turn = -1 if downwards else 1
    extents = {vertex: size[::turn] for vertex, size in sizes.items()}
    depth = depths(sizes, edges)
    routes = {edge: [(edge, n) for n in range(depth[edge[0]] - 1, depth[edge[1]], -1)] for edge in edges}
    for bend in (bend for route in routes.values() for bend in route):
        depth[bend], extents[bend] = bend[1], (0, 0)
    layers = [[v for v in extents if depth[v] == n] for n in range(max(depth.values()), -1, -1)]
    links = [link for (start, end), route in routes.items() for link in pairwise([start, *route, end])]
    across = _across(layers, links, {vertex: extent[1] for vertex, extent in extents.items()}, gap[1])
    edge = min(across[v] - extents[v][1] / 2 for v in extents) - MARGIN
    lengths = [max(extents[v][0] for v in layer) for layer in layers]
    starts = list(accumulate((each + gap[0] for each in lengths), initial=MARGIN))

    def at(along: float, sideways: float) -> Point:
        return (sideways - edge, along) if downwards else (along, sideways - edge)

    def through(bend: tuple[Edge, int]) -> list[Point]:
        """Straight from one side of its layer to the other, so that it cuts no corner of a neighbour."""
        start, length = starts[len(layers) - 1 - bend[1]], lengths[-1 - bend[1]]
        return [at(start, across[bend]), at(start + length, across[bend])]

    centres = {v: at(starts[n] + lengths[n] / 2, across[v]) for n, layer in enumerate(layers) for v in layer}
    size = at(starts[-1] - gap[0] + MARGIN, max(across[v] + extents[v][1] / 2 for v in extents) + MARGIN)
    return Placement(
        size, centres, {e: [point for bend in route for point in through(bend)] for e, route in routes.items()}
    )


def depths(vertices: Iterable[Hashable], edges: Sequence[Edge]) -> dict[Hashable, int]:
    """Counted back from the end, so that an input stands just before its first use."""
    readers: dict[Hashable, list[Hashable]] = {vertex: [] for vertex in vertices}
    for start, end in edges:
        readers[start].append(end)
    depth: dict[Hashable, int] = {}
    for vertex in TopologicalSorter(readers).static_order():
        depth[vertex] = max((depth[reader] + 1 for reader in readers[vertex]), default=0)
    return depth


def _across(
    layers: list[list[Hashable]], links: Sequence[Edge], breadths: Mapping[Hashable, float], gap: float
) -> dict[Hashable, float]:
    """Each vertex moves towards the mean of its neighbours, in sweeps backwards and forwards."""
    before: dict[Hashable, list[Hashable]] = {vertex: [] for vertex in breadths}
    after: dict[Hashable, list[Hashable]] = {vertex: [] for vertex in breadths}
    for start, end in links:
        before[end].append(start)
        after[start].append(end)
    across: dict[Hashable, float] = {}
    for layer in layers:
        across |= zip(layer, _spread([0.0] * len(layer), [breadths[v] for v in layer], gap), strict=True)
    for sweep in range(SWEEPS + 1):
        neighbours = before if sweep % 2 else after
        for layer in layers if sweep % 2 else reversed(layers):
            wanted = {v: round(fmean(across[other] for other in neighbours[v] or [v]), 6) for v in layer}
            layer.sort(key=wanted.__getitem__)
            across |= zip(layer, _spread([wanted[v] for v in layer], [breadths[v] for v in layer], gap), strict=True)
    return across


def _spread(wanted: Sequence[float], breadths: Sequence[float], gap: float) -> list[float]:
    """The nearest places that keep the order and do not overlap, by pooling adjacent violators."""
    offsets = list(accumulate(((a + b) / 2 + gap for a, b in pairwise(breadths)), initial=0.0))
    pools: list[list[float]] = []
    for target, offset in zip(wanted, offsets, strict=True):
        pools.append([target - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return [start + offset for start, offset in zip((fmean(p) for p in pools for _ in p), offsets, strict=True)]
