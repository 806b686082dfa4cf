"""A network and its hypotheses, as the kernel sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from bpproof.kernel import signs as sign_rules
from bpproof.kernel.binders import opened
from bpproof.kernel.context import ANY, NONNEGATIVE, NONZERO, NULL, POSITIVE, Context, Law, Rule, Signs
from bpproof.kernel.definitions import Definitions
from bpproof.kernel.generic import Genericity, pinned
from bpproof.kernel.laws import Equation, generalised
from bpproof.kernel.lowering import Lowering, Need, Notes
from bpproof.kernel.polynomials import Atom, Poly, Rational, constant
from bpproof.kernel.rewriting import Rewriting
from bpproof.model import terms
from bpproof.model.facts import Facts
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Clause, Hypothesis, Network, facts_from, indices_of, rows_of

_SIGNS = {">": POSITIVE, ">=": NONNEGATIVE, "==": NULL, "!=": NONZERO}
MOST_VARIANTS, LARGEST_VARIANT = 8, 60


class Theory:
    """`hypotheses` are a claim's own, and may mention its `ranges`. The network's hold as well."""

    root: Context

    def __init__(
        self, network: Network, hypotheses: Sequence[Hypothesis] = (), ranges: Sequence[terms.Range] = ()
    ) -> None:
        self.network, self.hypotheses = network, (*network.hypotheses, *hypotheses)
        self._pinned = pinned(network, self.hypotheses)
        bare = Context(self, facts_from(Facts(), self.hypotheses).assume(rows_of(ranges)))
        self.definitions = Definitions(network, bare)
        self._start(bare)
        laws = [(law, each.text) for each in self.hypotheses for law in self._laws(each)]
        self._start(Context(self, self.root.facts, tuple(law for law, _ in laws if law.signs != NULL)))
        self.equations = [Equation(law, "assumption", text) for law, text in laws if law.signs == NULL]
        """Assumed equalities stay out of contexts, because a derivative is taken before they apply."""

    def _start(self, root: Context) -> None:
        self.root = self.definitions.root = root
        self.genericity = Genericity(self.definitions, self._pinned)
        self._surveys: dict[str, tuple[Notes, dict[Clause, Signs]]] = {}
        self._unsure: dict[str, frozenset[str]] = {}
        self._partial: dict[tuple[Atom, Rational], bool] = {}

    def _laws(self, hypothesis: Hypothesis) -> Iterator[Law]:
        test, *others = hypothesis.tests
        parts = [part for formula in self.network.formulas([test]) for part in formula.walk()]
        if self.network.differentiates([test]) and any(map(terms.is_kink, parts)):
            return  # the formula for such a derivative may be wrong at a tie, and only claims are checked for that
        if isinstance(test, terms.ValueTest) and not others:
            rows = rows_of(hypothesis.ranges)
            context, lower = self.root.under(rows), self.lowering((test,))
            for poly in self.variants(context, lower(context, test.left) - lower(context, test.right)):
                yield generalised(indices_of(hypothesis.ranges), rows, poly, _SIGNS[test.relation])

    def lowering(self, of: Iterable[terms.Term], notes: Notes | None = None) -> Lowering:
        """For terms whose free indices stand for themselves."""
        return Lowering({i: i.linear for term in of for i in terms.free_indices(term)}, notes=notes)

    def variants(self, context: Context, poly: Poly) -> Iterator[Poly]:
        """The polynomial as it is, and as it will look while its names are unfolded, latest first."""
        order = self.network.order
        for _ in range(MOST_VARIANTS):
            yield poly
            names = [
                tag[1:] for tag in poly.tags if tag[0] == "$" and order.reads[tag[1:]] and not order.direction[tag[1:]]
            ]
            if not names or len(poly.terms) > LARGEST_VARIANT:
                return
            poly = self.definitions.unfolded(context, poly, max(names, key=order.position.__getitem__))

    # What contexts ask

    def rewrite(
        self, context: Context, poly: Poly, touches: Callable[[Atom], bool], rule: Rule | None = None,
        values: Mapping[Unknown, Linear] | None = None,
    ) -> Poly:  # fmt: skip
        return Rewriting(touches, rule, values or {}).poly(context, poly)

    def signs(self, context: Context, poly: Poly) -> Signs:
        return sign_rules.signs(context, poly, self)

    def generic(self, context: Context, poly: Poly) -> bool:
        return self.genericity(context, poly)

    def laws_of_maxima(self, context: Context, poly: Poly) -> Iterable[Law]:
        return self.definitions.laws_of_maxima(context, poly)

    def signs_of_entry(self, context: Context, entry: Atom, offset: Rational) -> Signs:
        clauses = [clause for clause, _ in self.definitions.clauses(context, entry)]
        if clauses and all(clause.value is not None for clause in clauses):
            return frozenset((v + offset > 0) - (v + offset < 0) for clause in clauses for v in _flat(clause.value))
        if not clauses or any(clause.body is None for clause in clauses):
            return ANY
        if not offset:
            found = self.survey(entry.name)[1]
            return frozenset().union(*[found.get(clause, ANY) for clause in clauses])
        value = self.definitions.value(context, entry)
        recurs = any(atom.kind == "entry" and self.network.order.direction[atom.name] for atom in value.atoms)
        return ANY if recurs else context.signs(value + constant(offset))

    def partial(self, atom: Atom, exponent: Rational) -> bool:
        if (atom, exponent) not in self._partial:
            self._partial[atom, exponent] = True
            self._partial[atom, exponent] = self._is_partial(atom, exponent)
        return self._partial[atom, exponent]

    def _is_partial(self, atom: Atom, e: Rational) -> bool:
        context = self.root.including(index for index in atom.free if index.name[0] == "_")
        if (e < 0 or e.denominator != 1) and not context.signs(atom.poly) <= (
            NONZERO if e.denominator == 1 else POSITIVE
        ):
            return True
        if atom.kind in ("entry", "place"):
            return bool(self.unsure(atom.name))
        if atom.kind in ("inverse", "power", "raised") or (
            atom.kind == "log" and context.signs(atom.args[0]) != POSITIVE
        ):
            return True
        return any(map(context.partial, [opened(atom, context.fresh(atom.binds)[1])] if atom.binds else atom.args))

    # Surveys of definitions

    def survey(self, name: str) -> tuple[Notes, dict[Clause, Signs]]:
        """What a name's definition needs and where its kinks are, and the signs of its entries."""
        if name not in self._surveys:
            # Earliest first, so that a deep network costs no deep recursion.
            for each in self.network.order.upstream([name]):
                if each not in self._surveys:
                    self._surveys[each] = Notes(), {}
                    try:
                        self._surveys[each] = self._survey(each)
                    except BaseException:
                        del self._surveys[each]
                        raise
        return self._surveys[name]

    def _survey(self, name: str) -> tuple[Notes, dict[Clause, Signs]]:
        notes, found = Notes(), {}
        for clause in self.network.clauses[name]:
            if clause.body:
                context = self.root.under(rows_of(clause.ranges))
                at = tuple(index.linear for index in indices_of(clause.ranges))
                found[clause] = context.signs(self.definitions.lowering(clause, at, notes=notes)(context, clause.body))
        return notes, found

    def unmet(self, needs: Iterable[Need]) -> list[Need]:
        """The needs that may fail. A root is differentiable only if its base is positive, so it is held to that."""
        return [n for n in needs if not n.context.signs(n.poly) <= (POSITIVE if n.signs == NONNEGATIVE else n.signs)]

    def unsure(self, name: str) -> frozenset[str]:
        """The names, among this one and those it is computed from, whose own definitions may be undefined somewhere."""
        if name not in self.network.risky:
            return frozenset()
        if name not in self._unsure:
            cone = self.network.order.upstream([name])
            risky = [
                each
                for each in cone
                if any(c.body and terms.may_be_undefined(c.body) for c in self.network.clauses[each])
            ]
            self._unsure[name] = frozenset(risky)  # the cautious answer, while the surveys ask this again
            self._unsure[name] = frozenset(each for each in risky if self.unmet(self.survey(each)[0].needs))
        return self._unsure[name]


def _flat(values: object) -> Iterator[Fraction]:
    if isinstance(values, tuple):
        for value in values:
            yield from _flat(value)
    elif isinstance(values, Fraction):
        yield values
