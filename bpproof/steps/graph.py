"""The part of a network that lies between some variables and one target, and the chain rule at each of its nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from bpproof.model import integers, nodes, terms
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Clause, Network, indices_of, rows_of
from bpproof.model.order import Part, components
from bpproof.model.statements import Definition
from bpproof.model.terms import Range
from bpproof.steps.context import Context
from bpproof.steps.folding import Rule, rules_from
from bpproof.steps.formulas import ONE, ZERO, Formula, add, entry, multiply, same, slope, substitute
from bpproof.steps.slopes import lift, slopes, with_softmax, without_softmax

MEMBER = Unknown("index", ("@", 0))


def axes_of(shape: Iterable[Linear], mark: str = "@") -> tuple[Range, ...]:
    return tuple(Range(Unknown("index", (mark, n)), integers.ONE, size) for n, size in enumerate(shape, 1))


@dataclass(frozen=True)
class Run:
    """A whole quantity, or the members `low..high` of a family."""

    clause: Clause
    """Gives the name and the shapes."""
    members: Range | None

    @property
    def name(self) -> str:
        return self.clause.name

    @property
    def loops(self) -> tuple[Range, ...]:
        return (self.members,) if self.members and self.members.low is not self.members.high else ()

    @property
    def member(self) -> Linear | None:
        return MEMBER.linear if self.loops else self.members.low if self.members else None

    @cached_property
    def axes(self) -> tuple[Range, ...]:
        return axes_of(self.clause.shape(self.member))

    @cached_property
    def entry(self) -> Formula:
        return entry(self.name, self.member, [axis.index.linear for axis in self.axes])

    def covers(self, read: Formula) -> tuple[Linear, ...]:
        if self.members is None:
            return ()
        return read.indices[0] - self.members.low, self.members.high - read.indices[0]

    def at(self, read: Formula) -> dict[Unknown, Linear]:
        """The values of its indices at one of its entries."""
        member = {MEMBER: read.indices[0]} if self.members else {}
        return member | dict(zip(indices_of(self.axes), read.subscripts, strict=True))


def run_of(clause: Clause) -> Run:
    return Run(clause, clause.members and Range(MEMBER, clause.members.low, clause.members.high))


@dataclass(eq=False)
class Node:
    """A run whose gradient has one name, if it has any."""

    run: Run
    place: tuple[int, ...]
    """Sorts in the order of the forward pass."""
    inputs: dict[Node, None] = field(default_factory=dict)
    readers: dict[Clause, None] = field(default_factory=dict)
    reads_param: bool = False


@dataclass(frozen=True)
class Path:
    """What one reader adds to a gradient: by the chain rule, and then with its own derivative worked out."""

    reader: Clause
    stated: Formula
    worked: Formula


class Definitions:
    """A network's definitions as formulas."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.root = Context(network.facts)
        self.body, self.rules = cache(self._body), cache(self._rules)

    def _body(self, clause: Clause) -> Formula:
        if clause.body is None or not isinstance(clause.statement, Definition):
            return lift(clause.entry)
        context = self.root.assume(rows_of(clause.ranges))
        body = lift(clause.body)
        return context.settled(with_softmax(context, body) if clause.statement.body.has(nodes.Softmax) else body)

    def _rules(self, clause: Clause) -> list[Rule]:
        members = clause.members
        at = {members.index: members.low} if members and members.low is members.high else {}
        body, name = substitute(self.body(clause), at), substitute(lift(clause.entry), at)
        rows: tuple[Linear, ...] = members.rows if members and not at else ()
        masks = [factor for factor in body.factors if factor.kind == "guard" and factor.head == ">="]
        body = multiply([factor for factor in body.factors if factor not in masks], body.coefficient)
        rows += tuple(mask.indices[0] for mask in masks)
        return [] if body is name or "stop" in body.kinds else rules_from(body, name, rows, clause.name)

    @cached_property
    def assumed(self) -> list[Rule]:
        rules = []
        for hypothesis in self.network.hypotheses:
            test, *others = hypothesis.tests
            if not others and isinstance(test, terms.ValueTest) and test.relation == "==":
                context = self.root.assume(rows_of(hypothesis.ranges))
                left, right = (context.settled(lift(side)) for side in (test.left, test.right))
                rows = rows_of(hypothesis.ranges)
                rules += rules_from(left, right, rows, "") + rules_from(right, left, rows, "")
        return rules

    def clause_of(self, context: Context, read: Formula) -> Clause | None:
        return next((c for c in self.network.clauses[read.head[0]] if context.entails(c.covers(read.member))), None)

    def value(self, context: Context, read: Formula) -> Formula:
        """What defines an entry, or else the entry."""
        clause = self.clause_of(context, read)
        return read if clause is None else self.at(clause, read)

    def at(self, clause: Clause, read: Formula) -> Formula:
        return substitute(self.body(clause), dict(zip(indices_of(clause.ranges), read.indices, strict=True)))

    def written_out(self, context: Context, read: Formula) -> Formula:
        return context.replaced(self.value(context, read), "softmax", lambda _, e: without_softmax(e))


def _reached(starts: Iterable[Part], edges: Mapping[Part, Collection[Part]]) -> set[Part]:
    seen, pending = set(starts), list(starts)
    for part in pending:
        new = [other for other in edges[part] if other not in seen]
        seen.update(new)
        pending += new
    return seen


class Graph:
    def __init__(self, network: Network, target: str, variables: Collection[Part]) -> None:
        """The target is not a family. If it has axes, so has every gradient, before its own."""
        self.network, self.definitions = network, Definitions(network)
        self.target = network.clauses[target][0]
        self.lead = axes_of(self.target.shape(None), "^")
        self.top = entry(target, None, [axis.index.linear for axis in self.lead])
        self.root = self.definitions.root.assume(rows_of(self.lead))
        self.paths = cache(self._paths)
        sources = {part: dict.fromkeys(e.source for e in edges) for part, edges in network.order.edges.items()}
        self.sources = {self.clause(part): [self.clause(s) for s in found] for part, found in sources.items()}
        readers: dict[Part, list[Part]] = {part: [] for part in sources}
        for part, found in sources.items():
            for source in found:
                readers[source].append(part)
        upstream = _reached([Part(target, 0)], sources)
        active = (_reached(list(variables), readers) & upstream) | set(variables)
        self.nodes: dict[Part, Node] = {}
        self.by_name: dict[str, list[Node]] = {}
        for stage, parts in enumerate(components(sources)):
            for part in (part for part in parts if part in active):
                self._add(part, (stage, network.order.position[part.name][1]))
        for part, node in self.nodes.items():
            node.inputs |= {self.nodes[source]: None for source in sources[part] if source in active}
            node.readers |= {self.clause(r): None for r in readers[part] if r in active and r in upstream}

    def clause(self, part: Part) -> Clause:
        return self.network.clauses[part.name][part.number]

    def _add(self, part: Part, place: tuple[int, int]) -> None:
        clause = self.clause(part)
        run, reads_param = run_of(clause), any(source.role == "param" for source in self.sources[clause])
        others = self.by_name.setdefault(part.name, [])
        for node in (node for node in others[-2:] if node.reads_param and reads_param):
            if joined := self._joined(node.run, run):  # a first layer that is written apart is still a layer
                node.run, node.place, self.nodes[part] = joined, max(place, node.place), node
                return
        self.nodes[part] = Node(run, place, reads_param=reads_param)
        others.append(self.nodes[part])

    def _joined(self, a: Run, b: Run) -> Run | None:
        long, short = (a, b) if a.loops else (b, a)
        if not long.loops or not long.members or not short.members:
            return None
        if long.clause.shape(short.member) != short.clause.shape(short.member):
            return None
        for first, second in ((long.members, short.members), (short.members, long.members)):
            if first.high + 1 is second.low and self.root.entails(r.high - r.low + 1 for r in (first, second)):
                return Run(long.clause, Range(MEMBER, first.low, second.high))
        return None

    def context(self, run: Run) -> Context:
        return self.root.assume(rows_of((*run.loops, *run.axes)))

    def gradient(self, read: Formula) -> Formula:
        return slope("d", self.top, read)

    def needs(self, context: Context, e: Formula) -> Iterator[Node]:
        """The nodes whose gradients a formula reads, once for each place."""
        for inner, part in context.find(e, "slope"):
            if part.head == "d":
                read = part.args[1]
                found = self.by_name[read.head[0]]
                yield from (node for node in found if len(found) == 1 or not inner.excludes(node.run.covers(read)))

    def _paths(self, node: Node) -> list[Path]:
        context, variable = self.context(node.run), node.run.entry
        if node.run.clause is self.target:
            return [Path(self.target, same(self.top, variable), same(self.top, variable))]
        return [self._path(context, reader, variable) for reader in node.readers]

    def _path(self, context: Context, reader: Clause, variable: Formula) -> Path:
        inner, ranges, at = context, [], dict[Unknown, Linear]()
        if reader is self.target:
            at = dict(zip(indices_of(reader.axes), self.top.indices, strict=True))
        else:
            for each in reader.ranges:
                if each is reader.members and each.low is each.high:
                    at[each.index] = each.low
                    continue
                inner, over = inner.fresh(each.low.substitute(at), each.high.substitute(at))
                ranges.append(over)
                at[each.index] = over.index.linear
        read, body = substitute(lift(reader.entry), at), substitute(self.definitions.body(reader), at)
        above = ONE if reader is self.target else self.gradient(read)
        parts, ties = [], []
        for (own, source), rate in slopes(inner, body, variable.head[0]).items():
            hit = same(source, variable)
            if (part := context.total([*ranges, *own], multiply([above, rate, hit]))) is not ZERO:
                parts.append(part)
                ties.append({test for test in hit.factors if test.free.isdisjoint(indices_of(own))})
        if not parts:
            return Path(reader, ZERO, ZERO)
        # Entries of the reader that never read this entry are left out of the chain rule.
        stated = multiply([above, slope("partial", read, variable), *set.intersection(*ties)])
        stated, worked = context.total(ranges, stated), add(parts)
        return Path(reader, stated, stated if "unknown" in worked.kinds else worked)
