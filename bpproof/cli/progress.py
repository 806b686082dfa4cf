"""Showing that a long run is alive."""

import os
import sys

import click

ERASE_LINE = "\r\x1b[K"


def passing(text: str = "") -> None:
    """A line that the next one replaces. With no text it is erased. Only a terminal gets it."""
    if sys.stderr.isatty() and os.name == "posix":
        click.echo(ERASE_LINE + text, err=True, nl=False, color=True)
