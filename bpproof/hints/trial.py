"""Trying guesses about one link within a budget: first at a few points, then with the kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import sympy as sp

from bpproof.hints.probe import Probe
from bpproof.hints.trees import names_in
from bpproof.model.claims import CheckedClaim
from bpproof.model.integers import ONE, Unknown
from bpproof.model.model import Model
from bpproof.model.network import Identity
from bpproof.model.source import InputError
from bpproof.model.statements import Claim
from bpproof.model.terms import Range

Proves = Callable[[Identity, Claim, bool], bool]
"""Whether the identity, which is the link of the claim, earns `proved`; if told to, by the shortest search."""

MOST_FAILED_PROOFS = 5


class Trial:
    def __init__(self, model: Model, claim: Claim, proves: Proves, chain: tuple[sp.Expr, ...]) -> None:
        """`claim` has two of the sides of the `chain`."""
        self.model, self.claim, self._proves = model, claim, proves
        self._others: tuple[sp.Expr, ...] = ()
        try:
            self.identity = self._checked(claim).link(0, 1)
        except InputError:  # an index takes its range from another side
            self._others = tuple(side for side in chain if side not in claim.sides)
            self.identity = self._checked(claim).link(0, 1)
        self.cone = model.network.order.upstream(names_in(model.network, *claim.sides))
        self._failures = 0

    @cached_property
    def probe(self) -> Probe:
        return Probe(self.model.network, self.identity, self.cone)

    def seems_true(self, guess: Claim) -> bool:
        """For a guess under the claim's own conditions, so that the same points serve."""
        sketch = self._sketch(guess)
        return sketch is not None and self.probe.passes(sketch)

    def seems_true_there(self, guess: Claim) -> bool:
        """For a guess with conditions of its own."""
        identity = self._fitting(guess)
        return identity is not None and Probe(self.model.network, identity, self.cone, points=2).passes(identity)

    def proved(self, guess: Claim, briefly: bool = False) -> bool:
        if self._failures >= MOST_FAILED_PROOFS or (identity := self._fitting(guess)) is None:
            return False
        outcome = self._proves(identity, guess, briefly)
        self._failures += not outcome
        return outcome

    def accepts(self, guess: Claim) -> bool:
        return self.seems_true(guess) and self.proved(guess)

    def afresh(self) -> None:
        """So that guesses of one kind do not use up the proofs of the next."""
        self._failures = 0

    def _checked(self, guess: Claim) -> CheckedClaim:
        return self.model.checked(replace(guess, sides=(*guess.sides, *self._others)) if self._others else guess)

    def _fitting(self, guess: Claim) -> Identity | None:
        try:
            identity = self._checked(guess).link(0, 1)
        except InputError:
            return None
        return None if identity.doubts else identity

    def _sketch(self, guess: Claim) -> Identity | None:
        """The guess, without showing that it fits at all sizes. That costs more than to find that it is false."""
        try:
            checked = self._checked(guess)
        except InputError:
            return None
        left, right = checked.sides[:2]
        if left.rank and right.rank and left.rank != right.rank:
            return None
        axes = [Range(Unknown("index", ("axis", n)), ONE, size) for n, size in enumerate(left.shape or right.shape)]
        at = tuple(axis.index.linear for axis in axes)
        return Identity(
            (*checked.ranges, *axes), checked.hypotheses, left.at(at[: left.rank]), right.at(at[: right.rank])
        )
