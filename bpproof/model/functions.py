"""The table of scalar functions. Adding an activation is adding a row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

import sympy as sp

from bpproof.model.nodes import Maximum, Node, Where

t = sp.Symbol("t", real=True)


class Activation(Node, sp.Function):
    """A function of the table that SymPy lacks."""

    nargs = 1

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return FUNCTIONS[type(self).__name__].slope.xreplace({t: self.args[0]})

    def written_out(self) -> sp.Expr:
        return FUNCTIONS[type(self).__name__].meaning.xreplace({t: self.args[0]})


class sigmoid(Activation):
    """1 / (1 + exp(-t))"""


class softplus(Activation):
    """log(1 + exp(t))"""


class relu(Activation):
    """max(t, 0)"""


@dataclass(frozen=True)
class Function:
    """One row. `slope` and `meaning` are expressions in `t`."""

    name: str
    sympy: Callable[..., sp.Expr]
    slope: sp.Expr
    latex: str
    numpy: str
    """Source text in `{t}`, finite wherever the true value is."""
    ball: Callable[[Any], Any] | None = None
    """The function on a FLINT ball or power series. None where it has a kink: `meaning` then stands for it."""
    meaning: sp.Expr = None
    """The same function in terms of earlier rows."""
    domain: Literal["all", "positive", "nonnegative"] = "all"
    bounds: tuple[float, float] = (-inf, inf)
    """Every value lies strictly between these."""
    parity: Literal["odd", "even"] | None = None
    increasing: bool = False

    @property
    def kinked(self) -> bool:
        return self.ball is None


def _logistic(x: Any) -> Any:
    return 1 / (1 + (-x).exp())


_ROWS = [
    Function("exp", sp.exp, sp.exp(t), r"\exp", "numpy.exp({t})", lambda x: x.exp(), bounds=(0, inf), increasing=True),
    Function("log", sp.log, 1 / t, r"\log", "numpy.log({t})", lambda x: x.log(), domain="positive", increasing=True),
    Function(
        "sqrt", sp.sqrt, 1 / (2 * sp.sqrt(t)), r"\sqrt", "numpy.sqrt({t})", lambda x: x.sqrt(), domain="nonnegative"
    ),
    Function("sin", sp.sin, sp.cos(t), r"\sin", "numpy.sin({t})", lambda x: x.sin(), parity="odd"),
    Function("cos", sp.cos, -sp.sin(t), r"\cos", "numpy.cos({t})", lambda x: x.cos(), parity="even"),
    Function(
        "erf", sp.erf, 2 * sp.exp(-(t**2)) / sp.sqrt(sp.pi), r"\operatorname{erf}",
        "numpy.fromiter(map(math.erf, numpy.ravel({t}).tolist()), float).reshape(numpy.shape({t}))",
        lambda x: x.erf(), bounds=(-1, 1), parity="odd", increasing=True,
    ),
    Function(
        "sigmoid", sigmoid, sigmoid(t) * (1 - sigmoid(t)), r"\operatorname{sigmoid}",
        "(e := numpy.exp(numpy.minimum({t}, 40.0))) / (1.0 + e)", _logistic,
        meaning=1 / (1 + sp.exp(-t)), bounds=(0, 1), increasing=True,
    ),
    Function(
        "tanh", sp.tanh, 1 - sp.tanh(t) ** 2, r"\tanh", "numpy.tanh({t})", lambda x: 2 * _logistic(2 * x) - 1,
        meaning=1 - 2 / (1 + sp.exp(2 * t)), bounds=(-1, 1), parity="odd", increasing=True,
    ),
    Function(
        "softplus", softplus, sigmoid(t), r"\operatorname{softplus}",
        "numpy.maximum({t}, 0.0) + numpy.log1p(numpy.exp(-numpy.abs({t})))",
        lambda x: (1 + x.exp()).log(), meaning=sp.log(1 + sp.exp(t)), bounds=(0, inf), increasing=True,
    ),
    Function(
        "relu", relu, Where(t > 0, 1, 0), r"\operatorname{ReLU}", "numpy.maximum({t}, 0.0)", meaning=Maximum(t, 0)
    ),
    Function("abs", sp.Abs, Where(t > 0, 1, -1), r"\operatorname{abs}", "numpy.abs({t})", meaning=Maximum(t, -t)),
]  # fmt: skip

FUNCTIONS = {row.name: row for row in _ROWS}
ROW_OF_CLASS = {row.sympy: row for row in _ROWS}
