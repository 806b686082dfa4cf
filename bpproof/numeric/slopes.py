"""What a prime means: the derivative of a given function's formula in its parameter."""

from __future__ import annotations

from fractions import Fraction

from bpproof.model import terms as T
from bpproof.model.elaborate import template
from bpproof.model.functions import FUNCTIONS
from bpproof.model.source import InputError
from bpproof.model.terms import ONE, ZERO, Term


def slope(term: Term, t: T.Parameter) -> Term:
    if term is t:
        return ONE
    if t not in term.walk():
        return ZERO
    match term:
        case T.Stop():
            return ZERO
        case T.Add(parts):
            return _sum([slope(part, t) for part in parts])
        case T.Mul(parts):
            return _sum([_product(*parts[:i], slope(part, t), *parts[i + 1 :]) for i, part in enumerate(parts)])
        case T.Power(base, exponent):
            by_base = _product(_power_rule(base, exponent), slope(base, t))
            return _sum([by_base, _product(term, T.Apply("log", base), slope(exponent, t))])
        case T.Apply("sigmoid", argument):
            parameter = T.Parameter("t")
            return _product(
                T.Call("sigmoid", parameter, T.Apply("sigmoid", parameter), 1, argument), slope(argument, t)
            )
        case T.Apply(name, argument):
            return _product(T.Call(None, *template(FUNCTIONS[name].slope), 0, argument), slope(argument, t))
        case T.Larger(left, T.Mul((T.Number(-1), right))) if left is right:
            below = T.Where(T.ValueTest(">", ZERO, left), T.MINUS_ONE, ZERO)
            return _product(T.Where(T.ValueTest(">", left, ZERO), ONE, below), slope(left, t))
        case T.Larger(left, right):
            return T.Where(T.ValueTest(">", left, right), slope(left, t), slope(right, t))
        case T.Generic(name, member, order, argument):
            return _product(T.Generic(name, member, order + 1, argument), slope(argument, t))
        case T.Call(name, parameter, body, order, argument):
            through = _product(T.Call(name, parameter, body, order + 1, argument), slope(argument, t))
            direct = ZERO if parameter is t else slope(body, t)
            return _sum([through, direct if direct is ZERO else T.Call(None, parameter, direct, order, argument)])
        case T.Where(test, then, otherwise):
            return T.Where(test, slope(then, t), slope(otherwise, t))
        case T.Reduce("sum", over, body):
            return T.Reduce("sum", over, slope(body, t))
    raise InputError("a prime cannot be computed through this function", help="write the function as a definition")


def expanded(call: T.Call) -> Term:
    """The formula in `call.parameter` that the call computes."""
    body, order = call.body, call.order
    if order and is_sigmoid(call):
        body, order = T.Mul((body, T.Apply("sigmoid", T.negative(call.parameter)))), order - 1
    for _ in range(order):
        body = slope(body, call.parameter)
    return body


def is_sigmoid(call: T.Call) -> bool:
    return isinstance(call.body, T.Apply) and (call.body.function, call.body.argument) == ("sigmoid", call.parameter)


def _power_rule(base: Term, n: Term) -> Term:
    if isinstance(n, T.Number):
        return _product(n, T.Power(base, T.Number(n.value - 1))) if n.value else ZERO
    if isinstance(n, T.Whole):
        return T.Where(T.IndexTest("==", n.value), ZERO, _product(n, T.Power(base, T.Whole(n.value - 1))))
    return _product(n, T.Power(base, T.Add((n, T.Number(Fraction(-1))))))


def _sum(parts: list[Term]) -> Term:
    kept = tuple(part for part in parts if part is not ZERO)
    return T.Add(kept) if kept[1:] else kept[0] if kept else ZERO


def _product(*parts: Term) -> Term:
    return ZERO if ZERO in parts else T.Mul(parts)
