"""The params before the first step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from bpproof.model.integers import integer
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.numeric.arguments import floats
from bpproof.numeric.sizes import Layout, given_clauses
from bpproof.training.columns import listing


def chosen_start(network: Network, start: Mapping[str, Any], params: Sequence[str]) -> dict[str, Any]:
    if set(start) != set(params):
        cause = f"the start has {listing(start) or 'nothing'}, but the params to train are {listing(params)}"
        raise InputError(cause, help="start from params that were saved for this model")
    return {
        name: [floats(name, x) for x in start[name]]
        if network.is_family(name) and numpy.iterable(start[name])
        else floats(name, start[name])
        for name in params
    }


def drawn(network: Network, name: str, layout: Layout, rng: numpy.random.Generator) -> Any:
    clauses = given_clauses(network, name)
    shapes = {m: c.shape(integer(m)) for c in clauses if c.members for m in layout.run(c.members)}
    if not network.is_family(name):
        return _normal([*map(layout.number, clauses[0].shape(None))], rng)
    return [_normal([*map(layout.number, shapes[member])], rng) for member in sorted(shapes)]


def _normal(shape: Sequence[int], rng: numpy.random.Generator) -> Any:
    """Glorot's scale, which does not ask which axis is the input's. Vectors are not 0: that is often a saddle."""
    spread = math.sqrt(2 / (sum(shape[:2]) * math.prod(shape[2:]))) if shape[1:] else 0.1
    return rng.normal(0, spread, shape)[()]
