"""An outline as HTML: one file with no script, that loads nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from bpproof.write import boxes, displays
from bpproof.write.boxes import Box
from bpproof.write.excerpt import printable
from bpproof.write.latex import Printer
from bpproof.write.mathml import mathml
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

WIDTH, REASON = 46.0, 15.0
"""In ems."""
STYLE = """<style>
.bpproof { max-width: 48em; line-height: 1.45; overflow-wrap: anywhere; }
.bpproof math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math; }
.bpproof h1 { font-weight: normal; text-align: center; line-height: 1.2; }
.bpproof a { color: inherit; text-decoration: none; } .bpproof a:hover { text-decoration: underline; }
.bpproof .display { display: grid; align-items: baseline; gap: .55em 0; margin: .7em 0; padding: .2em 0;
  overflow: auto hidden; grid-template-columns: 1fr auto auto auto 1fr; }
.bpproof .display > * { white-space: nowrap; }
.bpproof .left { grid-column: 2; text-align: right; } .bpproof .right { grid-column: 3; }
.bpproof .more { grid-column: 3; padding-left: 3em; } .bpproof .wide { grid-column: 2 / -1; }
.bpproof .ranges { grid-column: 4; padding-left: 2em; }
.bpproof .tag { grid-column: 5; text-align: right; padding-left: 1em; }
.bpproof .steps, .bpproof li .display { grid-template-columns: 1em auto auto auto 1fr; }
.bpproof .steps { grid-template-columns: 1em auto 1fr minmax(11em, 20em); }
.bpproof .steps > .reason { grid-column: 4; padding-left: 1.5em; white-space: normal; font-size: .9em; }
.bpproof .result { display: grid; grid-template-columns: 1fr auto 1fr; align-items: center; margin: .7em 0; }
.bpproof .result > .display { grid-column: 2; border: 1px solid; margin: 0; padding: .6em .9em; }
.bpproof .result > .tag { grid-column: 3; white-space: nowrap; }
.bpproof table { border-collapse: collapse; margin: 1em auto; border-block: 1.5px solid; font-size: 1em; }
.bpproof th { border-bottom: 1px solid; } .bpproof th, .bpproof td { text-align: left; padding: .2em 1em; }
.bpproof figure { margin: 1.5em 0; text-align: center; } .bpproof svg { max-width: 100%; height: auto; }
.bpproof figcaption { font-size: .9em; text-align: left; margin: .5em 2em; }
.bpproof .claim { border-left: 4px solid var(--verdict); padding: .1em 1em; margin: 1em 0; }
.bpproof .claim p, .bpproof .claim .display { margin: .3em 0; }
.bpproof .claim .display { grid-template-columns: 1em auto auto auto 1fr; }
.bpproof .claim .ranges { white-space: normal; }
.bpproof .verdict { color: var(--verdict); font-weight: bold; } .bpproof .note { opacity: .7; font-size: .9em; }
.bpproof .proved { --verdict: #1a7f37; } .bpproof .refuted, .bpproof .error { --verdict: #cf222e; }
.bpproof .unknown, .bpproof .unread { --verdict: #9a6700; } .bpproof pre { white-space: pre-wrap; margin: .3em 0; }
.bpproof .display > .refuted, .bpproof .display > .unknown { color: var(--verdict); }
.bpproof code, .bpproof pre { font-size: .85em; }
.bpproof :target { background: #ffd70040; }
@media print { .bpproof .display, .bpproof .result, .bpproof figure { break-inside: avoid; } }
</style>"""
_BODY = 'body { margin: 2em auto; padding: 0 1em; max-width: 48em; font: 17px "Latin Modern Roman", Georgia, serif; }'


def render(outline: Outline) -> str:
    return page(outline.title, blocks(outline), outline.fragment)


def blocks(outline: Outline) -> list[str]:
    return [line for block in outline.blocks for line in _Blocks(outline).block(block)]


def page(title: str, body: Sequence[str], fragment: bool = False) -> str:
    """A fragment brings its style, which reaches nothing outside it. A notebook's MathJax must not read it."""
    article = [
        '<article class="bpproof tex2jax_ignore mathjax_ignore">',
        *[f"<h1>{words(title)}</h1>"] * bool(title),
        *body,
        "</article>",
    ]
    head = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{words(title)}</title>\n<style>{_BODY}</style>\n{STYLE}\n</head>\n<body>",
    ]
    return "\n".join([STYLE, *article] if fragment else [*head, *article, "</body>\n</html>"]) + "\n"


def words(text: str) -> str:
    return escape(printable(text))


def inline(box: Box) -> str:
    return " ".join(mathml(line.text) for line in Printer(inline=True, room=WIDTH / 2).lines(box))


def cell(kind: str, content: str) -> str:
    return f'<div class="{kind}">{content}</div>'


def side(sign: Box, right: Box, room: float, kind: str = "") -> Iterator[str]:
    """The cells of `= right`, on as many lines as it needs."""
    first, *rest = (line.text for line in Printer(room=room).lines(right))
    for number, line in enumerate([Printer().spelled(sign).text + " " + first, *rest]):
        place = "more" if number and not displays.starts_a_link(line) else "right"
        yield cell(f"{place} {kind}".strip(), mathml("{}" + line, display=True))


def chain_start(left: Box) -> tuple[list[str], float]:
    """The cells of a chain's left side, and the width that they take from its steps. A wide one stands above them."""
    text, width, _ = Printer().spelled(left)
    if width <= WIDTH / 4:
        return [cell("left", mathml(text, display=True))], width
    return [cell("wide", mathml(line.text, display=True)) for line in Printer(room=WIDTH - 4).lines(left)], 0


def _formula(formula: Formula, room: float) -> Iterator[str]:
    left, width, _ = Printer().spelled(formula.left)
    yield cell("left", mathml(left, display=True))
    yield from side(formula.sign, formula.right, max(room - width, WIDTH / 3))


def _width(ranges: Box | None) -> float:
    return Printer().spelled(ranges or boxes.NOTHING).width


def _ranges(ranges: Box | None, style: str = "") -> list[str]:
    return [f'<div class="ranges"{style}>{inline(ranges)}</div>'] if ranges else []


class _Blocks:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline

    def block(self, block: Block) -> Iterator[str]:
        match block:
            case Heading(text, level):
                yield f"<h{level + 1}>{self._text(text)}</h{level + 1}>"
            case Paragraph(text):
                yield f"<p>{self._text(text)}</p>"
            case Table(header, rows):
                yield f"<table>\n<tr>{''.join(f'<th>{words(each)}</th>' for each in header)}</tr>"
                yield from (f"<tr>{''.join(f'<td>{self._text(each)}</td>' for each in row)}</tr>" for row in rows)
                yield "</table>"
            case Equations(rows):
                yield from self._equations(rows, repeated=False)
            case Steps(left, steps):
                start, width = chain_start(left)
                yield from ['<div class="display steps">', *start]
                for right, reason in steps:
                    first, *rest = side(boxes.EQUALS, right, WIDTH - REASON - width)
                    yield from [first, cell("reason", self._text(reason)), *rest]
                yield "</div>"
            case Result(forms, ranges, tag):
                cells = [each for form in forms for each in _formula(form, WIDTH - 5 - _width(ranges))]
                middle = f' style="grid-row: 1 / span {len(cells) - len(forms)}; align-self: center"'
                yield from ['<div class="result"><div class="display">', *cells, *_ranges(ranges, middle), "</div>"]
                yield self._tag(tag, repeated=False) + "</div>"
            case Algorithm(phases):
                yield "<ol>"
                for name, instructions in phases:
                    yield f"<li><b>{words(name)}.</b>"
                    for instruction in instructions:
                        yield from [self._text(instruction.text), *self._equations(instruction.formulas, repeated=True)]
                    yield "</li>"
                yield "</ol>"
            case Figure(name, drawing, caption):
                from bpproof.write.pictures.svg import svg

                yield f"<figure>\n{svg(drawing, name)}<figcaption>{self._text(caption)}</figcaption>\n</figure>"

    def _equations(self, rows: Sequence[tuple[Formula, str]], repeated: bool) -> Iterator[str]:
        room = WIDTH - 6 - max(_width(formula.ranges) for formula, _ in rows)
        yield '<div class="display">'
        for formula, tag in rows:
            yield from [*_formula(formula, room), *_ranges(formula.ranges), *[self._tag(tag, repeated)] * bool(tag)]
        yield "</div>"

    def _tag(self, tag: str, repeated: bool) -> str:
        if repeated:
            return cell("tag", self._text((Reference(tag),)))
        return f'<div class="tag" id="{self.outline.label(tag)}">({words(tag)})</div>'

    def _text(self, text: Text) -> str:
        return "".join(map(self._inline, text))

    def _inline(self, part: str | Code | Reference | Box) -> str:
        if isinstance(part, Reference):
            return f'<a href="#{self.outline.label(part.tag)}">{words(part.text)}</a>'
        if isinstance(part, Code):
            return f"<code>{words(part.text)}</code>"
        return words(part) if isinstance(part, str) else inline(part)
