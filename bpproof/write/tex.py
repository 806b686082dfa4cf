"""An outline as a LaTeX document that pdflatex compiles in one run, with the packages of a basic installation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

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
    Table,
    Text,
)  # fmt: skip

WIDTH = 41.0
"""Of the text, in ems."""
REASON, NARROW_REASON = 17.0, 12.0
MOST_ROWS = 12
"""A formula with more rows may run on to the next page, and so cannot be boxed."""
COLUMNS = (8.0, 9.0, 21.5)
PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[a4paper, textwidth=42em, vmargin=22mm]{geometry}
\usepackage{amsmath, amssymb, array, booktabs, graphicx, longtable}
\ifdefined\pdftrailerid \pdftrailerid{} \pdfinfoomitdate=1 \pdfsuppressptexinfo=-1 \fi
\allowdisplaybreaks
\AtBeginDocument{\setlength{\abovedisplayshortskip}{6pt}}
\raggedbottom
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\jot}{5pt}
\setlength{\fboxsep}{7pt}
\setlength{\emergencystretch}{8em}
% The reason for a step, in a column of the given width.
\newcommand{\reason}[2]{\llap{\parbox[t]{#1}{\raggedright\small #2\strut}}}
% Mathematics that cannot be broken, made smaller if it is wider than the given width.
\newcommand{\fit}[2]{{\sbox0{$\displaystyle #2$}\ifdim\wd0>#1\resizebox{#1}{!}{\usebox0}\else\usebox0\fi}}
\newenvironment{algorithmsteps}{%
  \begin{enumerate}\csname @fleqntrue\endcsname\csname @mathmargin\endcsname=4.5em\relax
  \setlength{\abovedisplayskip}{4pt}\setlength{\belowdisplayskip}{4pt}}{\end{enumerate}}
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
            yield rf"\{'sub' * (level - 1)}section{{{_text(text, WIDTH / 3)}}}"
        case Paragraph(text):
            yield _text(text)
        case Table(header, rows):
            yield r"\begin{longtable}{@{}" + "".join(f"L{{{room:g}em}}" for room in COLUMNS) + "@{}}"
            yield from [r"\toprule", " & ".join(header) + r" \\", r"\midrule\endhead", r"\bottomrule\endfoot"]
            yield from (" & ".join(map(_text, row, COLUMNS)) + r" \\[1pt]" for row in rows)
            yield r"\end{longtable}"
        case Equations(rows):
            yield from _equations(rows)
        case Steps():
            yield from _steps(block)
        case Result(forms, ranges, tag):
            box = displays.boxed(block, WIDTH - _tag_width(tag) - 2, _shrink)
            if box.count("\n") <= MOST_ROWS + 1:
                yield from [r"\begin{equation*}", box + _tag(tag, labelled=True), r"\end{equation*}"]
            else:
                yield from _equations([*((form, "") for form in forms[:-1]), (replace(forms[-1], ranges=ranges), tag)])
        case Algorithm(phases):
            yield r"\begin{algorithmsteps}"
            for name, instructions in phases:
                yield rf"\item \textbf{{{name}.}}"
                for instruction in instructions:
                    yield from [_text(instruction.text), *_equations(instruction.formulas, repeated=True)]
            yield r"\end{algorithmsteps}"


def _equations(rows: Sequence[tuple[Formula, str]], repeated: bool = False) -> Iterator[str]:
    """An equation that the algorithm repeats is set flush left, and keeps its number but not its label."""
    room = WIDTH - max(_tag_width(tag) for _, tag in rows) - 5 * repeated
    formulas, ranges = displays.formula_rows([formula for formula, _ in rows], room, _shrink)
    endings = [
        (rf" &\qquad& {over}" if over else "") + _tag(tag, labelled=not repeated)
        for over, (_, tag) in zip(ranges, rows, strict=True)
    ]
    body = displays.stacked([_together(lines) + ending for lines, ending in zip(formulas, endings, strict=True)])
    yield from [r"\begin{alignat*}{2}", body, r"\end{alignat*}"]


def _steps(block: Steps) -> Iterator[str]:
    """Reasons stand in a column at the right margin. Where a formula reaches into it, the reason drops a line."""
    steps = displays.step_rows(block, WIDTH - 1, _shrink)
    spare = [int(WIDTH - 2 - used) for _, used in steps]
    column = min([REASON, *(room for room in spare if room >= NARROW_REASON)])
    rows = []
    for (lines, _), room, (_, reason) in zip(steps, spare, block.steps, strict=True):
        drop = "" if room >= column else " \\\\*[-\\jot]\n  &"
        rows.append(_together(lines) + drop + rf" && \reason{{{column:g}em}}{{{_text(reason, column)}}}")
    join = _together if sum(len(lines) for lines, _ in steps) <= MOST_ROWS / 2 else displays.stacked
    yield from [r"\begin{flalign*}", r"  \quad " + join(rows).lstrip(), r"\end{flalign*}"]


def _together(rows: Sequence[str]) -> str:
    return (" \\\\*\n  " if len(rows) <= MOST_ROWS else " \\\\\n  ").join(rows)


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
            spelled += re.sub(r"\b(by|in|and) (?=\(|$)", r"\1~", _words(part))
        elif isinstance(part, Code):
            spelled += rf"\texttt{{{_words(part.text)}}}"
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
