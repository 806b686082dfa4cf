"""The training algorithm that a derivation gives: forward pass, backward pass, update."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from bpproof.model import nodes, statements
from bpproof.model.network import Network
from bpproof.steps.derivation import Derivation, Gradient
from bpproof.write import boxes, formulas
from bpproof.write.boxes import row
from bpproof.write.layout import Notation
from bpproof.write.outline import Algorithm, Formula, Instruction, Text, phrase
from bpproof.write.reading import clauses_read, name_and_member
from bpproof.write.renaming import symbols
from bpproof.write.schedule import Assignment, Stage, stages


@dataclass(frozen=True)
class _Line:
    assignment: Assignment
    formula: Formula
    tag: str


def parameters(derivation: Derivation) -> list[Gradient]:
    """The gradients in what training updates."""
    network = derivation.model.network
    return [gradient for gradient in derivation.gradients if _is_param(network, gradient)]


def _is_param(network: Network, gradient: Gradient) -> bool:
    name, _ = name_and_member(gradient.variable)
    clauses = clauses_read(network, name, [gradient.variable], gradient.by_entry.loops)
    return all(clause.role == "param" for clause in clauses)


def algorithm(
    derivation: Derivation, notation: Notation, numbers: Mapping[statements.Statement, str], tags: Mapping[str, str]
) -> Algorithm:
    """`numbers` are those of the definitions, and `tags` those of the gradients."""
    network = derivation.model.network
    needed = set(network.order.upstream(s.name for s in symbols([derivation.of]) if s.name in network.clauses))
    chains = {tags[g.label]: g.whole or g.by_entry for g in derivation.gradients}
    derived = {name_and_member(chain.left)[0] for chain in chains.values()}
    read = {symbol.name for symbol in symbols(chain.result for chain in chains.values())}
    given = read - derived
    forward: list[_Line] = []
    backward: list[_Line] = []
    for s, number in numbers.items():
        # A gradient that has no equation is that of an arbitrary loss, and the backward pass starts from it.
        if isinstance(s, statements.Definition) and (s.name in needed or s.name in given):
            assignment = Assignment(formulas.introduced(s), s.body, s.loops, s.indices)
            (forward if s.name in needed else backward).append(
                _Line(assignment, formulas.definition(notation, s), number)
            )
    for tag, chain in chains.items():
        backward.append(_Line(Assignment(chain.left, chain.result, chain.loops), formulas.result(notation, chain), tag))
    phases = [
        ("Forward pass", _instructions(network, forward, notation)),
        ("Backward pass", _instructions(network, backward, notation)),
        ("Update", tuple(_update(derivation, notation))),
    ]
    return Algorithm(tuple(phase for phase in phases if phase[1]))


def _instructions(network: Network, lines: Sequence[_Line], notation: Notation) -> tuple[Instruction, ...]:
    found: list[Instruction] = []
    plain = False  # whether the last instruction is a list that the next line can join
    for stage in stages(network, [line.assignment for line in lines]):
        run = [lines[number] for number in stage.numbers]
        rows = tuple((line.formula, line.tag) for line in run)
        if stage.recurrent:
            found.append(_loop(stage, run, notation, "Then, " if found else ""))
        elif plain:
            found[-1] = replace(found[-1], formulas=found[-1].formulas + rows)
        else:
            found.append(Instruction(("Then compute" if found else "Compute",), rows))
        plain = not stage.recurrent
    return tuple(found)


def _loop(stage: Stage, run: Sequence[_Line], notation: Notation, opening: str) -> Instruction:
    def said(words: str, *subjects: boxes.Box) -> Text:
        return phrase((opening + words).capitalize(), *subjects)

    rows = tuple((line.formula, line.tag) for line in run)
    loops = [line.assignment.members for line in run]
    first = loops[0]
    if first is None or not stage.direction or any(loop is None or loop.variable != first.variable for loop in loops):
        return Instruction(said("member by member, compute each of these once its right side is known:"), rows)
    set_ = formulas.setter(notation, [], [first])
    if all(line.assignment.loops == (first,) for line in run):
        turns = formulas.ranges(set_, [first], downwards=stage.direction < 0) or boxes.NOTHING
        return Instruction(said("for {} in turn, compute", turns), tuple((replace(f, ranges=None), n) for f, n in rows))
    way = "from the last to the first" if stage.direction < 0 else "from the first to the last"
    words = "for each {} " + way + ", compute in this order those whose range holds it:"
    return Instruction(said(words, set_(first.variable)), rows)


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
        words = "Only now, with a learning rate {}, set"
        yield Instruction(phrase(words, row(eta, boxes.relation(">", ">"), boxes.digits("0"))), tuple(rows))


def _rate_names() -> Iterator[str]:
    yield from ("eta", "alpha", "rho", "rate")
    yield from (f"rate{n}" for n in count(1))
