"""Showing that a polynomial is non-zero almost everywhere, so that a kink on it has measure zero.

The tool is Lebesgue's density theorem: on the set where P = 0, the derivative of P in any free input is 0 almost
everywhere. So if that derivative is non-zero almost everywhere, P is too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from bpproof.kernel.context import Context
from bpproof.kernel.definitions import Definitions
from bpproof.kernel.guards import cases, given
from bpproof.kernel.lowering import unwrapped
from bpproof.kernel.polynomials import BRACKETS, GUARDS, ONE, ZERO, Atom, OutOfBudget, Poly, Rational, budget, spend
from bpproof.kernel.sums import within
from bpproof.model import terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.network import Hypothesis, Network, indices_of, rows_of

DEPTH, DIRECTIONS, LARGEST, STEPS = 4, 6, 200, 1500


def pinned(network: Network, hypotheses: Iterable[Hypothesis]) -> set[str]:
    """The inputs and functions that the hypotheses may confine to a set of measure zero."""
    names: set[str] = set()
    bounds: dict[str, list[list[object]]] = {}
    for hypothesis in hypotheses:
        for test in (test for test in hypothesis.tests if isinstance(test, terms.ValueTest)):
            cone = network.cone([test])
            parts = [part for formula in network.formulas([test]) for part in formula.walk()]
            if test.relation in (">", "!=") and all(map(_is_continuous_on_an_open_set, parts)):
                continue  # an open condition
            sides = [test.right, test.left]
            entry = next((side for side in sides if isinstance(side, terms.Ref)), None)
            number = next((side for side in sides if isinstance(side, terms.Number)), None)
            if test.relation == ">=" and entry and number and not any(c.body for c in network.clauses[entry.name]):
                bounds.setdefault(entry.name, [[], []])[sides.index(number)].append(number.value)
            else:
                names |= {*cone, *(p.name for p in parts if isinstance(p, (terms.Generic, terms.Functional)))}
    return names | {name for name, (lows, highs) in bounds.items() if set(lows) & set(highs)}


def _is_continuous_on_an_open_set(term: terms.Term) -> bool:
    has_an_edge = isinstance(term, terms.Apply) and FUNCTIONS[term.function].domain == "nonnegative"
    jumps = isinstance(term, (terms.Where, terms.Derivative)) or (isinstance(term, terms.Call) and term.order > 0)
    return not (has_an_edge or jumps)


@dataclass
class Genericity:
    definitions: Definitions
    pinned: Collection[str]
    _names: dict[str, bool] = field(default_factory=dict)
    _nested: bool = False

    def is_free(self, context: Context, atom: Atom) -> bool:
        """Whether an entry or a place is an input that nothing pins down."""
        clauses = self.definitions.clauses(context, atom)
        return atom.name not in self.pinned and all(c.body is None and c.value is None for c, _ in clauses)

    def __call__(self, context: Context, poly: Poly) -> bool:
        """Unfolding makes guards, which ask this in turn. Those get only quick answers, in a context of their own."""
        if self._nested:
            return self._evident(context, poly, 0)
        context = context.plain
        if ("generic", poly) not in context.memo:
            for name in self.definitions.order.upstream(tag[1:] for tag in poly.tags if tag[0] == "$"):
                if name not in self._names and (f"${name}" in poly.tags or name in self._kink_arguments):
                    self._names[name] = self._every_entry(name)
            context.memo["generic", poly] = self._bounded(context, poly)
        return context.memo["generic", poly]

    @cached_property
    def _kink_arguments(self) -> set[str]:
        bodies = [c.body for clauses in self.definitions.network.clauses.values() for c in clauses if c.body]
        kinked = [body for body in bodies if any(isinstance(p, (terms.Larger, terms.ValueTest)) for p in body.walk())]
        return {part.name for body in kinked for part in body.walk() if isinstance(part, terms.Ref)}

    def _every_entry(self, name: str) -> bool:
        clauses = self.definitions.network.clauses[name]
        places = [(self.definitions.root.under(rows_of(c.ranges)), indices_of(c.ranges)) for c in clauses]
        return all(self._bounded(c, Atom("entry", name, tuple([i.linear for i in at])).poly) for c, at in places)

    def _bounded(self, context: Context, poly: Poly) -> bool:
        if self._evident(context, poly, 0):
            return True
        self._nested = True
        try:
            with budget(STEPS):
                return self._holds(replace(context, memo={}), poly, DEPTH)
        except OutOfBudget:
            spend(0)  # raises again if an outer budget is what ran out
            return False
        finally:
            self._nested = False

    def _holds(self, context: Context, poly: Poly, depth: int) -> bool:
        for kind in ("stop", "held", "signed", "square"):
            poly = unwrapped(context, poly, kind)
        return bool(poly) and self._decide(context, poly, depth)

    def _evident(self, context: Context, poly: Poly, depth: int) -> bool:
        return len(poly.terms) == 1 and all(e < 0 or self._atom(context, a, depth) for m in poly.terms for a, e in m)

    def _decide(self, context: Context, poly: Poly, depth: int) -> bool:
        if self._evident(context, poly, depth) or 0 not in context.signs(poly):
            return True
        guard = next((atom for atom in poly.atoms if atom.kind in GUARDS), None)
        if guard and guard.kind in BRACKETS:
            return all(self._holds(c, c.renewed(given(poly, guard, on)), depth) for _, c, on in cases(context, guard))
        if guard:
            return all(self._holds(context, given(poly, guard, holds), depth) for holds in (True, False))
        return any(rule(context, poly, depth) for rule in (self._by_derivative, self._by_analysis, self._by_unfolding))

    def _atom(self, context: Context, atom: Atom, depth: int) -> bool:
        if atom.kind == "entry":
            return self._names.get(atom.name) or self.is_free(context, atom)
        if atom.kind in ("generic", "functional"):
            return (atom.name[0] if atom.kind == "generic" else atom.name) not in self.pinned
        if atom.kind == "det":
            return depth > 0 and self._has_a_free_part(context, atom.args[0].atoms[0])
        is_odd = atom.kind == "apply" and FUNCTIONS[atom.name].increasing and FUNCTIONS[atom.name].parity
        if depth and (is_odd or atom.kind in ("base", "log")):
            return self._holds(context, atom.args[0] - ONE if atom.kind == "log" else atom.args[0], depth)
        return atom.kind in ("power", "exp", "pi", "prime") or (depth > 0 and 0 not in context.signs(atom.poly))

    def _has_a_free_part(self, context: Context, matrix: Atom) -> bool:
        """det(c W + B) and det(s I + B) are polynomials in W and in s that are not 0, if B does not depend on them."""
        i, j = (index.linear for index in matrix.bound)
        body, order = matrix.args[0], self.definitions.order
        for monomial, c in body.terms.items():
            rest = body - Poly({monomial: c})
            others = order.upstream(tag[1:] for tag in rest.tags if tag[0] in "$@")
            entries = [a for a, e in monomial if a.kind == "entry" and e == 1 and self.is_unconstrained(a.name)]
            own = [a for a, _ in monomial if not a.free.isdisjoint(matrix.bound)]
            is_matrix = len(own) == 1 and own[0] in entries and own[0].indices[-2:] in ((i, j), (j, i))
            is_scalar = len(own) == 1 and own[0].kind == "eq" and own[0].indices[0] in (i - j, j - i)
            is_plain = (is_matrix or is_scalar) and 0 < len(entries) == len(monomial) - is_scalar
            if is_plain and all(entry.name not in others for entry in entries):
                return True
        return False

    def _by_derivative(self, context: Context, poly: Poly, depth: int) -> bool:
        if not depth or len(poly.terms) > LARGEST:
            return False
        places = {Atom("place", e.name, e.indices): None for e in _entries(context, poly) if self.is_free(context, e)}
        slopes = (self.definitions.derivative(context, poly, place) for place in list(places)[:DIRECTIONS])
        return any("slope" not in slope.tags and self._holds(context, slope, depth - 1) for slope in slopes)

    def _by_analysis(self, context: Context, poly: Poly, depth: int) -> bool:
        """For shared weights, as in `W @ h{t-1} + b`.

        With its branches fixed, a formula that is defined everywhere is analytic, so it is non-zero almost everywhere
        unless it is 0 everywhere. It is not, if setting one free input to 0 leaves a generic formula in other inputs.
        """
        network = self.definitions.network
        names = [tag[1:] for tag in poly.tags if tag[0] == "$"]
        bodies = [c.body for name in network.order.upstream(names) for c in network.clauses[name] if c.body]
        parts = [part for body in bodies for part in body.walk()]
        arbitrary = {part.name for part in parts if isinstance(part, (terms.Generic, terms.Functional))}
        if not poly.tags <= {"sum", "entry", *[f"${name}" for name in names]} or context.partial(poly):
            return False
        if not network.risky.isdisjoint(names) or not arbitrary.isdisjoint(self.pinned):
            return False
        for weight in sorted(name for name in names if self.is_unconstrained(name)):
            rest = context.replace(poly, f"${weight}", partial(_without, weight))
            only_inputs = all(not network.order.reads[tag[1:]] for tag in rest.tags if tag[0] == "$")
            if only_inputs and depth and self._holds(context, rest, depth - 1):
                return True
        return False

    def is_unconstrained(self, name: str) -> bool:
        """Whether every entry of the name is a free input."""
        clauses = self.definitions.network.clauses[name]
        return name not in self.pinned and all(clause.body is None and clause.value is None for clause in clauses)

    def _by_unfolding(self, context: Context, poly: Poly, depth: int) -> bool:
        """Each unfolding moves to earlier names or members; a recurrence is followed only so far."""
        definitions, order = self.definitions, self.definitions.order
        clauses = [c for atom in poly.walk() if atom.kind == "entry" for c, _ in definitions.clauses(context, atom)]
        known = [clause for clause in clauses if clause.body or clause.value is not None]
        if not known or len(poly.terms) > LARGEST:
            return False
        latest = max(known, key=lambda clause: (clause.body is not None, order.position[clause.name]))
        depth -= order.direction[latest.name] != 0 and order.position[latest.name][1] == 0
        unfolded = definitions.unfolded(context, poly, latest.name, given=not latest.body)
        return depth >= 0 and unfolded != poly and self._holds(context, unfolded, depth)


def _without(name: str, context: Context, atom: Atom, e: Rational) -> Poly | None:
    return ZERO if (atom.kind, atom.name) == ("entry", name) else None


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
