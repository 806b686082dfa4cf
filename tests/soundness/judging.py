"""Each claim of a sheet goes before the kernel and the refuter, and neither hears what the other says."""

import traceback
from dataclasses import dataclass, replace
from random import Random

from bpproof import loads
from bpproof.prove.prover import Effort, Proof, Prover
from bpproof.refute import search

from .formulas import free, name_of, put, values


@dataclass(frozen=True)
class Outcome:
    claim: object
    proved: bool = False
    counterexample: object = None
    thorough: bool = False
    """Whether the refuter made its long search."""
    autograd: str = ""
    """`agrees`, `disagrees` or `no value`, if it was asked."""
    error: str = ""

    @property
    def verdict(self):
        if self.error:
            return "error"
        if self.counterexample:
            return "both" if self.proved else "misfit" if self.counterexample.misfit else "refuted"
        return "proved" if self.proved else "undecided"

    @property
    def fault(self):
        """What is wrong with bpproof, or with the generator, if anything is."""
        if self.verdict in ("error", "both"):
            return self.verdict
        if self.counterexample and self.claim.origin == "true":
            return "true but refuted"
        return "autograd disagrees" if self.autograd == "disagrees" else None


def judged(sheet, patient=True, thorough=False, autograd=False):
    """With `thorough`, what the kernel proves also gets the refuter's long search.

    Unless `patient`, a mutated claim that needs no induction gets only the kernel's short search.
    """
    try:
        model = loads(sheet.text())
        prover = Prover(model.network)
    except Exception:
        return [Outcome(claim, error=traceback.format_exc()) for claim in sheet.claims]
    outcomes = []
    for claim, written in zip(sheet.claims, model.claims, strict=True):
        try:
            outcome = _outcome(claim, prover, model.checked(written).link(0, 1), patient, thorough)
            outcomes.append(replace(outcome, autograd=_opinion(sheet, outcome)) if autograd else outcome)
        except Exception:
            outcomes.append(Outcome(claim, error=traceback.format_exc()))
    return outcomes


def _outcome(claim, prover, identity, patient, thorough):
    if identity.doubts:
        return Outcome(claim, counterexample=search.misfit(prover.network, identity))
    patient = patient or claim.origin != "mutated" or claim.topic == "recurrence"
    efforts = [Effort.GLANCE, Effort.FULL][: 1 + patient]
    proved = any(isinstance(prover.attempt(identity, "", effort), Proof) for effort in efforts)
    found = search.counterexample(prover.network, identity, False)
    if thorough := thorough and proved and not found:
        found = search.counterexample(prover.network, identity, True)
    return Outcome(claim, proved, found, thorough)


def _opinion(sheet, outcome):
    from . import autograd  # PyTorch is optional

    random = Random(0)
    if outcome.verdict == "proved":
        answers = list(autograd.agreements(random, sheet, outcome.claim))
    elif outcome.verdict == "refuted":
        answers = {autograd.confirms(random, sheet, outcome.claim, outcome.counterexample)} - {None}
    else:
        return ""
    return "no value" if not answers else "agrees" if all(answers) else "disagrees"


def shrunk(sheet, fault, **options):
    """A smaller sheet whose last claim has the same fault."""

    def is_faulty(smaller):
        outcome = judged(smaller, **options)[-1]
        return outcome.fault == fault and "InputError" not in outcome.error

    # A change of formula would spoil a claim that is true by construction.
    while smaller := next(filter(is_faulty, _smaller(sheet, fault != "true but refuted")), None):
        sheet = smaller
    return sheet


def _smaller(sheet, formulas_too):
    *others, last = sheet.claims
    for kept in [[], *[others[:at] + others[at + 1 :] for at in range(len(others))]] if others else []:
        yield replace(sheet, claims=[*kept, last])
    sides = [tree for claim in sheet.claims for tree in (claim.left, claim.right, claim.condition or "0")]
    read = frozenset().union(*map(free, sheet.cone(*sides)))
    if (needed := [each for each in sheet.definitions if name_of(each.head) in read]) != sheet.definitions:
        yield replace(sheet, definitions=needed)
    if not formulas_too:
        return
    if last.condition:
        yield replace(sheet, claims=[*others, replace(last, condition=None)])
    for side in ("left", "right"):
        for tree in _simpler(getattr(last, side)):
            yield replace(sheet, claims=[*others, replace(last, **{side: tree})])
    for at, definition in enumerate(sheet.definitions):
        for tree in _simpler(definition.body):
            yield replace(
                sheet,
                definitions=[*sheet.definitions[:at], replace(definition, body=tree), *sheet.definitions[at + 1 :]],
            )


def _simpler(tree):
    for path, part in values(tree):
        if not isinstance(part, str):
            inner = [each for within, each in values(part) if len(within) == 1]
            yield from (put(tree, path, each) for each in ["0", "1", *inner])
