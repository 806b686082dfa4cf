"""Joining the kernel, the evaluator and the refuter into verdicts. docs/proved.md states these rules."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from itertools import chain
from time import perf_counter

from bpproof import lemmas
from bpproof.model.build import within_limits
from bpproof.model.claims import CheckedClaim
from bpproof.model.extent import extent
from bpproof.model.model import Model
from bpproof.model.network import Identity, Network
from bpproof.model.nodes import Decimal
from bpproof.model.source import InputError, Span
from bpproof.model.statements import Claim
from bpproof.prove.prover import Effort, NoProof, Proof, Prover
from bpproof.refute import search
from bpproof.report import Counterexample, Link, Report, Result
from bpproof.worker import Stopped, limited

TIMEOUT = 60.0


class Judge:
    """Judges identities about one network, in this process. Those that it proves are lemmas for later ones."""

    def __init__(self, network: Network) -> None:
        self.network, self.prover = network, Prover(network)
        self._guessed: dict[tuple[str, ...], int] = {}

    def identity(self, identity: Identity, written: Claim) -> Link:
        """`written` is the identity as a claim with two sides.

        False claims are where a prover spends longest, so each deeper search for a proof waits for the refuter.
        """
        if identity.doubts:
            return self._misfit(identity)
        if not self.prover.theorems and lemmas.has_long_backward_pass(self.network, identity):
            outcome = self.prove(identity, written, Effort.GLANCE)
        else:
            outcome = self.prover.attempt(identity, written.name, Effort.GLANCE)
        for thorough in (False, True):
            if isinstance(outcome, Proof):
                break
            if found := search.counterexample(self.network, identity, thorough):
                return _refuted(found)
            if not outcome.final:
                outcome = self.prove(identity, written, Effort.UTMOST if thorough else Effort.FULL)
        if isinstance(outcome, NoProof):
            return self._undecided(identity, outcome)
        return self._confirmed(identity, outcome)

    def prove(self, identity: Identity, written: Claim, effort: Effort) -> Proof | NoProof:
        """The kernel's answer, with the help of such lemmas as can be guessed."""
        named = [self._try_lemmas(group, effort) for group in lemmas.gradients_by_name(self.network, identity, written)]
        # A claim with a range of its own has an induction of its own to try first.
        outcome = self.prover.attempt(identity, written.name, effort) if written.loops and not any(named) else None
        if isinstance(outcome, Proof):
            return outcome
        general = (self._try_lemmas([guess], effort) for guess in lemmas.generalisations(self.network, written))
        for is_new in chain([any(named)], general):
            if is_new and isinstance(proof := self.prover.attempt(identity, written.name, Effort.GLANCE), Proof):
                return proof
        return outcome or self.prover.attempt(identity, written.name, effort)

    def _try_lemmas(self, group: list[lemmas.Guess], effort: Effort) -> bool:
        """Whether they are newly proved."""
        names = tuple(name for _, name in group)
        if not group or self._guessed.get(names, 0) >= effort.value:
            return False
        is_proved = isinstance(
            self.prover.together(group, effort) if group[1:] else self._lemma(*group[0], effort), Proof
        )
        self._guessed[names] = (Effort.UTMOST if is_proved else effort).value
        return is_proved

    def _lemma(self, identity: Identity, name: str, effort: Effort) -> Proof | NoProof | None:
        if not any(self.network.order.direction.values()):  # else it needs an induction, which a glance does not try
            outcome = self.prover.attempt(identity, name, Effort.GLANCE)
            if isinstance(outcome, Proof):
                return outcome
        is_false = search.counterexample(self.network, identity, False)
        return None if is_false else self.prover.attempt(identity, name, effort)

    def _misfit(self, identity: Identity) -> Link:
        if found := search.misfit(self.network, identity):
            return _refuted(found)
        cause = identity.doubts[0].cause
        return Link(None, "unknown", f"it could not be shown to fit, nor sizes found where it does not: {cause}")

    def _undecided(self, identity: Identity, outcome: NoProof) -> Link:
        witness = search.witness(self.network, identity, False)
        if isinstance(witness, Counterexample):
            return _refuted(witness)
        if isinstance(witness, search.NoWitness):
            return Link(None, "unknown", f"no proof, and no point was found of which it speaks: {witness.reason}")
        return Link(None, "unknown", f"no counterexample was found, and no proof: {outcome.reason}")

    def _confirmed(self, identity: Identity, proof: Proof) -> Link:
        """A claim about nothing is not a theorem. The search for a witness also checks the kernel."""
        witness = search.witness(self.network, identity, proof.always_defined)
        if isinstance(witness, search.NoWitness):
            return Link(None, "unknown", f"the claim may be about nothing: {witness.reason}")
        if isinstance(witness, Counterexample) or (
            proof.on_ties and search.counterexample(self.network, identity, True)
        ):
            self.prover.theorems.clear()
            return Link(
                None, "unknown", "internal error: the kernel and the refuter disagree; please report this claim"
            )
        return Link(None, "proved", "proved", rules=proof.rules, conditions=proof.conditions)

    def hinted(self, model: Model, claim: Claim, result: Result) -> Result:
        """The result with hints on its refuted links. What is guessed on the way is no lemma for later claims."""
        from bpproof.hints.chains import with_hints

        aside = copy(self)
        aside.prover, aside._guessed = copy(self.prover), dict(self._guessed)
        aside.prover.theorems = list(self.prover.theorems)
        return with_hints(model, claim, result, aside._proves)

    def _proves(self, identity: Identity, written: Claim, briefly: bool) -> bool:
        """Whether `identity` would say `proved` without its longest searches."""
        outcome = self.prover.attempt(identity, written.name, Effort.GLANCE)
        goes_on = isinstance(outcome, NoProof) and not (briefly or outcome.final)
        if goes_on and not search.counterexample(self.network, identity, False):
            outcome = self.prove(identity, written, Effort.FULL)
        return isinstance(outcome, Proof) and self._confirmed(identity, outcome).verdict == "proved"

    def rounded(self, identity: Identity, number: Decimal) -> Link:
        if identity.doubts:
            return self._misfit(identity)
        found = search.rounding(self.network, identity, number)
        if found.verdict == "unknown":
            return Link(None, "unknown", found.reason)
        if found.verdict == "proved":
            return Link(None, "proved", f"the value is {found.value}", rules=("ball arithmetic",))
        point = Counterexample(left=found.value, right=number.digits)
        return Link(None, "refuted", f"the value is {found.value}, not {number.digits}", counterexample=point)

    def claim(self, checked: CheckedClaim, file: str = "") -> Result:
        start, claim = perf_counter(), checked.claim
        last = len(claim.sides) - 1
        identities = [checked.link(i, i + 1) for i in range(last)]
        links = [
            _placed(self.identity(each, _link_of(claim, i, i + 1)), claim, i, i + 1)
            for i, each in enumerate(identities)
        ]
        if claim.rounded is not None:
            identities.append(checked.link(last, last))
            links.append(_placed(self.rounded(identities[-1], claim.rounded), claim, last, last + 1))
        if last > 1 and all(link.verdict != "refuted" for link in links):
            # The ends follow from the links only if the sides between are defined wherever the ends are.
            ends = checked.link(0, last)
            stretched = len({side.rank for side in checked.sides}) > 1
            if ends.doubts or stretched or any(link.verdict != "proved" or link.conditions for link in links[:last]):
                links.append(_placed(self.identity(ends, _link_of(claim, 0, last)), claim, 0, last))
        result = _result(claim, file, links)
        if result.verdict == "proved":
            given = [each.text for each in (*self.network.hypotheses, *checked.hypotheses)]
            conditions = dict.fromkeys([*given, *(condition for link in links for condition in link.conditions)])
            result = replace(result, scope=extent(self.network, identities, claim.loops), conditions=tuple(conditions))
        return replace(result, seconds=perf_counter() - start)


def _link_of(claim: Claim, first: int, last: int) -> Claim:
    spans = (claim.side_spans[first], claim.side_spans[last]) if claim.side_spans else ()
    return replace(claim, sides=(claim.sides[first], claim.sides[last]), side_spans=spans, rounded=None)


def _refuted(found: Counterexample) -> Link:
    message = found.misfit or f"the left side is {found.left} and the right side is {found.right}"
    return Link(None, "refuted", message, counterexample=found)


def _placed(link: Link, claim: Claim, first: int, last: int) -> Link:
    spans = claim.side_spans
    span = replace(spans[first], end_line=spans[last].end_line, end=spans[last].end) if spans else None
    return replace(link, number=last if last == first + 1 else None, span=span)


def _result(claim: Claim, file: str, links: list[Link]) -> Result:
    worst = min(links, key=lambda link: ("refuted", "unknown", "proved").index(link.verdict))
    where = "" if len(links) == 1 else f"link {worst.number}: " if worst.number else "the two ends of the chain: "
    message = links[-1].message if worst.verdict == "proved" else where + worst.message
    step = worst.number if worst.verdict == "refuted" else None
    return Result(
        file, claim.span.line if claim.span else None, claim.name, worst.verdict, step, message, links=tuple(links)
    )


def verify(
    model: Model,
    timeout: float | None = TIMEOUT,
    progress: Callable[[Result], None] | None = None,
    *,
    hints: bool = True,
) -> Report:
    """Judge each of the model's claims. One that takes more than `timeout` seconds is `unknown`.

    Raises InputError if the model or a claim is faulty, or there is no claim. `progress` sees each result as it comes.
    Hints are sought once all verdicts are in, each under a time limit of its own, so they cannot cost a verdict.
    """
    judge = Judge(model.network)
    claims = [model.checked(claim) for claim in model.claims]
    names: dict[str, Claim] = {}
    for claim in model.claims:
        if names.setdefault(claim.name, claim) is not claim:
            raise claim.error(f"a second claim is called `{claim.name}`", help="rename one")
    if not claims:
        start = Span(model.file, 1, 0, 1, 0) if model.file else None
        raise InputError("there is nothing to check", start, "add a line such as `claim NAME: A = B`")

    results: dict[CheckedClaim, Result] = {}

    def work(job: tuple[CheckedClaim, bool]) -> Result | Stopped | None:
        checked, for_hints = job
        try:
            if for_hints:
                is_refuted = checked in results and results[checked].verdict == "refuted"
                return judge.hinted(model, checked.claim, results[checked]) if is_refuted else None
            with within_limits(checked.claim):
                results[checked] = judge.claim(checked, model.file)
            return results[checked]
        except Exception as error:  # a fault of ours must not cost the other claims their verdicts
            if isinstance(error, (InputError, MemoryError)) and not for_hints:
                raise
            if os.environ.get("BPPROOF_DEBUG"):
                traceback.print_exc()
            return Stopped(f"internal error: {error!r}; please report this claim")

    jobs = [(checked, False) for checked in claims] + [(checked, True) for checked in claims if hints]
    for (checked, for_hints), outcome in zip(jobs, limited(work, jobs, timeout), strict=True):
        if isinstance(outcome, Stopped) and not for_hints:
            outcome = _result(checked.claim, model.file, [Link(None, "unknown", outcome.reason, checked.claim.span)])
        if isinstance(outcome, Result):
            results[checked] = outcome
        if progress and not for_hints:
            progress(results[checked])
    return Report(tuple(results.values()), model)
