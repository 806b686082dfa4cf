"""What the network's definitions say about values and slopes. The chain rule is here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import isfinite

from bpproof.kernel import matrices
from bpproof.kernel.context import NONNEGATIVE, Context, Law, variables
from bpproof.kernel.derivatives import Differentiation
from bpproof.kernel.guards import brackets, is_zero
from bpproof.kernel.lowering import Lowering, Notes, slope_of, unwrapped
from bpproof.kernel.polynomials import ZERO, Atom, Poly, Rational, Unsupported, add, constant, multiply
from bpproof.kernel.powers import power
from bpproof.model import terms
from bpproof.model.integers import Linear, Unknown, integer
from bpproof.model.network import Clause, Network
from bpproof.model.statements import Values

Choice = Callable[[Context, Atom], bool]


@dataclass(frozen=True)
class _Outline(Lowering):
    """Lowers a formula with a variable in place of the part of each subscript that comes from `outer` indices."""

    outer: frozenset[Unknown] = frozenset()
    offsets: dict[Linear, Linear] = field(default_factory=dict)

    def index(self, context: Context, n: Linear) -> Linear:
        offset = Linear(tuple([(u, c) for u, c in n.terms if u.free and u.free <= self.outer]), n.constant)
        if not offset.terms:
            offset = integer(0)
        rest = (n - offset).map(lambda u: self._variable(u.linear) if u in self.outer else self.indices.get(u))
        return rest + self._variable(offset) if offset.terms else rest

    def _variable(self, offset: Linear) -> Linear:
        return self.offsets.setdefault(offset, variables(len(self.offsets) + 2)[-1].linear)


class Definitions:
    def __init__(self, network: Network, root: Context) -> None:
        self.network, self.order, self.root = network, network.order, root
        self._maxima: dict[tuple[Linear, Linear, int, Poly], int] = {}
        self._uses: dict[str, frozenset[type]] = {}

    def lowering(
        self, clause: Clause, at: tuple[Linear, ...], hold: bool = False, notes: Notes | None = None
    ) -> Lowering:
        return Lowering({}, hold=hold, notes=notes).at(clause.ranges, at)

    def uses(self, name: str) -> frozenset[type]:
        """The kinds of term in the name's own definition."""
        if name not in self._uses:
            bodies = [clause.body for clause in self.network.clauses[name] if clause.body]
            self._uses[name] = frozenset(type(part) for body in bodies for part in body.walk())
        return self._uses[name]

    def clauses(self, context: Context, atom: Atom) -> Iterator[tuple[Clause, tuple[Linear, ...]]]:
        """The clauses that an entry or a place may belong to, each with the rows that say when it does."""
        member = atom.indices[0] if self.network.is_family(atom.name) else None
        for clause in self.network.clauses_at(atom.name, member):
            rows = clause.covers(member)
            if brackets(context, rows):
                yield clause, rows

    # Values

    def value(self, context: Context, entry: Atom, hold: bool = False, notes: Notes | None = None) -> Poly:
        """The entry by its definition. An input stays as it is."""
        context, key = context.plain, ("value", entry, hold)
        if notes is not None or key not in context.memo:
            parts = [
                self.lowering(clause, entry.indices, hold, notes).under(context, rows, clause.body or clause.entry)
                for clause, rows in self.clauses(context, entry)
            ]
            if notes is not None:
                return add(parts)
            context.memo[key] = add(parts)
        return context.memo[key]

    def unfolded(
        self, context: Context, poly: Poly, name: str, chosen: Choice | None = None, given: bool = False
    ) -> Poly:
        """Replace entries of one name by their definitions, or by their `given` values."""

        def rule(inner: Context, atom: Atom, e: Rational) -> Poly | None:
            if (atom.kind, atom.name) != ("entry", name) or (chosen and not chosen(inner, atom)):
                return None
            return power(inner, (self.given_value if given else self.value)(inner, atom), e)

        return context.replace(poly, f"${name}", rule)

    def given_value(self, context: Context, entry: Atom) -> Poly:
        """The entry by the value that the model gives it."""
        return add(
            brackets(context, rows)
            * (
                entry.poly
                if clause.value is None
                else _picked(context, clause.value, entry.indices[bool(clause.members) :])
            )
            for clause, rows in self.clauses(context, entry)
        )

    def is_given(self, term: terms.Term) -> bool:
        """Whether every input that the term depends on has a value."""
        clauses = (clause for name in self.network.cone([term]) for clause in self.network.clauses[name])
        return all(clause.body or clause.value is not None for clause in clauses)

    def argmax(self, term: terms.Reduce, index: Callable[[Linear], Linear]) -> Linear:
        """The first index at which the maximum is reached, as a function of the offsets in the formula's subscripts.

        Formulas that differ only in those offsets, or by a constant, share the function.
        """
        (k,), outline = variables(1), _Outline({}, outer=frozenset(terms.free_indices(term)))
        low, high = (outline.index(self.root, bound) for bound in (term.over.low, term.over.high))
        formula = outline.at((term.over,), (k.linear,))(self.root, term.body)
        formula = Poly({m: c for m, c in formula.terms.items() if any(k in atom.free for atom, _ in m)})
        number = self._maxima.setdefault((low, high, len(outline.offsets), formula), len(self._maxima))
        where = map(index, (term.over.low, term.over.high, *outline.offsets))
        return Unknown("label", ("argmax", number), tuple(where)).linear

    def laws_of_maxima(self, context: Context, poly: Poly) -> Iterator[Law]:
        """No term is above the maximum."""
        if not self._maxima:
            return
        found = {u: None for atom in poly.walk() for n in atom.indices for u in n.unknowns() if u.free <= poly.free}
        for label in (u for u in (*found, *context.facts.solved) if u.kind == "label" and isinstance(u.name, tuple)):
            if all(index.name[0] != "?" for index in label.free):
                (low, high, *where), formula = label.indices, list(self._maxima)[label.name[1]][-1]
                k, *parameters = variables(len(where) + 1)
                values = dict(zip(parameters, where, strict=True))
                top = context.substitute(formula, {**values, k: label.linear})
                yield Law(
                    (k,), (k.linear - low, high - k.linear), top - context.substitute(formula, values), NONNEGATIVE
                )

    # Derivatives

    def _same(self, context: Context, atom: Atom, place: Atom) -> Poly:
        if atom.name != place.name:
            return ZERO
        return multiply(is_zero(context, i - j) for i, j in zip(atom.indices, place.indices, strict=True))

    def _reaches(self, context: Context, place: Atom, target: Atom) -> Poly:
        """A guard that is 1 wherever the target's definition may depend on the place."""
        if target.name not in self.order.downstream(place.name):
            return ZERO
        if not (self.network.is_family(target.name) and self.network.is_family(place.name)):
            return constant(1)
        least, most = self.order.offsets(target.name, place.name)
        offset = place.indices[0] - target.indices[0]
        return brackets(
            context, [(offset - int(end)) * side for end, side in ((least, 1), (most, -1)) if isfinite(end)]
        )

    def _of_leaf(self, context: Context, atom: Atom, place: Atom) -> Poly:
        if atom.kind == "parameter":
            return ZERO
        if atom.kind == "slope":
            target, same, places = matrices.only(atom.args[0]), ZERO, atom.args[1] * place.poly
        else:
            target, same, places = Atom("place", atom.name, atom.indices), self._same(context, atom, place), place.poly
        return same + self._reaches(context, place, target) * Atom("slope", None, (), (target.poly, places)).poly

    def derivative(self, context: Context, poly: Poly, place: Atom) -> Poly:
        """The total derivative. What reaches a name through its definition stays a `slope`, to be unfolded later."""
        moving = self.order.downstream(place.name) | {place.name}
        tags = frozenset(tag for tag in poly.tags if tag[0] in "$@" and tag[1:] in moving)
        return Differentiation(tags, lambda c, atom: self._of_leaf(c, atom, place), slope_of)(context, poly)

    def direct(self, context: Context, poly: Poly, place: Atom) -> Poly:
        """The derivative with all other entries held fixed."""

        def of_leaf(inner: Context, atom: Atom) -> Poly:
            return self._same(inner, atom, place) if atom.kind == "entry" else ZERO

        return Differentiation(frozenset({f"${place.name}"}), of_leaf, slope_of)(context, poly)

    def partial_derivative(self, context: Context, poly: Poly, place: Atom, of_definition: bool) -> Poly:
        result = self.direct(context, poly, place)
        if of_definition:
            result += self._through_definition(
                context, matrices.only(poly), lambda c, p: self.direct(c, p, place), hold=True
            )
        return unwrapped(context, result, "held")

    def _through_definition(
        self, context: Context, atom: Atom, operator: Callable[[Context, Poly], Poly], hold: bool = False
    ) -> Poly:
        parts = []
        for clause, rows in self.clauses(context, atom):
            if clause.body:
                inner = context.under(rows)
                parts.append(
                    brackets(context, rows)
                    * operator(inner, self.lowering(clause, atom.indices, hold)(inner, clause.body))
                )
        return add(parts)

    def _derivatives(self, context: Context, poly: Poly, places: list[Atom]) -> Poly:
        for place in places:
            poly = self.derivative(context, poly, place)
        return poly

    def forward(self, context: Context, slope: Atom) -> Poly:
        """The chain rule at the far end: differentiate the target's definition."""
        target, places = ends(slope)
        return self._through_definition(context.plain, target, lambda c, body: self._derivatives(c, body, places))

    def can_go_backward(self, source: str, target: str) -> bool:
        """A definition that holds a derivative reads more than the names in it, so it has no local slopes."""
        return not any(terms.Derivative in self.uses(name) for name in self.order.between(source, target))

    def backward(self, context: Context, slope: Atom, place: Atom) -> Poly:
        """The chain rule at the near end: a sum over the entries whose definitions read the place."""
        context, (target, places) = context.plain, ends(slope)
        if not self.can_go_backward(place.name, target.name):
            raise Unsupported("the chain rule backwards through a derivative")
        places.remove(place)
        readers = [self.network.clauses[name][number] for name, number in self.order.readers[place.name]]
        relevant = [c for c in readers if c.name == target.name or target.name in self.order.downstream(c.name)]
        first = add([self._through_reader(context, target, clause, place, ()) for clause in relevant])
        return self._derivatives(context, first, places)

    def _through_reader(
        self, context: Context, target: Atom, clause: Clause, place: Atom, member: tuple[Linear, ...]
    ) -> Poly:
        if clause.members and not member:
            low, high = clause.members.low, clause.members.high
            return matrices.summed(
                context, [low], [high], lambda c, m: self._through_reader(c, target, clause, place, m)
            )

        def path(inner: Context, at: tuple[Linear, ...]) -> Poly:
            body = self.lowering(clause, (*member, *at))(inner, clause.body or terms.ZERO)
            local = self.direct(inner, body, place)
            return local * self._of_leaf(inner, target, Atom("place", clause.name, (*member, *at))) if local else ZERO

        return matrices.over(context, clause.shape(member[0] if member else None), path)


def ends(slope: Atom) -> tuple[Atom, list[Atom]]:
    """What a slope differentiates, and in what."""
    (places,) = slope.args[1].terms
    return matrices.only(slope.args[0]), [place for place, times in places for _ in range(int(times))]


def _picked(context: Context, values: Values, indices: tuple[Linear, ...]) -> Poly:
    if not isinstance(values, tuple):
        return constant(values)
    first = indices[0]
    rows = range(len(values)) if first.terms else [i for i in (first.constant - 1,) if 0 <= i < len(values)]
    return add(
        [guard * _picked(context, values[i], indices[1:]) for i in rows if (guard := is_zero(context, first - (i + 1)))]
    )
