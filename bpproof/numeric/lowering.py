"""From the index form of a formula to code that computes all its entries at once."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce
from operator import mul

from bpproof.model import terms as T
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, Unknown
from bpproof.model.source import InputError
from bpproof.model.terms import Range, Term
from bpproof.numeric import patterns, products, slopes
from bpproof.numeric.code import EMPTY_DICT, RELATIONS, Code, call, infix, subscript
from bpproof.numeric.fields import MINUS_INFINITY, NOUGHT, UNIT, Axes, Field, constant
from bpproof.numeric.places import Place
from bpproof.numeric.products import Product
from bpproof.numeric.rows import ROW

_NEUTRAL = {"sum": NOUGHT, "prod": UNIT, "max": MINUS_INFINITY}


def function_name(name: str) -> str:
    """NumPy's name for a row of the table of functions, or else the row's own, which the program defines."""
    plain = re.fullmatch(r"([\w.]+)\(\{t\}\)", FUNCTIONS[name].numpy)
    return plain[1] if plain else name


def value(term: Term, at: Place) -> Field:
    return products.multiplied(product(term, at), at)


def array(axes: Sequence[Range], body: Term, at: Place) -> tuple[Code, Axes]:
    """Code for a whole tensor, and the open indices that it has axes for in front of its own."""
    x, inside, own = _over_axes(axes, body, at)
    batch = at.in_order(x.axes)
    return inside.full(x, batch + own) if batch + own else (at.real(x) if x.code.is_Number else x).code, batch


def _over_axes(axes: Sequence[Range], body: Term, at: Place) -> tuple[Field, Place, Axes]:
    if not axes:
        return value(body, at), at, ()
    outside, index, _ = at.along(axes[0])
    if not patterns.needs_loop(axes[0].index, body):
        x, inside, rest = _over_axes(axes[1:], body, outside)
        return x, inside, (index, *rest)
    rows = at.variables.names.new("rows")
    at.block.assign(rows, EMPTY_DICT)
    looped, close = at.loop(axes[0])
    row, inside, rest = _over_axes(axes[1:], body, looped)
    looped.block.assign(subscript(rows, looped.number(looped(axes[0].index.linear))), row.code)
    close()
    for axis in axes[1:]:
        outside, _, _ = outside.along(axis)
    renamed = dict(zip(rest, list(outside.lengths)[len(at.lengths) + 1 :], strict=True))
    stack = at.named(call("stacked", rows), (index, *(renamed.get(i, i) for i in row.axes)))
    return stack, outside, (index, *renamed.values())


def product(term: Term, at: Place, wide: bool = False) -> Product:
    """`wide` says that a logarithm or a division follows, for which it pays to keep exponentials apart."""
    if (wide or patterns.subtracted_from_one(term)) and (found := _stable(term, at, wide)):
        return found
    match term:
        case T.Number(number):
            return Product(coefficient=_rounded(number))
        case T.Pi():
            return Product(coefficient=math.pi)
        case T.Mul(factors):
            return _factors(factors, at, wide)
        case T.Add(parts):
            return products.added([product(part, at, wide) for part in parts], at, wide)
        case T.Power(base, T.Number(n)) if n.denominator == 1:
            return products.power(product(base, at, wide or n < 0), int(n), at)
        case T.Apply("exp", argument):
            return Product(exponents=(value(argument, at),))
        case T.Call(order=1) if slopes.is_sigmoid(term) and not wide:
            return Product((at.apply("sigmoid_slope", value(term.argument, at)),))
        case T.Call() if not (term.order == 0 and _is_kinked_row(term, at)):
            inside = replace(at, parameters={**at.parameters, term.parameter: value(term.argument, at)})
            return product(slopes.expanded(term), inside, wide)
        case T.Stop(body):
            return product(body, at, wide)
        case T.Where():
            ties = patterns.ties(term, at)
            return _where(term, at, wide) * Product(divisors=(value(*ties),) if ties else ())
        case T.Reduce("sum", over, body) if not patterns.needs_loop(over.index, body):
            return _sum(term, at, (), (), wide)
    return Product((_single(term, at),))


def _is_kinked_row(term: T.Call, at: Place) -> bool:
    return term.function in FUNCTIONS and term.function not in at.variables.network.functions


def _single(term: Term, at: Place) -> Field:
    match term:
        case T.Ref():
            return _read(term, at.variables[term.name], at)
        case T.Parameter():
            return at.parameters[term]
        case T.Whole(n):
            return at.real(at.integers(at(n))) if at(n).terms else constant(at(n).constant)
        case T.Power(base, exponent):
            return at.apply("numpy.power", value(base, at), value(exponent, at))
        case T.Apply("log", argument):
            return products.logarithm(product(argument, at, wide=True), at)
        case T.Apply(name, argument) | T.Call(function=str(name), argument=argument):
            return at.apply(function_name(name), value(argument, at))
        case T.Larger(left, right):
            return at.apply("numpy.maximum", value(left, at), value(right, at))
        case T.Generic(name, member, order, argument):
            return at.apply(_callable(name, member, order, at), value(argument, at))
        case T.Functional(name, member, arguments):
            return at.named(call(_callable(name, member, 0, at), *[array(a.axes, a.body, at)[0] for a in arguments]))
        case T.Reduce(operation, over, body):
            return _reduction(operation, over, body, at)
        case T.Det(matrix):
            code, batch = array(matrix.axes, matrix.body, at)
            return at.named(call("numpy.linalg.det", code), batch)
        case T.Inverse(matrix, row, column):
            code, batch = array(matrix.axes, matrix.body, at)
            size = at(matrix.axes[0].high)
            function = "adjugate" if isinstance(term, patterns.Adjugate) else "inverse"
            return _entry_of(at.named(call(function, code), batch), (size, size), (row, column), at)
        case T.Chain():
            return _chain(term, at)
        case T.Derivative(body, variable):
            return _gradient_of_functional(body, variable, at)
    raise TypeError(f"{term} is not a real number")


def _rounded(number: Fraction) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _factors(factors: Sequence[Term], at: Place, wide: bool) -> Product:
    if cancelled := _with_adjugate(factors, at, wide):
        return cancelled
    below = {x: product(x, at) for x in factors if isinstance(x, T.Power) and patterns.is_negative(x.exponent)}
    wide = wide or any(p.exponents for p in below.values())
    for place, x in enumerate(factors):
        if isinstance(x, T.Add) and factors[1:] and patterns.divides_by_exponential(x, at):
            # Multiplied out, so that each term can cancel its own exponential.
            others = (*factors[:place], *factors[place + 1 :])
            return products.added([_factors((part, *others), at, True) for part in x.terms], at, False)
    found = reduce(mul, [below[x] if x in below else product(x, at, wide) for x in factors], Product())
    for x in factors if found.exponents else ():
        if isinstance(x, T.Where) and patterns.is_zero(x.otherwise):
            found *= Product(exponents=(at.apply("numpy.where", _test(x.test, at), NOUGHT, MINUS_INFINITY),))
    return found


# Names


def _read(ref: T.Ref, whole: Code, at: Place) -> Field:
    member = None if ref.member is None else at(ref.member)
    clauses = patterns.clauses_of(ref.name, member, at)
    if not clauses:
        return NOUGHT  # no such member: only a branch that is never chosen can ask for it

    def entries(place: Place) -> Field:
        code = whole if member is None else subscript(whole, place.number(member))
        return place.entries(code, clauses[-1].shape(member), list(map(place, ref.indices)))

    covers = [c.covers(member) for c in clauses]
    if member is None or all(any(at.facts.entails(rows[side]) for rows in covers) for side in (0, 1)):
        return entries(at)
    there = at.within()
    return at.either(infix(at.number(member), "in", whole), (there, entries(there)), (at.within(), NOUGHT))


def _callable(name: str, member: Linear | None, order: int, at: Place) -> Code:
    at.variables.slopes[name] = max(order, at.variables.slopes.get(name, 0))
    derivatives = at.variables[name] if member is None else subscript(at.variables[name], at.number(at(member)))
    return subscript(derivatives, order)


def _gradient_of_functional(body: Term, v: T.Ref, at: Place) -> Field:
    """The one derivative that has no formula. The user's callables give it, for a weighted sum of functionals."""
    entry = replace(v, member=v.member and at(v.member), indices=tuple(map(at, v.indices)))
    return _through_functionals(body, entry, at)


def _through_functionals(body: Term, v: T.Ref, at: Place) -> Field:
    """The integers in `v` are those of the place already."""

    def depends(term: Term) -> bool:
        return v.name in at.variables.network.cone([term])

    match body:
        case _ if not depends(body):
            return NOUGHT
        case T.Ref(name) if name != v.name and (formula := patterns.definition(body, at)):
            return _through_functionals(formula[0], v, formula[1])
        case T.Add(parts):
            return reduce(lambda a, b: at.operate(a, "+", b), [_through_functionals(x, v, at) for x in parts])
        case T.Mul(factors) if sum(map(depends, factors)) == 1:
            return at.product([_through_functionals(x, v, at) if depends(x) else value(x, at) for x in factors])
        case T.Reduce("sum", over, term) if k := patterns.only_term_reading(v, over, term, at):
            rows = [k - at(over.low), at(over.high) - k]
            if all(map(at.facts.entails, rows)):
                return _through_functionals(term, v, at.meaning(over.index, k))
            there = at.within(rows).meaning(over.index, k)
            test = infix(at.number(k), "in", call("range", at.number(at(over.low)), at.number(at(over.high) + 1)))
            return at.either(test, (there, _through_functionals(term, v, there)), (at.within(), NOUGHT))
        case T.Reduce("sum", over, term):
            return _accumulated("sum", over, partial(_through_functionals, term, v), at)
        case T.Functional(name, member, arguments) if all(_is_whole(v, x, at) for x in arguments if depends(x)):
            total, arrays = NOUGHT, [array(each.axes, each.body, at)[0] for each in arguments]
            for place, x in (pair for pair in enumerate(arguments) if depends(pair[1])):
                gradient = at.block.let(call(_callable(name, member, 1, at), place, *arrays))
                own = v.indices[len(v.indices) - len(x.axes) :]
                total = at.operate(total, "+", at.entries(gradient, [at(axis.high) for axis in x.axes], own))
            return total
    help = "give the cost a formula, or define a quantity as the functional of plain names: `C = cost(a, y)`"
    raise InputError(f"the gradient in `{v.name}` passes through a functional in a way that cannot be run", help=help)


def _is_whole(v: T.Ref, argument: T.Array, at: Place) -> bool:
    """Whether the argument is the tensor that `v` is an entry of or, in a batch, that tensor's row."""
    x, axes = argument.body, tuple(axis.index.linear for axis in argument.axes)
    if not (isinstance(x, T.Ref) and (x.name, x.member and at(x.member)) == (v.name, v.member)):
        return False
    return x.indices == axes or (x.indices == (ROW.linear, *axes) and at(ROW.linear) is v.indices[0])


def _stable(term: Term, at: Place, wide: bool) -> Product | None:
    """1 - sigmoid(t) is sigmoid(-t), which keeps its digits, and sigmoid(t) is exp(-softplus(-t))."""
    complement = patterns.subtracted_from_one(term)
    formula, inside = patterns.behind(complement or term, at)
    if isinstance(formula, T.Apply) and formula.function == "sigmoid":
        if not wide and isinstance(complement, T.Ref) and complement.name in at.variables.denominators:
            return Product(divisors=(_read(complement, at.variables.denominators[complement.name], at),))
        t = value(formula.argument, inside)
        if not wide:
            return Product((at.apply("sigmoid", at.negative(t)),))
        return Product(exponents=(at.negative(at.apply("softplus", t if complement else at.negative(t))),))
    if formula is term or complement:
        return None
    # Names inside are read as they are. Else a deep product of gates would be written out in full.
    return product(formula, inside, wide=not any(isinstance(part, T.Ref) for part in formula.parts()))


# Branches


def _test(test: T.Test, at: Place) -> Field:
    if isinstance(test, T.IndexTest):
        return at.compare(at(test.difference), test.relation)
    return at.apply(f"numpy.{RELATIONS[test.relation]}", value(test.left, at), value(test.right, at))


def _all(masks: Iterable[Field], at: Place) -> Field:
    at.variables.branches = True
    return reduce(lambda a, b: at.operate(a, "&", b), masks)


def _where(term: T.Where, at: Place, wide: bool) -> Product:
    branches, test = (term.then, term.otherwise), term.test
    if isinstance(test, T.IndexTest) and not at.varies(at(test.difference)):
        cases = [replace(test, difference=at(test.difference)).cases(truth) for truth in (True, False)]
        for branch, other in zip(branches, cases[::-1], strict=True):
            if all(at.facts.excludes(rows) for rows in other):
                return product(branch, at, wide)
        places = [at.within(() if each[1:] else each[0]) for each in cases]
    else:
        places = [at.within(), at.within()]
    mask, then = _test(test, at), term.then
    if not all(isinstance(x, T.Number) for x in branches):
        at.variables.branches = True
    if not mask.axes:
        return Product((at.either(mask.code, *[(p, value(x, p)) for p, x in zip(places, branches, strict=True)]),))
    masks = [mask]
    while isinstance(then, T.Where) and then.otherwise is term.otherwise and not patterns.ties(then, at):  # an `and`
        masks, then = [*masks, _test(then.test, at)], then.then
    return products.chosen(
        _all(masks, at) if masks[1:] else mask, product(then, at, wide), product(term.otherwise, at, wide), at, wide
    )


# Sums, products and maxima


def _sum(term: Term, at: Place, indices: Axes, masks: tuple[Field, ...], wide: bool) -> Product:
    """The sum of a term over some open indices, where the masks hold."""
    if not (masks or wide) and (found := patterns.scattering(term, indices, at)):
        return _scattered(*found, indices, at)
    match term:
        case T.Reduce("sum", over, body) if not patterns.needs_loop(over.index, body):
            inside, index, bounds = _along_summed(over, body, at)
            return _sum(body, inside, (*indices, index), (*masks, *bounds), wide)
        case T.Where(test, then, T.Number(0)) if patterns.axes_of(test, at) and not patterns.ties(term, at):
            return _sum(then, at, indices, (*masks, _test(test, at)), wide)
        case T.Power(base, T.Number(2)) if not (wide or masks):
            return products.summed(Product((value(base, at),) * 2), indices, None, at, wide)
        case T.Add(parts) if patterns.outgrows_its_operands(term, at):
            return products.added([_sum(part, at, indices, masks, wide) for part in parts], at, wide)
    return products.summed(product(term, at, wide), indices, _all(masks, at) if masks else None, at, wide)


def _along_summed(over: Range, body: Term, at: Place) -> tuple[Place, Unknown, list[Field]]:
    window = patterns.window(over, body, at)
    if window is None:
        return at.along(over)
    start, length = window
    inside, index, _ = at.along(Range(over.index, start, start + length - 1))
    return inside, index, [inside.compare(inside(row), ">=") for row in over.rows]


def _scattered(index: Unknown, n: Linear, term: Term, summed: Axes, at: Place) -> Product:
    """Entry `index` of the result is the sum of the terms at which `n` equals it."""
    position = at.integers(n - at.ranges[index].low)
    x = products.multiplied(_sum(term, at, tuple(i for i in summed if i not in position.axes), (), False), at)
    rest = tuple(i for i in x.axes if i not in position.axes)
    code = call("scattered", at.lengths[index], position.code, at.full(x, position.axes + rest))
    return Product((at.named(code, (index, *rest)),))


def _reduction(operation: str, over: Range, body: Term, at: Place) -> Field:
    if patterns.needs_loop(over.index, body):
        return _accumulated(operation, over, partial(value, body), at)
    inside, index, masks = at.along(over)
    x = value(body, inside)
    if masks:
        x = inside.apply("numpy.where", _all(masks, inside), x, _NEUTRAL[operation])
    return inside.reduce(x, operation, [index])


def _accumulated(operation: str, over: Range, term: Callable[[Place], Field], at: Place) -> Field:
    inside, close = at.loop(over)
    x = term(inside)
    total = Field(at.variables.names.new("total"), x.axes)
    start = _NEUTRAL[operation]
    at.block.assign(total.code, at.full(start, x.axes) if x.axes else at.real(start).code)
    combine: dict[str, Callable[[Code, Code], Code]] = {
        "sum": lambda a, b: infix(a, "+", b),
        "prod": lambda a, b: infix(a, "*", b),
        "max": lambda a, b: call("numpy.maximum", a, b),
    }
    inside.block.assign(total.code, combine[operation](total.code, x.code))
    close()
    return total


# Matrices


def _chain(term: T.Chain, at: Place) -> Field:
    over, factor = term.over, term.factor
    rows, columns = (
        at(axis.high.substitute({over.index: end}))
        for axis, end in zip(factor.axes, (over.low, over.high), strict=True)
    )
    inside, close = at.loop(over)
    code, batch = array(factor.axes, factor.body, inside)
    total = at.variables.names.new("chain")
    identity = call("numpy.eye", at.number(rows))
    at.block.assign(total, call("numpy.tile", identity, [*at.shape(batch), 1, 1]) if batch else identity)
    inside.block.assign(total, infix(total, "@", code))
    close()
    return _entry_of(Field(total, batch), (rows, columns), (term.row, term.column), at)


def _with_adjugate(factors: Sequence[Term], at: Place, wide: bool) -> Product | None:
    """det(A) * inv(A), as the gradient of a determinant is derived, has a value even where inv(A) has none."""
    if not any(type(part) is T.Inverse for x in factors for part in x.walk()):
        return None
    for place, x in enumerate(factors):
        for det, there, rest in patterns.determinants(x, at):

            def is_same(other: T.Array, det: T.Det = det, there: Place = there) -> bool:
                is_open = all(index in at.meanings for index in T.free_indices(other))
                return is_open and array(other.axes, other.body, at) == array(det.matrix.axes, det.matrix.body, there)

            if found := patterns.with_adjugate(T.Mul((*factors[:place], *factors[place + 1 :])), is_same):
                return reduce(mul, [product(*each) for each in rest], product(found, at, wide))
    return None


def _entry_of(matrices: Field, shape: Sequence[Linear], indices: Sequence[Linear], at: Place) -> Field:
    batch = [at.ranges[index] for index in matrices.axes]
    sizes, places = [r.high - r.low + 1 for r in batch], [r.index.linear - r.low + 1 for r in batch]
    return at.entries(matrices.code, [*sizes, *shape], [*places, *map(at, indices)])
