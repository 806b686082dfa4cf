"""The stand-in for a NumPy array. It is no subclass of ndarray, so NumPy cannot read numbers out of it unnoticed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bpproof.tracing import operations as op
from bpproof.tracing.graph import Look, Node, Shape, Untraceable

MOST_OBJECTS = 4096
RULES: dict[str, Callable[..., Any]] = {}
"""What NumPy's functions do to stand-ins, by name. `numpy_rules.py` fills it."""
_METHODS = {
    "sum", "mean", "var", "std", "prod", "max", "min", "argmax", "argmin", "cumsum", "cumprod", "dot", "clip",
    "ravel", "squeeze", "swapaxes", "repeat", "take", "diagonal", "trace", "any", "all", "nonzero", "argsort", "round",
}  # fmt: skip


class Store:
    """The memory behind an array and its views: for each cell, an entry of some node."""

    def __init__(self, node: Node) -> None:
        self.sources, self.shape = [node], node.shape
        self.cells: np.ndarray | None = None
        """Two rows: the number of the source, and of its entry. None while the store is one whole node."""

    def read(self, at: np.ndarray | None) -> Node:
        if self.cells is None:
            return self.sources[0] if at is None else op.gather(self.sources, at)
        which, entry = self.cells[:, op.positions(self.shape) if at is None else at]
        used = np.unique(which)
        sources = [self.sources[k] for k in used]
        return op.gather(sources, op.starts(sources)[np.searchsorted(used, which)] + entry)

    def write(self, at: np.ndarray | None, value: Node) -> None:
        if at is None:
            self.sources, self.cells = [op.broadcast(value, self.shape)], None
            return
        if self.cells is None:
            self.cells = np.stack([np.zeros(prod(self.shape), int), np.arange(prod(self.shape))])
        entries = np.empty(np.shape(at), int)
        entries[...] = op.positions(value.shape)
        self.cells[0, at], self.cells[1, at] = len(self.sources), entries
        self.sources.append(value)


class Symbolic(NDArrayOperatorsMixin):
    """What stand-ins have in common: NumPy's functions and operators on them go to the rules."""

    look: Look
    dtype: np.dtype
    shape: Shape

    def concrete(self) -> np.ndarray:
        """Its numbers at the point being traced."""
        raise NotImplementedError

    def moved(self, move: Callable[[np.ndarray], Any]) -> Any:
        """`move` picks, repeats or reorders entries. It gives a view just if it would on an array."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return RULES["ufunc"](ufunc, method, *args, **options)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        return RULES["function"](function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS or isinstance(vars(np).get(name), np.ufunc):
            return partial(getattr(np, name), self)  # NumPy calls `entry.exp()` on the entries of an array of objects
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise Untraceable(f"it uses an array's `.{name}`")
        raise AttributeError(name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For the user's `isinstance`. Compiled code is not deceived."""
        return np.ndarray if self.shape else self.dtype.type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> Any:
        return self.moved(lambda at: at.transpose(*axes))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.moved(lambda at: at.reshape(*shape, **options))

    def flatten(self, order: Any = "C") -> Any:
        return self.moved(lambda at: at.flatten(order))

    def copy(self, order: Any = "C") -> Any:
        return self.moved(np.copy)

    def item(self, *index: Any) -> Any:
        return self.moved(lambda at: at.item(*index))

    def tolist(self) -> Any:
        return [each.tolist() for each in self] if self.shape else self

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __getitem__(self, key: Any) -> Any:
        return self.moved(lambda at: at[key])

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __index__(self) -> int:
        return self.concrete().__index__()

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "<traced array>"


class Traced(Symbolic):
    """An array of reals. A mask has the dtype bool, and holds 0 and 1."""

    def __init__(self, node: Node, dtype: Any, look: Look) -> None:
        self.store, self.dtype, self.look = Store(node), np.dtype(dtype), look
        self.at: np.ndarray | None = None
        """The cells of the store that it shows, if it is a view."""

    @property
    def node(self) -> Node:
        return self.store.read(self.at)

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.store.shape if self.at is None else self.at.shape

    @property
    def places(self) -> np.ndarray:
        return op.positions(self.store.shape) if self.at is None else self.at

    @property
    def flat(self) -> Traced:
        return self.viewed(self.places.ravel())

    @property
    def strides(self) -> Shape:
        return tuple(stride // self.places.itemsize * self.itemsize for stride in self.places.strides)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def like(self, node: Node, dtype: Any = None) -> Traced:
        return Traced(node, dtype or self.dtype, self.look)

    def viewed(self, at: np.ndarray) -> Traced:
        view = self.like(op.ZERO)
        view.store, view.at = self.store, at
        return view

    def moved(self, move: Callable[[np.ndarray], Any]) -> Any:
        places = self.places

        def result(at: Any) -> Any:
            if isinstance(at, (list, tuple)):
                return type(at)(map(result, at))
            is_view = isinstance(at, np.ndarray) and np.may_share_memory(at, places)
            return self.viewed(at) if is_view else self.like(self.store.read(np.asarray(at)))

        return result(move(places))

    def concrete(self) -> np.ndarray:
        return np.asarray(self.look(self.node), self.dtype)

    def astype(self, dtype: Any, *_: Any, copy: bool = True, **__: Any) -> Any:
        dtype = np.dtype(dtype)
        if dtype == self.dtype and not copy:
            return self
        if dtype.kind != "f" and not self.node.varies:
            return self.concrete().astype(dtype)
        if dtype.kind == "b" and self.dtype.kind != "b":
            return self != 0
        if dtype.kind in "iu" and self.dtype.kind == "f":
            return self.concrete().astype(dtype)
        if dtype.kind not in "biuf":
            raise Untraceable(f"it converts an array to {dtype}")
        return self.like(self.node, dtype)

    def assign(self, value: Any, at: np.ndarray | None = None) -> None:
        """Write to these cells of the store, or to all that the array shows."""
        self.store.write(self.at if at is None else at, self.stored(value))

    def stored(self, value: Any) -> Node:
        return node_of(value if self.dtype.kind == "f" else lifted(value, self.look).astype(self.dtype))

    def view(self) -> Traced:
        return self.viewed(self.places)

    def fill(self, value: Any) -> None:
        self.assign(value)

    def __getitem__(self, key: Any) -> Any:
        return RULES["read"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        RULES["write"](self, key, value)

    def __float__(self) -> float:
        if self.node.varies and self.dtype.kind == "f":
            raise Untraceable("it puts a traced value into a Python float, or into an array made outside the function")
        return float(self.concrete())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if not self.node.varies or (self.dtype.kind != "f" and np.dtype(dtype or self.dtype).kind != "f"):
            array = np.array(self.concrete(), dtype)
        elif dtype in (None, object) and self.size <= MOST_OBJECTS:
            array = np.fromiter(self.flat, object, self.size).reshape(self.shape)
        else:
            raise Untraceable("it hands a traced array to compiled code, or to an array made outside the function")
        array.flags.writeable = bool(copy)  # what was written to it would be lost
        return array


def is_symbolic(value: Any) -> bool:
    return issubclass(type(value), Symbolic)


def symbols_in(value: Any) -> Iterator[Symbolic]:
    if is_symbolic(value):
        yield value
    elif isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.dtype == object):
        for each in value.flat if isinstance(value, np.ndarray) else value:
            yield from symbols_in(each)


def node_of(value: Any) -> Node:
    """Of a stand-in, an array, a number, or a nested list of them."""
    if is_symbolic(value):
        return value.node
    if next(symbols_in(value), None) is None:
        return op.constant(value)
    if isinstance(value, np.ndarray):
        return op.reshape(node_of(list(value.flat)), value.shape)
    return op.joined([node_of(each) for each in value], np.stack)


def dtype_of(*values: Any) -> np.dtype:
    def kind(value: Any) -> Any:
        found = [each.dtype for each in symbols_in(value)]
        return np.result_type(*found) if found else value if type(value) in (int, float) else np.asarray(value).dtype

    return np.result_type(*map(kind, values))


def lifted(value: Any, look: Look) -> Traced:
    return value if isinstance(value, Traced) else Traced(node_of(value), dtype_of(value), look)


def is_minus_infinity(value: Any) -> bool:
    return not is_symbolic(value) and isinstance(value, (float, np.floating)) and value == -inf
