"""Showing that a polynomial is non-zero almost everywhere, so that a kink on it has measure zero.

The tool is Lebesgue's density theorem: on the set where P = 0, the derivative of P in any free input is 0 almost
everywhere. So if that derivative is non-zero almost everywhere, P is too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from bpproof.kernel.context import Context
from bpproof.kernel.definitions import Definitions
from bpproof.kernel.guards import cases, decided, given
from bpproof.kernel.lowering import unwrapped
from bpproof.kernel.polynomials import BRACKETS, GUARDS, ONE, Atom, Poly
from bpproof.kernel.sums import within
from bpproof.model import terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.network import Hypothesis, Network

DEPTH, DIRECTIONS, LARGEST = 3, 6, 200


def pinned(network: Network, hypotheses: Iterable[Hypothesis]) -> set[str]:
    """The inputs and functions that the hypotheses may confine to a set of measure zero."""
    names: set[str] = set()
    bounds: dict[str, list[list[object]]] = {}
    for hypothesis in hypotheses:
        for test in (test for test in hypothesis.tests if isinstance(test, terms.ValueTest)):
            cone = network.cone([test])
            parts = [
                *test.walk(),
                *(p for name in cone for c in network.clauses[name] if c.body for p in c.body.walk()),
            ]
            if test.relation in (">", "!=") and not any(isinstance(p, (terms.Where, terms.Derivative)) for p in parts):
                continue  # an open condition
            sides = [test.right, test.left]
            entry = next((side for side in sides if isinstance(side, terms.Ref)), None)
            number = next((side for side in sides if isinstance(side, terms.Number)), None)
            if test.relation == ">=" and entry and number and cone == [entry.name]:
                bounds.setdefault(entry.name, [[], []])[sides.index(number)].append(number.value)
            else:
                names |= {*cone, *(p.name for p in parts if isinstance(p, (terms.Generic, terms.Functional)))}
    return names | {name for name, (lows, highs) in bounds.items() if set(lows) & set(highs)}


@dataclass(frozen=True)
class Genericity:
    definitions: Definitions
    pinned: Collection[str]

    def is_free(self, context: Context, atom: Atom) -> bool:
        """Whether an entry or a place is an input that nothing pins down."""
        clauses = self.definitions.clauses(context, atom)
        return atom.name not in self.pinned and all(c.body is None and c.value is None for c, _ in clauses)

    def __call__(self, context: Context, poly: Poly, depth: int = DEPTH) -> bool:
        context, key = context.plain, ("generic", poly, depth)
        if key not in context.memo:
            context.memo[key] = False  # a recurrence may lead back to this very question
            for kind in ("stop", "held", "signed", "square"):
                poly = unwrapped(context, poly, kind)
            context.memo[key] = bool(poly) and self._decide(context, poly, depth)
        return context.memo[key]

    def _decide(self, context: Context, poly: Poly, depth: int) -> bool:
        if len(poly.terms) == 1 and all(e < 0 or self._atom(context, a, depth) for m in poly.terms for a, e in m):
            return True
        if 0 not in context.signs(poly):
            return True
        guard = next((atom for atom in poly.atoms if atom.kind in GUARDS), None)
        if guard and guard.kind in BRACKETS:
            return all(
                self(inner, inner.renewed(decided(poly, guard, inner)), depth) for _, inner in cases(context, guard)
            )
        if guard:
            return all(self(context, given(poly, guard, holds), depth) for holds in (True, False))
        return self._by_derivative(context, poly, depth) or self._by_unfolding(context, poly, depth)

    def _atom(self, context: Context, atom: Atom, depth: int) -> bool:
        if atom.kind == "entry":
            return self.is_free(context, atom)
        if atom.kind in ("generic", "functional"):
            return (atom.name[0] if atom.kind == "generic" else atom.name) not in self.pinned
        if atom.kind == "apply" and FUNCTIONS[atom.name].increasing and FUNCTIONS[atom.name].parity:
            return self(context, atom.args[0], depth)
        if atom.kind in ("base", "log"):
            return self(context, atom.args[0] - ONE if atom.kind == "log" else atom.args[0], depth)
        return atom.kind == "power" or 0 not in context.signs(atom.poly)

    def _by_derivative(self, context: Context, poly: Poly, depth: int) -> bool:
        if not depth or len(poly.terms) > LARGEST:
            return False
        places = list(
            {Atom("place", e.name, e.indices): None for e in _entries(context, poly) if self.is_free(context, e)}
        )
        slopes = [self.definitions.derivative(context, poly, place) for place in places[:DIRECTIONS]]
        explicit = sorted((slope for slope in slopes if "slope" not in slope.tags), key=lambda slope: len(slope.tags))
        return any(self(context, slope, depth - 1) for slope in explicit)

    def _by_unfolding(self, context: Context, poly: Poly, depth: int) -> bool:
        """Each unfolding moves to earlier names or members; a recurrence is followed only so far."""
        definitions, order = self.definitions, self.definitions.order
        clauses = [c for atom in poly.walk() if atom.kind == "entry" for c, _ in definitions.clauses(context, atom)]
        known = [clause for clause in clauses if clause.body or clause.value is not None]
        if not known or len(poly.terms) > LARGEST:
            return False
        latest = max(known, key=lambda clause: (clause.body is not None, order.position[clause.name]))
        depth -= order.direction[latest.name] != 0 and order.position[latest.name][1] == 0
        return depth >= 0 and self(
            context, definitions.unfolded(context, poly, latest.name, given=not latest.body), depth
        )


def _entries(context: Context, poly: Poly) -> Iterator[Atom]:
    """Some entries that `poly` reads, those at its top first. A sum offers its first term."""
    yield from (atom for atom in poly.atoms if atom.kind == "entry")
    for atom in poly.atoms:
        if atom.kind == "sum":
            inner, indices, ranges, body = within(context, atom)
            lows = {
                i: n
                for i in indices
                for a in ranges.atoms
                if a.indices[0].coefficient(i) == 1
                and (n := a.indices[0].solve(i)) is not None
                and n.free.isdisjoint(indices)
            }
            if len(lows) == len(indices):
                yield from (
                    Atom("entry", e.name, tuple([context.facts.reduce(n.substitute(lows)) for n in e.indices]))
                    for e in _entries(inner, body)
                )
        elif not atom.binds and atom.kind not in GUARDS:
            yield from (entry for arg in atom.args for entry in _entries(context, arg))
