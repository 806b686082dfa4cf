"""What training gives: the params, the losses, and ways to use and keep them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy

from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.numeric.arguments import floats, layout_of
from bpproof.numeric.lambdify import Outputs
from bpproof.numeric.rows import Rows
from bpproof.numeric.wanted import Wanted, read
from bpproof.training.archives import Saved, packed
from bpproof.training.descent import ROWS_AT_ONCE
from bpproof.training.examples import Examples
from bpproof.training.plot import plot

File = str | os.PathLike[str]


def check_output(path: File, ending: str, sources: Iterable[str]) -> None:
    """What can be known before training of whether a file can be written."""
    target = Path(path)
    if target.exists() and any(os.path.exists(source) and target.samefile(source) for source in sources):
        raise InputError(f"`{path}` is an input of this training, and is never overwritten", help="choose another name")
    if target.suffix.lower() != ending:
        raise InputError(f"`{path}` would be a {ending} file", help=f"end its name with {ending}")
    if not (target.resolve().parent.is_dir() and os.access(target.resolve().parent, os.W_OK)):
        raise InputError(f"cannot write `{path}`: its folder is missing or read-only", help="check the path")


@dataclass(repr=False)
class Training:
    model: Model
    examples: Examples
    given: dict[str, Any]
    sources: list[str]
    """The files that it was made from."""
    start: dict[str, Any]
    params: dict[str, Any]
    """As a lambdified function takes them."""
    epochs: int
    losses: Any
    """That of each step's batch, before the step."""
    first_loss: float
    loss: float
    """The mean over the training rows, before the first step and after the last."""
    training_rows: Any
    held_out_rows: Any
    held_out_losses: dict[int, float] = field(default_factory=dict)
    """By the number of epochs done."""

    def __repr__(self) -> str:
        return f"<Training: {len(self.losses):,} steps took the loss from {self.first_loss:.6g} to {self.loss:.6g}>"

    def predict(self, wanted: Wanted, /, **inputs: Any) -> Any:
        """A quantity such as "a{L}" at the trained params. The inputs have the axes that they had in the data."""
        if self.examples.one_by_one:
            inputs = self.examples.arranged({name: floats(name, x) for name, x in inputs.items()})
        return self._function(wanted, inputs)(**self.given | self.params | inputs)

    def _function(self, wanted: Wanted, data: Iterable[str]) -> Outputs:
        rows = Rows(tuple(data), summed=False) if self.examples.one_by_one else None
        return Outputs(self.model, [read(self.model, wanted)], alone=True, rows=rows)

    def accuracy(self, prediction: Wanted, target: str, rows: Any = None) -> float:
        """The share of the rows, by default those held out or else all, whose class is predicted.

        The predicted class is that of the largest entry. A single number predicts 1 if it is above 1/2, and else 0.
        """
        examples = self.examples
        if target not in examples.arrays:
            raise InputError(f"`{target}` is not in the data", help=f"choose from {', '.join(examples.arrays)}")
        if rows is None:
            rows = self.held_out_rows if len(self.held_out_rows) else self.training_rows
        f, right = self._function(prediction, examples.arrays), 0
        for part in (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE)):
            found, truth = f(**self.given | self.params | examples.batch(part)), examples.arrays[target][part]
            if not isinstance(found, numpy.ndarray) or found.ndim > 2 or truth.ndim > 2:
                raise InputError(f"`{prediction}` and `{target}` must each be a vector or a number for each example")
            found = found.T if examples.axes.get(target) else found
            right += self._agreeing(found.reshape(len(found), -1), truth.reshape(len(part), -1), target)
        return right / len(rows)

    def _agreeing(self, found: Any, truth: Any, target: str) -> int:
        is_label = target in self.model.network.labels
        if len(found) != len(truth) or truth.shape[1] != (1 if is_label else found.shape[1]):
            raise InputError(f"the prediction has shape {found.shape}, but `{target}` has shape {truth.shape}")
        if is_label:
            return int((found.argmax(1) + 1 == truth[:, 0]).sum())
        if found.shape[1] > 1:
            return int((found.argmax(1) == truth.argmax(1)).sum())
        if not numpy.isin(truth, (0, 1)).all():
            raise InputError(f"`{target}` holds other numbers than 0 and 1, so it has no accuracy")
        return int(((found > 0.5) == truth).sum())

    def save(self, path: File) -> None:
        """The params as `.npz`. If this fails, an earlier file is left whole."""
        members = layout_of(self.model.network, self.given | self.examples.sample() | self.params).members
        self._write(path, ".npz", packed(Saved(self.params, self.examples.columns, self.examples.classes), members))

    def plot(self, path: File) -> None:
        self._write(path, ".svg", self._repr_svg_())

    def _write(self, path: File, ending: str, content: str | bytes) -> None:
        from bpproof.write.formats import save

        check_output(path, ending, self.sources)
        save({Path(path): content}, ())

    def _repr_svg_(self) -> str:
        means = self.losses.reshape(self.epochs, -1).mean(1) if self.epochs else []
        curves = {
            "training": (
                numpy.r_[0, numpy.arange(self.epochs) + 0.5, self.epochs],
                numpy.r_[self.first_loss, means, self.loss],
            )
        }
        if held_out := self.held_out_losses:
            curves["held out"] = numpy.array(list(held_out)), numpy.array(list(held_out.values()))
        return plot(curves)
