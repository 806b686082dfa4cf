"""What Jupyter shows for a model, a derivation and a report."""

from __future__ import annotations

from dataclasses import replace

from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.report import Report
from bpproof.steps.derivation import Derivation
from bpproof.write import handout, html, sheet, verdicts
from bpproof.write.layout import Notation
from bpproof.write.outline import Outline


def derivation_html(derivation: Derivation) -> str:
    return html.render(replace(handout.outline(derivation), fragment=True))


def report_html(report: Report) -> str:
    body = [*verdicts.file_html("", report.claims, report.model), verdicts.summary_html(report.claims)]
    return html.page("", body, fragment=True)


def model_html(model: Model) -> str:
    """A model that is half built shows what it lacks."""
    try:
        notation = Notation(model)
        body = html.blocks(Outline("", tuple(sheet.model_blocks(model, notation))))
        for claim in model.claims:
            body += [f"<p>Claim <b>{html.words(claim.name)}</b>:</p>", *verdicts.claim_html(notation, claim)]
    except InputError as error:
        body = [verdicts.error_html(error, model.source)]
    return html.page(model.title, body, fragment=True)
