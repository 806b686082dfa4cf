"""An outline as a LaTeX document that pdflatex compiles in one run, with the packages of a basic installation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from bpproof.model.source import InputError
from bpproof.write import displays
from bpproof.write.characters import escaped, unsettable
from bpproof.write.latex import Printer
from bpproof.write.outline import (
    Algorithm,
    Block,
    Code,
    Equations,
    Formula,
    Heading,
    Outline,
    Paragraph,
    Result,
    Steps,
    Strong,
    Table,
    Text,
)  # fmt: skip

WIDTH = 41.0
"""Of the text, in ems."""
REASON, NARROW_REASON = 15.0, 10.0
COLUMNS = (8.0, 9.0, 21.5)
PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[a4paper, textwidth=42em, vmargin=25mm]{geometry}
\usepackage{amsmath, amssymb, array, booktabs, graphicx, longtable}
\ifdefined\pdftrailerid \pdftrailerid{} \pdfinfoomitdate=1 \pdfsuppressptexinfo=-1 \fi
\allowdisplaybreaks
\raggedbottom
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\jot}{5pt}
\setlength{\fboxsep}{7pt}
\setlength{\emergencystretch}{8em}
% The reason for a step, in a column of the given width.
\newcommand{\reason}[2]{\parbox[t]{#1}{\raggedright\small #2\strut}}
% Mathematics that cannot be broken, made smaller if it is wider than the given width.
\newcommand{\fit}[2]{{\sbox0{$\displaystyle #2$}\ifdim\wd0>#1\resizebox{#1}{!}{\usebox0}\else\usebox0\fi}}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{#1}}
"""


def render(outline: Outline) -> str:
    title = rf"{{\centering\LARGE {_words(outline.title)}\par}}"
    body = title + "\n"
    for before, block in zip((None, *outline.blocks), outline.blocks, strict=False):
        # A blank line before a display would add an empty line to the page.
        runs_on = isinstance(before, Paragraph) and isinstance(block, (Equations, Steps, Result))
        body += "\n" * (not runs_on) + "\n".join(_block(block)) + "\n"
    if missing := unsettable(body):
        listed = ", ".join(f"{c if c.isprintable() else ''} (U+{ord(c):04X})".strip() for c in missing[:5])
        place = "title" if unsettable(title) else "model"
        help = "write Markdown (`.md`), which takes any script, or use Latin and Greek letters"
        raise InputError(f"pdflatex has no font for {listed} in the {place}", help=help)
    return f"{PREAMBLE}\n\\begin{{document}}\n\n{body}\n\\end{{document}}\n"


def _block(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield rf"\{'sub' * (level - 1)}section{{{_text(text)}}}"
        case Paragraph(text):
            yield _text(text)
        case Table(header, rows):
            yield r"\begin{longtable}{@{}" + "".join(f"L{{{room:g}em}}" for room in COLUMNS) + "@{}}"
            yield from [r"\toprule", " & ".join(header) + r" \\", r"\midrule\endhead", r"\bottomrule\endfoot"]
            yield from (" & ".join(map(_text, row, COLUMNS)) + r" \\[2pt]" for row in rows)
            yield r"\end{longtable}"
        case Equations(rows):
            yield from _equations(rows, WIDTH, labelled=True)
        case Steps():
            yield from _steps(block)
        case Result(forms, tag, _):
            rows_ = displays.formula_rows(forms, WIDTH - _tag_width(tag) - 2, _shrink)
            yield from [r"\begin{equation*}", r"\boxed{\begin{aligned}", _stacked([r for each in rows_ for r in each])]
            yield from [r"\end{aligned}}" + _tag(tag, labelled=True), r"\end{equation*}"]
        case Algorithm(phases):
            yield r"\begin{enumerate}"
            for name, instructions in phases:
                yield rf"\item \textbf{{{name}.}}"
                for instruction in instructions:
                    yield from [_text(instruction.text), *_equations(instruction.formulas, WIDTH - 2.5)]
            yield r"\end{enumerate}"


def _equations(rows: Sequence[tuple[Formula, str]], room: float, labelled: bool = False) -> Iterator[str]:
    room -= max(_tag_width(tag) for _, tag in rows)
    formulas = displays.formula_rows([formula for formula, _ in rows], room, _shrink)
    tagged = [" \\\\*\n  ".join(lines) + _tag(tag, labelled) for lines, (_, tag) in zip(formulas, rows, strict=True)]
    yield from [r"\begin{align*}", _stacked(tagged), r"\end{align*}"]


def _steps(block: Steps) -> Iterator[str]:
    """Reasons stand in one column throughout the document, unless a formula needs some of it."""
    lead, steps, used = displays.step_rows(block, WIDTH - NARROW_REASON - 3, _shrink)
    column = min(REASON, int(WIDTH - used - 3))
    rows = [f"{row} &&" for row in lead]
    for lines, (_, reason) in zip(steps, block.steps, strict=True):
        beside = rf" && \reason{{{column:g}em}}{{{_text(reason, column)}}}"
        rows.append(" \\\\*\n  ".join([*lines[:-1], lines[-1] + beside]))
    yield from [r"\begin{flalign*}", _stacked([r"\quad " + rows[0], *rows[1:]]), r"\end{flalign*}"]


def _stacked(rows: Sequence[str]) -> str:
    return "  " + " \\\\\n  ".join(rows)


def _tag(tag: str, labelled: bool) -> str:
    label = rf"\label{{eq:{re.sub('[^A-Za-z0-9]', '-', tag)}}}" * labelled
    return rf" \tag{{{escaped(tag)}}}{label}" if tag else ""


def _tag_width(tag: str) -> float:
    return 0.7 * len(tag) + 2.5


def _shrink(mathematics: str, room: float) -> str:
    return rf"\fit{{{room:.1f}em}}{{{mathematics}}}"


def _text(text: Text, room: float = WIDTH / 2) -> str:
    spelled = ""
    for part in text:
        if isinstance(part, str):
            spelled += re.sub(r"(?<=\bby) (?=\(|$)", "~", _words(part))
        elif isinstance(part, (Strong, Code)):
            spelled += rf"\{'textbf' if isinstance(part, Strong) else 'texttt'}{{{_words(part.text)}}}"
        else:
            lines = Printer(inline=True, room=room - 1).lines(part)
            fitted = [line.text if line.width <= room - 1 else _shrink(line.text, room - 1) for line in lines]
            spelled += " ".join(f"${line}$" for line in fitted)
    return spelled


def _words(text: str) -> str:
    """A word too long for a line may break anywhere."""
    return "".join(
        r"\allowbreak{}".join(map(escaped, word)) if len(word) > 24 else escaped(word)
        for word in re.split(r"(\s)", text)
    )
