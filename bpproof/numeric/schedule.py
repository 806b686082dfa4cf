"""In which order the clauses of a network are computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf

from bpproof.model.network import Network
from bpproof.model.order import Part, components


@dataclass(frozen=True)
class Sweep:
    """A counter runs up (`direction` 1) or down (-1). At count `c`, each part in turn computes member `c + lead`."""

    direction: int
    leads: dict[Part, int]


def needed(network: Network, names: Iterable[str]) -> list[list[Part]]:
    """The clauses that the names are computed from, earliest first. Those of one recurrence are together."""
    edges = network.order.edges
    graph: dict[Part, list[Part]] = {}
    pending = [Part(name, number) for name in names for number in range(len(network.clauses[name]))]
    for part in pending:
        if part not in graph:
            graph[part] = [edge.source for edge in edges[part]]
            pending += graph[part]
    return components({part: graph[part] for part in edges if part in graph})


def sweep(network: Network, parts: list[Part]) -> Sweep:
    """The model has checked that a recurrence runs one way."""
    return next(_sweeps(network, parts))


def _sweeps(network: Network, parts: list[Part]) -> Iterator[Sweep]:
    inner = [(part, edge) for part in parts for edge in network.order.edges[part] if edge.source in parts]
    for direction in (1, -1):
        # A part that reads `ahead` members further on must start that many counts later than its source.
        steps = [(part, edge.source, edge.most if direction > 0 else -edge.least) for part, edge in inner]
        delay = dict.fromkeys(parts, 0.0)
        for _ in parts:
            for part, source, ahead in steps:
                delay[part] = max(delay[part], delay[source] + ahead)
        slack = [(part, source, delay[part] - delay[source] - ahead) for part, source, ahead in steps]
        if inf in delay.values() or any(gap < 0 or (gap == 0 and part == source) for part, source, gap in slack):
            continue
        order = components({part: [s for reader, s, gap in slack if reader == part and gap == 0] for part in parts})
        if len(order) == len(parts):
            yield Sweep(direction, {part: -direction * int(delay[part]) for (part,) in order})
