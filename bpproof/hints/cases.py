"""Special cases in which a refuted link does hold. They often explain why it looked right."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

import sympy as sp

from bpproof.hints.trees import names_in
from bpproof.hints.trial import Trial
from bpproof.hints.vocabulary import Vocabulary
from bpproof.model import nodes, terms
from bpproof.model.integers import Linear
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Claim
from bpproof.model.text import text

Case = tuple[str, Claim]
"""Words for the case, and the claim with that as its condition."""

MOST_CASES = 20
MOST_WIDTHS = 12
"""A case that fixes more sizes than this explains nothing, and each size is a hypothesis for the kernel."""


def special_case(trial: Trial, is_mended: bool, is_answered: bool) -> str | None:
    """With a mend in hand, only the diagonal and the shapes are tried. With any answer, no long proof is."""
    trial.afresh()
    known = Vocabulary(trial.model.network, trial.claim)
    groups = [_diagonals(trial, known), *([] if is_mended else [_ends(trial), _values(trial)]), _shapes(trial)]
    for words, guess in (case for group in groups for case in islice(group, MOST_CASES)):
        if trial.seems_true_there(guess) and trial.proved(guess, briefly=is_answered):
            return f"as written it holds {words}, but not in general"
    return None


def _relation(kind: type, a: sp.Expr, b: sp.Expr | int) -> sp.Basic:
    return sp.Basic.__new__(kind, a, sp.S(b))


def _case(claim: Claim, words: str, conditions: Sequence[sp.Basic]) -> Case:
    shown = ", ".join(text(each).replace("==", "=") for each in conditions)
    return f"{words} ({shown})" if words else f"if {shown}", replace(claim, conditions=(*claim.conditions, *conditions))


def _diagonals(trial: Trial, known: Vocabulary) -> Iterator[Case]:
    claim, ranges = trial.claim, trial.identity.ranges
    ends = {str(each.index): each.high for each in ranges}
    indices = known.indices
    if len(ranges) == len(indices) + 2 and ranges[-1].high is ranges[-2].high:  # whole square matrices
        i, j = pair = nodes.index("row_"), nodes.index("column_")
        entries = tuple(side if side.is_number else nodes.Entry(side, *pair) for side in claim.sides)
        for words, kind in (("on the diagonal", sp.Eq), ("off the diagonal", sp.Ne)):
            yield words, _case(replace(claim, sides=entries), "", [_relation(kind, i, j)])[1]
    for i, j in (pair for pair in combinations(indices, 2) if ends.get(pair[0].name) is ends.get(pair[1].name)):
        yield _case(claim, "on the diagonal", [_relation(sp.Eq, i, j)])
        yield _case(claim, "off the diagonal", [_relation(sp.Ne, i, j)])


def _ends(trial: Trial) -> Iterator[Case]:
    for variable, low, high in trial.claim.loops:
        yield _case(trial.claim, "at the end of its range", [_relation(sp.Eq, variable, high)])
        yield _case(trial.claim, "at the start of its range", [_relation(sp.Eq, variable, low)])
    for depth in (2, 1):
        for size in _depths(trial):
            yield _case(trial.claim, "", [_relation(sp.Eq, size, depth)])


def _values(trial: Trial) -> Iterator[Case]:
    network = trial.model.network
    for name in names_in(network, *trial.claim.sides):
        clause, value = network.clauses[name][0], nodes.Named(name)
        if clause.body is None and clause.value is None and clause.members is None:
            shape = clause.shape(None)
            if len(shape) == 2 and shape[0] is shape[1]:
                yield _case(trial.claim, "for a symmetric matrix", [_relation(sp.Eq, value, value.T)])
            if not shape:
                yield _case(trial.claim, "", [_relation(sp.Gt, value, 0)])


def _shapes(trial: Trial) -> Iterator[Case]:
    """All the others take in the case of scalars, so they are tried only if that one seems to hold."""
    claim, (widths, has_fixed) = trial.claim, _widths(trial)
    scalars = _case(claim, "" if has_fixed else "for scalars", [_relation(sp.Eq, each, 1) for each in widths])
    if not 0 < len(widths) <= MOST_WIDTHS or not trial.seems_true_there(scalars[1]):
        return
    fewer = [_case(claim, "for equal sizes", [_relation(sp.Eq, a, b)]) for a, b in combinations(widths[:4], 2)]
    fewer += [_case(claim, "for equal sizes", [_relation(sp.Eq, widths[0], b) for b in widths[1:]])] * (len(widths) > 2)
    fewer += [_case(claim, "", [_relation(sp.Eq, each, 1)]) for each in widths[:6] if widths[1:]]
    yield from (*fewer, scalars)


def _depths(trial: Trial) -> list[sp.Expr]:
    runs = [clause.members for name in trial.cone for clause in trial.model.network.clauses[name] if clause.members]
    return _sizes_in([run.high for run in runs])


def _widths(trial: Trial) -> tuple[list[sp.Expr], bool]:
    """The open sizes of the axes that the claim reads, and whether any axis has a fixed length."""
    network, identity = trial.model.network, trial.identity
    lengths = [axis.high for name in trial.cone for clause in network.clauses[name] for axis in clause.axes]
    refs = [p for side in (identity.left, identity.right) for p in side.walk() if isinstance(p, terms.Ref)]
    read = [size for ref in refs for size in network.clauses[ref.name][-1].shape(ref.member)]
    own = {each.index for each in identity.ranges}
    sizes = _sizes_in([*(n for n in read if n.free <= own), *(n for n in lengths if not _has_member(n))])
    depths = _depths(trial)
    return [size for size in sizes if size not in depths], any(not n.terms and n.constant > 1 for n in lengths)


def _has_member(n: Linear) -> bool:
    return any(unknown.indices for unknown in n.unknowns() if unknown.kind == "size")


def _sizes_in(integers: Sequence[Linear]) -> list[sp.Expr]:
    found = [u.linear for n in integers for u in n.unknowns() if u.kind == "size"]
    return [integer_expression(n, {}) for n in dict.fromkeys(found)]
