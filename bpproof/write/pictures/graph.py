"""The computation graph, with the local derivative on each edge and the accumulated one at each node.

The deriver finds both kinds, so the kernel has passed every formula in the picture.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter

import sympy as sp

from bpproof.model import nodes, terms
from bpproof.model.model import Model
from bpproof.model.network import rows_of
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Definition, Size
from bpproof.prove.prover import NoProof, Prover
from bpproof.steps.checking import check
from bpproof.steps.derive import derive
from bpproof.steps.explicit import explicit, holds_derivative
from bpproof.steps.folding import Folder
from bpproof.steps.formulas import Formula
from bpproof.steps.graph import Definitions, Run, run_of
from bpproof.steps.notation import Letters
from bpproof.write import boxes, formulas, legend
from bpproof.write.boxes import Box, row
from bpproof.write.entries import reference, symbol
from bpproof.write.latex import Printer, height
from bpproof.write.layout import Notation
from bpproof.write.numerals import Numerals
from bpproof.write.outline import Figure, phrase
from bpproof.write.pictures.drawing import SMALL, Drawing, Label, Line, Point, Shape, Tone
from bpproof.write.pictures.miniature import miniature
from bpproof.write.pictures.placing import place
from bpproof.write.reading import name_and_member
from bpproof.write.renaming import is_compound, rebuilt

MOST_NODES, WIDEST_FORMULA, PLACES = 40, 20.0, 4
GAP, PADDING = (1.3, 1.2), 0.35
HEIGHTS = (1.3, 1.5, 2.9, 3.4)
CAPTION = (
    "The computation graph. On each edge of the backward pass stands the local derivative. At each of its nodes, in "
    "red, stands the derivative of {}: the sum, over the edges that leave the node, of the local derivative times the "
    "derivative at the other end."
)
Node = tuple[str, int | None]
"""A whole quantity, or one member of a family."""


@dataclass(frozen=True)
class _Text:
    """What stands at a node or on an edge, line by line."""

    lines: tuple[tuple[Box, Tone], ...]
    scale: float = SMALL

    @property
    def heights(self) -> list[float]:
        return [self.scale * HEIGHTS[height(box)] for box, _ in self.lines]

    @property
    def size(self) -> Point:
        width = max(self.scale * Printer().spelled(box).width for box, _ in self.lines)
        return width + 2 * PADDING, sum(self.heights) + PADDING


def graph(model: Model, of: str, variables: set[str]) -> Figure:
    """Derivatives are shown on the way from the `variables` to `of`."""
    return _Graph(model, of, variables).figure()


class _Graph:
    def __init__(self, model: Model, of: str, variables: set[str]) -> None:
        self.small, self.top = miniature(model, depth=2), (of, None)
        self.model, self.entries = self.small.model, self.small.entries
        self.reads = self._reads()
        order = self.model.network.order
        self.upstream: dict[Node, set[Node]] = {}
        for node in TopologicalSorter(self.reads).static_order():
            self.upstream[node] = {*self.reads[node], *(n for read in self.reads[node] for n in self.upstream[read])}
        self.active = [n for n in self.reads if any(name in variables for name, _ in (n, *self.upstream[n]))]
        names = sorted({name for name, _ in self.active} - {of}, key=order.position.__getitem__)
        self.derivation = derive(self.model, of, names)
        self.notation, self.numerals = Notation(self.derivation.model), Numerals(self.model.network, PLACES)
        self.abridged = False

    def _reads(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {}
        pending: list[Node] = [self.top]
        for node in (node for node in pending if node not in found):
            clause = self.entries.clause(*node)
            places = (
                [self.entries.definition(e) for e in self.entries.of(clause) if e[1] == node[1]] if clause.body else []
            )
            found[node] = list(dict.fromkeys(n for body, at in places if body for n in self._read_by(body, at)))
            pending += found[node]
            if len(found) > MOST_NODES:
                raise InputError(f"the graph has more than {MOST_NODES} nodes", help="draw a part of it with `--of`")
        return found

    def _read_by(self, body: terms.Term, at: Mapping) -> list[Node]:
        """Members are found by writing the formula out, which a formula with none can do without."""
        refs = [term for term in body.walk() if isinstance(term, terms.Ref)]
        if all(ref.member is None for ref in refs):
            return [(ref.name, None) for ref in refs]
        return [entry[:2] for entry in self.entries.reads(body, at).values()]

    def figure(self) -> Figure:
        texts: dict[Hashable, _Text] = {node: self._node(node) for node in self.reads}
        links: list[tuple[Hashable, Hashable]] = []
        for end, start in ((end, start) for end, starts in self.reads.items() for start in starts):
            texts[start, end] = _Text(((self._local(end, start) if start in self.active else boxes.NOTHING, "plain"),))
            links += [(start, (start, end)), ((start, end), end)]
        caption = phrase(CAPTION, self.notation(_symbol(self.top)))
        caption += (" A formula that is too long is left out.",) * self.abridged
        caption += legend.explained(self.notation, apart_from=("odot", "nabla", "broadcast"))
        return Figure("graph", self._drawing(texts, links), caption + self.small.choices(self.notation, widths=False))

    def _node(self, node: Node) -> _Text:
        name = self._valued(_symbol(node), reference((*node, ())), [node]) or self.notation(_symbol(node))
        if node not in self.active or node == self.top:
            return _Text(((name, "plain"),))
        slope = terms.Derivative(reference((*self.top, ())), reference((*node, ())), total=True)
        left = nodes.D(_symbol(self.top), _symbol(node))
        return _Text(((name, "plain"), (self._valued(left, slope, [node]) or self._accumulated(node), "marked")))

    def _valued(self, left: sp.Expr, term: terms.Term, about: list[Node]) -> Box | None:
        """Scalars that have values are shown with them."""
        if not any(self.entries.clause(*node).axes for node in about):
            with suppress(InputError):
                value = self.numerals(term, left)
                return row(self.notation(left), value.sign, self.notation(value.digits))
        return None

    def _accumulated(self, node: Node) -> Box:
        sizes = [s for s in self.model.statements if isinstance(s, Size) and isinstance(s.value, sp.Integer)]
        fixed = {nodes.size(s.name): s.value for s in sizes if s.member is None}
        for gradient in self.derivation.gradients:
            (name, member), chain = name_and_member(gradient.variable), gradient.whole or gradient.by_entry
            loop = next((loop for loop in chain.loops if loop.variable == member), None)
            ends = [_at(end, fixed).doit() for end in (loop[1:] if loop else (member, member)) if end is not None]
            if name == node[0] and (not ends or ends[0] <= node[1] <= ends[1]):
                values = fixed | ({loop.variable: sp.Integer(node[1])} if loop else {})
                return self._equation(_at(chain.left, values), _at(chain.result, values))
        return self.notation(nodes.D(_symbol(self.top), _symbol(node)))

    def _local(self, end: Node, start: Node) -> Box:
        u, v = _symbol(end), _symbol(start)
        is_direct = any(start in self.upstream[other] for other in self.reads[end]) or holds_derivative(
            self.model.network, end[0]
        )
        derivative = nodes.Partial if is_direct else nodes.D  # with no other way round, the two are the same
        slope = terms.Derivative(reference((*end, ())), reference((*start, ())), total=False)
        if valued := self._valued(derivative(u, v), slope, [end, start]):
            return valued
        try:
            indices, body = _jacobian(self.model, u, v)
        except InputError:
            return self._equation(derivative(u, v), None)
        rank = len(self.entries.clause(*end).axes)
        u, v = (e[at] if at else e for e, at in ((u, indices[:rank]), (v, indices[rank:])))
        return self._equation(derivative(u, v), derivative(u, v) if isinstance(body, nodes.Partial) else body)

    def _equation(self, left: sp.Expr, right: sp.Expr | None) -> Box:
        set_ = formulas.setter(self.notation, [left] if right is None else [left, right], ())
        if right is not None and set_(left) == set_(right):
            return set_(left)
        if right is None or Printer().spelled(set_(right)).width > WIDEST_FORMULA:
            self.abridged = True
            return set_(left)
        return row(set_(left), boxes.EQUALS, set_(right))

    def _drawing(self, texts: Mapping[Hashable, _Text], links: list[tuple[Hashable, Hashable]]) -> Drawing:
        """The label of an edge is a vertex of its own, so that nothing can overlap it."""
        blank = {vertex for vertex, text in texts.items() if text.lines[0][0] == boxes.NOTHING}
        sizes = {vertex: (0.0, SMALL * HEIGHTS[2]) if vertex in blank else text.size for vertex, text in texts.items()}
        placed = place(sizes, links, GAP, downwards=True)
        lines, labels = [], []
        for start, end in links:
            bends = placed.bends[start, end]
            first = _port(placed.centres[start], sizes[start], (bends or [placed.centres[end]])[0], 1)
            last = _port(placed.centres[end], sizes[end], (bends or [placed.centres[start]])[-1], -1)
            middle = [_port(placed.centres[end], sizes[end], last, 1)] * (end in blank)
            lines.append(Line((first, *bends, last, *middle), arrow=end in self.reads))
        for vertex, text in ((vertex, text) for vertex, text in texts.items() if vertex not in blank):
            x, y = placed.centres[vertex]
            y -= sum(text.heights) / 2
            for (box, tone), tall in zip(text.lines, text.heights, strict=True):
                labels.append(Label(box, (x, y + tall / 2), tone, text.scale))
                y += tall
        shapes = [Shape("box", placed.centres[node], sizes[node]) for node in self.reads]
        return Drawing(placed.size, tuple(lines), tuple(shapes), tuple(labels))


def _jacobian(model: Model, u: sp.Expr, v: sp.Expr) -> tuple[tuple[sp.Symbol, ...], sp.Expr]:
    """partial(u, v): whole if it is a plain matrix, and otherwise by entry, with the indices."""
    worked, (name,) = explicit(model, [nodes.Partial(u, v)])
    (clause,) = worked.network.clauses[name.name]
    found = clause.statement
    if (
        isinstance(found, Definition)
        and not found.indices
        and len(clause.axes) <= 2
        and not found.body.has(nodes.Entry)
    ):
        return (), found.body
    run = run_of(clause)
    speller = Letters(worked).for_run(run)
    loops, body = tuple(map(speller.loop, run.axes)), speller(_shortened(worked, run, u))
    indices = tuple(loop.variable for loop in loops)
    claim = Claim(name="", sides=(name[indices] if indices else name, body), loops=loops)
    if isinstance(proof := check(Prover(worked.network), worked, claim), NoProof):
        raise InputError(proof.reason)
    return indices, body


def _shortened(model: Model, run: Run, u: sp.Expr) -> Formula:
    """In terms of `u` itself, where that is shorter, as for a softmax."""
    definitions, clauses = Definitions(model.network), model.network.clauses[name_and_member(u)[0]]
    folder = Folder([rule for clause in clauses for rule in definitions.rules(clause)], definitions.written_out)
    return folder.shortened(definitions.root.assume(rows_of(run.axes)), definitions.at(run.clause, run.entry))[0]


def _port(centre: Point, size: Point, towards: Point, side: int) -> Point:
    """On the lower or the upper side, somewhat towards the other end."""
    reach = max(size[0] / 2 - 0.6, 0)
    return centre[0] + min(max((towards[0] - centre[0]) / 2, -reach), reach), centre[1] + side * size[1] / 2


def _symbol(node: Node) -> sp.Expr:
    return symbol((*node, ()))


def _at(e: sp.Basic, values: Mapping[sp.Expr, sp.Integer]) -> sp.Basic:
    """With these numbers put in. Only the arithmetic of a member's label is done."""
    if isinstance(e, nodes.Member):
        return nodes.Member(e.args[0], e.args[1].xreplace(values))
    return rebuilt(e, [_at(arg, values) for arg in e.args]) if is_compound(e) else values.get(e, e)
