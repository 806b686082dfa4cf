"""The statements of a model, as written: SymPy expressions and where they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import sympy as sp

from bpproof.model.nodes import Decimal
from bpproof.model.source import InputError, Span


class Loop(NamedTuple):
    """`for variable in low..high`"""

    variable: sp.Symbol
    low: sp.Expr
    high: sp.Expr


@dataclass(frozen=True, kw_only=True, eq=False)
class Statement:
    loops: tuple[Loop, ...] = ()
    span: Span | None = None
    spans: dict[sp.Basic, Span] = field(default_factory=dict, repr=False)
    """Where each subexpression first stands."""

    def error(self, cause: str, at: sp.Basic | None = None, help: str | None = None) -> InputError:
        return InputError(cause, self.spans.get(at, self.span), help)


@dataclass(frozen=True, kw_only=True, eq=False)
class Introduction(Statement):
    """A statement that gives a name, or some members of a family, a meaning."""

    name: str
    member: sp.Expr | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Size(Introduction):
    value: sp.Expr | tuple[int, ...] | None = None


Values = Fraction | tuple[Any, ...]
"""A number, or tuples of them nested once for each axis."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration(Introduction):
    role: Literal["input", "param"]
    shape: tuple[sp.Expr, ...] = ()
    value: Values | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels(Introduction):
    """`index y[N] in low..high`"""

    shape: tuple[sp.Expr, ...]
    low: sp.Expr
    high: sp.Expr


@dataclass(frozen=True, kw_only=True, eq=False)
class Function(Introduction):
    """An arbitrary function or functional, or a given function if it has a body."""

    functional: bool = False
    parameters: tuple[sp.Symbol, ...] = ()
    body: sp.Expr | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Definition(Introduction):
    indices: tuple[sp.Symbol, ...] = ()
    body: sp.Expr


@dataclass(frozen=True, kw_only=True, eq=False)
class Assumption(Statement):
    condition: sp.Basic


@dataclass(frozen=True, kw_only=True, eq=False)
class Claim(Statement):
    """`sides[0] = sides[1] = ... ~ rounded`, under `conditions`."""

    name: str
    sides: tuple[sp.Expr, ...]
    rounded: Decimal | None = None
    conditions: tuple[sp.Basic, ...] = ()
    side_spans: tuple[Span, ...] = ()
    """One for each side, and one more for `rounded`. Empty for a claim built in Python."""


LAYER_MARKS = {"^l": "", "^(l)": "()", "^[l]": "[]"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Look(Statement):
    """`latex NAME: TEXT`, `describe NAME: TEXT` or `layers TEXT`. It changes documents, and no meaning."""

    aspect: str
    subject: str = ""
    text: str

    @property
    def marks(self) -> str | None:
        """For `layers`, the brackets round a member's label, if the text names a style."""
        return LAYER_MARKS.get("^" + "".join(c for c in self.text.removeprefix("^") if c not in "{} "))


def check_looks(statements: Sequence[Statement]) -> None:
    names = {s.name for s in statements if isinstance(s, Introduction)}
    seen: dict[tuple[str, str], Look] = {}
    for look in (s for s in statements if isinstance(s, Look)):
        if look.aspect == "layers" and look.marks is None:
            raise look.error(f"`{look.text}` is no style of layer labels", help="write `^l`, `^{(l)}` or `^{[l]}`")
        if look.aspect != "layers" and look.subject not in names:
            raise look.error(f"unknown name `{look.subject}`", help="give a name that the model declares or defines")
        if seen.setdefault((look.aspect, look.subject), look) is not look:
            raise look.error(f"a second `{f'{look.aspect} {look.subject}'.strip()}`", help="remove one")
