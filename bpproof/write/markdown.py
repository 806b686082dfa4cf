"""An outline as Markdown that GitHub renders. Mathematics is fenced, so that Markdown leaves its backslashes alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from bpproof.write import displays
from bpproof.write.boxes import Box
from bpproof.write.excerpt import printable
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

WIDTH = 48.0
REASON = 18.0


def render(outline: Outline) -> str:
    blocks = [f"# {_escaped(outline.title)}"] if outline.title else []
    blocks += [f"<!-- bpproof: {line} -->" for line in outline.declarations]
    blocks += ["\n".join(_block(block, outline)) for block in outline.blocks]
    return "\n\n".join(blocks) + "\n"


def image_file(outline: Outline, figure: Figure) -> str:
    """GitHub shows no SVG that stands in the text, so each picture is a file beside it."""
    return f"{outline.name}-{figure.name}.svg"


def _block(block: Block, outline: Outline) -> Iterator[str]:
    match block:
        case Figure(name, _, caption):
            yield from [f"![{name}]({quote(image_file(outline, block))})", "", _text(caption)]
        case Heading(text, level):
            yield f"{'#' * (level + 1)} {_text(text)}"
        case Paragraph(text):
            yield _text(text)
        case Table(header, rows):
            for cells in (header, ["---"] * len(header), *(map(_text, row) for row in rows)):
                yield f"| {' | '.join(cells)} |"
        case Equations(rows):
            yield from _equations(rows)
        case Steps(_, steps):
            sides = [rows for rows, _ in displays.step_rows(block, WIDTH - REASON, _unshrunk)]
            yield from _fenced(displays.aligned(_ended(sides, [f" && {_reason(reason)}" for _, reason in steps])))
        case Result(_, _, tag):
            yield from _fenced(rf"{displays.boxed(block, WIDTH - 6, _unshrunk)} \qquad {_tag(tag)}")
        case Algorithm(phases):
            # GitHub does not render a fence of mathematics inside a list.
            for number, (name, instructions) in enumerate(phases, 1):
                for n, instruction in enumerate(instructions):
                    yield from [""] * (number > 1 or n > 0)
                    yield from [f"**{number}. {name}.** " * (n == 0) + _text(instruction.text), ""]
                    yield from _equations(instruction.formulas)


def _equations(rows: Sequence[tuple[Formula, str]]) -> Iterator[str]:
    formulas, ranges = displays.formula_rows([formula for formula, _ in rows], WIDTH - 4, _unshrunk)
    columns = [[over] * any(ranges) + [_tag(tag)] * bool(tag) for over, (_, tag) in zip(ranges, rows, strict=True)]
    return _fenced(displays.aligned(_ended(formulas, ["".join(f" && {cell}" for cell in row) for row in columns])))


def _ended(groups: Sequence[list[str]], endings: Sequence[str]) -> list[str]:
    return [row for rows, ending in zip(groups, endings, strict=True) for row in (*rows[:-1], rows[-1] + ending)]


def _fenced(mathematics: str) -> Iterator[str]:
    yield from ["```math", _for_github(mathematics), "```"]


def _for_github(mathematics: str) -> str:
    """GitHub refuses \\operatorname, and takes `<` for the start of a tag."""
    return mathematics.replace(r"\operatorname", r"\mathrm").replace("<", r"\lt").replace(">", r"\gt")


def _unshrunk(mathematics: str, room: float) -> str:
    """A browser scrolls."""
    return mathematics


def _tag(tag: str) -> str:
    return _in_mathematics(f"({tag})")


def _reason(reason: Text) -> str:
    return "".join(
        _in_mathematics(part if isinstance(part, str) else part.text)
        if isinstance(part, (str, Code, Reference))
        else f"{{{_inline(part)}}}"
        for part in reason
    )


def _in_mathematics(words: str) -> str:
    """MathJax reads no command inside \\text, so the characters that need one are set outside it."""
    return "".join(
        {"\\": r"\backslash "}.get(part, "\\" + part) if number % 2 else rf"\text{{{part}}}" * bool(part)
        for number, part in enumerate(re.split(r"([\\{}$%#&_])", words))
    )


def _inline(box: Box) -> str:
    return Printer(inline=True).spelled(box).text


def _text(text: Text) -> str:
    spelled = ""
    for part in text:
        if isinstance(part, str):
            spelled += _escaped(part)
        elif isinstance(part, Reference):
            spelled += part.text
        elif isinstance(part, Code):
            spelled += f"`{printable(part.text).replace('`', '')}`"
        else:
            spelled += f"$`{_for_github(_inline(part))}`$"
    return spelled


def _escaped(text: str) -> str:
    spaced = re.sub(r"\s", " ", text)
    return re.sub(r"[\\`*_\[\]<>#|~&$!@]|:(?=\S)", lambda match: "\\" + match[0], printable(spaced))
