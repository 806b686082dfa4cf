"""The customary order of terms and factors."""

from __future__ import annotations

from collections.abc import Sequence

from bpproof.model.integers import Unknown
from bpproof.model.network import Network
from bpproof.model.terms import Range
from bpproof.steps.formulas import ONE, Formula, Rational, add


def oriented(e: Formula) -> tuple[Rational, list[Formula]]:
    """The coefficient and the factors, with `-(y - a)` as `a - y`. A difference such as `1 - a` is left alone."""
    coefficient, factors = e.coefficient, list(e.factors)
    for place, factor in enumerate(factors):
        signs = {term.coefficient > 0 for term in factor.terms}
        if factor.kind == "add" and (
            signs == {False} or (coefficient < 0 and False in signs and all(term.factors for term in factor.args))
        ):
            coefficient, factors[place] = -coefficient, add(-term for term in factor.args)
    return coefficient, factors


def _lateness(e: Formula, network: Network) -> tuple[int, ...]:
    statements = [network.clauses[part.head[0]][0].statement for part in e.walk() if part.kind == "entry"]
    return max(((s.span.line, s.span.start) for s in statements if s.span), default=(0, 0))


def terms_in_order(e: Formula, network: Network) -> list[Formula]:
    """What is added before what is taken away. Gradients come first, the short before the long; then values,
    with small corrections such as a bias last."""

    def key(term: Formula) -> tuple[object, ...]:
        first = (oriented(term)[0] < 0, "slope" not in term.kinds)
        if "slope" in term.kinds:
            return *first, term.size, _lateness(term, network), _words(term)
        is_given = not any(clause.body for name in term.names for clause in network.clauses[name])
        return *first, bool(term.factors), is_given, -term.size, _lateness(term, network), _words(term)

    return sorted(e.args, key=key)


def _words(e: Formula) -> tuple[list[str], int]:
    return [part.head[0] for part in e.walk() if part.kind == "entry"], e.key


def factors_in_order(
    factors: Sequence[Formula], network: Network, indices: Sequence[Unknown], summed: Range | None
) -> list[Formula]:
    """Scales, then the gradient from above, then the local slope. In a sum, the order of a matrix product."""

    def rank(factor: Formula) -> int:
        base = factor.as_power[0]
        if any(other is ONE - factor for other in factors):
            return 7 + (factor.kind == "add")
        if base.kind == "entry":
            is_scale = any(factor.free < other.free for other in factors) and not summed
            is_inside = any(o.kind == "add" and "slope" in o.kinds and base.names <= o.names for o in factors)
            is_constant = not factor.free and not network.clauses[base.head[0]][0].body
            is_before_total = any(o.kind == "sum" and o.free < factor.free for o in factors)
            return 1 if is_scale or is_inside or is_before_total or is_constant else 4
        if not factor.names and "slope" not in factor.kinds:
            return 0
        if "slope" in factor.kinds:
            return 9 if base.kind == "slope" and base.head == "partial" else 2
        return 3 if base.kind in ("add", "sum") and len(base.names) > 1 else 5 + (base.kind == "add")

    def first_index(factor: Formula) -> int:
        subscripts = {i for p in factor.walk() if p.kind == "entry" for n in p.subscripts for i in n.free}
        return min((n for n, index in enumerate(indices) if index in subscripts), default=0)

    is_product = summed and len(factors) == 2 and not any(f.kind == "slope" and f.head == "partial" for f in factors)
    return sorted(
        factors, key=lambda f: (first_index(f) if is_product else 0, rank(f), _lateness(f, network), _words(f))
    )
