"""From the index form to formulas, and the derivative of one formula in the entries that it reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction

from bpproof.model import integers, terms
from bpproof.model.elaborate import template
from bpproof.model.facts import Facts
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear
from bpproof.model.terms import Range, Term
from bpproof.steps import formulas
from bpproof.steps.context import Context
from bpproof.steps.formulas import ONE, ZERO, Formula, add, bind, element, guard, multiply, power, substitute, where

Slopes = dict[tuple[tuple[Range, ...], Formula], Formula]
"""The change in a formula is the sum, over the items and their ranges, of `value * (the change in the entry)`."""

UNKNOWN = Formula("unknown")
"""Stands for a slope of an arbitrary functional."""
_ARGUMENT = formulas.entry("(argument)", None, ())


def lift(term: Term, arguments: Mapping[terms.Parameter, Formula] | None = None) -> Formula:
    def inner(part: Term) -> Formula:
        return lift(part, arguments)

    match term:
        case terms.Number(value):
            return formulas.number(value)
        case terms.Pi():
            return Formula("pi")
        case terms.Whole(value):
            return formulas.whole(value)
        case terms.Ref(name, member, indices):
            return formulas.entry(name, member, indices)
        case terms.Parameter():
            return (arguments or {})[term]
        case terms.Add(parts):
            return add(map(inner, parts))
        case terms.Mul(parts):
            return multiply(map(inner, parts))
        case terms.Power(base, exponent):
            return formulas.raised(inner(base), inner(exponent))
        case terms.Apply(name, argument):
            return power(inner(argument), Fraction(1, 2)) if name == "sqrt" else _applied(name, 0, inner(argument))
        case terms.Generic(name, member, order, argument):
            return Formula("apply", (name, order), _optional(member), (inner(argument),))
        case terms.Call():
            return _call(term, inner(term.argument), arguments or {})
        case terms.Larger(left, right):
            a, b = inner(left), inner(right)
            is_min = a.coefficient <= 0 and b.coefficient <= 0  # the index form spells `min` with `max`
            return -Formula("min", None, (), (-a, -b)) if is_min else Formula("max", None, (), (a, b))
        case terms.Where(terms.IndexTest() as test, then, otherwise):
            return _test(test, True) * inner(then) + _test(test, False) * inner(otherwise)
        case terms.Where(terms.ValueTest(relation, left, right), then, otherwise):
            return where(relation, *map(inner, (left, right, then, otherwise)))
        case terms.Reduce(operation, over, body):
            each = inner(body)
            if operation != "max":
                return bind(operation, over, each)
            return -bind("smallest", over, -each) if each.coefficient < 0 else bind("largest", over, each)
        case terms.Array(axes, body):
            result = inner(body)
            for axis in reversed(axes):
                result = bind("array", axis, result)
            return result
        case terms.Functional(name, member, arrays):
            return Formula("functional", name, _optional(member), tuple(map(inner, arrays)))
        case terms.Derivative(body, variable, total):
            return formulas.slope("d" if total else "partial", inner(body), inner(variable))
        case terms.Stop(body):
            return Formula("stop", None, (), (inner(body),))
        case terms.Inverse(matrix, row, column):
            return Formula("inverse", None, (row, column), (inner(matrix),))
        case terms.Det(matrix):
            return Formula("det", None, (), (inner(matrix),))
        case terms.Chain(over, factor, row, column):
            return Formula("chain", None, (row, column), (bind("factors", over, inner(factor)),))
    raise TypeError(f"{term} has no value")


def _optional(member: Linear | None) -> tuple[Linear, ...]:
    return () if member is None else (member,)


def _applied(name: str, order: int, argument: Formula) -> Formula:
    return Formula("apply", (name, order), (), (argument,))


def _test(test: terms.IndexTest, truth: bool) -> Formula:
    if test.relation in ("==", "!="):
        return guard("==" if truth == (test.relation == "==") else "!=", test.difference)
    return formulas.guards(test.cases(truth)[0])


def _call(call: terms.Call, argument: Formula, arguments: Mapping[terms.Parameter, Formula]) -> Formula:
    """A given function keeps its name, unless it reads a quantity of the model as well as its argument."""
    is_closed = not any(isinstance(part, terms.Ref) for part in call.body.walk())
    if call.function is not None and is_closed and not (call.function in FUNCTIONS and call.order):
        return _applied(call.function, call.order, argument)
    if not call.order:
        return lift(call.body, {**arguments, call.parameter: argument})
    context, body = Context(Facts()), lift(call.body, {**arguments, call.parameter: _ARGUMENT})
    for _ in range(call.order):
        found = slopes(context, body, _ARGUMENT.head[0])
        body = add(context.total(ranges, value) for (ranges, _), value in found.items())
    return context.replaced(body, "entry", lambda _, e: argument if e is _ARGUMENT else e)


def slopes(context: Context, e: Formula, name: str) -> Slopes:
    """How `e` changes with the entries of one quantity, with all other names held fixed."""
    if name not in e.names or e.kind == "stop":
        return {}
    if e.kind == "entry":
        return {((), e): ONE}
    if e.kind == "where":
        return _branches(context, e.head, *e.args, name=name)
    if e.kind in ("max", "min"):
        return _branches(context, ">", *(e.args if e.kind == "max" else e.args[::-1]), *e.args, name=name)
    result: Slopes = {}
    for inner, ranges, part, rate in _parts(context, e):
        for (own, read), value in slopes(inner, part, name).items():
            key = ((*ranges, *own), read)
            result[key] = result.get(key, ZERO) + rate * value
    return result


def _branches(context: Context, relation: str, *parts: Formula, name: str) -> Slopes:
    left, right, *branches = parts
    then, otherwise = (slopes(context, branch, name) for branch in branches)
    result: Slopes = {}
    for key in then | otherwise:
        a, b = then.get(key, ZERO), otherwise.get(key, ZERO)
        # What is defined whichever branch is taken goes outside, where it can decide sums or join a matrix product.
        both = [x for x in (a, b) if x is not ZERO] or [ONE]
        shared = [f for f in both[0].factors if f.kind in ("guard", "entry") and all(f in x.factors for x in both)]
        sign = -1 if all(x.coefficient < 0 for x in both) else 1
        a, b = (multiply([f for f in x.factors if f not in shared], sign * x.coefficient) for x in (a, b))
        result[key] = multiply([*shared, where(relation, left, right, a, b)], sign)
    return result


_Part = tuple[Context, tuple[Range, ...], Formula, Formula]
"""A part of a formula at each index in some ranges, and the rate at which the formula changes with it."""


def _parts(context: Context, e: Formula) -> Iterable[_Part]:
    if e.kind in ("sum", "prod"):
        inner, over, body = context.open(e)
        return [(inner, (over,), body, ONE if e.kind == "sum" else multiply(_beside(e, over)))]
    if e.kind in ("largest", "smallest"):
        inner, ranges, body = _entries(context, e, e.kind)
        return [(inner, ranges, body, where("==", body, e, ONE, ZERO))]
    if e.kind in ("functional", "softmax", "inverse", "det"):
        arrays = [_entries(context, array) for array in e.args]
        return [(inner, axes, body, rate) for inner, axes, body in arrays for rate in _rates_in_array(e, axes)]
    if e.kind == "chain":
        return [_in_chain(context, e)]
    return [(context, (), part, rate) for part, rate in zip(e.args, _rates(e), strict=True)]


def _rates(e: Formula) -> list[Formula]:
    x = e.args[0]
    if e.kind == "add":
        return [ONE] * len(e.args)
    if e.kind == "mul":
        return [multiply([other for other in e.args if other is not factor], e.head) for factor in e.args]
    if e.kind == "power":
        return [multiply([power(x, e.head - 1)], e.head)]
    if e.kind == "raised":
        n = e.args[1]
        lower = formulas.whole(n.indices[0] - 1) if n.kind == "whole" else n - ONE
        return [n * formulas.raised(x, lower), e * _applied("log", 0, x)]
    name, order = e.head
    if name not in FUNCTIONS:
        return [Formula("apply", (name, order + 1), e.indices, e.args)]
    parameter, rate = template(FUNCTIONS[name].slope)
    return [lift(rate, {parameter: x})]


def _beside(e: Formula, over: Range) -> tuple[Formula, Formula]:
    """The parts of a product before and after one factor."""
    k = over.index.linear
    return Formula(e.kind, e.head, (over.low, k - 1), e.args), Formula(e.kind, e.head, (k + 1, over.high), e.args)


def _entries(context: Context, array: Formula, kind: str = "array") -> tuple[Context, tuple[Range, ...], Formula]:
    """Open the binders of one kind that a formula starts with."""
    axes = []
    while array.kind == kind:
        context, axis, array = context.open(array)
        axes.append(axis)
    return context, tuple(axes), array


def _rates_in_array(e: Formula, axes: tuple[Range, ...]) -> list[Formula]:
    at = [axis.index.linear for axis in axes]

    def of(kind: str, *indices: Linear) -> Formula:
        return Formula(kind, None, indices, e.args)

    if e.kind == "softmax":
        return [e * (guard("==", e.indices[0] - at[0]) - of("softmax", *at))]
    if e.kind == "inverse":
        return [-(of("inverse", e.indices[0], at[0]) * of("inverse", at[1], e.indices[1]))]
    return [e * of("inverse", at[1], at[0])] if e.kind == "det" else [UNKNOWN]


def _in_chain(context: Context, e: Formula) -> _Part:
    inner, over, factor = context.open(e.args[0])
    inner, (row, column), body = _entries(inner, factor)
    before, after = _beside(e.args[0], over)
    left = Formula("chain", None, (e.indices[0], row.index.linear), (before,))
    right = Formula("chain", None, (column.index.linear, e.indices[1]), (after,))
    return inner, (over, row, column), body, left * right


def with_softmax(context: Context, e: Formula) -> Formula:
    """`exp(u[j]) / sum(k, exp(u[k]))` as an entry of `softmax(u)`."""
    if not {"apply", "sum"} <= e.kinds:
        return e
    e = context.map(e, with_softmax)
    for total in (f.args[0] for f in e.factors if f.kind == "power" and f.head == -1 and f.args[0].kind == "sum"):
        (term,) = total.args
        if term.kind != "apply" or term.head != ("exp", 0) or total.indices[0] is not integers.ONE:
            continue
        array = Formula("array", total.head, total.indices, term.args)
        for top in (f for f in e.factors if f.kind == "apply" and f.head == term.head):
            for j in dict.fromkeys(n for part in top.walk() for n in part.indices if n.free <= top.free):
                if substitute(term, {total.head: j}) is top:
                    return with_softmax(context, e * total / top * Formula("softmax", None, (j,), (array,)))
    return e


def without_softmax(e: Formula) -> Formula:
    (array,) = e.args
    total = Formula("sum", array.head, array.indices, (_applied("exp", 0, array.args[0]),))
    return _applied("exp", 0, element(array, e.indices)) / total
