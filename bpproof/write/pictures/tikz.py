"""A drawing as TikZ, with none of its libraries."""

from __future__ import annotations

from collections.abc import Iterator

from bpproof.write.latex import Printer
from bpproof.write.pictures.drawing import COLOURS, Drawing, Point, Tone


def tikz(drawing: Drawing, scale: float = 1.0) -> Iterator[str]:
    """Fonts are scaled too. Estimated widths are generous, so the drawing's own size can be its bounding box."""
    yield from (rf"\definecolor{{bp{tone}}}{{HTML}}{{{colour}}}%" for tone, colour in COLOURS.items())
    yield rf"\begin{{tikzpicture}}[x=1em, y=-1em, >=stealth, inner sep=0pt, scale={scale:.3f}, transform shape]"
    yield rf"  \useasboundingbox (0,0) rectangle {_at(drawing.size)};"
    for line in drawing.lines:
        yield rf"  \draw[{_pen(line.tone)}{', ->' * line.arrow}] {' -- '.join(map(_at, line.points))};"
    for shape in drawing.shapes:
        (x, y), (width, height) = shape.centre, shape.size
        box = f"{_at((x - width / 2, y - height / 2))} rectangle {_at((x + width / 2, y + height / 2))}"
        yield {
            "circle": rf"  \draw[{_pen(shape.tone)}, fill=white] {_at(shape.centre)} circle ({width / 2:.2f}em);",
            "box": rf"  \draw[{_pen(shape.tone)}, fill=white, rounded corners=3pt] {box};",
            "patch": rf"  \fill[white] {box};",
        }[shape.kind]
    for label in drawing.labels:
        mathematics = rf"$\displaystyle {Printer().spelled(label.box).text}$"
        yield rf"  \node[bp{label.tone}, scale={label.scale:g}] at {_at(label.centre)} {{{mathematics}}};"
    yield r"\end{tikzpicture}"


def _pen(tone: Tone) -> str:
    return f"bp{tone}" + ", thick" * (tone == "marked")


def _at(point: Point) -> str:
    return f"({point[0]:.2f},{point[1]:.2f})"
