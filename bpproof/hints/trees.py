"""Places in a formula as its author wrote it, and the same formula with something else put there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import nodes
from bpproof.model.network import Network
from bpproof.model.text import negated, text
from bpproof.write.renaming import is_compound, parts, rebuilt

Path = tuple[int, ...]
"""Which argument to take at each level."""
Role = Literal["value", "name", "integer", "condition", "fixed"]
"""A `name` is what a subscript is put on, or a derivative is taken in. Nothing else could stand at a `fixed` place."""


class Site(NamedTuple):
    path: Path
    node: sp.Basic
    role: Role
    parent: sp.Basic | None
    bound: tuple[sp.Symbol, ...]
    """The indices of the sums around it."""

    @property
    def is_term(self) -> bool:
        """Whether it is a whole side, or one term of a sum."""
        return self.parent is None or bool(self.parent.is_Add)


def in_own_nodes(e: sp.Basic) -> sp.Basic:
    e = nodes.in_own_nodes(e)
    return rebuilt(e, [in_own_nodes(arg) for arg in e.args]) if is_compound(e) else e


def sites(side: sp.Basic) -> Iterator[Site]:
    pending = [Site((), side, "value", None, ())]
    while pending:
        site = pending.pop()
        e = site.node
        if site.role != "fixed":
            yield site
        bound = (*site.bound, *e.args[1:2]) if isinstance(e, nodes.Reduction) else site.bound
        inner = [Site((*site.path, n), arg, _role(site, n), e, bound) for n, arg in enumerate(e.args)]
        pending += reversed(inner) if is_compound(e) else ()


def _role(site: Site, number: int) -> Role:
    e, arg = site.node, site.node.args[number]
    if not isinstance(arg, sp.Expr):
        return "fixed" if arg in (nodes.COLON, nodes.NEW_AXIS) else "condition"
    if isinstance(e, nodes.Member):
        return "integer" if number else "fixed"
    if isinstance(e, nodes.Entry):
        return "integer" if number else "name" if is_name(arg) else "value"
    if isinstance(e, nodes.Call):
        return "value" if number > 1 else "fixed"
    if isinstance(e, nodes.Reduction) and number:
        return "integer" if number > 1 else "fixed"
    if isinstance(e, (nodes.D, nodes.Partial)) and number:
        return "name"
    on_integers = isinstance(e, Relational) and not e.has(nodes.Named, nodes.Call)
    if on_integers or isinstance(e, (nodes.Kron, nodes.Eye, nodes.Quotient, nodes.Remainder)):
        return "integer"
    if is_inverse(e) and number or e.is_Mul and arg is sp.S.NegativeOne:  # how `/` and `-` are kept
        return "fixed"
    return "integer" if site.role == "integer" else "value"


def at(e: sp.Basic, path: Path) -> sp.Basic:
    for number in path:
        e = e.args[number]
    return e


def put(e: sp.Basic, path: Path, new: sp.Basic) -> sp.Basic:
    if not path:
        return new
    args = list(e.args)
    args[path[0]] = put(args[path[0]], path[1:], new)
    return rebuilt(e, args)


def substituted(e: sp.Basic, new: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """Unlike `xreplace`, this keeps the author's order. It may capture an index, which makes a guess wrong, no more."""
    if e in new or not is_compound(e):
        return new.get(e, e)
    args = [substituted(arg, new) for arg in e.args]
    if e.is_Add and len(args) == 2 and args[1].is_Integer and args[0] != e.args[0]:
        return shifted(args[0], int(args[1]))  # `l` and not `l+1-1`
    return rebuilt(e, args)


# Reading and building sums and products


def is_name(e: sp.Basic) -> bool:
    return isinstance(e, nodes.Named) or isinstance(e, nodes.Member) and isinstance(e.args[0], nodes.Named)


def is_inverse(e: sp.Basic) -> bool:
    return bool(e.is_Pow and e.exp is sp.S.NegativeOne)


def terms_of(e: sp.Expr) -> tuple[sp.Expr, ...]:
    return e.args if e.is_Add else (e,)


def factors_of(e: sp.Expr) -> tuple[sp.Expr, ...]:
    return tuple(each for arg in e.args for each in factors_of(arg)) if e.is_Mul else (e,)


def plus(terms: Sequence[sp.Expr]) -> sp.Expr:
    return nodes.unevaluated(sp.Add, terms) if terms else sp.S.Zero


def times(factors: Sequence[sp.Expr]) -> sp.Expr:
    kept = [each for each in factors if each is not sp.S.One]
    return nodes.unevaluated(sp.Mul, kept) if kept else sp.S.One


def power(base: sp.Expr, exponent: sp.Expr | int) -> sp.Expr:
    return nodes.unevaluated(sp.Pow, [base, sp.S(exponent)])


def inverse(e: sp.Expr) -> sp.Expr:
    return e.base if is_inverse(e) else power(e, -1)


def minus(e: sp.Expr) -> sp.Expr:
    positive = negated(e)
    return positive if positive is not None else -e if e.is_Rational else times([sp.S.NegativeOne, e])


def unsigned(e: sp.Expr) -> sp.Expr:
    return e if negated(e) is None else minus(e)


def scaled(e: sp.Expr, factor: sp.Expr) -> sp.Expr:
    """As one would write it: a number goes first, any other factor last, and a minus stays in front."""
    if negated(e) is not None:
        return minus(scaled(minus(e), factor))
    own = e.args if e.is_Mul else (e,)
    return times([factor, *own] if factor.is_Integer else [*own, factor])


def multiple(e: sp.Expr, factor: sp.Rational) -> sp.Expr:
    """With the numbers among its factors made one."""
    numbers = [each for each in factors_of(e) if (inverse(each) if is_inverse(each) else each).is_Rational]
    factor = sp.Mul(factor, *(each.doit() for each in numbers))
    rest = [each for each in factors_of(e) if each not in numbers]
    positive = times([sp.Integer(abs(factor.p)), *rest, *([inverse(sp.Integer(factor.q))] if factor.q > 1 else [])])
    return positive if factor > 0 else minus(positive)


def shifted(e: sp.Expr, step: int) -> sp.Expr:
    """`l+1` for `l`, and `l` for `l-1`."""
    terms = list(terms_of(e))
    place = next((n for n, term in enumerate(terms) if term.is_Integer), len(terms))
    total = sum(terms[place : place + 1], sp.Integer(step))
    terms[place : place + 1] = [total] if total else []
    return plus(terms)


# Claims that say nothing


def unordered(e: sp.Basic) -> Hashable:
    """Equal for formulas that differ only in the order of terms and factors."""
    if e.is_Add or e.is_Mul:
        return type(e).__name__, frozenset(Counter(map(unordered, factors_of(e) if e.is_Mul else e.args)).items())
    if isinstance(e, (nodes.Member, nodes.Entry)):
        return (
            type(e).__name__,
            unordered(e.args[0]),
            *(text(index.doit().expand()) if index.args else text(index) for index in e.args[1:]),
        )
    return (type(e).__name__, *map(unordered, e.args)) if is_compound(e) else text(e)


def idle_parts(network: Network, side: sp.Basic) -> int:
    """How many parts are like `u - u`, `u / u`, `kron(i, i)`, or a derivative in something that is not read."""
    return sum(_is_idle(network, e) for e in parts([side]))


def _is_idle(network: Network, e: sp.Basic) -> bool:
    if e.is_Add or e.is_Mul:
        operands = e.args if e.is_Add else factors_of(e)
        keys = {unordered(each) for each in operands if each is not sp.S.One}
        return any(unordered((minus if e.is_Add else inverse)(each)) in keys for each in operands)
    if isinstance(e, (nodes.D, nodes.Partial)):
        read, variable = (names_in(network, each) for each in e.args)
        direct = [*read, *(source for name in read for source in network.order.reads[name])]
        reached = network.order.upstream(read) if isinstance(e, nodes.D) else direct
        return e.args[0] == e.args[1] or set(variable[:1]).isdisjoint(reached)
    return isinstance(e, (nodes.Kron, Relational)) and e.args[0] == e.args[1]


def names_in(network: Network, *formulas: sp.Basic) -> list[str]:
    return list(
        dict.fromkeys(e.name for e in parts(formulas) if isinstance(e, nodes.Named) and e.name in network.clauses)
    )
