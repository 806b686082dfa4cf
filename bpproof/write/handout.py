"""The outline of a derivation: notation, definitions, each equation in steps, the algorithm, and what is proved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy as sp

from bpproof.model import nodes, statements
from bpproof.model.source import InputError
from bpproof.model.statements import Definition
from bpproof.model.text import text
from bpproof.steps.derivation import Chain, Derivation, Gradient, Step
from bpproof.write import formulas, legend
from bpproof.write.algorithm import algorithm, parameters
from bpproof.write.bp import expressions_of
from bpproof.write.layout import Notation
from bpproof.write.outline import (
    Block,
    Equations,
    Figure,
    Heading,
    Outline,
    Paragraph,
    Reference,
    Result,
    Steps,
    Text,
    listed,
    phrase,
    plain_label,
)  # fmt: skip
from bpproof.write.reading import clauses_read, name_and_member
from bpproof.write.renaming import symbols

DETAILS = {
    "results": "",
    "brief": "Its first step is shown, and then what comes of working that out.",
    "full": "Beside each step stands its reason.",
}


def outline(
    derivation: Derivation, numbering: str = "", note: str = "", detail: str = "full", figures: Sequence[Figure] = ()
) -> Outline:
    """With `numbering="BP"` the results are BP1, BP2 and so on. The `note` stands once, before them."""
    if detail not in DETAILS:
        raise InputError(f"unknown detail {detail!r}", help=f"choose from {', '.join(DETAILS)}")
    return _Handout(derivation, numbering, detail).outline(note, figures)


class _Handout:
    def __init__(self, derivation: Derivation, numbering: str, detail: str) -> None:
        self.derivation, self.numbering, self.detail = derivation, numbering, detail
        self.notation = Notation(derivation.model)
        self.shown = _relevant(derivation)
        self.assumptions = [s for s in self.shown if isinstance(s, statements.Assumption)]
        given = [s for s in self.shown if isinstance(s, formulas.Given) and s.body is not None]
        upstream = [s for s in given if s in derivation.names or _names_a_gradient(s, derivation.of)]
        self.definitions, self.upstream = [s for s in given if s not in upstream], upstream
        numbered: list[statements.Statement] = [*self.definitions, *self.assumptions, *upstream]
        self.numbers = {statement: str(n) for n, statement in enumerate(numbered, 1)}
        first = 1 if numbering else len(numbered) + 1
        self.tags = {g.label: f"{numbering}{n}" for n, g in enumerate(derivation.gradients, first)}

    def outline(self, note: str, figures: Sequence[Figure]) -> Outline:
        derivation, of = self.derivation, self.notation(self.derivation.of)
        body: list[Block] = [*self._definitions(), *(figure for figure in figures if figure.name != "graph")]
        body.append(Heading(("Results" if self.detail == "results" else "Derivation",)))
        aim = phrase("Each result follows from the definitions by the chain rule, working back from {}.", of)
        body.append(Paragraph((*aim, *(" " + words for words in (DETAILS[self.detail], note) if words))))
        for gradient in derivation.gradients:
            body += self._gradient(gradient)
        body += [figure for figure in figures if figure.name == "graph"]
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
        symbols_ = legend.symbol_table(derivation.model, self.notation, self.shown, self.numbers)
        front: list[Block] = [
            Heading(("Notation",)),
            symbols_,
            Paragraph(legend.conventions(derivation.model, self.notation, self.shown)),
        ]
        title = derivation.model.title.strip() or "Gradients by backpropagation"
        return Outline(title, (*front, *body), self._labels(), legend.declarations(derivation.model, self.shown))

    def _labels(self) -> dict[str, str]:
        """`z` for the definition of z, `grad-W` for the gradient in W, and `a-0` if `a` has several definitions."""
        subjects = {
            number: (s.name, s.member) if isinstance(s, statements.Introduction) else ("assumption", None)
            for s, number in self.numbers.items()
        }
        for gradient in self.derivation.gradients:
            name, member = name_and_member(gradient.variable)
            subjects[self.tags[gradient.label]] = f"grad-{name}", member
        shared, seen = Counter(name for name, _ in subjects.values()), Counter[str]()
        labels = {}
        for tag, (name, member) in subjects.items():
            apart = shared[name] > 1 and member is not None
            label = plain_label(f"{name}-{text(member).replace(' ', '')}" if apart else name)
            seen[label] += 1
            labels[tag] = label if seen[label] == 1 else f"{label}.{seen[label]}"
        return labels

    def _definitions(self) -> Iterator[Block]:
        yield Heading(("Definitions",))
        if self.definitions:
            yield Paragraph(("The model is defined by",))
            yield self._numbered(self.definitions)
        if self.assumptions:
            yield Paragraph(("We assume that",))
            yield Equations(tuple((formulas.assumption(self.notation, s), self.numbers[s]) for s in self.assumptions))
        if self.upstream:
            what = "a gradient that is" if len(self.upstream) == 1 else "the gradients that are"
            yield Paragraph((f"It helps to name {what} passed backwards:",))
            yield self._numbered(self.upstream)

    def _numbered(self, given: Sequence[formulas.Given]) -> Equations:
        return Equations(tuple((formulas.definition(self.notation, s), self.numbers[s]) for s in given))

    def _gradient(self, gradient: Gradient) -> Iterator[Block]:
        by_entry, whole = gradient.by_entry, gradient.whole
        set_ = formulas.setter(self.notation, [gradient.variable], by_entry.loops)
        subject = phrase(" gradient with respect to {}", set_(gradient.variable))
        differs = whole and (whole.left, whole.result) != (by_entry.left, by_entry.result)
        chains = [by_entry, whole] if whole and differs else [by_entry]
        forms = [formulas.result(self.notation, chain) for chain in chains]
        ranges = forms[0].ranges
        if self.detail == "results":
            yield Paragraph(("The", *subject, " is"))
        else:
            yield Heading((f"{self.tags[gradient.label]}: the" if self.numbering else "The", *subject), level=2)
            yield Paragraph(phrase("For {} we have", ranges) if ranges else ("We have",))
            yield self._steps(by_entry)
            if differs and len(chains[1].steps) > 1:
                yield Paragraph(("In matrix form,",))
                yield self._steps(chains[1])
            yield Paragraph(("So, by entry and in matrix form," if differs else "So",))
        yield Result(tuple(replace(form, ranges=None) for form in forms), ranges, self.tags[gradient.label])

    def _steps(self, chain: Chain) -> Steps:
        set_ = formulas.setter(self.notation, _expressions(chain), chain.loops)
        befores = [chain.left, *(step.expression for step in chain.steps)]
        uses = [
            (step, {tag for name in step.cites for tag in self._cited(name, [before, step.expression], chain)})
            for before, step in zip(befores, chain.steps, strict=False)
        ]
        if self.detail == "brief" and len(uses) > 2:
            uses[1:] = [(Step(chain.result, "working this out"), {tag for _, tags in uses[1:] for tag in tags})]
        rows = []
        for step, cited in uses:
            in_order = [Reference(tag) for tag in (*self.numbers.values(), *self.tags.values()) if tag in cited]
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


def _reason(step: Step, set_: formulas.Setter, cited: Sequence[Reference]) -> Text:
    reason = phrase(step.reason, *map(set_, step.subjects))
    return phrase("{} in {}" if step.reason.endswith("{}") else "{}, by {}", reason, listed(cited)) if cited else reason


def _names_a_gradient(statement: statements.Statement, of: sp.Expr) -> bool:
    return isinstance(statement, Definition) and isinstance(statement.body, nodes.D) and statement.body.args[0] == of


def _expressions(chain: Chain) -> list[sp.Basic]:
    return [chain.left, *(e for step in chain.steps for e in (step.expression, *step.subjects))]


def _relevant(derivation: Derivation) -> list[statements.Statement]:
    """The assumptions, and the statements that they or the steps need, in the author's order."""
    everything = [s for s in derivation.model.statements if not isinstance(s, (statements.Claim, statements.Look))]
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
