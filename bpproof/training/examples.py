"""Training data, a row for each example, fitted to the inputs of a model."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy

from bpproof.model.integers import Linear, Unknown, integer
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.numeric.arguments import floats
from bpproof.numeric.sizes import Layout, given_clauses, params_of
from bpproof.training.archives import Saved, read_arrays
from bpproof.training.columns import assigned, listing
from bpproof.training.table import read_table

Data = str | os.PathLike[str] | Mapping[str, Any]


@dataclass
class Examples:
    network: Network
    arrays: dict[str, Any] = field(default_factory=dict)
    """For each input, an array whose first axis runs over the examples."""
    axes: dict[str, int] = field(default_factory=dict)
    """Which axis that is in the model, if the model is one for a batch. A family's members count as an axis."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    """For each input that was given as classes, the class that each position or label stands for."""

    def __len__(self) -> int:
        return next(map(len, self.arrays.values()), 1)

    @property
    def one_by_one(self) -> bool:
        """Whether the model speaks of a single example."""
        return bool(self.arrays) and not self.axes

    def batch(self, rows: Any) -> dict[str, Any]:
        return self.arranged({name: array[rows] for name, array in self.arrays.items()})

    def arranged(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Rows as the keywords of a function over a batch."""
        found = {}
        for name, array in arrays.items():
            is_family = name in self.network.clauses and self.network.is_family(name)
            moved = numpy.moveaxis(array, 0, axis) if (axis := self.axes.get(name, int(is_family))) else array
            found[name] = list(moved) if is_family else moved
        return found

    def match(self, saved: Saved) -> None:
        """Let each entry of an input mean what it meant when the params were saved."""
        for name in saved.columns.keys() & self.columns.keys():
            before, now, array = saved.columns[name], self.columns[name], self.arrays[name]
            if before != now and sorted(before) == sorted(now) and array[0].size == len(now):
                places = {column: place for place, column in enumerate(now)}
                self.arrays[name] = array.reshape(len(array), -1)[:, [places[c] for c in before]].reshape(array.shape)
                self.columns[name] = before
        for name in saved.classes.keys() & self.arrays.keys():
            if (before := saved.classes[name]) != (now := self.classes.get(name, before)):
                cause = f"the start was trained on the classes {listing(before)}, but `{name}` has {listing(now)}"
                raise InputError(cause, help="spell them as before, or start afresh")

    def sample(self) -> dict[str, Any]:
        """Keywords for the model as it is written, to read its sizes from."""
        return {name: array[0] for name, array in self.arrays.items()} if self.one_by_one else self.batch(slice(None))


def read_examples(
    network: Network,
    data: Data,
    needed: Sequence[str],
    optional: Sequence[str],
    known: Layout,
    columns: Mapping[str, str | Iterable[str]],
    ignored: Collection[str],
) -> Examples:
    """`needed` are the inputs that have no value yet, `optional` those that the model gives one, `known` some sizes."""
    examples = Examples(network)
    is_table = not isinstance(data, Mapping) and not os.fspath(data).lower().endswith(".npz")
    if is_table:
        table = read_table(os.fspath(data))  # type: ignore[arg-type]
        examples.columns = assigned(table, needed, optional, columns, ignored)
        arrays = {
            name: numpy.stack([table.values(c, False) for c in each], 1) if each[1:] else table.values(each[0], True)
            for name, each in examples.columns.items()
        }
    elif columns:
        raise InputError("only a CSV file has columns to choose from", help="name each array after its input")
    else:
        arrays = _arrays(data if isinstance(data, Mapping) else read_arrays(data), needed, optional, ignored)
    shapes = {name: [known.reduced(n) for n in _declared(network, name)] for name in arrays}
    if all(array.ndim <= len(shapes[name]) for name, array in arrays.items()):
        examples.axes = _batch_axes(network, shapes)
        if not examples.axes and all(_is_whole(array, shapes[name]) for name, array in arrays.items()):
            arrays = {name: array.reshape(1, *[n.constant for n in shapes[name]]) for name, array in arrays.items()}
    for name, array in arrays.items():
        if not array.ndim:
            raise InputError(f"`{name}` is one number, not a row for each example", help="give a constant by `--set`")
        if name in examples.axes:
            if not is_table and array.ndim == len(shapes[name]):
                array = numpy.moveaxis(array, examples.axes[name], 0)
            del shapes[name][examples.axes[name]]
        examples.arrays[name] = numpy.ascontiguousarray(_fitted(examples, name, array, shapes[name], known))
    if len({len(array) for array in examples.arrays.values()}) > 1 or not len(examples):
        counts = ", ".join(f"`{name}` has {len(array)}" for name, array in examples.arrays.items())
        raise InputError(f"each input needs the same number of rows, and at least one, but {counts}")
    return examples


def _arrays(
    data: Mapping[str, Any], needed: Sequence[str], optional: Sequence[str], ignored: Collection[str]
) -> dict[str, Any]:
    for name in (name for name in data if name not in (*needed, *optional, *ignored)):
        help = f"it takes {listing([*needed, *optional])}; leave an array out with `--ignore {name}`"
        raise InputError(f"the data has an array `{name}`, which is no input that training needs", help=help)
    if missing := [name for name in needed if name not in data or name in ignored]:
        raise InputError(f"the data has no {listing(missing)}", help=f"give a constant by `--set {missing[0]}=...`")
    return {name: _array(name, data[name]) for name in (*needed, *optional) if name in data and name not in ignored}


def _array(name: str, value: Any) -> Any:
    if numpy.iterable(value) and {isinstance(x, str) for x in value} == {True}:
        return numpy.array(list(value))
    array = floats(name, value)
    for place in numpy.argwhere(~numpy.isfinite(array))[:1]:
        raise InputError(f"`{name}{place.tolist()}` is {array[tuple(place)]}", help="the data must be finite")
    return array


def _declared(network: Network, name: str) -> list[Linear]:
    """The shape of an input, with a family's members as the first axis."""
    if name in network.labels:
        return list(network.labels[name].shape)
    clauses = given_clauses(network, name)
    runs = [clause.members for clause in clauses if clause.members]
    members = [sum((run.high - run.low + 1 for run in runs), integer(0))] if runs else []
    return [*members, *clauses[0].shape(runs[0].low if runs else None)]


def _batch_axes(network: Network, shapes: Mapping[str, list[Linear]]) -> dict[str, int]:
    """The axes of an open size that each input of the data has once, and that no param has."""
    params = params_of(network)
    for size in next(iter(shapes.values()), []):
        if size.bare is None or size.bare.kind != "size" or size.bare.indices:
            continue

        def count(shape: list[Linear], size: Unknown = size.bare) -> int:
            return sum(size in n.unknowns() for n in shape)

        is_in_data = all(size in shape and count(shape) == 1 for shape in shapes.values())
        if is_in_data and not any(count(_declared(network, name)) for name in params):
            axes = {name: shape.index(size) for name, shape in shapes.items()}
            if all(axis or name in network.labels or not network.is_family(name) for name, axis in axes.items()):
                return axes
    return {}


def _is_whole(array: Any, shape: Sequence[Linear]) -> bool:
    """Whether the model fixes the shape of all the data, as in `input X[4,2]`."""
    return not any(n.terms for n in shape) and (*array.shape, 1)[: len(shape)] == tuple(n.constant for n in shape)


def _fitted(examples: Examples, name: str, array: Any, row: Sequence[Linear], known: Layout) -> Any:
    """The array with rows of the rank of `row`. One column where the model needs several is a column of classes."""
    lengths = [None if n.terms else n.constant for n in row]
    if array.shape[1:] == (1,) and len(row) <= 1:
        array = array[:, 0]
    is_words = array.dtype.kind == "U"
    if name in examples.network.labels and array.ndim == 1 and not row:
        low, high = (known.reduced(n) for n in (examples.network.labels[name].low, examples.network.labels[name].high))
        count = None if (high - low).terms else (high - low).constant + 1
        if not low.terms and (is_words or (count and array.min() < low.constant)):
            return _classes(examples, name, array, count) + low.constant
    elif array.ndim == 1 and len(row) == 1 and lengths[0] != 1 and (is_words or lengths[0]):
        codes = _classes(examples, name, array, lengths[0])
        return (codes[:, None] == numpy.arange(codes.max() + 1)).astype(float)
    if is_words:
        array = _classes(examples, name, array, 2).astype(float)
    if array.ndim == 1:
        return array.reshape(len(array), *[1] * len(row))
    if array.ndim == 2 and len(row) > 1:  # a row of a table holds an image line by line
        try:
            return array.reshape(len(array), *[n or -1 for n in lengths])
        except ValueError:
            cause = f"{array.shape[1]} columns do not make `{name}[{', '.join(map(str, row))}]`"
            raise InputError(cause, help="give its sizes by `--set`") from None
    return array


def _classes(examples: Examples, name: str, column: Any, count: int | None) -> Any:
    """For each row, the place of its class in sorted order. All must occur, or the places would be a guess."""
    found, codes = numpy.unique(column, return_inverse=True)
    examples.classes[name] = [x if isinstance(x, str) else f"{x:.15g}" for x in found.tolist()]
    spellings: dict[str, str] = {}
    for each in examples.classes[name]:
        if (other := spellings.setdefault(normalize("NFKC", each).casefold(), each)) != each:
            raise InputError(f"`{name}` has both `{other}` and `{each}`", help="spell each class in one way")
    if count not in (None, len(found)):
        cause = f"`{name}` is one column with {len(found)} different value(s), {listing(examples.classes[name])}"
        help = "give the model one output for each class, or the data one column for each entry"
        raise InputError(f"{cause}, but the model has room for {count} classes", help=help)
    return codes
