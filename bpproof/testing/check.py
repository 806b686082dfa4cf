"""From a subject to a verdict."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from bpproof.testing.balls import Balls
from bpproof.testing.domains import Domain
from bpproof.testing.examine import Examination, Finding
from bpproof.testing.explain import explained
from bpproof.testing.program import Program, Sample
from bpproof.testing.proof import NotProved, prove, thresholds
from bpproof.testing.result import GradientCheck, Verdict
from bpproof.testing.search import Search
from bpproof.testing.subject import Subject
from bpproof.tracing.graph import Untraceable, cone

GENERIC_POINTS = 3
LARGE = 2_000_000
"""With more entries than this in its trace, a proved backward pass is tried at fewer points."""
_REFERENCE = "Pass `reference=`, a plain NumPy version of the forward pass"


class _Settled(Exception):
    def __init__(self, verdict: Verdict, reason: str, **details: Any) -> None:
        self.verdict, self.reason, self.details = verdict, reason, details


def check(subject: Subject, domain: Mapping[Any, Any] | None = None) -> GradientCheck:
    """`domain` gives an input, by name or by number, "positive", "symmetric", "simplex" or (low, high)."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        checker = _Checker(subject, domain or {})
        try:
            checker.run()
        except _Settled as end:
            return replace(checker.scope, verdict=end.verdict, reason=end.reason, **end.details)
    raise AssertionError("a check ends in a verdict")


def _is_data(x: np.ndarray) -> bool:
    """Whether it looks like a mask or like labels."""
    low, high = x.min(), x.max()
    return bool(low < high and low in (0, -1) and (x.size > 2 or high == 1) and ((x == low) | (x == high)).all())


class _Checker:
    def __init__(self, subject: Subject, domain: Mapping[Any, Any]) -> None:
        self.subject, self.scope = subject, GradientCheck("unknown", "")
        self.domain: dict[str, Domain] = {}
        self.tried = 0
        for key, given in domain.items():
            name = dict(enumerate(subject.inputs)).get(key, key)
            if name not in subject.inputs:
                raise ValueError(f"the domain names {key!r}, but the real inputs are {', '.join(subject.inputs)}")
            self.domain[name] = Domain.declared(given)
            if not self.domain[name].holds(subject.inputs[name]):
                raise ValueError(f"the given value of {name} is not {self.domain[name]}")

    def run(self) -> None:
        given = self._first_runs()
        try:
            self.program.trace(given)
        except Untraceable as error:
            raise _Settled("unknown", f"the forward pass could not be traced: {error}. {_REFERENCE}") from error
        read = {node.detail for node in cone(self.program.forward.nodes) if node.op == "input"}
        self.scope = replace(
            self.scope,
            skipped=tuple(n for n in self.scope.skipped if n in read or n in self.program.held or "self." not in n),
        )
        generic = self._try(self.search.generic(), GENERIC_POINTS)
        at_inputs = self._try([given], 1)
        if not at_inputs and self._examination(given).is_outside_domain:
            raise _Settled("unknown", "the forward pass is not defined at the inputs; pass inputs at which it is")
        if not generic + at_inputs:
            raise _Settled("unknown", "the forward pass is not finite at the inputs, nor near them; pass other inputs")
        self._try(self.search.zeros())
        searched = self.program.has_kinks and sum(node.size for node in self.program.nodes) < LARGE
        self._try(self._hard_points() if searched else ())
        try:
            constants, obstacle = self._proof(generic), ""
        except NotProved as error:
            constants, obstacle = {}, str(error)
            self._try(() if searched else self._hard_points())
            for examination in (at_inputs + generic)[:2] if not self.program.forward.looked else ():
                self._report(examination, examination.slightly_wrong(), shrink=False)
        self._floats(at_inputs[0] if at_inputs and at_inputs[0].sample is given else self._examination(given))
        if obstacle and not any(each.is_sharp for each in at_inputs + generic):
            reason = f"the exact gradient could not be pinned down, and there is no proof: {obstacle}"
            raise _Settled("unknown", f"{reason}. Check fewer layers at a time, at inputs that are off the kinks")
        if obstacle:
            raise _Settled(
                "agrees", f"it matches the exact gradient at {self.tried} points. There is no proof: {obstacle}"
            )
        raise _Settled(
            "proved", "the backward pass is right for all values of the inputs and of grad_output", constants=constants
        )

    def _first_runs(self) -> Sample:
        """Run the real code, and learn from it what is to be checked."""
        subject, inputs = self.subject, self.subject.inputs
        if not inputs:
            raise _Settled("unknown", "there is no real input to differentiate; pass arrays of floats")
        if bad := [name for name, x in inputs.items() if np.isnan(x).any()]:
            raise _Settled("unknown", f"the input {bad[0]} holds NaN; pass finite inputs")
        outputs = subject.forward(inputs)
        if not outputs or not any(y.size for y in outputs):
            raise _Settled("unknown", "the forward pass returned no real output")
        for y, again in zip(outputs, subject.forward(inputs), strict=True):
            if not np.allclose(y, again, 64 * subject.epsilon, 0, equal_nan=True):
                raise _Settled(
                    "unknown",
                    "two runs of the forward pass differ, so it is random or keeps state. Freeze it: pass the mask or "
                    "the noise as an input, or seed the generator inside the forward pass",
                )
        gradients = subject.backward(inputs, Search(subject, outputs, (), {}).seeds())
        found = {name: gradient for name in inputs if (gradient := gradients.get(name)) is not None}
        skipped = [name for name in inputs if name not in found]
        if not found:
            raise _Settled(
                "unknown", f"the backward pass gave no gradient for any of {', '.join(inputs)}", skipped=tuple(skipped)
            )
        held = [n for n in skipped if n not in self.domain and (_is_data(inputs[n]) or np.isinf(inputs[n]).any())]
        simplex = Domain.declared("simplex")
        self.domain |= {
            n: simplex
            for n in skipped
            if n not in (*held, *self.domain) and inputs[n].shape[-1:] > (1,) and simplex.holds(inputs[n])
        }
        self.scope = GradientCheck(
            "unknown", "", {name: inputs[name].shape for name in found}, tuple(skipped), (*subject.fixed, *held),
            {name: str(each) for name, each in self.domain.items()},
        )  # fmt: skip
        for name, gradient in found.items():
            if gradient.shape != inputs[name].shape:
                hint = _shape_hint(gradient.shape, inputs[name].shape)
                raise _Settled(
                    "refuted", f"the gradient of {name} has shape {gradient.shape}, not {inputs[name].shape}{hint}"
                )
        coarsest = max(float(np.finfo(y.dtype).eps) for y in [*outputs, *found.values()] if y.dtype.kind == "f")
        self.epsilon = max(subject.epsilon, coarsest)
        self.search = Search(subject, outputs, held, self.domain)
        self.program = Program(subject, list(found), held, self.domain)
        return self.search.given()

    @cached_property
    def thresholds(self) -> list[float]:
        return thresholds(self.program.nodes)

    def _hard_points(self) -> Iterator[Sample]:
        around = self.search.around(self.thresholds) if any(self.thresholds) else ()
        return chain(around, self.search.ties(), self.search.extremes())

    def _examination(self, sample: Sample) -> Examination:
        return Examination(self.program, sample, self.search, self.epsilon)

    def _usable(self, sample: Sample) -> Examination | None:
        """None if the forward pass is undefined at the sample, or refuses it."""
        if self.program.forward.looked:  # its trace is blind to the other side of a tie
            sample = self.search.jittered(sample)
        try:
            examination = self._examination(sample)
            return examination if examination.is_defined and examination.outputs and examination.got else None
        except Exception:
            return None

    def _try(self, samples: Iterable[Sample], enough: int | None = None) -> list[Examination]:
        kept: list[Examination] = []
        for examination in filter(None, map(self._usable, samples)):
            if not examination.forward_is_faithful:
                if not examination.sample.moderate:
                    continue
                raise _Settled(
                    "unknown", f"the forward pass does not compute what its trace or reference does. {_REFERENCE}"
                )
            if examination.sample.moderate and not examination.backward_is_faithful:
                for program in (self.program, examination.program):
                    program.claimed, program.obstacle = None, "the backward pass does not compute what its trace does"
            self.tried += 1
            self._report(examination, examination.wrong_formula())
            if enough:
                kept.append(examination.lightened())
                if len(kept) == enough:
                    break
        return kept

    def _report(self, examination: Examination, finding: Finding | None, shrink: bool = True) -> None:
        if finding is None:
            return
        simple, shrink = finding, shrink and not self.program.forward.looked
        for other in filter(
            None, map(self._usable, examination.simpler(finding) if shrink and finding.got.size < 1e4 else ())
        ):
            if (
                other.forward_is_faithful
                and (found := other.wrong_formula())
                and found.kind == finding.kind
                and found.name == finding.name
            ):
                simple = found
                break
        reason, failure = explained(examination.program, simple, finding, self.thresholds)
        raise _Settled("unstable" if finding.kind == "floats" else "refuted", reason, failure=failure)

    def _proof(self, generic: list[Examination]) -> dict[float, str]:
        if self.program.obstacle:
            raise NotProved(self.program.obstacle)
        if self.program.is_local:
            raise NotProved("the code branches on the data in Python, or turns data into indices")
        if len(generic) < GENERIC_POINTS:
            raise NotProved("the forward pass is not defined near the inputs")
        return prove(self.program, [Balls(each.point, decided=True) for each in generic])

    def _floats(self, examination: Examination) -> None:
        finding = examination.bad_floats()
        if finding and self.program.forward.looked and np.isfinite(finding.got).all():
            finding = self._examination(self.search.jittered(examination.sample)).bad_floats()
        self._report(examination, finding, shrink=False)


def _shape_hint(got: tuple[int, ...], right: tuple[int, ...]) -> str:
    if got == right[::-1]:
        return "; it is transposed"
    stretched = len(got) >= len(right) and all(n in (1, m) for n, m in zip(right[::-1], got[::-1], strict=False))
    return (
        "; sum it over the axes along which the input is broadcast"
        if stretched and np.prod(got) > np.prod(right)
        else ""
    )
