"""A document as blocks of words and mathematics, in no particular format."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from bpproof.write.boxes import Box


@dataclass(frozen=True)
class Code:
    """Text in the `.bp` language."""

    text: str


Inline = str | Code | Box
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


Block = Heading | Paragraph | Table | Equations | Steps | Result | Algorithm


@dataclass(frozen=True)
class Outline:
    title: str
    blocks: tuple[Block, ...]
