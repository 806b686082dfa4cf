"""What Jupyter shows for a model, a derivation and a report."""

from __future__ import annotations

from dataclasses import replace

from bpproof.model import statements
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.report import Report
from bpproof.steps.derivation import Derivation
from bpproof.write import formulas, handout, html, legend, verdicts
from bpproof.write.layout import Notation
from bpproof.write.outline import Block, Equations, Outline, Paragraph


def derivation_html(derivation: Derivation) -> str:
    return html.render(replace(handout.outline(derivation), fragment=True))


def report_html(report: Report) -> str:
    body = [*verdicts.file_html("", report.claims, report.model), verdicts.summary_html(report.claims)]
    return html.page("", body, fragment=True)


def model_html(model: Model) -> str:
    """A model that is half built shows what it lacks."""
    try:
        notation = Notation(model)
        body = html.blocks(Outline("", tuple(_statements(model, notation))))
        for claim in model.claims:
            body += [f"<p>Claim <b>{html.words(claim.name)}</b>:</p>", *verdicts.claim_html(notation, claim)]
    except InputError as error:
        body = [verdicts.error_html(error, model.source)]
    return html.page(model.title, body, fragment=True)


def _statements(model: Model, notation: Notation) -> list[Block]:
    given = [s for s in model.statements if isinstance(s, formulas.Given) and s.body is not None]
    numbers: dict[statements.Statement, str] = {s: str(n) for n, s in enumerate(given, 1)}
    assumed = [(formulas.assumption(notation, s), "") for s in model.statements if isinstance(s, statements.Assumption)]
    blocks: list[Block] = [legend.symbol_table(model, notation, model.statements, numbers)]
    blocks += [Equations(tuple((formulas.definition(notation, s), numbers[s]) for s in given))] if given else []
    return blocks + ([Paragraph(("We assume that",)), Equations(tuple(assumed))] if assumed else [])
