"""The slips that people make, each as the small edit that would undo it. A new kind of slip is a rule here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from bpproof.hints import trees
from bpproof.hints.trees import Site, inverse, is_inverse, is_name, minus, plus, power, scaled, times, unsigned
from bpproof.hints.vocabulary import Vocabulary, function_of
from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.text import negated
from bpproof.write.renaming import rebuilt

TOKEN, WORD, PHRASE, ADDITION = 10, 20, 30, 50
"""The sizes of edits. Within one size, the likelier slip comes first."""
MOST_INSIDE = 10
"""How many terms and factors to try beside each single name."""


class Slip(NamedTuple):
    """In `words`, `{part}` should be `part`. Without that, the words are followed by what to write for what."""

    size: int
    kind: str
    words: str
    new: sp.Basic
    part: sp.Basic | None = None


def slips(site: Site, known: Vocabulary, misfit: bool) -> Iterator[Slip]:
    if site.role == "condition":
        yield from _comparisons(site.node)
        return
    yield from _names(site, known, misfit)
    yield from _subscripts(site.node)
    if site.role == "integer":
        yield from _integers(site, known)
    if site.role == "value":
        for rule in (_transposes, _functions, _operators, _numbers, _reductions, _sizes):
            yield from rule(site, known)
    if site.role != "name":
        yield from _signs(site)
        yield from _extras(site.node)


def _signs(site: Site) -> Iterator[Slip]:
    e, words = site.node, "the sign of {part} is wrong"
    if e.is_Add and len(e.args) == 2 and negated(e.args[1]) is not None and site.role == "value":
        yield Slip(TOKEN + 2, "sign", "a difference is the wrong way round", plus([minus(e.args[1]), minus(e.args[0])]))
    parent = site.parent
    passes_through = parent is not None and (parent.is_Mul or is_inverse(parent) or isinstance(parent, _LINEAR))
    if negated(e) is not None and not (parent is not None and parent.is_Mul and site.path[-1] == 0):
        yield Slip(TOKEN if site.is_term else TOKEN + 3, "sign", words, minus(e), minus(e))
    elif e is not sp.S.Zero and (site.is_term or site.role == "value" and not passes_through):
        is_later_term = site.is_term and site.path and site.path[-1]
        is_exponent = parent is not None and parent.is_Pow
        yield Slip(TOKEN + (1 if is_later_term else 9 if is_exponent else 3), "sign", words, minus(e), e)


_LINEAR = (nodes.MatMul, nodes.Outer, nodes.Transpose, nodes.SumOver, nodes.MeanOver, nodes.Diag, nodes.Trace)


def _may_be_matrix(e: sp.Basic, known: Vocabulary) -> bool:
    names = trees.names_in(known.network, e)
    is_scalar = isinstance(e, nodes.Entry) and not e.has(nodes.COLON, nodes.NEW_AXIS)
    return not is_scalar and (e.has(nodes.Outer, nodes.D) or any(len(known.shape(name)) > 1 for name in names))


def _transposes(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e = site.node
    if isinstance(e, nodes.Transpose):
        yield Slip(TOKEN, "transpose", "a transpose should not be there", e.args[0])
    elif not isinstance(site.parent, nodes.Transpose) and _may_be_matrix(e, known):
        size = TOKEN + 1 if is_name(e) or isinstance(e, (nodes.Inverse, nodes.D)) else WORD + 1
        yield Slip(size, "transpose", "a transpose is missing", nodes.Transpose(e))


def _flipped(e: sp.Expr) -> sp.Expr:
    return e.args[0] if isinstance(e, nodes.Transpose) else nodes.Transpose(e)


def _applied(function: sp.Expr, order: int, argument: sp.Expr) -> sp.Expr:
    if not order and isinstance(function, sp.Symbol) and function.name in FUNCTIONS:
        return FUNCTIONS[function.name].sympy(argument, evaluate=False)
    return nodes.Call(function, order, argument)


_ALIKE = (("sigmoid", "tanh", "softplus", "relu"), ("sin", "cos"), ("exp", "log"))


def _functions(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e = site.node
    if (function := function_of(e)) is not None:
        order, argument = int(e.args[1]) if isinstance(e, nodes.Call) else 0, e.args[-1]
        yield Slip(TOKEN + 1, "prime", "a prime is missing", _applied(function, order + 1, argument))
        if order:
            yield Slip(TOKEN, "prime", "a prime should not be there", _applied(function, order - 1, argument))
        alike = [sp.Symbol(name) for group in _ALIKE if str(function) in group for name in group]
        for other in dict.fromkeys([*known.functions, *alike]):
            yield Slip(WORD + 1, "name", "it is the wrong function", _applied(other, order, argument))
        yield Slip(WORD + 4, "function", "a function should not be there", argument)
    elif isinstance(e, (nodes.Diag, nodes.Inverse, nodes.Stop, nodes.Softmax, nodes.Trace, nodes.Det)):
        yield Slip(WORD + 4, "function", f"`{e.word}` should not be there", e.args[0])
    elif e.is_Pow and e.exp is sp.S.Half:
        yield Slip(WORD + 4, "function", "a root should not be there", e.base)
    if is_name(e) or isinstance(e, nodes.Entry) or e.is_Add:
        for other in known.functions:
            yield Slip(PHRASE + 5, "function", "a function is missing", _applied(other, 0, e))
    if site.parent is not None and is_inverse(site.parent):
        yield Slip(WORD + 2, "function", "a root is missing", power(e, sp.S.Half))
    if (is_name(e) or isinstance(e, nodes.Entry)) and not (site.parent is not None and site.parent.is_Pow):
        for scalar in known.differentiated:
            yield Slip(PHRASE + 2, "name", "a quantity stands in place of its gradient", nodes.D(scalar, e))
        yield Slip(PHRASE + 1, "power", "it should be the reciprocal", inverse(e))
    if is_name(e) and _may_be_matrix(e, known):
        yield Slip(PHRASE + 5, "function", "an inverse is missing", nodes.Inverse(e))
    if site.is_term and not e.has(nodes.Entry) and e.has(nodes.Named):
        yield Slip(PHRASE + 2, "function", "`diag` is missing", nodes.Diag(e))


def _names(site: Site, known: Vocabulary, misfit: bool) -> Iterator[Slip]:
    e, network = site.node, known.network
    own = e.args[0] if isinstance(e, nodes.Member) else e
    if not is_name(e) or own.name not in network.clauses:
        return
    shape = known.shape(own.name)
    for name in known.names:
        other, is_family = nodes.Named(name), network.is_family(name)
        same = known.shape(name) == shape
        if is_family == (own is not e):
            size = WORD if same else WORD + 2 if misfit or len(known.shape(name)) == len(shape) else PHRASE
            yield Slip(size, "name", "it is the wrong name", other(e.args[1]) if is_family else other)
        elif same:
            for new in map(other, known.members) if is_family else [other]:
                yield Slip(PHRASE + 3, "name", "it is the wrong name", new)


def _subscripts(e: sp.Basic) -> Iterator[Slip]:
    for a, b in combinations(range(1, len(e.args)), 2) if isinstance(e, nodes.Entry) else ():
        args = list(e.args)
        args[a], args[b] = args[b], args[a]
        yield Slip(TOKEN + 1, "indices", "two indices are swapped", rebuilt(e, args))


def _stands_alone(site: Site) -> bool:
    """If not, it is a term, and it is its sum that is off by one."""
    return site.parent is None or not (site.parent.is_Add or negated(site.parent) is not None)


def _integers(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e, parent = site.node, site.parent
    what = (
        "a layer or step"
        if isinstance(parent, nodes.Member)
        else "a bound"
        if isinstance(parent, nodes.Reduction)
        else "an index"
    )
    if _stands_alone(site) and not (e.is_Integer and parent is not None and parent.is_Mul):
        for step in (1, -1):
            yield Slip(TOKEN + 4, "index", f"{what} is off by one", trees.shifted(e, step))
            yield Slip(PHRASE + 1, "index", f"{what} is off by two", trees.shifted(e, 2 * step))
    for step in (1, -1) if e.is_Integer and parent is not None and parent.is_Mul and e > 1 else ():
        yield Slip(WORD, "number", "a number is wrong", e + step)
    if isinstance(e, sp.Symbol) or e.is_Integer:
        for other in dict.fromkeys([*site.bound, *known.indices]):
            yield Slip(TOKEN + 5 if e.is_Symbol else WORD + 3, "index", "it is the wrong index", other)
    for other in known.members if isinstance(parent, nodes.Member) else ():
        yield Slip(WORD + 3, "index", "it is the wrong layer or step", other)
    if isinstance(e, sp.Symbol) or e.is_Integer:
        is_limit = not isinstance(parent, nodes.Entry) or e in known.sizes
        for other in known.sizes if is_limit else ():
            yield Slip(WORD if e in known.sizes else PHRASE, "index", f"{what} is wrong", other)


def _comparisons(e: sp.Basic) -> Iterator[Slip]:
    for relation in (sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne) if isinstance(e, Relational) else ():
        yield Slip(TOKEN + 6, "comparison", "it is the wrong comparison", sp.Basic.__new__(relation, *e.args))


_TWINS = (
    (nodes.SumOver, nodes.MeanOver),
    (nodes.MaxOver, nodes.MinOver),
    (nodes.Maximum, nodes.Minimum),
    (nodes.D, nodes.Partial),
)


def _all_as(twin: type[nodes.Operation], e: sp.Basic) -> sp.Expr:
    return twin(_all_as(twin, e.args[0]) if type(e.args[0]) is type(e) else e.args[0], *e.args[1:])


def _operators(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e, product = site.node, "it is the wrong kind of product"
    if isinstance(e, (nodes.MatMul, nodes.Outer)):
        a, b = e.args
        yield Slip(TOKEN + 5, "order", "the operands are in the wrong order", type(e)(b, a))
        for new in (times([a, b]), nodes.Outer(a, b), nodes.MatMul(a, b)):
            yield Slip(TOKEN + 6, "operator", product, new)
    if isinstance(e, nodes.MatMul):
        yield Slip(
            WORD + 1,
            "operator",
            product,
            nodes.Outer(*(x.args[0] if isinstance(x, nodes.Transpose) else x for x in e.args)),
        )
        for pair in ((_flipped(a), _flipped(b)), (_flipped(b), a), (b, _flipped(a)), (_flipped(b), _flipped(a))):
            yield Slip(PHRASE, "transpose", "the product is arranged wrongly", nodes.MatMul(*pair))
    for n in range(1, len(e.args)) if e.is_Mul and e.args[0] is not sp.S.NegativeOne else ():
        before, factor, after = e.args[:n], e.args[n], e.args[n + 1 :]
        words = "`/` should be `*`" if is_inverse(factor) else "`*` stands for `/`"
        yield Slip(
            TOKEN + (2 if is_inverse(factor) else 7), "operator", words, times([*before, inverse(factor), *after])
        )
        if not is_inverse(factor):
            for operation in (nodes.MatMul, nodes.Outer) if factor.has(nodes.Named) else ():
                yield Slip(TOKEN + 6, "operator", product, times([operation(times(before), factor), *after]))
                if n > 1:
                    yield Slip(WORD, "operator", product, times([*before[:-1], operation(before[-1], factor), *after]))
            yield Slip(WORD + 5, "operator", "`*` should be `+`", plus([times(before), times([factor, *after])]))
    for n in range(1, len(e.args)) if e.is_Add else ():
        joined = times([e.args[n - 1], e.args[n]])
        yield Slip(WORD + 5, "operator", "`+` should be `*`", plus([*e.args[: n - 1], joined, *e.args[n + 1 :]]))
    if e.is_Add and (last := unsigned(e.args[-1])).is_Mul:
        inner = times(last.args[:-1]) if last is e.args[-1] else minus(times(last.args[:-1]))
        yield Slip(WORD + 5, "brackets", "brackets are missing", times([plus([*e.args[:-1], inner]), last.args[-1]]))
    for pair in (pair for pair in _TWINS if type(e) in pair):
        twin = pair[type(e) is pair[0]]
        yield Slip(TOKEN + 8, "operator", f"`{e.word}` should be `{twin.word}`", twin(*e.args))
        if isinstance(e, nodes.Reduction) and type(e.args[0]) is type(e):  # `sum(i, j, ...)` is one word
            yield Slip(TOKEN + 9, "operator", f"`{e.word}` should be `{twin.word}`", _all_as(twin, e))
    if isinstance(e, nodes.Where):
        yield Slip(WORD + 1, "order", "the branches are swapped", nodes.Where(e.args[0], e.args[2], e.args[1]))
    if isinstance(e, (nodes.D, nodes.Partial)):
        yield Slip(WORD + 1, "order", "a derivative is upside down", type(e)(*e.args[::-1]))


def _numbers(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e = site.node
    if e.is_Integer:
        parent = site.parent
        idle = None if parent is None else 0 if parent.is_Add else 1 if parent.is_Mul or parent.is_Pow else None
        for new in (n for n in (e + 1, e - 1, 2 * e, e // 2) if n != idle):
            yield Slip(TOKEN + 8, "number", "a number is wrong", new)
        yield from (Slip(PHRASE + 1, "name", "a number is wrong", other) for other in known.scalars + known.sizes)
    elif e.is_Pow and not is_inverse(e):
        yield Slip(TOKEN + 7, "power", "a power should not be there", e.base)
    elif not (e.is_Mul or e.is_Pow or e.is_number):
        yield Slip(WORD + 3, "power", "a square is missing", power(e, 2))
        if site.parent is not None and is_inverse(site.parent):
            yield Slip(WORD + 4, "power", "a power is missing", power(e, 3))


def _reductions(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e = site.node
    if isinstance(e, nodes.Reduction):
        yield Slip(WORD + 3, "sum", f"a `{e.word}` should not be there", e.args[0])
        for index in known.free_indices(e) if e.args[1:] else ():
            own = e.args[1]
            yield Slip(WORD, "sum", "it runs over the wrong index", rebuilt(e, [e.args[0], index, *e.args[2:]]))
            swapped = trees.substituted(e.args[0], {own: index, index: own})
            yield Slip(PHRASE, "indices", "two indices are swapped", rebuilt(e, [swapped, *e.args[1:]]))
    if not e.has(nodes.Named) or negated(e) is not None or is_inverse(e):
        return
    for node in (nodes.SumOver, nodes.MeanOver):
        size, words = WORD + 6 + (node is nodes.MeanOver), f"a `{node.word}` is missing"
        for index in known.free_indices(e):
            if index not in site.bound and (site.is_term or e.is_Mul or isinstance(e, nodes.Entry)):
                is_loose = sum(index in side.free_symbols for side in known.claim.sides) == 1
                yield Slip(size if is_loose else size + 10, "sum", words, node(e, index))
        if not e.has(nodes.Entry):
            yield Slip(size, "sum", words, node(e))
    for low, high in known.runs if site.is_term and e.has(nodes.Member) else ():
        index = known.new_index()
        for member in [high, *(loop.variable for loop in known.claim.loops)]:
            if e.has(member) and not member.is_Integer:
                total = nodes.SumOver(trees.substituted(e, {member: index}), index, low, high)
                yield Slip(PHRASE + 4, "sum", "the sum over all steps is missing", total)


def _sizes(site: Site, known: Vocabulary) -> Iterator[Slip]:
    e = site.node
    if e in known.sizes or e in known.indices:
        for other in [*known.sizes, *known.indices, *known.scalars]:
            yield Slip(WORD + 1, "name", "it is the wrong name", other)
        for step in (1, -1) if _stands_alone(site) else ():
            yield Slip(TOKEN + 8, "index", "a count is off by one", trees.shifted(e, step))
    if e in known.scalars:
        yield from (Slip(PHRASE, "name", "it is the wrong name", other) for other in known.sizes)
    if site.is_term or (site.parent is not None and is_inverse(site.parent)):
        yield from missing_factors(e, [sp.Integer(2), *known.sizes], WORD + 4)
        yield from missing_factors(e, [power(size, sp.S.Half) for size in known.sizes], PHRASE)


def _extras(e: sp.Basic) -> Iterator[Slip]:
    for n, part in enumerate(e.args if e.is_Add or e.is_Mul else ()):
        rest = [*e.args[:n], *e.args[n + 1 :]]
        if e.is_Add:
            yield Slip(
                TOKEN + 7 if part.is_Integer else WORD + 2,
                "term",
                "the term {part} should not be there",
                plus(rest),
                unsigned(part),
            )
        elif part is not sp.S.NegativeOne and rest != [sp.S.NegativeOne]:
            yield Slip(
                TOKEN + (7 if part.is_Integer else 9),
                "factor",
                "the factor {part} should not be there",
                times(rest),
                part,
            )
    for kept, dropped in (e.args, e.args[::-1]) if isinstance(e, nodes.MatMul) else ():
        yield Slip(WORD + 6, "factor", "the factor {part} should not be there", kept, dropped)


def missing_factors(e: sp.Expr, factors: Iterable[sp.Expr], size: int) -> Iterator[Slip]:
    for factor in factors if e is not sp.S.Zero else ():
        for each in (factor, inverse(factor)):
            yield Slip(size, "factor", "the factor {part} is missing", scaled(e, each), each)


def missing_terms(e: sp.Expr, terms: Iterable[sp.Expr], size: int) -> Iterator[Slip]:
    own = () if e is sp.S.Zero else trees.terms_of(e)
    for term in terms:
        for each in (term, minus(term)):
            yield Slip(size, "term", "the term {part} is missing", plus([*own, each]), each)


def omissions(site: Site, factors: Sequence[sp.Expr], terms: Sequence[sp.Expr]) -> Iterator[Slip]:
    """There are many of these, so they are tried last."""
    e, is_side = site.node, site.parent is None
    if site.role != "value":
        return
    if site.is_term or isinstance(site.parent, nodes.Reduction):
        yield from missing_factors(e, factors, ADDITION + (0 if is_side else 2))
    if is_side or e.is_Add:
        yield from missing_terms(e, terms, ADDITION + 1)
    elif is_name(e) or isinstance(e, nodes.Entry):
        yield from missing_terms(e, terms[:MOST_INSIDE], ADDITION + 3)
        if site.parent is not None and not site.parent.is_Mul:
            yield from missing_factors(e, factors[:MOST_INSIDE], ADDITION + 3)
