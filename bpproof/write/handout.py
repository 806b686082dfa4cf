"""The outline of a derivation: notation, definitions, each equation in steps, the algorithm, and what is proved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.statements import Definition
from bpproof.steps.derivation import Chain, Derivation, Gradient, Step
from bpproof.write import boxes, formulas, legend
from bpproof.write.algorithm import algorithm, parameters
from bpproof.write.bp import expressions_of
from bpproof.write.layout import Notation
from bpproof.write.outline import (
    Block,
    Equations,
    Formula,
    Heading,
    Outline,
    Paragraph,
    Result,
    Steps,
    Text,
    listed,
    phrase,
)  # fmt: skip
from bpproof.write.reading import clauses_read
from bpproof.write.renaming import symbols


def outline(derivation: Derivation, numbering: str = "", note: str = "") -> Outline:
    """With `numbering="BP"` the results are BP1, BP2 and so on. The `note` stands once, before them."""
    return _Handout(derivation, numbering).outline(note)


class _Handout:
    def __init__(self, derivation: Derivation, numbering: str) -> None:
        self.derivation, self.numbering, self.notation = derivation, numbering, Notation(derivation.model)
        self.shown = _relevant(derivation)
        self.assumptions = [s for s in self.shown if isinstance(s, statements.Assumption)]
        given = [s for s in self.shown if isinstance(s, formulas.Given) and s.body is not None]
        upstream = [s for s in given if s in derivation.names or _names_a_gradient(s, derivation.of)]
        self.definitions, self.upstream = [s for s in given if s not in upstream], upstream
        numbered: list[statements.Statement] = [*self.definitions, *self.assumptions, *upstream]
        self.numbers = {statement: str(n) for n, statement in enumerate(numbered, 1)}
        first = 1 if numbering else len(numbered) + 1
        self.tags = {g.label: f"{numbering}{n}" for n, g in enumerate(derivation.gradients, first)}

    def outline(self, note: str) -> Outline:
        derivation, of = self.derivation, self.notation(self.derivation.of)
        body: list[Block] = [*self._definitions(), Heading(("Derivation",))]
        aim = "Each result follows from the definitions by the chain rule, working back from {}. "
        body.append(Paragraph((*phrase(aim + "Beside each step stands its reason.", of), *[" " + note] * bool(note))))
        for gradient in derivation.gradients:
            body += self._gradient(gradient)
        trains = bool(parameters(derivation))
        body.append(Heading(("The training algorithm" if trains else "The algorithm",)))
        task = "One step of gradient descent on {}" if trains else "Computing {} and its gradients"
        body.append(Paragraph(phrase(task + " goes as follows.", of)))
        body.append(algorithm(derivation, self.notation, self.numbers, self.tags))
        body += [
            Heading(("What is proved",)),
            Paragraph(legend.scope(derivation, self.notation, self.shown, self.numbers)),
        ]
        # The notation comes first, but only now is it known which of it was used.
        symbols_ = legend.symbol_table(derivation, self.notation, self.shown, self.numbers)
        front: list[Block] = [
            Heading(("Notation",)),
            symbols_,
            Paragraph(legend.conventions(derivation, self.notation, self.shown)),
        ]
        return Outline(derivation.model.title.strip() or "Gradients by backpropagation", (*front, *body))

    def _definitions(self) -> Iterator[Block]:
        yield Heading(("Definitions",))
        if self.definitions:
            yield Paragraph(("The model is defined by",))
            yield self._numbered(self.definitions)
        if self.assumptions:
            yield Paragraph(("We assume that",))
            yield Equations(tuple((self._assumption(s), self.numbers[s]) for s in self.assumptions))
        if self.upstream:
            what = "a gradient that is" if len(self.upstream) == 1 else "the gradients that are"
            yield Paragraph((f"It helps to name {what} passed backwards:",))
            yield self._numbered(self.upstream)

    def _numbered(self, given: Sequence[formulas.Given]) -> Equations:
        return Equations(tuple((formulas.definition(self.notation, s), self.numbers[s]) for s in given))

    def _assumption(self, assumption: statements.Assumption) -> Formula:
        set_ = formulas.setter(self.notation, [assumption.condition], assumption.loops)
        condition, ranges = set_(assumption.condition), formulas.ranges(set_, assumption.loops)
        if isinstance(condition, boxes.Row) and assumption.condition.is_Relational:
            left, sign, right = condition.items
            return Formula(left, sign, right, ranges)
        return Formula(boxes.NOTHING, boxes.NOTHING, condition, ranges)

    def _gradient(self, gradient: Gradient) -> Iterator[Block]:
        by_entry, whole = gradient.by_entry, gradient.whole
        set_ = formulas.setter(self.notation, [gradient.variable], by_entry.loops)
        name = f"{self.tags[gradient.label]}: the" if self.numbering else "The"
        yield Heading((name, *phrase(" gradient with respect to {}", set_(gradient.variable))), level=2)
        forms = [formulas.result(self.notation, by_entry)]
        ranges = forms[0].ranges
        yield Paragraph(phrase("For {} we have", ranges) if ranges else ("We have",))
        yield self._steps(by_entry)
        if whole and (whole.left, whole.result) != (by_entry.left, by_entry.result):
            if len(whole.steps) > 1:
                yield Paragraph(("In matrix form,",))
                yield self._steps(whole)
            forms.append(formulas.result(self.notation, whole))
        yield Paragraph(("So, by entry and in matrix form," if len(forms) > 1 else "So",))
        yield Result(tuple(replace(form, ranges=None) for form in forms), ranges, self.tags[gradient.label])

    def _steps(self, chain: Chain) -> Steps:
        set_ = formulas.setter(self.notation, _expressions(chain), chain.loops)
        befores = [chain.left, *(step.expression for step in chain.steps)]
        rows = []
        for before, step in zip(befores, chain.steps, strict=False):
            cited = {tag for name in step.cites for tag in self._cited(name, [before, step.expression], chain)}
            in_order = [f"({tag})" for tag in (*self.numbers.values(), *self.tags.values()) if tag in cited]
            rows.append((set_(step.expression), _reason(step, set_, in_order)))
        return Steps(set_(chain.left), tuple(rows))

    def _cited(self, name: str, sides: Sequence[sp.Expr], chain: Chain) -> list[str]:
        """The numbers of the definitions of a name that apply between two sides, or the tag of a gradient.

        An empty name stands for the assumptions.
        """
        network = self.derivation.model.network
        given: list[statements.Statement] = [c.statement for c in clauses_read(network, name, sides, chain.loops)]
        given += [network.functions[name]] if name in network.functions else []
        given += [] if name else self.assumptions
        numbers = [self.numbers[statement] for statement in given if statement in self.numbers]
        return numbers or ([self.tags[name]] if name in self.tags else [])


def _reason(step: Step, set_: formulas.Setter, cited: Sequence[str]) -> Text:
    reason = phrase(step.reason, *map(set_, step.subjects))
    return phrase("{} in {}" if step.reason.endswith("{}") else "{}, by {}", reason, listed(cited)) if cited else reason


def _names_a_gradient(statement: statements.Statement, of: sp.Expr) -> bool:
    return isinstance(statement, Definition) and isinstance(statement.body, nodes.D) and statement.body.args[0] == of


def _expressions(chain: Chain) -> list[sp.Basic]:
    return [chain.left, *(e for step in chain.steps for e in (step.expression, *step.subjects))]


def _relevant(derivation: Derivation) -> list[statements.Statement]:
    """The assumptions, and the statements that they or the steps need, in the author's order."""
    everything = [s for s in derivation.model.statements if not isinstance(s, statements.Claim)]
    by_name: dict[str, list[statements.Statement]] = {}
    for statement in everything:
        by_name.setdefault(getattr(statement, "name", ""), []).append(statement)
    chains = [chain for g in derivation.gradients for chain in (g.by_entry, g.whole) if chain]
    mentioned = symbols([derivation.of, *(e for chain in chains for e in _expressions(chain))])
    needed: set[str] = set()
    pending = ["", *(symbol.name for symbol in mentioned)]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += [s.name for each in by_name.get(name, ()) for s in symbols(expressions_of(each))]
    return [s for s in everything if getattr(s, "name", "") in needed]
