"""The commands that write documents from a model: `derive`, `draw` and `example`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from bpproof.cli.progress import passing
from bpproof.model.source import InputError

if TYPE_CHECKING:
    from bpproof.model.model import Model
    from bpproof.steps.derivation import Derivation
    from bpproof.write.outline import Figure, Outline

NIELSEN = "Nielsen's Neural Networks and Deep Learning numbers BP3 and BP4 the other way round."
PICTURES = ("network", "paths", "graph")
CLASSIC_PLACES, PLACES = 9, 4

_file = click.argument("file", required=False, type=click.Path(readable=False))
_of = click.option("--of", metavar="NAME", help="What to differentiate. [default: the final scalar]")
_fragment = click.option("--fragment", is_flag=True, help=r"Write .tex for \input, or .html to paste into a page.")
_weight = click.option("--weight", metavar="ENTRY", help="The weight whose paths are drawn, such as 'W{1}[2,1]'.")


def _model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        _file,
        _of,
        click.option(
            "--wrt", metavar="NAMES", multiple=True, help="Differentiate in these, such as W,b. [default: the params]"
        ),
        click.option(
            "--activation", metavar="NAME", help="With no FILE: the activation, such as sigmoid. [default: any]"
        ),
        click.option("--cost", metavar="NAME", help="With no FILE: the cost, such as quadratic. [default: any]"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _loaded(file: str) -> Model:
    import bpproof
    from bpproof.cli.files import located, require_file

    require_file(path := located(file))
    return bpproof.load(path)


def _model(file: str | None, activation: str | None, cost: str | None) -> Model:
    if file is not None and (activation or cost):
        raise click.UsageError("--activation and --cost are for the built-in network; FILE defines its own")

    import bpproof

    return bpproof.mlp(activation=activation, cost=cost) if file is None else _loaded(file)


def _derived(model: Model, of: str | None, wrt: tuple[str, ...]) -> Derivation:
    import bpproof

    names = [name for each in wrt for name in each.replace(",", " ").split()]
    try:
        return bpproof.derive(
            model, of, names or None, progress=lambda n, total: passing(f"equation {n} of {total} ...")
        )
    finally:
        passing()


def _identities(model: Model) -> Outline | None:
    """For a file of proved claims with no scalar to differentiate, such as a table of derivatives."""
    import bpproof
    from bpproof.steps.derive import final_scalar
    from bpproof.write.sheet import identities

    try:
        final_scalar(model.network)
    except InputError:
        if model.claims and (report := bpproof.verify(model, hints=False)).ok:
            return identities(model, report)
    return None


def _figures(derivation: Derivation, weight: str | None) -> Iterator[Figure]:
    from bpproof.write.pictures.figures import figure, for_a_page

    for picture in PICTURES:
        try:
            yield for_a_page(figure(derivation, picture, weight))
        except InputError as error:
            if weight and picture == "paths":
                raise
            click.echo(f"the picture `{picture}` is left out: {error.cause}", err=True)


def _hand_out(page: Outline, output: str | None, source: str, fragment: bool) -> None:
    from bpproof.write import formats, terminal

    if output is not None:
        formats.write_page(page, output, source, fragment)
    click.echo(terminal.render(page) if output is None else f"wrote {output}")


@click.command(short_help="Find and prove the gradients of a model, step by step.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Write .tex, .pdf, .md, .html, .bp or .py.")
@_model_options
@click.option(
    "--detail",
    type=click.Choice(["results", "brief", "full"]),
    default="full",
    help="Results only, two steps for each, or every step. [default: full]",
)
@click.option("--pictures", is_flag=True, help="Add the pictures that `draw` makes.")
@_weight
@_fragment
def derive(
    output: str | None,
    detail: str,
    pictures: bool,
    weight: str | None,
    fragment: bool,
    of: str | None,
    wrt: tuple[str, ...],
    **source: Any,
) -> None:
    """Derive the gradients of the model in FILE, a .bp file or the name of a library entry. Every step is proved.

    With no FILE, derive the four equations of backpropagation for a fully connected network of any depth and width.
    """
    if output is None and (pictures or weight or fragment):
        raise click.UsageError("--pictures, --weight and --fragment need a file to write: add -o")

    from bpproof.write import formats, handout

    ending = output and formats.ending_of(output, formats.PAGES if pictures or weight else formats.FORMATS, fragment)
    model = _model(**source)
    if not (of or wrt or pictures or weight or ending in formats.PROGRAMS) and (sheet := _identities(model)):
        click.echo("the model defines no scalar, so these are its claims; --of differentiates a tensor", err=True)
        return _hand_out(sheet, output, model.file, fragment)
    derivation = _derived(model, of, wrt)
    if output and ending in formats.PROGRAMS:
        formats.write(derivation, output)
        return click.echo(f"wrote {output}")
    numbering, note = ("", "") if source["file"] or of or wrt else ("BP", NIELSEN)
    figures = list(_figures(derivation, weight)) if pictures or weight else []
    return _hand_out(handout.outline(derivation, numbering, note, detail, figures), output, model.file, fragment)


@click.command(short_help="Draw a model's network, the paths from one weight, or its computation graph.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),
    required=True,
    help="Write a .svg, .tex, .pdf, .md or .html file.",
)
@click.option("--picture", type=click.Choice(PICTURES), help="[default: network, or with --weight, paths]")
@_weight
@_model_options
@_fragment
def draw(
    output: str,
    picture: str | None,
    weight: str | None,
    fragment: bool,
    of: str | None,
    wrt: tuple[str, ...],
    **source: Any,
) -> None:
    """Draw the model in FILE, or with no FILE a fully connected network. Open or large sizes are drawn small."""
    if weight and picture not in (None, "paths"):
        raise click.UsageError("--weight is for the picture `paths`")

    from bpproof.write import formats
    from bpproof.write.pictures.figures import figure

    derivation = _derived(_model(**source), of, wrt)
    drawn = figure(derivation, picture or ("paths" if weight else "network"), weight)
    formats.write_picture(drawn, output, derivation.model.file, fragment)
    click.echo(f"wrote {output}")


@click.command(short_help="Work through the classic 2-2-2 network, or your own, by hand.")
@_file
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Write a .tex, .pdf, .md or .html handout.")
@click.option("--exercise", is_flag=True, help="Leave the numbers and the results blank.")
@click.option("--rate", metavar="NUMBER", help="The learning rate. [default: the model's input eta, or 0.5]")
@click.option("--places", type=int, help=f"Decimal places. [default: {PLACES}, or with no FILE {CLASSIC_PLACES}]")
@_of
@_fragment
def example(file: str | None, output: str | None, places: int | None, fragment: bool, **options: Any) -> None:
    """Work through one step of training the small network in FILE: each formula, the numbers, and the result.

    With no FILE it is the classic 2-2-2 network, and with no option either, the slips of its usual write-up are shown.
    """
    if fragment and output is None:
        raise click.UsageError("--fragment needs a file to write: add -o")
    if (file, output, places) == (None, None, None) and not any(options.values()):
        from bpproof.example import walkthrough

        click.echo(walkthrough().rstrip("\n"))
        return

    from bpproof import library
    from bpproof.example.worked import worked_example

    model = _loaded(str(library.entry("worked_example")) if file is None else file)
    usual = CLASSIC_PLACES if file is None else PLACES
    page = worked_example(model, places=usual if places is None else places, **options)
    _hand_out(page, output, model.file, fragment)
