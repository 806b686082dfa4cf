"""Proving one identity: which searches to try, in which order and with what budgets. Results are plain data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

from bpproof.kernel.context import NONNEGATIVE, NONZERO, POSITIVE
from bpproof.kernel.goals import Goal, Step, Tactic
from bpproof.kernel.laws import Equation
from bpproof.kernel.polynomials import Atom, OutOfBudget, Unsupported, budget
from bpproof.kernel.problems import Problem, Theorem
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.integers import Unknown
from bpproof.model.network import Identity, Network
from bpproof.model.text import text
from bpproof.prove.readback import Readback
from bpproof.prove.unfolding import Search

LONGEST_LEFTOVER = 6


class Effort(Enum):
    """Steps for one search. A step takes some ten microseconds."""

    GLANCE = 2_500
    FULL = 30_000
    UTMOST = 400_000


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
        """One round of searches. A `plain` one does without induction and the conditions for being defined."""
        try:
            with budget(3 * effort.value + 50_000):
                self._theory = self._theory or Theory(self.network)
                problem = Problem(self._theory, identity, name)
                found = self._search(problem, effort, plain or effort is Effort.GLANCE)
                if isinstance(found, NoProof):
                    return found
                theorem = problem.theorem(found)
        except Unsupported as error:
            return NoProof(str(error), final=True)
        except OutOfBudget:
            return NoProof("the search used up its budget of steps")
        except RecursionError:
            return NoProof("the formulas are nested too deeply for the kernel", final=True)
        self.theorems.append(theorem)
        return self._described(theorem)

    def _search(self, problem: Problem, effort: Effort, plain: bool) -> Goal | NoProof:
        leftovers: list[Goal] = []
        for goal, tactic in self._plans(problem, effort, plain):
            try:
                with budget(effort.value):
                    result = tactic(goal)
            except OutOfBudget:
                continue
            if result.closed:
                return result
            leftovers.append(result)
        return NoProof(self._leftover(leftovers[0]) if leftovers else "the search used up its budget of steps")

    def _plans(self, problem: Problem, effort: Effort, plain: bool) -> Iterator[tuple[Goal, Tactic]]:
        search = Search(members=4, patience=10) if effort is Effort.UTMOST else Search()
        goal = problem.goal(self.theorems)
        yield goal, search
        inductions = [] if plain else list(_inductions(problem))
        for step in inductions[:1]:
            yield problem.goal(self.theorems, induction=step), replace(search, members=2).step_first
        if self.theorems and effort is not Effort.GLANCE:  # lemmas can also hurt
            yield problem.goal(), search
        if plain:
            return
        if problem.unsure != frozenset():
            yield problem.goal(in_domain=True), search
        for step in inductions:
            yield problem.goal(induction=step), replace(search, members=2).step_first
        if any(self.network.order.direction.values()):
            forward = replace(search, members=2, forward=True)
            yield problem.goal(), forward
            for step in inductions:
                yield problem.goal(induction=step), forward.step_first

    def _leftover(self, goal: Goal) -> str:
        count = len(goal.poly.terms)
        shown = text(Readback(self.network)(goal.poly)) if count <= LONGEST_LEFTOVER else ""
        rest = f"`{shown}`" if 0 < len(shown) <= 300 else f"{count:,} term(s)"
        return f"after the chain rule, the definitions and algebra, the two sides still differ by {rest}"

    def _described(self, theorem: Theorem) -> Proof:
        read = Readback(self.network)
        relation = {POSITIVE: "> 0", NONNEGATIVE: ">= 0", NONZERO: "!= 0"}
        conditions = [f"{text(read(need.poly))} {relation[need.signs]}" for need in theorem.needs]
        conditions += [f"the derivative exists where {text(read(tie.poly))} = 0" for tie in theorem.ties]
        rules = [_rule(step, read) for step in dict.fromkeys(theorem.steps)]
        used = (*dict.fromkeys(rules), "normal form")
        return Proof(used, tuple(dict.fromkeys(conditions)), not conditions, bool(theorem.ties))


def _inductions(problem: Problem) -> Iterator[tuple[Unknown, int]]:
    if problem.unsure is None or problem.identity.hypotheses:
        return
    parts = [part for side in problem.sides for part in side.walk()]
    places = [p.member for p in parts if isinstance(p, terms.Ref) and p.member is not None]
    places += [end for p in parts if isinstance(p, (terms.Reduce, terms.Chain)) for end in (p.over.low, p.over.high)]
    downward_first = "slope" in problem.difference.tags or any(isinstance(p, terms.Derivative) for p in parts)
    for each in problem.identity.ranges:
        if any(each.index in n.free for n in places):
            yield from ((each.index, step) for step in ((1, -1) if downward_first else (-1, 1)))


_RULES = {
    "definition": "the definition of {}",
    "value": "the given value of {}",
    "chain rule": "the chain rule, over what reads {}",
    "chain rule forward": "the chain rule, through the definition of {}",
    "stop": "stop(e) has the value of e",
    "cases": "cases on {}",
    "equation": "{}",
    "denominators": "a common denominator",
    "cancel": "cancelling a denominator",
    "one sum": "comparing sums term by term",
    "functions": "sigmoid, tanh and softplus in terms of exp",
    "trigonometry": "the identities of sin and cos",
    "short sums": "writing out short sums",
    "lowest factor": "splitting a factor off a product",
    "highest factor": "splitting a factor off a product",
}


def _rule(step: Step, read: Readback) -> str:
    subject = step.subject
    if isinstance(subject, Atom):
        subject = text(read.condition(subject))
    return _RULES[step.rule].format(subject.reason if isinstance(subject, Equation) else subject)
