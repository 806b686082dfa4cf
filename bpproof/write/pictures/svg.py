"""A drawing as SVG. Its mathematics is in outlines, so it looks the same with any fonts."""

from __future__ import annotations

import cmath
import re
from html import escape
from xml.etree import ElementTree

import ziamath

from bpproof.write import unicode
from bpproof.write.latex import Printer
from bpproof.write.mathml import mathml
from bpproof.write.pictures.drawing import COLOURS, Drawing, Label, Line, Point, Shape, Tone

EM = 16
"""In pixels."""


def svg(drawing: Drawing, title: str) -> str:
    width, height = (round(EM * side) for side in drawing.size)
    size = f'width="{width}" height="{height}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" role="img">']
    parts += [f"<title>{escape(title)}</title>", f'<rect {size} fill="#fff"/>']
    parts += [*map(_line, drawing.lines), *map(_shape, drawing.shapes)]
    canvas = ElementTree.Element("g")
    for label in drawing.labels:
        group = _lettered(canvas, label)
        group.attrib |= {"fill": f"#{COLOURS[label.tone]}", "aria-label": unicode.spelled(label.box)}
        for part in group.findall(".//*[@fill]"):
            del part.attrib["fill"]
    glyphs = ElementTree.Element("defs")
    glyphs.extend({glyph.get("id"): glyph for glyph in canvas.iter("symbol")}.values())
    for group in canvas:
        group[:] = [part for part in group if part.tag != "symbol"]  # each formula has brought its own copies
    canvas.insert(0, glyphs)
    return "\n".join([*parts, ElementTree.tostring(canvas, encoding="unicode"), "</svg>\n"])


def _lettered(canvas: ElementTree.Element, label: Label) -> ElementTree.Element:
    """A name in a script that the mathematical font lacks is left to the reader's fonts."""
    latex, size, (x, y) = Printer().spelled(label.box).text, EM * label.scale, label.centre
    formula = ziamath.Math(_letters(mathml(latex, display=True)), size=size)
    if all(map(formula.font.glyphindex, latex)):
        return formula.drawon(canvas, EM * x, EM * y, "center", "center")
    place = {"x": f"{EM * x:.1f}", "y": f"{EM * y + size / 3:.1f}", "font-size": f"{size:g}", "text-anchor": "middle"}
    text = ElementTree.SubElement(canvas, "text", place)
    text.text = unicode.spelled(label.box)
    return text


def _letters(formula: str) -> str:
    """ziamath sets space round these, and round any upright word, as if they were operators."""
    plain = re.sub("[\ufe00-\ufe0f]", "", formula)  # it has no glyph for the mark that chooses a variant of a letter
    return re.sub(r"<mi(?: mathvariant=.normal.)?>(∂|∇|[A-Za-z]{2,})</mi>", r"<mtext>\1</mtext>", plain)


def _pen(tone: Tone) -> str:
    return f'stroke="#{COLOURS[tone]}" stroke-width="{1.7 if tone == "marked" else 0.8}"'


def _points(*points: Point) -> str:
    return " ".join(f"{EM * x:.1f},{EM * y:.1f}" for x, y in points)


def _line(line: Line) -> str:
    drawn = f'<polyline points="{_points(*line.points)}" fill="none" {_pen(line.tone)}/>'
    if not line.arrow:
        return drawn
    tip = complex(*line.points[-1])
    back = cmath.phase(complex(*line.points[-2]) - tip)
    head = [tip, *(tip + cmath.rect(0.45, back + turn) for turn in (0.35, -0.35))]
    return f'{drawn}<polygon points="{_points(*((z.real, z.imag) for z in head))}" fill="#{COLOURS[line.tone]}"/>'


def _shape(shape: Shape) -> str:
    x, y, width, height = (EM * length for length in (*shape.centre, *shape.size))
    rounding = width / 2 if shape.kind == "circle" else 4
    place = f'x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} rx="{rounding:.1f}" fill="#fff" {_pen(shape.tone) * (shape.kind != "patch")}/>'
