"""The SymPy nodes that SymPy lacks. None evaluates itself, so a model keeps what its author wrote."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import sympy as sp
from sympy.core.symbol import Str
from sympy.logic.boolalg import Boolean
from sympy.printing.precedence import PRECEDENCE

OPEN_ENDED = PRECEDENCE["Add"]
"""So that SymPy's own printers bracket a node that would seem to take in the factors after it."""


class Node:
    """What every node shares: subscripts, `@`, `.T`, and bpproof's printers behind SymPy's own."""

    __slots__ = ()
    _iterable = False
    __iter__ = None  # else Python would iterate for ever through __getitem__

    def __getitem__(self, indices: Any) -> Entry:
        return Entry(self, *(indices if isinstance(indices, tuple) else (indices,)))

    def __matmul__(self, other: sp.Expr) -> MatMul:
        return MatMul(self, other)

    def __rmatmul__(self, other: sp.Expr) -> MatMul:
        return MatMul(other, self)

    @property
    def T(self) -> Transpose:
        return Transpose(self)

    def _sympystr(self, printer: Any) -> str:
        from bpproof.model.text import text

        return text(self)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        from bpproof.write.latex import latex

        return latex(self) if exp is None else rf"\left({latex(self)}\right)^{{{exp}}}"


class Operation(Node, sp.Expr):
    is_commutative = True  # `*` is entrywise; only MatMul keeps an order
    is_number = False
    word = ""
    """How a `.bp` file calls it."""

    def __new__(cls, *args: Any) -> Any:
        # strict: a string is never handed to SymPy, which would run it as Python.
        return sp.Expr.__new__(cls, *[sp.sympify(arg, strict=True) for arg in args])


class Named(Node, sp.Symbol):
    """An input, a parameter or a defined quantity, whole. `W(l)` is member `l` of the family `W`."""

    def __new__(cls, name: str, **_: bool) -> Any:
        return super().__new__(cls, name, real=True)

    def __call__(self, member: Any) -> Member:
        return Member(self, member)


def index(name: str) -> sp.Symbol:
    return sp.Symbol(name, integer=True)


def size(name: str) -> sp.Symbol:
    return sp.Symbol(name, integer=True, positive=True)


class Decimal(Node, sp.AtomicExpr):
    """An exact rational that remembers its printed digits."""

    is_commutative = True
    is_number = True
    is_real = True
    digits: str

    def __new__(cls, digits: str) -> Any:
        self = sp.AtomicExpr.__new__(cls)
        self.digits = digits
        return self

    def __getnewargs__(self) -> tuple[str]:
        return (self.digits,)

    def _hashable_content(self) -> tuple[str]:
        return (self.digits,)

    @property
    def value(self) -> Fraction:
        return Fraction(self.digits)

    @property
    def unit(self) -> Fraction:
        """One unit of the last printed digit."""
        mantissa, _, exponent = self.digits.lower().partition("e")
        return Fraction(10) ** (int(exponent or 0) - len(mantissa.partition(".")[2]))

    def doit(self, **hints: Any) -> sp.Rational:
        return sp.Rational(self.value.numerator, self.value.denominator)

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return self.doit()._eval_evalf(prec)


class Member(Operation):
    """Member(family, l): `W{l}`, or the size `n{l}`."""

    _diff_wrt = True


COLON, NEW_AXIS = Str(":"), Str("None")


class Entry(Operation):
    """Entry(tensor, *indices). An index may also be COLON, which keeps an axis, or NEW_AXIS."""

    _diff_wrt = True

    def __new__(cls, tensor: Any, *indices: Any) -> Any:
        marked = [NEW_AXIS if i is None else COLON if isinstance(i, slice) and i == slice(None) else i for i in indices]
        return super().__new__(cls, tensor, *marked)

    def _eval_derivative(self, other: sp.Expr) -> sp.Expr:
        """For `sympy.diff`, which takes names to be independent. `d` is the derivative that follows definitions."""
        if not isinstance(other, Entry) or other.args[0] != self.args[0]:
            return sp.S.Zero
        return sp.Mul(*map(sp.KroneckerDelta, self.args[1:], other.args[1:]))


class Call(Operation):
    """Call(function, order, *arguments): a declared function or functional, or a derivative such as `tanh'`.

    `function` is a plain Symbol, or a Member of one.
    """

    def _eval_derivative(self, other: sp.Expr) -> sp.Expr | None:
        function, order, *arguments = self.args
        return Call(function, order + 1, *arguments) * arguments[0].diff(other) if len(arguments) == 1 else None


class MatMul(Operation):
    """MatMul(A, B): `A @ B`, as in NumPy."""


class Transpose(Operation):
    """Transpose(A): `A.T`. It leaves a vector as it is."""


class Outer(Operation):
    word = "outer"


class Diag(Operation):
    word = "diag"


class Trace(Operation):
    word = "trace"


class Inverse(Operation):
    word = "inv"


class Det(Operation):
    word = "det"


class Eye(Operation):
    word = "eye"


class Softmax(Operation):
    word = "softmax"


class Stop(Operation):
    word = "stop"


class Kron(Operation):
    word = "kron"


class Where(Operation):
    """Where(condition, then, otherwise). Unlike Piecewise, it never lifts a condition out of a sum."""

    word = "where"
    precedence = OPEN_ENDED

    def _eval_derivative(self, other: sp.Expr) -> sp.Expr:
        return Where(self.args[0], self.args[1].diff(other), self.args[2].diff(other))


class Maximum(Operation):
    word = "max"


class Minimum(Operation):
    word = "min"


class D(Operation):
    """D(u, v): the derivative of `u` when `v` alone is nudged and all that is defined from it follows."""

    word = "d"


class Partial(Operation):
    """Partial(u, v): the same through the definition of `u` only."""

    word = "partial"


class Reduction(Operation):
    """Reduction(body) over all entries, (body, k) over the axis that `k` stands in, or (body, k, low, high)."""

    precedence = OPEN_ENDED

    @property
    def free_symbols(self) -> set[sp.Basic]:
        inside = self.args[0].free_symbols - set(self.args[1:2])
        return inside.union(*[bound.free_symbols for bound in self.args[2:]])


class SumOver(Reduction):
    word = "sum"


class MeanOver(Reduction):
    word = "mean"


class MaxOver(Reduction):
    word = "max"


class MinOver(Reduction):
    word = "min"


class ProductOver(Reduction):
    word = "prod"


class Quotient(Operation):
    """Quotient(e, c): `e // c`."""


class Remainder(Operation):
    """Remainder(e, c): `e % c`."""

    precedence = OPEN_ENDED


class AllOf(Boolean):
    """`and`, in the author's order."""


class AnyOf(Boolean):
    """`or`, in the author's order."""


ARITY = {Outer: 2, Kron: 2, Where: 3, D: 2, Partial: 2} | dict.fromkeys(
    (Diag, Trace, Inverse, Det, Eye, Softmax, Stop), 1
)
"""The operations that a file calls by their word with a fixed number of arguments."""
REDUCTIONS = {node.word: node for node in (SumOver, MeanOver, MaxOver, MinOver, ProductOver)}
WORDS = (*(node.word for node in ARITY), *REDUCTIONS)


def unevaluated(operation: type[sp.Expr], operands: Sequence[sp.Expr]) -> sp.Expr:
    """Add, Mul or Pow as written. Even with `evaluate=False`, SymPy's constructors drop and cache operands."""
    if len(operands) == 1:
        return operands[0]
    node = sp.Expr.__new__(operation, *operands)
    node.is_commutative = True
    return node


def in_own_nodes(expression: sp.Basic) -> sp.Basic:
    """Spell the top of an expression with the node above that means the same as SymPy's, if there is one."""
    args = expression.args
    if isinstance(expression, (sp.Sum, sp.Product)):
        body = args[0]
        for limits in args[1:]:
            body = (SumOver if isinstance(expression, sp.Sum) else ProductOver)(body, *limits)
        return body
    if isinstance(expression, sp.Piecewise) and args[-1].cond is sp.true:
        result = args[-1].expr
        for branch in reversed(args[:-1]):
            result = Where(branch.cond, branch.expr, result)
        return result
    if isinstance(expression, sp.Heaviside):
        return Where(sp.Gt(args[0], 0, evaluate=False), 1, Where(sp.Lt(args[0], 0, evaluate=False), 0, args[1]))
    if isinstance(expression, sp.sign):
        return Where(sp.Gt(args[0], 0, evaluate=False), 1, Where(sp.Lt(args[0], 0, evaluate=False), -1, 0))
    if isinstance(expression, sp.floor):
        return Quotient(*sp.together(args[0]).as_numer_denom())
    if isinstance(expression, sp.Idx):
        return args[0]
    if isinstance(expression, sp.Indexed):
        return Entry(Named(expression.base.name), *args[1:])
    if isinstance(expression, sp.KroneckerDelta):
        return Kron(*args[:2])
    twin = _TWINS.get(type(expression))
    return twin(*args) if twin else expression


_TWINS = {sp.Max: Maximum, sp.Min: Minimum, sp.Mod: Remainder, sp.And: AllOf, sp.Or: AnyOf}
