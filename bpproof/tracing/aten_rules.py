"""What ATen's operations do to stand-ins. A rule has the operation's name and arguments, for every overload.

Only the operations that PyTorch does not itself decompose need one, and those that have a primitive of their own. A
rule may return NotImplemented for a case that it lacks, and None in a tuple for a result that is constant.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np
import torch

from bpproof.tracing import aten_windows, indexing
from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced, is_symbolic, lifted, node_of, symbols_in
from bpproof.tracing.graph import Untraceable
from bpproof.tracing.numpy_rules import FUNCTIONS

_MOVES = """cat stack flip roll repeat tril triu diag_embed im2col slice_backward select_backward diagonal_backward
    slice_scatter select_scatter diagonal_scatter pixel_shuffle pixel_unshuffle reflection_pad1d
    reflection_pad2d replication_pad1d replication_pad2d"""
"""Those that only pick, repeat and reorder the entries of their tensors, and may add zeros."""
_LINEAR = """avg_pool2d avg_pool3d _adaptive_avg_pool2d upsample_nearest1d upsample_nearest2d upsample_linear1d
    upsample_bilinear2d upsample_bicubic2d"""
MOST_COLUMNS = 10_000


def _moved(name: str, *args: Any, **options: Any) -> Traced:
    """PyTorch itself does the move, on the numbers of the entries."""
    sources = [op.ZERO]

    def numbered(value: Any) -> Any:
        if type(value) in (list, tuple):
            return [numbered(each) for each in value]
        if not isinstance(value, np.ndarray) and not is_symbolic(value):
            return value
        sources.append(node_of(value))
        return torch.from_numpy(np.asarray(op.positions(value.shape) + op.starts(sources)[-2], float))

    index = getattr(torch.ops.aten, name)(*numbered(args), **options).numpy()
    first = next(symbols_in(args))
    return Traced(op.gather(sources, index), float if first.dtype.kind == "f" else first.dtype, first.look)


def _linear(name: str, x: Traced, *args: Any, **options: Any) -> Traced:
    """PyTorch gives the matrix. The operation is linear in its first tensor, and reads only the others' shapes."""
    if x.size > MOST_COLUMNS:
        raise Untraceable(f"it uses `{name}` on more than {MOST_COLUMNS:,} entries")
    rest = [torch.zeros(each.shape, dtype=torch.float64) if is_symbolic(each) else each for each in args]
    entries = []
    for k in range(x.size):
        unit = torch.from_numpy((op.positions(x.shape) == k).astype(float))
        column = getattr(torch.ops.aten, name)(unit, *rest, **options).numpy()
        rows = np.flatnonzero(column)
        entries.append((rows, np.full(rows.shape, k), column.ravel()[rows]))
    rows, columns, weights = map(np.concatenate, zip(*entries, strict=True))
    return x.like(op.scatter(op.mul(op.gather([x.node], columns), op.constant(weights)), rows, column.shape))


# Entrywise

_AS_IN_NUMPY = """abs exp expm1 exp2 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh sign floor ceil trunc maximum
    minimum fmax fmin hypot logaddexp isnan isinf logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
    bitwise_xor floor_divide remainder where"""
RULES: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _AS_IN_NUMPY.split()}
RULES.update(gt=np.greater, ge=np.greater_equal, lt=np.less, le=np.less_equal)
RULES.update(neg=np.negative, mul=np.multiply, pow=np.power, sgn=np.sign, bitwise_not=np.invert)
RULES.update({name: partial(_moved, name) for name in _MOVES.split()})
RULES.update(atan=np.arctan, asinh=np.arcsinh, atanh=np.arctanh)


def _real(x: Any) -> Any:
    return x.astype(float, copy=False) if is_symbolic(x) and x.dtype.kind != "f" else x


def _applied(function: str, x: Any) -> Any:
    return _real(x).like(op.apply(function, x.node))


def _times(factor: Any, x: Any) -> Any:
    return x if factor == 1 else factor * x


def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    return {None: np.positive, "floor": np.floor, "trunc": np.trunc}[rounding_mode](a / b)


def _softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(beta * x > threshold, x, _applied("softplus", beta * x) / beta)


def _eq(a: Any, b: Any) -> Any:
    """`x == x` is how PyTorch asks whether x is a number, and a real is."""
    return np.ones(a.shape, bool) if is_symbolic(a) and is_symbolic(b) and a.node is b.node else a == b


def _item(x: Any) -> Any:
    if x.dtype.kind == "f":
        raise Untraceable("it puts a traced value into a Python float")
    return x.concrete().item()


RULES.update(
    add=lambda a, b, alpha=1: a + _times(alpha, b),
    sub=lambda a, b, alpha=1: a - _times(alpha, b),
    rsub=lambda a, b, alpha=1: b - _times(alpha, a),
    div=_div,
    eq=_eq,
    ne=lambda a, b: ~_eq(a, b),
    asin=lambda x: np.arctan(x / np.sqrt(1 - x * x)),
    acos=lambda x: 2 * np.arctan(np.sqrt((1 - x) / (1 + x))),
    acosh=lambda x: np.log(x + np.sqrt(x * x - 1)),
    atan2=lambda y, x: np.where(x > 0, np.arctan(y / x), 2 * np.arctan((np.hypot(x, y) - x) / y)),
    nan_to_num=lambda x, *_, **__: x,
    reciprocal=lambda x: 1 / x,
    rsqrt=lambda x: 1 / np.sqrt(x),
    round=lambda x, decimals=0: np.round(x, decimals),
    sigmoid=partial(_applied, "sigmoid"),
    erf=partial(_applied, "erf"),
    erfc=lambda x: 1 - _applied("erf", x),
    softplus=_softplus,
    softplus_backward=lambda g, x, beta, top: np.where(beta * x > top, g, g * _applied("sigmoid", beta * x)),
    log_sigmoid_forward=lambda x: (-_applied("softplus", -x), None),
    log_sigmoid_backward=lambda g, x, _: g * _applied("sigmoid", -x),
    relu=lambda x: np.maximum(x, 0),
    clamp=lambda x, min=None, max=None: np.clip(x, min, max),
    clamp_min=np.maximum,
    clamp_max=np.minimum,
    masked_fill=lambda x, mask, value: np.where(mask, _number(value), x),
    clone=lambda x, **_: x,
    _to_copy=lambda x, **_: x,
    copy=lambda x, source, non_blocking=False: source,
    fill=lambda x, value: value,
    zero=lambda x: 0,
    _local_scalar_dense=_item,
    is_nonzero=bool,
    equal=lambda a, b: np.shape(a) == np.shape(b) and bool(np.all(a == b)),
    allclose=lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: bool(np.all(abs(a - b) <= atol + rtol * abs(b))),
)


def _number(value: Any) -> Any:
    """Minus infinity must stay in plain sight."""
    return value.node.number if is_symbolic(value) and value.node.number is not None else value


# Reductions


def _axes(x: Any, dim: Any) -> Any:
    """In PyTorch no axes means all of them, and a scalar has an axis 0."""
    return None if dim is None or not np.size(dim) or not np.ndim(x) else dim if np.isscalar(dim) else tuple(dim)


def _reduced(function: Callable[..., Any], x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return function(x, axis=_axes(x, dim), keepdims=keepdim)


def _extreme(name: str, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    value = RULES["a" + name](x, dim, keepdim)
    return value if dim is None else (value, RULES["arg" + name](x, dim, keepdim))


def _var(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return np.var(x, _axes(x, dim), ddof=1 if correction is None else correction, keepdims=keepdim)


def _norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if abs(ord) == inf:
        return _reduced(np.max if ord > 0 else np.min, abs(x), dim, keepdim)
    return (
        _reduced(np.sum, (x if ord % 2 == 0 else abs(x)) ** ord, dim, keepdim) ** (1 / ord) if ord else NotImplemented
    )


for _name in ("sum", "mean", "prod", "amax", "amin", "argmax", "argmin", "any", "all"):
    RULES[_name] = partial(_reduced, getattr(np, _name))
RULES.update(
    max=partial(_extreme, "max"),
    min=partial(_extreme, "min"),
    var=_var,
    std=lambda *args, **options: np.sqrt(_var(*args, **options)),
    var_mean=lambda x, dim=None, **how: (_var(x, dim, **how), _reduced(np.mean, x, dim, how.get("keepdim", False))),
    cumsum=lambda x, dim, dtype=None: np.cumsum(x, dim),
    cumprod=lambda x, dim, dtype=None: np.cumprod(x, dim),
    logsumexp=partial(_reduced, FUNCTIONS["logsumexp"]),
    _softmax=lambda x, dim, widen: FUNCTIONS["softmax"](x, _axes(x, dim)),
    _safe_softmax=lambda x, dim, dtype=None: FUNCTIONS["softmax"](x, _axes(x, dim)),
    _log_softmax=lambda x, dim, widen: FUNCTIONS["log_softmax"](x, _axes(x, dim)),
    linalg_vector_norm=_norm,
)


# Products


def _plus_product(x: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> Any:
    return _times(alpha, a @ b) + (_times(beta, x) if beta else 0)


UNKNOWN = np.nan
"""For a factorisation that comes with a result. Nothing can be shown about what is computed from it."""
RULES.update({name + end: partial(_linear, name + end) for name in _LINEAR.split() for end in ("", "_backward")})
RULES.update(dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot"), np.matmul))
RULES.update(dict.fromkeys(("addmm", "addmv", "baddbmm"), _plus_product))
RULES.update(
    linalg_inv_ex=lambda a, check_errors=False: (np.linalg.inv(a), None),
    _linalg_det=lambda a: (np.linalg.det(a), UNKNOWN, None),
    _linalg_slogdet=lambda a: (*np.linalg.slogdet(a), UNKNOWN, None),
    _linalg_solve_ex=lambda a, b, left=True, **_: (
        (np.linalg.solve(a, b), UNKNOWN, None, None) if left else NotImplemented
    ),
    _cdist_forward=lambda a, b, p, mode: _norm(a[..., None, :] - b[..., None, :, :], p, -1),
    convolution=aten_windows.convolution,
    convolution_backward=aten_windows.convolution_backward,
    max_pool2d_with_indices=aten_windows.max_pool,
    max_pool2d_with_indices_backward=lambda g, x, *rest: _unpooled(g, x, rest[-1]),
)


# Indexing


def _traced(x: Any, *others: Any) -> Traced:
    return lifted(x, next(symbols_in([x, *others])).look)


def _key(indices: Any) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _along(dim: int, index: Any) -> tuple[Any, ...]:
    key = list(np.ix_(*map(np.arange, index.shape)))
    key[dim] = index
    return tuple(key)


def _on_axis(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * (dim % x.ndim) + (index.reshape(-1),)


def _put(x: Any, key: tuple[Any, ...], values: Any, accumulate: bool = False) -> Any:
    result = _traced(x, key, values).copy()
    if accumulate:
        indexing.add_at(result, key, values)
    else:
        result[key] = _number(values)
    return result


def _scatter(x: Any, dim: int, index: Any, source: Any, reduce: str | None = None) -> Any:
    source = source[tuple(map(slice, index.shape))] if np.ndim(source) else source
    return NotImplemented if reduce == "multiply" else _put(x, _along(dim, index), source, reduce == "add")


def _unpooled(g: Any, x: Any, index: Any) -> Any:
    planes = (*x.shape[:-2], -1)
    return _scatter(np.zeros(x.shape).reshape(planes), -1, index.reshape(planes), g.reshape(planes), "add").reshape(
        x.shape
    )


def _sort(x: Any, dim: int = -1, descending: bool = False, stable: Any = None, k: int | None = None) -> Any:
    order = np.argsort(-x.concrete() if descending else x.concrete(), dim, kind="stable")
    order = order if k is None else np.take(order, range(k), dim)
    return x[_along(dim, order)], order


def _pad(x: Any, pad: list[int], value: float = 0) -> Any:
    widths = np.reshape([*pad, *[0] * (2 * x.ndim - len(pad))], (-1, 2))[::-1]
    return np.pad(x, widths, constant_values=value) if min(pad, default=0) >= 0 else NotImplemented


RULES.update(
    index=lambda x, indices: _traced(x, indices)[_key(indices)],
    _unsafe_index=lambda x, indices: RULES["index"](x, indices),
    index_select=lambda x, dim, index: _traced(x, index)[_on_axis(x, dim, index)],
    gather=lambda x, dim, index, sparse_grad=False: _traced(x, index)[_along(dim, index)],
    masked_select=lambda x, mask: _traced(x, mask)[mask] if x.shape == mask.shape else NotImplemented,
    nonzero=lambda x: np.argwhere(x.astype(bool).concrete()),
    index_put=lambda x, indices, values, accumulate=False: _put(x, _key(indices), values, accumulate),
    _index_put_impl=lambda x, indices, values, add=False, unsafe=False: _put(x, _key(indices), values, add),
    _unsafe_index_put=lambda x, indices, values, accumulate=False: _put(x, _key(indices), values, accumulate),
    index_add=lambda x, dim, index, source, alpha=1: _put(x, _on_axis(x, dim, index), _times(alpha, source), True),
    scatter=_scatter,
    scatter_add=partial(_scatter, reduce="add"),
    sort=_sort,
    topk=lambda x, k, dim=-1, largest=True, sorted=True: _sort(x, dim, largest, k=k) if sorted else NotImplemented,
    constant_pad_nd=_pad,
)
