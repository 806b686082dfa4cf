"""From a document to its verdicts."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from bpproof.documents import markup
from bpproof.documents.chains import Contents, Side, contents
from bpproof.documents.court import Court
from bpproof.documents.draft import Paper, Supposition
from bpproof.documents.judging import Finding, Hearing, unread
from bpproof.documents.mending import mended
from bpproof.documents.normal import letters_in_names, letters_name_layers
from bpproof.documents.notes import MARKS, Notes, read_notes
from bpproof.documents.outline import Outline, Step, Version, outline
from bpproof.documents.passages import Passage, Source
from bpproof.documents.readings import Readings
from bpproof.documents.symbols import Lexicon
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Node
from bpproof.model.source import InputError, Span
from bpproof.read import syntax
from bpproof.read.bp import claim_about, read_text
from bpproof.report import Document, Link, Passed, Result
from bpproof.verdicts import TIMEOUT
from bpproof.worker import Stopped, limited

_COMMENTS = {".tex": "% bpproof: {}", ".rst": ".. bpproof: {}"}
_LONGEST_NAME = 60
Job = tuple[Hearing, Step]


def check_document(
    file: str,
    text: str | None = None,
    *,
    model: str | None = None,
    timeout: float | None = TIMEOUT,
    hints: bool = True,
    progress: Callable[[Result], None] | None = None,
) -> Document:
    """Judge each link in a LaTeX, Markdown, reStructuredText or notebook file. `model` names a `.bp` file of notes."""
    passages = list(markup.passages(file, read_text(file) if text is None else text))
    paper = _paper(contents(passages), model, timeout)
    marks = _marks(paper.contents)
    hearings = [Hearing(paper, version) for version in paper.outline.versions]
    comment = _COMMENTS.get(os.path.splitext(file)[1].lower(), "<!-- bpproof: {} -->")
    roles, faults, assumptions, models = dict(paper.outline.roles), dict[Side, str](), list[str](), list[str]()
    for hearing in (each for each in hearings if each.version.steps or each is hearings[-1]):
        try:
            court = hearing.court(Supposition())
        except Unread:
            continue
        faults |= {each.side: reason for each, reason in court.world.faults.items() if each.side}
        assumptions += _assumptions(court)
        models.append(court.written.shown())
    roles |= {side: "is skipped" for side, mark in marks.items() if mark == "skip"}
    jobs = [(hearing, step) for hearing in hearings for step in hearing.version.steps if step.right not in roles]

    def report(step: Step, found: Finding) -> None:
        if progress:
            progress(_result(step.left, step.right, found, comment))

    findings = _findings(jobs, timeout, report)
    refuted = [
        job for job in jobs if hints and findings[job[1]].link.verdict == "refuted" and job[1].right not in marks
    ]
    for (_, step), outcome in zip(refuted, limited(partial(_with_mend, findings), refuted, timeout), strict=True):
        findings[step] = outcome if isinstance(outcome, Finding) else findings[step]
    results = [(step.right.passage, _result(step.left, step.right, findings[step], comment)) for _, step in jobs]
    results = _with_marks(results, [step for _, step in jobs], marks)
    passed = []
    for chain in paper.contents.chains:
        for left, right in zip(chain.sides, chain.sides[1:], strict=False):
            if right in faults and right not in marks:
                results.append((right.passage, _result(left, right, unread(faults[right]), comment)))
            elif right in roles:
                source = right.passage.source
                passed.append(Passed(source.file, _line(right), source.cell, _written(left, right), roles[right]))
    results += [
        (passage, _at(passage.source, passage.span, passage.text, Link(None, "unread", reason, passage.span)))
        for passage, reason in paper.contents.faults
    ]
    order = {passage: number for number, passage in enumerate(passages)}
    claims = [result for _, result in sorted(results, key=lambda pair: (order[pair[0]], pair[1].line or 0))]
    claims += _own_claims(paper.notes, hearings[-1], timeout)
    sources = {passage.source.title: passage.source.text for passage in passages}
    return Document(tuple(claims), tuple(passed), tuple(dict.fromkeys(assumptions)), "\n".join(models), sources)


def _findings(jobs: list[Job], timeout: float | None, report: Callable[[Step, Finding], None]) -> dict[Step, Finding]:
    findings = {}
    for (_, step), outcome in zip(jobs, limited(_finding, jobs, timeout), strict=True):
        findings[step] = Finding(Link(None, "unknown", outcome.reason)) if isinstance(outcome, Stopped) else outcome
        report(step, findings[step])
    return findings


def _finding(job: Job) -> Finding:
    try:
        found = job[0].finding(job[1])
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a fault of ours must not cost the other links their verdicts
        if os.environ.get("BPPROOF_DEBUG"):
            traceback.print_exc()
        return unread(f"internal error: {error!r}; please report this formula")
    return replace(found, supposed=replace(found.supposed, rival=None))  # it leaves its process as plain data


def _with_mend(findings: dict[Step, Finding], job: Job) -> Finding | None:
    """Sought once all verdicts are in, under a time limit of its own, so that it cannot cost a verdict."""
    hearing, step = job
    try:
        return mended(hearing.court(findings[step].supposed), step, findings[step])
    except Exception:
        if os.environ.get("BPPROOF_DEBUG"):
            traceback.print_exc()
        return None


def _paper(found: Contents, model: str | None, timeout: float | None) -> Paper:
    statements = list(syntax.statements(read_text(model), model)) if model else []
    for note, _ in found.notes:
        if note.text not in MARKS:
            statements += [
                replace(each, line=each.line + note.span.line - 1)
                for each in syntax.statements(note.text, note.source.title)
            ]
    declared = read_notes([each for each in statements if each.keyword in ("index", "input", "param")], ())
    shaped = {shape.symbol.text for shape in (*declared.shapes, *found.shapes)}
    lexicon = Lexicon(
        [[side.tree or Node("unread") for side in chain.sides] for chain in found.chains], declared.labels, shaped
    )
    for side in (side for chain in found.chains for side in chain.sides if side.tree):
        try:
            side.tree = side.tree and lexicon.resolved(side.tree)
        except Unread as error:
            side.tree, side.fault = None, error.reason

    if letters_name_layers([[side.tree for side in chain.sides[:2] if side.tree] for chain in found.chains]):
        for side in (side for chain in found.chains for side in chain.sides):
            side.tree = side.tree and letters_in_names(side.tree)

    def resolved(tree: Node, size_of: Node | None = None) -> Node:
        try:
            return lexicon.size(tree, size_of) if size_of else lexicon.resolved(tree)
        except Unread:
            return Node("unread")

    for chain in found.chains:
        chain.tests, chain.nearby_tests = ([*map(resolved, tests)] for tests in (chain.tests, chain.nearby_tests))
    names = {node.text for chain in found.chains for side in chain.sides if side.tree for node in side.tree.all("name")}
    notes = read_notes(statements, names)
    shapes = [replace(shape, symbol=resolved(shape.symbol)) for shape in found.shapes]
    shapes = [replace(shape, sizes=tuple(resolved(size, shape.symbol) for size in shape.sizes)) for shape in shapes]
    arguments = [(resolved(a), resolved(b)) for a, b in found.arguments]
    draft = Paper(found, Outline(), notes, [*notes.shapes, *shapes], arguments, names)

    def restates(job: tuple[Version, Step]) -> bool:
        version, step = job
        if step.left.tree is None or step.right.tree is None:
            return False
        try:
            court = Court(
                draft, replace(version, steps=[step], chains=[*version.chains[-20:], step.chain]), Supposition()
            )
            setting = court.world.setting
            if {node.text for node in step.right.tree.all("name")} & setting.reads.keys() - setting.cone(
                step.left.tree.text
            ):
                return False  # the same value by another route has other derivatives
            readings = Readings(court.written, step.chain, [step.left.tree, step.right.tree])
            return any(court.verdict(each.text).verdict == "proved" for each in islice(readings, 1) if not each.picks)
        except (Unread, InputError):
            return False

    def follows(version: Version, step: Step) -> bool:
        return list(limited(restates, [(version, step)], timeout)) == [True]

    planned = outline(found.chains, {each.head.text for each in notes.definitions}, follows)
    for head, value in notes.values.items():
        planned.printed[head].insert(0, (-1, value))
    return replace(draft, outline=planned)


def _assumptions(court: Court) -> Iterator[str]:
    setting = court.world.setting
    free = [line.split(" ", 1)[1] for line, _ in court.written.lines if line.startswith(("input", "param"))]
    if free:
        yield "inputs: " + ", ".join(each.partition(" for ")[0] for each in free)
    if functions := [text for text in setting.abstract if not text.endswith("_of")]:
        yield "any smooth function: " + ", ".join(functions)
    if setting.rows is not None and setting.tensors:
        yield f"vectors are {'rows' if setting.rows else 'columns'}"
    yield from court.world.assumed


def _line(right: Side) -> int:
    return right.passage.source.line(right.sign.start if right.sign else right.passage.start)


def _written(left: Side, right: Side) -> str:
    return f"{left.written} {'≈' if right.sign and right.sign.text == '≈' else '='} {right.written}"


def _at(source: Source, span: Span, text: str, link: Link) -> Result:
    name = " ".join(text.split())
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    return Result(source.file, span.line, name, link.verdict, None, link.message, links=(link,), cell=source.cell)


def _result(left: Side, right: Side, finding: Finding, comment: str) -> Result:
    source, link, reading = right.passage.source, finding.link, finding.reading
    start = left.extent[0] if left.passage is right.passage else right.extent[0]
    hints = (*link.hints, *([f"add {comment.format(finding.paste)}"] if finding.paste else []))
    point = link.counterexample and replace(link.counterexample, span=None)
    link = replace(
        link, number=1, span=source.span(start, max(start, right.extent[1])), hints=hints, counterexample=point
    )
    if reading and link.verdict == "proved" and reading.notes:
        link = replace(link, message="reading " + "; ".join(reading.notes))
    result = _at(source, link.span or right.passage.span, _written(left, right), link)
    return replace(
        result,
        line=_line(right),
        step=1 if link.verdict == "refuted" else None,
        reading=reading.text if reading else "",
        conditions=link.conditions,
    )


def _marks(found: Contents) -> dict[Side, str]:
    """A mark is for the links on its own line, or else for the whole of the next formula."""
    marks: dict[Side, str] = {}
    for note, position in found.notes:
        if note.text in MARKS:
            near = [side for chain in found.chains[max(0, position - 40) : position + 40] for side in chain.sides[1:]]
            near = [side for side in near if side.passage.source is note.source]
            line = note.span.line
            same = [side for side in near if line in (_line(side), side.passage.source.line(side.extent[1]))]
            following = next((side.passage for side in near if side.passage.end > note.start), None)
            marks |= dict.fromkeys(same or [side for side in near if side.passage is following], note.text)
    return marks


def _with_marks(
    results: list[tuple[Passage, Result]], steps: list[Step], marks: dict[Side, str]
) -> list[tuple[Passage, Result]]:
    """What is marked as wrong on purpose must have a link that is refuted."""
    wrong = [marks.get(step.right) == "wrong" for step in steps]
    false = {
        passage
        for (passage, result), marked in zip(results, wrong, strict=True)
        if marked and result.verdict != "proved"
    }

    def turned(passage: Passage, result: Result) -> Result:
        if result.verdict == "refuted":
            link = replace(result.links[0], verdict="proved", message="false, as its mark says")
        elif passage not in false:
            link = replace(result.links[0], verdict="refuted", message="it is marked as wrong, but it is true")
        else:
            return result
        return replace(result, verdict=link.verdict, message=link.message, step=None, links=(link,))

    return [
        (passage, turned(passage, result) if marked else result)
        for (passage, result), marked in zip(results, wrong, strict=True)
    ]


def _own_claims(notes: Notes, hearing: Hearing, timeout: float | None) -> list[Result]:
    """Claims in notes are about the document's last model."""

    def work(statement: syntax.Text) -> Link:
        try:
            court = hearing.court(Supposition())
            result = court.judge.claim(court.model.checked(claim_about(court.model, statement.text)))
        except (Unread, InputError) as error:
            return Link(None, "unread", getattr(error, "cause", str(error)))
        return Link(None, result.verdict, result.message)

    outcomes = zip(notes.claims, limited(work, notes.claims, timeout), strict=True)
    links = [
        (each, Link(None, "unknown", link.reason) if isinstance(link, Stopped) else link) for each, link in outcomes
    ]
    return [_at(Source(each.file, ""), each.span, each.label, replace(link, span=each.span)) for each, link in links]
