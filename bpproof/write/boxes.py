"""Mathematics once its brackets, signs and fractions are settled, and before it is spelled in any format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Glyph:
    latex: str
    text: str
    width: float = 0.55
    """In ems of Computer Modern, rounded up."""
    reluctance: int | None = None
    """How bad it is to start a new line here. None forbids it."""


@dataclass(frozen=True)
class Row:
    items: tuple[Box, ...]


@dataclass(frozen=True)
class Fence:
    inner: Box
    marks: str = "()"


@dataclass(frozen=True)
class Sup:
    base: Box
    script: Box


@dataclass(frozen=True)
class Sub:
    base: Box
    script: Box
    entry: bool = False


@dataclass(frozen=True)
class Root:
    inner: Box


@dataclass(frozen=True)
class Big:
    """An operator such as a sum, over an index and perhaps between bounds."""

    symbol: Glyph
    index: Box
    bounds: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Frac:
    top: Box
    bottom: Box


@dataclass(frozen=True)
class Cases:
    """Values, each with its condition."""

    rows: tuple[tuple[Box, Box], ...]


@dataclass(frozen=True)
class Either:
    """`stacked` where there is room for it; `flat` says the same on one line, and can be broken."""

    stacked: Box
    flat: Box
    low: bool = False
    """Whether `stacked` is low enough for running text."""


@dataclass(frozen=True)
class Foreign:
    """Something outside the language, which SymPy's own printers spell."""

    expression: Any


Box = Glyph | Row | Fence | Sup | Sub | Root | Big | Frac | Cases | Either | Foreign


def row(*items: Box) -> Row:
    return Row(items)


def joined(separator: Box, items: Iterable[Box]) -> Box:
    parts = [part for item in items for part in (separator, item)][1:]
    return parts[0] if len(parts) == 1 else Row(tuple(parts))


def relation(latex: str, text: str) -> Glyph:
    return Glyph(f" {latex} ", f" {text} ", 1.4, 2)


def link(exact: bool) -> Glyph:
    """`=` or `≈` within a chain. It is the best place to break the line."""
    return replace(EQUALS if exact else ABOUT, reluctance=0)


def upright_width(text: str) -> float:
    widths = {"fijl ": 0.34, "rst": 0.4, "acegovxyz0123456789": 0.52, "bdhknpqu": 0.57, "MW": 1.05}
    return sum(next((width for letters, width in widths.items() if c in letters), 0.85) for c in text)


def operator(name: str) -> Glyph:
    return Glyph(rf"\operatorname{{{name}}}", name, upright_width(name) + 0.2)


def words(text: str) -> Glyph:
    return Glyph(rf"\text{{{text}}}", text, upright_width(text), 0 if text.startswith(" ") else None)


def digits(text: str) -> Glyph:
    return Glyph(text, text, 0.5 * len(text))


def scripted(box: Box, kind: type[Sub | Sup]) -> bool:
    """Whether a script of this kind is there already, so that another needs brackets."""
    return isinstance(box, kind) or (isinstance(box, (Sub, Sup)) and scripted(box.base, kind))


PLUS, MINUS, NEGATIVE = Glyph(" + ", " + ", 1.25, 1), Glyph(" - ", " − ", 1.25, 1), Glyph("-", "−", 0.8)
ODOT, DOT = Glyph(r" \odot ", " ⊙ ", 1.25, 2), Glyph(r" \cdot ", " · ", 0.75, 3)
TIMES, SLASH = Glyph(r" \times ", " × ", 1.25, 3), Glyph("/", "/", 0.5, 3)
FACTORS = 4
THIN, NEXT = Glyph(r"\,", " ", 0.17, FACTORS), Glyph(" ", " ", 0.17, FACTORS)
"""Between factors: with a little space, and with only what TeX puts there."""
COMMA, ELLIPSIS = Glyph(", ", ", ", 0.45), Glyph(r"\dots", "…", 1.35)
PRIMES = [Glyph("'" * order, text, 0.3 * order) for order, text in enumerate(["", "′", "″", "‴"])]
NOTHING, BREAK = Glyph("", "", 0), Glyph("", "", 0, 2)
EQUALS, GETS = relation("=", "="), relation(r"\leftarrow", "←")
ABOUT = relation(r"\approx", "≈")
TRANSPOSED = Glyph(r"\top", "⊤", 0.8)


class Token(NamedTuple):
    """Spelled output that is never broken inside."""

    text: str
    width: float
    reluctance: int | None = None


BRACKETED = 5
"""Added to the reluctance for each bracket that is open."""


def bracketed(tokens: Iterable[Token]) -> list[Token]:
    return [t if t.reluctance is None else t._replace(reluctance=t.reluctance + BRACKETED) for t in tokens]


def broken(tokens: Sequence[Token], room: float, indent: float, times: Token | None = None) -> list[Token]:
    """Lines that fit the room if they can, cut at the loosest joint that leaves no line nearly empty.

    A line that starts between two factors starts with `times`, as a bare factor would look like a new term.
    """
    lines: list[Token] = []
    tokens, start = list(tokens), 0
    while start < len(tokens):
        if times and lines and (tokens[start].reluctance or 0) % BRACKETED == FACTORS:
            tokens[start] = times
        end = _line_end(tokens, start, room - (indent if lines else 0))
        line = tokens[start:end]
        lines.append(Token("".join(t.text for t in line).strip(), sum(t.width for t in line)))
        start = end
    return lines


def _line_end(tokens: Sequence[Token], start: int, room: float) -> int:
    used, joints = 0.0, []
    for i in range(start, len(tokens)):
        if i > start and (reluctance := tokens[i].reluctance) is not None:
            joints.append((used < room / 4, reluctance, -i))
        used += tokens[i].width
        if used > room and joints:
            return -min(joints)[2]
    return len(tokens)
