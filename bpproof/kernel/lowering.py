"""From the index form of a model to normal form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from bpproof.kernel import matrices, powers
from bpproof.kernel.context import NONNEGATIVE, NONZERO, POSITIVE, Context, Signs
from bpproof.kernel.derivatives import Differentiation
from bpproof.kernel.guards import brackets, sign_of, whole
from bpproof.kernel.polynomials import (
    ONE,
    ZERO,
    Atom,
    Poly,
    Rational,
    Unsupported,
    add,
    constant,
    multiply,
    spend,
    tidy,
)
from bpproof.model import terms
from bpproof.model.elaborate import template
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, Unknown
from bpproof.model.terms import Term

LONGEST_COMPARISON = 6
"""A maximum of this many given numbers or fewer is found by comparing them."""


@dataclass(frozen=True)
class Need:
    """An operation is defined only where `poly` has one of these signs. If `sure`, no test on values avoids it."""

    context: Context
    poly: Poly
    signs: Signs
    sure: bool


@dataclass(frozen=True)
class Kink:
    """An operation changes branch where `poly` changes sign. If `one_sided`, a tie takes the branch of one side."""

    context: Context
    poly: Poly
    site: Term
    one_sided: bool


@dataclass
class Notes:
    """What a survey of a formula finds. In a survey squares and maxima stay whole, so that their signs show."""

    needs: list[Need] = field(default_factory=list)
    kinks: list[Kink] = field(default_factory=list)
    reads: list[tuple[Context, Atom]] = field(default_factory=list)
    """Entries that are surely read."""


@dataclass(frozen=True)
class Lowering:
    indices: Mapping[Unknown, Linear]
    parameters: Mapping[terms.Parameter, Poly] = field(default_factory=dict)
    hold: bool = False
    """Whether derivatives are marked as held, for `partial`."""
    notes: Notes | None = None
    sure: bool = True

    def __call__(self, context: Context, term: Term) -> Poly:
        spend(1)
        return getattr(self, f"_{type(term).__name__.lower()}")(context, term)

    def index(self, context: Context, n: Linear) -> Linear:
        return context.facts.reduce(n.substitute(self.indices))

    def subscripts(
        self, context: Context, member: Linear | None, indices: tuple[Linear, ...] = ()
    ) -> tuple[Linear, ...]:
        return tuple([self.index(context, n) for n in (indices if member is None else (member, *indices))])

    def at(self, ranges: tuple[terms.Range, ...], values: tuple[Linear, ...]) -> Lowering:
        return replace(self, indices={**self.indices, **{r.index: v for r, v in zip(ranges, values, strict=True)}})

    def _need(self, context: Context, poly: Poly, signs: Signs) -> None:
        if self.notes is not None:
            self.notes.needs.append(Need(context, poly, signs, self.sure))

    def _kink(self, context: Context, poly: Poly, site: Term, one_sided: bool = True) -> None:
        if self.notes is not None:
            self.notes.kinks.append(Kink(context, poly, site, one_sided))

    # Arithmetic

    def _number(self, context: Context, term: terms.Number) -> Poly:
        return constant(term.value)

    def _pi(self, context: Context, term: terms.Pi) -> Poly:
        return Atom("pi").poly

    def _whole(self, context: Context, term: terms.Whole) -> Poly:
        return whole(self.index(context, term.value))

    def _ref(self, context: Context, term: terms.Ref) -> Poly:
        entry = Atom("entry", term.name, self.subscripts(context, term.member, term.indices))
        if self.notes is not None and self.sure:
            self.notes.reads.append((context, entry))
        return entry.poly

    def _add(self, context: Context, term: terms.Add) -> Poly:
        return add([self(context, part) for part in term.terms])

    def _mul(self, context: Context, term: terms.Mul) -> Poly:
        return multiply([self(context, part) for part in term.factors])

    def _power(self, context: Context, term: terms.Power) -> Poly:
        if isinstance(term.exponent, terms.Number) and term.exponent.value.denominator == 1 and term.exponent.value < 0:
            return self._inverse_power(context, term.base, int(term.exponent.value))
        base = self(context, term.base)
        if isinstance(term.exponent, terms.Whole):
            n = self.index(context, term.exponent.value)
            if not context.facts.entails(n):
                self._need(context.under([-n - 1]), base, NONZERO)
            return powers.integer_power(context, base, n)
        e = term.exponent.value if isinstance(term.exponent, terms.Number) else None
        if e is None or e.denominator != 1:
            self._need(context, base, POSITIVE)
        if e is None:
            return powers.exp(context, self(context, term.exponent) * powers.log(context, base))
        if self.notes is not None and e and e % 2 == 0 and len(base.terms) > 1:
            return Atom("square", None, (), (base,)).poly ** int(e // 2)
        return powers.power(context, base, tidy(e))

    def _inverse_power(self, context: Context, base: Term, e: int) -> Poly:
        """A product is inverted factor by factor, since its expansion could not be factored again."""
        if isinstance(base, terms.Mul):
            return multiply([self._inverse_power(context, factor, e) for factor in base.factors])
        k = base.exponent.value if isinstance(base, terms.Power) and isinstance(base.exponent, terms.Number) else 0
        if isinstance(base, terms.Power) and k > 0 and k.denominator == 1:
            return self._inverse_power(context, base.base, e * int(k))
        poly = self(context, base)
        self._need(context, poly, NONZERO)
        return powers.power(context, poly, e)

    # Functions

    def _apply(self, context: Context, term: terms.Apply) -> Poly:
        argument, domain = self(context, term.argument), FUNCTIONS[term.function].domain
        if domain != "all":
            self._need(context, argument, POSITIVE if domain == "positive" else NONNEGATIVE)
        return powers.apply(context, term.function, argument)

    def _generic(self, context: Context, term: terms.Generic) -> Poly:
        member = self.subscripts(context, term.member)
        return Atom("generic", (term.name, term.order), member, (self(context, term.argument),)).poly

    def _parameter(self, context: Context, term: terms.Parameter) -> Poly:
        return self.parameters[term]

    def _call(self, context: Context, term: terms.Call) -> Poly:
        argument = self(context, term.argument)
        if not term.order or self.notes is not None:
            parameters = {**self.parameters, term.parameter: argument}
            value = replace(self, parameters=parameters)(context, term.body)
            if not term.order:
                return value
        t = Atom("parameter", len(self.parameters))
        body = replace(self, parameters={**self.parameters, term.parameter: t.poly}, notes=None)(context, term.body)
        slope = Differentiation(frozenset({"parameter"}), lambda _, atom: ONE if atom is t else ZERO, slope_of)
        for _ in range(term.order):
            body = slope(context, body)
        return context.replace(
            body, "parameter", lambda inner, a, e: powers.power(inner, argument, e) if a is t else None
        )

    def _functional(self, context: Context, term: terms.Functional) -> Poly:
        arrays = [self(context, argument) for argument in term.arguments]
        return Atom("functional", term.name, self.subscripts(context, term.member), (ONE, *arrays)).poly

    # Branches

    def _larger(self, context: Context, term: terms.Larger) -> Poly:
        left, right = self(context, term.left), self(context, term.right)
        self._kink(context, left - right, term)
        value = _larger_of(context, left, right)
        if self.notes is None:
            return value
        lower_bounds = [context.signs(side) for side in (left, right, left + right)]
        evident = next((signs for signs in (POSITIVE, NONNEGATIVE) if any(s <= signs for s in lower_bounds)), None)
        return Atom("signed", evident, (), (value,)).poly if evident and value.atoms else value

    def _where(self, context: Context, term: terms.Where) -> Poly:
        test = term.test
        if isinstance(test, terms.IndexTest):
            test = replace(test, difference=self.index(context, test.difference))
            branches = [
                (rows, branch)
                for truth, branch in ((True, term.then), (False, term.otherwise))
                for rows in test.cases(truth)
            ]
            return add([self.under(context, rows, branch) for rows, branch in branches])
        gap = self(context, test.left) - self(context, test.right)
        self._kink(context, gap, test, one_sided=test.relation in (">", ">="))
        unsure = replace(self, sure=False)
        then, otherwise = unsure(context, term.then), unsure(context, term.otherwise)
        holds = {">": (0,), ">=": (0, 1), "==": (1,), "!=": (0, 2)}[test.relation]
        branches_by_sign = [then if case in holds else otherwise for case in range(3)]
        protective = context.partial(then) or context.partial(otherwise)
        return add(
            [guard * branch for guard, branch in zip(sign_of(context, gap, protective), branches_by_sign, strict=True)]
        )

    def under(self, context: Context, rows: tuple[Linear, ...], term: Term) -> Poly:
        """The term where the rows are >= 0, and 0 elsewhere."""
        if isinstance(term, terms.Number) and not term.value:
            return ZERO
        guard = brackets(context, rows)
        return guard * self(context.under(rows), term) if guard else ZERO

    # Binders

    def _array(self, context: Context, term: terms.Array) -> Poly:
        shape = [self.index(context, axis.high) for axis in term.axes]
        return matrices.array(context, shape, lambda inner, at: self.at(term.axes, at)(inner, term.body))

    def _reduce(self, context: Context, term: terms.Reduce) -> Poly:
        low, high = self.index(context, term.over.low), self.index(context, term.over.high)

        def at(inner: Context, k: Linear) -> Poly:
            return self.at((term.over,), (k,))(inner, term.body)

        if term.operation == "sum":
            return matrices.summed(context, [low], [high], lambda inner, k: at(inner, k[0]))
        if term.operation == "prod":
            return matrices.scalar_product(context, low, high, at)
        if self.notes is not None:
            inner, (j, k) = context.fresh(2)
            everywhere = inner.under((j.linear - low, high - j.linear))
            at(everywhere, j.linear)
            apart = everywhere.under((k.linear - j.linear - 1, high - k.linear))
            quiet = replace(self, notes=None)
            self._kink(
                apart,
                quiet.at((term.over,), (j.linear,))(apart, term.body)
                - quiet.at((term.over,), (k.linear,))(apart, term.body),
                term,
            )
        width = high - low
        if not width.terms and 0 <= width.constant < LONGEST_COMPARISON and context.theory.definitions.is_given(term):
            return reduce(partial(_larger_of, context), [at(context, low + k) for k in range(width.constant + 1)])
        if any(isinstance(part, terms.Parameter) and part in self.parameters for part in term.walk()):
            raise Unsupported("a maximum over an index, inside a function")
        return at(
            context, context.facts.reduce(context.theory.definitions.argmax(term, lambda n: self.index(context, n)))
        )

    def _chain(self, context: Context, term: terms.Chain) -> Poly:
        low, high, i, j = self.subscripts(context, None, (term.over.low, term.over.high, term.row, term.column))
        return matrices.chain(
            context, 1, low, high, lambda inner, k: self.at((term.over,), (k,))(inner, term.factor), i, j
        )

    def _inverse(self, context: Context, term: terms.Inverse) -> Poly:
        matrix = self(context, term.matrix)
        self._need(context, matrices.determinant(context, matrix), NONZERO)
        return matrices.inverse(context, matrix, *self.subscripts(context, None, (term.row, term.column)))

    def _det(self, context: Context, term: terms.Det) -> Poly:
        return matrices.determinant(context, self(context, term.matrix))

    # Derivatives

    def _stop(self, context: Context, term: terms.Stop) -> Poly:
        return _wrapped("stop", self(context, term.body))

    def _derivative(self, context: Context, term: terms.Derivative) -> Poly:
        variable = term.variable
        place = Atom("place", variable.name, self.subscripts(context, variable.member, variable.indices))
        if self.notes is not None:
            self(context, term.body)
        body = replace(self, hold=not term.total, notes=None)(context, term.body)
        if term.total:
            result = context.theory.definitions.derivative(context, body, place)
        else:
            result = context.theory.definitions.partial_derivative(
                context, body, place, isinstance(term.body, terms.Ref)
            )
        return _wrapped("held", result) if self.hold else result


def _larger_of(context: Context, left: Poly, right: Poly) -> Poly:
    return right + sign_of(context, left - right, False).positive * (left - right)


def column(context: Context, formula: object, argument: Poly) -> Poly:
    """A column of the table of functions, at an argument."""
    parameter, body = template(formula)
    return Lowering({}, {parameter: argument})(context, body)


def slope_of(context: Context, name: str, argument: Poly) -> Poly:
    return column(context, FUNCTIONS[name].slope, argument)


def _wrapped(kind: str, poly: Poly) -> Poly:
    return Atom(kind, None, (), (poly,)).poly if poly.atoms else poly


def unwrapped(context: Context, poly: Poly, kind: str) -> Poly:
    """Replace each stop, held, signed or square by the value that it stands for."""
    times = 2 if kind == "square" else 1

    def rule(inner: Context, atom: Atom, e: Rational) -> Poly | None:
        return powers.power(inner, atom.args[0] ** times, e) if atom.kind == kind else None

    return context.replace(poly, kind, rule)
