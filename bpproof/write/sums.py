"""The order of the terms of a sum: the author's, or where SymPy has sorted them, the customary one."""

from __future__ import annotations

from itertools import pairwise

import sympy as sp

from bpproof.model.nodes import Member
from bpproof.model.text import negated


def terms_in_order(e: sp.Add, in_script: bool, written: bool) -> list[sp.Expr]:
    """SymPy keeps `a[j] - y[j]` as `-y[j] + a[j]`, and `n - k + 1` as `1 - k + n`. Nobody wrote those."""
    terms = _terms(e)
    if written or not all(a.compare(b) < 0 for a, b in pairwise(e.args)):
        return terms
    counts = in_script or all(map(_is_count, terms))
    leads = [n for n, term in enumerate(terms) if negated(term) is None and not (counts and term.is_Integer)]
    if not leads:
        return terms
    first = terms.pop(leads[0])
    return [first, *sorted(terms, key=lambda term: counts and term.is_Integer)]


def _terms(e: sp.Expr) -> list[sp.Expr]:
    return [term for arg in e.args for term in _terms(arg)] if e.is_Add else [e]


def _is_count(e: sp.Expr) -> bool:
    """Whether it is a multiple of sizes and indices. Asking SymPy would take most of the time of a handout."""
    if e.is_Mul:
        return all(map(_is_count, e.args))
    symbol = e.args[0] if isinstance(e, Member) else e
    return bool(symbol.is_Atom and symbol.is_integer)
