"""`train`: from a model and data to trained params."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import click
import numpy
import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.model.statements import Claim
from bpproof.model.text import text
from bpproof.numeric.arguments import defaults, layout_of
from bpproof.numeric.lambdify import Gradients
from bpproof.numeric.rows import Rows
from bpproof.numeric.sizes import OpenSizeError, given_clauses, labels_in, params_of
from bpproof.numeric.wanted import Wanted, read
from bpproof.steps.derive import final_scalar
from bpproof.training.archives import Saved, unpacked
from bpproof.training.columns import listing
from bpproof.training.descent import WORTH_WRITING_OUT, Descent, batches
from bpproof.training.examples import Data, Examples, read_examples
from bpproof.training.result import Training
from bpproof.training.start import chosen_start, drawn

MOST_STEPS = 10**8
"""The loss of each is kept."""
MOST_HELD_OUT_LOSSES = 200


def train(
    model: Model,
    data: Data | None = None,
    *,
    of: Wanted | None = None,
    epochs: int = 100,
    batch_size: int = 32,
    rate: float = 0.1,
    seed: int = 0,
    shuffle: bool = True,
    holdout: float = 0.0,
    start: Data | None = None,
    given: Mapping[str, Any] | None = None,
    columns: Mapping[str, str | Iterable[str]] | None = None,
    ignore: str | Iterable[str] = (),
) -> Training:
    """Mini-batch gradient descent on `of`, by default the model's final scalar.

    `data` is a CSV file, a `.npz` file, or arrays by the names of the inputs, with a row for each example. `given` has
    sizes, constant inputs, functions, and params that are to stay as they are. `start` is params, or a file of them.
    The share `holdout` of the rows is not trained on. Raises InputError, also if the loss diverges.
    """
    if not isinstance(model, Model):
        raise InputError(f"{model!r} is not a model", help="read a file with `bpproof.load`")
    _check_numbers(epochs, batch_size, seed, rate, holdout)
    network, given = model.network, dict(given or {})
    loss = final_scalar(network) if of is None else read(model, of)
    params, inputs = _unknowns(model, loss, given)
    sources = [model.file, *(os.fspath(x) for x in (data, start) if isinstance(x, (str, os.PathLike)))]
    saved = Saved(dict(start or {}), {}, {}) if start is None or isinstance(start, Mapping) else unpacked(start)
    if start is None:
        first = {name: value for name, value in defaults(network).items() if name in params}
    else:
        first = chosen_start(network, saved.params, params)
    # A stream for each use, so that the rows held out and their order do not depend on the model or the start.
    for_start, for_split, for_order = (numpy.random.default_rng([seed, use]) for use in range(3))
    try:
        ignored = [ignore] if isinstance(ignore, str) else list(ignore)
        examples = _examples(network, data, inputs, given | first, columns or {}, ignored)
        examples.match(saved)
        layout = layout_of(network, given | examples.sample() | first)
        first = {name: first[name] if name in first else drawn(network, name, layout, for_start) for name in params}
    except OpenSizeError as error:
        cause = error.cause.replace("no array shows", "the data does not settle")
        raise InputError(
            cause, help="give sizes as in `--set h=16` or `--set n=2,4,1`; in Python, by `given`"
        ) from None
    rows, held_out = _split(len(examples), holdout, for_split)
    over_rows = Rows(tuple(examples.arrays), summed=True) if examples.one_by_one else None
    descent = Descent(
        Gradients(model, loss, [*map(nodes.Named, params)], over_rows), examples, given, first, float(rate)
    )
    with numpy.errstate(all="ignore"):  # what overflows is reported as divergence
        before = descent.checked_loss(rows, batch_size)
        held_out_losses = _descend(descent, rows, held_out, batch_size, epochs, for_order if shuffle else None)
        after = descent.checked_loss(rows, batch_size)
    losses = numpy.array(descent.losses)
    return Training(
        model, examples, given, sources, first, descent.params, epochs, losses, before, after, rows, held_out,
        held_out_losses,
    )  # fmt: skip


def _check_numbers(epochs: int, batch_size: int, seed: int, rate: float, holdout: float) -> None:
    for name, value, least in ("number of epochs", epochs, 0), ("batch size", batch_size, 1), ("seed", seed, 0):
        if not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"the {name} must be a whole number from {least} up, not {value!r}")
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise InputError(f"the rate must be a number above 0, not {rate!r}")
    if not (isinstance(holdout, Real) and 0 <= float(holdout) < 1):
        raise InputError(f"the share held out must be at least 0 and below 1, not {holdout!r}", help="0.2 is a fifth")


def _unknowns(model: Model, loss: sp.Expr, given: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """The params and the inputs that the loss reads and that are not given, in the model's order."""
    network, checked = model.network, model.checked(Claim(name="", sides=(loss, loss)))
    if checked.ranges or checked.sides[0].shape:
        raise InputError(f"the loss `{text(loss)}` is not a scalar")
    known = [
        *network.sizes,
        *network.labels,
        *network.functions,
        *(n for n in network.clauses if given_clauses(network, n)),
    ]
    for name in (name for name in given if name not in known):
        raise InputError(f"`{name}` cannot be given a value", help=f"choose from {listing(known)}")
    term = checked.link(0, 1).left
    used = {*network.cone([term]), *labels_in(network.formulas([term]))} - {*given}
    params = [name for name in params_of(network) if name in used]
    if not params:
        raise InputError(f"`{text(loss)}` depends on no param to train", help="declare the weights with `param`")
    return params, [name for name in known if name in used and name not in params]


def _examples(
    network: Network,
    data: Data | None,
    inputs: Sequence[str],
    values: Mapping[str, Any],
    columns: Mapping[str, Any],
    ignored: Sequence[str],
) -> Examples:
    valued = defaults(network)
    needed, optional = ([name for name in inputs if (name in valued) == has] for has in (False, True))
    if data is None and needed:
        raise InputError(f"there is no data for {listing(needed)}", help="give a CSV or .npz file by `--data`")
    if data is None:
        return Examples(network)
    if not isinstance(data, (str, os.PathLike, Mapping)):
        raise InputError("the data must be a path, or arrays by name", help='write `{"x": ..., "y": ...}`')
    return read_examples(network, data, needed, optional, layout_of(network, values), columns, ignored)


def _split(count: int, holdout: float, rng: numpy.random.Generator) -> tuple[Any, Any]:
    held = round(count * holdout)
    if holdout and not 0 < held < count:
        raise InputError(f"holding out {holdout:g} of {count} row(s) leaves none on one side")
    order = rng.permutation(count)
    return numpy.sort(order[held:]), numpy.sort(order[:held])


def _descend(
    descent: Descent, rows: Any, held_out: Any, size: int, epochs: int, rng: numpy.random.Generator | None
) -> dict[int, float]:
    """Take all the steps. Returns the loss on the rows held out, by the number of epochs done."""
    total = epochs * math.ceil(len(rows) / size)
    if total > MOST_STEPS:
        raise InputError(f"{total:,} steps are more than the {MOST_STEPS:,} allowed", help="train for fewer epochs")
    if total >= WORTH_WRITING_OUT:
        descent.write_out(rows[:size])
    stops = numpy.linspace(0, epochs, MOST_HELD_OUT_LOSSES + 1 if len(held_out) else 2).round().astype(int).tolist()
    losses = {}
    with click.progressbar(
        range(total), label="training", file=sys.stderr, hidden=not sys.stderr.isatty(),
        update_min_steps=max(total // 1000, 1),
        item_show_func=lambda _: f"loss {descent.losses[-1]:.4g}" if descent.losses else None,
    ) as bar:  # fmt: skip
        for done, stop in pairwise([0, *dict.fromkeys(stops)]):
            for steps in batches(rows, size, stop - done, rng):
                descent.run(steps, bar.update)
            if len(held_out):
                losses[stop] = descent.loss(held_out, size)
    return losses
