"""Indexing by masks and by argmax. Neither looks at the data, unless the result's size or digits are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bpproof.tracing import operations as op
from bpproof.tracing.array import Store, Symbolic, Traced, is_minus_infinity, is_symbolic, node_of
from bpproof.tracing.graph import Look, Node, Shape


class Selection(Traced):
    """`x[mask]`, kept as all of `x` and the mask for as long as it meets only scalars and its like."""

    def __init__(self, whole: Traced, mask: Node) -> None:
        self.whole, self.mask, self.dtype, self.look, self.at = whole, mask, whole.dtype, whole.look, None

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        chosen = self.look(self.mask).astype(bool)
        return Store(op.rearranged(self.whole.node, lambda at: at[chosen]))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def padded(self) -> Traced:
        """With zeros for the entries that are not chosen."""
        return self.like(op.where(_spread(self.mask, self.whole.shape), self.whole.node, op.ZERO))


def is_pending(value: Any) -> bool:
    return type(value) is Selection and "store" not in vars(value)


def common_mask(values: Sequence[Any]) -> Node | None:
    """The mask, if the values are scalars and selections by one mask from arrays of one shape."""
    kinds = {(each.mask, each.whole.shape) for each in values if is_pending(each)}
    if len(kinds) == 1 and all(is_pending(each) or not np.shape(each) for each in values):
        return kinds.pop()[0]
    return None


def _spread(mask: Node, shape: Shape) -> Node:
    return op.reshape(mask, mask.shape + (1,) * (len(shape) - len(mask.shape)))


class Nonzero(Sequence[np.ndarray]):
    """`np.where(mask)`. As an index it is the mask."""

    def __init__(self, mask: Traced) -> None:
        self.mask = mask.astype(bool)

    def __len__(self) -> int:
        return self.mask.ndim

    def __getitem__(self, axis: Any) -> Any:
        return np.nonzero(np.asarray(self.mask))[axis]


class Argwhere(Sequence[Any]):
    """`np.argwhere(x == x.max())`, whose first row is an argmax."""

    def __init__(self, mask: Traced) -> None:
        self.mask = mask

    def __len__(self) -> int:
        return len(np.argwhere(self.mask.concrete()))

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int or key:
            return np.argwhere(self.mask.concrete())[key]
        (tied,), order = op.origin(self.mask.node)
        rows = op.gather(tied.args, order.reshape(1, -1))
        return Choice(op.first_largest(rows), 0, list(map(np.array, np.ndindex(order.shape))), self.mask.look)


class Choice(Symbolic):
    """Integers that depend on an argmax. An entry is `options[..., k]` where `weights[rows[...], k]` is 1."""

    def __init__(self, weights: Node, rows: Any, options: Sequence[Any], look: Look) -> None:
        self.weights, self.options, self.look = weights, np.stack(options, -1), look
        self.shape, self.dtype = self.options.shape[:-1], self.options.dtype
        self.rows = np.broadcast_to(rows, self.shape)

    def alternatives(self) -> Iterator[np.ndarray]:
        return iter(np.moveaxis(self.options, -1, 0))

    def moved(self, move: Callable[[np.ndarray], Any]) -> Choice:
        at = move(op.positions(self.shape))
        return Choice(self.weights, self.rows.ravel()[at], [np.ravel(k)[at] for k in self.alternatives()], self.look)

    def concrete(self) -> np.ndarray:
        taken = self.look(self.weights).argmax(-1)[self.rows]
        return np.take_along_axis(self.options, np.asarray(taken)[..., None], -1)[..., 0]

    def astype(self, dtype: Any, **_: Any) -> Any:
        return self if np.dtype(dtype).kind in "iu" else Traced(self.node, float, self.look).astype(dtype)

    @property
    def node(self) -> Node:
        width = self.options.shape[-1]
        if self.dtype == bool and (self.options.sum(-1) <= 1).all():
            entries = np.where(self.options.any(-1), self.rows * width + self.options.argmax(-1), self.weights.size)
            return op.gather([self.weights, op.ZERO], entries)
        return op.total(op.mul(self.weights_at(self.rows), op.constant(self.options)), -1)

    def weights_at(self, rows: np.ndarray) -> Node:
        return op.rearranged(self.weights, lambda at: at[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.concrete(), dtype)


def one_choice(values: Sequence[Any]) -> Choice | None:
    """The first, if all the stand-ins among the values hang on the same argmax, entry by entry."""
    found = [each for each in values if is_symbolic(each)]
    if not found or any(type(each) is not Choice or each.weights is not found[0].weights for each in found):
        return None
    return found[0] if all(np.all(each.rows == found[0].rows) for each in found) else None


def each_way(choice: Choice, function: Callable[..., Any], values: Sequence[Any]) -> list[Any]:
    ways = range(choice.options.shape[-1])
    return [function(*[v.options[..., k] if type(v) is Choice else v for v in values]) for k in ways]


def on_choices(choice: Choice, function: Callable[..., Any], values: Sequence[Any]) -> Any:
    """An entrywise function of integers."""
    results = each_way(choice, function, values)
    if isinstance(results[0], tuple):
        return tuple(Choice(choice.weights, choice.rows, part, choice.look) for part in zip(*results, strict=True))
    result = Choice(choice.weights, choice.rows, results, choice.look)
    return result if result.dtype.kind in "iu" else Traced(result.node, result.dtype, choice.look)


def _parts(key: Any) -> tuple[Any, ...]:
    return (key.mask,) if type(key) is Nonzero else key if isinstance(key, tuple) else (key,)


def _as_mask(key: tuple[Any, ...], x: Traced) -> Node | None:
    mask = key[0] if key else None
    whole = all(part is Ellipsis or (type(part) is slice and part == slice(None)) for part in key[1:])
    if whole and isinstance(mask, Traced) and mask.dtype == bool and mask.shape == x.shape[: mask.ndim]:
        return mask.node if mask.node.varies and mask.shape else None
    return None


def concrete_key(key: Any) -> tuple[Any, ...]:
    return tuple(part.concrete() if is_symbolic(part) else part for part in _parts(key))


def candidates(x: Traced, key: Any) -> tuple[np.ndarray, Node] | None:
    """For a key that hangs on an argmax: along a new last axis, the cells that it may pick, and 1 at those it does."""
    key = _parts(key)
    choice = one_choice(key)
    if choice is None or any(np.asarray(part).dtype == bool for part in key if not is_symbolic(part)):
        return None
    cells = np.stack(each_way(choice, lambda *parts: x.places[parts], key), -1)
    place = next(k for k, part in enumerate(key) if part is choice)
    named = [part is not None and part is not Ellipsis for part in key]
    axis = x.ndim - sum(named[place:]) if any(part is Ellipsis for part in key[:place]) else sum(named[:place])
    count = choice.weights.shape[0]
    numbers = np.arange(count).reshape(-1, *[1] * (x.ndim - axis - 1))
    numbers = np.broadcast_to(numbers, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    by_row = [choice.rows if k == place else p.options[..., 0] if type(p) is Choice else p for k, p in enumerate(key)]
    return cells, choice.weights_at(numbers[tuple(by_row)])


def read(x: Traced, key: Any) -> Any:
    if mask := _as_mask(_parts(key), x):
        return Selection(x.copy(), mask)
    if found := candidates(x, key):
        return x.like(op.total(op.mul(x.store.read(found[0]), found[1]), -1))
    return x.moved(lambda at: at[concrete_key(key)])


def write(x: Traced, key: Any, value: Any) -> None:
    mask = _as_mask(_parts(key), x)
    if mask and is_pending(value) and (value.mask, value.whole.shape) == (mask, x.shape):
        x.assign(x.like(op.where(_spread(mask, x.shape), x.stored(value.whole), x.node)))
    elif mask and np.ndim(value) <= x.ndim - len(mask.shape):
        x.assign(x.like(op.where(_spread(mask, x.shape), x.stored(value), x.node)))
    elif (found := candidates(x, key)) and np.unique(found[0]).size == found[0].size:
        cells, weights = found
        new = op.broadcast(x.stored(value), cells.shape[:-1])
        x.store.write(cells, op.where(weights, _spread(new, cells.shape), x.store.read(cells)))
    elif is_minus_infinity(value):
        kept = np.ones(x.shape, bool)
        kept[concrete_key(key)] = False
        x.assign(x.like(op.where(op.constant(kept), x.node, op.MINUS_INFINITY)))
    else:
        x.assign(value, np.asarray(x.places[concrete_key(key)]))


def add_at(x: Traced, key: Any, value: Any) -> None:
    """`np.add.at`"""
    alone = x.copy()
    if found := candidates(alone, key):
        cells, amounts = (
            found[0],
            op.mul(found[1], _spread(op.broadcast(node_of(value), found[0].shape[:-1]), found[0].shape)),
        )
    else:
        cells = np.asarray(alone.places[concrete_key(key)])
        amounts = op.broadcast(node_of(value), cells.shape)
    x.assign(x.like(op.add(x.node, op.scatter(amounts, cells, x.shape))))
