"""What a document holds, in reading order: formulas, headings and notes to bpproof, each with its place."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bpproof.model.source import Span


@dataclass(frozen=True, eq=False)
class Source:
    """A file, or one cell of a notebook."""

    file: str
    text: str
    cell: int | None = None

    @property
    def title(self) -> str:
        return self.file if self.cell is None else f"{self.file}:cell {self.cell}"

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def span(self, start: int, end: int) -> Span:
        first, last = self.line(start), self.line(max(start, end - 1))
        return Span(self.title, first, start - self._starts[first - 1], last, end - self._starts[last - 1])


@dataclass(frozen=True, eq=False)
class Passage:
    """`text` stands at `start` in its source. What was masked in it is blank, so that offsets stay true."""

    kind: Literal["display", "inline", "unclosed", "prose", "heading", "note", "macros"]
    source: Source
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def span(self) -> Span:
        return self.source.span(self.start, self.end)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)
