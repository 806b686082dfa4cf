"""Cutting `.bp` text into statements, and parsing each. A slip gets its place and a hint."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput

from bpproof.model.source import InputError, Span

DEEPEST = 60
STARTS = {
    "size": "declarations", "input": "declarations", "param": "declarations", "index": "declarations",
    "function": "functions", "functional": "functions", "assume": "assumption", "claim": "claim",
}  # fmt: skip
LOOKS = ("latex", "describe", "layers")
# A word followed by `=`, `[` or `{` is being defined, so even `input` and `index` can be names.
_KEYWORD = re.compile(rf"({'|'.join([*STARTS, *LOOKS])}|title)(?=[\s:]|$)(?!\s*[=\[{{])")
_LABEL = re.compile(r"\s*([^:\n]*?)\s*:")
# One character for one, so that columns stay true.
_TYPOGRAPHY = str.maketrans("−–×·⋅⊙∗′’≈\u200b", "--*****''~ ")
_RELATIONS = {"≤": "<=", "≥": ">=", "≠": "!="}


@cache
def _parser() -> Lark:
    starts = sorted({*STARTS.values(), "definition"})
    return Lark.open_from_package(__package__, "grammar.lark", parser="lalr", start=starts, propagate_positions=True)


@dataclass(frozen=True)
class Text:
    """One statement, with its continuation lines and without comments."""

    file: str
    line: int
    text: str

    @property
    def keyword(self) -> str | None:
        match = _KEYWORD.match(self.text.lstrip())
        return match[1] if match else None

    @property
    def rest(self) -> str:
        return self.text.lstrip()[len(self.keyword or "") :]

    @property
    def label(self) -> str:
        """A claim's name."""
        match = _LABEL.match(self.rest)
        if not match or not match[1] or "[" in match[1]:
            raise InputError("a claim needs a name and a colon", self.span, "write `claim NAME: A = B`")
        return match[1]

    @property
    def span(self) -> Span:
        lines = self.text.rstrip().split("\n")
        return Span(
            self.file, self.line, len(lines[0]) - len(lines[0].lstrip()), self.line + len(lines) - 1, len(lines[-1])
        )

    def span_of(self, node: Tree | Token) -> Span:
        at = node.meta if isinstance(node, Tree) else node
        if getattr(at, "line", None) is None:
            return self.span
        line, column, end_line, end = (int(n or 1) - 1 for n in (at.line, at.column, at.end_line, at.end_column))
        return Span(self.file, self.line + line, column, self.line + end_line, end)

    def parse(self) -> Tree:
        skipped = len(self.text) - len(self.rest)
        if self.keyword == "claim" and self.label:
            skipped += self.rest.index(":") + 1
        source = re.sub(r"[^\n]", " ", self.text[:skipped]) + self.text[skipped:].translate(_TYPOGRAPHY)
        self._check_brackets(source)
        try:
            return _parser().parse(source, start=STARTS.get(self.keyword or "", "definition"))
        except UnexpectedInput as error:
            raise self._explained(error, source) from None

    def _at(self, position: int, length: int = 1) -> Span:
        line, column = self.line + self.text.count("\n", 0, position), position - self.text.rfind("\n", 0, position) - 1
        return Span(self.file, line, column, line, column + length)

    def _check_brackets(self, source: str) -> None:
        opened: list[re.Match[str]] = []
        for match in re.finditer(r"[][(){}]", source):
            if match[0] in "([{":
                opened.append(match)
                if len(opened) > DEEPEST:
                    cause = f"brackets are nested more than {DEEPEST} deep"
                    raise InputError(cause, self._at(match.start()), "give the inner parts names")
            elif not opened or opened.pop()[0] + match[0] not in ("()", "[]", "{}"):
                raise InputError(
                    f"this `{match[0]}` closes no bracket of its kind", self._at(match.start()), "check the brackets"
                )
        if opened:
            help = "close it, and indent the lines that continue a statement"
            raise InputError(f"this `{opened[-1][0]}` is never closed", self._at(opened[-1].start()), help)

    def _explained(self, error: UnexpectedInput, source: str) -> InputError:
        if isinstance(error, UnexpectedCharacters):
            found = error.char
        elif (token := getattr(error, "token", None)) is None or token.type == "$END":
            help = {"claim": "a claim is `A = B`", None: "a definition is `name = formula`"}.get(
                self.keyword, "finish it"
            )
            return InputError("the statement ends too early", self._at(len(source.rstrip()) - 1), help)
        else:
            found = str(token)
        position = error.pos_in_stream or 0
        return InputError(f"unexpected `{found}`", self._at(position, len(found)), self._hint(found, source[:position]))

    def _hint(self, found: str, before: str) -> str:
        if "\n" in before and not before.rpartition("\n")[2].strip() and found.isidentifier():
            return "an indented line continues the statement above; start a new one at the margin"
        if self.keyword is None and before.strip().isidentifier() and found.isidentifier():
            return f"a statement is a definition, or starts with title, {', '.join(STARTS)}"
        if found in _RELATIONS:
            return f"write `{_RELATIONS[found]}`"
        if found in "²³":
            return "write a power with `^`"
        if found == ".":
            return "a transpose is written `.T`, and a range `1..n`"
        if re.match(r"[\w.]", found) and re.search(r"[\w)\]}]\s*$", before):
            return "write `*` for a product, `@` for a matrix product, or `,` between items"
        if found == "==":
            return "write `=`"
        if found == ":" and "[" in before:
            return "a slice is not part of the language; use a range, as in `sum(k in 1..2, x[k])`"
        if self.keyword == "claim" and found in ("<", ">", "<=", ">=", "!="):
            return "a claim is an equality; `where(a < b, 1, 0) = 1` states an inequality"
        return "`bpproof show backpropagation` prints a file to compare with"


def statements(source: str, file: str) -> Iterator[Text]:
    lines = [line.partition("#")[0].rstrip() for line in re.split(r"\r\n|\r|\n", source)]
    # A file pasted with a margin, such as a string in Python code, is read as if it had none.
    indents = {number: len(line) - len(line.lstrip()) for number, line in enumerate(lines) if line}
    margin = next(iter(indents.values()), 0)
    starts = [number for number, indent in indents.items() if indent <= margin]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        yield Text(file, start + 1, "\n".join(lines[start:end]).rstrip())
