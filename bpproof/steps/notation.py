"""New names and index letters that follow the author's habits and clash with nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count

import sympy as sp

from bpproof.model import integers, nodes, terms
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear
from bpproof.model.model import Model
from bpproof.model.network import Clause
from bpproof.model.statements import Definition, Introduction, Statement
from bpproof.model.terms import Range
from bpproof.steps.formulas import Formula
from bpproof.steps.graph import Run
from bpproof.steps.spelling import Speller


def with_statements(model: Model, statements: Iterable[Statement]) -> Model:
    return Model(model.title, statements, file=model.file, source=model.source)


def extended(model: Model, statements: Iterable[Statement]) -> Model:
    new = list(statements)
    return with_statements(model, [*model.statements, *new]) if new else model


def head(e: sp.Expr) -> sp.Expr:
    """What is left of an entry or a member without its indices."""
    while isinstance(e, (nodes.Entry, nodes.Member)):
        e = e.args[0]
    return e


def with_parts(e: sp.Basic, new: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """Unlike `xreplace`, this lets SymPy rearrange nothing."""
    if e in new or not e.has(*new):
        return new.get(e, e)
    args = [with_parts(arg, new) for arg in e.args]
    return nodes.unevaluated(e.func, args) if e.is_Add or e.is_Mul or e.is_Pow else e.func(*args)


def expressions_in(statement: Statement) -> list[sp.Basic]:
    parts = [getattr(statement, field, None) for field in ("body", "condition")]
    return [part for part in (*parts, *getattr(statement, "sides", ())) if part is not None]


class Names:
    """Hands out names that the model does not use, not even for an index."""

    def __init__(self, model: Model) -> None:
        self.taken = {*FUNCTIONS, *nodes.WORDS, "pi"} | {
            s.name for s in model.statements if isinstance(s, Introduction)
        }
        for statement in model.statements:
            for part in (*expressions_in(statement), *(loop.variable for loop in statement.loops)):
                self.taken |= {symbol.name for symbol in part.atoms(sp.Symbol)}

    def new(self, *wanted: str) -> str:
        name = next(n for n in chain(wanted, (f"{wanted[-1]}_{n}" for n in count(2))) if n not in self.taken)
        self.taken.add(name)
        return name


class Letters:
    def __init__(self, model: Model) -> None:
        self.network = network = model.network
        self.of_name: dict[str, Sequence[str]] = {}
        habits: dict[Linear, dict[str, None]] = {}
        for clause in (clause for clauses in network.clauses.values() for clause in clauses):
            for loop in clause.statement.loops[: bool(clause.members)]:
                habits.setdefault(integers.ZERO, {})[loop.variable.name] = None
            for over in self._learn(clause):
                habits.setdefault(over.high, {})[over.index.name[0]] = None
        taken = frozenset(s.name for s in model.statements if isinstance(s, Introduction))
        self.speller = Speller(network, taken, {size: list(found) for size, found in habits.items()})

    def _learn(self, clause: Clause) -> Iterator[Range]:
        """The ranges of the indices that the author wrote in a definition."""
        if not isinstance(clause.statement, Definition) or clause.body is None:
            return
        written = {s.name for s in clause.statement.body.atoms(sp.Symbol)}
        if clause.statement.indices:
            self.of_name[clause.name] = [index.name for index in clause.statement.indices]
            yield from clause.axes
        for part in clause.body.walk():
            if isinstance(part, terms.Reduce) and part.over.index.name[0] in written:
                yield part.over
            if isinstance(part, terms.Ref):
                letters = [n.bare.name[0] for n in part.indices if n.bare and n.bare.kind == "index"]
                if len(set(letters) & written) == len(part.indices):
                    self.of_name.setdefault(part.name, letters)

    def for_run(self, run: Run, lead: Sequence[Range] = ()) -> Speller:
        speller = self.speller
        for members in run.loops:
            own = [loop.variable.name for loop in run.clause.statement.loops[:1]]
            speller = speller.lettered(members, [*own, *speller.habits.get(integers.ZERO, ()), *"ltm"])
        for axis in lead:
            speller = speller.lettered(axis, "ijk")
        letters = self.of_name.get(run.name, ())
        for place, axis in enumerate(run.axes):
            speller = speller.lettered(axis, [*letters[place : place + 1], *speller.habits.get(axis.high, ()), *"ijk"])
        return speller

    def definition(self, name: str, run: Run, body: Formula) -> Definition:
        """In matrix form, if there is one."""
        speller = self.for_run(run)
        member = None if run.member is None else speller.integer(run.member)
        loops, axes = tuple(map(speller.loop, run.loops)), tuple(map(speller.loop, run.axes))
        if (whole := speller.whole(body, run.axes)) is not None:
            return Definition(name=name, member=member, body=whole, loops=loops)
        indices = tuple(axis.variable for axis in axes)
        return Definition(name=name, member=member, indices=indices, body=speller(body), loops=loops + axes)
