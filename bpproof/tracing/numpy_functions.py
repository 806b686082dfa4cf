"""What NumPy's and SciPy's other functions do to stand-ins. A rule may return NotImplemented for a case it lacks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial, reduce
from math import inf, prod
from typing import Any

import numpy as np

from bpproof.tracing import indexing
from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced, dtype_of, is_symbolic, lifted, node_of, symbols_in
from bpproof.tracing.graph import Node, Untraceable

MOVES = {
    "reshape", "ravel", "transpose", "swapaxes", "moveaxis", "rollaxis", "squeeze", "expand_dims", "broadcast_to",
    "flip", "fliplr", "flipud", "rot90", "roll", "repeat", "tile", "take", "delete", "copy", "diagonal", "split",
    "array_split", "hsplit", "vsplit", "dsplit", "unstack", "atleast_1d", "atleast_2d", "atleast_3d",
    "sliding_window_view", "matrix_transpose", "resize",
}  # fmt: skip
"""Functions that only pick, repeat and reorder the entries of their first argument."""
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def rule(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(names or [function.__name__.lstrip("_")], function))
        return function

    return register


def _result(node: Node, *operands: Any, dtype: Any = None) -> Traced:
    return Traced(node, dtype or dtype_of(*operands), next(symbols_in(operands)).look)


def _real(x: Any) -> np.dtype:
    return dtype_of(x, 1.0)


# Shapes, and moving entries

FUNCTIONS.update(
    shape=lambda a: a.shape,
    ndim=lambda a: a.ndim,
    size=lambda a, axis=None: a.size if axis is None else a.shape[axis],
    result_type=lambda *values: np.result_type(*[v.dtype if is_symbolic(v) else v for v in values]),
    iscomplexobj=lambda a: False,
    real=lambda a: a,
    nan_to_num=lambda a, *_, **__: a.copy(),
    astype=lambda a, dtype, **options: a.astype(dtype, **options),
    nonzero=indexing.Nonzero,
    copyto=lambda target, value, where=True: target.assign(np.where(where, value, target)),
    broadcast_arrays=lambda *arrays: [np.broadcast_to(a, np.broadcast_shapes(*map(np.shape, arrays))) for a in arrays],
)


def _filled_like(a: Any, fill_value: Any, dtype: Any = None, *_: Any, shape: Any = None, **__: Any) -> Any:
    if indexing.is_pending(a) and shape is None:
        return indexing.Selection(_filled_like(a.whole, fill_value, dtype), a.mask)
    shape = np.shape(a) if shape is None else np.broadcast_to(0, shape).shape
    return _result(op.broadcast(node_of(fill_value), shape), a, fill_value, dtype=dtype or dtype_of(a))


FUNCTIONS["full_like"] = _filled_like
FILLS = {"zeros": 0.0, "ones": 1.0, "empty": np.nan}
for _name, _fill in FILLS.items():
    FUNCTIONS[f"{_name}_like"] = lambda a, *rest, fill=_fill, **options: _filled_like(a, fill, *rest, **options)


def _joined(join: Callable[..., Any], arrays: Any, *rest: Any, dtype: Any = None, **options: Any) -> Traced:
    arrays = list(arrays)
    return _result(op.joined(list(map(node_of, arrays)), lambda at: join(at, *rest, **options)), *arrays, dtype=dtype)


for _join in (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack):
    FUNCTIONS[_join.__name__] = partial(_joined, _join)
FUNCTIONS["append"] = lambda a, values, axis=None: _joined(lambda at: np.append(at[0], at[1], axis), [a, values])
FUNCTIONS["insert"] = lambda a, k, values, axis=None: _joined(lambda at: np.insert(at[0], k, at[1], axis), [a, values])


def _with_zeros(move: Callable[..., Any], a: Any, *rest: Any, **options: Any) -> Traced:
    return _joined(lambda at: move(at[1], *rest, **options), [0, a])


for _move in (np.diag, np.diagflat, np.tril, np.triu):
    FUNCTIONS[_move.__name__] = partial(_with_zeros, _move)


@rule()
def _pad(a: Traced, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return a.moved(lambda at: np.pad(at, pad_width, mode))  # type: ignore[call-overload]
    if mode != "constant" or np.unique(constant_values).size != 1:
        return NotImplemented
    return _joined(lambda at: np.pad(at[1], pad_width), [np.ravel(constant_values)[0].item(), a])


@rule()
def _fill_diagonal(a: Traced, val: Any) -> None:
    a[(np.arange(min(a.shape)),) * a.ndim] = val


def _along(a: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    key = list(np.ix_(*map(np.arange, np.shape(a))))
    key[axis] = indices
    return tuple(key)


@rule()
def _take_along_axis(a: Any, indices: Any, axis: int = -1) -> Any:
    return lifted(a, next(symbols_in([a, indices])).look)[_along(a, indices, axis)]


@rule()
def _put_along_axis(a: Any, indices: Any, values: Any, axis: int) -> None:
    a[_along(a, indices, axis)] = values


@rule()
def _unravel_index(indices: Any, shape: Any) -> Any:
    if type(indices) is not indexing.Choice:
        return NotImplemented
    return indexing.on_choices(indices, np.unravel_index, [indices, shape])


@rule()
def _sort(a: Traced, axis: int = -1, **_: Any) -> Any:
    return _take_along_axis(a, np.argsort(a.concrete(), axis), axis)


@rule()
def _diff(a: Traced, n: int = 1, axis: int = -1) -> Any:
    step = np.take(a, range(1, a.shape[axis]), axis) - np.take(a, range(a.shape[axis] - 1), axis)
    return step if n == 1 else _diff(step, n - 1, axis)


# Branches


@rule()
def _where(condition: Any, *branches: Any) -> Any:
    if not branches:
        return indexing.Nonzero(condition)
    look = next(symbols_in([condition, branches])).look
    mask = node_of(lifted(condition, look).astype(bool))
    return Traced(op.where(mask, *map(node_of, branches)), dtype_of(*branches), look)


@rule()
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    return reduce(
        lambda rest, case: np.where(case[0], case[1], rest),
        reversed([*zip(condlist, choicelist, strict=True)]),
        default,
    )


@rule()
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if out is not None:
        return np.clip(a, a_min, a_max, out=out)
    low, high = (first if first is not None else second for first, second in ((a_min, min), (a_max, max)))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


# Reductions


@rule()
def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Traced:
    if indexing.is_pending(a) and axis is None and not keepdims:
        a = a.padded
    a = a if where is True else np.where(where, a, 0)
    return _result(op.total(node_of(a), axis, keepdims), a, dtype=dtype or dtype_of(a, 0))


@rule()
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Traced:
    return _result(op.mean(node_of(a), axis, keepdims), a, dtype=dtype or _real(a))


@rule()
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None or np.shape(weights) != np.shape(a):
        return _mean(a, axis) if weights is None else NotImplemented
    return np.sum(a * weights, axis) / np.sum(weights, axis)


@rule()
def _var(a: Traced, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    count = prod(a.shape[k] for k in op.axes_of(a.node, axis))
    return _sum((a - _mean(a, axis, keepdims=True)) ** 2, axis, dtype, keepdims=keepdims) / (count - ddof)


@rule()
def _std(*args: Any, **options: Any) -> Any:
    return np.sqrt(_var(*args, **options))


@rule("max", "amax")
def _max(a: Traced, axis: Any = None, *, keepdims: bool = False, initial: float = -inf) -> Traced:
    return _result(op.maximum(op.largest(node_of(a), axis, keepdims), op.constant(initial)), a)


@rule("min", "amin")
def _min(a: Traced, axis: Any = None, *, keepdims: bool = False, initial: float = inf) -> Any:
    return -_max(-a, axis, keepdims=keepdims, initial=-initial)


@rule()
def _argmax(a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Any:
    if not a.node.varies:
        return NotImplemented
    rows = op.windows(a.node, axis)
    shape = op.reduced_shape(a.node, op.axes_of(a.node, axis), keepdims)
    options = [np.full(shape, k) for k in range(rows.shape[1])]
    return indexing.Choice(op.first_largest(rows), op.positions(shape), options, a.look)


@rule()
def _argmin(a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _argmax(-a, axis, keepdims=keepdims)


@rule()
def _argwhere(mask: Traced) -> Any:
    sources, order = op.origin(mask.node)
    is_tied = [(source.op, source.shape) for source in sources] == [("tied", (1, np.unique(order).size))]
    return indexing.Argwhere(mask) if is_tied else NotImplemented


@rule()
def _any(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _count_nonzero(a, axis, keepdims=keepdims) > 0.5


@rule()
def _all(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.logical_not(a), axis, keepdims=keepdims) < 0.5


@rule()
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)


FUNCTIONS["allclose"] = lambda *args, **options: np.all(_isclose(*args, **options))


@rule()
def _count_nonzero(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool), axis, keepdims=keepdims)


@rule()
def _cumsum(a: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
    a = a.ravel() if axis is None else a
    return _result(op.cumulative_sum(a.node, axis or 0), a, dtype=dtype or dtype_of(a, 0))


@rule()
def _cumprod(a: Any, axis: int | None = None) -> Any:
    products: list[Any] = []
    for factor in a.ravel() if axis is None else np.moveaxis(a, axis, 0):
        products.append(products[-1] * factor if products else factor)
    return np.stack(products, axis or 0)


@rule()
def _prod(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    factors = a.like(op.windows(a.node, axis)).T
    return reduce(np.multiply, factors).reshape(op.reduced_shape(a.node, op.axes_of(a.node, axis), keepdims))


@rule()
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_vectors = len(op.axes_of(x.node, axis)) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return np.sqrt(_sum(x**2, axis, keepdims=keepdims))
    if not of_vectors or ord < 1:
        return NotImplemented
    return (
        _max(abs(x), axis, keepdims=keepdims)
        if ord == inf
        else _sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)
    )


@rule()
def _trace(a: Traced, *rest: Any, **options: Any) -> Any:
    return _sum(np.diagonal(a, *rest, **options), -1)


@rule()
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if is_symbolic(x):
        return NotImplemented
    return _result(op.scatter(node_of(weights), x, (max(minlength, int(np.max(x)) + 1),)), weights)


@rule()
def _logsumexp(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    top = _max(a, axis, keepdims=True)
    result = top + np.log(_sum(np.exp(a - top), axis, keepdims=True))
    return result if keepdims else np.squeeze(result, axis)


@rule()
def _log_softmax(x: Traced, axis: Any = None) -> Any:
    return x - _logsumexp(x, axis, keepdims=True)


@rule()
def _softmax(x: Traced, axis: Any = None) -> Any:
    e = np.exp(x - _max(x, axis, keepdims=True))
    return e / _sum(e, axis, keepdims=True)


# Products


@rule()
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    left, right = [*range(np.ndim(a))], [*range(np.ndim(a), np.ndim(a) + np.ndim(b))]
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    for i, j in zip(*pairs, strict=True):
        right[j] = left[i]
    kept = [k for k in left + right if (k in left) != (k in right)]
    return _result(op.einsum([node_of(a), node_of(b)], [left, right], kept), a, b)


@rule()
def _dot(a: Any, b: Any) -> Any:
    return _tensordot(a, b, (-1, max(np.ndim(b) - 2, 0))) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


FUNCTIONS.update(
    inner=lambda a, b: _tensordot(a, b, (-1, -1)),
    vdot=lambda a, b: _dot(np.ravel(a), np.ravel(b)),
    outer=lambda a, b: _tensordot(np.ravel(a), np.ravel(b), 0),
    multi_dot=lambda arrays: reduce(np.dot, arrays),
    inv=lambda a: a.like(op.inverse(a.node)),
    det=lambda a: a.like(op.determinant(a.node)),
    solve=lambda a, b: np.linalg.inv(a) @ b,
    slogdet=lambda a: (np.sign(np.linalg.det(a)), np.log(abs(np.linalg.det(a)))),
)


@rule()
def _kron(a: Any, b: Any) -> Any:
    n = max(np.ndim(a), np.ndim(b))
    a, b = (np.reshape(x, (1,) * (n - np.ndim(x)) + np.shape(x)) for x in (a, b))
    pairs = _tensordot(a, b, 0).transpose([k + side for k in range(n) for side in (0, n)])
    return pairs.reshape(np.multiply(a.shape, b.shape))


@rule()
def _einsum(subscripts: Any, *operands: Any, **_: Any) -> Traced:
    if not isinstance(subscripts, str):
        raise Untraceable("it calls `einsum` with lists of axes")
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    nodes = list(map(node_of, operands))

    def names(text: str, unnamed: int) -> list[Any]:
        before, dots, after = text.partition("...")
        return [*before, *(range(-unnamed, 0) if dots else ()), *after]

    axes = [names(text, len(x.shape) + 3 - len(text)) for text, x in zip(given.split(","), nodes, strict=True)]
    sizes: dict[Any, int] = {}
    for node, each in zip(nodes, axes, strict=True):
        sizes |= {name: max(n, sizes.get(name, 1)) for name, n in zip(each, node.shape, strict=True)}
    nodes = [op.broadcast(x, tuple(sizes[name] for name in each)) for x, each in zip(nodes, axes, strict=True)]
    once = "".join(sorted(name for name, n in Counter(given).items() if n == 1 and name.isalpha()))
    kept = names(result if arrow else "..." + once, sum(isinstance(name, int) for name in sizes))
    return _result(op.einsum(nodes, axes, kept), *operands)


def _slid(a: Any, v: Any, mode: str = "full", *, flip: bool) -> Any:
    """`convolve` and `correlate`, for a kernel that is no larger than the signal."""
    sizes = np.array(np.shape(v))
    if (sizes > np.shape(a)).any():
        return _slid(v, a, mode, flip=True) if flip and (sizes >= np.shape(a)).all() else NotImplemented
    margins = {"valid": (0 * sizes,) * 2, "same": (sizes // 2, (sizes - 1) // 2), "full": (sizes - 1,) * 2}[mode]
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(a, np.transpose(margins)), np.shape(v))
    return _tensordot(patches, np.flip(v) if flip else v, len(sizes))


FUNCTIONS.update(
    convolve=partial(_slid, flip=True),
    correlate=lambda a, v, mode="valid": _slid(a, v, mode, flip=False),
    convolve2d=partial(_slid, flip=True),
    correlate2d=lambda a, v, mode="full": NotImplemented if mode == "same" else _slid(a, v, mode, flip=False),
)
