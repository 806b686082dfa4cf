"""When differentiating with the guards held constant gives the true derivative.

In a free input it always does, almost everywhere: where the argument of a kink is 0, so is its derivative
(see `generic.py`). In anything else, each kink that the change can reach must be harmless:

* its argument is non-zero almost everywhere, or is 0 as a formula, as in `max(x[i], x[i])`; or
* its argument is a layer with weights of its own, which sits on the kink only when all that it reads is 0; or
* it is the only such kink, and a tie takes the branch of one side. The formula then gives a one-sided derivative,
  which is the derivative wherever that exists. Two such kinks could cancel, as in `relu(a) - relu(-a)`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bpproof.kernel.guards import rows_of, sign_of
from bpproof.kernel.lowering import Kink, Notes, unwrapped
from bpproof.kernel.polynomials import BRACKETS, Poly, Unsupported
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.network import names_in


def ties(theory: Theory, sides: Sequence[terms.Term], own: Notes) -> list[Kink]:
    """The kinks that a derivative may sit on for a set of positive measure. Raises if they could make it wrong."""
    found: dict[terms.Term, Kink] = {}
    for kinks in _differentiated(theory, sides, own):
        doubtful = [kink for kink in kinks if not kink.context.generic(kink.poly)]
        lasting = [kink for kink in doubtful if not _ties_only_with_itself(kink)]
        layers = [kink.poly.tags for kink in lasting if _is_a_layer(theory, kink)]
        others = {kink.site for kink in doubtful if not _is_a_layer(theory, kink)}
        lone = len(others) <= 1 and not (others and layers) and len(set(layers)) == len(layers)
        if lasting and not (lone and all(kink.one_sided and _is_simple(theory, kink) for kink in lasting)):
            raise Unsupported("a derivative may be taken on a kink, at more than a set of measure zero")
        found |= {kink.site: kink for kink in lasting}
    return list(found.values())


def _differentiated(theory: Theory, sides: Sequence[terms.Term], own: Notes) -> Iterator[list[Kink]]:
    """For each derivative that needs the check, the kinks on its way."""
    network = theory.network
    if not own.kinks and network.kinked.isdisjoint(names_in(sides)):
        return
    cone = network.cone(sides)
    bodies = {name: [clause.body for clause in network.clauses[name] if clause.body] for name in cone}
    parts = {name: [part for body in group for part in body.walk()] for name, group in {**bodies, "": sides}.items()}
    kinked = {name for name, group in parts.items() if any(map(terms.is_kink, group))}
    stopped = any(isinstance(part, terms.Stop) for group in parts.values() for part in group)

    def kinks_of(name: str) -> list[Kink]:
        return [] if name not in kinked else theory.survey(name)[0].kinks if name else own.kinks

    for name, group in parts.items():
        for call in (part for part in group if isinstance(part, terms.Call) and part.order):
            yield [kink for kink in kinks_of(name) if kink.site in set(call.body.walk())]
        for d in (part for part in group if isinstance(part, terms.Derivative)):
            clauses = network.clauses[d.variable.name]
            is_free = d.variable.name not in theory.genericity.pinned and not any(
                c.body or c.value is not None for c in clauses
            )
            if not (is_free and d.total and not stopped):
                moving = network.order.downstream(d.variable.name)
                tags = {sign + each for each in (*moving, d.variable.name) for sign in "$@"}
                inline = [kink for kink in kinks_of(name) if kink.site in set(d.body.walk())]
                named = [kink for each in network.cone([d.body]) if each in moving for kink in kinks_of(each)]
                yield [kink for kink in (*inline, *named) if not tags.isdisjoint(kink.poly.tags) or not kink.poly]


def _argument(kink: Kink) -> Poly:
    return unwrapped(kink.context, unwrapped(kink.context, kink.poly, "signed"), "square")


def _ties_only_with_itself(kink: Kink) -> bool:
    """Whether the argument is 0 just for indices at which its two sides are one formula."""
    poly = _argument(kink)
    if kink.under_prime:
        return False
    tie = sign_of(kink.context, poly, True).zero
    cases = [kink.context.under(rows_of(atom for atom, _ in monomial)).tight for monomial in tie.terms]
    return all(atom.kind in BRACKETS for atom in tie.atoms) and not any(case.renewed(poly) for case in cases)


def _is_simple(theory: Theory, kink: Kink) -> bool:
    """Whether the argument is linear in named entries, and is more than a number that the given values fix."""
    poly = _argument(kink)
    cone = theory.network.order.upstream(tag[1:] for tag in poly.tags if tag[0] == "$")
    varies = any(c.body is None and c.value is None for name in cone for c in theory.network.clauses[name])
    return varies and (_is_a_layer(theory, kink) or all(e == 1 and a.kind == "entry" for m in poly.terms for a, e in m))


def _is_a_layer(theory: Theory, kink: Kink) -> bool:
    """Whether the argument is one sum of products with a free input that nothing else reads."""
    context, poly, network = kink.context, _argument(kink), theory.network
    if len(poly.terms) == 1 and len(poly.atoms) == 1 and poly.atoms[0].kind == "entry":
        poly = theory.definitions.value(context, poly.atoms[0])
    if len(poly.terms) != 1 or len(poly.atoms) != 1 or poly.atoms[0].kind != "sum":
        return False
    (body,) = poly.atoms[0].args[0].terms
    return any(
        atom.kind == "entry" and e == 1 and len(network.order.readers[atom.name]) == 1
        and atom.name not in theory.genericity.pinned
        and not any(c.body or c.value is not None for c in network.clauses[atom.name])
        for atom, e in body
    )  # fmt: skip
