"""What NumPy's and SciPy's ufuncs do to stand-ins, and how a call finds its rule."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from bpproof.tracing import indexing
from bpproof.tracing import operations as op
from bpproof.tracing.array import RULES, Traced, dtype_of, is_symbolic, lifted, node_of, symbols_in
from bpproof.tracing.graph import Node, Untraceable
from bpproof.tracing.numpy_functions import FUNCTIONS, MOVES

exp, ln = partial(op.apply, "exp"), partial(op.apply, "log")
HALF = op.rational(Fraction(1, 2))


def _same(a: Node) -> Node:
    return a


def _not_equal(a: Node, b: Node) -> Node:
    return op.logical_not(op.equal(a, b))


def _normal_distribution(a: Node) -> Node:
    return op.mul(HALF, op.add(op.ONE, op.apply("erf", op.mul(a, op.sqrt(HALF)))))


UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: partial(op.apply, name) for name in ("exp", "log", "tanh", "sin", "cos", "erf")},
    **dict.fromkeys(("positive", "conjugate"), _same),
    **dict.fromkeys(("absolute", "fabs"), op.absolute),
    **dict.fromkeys(("power", "float_power"), op.power),
    **dict.fromkeys(("maximum", "fmax"), op.maximum),
    **dict.fromkeys(("minimum", "fmin"), op.minimum),
    "add": op.add,
    "subtract": op.subtract,
    "multiply": op.mul,
    "divide": op.divide,
    "negative": op.negative,
    "matmul": op.matmul,
    "vecdot": lambda a, b: op.total(op.mul(a, b), -1),
    "reciprocal": lambda a: op.power(a, -1),
    "square": lambda a: op.power(a, 2),
    "sqrt": op.sqrt,
    "cbrt": lambda a: op.mul(op.sign(a), op.power(op.absolute(a), Fraction(1, 3))),
    "hypot": lambda a, b: op.sqrt(op.add(op.power(a, 2), op.power(b, 2))),
    "sign": op.sign,
    "heaviside": lambda a, tie: op.where(op.equal(a, op.ZERO), tie, op.greater(a, op.ZERO)),
    "clip": lambda a, low, high: op.minimum(op.maximum(a, low), high),
    "expm1": lambda a: op.subtract(exp(a), op.ONE),
    "log1p": lambda a: ln(op.add(op.ONE, a)),
    "exp2": lambda a: exp(op.mul(a, ln(op.constant(2)))),
    "log2": lambda a: op.divide(ln(a), ln(op.constant(2))),
    "log10": lambda a: op.divide(ln(a), ln(op.constant(10))),
    "logaddexp": lambda a, b: op.add(a, op.apply("softplus", op.subtract(b, a))),
    "sinh": lambda a: op.mul(HALF, op.subtract(exp(a), exp(op.negative(a)))),
    "cosh": lambda a: op.mul(HALF, op.add(exp(a), exp(op.negative(a)))),
    "tan": lambda a: op.divide(op.apply("sin", a), op.apply("cos", a)),
    "arctan": partial(op.apply, "arctan"),
    "arcsinh": lambda a: ln(op.add(a, op.sqrt(op.add(op.power(a, 2), op.ONE)))),
    "arctanh": lambda a: op.mul(HALF, ln(op.divide(op.add(op.ONE, a), op.subtract(op.ONE, a)))),
    "deg2rad": lambda a: op.mul(a, op.PI, op.rational(Fraction(1, 180))),
    "expit": partial(op.apply, "sigmoid"),
    "log_expit": lambda a: op.negative(op.apply("softplus", op.negative(a))),
    "logit": lambda a: ln(op.divide(a, op.subtract(op.ONE, a))),
    "erfc": lambda a: op.subtract(op.ONE, op.apply("erf", a)),
    "ndtr": _normal_distribution,
    "xlogy": lambda a, b: op.where(op.equal(a, op.ZERO), op.ZERO, op.mul(a, ln(b))),
    "greater": op.greater,
    "greater_equal": op.greater_equal,
    "less": lambda a, b: op.greater(b, a),
    "less_equal": lambda a, b: op.greater_equal(b, a),
    "equal": op.equal,
    "not_equal": _not_equal,
}
ON_MASKS: dict[str, Callable[..., Node]] = {
    **dict.fromkeys(("logical_and", "bitwise_and", "multiply", "minimum"), op.mul),
    **dict.fromkeys(("logical_or", "bitwise_or", "add", "maximum"), op.logical_or),
    **dict.fromkeys(("logical_not", "invert"), op.logical_not),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: op.where(a, op.logical_not(b), b)),
}
OF_REALS = {"isnan": False, "isinf": False, "isfinite": True}
REDUCTIONS: dict[str, Callable[..., Any]] = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}
STAIRCASES = {"floor", "ceil", "rint", "trunc", "round", "around", "floor_divide"}


def ufunc(function: np.ufunc, method: str, *args: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
    name = function.__name__
    if method == "at" and name in ("add", "subtract") and isinstance(args[0], Traced):
        return indexing.add_at(args[0], args[1], args[2] if name == "add" else -args[2])
    if method == "reduce" and name in REDUCTIONS and not out and where is True:
        return REDUCTIONS[name](args[0], **{"axis": 0, **options})
    if method == "outer" and not out:
        return function(np.reshape(args[0], np.shape(args[0]) + (1,) * np.ndim(args[1])), args[1])
    if method != "__call__" or not options.keys() <= {"dtype", "casting"}:
        raise Untraceable(
            f"it uses `{name}.{method}` with {sorted(options)}" if options else f"it uses `{name}.{method}`"
        )
    result = _called(function, args)
    if options.get("dtype"):
        result = result.astype(options["dtype"])
    if not out:
        if where is not True:
            raise Untraceable(f"it calls `{name}` with `where=` and no `out=`, which leaves entries unset")
        return result
    return _into(out[0], result if where is True else np.where(where, result, out[0]))


def _into(target: Any, result: Any) -> Any:
    if indexing.is_pending(target) and indexing.is_pending(result):
        return result
    if type(target) is indexing.Choice or not np.shape(target):  # `+=` on a scalar makes a new one
        return result
    target[...] = result
    return target


def _called(function: np.ufunc, args: tuple[Any, ...]) -> Any:
    name, look = function.__name__, next(symbols_in(args)).look
    if choice := [each for each in [indexing.one_choice(args)] if each is not None]:
        return indexing.on_choices(choice[0], function, args)
    if mask := indexing.common_mask(args):
        return indexing.Selection(function(*[a.whole if indexing.is_pending(a) else a for a in args]), mask)
    if name in OF_REALS:
        return np.full(np.shape(args[0]), OF_REALS[name])
    if name.startswith("logical_"):
        args = tuple(lifted(arg, look).astype(bool) for arg in args)
    dtype = dtype_of(*args)
    rule = ON_MASKS.get(name) if dtype.kind == "b" and name in ON_MASKS else UFUNCS.get(name)
    if rule is None:
        return _on_numbers(function, args, {})
    with np.errstate(all="ignore"):
        dtype = function(*[np.ones((1, 1), dtype)] * len(args)).dtype
    result = Traced(rule(*map(node_of, args)), dtype, look)
    return result if dtype.kind == "f" or result.node.varies else result.concrete()


def function(called: Callable[..., Any], *args: Any, **options: Any) -> Any:
    name = called.__name__
    out = options.pop("out", None)
    if name.startswith("atleast_") and len(args) > 1:
        return tuple(map(called, args))
    if name in MOVES and args and is_symbolic(args[0]) and not any(map(is_symbolic, args[1:])):
        result = args[0].moved(lambda at: called(at, *args[1:], **options))
    elif name in FUNCTIONS:
        result = FUNCTIONS[name](*args, **options)
    else:
        result = NotImplemented
    result = _on_numbers(called, args, options) if result is NotImplemented else result
    return result if out is None else _into(out, result)


def _on_numbers(called: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """With no rule, a function can still be run on the numbers, if its result is constant near them."""

    def numbers(value: Any) -> Any:
        if not is_symbolic(value):
            return type(value)(map(numbers, value)) if type(value) in (list, tuple) else value
        array = np.array(value.concrete())
        array.flags.writeable = False
        return array

    result = called(*numbers(args), **{name: numbers(value) for name, value in options.items()})
    results = result if isinstance(result, (list, tuple)) else [result]
    varies = any(x.dtype.kind == "f" and node_of(x).varies for x in symbols_in([args, list(options.values())]))
    if varies and called.__name__ not in STAIRCASES and any(np.asarray(x).dtype.kind not in "biu" for x in results):
        raise Untraceable(f"it uses `{called.__name__}`, for which there is no rule")
    return result


RULES.update(ufunc=ufunc, function=function, read=indexing.read, write=indexing.write)
