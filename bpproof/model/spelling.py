"""Integer expressions as SymPy."""

from __future__ import annotations

from collections.abc import Mapping

import sympy as sp

from bpproof.model import nodes
from bpproof.model.integers import Linear, Unknown


def integer_expression(n: Linear, names: Mapping[Unknown, sp.Expr]) -> sp.Expr:
    """An index that `names` leaves out is called what its author called it."""
    return sp.Add(n.constant, *[c * _unknown(unknown, names) for unknown, c in n.terms])


def _unknown(unknown: Unknown, names: Mapping[Unknown, sp.Expr]) -> sp.Expr:
    if unknown in names:
        return names[unknown]
    parts = [integer_expression(n, names) for n in unknown.indices]
    if unknown.kind == "floor":
        return nodes.Quotient(parts[0], unknown.name)
    if unknown.kind == "product":
        return sp.Mul(*parts)
    name = unknown.name if isinstance(unknown.name, str) else unknown.name[0]
    if unknown.kind == "index":
        return nodes.index(name)
    if unknown.kind == "label":
        return nodes.Entry(nodes.Named(name), *parts[2:]) if parts[2:] else nodes.Named(name)
    return nodes.Member(nodes.size(name), *parts) if parts else nodes.size(name)
