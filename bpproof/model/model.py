"""The Model: statements in SymPy, made by a reader or by calls from Python."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from inspect import signature
from typing import Any, Literal

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.arithmetic import exact
from bpproof.model.build import build, within_limits
from bpproof.model.claims import CheckedClaim
from bpproof.model.network import Network
from bpproof.model.pickling import as_written
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Loop, Statement

Over = Sequence[Any]
"""A range `(l, 1, L)`, or a list of them."""


@dataclass(frozen=True)
class FunctionName:
    """A declared function: `f(z)`, `f.prime(z)`, and `f.member(l)(z)` in a family."""

    symbol: sp.Expr
    order: int = 0

    def __call__(self, *arguments: Any) -> sp.Expr:
        return nodes.Call(self.symbol, self.order, *arguments)

    @property
    def prime(self) -> FunctionName:
        return FunctionName(self.symbol, self.order + 1)

    def member(self, member: Any) -> FunctionName:
        return FunctionName(nodes.Member(self.symbol, member), self.order)


@dataclass(frozen=True)
class SizeFamily:
    """`n(l)` is the size `n{l}`."""

    symbol: sp.Symbol

    def __call__(self, member: Any) -> sp.Expr:
        return nodes.Member(self.symbol, member)


class Model:
    """A network and claims about it. Each method adds the `.bp` statement of the same name.

    Nothing is checked until the model is used, so statements may come in any order.
    """

    def __init__(
        self, title: str = "", statements: Iterable[Statement] = (), *, file: str = "", source: str = ""
    ) -> None:
        self.title, self.file, self.source = title, file, source
        self.statements = list(statements)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "network"}
        return _restored, (as_written(state),)

    def _repr_html_(self) -> str:
        from bpproof.write.notebook import model_html

        return model_html(self)

    def __getitem__(self, name: str) -> Any:
        """What stands for a declared or defined name in expressions."""
        found = next((s for s in self.statements if isinstance(s, statements.Introduction) and s.name == name), None)
        if found is None:
            raise KeyError(f"the model has no `{name}`")
        return _handle(found)

    @cached_property
    def network(self) -> Network:
        """The checked form. Raises InputError if a name is unknown, or a definition is circular or does not fit."""
        statements.check_looks(self.statements)
        return build(self.statements)

    @property
    def claims(self) -> list[Claim]:
        return [statement for statement in self.statements if isinstance(statement, Claim)]

    def checked(self, claim: Claim) -> CheckedClaim:
        """Any claim about this model's names, whether or not it is one of the model's own."""
        with within_limits(claim):
            return CheckedClaim(self.network, claim)

    def add(self, statement: Statement) -> Any:
        self.statements.append(statement)
        if not isinstance(statement, Claim):
            vars(self).pop("network", None)
        return _handle(statement) if isinstance(statement, statements.Introduction) else None

    def size(self, name: str, value: Any = None, *, members: tuple[Any, Any] | None = None) -> Any:
        """`size n`, `size n = 3`, or with `members=(0, L)` the family `size n{0..L}`."""
        fixed = tuple(map(int, value)) if isinstance(value, Iterable) else None if value is None else _expression(value)
        loops = _loops([(sp.Dummy("l", integer=True), *members)] if members else ())
        return self.add(statements.Size(name=_name(name), member=_member(None, loops), loops=loops, value=fixed))

    def sizes(self, names: str) -> tuple[sp.Symbol, ...]:
        return tuple(self.size(name) for name in names.replace(",", " ").split())

    def input(self, name: str, *shape: Any, value: Any = None, over: Over = (), member: Any = None) -> nodes.Named:
        """With `over=(l, 1, L)` it is a family, and with `member=0` one member of a family."""
        return self._declare("input", name, shape, value, _loops(over), member)

    def param(self, name: str, *shape: Any, value: Any = None, over: Over = (), member: Any = None) -> nodes.Named:
        return self._declare("param", name, shape, value, _loops(over), member)

    def _declare(
        self,
        role: Literal["input", "param"],
        name: str,
        shape: Sequence[Any],
        value: Any,
        loops: tuple[Loop, ...],
        member: Any,
    ) -> nodes.Named:
        return self.add(
            statements.Declaration(
                name=_name(name), role=role, shape=tuple(map(_expression, shape)), member=_member(member, loops),
                loops=loops, value=None if value is None else exact_values(value),
            )
        )  # fmt: skip

    def index(self, name: str, *shape: Any, among: tuple[Any, Any]) -> nodes.Named:
        """`index y[N] in 1..K` is `index("y", N, among=(1, K))`."""
        low, high = map(_expression, among)
        return self.add(statements.Labels(name=_name(name), shape=tuple(map(_expression, shape)), low=low, high=high))

    def function(self, name: str, body: Callable[..., Any] | None = None, *, over: Over = ()) -> FunctionName:
        """Any smooth function, or the one given as `lambda t: ...` on SymPy expressions."""
        loops = _loops(over)
        names = [] if body is None else body.variables if isinstance(body, sp.Lambda) else signature(body).parameters
        parameters = tuple(sp.Dummy(str(each), real=True) for each in names)
        formula = None if body is None else _expression(body(*parameters))
        return self.add(
            statements.Function(
                name=_name(name), member=_member(None, loops), loops=loops, parameters=parameters, body=formula
            )
        )

    def functional(self, name: str, *, over: Over = ()) -> FunctionName:
        loops = _loops(over)
        return self.add(
            statements.Function(name=_name(name), member=_member(None, loops), loops=loops, functional=True)
        )

    def name(self, name: str) -> nodes.Named:
        """A quantity that is defined later, as a recurrence needs."""
        return nodes.Named(_name(name))

    def define(self, name: str, *indices_and_body: Any, over: Over = (), member: Any = None) -> nodes.Named:
        """`define("z", j, formula)` by entry, or `define("z", formula)` whole.

        A range in `over` for an index that is not on the left makes it a family.
        """
        if not indices_and_body:
            raise InputError(f"`{name}` needs a formula")
        *left, body = indices_and_body
        flat = [i for each in left for i in (each if isinstance(each, (tuple, list)) else (each,))]
        indices, loops = tuple(nodes.in_own_nodes(_expression(i)) for i in flat), _loops(over)
        which = _member(member, [loop for loop in loops if loop.variable not in indices])
        return self.add(
            statements.Definition(name=_name(name), member=which, indices=indices, body=_expression(body), loops=loops)
        )

    def latex(self, name: str, latex: str) -> None:
        self.add(statements.Look(aspect="latex", subject=_name(name), text=latex))

    def describe(self, name: str, words: str) -> None:
        self.add(statements.Look(aspect="describe", subject=_name(name), text=words))

    def layers(self, style: str) -> None:
        """`"^l"`, `"^{(l)}"` or `"^{[l]}"`."""
        self.add(statements.Look(aspect="layers", text=style))

    def assume(self, condition: Any, *, over: Over = ()) -> None:
        self.add(statements.Assumption(condition=_condition(condition), loops=_loops(over)))

    def claim(self, name: str, *sides: Any, over: Over = (), given: Any = (), rounded: str | None = None) -> None:
        """The chain `sides[0] = sides[1] = ...`; `given` is its `if`, and `rounded="0.75"` its `~ 0.75`."""
        if len(sides) + (rounded is not None) < 2:
            raise InputError(f"the claim `{name}` needs two sides")
        conditions = tuple(map(_condition, given if isinstance(given, (tuple, list)) else (given,)))
        number = None if rounded is None else nodes.Decimal(str(rounded))
        self.add(
            Claim(
                name=name,
                sides=tuple(map(_expression, sides)),
                rounded=number,
                conditions=conditions,
                loops=_loops(over),
            )
        )


def _restored(state: bytes) -> Model:
    model = Model()
    vars(model).update(pickle.loads(state))
    return model


def _handle(statement: statements.Introduction) -> Any:
    if isinstance(statement, statements.Size):
        return nodes.size(statement.name) if statement.member is None else SizeFamily(nodes.size(statement.name))
    if isinstance(statement, statements.Function):
        return FunctionName(sp.Symbol(statement.name))
    return nodes.Named(statement.name)


def _name(name: str) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(f"{name!r} is not a name", help="use letters, digits and underscores")
    return name


def _expression(value: Any) -> sp.Expr:
    try:
        return sp.sympify(value, strict=True)
    except sp.SympifyError:
        raise InputError(f"{value!r} is not a SymPy expression", help="to read text, use `bpproof.loads`") from None


def _condition(value: Any) -> sp.Basic:
    if isinstance(value, bool):
        raise InputError(f"the condition is the Python value {value}", help="write `sympy.Eq(a, b)` for `a == b`")
    return _expression(value)


def _loops(over: Over) -> tuple[Loop, ...]:
    ranges = over if not over or isinstance(over[0], (tuple, list)) else [over]
    if any(len(each) != 3 for each in ranges):
        raise InputError(f"{over!r} is not a range", help="write `over=(l, 1, L)`")
    return tuple(Loop(*map(_expression, each)) for each in ranges)


def _member(member: Any, loops: Sequence[Loop]) -> sp.Expr | None:
    return _expression(member) if member is not None else loops[0].variable if loops else None


def exact_values(value: Any) -> statements.Values:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, tuple)):
        return tuple(map(exact_values, value))
    try:
        return exact(value) if isinstance(value, float) else Fraction(str(value))
    except ValueError:
        raise InputError(f"the value {value!r} is not a finite rational number") from None
