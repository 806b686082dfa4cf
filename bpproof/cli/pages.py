"""`bpproof verify -o`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bpproof.cli.files import Checked
from bpproof.model.model import Model
from bpproof.read.bp import loads
from bpproof.write import formats, html, verdicts


def write_report(files: Sequence[Checked], output: str) -> None:
    """Only verdicts come back from the processes that check, so a model is read again from its text."""
    body = [verdicts.summary_html([r for each in files for r in each.results], sum(bool(each.error) for each in files))]
    for each in files:
        name = Path(each.file).name
        if each.error:
            body += [f"<h2>{html.words(name)}</h2>", verdicts.error_html(each.error, each.source)]
        else:
            body += verdicts.file_html(f"{name}: {each.title}" if each.title else name, each.results, _model(each))
    formats.save({Path(output): html.page("Verdicts", body)}, [each.file for each in files])


def _model(checked: Checked) -> Model:
    """Of a document, what was understood of it, which may be nothing."""
    source = checked.document.model if checked.document else checked.source
    return loads(source, checked.file) if source.strip() else Model()
