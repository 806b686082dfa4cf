"""Differentiation of normal forms. Guards count as constants; `kinks.py` says when that is right."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from bpproof.kernel import matrices
from bpproof.kernel.context import Context
from bpproof.kernel.guards import at_least_zero, whole
from bpproof.kernel.polynomials import GUARDS, ZERO, Atom, Poly, Unsupported, add, product
from bpproof.kernel.powers import integer_power, power
from bpproof.kernel.sums import total, within
from bpproof.model.integers import Linear

CONSTANT = GUARDS | {"stop", "held"}


@dataclass(frozen=True)
class Differentiation:
    """`of_leaf` gives the derivative of an entry, a slope or a parameter. Atoms with none of `tags` are constant."""

    tags: frozenset[str]
    of_leaf: Callable[[Context, Atom], Poly]
    slope_of: Callable[[Context, str, Poly], Poly]
    """The slope of a row of the table of functions, at an argument."""
    done: dict[tuple[Context, Atom], Poly] = field(default_factory=dict)

    def __call__(self, context: Context, poly: Poly) -> Poly:
        """The product rule and the power rule."""
        if context.cases:
            raise Unsupported("a derivative inside a case that may be a tie")
        moving = {a: d for a in poly.atoms if not self.tags.isdisjoint(a.tags) and (d := self._remembered(context, a))}
        return add(
            [
                product([*monomial, (atom, -1)], c * e) * moving[atom]
                for monomial, c in poly.terms.items()
                for atom, e in monomial
                if atom in moving
            ]
        )

    def _remembered(self, context: Context, atom: Atom) -> Poly:
        if (context, atom) not in self.done:
            self.done[context, atom] = ZERO if atom.kind in CONSTANT else self._of_atom(context, atom)
        return self.done[context, atom]

    def _of_atom(self, context: Context, atom: Atom) -> Poly:
        kind = atom.kind
        if kind in ("entry", "slope", "parameter"):
            return self.of_leaf(context, atom)
        if kind == "sum":
            inner, indices, ranges, body = within(context, atom)
            return total(context, indices, ranges * self(inner, body))
        if kind == "functional":
            return add([self._through_argument(context, atom, position) for position in range(1, len(atom.args))])
        if kind in ("inverse", "det"):
            return self._of_matrix_function(context, atom)
        if kind == "adjugate":
            raise Unsupported("the second derivative of a determinant that may be 0")
        if kind == "chain":
            low, high = atom.indices[:2]
            return matrices.summed(context, [low], [high], lambda inner, k: matrices.around(inner, atom, k[0], self))
        inside = self(context, atom.args[0])
        return inside * self._outer_slope(context, atom) if inside else ZERO

    def _outer_slope(self, context: Context, atom: Atom) -> Poly:
        kind, argument = atom.kind, atom.args[0]
        if kind == "base":
            return argument**0
        if kind == "exp":
            return atom.poly
        if kind == "log":
            return power(context, argument, -1)
        if kind == "power":
            return whole(atom.indices[0]) * atom.poly * power(context, argument, -1)
        if kind == "raised":
            (n,) = atom.indices
            sides = [(row, at_least_zero(context, row)) for row in (n - 1, -n - 1)]
            return whole(n) * add([g * integer_power(context.under([row]), argument, n - 1) for row, g in sides if g])
        if kind == "apply":
            return self.slope_of(context, atom.name, argument)
        if kind == "generic":
            return Atom(kind, (atom.name[0], atom.name[1] + 1), atom.indices, atom.args).poly
        raise Unsupported(f"no derivative rule for `{kind}`")

    def _through_array(self, context: Context, array: Poly, weight: matrices.Entries) -> Poly:
        """The sum over an array's entries of `weight` times the entry's derivative."""
        atom = matrices.only(array)

        def term(inner: Context, at: tuple[Linear, ...]) -> Poly:
            change = self(inner, matrices.entry_of(inner, atom, at))
            return change * weight(inner, at) if change else ZERO

        return matrices.over(context, atom.indices, term)

    def _through_argument(self, context: Context, atom: Atom, position: int) -> Poly:
        """The slots are a product, so the order of mixed derivatives is forgotten, as smoothness allows."""

        def slope(_: Context, at: tuple[Linear, ...]) -> Poly:
            slots = atom.args[0] * Atom("slot", position, at).poly
            return Atom("functional", atom.name, atom.indices, (slots, *atom.args[1:])).poly

        return self._through_array(context, atom.args[position], slope)

    def _of_matrix_function(self, context: Context, atom: Atom) -> Poly:
        """d inv(A) = -inv(A) dA inv(A), and d det(A) = trace(adj(A) dA)."""
        (matrix,) = atom.args

        def weight(inner: Context, at: tuple[Linear, ...]) -> Poly:
            if atom.kind == "det":
                return matrices.adjugate(inner, matrix, at[1], at[0])
            i, j = atom.indices
            return -(matrices.inverse(inner, matrix, i, at[0]) * matrices.inverse(inner, matrix, at[1], j))

        return self._through_array(context, matrix, weight)
