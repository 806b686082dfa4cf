"""What a check of a backward pass finds. Plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Verdict = Literal["proved", "agrees", "refuted", "unstable", "unknown"]


@dataclass(frozen=True, eq=False)
class Failure:
    """At `inputs` and `grad_outputs`, the gradient for the input `name` has `got` at `index`, and not `exact`."""

    name: str
    index: tuple[int, ...]
    got: float
    exact: float
    inputs: dict[str, np.ndarray]
    grad_outputs: tuple[np.ndarray, ...]
    pattern: str = ""
    formula: str = ""


@dataclass(frozen=True, eq=False)
class GradientCheck:
    verdict: Verdict
    reason: str
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Of the inputs whose gradients were checked."""
    skipped: tuple[str, ...] = ()
    """The real inputs for which the backward pass gave None."""
    fixed: tuple[str, ...] = ()
    """The integer inputs, options, masks and labels. The verdict is about their given values."""
    domain: dict[str, str] = field(default_factory=dict)
    constants: dict[float, str] = field(default_factory=dict)
    """The floats that a proof took for exact numbers, other than the decimals that they print as."""
    failure: Failure | None = None

    @property
    def ok(self) -> bool:
        return self.verdict in ("proved", "agrees")

    def __bool__(self) -> bool:
        return self.ok

    @property
    def message(self) -> str:
        lines = [f"{self.verdict}: {self.reason}"]
        if failure := self.failure:
            lines += [
                f"{title}: {text}"
                for title, text in [("pattern", failure.pattern), ("right formula", failure.formula)]
                if text
            ]
            seeds = {grad_output_name(k): seed for k, seed in enumerate(failure.grad_outputs)}
            lines += [f"at {name} = {_shown(array)}" for name, array in (failure.inputs | seeds).items()]
        notes = {
            "checked": [f"{name} {shape}" for name, shape in self.shapes.items()] if self.ok else [],
            "skipped, having no gradient": self.skipped,
            "held at their given values": self.fixed,
            "domain": [f"{name} {kind}" for name, kind in self.domain.items()],
            "taken as exact": [f"{value!r} = {meaning}" for value, meaning in self.constants.items()],
        }
        return "\n  ".join(lines + [f"{title}: {_listed(items)}" for title, items in notes.items() if items])

    def __repr__(self) -> str:
        return self.message


def grad_output_name(number: int) -> str:
    return f"grad_output{number + 1}" if number else "grad_output"


def _listed(items: Sequence[str]) -> str:
    return ", ".join(items) if len(items) <= 16 else f"{', '.join(items[:12])} and {len(items) - 12} more"


def _shown(array: np.ndarray) -> str:
    if array.size > 24:
        return f"an array of shape {array.shape}, in `.failure`"
    return " ".join(np.array2string(array, separator=", ", floatmode="unique").split())


class GradientError(AssertionError):
    def __init__(self, result: GradientCheck) -> None:
        super().__init__(result)
        self.result = result
