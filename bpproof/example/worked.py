"""One step of gradient descent, worked by hand: each formula, then the numbers put in, then the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

import sympy as sp

from bpproof.evaluate.numbers import NoValue
from bpproof.evaluate.point import Entry, Indices, Point
from bpproof.model import nodes, statements, terms
from bpproof.model.model import Model, exact_values
from bpproof.model.source import InputError
from bpproof.steps.derivation import Derivation, Gradient
from bpproof.steps.derive import derive
from bpproof.write import boxes, formulas
from bpproof.write.boxes import Box, Glyph, row
from bpproof.write.bp import value_text
from bpproof.write.entries import Entries, reference, symbol
from bpproof.write.layout import Notation
from bpproof.write.numerals import Numeral, Numerals
from bpproof.write.outline import Block, Equations, Formula, Heading, Outline, Paragraph, Text, listed, phrase
from bpproof.write.pictures.figures import figure, for_a_page
from bpproof.write.pictures.placing import depths
from bpproof.write.reading import name_and_member
from bpproof.write.schedule import in_order

MOST_LINES, MOST_PLACES = 300, 30
RATE = Fraction(1, 2)


@dataclass(frozen=True)
class _Line:
    """`left = right` at these indices. The value is that of `left`, so it owes nothing to the formula."""

    left: terms.Term
    right: terms.Term
    at: Indices


def worked_example(
    model: Model, *, of: str | None = None, rate: object = None, places: int = 4, exercise: bool = False
) -> Outline:
    """For a small model whose inputs and params have values. The rate is by default its input `eta`, or else 0.5."""
    if not 1 <= places <= MOST_PLACES:
        raise InputError(f"cannot show {places} decimal places", help=f"ask for 1 to {MOST_PLACES}")
    try:
        return _Example(derive(model, of), _rate(model, rate), places, exercise).outline()
    except NoValue as error:
        help = "it needs a small network with fixed sizes and values, such as `input x[2] = [1, 0.5]`"
        raise InputError(f"cannot work the example: {error}", help=help) from None


def _rate(model: Model, rate: object) -> Fraction:
    own = [s.value for s in model.statements if isinstance(s, statements.Declaration) and s.name == "eta"]
    found = exact_values(rate) if rate is not None else own[0] if own and own[0] is not None else RATE
    if not isinstance(found, Fraction) or found <= 0:
        raise InputError("the learning rate must be one positive number", help="give one such as 0.5")
    return found


class _Example:
    def __init__(self, derivation: Derivation, rate: Fraction, places: int, exercise: bool) -> None:
        self.derivation, self.rate, self.exercise = derivation, rate, exercise
        self.model, self.network = derivation.model, derivation.model.network
        self.notation, self.entries = Notation(self.model), Entries(self.network)
        self.numerals, self.top = Numerals(self.network, places), (derivation.of.name, None, ())
        self.needed = self.entries.upstream(self.top)
        self.params = [e for e in self.needed if self.entries.clause(*e[:2]).role == "param"]
        if len(self.needed) + len(self.params) > MOST_LINES:
            raise InputError(f"the example would have more than {MOST_LINES} lines", help="use a smaller network")

    def outline(self) -> Outline:
        of = self.notation(self.derivation.of)
        blocks: list[Block] = [Heading(("The network",)), *self._given()]
        with suppress(InputError):  # the picture is an ornament, and the calculation is whole without it
            blocks.append(for_a_page(figure(self.derivation, "network")))
        blocks += [Heading(("Forward pass",)), Paragraph(phrase("From the inputs to {}:", of)), *self._forward()]
        blocks += [Heading(("Backward pass",)), *self._backward()]
        blocks += self._update() if self.params else []
        title = self.model.title.strip() or "One step of backpropagation"
        return Outline(title + " (exercise)" * self.exercise, tuple(blocks))

    def _given(self) -> Iterator[Block]:
        for role, words in (("input", "The given values are {}."), ("param", "The parameters start at {}.")):
            entries = [e for e in self.needed if self.entries.clause(*e[:2]).role == role]
            entries.sort(key=lambda e: self.model.statements.index(self.entries.clause(*e[:2]).statement))
            yield from [Paragraph(phrase(words, listed(map(self._value, entries))))] if entries else []
        functions = [f for f in self.network.functions.values() if f.body is not None]
        if functions:
            yield Paragraph(("The model uses",))
            yield Equations(tuple((formulas.definition(self.notation, f), "") for f in functions))
        places = f"{self.numerals.places} decimal place{'s' * (self.numerals.places > 1)}"
        if self.exercise:
            yield Paragraph((f"In each line, put the numbers in, and then give the result to {places}.",))
        else:
            rounding = f"Numbers are shown to {places}, or more if they are small, and computed before rounding."
            yield Paragraph((f"Each line gives a formula, then the numbers put in, then the result. {rounding}",))

    def _value(self, entry: Entry) -> Box:
        """A given value is shown in full."""
        self.numerals(reference(entry), symbol(entry))  # for the message, if it has none
        value = self.entries.clause(*entry[:2]).value
        for index in entry[2]:
            value = value[index - 1] if isinstance(value, tuple) else value
        return row(self.notation(symbol(entry)), boxes.EQUALS, self.notation(_exactly(value)))

    def _forward(self) -> Iterator[Block]:
        lines = [
            _Line(reference(e), body, at) for e in self.needed for body, at in [self.entries.definition(e)] if body
        ]
        return self._calculations(lines)

    def _backward(self) -> Iterator[Block]:
        distance = depths(self.needed, [(e, reader) for reader, reads in self.needed.items() for e in reads.values()])
        found = [pair for gradient in self.derivation.gradients for pair in self._lines(gradient)]
        found.sort(key=lambda pair: (distance.get(pair[0], len(distance)), pair[0] in self.params, pair[0]))
        lines = [line for _, line in found]
        named = [g for g in self.derivation.gradients if name_and_member(g.by_entry.left)[0]]
        once = {name_and_member(g.by_entry.left)[0]: g for g in named}
        meanings = [self._meaning(once[name]) for name in sorted(once)]
        yield Paragraph(
            phrase("The chain rule gives these formulas, and the proof kernel of bpproof has checked them.")
            + (phrase(" Here {}.", listed(meanings)) if meanings else ())
        )
        yield from self._calculations(lines)

    def _meaning(self, gradient: Gradient) -> Box:
        slope = nodes.D(self.derivation.of, _entry_of(gradient))
        set_ = formulas.setter(self.notation, [gradient.by_entry.left, slope], gradient.by_entry.loops)
        return row(set_(gradient.by_entry.left), boxes.EQUALS, set_(slope))

    def _lines(self, gradient: Gradient) -> Iterator[tuple[Entry, _Line]]:
        """For each entry of its variable."""
        chain = gradient.by_entry
        sides = (chain.left, chain.result, _entry_of(gradient))
        checked = self.model.checked(statements.Claim(name="", sides=sides, loops=chain.loops))
        left, right, variable = (side.at(()) for side in checked.sides)
        for at in self.entries.integers.every(checked.ranges, {}):
            (entry,) = self.entries.reads(variable, at).values()
            yield entry, _Line(left, right, at)

    def _calculations(self, lines: Sequence[_Line]) -> Iterator[Block]:
        """Each line comes after those that it reads."""
        lefts = [self.entries.written(line.left, line.at) for line in lines]
        numbers = {left: number for number, left in enumerate(lefts)}
        needs = {
            number: [
                numbers[e] for e in sp.preorder_traversal(self.entries.written(line.right, line.at)) if e in numbers
            ]
            for number, line in enumerate(lines)
        }
        yield Equations(tuple((self._calculation(lines[number]), "") for group in in_order(needs) for number in group))

    def _calculation(self, line: _Line) -> Formula:
        used: list[Numeral] = []

        def number(e: sp.Expr, term: terms.Term) -> sp.Expr:
            used.append(self.numerals(term, e))
            return used[-1].digits

        formula = self.notation(self.entries.written(line.right, line.at))
        numbers = self.notation(self.entries.written(line.right, line.at, number))
        exact = all(each.exact for each in used)
        result = self.notation(self.entries.written(line.left, line.at, number))
        name = self.notation(self.entries.written(line.left, line.at))
        return self._formula(name, formula, (numbers, exact), (result, used[-1].exact))

    def _formula(self, left: Box, formula: Box, numbers: tuple[Box, bool], result: tuple[Box, bool]) -> Formula:
        """The last two come with whether they are exact."""
        links = [result] if numbers[0] in (result[0], formula) else [numbers, (result[0], result[1] and numbers[1])]
        if self.exercise:
            links = [(_blank(width), True) for width in (9.0, 4.5)[-len(links) :]]
        links = [] if formula == result[0] else links
        signed = [part for box, exact in links for part in (boxes.link(exact), box)]
        return Formula(left, boxes.EQUALS, row(formula, *signed))

    def _update(self) -> Iterator[Block]:
        rate, top = _exactly(self.rate), reference(self.top)
        rows, moved = [], Point()
        for entry in self.params:
            old, slope = reference(entry), terms.Derivative(top, reference(entry), total=True)
            new = terms.Add((old, terms.Mul((terms.Number(-self.rate), slope))))
            moved.values[entry] = self.numerals.values(new)
            e, gradient = symbol(entry), nodes.D(self.derivation.of, symbol(entry))
            parts = [self.numerals(term, e) for term in (old, slope, new)]
            exact = parts[0].exact and parts[1].exact
            numbers = self.notation(_step(parts[0].digits, rate, parts[1].digits))
            result = self.notation(parts[2].digits), parts[2].exact
            formula = self._formula(self.notation(e), self.notation(_step(e, rate, gradient)), (numbers, exact), result)
            rows.append((replace(formula, sign=boxes.GETS), ""))
        yield Heading(("Update",))
        words = "Only now, when every gradient is known, does any parameter move. With the learning rate {},"
        yield Paragraph(phrase(words, self.notation(rate)))
        yield Equations(tuple(rows))
        yield Paragraph(self._afterwards(moved))

    def _afterwards(self, moved: Point) -> Text:
        freed = [_without_start(statement) for statement in self.model.statements]
        of, top = self.derivation.of, reference(self.top)
        try:
            after = Numerals(Model(statements=freed).network, self.numerals.places, moved)(top, of)
        except InputError:
            return phrase("At the new parameters {} cannot be computed: the step is too long.", self.notation(of))
        old, new = (
            row(
                self.notation(of),
                *((boxes.EQUALS, _blank(4.5)) if self.exercise else (v.sign, self.notation(v.digits))),
            )
            for v in (self.numerals(top, of), after)
        )
        return phrase("A second forward pass gives {}, where the first gave {}.", new, old)


def _entry_of(gradient: Gradient) -> sp.Expr:
    indices = tuple(axis.variable for axis in gradient.axes)
    return gradient.variable[indices] if indices else gradient.variable


def _without_start(s: statements.Statement) -> statements.Statement:
    return replace(s, value=None) if isinstance(s, statements.Declaration) and s.role == "param" else s


def _step(old: sp.Expr, rate: sp.Expr, slope: sp.Expr) -> sp.Expr:
    return nodes.unevaluated(sp.Add, [old, nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, rate, slope])])


def _exactly(value: object) -> sp.Expr:
    written = value_text(Fraction(str(value)))
    return sp.Rational(written) if "/" in written else nodes.Decimal(written)


def _blank(width: float) -> Glyph:
    return Glyph(rf"\underline{{\hspace{{{width:g}em}}}}", "_" * int(2 * width), width)
