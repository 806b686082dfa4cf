"""`bpproof verify -o`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bpproof.cli.files import CHECKERS, Checked
from bpproof.read.bp import loads
from bpproof.write import formats, html, verdicts


def write_report(files: Sequence[Checked], output: str) -> None:
    """Only verdicts come back from the processes that check, so a model is read again from its text."""
    body = [verdicts.summary_html([r for each in files for r in each.results], sum(bool(each.error) for each in files))]
    for each in files:
        is_model = not each.error and CHECKERS.get(Path(each.file).suffix.lower(), CHECKERS[".bp"]) is CHECKERS[".bp"]
        heading = f"{Path(each.file).name}: {each.title}" if each.title else each.file
        body += verdicts.file_html(
            heading, each.results, loads(each.source, each.file) if is_model else None, each.source
        )
        body += [verdicts.error_html(each.error, each.source)] if each.error else []
    formats.save({Path(output): html.page("Verdicts", body)}, [each.file for each in files])
