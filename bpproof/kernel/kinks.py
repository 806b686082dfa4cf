"""When differentiating with the guards held constant gives the true derivative, wherever that exists.

In a free input it does, almost everywhere: where the argument of a kink is 0, so is its derivative (see
`generic.py`). In anything else, a kink that the change reaches is harmless if its argument is almost never 0, or does
not move where it is 0, as in `max(x[i], x[i])`. If there are others, they must be of one of two kinds:

* One kink, on the variable itself. Every tie then takes the branch of the same side, so the formula gives a one-sided
  derivative. Two kinks could cancel, as in `relu(a) - relu(-a)`.
* ReLUs of layers `W @ a`, each with weights that stand nowhere else. Such a layer ties only where `a` is 0. If `a` is
  the output of a ReLU it stays 0, at least on the side that the formula takes. If `a` is the variable itself, the layer
  leaves its kink both ways, and by convention the derivative does not exist there (see docs/proved.md).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bpproof.kernel.context import Context
from bpproof.kernel.guards import cases, given, rows_of, sign_of
from bpproof.kernel.lowering import Kink, Notes, unwrapped
from bpproof.kernel.polynomials import BRACKETS, GUARDS, Atom, Poly, Unsupported
from bpproof.kernel.sums import within
from bpproof.kernel.theory import Theory
from bpproof.model import terms
from bpproof.model.network import names_in

MOST_UNFOLDINGS = 3


def ties(theory: Theory, sides: Sequence[terms.Term], own: Notes, one_point: bool) -> list[Kink]:
    """The kinks that a derivative may sit on for a set of positive measure. Raises if they could make it wrong.

    A claim about many entries is also refused if the given values put one of them on a kink.
    """
    found: dict[terms.Term, Kink] = {}
    for derivative, kinks in _differentiated(theory, sides, own):
        doubtful = [kink for kink in kinks if not kink.context.generic(kink.poly)]
        lasting = [kink for kink in doubtful if not _stays_on_a_tie(theory, derivative, kink)]
        if not lasting:
            continue
        is_lone = len({kink.site for kink in doubtful}) == 1 and all(
            _is_on_the_variable(theory, derivative, k) for k in lasting
        )
        is_safe = (is_lone or _are_layers(theory, derivative, doubtful)) and all(kink.one_sided for kink in lasting)
        if not is_safe or not (one_point or all(_varies(theory, kink) for kink in lasting)):
            raise Unsupported("a derivative may be taken on a kink, at more than a set of measure zero")
        found |= {kink.site: kink for kink in lasting}
    return list(found.values())


Differentiation = terms.Derivative | terms.Call


def _differentiated(
    theory: Theory, sides: Sequence[terms.Term], own: Notes
) -> Iterator[tuple[Differentiation, list[Kink]]]:
    """Each derivative that needs the check, with the kinks on its way."""
    network = theory.network
    if not own.kinks and network.kinked.isdisjoint(names_in(sides)):
        return
    bodies = {name: [c.body for c in network.clauses[name] if c.body] for name in network.cone(sides)}
    parts = {name: [part for body in group for part in body.walk()] for name, group in {**bodies, "": sides}.items()}
    kinked = {name for name, group in parts.items() if any(map(terms.is_kink, group))}
    stopped = any(isinstance(part, terms.Stop) for group in parts.values() for part in group)

    def kinks_of(name: str) -> list[Kink]:
        return [] if name not in kinked else theory.survey(name)[0].kinks if name else own.kinks

    for name, group in parts.items():
        for call in (part for part in group if isinstance(part, terms.Call) and part.order):
            yield call, [kink for kink in kinks_of(name) if kink.site in call.body.walk()]
        for d in (part for part in group if isinstance(part, terms.Derivative)):
            if stopped or not d.total or not theory.genericity.is_unconstrained(d.variable.name):
                moving = network.order.downstream(d.variable.name)
                tags = {sign + each for each in (*moving, d.variable.name) for sign in "$@"}
                inline = [kink for kink in kinks_of(name) if kink.site in d.body.walk()]
                named = [kink for each in network.cone([d.body]) if each in moving for kink in kinks_of(each)]
                yield d, [kink for kink in (*inline, *named) if not tags.isdisjoint(kink.poly.tags) or not kink.poly]


def _argument(kink: Kink) -> Poly:
    return unwrapped(kink.context, unwrapped(kink.context, kink.poly, "signed"), "square")


def _varies(theory: Theory, kink: Kink) -> bool:
    cone = theory.network.order.upstream(tag[1:] for tag in kink.poly.tags if tag[0] == "$")
    return any(c.body is None and c.value is None for name in cone for c in theory.network.clauses[name])


def _stays_on_a_tie(theory: Theory, derivative: Differentiation, kink: Kink) -> bool:
    """Whether the argument is 0 only where it is 0 as a formula in the variable, as `relu(z[i]) - relu(z[j])` is."""
    if isinstance(derivative, terms.Call):
        return False
    order, poly = theory.network.order, _argument(kink)
    between = order.downstream(derivative.variable.name) - {derivative.variable.name}
    for _ in range(MOST_UNFOLDINGS):
        if _is_generic_or_nothing(kink.context, poly):
            return True
        names = [tag[1:] for tag in poly.tags if tag[0] == "$" and tag[1:] in between and not order.direction[tag[1:]]]
        if not names or not derivative.total:
            break
        poly = theory.definitions.unfolded(kink.context, poly, max(names, key=order.position.__getitem__))
    return False


def _is_generic_or_nothing(context: Context, poly: Poly) -> bool:
    """Case by case. The kinks behind its own guards are checked in their turn."""
    if not poly or context.generic(poly):
        return True
    guard = next((atom for atom in poly.atoms if atom.kind in GUARDS), None)
    if guard and guard.kind in BRACKETS:
        return all(_is_generic_or_nothing(c, c.renewed(given(poly, guard, on))) for _, c, on in cases(context, guard))
    if guard:
        halves = (given(poly, guard, holds) for holds in (True, False))
        return context.generic(guard.args[0]) and all(_is_generic_or_nothing(context, half) for half in halves)
    tie = sign_of(context, poly, True).zero
    places = [context.under(rows_of(atom for atom, _ in monomial)).tight for monomial in tie.terms]
    return all(atom.kind in BRACKETS for atom in tie.atoms) and not any(place.renewed(poly) for place in places)


def _is_on_the_variable(theory: Theory, derivative: Differentiation, kink: Kink) -> bool:
    """Whether the argument is a fixed multiple of one entry of the variable, plus what does not move."""
    if isinstance(derivative, terms.Call):
        summed = any(isinstance(part, (terms.Reduce, terms.Array)) for part in derivative.body.walk())
        return not summed and all(_is_affine(side, derivative.parameter) for side in kink.site.parts())
    name = derivative.variable.name
    moving = {sign + each for each in (name, *theory.network.order.downstream(name)) for sign in "$@"}
    moves = [m for m in _argument(kink).terms if any(not moving.isdisjoint(atom.tags) for atom, _ in m)]
    atom = Poly({moves[0]: 1}).atom if len(moves) == 1 else None
    return bool(atom and (atom.kind, atom.name) == ("entry", name)) and name not in theory.network.order.downstream(
        name
    )


def _is_affine(term: terms.Term, t: terms.Parameter) -> bool:
    moving = [part for part in term.parts() if any(isinstance(each, terms.Parameter) for each in part.walk())]
    is_linear = isinstance(term, terms.Add) or (isinstance(term, terms.Mul) and len(moving) == 1)
    return (
        term is t
        or (not moving and not isinstance(term, terms.Parameter))
        or (is_linear and all(_is_affine(p, t) for p in moving))
    )


def _are_layers(theory: Theory, derivative: Differentiation, kinks: Sequence[Kink]) -> bool:
    if isinstance(derivative, terms.Call) or not all(isinstance(kink.site, terms.Larger) for kink in kinks):
        return False  # a `where` sees only the signs of the weights, and those agree on a set of positive measure
    if theory.network.differentiates([derivative.body]):
        return False  # a derivative reads the weights a second time
    weights = [_weights_of(theory, kink, derivative.variable.name) for kink in kinks]
    formulas = theory.network.formulas([derivative.body])
    read = [part.name for formula in formulas for part in formula.walk() if isinstance(part, terms.Ref)]
    return len(set(weights)) == len(weights) and all(name and read.count(name) == 1 for name in weights)


def _weights_of(theory: Theory, kink: Kink, variable: str) -> str | None:
    """W, if the argument is `W @ a` for a free W, and `a` is the variable or the output of a ReLU."""
    context, poly = kink.context, _argument(kink)
    if len(poly.terms) == 1 and [atom.kind for atom in poly.atoms] == ["entry"]:
        poly = theory.definitions.value(context, poly.atoms[0])
    if len(poly.terms) != 1 or [atom.kind for atom in poly.atoms] != ["sum"]:
        return None
    inner, _, _, body = within(context, poly.atoms[0])
    if len(body.atoms) != 2 or any(atom.kind != "entry" or e != 1 for monomial in body.terms for atom, e in monomial):
        return None
    for w, a in (body.atoms, body.atoms[::-1]):
        if theory.genericity.is_unconstrained(w.name) and (a.name == variable or _is_rectified(theory, inner, a)):
            return w.name
    return None


def _is_rectified(theory: Theory, context: Context, entry: Atom) -> bool:
    """In each clause, the entry is `max(..., 0)` or almost never 0."""

    def is_a_relu(body: terms.Term | None) -> bool:
        top = body.body if isinstance(body, terms.Call) and not body.order else body
        return isinstance(top, terms.Larger) and any(isinstance(s, terms.Number) and not s.value for s in top.parts())

    clauses = theory.definitions.clauses(context, entry)
    return all(is_a_relu(clause.body) or context.under(rows).generic(entry.poly) for clause, rows in clauses)
