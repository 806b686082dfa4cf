"""While code is traced, the functions that would make a plain array or float give stand-ins. All is put back after."""

from __future__ import annotations

import builtins
import math
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from bpproof.trace import numpy_rules
from bpproof.trace import operations as op
from bpproof.trace.array import Traced, is_symbolic, lifted, node_of, symbols_in
from bpproof.trace.graph import Look, Untraceable
from bpproof.trace.numpy_functions import FILLS

LIBRARIES = {"bpproof", "numpy", "scipy", "sympy", "torch", "flint", "mpmath"}
"""Calls from these are left alone."""
_ONE_AT_A_TIME = threading.RLock()
_ABSENT = object()
Rule = Callable[..., Any]
"""Takes the original function, `look`, and the arguments."""


def _made(original: Any, look: Look, *args: Any, **options: Any) -> Any:
    array = original(*args, **options)
    if is_symbolic(array) or array.dtype.kind != "f":
        return array
    fill = FILLS.get(original.__name__.removesuffix("_like"))
    return Traced(op.constant(array if fill is None else fill, array.shape), array.dtype, look)


def _converted(original: Any, look: Look, value: Any, dtype: Any = None, **options: Any) -> Any:
    if next(symbols_in(value), None) is None:
        array = original(value, dtype, **options)
        return lifted(array, look) if array.dtype.kind == "f" and isinstance(value, list) else array
    result = value if is_symbolic(value) else lifted(value, look)
    result = result.astype(dtype or result.dtype, copy=bool(options.get("copy", original.__name__ == "array")))
    missing = options.get("ndmin", 0) - result.ndim
    return result.reshape((1,) * missing + result.shape) if missing > 0 else result


def _full(original: Any, look: Look, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if is_symbolic(fill_value):
        return np.broadcast_to(fill_value, shape).astype(dtype or fill_value.dtype)
    return _made(original, look, shape, fill_value, dtype)


def _as_strided(original: Any, look: Look, x: Any, shape: Any = None, strides: Any = None, **options: Any) -> Any:
    if not is_symbolic(x):
        return original(x, shape, strides, **options)
    if not x.places.flags.c_contiguous:
        raise Untraceable("it calls `as_strided` on an array that is not contiguous")
    steps = [stride // x.dtype.itemsize for stride in strides or x.strides]
    grid = np.ix_(*map(np.arange, shape or x.shape))
    return x.viewed(x.places.ravel()[sum(step * at for step, at in zip(steps, grid, strict=True))])


def _if_traced(rule: Callable[..., Any]) -> Rule:
    def call(original: Any, look: Look, *args: Any, **options: Any) -> Any:
        return original(*args, **options) if next(symbols_in(args), None) is None else rule(original, *args, **options)

    return call


def _scalar_function(original: Any, *args: Any) -> Any:
    name = {"pow": "power", "atan": "arctan"}.get(original.__name__, original.__name__)
    return args[0].like(numpy_rules.UFUNCS[name](*map(node_of, args))) if is_symbolic(args[0]) else original(*args)


def _extreme(original: Any, *args: Any, **options: Any) -> Any:
    values = args if len(args) > 1 else args[0]
    if options or not all(np.ndim(each) == 0 and isinstance(each, (int, float, np.floating)) for each in values):
        return original(*args, **options)
    return reduce(np.maximum if original is builtins.max else np.minimum, values)


def _vectorize(original: Any, look: Look, function: Any, *rest: Any, **options: Any) -> Any:
    def call(*args: Any) -> Any:
        if next(symbols_in(args), None) is None:
            return original(function, *rest, **options)(*args)
        if getattr(function, "__wrapped__", function) is _ERF:
            return function(*args)
        arrays = np.broadcast_arrays(*args)
        return lifted([function(*each) for each in zip(*map(np.ravel, arrays), strict=True)], look).reshape(
            arrays[0].shape
        )

    return call


_ERF = math.erf
INTERCEPTED: dict[str, dict[str, Rule]] = {
    "numpy": {
        **dict.fromkeys([*FILLS, *(f"{name}_like" for name in (*FILLS, "full")), "eye", "identity"], _made),
        **dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray"), _converted),
        "full": _full,
        "vectorize": _vectorize,
    },
    "numpy.lib.stride_tricks": {"as_strided": _as_strided},
    "math": dict.fromkeys(
        "exp log log1p expm1 sqrt tanh sin cos erf erfc fabs pow atan".split(), _if_traced(_scalar_function)
    ),
    "scipy.special": dict.fromkeys(("softmax", "log_softmax", "logsumexp"), _if_traced(numpy_rules.function)),
    "scipy.signal": dict.fromkeys(("convolve2d", "correlate2d"), _if_traced(numpy_rules.function)),
}


class _LikeFloat(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float)

    def __call__(cls, value: Any = 0.0) -> Any:
        return value.astype(float).reshape(()) if is_symbolic(value) else float(value)


class _Float(float, metaclass=_LikeFloat):
    """`float`, as the traced code sees it."""

    dtype = np.dtype(float)


def _wrapped(original: Any, rule: Rule, look: Look) -> Any:
    thread = threading.get_ident()

    @wraps(original, updated=())
    def call(*args: Any, **options: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        ours = call.active and threading.get_ident() == thread and (caller not in LIBRARIES or original is _ERF)  # type: ignore[attr-defined]
        return rule(original, look, *args, **options) if ours else original(*args, **options)

    call.active = True  # type: ignore[attr-defined]
    return call


@contextmanager
def intercepted(look: Look, namespaces: Iterable[dict[str, Any]] = ()) -> Iterator[None]:
    """`namespaces` are the globals of the traced code, which may hold these functions under their own names."""
    changes: list[tuple[dict[str, Any], str, Any]] = []
    wrappers: dict[int, Any] = {}

    def put(namespace: dict[str, Any], name: str, value: Any) -> None:
        changes.append((namespace, name, namespace.get(name, _ABSENT)))
        namespace[name] = value

    with _ONE_AT_A_TIME:
        try:
            for module, rules in INTERCEPTED.items():
                for name, rule in rules.items() if module in sys.modules else ():
                    original = getattr(sys.modules[module], name)
                    wrappers[id(original)] = _wrapped(original, rule, look)
                    put(vars(sys.modules[module]), name, wrappers[id(original)])
            extremes = {f.__name__: partial(_if_traced(_extreme), f, look) for f in (max, min)}
            for namespace in namespaces:
                for name, value in [*namespace.items()]:
                    if id(value) in wrappers:
                        put(namespace, name, wrappers[id(value)])
                for name, value in {"float": _Float, **extremes}.items():
                    if name not in namespace:
                        put(namespace, name, value)
            yield
        finally:
            for wrapper in wrappers.values():  # a module that was imported meanwhile may have kept one
                wrapper.active = False
            for namespace, name, value in reversed(changes):
                if value is _ABSENT:
                    namespace.pop(name, None)
                else:
                    namespace[name] = value
