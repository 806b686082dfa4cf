"""How tightly set mathematics holds together, and so where it needs brackets."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bpproof.write import boxes
from bpproof.write.boxes import Box, Cases, Either, Fence, Frac, Glyph, Row, Sub, Sup, row

OR, AND, COMPARISON, SUM, SIGNED, ENTRYWISE, PRODUCT, FRACTION, POWER, ATOM = range(10)


@dataclass(frozen=True)
class Piece:
    box: Box
    level: int = ATOM
    open_ended: bool = False
    """Like a sum, it would swallow a factor set after it."""
    matrices: bool = False
    """It shows a matrix product, which needs brackets beside another tensor."""

    def within(self, level: int) -> Box:
        return Fence(self.box) if self.level < level else self.box

    def closed(self, level: int) -> Box:
        return Fence(self.box) if self.open_ended else self.within(level)


def slashed(top: Piece, bottom: Piece) -> Box:
    return row(top.closed(PRODUCT), boxes.SLASH, bottom.closed(POWER))


def fraction(top: Piece, bottom: Piece) -> Piece:
    return Piece(Either(Frac(top.box, bottom.box), slashed(top, bottom)), FRACTION)


def raised(base: Piece, script: Box) -> Piece:
    box = base.closed(ATOM)
    return Piece(Sup(Fence(box) if boxes.scripted(box, Sup) else box, script), POWER)


def as_factor(piece: Piece, level: int, last: bool) -> Box:
    box = piece.within(level) if last else piece.closed(level)
    # On one line, a/b c could be read either way.
    return replace(box, flat=Fence(box.flat)) if isinstance(box, Either) and piece.level == FRACTION else box


def matrix_product(left: Piece, right: Piece) -> Piece:
    first, second = as_factor(left, PRODUCT, last=False), as_factor(right, PRODUCT, last=True)
    return Piece(row(first, gap(first, second), second), PRODUCT, right.open_ended, matrices=True)


def gap(left: Box, right: Box) -> Glyph:
    """What stands between two factors. A dot keeps a number from running into what precedes it."""
    start = _first(right)
    if isinstance(start, Glyph) and (start.latex[:1].isdigit() or start.latex[:1] == "." or _is_number(left, start)):
        return boxes.DOT
    plain = isinstance(left, Glyph) and len(left.text) == 1 and isinstance(start, Glyph) and len(start.text) == 1
    return boxes.NEXT if plain else boxes.THIN


def _is_number(left: Box, start: Glyph) -> bool:
    """An indicator's bold 1 would run into a number before it."""
    return start.text == "𝟙" and isinstance(left, Glyph) and left.text[-1:].isdigit()


def applied(operator: Box, operand: Box) -> Box:
    """∂x, but a little apart from a word."""
    start = _first(operand)
    spaced = isinstance(start, Glyph) and len(start.text) > 2
    return row(operator, Glyph(r"\,", "", 0.17), operand) if spaced else row(operator, operand)


def _first(box: Box) -> Box:
    match box:
        case Row((first, *_)) | Sup(first) | Sub(first) | Either(first) | Frac(first, Glyph()):
            return _first(first)
    return box


def ends_in_cases(box: Box) -> bool:
    match box:
        case Row((*_, last)) | Either(last):
            return ends_in_cases(last)
    return isinstance(box, Cases)
