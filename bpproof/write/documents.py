"""The verdicts on a document: for the terminal, as JSON and as GitHub Actions annotations."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from click import style

from bpproof.model.source import InputError
from bpproof.report import Document, Result
from bpproof.write.excerpt import printable
from bpproof.write.report import COLOURS, failure


def document_text(file: str, document: Document, explain: bool = False, show_model: bool = False) -> str:
    """What was assumed, a line for each link, and then each refutation in full."""
    lines = [style(printable(file), bold=True)]
    lines += [f"  {style(printable('assumed: ' + each), dim=True)}" for each in document.assumptions]
    if show_model:
        lines += ["", *(f"  {printable(line)}" for line in document.model.splitlines()), ""]
    said = set()
    for result in document.claims:
        word = style(f"{result.verdict:9}", fg=COLOURS[result.verdict], bold=True)
        lines.append(f"  {word}{printable(_place(result, file))}  {printable(result.name)}")
        remarks = (
            []
            if result.verdict == "refuted" or result.message == "proved"
            else [result.message, *result.links[0].hints]
        )
        remarks = [each for each in remarks if result.verdict != "proved" or each not in said]
        said |= {*remarks}
        if result.reading and (explain or show_model):
            remarks += [f"read as: {each}" for each in result.reading.split("\n")]
        remarks += ["; ".join(result.links[0].rules)] if explain and result.links[0].rules else []
        lines += [f"{' ' * 13}{style(printable(each), dim=True)}" for each in remarks]
    for result in (each for each in document.claims if each.verdict == "refuted"):
        link = result.links[0]
        lines += ["", *failure(result, link, document.sources.get(link.span.file, "") if link.span else "")]
    return "\n".join(lines)


def _place(result: Result, file: str) -> str:
    cell = "" if result.cell is None else f"cell {result.cell}, "
    return f"{cell}line {result.line}" if result.file == file else f"{result.file}:{result.line}"


def count_text(documents: Collection[Document]) -> str:
    count = sum(len(document.definitions) for document in documents)
    return f"{count} definition{'s' * (count != 1)}, " if documents else ""


def json_data(documents: Mapping[str, Document]) -> dict[str, Any]:
    if not documents:
        return {}
    return {
        "definitions": [asdict(each) for document in documents.values() for each in document.definitions],
        "documents": [
            {"file": file, "assumptions": each.assumptions, "model": each.model} for file, each in documents.items()
        ],
    }


def workflow_commands(results: Iterable[Result], errors: Iterable[InputError]) -> Iterator[str]:
    for result in (each for each in results if each.verdict != "proved"):
        text = "\n".join([f"{result.name}: {result.message}", *(hint for link in result.links for hint in link.hints)])
        if result.cell is not None:
            text = f"{_place(result, result.file)}: {text}"
        level = "error" if result.verdict == "refuted" else "warning"
        yield _command(level, result.file, 1 if result.cell else result.line or 1, result.verdict, text)
    for error in errors:
        if error.span:
            yield _command("error", error.span.file, error.span.line, "not checked", error.cause)


def _command(level: str, file: str, line: int, title: str, text: str) -> str:
    place, message = _escaped(file, "%\r\n:,"), _escaped(text, "%\r\n")
    return f"::{level} file={place},line={line},title=bpproof {title}::{message}"


def _escaped(text: str, characters: str) -> str:
    """So that a document's text cannot start a workflow command of its own."""
    return printable("".join(f"%{ord(each):02X}" if each in characters else each for each in text))
