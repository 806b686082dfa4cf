"""Finding and replacing the real arrays in nested lists, dicts and objects, and pairing them with their gradients."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bpproof.tracing.array import is_symbolic

Path = tuple[Any, ...]
_CODE = (ModuleType, FunctionType, MethodType, type)
_VALUES = ("params", "parameters", "weights", "data", "value", "val", "w", "W")
_GRADIENTS = ("grads", "gradients", "grad", "gradient", "dparams")


def is_array(value: Any) -> bool:
    return is_symbolic(value) or isinstance(value, (np.ndarray, np.generic))


def is_real(value: Any) -> bool:
    return isinstance(value, float) or (is_array(value) and value.dtype.kind in "fO")


def children(tree: Any) -> Mapping[Any, Any]:
    if is_array(tree) or isinstance(tree, _CODE):
        return {}
    if isinstance(tree, (list, tuple)):
        return dict(enumerate(tree))
    return tree if isinstance(tree, Mapping) else getattr(tree, "__dict__", {})


def walk(tree: Any, path: Path = (), seen: set[int] | None = None) -> Iterator[tuple[Path, Any]]:
    """Each part, once."""
    seen = set() if seen is None else seen
    if id(tree) not in seen:
        seen.add(id(tree))
        yield path, tree
        for key, child in list(children(tree).items()):
            yield from walk(child, (*path, key), seen)


def arrays(tree: Any) -> dict[Path, np.ndarray]:
    return {path: part for path, part in walk(tree) if isinstance(part, np.ndarray) and part.dtype.kind == "f"}


def at(tree: Any, path: Path) -> Any:
    """None if there is nothing there."""
    for key in path:
        tree = children(tree).get(key)
    return tree


def spelled(tree: Any, path: Path) -> str:
    return "".join(
        f"[{key!r}]" if isinstance(at(tree, path[:k]), (list, tuple, Mapping)) else f".{key}"
        for k, key in enumerate(path)
    )


def copied(tree: Any, replacement: Callable[[Path, np.ndarray], Any]) -> Any:
    """A deep copy with something else for each real array."""
    memo: dict[int, Any] = {id(part): part for _, part in walk(tree) if isinstance(part, ModuleType)}
    memo |= {id(array): replacement(path, array) for path, array in arrays(tree).items()}
    return copy.deepcopy(tree, memo)


def gradient_names(name: Any) -> list[str]:
    stem = str(name).lstrip("_")
    forms = ("d{}", "d_{}", "grad_{}", "grad{}", "{}_grad", "{}_gradient", "gradient_{}", "dLd{}", "g{}", "nabla_{}")
    stems = dict.fromkeys((stem, stem.lower(), stem[:1].upper() + stem[1:]))
    return [prefix + form.format(each) for each in stems for form in forms for prefix in ("", "_")]


def matching(gradients: Any, path: Path) -> Any:
    """The part of a tree of gradients that belongs to this part of the inputs."""
    for key in path:
        found = children(gradients)
        gradients = next((found[name] for name in (key, *gradient_names(key)) if name in found), None)
    return gradients


def beside(layer: Any, path: Path) -> Path | None:
    """Where a layer keeps a parameter's gradient: `dW` beside `W`, `grads["W"]` beside `params["W"]`, and so on."""
    for k in reversed(range(len(path))):
        key, rest = path[k], path[k + 1 :]
        names = [*gradient_names(key), *(_GRADIENTS if key in _VALUES else ())]
        options = [(name, *rest) for name in names] + [(name, key, *rest) for name in _GRADIENTS]
        options += [(*option[:-1], name) for option in options if option[1:] for name in gradient_names(option[-1])]
        for option in options:
            if is_real(at(layer, (*path[:k], *option))) and (*path[:k], *option) != path:
                return (*path[:k], *option)
    return None
