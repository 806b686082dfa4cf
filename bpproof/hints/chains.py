"""Hints for each refuted link of a claim, telling a slip from what only follows from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bpproof.hints import wording
from bpproof.hints.cases import special_case
from bpproof.hints.mends import RANGES, Mend, Mender
from bpproof.hints.trees import in_own_nodes
from bpproof.hints.trial import Proves, Trial
from bpproof.model.model import Model
from bpproof.model.statements import Claim
from bpproof.model.text import text
from bpproof.report import Edit, Link, Result

MOST_SLIPS = 4
"""In one chain. Later links keep their verdicts, and get no hints."""


@dataclass(frozen=True)
class _Finding:
    hints: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    mend: Mend | None = None


def with_hints(model: Model, claim: Claim, result: Result, proves: Proves) -> Result:
    """The same verdicts, with hints on the refuted links."""
    return replace(result, links=tuple(_Chain(model, claim, result, proves).hinted()))


class _Chain:
    """Sides count from 0 and links from 1, so link `n` leads to side `n`."""

    def __init__(self, model: Model, claim: Claim, result: Result, proves: Proves) -> None:
        self.model, self.links, self.proves = model, list(result.links), proves
        self.claim = replace(claim, sides=tuple(map(in_own_nodes, claim.sides)), rounded=None)
        self.last = len(claim.sides) - 1

    def hinted(self) -> list[Link]:
        # `sound` is the last side that is taken to be right, and `slip` the link after it, if that is refuted.
        sound, slip, searches = 0, None, 0
        for n, link in enumerate(self.links[: self.last], 1):
            if link.verdict != "refuted":
                sound = sound if slip else n
            elif slip and self._agree(sound, n):
                words = f"no new slip: this fails only because of link {slip}, and its right side is proved correct"
                self._note(n - 1, _Finding((words,)))
                sound, slip = n, None
            elif (searches := searches + 1) > MOST_SLIPS:
                break
            elif slip:
                self._note(n - 1, self._second_slip(sound, slip, n))
            else:
                finding = self._first_slip(n)
                self._note(n - 1, finding)
                is_carried = finding.mend is None or finding.mend.side == 1
                sound, slip = (sound, n) if is_carried else (n, None)
        if self.links[-1].number is None and self.links[-1].verdict == "refuted":
            self._note(-1, self._diagnosis(0, self.last, (1, 0)))
        return self.links

    def _note(self, place: int, finding: _Finding) -> None:
        self.links[place] = replace(self.links[place], hints=finding.hints, edits=finding.edits)

    def _trial(self, first: int, last: int) -> Trial:
        sides, spans = self.claim.sides, self.claim.side_spans
        link = replace(self.claim, sides=(sides[first], sides[last]), side_spans=spans and (spans[first], spans[last]))
        return Trial(self.model, link, self.proves, sides)

    def _agree(self, first: int, last: int) -> bool:
        trial = self._trial(first, last)
        return trial.accepts(trial.claim)

    def _first_slip(self, n: int) -> _Finding:
        """The left side is a suspect only if no other side bears it out."""
        end = n
        while end < self.last and self.links[end].verdict == "proved":
            end += 1
        is_borne_out = n > 1 or (end < self.last and self._agree(0, end + 1))
        finding = self._diagnosis(n - 1, n, (1,) if is_borne_out else (1, 0))
        if end == n or (finding.mend and finding.mend.side != 1):
            return finding
        later = (
            f"link {end} is right in itself, but carries"
            if end == n + 1
            else f"links {n + 1} to {end} are right in themselves, but carry"
        )
        hints, edits = [*finding.hints, f"{later} this slip on"], list(finding.edits)
        for side in range(n + 1, min(end, n + MOST_SLIPS) + 1) if finding.mend else ():
            trial = self._trial(n - 1, side)
            if (mend := Mender(trial, (1,)).search()) and mend.side != RANGES:
                hints[-1] += f"\nthe right side of link {side} should be: {text(mend.applied(trial.claim).sides[1])}"
                edits += wording.edits(mend, trial.claim, (n - 1, side))
        return _Finding(tuple(hints), tuple(edits), finding.mend)

    def _second_slip(self, sound: int, slip: int, n: int) -> _Finding:
        """The side may be a true one with a slip of its own, or add a slip to the side before."""
        for first, words in (
            (sound, f"apart from the slip in link {slip}, "),
            (n - 1, f"on top of the slip in link {slip}, "),
        ):
            trial = self._trial(first, n)
            if mend := Mender(trial, (1,)).search():
                hint = words + wording.sentence(mend, trial.claim)
                return _Finding((hint,), wording.edits(mend, trial.claim, (first, n)), mend)
        return _Finding((f"mend link {slip} first: this link starts from a side that it made wrong",))

    def _diagnosis(self, first: int, last: int, suspects: tuple[int, ...]) -> _Finding:
        trial = self._trial(first, last)
        mender = Mender(trial, suspects)
        mend, hints = mender.search(), []
        if mend:
            hints.append(wording.sentence(mend, trial.claim))
        elif form := mender.closed_form or (first and Mender(self._trial(0, last), (1,)).closed_form):
            hints.append(f"derived and proved: {wording.equation(form)}")
        if not (mend and mend.side == RANGES) and (case := special_case(trial, mend is not None, bool(hints))):
            hints.append(case)
        return _Finding(tuple(hints), wording.edits(mend, trial.claim, (first, last)) if mend else (), mend)
