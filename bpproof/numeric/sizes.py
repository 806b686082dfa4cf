"""Reading a network's sizes off the shapes of the arrays that it is given, and checking that all agree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import sympy as sp

from bpproof.model.elaborate import Elaborator
from bpproof.model.integers import ZERO, Linear, Unknown, integer
from bpproof.model.network import Clause, Network
from bpproof.model.scope import Scope
from bpproof.model.source import InputError
from bpproof.model.spelling import integer_expression
from bpproof.model.tensors import shape_text
from bpproof.model.terms import IndexTest, Range, Term, integers_in

Shape = tuple[int, ...]
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")


class OpenSizeError(InputError):
    """A size is needed that nothing settles."""


class Measure(NamedTuple):
    """`place` shows that `size` is `length`. `written` is how the model spells that size."""

    size: Linear
    length: int
    place: str
    written: str


@dataclass(frozen=True)
class Layout:
    sizes: dict[Unknown, Linear]
    members: dict[str, list[int]]
    """For each family that was given, the member that each item of its list is."""

    def reduced(self, n: Linear) -> Linear:
        """Once `L` is put in, `n{L}` is another size that may be known."""
        while (after := n.substitute(self.sizes)) is not n:
            n = after
        return n

    def number(self, n: Linear) -> int:
        found = self.reduced(n)
        for size in (u for u in found.unknowns() if u.kind == "size" and not any(i.terms for i in u.indices)):
            example = "[...]" if size.indices else "..."
            raise OpenSizeError(
                f"no array shows the size `{size}`", help=f"pass it as a keyword: `{size.name}={example}`"
            )
        return found.constant

    def run(self, members: Range) -> range:
        return range(self.number(members.low), self.number(members.high) + 1)


def given_clauses(network: Network, name: str) -> list[Clause]:
    return [clause for clause in network.clauses[name] if clause.body is None]


def labels_in(terms: Iterable[Term]) -> set[str]:
    return {u.name for term in terms for n in integers_in(term) for u in n.unknowns() if u.kind == "label"}


def params_of(network: Network) -> list[str]:
    return [name for name, clauses in network.clauses.items() if any(clause.role == "param" for clause in clauses)]


def layout(network: Network, given: Mapping[str, Any]) -> Layout:
    """`given` has a shape for a tensor and a number for a size, or a tuple of those for a family."""
    reader = _Reader(network)
    families = {name: given[name] for name in given if _runs(network, name)}
    for name in (name for name in given if name not in families):
        reader.add(name, None, given[name])
    for name in sorted(families, key=lambda name: not families[name]):
        runs = _runs(network, name)
        count = sum((run.high - run.low + 1 for run in runs), ZERO)
        reader.solve()
        if families[name] or reader.found.reduced(count).terms:  # an empty range may have a negative count
            spelled = ", ".join(f"{name}{{{r.low}{'' if r.low is r.high else f'..{r.high}'}}}" for r in runs)
            reader.measures.append(Measure(count, len(families[name]), f"the list `{name}`", f"one each for {spelled}"))
    reader.solve()
    for name, items in families.items():
        members = sorted(m for run in _runs(network, name) for m in reader.found.run(run))
        if len(members) != len(items):
            raise InputError(f"the list `{name}` has length {len(items)}, but the family has {len(members)} member(s)")
        reader.found.members[name] = members
        for member, item in zip(members, items, strict=True) if name not in network.functions else ():
            reader.add(name, member, item)
    reader.solve()
    reader.solve_together()
    reader.check()
    return reader.found


def _runs(network: Network, name: str) -> list[Range]:
    if name in network.clauses:
        return [clause.members for clause in given_clauses(network, name) if clause.members]
    if name in network.functions:
        reader = Elaborator(network, network.functions[name], network.facts)
        ends = [(reader.linear(end, Scope()) for end in loop[1:]) for loop in network.functions[name].loops]
        return [Range(reader.fresh("l"), low, high) for low, high in ends]
    members = network.sizes[name].members if name in network.sizes else None
    return [members] if members else []


class _Reader:
    def __init__(self, network: Network) -> None:
        self.network, self.found = network, Layout({}, {})
        self.measures: list[Measure] = []
        self._sources: dict[Unknown, str] = {}

    def add(self, name: str, member: int | None, found: Any) -> None:
        label, at = name if member is None else f"{name}{{{member}}}", None if member is None else integer(member)
        if name in self.network.sizes:
            size = self.network.sizes[name]
            value = size.value.substitute({size.members.index: at} if size.members and at else {})
            self.measures.append(Measure(value, found, f"the keyword `{name}`", label))
            return
        if name in self.network.labels:
            shape = self.network.labels[name].shape
        else:
            clauses = given_clauses(self.network, name)
            shape = next(c for c in clauses if not c.members or member in self.found.run(c.members)).shape(at)
        if len(found) != len(shape):
            wanted = (
                f"{len(shape)} {'axis' if len(shape) == 1 else 'axes'}, {shape_text(shape)}" if shape else "no axis"
            )
            raise InputError(f"`{label}` has shape {found}, but it must have {wanted}")
        for axis, (size_, length) in enumerate(zip(shape, found, strict=True)):
            which = f"the {_ORDINALS[axis]} axis" if axis < len(_ORDINALS) else f"axis number {axis + 1}"
            self.measures.append(Measure(size_, length, f"{which} of `{label}`", str(size_)))

    def solve(self) -> None:
        """Settle each size that is the only unknown in some measure, until no more can be."""
        while True:
            before = len(self.found.sizes)
            for measure in chain(self.measures, self._assumed()):
                self._settle(measure)
            if len(self.found.sizes) == before:
                return

    def solve_together(self) -> None:
        """What no single linear measure settles: `n*n`, or `m+K` beside `m+2*K`."""
        left = [(self.found.reduced(m.size), m) for m in self.measures]
        left = [(n, m) for n, m in left if n.terms and all(u.kind in ("size", "product") for u in n.unknowns())]
        symbols = {u: sp.Dummy(integer=True, positive=True) for n, _ in left for u in n.unknowns() if u.kind == "size"}
        equations = {integer_expression(n, symbols) - m.length for n, m in left}
        solutions = sp.solve(equations, list(symbols.values()), dict=True) if equations else [{}]
        if not solutions:
            found = "; ".join(f"{m.place}, {m.written}, has length {m.length}" for _, m in left)
            raise InputError(f"no whole sizes fit: {found}")
        for size, symbol in symbols.items() if len(solutions) == 1 else ():
            if solutions[0].get(symbol, symbol).is_Integer:
                self.found.sizes[size], self._sources[size] = integer(int(solutions[0][symbol])), "the shapes together"
        self.solve()

    def _settle(self, measure: Measure) -> None:
        rest = self.found.reduced(measure.size)
        if not rest.terms and rest.constant != measure.length:
            origins = dict.fromkeys(self._sources[u] for u in self._mentioned(measure.size))
            reason = f"{measure.written}, as set by {' and '.join(origins)}" if origins else measure.written
            reason = "" if reason == str(rest.constant) else f" ({reason})"
            raise InputError(f"{measure.place} has length {measure.length}, but it must be {rest.constant}{reason}")
        if (
            len(rest.terms) == 1
            and (size := rest.terms[0][0]).kind == "size"
            and not any(i.terms for i in size.indices)
        ):
            value, remainder = divmod(measure.length - rest.constant, rest.terms[0][1])
            if remainder or value < 1:
                cause = f"{measure.place} has length {measure.length}, which {rest} is for no whole {size} from 1 up"
                raise InputError(cause)
            self.found.sizes[size], self._sources[size] = integer(value), measure.place

    def _mentioned(self, n: Linear) -> list[Unknown]:
        """The sizes in it that have been settled."""
        sizes = [Unknown(u.kind, u.name, tuple(map(self.found.reduced, u.indices))) for u in n.unknowns()]
        return [size for size in sizes if size in self._sources]

    def _assumptions(self) -> Iterator[tuple[str, list[IndexTest]]]:
        """Those about sizes, once for each choice of their indices. One of the tests must hold."""
        for each in self.network.hypotheses:
            tests = [test for test in each.tests if isinstance(test, IndexTest)]
            for values in self._choices(each.ranges, {}) if len(tests) == len(each.tests) else ():
                yield each.text, [IndexTest(t.relation, t.difference.substitute(values)) for t in tests]

    def _choices(self, ranges: Sequence[Range], values: dict[Unknown, Linear]) -> Iterator[dict[Unknown, Linear]]:
        if not ranges:
            yield values
            return
        low, high = (self.found.reduced(n.substitute(values)) for n in (ranges[0].low, ranges[0].high))
        for value in () if low.terms or high.terms else range(low.constant, high.constant + 1):
            yield from self._choices(ranges[1:], {**values, ranges[0].index: integer(value)})

    def _assumed(self) -> Iterator[Measure]:
        """An assumed equality can give a size that no array shows."""
        for text, (test, *others) in self._assumptions():
            if not others and test.relation == "==" and self.found.reduced(test.difference).terms:
                yield Measure(test.difference, 0, f"the difference of the two sides of `{text}`", "0")

    def check(self) -> None:
        """The model was shown to fit only at sizes that meet its assumptions."""
        for measure in self.measures:
            self.found.number(measure.size)
        for text, tests in self._assumptions():
            cases = [[self.found.reduced(row) for row in case] for test in tests for case in test.cases(True)]
            if all(any(not row.terms and row.constant < 0 for row in case) for case in cases):
                sizes = {u: self.found.sizes[u] for test in tests for u in self._mentioned(test.difference)}
                raise InputError(f"the model assumes `{text}`, but {', '.join(f'{u} = {n}' for u, n in sizes.items())}")
