"""`bpproof derive`"""

from __future__ import annotations

import os

import click

from bpproof.model.source import InputError

NIELSEN = "Nielsen's Neural Networks and Deep Learning numbers BP3 and BP4 the other way round."


@click.command(short_help="Find and prove the gradients of a model, step by step.")
@click.argument("file", required=False, type=click.Path(readable=False))
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Write a .tex, .pdf, .md or .bp file.")
@click.option("--of", metavar="NAME", help="What to differentiate. [default: the final scalar]")
@click.option(
    "--wrt", metavar="NAMES", multiple=True, help="Differentiate in these, such as W,b. [default: the params]"
)
@click.option("--activation", metavar="NAME", help="With no FILE: the activation, such as sigmoid. [default: any]")
@click.option("--cost", metavar="NAME", help="With no FILE: the cost, such as quadratic. [default: any]")
def derive(
    file: str | None, output: str | None, of: str | None, wrt: tuple[str, ...], activation: str | None, cost: str | None
) -> None:
    """Derive the gradients of the model in FILE, a .bp file or the name of a library entry. Every step is proved.

    With no FILE, derive the four equations of backpropagation for a fully connected network of any depth and width.
    """
    if file is not None and (activation or cost):
        raise click.UsageError("--activation and --cost are for the built-in network; FILE defines its own")

    import bpproof
    from bpproof.cli.files import located, require_file
    from bpproof.write import formats

    if file is None:
        model = bpproof.mlp(activation=activation, cost=cost)
    else:
        require_file(path := located(file))
        if output and os.path.exists(output) and os.path.samefile(path, output):
            raise InputError(f"writing `{output}` would destroy the model in it", help="give -o another name")
        model = bpproof.load(path)
    names = [name for each in wrt for name in each.replace(",", " ").split()]
    derivation = bpproof.derive(model, of=of, wrt=names or None)
    numbering, note = ("BP", NIELSEN) if file is None and not (of or names) else ("", "")
    if output is None:
        click.echo(formats.terminal(derivation, numbering=numbering, note=note))
    else:
        formats.write(derivation, output, numbering=numbering, note=note)
        click.echo(f"wrote {output}")
