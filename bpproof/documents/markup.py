"""Finding the mathematics in LaTeX, Markdown, reStructuredText and notebooks. A new container is a row in READERS.

Each reader first masks what is not text (code, comments), and one scanner then finds the delimiters. Markdown's block
structure comes from markdown-it. Its mathematics plug-ins are not used, since they drop formulas in silence.
"""

from __future__ import annotations

import json
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from bpproof.documents.passages import Passage, Source, blank
from bpproof.model.source import InputError
from bpproof.read.bp import read_text

_DISPLAYS = "equation|align|alignat|flalign|gather|multline|eqnarray|displaymath|dmath|math|aligned|split|IEEEeqnarray"
_OPENER = re.compile(
    rf"\\begin\s*\{{(?P<environment>(?:{_DISPLAYS})\*?)\}}"
    r"|(?P<mark>\$\$|\$|\\{1,2}\((?=.)|(?<!\\)\\\[|^ *\\\\\[ *$)|\\.",
    re.MULTILINE,
)
_CLOSERS = {"$$": r"\$\$", r"\(": r"\\\)", r"\\(": r"\\\\\)", r"\[": r"(?<!\\)\\\]", r"\\[": r"\\\\\]"}
_INLINE = re.compile(r"(?:\\text\w*\{[^{}$]*\$[^{}]*\}|\\.|[^$\\\n]|\\?\n(?![ \t]*\n))*+\$")
_NOTE = re.compile(r"\s*bpproof:[ \t]*(.*\S)", re.DOTALL)
_BRACED = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\})*+\}"
_MACRO = re.compile(
    r"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|DeclarePairedDelimiter|(?:re)?newenvironment|g?def)"
    rf"(?![a-zA-Z])\*?\s*(?:\{{\s*\\?\w+\s*\}}|\\[a-zA-Z]+)(?:\s*(?:\[[^\]\n]*\]|#\d))*\s*{_BRACED}(?:{_BRACED})?"
)


class _Page:
    """A source whose parts are claimed one kind after another. What is left is prose with mathematics in it."""

    def __init__(self, source: Source) -> None:
        self.source, self.found = source, list[Passage]()
        self._characters = list(source.text)

    @property
    def text(self) -> str:
        return "".join(self._characters)

    def mask(self, start: int, end: int) -> None:
        self._characters[start:end] = blank(self.source.text[start:end])

    def take(self, kind: str, start: int, end: int) -> None:
        self.found.append(Passage(kind, self.source, start, "".join(self._characters[start:end])))  # type: ignore[arg-type]

    def hide(self, pattern: str | re.Pattern[str]) -> None:
        """Mask each match. A group named after a kind of passage is kept as one, and a `comment` may be a note."""
        for match in re.finditer(pattern, self.text):
            for kind, text in match.groupdict().items():
                if text is not None and kind == "comment":
                    if note := _NOTE.match(text):
                        self.take("note", match.start(kind) + note.start(1), match.start(kind) + note.end(1))
                elif text is not None and kind in ("inline", "display", "heading", "macros"):
                    self.take(kind, *match.span(kind))
            if "keep" not in match.groupdict() or match["keep"] is None:
                self.mask(*match.span())

    def passages(self, prices: bool) -> list[Passage]:
        """With `prices`, a lone dollar sign may be money."""
        text, position, prose = self.text, 0, 0
        never_closed: set[str] = set()
        while match := _OPENER.search(text, position):
            position, mark, environment = match.end(), (match["mark"] or "").strip(), match["environment"]
            if not mark and not environment:
                continue
            closer = rf"\\end\s*\{{{re.escape(environment)}\}}" if environment else _CLOSERS.get(mark, "")
            if mark == "$":
                close = _INLINE.match(text, position)
                if prices and (not close or _is_money(text, position, close.end())):
                    continue
                ends = (close.end() - 1, close.end()) if close else None
            else:
                close = None if closer in never_closed else re.compile(closer).search(text, position)
                ends = close.span() if close else None
                never_closed |= set() if close else {closer}
            if ends and mark != "$" and _runs_into_text(text[position : ends[0]], mark):
                ends = None
            self.take("prose", prose, match.start())
            if ends is None:
                self.take("unclosed", *match.span())
            elif environment:
                self.take("display", match.start(), ends[1])
            else:
                self.take("inline" if mark[-1] in "(" or mark == "$" else "display", position, ends[0])
            position = prose = ends[1] if ends else position
        self.take("prose", prose, len(text))
        return self._in_order()

    def _in_order(self) -> list[Passage]:
        """Prose is cut where something that was taken earlier stands in it."""
        starts = sorted(each.start for each in self.found if each.kind != "prose")
        parts = [each for each in self.found if each.kind != "prose"]
        for prose in (each for each in self.found if each.kind == "prose"):
            cuts = [prose.start, *starts[bisect_left(starts, prose.start) : bisect_left(starts, prose.end)], prose.end]
            parts += [
                replace(prose, start=a, text=prose.text[a - prose.start : b - prose.start])
                for a, b in pairwise(cuts)
                if a < b
            ]
        return sorted(parts, key=lambda passage: passage.start)


def _is_money(text: str, start: int, end: int) -> bool:
    inside = text[start : end - 1]
    return inside[:1].isdigit() and (text[end : end + 1].isdigit() or not re.search(r"[=\\^_]", inside))


def _runs_into_text(inside: str, mark: str) -> bool:
    """Whether the closer belongs to a later formula, so that one slip would swap text and mathematics from here on."""
    if mark != "$$":
        return bool(re.search(r"\\(sub)*section\b|(?<!\\)\\\[" if mark in ("", r"\[") else r"\n\s*\n", inside))
    bare = re.sub(rf"\\[a-zA-Z]+\s*(?:{_BRACED})*|%.*", "", inside)
    return bool(re.search(r"\n[ \t]*\n(?:#+ |.*(?:[A-Za-z]{2,} ){3})", bare))


def _markdown(source: Source) -> list[Passage]:
    page = _Page(source)
    page.hide(r"(?m)^(?:[ \t]*>)+(?!=)")
    starts = [0, *(match.end() for match in re.finditer("\n", source.text)), len(source.text)]
    for token in MarkdownIt("commonmark").disable(["inline", "lheading", "html_block"]).parse(source.text):
        first, last = token.map or (0, 0)
        start, end = starts[first], starts[last]
        if token.type == "heading_open":
            page.take("heading", start, start)
        elif token.type == "fence":
            if re.match(r"\{?math\b", token.info.strip()):
                body = page.text[starts[first + 1] : end]
                options = re.match(r"(?:\s*:[\w-]+:.*\n)*", body)
                closed = re.search(r"[`~]{3,}\s*\Z", body)
                inside = starts[first + 1] + (options.end() if options else 0)
                page.take("display", inside, starts[first + 1] + (closed.start() if closed else len(body)))
            elif re.match(r"\{(?!code|r\b|python|julia|eval|raw|literal|mermaid)[a-z:-]+\}", token.info.strip()):
                page.mask(start, starts[first + 1])  # a MyST directive holds text
                page.mask(starts[last - 1], end)
                continue
            page.mask(start, end)
        elif token.type == "code_block" and not re.search(r"\\[a-zA-Z]{2}|\$\$|[\^_]\{", token.content):
            page.mask(start, end)  # an indented formula is meant as one, though CommonMark calls it code
    page.hide(
        r"(?s)<!--(?P<comment>.*?)-->|<(pre|code|script|style)\b.*?</\2>|(?:\$`|\{math\}`)(?P<inline>[^`]+)`\$?"
        r"|(?<!`)(`+)(?!`)(?:[^\n]|\n(?!\s*\n))+?(?<!`)\4(?!`)|\]\(https?:[^)\s]*\)|\{%.*?%\}"
    )
    page.hide(f"(?P<macros>{_MACRO.pattern})")
    return page.passages(prices=True)


def _latex(source: Source, within: tuple[str, ...] = ()) -> list[Passage]:
    page = _Page(source)
    page.hide(
        r"(?s)\\begin\{(verbatim\*?|Verbatim|lstlisting|minted|comment|tikzpicture)\}.*?\\end\{\1\}"
        r"|\\(?:verb\*?|lstinline)([^a-zA-Z\s{])[^\n]*?\2|\\(?:url|href|lstinline)\{[^}\n]*\}"
        r"|\\iffalse\b.*?\\(?:fi|else)\b|\\end\{document\}.*|(?P<keep>\\[\\%])|%+(?P<comment>[^\n]*)"
    )
    page.hide(f"(?P<macros>{_MACRO.pattern})")
    for macros in [each for each in page.found if each.kind == "macros"]:  # such as \be for \begin{equation}
        if short := re.fullmatch(rf"\\\w+\s*\{{?(\\\w+)\}}?\s*\{{\\begin\{{({_DISPLAYS})\*?\}}\}}", macros.text):
            ends = [re.search(rf"(\\\w+)\}}?\s*\{{\\end\{{{short[2]}", each.text) for each in page.found]
            for end in filter(None, ends):
                page.hide(rf"(?s){re.escape(short[1])}\b(?P<display>.*?){re.escape(end[1])}\b")
    page.hide(r"\\(?:chapter|(?:sub)*section)\b(?P<heading>)")
    included = {m.start(): m[1] for m in re.finditer(r"\\(?:input|include|subfile)\s*\{([^}]+)\}", page.text)}
    placed = [(each.start, [each]) for each in page.passages(prices=False)]
    placed += [(start, _included(source, start, name.strip(), within)) for start, name in included.items()]
    return [each for _, group in sorted(placed, key=lambda pair: pair[0]) for each in group]


def _included(source: Source, start: int, name: str, within: tuple[str, ...]) -> list[Passage]:
    """LaTeX looks beside the main file. One that is missing is reported, and costs only itself."""
    within = (*within, source.file)
    paths = [Path(each).parent / (name + ending) for each in (within[0], source.file) for ending in (".tex", "")]
    path = next((each for each in paths if each.is_file()), None)
    if path is None or any(os.path.realpath(path) == os.path.realpath(each) for each in within):
        return [Passage("unclosed", source, start, source.text[start : source.text.index("}", start) + 1])]
    return _latex(Source(str(path), read_text(path)), within)


def _restructured(source: Source) -> list[Passage]:
    page = _Page(source)
    block = r"(?:\n(?:[ \t]*(?=\n)|\1[ \t]+.*))*"
    page.hide(rf"(?m)^( *)(?:\.\. (?:code|code-block|sourcecode|highlight)::.*|(?!\.\. )\S.*::$){block}")
    page.hide(r"(?m)^ +:(?:label|nowrap|name|class):.*")
    for match in re.finditer(rf"(?m)^( *)\.\. math::(.*{block})", page.text):
        for part in re.finditer(r"(?:.*\S.*\n?)+", match[2]):  # a blank line separates equations
            page.take("display", match.start(2) + part.start(), match.start(2) + part.end())
        page.mask(*match.span())
    page.hide(rf"(?m)^( *)\.\. (?![\w-]+::)(?P<comment>.*{block})")
    page.hide(r"(?m)``.+?``|:math:`(?P<inline>[^`]+)`|^(?P<heading>)([=~^*#-])\3{3,}$")
    return page.passages(prices=True)


def _notebook(source: Source) -> list[Passage]:
    try:
        notebook = json.loads(source.text)
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        texts = {n: "".join(cell["source"]) for n, cell in enumerate(cells, 1) if cell["cell_type"] == "markdown"}
    except (ValueError, LookupError, TypeError) as error:
        at = error.pos if isinstance(error, json.JSONDecodeError) else 0
        raise InputError("this is not a Jupyter notebook", source.span(at, at), "open it and save it again") from None
    return [each for number, text in texts.items() for each in _markdown(Source(source.file, text, number))]


READERS: dict[str, Callable[[Source], list[Passage]]] = {
    ".tex": _latex, ".md": _markdown, ".markdown": _markdown, ".qmd": _markdown, ".rmd": _markdown,
    ".rst": _restructured, ".ipynb": _notebook,
}  # fmt: skip


def passages(file: str, text: str) -> Iterator[Passage]:
    yield from READERS[Path(file).suffix.lower()](Source(file, text))
