"""A document as blocks of words and mathematics, in no particular format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bpproof.write.boxes import Box
from bpproof.write.pictures.drawing import Drawing


@dataclass(frozen=True)
class Code:
    """Text in the `.bp` language."""

    text: str


@dataclass(frozen=True)
class Reference:
    """To the equation with this number."""

    tag: str

    @property
    def text(self) -> str:
        return f"({self.tag})"


Inline = str | Code | Reference | Box
Text = tuple[Inline, ...]


def phrase(template: str, *subjects: Inline | Text) -> Text:
    """Each `{}` stands for a subject."""
    first, *rest = template.split("{}")
    found: list[Inline] = [first]
    for subject, after in zip(subjects, rest, strict=True):
        found += [*(subject if isinstance(subject, tuple) else (subject,)), after]
    return tuple(each for each in found if each != "")


def listed(items: Iterable[Inline | Text], last: str = " and ") -> Text:
    """a, b and c"""
    subjects = list(items)
    return phrase(
        ", ".join(["{}"] * (len(subjects) - 1)) + last * (len(subjects) > 1) + "{}" * bool(subjects), *subjects
    )


@dataclass(frozen=True)
class Formula:
    """`left sign right`, over the `ranges`."""

    left: Box
    sign: Box
    right: Box
    ranges: Box | None = None


@dataclass(frozen=True)
class Heading:
    text: Text
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: tuple[tuple[Text, ...], ...]


@dataclass(frozen=True)
class Equations:
    """Formulas one under another, each with its number."""

    rows: tuple[tuple[Formula, str], ...]


@dataclass(frozen=True)
class Steps:
    """`left = ... = ...`, with a reason beside each step."""

    left: Box
    steps: tuple[tuple[Box, Text], ...]


@dataclass(frozen=True)
class Result:
    """The forms of one result, in a box with one number."""

    forms: tuple[Formula, ...]
    ranges: Box | None
    tag: str


@dataclass(frozen=True)
class Instruction:
    """Words, and the formulas that carry them out, each with the number of the equation that it repeats."""

    text: Text
    formulas: tuple[tuple[Formula, str], ...] = ()


@dataclass(frozen=True)
class Algorithm:
    phases: tuple[tuple[str, tuple[Instruction, ...]], ...]


@dataclass(frozen=True)
class Figure:
    name: str
    drawing: Drawing
    caption: Text


Block = Heading | Paragraph | Table | Equations | Steps | Result | Algorithm | Figure


@dataclass(frozen=True)
class Outline:
    title: str
    blocks: tuple[Block, ...]
    labels: Mapping[str, str] = field(default_factory=dict)
    """For the number of an equation, a name that stays the same when other equations come or go."""
    declarations: tuple[str, ...] = ()
    """What a checker cannot read off the page, in the `.bp` language. It travels in comments."""
    name: str = "derivation"
    """That of its file. It tells the labels and pictures of one document from those of another."""
    fragment: bool = False
    """Whether it is to stand inside another document."""

    def label(self, tag: str) -> str:
        return f"{plain_label(self.name) if self.fragment else 'eq'}:{self.labels.get(tag) or plain_label(tag)}"


def plain_label(name: str) -> str:
    """In the characters that are safe in a LaTeX label, an HTML anchor and a link."""
    return re.sub("[^A-Za-z0-9_]", lambda c: "-" if c[0].isascii() else f"u{ord(c[0]):x}", name)
