"""While code is traced, the functions that would make a plain array or float give stand-ins. All is put back after."""

from __future__ import annotations

import builtins
import dis
import math
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce, wraps
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bpproof.tracing import numpy_rules
from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced, is_symbolic, lifted, node_of, symbols_in
from bpproof.tracing.graph import Look, Untraceable
from bpproof.tracing.numpy_functions import FILLS

LIBRARIES = {"bpproof", "numpy", "scipy", "sympy", "torch", "flint", "mpmath", "pytest", "_pytest"}
"""Their code is left alone."""
_STANDARD = sysconfig.get_path("stdlib")
_ONE_AT_A_TIME = threading.RLock()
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
    return Traced(numpy_rules.UFUNCS[name](*map(node_of, args)), float, next(symbols_in(args)).look)


def _extreme(original: Any, *args: Any, **options: Any) -> Any:
    values = args if len(args) > 1 else args[0]
    if options or not all(np.ndim(each) == 0 and isinstance(each, (int, float, np.floating)) for each in values):
        return original(*args, **options)
    return reduce(np.maximum if original is builtins.max else np.minimum, values)


def _vectorize(original: Any, look: Look, function: Any, *rest: Any, **options: Any) -> Any:
    def call(*args: Any) -> Any:
        if next(symbols_in(args), None) is None:
            return original(function, *rest, **options)(*args)
        if getattr(function, "__wrapped__", function) is math.erf:
            return function(*args)
        arrays = np.broadcast_arrays(*args)
        return lifted([function(*each) for each in zip(*map(np.ravel, arrays), strict=True)], look).reshape(
            arrays[0].shape
        )

    return call


_MATH = ("exp", "log", "log1p", "expm1", "sqrt", "tanh", "sin", "cos", "erf", "erfc", "fabs", "pow", "atan")
INTERCEPTED: dict[str, dict[str, Any]] = {
    "numpy": {
        **dict.fromkeys([*FILLS, *(f"{name}_like" for name in (*FILLS, "full")), "eye", "identity"], _made),
        **dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray"), _converted),
        "full": _full,
        "vectorize": _vectorize,
    },
    "numpy.lib.stride_tricks": {"as_strided": _as_strided},
    "math": dict.fromkeys(_MATH, _if_traced(_scalar_function)),
    "scipy.special": dict.fromkeys(("softmax", "log_softmax", "logsumexp"), _if_traced(numpy_rules.function)),
    "scipy.signal": dict.fromkeys(("convolve2d", "correlate2d"), _if_traced(numpy_rules.function)),
}


class _FloatType(type):
    """`float` or `np.float32` as the traced code sees it: the same as a dtype and to `isinstance`."""

    original: type
    dtype: np.dtype

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.original)

    def __eq__(cls, other: Any) -> bool:
        return other is cls or other == cls.original

    def __hash__(cls) -> int:
        return hash(cls.original)

    def __call__(cls, value: Any = 0.0) -> Any:
        if not is_symbolic(value):
            return cls.original(value)
        return value.astype(cls.dtype).reshape(()) if cls.original is float else value.astype(cls.dtype)


_FLOAT_TYPES = {
    id(kind): _FloatType(kind.__name__, (), {"original": kind, "dtype": np.dtype(kind)})
    for kind in (float, np.float64, np.float32)
}


class _Replacements:
    def __init__(self, look: Look) -> None:
        self.active, self.look, self.thread = True, look, threading.get_ident()
        self.functions = {**_FLOAT_TYPES, **{id(f): self._wrapped(f, _if_traced(_extreme)) for f in (max, min)}}
        for module, rules in INTERCEPTED.items():
            for name, rule in rules.items() if module in sys.modules else ():
                original = getattr(sys.modules[module], name)
                self.functions[id(original)] = self._wrapped(original, rule)

    def _wrapped(self, original: Any, rule: Rule) -> Any:
        @wraps(original, updated=())
        def call(*args: Any, **options: Any) -> Any:
            ours = self.active and threading.get_ident() == self.thread
            return rule(original, self.look, *args, **options) if ours else original(*args, **options)

        return call

    def __call__(self, value: Any) -> Any:
        is_module = isinstance(value, ModuleType) and "__proxy__" not in vars(value)
        if is_module and value.__name__.partition(".")[0] in ("numpy", "scipy", "math"):
            proxy = ModuleType(value.__name__)
            vars(proxy).update(__proxy__=True, __getattr__=lambda name: self(getattr(value, name)))
            return proxy
        return self.functions.get(id(value), value)


def _names(code: CodeType) -> set[str]:
    return {*code.co_names}.union(*[_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)])


def _is_the_users(module: Any) -> bool:
    package = str(module).partition(".")[0]
    found = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in LIBRARIES and not (
        package in sys.stdlib_module_names and (not found or found.startswith(_STANDARD))
    )


def is_a_refusal(error: BaseException | None) -> bool:
    """Whether the user's own `assert` or `raise` rejected the inputs, and not NumPy the stand-ins."""
    if not isinstance(error, (AssertionError, ValueError)) or error.__context__ or not error.__traceback__:
        return False
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    is_raise = last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return is_raise and _is_the_users(last.tb_frame.f_globals.get("__name__"))


def _functions(roots: Iterable[Any]) -> Iterator[FunctionType]:
    """The user's functions that these may call, going by the names in their code."""
    seen, pending = dict[int, Any](), list(roots)
    while pending:
        value = pending.pop()
        if id(value) in seen or is_symbolic(value):
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType):
            near = [cell.cell_contents for cell in _cells(value)]
            if _is_the_users(value.__globals__.get("__name__")):
                yield value
                names = _names(value.__code__)
                near += [value.__globals__.get(name) for name in names]
                modules = [each for each in near if isinstance(each, ModuleType) and _is_the_users(each.__name__)]
                near += [vars(module).get(name) for module in modules for name in names]
            pending += near
        elif isinstance(value, type):
            pending += [
                part for kind in value.__mro__ if _is_the_users(kind.__module__) for part in vars(kind).values()
            ]
        elif isinstance(value, (MethodType, staticmethod, classmethod, partial, property)):
            pending += [getattr(value, name, None) for name in ("__func__", "__self__", "func", "fget")]
        elif _is_the_users(type(value).__module__):
            pending += [type(value), *getattr(value, "__dict__", {}).values()]
        elif type(value) in (list, tuple, dict) and len(value) < 1000:
            pending += value.values() if isinstance(value, dict) else value


def _cells(function: FunctionType) -> Iterator[CellType]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            _ = cell.cell_contents
            yield cell


@contextmanager
def intercepted(look: Look, roots: Iterable[Any]) -> Iterator[None]:
    """`roots` are the functions and objects to be traced.

    Only the names that their code reads are rebound. NumPy itself must stay as it is, since compiled code that calls
    `np.empty` writes to the result unchecked.
    """
    replace = _Replacements(look)
    with _ONE_AT_A_TIME, ExitStack() as undo:
        undo.callback(setattr, replace, "active", False)
        for function in list(_functions(roots)):
            space = function.__globals__
            for name in _names(function.__code__):
                old = space.get(name, vars(builtins).get(name))
                if (new := replace(old)) is not old:
                    undo.callback(space.__setitem__, name, old) if name in space else undo.callback(space.pop, name)
                    space[name] = new
            for cell in _cells(function):
                if (new := replace(old := cell.cell_contents)) is not old:
                    undo.callback(setattr, cell, "cell_contents", old)
                    cell.cell_contents = new
        yield
