"""Proving one identity: which searches to try, in which order and with what budgets. Results are plain data."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

from bpproof.kernel.context import ANY, NONNEGATIVE, NONZERO, POSITIVE, Signs
from bpproof.kernel.goals import Goal, Step
from bpproof.kernel.laws import Equation
from bpproof.kernel.polynomials import Atom, OutOfBudget, Unsupported, budget, spend
from bpproof.kernel.problems import Problem, Theorem, by_induction
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, Network
from bpproof.model.text import text
from bpproof.prove.readback import Readback
from bpproof.prove.shortcuts import subjects
from bpproof.prove.unfolding import Search

LONGEST_LEFTOVER = 6
OUT_OF_STEPS = "the search used up its budget of steps"


class Effort(Enum):
    """Steps for one search. A step takes some ten microseconds."""

    GLANCE = 2_500
    FULL = 30_000
    UTMOST = 300_000


_DEPTHS = {Effort.GLANCE: (2, 1), Effort.FULL: (3, 3), Effort.UTMOST: (4, 12)}
"""How many members of a recurrence to unfold, and the search's patience."""


@dataclass(frozen=True)
class Proof:
    """The identity holds wherever both sides are defined. It remains to see that this is somewhere."""

    rules: tuple[str, ...]
    conditions: tuple[str, ...]
    """What being defined asks of the values."""
    always_defined: bool
    """If so, and no value is assumed anything of, any sizes and indices in range are a witness."""
    on_ties: bool = False
    """Whether a derivative may sit on a kink for a set of positive measure."""


@dataclass(frozen=True)
class NoProof:
    reason: str
    final: bool = False
    """Whether a longer search would be in vain."""


class Prover:
    """Proves identities about one network. Each that it proves may serve as a lemma for the later ones."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._theory: Theory | None = None
        self.theorems: list[Theorem] = []

    def prove(self, identity: Identity, name: str = "", thorough: bool = False) -> Proof | NoProof:
        """A short search, and if `thorough`, longer ones. For an identity that may be false, see `verdicts.Judge`."""
        for effort in Effort if thorough else (Effort.GLANCE, Effort.FULL):
            outcome = self.attempt(identity, name, effort, plain=not thorough)
            if isinstance(outcome, Proof) or outcome.final:
                break
        return outcome

    def attempt(self, identity: Identity, name: str, effort: Effort, plain: bool = False) -> Proof | NoProof:
        """One round of searches. A `plain` one does without induction."""
        return self._guarded(effort, lambda: self._search(self._problem(identity, name), effort, plain))

    def together(self, identities: Sequence[tuple[Identity, str]], effort: Effort) -> Proof | NoProof:
        """Prove several identities by one induction, as recurrences that feed each other need."""

        def search() -> list[Theorem] | NoProof:
            problems = [self._problem(*each) for each in identities]
            claims = [(problem, problem.identity.ranges[0].index) for problem in problems]
            found = (by_induction(claims, side, (), Search(members=2, patience=4).inductive) for side in (1, -1))
            return next(filter(None, found), NoProof("no induction was found"))

        return self._guarded(effort, search)

    def _problem(self, identity: Identity, name: str) -> Problem:
        self._theory = self._theory or Theory(self.network)
        return Problem(self._theory, identity, name)

    def _guarded(self, effort: Effort, search: Callable[[], list[Theorem] | NoProof]) -> Proof | NoProof:
        try:
            with budget(3 * effort.value + 50_000), _without_collections():
                found = search()
        except Unsupported as error:
            return NoProof(str(error), final=True)
        except OutOfBudget:
            return NoProof(OUT_OF_STEPS)
        except RecursionError:
            return NoProof("the formulas are nested too deeply for the kernel", final=True)
        if isinstance(found, NoProof):
            return found
        self.theorems += [each for each in found if each.lemma and subjects(each.lemma, each.theory)]
        return self._described(found[0])

    def _search(self, problem: Problem, effort: Effort, plain: bool) -> list[Theorem] | NoProof:
        leftovers: list[Goal] = []
        for plan in self._plans(problem, effort, plain or effort is Effort.GLANCE):
            try:
                with budget(effort.value):
                    result = plan()
            except OutOfBudget:
                spend(0)  # raises again if an outer budget is what ran out
                continue
            if isinstance(result, Goal):
                if result.closed:
                    return [problem.theorem(result)]
                leftovers.append(result)
            elif result:
                return result
        return NoProof(self._leftover(leftovers[0]) if leftovers else OUT_OF_STEPS)

    def _plans(
        self, problem: Problem, effort: Effort, plain: bool
    ) -> Iterator[Callable[[], Goal | list[Theorem] | None]]:
        search = Search(*_DEPTHS[effort])
        short, forward = replace(search, members=2), replace(search, members=2, forward=True)
        inductions = [] if plain else [([(problem, index)], side) for index, side in _inductions(problem)]
        first = inductions[:1] if _spans_many_members(problem) else []
        yield from (partial(by_induction, *each, self.theorems, short.inductive) for each in first)
        yield lambda: search(problem.goal(self.theorems))
        if self.theorems and effort is not Effort.GLANCE:  # lemmas can also hurt
            yield lambda: search(problem.goal())
        if problem.unsure != frozenset() and effort is not Effort.GLANCE:
            yield lambda: search(problem.goal(in_domain=True))
        if plain:
            return
        yield from (partial(by_induction, *each, (), short.inductive) for each in inductions)
        if problem.unsure == frozenset():
            yield from (partial(by_induction, *each, (), partial(_by_difference, short, *each)) for each in inductions)
        if any(self.network.order.direction.values()):
            yield lambda: forward(problem.goal())
            yield from (partial(by_induction, *each, (), forward.inductive) for each in inductions)

    def _leftover(self, goal: Goal) -> str:
        count = len(goal.poly.terms)
        shown = text(Readback(self.network)(goal.poly)) if count <= LONGEST_LEFTOVER else ""
        rest = f"`{shown}`" if 0 < len(shown) <= 300 else f"{count:,} term(s)"
        return f"after the chain rule, the definitions and algebra, the two sides still differ by {rest}"

    def _described(self, theorem: Theorem) -> Proof:
        read = Readback(self.network)
        conditions = _conditions(theorem, read)
        conditions += [f"the derivative exists where {text(read(tie.poly))} = 0" for tie in theorem.ties]
        rules = [_rule(step, read) for step in dict.fromkeys(theorem.steps)]
        used = (*dict.fromkeys(rules), "normal form")
        return Proof(used, tuple(dict.fromkeys(conditions)), not (theorem.needs or theorem.ties), bool(theorem.ties))


def _conditions(theorem: Theorem, read: Readback) -> list[str]:
    """A root is differentiable only where its base is positive."""
    differentiated = theorem.differentiates
    allowed: dict[str, Signs] = {}
    for need in theorem.needs:
        signs = POSITIVE if differentiated and need.signs == NONNEGATIVE else need.signs
        if not need.context.signs(need.poly) <= signs:
            side = text(read(need.poly))
            allowed[side] = allowed.get(side, ANY) & signs
    return [f"{side} {_RELATIONS.get(signs, '= 0')}" for side, signs in allowed.items()]


_RELATIONS = {POSITIVE: "> 0", NONNEGATIVE: ">= 0", NONZERO: "!= 0"}


@contextmanager
def _without_collections() -> Iterator[None]:
    """Nearly all that a search makes stays in its caches, so looking for garbage meanwhile only costs time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _inductions(problem: Problem) -> Iterator[tuple[Unknown, int]]:
    if not problem.allows_induction:
        return
    parts = [part for side in problem.sides for part in side.walk()]
    places = [p.member for p in parts if isinstance(p, terms.Ref) and p.member is not None]
    places += [end for p in parts if isinstance(p, (terms.Reduce, terms.Chain)) for end in (p.over.low, p.over.high)]
    network, uses = problem.theory.network, problem.theory.definitions.uses
    goes_back = (terms.Derivative in uses(n) or network.order.direction[n] < 0 for n in network.cone(problem.sides))
    downward_first = any(isinstance(p, terms.Derivative) for p in parts) or any(goes_back)
    for each in problem.identity.ranges:
        if any(each.index in n.free for n in places):
            yield from ((each.index, step) for step in ((1, -1) if downward_first else (-1, 1)))


def _by_difference(search: Search, claims: list[tuple[Problem, Unknown]], side: int, goal: Goal) -> Goal:
    """For an invariant: show that the identity at one member less the identity at the next is 0."""
    (problem, index), hypothesis = claims[0], goal.equations[-1]
    moving = problem.identity.ranges[len(problem.identity.ranges) - len(hypothesis.law.variables) :]
    return search(goal.minus(hypothesis, [each.index.linear + side * (each.index is index) for each in moving]))


def _spans_many_members(problem: Problem) -> bool:
    """Whether a sum, a product or a backward recurrence links members far apart, which no fixed unfolding can."""
    parts = [part for side in problem.sides for part in side.walk()]
    members = {i for p in parts if isinstance(p, terms.Ref) and p.member is not None for i in p.member.free}
    runs = [p.over for p in parts if isinstance(p, (terms.Reduce, terms.Chain))]
    downward = any(problem.theory.network.order.direction[p.name] < 0 for p in parts if isinstance(p, terms.Ref))
    return downward or any(members & (run.low.free | run.high.free) for run in runs)


_RULES = {
    "definition": "the definition of {}",
    "value": "the given value of {}",
    "chain rule": "the chain rule, over what reads {}",
    "chain rule forward": "the chain rule, through the definition of {}",
    "stop": "stop(e) has the value of e",
    "cases": "cases on {}",
    "assumption": "the assumption {}",
    "lemma": "the claim {}",
    "induction": "induction on {}",
    "inverse": "A @ inv(A) = I",
    "case": "the equality that defines a case",
    "denominators": "a common denominator",
    "cancel": "cancelling a denominator",
    "one sum": "comparing sums term by term",
    "functions": "sigmoid, tanh and softplus in terms of exp",
    "addition formulas": "the addition formulas of sin and cos",
    "short sums": "writing out short sums",
    "residues": "splitting a sum by the remainder modulo {}",
    "determinants": "the laws of determinants",
    "inverses": "the laws of inverses",
    "products": "the laws of products",
    "one term": "splitting a term off a sum",
    "one factor": "splitting a factor off a product",
}


def _rule(step: Step, read: Readback) -> str:
    rule, subject = step
    if isinstance(subject, Equation):
        rule, subject = subject.source, subject.name
    return _RULES.get(rule, rule).format(text(read.condition(subject)) if isinstance(subject, Atom) else subject)
