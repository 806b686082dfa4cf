"""Verdicts and input errors, as text and as JSON. The text is coloured; off a terminal, `click.echo` strips that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from click import style

from bpproof.model.source import InputError, Span
from bpproof.report import Counterexample, Link, Result
from bpproof.write.excerpt import excerpt, printable, width

COLOURS = {"proved": "green", "refuted": "red", "unknown": "yellow", "unread": "yellow", "error": "red"}
_QUANTIFIER = re.compile(r"(all sizes|any smooth|all values of|the given values of) (.*)")
_WIDEST_NAME, _WIDEST_NOTE = 28, 80


def error_text(error: InputError, source: str = "") -> str:
    lines = [f"{_word('error')}: {style(printable(error.cause), bold=True)}"]
    lines += excerpt(error.span, source) if error.span else []
    return "\n".join([*lines, *_notes(error.span, [("help", error.help)] if error.help else [])])


def file_text(heading: str, results: Sequence[Result], source: str = "", explain: bool = False) -> str:
    """One file: what its proofs share, a line for each claim, and then each failure in full."""
    proofs = [result for result in results if result.verdict == "proved"]
    given = [c for proof in proofs[:1] for c in proof.conditions if all(c in other.conditions for other in proofs)]
    shared = [_shared_scope(proofs), "given " + "; ".join(given) if given else ""]
    lines = [
        style(printable(heading), bold=True),
        *(f"  {style(printable(each), dim=True)}" for each in shared if each),
    ]
    column = min(max((width(result.name) for result in results), default=0), _WIDEST_NAME)
    for result in results:
        remark = printable(_own_scope(result, given) if result.verdict == "proved" else f"line {result.line}")
        gap = " " * max(column - width(result.name), 0)
        start = f"  {_word(result.verdict)}{' ' * (9 - len(result.verdict))}{printable(result.name)}"
        lines.append(f"{start}{gap}  {style(remark, dim=True)}" if remark else start)
        lines += [f"{' ' * 13}{printable(line)}" for line in _explanation(result)] if explain else []
    for result in results:
        lines += [line for link in _failures(result) for line in ("", *failure(result, link, source))]
    return "\n".join(lines)


def summary(results: Iterable[Result], faulty: int = 0) -> str:
    counts: Counter[str] = Counter(result.verdict for result in results)
    parts = [style(f"{counts[word]} {word}", fg=colour) for word, colour in COLOURS.items() if counts[word]]
    if faulty:
        parts.append(style(f"{faulty} {'file' if faulty == 1 else 'files'} not checked", fg=COLOURS["error"]))
    return ", ".join(parts)


def json_data(results: Iterable[Result], errors: Iterable[InputError] = ()) -> dict[str, Any]:
    return {"claims": [asdict(result) for result in results], "errors": [_error_data(error) for error in errors]}


def _error_data(error: InputError) -> dict[str, Any]:
    file, line, span = (error.span.file, error.span.line, asdict(error.span)) if error.span else (None, None, None)
    return {"file": file, "line": line, "message": error.cause, "help": error.help, "span": span}


def _word(verdict: str) -> str:
    return style(verdict, fg=COLOURS[verdict], bold=True)


# Proofs


def _scope_parts(proof: Result) -> list[str]:
    return [part for part in proof.scope.removeprefix("for ").split("; ") if part]


def _shared_scope(proofs: Sequence[Result]) -> str:
    """The union of the quantifiers. That is true of each proof: a claim holds for all values of what it never reads."""
    names: dict[str, dict[str, None]] = {}
    for proof in sorted(proofs, key=lambda proof: -len(proof.scope)):  # the widest gives the file's own order
        for match in filter(None, map(_QUANTIFIER.fullmatch, _scope_parts(proof))):
            names.setdefault(match[1], {}).update(dict.fromkeys(match[2].split(", ")))
    return "for " + "; ".join(f"{words} {', '.join(each)}" for words, each in names.items()) if names else ""


def _own_scope(proof: Result, given: Sequence[str]) -> str:
    parts = [f"for {part}" for part in _scope_parts(proof) if not _QUANTIFIER.fullmatch(part)]
    conditions = [condition for condition in proof.conditions if condition not in given]
    parts += ["given " + "; ".join(conditions)] if conditions else []
    return "; ".join(parts + ([proof.message] if proof.message != "proved" else []))


def _explanation(result: Result) -> Iterator[str]:
    for link in result.links:
        if link.verdict == "proved":
            yield f"{_link_name(link)}: {'; '.join(link.rules) or 'the two sides have one normal form'}"


def _link_name(link: Link) -> str:
    return f"link {link.number}" if link.number else "the two ends"


# Failures


def _failures(result: Result) -> list[Link]:
    """The links that gave the claim its verdict."""
    return [link for link in result.links if link.verdict == result.verdict != "proved"]


def failure(result: Result, link: Link, source: str) -> list[str]:
    which = f", {_link_name(link)}" if len(result.links) > 1 else ""
    lines = [f"{_word(link.verdict)}: {style(printable(f'{result.name}{which}: {link.message}'), bold=True)}"]
    point = link.counterexample or Counterexample()
    span = point.span or link.span
    lines += excerpt(span, source, COLOURS[link.verdict]) if span else []
    return [*lines, *_notes(span, [*_point(point), *(("help", hint) for hint in link.hints)])]


def _point(point: Counterexample) -> Iterator[tuple[str, str]]:
    for label in ("sizes", "indices", "functions", "values"):
        settings = [f"{name} = {value}" for name, value in getattr(point, label).items()]
        line = ", ".join(settings)
        if settings:
            yield label, line if len(line) <= _WIDEST_NOTE else "\n".join(settings)


def _notes(span: Span | None, notes: Iterable[tuple[str, str]]) -> Iterator[str]:
    margin = " " * (len(str(span.end_line)) + 1 if span else 2)
    for label, note in notes:
        first, *others = printable(note).split("\n")
        yield f"{margin}{style('=', fg='blue')} {style(label, bold=True)}: {first}"
        yield from (f"{margin}{' ' * (len(label) + 4)}{line}" for line in others)
