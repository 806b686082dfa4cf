"""What a handout says around its equations: the symbols, the conventions that it uses, and the scope of the proof."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.functions import ROW_OF_CLASS
from bpproof.model.model import Model
from bpproof.model.network import Clause
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Introduction, Statement
from bpproof.steps.derivation import Derivation
from bpproof.write import boxes, formulas
from bpproof.write.boxes import Box, Glyph, joined, row
from bpproof.write.bp import expressions_of, value_text
from bpproof.write.layout import Convention, Notation
from bpproof.write.outline import Code, Inline, Table, Text, listed, phrase
from bpproof.write.renaming import parts

LONGEST_VALUE = 60
Numbers = Mapping[Statement, str]


def symbol_table(derivation: Derivation, notation: Notation, shown: Sequence[Statement], numbers: Numbers) -> Table:
    """Neighbours that differ only in their symbols share a row."""
    clauses = {clause.statement: clause for each in derivation.model.network.clauses.values() for clause in each}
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
    return (f"defined in ({numbers[s]})",)


def conventions(notation: Notation) -> Text:
    """Only what the document uses is explained."""
    said: list[Inline] = ["An index with no stated range runs over its whole axis, from 1."]
    if any(clause.axes for each in notation.network.clauses.values() for clause in each) if notation.network else 0:
        said.append(" Vectors are columns, and a function of one number acts on each entry.")
    else:
        said = ["Every quantity is a real number."]
    for convention, sentence in _sentences():
        said += [" ", *sentence] if convention in notation.used else []
    return tuple(said)


def _sentences() -> Iterator[tuple[Convention, Text]]:
    examples = Model()
    n = examples.size("n")
    u, v, c = examples.input("u", n), examples.input("v", n), examples.input("f")
    i, j = map(nodes.index, "ij")
    set_ = Notation(examples)
    yield "odot", phrase("{} is the product entry by entry.", set_(u * v))
    yield "power", phrase("The power {} is taken entry by entry.", set_(v**2))
    yield (
        "nabla",
        phrase("{} has the shape of {} and holds the derivative in each of its entries.", set_(nodes.D(c, v)), set_(v)),
    )
    yield "direct", phrase(
        "{} is the derivative through the definition of {} alone, with the other names in it held fixed.",
        set_(nodes.Partial(u[i], v[j])), set_(u[i]),
    )  # fmt: skip
    yield "kron", phrase("{} is 1 if {} and 0 otherwise.", set_(nodes.Kron(i, j)), set_(sp.Eq(i, j)))
    yield (
        "indicator",
        phrase("{} is 1 where the condition in it holds and 0 elsewhere.", _blank(Glyph(r"\mathbf{1}", "𝟙"), "[]")),
    )
    yield "entries", phrase("{} runs over all entries, as do its kin.", set_(nodes.SumOver(v)))
    yield "broadcast", ("Where shapes differ, the last axes are lined up and the smaller operand is repeated.",)
    yield (
        "axes",
        phrase(
            "In a subscript, {} keeps an axis and {} adds one of length 1.", set_(nodes.COLON), set_(nodes.NEW_AXIS)
        ),
    )
    yield "stop", phrase("{} has the value of {} and derivative 0.", set_(nodes.Stop(v)), set_(v))


def _blank(head: Box, marks: str) -> Box:
    return row(head, boxes.Fence(Glyph(r"\,\cdot\,", "·", 0.7), marks))


def scope(
    derivation: Derivation, notation: Notation, shown: Sequence[Statement], numbers: Numbers, tags: Mapping[str, str]
) -> Text:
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
    text = phrase("Every step and every boxed result has been checked by the proof kernel of bpproof. ")
    assumed = [f"({numbers[s]})" for s in shown if isinstance(s, statements.Assumption)]
    text += phrase("They hold " + "; ".join(["{}"] * len(covered)), *covered)
    text += phrase("; given {}", listed(assumed)) if assumed else ()
    kinks = ", and away from the kinks where a branch changes" if _has_kinks(shown) else ""
    text += (f"; wherever both sides are defined{kinks}.",)
    text += _conditions(derivation, tags)
    return (*text, " The algorithm only puts these results in order; it is not itself a proved statement.")


def _has_kinks(shown: Sequence[Statement]) -> bool:
    branching = (nodes.Where, nodes.Maximum, nodes.Minimum, nodes.MaxOver, nodes.MinOver)
    return any(
        isinstance(e, branching) or (type(e) in ROW_OF_CLASS and ROW_OF_CLASS[type(e)].kinked)
        for e in parts(e for s in shown for e in expressions_of(s))
    )


def _conditions(derivation: Derivation, tags: Mapping[str, str]) -> Text:
    conditions = dict.fromkeys(c for gradient in derivation.gradients for c in gradient.conditions)
    if not conditions:
        return ()
    return phrase(
        " The proofs rest on these conditions: " + "; ".join(["{}"] * len(conditions)) + ".", *map(Code, conditions)
    )
