"""A model at sizes that a picture can hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import sympy as sp

from bpproof.evaluate.numbers import Real
from bpproof.evaluate.point import Entry, Missing, Point
from bpproof.model import nodes, statements
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.write import boxes
from bpproof.write.entries import Entries
from bpproof.write.layout import Notation
from bpproof.write.outline import Text, listed, phrase

DEEPEST, WIDEST = 4, 5
"""A fixed size beyond these is drawn smaller."""
TRIES = 3
LAYER_WIDTHS = (2, 3, 3, 2)


@dataclass
class _Chooser:
    """Gives the sizes that are still open."""

    extra: int
    chosen: list[str] = field(default_factory=list)

    def size(self, entry: Entry) -> int:
        name, member, _ = entry
        self.chosen += [name] * (member is None)
        return self.extra + (
            2 + (len(self.chosen) == 2) if member is None else LAYER_WIDTHS[member % len(LAYER_WIDTHS)]
        )

    def label(self, entry: Entry, low: int, high: int) -> int:
        return low + sum(index - 1 for index in entry[2]) % (high - low + 1)

    def value(self, entry: Entry) -> Real:
        raise Missing(f"`{entry[0]}` has no value")


@dataclass(frozen=True)
class Miniature:
    model: Model
    entries: Entries
    depths: dict[sp.Expr, int]
    """The sizes that count members, where they were open or too large."""

    def choices(self, notation: Notation, widths: bool) -> Text:
        """A sentence on what was chosen for the picture, if anything was."""
        sizes = dict(self.depths)
        for (name, member, _), value in sorted(self.entries.integers.read.items(), key=str) if widths else ():
            if name in self.model.network.sizes:
                sizes[nodes.size(name) if member is None else nodes.Member(nodes.size(name), member)] = value
        said = [boxes.row(notation(size), boxes.EQUALS, boxes.digits(str(value))) for size, value in sizes.items()]
        labels = widths and any(name in self.model.network.labels for name, *_ in self.entries.integers.read)
        return (
            phrase(" It is drawn for {}.", listed([*said, *["one choice of the labels"] * labels]))
            if said or labels
            else ()
        )


def miniature(model: Model, depth: int) -> Miniature:
    """At about this depth, and as narrow as the assumptions allow."""
    trouble = InputError("no small sizes meet the assumptions", help="fix small ones, as in `size n = 3`, to draw it")
    for extra in range(TRIES):
        depths = _depths(model, depth + extra)
        small = Model(model.title, _statements(model, depths), file=model.file)
        try:
            entries = Entries(small.network, Point(supplier=_Chooser(extra)))
        except InputError:
            continue
        cases = [each.cases for each in small.network.hypotheses if each.cases is not None]
        if all(any(all(entries.integers(row, {}) >= 0 for row in case) for case in each) for each in cases):
            return Miniature(small, entries, depths)
    raise trouble


def _depths(model: Model, depth: int) -> dict[sp.Expr, int]:
    families = [s for s in model.statements if isinstance(s, statements.Introduction)]
    ends = [end for s in families for loop in s.loops if s.member == loop.variable for end in loop[1:]]
    counting = {symbol.name for end in ends for symbol in end.atoms(sp.Symbol)}
    sizes = [s for s in model.statements if isinstance(s, statements.Size) and s.name in counting and not s.loops]
    return {nodes.size(s.name): depth for s in sizes if s.value is None or _exceeds(s.value, DEEPEST)}


def _exceeds(value: sp.Expr | tuple[int, ...] | None, most: int) -> bool:
    return (
        max(value) > most if isinstance(value, tuple) else bool(value is not None and value.is_Integer and value > most)
    )


def _statements(model: Model, depths: dict[sp.Expr, int]) -> Iterator[statements.Statement]:
    for s in model.statements:
        if isinstance(s, statements.Size) and nodes.size(s.name) in depths:
            yield replace(s, value=sp.Integer(depths[nodes.size(s.name)]))
        elif isinstance(s, statements.Size) and (_exceeds(s.value, WIDEST) or (depths and isinstance(s.value, tuple))):
            yield replace(s, value=None)
        elif not isinstance(s, statements.Claim):
            yield s
