"""A picture once everything has its place. Lengths are in ems, and `y` grows downwards."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bpproof.write.boxes import Box

Point = tuple[float, float]
Tone = Literal["plain", "faint", "marked"]
COLOURS: dict[Tone, str] = {"plain": "000000", "faint": "9A9A9A", "marked": "B3261E"}
SMALL = 0.8
"""The size of a label on an edge, against that of the text."""


@dataclass(frozen=True)
class Shape:
    """A `patch` has no outline, and hides what lies under it."""

    kind: Literal["circle", "box", "patch"]
    centre: Point
    size: Point
    tone: Tone = "plain"


@dataclass(frozen=True)
class Label:
    box: Box
    centre: Point
    tone: Tone = "plain"
    scale: float = 1.0


@dataclass(frozen=True)
class Line:
    points: tuple[Point, ...]
    tone: Tone = "plain"
    arrow: bool = True


@dataclass(frozen=True)
class Drawing:
    """Lines are drawn first, then shapes, then labels."""

    size: Point
    lines: tuple[Line, ...]
    shapes: tuple[Shape, ...]
    labels: tuple[Label, ...]
