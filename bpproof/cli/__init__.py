"""The command line. To add a command, write it in a module here and list it in `main`.

Commands import SymPy only once they run, so that `--help` is quick.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from typing import Any

import click

from bpproof import __version__
from bpproof.cli import browse, derive, train, verify
from bpproof.cli.status import Status, as_input_error
from bpproof.model.source import InputError


class _Commands(click.Group):
    """Ends every failure with a message and a status. click's own status for these is 1, which means `refuted`."""

    def invoke(self, context: click.Context) -> Any:
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        context.color = False if os.environ.get("NO_COLOR") else None
        try:
            return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            context.exit(Status.INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
            context.exit(Status.CLOSED_PIPE)
        except Exception as error:
            _show(as_input_error(error))
            context.exit(Status.FAULTY)


def _show(error: InputError) -> None:
    from bpproof.write.report import error_text

    source = ""
    if error.span and os.path.isfile(error.span.file):
        from bpproof.read.bp import read_text

        with suppress(InputError):
            source = read_text(error.span.file)
    click.echo(error_text(error, source), err=True)


@click.group(
    cls=_Commands,
    commands=[verify.verify, derive.derive, train.train, derive.draw, derive.example, browse.list_entries, browse.show],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="bpproof", message="%(prog)s %(version)s")
def main() -> None:
    """Derive, prove, typeset and run the mathematics of backpropagation.

    Start with `bpproof derive`, which finds and proves the four equations for every depth and width.
    """
    # Imports and interned terms live until the end, so searching them for garbage, even at exit, only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
