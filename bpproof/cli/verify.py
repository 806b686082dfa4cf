"""`bpproof verify`"""

from __future__ import annotations

import json
from contextlib import closing
from dataclasses import replace

import click

from bpproof.cli.progress import passing
from bpproof.cli.status import Status, start_of
from bpproof.model.source import InputError
from bpproof.report import Result

LONGEST_TIMEOUT = 1_000_000


def _seconds(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value <= LONGEST_TIMEOUT:  # unlike click.FloatRange, this refuses `nan`
        raise click.BadParameter(f"give a number of seconds above 0 and at most {LONGEST_TIMEOUT:,}")
    return value


@click.command(short_help="Prove or refute the claims in files, folders and library entries.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts as JSON.")
@click.option("--explain", is_flag=True, help="Show the rules that each proof used.")
@click.option("--no-hints", is_flag=True, help="Do not look for what went wrong in a refuted claim.")
@click.option(
    "--timeout", type=float, callback=_seconds, metavar="SECONDS", help="Time for a claim, after which it is unknown."
)
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Also write the report as a .html file.")
@click.option("--model", type=click.Path(dir_okay=False), help="A .bp file of what a document leaves unsaid.")
@click.option("--show-model", is_flag=True, help="Print the .bp model that was read from a document.")
@click.option("--github", is_flag=True, help="Also print each failure as a GitHub Actions annotation.")
@click.option("--allow-unread", is_flag=True, help="Exit with 0 unless something is refuted or a file is wrong.")
@click.pass_context
def verify(
    context: click.Context,
    paths: tuple[str, ...],
    as_json: bool,
    explain: bool,
    no_hints: bool,
    timeout: float | None,
    output: str | None,
    model: str | None,
    show_model: bool,
    github: bool,
    allow_unread: bool,
) -> None:
    """Prove or refute each claim. A PATH is a .bp file, a folder of them, the name of a library entry, or a
    document: .tex, .md, .qmd, .rst or .ipynb.

    \b
    Exit status:
      0  all is proved
      1  something is refuted
      2  the call or a file is wrong
      3  nothing is refuted, but something is unknown or unread
    """
    from bpproof.cli.files import Checked, Options, gathered
    from bpproof.cli.parallel import check_all
    from bpproof.verdicts import TIMEOUT
    from bpproof.write import documents, report

    if output is not None:
        from bpproof.write.formats import ending_of

        ending_of(output, [".html"])
    files: list[Checked] = []
    results: list[Result] = []
    errors: list[InputError] = []
    options = Options(timeout or TIMEOUT, _progress, not no_hints, model)
    with closing(check_all(gathered(paths), options)) as outcomes:
        for checked in outcomes:
            passing()
            files.append(checked)
            results += checked.results
            if checked.document and not checked.results and not allow_unread:
                help = "an equation with a derivative is a claim; docs/documents.md lists what is read"
                checked = replace(checked, error=InputError("there is nothing to check", start_of(checked.file), help))
            if checked.error:
                errors.append(checked.error)
                click.echo(report.error_text(checked.error, checked.source) + "\n", err=True)
            elif checked.document and not as_json:
                click.echo(documents.document_text(checked.file, checked.document, explain, show_model) + "\n")
            elif not as_json:
                heading = f"{checked.file}: {checked.title}" if checked.title else checked.file
                click.echo(report.file_text(heading, checked.results, checked.source, explain) + "\n")
    read = {each.file: each.document for each in files if each.document}
    if as_json:
        click.echo(json.dumps(report.json_data(results, errors) | documents.json_data(read), indent=2))
    elif results:
        click.echo(documents.count_text(read.values()) + report.summary(results, len(errors)))
    for line in documents.workflow_commands(results, errors) if github else ():
        click.echo(line, err=as_json)
    if output is not None:
        from bpproof.cli.pages import write_report

        write_report(files, output)
    status = Status.FAULTY if errors else _status({result.verdict for result in results})
    context.exit(Status.PROVED if allow_unread and status == Status.UNDECIDED else status)


def _progress(result: Result) -> None:
    """A passing line, so that a slow file is not silent."""
    passing(f"line {result.line}: {result.verdict} ...")


def _status(verdicts: set[str]) -> Status:
    return Status.REFUTED if "refuted" in verdicts else Status.PROVED if verdicts == {"proved"} else Status.UNDECIDED
