"""What a formula reads, as far as that changes how it is written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.elaborate import Elaborator
from bpproof.model.network import Clause, Network
from bpproof.model.order import Part
from bpproof.model.scope import Scope
from bpproof.model.source import InputError
from bpproof.model.statements import Loop, Statement


def reader_of(
    network: Network,
    expressions: Sequence[sp.Basic] = (),
    loops: Sequence[Loop] = (),
    indices: Sequence[sp.Symbol] = (),
) -> Elaborator:
    """An elaborator that has read these expressions."""
    reader = Elaborator(network, Statement(), network.facts)
    reader.open_loops(loops, Scope())
    reader.free |= {index: reader.binder(index) for index in indices if index not in reader.free}
    for e in expressions:
        reader.tensor(e, Scope())
    return reader


def clauses_read(network: Network, name: str, expressions: Sequence[sp.Basic], loops: Sequence[Loop]) -> list[Clause]:
    """The clauses that may define the members of `name` in these expressions, or all if they mention none."""
    clauses = network.clauses.get(name, [])
    if len(clauses) < 2:
        return clauses
    reader = reader_of(network, expressions, loops)
    reads = [read for read in reader.reads if read.name == name]
    possible = [c for c in clauses if any(not reader.facts(r.scope).excludes(c.covers(r.member)) for r in reads)]
    return possible or clauses


def has_one_route(network: Network, e: nodes.Partial) -> bool:
    """True only if nothing that the definition of `u` reads depends on `v`, so that partial(u, v) is d(u, v)."""
    (u, u_member), (v, v_member) = map(name_and_member, e.args)
    if u not in network.clauses or v not in network.clauses:
        return False
    bodies = [clause.body for clause in network.clauses[u] if clause.body]
    if any(isinstance(term, terms.Derivative) for body in bodies for term in body.walk()):
        return False
    order, distance = network.order, _distance(network, u_member, v_member)
    edges = [edge for number in range(len(network.clauses[u])) for edge in order.edges[Part(u, number)]]
    for edge in (edge for edge in edges if v in order.sources(edge.source.name)):
        least, most = order.offsets(edge.source.name, v)
        if distance is None or not (distance < edge.least + least or distance > edge.most + most):
            return False
    return True


def name_and_member(e: sp.Basic) -> tuple[str, sp.Expr | None]:
    whole = e.args[0] if isinstance(e, nodes.Entry) else e
    family, member = whole.args if isinstance(whole, nodes.Member) else (whole, None)
    return getattr(family, "name", ""), member


def _distance(network: Network, start: sp.Expr | None, end: sp.Expr | None) -> int | None:
    """How many members lie from one to the other, if that is a constant."""
    if start is not None and end is not None:
        with suppress(InputError):
            reader = reader_of(network)
            gap = reader.linear(end, Scope()) - reader.linear(start, Scope())
            return None if gap.terms else gap.constant
    return None
