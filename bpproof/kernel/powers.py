"""Powers, exponentials, logarithms and the other functions of one real, in normal form."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from sympy import factorint

from bpproof.kernel.context import NEGATIVE, NONNEGATIVE, POSITIVE, Context, remembered
from bpproof.kernel.factors import factored, leading, repeated
from bpproof.kernel.guards import is_zero, sign_of, whole
from bpproof.kernel.polynomials import (
    GUARDS,
    ONE,
    ZERO,
    Atom,
    Poly,
    Rational,
    add,
    constant,
    magnitude,
    multiply,
    product,
    spend,
    tidy,
)
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear

Parts = list[tuple[Poly, Rational]]


def power(context: Context, base: Poly, e: Rational) -> Poly:
    """`base ** e`. A fractional power is the root that is >= 0, of a base that is >= 0.

    Where the base is formally 0 and `e < 0`, the invariant says that a guard fails or nothing is claimed: 0 will do.
    """
    if e.denominator == 1 and e >= 0:
        return base ** int(e)
    return _root_or_inverse(context, base, e) if base else ZERO


@remembered
def _root_or_inverse(context: Context, base: Poly, e: Rational) -> Poly:
    if e.denominator == 1:
        c, factors = factored(base)
        return multiply([constant(1 / Fraction(c)) ** int(-e), *[_raw(f, k * e) for f, k in factors]]) if c else ZERO
    parts, rest = _nonnegative_parts(context, base, lambda k: (k * e).denominator == 1)
    return multiply([*[_raw(part, k * e) for part, k in parts], ONE if rest == ONE else _raw(rest, e)])


def _raw(base: Poly, e: Rational) -> Poly:
    e, atom, number = tidy(e), base.atom, base.number
    if e.denominator == 1 and e >= 0:
        return base ** int(e)
    if number is not None and number >= 0:
        return product([(Atom("prime", p), tidy(k * e)) for p, k in _primes(number)]) if number else ZERO
    return product([(atom if atom and atom.kind not in GUARDS else Atom("base", None, (), (base,)), e)])


def _primes(number: Rational) -> list[tuple[int, int]]:
    """A large cofactor counts as a prime: that can only hide an equality."""
    spend((number.numerator * number.denominator).bit_length() ** 2 // 4096)
    sides = [(number.numerator, 1), (number.denominator, -1)]
    return [(int(p), sign * int(k)) for n, sign in sides for p, k in factorint(n, limit=1000).items()]


def _nonnegative_parts(context: Context, poly: Poly, absolute: Callable[[Rational], bool]) -> tuple[Parts, Poly]:
    """For `poly >= 0`: factors `f >= 0` and a rest, also >= 0, with `poly = rest * prod(f ** k)`."""
    c, factors = factored(poly)
    parts: Parts = [] if magnitude(c) == 1 else [(constant(magnitude(c)), 1)]
    sign, unknown = 1 if c >= 0 else -1, []
    factors = [each for f, e in factors for each in (repeated(f) if e == 1 else [(f, e)])]
    for factor, k in factors:
        possible = context.signs(factor)
        if (
            k.denominator != 1
            and k < 0
            or possible == POSITIVE
            or (possible <= NONNEGATIVE and context.generic(factor))
        ):
            parts.append((factor, k))
        elif possible == NEGATIVE and k.denominator == 1:
            parts.append((-factor, k))
            sign *= -1 if k % 2 else 1
        elif k % 2 == 0 and absolute(k) and (poly == factor ** int(magnitude(k)) or context.generic(factor)):
            negative = sign_of(context, factor, False).negative
            parts.append((factor * (ONE - negative.scaled(2)), k))
        else:
            unknown.append((factor, k))
    if len(unknown) == 1 and unknown[0][1] % 2 and (sign > 0 or unknown[0][1].denominator == 1):
        return [*parts, (unknown[0][0].scaled(sign), unknown[0][1])], ONE  # the one factor left has the sign of all
    return parts, multiply([_raw(factor, k) for factor, k in unknown]).scaled(sign)


def exp(context: Context, exponent: Poly) -> Poly:
    factors = []
    for monomial, c in exponent.terms.items():
        term = Poly({monomial: 1})
        atom = term.atom
        is_log = atom and atom.kind == "log"
        factors.append(
            power(context, atom.args[0], c) if atom and is_log else Poly({((Atom("exp", None, (), (term,)), c),): 1})
        )
    return multiply(factors)


@remembered
def log(context: Context, poly: Poly) -> Poly:
    if not poly:
        return ZERO  # undefined, as in `power`
    parts, rest = _nonnegative_parts(context, poly, lambda k: False)
    return add([_raw_log(part).scaled(k) for part, k in [*parts, (rest, 1)]])


def _raw_log(poly: Poly) -> Poly:
    atom, number = poly.atom, poly.number
    if atom and atom.kind == "exp":
        return atom.args[0]
    if atom and atom.kind == "prime":
        number = atom.name
    if number is not None and number > 0:
        return add([Atom("log", None, (), (constant(p),)).poly.scaled(k) for p, k in _primes(number)])
    return Atom("log", None, (), (poly,)).poly


def integer_power(context: Context, base: Poly, n: Linear) -> Poly:
    """`base ** n`. The laws of exponents need a base that is not 0."""
    n = context.facts.reduce(n)
    if not n.terms:
        return power(context, base, n.constant)
    if context.signs(base) == POSITIVE:
        return exp(context, whole(n) * log(context, base))
    if not context.generic(base):
        return Atom("raised", None, (n,), (base,)).poly if base else is_zero(context, n)
    c, factors = factored(base)
    if any(k.denominator != 1 for _, k in factors):
        factors, c = [(base, 1)], 1
    powers = [(Atom("power", None, (u.linear,), (f,)), tidy(k * m)) for f, k in factors for u, m in n.terms]
    powers += [(Atom("power", None, (u.linear,), (constant(-1),)), m % 2) for u, m in n.terms if c < 0]
    size = exp(context, whole(n - n.constant) * log(context, constant(magnitude(c))))
    return product(powers) * size * power(context, base, n.constant)


def apply(context: Context, name: str, argument: Poly) -> Poly:
    """A smooth row of the table of functions."""
    if name in ("exp", "log"):
        return (exp if name == "exp" else log)(context, argument)
    if name == "sqrt":
        return power(context, argument, Fraction(1, 2))
    row = FUNCTIONS[name]
    if not argument and row.sympy(0).is_Integer:
        return constant(int(row.sympy(0)))
    turns = argument.terms.get(((Atom("pi"), 1),), 0) if len(argument.terms) == 1 and name in ("sin", "cos") else 0
    if turns and (2 * turns).denominator == 1:
        return constant((0, 1, 0, -1)[int(2 * turns + (name == "cos")) % 4])
    if argument and row.parity and leading(argument) < 0:
        return Atom("apply", name, (), (-argument,)).poly.scaled(-1 if row.parity == "odd" else 1)
    return Atom("apply", name, (), (argument,)).poly
