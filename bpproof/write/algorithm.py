"""The training algorithm that a derivation gives: forward pass, backward pass, update."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, groupby

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.order import components
from bpproof.model.statements import Loop
from bpproof.steps.derivation import Derivation, Gradient
from bpproof.write import boxes, formulas
from bpproof.write.boxes import row
from bpproof.write.layout import Notation
from bpproof.write.outline import Algorithm, Formula, Instruction, phrase
from bpproof.write.renaming import symbols


@dataclass(frozen=True)
class _Line:
    """A formula that computes `target`. Lines of one `recurrence` feed each other, and run in its `direction`."""

    formula: Formula
    tag: str
    target: sp.Expr
    loops: tuple[Loop, ...]
    recurrence: int | None = None
    direction: int = 0


def name_of(variable: sp.Expr) -> str:
    return str(symbols([variable])[0].name)


def parameters(derivation: Derivation) -> list[Gradient]:
    clauses = derivation.model.network.clauses
    return [g for g in derivation.gradients if any(c.role == "param" for c in clauses[name_of(g.variable)])]


def algorithm(
    derivation: Derivation, notation: Notation, numbers: Mapping[statements.Statement, str], tags: Mapping[str, str]
) -> Algorithm:
    """`numbers` are those of the definitions, and `tags` those of the gradients."""
    phases = [
        ("Forward pass", tuple(_instructions(_forward(derivation, notation, numbers), notation))),
        ("Backward pass", tuple(_instructions(_backward(derivation, notation, tags), notation))),
        ("Update", tuple(_update(derivation, notation))),
    ]
    return Algorithm(tuple(phase for phase in phases if phase[1]))


def _forward(
    derivation: Derivation, notation: Notation, numbers: Mapping[statements.Statement, str]
) -> Iterator[_Line]:
    network = derivation.model.network
    order = network.order
    needed = set(order.upstream(s.name for s in symbols([derivation.of]) if s.name in network.clauses))
    graph = {part: [edge.source for edge in edges] for part, edges in order.edges.items() if part.name in needed}
    for number, group in enumerate(components(graph)):
        recurrent = len(group) > 1 or group[0] in graph[group[0]]
        for part in sorted(group, key=lambda part: (order.position[part.name], part.number)):
            statement = network.clauses[part.name][part.number].statement
            if isinstance(statement, statements.Definition):
                formula, target = formulas.definition(notation, statement), formulas.introduced(statement)
                line = _Line(formula, numbers[statement], target, statement.loops)
                yield replace(line, recurrence=number, direction=order.direction[part.name]) if recurrent else line


def _backward(derivation: Derivation, notation: Notation, tags: Mapping[str, str]) -> Iterator[_Line]:
    order = derivation.model.network.order
    for gradient in derivation.gradients:
        chain, name = gradient.whole or gradient.by_entry, name_of(gradient.variable)
        line = _Line(formulas.result(notation, chain), tags[gradient.label], gradient.variable, chain.loops)
        if order.direction[name] and any(gradient.variable.has(loop.variable) for loop in chain.loops):
            line = replace(line, recurrence=order.position[name][0], direction=-order.direction[name])
        yield line


def _instructions(lines: Iterable[_Line], notation: Notation) -> Iterator[Instruction]:
    for number, (recurrence, group) in enumerate(groupby(lines, key=lambda line: line.recurrence)):
        run = list(group)
        first, opening = run[0], "Then, " if number else ""
        rows = tuple((line.formula, line.tag) for line in run)
        if recurrence is None:
            yield Instruction(("Then compute" if number else "Compute",), rows)
        elif all(_in_step(line, first) for line in run):
            set_ = formulas.setter(notation, [], first.loops)
            turns = formulas.ranges(set_, first.loops, downwards=first.direction < 0)
            words = phrase((opening + "for {} in turn, compute").capitalize(), turns or "")
            yield Instruction(words, tuple((replace(formula, ranges=None), tag) for formula, tag in rows))
        else:
            way = "from the last member to the first" if first.direction < 0 else "from the first member to the last"
            advice = f"{opening}going {way}, compute each of these once its right side is known:"
            yield Instruction((advice.capitalize(),), rows)


def _in_step(line: _Line, first: _Line) -> bool:
    """Whether both compute member `l` at turn `l` of the same loop. Only then is their order within a turn known."""
    return len(line.loops) == 1 and line.loops == first.loops and line.target.args[1:] == (line.loops[0].variable,)


def _update(derivation: Derivation, notation: Notation) -> Iterator[Instruction]:
    rate = next(name for name in _rate_names() if not notation.names.shows(name) and name not in notation.declared)
    eta = notation.names(rate)
    rows = []
    for gradient in parameters(derivation):
        loops = [loop for loop in gradient.by_entry.loops if gradient.variable.has(loop.variable)]
        slope = nodes.D(derivation.of, gradient.variable)
        set_ = formulas.setter(notation, [slope], loops)
        moved = row(set_(gradient.variable), boxes.MINUS, eta, boxes.THIN, set_(slope))
        rows.append((Formula(set_(gradient.variable), boxes.GETS, moved, formulas.ranges(set_, loops)), ""))
    if rows:
        words = "Only when every gradient is known, take a step against it, with a learning rate {}:"
        yield Instruction(phrase(words, row(eta, boxes.relation(">", ">"), boxes.digits("0"))), tuple(rows))


def _rate_names() -> Iterator[str]:
    yield from ("eta", "alpha", "rho", "rate")
    yield from (f"rate{n}" for n in count(1))
