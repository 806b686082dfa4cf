"""The network with its weights, and the paths by which its cost depends on one of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise

import sympy as sp

from bpproof.evaluate.point import Entry
from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.model.text import text
from bpproof.write import boxes
from bpproof.write.boxes import Box
from bpproof.write.entries import reference, symbol
from bpproof.write.latex import Printer
from bpproof.write.layout import Notation
from bpproof.write.numerals import Numerals
from bpproof.write.outline import Figure, Text, phrase
from bpproof.write.pictures.drawing import SMALL, Drawing, Label, Line, Point, Shape, Tone
from bpproof.write.pictures.miniature import miniature
from bpproof.write.pictures.placing import place

MOST_NEURONS, MOST_EDGES, MOST_BIASES = 60, 250, 2
GAP = (7.5, 1.6)
LABEL_HEIGHT, CLEARANCE = 1.1, 0.5
Edge = tuple[Entry, Entry]


@dataclass
class _Wiring:
    """Each neuron is called by the entry that it puts out."""

    sources: dict[Entry, dict[Entry, list[Entry]]] = field(default_factory=dict)
    """For each neuron, those that it reads, each with the weights on the way."""
    biases: dict[Entry, list[Entry]] = field(default_factory=dict)
    """And other params that weigh no single neuron."""
    omitted: bool = False

    @property
    def edges(self) -> dict[Edge, list[Entry]]:
        return {(start, end): weights for end, each in self.sources.items() for start, weights in each.items()}


class Neurons:
    def __init__(self, model: Model, of: str) -> None:
        self.small, self.notation = miniature(model, depth=3), Notation(model)
        self.entries, self.top = self.small.entries, (of, None, ())
        self.wiring = self._wiring()
        if len(self.wiring.sources) > MOST_NEURONS or len(self.wiring.edges) > MOST_EDGES:
            cause = f"the network has more than {MOST_NEURONS} neurons or {MOST_EDGES} connections"
            raise InputError(cause, help="fix smaller sizes in the model, as in `size n = 2`")

    def network(self) -> Figure:
        drawing, complete = self._drawing(None)
        weights = "Each arrow carries its weight" + ", where there is room" * (not complete)
        said = f" {weights}." * any(self.wiring.edges.values())
        said += " Beside a neuron stands its bias, or any other parameter of it." * any(self.wiring.biases.values())
        said += " Targets and constants are not drawn." * self.wiring.omitted
        return Figure("network", drawing, ("The network." + said, *self.small.choices(self.notation, widths=True)))

    def paths(self, weight: str | None) -> Figure:
        chosen = self._chosen(weight)
        count = self._paths_from(chosen)[self.top]
        words = (
            "The one path by which {} depends on {}."
            if count == 1
            else f"The {count:,} paths by which {{}} depends on {{}}."
        )
        caption: Text = phrase(words, self._name(self.top), self._name(chosen))
        caption += (" Along a path the local derivatives multiply, and the derivative is the sum over the paths.",)
        return Figure("paths", self._drawing(chosen)[0], caption + self.small.choices(self.notation, widths=True))

    # From formulas to neurons

    def _wiring(self) -> _Wiring:
        wiring, reads = _Wiring(), self.entries.upstream(self.top)
        trained = any(map(self._is_param, reads))
        for entry in (entry for entry in reads if not self._is_param(entry)):
            wiring.sources[entry], wiring.biases[entry] = self._inputs(entry, reads[entry])
        if trained:
            self._drop_targets(wiring)
        for entry in list(wiring.sources):
            self._join_with_its_source(wiring, entry)
        return wiring

    def _is_param(self, entry: Entry) -> bool:
        return self.entries.clause(*entry[:2]).role == "param"

    def _inputs(self, entry: Entry, reads: dict[sp.Expr, Entry]) -> tuple[dict[Entry, list[Entry]], list[Entry]]:
        """A weight is a param that multiplies a function of just one neuron."""
        sources: dict[Entry, list[Entry]] = {each: [] for each in reads.values() if not self._is_param(each)}
        body, at = self.entries.definition(entry)
        for product in (e for e in sp.preorder_traversal(self.entries.written(body, at)) if e.is_Mul) if body else ():
            weights = [reads[f] for f in product.args if f in reads and self._is_param(reads[f])]
            read = {reads[e] for e in product.atoms(nodes.Named, nodes.Member, nodes.Entry) if e in reads}
            if len(weights) == 1 and len(others := read - {*weights}) == 1 and (source := others.pop()) in sources:
                sources[source] += [w for w in weights if w not in sources[source]]
        return sources, [p for p in reads.values() if p not in sources and not any(p in w for w in sources.values())]

    def _drop_targets(self, wiring: _Wiring) -> None:
        """An input that no weight multiplies, beside other neurons, is a target or else a bias that is not trained."""
        weighed = {start for (start, _), weights in wiring.edges.items() if weights}
        spare = {e for e in wiring.sources if e not in weighed and self.entries.clause(*e[:2]).role == "input"}
        while needed := {e for sources in wiring.sources.values() if sources.keys() <= spare for e in sources}:
            spare -= needed
        for entry, sources in wiring.sources.items():
            wiring.biases[entry] += [e for e in sources if e in spare and any(sources.values())]
            wiring.sources[entry] = {e: weights for e, weights in sources.items() if e not in spare}
        for entry in spare:
            del wiring.sources[entry], wiring.biases[entry]
        wiring.omitted = bool(spare.difference(*wiring.biases.values()))

    def _join_with_its_source(self, wiring: _Wiring, entry: Entry) -> None:
        """A weighted input and its activation are one neuron, and so are an input and another name for it."""
        if len(wiring.sources[entry]) != 1 or wiring.biases[entry] or entry == self.top:
            return
        ((source, weights),) = wiring.sources[entry].items()
        body, at = self.entries.definition(source)
        is_weighted = body and any(map(self._is_param, self.entries.reads(body, at).values()))
        own, place_ = self.entries.definition(entry)
        is_alias = own and self.entries.written(own, place_) == symbol(source)
        if not weights and (is_weighted or is_alias) and sum(source in each for each in wiring.sources.values()) == 1:
            wiring.sources[entry], wiring.biases[entry] = wiring.sources.pop(source), wiring.biases.pop(source)

    # Paths

    def _chosen(self, weight: str | None) -> Entry:
        """By default the first weight of the first layer."""
        groups = [*self.wiring.edges.values(), *self.wiring.biases.values()]
        known = {text(symbol(entry)): entry for group in groups for entry in group}
        name = next(iter(known), "") if weight is None else "".join(weight.split())
        if not known:
            raise InputError("the model has no weight to follow", help="declare one with `param`")
        if name not in known:
            raise InputError(f"the picture has no weight `{weight}`", help=f"it has {', '.join(list(known)[:12])}, ...")
        return known[name]

    def _paths_from(self, weight: Entry) -> Counter[Entry]:
        """How many paths reach each neuron."""
        count = Counter[Entry]()
        for entry in TopologicalSorter(self.wiring.sources).static_order():
            sources = self.wiring.sources[entry]
            count[entry] = (weight in self.wiring.biases[entry]) + sum(
                count[e] + (weight in sources[e]) for e in sources
            )
        return count

    # Drawing

    def _name(self, entry: Entry) -> Box:
        return self.notation(symbol(entry))

    def _names(self, entries: Sequence[Entry], valued: bool) -> Box:
        def shown(entry: Entry) -> Box:
            if not valued or self.entries.clause(*entry[:2]).value is None:
                return self._name(entry)
            value = Numerals(self.notation.network or self.small.model.network, 4)(reference(entry), symbol(entry))
            return boxes.row(self._name(entry), value.sign, self.notation(value.digits))

        return boxes.joined(
            boxes.COMMA, [*map(shown, entries[:MOST_BIASES]), *[boxes.ELLIPSIS] * bool(entries[MOST_BIASES:])]
        )

    def _drawing(self, chosen: Entry | None) -> tuple[Drawing, bool]:
        """With a weight chosen, only that is named. Also whether every weight found room."""
        wiring, reached = self.wiring, self._paths_from(chosen) if chosen else Counter()
        diameter = max(2.4, *(_width(self._name(entry)) + 0.7 for entry in wiring.sources))
        under = {
            e: self._names(shown, not chosen) for e, all_ in wiring.biases.items() if (shown := _among(all_, chosen))
        }
        sizes: dict[Hashable, Point] = {
            e: (max(diameter, SMALL * _width(under.get(e, boxes.NOTHING))), diameter + 2.2) for e in wiring.sources
        }
        placed = place(sizes, list(wiring.edges), GAP)

        def tone(lit: bool) -> Tone:
            return "plain" if chosen is None else "marked" if lit else "faint"

        lines, shapes, labels = {}, [], []
        for (start, end), weights in wiring.edges.items():
            points = _trimmed([placed.centres[start], *placed.bends[start, end], placed.centres[end]], diameter / 2)
            lines[start, end] = Line(points, tone(reached[start] > 0 or chosen in weights))
        for entry in wiring.sources:
            x, y = placed.centres[entry]
            shapes.append(Shape("circle", (x, y), (diameter, diameter), tone(reached[entry] > 0)))
            labels.append(Label(self._name(entry), (x, y), "plain" if reached[entry] else tone(False)))
            outwards = (diameter / 2 + 0.65) * (-1 if 2 * y < placed.size[1] - diameter else 1)
            labels += [Label(under[entry], (x, y + outwards), tone(True), SMALL)] if entry in under else []
        taken = [Shape("patch", each.centre, (SMALL * _width(each.box), LABEL_HEIGHT)) for each in labels]
        weighed = {edge: shown for edge, weights in wiring.edges.items() if (shown := _among(weights, chosen))}
        for valued in (not chosen, False):
            on_edges = list(
                _on_edges({edge: self._names(w, valued) for edge, w in weighed.items()}, lines, taken, bool(chosen))
            )
            if len(on_edges) == len(weighed):
                break
        shapes += [patch for patch, _ in on_edges]
        labels += [Label(box, patch.centre, tone(True), SMALL) for patch, box in on_edges]
        in_front = sorted(lines.values(), key=lambda line: line.tone == "marked")
        return Drawing(placed.size, tuple(in_front), tuple(shapes), tuple(labels)), len(on_edges) == len(weighed)


def _among(entries: list[Entry], chosen: Entry | None) -> list[Entry]:
    return [entry for entry in entries if chosen in (None, entry)]


def _width(box: Box) -> float:
    return Printer().spelled(box).width


def _trimmed(points: list[Point], radius: float) -> tuple[Point, ...]:
    """From circle to circle."""
    z = [complex(*point) for point in points]
    for end, towards in ((0, z[1]), (-1, z[-2])):
        z[end] += radius * (towards - z[end]) / abs(towards - z[end])
    return tuple((each.real, each.imag) for each in z)


def _on_edges(
    names: dict[Edge, Box], lines: dict[Edge, Line], taken: list[Shape], insist: bool
) -> Iterator[tuple[Shape, Box]]:
    """Each name goes where its own line is furthest from the others, so that it cannot be taken for theirs."""
    segments = {edge: list(pairwise(complex(*p) for p in line.points)) for edge, line in lines.items()}
    patches = list(taken)
    for edge, box in names.items():
        (start, end), size = segments[edge][-1], (SMALL * _width(box) + 0.1, LABEL_HEIGHT)
        others = [each for other in segments if other != edge for each in segments[other] if _beside(each, start, end)]
        margin = (size[0] / 2 + 0.6) / abs((end - start).real)
        spots = [start + t / 20 * (end - start) for t in range(20) if margin <= t / 20 <= 1 - margin]
        free = [z for z in spots if not any(_overlap(z, size, patch) for patch in patches)]
        free = [z for z in free if insist or _room([z], others) >= CLEARANCE]
        # Of equal places the middle is best, or just past it, so that lines that cross there are named alike.
        merit = {
            z: (_room([z - size[0] / 3, z, z + size[0] / 3], others), -abs(z - (start + 1.1 * end) / 2.1)) for z in free
        }
        if free:
            best = max(free, key=merit.__getitem__)
            patches.append(Shape("patch", (best.real, best.imag), size))
            yield patches[-1], box


def _beside(segment: tuple[complex, complex], start: complex, end: complex) -> bool:
    return segment[0].real < end.real and segment[1].real > start.real


def _overlap(centre: complex, size: Point, patch: Shape) -> bool:
    gap = centre - complex(*patch.centre)
    return 2 * abs(gap.real) < size[0] + patch.size[0] and 2 * abs(gap.imag) < size[1] + patch.size[1]


def _room(points: Sequence[complex], segments: Sequence[tuple[complex, complex]]) -> float:
    return round(min([1.0, *(_distance(point, *segment) for point in points for segment in segments)]), 3)


def _distance(point: complex, start: complex, end: complex) -> float:
    along = min(max(((point - start) / (end - start)).real, 0), 1)
    return abs(point - start - along * (end - start))
