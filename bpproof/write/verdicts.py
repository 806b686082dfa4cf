"""Verdicts beside typeset claims, as HTML."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from click import unstyle

from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.model.statements import Claim
from bpproof.read.bp import claim_about
from bpproof.report import Link, Result
from bpproof.write import boxes, formulas, html, report
from bpproof.write.html import cell, inline, words
from bpproof.write.layout import Notation


def file_html(heading: str, results: Sequence[Result], model: Model | None) -> Iterator[str]:
    """A link of a document is shown as it was read, under the author's own LaTeX."""
    notation, claims = Notation(model), {claim.name: claim for claim in model.claims} if model else {}
    yield from [f"<h2>{words(heading)}</h2>"] if heading else []
    for result in results:
        claim = _as_read(model, result.reading) if model and result.reading else claims.get(result.name)
        place = [f"{word} {number}" for word, number in (("cell", result.cell), ("line", result.line)) if number]
        name = f"<b>{words(result.name)}</b>" if result.name in claims else f"<code>{words(result.name)}</code>"
        yield f'<div class="claim {result.verdict}">'
        yield f'<p><span class="verdict">{result.verdict}</span> {name}'
        yield f'<span class="note">{", ".join(place)}</span></p>'
        yield from [*(claim_html(notation, claim, result.links) if claim else ()), *_findings(result), "</div>"]


def _as_read(model: Model, reading: str) -> Claim | None:
    """None if the reading needs names of its own, which the model lacks."""
    try:
        return model.checked(claim_about(model, f"claim link: {reading}")).claim
    except InputError:
        return None


def error_html(error: InputError, source: str = "") -> str:
    return f'<div class="claim error">{_quoted(report.error_text(error, source))}</div>'


def summary_html(results: Sequence[Result], faulty: int = 0) -> str:
    return f"<p><b>{words(unstyle(report.summary(results, faulty)))}</b></p>"


def claim_html(notation: Notation, claim: Claim, links: Sequence[Link] = ()) -> Iterator[str]:
    """In a chain that is not proved, each link has its own verdict."""
    sides = [*claim.sides, *([] if claim.rounded is None else [claim.rounded])]
    set_ = formulas.setter(notation, [*sides, *claim.conditions], claim.loops)
    verdicts = {link.number: link.verdict for link in links if any(each.verdict != "proved" for each in links)}
    start, width = html.chain_start(set_(sides[0]))
    yield from ['<div class="display">', *start]
    for number, side in enumerate(sides[1:], 1):
        sign = boxes.ABOUT if number == len(claim.sides) else boxes.EQUALS
        verdict = verdicts.get(number, "")
        yield from html.side(sign, set_(side), html.WIDTH - 10 - width, verdict)
        yield from [cell(f"tag verdict {verdict}", verdict)] if verdict and len(sides) > 2 else []
    ranges = formulas.ranges(set_, claim.loops)
    limits = [*([f"for {inline(ranges)}"] if ranges else []), *(f"if {inline(set_(c))}" for c in claim.conditions)]
    yield from [cell("ranges" if len(sides) == 2 else "more", ", ".join(limits))] if limits else []
    yield "</div>"


def _findings(result: Result) -> Iterator[str]:
    if result.verdict == "proved":
        said = [result.scope, "given " + "; ".join(result.conditions) if result.conditions else ""]
        said += [result.message] if result.message != "proved" else []
        yield f'<p class="note">{words("; ".join(filter(None, said)))}</p>'
        return
    failures = [link for link in result.links if link.verdict == result.verdict]
    yield from [] if failures else [f"<p>{_prose(result.message)}</p>"]
    for link in failures:
        which = "" if len(result.links) == 1 else f"Link {link.number}: " if link.number else "The two ends: "
        yield f"<p>{which}{_prose(link.message)}</p>"
        for label in ("sizes", "indices", "functions", "values") if link.counterexample else ():
            settings = [f"{name} = {value}" for name, value in getattr(link.counterexample, label).items()]
            yield from [f"<p>{label}: <code>{words(', '.join(settings))}</code></p>"] if settings else []
        yield from (f"<p><b>help:</b> {_prose(hint)}</p>" for hint in link.hints)


def _prose(message: str) -> str:
    """Messages quote code in backticks."""
    return re.sub("`([^`]*)`", r"<code>\1</code>", words(message)).replace("\n", "<br>")


def _quoted(text: str) -> str:
    return f"<pre>{words(unstyle(text))}</pre>"
