"""The derived equations as a program, and the proof that it computes the true gradients."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from bpproof.kernel.polynomials import budget
from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.statements import Claim, Definition, Loop
from bpproof.prove.prover import Effort, Proof, Prover
from bpproof.steps.derivation import Algorithm, Derivation, Gradient
from bpproof.steps.notation import Names, extended, head, with_parts

MOST_STEPS, STEPS_FOR_A_CLAIM = 100_000, 3_000


def _named(derivation: Derivation) -> list[Gradient]:
    return [gradient for gradient in derivation.gradients if isinstance(head(gradient.by_entry.left), nodes.Named)]


def gradient_names(derivation: Derivation) -> dict[str, str]:
    """For each quantity whose gradient has a name, that name."""
    return {head(each.variable).name: head(each.by_entry.left).name for each in _named(derivation)}


def recurrence(derivation: Derivation, renamed: Mapping[str, str]) -> Iterator[Definition]:
    """The equations of the named gradients, read as definitions."""
    new = {nodes.Named(old): nodes.Named(name) for old, name in renamed.items()}
    for gradient in _named(derivation):
        name = head(gradient.by_entry.left).xreplace(new).name
        member = gradient.variable.args[1] if isinstance(gradient.variable, nodes.Member) else None
        axes = () if gradient.whole else gradient.axes
        loops = tuple(loop for loop in gradient.by_entry.loops if loop not in gradient.axes)
        body = with_parts((gradient.whole or gradient.by_entry).result, new)
        indices = tuple(axis.variable for axis in axes)
        yield Definition(name=name, member=member, indices=indices, body=body, loops=loops + axes)


def algorithm(derivation: Derivation) -> Algorithm:
    names, old = Names(derivation.model), gradient_names(derivation)
    renamed = {name: names.new(*["g"] * (len(old) == 1), f"g_{quantity}") for quantity, name in old.items()}
    definitions = tuple(recurrence(derivation, renamed))
    model = extended(derivation.model, definitions)
    claims = tuple(_claims(derivation, renamed))
    return Algorithm(model, definitions, claims, _proved(model, claims))


def _proved(model: Model, claims: Sequence[Claim]) -> bool:
    """Each recurrence is one induction, after the gradients that it reads. All of them share one budget."""
    prover, position = Prover(model.network), model.network.order.position

    def stage(claim: Claim) -> int:
        return position[head(claim.sides[0]).name][0]

    def holds(group: list[Claim]) -> bool:
        identities = [(model.checked(claim).link(0, 1), claim.name) for claim in group]
        if len(group) > 1 and all(claim.loops for claim in group):
            return isinstance(prover.together(identities, Effort.FULL), Proof)
        return all(isinstance(prover.attempt(*each, Effort.FULL), Proof) for each in identities)

    with budget(MOST_STEPS + STEPS_FOR_A_CLAIM * len(claims)):
        return all(holds(list(group)) for _, group in groupby(sorted(claims, key=stage), key=stage))


def _claims(derivation: Derivation, renamed: Mapping[str, str]) -> Iterator[Claim]:
    """An induction needs all the members at once, so runs that follow on from each other make one claim."""
    runs: list[tuple[Gradient, Loop | None]] = []
    for gradient in _named(derivation):
        over = _members(gradient)
        last, before = runs[-1] if runs else (gradient, None)
        if over and before and head(last.variable) == head(gradient.variable) and (joined := _joined(before, over)):
            over = joined
            runs.pop()
        runs.append((gradient, over))
    for gradient, over in runs:
        name, quantity = nodes.Named(renamed[head(gradient.by_entry.left).name]), gradient.variable
        left = name(quantity.args[1]) if over else name
        loops = (over,) if over and over.low != over.high else ()
        yield Claim(name=f"{gradient.label}_computed", sides=(left, nodes.D(derivation.of, quantity)), loops=loops)


def _joined(first: Loop, second: Loop) -> Loop | None:
    if second.low == second.high:
        return None
    if second.high + 1 == first.low:
        return second._replace(high=first.high)
    return second._replace(low=first.low) if first.high + 1 == second.low else None


def _members(gradient: Gradient) -> Loop | None:
    if not isinstance(gradient.variable, nodes.Member):
        return None
    member = gradient.variable.args[1]
    return next((loop for loop in gradient.by_entry.loops if loop.variable == member), Loop(member, member, member))
