"""From the keywords of a call to the arguments of a Program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any
from unicodedata import normalize

import numpy

from bpproof.model.integers import Unknown, integer
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.numeric import sizes
from bpproof.numeric.program import Program
from bpproof.numeric.shortcut import Shortcut
from bpproof.numeric.sizes import Layout, given_clauses


class KeywordError(InputError, TypeError):
    """A keyword is missing or unknown. Python's own functions raise TypeError for that."""


@dataclass
class Prepared:
    """What depends only on the keywords and the shapes, and so is worked out once for them."""

    layout: Layout
    sizes: dict[str, Any]
    families: tuple[tuple[str, list[int]], ...]
    labels: tuple[tuple[str, int, int], ...]
    function: Callable[..., Any] | None = None
    shortcuts: dict[frozenset[str], Shortcut | None] = field(default_factory=dict)
    """For the caller to keep the quickest form of the program at these shapes, and the quickest way to call it."""


def defaults(network: Network) -> dict[str, Any]:
    """The values that the model gives."""
    found = {}
    for name in network.clauses:
        if (clauses := given_clauses(network, name)) and all(clause.value is not None for clause in clauses):
            clauses.sort(key=lambda c: (bool(c.members.low.terms), c.members.low.constant) if c.members else ())
            values = [floats(name, clause.value) for clause in clauses]
            found[name] = values if network.is_family(name) else values[0]
    return found


def layout_of(network: Network, given: Mapping[str, Any]) -> Layout:
    """What some of the keywords show of the sizes."""
    return sizes.layout(
        network, {name: read(name, given[name])[1] for name, read in _readers(network).items() if name in given}
    )


def _readers(network: Network) -> dict[str, Callable[[str, Any], tuple[Any, Any]]]:
    inputs = [name for name in network.clauses if given_clauses(network, name)]
    return {
        **{name: _family if network.is_family(name) else _tensor for name in inputs},
        **dict.fromkeys(network.labels, _labels),
        **{name: _size if size.members is None else _sizes for name, size in network.sizes.items()},
    }


class Arguments:
    def __init__(self, network: Network, program: Program, also_needed: Iterable[str] = ()) -> None:
        self._network, self._program = network, program
        self._readers: dict[str, Callable[[str, Any], tuple[Any, Any]]] = {
            **_readers(network),
            **{name: self._functions for name, function in network.functions.items() if function.body is None},
        }
        self.defaults = defaults(network)
        self._needed = [name for name in dict.fromkeys((*program.arguments, *also_needed)) if name not in network.sizes]
        self._needed.sort(key=list(self._readers).index)
        self._prepared = lru_cache(maxsize=256)(self._prepare)

    def __call__(self, given: dict[str, Any]) -> tuple[list[Any], Prepared]:
        values, shapes = {}, []
        for name, value in (self.defaults | {self._meant(keyword): x for keyword, x in given.items()}).items():
            values[name], shape = self._readers[name](name, value)
            shapes.append(shape)
        prepared = self._prepared(*values, *shapes)
        for name, members in prepared.families:
            values[name] = dict(zip(members, values[name], strict=False))
        for name, low, high in prepared.labels:
            _check_labels(name, values[name], low, high)
        values.update(prepared.sizes)
        return [values[name] for name in self._program.arguments], prepared

    def _meant(self, keyword: str) -> str:
        """Python rewrites some letters in a keyword, such as ϕ and µ."""
        if keyword in self._readers:
            return keyword
        for name in self._readers:
            if keyword == normalize("NFKC", name):
                return name
        if keyword in self._network.clauses:
            raise KeywordError(f"`{keyword}` is defined by the model, and cannot be given", help="make it an `input`")
        close = get_close_matches(keyword, self._readers, n=1)
        help = f"did you mean `{close[0]}`?" if close else f"the keywords are {', '.join(self._readers)}"
        raise KeywordError(f"unknown keyword `{keyword}`", help=help)

    def _prepare(self, *key: Any) -> Prepared:
        network, shapes = self._network, dict(zip(key[: len(key) // 2], key[len(key) // 2 :], strict=True))
        if missing := [name for name in self._needed if name not in shapes]:
            hints = [self._how_to_pass(name) for name in missing if name in network.functions]
            cause = f"no value for {', '.join(f'`{name}`' for name in missing)}"
            raise KeywordError(cause, help="; ".join(hints) or f"pass it by keyword: `{missing[0]}=...`")
        # In the model's order, so that a misfit is reported alike whatever the order of the keywords.
        layout = sizes.layout(network, {name: shapes[name] for name in self._readers if shapes.get(name) is not None})
        families = {name: members for name, members in layout.members.items() if name not in network.sizes}
        labels = [
            (n, layout.number(y.low), layout.number(y.high)) for n, y in network.labels.items() if n in self._needed
        ]
        known = {name: self._size(name, layout) for name in self._program.arguments if name in network.sizes}
        return Prepared(layout, known, tuple(families.items()), tuple(labels))

    def _size(self, name: str, layout: Layout) -> Any:
        members = self._network.sizes[name].members
        return layout.number(self._network.sizes[name].value) if members is None else _Members(name, layout)

    def _how_to_pass(self, name: str) -> str:
        declared, order = self._network.functions[name], self._program.slopes[name]
        parts = ["f", "its_gradient"] if declared.functional else ["f" + "_prime" * n for n in range(order + 1)]
        one = f"({', '.join(parts)})" if order else "f"
        example = one if declared.member is None else f"[{one}, ...]"
        return f"`{name}` is an arbitrary function: pass NumPy callables, `{name}={example}`, or give it a formula"

    def _functions(self, name: str, given: Any) -> tuple[Any, Any]:
        if name not in self._program.slopes:
            return given, None
        declared = self._network.functions[name]
        items = [given] if declared.member is None else _items(name, given)
        chains = [item if isinstance(item, (tuple, list)) else (item,) for item in items]
        if any(len(chain) <= self._program.slopes[name] or not all(map(callable, chain)) for chain in chains):
            raise InputError(f"`{name}` lacks a function or a derivative that is needed", help=self._how_to_pass(name))
        wrappers = [_functional, _gradient] if declared.functional else [_entrywise] * max(map(len, chains), default=0)
        checked = [[partial(wrap, name, f) for wrap, f in zip(wrappers, chain, strict=False)] for chain in chains]
        return (checked[0], None) if declared.member is None else (checked, ((),) * len(checked))


@dataclass(frozen=True)
class _Members:
    """A family of sizes. A member that no array shows is an error only if it is asked for."""

    name: str
    layout: Layout
    known: dict[int, int] = field(default_factory=dict)

    def __getitem__(self, member: int) -> int:
        if member not in self.known:
            self.known[member] = self.layout.number(Unknown("size", self.name, (integer(member),)).linear)
        return self.known[member]


# Each reader returns the value, and what the sizes are read from.


def floats(name: str, value: Any) -> Any:
    try:
        found = numpy.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"`{name}` cannot be read as an array: {error}") from None
    if found.dtype.kind not in "biuf" and not all(isinstance(entry, Real) for entry in found.flat):
        odd = next(entry for entry in found.ravel().tolist() if not isinstance(entry, Real))
        raise InputError(f"`{name}` must hold real numbers, and holds {odd!r}")
    return found.astype(float, copy=False)[()]


def _tensor(name: str, value: Any) -> tuple[Any, sizes.Shape]:
    found = floats(name, value)
    return found, found.shape


def _items(name: str, value: Any) -> Sequence[Any]:
    if isinstance(value, (list, tuple)) or (isinstance(value, numpy.ndarray) and value.ndim):
        return value  # type: ignore[return-value]
    raise InputError(f"`{name}` is a family", help=f"pass a list with one item for each member: `{name}=[...]`")


def _family(name: str, value: Any) -> tuple[list[Any], tuple[sizes.Shape, ...]]:
    members = [floats(name, item) for item in _items(name, value)]
    return members, tuple(member.shape for member in members)


def _labels(name: str, value: Any) -> tuple[Any, sizes.Shape]:
    found = floats(name, value)
    if not (numpy.isfinite(found) & (found == numpy.floor(found))).all():
        raise InputError(f"`{name}` holds indices, which must be whole numbers")
    return numpy.clip(found, -(2.0**62), 2.0**62).astype(int), found.shape


def _check_labels(name: str, labels: Any, low: int, high: int) -> None:
    for label in (labels.min(), labels.max()) if labels.size else ():
        if not low <= label <= high:
            help = f"labels count from 1: pass `{name} + 1`" if (label, low) == (0, 1) else None
            raise InputError(f"`{name}` holds {label}, but its entries must lie in {low}..{high}", help=help)


def _size(name: str, value: Any) -> tuple[int, int]:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"the size `{name}` must be a whole number from 1 up, not {value!r}")
    return int(value), int(value)


def _sizes(name: str, value: Any) -> tuple[Any, tuple[int, ...]]:
    return value, tuple(_size(name, item)[0] for item in _items(name, value))


# The user's own functions get copies and give copies, since they may work in place.


def _fitted(what: str, result: Any, shape: sizes.Shape) -> Any:
    found = floats(what, result)
    if found.shape not in (shape, ()):
        raise InputError(f"`{what}` returned shape {found.shape}, where {shape} is needed")
    return numpy.full(shape, found)[()]


def _entrywise(name: str, f: Callable[..., Any], t: Any) -> Any:
    return _fitted(name, f(numpy.array(t)), numpy.shape(t))


def _functional(name: str, f: Callable[..., Any], *tensors: Any) -> Any:
    return _fitted(name, f(*map(numpy.array, tensors)), ())


def _gradient(name: str, f: Callable[..., Any], place: int, *tensors: Any) -> Any:
    """`f` returns the gradient in the first argument, or a tuple with one for each argument."""
    found = f(*map(numpy.array, tensors))
    gradients = found if isinstance(found, tuple) else (found,)
    if place >= len(gradients):
        help = "return a tuple with one gradient for each argument"
        raise InputError(f"the gradient of `{name}` in its argument number {place + 1} is needed", help=help)
    return _fitted(f"the gradient of {name}", gradients[place], numpy.shape(tensors[place]))
