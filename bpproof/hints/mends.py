"""The search for the smallest edit after which a link is proved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import sympy as sp

from bpproof.hints import derived, trees
from bpproof.hints.slips import PHRASE, TOKEN, WORD, Slip, omissions, slips
from bpproof.hints.trees import Path, Site
from bpproof.hints.trial import Trial
from bpproof.hints.vocabulary import Vocabulary
from bpproof.model import nodes
from bpproof.model.statements import Claim, Loop
from bpproof.write.renaming import parts

RANGES = -1
"""In place of a side's number. The path is then the loop's number, and 1 or 2 for its lower or upper end."""
MOST_SMALL_EDITS, MOST_OMISSIONS, FEW_OMISSIONS = 400, 300, 100
"""How many guesses are tried. Few are enough where there is a derived form to fall back on."""
USUAL_PARTS = 60
"""A longer claim gets fewer guesses in proportion, since each costs more."""
WIDE_COST = 3
"""So does a claim about large fixed sizes."""
REPEATED, IN_THE_SUBJECT, ON_THE_LEFT = 8, 12, 2
"""What is added to the size of an edit."""


@dataclass(frozen=True)
class Mend:
    """One slip, undone at each of the `paths` in one side."""

    size: int
    side: int
    paths: tuple[Path, ...]
    slip: Slip

    def applied(self, claim: Claim) -> Claim:
        if self.side == RANGES:
            (number, end), loops = self.paths[0], list(claim.loops)
            loops[number] = Loop(*[self.slip.new if n == end else part for n, part in enumerate(loops[number])])
            return replace(claim, loops=tuple(loops))
        sides = list(claim.sides)
        for path in self.paths:
            sides[self.side] = trees.put(sides[self.side], path, self.slip.new)
        return replace(claim, sides=tuple(sides))


def is_subject(side: sp.Basic) -> bool:
    """Whether it is what the claim is about, such as `delta{l}[j]` or `d(C, W)`, and not a formula for that."""
    whole = side.args[0] if isinstance(side, nodes.Entry) else side
    return trees.is_name(whole) or isinstance(whole, (nodes.D, nodes.Partial, nodes.Call))


class Mender:
    def __init__(self, trial: Trial, suspects: Sequence[int]) -> None:
        """`suspects` are the sides that may be edited."""
        self.trial, self.claim, self.network = trial, trial.claim, trial.model.network
        self.known = Vocabulary(self.network, self.claim)
        self.sites = {side: list(trees.sites(self.claim.sides[side])) for side in suspects}
        left, right = (isinstance(side, (nodes.D, nodes.Partial)) for side in self.claim.sides)
        self.formula = 0 if right and not left and 0 in suspects else 1
        """The side that is taken to be wrong, if nothing tells otherwise."""
        self._tried = {(self.claim.sides, self.claim.loops)}

    def search(self) -> Mend | None:
        small = list(self._small())
        return (
            self._first((mend for mend in small if not self._changes_the_subject(mend)), MOST_SMALL_EDITS)
            or self._first(self._from_the_derivation(), FEW_OMISSIONS)
            or self._first(self._from_the_model(), FEW_OMISSIONS if self.closed_form else MOST_OMISSIONS)
            or self._first(filter(self._changes_the_subject, small), FEW_OMISSIONS)
        )

    def _changes_the_subject(self, mend: Mend) -> bool:
        """`d(C, y) = dy` is true, but is seldom what the author of `d(C, gamma) = dy` was after."""
        return mend.side == 1 - self.formula and mend.slip.kind == "name" and self._asks(mend.side)

    def _asks(self, side: int) -> bool:
        return side != self.formula and is_subject(self.claim.sides[side])

    @cached_property
    def closed_form(self) -> Claim | None:
        """The claim with its formula as derived."""
        self.trial.afresh()
        for form in derived.closed_forms(self.trial.model, self.claim.sides[1 - self.formula]):
            guess = Mend(0, self.formula, ((),), Slip(0, "", "", form)).applied(self.claim)
            if self._says_something(guess) and self.trial.accepts(guess):
                return guess
        return None

    def _first(self, mends: Iterable[Mend], most: int) -> Mend | None:
        most = min(most, most * USUAL_PARTS // sum(1 for side in self.claim.sides for _ in trees.sites(side)))
        most //= WIDE_COST if self.trial.probe.is_wide else 1
        for mend, guess in islice(self._new(sorted(mends, key=lambda mend: mend.size)), most):
            if self.trial.seems_true(guess) and self._says_something(guess) and self.trial.proved(guess):
                return mend
        return None

    def _new(self, mends: Iterable[Mend]) -> Iterator[tuple[Mend, Claim]]:
        for mend in mends:
            guess = mend.applied(self.claim)
            if (guess.sides, guess.loops) not in self._tried:
                self._tried.add((guess.sides, guess.loops))
                yield mend, guess

    def _says_something(self, guess: Claim) -> bool:
        """Not if one side is made a copy of the other, or the question is narrowed to one of its cases."""
        left, right = map(trees.unordered, guess.sides)
        asked, still = (len(self.known.free_indices(each.sides[1 - self.formula])) for each in (self.claim, guess))
        narrowed = still < asked and isinstance(self.claim.sides[1 - self.formula], nodes.D)
        return left != right and not narrowed and self._idle_parts(guess) <= self._idle_parts(self.claim)

    def _idle_parts(self, claim: Claim) -> int:
        subject = claim.sides[1 - self.formula]
        copies = 0 if subject.is_number else sum(part == subject for part in parts([claim.sides[self.formula]]))
        return copies + sum(trees.idle_parts(self.network, side) for side in claim.sides)

    # The guesses

    def _small(self) -> Iterator[Mend]:
        misfit = bool(self.trial.identity.doubts)
        yield from self._ranges()
        for side, sites in self.sites.items():
            is_fixed = self._asks(side)
            extra = IN_THE_SUBJECT if is_fixed else 0 if side == self.formula else ON_THE_LEFT
            places: dict[tuple[sp.Basic, str], list[Path]] = {}
            for site in sites:
                places.setdefault((site.node, site.role), []).append(site.path)
            for site in sites:
                everywhere = tuple(places[site.node, site.role])
                for slip in slips(site, self.known, misfit):
                    if is_fixed and not site.path and slip.kind not in ("name", "indices", "prime", "operator"):
                        continue  # `2 * d(C, W) = ...` would answer another question
                    yield Mend(slip.size + extra, side, (site.path,), slip)
                    if everywhere[1:] and everywhere[0] == site.path and not site.node.is_Integer:
                        yield Mend(slip.size + extra + REPEATED, side, everywhere, slip)
        yield from () if misfit else self._constant_factor()

    def _ranges(self) -> Iterator[Mend]:
        """A shorter range can hide a slip in a formula, so it comes first only if the claim does not fit."""
        size = TOKEN + 3 if self.trial.identity.doubts else WORD + 8
        for number, loop in enumerate(self.claim.loops):
            for end, step in ((2, -1), (1, 1), (2, -2), (1, 2)):
                slip = Slip(0, "range", "the range goes too far", trees.shifted(loop[end], step))
                yield Mend(size if abs(step) == 1 else PHRASE + 5, RANGES, ((number, end),), slip)

    def _constant_factor(self) -> Iterator[Mend]:
        if (ratio := self.trial.probe.ratio()) is not None and abs(ratio) != 1:
            factor = sp.Rational(ratio if self.formula else 1 / ratio)
            new = trees.multiple(self.claim.sides[self.formula], factor)
            slip = Slip(WORD + 3, "factor", "it is off by the constant factor {part}", new, factor)
            yield Mend(slip.size, self.formula, ((),), slip)

    def _from_the_derivation(self) -> Iterator[Mend]:
        """The terms and factors of the true formula are the likeliest to be what is missing."""
        if self.closed_form:
            inner = [s for s in trees.sites(self.closed_form.sides[self.formula]) if s.role == "value" and s.path]
            terms = [trees.unsigned(site.node) for site in inner if site.is_term]
            factors = [site.node for site in inner if site.parent is not None and site.parent.is_Mul]
            for site in self.sites[self.formula]:
                yield from self._omitted(site, factors, terms)
        self.trial.afresh()

    def _from_the_model(self) -> Iterator[Mend]:
        by_entry = any(isinstance(site.node, nodes.Entry) for side in self.claim.sides for site in trees.sites(side))
        pieces: dict[tuple[sp.Symbol, ...], list[sp.Expr]] = {}
        for site in self.sites[self.formula]:
            if site.bound not in pieces:
                pieces[site.bound] = self.known.pieces(by_entry, site.bound)
            yield from self._omitted(site, pieces[site.bound], [sp.S.One, *pieces[site.bound]])

    def _omitted(self, site: Site, factors: Sequence[sp.Expr], terms: Sequence[sp.Expr]) -> Iterator[Mend]:
        return (Mend(slip.size, self.formula, (site.path,), slip) for slip in omissions(site, factors, terms))
