"""`bpproof train`"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bpproof.model.model import Model
    from bpproof.training.result import Training


def _pairs(context: click.Context, option: click.Parameter, texts: Iterable[str]) -> dict[str, list[str]]:
    found = {}
    for text in texts:
        name, sign, values = (part.strip() for part in text.partition("="))
        if not (name and sign and values) or name in found:
            raise click.BadParameter(f"write {option.metavar} once for each name, not `{text}`")
        found[name] = [value.strip() for value in values.split(",")]
    return found


def _numbers(texts: list[str], kind: type, option: str) -> list[Any]:
    try:
        return [kind(text) for text in texts]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise click.BadParameter(f"`{','.join(texts)}` is not {what} parted by commas", param_hint=option) from None


@click.command(short_help="Train a model by gradient descent on its proved gradients.")
@click.argument("file", required=False, type=click.Path(readable=False))
@click.option("-d", "--data", type=click.Path(readable=False), help="A CSV or .npz file with a row for each example.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Save the params to this .npz file.")
@click.option("--plot", type=click.Path(dir_okay=False), help="Draw the loss in this .svg file.")
@click.option("--start", type=click.Path(readable=False), help="Start from saved params. [default: random]")
@click.option("--epochs", default=100, show_default=True, help="Passes over the data.")
@click.option("--batch-size", default=32, show_default=True, help="Rows for each step.")
@click.option("--rate", default=0.1, show_default=True, help="The learning rate.")
@click.option("--seed", default=0, show_default=True, help="For the start, the rows held out and their order.")
@click.option("--shuffle/--no-shuffle", default=True, help="Draw a new order for each epoch. [default: shuffle]")
@click.option("--holdout", default=0.0, metavar="SHARE", help="Keep this share of the rows out of training, as 0.2.")
@click.option("--of", metavar="NAME", help="The loss. [default: the final scalar]")
@click.option("--accuracy", metavar="OUTPUT=INPUT", multiple=True, callback=_pairs, help="Score classes, as in P=y.")
@click.option("--set", "values", metavar="NAME=NUMBERS", multiple=True, callback=_pairs, help="A size or a constant.")
@click.option("--columns", metavar="INPUT=NAMES", multiple=True, callback=_pairs, help="The CSV columns of an input.")
@click.option("--ignore", metavar="NAMES", multiple=True, help="Columns or arrays to leave out.")
@click.option("--layers", metavar="WIDTHS", help="With no FILE: the widths, such as 2,4,1.")
@click.option("--activation", metavar="NAME", help="With no FILE: the activation. [default: sigmoid]")
@click.option("--cost", metavar="NAME", help="With no FILE: quadratic or cross-entropy. [default: quadratic]")
def train(
    file: str | None,
    output: str | None,
    plot: str | None,
    accuracy: dict[str, list[str]],
    values: dict[str, list[str]],
    ignore: tuple[str, ...],
    layers: str | None,
    activation: str | None,
    cost: str | None,
    **options: Any,
) -> None:
    """Train the model in FILE, or a fully connected network with --layers, by mini-batch gradient descent.

    \b
    A CSV file names its columns after the inputs, as in x1,x2,y:
      bpproof train --layers 2,4,1 --data xor.csv --rate 2 --epochs 2000
    """
    if (file is None) == (layers is None) or (file is not None and (activation or cost)):
        raise click.UsageError("give either FILE, or --layers and perhaps --activation and --cost")

    import bpproof
    from bpproof.cli.files import located, require_file
    from bpproof.numeric.wanted import read
    from bpproof.training.result import check_output

    if file is None:
        widths = _numbers(str(layers).split(","), int, "--layers")
        model = bpproof.mlp(widths, activation or "sigmoid", cost or "quadratic")
    else:
        require_file(path := located(file))
        model = bpproof.load(path)
    for target, ending in (output, ".npz"), (plot, ".svg"):
        if target is not None:
            check_output(target, ending, filter(None, (model.file, options["data"], options["start"])))
    for prediction in accuracy:
        read(model, prediction)
    given = {name: _value(model, name, texts) for name, texts in values.items()}
    result = bpproof.train(
        model, given=given, ignore=[n.strip() for each in ignore for n in each.split(",")], **options
    )
    click.echo("\n".join(_summary(result)))
    for target, write in (output, result.save), (plot, result.plot):
        if target is not None:
            write(target)
            click.echo(f"wrote {target}")
    if file is None and not accuracy and _are_classes(result.examples.arrays["y"]):
        accuracy = {"a{L}": ["y"]}
    for prediction, (target, *_) in accuracy.items():
        shares = [f"{result.accuracy(prediction, target, rows):.1%} {which}" for which, rows in _parts(result)]
        click.echo(f"accuracy: {', '.join(shares)}")


def _value(model: Model, name: str, texts: list[str]) -> Any:
    network = model.network
    numbers = _numbers(texts, int if name in network.sizes else float, "--set")
    clause = network.clauses.get(name, [None])[0]
    is_list = network.sizes[name].members if name in network.sizes else clause and clause.ranges
    return numbers if is_list or numbers[1:] else numbers[0]


def _are_classes(y: Any) -> bool:
    return bool(((y == 0) | (y == 1)).all() and (y.shape[1] == 1 or (y.sum(1) == 1).all()))


def _parts(result: Training) -> list[tuple[str, Any]]:
    parts = ("in training", result.training_rows), ("held out", result.held_out_rows)
    return [(which, rows) for which, rows in parts if len(rows)]


def _summary(result: Training) -> Iterator[str]:
    from bpproof.training.columns import listing
    from bpproof.write.excerpt import printable

    examples = result.examples
    if examples.arrays:
        yield f"rows: {', '.join(f'{len(rows):,} {which}' for which, rows in _parts(result))}"
    for name, array in examples.arrays.items():
        line = f"  {name}{list(array.shape[1:]) or ''}"
        line += f" from {listing(examples.columns[name], '')}" if name in examples.columns else ""
        yield printable(
            line + (f", as the classes {listing(examples.classes[name], '')}" if name in examples.classes else "")
        )
    yield f"loss: {result.first_loss:.6g} at the start, {result.loss:.6g} after {len(result.losses):,} steps"
    if held_out := result.held_out_losses:
        yield f"loss held out: {held_out[0]:.6g} at the start, {held_out[result.epochs]:.6g} at the end"
