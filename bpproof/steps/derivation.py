"""A derivation as data. The kernel has passed every step in it."""

from __future__ import annotations

from dataclasses import dataclass

import sympy as sp

from bpproof.model.model import Model
from bpproof.model.statements import Definition, Loop


@dataclass(frozen=True)
class Step:
    """`= expression`, with the reason: a few words, in which each `{}` stands for one of the `subjects`."""

    expression: sp.Expr
    reason: str
    subjects: tuple[sp.Expr, ...] = ()
    cites: tuple[str, ...] = ()
    """Names of the quantities whose definitions it uses, and labels of earlier gradients."""


@dataclass(frozen=True)
class Chain:
    """`left = steps[0] = steps[1] = ...` over the loops. Entry indices range over their axes."""

    left: sp.Expr
    steps: tuple[Step, ...]
    loops: tuple[Loop, ...] = ()

    @property
    def result(self) -> sp.Expr:
        return self.steps[-1].expression


@dataclass(frozen=True)
class Gradient:
    """The gradient in one quantity, or in a run of members of a family."""

    label: str
    """A valid claim name, unique in its derivation."""
    variable: sp.Expr
    """Whole, such as `W{l}`."""
    by_entry: Chain
    whole: Chain | None
    """The same result in matrix form, if there is one."""
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Derivation:
    model: Model
    """The given model, with `names` added."""
    of: sp.Expr
    names: tuple[Definition, ...]
    """Names that the derivation introduces for upstream gradients, such as `delta{l} = d(C, z{l})`."""
    gradients: tuple[Gradient, ...]
    """In the order in which a backward pass computes them."""
