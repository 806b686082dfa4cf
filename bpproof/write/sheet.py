"""A model as its author wrote it: symbols, definitions and claims."""

from __future__ import annotations

from collections.abc import Iterator

from bpproof.model import statements
from bpproof.model.model import Model
from bpproof.report import Report
from bpproof.write import boxes, formulas, legend
from bpproof.write.layout import Notation
from bpproof.write.outline import Block, Equations, Formula, Heading, Outline, Paragraph, listed, phrase


def model_blocks(model: Model, notation: Notation) -> list[Block]:
    """The table of symbols, the definitions and the assumptions."""
    given = [s for s in model.statements if isinstance(s, formulas.Given) and s.body is not None]
    numbers: dict[statements.Statement, str] = {s: str(n) for n, s in enumerate(given, 1)}
    assumed = [(formulas.assumption(notation, s), "") for s in model.statements if isinstance(s, statements.Assumption)]
    blocks: list[Block] = [legend.symbol_table(model, notation, model.statements, numbers)]
    blocks += [Equations(tuple((formulas.definition(notation, s), numbers[s]) for s in given))] if given else []
    return blocks + ([Paragraph(("We assume that",)), Equations(tuple(assumed))] if assumed else [])


def identities(model: Model, report: Report) -> Outline:
    """A sheet of formulas, for a model whose claims are all proved."""
    if not report.ok:
        raise ValueError("a sheet of identities holds only what is proved")
    notation = Notation(model)
    front = model_blocks(model, notation)
    first = 1 + sum(bool(tag) for block in front if isinstance(block, Equations) for _, tag in block.rows)
    tags = {claim: str(number) for number, claim in enumerate(model.claims, first)}
    body = [block for claim, tag in tags.items() for block in _identity(notation, claim, tag)]
    scope = "bpproof has proved each of these, for all that the table leaves open."
    opening = Paragraph((scope + " An equation holds wherever both its sides are defined, away from any kinks.",))
    conventions = Paragraph(legend.conventions(model, notation, model.statements))
    blocks = (Heading(("Notation",)), *front, conventions, Heading(("Identities",)), opening, *body)
    return Outline(
        model.title.strip() or "Identities", blocks, declarations=legend.declarations(model, model.statements)
    )


def _identity(notation: Notation, claim: statements.Claim, tag: str) -> Iterator[Block]:
    sides = [*claim.sides, *([] if claim.rounded is None else [claim.rounded])]
    set_ = formulas.setter(notation, [*sides, *claim.conditions], claim.loops)
    signs = [boxes.link(exact=number < len(claim.sides)) for number in range(1, len(sides))]
    rest = [part for sign, side in zip(signs, sides[1:], strict=True) for part in (sign, set_(side))]
    given = phrase(", if {}", listed(map(set_, claim.conditions))) if claim.conditions else ()
    yield Paragraph((claim.name.replace("_", " "), *given, ":"))
    yield Equations(
        ((Formula(set_(sides[0]), signs[0], boxes.row(*rest[1:]), formulas.ranges(set_, claim.loops)), tag),)
    )
