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
from bpproof.write.pictures.tikz import tikz

WIDTH, FRAGMENT_WIDTH = 41.0, 32.0
"""Of the text, in ems. A fragment fits the standard classes at any of their sizes."""
TALLEST = 1.13
"""The height of a picture against the width of the text, which leaves room for a caption."""
REASON, NARROW_REASON = 17.0, 12.0
MOST_ROWS = 12
"""A formula with more rows may run on to the next page, and so cannot be boxed."""
COLUMNS = (8.0, 9.0)
"""All but the last, which takes the rest."""
PACKAGES = "amsmath, amssymb, array, booktabs, graphicx, longtable"
PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[a4paper, textwidth=42em, vmargin=22mm]{geometry}
\ifdefined\pdftrailerid \pdftrailerid{} \pdfinfoomitdate=1 \pdfsuppressptexinfo=-1 \fi
\AtBeginDocument{\setlength{\abovedisplayshortskip}{6pt}}
\raggedbottom
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
"""
SETTINGS = r"""\allowdisplaybreaks
\setlength{\jot}{5pt}
\setlength{\fboxsep}{7pt}
\setlength{\emergencystretch}{8em}
% The reason for a step, in a column of the given width.
\def\reason#1#2{\llap{\parbox[t]{#1}{\raggedright\small #2\strut}}}
% Mathematics that cannot be broken, made smaller if it is wider than the given width.
\def\fit#1#2{{\sbox0{$\displaystyle #2$}\ifdim\wd0>#1\resizebox{#1}{!}{\usebox0}\else\usebox0\fi}}
\def\algorithmsteps{%
  \begin{enumerate}\csname @fleqntrue\endcsname\csname @mathmargin\endcsname=4.5em\relax
  \setlength{\abovedisplayskip}{4pt}\setlength{\belowdisplayskip}{4pt}}
\def\endalgorithmsteps{\end{enumerate}}
"""


def render(outline: Outline) -> str:
    """A fragment changes no setting of the document round it, and takes its equation numbers from that."""
    name, page = _words(outline.title), _Page(outline)
    title = rf"\section{{{name}}}" if outline.fragment else rf"{{\centering\LARGE {name}\par}}"
    body = title + "\n" if name else ""
    for before, block in zip((None, *outline.blocks), outline.blocks, strict=False):
        # A blank line before a display would add an empty line to the page.
        runs_on = isinstance(before, Paragraph) and isinstance(block, (Equations, Steps, Result))
        body += "\n" * (not runs_on) + "\n".join(page.block(block)) + "\n"
    if missing := unsettable(body):
        listed = ", ".join(f"{c if c.isprintable() else ''} (U+{ord(c):04X})".strip() for c in missing[:5])
        place = "title" if unsettable(title) else "model"
        help = "write `.html` or `.md`, which take any script, or use Latin and Greek letters"
        raise InputError(f"pdflatex has no font for {listed} in the {place}", help=help)
    body = "".join(f"% bpproof: {line}\n" for line in outline.declarations) + body
    packages = rf"\usepackage{{{PACKAGES}{', tikz' * any(isinstance(block, Figure) for block in outline.blocks)}}}"
    if outline.fragment:
        needs = rf"% The preamble needs: \usepackage[T1]{{fontenc}} {packages}"
        return f"{needs}\n\\begingroup\n{SETTINGS}\n{body}\\par\\endgroup\n"
    return f"{PREAMBLE}{packages}\n{SETTINGS}\n\\begin{{document}}\n\n{body}\n\\end{{document}}\n"


class _Page:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.width = outline, FRAGMENT_WIDTH if outline.fragment else WIDTH

    def block(self, block: Block) -> Iterator[str]:
        match block:
            case Heading(text, level):
                yield rf"\{'sub' * (level - 1 + self.outline.fragment)}section{{{self._text(text, self.width / 3)}}}"
            case Paragraph(text):
                yield self._text(text)
            case Table(header, rows):
                rooms = (*COLUMNS, self.width - sum(COLUMNS) - 2.5)
                columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{room:g}em}}" for room in rooms)
                yield rf"\begin{{longtable}}{{@{{}}{columns}@{{}}}}"
                yield from [r"\toprule", " & ".join(header) + r" \\", r"\midrule\endhead", r"\bottomrule\endfoot"]
                yield from (" & ".join(map(self._text, row, rooms)) + r" \\[1pt]" for row in rows)
                yield r"\end{longtable}"
            case Equations(rows):
                yield from self._equations(rows)
            case Steps():
                yield from self._steps(block)
            case Result(forms, ranges, tag):
                box = displays.boxed(block, self.width - self._tag_width(tag) - 2, _shrink)
                if box.count("\n") <= MOST_ROWS + 1:
                    yield from [r"\begin{equation*}", box + self._tag(tag, labelled=True), r"\end{equation*}"]
                else:
                    last = replace(forms[-1], ranges=ranges), tag
                    yield from self._equations([*((form, "") for form in forms[:-1]), last])
            case Algorithm(phases):
                yield r"\begin{algorithmsteps}"
                for name, instructions in phases:
                    yield rf"\item \textbf{{{name}.}}"
                    for instruction in instructions:
                        yield from [self._text(instruction.text), *self._equations(instruction.formulas, repeated=True)]
                yield r"\end{algorithmsteps}"
            case Figure(_, drawing, caption):
                scale = min(1, self.width / drawing.size[0], TALLEST * self.width / drawing.size[1])
                yield from [r"\begin{figure}[!ht]", r"\centering", *tikz(drawing, scale)]
                yield from [rf"\caption[]{{{self._text(caption)}}}", r"\end{figure}"]

    def _equations(self, rows: Sequence[tuple[Formula, str]], repeated: bool = False) -> Iterator[str]:
        """An equation that the algorithm repeats is set flush left, and keeps its number but not its label."""
        room = self.width - max(self._tag_width(tag) for _, tag in rows) - 5 * repeated
        formulas, ranges = displays.formula_rows([formula for formula, _ in rows], room, _shrink)
        endings = [
            (rf" &\qquad& {over}" if over else "") + self._tag(tag, labelled=not repeated)
            for over, (_, tag) in zip(ranges, rows, strict=True)
        ]
        body = displays.stacked([_together(lines) + ending for lines, ending in zip(formulas, endings, strict=True)])
        yield from [r"\begin{alignat*}{2}", body, r"\end{alignat*}"]

    def _steps(self, block: Steps) -> Iterator[str]:
        """Reasons stand in a column at the right margin. Where a formula reaches into it, the reason drops a line."""
        steps = displays.step_rows(block, self.width - 1, _shrink)
        spare = [int(self.width - 2 - used) for _, used in steps]
        column = min([REASON, *(room for room in spare if room >= NARROW_REASON)])
        rows = []
        for (lines, _), room, (_, reason) in zip(steps, spare, block.steps, strict=True):
            drop = "" if room >= column else " \\\\*[-\\jot]\n  &"
            rows.append(_together(lines) + drop + rf" && \reason{{{column:g}em}}{{{self._text(reason, column)}}}")
        join = _together if sum(len(lines) for lines, _ in steps) <= MOST_ROWS / 2 else displays.stacked
        yield from [r"\begin{flalign*}", r"  \quad " + join(rows).lstrip(), r"\end{flalign*}"]

    def _is_counted(self, tag: str) -> bool:
        """Whether the document round a fragment gives the number."""
        return self.outline.fragment and tag.isdecimal()

    def _tag(self, tag: str, labelled: bool) -> str:
        label = self.outline.label(tag)
        if self._is_counted(tag):
            return (
                rf" \stepcounter{{equation}}\tag{{\theequation}}\label{{{label}}}"
                if labelled
                else rf" \tag{{\ref{{{label}}}}}"
            )
        return rf" \tag{{{escaped(tag)}}}" + rf"\label{{{label}}}" * labelled if tag else ""

    def _tag_width(self, tag: str) -> float:
        return 0.7 * (4 if self._is_counted(tag) else len(tag)) + 2.5

    def _text(self, text: Text, room: float | None = None) -> str:
        spelled, room = "", room or self.width / 2
        for part in text:
            if isinstance(part, str):
                spelled += re.sub(r"\b(by|in|and) $", r"\1~", _words(part))
            elif isinstance(part, Reference):
                counted = self._is_counted(part.tag)
                spelled += rf"\eqref{{{self.outline.label(part.tag)}}}" if counted else escaped(part.text)
            elif isinstance(part, Code):
                spelled += rf"\texttt{{{_words(part.text)}}}"
            else:
                lines = Printer(inline=True, room=room - 1).lines(part)
                fitted = [line.text if line.width <= room - 1 else _shrink(line.text, room - 1) for line in lines]
                spelled += " ".join(f"${line}$" for line in fitted)
        return spelled


def _together(rows: Sequence[str]) -> str:
    return (" \\\\*\n  " if len(rows) <= MOST_ROWS else " \\\\\n  ").join(rows)


def _shrink(mathematics: str, room: float) -> str:
    return rf"\fit{{{room:.1f}em}}{{{mathematics}}}"


def _words(text: str) -> str:
    """A word too long for a line may break anywhere."""
    return "".join(
        r"\allowbreak{}".join(map(escaped, word)) if len(word) > 24 else escaped(word)
        for word in re.split(r"(\s)", text)
    )
