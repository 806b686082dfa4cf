"""`bpproof verify`"""

from __future__ import annotations

import json
import os
import sys
from contextlib import closing

import click

from bpproof.cli.status import Status
from bpproof.model.source import InputError
from bpproof.report import Result

LONGEST_TIMEOUT = 1_000_000
ERASE_LINE = "\r\x1b[K"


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
@click.pass_context
def verify(
    context: click.Context,
    paths: tuple[str, ...],
    as_json: bool,
    explain: bool,
    no_hints: bool,
    timeout: float | None,
    output: str | None,
) -> None:
    """Prove or refute each claim. A PATH is a .bp file, a folder of them, or the name of a library entry.

    \b
    Exit status:
      0  all is proved
      1  something is refuted
      2  the call or a file is wrong
      3  nothing is refuted, but something is unknown
    """
    from bpproof.cli.files import Checked, Options, gathered
    from bpproof.cli.parallel import check_all
    from bpproof.verdicts import TIMEOUT
    from bpproof.write import report

    if output is not None:
        from bpproof.write.formats import ending_of

        ending_of(output, [".html"])
    files: list[Checked] = []
    results: list[Result] = []
    errors: list[InputError] = []
    watched = sys.stderr.isatty() and os.name == "posix"
    options = Options(timeout or TIMEOUT, _progress if watched else None, not no_hints)
    with closing(check_all(gathered(paths), options)) as outcomes:
        for checked in outcomes:
            click.echo(ERASE_LINE if watched else "", err=True, nl=False, color=True)
            files.append(checked)
            results += checked.results
            if checked.error:
                errors.append(checked.error)
                click.echo(report.error_text(checked.error, checked.source) + "\n", err=True)
            elif not as_json:
                heading = f"{checked.file}: {checked.title}" if checked.title else checked.file
                click.echo(report.file_text(heading, checked.results, checked.source, explain) + "\n")
    if as_json:
        click.echo(json.dumps(report.json_data(results, errors), indent=2))
    elif results:
        click.echo(report.summary(results, len(errors)))
    if output is not None:
        from bpproof.cli.pages import write_report

        write_report(files, output)
    context.exit(Status.FAULTY if errors else _status({result.verdict for result in results}))


def _progress(result: Result) -> None:
    """A passing line, so that a slow file is not silent."""
    click.echo(f"{ERASE_LINE}line {result.line}: {result.verdict} ...", err=True, nl=False, color=True)


def _status(verdicts: set[str]) -> Status:
    return Status.REFUTED if "refuted" in verdicts else Status.PROVED if verdicts == {"proved"} else Status.UNDECIDED
