"""Rows of aligned LaTeX that stay inside a given width. The LaTeX and the Markdown documents share them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bpproof.write import boxes
from bpproof.write.boxes import Box, Token
from bpproof.write.latex import INDENT, Printer
from bpproof.write.outline import Formula, Steps

Shrink = Callable[[str, float], str]
"""Makes what cannot be broken fit in so many ems."""
SIGN, GAP = 1.4, 2.0


def formula_rows(formulas: Sequence[Formula], room: float, shrink: Shrink) -> list[list[str]]:
    """For each formula, its rows `left &= right`."""
    printer = Printer()
    lefts = [_fitted(printer.spelled(formula.left), room / 2, shrink) for formula in formulas]
    room -= max(left.width for left in lefts) + SIGN
    found = []
    for left, formula in zip(lefts, formulas, strict=True):
        lines = _lines(formula.right, room, shrink)
        if formula.ranges:
            ranges = _fitted(printer.spelled(formula.ranges), room - INDENT - GAP, shrink)
            if lines[-1].width + INDENT * (len(lines) > 1) + GAP + ranges.width <= room:
                lines[-1] = lines[-1]._replace(text=rf"{lines[-1].text}, \qquad {ranges.text}")
            else:
                lines[-1:] = [lines[-1]._replace(text=lines[-1].text + ","), ranges]
        found.append(_rows(left.text, printer.spelled(formula.sign).text, lines))
    return found


def step_rows(block: Steps, room: float, shrink: Shrink) -> tuple[list[str], list[list[str]], float]:
    """A row for the left side if it is too wide to stand beside the steps, the rows of each step, and their width."""
    left = _fitted(Printer().spelled(block.left), room - 1, shrink)
    apart = left.width > room / 4
    start = Token("", 0) if apart else left
    sides = [_lines(right, room - start.width - SIGN, shrink) for right, _ in block.steps]
    rows = [_rows("" if number else start.text, "=", lines) for number, lines in enumerate(sides)]
    used = start.width + SIGN + max(line.width + INDENT * bool(n) for lines in sides for n, line in enumerate(lines))
    return ([f"& {left.text}"], rows, max(used, left.width)) if apart else ([], rows, used)


def _lines(box: Box, room: float, shrink: Shrink) -> list[Token]:
    lines = Printer(room=room).lines(box)
    return [_fitted(line, room - INDENT * bool(number), shrink) for number, line in enumerate(lines)]


def _fitted(line: Token, room: float, shrink: Shrink) -> Token:
    return line if line.width <= room else Token(shrink(line.text, room), room)


def _rows(left: str, sign: str, lines: Sequence[Token]) -> list[str]:
    first, *rest = (line.text for line in lines)
    # A line that starts inside a product says so, as a bare factor would look like a new term.
    continued = [r"\times " + line[len(boxes.THIN.latex) :] if line.startswith(r"\,") else line for line in rest]
    return [f"{left} &{sign} {first}".lstrip(), *(rf"&\qquad {line}" for line in continued)]
