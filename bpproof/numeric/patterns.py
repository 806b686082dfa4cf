"""What the generator looks for in a formula, to choose a quick or a stable way to compute it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import permutations

from bpproof.model import terms as T
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Clause
from bpproof.model.terms import Range, Term
from bpproof.numeric.places import Place


def needs_loop(index: Unknown, body: Term) -> bool:
    """Whether the index picks members or shapes, which the entries of one array cannot differ in."""

    def picks(term: Term) -> bool:
        if isinstance(term, T.Functional) and index in T.free_indices(term):
            return True
        if isinstance(term, T.Derivative) and index in T.free_indices(term.body):
            return True
        ranges = term.axes if isinstance(term, T.Array) else (term.over,) if isinstance(term, T.Chain) else ()
        if isinstance(term, T.Reduce) and index in term.over.low.free | term.over.high.free:
            ranges = (term.over,) if needs_loop(term.over.index, term.body) else ()
        integers = [getattr(term, "member", None), *(end for each in ranges for end in (each.low, each.high))]
        return any(n is not None and index in n.free for n in integers)

    sizes = [u for n in T.integers_in(body) for u in n.unknowns() if u.kind in ("size", "table")]
    return any(index in size.free for size in sizes) or any(map(picks, body.walk()))


def is_negative(term: Term) -> bool:
    return isinstance(term, T.Number) and term.value < 0


def divides_by_exponential(term: Term, at: Place) -> bool:
    if isinstance(term, (T.Add, T.Mul)):
        return any(divides_by_exponential(part, at) for part in term.parts())
    if not (isinstance(term, T.Power) and is_negative(term.exponent)):
        return False
    return is_exponential(behind(subtracted_from_one(term.base) or term.base, at)[0])


def is_exponential(term: Term | None) -> bool:
    parts = term.factors if isinstance(term, T.Mul) else (term,)
    return any(isinstance(x, T.Apply) and x.function in ("exp", "sigmoid") for x in parts)


def subtracted_from_one(term: Term) -> Term | None:
    for one, other in (term.terms, term.terms[::-1]) if isinstance(term, T.Add) and len(term.terms) == 2 else ():
        match one, other:
            case T.Number(1), T.Mul((T.Number(-1), x)):
                return x
    return None


def behind(term: Term, at: Place) -> tuple[Term, Place]:
    """The formula that a name stands for, if that is an exponential, a sigmoid or a softmax."""
    found = definition(term, at) if isinstance(term, T.Ref) else None
    return found if found and is_exponential(found[0]) else (term, at)


def definition(ref: T.Ref, at: Place) -> tuple[Term, Place] | None:
    """The formula for an entry, and the place at which to read it."""
    member = None if ref.member is None else at(ref.member)
    clauses = clauses_of(ref.name, member, at)
    if len(clauses) != 1 or clauses[0].body is None:
        return None
    integers = [*([] if member is None else [member]), *map(at, ref.indices)]
    meanings = {each.index: n for each, n in zip(clauses[0].ranges, integers, strict=True)}
    return clauses[0].body, replace(at, meanings=meanings)


def clauses_of(name: str, member: Linear | None, at: Place) -> list[Clause]:
    """Those that the member may belong to."""
    clauses = at.variables.network.clauses[name]
    return [c for c in clauses if len(clauses) == 1 or not at.facts.excludes(c.covers(member))]


def axes_of(term: Term, at: Place) -> set[Unknown]:
    return {axis for index in T.free_indices(term) for axis in at(index.linear).free if axis in at.ranges}


def outgrows_its_operands(term: Term, at: Place) -> bool:
    ranks = [len(axes_of(ref, at)) for ref in term.walk() if isinstance(ref, T.Ref)]
    return len(axes_of(term, at)) > max(ranks, default=0)


def window(over: Range, body: Term, at: Place) -> tuple[Linear, Linear] | None:
    """The first index and the greatest length of a short stretch outside which the body is 0, if that stretch moves.

    The gradient of a strided convolution sums over all outputs, of which only a few reach each input.
    """
    k = over.index
    rows: list[Linear] = []
    while isinstance(body, T.Where) and isinstance(body.test, T.IndexTest) and is_zero(body.otherwise):
        cases, body = body.test.cases(True), body.then
        rows += [] if cases[1:] else cases[0]
    for lower, upper in permutations(rows, 2):
        step, width = lower.coefficient(k), lower + upper
        offset = lower - k.linear * step  # 0 <= offset + step * k <= width
        if step < 1 or k in width.free | offset.free or at.varies(at(width)) or not at.varies(at(offset)):
            continue
        length = at(width) // step + 1
        if (step > 1 or not length.terms) and not at.facts.entails(length - at(over.high - over.low)):
            return -(at(offset) // step), length
    return None


def is_zero(term: Term) -> bool:
    return isinstance(term, T.Number) and not term.value


def scattering(term: Term, summed: Collection[Unknown], at: Place) -> tuple[Unknown, Linear, Term] | None:
    """(i, n, rest) if the term is `kron(i, n) * rest`, where `n` holds a label and only `kron` mentions `i`."""
    factors = term.factors if isinstance(term, T.Mul) else (term,)
    for place, x in enumerate(factors):
        if (
            isinstance(x, T.Where)
            and isinstance(x.test, T.IndexTest)
            and x.test.relation == "=="
            and is_zero(x.otherwise)
        ):
            rest, difference = T.Mul((*factors[:place], x.then, *factors[place + 1 :])), at(x.test.difference)
            outer = [i for i in at.in_order(difference.free) if i not in summed]
            n = difference.solve(outer[0]) if len(outer) == 1 and outer[0] not in axes_of(rest, at) else None
            if n and at.varies(n) and any(u.kind == "label" for u in n.unknowns()) and not at.parameters:
                return outer[0], n, rest
    return None


def _maxima(term: Term, at: Place) -> tuple[list[T.Reduce], Place]:
    """The maxima that the term is, one directly inside another. The index form spells a minimum with a maximum."""
    term, at = (definition(term, at) if isinstance(term, T.Ref) else None) or (term, at)
    found = []
    while True:
        match term:
            case T.Mul((T.Number(-1), inner)):
                term = inner
            case T.Reduce("max", _, inner):
                found.append(term)
                term = inner
            case _:
                return found, at


def ties(term: Term, at: Place) -> tuple[Term, Place] | None:
    """For a gradient's `where(x == max(...), g, 0)`, how many entries reach that maximum, and where to read this.

    Away from kinks that is 1. On them, the entries must share `g`: a flat patch of an image has one maximum, not four.
    """
    match term:
        case T.Where(T.ValueTest("==", left, right), _, T.Number(0)) if at.sharing:
            (fewer, _), (maxima, there) = sorted((_maxima(x, at) for x in (left, right)), key=lambda x: len(x[0]))
            if levels := maxima[: len(maxima) - len(fewer)]:
                count: Term = T.Where(T.ValueTest("==", levels[-1].body, levels[0]), T.ONE, T.ZERO)
                for level in reversed(levels):
                    count = T.Reduce("sum", level.over, count)
                return count, replace(there, sharing=False)
    return None


class Adjugate(T.Inverse):
    """An entry of det(matrix) * inv(matrix), which is a polynomial in the matrix."""


def determinants(term: Term, at: Place, depth: int = 2) -> Iterator[tuple[T.Det, Place, list[tuple[Term, Place]]]]:
    """Each determinant that is a factor of the term, through up to `depth` names, with the factors that are left."""
    match term:
        case T.Det():
            yield term, at, []
        case T.Ref() if depth and (formula := definition(term, at)):
            yield from determinants(*formula, depth - 1)
        case T.Power(base, T.Number(n)) if n.denominator == 1 and n > 0:
            for det, there, rest in determinants(base, at, depth):
                yield det, there, [*rest, (T.Power(base, T.Number(n - 1)), at)]
        case T.Mul(factors):
            for place, x in enumerate(factors):
                for det, there, rest in determinants(x, at, depth):
                    yield det, there, [*rest, (T.Mul((*factors[:place], *factors[place + 1 :])), at)]


def with_adjugate(term: Term, is_same: Callable[[T.Array], bool]) -> Term | None:
    """The term times the determinant of a matrix, if each of its products has that matrix's inverse to take it up."""
    match term:
        case T.Inverse(matrix, row, column) if type(term) is T.Inverse and is_same(matrix):
            return Adjugate(matrix, row, column)
        case T.Mul(factors):
            for place, x in enumerate(factors):
                if found := with_adjugate(x, is_same):
                    return T.Mul((*factors[:place], found, *factors[place + 1 :]))
        case T.Add(parts):
            terms = tuple(found for x in parts if (found := with_adjugate(x, is_same)))
            return T.Add(terms) if len(terms) == len(parts) else None
        case T.Reduce("sum", over, body) if found := with_adjugate(body, is_same):
            return T.Reduce("sum", over, found)
        case T.Where(test, then, T.Number(0)) if found := with_adjugate(then, is_same):
            return T.Where(test, found, T.ZERO)
    return None


def only_term_reading(v: T.Ref, over: Range, term: Term, at: Place) -> Linear | None:
    """The one value of a sum's index at which its term reads the member `v`, if no other term depends on `v`."""
    refs = [x for x in term.walk() if isinstance(x, T.Ref)]
    members = {x.member for x in refs if x.name == v.name}
    if len(members) != 1 or v.name in at.variables.network.cone(x for x in refs if x.name != v.name):
        return None
    (member,) = members
    k = at.variables.index(over.index)
    return (at.meaning(over.index, k.linear)(member) - v.member).solve(k) if member and v.member else None
