"""The state of a layer object: which of its arrays are parameters, and which only remember a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bpproof.testing import trees


def _copy(layer: Any) -> Any:
    return trees.copied(layer, lambda path, array: array.copy())


def _lengths(layer: Any) -> dict[trees.Path, int]:
    return {path: len(part) for path, part in trees.walk(layer) if isinstance(part, list)}


def _turned_back(once: Any, twice: Any) -> Any:
    """The layer after one run, with its counters of steps as they were before it."""
    for path, owner in trees.walk(once):
        state = trees.children(owner)
        for key, count in list(state.items()):
            if type(count) is int and type(later := trees.at(twice, (*path, key))) is int and isinstance(state, dict):
                state[key] = 2 * count - later
    return once


def prepared(layer: Any, run: Callable[[Any], Any]) -> tuple[Any, set[trees.Path]]:
    """A copy that has its weights and an empty log, and the arrays in it that `run`, a forward pass, leaves alone.

    Some layers make their weights in their first run, and some append each input to a list for the backward pass.
    """
    used = _copy(layer)
    run(used)
    once, lengths = _copy(used), _lengths(used)
    before = trees.arrays(used)
    run(used)
    lasting = {
        path
        for path, array in before.items()
        if trees.at(used, path) is array and np.array_equal(array, trees.at(once, path), equal_nan=True)
    }
    logs = [path for path, length in _lengths(used).items() if length > lengths.get(path, length)]
    lasting = {path for path in lasting if not any(path[: len(log)] == log for log in logs)}
    result = _copy(layer) if lasting <= trees.arrays(layer).keys() else _turned_back(once, used)
    for log in logs:
        if isinstance(found := trees.at(result, log), list):
            found.clear()
    return result, lasting


class Spy:
    """Stands for an optimiser to which a layer hands `(parameter, gradient)` during its backward pass."""

    def __init__(self, optimiser: Any, seen: dict[int, Any]) -> None:
        self._optimiser, self._seen = optimiser, seen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimiser, name)

    def update(self, parameter: Any, gradient: Any) -> Any:
        self._seen[id(parameter)] = gradient.copy()
        return self._optimiser.update(parameter, gradient)
