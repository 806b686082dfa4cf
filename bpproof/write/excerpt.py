"""Lines of a user's file with a span underlined, as a compiler shows them."""

from __future__ import annotations

import re
from unicodedata import category, east_asian_width

from click import style

from bpproof.model.source import Span

MOST_LINES, WIDEST, CONTEXT = 8, 160, 40


def printable(text: str) -> str:
    """A file's control characters must not reach the terminal, which would obey them."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", _escaped, text)


def _escaped(match: re.Match[str]) -> str:
    return "    " if match[0] == "\t" else ascii(match[0])[1:-1]


def width(text: str) -> int:
    """Columns on a terminal: two for a wide character, none for a combining one."""
    return sum(0 if category(c) in ("Mn", "Me", "Cf") else 1 + (east_asian_width(c) in "WF") for c in printable(text))


def excerpt(span: Span, source: str, colour: str = "red") -> list[str]:
    """The place, then the lines if `source` has them. An empty span has a place only."""
    numbers = range(span.line, span.end_line + 1)
    lines = re.split(r"\r\n|\r|\n", source)
    margin = len(str(span.end_line))
    place = f"{' ' * margin}{style('-->', fg='blue')} {printable(span.file)}:{span.line}"
    if not source or span.end_line > len(lines) or (span.line, span.start) == (span.end_line, span.end):
        return [place]

    def row(label: object = "", text: str = "") -> str:
        return f"{style(f'{label:>{margin}} |', fg='blue')} {text}".rstrip()

    rows = [f"{place}:{span.start + 1}", row()]
    half = MOST_LINES // 2
    for number in numbers if len(numbers) <= MOST_LINES else (*numbers[:half], None, *numbers[-half:]):
        if number is None:
            rows.append(row("", "..."))
            continue
        line = lines[number - 1]
        start = span.start if number == span.line else len(line) - len(line.lstrip())
        end = span.end if number == span.end_line else len(line.partition("#")[0].rstrip())
        before, marked, after = _clipped(line[:start], line[start:end], line[max(start, end) :])
        rows.append(row(number, printable(before + marked + after)))
        if marked:
            rows.append(row("", " " * width(before) + style("^" * max(width(marked), 1), fg=colour, bold=True)))
    return rows


def _clipped(before: str, marked: str, after: str) -> tuple[str, str, str]:
    if len(before + marked + after) <= WIDEST:
        return before, marked, after
    return (
        before if len(before) <= CONTEXT else "..." + before[-CONTEXT:],
        marked if len(marked) <= 2 * CONTEXT else f"{marked[:CONTEXT]} ... {marked[-CONTEXT:]}",
        after if len(after) <= CONTEXT else after[:CONTEXT] + "...",
    )
