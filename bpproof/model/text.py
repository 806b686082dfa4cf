"""Expressions as `.bp` text. What is printed reads back with the same meaning."""

from __future__ import annotations

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import nodes
from bpproof.model.functions import ROW_OF_CLASS

OR, AND, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)
_INFIX = {nodes.MatMul: "@", nodes.Quotient: "//", nodes.Remainder: "%"}


def text(expression: sp.Basic, level: int = OR) -> str:
    """The expression, in brackets if it binds less tightly than `level`."""
    written, binding = _written(nodes.in_own_nodes(expression))
    return f"({written})" if binding < level else written


def negated(term: sp.Expr) -> sp.Expr | None:
    """`u` if the term is written `-u`, without letting SymPy rearrange it."""
    if term.is_Rational or term.is_Float:
        return -term if term.is_negative else None
    first = negated(term.args[0]) if term.is_Mul else None
    if first is None:
        return None
    return nodes.unevaluated(sp.Mul, term.args[1:] if first is sp.S.One else (first, *term.args[1:]))


def _written(e: sp.Basic) -> tuple[str, int]:
    if e.is_Add:
        return _sum(e), SUM
    if isinstance(e, sp.Expr) and (positive := negated(e)) is not None:
        first = positive.args[0] if positive.is_Mul else positive
        rounds = isinstance(nodes.in_own_nodes(first), (nodes.Quotient, nodes.Remainder))  # -k // 2 is (-k) // 2
        return "-" + text(positive, ATOM if rounds else PRODUCT), PRODUCT if e.is_Mul or not e.is_Integer else SIGN
    if e.is_Mul:
        return _product(e.args), PRODUCT
    if e.is_Pow:
        if e.exp is sp.S.NegativeOne:
            return _product((e,)), PRODUCT
        if e.exp is sp.S.Half:
            return f"sqrt({text(e.base)})", ATOM
        return f"{text(e.base, ATOM)}^{text(e.exp, POWER)}", POWER
    if type(e) in _INFIX:
        return f"{text(e.args[0], PRODUCT)} {_INFIX[type(e)]} {text(e.args[1], SIGN)}", PRODUCT
    if isinstance(e, Relational):
        return f"{text(e.lhs, SUM)} {e.rel_op} {text(e.rhs, SUM)}", COMPARISON
    if isinstance(e, (nodes.AllOf, nodes.AnyOf)):
        word, level = (" and ", AND) if isinstance(e, nodes.AllOf) else (" or ", OR)
        return word.join(text(part, level) for part in e.args), level
    return _atom(e), PRODUCT if e.is_Rational and not e.is_Integer else ATOM


def _sum(e: sp.Add) -> str:
    written = text(e.args[0], SUM)
    for term in e.args[1:]:
        positive = negated(term)
        written += f" + {text(term, PRODUCT)}" if positive is None else f" - {text(positive, PRODUCT)}"
    return written


def _product(factors: tuple[sp.Expr, ...]) -> str:
    written = ""
    for factor in factors:
        if factor.is_Pow and factor.exp is sp.S.NegativeOne:
            written = f"{written or 1} / {text(factor.base, POWER)}"
        elif written:
            written += f" * {text(factor, POWER)}"
        else:
            written = text(factor, SIGN if isinstance(factor, nodes.MatMul) else PRODUCT)
    return written


def _atom(e: sp.Basic) -> str:
    if isinstance(e, sp.Symbol):
        return str(e.name)
    if isinstance(e, nodes.Decimal):
        return e.digits
    if isinstance(e, nodes.Member):
        return f"{text(e.args[0])}{{{_subscript(e.args[1])}}}"
    if isinstance(e, nodes.Entry):
        return f"{text(e.args[0], ATOM)}[{','.join(map(_subscript, e.args[1:]))}]"
    if isinstance(e, nodes.Transpose):
        return f"{text(e.args[0], ATOM)}.T"
    if isinstance(e, nodes.Call):
        return text(e.args[0]) + "'" * int(e.args[1]) + _arguments(e.args[2:])
    if isinstance(e, nodes.Reduction) and len(e.args) > 1:
        body, index, *bounds = e.args
        limits = f" in {_subscript(bounds[0])}..{_subscript(bounds[1])}" if bounds else ""
        return f"{e.word}({text(index)}{limits}, {text(body)})"
    if isinstance(e, nodes.Operation):
        return e.word + _arguments(e.args)
    if type(e) in ROW_OF_CLASS:
        return ROW_OF_CLASS[type(e)].name + _arguments(e.args)
    return "exp(1)" if e is sp.E else str(e)


def _arguments(arguments: tuple[sp.Basic, ...]) -> str:
    return f"({', '.join(map(text, arguments))})"


def _subscript(e: sp.Basic) -> str:
    if e.is_Add and e.args[0].is_Integer and (e.args[0].is_negative or negated(e.args[1]) is None):
        e = sp.Add(*e.args[1:], e.args[0], evaluate=False)  # SymPy keeps `l - 1` as `-1 + l`
    return text(e).replace(" ", "")
