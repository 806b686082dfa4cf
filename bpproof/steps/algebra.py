"""The shorter way to bracket a formula: as it stands, or multiplied out, cancelled and factored again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import prod

from bpproof.steps.context import Context
from bpproof.steps.formulas import ONE, Formula, Rational, add, multiply, power

MOST_TERMS = 48


def _is_bracket(factor: Formula) -> bool:
    base, exponent = factor.as_power
    return base.kind == "add" and exponent in (1, 2, 3)


@lru_cache(maxsize=4096)
def expanded(context: Context, e: Formula) -> Formula:
    """Multiplied out, also inside sums, unless that makes too many terms."""
    if e.kind == "add":
        return add(expanded(context, term) for term in e.args)
    if e.kind == "sum":
        inner, over, body = context.open(e)
        return add(context.total([over], term) for term in expanded(inner, body).terms)
    if e.kind != "mul" and not _is_bracket(e):
        return e
    choices: list[tuple[Formula, ...]] = []
    for factor in e.factors:
        base, exponent = factor.as_power if _is_bracket(factor) else (factor, 1)
        choices += [expanded(context, base).terms] * int(exponent)
    if prod(map(len, choices)) > MOST_TERMS:
        return e
    terms = [multiply(choice, e.coefficient) for choice in product(*choices)]
    terms = [context.settled(term) if "guard" in term.kinds else term for term in terms]
    return add(expanded(context, t) if t is not e and any(map(_is_bracket, t.factors)) else t for t in terms)


def _exponents(term: Formula) -> dict[Formula, Rational]:
    return dict(factor.as_power for factor in term.factors)


def cancelled(context: Context, e: Formula) -> Formula:
    """Divide each term by its denominators, leaving remainders: `a / (1 - a)` is `1 / (1 - a) - 1`."""
    for _ in range(4):
        e, before = add(_divided(context, term) for term in e.terms), e
        if e is before:
            break
    return e


def _divided(context: Context, term: Formula) -> Formula:
    exponents = _exponents(term)
    for base in (base for base, exponent in exponents.items() if base.kind == "add" and exponent <= -1):
        lead = max(base.args, key=lambda part: part.size)
        if lead.factors and all(0 < n <= exponents.get(atom, 0) for atom, n in _exponents(lead).items()):
            rest = term / lead
            return expanded(context, rest * base) - expanded(context, rest * (base - lead))
    return term


def _can_leave(factor: Formula, term: Formula) -> bool:
    """Whether the factor still fits where the term's guards fail."""
    if factor.kind == "guard" or not any(f.kind == "guard" and f.head == ">=" for f in term.factors):
        return True
    return not factor.free


def _common(terms: Sequence[Formula]) -> Formula:
    tables = [_exponents(term) for term in terms]
    factors = []
    for base in tables[0]:
        exponents = [table.get(base, 0) for table in tables]
        if (min(exponents) > 0 or max(exponents) < 0) and all(_can_leave(base, term) for term in terms):
            factors.append(power(base, min(exponents) if min(exponents) > 0 else max(exponents)))
    coefficients = [term.coefficient for term in terms]
    sizes = {max(c, -c) for c in coefficients}
    scale = sizes.pop() if len(sizes) == 1 else 1
    return multiply(factors, -scale if max(coefficients) < 0 else scale)


def factored(e: Formula) -> Formula:
    if e.kind != "add":
        return e
    common = _common(e.args)
    if common is not ONE:
        return common * factored(add(term / common for term in e.args))
    counts = Counter(base for term in e.args for base in _exponents(term) if base.names or "slope" in base.kinds)
    for base, count in sorted(counts.items(), key=lambda each: -(each[1] - 1) * each[0].size)[:2]:
        group = [term for term in e.args if base in _exponents(term)]
        if 1 < count < len(e.args) and _common(group).factors:
            candidate = factored(add(group)) + factored(add(term for term in e.args if term not in group))
            if candidate.size < e.size:
                return candidate
    return e


@lru_cache(maxsize=4096)
def tidied(context: Context, e: Formula) -> Formula:
    """Each part in its shortest bracketing. Of two that are equally long, the given one stays."""
    if "add" not in e.kinds:
        return e
    e = context.map(e, tidied)
    if e.kind not in ("add", "mul", "sum"):
        return e
    flat = expanded(context, e)
    return min(e, factored(e), factored(flat), factored(cancelled(context, flat)), key=lambda form: form.size)
