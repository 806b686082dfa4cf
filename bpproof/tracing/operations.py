"""The functions that build a trace. They tidy as they go, but never change a value or where it is defined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from math import inf, prod
from typing import Any

import numpy as np

from bpproof.tracing.graph import Node, Shape, Untraceable, in_order

Axes = tuple[int, ...]
FUNCTIONS = ("exp", "log", "tanh", "sigmoid", "softplus", "erf", "sin", "cos", "arctan")


def variable(name: str, shape: Shape) -> Node:
    return Node("input", (), tuple(shape), name)


def constant(value: Any, shape: Shape | None = None) -> Node:
    """A float keeps its dtype, which tells how finely it was rounded."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Untraceable(f"it computes with values of type {array.dtype}")
    shape = array.shape if shape is None else tuple(shape)
    if array.dtype.kind != "f" or (array.dtype != float and np.all(array == np.round(array))):
        array = array.astype(float)
    alike = array.size == 0 or (array == array.flat[0]).all()
    detail = np.asarray(array.flat[0] + 0 if array.size else 0.0) if alike else np.broadcast_to(array, shape)
    return Node("constant", (), shape, detail)


ZERO, ONE, MINUS_ONE, MINUS_INFINITY = map(constant, (0, 1, -1, -inf))
PI = Node("pi", (), ())


def rational(value: Fraction | int) -> Node:
    is_a_float = value.denominator == 1 and abs(value.numerator) < 2**53
    return constant(int(value)) if is_a_float else Node("number", (), (), Fraction(value))


def _common_shape(args: Iterable[Node]) -> Shape:
    shapes = {arg.shape for arg in args}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)


def _entrywise(op: str, args: Sequence[Node], detail: Any = None) -> Node:
    return Node(op, args, _common_shape(args), detail)


def _associative(op: str, args: Sequence[Node], neutral: Node) -> Node:
    kept = in_order(arg for arg in args if arg.op != "constant" or arg.number != neutral.number) or [neutral]
    return broadcast(kept[0] if len(kept) == 1 else _entrywise(op, kept), _common_shape(args or kept))


def _masked(node: Node) -> tuple[Node, Node] | None:
    """(c, a) if the node is a where c is 1 and minus infinity elsewhere, as the scores in masked attention are."""
    if node.op == "where" and node.args[2].number == -inf:
        return node.args[0], node.args[1]
    if node.op == "constant" and node.detail.ndim and (hidden := node.detail == -inf).any():
        return constant(~hidden), constant(np.where(hidden, 0, node.detail))
    return None


def add(*terms: Node) -> Node:
    for k, term in enumerate(terms):
        if masked := _masked(term):
            return where(masked[0], add(*terms[:k], masked[1], *terms[k + 1 :]), MINUS_INFINITY)
    return _associative("add", terms, ZERO)


def mul(*factors: Node) -> Node:
    if len(factors) == 2 and factors[0] is factors[1] and factors[0].varies:
        return power(factors[0], 2)
    if len(factors) == 2:
        for a, b in (factors, factors[::-1]):
            if a is MINUS_ONE and b.op == "constant":
                return constant(-b.detail, b.shape)
            if a is MINUS_ONE and b.op == "mul" and len(b.args) == 2 and b.args[0] is MINUS_ONE:
                return b.args[1]
    return _associative("mul", factors, ONE)


def negative(a: Node) -> Node:
    return mul(MINUS_ONE, a)


def subtract(a: Node, b: Node) -> Node:
    return add(a, negative(b))


def divide(a: Node, b: Node) -> Node:
    return mul(a, power(b, -1))


def power(base: Node, exponent: Node | Fraction | int) -> Node:
    if isinstance(exponent, Node):
        if (number := exponent.number) is not None and abs(number) < 1000:
            near = Fraction(number).limit_denominator(10_000)
            if abs(near - number) <= 4 * np.finfo(exponent.detail.dtype).eps * max(abs(number), 1e-2):
                return broadcast(power(base, near), _common_shape((base, exponent)))
        return apply("exp", mul(exponent, apply("log", base)))
    if exponent in (0, 1):
        return base if exponent else constant(1, base.shape)
    return _entrywise("power", [base], Fraction(exponent))


def sqrt(a: Node) -> Node:
    return power(a, Fraction(1, 2))


def apply(function: str, a: Node) -> Node:
    if function not in FUNCTIONS:
        raise Untraceable(f"it uses the function `{function}`")
    if function == "exp" and (masked := _masked(a)):
        return where(masked[0], apply("exp", masked[1]), ZERO)
    return _entrywise("apply", [a], function)


def maximum(a: Node, b: Node) -> Node:
    if -inf in (a.number, b.number):
        return broadcast(b if a.number == -inf else a, _common_shape((a, b)))
    return a if a is b else _entrywise("maximum", in_order((a, b)))


def minimum(a: Node, b: Node) -> Node:
    return negative(maximum(negative(a), negative(b)))


def absolute(a: Node) -> Node:
    return maximum(a, negative(a))


def sign(a: Node) -> Node:
    return subtract(greater(a, ZERO), greater(ZERO, a))


def logical_not(a: Node) -> Node:
    """`a` holds 0 and 1. `and` is `mul`."""
    return constant(1 - a.detail, a.shape) if a.op == "constant" else subtract(ONE, a)


def logical_or(a: Node, b: Node) -> Node:
    return logical_not(mul(logical_not(a), logical_not(b)))


def _floored(a: Node, floor: Node) -> Node | None:
    """x, if `a` is maximum(x, floor)."""
    return a.args[a.args[0] is floor] if a.op == "maximum" and floor in a.args and not floor.shape else None


def greater(a: Node, b: Node) -> Node:
    if x := _floored(a, b):
        return greater(x, b)
    tied = _among_largest(b, a)
    return logical_not(tied) if tied else _compared("greater", [a, b])


def _compared(op: str, args: list[Node]) -> Node:
    """A branch is tested against a number before its entries are moved, so that the two are seen to be related."""
    for k, (moved, other) in enumerate((args, args[::-1])):
        is_a_branch = moved.op == "gather" and any(source.op in ("maximum", "where") for source in moved.args)
        if is_a_branch and not other.shape and not other.varies:
            return gather([_entrywise(op, [s, other][:: -1 if k else 1]) for s in moved.args], moved.detail)
    return _entrywise(op, args)


def greater_equal(a: Node, b: Node) -> Node:
    return _among_largest(a, b) or logical_not(greater(b, a))


def equal(a: Node, b: Node) -> Node:
    for one, other in ((a, b), (b, a)):
        if _floored(one, other):
            return logical_not(greater(one, other))
    return _among_largest(a, b, True) or _among_largest(b, a, True) or _compared("equal", in_order((a, b)))


def where(condition: Node, a: Node, b: Node) -> Node:
    """`condition` holds 0 and 1."""
    if condition.number is not None:
        return broadcast(a if condition.number else b, _common_shape((condition, a, b)))
    if a.number == -inf and b.number != -inf:
        return where(logical_not(condition), b, a)
    return _entrywise("where", [condition, a, b])


# Moving entries


def positions(shape: Shape) -> np.ndarray:
    return np.arange(prod(shape)).reshape(shape)


def starts(sources: Sequence[Node]) -> np.ndarray:
    """Where each source begins when they are flattened and joined, and then the end."""
    return np.cumsum([0, *(source.size for source in sources)])


def origin(node: Node) -> tuple[tuple[Node, ...], np.ndarray]:
    """Any node as a gather."""
    return (node.args, node.detail) if node.op == "gather" else ((node,), positions(node.shape))


def parts(sources: Sequence[Node], index: np.ndarray) -> list[tuple[Node, np.ndarray, np.ndarray]]:
    """For each source that a gather reads: where in the result it is read, and which of its entries."""
    if len(sources) == 1:
        return [(sources[0], np.ones(index.shape, bool), index.ravel())]
    begin = starts(sources)
    which = np.searchsorted(begin, index, "right") - 1
    return [(sources[k], which == k, index[which == k] - begin[k]) for k in np.unique(which)]


def gather(sources: Sequence[Node], index: Any) -> Node:
    index = np.asarray(index, np.int64)
    if not index.size:
        return constant(0, index.shape)
    read: list[tuple[Node, np.ndarray, Any]] = []
    for source, here, entries in parts(sources, index):
        if source.op == "gather":
            for inner, within, inner_entries in parts(source.args, source.detail.ravel()[entries]):
                place = np.zeros(index.shape, bool)
                place[here] = within
                read.append((inner, place, inner_entries))
        else:
            read.append((source, here, entries))
    if all(source.op == "constant" for source, _, _ in read):
        values = np.empty(index.shape, np.result_type(*{source.detail.dtype for source, _, _ in read}))
        for source, here, entries in read:
            values[here] = source.detail.ravel()[entries] if source.detail.ndim else source.detail
        return constant(values)
    read = [(s, here, entries) if s.number is None else (constant(s.detail), here, 0) for s, here, entries in read]
    kept = in_order({source for source, _, _ in read})
    begin, index = dict(zip(kept, starts(kept), strict=False)), np.empty(index.shape, np.int64)
    for source, here, entries in read:
        index[here] = entries + begin[source]
    if len(kept) == 1 and kept[0].shape == index.shape and np.array_equal(index, positions(index.shape)):
        return kept[0]
    return Node("gather", kept, index.shape, index)


def rearranged(a: Node, move: Callable[[np.ndarray], Any]) -> Node:
    """What `move` does to an array, if all that it does is to pick, repeat and reorder entries."""
    return gather([a], move(positions(a.shape)))


def joined(args: Sequence[Node], join: Callable[[list[np.ndarray]], Any]) -> Node:
    """The same for several arrays, as in `joined(nodes, np.concatenate)`."""
    return gather(args, join([positions(arg.shape) + start for arg, start in zip(args, starts(args), strict=False)]))


def reshape(a: Node, shape: Shape) -> Node:
    return a if a.shape == shape else rearranged(a, lambda at: at.reshape(shape))


def broadcast(a: Node, shape: Shape) -> Node:
    if a.shape == shape:
        return a
    return constant(a.detail, shape) if a.op == "constant" else rearranged(a, lambda at: np.broadcast_to(at, shape))


def scatter(a: Node, index: Any, shape: Shape) -> Node:
    """`index` has the shape of `a`. Where no position comes twice, the result is a gather."""
    index = np.asarray(index, np.int64)
    back = np.full(prod(shape), a.size)
    back[index.ravel()] = np.arange(a.size)
    if np.count_nonzero(back < a.size) == a.size:
        return gather([a, ZERO], back.reshape(shape))
    return Node("scatter", [a], tuple(shape), index)


# Reductions


def einsum(args: Sequence[Node], axes: Sequence[Sequence[Any]], result: Sequence[Any]) -> Node:
    """`einsum([A, x], ["ij", "j"], "i")`. Axes of one name have one size."""
    number = {name: k for k, name in enumerate(dict.fromkeys(name for each in axes for name in each))}
    sizes: dict[Any, int] = {}
    for arg, names in zip(args, axes, strict=True):
        if any(sizes.setdefault(name, n) != n for name, n in zip(names, arg.shape, strict=True)):
            raise ValueError(f"the shapes {[arg.shape for arg in args]} do not fit in a product")
    shape = tuple(sizes[name] for name in result)
    if 0 in sizes.values():
        return constant(0, shape)
    spec = tuple(tuple(number[name] for name in each) for each in axes), tuple(number[name] for name in result)
    if len(args) == 2 and args[0] is args[1] and spec[0][0] == spec[0][1]:
        return einsum([power(args[0], 2)], axes[:1], result)
    return args[0] if spec[0] == (spec[1],) else Node("einsum", args, shape, spec)


def matmul(a: Node, b: Node) -> Node:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast(x, batch + x.shape[-2:]) if x.shape[:-2] else x for x in (a, b))
    outer, rows, columns = [*range(len(batch))], ["i"] * (len(a.shape) > 1), ["k"] * (len(b.shape) > 1)
    axes = [outer[: len(a.shape[:-2])] + rows + ["j"], outer[: len(b.shape[:-2])] + ["j"] + columns]
    return einsum([a, b], axes, outer + rows + columns)


def axes_of(a: Node, axis: int | Sequence[int] | None) -> Axes:
    every = range(len(a.shape))
    return tuple(every) if axis is None else tuple(sorted(every[k] for k in np.ravel(axis).astype(int)))


def reduced_shape(a: Node, axes: Axes, keepdims: bool) -> Shape:
    return tuple(1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes)


def total(a: Node, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Node:
    axes, every = axes_of(a, axis), range(len(a.shape))
    return reshape(einsum([a], [every], [k for k in every if k not in axes]), reduced_shape(a, axes, keepdims))


def mean(a: Node, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Node:
    return divide(total(a, axis, keepdims), constant(prod(a.shape[k] for k in axes_of(a, axis))))


def summed_to(a: Node, shape: Shape) -> Node:
    """The adjoint of broadcasting."""
    padded = (1,) * (len(a.shape) - len(shape)) + shape
    axes = [k for k, n in enumerate(a.shape) if padded[k] != n]
    return reshape(total(a, axes) if axes else a, shape)


def windows(a: Node, axis: int | Sequence[int] | None) -> Node:
    """A matrix with one row for each entry of a reduction over these axes."""
    axes = axes_of(a, axis)
    width = prod(a.shape[k] for k in axes)
    return rearranged(a, lambda at: np.moveaxis(at, axes, range(-len(axes), 0)).reshape(-1, width))


def largest(a: Node, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Node:
    rows = windows(a, axis)
    (source, *others), index = origin(rows)
    if source.op == "max" and not others:  # a maximum of maxima is one maximum
        rows = rearranged(source.args[0], lambda at: np.sort(at[index].reshape(len(index), -1)))
    rows = _in_source_order(rows)
    return reshape(Node("max", [rows], rows.shape[:1]), reduced_shape(a, axes_of(a, axis), keepdims))


def _in_source_order(rows: Node) -> Node:
    return gather(rows.args, np.sort(rows.detail)) if rows.op == "gather" else rows


def first_largest(rows: Node) -> Node:
    """argmax along the rows of a matrix, as a mask."""
    return Node("first", [rows], rows.shape)


def _among_largest(a: Node, top: Node, of_minima: bool = False) -> Node | None:
    """The mask `a == top`, if each entry of `top` is a maximum in which that entry of `a` takes part.

    A minimum is the negative of a maximum.
    """
    source, *others = top.args if top.op == "gather" else (top,)
    if source.op == "mul" and not others and source.args[0] is MINUS_ONE and len(source.args) == 2 and of_minima:
        return _among_largest(negative(a), gather([source.args[1]], origin(top)[1]))
    if source.op != "max" or others:
        return None
    (rows,) = source.args
    (own, entries), (theirs, candidates) = origin(a), origin(rows)
    if own != theirs:
        return None
    row, entries = np.broadcast_arrays(origin(top)[1], entries)
    span = int(starts(own)[-1])
    keys, wanted = (candidates + span * np.arange(len(candidates))[:, None]).ravel(), entries + span * row
    found = np.minimum(np.searchsorted(keys, wanted), keys.size - 1)
    return gather([Node("tied", [rows], rows.shape)], found) if np.array_equal(keys[found], wanted) else None


def cumulative_sum(a: Node, axis: int) -> Node:
    n, every = a.shape[axis], [*range(len(a.shape))]
    if n > 2000:
        raise Untraceable("it takes a cumulative sum of more than 2,000 terms")
    return einsum(
        [constant(np.tri(n)), a], [["to", every[axis]], every], ["to" if k == every[axis] else k for k in every]
    )


def inverse(matrix: Node) -> Node:
    transposed = rearranged(_square(matrix), np.transpose)
    if matrix.op == "gather" and transposed.op != "gather":
        return rearranged(inverse(transposed), np.transpose)
    return Node("inverse", [matrix], matrix.shape)


def determinant(matrix: Node) -> Node:
    return Node("det", [_square(matrix)], ())


def _square(matrix: Node) -> Node:
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise Untraceable("it takes the inverse or determinant of something other than one square matrix")
    return matrix


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other operands of the same shapes."""
    if tuple(args) == node.args:
        return node
    if node.op == "gather":
        return gather(args, node.detail)
    build: dict[str, Callable[..., Node]] = {"add": add, "mul": mul, "maximum": maximum, "where": where}
    return build[node.op](*args) if node.op in build else Node(node.op, args, node.shape, node.detail)
