"""A program for tiny arrays, written out entry by entry in Python's floats.

A call to NumPy costs as much as twenty operations on floats. The array program is run once on symbols, so the
operations that are written out are its own, stable forms included.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, partialmethod, reduce
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy
import sympy as sp

from bpproof.numeric.code import (
    RELATIONS,
    Block,
    Code,
    Conditional,
    Members,
    Names,
    Negative,
    call,
    infix,
    lambdified,
    method,
    subscript,
)

MOST_OPERATIONS = 400
RAISED = (ArithmeticError, ValueError)
"""What Python's floats raise where NumPy goes on with inf or NaN."""
_MATH = ("exp", "log", "log1p", "sqrt", "sin", "cos", "tanh")


class Unsuited(Exception):
    """The program is too long, or does something that has no written-out form here."""


class Entry:
    """A float that is not known yet. Operations on it are written into its block."""

    def __init__(self, block: Block, code: Code) -> None:
        self.block, self.code = block, code

    def _operate(self, operator: str, swapped: bool, other: Any) -> Any:
        if isinstance(other, numpy.ndarray):
            return NotImplemented
        return _written(lambda a, b: infix(a, operator, b), *((other, self) if swapped else (self, other)))

    __add__, __radd__ = partialmethod(_operate, "+", False), partialmethod(_operate, "+", True)
    __sub__, __rsub__ = partialmethod(_operate, "-", False), partialmethod(_operate, "-", True)
    __mul__, __rmul__ = partialmethod(_operate, "*", False), partialmethod(_operate, "*", True)
    __truediv__, __rtruediv__ = partialmethod(_operate, "/", False), partialmethod(_operate, "/", True)
    __and__, __rand__ = partialmethod(_operate, "&", False), partialmethod(_operate, "&", True)

    def __pow__(self, n: Any) -> Any:
        return self * self if n == 2 else _function("math.pow", self, n)

    def __neg__(self) -> Any:
        return _written(Negative, self)

    def __abs__(self) -> Any:
        return _function("abs", self)

    def __bool__(self) -> bool:
        raise Unsuited


def _code(x: Any) -> Code:
    if isinstance(x, Entry):
        return x.code
    if math.isnan(x):
        raise Unsuited
    return sp.Integer(int(x)) if isinstance(x, (bool, numpy.bool_)) else sp.Float(float(x))


def _written(make: Callable[..., Code], *operands: Any) -> Entry:
    block = next(x.block for x in operands if isinstance(x, Entry))
    if len(block.steps) > MOST_OPERATIONS:
        raise Unsuited
    return Entry(block, block.let(make(*map(_code, operands))))


def _function(name: str, *operands: Any) -> Entry:
    return _written(partial(call, name), *operands)


def _extreme(relation: str, a: Code, b: Code) -> Code:
    """As in NumPy, a NaN on either side is the result."""
    test = infix(b, relation, a)
    return Conditional(test if b.is_Number else infix(test, "or", infix(b, "!=", b)), b, a)


def _entrywise(name: str, arity: int, make: Callable[..., Code]) -> Any:
    def one(*operands: Any) -> Any:
        unknown = any(isinstance(x, Entry) for x in operands)
        if name == "where" and not isinstance(operands[0], Entry):
            return operands[1 if operands[0] else 2]
        return _written(make, *operands) if unknown else numpy.array(getattr(numpy, name)(*operands)).item()

    return numpy.frompyfunc(one, arity, 1)


def _numpy_on_symbols() -> SimpleNamespace:
    rows: dict[str, tuple[int, Callable[..., Code]]] = {
        **{name: (1, partial(call, f"math.{name}")) for name in _MATH},
        **{name: (2, lambda a, b, r=r: infix(a, r, b)) for r, name in RELATIONS.items()},
        "power": (2, partial(call, "math.pow")),
        "maximum": (2, partial(_extreme, ">")),
        "minimum": (2, partial(_extreme, "<")),
        "isfinite": (1, partial(call, "math.isfinite")),
        "where": (3, Conditional),
    }
    entrywise = {name: _entrywise(name, *row) for name, row in rows.items()}
    same = {name: getattr(numpy, name) for name in ("abs", "arange", "array", "clip", "copy", "einsum", "full", "inf")}

    def largest(x: Any, axis: Any, initial: float = -math.inf) -> Any:
        axes = axis if isinstance(axis, tuple) else (axis,)
        return reduce(lambda y, a: entrywise["maximum"].reduce(y, a), sorted(axes, reverse=True), x)

    def real(x: Any) -> Any:
        return x if numpy.asarray(x).dtype == object else numpy.float64(x)

    return SimpleNamespace(**entrywise, **same, max=largest, vdot=lambda a, b: (a * b).sum(), float64=real)


def _on_symbols(function: Any) -> Callable[..., Any]:
    """The same code, and that of its helpers, with another meaning for `numpy`."""
    namespace = dict(function.__globals__, numpy=_numpy_on_symbols())
    for name, helper in function.__globals__.items():
        if isinstance(helper, FunctionType):
            namespace[name] = FunctionType(helper.__code__, namespace)
    return FunctionType(function.__code__, namespace)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    return value if isinstance(value, int) else numpy.size(value)


def _unknown(block: Block, shape: tuple[int, ...]) -> Any:
    return numpy.array([Entry(block, block.names.new("x")) for _ in range(math.prod(shape))]).reshape(shape)[()]


def _symbols(block: Block, code: Code, value: Any) -> Any:
    """Stands for an argument like `value`."""
    if isinstance(value, dict):
        return {member: _symbols(block, subscript(code, member), item) for member, item in value.items()}
    if isinstance(value, float):
        return Entry(block, block.let(call("float", code)))
    if not isinstance(value, numpy.ndarray):
        return value  # a size
    entries = _unknown(block, value.shape)
    block.assign(_nested(entries), method(code, "tolist"))
    return entries


def _nested(x: Any) -> Code:
    return sp.Tuple(*map(_nested, x), sympify=False) if isinstance(x, numpy.ndarray) and x.ndim else _code(x)


def _result(x: Any) -> Code:
    if isinstance(x, dict):
        return Members(*(part for member in x for part in (sp.Integer(member), _result(x[member]))))
    if not numpy.size(x):
        raise Unsuited
    return call("numpy.array" if numpy.ndim(x) else "numpy.float64", _nested(x))


def _compiled(block: Block, parameters: Sequence[sp.Symbol], write: Callable[[], Sequence[Any]]) -> Any:
    """The function that returns what `write` does after it has filled the block, or None if that cannot be done."""
    try:
        with numpy.errstate(all="ignore"):
            return lambdified(parameters, block, list(map(_result, write())), {"math": math, "numpy": numpy})
    except (
        Unsuited,
        AttributeError,
        TypeError,
        ValueError,
        SystemError,
    ):  # the others are NumPy's ways to refuse symbols
        return None


def _is_small(arguments: Sequence[Any]) -> bool:
    return sum(map(_size, arguments)) <= MOST_OPERATIONS // 2


def written_out(function: Callable[..., Any], arguments: Sequence[Any]) -> Callable[..., Any]:
    """A quicker `function` for arguments of these shapes and sizes, if there is one.

    The arguments are floats and sizes: neither labels nor functions.
    """
    block = Block(Names(["math", "numpy"]))
    parameters = [block.names.new("argument") for _ in arguments]
    symbols = map(partial(_symbols, block), parameters, arguments)
    if not _is_small(arguments):
        return function
    quick = _compiled(block, parameters, lambda: _on_symbols(function)(*symbols))

    def run(*values: Any) -> Any:
        try:
            return quick(*values)
        except RAISED:
            return function(*values)

    return run if quick else function


def written_out_loop(
    step: Callable[[Callable[..., Any], Sequence[Any], Sequence[Any]], tuple[Any, Sequence[Any]]],
    function: Callable[..., Any],
    state: Sequence[Any],
    item: Sequence[Any],
) -> Callable[..., Any] | None:
    """`loop(figures, items, *state)`, which does `figure, state = step(function, state, item)` for each of the items.

    It puts the figures in the list `figures`, and returns the last state. The state is arrays and floats, and stays in
    Python's floats from the first item to the last. An item is a list of such values, each as nested lists.
    """
    block = Block(Names(["math", "numpy"]))
    figures, items, number = map(block.names.new, ("figures", "items", "number"))
    parameters, inside = [block.names.new("argument") for _ in state], block.inner()

    def write() -> Sequence[Any]:
        before, now = ([_unknown(inside, numpy.shape(x)) for x in values] for values in (state, item))
        for x, parameter in zip(before, parameters, strict=True):
            block.assign(_nested(x), method(parameter, "tolist"))
        figure, after = step(_on_symbols(function), before, now)
        inside.assign(subscript(figures, number), _nested(figure))
        old, new = ([entry for x in values for entry in numpy.ravel(x)] for values in (before, after))
        inside.assign(_nested(numpy.array(old)), _nested(numpy.array(new, object)))
        block.nest("for {}, {} in enumerate({}):", (number, sp.Tuple(*map(_nested, now)), items), inside)
        return before

    return _compiled(block, [figures, items, *parameters], write) if _is_small([*state, *item]) else None
