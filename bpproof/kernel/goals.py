"""Goals, and the only moves that change them. Every move keeps a goal's value, so any search may choose among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from bpproof.kernel import matrices
from bpproof.kernel.binders import is_bound
from bpproof.kernel.context import NULL, Context, Rule
from bpproof.kernel.definitions import Choice, ends
from bpproof.kernel.expansions import (
    EXPANSIONS,
    Expansion,
    by_residues,
    inverse_laws,
    pythagoras,
    two_valued,
    without_an_end,
)
from bpproof.kernel.factors import cleared
from bpproof.kernel.gathering import divided, gathered
from bpproof.kernel.guards import brackets, cases, given
from bpproof.kernel.laws import Equation, instance
from bpproof.kernel.lowering import unwrapped
from bpproof.kernel.polynomials import GUARDS, ZERO, Atom, Monomial, Poly, Rational, Unsupported, add
from bpproof.kernel.powers import power
from bpproof.kernel.sums import total
from bpproof.kernel.theory import Theory
from bpproof.model.integers import Linear


class Step(NamedTuple):
    """A rule that was used, and what it was used on."""

    rule: str
    subject: object = None


Tactic = Callable[["Goal"], "Goal"]


@dataclass(frozen=True, eq=False)
class Goal:
    """In `context`, `poly` equals the difference that `origin` stands for. Only the kernel makes one."""

    theory: Theory
    context: Context
    poly: Poly
    equations: tuple[Equation, ...]
    origin: object
    steps: tuple[Step, ...] = ()

    @property
    def closed(self) -> bool:
        return not self.poly

    def _becomes(self, poly: Poly, *steps: Step) -> Goal:
        return self if poly == self.poly else replace(self, poly=poly, steps=(*self.steps, *steps))

    def _solved(self, context: Context, poly: Poly, tactic: Tactic, equations: Iterable[Equation] = ()) -> Goal:
        """What a tactic makes of a subgoal. It cannot hand back some other goal."""
        subgoal = Goal(self.theory, context, poly, (*self.equations, *equations), object())
        result = tactic(subgoal) if poly else subgoal
        if result.origin is not subgoal.origin:
            raise Unsupported("a tactic returned a goal that is not its own")
        return result

    def _rewritten(self, tag: str, rule: Rule, step: Step) -> Goal:
        return self._becomes(self.context.replace(self.poly, tag, rule), step)

    # Unfolding

    def unfold(self, name: str, chosen: Choice | None = None, given: bool = False) -> Goal:
        """Replace entries by their definitions, or by their given values."""
        poly = self.theory.definitions.unfolded(self.context, self.poly, name, chosen, given)
        return self._becomes(poly, Step("value" if given else "definition", name))

    def chain_rule(self, name: str, chosen: Choice, forward: bool = False) -> Goal:
        """Unfold slopes: those in `name` through what reads it, or going `forward`, those of `name`."""
        definitions = self.theory.definitions

        def rule(context: Context, atom: Atom, e: Rational) -> Poly | None:
            if atom.kind != "slope":
                return None
            target, places = ends(atom)
            place = next((p for p in ([target] if forward else places) if p.name == name and chosen(context, p)), None)
            if place is None:
                return None
            return power(
                context,
                definitions.forward(context, atom) if forward else definitions.backward(context, atom, place),
                e,
            )

        return self._rewritten(f"@{name}", rule, Step("chain rule forward" if forward else "chain rule", name))

    def release(self) -> Goal:
        """`stop(e)` has the value of `e`. A goal is never differentiated, so nothing else is left of it."""
        return self._becomes(unwrapped(self.context, self.poly, "stop"), Step("stop"))

    def _expanded(self, kind: str, expansion: Expansion, step: Step) -> Goal:
        def rule(context: Context, atom: Atom, e: Rational) -> Poly | None:
            value = expansion(context, atom) if atom.kind == kind else None
            return None if value is None else power(context, value, e)

        return self._rewritten(kind, rule, step)

    def expand(self, which: str) -> Goal:
        """Write one kind of atom out; see `EXPANSIONS`."""
        return self._expanded(*EXPANSIONS[which], Step(which))

    def without_sines(self) -> Goal:
        return self._rewritten("apply", pythagoras, Step("sin^2 + cos^2 = 1"))

    def by_residues(self, modulus: int, axis: int) -> Goal:
        return self._expanded("sum", partial(by_residues, modulus, axis), Step("residues", modulus))

    def split_sums(self, chosen: Callable[[Atom, Linear], bool]) -> Goal:
        return self._expanded("sum", partial(without_an_end, chosen), Step("one term"))

    def split_products(self, where: Callable[[Context, Atom], Linear | None]) -> Goal:
        """Write out one factor of each product."""

        def expansion(context: Context, atom: Atom) -> Poly | None:
            k = where(context, atom)
            return None if k is None or any(map(is_bound, k.free)) else matrices.split_at(context, atom, k)

        return self._expanded("chain", expansion, Step("one factor"))

    # Equations

    def use(self, equation: Equation, monomial: Monomial, head: Atom, share: Rational = 1) -> Goal:
        """A derivative is defined only where all that its subject is built from is, and no more is known."""
        defined = self.theory.network.order.upstream([ends(head)[0].name]) if head.kind == "slope" else ()
        if equation not in self.equations or not equation.unsure.issubset(defined):
            raise Unsupported("the equation is not known to hold here")
        return self._becomes(
            equation.applied(self.context, self.poly, monomial, head, share), Step("equation", equation)
        )

    def minus(self, equation: Equation, values: Sequence[Linear]) -> Goal:
        """Subtract one instance of an induction hypothesis, where it is in range. That uses it up."""
        if equation not in self.equations or equation.unsure or equation.source != "induction":
            raise Unsupported("the equation is not known to hold here")
        at = dict(zip(equation.law.variables, values, strict=True))
        rows = [row.substitute(at) for row in equation.law.rows]
        nothing = brackets(self.context, rows) * instance(self.context.under(rows), equation.law.poly, at)
        others = tuple([other for other in self.equations if other is not equation])
        return replace(self._becomes(self.poly - nothing, Step("equation", equation)), equations=others)

    def with_masks(self) -> Goal:
        """Use that an entry is 0 or 1, where that is assumed."""
        goal = self
        for equation, kind in (
            (e, kind) for e in self.equations if e.source == "assumption" for kind in ("pos", "zero")
        ):
            goal = goal._expanded(kind, partial(two_valued, equation.law), Step("equation", equation))
        return goal

    def with_inverses(self) -> Goal:
        """Add `A @ inv(A) = I` and its mirror image, for each matrix that the goal inverts."""
        laws = inverse_laws(self.context, self.poly)
        return replace(self, equations=(*self.equations, *[Equation(law, "inverse") for law in laws]))

    # Splitting

    def on_part(self, chosen: Callable[[Monomial], bool], tactic: Tactic) -> Goal:
        part = Poly({monomial: c for monomial, c in self.poly.terms.items() if chosen(monomial)})
        result = self._solved(self.context, part, tactic)
        return self._becomes(self.poly - part + result.poly, *result.steps)

    def by_cases(self, guard: Atom, tactic: Tactic, all_or_nothing: bool = True) -> Goal:
        """Work on each case of a guard. With `all_or_nothing`, give up at the first case that is not closed."""
        if guard.kind not in GUARDS or not guard.free <= self.poly.free:
            raise Unsupported("cases on something that is not a guard of this goal")
        parts, steps = [], [Step("cases", guard)]
        for test, context, holds in cases(self.context, guard):
            if _breaks_a_law(context):
                continue
            new = context.cases[len(self.context.cases) :]
            ties = [Equation(law, "case") for law in new if law.signs == NULL and not context.partial(law.poly)]
            result = self._solved(context, context.renewed(given(self.poly, guard, holds)), tactic, ties)
            if result.poly and all_or_nothing:
                return self
            parts.append(test * result.poly)
            steps += result.steps
        return self._becomes(add(parts), *steps)

    def without_denominators(self, tactic: Tactic) -> Goal:
        """Multiply by one denominator. That shows something only if the product vanishes."""
        product = cleared(self.poly)
        if product is self.poly:
            return self
        result = self._solved(self.context, product, tactic)
        return self._becomes(ZERO, Step("denominators"), *result.steps) if result.closed else self

    def under_sum(self, anchor: Atom, count: int, tactic: Tactic) -> Goal:
        """Work on the terms of all the sums that hold the anchor, as one."""
        found = gathered(self.context, self.poly, anchor, count)
        result = self._solved(found.context, found.body, tactic)
        if result.poly == found.body and result.poly:
            return self
        return self._becomes(
            found.rest + total(self.context, found.indices, found.ranges * result.poly), Step("one sum"), *result.steps
        )

    def divide(self, base: Atom) -> Goal:
        return self._becomes(divided(self.poly, base), Step("cancel")) if base.kind == "base" else self

    def in_arguments(self, tactic: Tactic) -> Goal:
        """Work inside functions and denominators, at any depth."""
        steps: list[Step] = []

        def rule(context: Context, atom: Atom, e: Rational) -> Poly | None:
            if atom.kind not in ("generic", "apply", "log", "base"):
                return None
            result = self._solved(context, atom.args[0], tactic)
            if result.poly == atom.args[0]:
                return None
            steps.extend(result.steps)
            return context.renewed(Poly({((Atom(atom.kind, atom.name, atom.indices, (result.poly,)), e),): 1}))

        poly = self.theory.rewrite(self.context, self.poly, lambda atom: bool(atom.args), rule)
        return self._becomes(poly, *steps)


def _breaks_a_law(context: Context) -> bool:
    """Whether the case is one of which nothing is claimed, such as n = 1 in a claim that divides by n - 1."""
    plain = [law for law in context.laws if not law.variables and all(map(context.facts.entails, law.rows))]
    bare = replace(context, laws=(), memo={})
    return any(
        bare.signs(instance(bare, law.poly, {})).isdisjoint(law.signs) for law in plain if not context.partial(law.poly)
    )
