"""From a network for one example to one for many: all that depends on the data gets one more axis, in front."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from bpproof.model.integers import ONE, Linear, Unknown
from bpproof.model.network import Clause, Network, SizeDeclaration, names_in
from bpproof.model.order import Edge, Order, Part
from bpproof.model.terms import Range, Reduce, Ref, Term
from bpproof.numeric.sizes import labels_in

ROW = Unknown("index", ("#row", 0))
"""No index of a model has this name."""


@dataclass(frozen=True)
class Rows:
    """`data` names the inputs that come a row for each example. If `summed`, results are summed over the rows.

    The gradient of a sum is the sum of the gradients, so the equations proved for one example are all that is needed.
    """

    data: Collection[str]
    summed: bool

    def applied(
        self, network: Network, results: Sequence[str], derived: set[str]
    ) -> tuple[Network, list[str], set[str]]:
        """The network over all rows, with the names in it of the results and of all that the chain rule has made."""
        lifted = _Lifted(network, self.data)
        read = {source for name in network.order.upstream(results) for source in network.order.reads[name]}
        names = {
            name: lifted.total(name, name in read) if self.summed else lifted.names.get(name, name) for name in results
        }
        made = {new for old, new in (*names.items(), *lifted.names.items()) if old in derived}
        return replace(lifted.network, order=Order(lifted.edges)), [names[name] for name in results], derived | made


class _Lifted:
    def __init__(self, one: Network, data: Collection[str]) -> None:
        self._one, self._data = one, data
        self.network = replace(one, sizes=dict(one.sizes), labels=dict(one.labels), clauses=dict(one.clauses))
        self.edges = dict(one.order.edges)
        size = self._fresh("rows")
        self._over = Range(ROW, ONE, Unknown("size", size).linear)
        self.network.sizes[size] = SizeDeclaration(None, self._over.high)
        for name in one.labels.keys() & data:
            self.network.labels[name] = replace(one.labels[name], shape=(self._over.high, *one.labels[name].shape))
        varying = one.following(self._reads_data)
        # The members of a family that all rows share, such as a learnt first state, keep the family's name.
        self.names = {
            name: name if name in data or all(c.body for c in clauses) else self._fresh(f"{name}_rows")
            for name, clauses in one.clauses.items()
            if name in varying or name in data
        }
        self._done: dict[Term, Term] = {}
        for name in self.names:
            self._lift(name)

    def _fresh(self, stem: str) -> str:
        taken = {*self.network.sizes, *self.network.labels, *self.network.functions, *self.network.clauses}
        return next(name for n in count() if (name := stem + "_" * n) not in taken)

    def _reads_data(self, body: Term) -> bool:
        return not (labels_in([body]) | names_in([body])).isdisjoint(self._data)

    def _add(self, name: str, clauses: Sequence[tuple[Clause, Sequence[Edge]]]) -> str:
        self.network.clauses[name] = [replace(clause, name=name) for clause, _ in clauses]
        self.edges |= {Part(name, number): edges for number, (_, edges) in enumerate(clauses)}
        return name

    def _lift(self, name: str) -> None:
        found = []
        for number, clause in enumerate(self._one.clauses[name]):
            axes = (self._over, *clause.axes)
            if clause.body is None and name not in self._data:
                found.append(
                    (replace(clause, role="defined", axes=axes, body=clause.entry), [Edge(Part(name, number))])
                )
                continue
            edges = [
                edge._replace(source=edge.source._replace(name=self.names.get(edge.source.name, edge.source.name)))
                for edge in self._one.order.edges[Part(name, number)]
            ]
            found.append((replace(clause, axes=axes, body=self._mapped(clause.body), value=None), edges))
        self._add(self.names[name], found)

    def total(self, name: str, is_read: bool) -> str:
        """What nothing else reads is summed as it is computed: a weight's gradient is then one matrix product."""
        found, lifted = [], self.names.get(name, name)
        for number, clause in enumerate(self._one.clauses[name]):
            part = Part(lifted, number)
            inline = clause.body is not None and not is_read
            body = Reduce("sum", self._over, self._mapped(clause.body if inline else clause.entry))
            found.append((replace(clause, role="defined", body=body), self.edges[part] if inline else [Edge(part)]))
        return self._add(self._fresh(f"{name}_total"), found)

    def _mapped(self, x: Any) -> Any:
        """A term or a field of one, at the row `ROW`. Terms that were one object stay one."""
        if isinstance(x, tuple):
            return tuple(map(self._mapped, x))
        if isinstance(x, Linear):
            return x.map(self._label)
        if isinstance(x, Range):
            return Range(x.index, self._mapped(x.low), self._mapped(x.high))
        if not isinstance(x, Term):
            return x
        if x not in self._done:
            fields = {key: self._mapped(value) for key, value in vars(x).items()}
            if isinstance(x, Ref) and x.name in self.names:
                fields |= {"name": self.names[x.name], "indices": (ROW.linear, *fields["indices"])}
            self._done[x] = x if fields == vars(x) else type(x)(**fields)
        return self._done[x]

    def _label(self, u: Unknown) -> Linear | None:
        if u.kind != "label" or u.name not in self._data:
            return None
        return u.at((*u.indices[:2], ROW.linear, *self._mapped(u.indices[2:])))
