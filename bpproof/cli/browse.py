"""The commands that show what ships with bpproof: `list` and `show`."""

from __future__ import annotations

import click
from click.shell_completion import CompletionItem

from bpproof import library


@click.command("list", short_help="List the library of proved derivations.")
def list_entries() -> None:
    """List the library. Each name can stand for a file in `verify` and `derive`."""
    entries = library.entries()
    column = max(map(len, entries))
    for name, path in entries.items():
        click.echo(f"{click.style(name.ljust(column), bold=True)}  {library.title(path)}")


def _entry_names(context: click.Context, argument: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(name) for name in library.entries() if name.startswith(typed)]


@click.command(short_help="Print a library entry.")
@click.argument("name", shell_complete=_entry_names)
def show(name: str) -> None:
    """Print the library entry NAME. To start a file of your own from it, redirect the output."""
    click.echo(library.entry(name).read_text(encoding="utf-8"), nl=False)
