"""The backward pass: which gradients get an equation of their own, and the way from the chain rule to each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from bpproof.model.integers import Linear
from bpproof.model.network import Clause
from bpproof.steps.context import Context
from bpproof.steps.folding import Folder, denominators
from bpproof.steps.formulas import ZERO, Formula, add, slope, substitute
from bpproof.steps.graph import MEMBER, Graph, Node, Path, Run

SEARCH, NO_FOLDING, ONE_STEP = range(3)
"""How hard to look for a closed form. The later ones are for when the kernel cannot follow."""
LONGEST, LONGEST_ON_THE_WAY = 60, 160
MOST_UNFOLDED, LOOKAHEAD = 12, 4


@dataclass(frozen=True)
class Line:
    formula: Formula
    move: Literal["chain rule", "differentiate", "both", "fold"]
    subject: Node
    names: tuple[str, ...]
    """The definitions that it uses. An empty name stands for an assumption."""
    readers: tuple[Formula, ...] = ()
    """The entries through which the chain rule goes."""


@dataclass(frozen=True)
class Equation:
    node: Node
    run: Run
    lines: tuple[Line, ...]

    @property
    def result(self) -> Formula:
        return self.lines[-1].formula


@dataclass(frozen=True)
class _Draft:
    run: Run
    formula: Formula
    lines: tuple[Line, ...] = ()
    unfolded: tuple[Node, ...] = ()
    used: tuple[Clause, ...] = ()


class _Split(Exception):
    """The members from `cut` on are read by other definitions than those before."""

    def __init__(self, cut: Linear) -> None:
        self.cut = cut


class Backward:
    def __init__(self, graph: Graph, wanted: Collection[Node], named: Collection[Node], effort: Mapping[str, int]):
        """The gradients in `named` have names already. `effort` is by quantity, and "" gives the least for all."""
        self.graph, self.effort = graph, effort
        self.kept = {*named, *wanted}
        self._alone = cache(self._by_itself)
        self.simple: set[Node] = set()
        for node in sorted(set(graph.nodes.values()), key=lambda node: node.place, reverse=True):
            if self._is_simple(node):
                self.simple.add(node)
        self.equations: list[Equation] = []
        self.read: dict[Node, None] = {}
        """The nodes whose gradients stand on the right of some equation."""
        self._find(wanted)
        if any(line.subject in self.read and line.subject is not e.node for e in self.equations for line in e.lines):
            self._find(wanted)  # a gradient was written out in one place before another place gave it a name

    def _find(self, wanted: Iterable[Node]) -> None:
        self.equations, self.read = [], {}
        pending = list(dict.fromkeys(wanted))
        seen = set(pending)
        for node in pending:
            for equation in self._equations(node, node.run):
                self.equations.append(equation)
                needs = dict.fromkeys(self.graph.needs(self.graph.context(equation.run), equation.result))
                self.read |= needs
                self.kept.update(needs)
                pending += [other for other in needs if other not in seen]
                seen.update(needs)

    def _is_simple(self, node: Node) -> bool:
        """Whether its gradient is a constant, or another name for a quantity, and so not worth a name."""
        e = add(path.worked for path in self.graph.paths(node))
        if not e.kinds <= {"number", "whole", "mul", "power", "entry", "slope", "guard"}:
            return False
        return sum(bool(f.names or "slope" in f.kinds) for f in e.factors) <= 1 and not denominators(e)

    def _equations(self, node: Node, run: Run) -> Iterator[Equation]:
        try:
            lines = self._derive(node, run).lines
        except _Split as split:
            (members,) = run.loops
            parts = [replace(members, low=split.cut), replace(members, high=split.cut - 1)]
            for part in parts[:: self.graph.network.order.direction[run.name] or 1]:
                yield from self._equations(node, Run(run.clause, part))
        else:
            yield Equation(node, run, lines)

    def _derive(self, node: Node, run: Run) -> _Draft:
        draft = self._unfolded(_Draft(run, self.graph.gradient(run.entry)), node, node)
        refused = {node}
        while self._effort(run) < ONE_STEP and len(draft.unfolded) < MOST_UNFOLDED:
            candidates = [other for other in self._candidates(draft) if other not in refused]
            if not candidates:
                break
            better = self._better(draft, node, candidates[0])
            refused.update(() if better else candidates[:1])
            draft = better or draft
        return draft

    def _effort(self, run: Run) -> int:
        return max(self.effort.get("", SEARCH), self.effort.get(run.name, SEARCH))

    def _candidates(self, draft: _Draft) -> list[Node]:
        """The gradients that a draft reads, in the order of the forward pass."""
        needs = dict.fromkeys(self.graph.needs(self.graph.context(draft.run), draft.formula))
        return sorted(needs, key=lambda node: node.place)

    def _is_private(self, draft: _Draft, node: Node) -> bool:
        """Whether no other equation would read its gradient, and authors would not name it either."""
        if node in self.kept or node in draft.unfolded or any(source not in draft.unfolded for source in node.inputs):
            return False
        if not node.reads_param or draft.formula.kind == "slope":
            return True
        # What joins a param to something else is a layer. What is computed from the param alone is not.
        seen, is_statistic = {each.run.name for each in draft.unfolded}, len(node.run.axes) < len(draft.run.axes)
        return all(c.name in seen or (is_statistic and not c.axes) for c in self.graph.sources[node.run.clause])

    def _better(self, draft: _Draft, node: Node, other: Node) -> _Draft | None:
        """The draft with the gradient in `other` put in, if that reads better than a name for it."""
        if other in draft.unfolded and other not in self.simple:
            return None
        is_layer = other.reads_param and other.run.members is not None
        if other in self.simple and other not in self.kept and not is_layer:
            return self._unfolded(draft, node, other, strict=True)
        if not self._is_private(draft, other):
            if not any(denominators(path.worked) for path in self.graph.paths(other)) or self._effort(draft.run):
                return None
            return self._cancelling(draft, node, other)
        trial = self._unfolded(draft, node, other)
        is_statistic = len(other.run.axes) < len(draft.run.axes)
        if is_statistic or (other.run.loops and not draft.run.loops and draft.run.members):
            return trial if trial.formula.size <= LONGEST_ON_THE_WAY else None
        if _stands_once(draft.formula, other) and trial.formula.size <= LONGEST:
            return trial
        apart = draft.formula.size
        for _ in range(LOOKAHEAD):
            apart += self._alone(trial.unfolded[-1]).size - 2
            if trial.formula.size < min(apart - 2, LONGEST):
                return trial
            further = [each for each in self._candidates(trial) if self._is_private(trial, each)]
            if not further or trial.formula.size > LONGEST_ON_THE_WAY:
                break
            trial = self._unfolded(trial, node, further[0])
        return None

    def _cancelling(self, draft: _Draft, node: Node, other: Node) -> _Draft | None:
        """Put in a gradient that others read too, if its denominators then cancel."""
        if not any(other.run.name in base.names for base in denominators(self._alone(other))):
            return None
        trial = self._unfolded(draft, node, other)
        left = any(other.run.name in base.names for base in denominators(trial.formula))
        return trial if not left and trial.formula.size <= draft.formula.size + 8 else None

    def _by_itself(self, node: Node) -> Formula:
        """What an equation of its own would say."""
        paths = self.graph.paths(node)
        folder = self._folder(path.reader for path in paths)
        return folder.shortened(self.graph.context(node.run), add(path.worked for path in paths))[0]

    def _folder(self, used: Iterable[Clause]) -> Folder:
        definitions = self.graph.definitions
        clauses = dict.fromkeys(c for clause in used for c in (clause, *self.graph.sources[clause]))
        rules = [rule for clause in clauses for rule in definitions.rules(clause)]
        return Folder([*rules, *definitions.assumed], definitions.written_out)

    def _unfolded(self, draft: _Draft, node: Node, other: Node, strict: bool = False) -> _Draft:
        """Apply the chain rule to the gradient in `other`, work out the derivatives, and shorten the result."""
        context, readers = self.graph.context(draft.run), dict[Clause, None]()

        def put(inner: Context, e: Formula, worked: bool) -> Formula:
            read = e.args[1]
            if e.head != "d" or read.head[0] != other.run.name or not inner.entails(other.run.covers(read)):
                return e
            paths = list(self._paths_at(inner, other, read))
            readers.update({path.reader: None for path in paths})
            result = add(path.worked if worked else path.stated for path in paths)
            if result is slope("partial", self.graph.top, read):  # the target alone reads it
                return slope("given", self.graph.top, read)
            return result

        worked = context.settled(context.replaced(draft.formula, "slope", lambda c, e: put(c, e, True)))
        self._require_uniform(draft.run, worked)
        stated = context.replaced(draft.formula, "slope", lambda c, e: put(c, e, False))
        names, used = tuple(dict.fromkeys(c.name for c in readers)), (*draft.used, *readers)
        short, sources = (worked, []) if self._effort(draft.run) else self._folder(used).shortened(context, worked)
        through = tuple(e.args[0] for e in stated.walk() if e.kind == "slope" and e.head == "partial")
        lines = [
            Line(stated, "chain rule", other, names, through),
            Line(worked, "differentiate", other, names, through),
        ]
        if draft.lines and (strict or stated.size > LONGEST // 2):
            lines = [Line(worked, "both", other, names, through)]
        if sources or short.size < worked.size - 4:
            lines.append(Line(short, "fold", other, tuple(sources)))
        else:
            lines[-1] = replace(lines[-1], formula=short)
        return _Draft(draft.run, short, (*draft.lines, *lines), (*draft.unfolded, other), used)

    def _paths_at(self, context: Context, node: Node, read: Formula) -> Iterator[Path]:
        at = node.run.at(read)
        for path in self.graph.paths(node):
            worked = context.settled(substitute(path.worked, at))
            if worked is not ZERO:
                yield Path(path.reader, context.settled(substitute(path.stated, at)), worked)

    def _require_uniform(self, run: Run, e: Formula) -> None:
        """A run is cut where a guard changes, if that is inside it at every size."""
        for members in run.loops if "guard" in e.kinds else ():
            for test in (part for part in e.walk() if part.kind == "guard" and part.free == {MEMBER}):
                end = test.indices[0].solve(MEMBER)
                if end is None:
                    continue
                rises = test.indices[0].coefficient(MEMBER) > 0
                for cut in [end, end + 1] if test.head != ">=" else [end if rises else end + 1]:
                    rows = (cut - members.low, members.high + 1 - cut)
                    if all(row.terms or row.constant for row in rows) and self.graph.root.entails(rows):
                        raise _Split(cut)


def _stands_once(e: Formula, node: Node) -> bool:
    """Whether the gradient in a node is read in one place, and not summed over there."""
    reads = [part.args[1] for part in e.walk() if part.kind == "slope" and part.args[1].head[0] == node.run.name]
    return len(reads) == 1 and reads[0].free <= e.free
