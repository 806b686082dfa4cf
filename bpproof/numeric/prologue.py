"""The first lines of an exported pass: sizes are read off the arrays, and families are numbered as in the model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import sympy as sp

from bpproof.model.integers import ZERO, Linear, Unknown
from bpproof.model.terms import IndexTest, Range
from bpproof.numeric.code import Block, Printer
from bpproof.numeric.places import Place, Variables
from bpproof.numeric.sizes import given_clauses


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.']){name}\b", text))


class Prologue:
    """`inputs` are the model's names for the arguments."""

    def __init__(self, variables: Variables, inputs: Sequence[str]) -> None:
        self._variables, self._network, self._inputs = variables, variables.network, inputs
        self.counter = variables.names.new("member")
        self._steps: list[tuple[str, str | None]] = []
        """Each variable with its value, or with None if it must be passed."""
        self._scalar_sizes()
        self._steps += [(self._name(n), self._numbered(self._name(n), runs)) for n in inputs if (runs := self.runs(n))]
        self._families_of_sizes()

    def before(self, body: str) -> tuple[list[str], list[str]]:
        """The lines that the body needs, and the sizes that no array shows."""
        lines, passed = list[str](), list[str]()
        for name, value in reversed(self._steps):
            if mentions("\n".join([body, *lines]), name):
                if value is None:
                    passed.insert(0, name)
                else:
                    lines.insert(0, f"{name} = {value}")
        return lines, passed

    def runs(self, name: str) -> list[Range]:
        """The members of a family that are given."""
        clauses = given_clauses(self._network, name) if name in self._network.clauses else []
        return [clause.members for clause in clauses if clause.members]

    def members(self, runs: Sequence[Range]) -> str:
        ranges = [f"range({self._code(run.low)}, {self._code(run.high + 1)})" for run in runs]
        return f"sorted([{', '.join(f'*{each}' for each in ranges)}])" if ranges[1:] else ranges[0]

    def _numbered(self, items: str, runs: Sequence[Range]) -> str:
        if runs[1:]:
            return f"dict(zip({self.members(runs)}, {items}))"
        return f"dict(enumerate({items}, {self._code(runs[0].low)}))"

    def _name(self, name: str) -> str:
        return self._variables[name].name

    def _code(self, n: Linear, member: Unknown | None = None) -> str:
        numbers = {member: self.counter} if member else {}
        place = Place(Block(self._variables.names), {}, self._variables, self._network.facts, numbers=numbers)
        code = place.number(n)
        for temporary, value in reversed(place.block.values.items()):
            code = code.xreplace({temporary: value})
        return Printer().doprint(code)

    def _shapes(self) -> Iterator[tuple[str, Range | None, Sequence[Linear]]]:
        """For each input, or family of one run, its shape."""
        for name in self._inputs:
            if name in self._network.labels:
                yield self._name(name), None, self._network.labels[name].shape
            elif len(clauses := given_clauses(self._network, name)) == 1:
                yield self._name(name), clauses[0].members, clauses[0].shape(None)

    def _measures(self) -> Iterator[tuple[Linear, sp.Expr]]:
        """Sizes, each with code for its value while the families are still lists."""
        for name, run, shape in self._shapes():
            for axis, size in enumerate(shape):
                yield size, sp.Symbol(f"{name}{'[0]' if run else ''}.shape[{axis}]")
        for name in self._inputs:
            if runs := self.runs(name):
                yield sum((run.high - run.low + 1 for run in runs), ZERO), sp.Symbol(f"len({self._name(name)})")
        for each in self._network.hypotheses:
            match each.tests:
                case (IndexTest("==", difference),):
                    yield difference, sp.S.Zero

    def _scalar_sizes(self) -> None:
        sizes = [size.value.bare for size in self._network.sizes.values() if size.members is None]
        pending = [size for size in dict.fromkeys(sizes) if size and size.kind == "size" and not size.indices]
        measures = [(n, x) for n, x in self._measures() if not n.free and not any(map(_is_member, n.unknowns()))]
        while pending:
            solvable = (
                (size, n.coefficient(size), rest, length)
                for n, length in measures
                for size in pending
                if n.coefficient(size)
                and {*pending}.isdisjoint((rest := n - size.linear * n.coefficient(size)).unknowns())
            )
            size, factor, rest, length = next(solvable, (pending[0], 0, ZERO, None))
            value = f"{length} - ({self._code(rest)})" if rest is not ZERO else str(length)
            value = value if factor == 1 else f"({value}) // {factor}"
            self._steps.append((self._name(size.name), value if factor else None))
            pending.remove(size)

    def _families_of_sizes(self) -> None:
        for name, declared in self._network.sizes.items():
            if (
                declared.members is None
                or not (size := declared.value.bare)
                or (size.kind, size.name) != ("size", name)
            ):
                continue
            parts = []
            for array, run, shape in self._shapes():
                for axis, n in enumerate(shape):
                    if n.bare and (n.bare.kind, n.bare.name) == ("size", name):
                        key = self._code(n.bare.indices[0], run.index if run else None)
                        each = (
                            f"[{self.counter}].shape[{axis}] for {self.counter} in {array}"
                            if run
                            else f".shape[{axis}]"
                        )
                        parts.append(f"{{{key}: {array}{each}}}")
            own = self._name(name)
            self._steps += (
                [(own, " | ".join(parts))] if parts else [(own, None), (own, self._numbered(own, [declared.members]))]
            )


def _is_member(u: Unknown) -> bool:
    return u.kind == "size" and bool(u.indices)
