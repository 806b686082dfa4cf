"""Rows of aligned LaTeX that stay inside a given width. The LaTeX and the Markdown documents share them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bpproof.write import boxes
from bpproof.write.boxes import Box, Token
from bpproof.write.latex import INDENT, Printer
from bpproof.write.outline import Formula, Result, Steps

Shrink = Callable[[str, float], str]
"""Makes what cannot be broken fit in so many ems."""
SIGN, GAP = 1.4, 2.0


def formula_rows(formulas: Sequence[Formula], room: float, shrink: Shrink) -> tuple[list[list[str]], list[str]]:
    """For each formula its rows `left &= right`, and its ranges if all of those fit in a column of their own."""
    printer = Printer()
    ranges = [printer.spelled(formula.ranges or boxes.NOTHING) for formula in formulas]
    rows, before, used = _formula_rows(formulas, room, shrink)
    if used + GAP + max(each.width for each in ranges) <= room:
        return rows, [each.text for each in ranges]
    for lines, each in zip(rows, ranges, strict=True):
        fitted = _fitted(each, room - before - 2 * GAP, shrink)
        lines += [rf"&\qquad \text{{for }} {fitted.text}"] if each.text else []
    return rows, [""] * len(rows)


def boxed(result: Result, room: float, shrink: Shrink) -> str:
    """The ranges belong to every form, so they stand beside the middle of them, or else below."""
    formulas, _, used = _formula_rows(result.forms, room, shrink)
    lines = [row for rows in formulas for row in rows]
    body = aligned(lines) if len(lines) > 1 else lines[0].replace("&", "", 1)
    if result.ranges:
        ranges = _fitted(Printer().spelled(result.ranges), room - GAP, shrink)
        beside = used + GAP + ranges.width <= room
        below = rf"\begin{{gathered}} {body} \\ \text{{for }} {ranges.text} \end{{gathered}}"
        body = rf"{body} \qquad {ranges.text}" if beside else below
    return rf"\boxed{{{body}}}"


def aligned(rows: Sequence[str]) -> str:
    return f"\\begin{{aligned}}\n{stacked(rows)}\n\\end{{aligned}}"


def stacked(rows: Sequence[str]) -> str:
    return "  " + " \\\\\n  ".join(rows)


def _formula_rows(formulas: Sequence[Formula], room: float, shrink: Shrink) -> tuple[list[list[str]], float, float]:
    """The rows of each formula, the width up to the right sides, and the whole width."""
    printer = Printer()
    lefts = [_fitted(printer.spelled(formula.left), room / 2, shrink) for formula in formulas]
    before = max(left.width for left in lefts) + SIGN
    sides = [fitted_lines(formula.right, room - before, shrink) for formula in formulas]
    signs = [printer.spelled(formula.sign).text for formula in formulas]
    return list(map(_rows, (left.text for left in lefts), signs, sides)), before, before + _widest(sides)


def _widest(sides: Sequence[Sequence[Token]]) -> float:
    return max(line.width + INDENT * bool(number) for lines in sides for number, line in enumerate(lines))


def step_rows(block: Steps, room: float, shrink: Shrink) -> list[tuple[list[str], float]]:
    """The rows of each step, and the width of its last row. A wide left side has a row to itself."""
    left = _fitted(Printer().spelled(block.left), room - 1, shrink)
    start = Token("", 0) if left.width > room / 4 else left
    found = []
    for number, (right, _) in enumerate(block.steps):
        lines = fitted_lines(right, room - start.width - SIGN, shrink)
        rows = _rows("" if number else start.text, "=", lines)
        lead = [f"& {left.text}"] if number == 0 and start is not left else []
        found.append((lead + rows, start.width + SIGN + lines[-1].width + INDENT * (len(lines) > 1)))
    return found


def fitted_lines(box: Box, room: float, shrink: Shrink) -> list[Token]:
    lines = Printer(room=room).lines(box)
    return [_fitted(line, room - INDENT * bool(number), shrink) for number, line in enumerate(lines)]


def _fitted(line: Token, room: float, shrink: Shrink) -> Token:
    return line if line.width <= room else Token(shrink(line.text, room), room)


def _rows(left: str, sign: str, lines: Sequence[Token]) -> list[str]:
    first, *rest = (line.text for line in lines)
    return [f"{left} &{sign} {first}".lstrip(), *(_continued(line) for line in rest)]


def starts_a_link(line: str) -> bool:
    """Whether a line goes on with a chain of equations, and so lines up with its first sign."""
    return line.startswith(("= ", r"\approx "))


def _continued(line: str) -> str:
    return f"&{line}" if starts_a_link(line) else rf"&\qquad {line}"
