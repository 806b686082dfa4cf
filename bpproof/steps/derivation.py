"""A derivation as data. The kernel has passed every step in it."""

from __future__ import annotations

from dataclasses import dataclass

import sympy as sp

from bpproof.model.model import Model
from bpproof.model.statements import Claim, Definition, Loop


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
    axes: tuple[Loop, ...] = ()
    """The entry indices of `by_entry`, with their ranges."""


@dataclass(frozen=True)
class Derivation:
    model: Model
    """The given model, with `names` added."""
    of: sp.Expr
    names: tuple[Definition, ...]
    """Names that the derivation introduces for upstream gradients, such as `delta{l} = d(C, z{l})`."""
    gradients: tuple[Gradient, ...]
    """In the order in which a backward pass computes them."""

    def _repr_html_(self) -> str:
        from bpproof.write.notebook import derivation_html

        return derivation_html(self)

    def gradient(self, variable: sp.Expr | str, *, names: bool = False) -> sp.Expr:
        """`d(of, variable)`, for a whole quantity or for an entry such as `W[j, k]` or `W(l)[j, k]`.

        The gradients from above are written out, except in a recurrence, where they stay as `d(of, ...)`.
        With `names`, they are left as the names that the derivation gives them.
        """
        from bpproof.steps.lookup import gradient

        return gradient(self, variable, names)

    def algorithm(self) -> Algorithm:
        """The equations as definitions, and whether the kernel proves that they compute the true gradients."""
        from bpproof.steps.algorithm import algorithm

        return algorithm(self)


@dataclass(frozen=True)
class Algorithm:
    """The backward pass as a program: each gradient is computed from those before it, not from `d`."""

    model: Model
    """The derivation's model, with `definitions` added."""
    definitions: tuple[Definition, ...]
    claims: tuple[Claim, ...]
    """That each computed gradient that others are computed from is the true one, such as `g{l} = d(C, z{l})`."""
    proved: bool
    """Whether the kernel has proved all of `claims`; for a family, that is by induction."""
