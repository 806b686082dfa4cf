"""Ready-made models."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

import sympy as sp

from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.model import FunctionName, Model
from bpproof.model.nodes import D, SumOver
from bpproof.model.source import InputError

Formula = Callable[..., Any]
Choice = TypeVar("Choice")
l, j, k = map(nodes.index, "ljk")


def _plus(*terms: Any) -> sp.Expr:
    """SymPy's own `+` and `*` would sort their operands out of the textbook's order."""
    return nodes.unevaluated(sp.Add, [sp.sympify(term, strict=True) for term in terms])


def _times(*factors: sp.Expr) -> sp.Expr:
    return nodes.unevaluated(sp.Mul, factors)


def quadratic(a: Any, y: Any) -> sp.Expr:
    return SumOver(_plus(a[j], -y[j]) ** 2, j) / 2


def cross_entropy(a: Any, y: Any) -> sp.Expr:
    """Each output is the probability of its own yes or no."""
    return -SumOver(_plus(_times(y[j], sp.log(a[j])), _times(_plus(1, -y[j]), sp.log(_plus(1, -a[j])))), j)


COSTS = {"quadratic": quadratic, "cross-entropy": cross_entropy}
_SYNONYMS = {
    "linear": "identity", "logistic": "sigmoid", "squarederror": "quadratic", "sse": "quadratic",
    "binarycrossentropy": "crossentropy", "bce": "crossentropy", "xent": "crossentropy",
}  # fmt: skip


_MEANINGS = {
    "n": "the width of a layer", "x": "the example", "y": "its target", "W": "the weights", "b": "the biases",
    "z": "the weighted inputs", "a": "the activations", "C": "the cost", "delta": "the errors",
}  # fmt: skip


def mlp(layers: Any = None, activation: str | Formula | None = None, cost: str | Formula | None = None) -> Model:
    """A fully connected network, with BP1-BP4 as its claims.

    `layers` is a list of widths, a number of layers of any widths, or any depth: None, a name or a SymPy symbol.
    `activation` is a name, a function of one SymPy expression, or None for any smooth function.
    `cost` is a name, a function of the outputs `a` and the targets `y`, or None for any smooth one. If the function
    gives a tensor, the cost is the sum of its entries.
    """
    net = Model("Backpropagation in a fully connected network")
    name, depth, widths = _layout(layers)
    L = net.size(name, depth)
    n = net.size("n", widths, members=(0, L))
    each_layer = (l, 1, L)
    sigma, slope = _activation(net, activation)
    formula = _cost(net, cost)
    x, y = net.input("x", n(0)), net.input("y", n(L))
    W, b = net.param("W", n(l), n(l - 1), over=each_layer), net.param("b", n(l), over=each_layer)

    a = net.define("a", j, x[j], member=0)
    z = net.define("z", j, _plus(SumOver(_times(W(l)[j, k], a(l - 1)[k]), k), b(l)[j]), over=each_layer)
    net.define("a", j, sigma(z(l)[j]), over=each_layer)
    total = _applied(formula, a(L), y)
    if callable(cost) and _has_axes(net, total):
        total = SumOver(total)
    C = net.define("C", total)
    delta = net.define("delta", j, D(C, z(l)[j]), over=each_layer)

    net.claim("BP1", delta(L)[j], _times(D(C, a(L)[j]), slope(z(L)[j])))
    if depth != 1:  # with one layer BP2 would be a claim about nothing
        handed_down = SumOver(_times(W(l + 1)[k, j], delta(l + 1)[k]), k)
        net.claim("BP2", delta(l)[j], _times(handed_down, slope(z(l)[j])), over=(l, 1, L - 1))
    net.claim("BP3", D(C, W(l)[j, k]), _times(a(l - 1)[k], delta(l)[j]), over=each_layer)
    net.claim("BP4", D(C, b(l)[j]), delta(l)[j], over=each_layer)
    for symbol, words in {name: "the number of layers", **_MEANINGS}.items():
        net.describe(symbol, words)
    _ = net.network  # so that a fault in a given formula shows here
    return net


def _layout(layers: Any) -> tuple[str, int | None, list[int] | None]:
    """The name of the depth, its value and the widths."""
    if layers is None or isinstance(layers, (str, sp.Symbol)):
        return "L" if layers is None else getattr(layers, "name", layers), None, None
    if _is_count(layers):
        return "L", int(layers), None
    widths = list(layers) if isinstance(layers, Iterable) else []
    if len(widths) < 2 or not all(map(_is_count, widths)):
        help = "give two or more widths, such as [784, 30, 10], or a number of layers; each is a whole number from 1"
        raise InputError(f"{layers!r} does not describe the layers", help=help)
    return "L", len(widths) - 1, list(map(int, widths))


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _activation(net: Model, activation: str | Formula | None) -> tuple[Formula, Formula]:
    """The function and its derivative."""
    if activation is None:
        sigma = net.function("sigma")
    elif callable(activation):
        sigma = net.function("sigma", lambda t: _applied(activation, t))
    elif (row := _choose("activation", activation, {**FUNCTIONS, "identity": None})) is None:
        sigma = net.function("sigma", lambda t: t)
    else:
        return row.sympy, FunctionName(sp.Symbol(row.name)).prime
    return sigma, sigma.prime


def _cost(net: Model, cost: str | Formula | None) -> Formula:
    if cost is None:
        return net.functional("cost")
    return cost if callable(cost) else _choose("cost", cost, COSTS)


def _applied(formula: Formula, *arguments: sp.Expr) -> sp.Expr:
    try:
        return formula(*arguments)
    except (TypeError, AttributeError) as error:
        cause = f"{getattr(formula, '__name__', formula)} cannot take {len(arguments)} SymPy expression(s): {error}"
        raise InputError(cause, help="build it from SymPy's functions, such as `sympy.tanh`, not NumPy's") from error


def _has_axes(net: Model, expression: Any) -> bool:
    trial = Model(statements=net.statements)
    trial.define("C", expression)
    return bool(trial.network.clauses["C"][0].axes)


def _choose(what: str, name: Any, choices: Mapping[str, Choice]) -> Choice:
    wanted = _letters(str(name))
    for choice, value in choices.items():
        if _letters(choice) == _SYNONYMS.get(wanted, wanted):
            return value
    raise InputError(f"unknown {what} {name!r}", help=f"choose from {', '.join(choices)}")


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
