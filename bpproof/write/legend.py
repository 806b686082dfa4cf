"""What a handout says around its equations: the symbols, the conventions that it uses, and the scope of the proof."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import sympy as sp

from bpproof.model import nodes, statements, terms
from bpproof.model.model import Model
from bpproof.model.network import Clause, Network
from bpproof.model.source import InputError
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Introduction, Statement
from bpproof.steps.derivation import Derivation
from bpproof.write import boxes, formulas
from bpproof.write.boxes import joined
from bpproof.write.bp import expressions_of, statement_text, value_text
from bpproof.write.layout import Convention, Notation
from bpproof.write.outline import Code, Inline, Reference, Table, Text, listed, phrase

LONGEST_VALUE = 60
Numbers = Mapping[Statement, str]


def symbol_table(model: Model, notation: Notation, shown: Sequence[Statement], numbers: Numbers) -> Table:
    """Neighbours that differ only in their symbols share a row."""
    clauses = {clause.statement: clause for each in model.network.clauses.values() for clause in each}
    rows = [_row(s, clauses.get(s), notation, numbers) for s in shown if isinstance(s, Introduction)]
    merged = [
        (listed((each[0] for each in group), last=", "), *rest) for rest, group in groupby(rows, key=lambda r: r[1:])
    ]
    return Table(("Symbol", "Shape", "Meaning"), tuple(merged))


def _row(s: Introduction, clause: Clause | None, notation: Notation, numbers: Numbers) -> tuple[Text, Text, Text]:
    symbol = formulas.introduced(s)
    loops = [loop for loop in s.loops if symbol.has(loop.variable)]
    axes = _axes(s, clause)
    set_ = formulas.setter(notation, [symbol, *axes, *expressions_of(s)], loops)
    sizes = [boxes.Fence(set_(size)) if size.is_Add and len(axes) > 1 else set_(size) for size in axes]
    shape: Text = (joined(boxes.TIMES, sizes),) if axes else ("scalar",) if clause else ()
    ranges = formulas.ranges(set_, loops)
    meaning = _meaning(s, set_, numbers)
    if described := notation.looks.get(("describe", s.name)):
        meaning = phrase("{}; {}", described.text, meaning)
    return (set_(symbol),), shape, phrase("{}, for {}", meaning, ranges) if ranges else meaning


def _axes(s: Introduction, clause: Clause | None) -> Sequence[sp.Expr]:
    if isinstance(s, (statements.Declaration, statements.Labels)):
        return s.shape
    if clause is None:
        return ()
    member = {clause.members.index: s.member} if clause.members else {}
    return [integer_expression(axis.high, member) for axis in clause.axes]


def _meaning(s: Introduction, set_: formulas.Setter, numbers: Numbers) -> Text:
    match s:
        case statements.Size(value=None):
            return ("any positive integer",)
        case statements.Size(value=value):
            return phrase("fixed at {}", ", ".join(map(str, value)) if isinstance(value, tuple) else set_(value))
        case statements.Declaration(role=role, value=value):
            kind = "parameter" if role == "param" else "input"
            if value is None:
                return (kind,)
            written = value_text(value)
            return phrase(kind + ", equal to {}", written if len(written) <= LONGEST_VALUE else "its given value")
        case statements.Labels(low=low, high=high):
            return phrase("labels from {}", formulas.run(set_, low, high))
        case statements.Function(body=None, functional=functional):
            return ("any smooth function with a scalar value" if functional else "any smooth function of one number",)
    return phrase("defined in {}", Reference(numbers[s]))


def declarations(model: Model, shown: Sequence[Statement]) -> tuple[str, ...]:
    """What a checker needs and cannot read off the page."""
    looks = [s for s in model.statements if isinstance(s, statements.Look) and s.aspect != "describe"]
    return tuple(statement_text(model, s) for s in (*(s for s in shown if isinstance(s, statements.Labels)), *looks))


def conventions(model: Model, notation: Notation, shown: Sequence[Statement]) -> Text:
    """Only what the document uses is explained."""
    said: list[Inline] = ["Every quantity is a real number."]
    if any(c.axes and c.statement in shown for each in model.network.clauses.values() for c in each):
        said = ["An index with no stated range runs over its whole axis, from 1. Vectors are columns,"]
        said.append(" and a function of one number acts on each entry.")
    return (*said, *explained(notation))


def explained(notation: Notation, apart_from: Collection[Convention] = ()) -> Text:
    """A sentence for each mark that it has set."""
    used = notation.used.difference(apart_from)
    return tuple(part for convention, sentence in _sentences() if convention in used for part in (" ", *sentence))


def _sentences() -> Iterator[tuple[Convention, Text]]:
    examples = Model()
    n = examples.size("n")
    u, v, f = examples.input("u", n), examples.input("v", n), examples.input("f")
    i, j = map(nodes.index, "ij")
    direct = "{} is the derivative through the definition of {} alone, with the other names in it held fixed."
    sentences: dict[Convention, tuple[Any, ...]] = {
        "odot": ("The product {} is taken entry by entry, and so is a quotient.", u * v),
        "power": ("The power {} is taken entry by entry.", v**2),
        "nabla": ("The gradient {} has the shape of {}, and holds the derivative in each entry.", nodes.D(f, v), v),
        "direct": (direct, nodes.Partial(u[i], v[j]), u[i]),
        "kron": ("Kronecker’s {} is 1 if {} and 0 otherwise.", nodes.Kron(i, j), sp.Eq(i, j)),
        "indicator": ("The indicator {} is 1 where its condition holds and 0 elsewhere.", nodes.Kron(i, j)),
        "entries": ("With no index, {} runs over all entries, as does {}.", nodes.SumOver(v), nodes.MeanOver(v)),
        "broadcast": ("Where shapes differ, the last axes are lined up and the smaller operand is repeated.",),
        "colon": ("A colon in a subscript stands for the whole axis.",),
        "axis": ("An asterisk in a subscript adds an axis, along which the entries are repeated.",),
        "stop": ("{} has the value of {} and derivative 0.", nodes.Stop(v), v),
    }
    plain = Notation(examples)
    examples.input("delta")  # beside which Kronecker's delta is written as an indicator
    special = {"indicator": Notation(examples), "direct": Notation()}  # with no model, the mark is never left off
    for convention, (words, *subjects) in sentences.items():
        notation = special.get(convention, plain)
        yield convention, phrase(words, *map(notation, subjects))


def scope(derivation: Derivation, notation: Notation, shown: Sequence[Statement], numbers: Numbers) -> Text:
    def names(wanted: list[Introduction]) -> Text:
        once = {s.name: formulas.introduced(s) for s in wanted}
        return listed(notation(symbol) for symbol in once.values())

    declarations = [s for s in shown if isinstance(s, statements.Declaration)]
    groups: dict[str, list[Introduction]] = {
        "all sizes {}": [s for s in shown if isinstance(s, statements.Size) and s.value is None],
        "every smooth {}": [s for s in shown if isinstance(s, statements.Function) and s.body is None],
        "all labels {}": [s for s in shown if isinstance(s, statements.Labels)],
        "all real values of {}": [s for s in declarations if s.value is None],
        "the given values of {}": [s for s in declarations if s.value is not None],
    }
    covered = [phrase("for " + words, names(group)) for words, group in groups.items() if group]
    assumed = [Reference(numbers[s]) for s in shown if isinstance(s, statements.Assumption)]
    text = phrase("The proof kernel of bpproof has checked every step and every result {}", listed(covered, ", and "))
    text += phrase(", given {}", listed(assumed)) if assumed else ()
    kinks = ", away from the kinks at which a branch changes" if _has_kinks(derivation.model.network, shown) else ""
    text += (f". An equation holds wherever both its sides are defined{kinks}.", *_conditions(derivation, notation))
    return (*text, " " + _of_the_algorithm(derivation))


def _of_the_algorithm(derivation: Derivation) -> str:
    """Without a recurrence, each line reads only gradients that earlier lines have given their true values."""
    network = derivation.model.network
    if not any(network.order.direction[name] for name in network.order.upstream([derivation.of.name])):
        return "The algorithm evaluates these results in order, each from earlier ones."
    if derivation.algorithm().proved:
        return "The kernel has also proved, by induction, that the backward pass computes the true gradients."
    return "The algorithm puts these results in order; it is not itself a proved statement."


def _has_kinks(network: Network, shown: Sequence[Statement]) -> bool:
    """A branch on indices alone, as in padding, has no kink."""
    bodies = [c.body for each in network.clauses.values() for c in each if c.body and c.statement in shown]
    return any(
        isinstance(term, (terms.ValueTest, terms.Larger))
        or (isinstance(term, terms.Reduce) and term.operation == "max")
        for body in bodies
        for term in body.walk()
    )


def _conditions(derivation: Derivation, notation: Notation) -> Text:
    conditions = dict.fromkeys(c for gradient in derivation.gradients for c in gradient.conditions)
    typeset = [_condition(condition, derivation.model, notation) for condition in conditions]
    return phrase(" The proofs rest on these conditions: {}.", listed(typeset)) if conditions else ()


def _condition(condition: str, model: Model, notation: Notation) -> Inline | Text:
    """The kernel states a condition as `.bp` text, or else in words."""
    from bpproof.read.bp import kinds_in
    from bpproof.read.expressions import Expressions
    from bpproof.read.syntax import Text as Line

    declared = kinds_in(model)
    line = Line("", 1, f"assume {condition}")
    try:
        tests, loops = line.parse().children
        return Code(condition) if loops else listed(map(notation, map(Expressions(line, declared), tests.children)))
    except InputError:
        return Code(condition)
