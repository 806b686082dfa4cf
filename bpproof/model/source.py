"""Places in a user's file, and the error that points at one."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """Part of a file. Lines count from 1, columns from 0, and `end` is one past the last column."""

    file: str
    line: int
    start: int
    end_line: int
    end: int


class InputError(ValueError):
    """A fault in what the user wrote: where it is, its cause, and how to mend it."""

    def __init__(self, cause: str, span: Span | None = None, help: str | None = None) -> None:
        super().__init__(cause, span, help)
        self.cause, self.span, self.help = cause, span, help

    def __str__(self) -> str:
        place = f"{self.span.file}:{self.span.line}: " if self.span else ""
        return place + self.cause + (f" ({self.help})" if self.help else "")
