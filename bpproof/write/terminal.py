"""An outline as plain text for a terminal. The width is fixed, so the same input gives the same bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from bpproof.write import unicode
from bpproof.write.boxes import Box, Token, broken
from bpproof.write.excerpt import printable, width
from bpproof.write.outline import (
    Algorithm,
    Block,
    Code,
    Equations,
    Figure,
    Formula,
    Heading,
    Outline,
    Paragraph,
    Reference,
    Result,
    Steps,
    Table,
    Text,
)  # fmt: skip

WIDTH = 100
REASON = 34
"""The least room for a reason."""
MARGIN = "    "


def render(outline: Outline) -> str:
    title = printable(outline.title)
    lines = [title, "═" * min(width(title), WIDTH)]
    for block in (block for block in outline.blocks if not isinstance(block, Figure)):
        lines += ["", *_block(block)]
    return "\n".join(line.rstrip() for line in lines)


def _block(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level):
            (heading,) = _wrapped(text, room=10**6)
            yield from [heading, ("─" if level == 1 else "╌") * min(width(heading), WIDTH)]
        case Paragraph(text):
            yield from _wrapped(text, WIDTH)
        case Table(header, rows):
            yield from _table([tuple((cell,) for cell in header), *rows])
        case Equations(rows):
            yield from _numbered(rows, MARGIN)
        case Steps():
            yield from _steps(block)
        case Result(forms, ranges, tag):
            lines = [line for each in _aligned(forms, WIDTH - len(tag) - 14) for line in each]
            yield from _boxed(lines + ([f"for {unicode.spelled(ranges)}"] if ranges else []), tag)
        case Algorithm(phases):
            for number, (name, instructions) in enumerate(phases, 1):
                yield from [""] * (number > 1) + [f"{number}. {name}"]
                for instruction in instructions:
                    yield from ("   " + line for line in _wrapped(instruction.text, WIDTH - 3))
                    yield from _numbered(instruction.formulas, "   " + MARGIN)


def _wrapped(text: Text, room: int) -> list[str]:
    """Lines break between words, and not inside mathematics."""
    tokens: list[Token] = []
    for part in text:
        if isinstance(part, (str, Code, Reference)):
            first, *rest = printable(part if isinstance(part, str) else part.text).split(" ")
            tokens += [Token(first, width(first)), *(Token(" " + word, width(word) + 1, 0) for word in rest)]
        else:
            tokens.append(Token(spelled := unicode.spelled(part), width(spelled)))
    return [line.text for line in broken(tokens, room, -1)] or [""]


def _padded(text: str, room: int) -> str:
    return text + " " * (room - width(text))


def _table(rows: Sequence[tuple[Text, ...]]) -> Iterator[str]:
    rooms = [min(max(width(_wrapped(row[column], 10**6)[0]) for row in rows), WIDTH // 4) for column in (0, 1)]
    rooms.append(WIDTH - sum(rooms) - 10)
    for row in rows:
        cells = [_wrapped(cell, room) for cell, room in zip(row, rooms, strict=True)]
        for line in zip_longest(*cells, fillvalue=""):
            yield MARGIN + "   ".join(map(_padded, line, rooms))


def _side(sign: str, right: Box, room: int) -> list[str]:
    first, *rest = unicode.lines(right, max(room - width(sign), 2 * unicode.INDENT + 20))
    return [sign + first, *(" " * (width(sign) + (-2 if line[0] in "=≈" else unicode.INDENT)) + line for line in rest)]


def _aligned(formulas: Sequence[Formula], room: int) -> list[list[str]]:
    """The lines of each formula, with the signs one under another."""
    lefts = [unicode.spelled(formula.left) for formula in formulas]
    indent = max(map(width, lefts), default=0)
    found = [
        _side(" " * (indent - width(left)) + left + unicode.spelled(formula.sign), formula.right, room)
        for left, formula in zip(lefts, formulas, strict=True)
    ]
    ranged = [
        (lines, f"    for {unicode.spelled(f.ranges)}") for lines, f in zip(found, formulas, strict=True) if f.ranges
    ]
    column = max((width(lines[-1]) for lines, _ in ranged), default=0)
    for lines, ranges in ranged:
        fits = column + width(ranges) <= room
        lines[-1:] = [_padded(lines[-1], column) + ranges] if fits else [lines[-1], " " * indent + ranges]
    return found


def _numbered(rows: Sequence[tuple[Formula, str]], margin: str) -> Iterator[str]:
    room = WIDTH - len(margin) - max((len(tag) for _, tag in rows), default=0) - 5
    formulas = _aligned([formula for formula, _ in rows], room)
    column = max((width(line) for lines in formulas for line in lines), default=0)
    for (*first, last), (_, tag) in zip(formulas, rows, strict=True):
        yield from (margin + line for line in first)
        yield margin + _padded(last, column) + (f"   ({tag})" if tag else "")


def _steps(block: Steps) -> Iterator[str]:
    left = unicode.spelled(block.left)
    if width(left) > WIDTH // 6:
        yield MARGIN + left
        left = " "
    room = WIDTH - len(MARGIN) - REASON - 3
    lefts = [left, *[" " * width(left)] * (len(block.steps) - 1)]
    sides = [_side(start + " = ", right, room) for start, (right, _) in zip(lefts, block.steps, strict=True)]
    column = max(width(line) for lines in sides for line in lines)
    for lines, (_, reason) in zip(sides, block.steps, strict=True):
        first, *rest = _wrapped(reason, max(WIDTH - len(MARGIN) - column - 5, REASON - 2))
        for line, words in zip_longest(lines, [first, *("  " + words for words in rest)], fillvalue=""):
            yield f"{MARGIN}{_padded(line, column)}   {words}"


def _boxed(lines: Sequence[str], tag: str) -> Iterator[str]:
    room = max(map(width, lines))
    yield f"{MARGIN}┌{'─' * (room + 2)}┐"
    for number, line in enumerate(lines):
        yield f"{MARGIN}│ {_padded(line, room)} │" + (f"   ({tag})" if number == 0 else "")
    yield f"{MARGIN}└{'─' * (room + 2)}┘"
