"""Guessing the lemmas that a claim needs. A guess counts only once the kernel has proved it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import sympy as sp

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.numbers import NoValue, midpoint, primal
from bpproof.evaluate.point import Budget, Point
from bpproof.model import nodes, terms
from bpproof.model.claims import CheckedClaim
from bpproof.model.integers import ONE, Linear, integer
from bpproof.model.network import Identity, Network
from bpproof.model.source import InputError
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Claim, Definition, Loop
from bpproof.model.text import text
from bpproof.refute.goal import Goal
from bpproof.refute.sampling import Sampler

Guess = tuple[Identity, str]
"""An identity and its name."""

STEPS = 2_000_000
LONG_PASS = 8
_l = sp.Dummy("ℓ", integer=True)


def _guess(network: Network, claim: Claim) -> Iterator[Guess]:
    """The claim's one link, if it fits."""
    with suppress(InputError):
        identity = CheckedClaim(network, claim).link(0, 1)
        if not identity.doubts:
            yield identity, " = ".join(map(text, claim.sides))


# Hand-written backward passes


def gradients_by_name(network: Network, identity: Identity, claim: Claim) -> Iterator[list[Guess]]:
    """Which of the author's names are gradients, judging by their values at one point: `G2 = d(C, Z2)`.

    They come in the order of the backward pass. Those in one list are one recurrence, and need one induction.
    """
    cone, order = network.cone([identity.left, identity.right]), network.order
    for written, subject in _subjects(network, cone, claim):
        forward = network.cone([subject])
        backward = [name for name in cone if name not in forward and _is_formula(network, name)]
        pairs = list(_equal_in_value(network, identity, subject, backward, forward[::-1])) if backward else []
        for _, group in groupby(pairs, key=lambda pair: order.position[pair[0]][0]):
            yield [guess for pair in group for guess in _gradient(network, written, *pair)]


def has_long_backward_pass(network: Network, identity: Identity) -> bool:
    """Whether many formulas stand against a gradient. Unfolding them all at once doubles the terms with each."""
    sides = identity.left, identity.right
    subjects = [part.body for side in sides for part in side.walk() if isinstance(part, terms.Derivative)]
    beside = set(network.cone(sides)) - set(network.cone(subjects)) if subjects else ()
    return sum(_is_formula(network, name) for name in beside) >= LONG_PASS


def _is_formula(network: Network, name: str) -> bool:
    return any(clause.body and not isinstance(clause.body, terms.Derivative) for clause in network.clauses[name])


def _subjects(network: Network, cone: Sequence[str], claim: Claim) -> Iterator[tuple[sp.Expr, terms.Term]]:
    """The first scalar that the claim differentiates, as written and as a term."""
    statements = [clause.statement for name in cone for clause in network.clauses[name]]
    formulas = [*claim.sides, *(each.body for each in statements if isinstance(each, Definition))]
    for u in (e.args[0] for formula in formulas for e in sp.preorder_traversal(formula) if isinstance(e, nodes.D)):
        for identity, _ in _guess(network, Claim(name="", sides=(u, u))):
            if not identity.ranges:
                yield u, identity.left
                return


def _first_entry(network: Network, name: str) -> tuple[terms.Ref, tuple[Linear, ...]]:
    """An entry of the name, at member 2 of 3 if it is a family, and the shape."""
    member = integer(2) if network.is_family(name) else None
    clause = max(network.clauses[name], key=lambda c: bool(c.members and c.members.low is not c.members.high))
    return terms.Ref(name, member, (ONE,) * len(clause.axes)), clause.shape(member)


def _equal_in_value(
    network: Network, identity: Identity, subject: terms.Term, names: Sequence[str], variables: Sequence[str]
) -> Iterator[tuple[str, str]]:
    goal = Goal(network, identity, Budget(STEPS))
    values: dict[tuple[str, bool], float | None] = {}
    try:
        point = Point(supplier=Sampler(network, goal.random, (2,), (3,), ("unit",), plain=True))
        at = Evaluation(network, goal.mended(point, goal.arranged(point, {})), goal.bits, goal.budget)
    except NoValue:
        return

    def value(name: str, as_variable: bool) -> float | None:
        if (name, as_variable) not in values:
            entry, values[name, as_variable] = _first_entry(network, name)[0], None
            with suppress(NoValue):
                term = terms.Derivative(subject, entry, total=True) if as_variable else entry
                values[name, as_variable] = float(midpoint(primal(at(term, {}))))
        return values[name, as_variable]

    unmatched = list(variables)
    for name in names:
        kind, own = (network.is_family(name), _first_entry(network, name)[1]), value(name, False)
        for other in (v for v in unmatched if own and (network.is_family(v), _first_entry(network, v)[1]) == kind):
            if own and abs((value(other, True) or 0) - own) < 1e-9 * abs(own):
                unmatched.remove(other)
                yield name, other
                break


def _gradient(network: Network, subject: sp.Expr, name: str, variable: str) -> Iterator[Guess]:
    g, v = nodes.Named(name), nodes.Named(variable)
    if not network.is_family(name):
        yield from _guess(network, Claim(name="", sides=(nodes.D(subject, v), g)))
        return
    claims = [
        Claim(name="", sides=(nodes.D(subject, v(_l)), g(_l)), loops=(_all_members(network, n),))
        for n in (name, variable)
    ]
    yield from [guess for claim in claims for guess in _guess(network, claim)][:1]


def _all_members(network: Network, name: str) -> Loop:
    runs = [clause.members for clause in network.clauses[name] if clause.members]
    low, high = runs[0].low, runs[0].high
    for run in runs:
        low = run.low if network.facts.entails(low - run.low) else low
        high = run.high if network.facts.entails(run.high - high) else high
    return Loop(_l, integer_expression(low, {}), integer_expression(high, {}))


# Claims about the two ends of a recurrence


def generalisations(network: Network, claim: Claim) -> Iterator[Guess]:
    """A claim about the first and last members says nothing that an induction could use. Let one end move."""
    if not any(network.order.direction.values()):
        return
    sides = tuple(_with_first_members(network, side) for side in claim.sides)
    members = [e.args[1] for side in sides for e in sp.preorder_traversal(side) if isinstance(e, nodes.Member)]
    depths = {symbol for member in members for symbol in member.free_symbols if symbol.name in network.sizes}
    bounds = {
        b for side in sides for e in sp.preorder_traversal(side) if isinstance(e, nodes.Reduction) for b in e.args[3:]
    }
    depths = depths or {symbol for bound in bounds for symbol in bound.free_symbols if symbol.name in network.sizes}
    first = min((member for member in members if member.is_Integer), default=None)
    for depth in sorted(depths, key=str):
        shorter = tuple(side.xreplace({depth: _l}) for side in claim.sides)
        loops = [Loop(*[part.xreplace({depth: _l}) for part in loop]) for loop in claim.loops]
        attempts = [replace(claim, sides=shorter, loops=(Loop(_l, sp.Integer(low), depth), *loops)) for low in (0, 1)]
        guesses = [guess for each in attempts for guess in _guess(network, each)][:1]
        if first is not None:
            moved = tuple(_from_member(side, _l - first) for side in sides)
            guesses += _guess(network, replace(claim, sides=moved, loops=(*claim.loops, Loop(_l, first, depth))))
        # The gradient of a fixed cost is built from the last member down.
        costs = (e.args[0] for side in sides for e in side.atoms(nodes.D))
        yield from guesses[::-1] if any(not cost.has(depth) for cost in costs) else guesses


def _with_first_members(network: Network, e: sp.Expr) -> sp.Expr:
    """With `a{0}` for `x`, if that is how `a{0}` is defined."""
    clauses = [c for group in network.clauses.values() for c in group if c.members and c.members.low is c.members.high]
    aliases = {
        nodes.Named(c.body.name): nodes.Named(c.name)(c.members.low.constant)
        for c in clauses
        if c.members and not c.members.low.terms and isinstance(c.body, terms.Ref) and c.body.member is None
    }
    return e.xreplace(aliases)


def _from_member(e: sp.Basic, shift: sp.Expr) -> sp.Basic:
    """Move each fixed member, and the fixed start of each sum or product over members."""
    e = nodes.in_own_nodes(e)
    args = [_from_member(arg, shift) for arg in e.args]
    if isinstance(e, nodes.Member) and args[1].is_Integer:
        args[1] += shift
    if isinstance(e, nodes.Reduction) and len(args) == 4 and args[2].is_Integer:
        args[2] += shift if any(m.args[1].has(args[1]) for m in e.atoms(nodes.Member)) else 0
    return e.func(*args) if args != list(e.args) else e
