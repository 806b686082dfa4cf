"""A derivation as claims, which `verify` proves."""

from __future__ import annotations

from collections.abc import Iterator

from bpproof.model.model import Model
from bpproof.model.statements import Claim
from bpproof.steps.derivation import Chain, Derivation
from bpproof.steps.notation import extended


def as_claims(derivation: Derivation) -> Model:
    """The model, with a claim for the steps to each gradient and one for its matrix form."""
    return extended(derivation.model, _claims(derivation))


def _claims(derivation: Derivation) -> Iterator[Claim]:
    taken = {claim.name for claim in derivation.model.claims} | {each.label for each in derivation.gradients}
    for gradient in derivation.gradients:
        yield _claim(gradient.label, gradient.by_entry)
        if gradient.whole and gradient.whole.result != gradient.by_entry.result:
            name = f"{gradient.label}_matrix"
            while name in taken:
                name += "_"
            yield _claim(name, gradient.whole)


def _claim(name: str, chain: Chain) -> Claim:
    return Claim(name=name, sides=(chain.left, *(step.expression for step in chain.steps)), loops=chain.loops)
