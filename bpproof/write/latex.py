"""Mathematics as LaTeX. It needs amsmath and amssymb, and nothing that MathJax lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import inf
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter

from bpproof.model.model import Model
from bpproof.write import boxes
from bpproof.write.boxes import Big, Box, Cases, Either, Fence, Foreign, Frac, Glyph, Root, Row, Sub, Sup, Token
from bpproof.write.layout import Notation

SCRIPT = 0.8
"""The width of a letter in a script, against that in the text."""
INDENT = 2.0
"""Of a continued line, in ems."""
_HALF = boxes.digits("1/2")
_MARKS = {"{": r"\{", "}": r"\}", "⌊": r"\lfloor ", "⌋": r"\rfloor "}
_SIZES = [("", "", 0.4), (r"\bigl", r"\bigr", 0.5), (r"\biggl", r"\biggr", 0.75), (r"\left", r"\right", 1.0)]
_SIMPLE, _NESTED, _TALL, _VERY_TALL = range(4)


def latex(expression: Any, model: Model | None = None) -> str:
    """The expression in the author's order. With its model, tensors are bold and their entrywise products show ⊙."""
    return Printer(model).doprint(expression)


class Printer(LatexPrinter):
    """Spells the boxes of `layout`, and estimates their widths so that long lines can be broken.

    In running text (`inline`) and in scripts, fractions are set with a slash.
    """

    def __init__(self, model: Model | None = None, *, inline: bool = False, room: float = inf) -> None:
        super().__init__()
        self._model, self._inline, self._room = model, inline, room
        self._small = inline

    def doprint(self, expr: Any) -> str:
        return self.spelled(Notation(self._model)(expr)).text if isinstance(expr, sp.Basic) else super().doprint(expr)

    def spelled(self, box: Box) -> Token:
        tokens = list(self._tokens(box))
        return Token(_tidy("".join(token.text for token in tokens)), sum(token.width for token in tokens))

    def lines(self, box: Box) -> list[Token]:
        """The box in lines of at most `room` ems, as far as it can be broken."""
        lines = boxes.broken(list(self._tokens(box)), self._room, INDENT, Token(boxes.TIMES.latex, boxes.TIMES.width))
        return [line._replace(text=_tidy(line.text)) for line in lines]

    def _tokens(self, box: Box) -> Iterator[Token]:
        match box:
            case Glyph(text, _, width, reluctance):
                yield Token(text, width, reluctance)
            case Row(items):
                for item in items:
                    yield from self._tokens(item)
            case Either(stacked, flat, low):
                flattened = not low and (self._inline or (self._small and isinstance(stacked, Frac)))
                whole = None if flattened else self._part(stacked, small=self._small)
                yield from [whole] if whole and whole.width <= self._room - INDENT else self._tokens(flat)
            case Root(inner):
                root = self._root(inner)
                yield from [root] if root.width <= self._room - INDENT else self._tokens(Sup(Fence(inner), _HALF))
            case Fence():
                yield from self._fence(box)
            case Sup() | Sub():
                yield from self._scripts(box)
            case _:
                yield self._unbroken(box)

    def _part(self, box: Box, small: bool = True, script: bool = False) -> Token:
        """A part that is never broken."""
        inner = Printer(inline=script or self._inline)
        inner._small = small
        text, width, _ = inner.spelled(box)
        return Token(text.replace(" + ", "+").replace(" - ", "-"), SCRIPT * width) if script else Token(text, width)

    def _fence(self, box: Fence) -> Iterator[Token]:
        size = min(height(box.inner), _SIMPLE if self._inline else _NESTED if self._small else _VERY_TALL)
        left, right, width = _SIZES[size]
        opening, closing = (r"\lvert ", r"\rvert ") if box.marks == "||" else (_MARKS.get(m, m) for m in box.marks)
        inner = list(self._tokens(box.inner))
        if size == _VERY_TALL:  # \left and \right must stand on one line
            if sum(token.width for token in inner) <= self._room - 2 * INDENT:
                inner = [token._replace(reluctance=None) for token in inner]
            else:
                left, right = r"\Biggl", r"\Biggr"
        yield from [Token(left + opening, width), *boxes.bracketed(inner), Token(right + closing, width)]

    def _scripts(self, box: Sub | Sup) -> Iterator[Token]:
        base = Fence(box.base) if isinstance(box, Sub) and boxes.scripted(box.base, Sub) else box.base
        text, width, _ = self._part(box.script, script=True)
        if isinstance(base, (Sub, Sup)):  # one script stands above the other
            width = max(0, width - self._part(base.script, script=True).width)
        yield from self._tokens(base)
        mark = "^" if isinstance(box, Sup) else "_"
        if isinstance(box, Sub) and box.entry:
            text = re.sub(r"(\\[A-Za-z]+ )| ", lambda match: match[1] or "", text)
        yield Token(f"{mark}{{{text}}}", width + 0.05)

    def _root(self, inner: Box) -> Token:
        text, width, _ = self._part(inner, small=self._small)
        return Token(rf"\sqrt{{{text}}}", width + 1.05)

    def _unbroken(self, box: Big | Frac | Cases | Foreign) -> Token:
        match box:
            case Frac(top, bottom):
                above, below = self._part(top), self._part(bottom)
                return Token(rf"\frac{{{above.text}}}{{{below.text}}}", max(above.width, below.width) + 0.3)
            case Big():
                return self._big(box)
            case Cases(rows):
                cells = [(self._part(value), self._part(test)) for value, test in rows]
                body = r" \\ ".join(f"{value.text} & {test.text.replace('{ ', '{', 1)}" for value, test in cells)
                width = sum(max(cell.width for cell in column) for column in zip(*cells, strict=True))
                return Token(rf"\begin{{cases}} {body} \end{{cases}}", width + 2.2)
        text = self._print(box.expression)
        return Token(text, 0.6 * len(str(box.expression)))

    def _big(self, box: Big) -> Token:
        index, *bounds = (self._part(part, script=True) for part in (box.index, *box.bounds))
        below, above = index, Token("", 0)
        if bounds and box.symbol.text.isascii():  # `max` and its kin take their range below
            below = Token(
                rf"{bounds[0].text} \le {index.text} \le {bounds[1].text}",
                1.3 + index.width + sum(b.width for b in bounds),
            )
        elif bounds:
            below, above = Token(f"{index.text}={bounds[0].text}", index.width + 0.65 + bounds[0].width), bounds[1]
        limits = max(below.width, above.width)
        width = box.symbol.width + limits if self._small else max(box.symbol.width, limits)
        return Token(f"{box.symbol.latex}_{{{below.text}}}" + (f"^{{{above.text}}}" if above.text else ""), width + 0.2)


def height(box: Box) -> int:
    """0 for one line, 1 with brackets, 2 with a fraction or a sum, 3 with cases."""
    match box:
        case Row(items):
            return max(map(height, items))
        case Fence(inner):
            return max(_NESTED, height(inner))
        case Either(inner) | Root(inner) | Sup(inner) | Sub(inner):
            return height(inner)
        case Frac() | Big():
            return _TALL
        case Cases() | Foreign():
            return _VERY_TALL
    return _SIMPLE


def _tidy(text: str) -> str:
    return re.sub(r"  +", " ", text).strip()
