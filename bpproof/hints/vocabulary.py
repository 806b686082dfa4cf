"""What an author might have meant to write: the names, indices, functions and formulas near a claim."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, product

import sympy as sp

from bpproof.hints.trees import in_own_nodes, is_inverse, names_in, shifted, sites, substituted, unsigned
from bpproof.model import nodes
from bpproof.model.functions import ROW_OF_CLASS
from bpproof.model.integers import ONE, Linear
from bpproof.model.network import Network
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Claim, Definition
from bpproof.write.renaming import parts, symbols

MOST_NAMES = 40
MOST_PIECES = 60


class Vocabulary:
    def __init__(self, network: Network, claim: Claim) -> None:
        self.network, self.claim = network, claim

    @cached_property
    def names(self) -> list[str]:
        """Those of the claim, then those a definition away from them, and so on."""
        order, found = self.network.order, names_in(self.network, *self.claim.sides)
        for name in found:
            if len(found) >= MOST_NAMES:
                break
            near = [*sorted(order.reads[name]), *sorted(part.name for part in order.readers[name])]
            found += [each for each in dict.fromkeys(near) if each not in found]
        return found[:MOST_NAMES]

    def shape(self, name: str) -> tuple[Linear, ...]:
        return self.network.clauses[name][-1].shape(ONE)

    @cached_property
    def sizes(self) -> list[sp.Symbol]:
        return [nodes.size(name) for name, size in self.network.sizes.items() if not size.members]

    @cached_property
    def scalars(self) -> list[sp.Symbol]:
        return [nodes.Named(name) for name in self.names if not self.shape(name) and not self.network.is_family(name)]

    @cached_property
    def differentiated(self) -> list[sp.Symbol]:
        """The scalars whose gradients the claim takes."""
        return [
            e for e in self.scalars if any(isinstance(p, nodes.D) and p.args[0] == e for p in parts(self.claim.sides))
        ]

    def free_indices(self, *formulas: sp.Basic) -> list[sp.Symbol]:
        free = set().union(*(e.free_symbols for e in formulas))
        return [s for s in symbols(formulas) if s in free and s.is_integer and s.name not in self.network.sizes]

    @cached_property
    def indices(self) -> list[sp.Symbol]:
        return self.free_indices(*self.claim.sides, *(loop.variable for loop in self.claim.loops))

    @cached_property
    def members(self) -> list[sp.Expr]:
        """Those that the claim speaks of, and the ones next to them."""
        own = [e.args[1] for e in parts(self.claim.sides) if isinstance(e, nodes.Member)]
        return list(dict.fromkeys([*own, *(shifted(e, step) for e in own[:1] for step in (1, -1))]))

    def new_index(self) -> sp.Symbol:
        taken = {*self.network.clauses, *self.network.sizes, *(s.name for s in symbols(self.claim.sides))}
        return nodes.index(next((name for name in "tksmpq" if name not in taken), "k_"))

    @cached_property
    def runs(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """The ranges of the families."""
        runs = [each.members for name in self.names for each in self.network.clauses[name] if each.members]
        ends = dict.fromkeys((run.low, run.high) for run in runs if run.low is not run.high)
        return [(integer_expression(low, {}), integer_expression(high, {})) for low, high in ends]

    @cached_property
    def _definitions(self) -> list[Definition]:
        statements = [clause.statement for name in self.names for clause in self.network.clauses[name]]
        return [each for each in statements if isinstance(each, Definition)]

    @cached_property
    def functions(self) -> list[sp.Expr]:
        """Those that the model or the claim applies, as they stand in a `Call`."""
        used = parts([*self.claim.sides, *(each.body for each in self._definitions)])
        found = [function for e in used if (function := function_of(e)) is not None]
        declared = [sp.Symbol(name) for name, f in self.network.functions.items() if f.member is None]
        functionals = {sp.Symbol(name) for name, f in self.network.functions.items() if f.functional}
        return [each for each in dict.fromkeys([*found, *declared]) if each not in functionals]

    def pieces(self, by_entry: bool, bound: tuple[sp.Symbol, ...] = ()) -> list[sp.Expr]:
        """What could be a forgotten factor or term, whole or as an entry."""
        found: dict[sp.Expr, None] = {}
        indices = [i for i in (*self.indices, *bound) if i not in self.members]
        if by_entry:
            found |= dict.fromkeys(nodes.Kron(*pair) for pair in combinations(indices, 2))
        for e in self._wholes():
            names = names_in(self.network, e)
            rank = max((len(self.shape(name)) for name in names), default=0)
            if not (by_entry and rank):
                found[e] = None
            elif len(names) == 1:
                name = next(
                    each
                    for each in parts([e])
                    if isinstance(each, (nodes.Member, nodes.Named)) and each.has(nodes.Named)
                )
                choices = (at for at in product(indices, repeat=rank) if len(set(at)) == rank)
                found |= dict.fromkeys(substituted(e, {name: name[at]}) for at in choices)
            if len(found) >= MOST_PIECES:
                break
        return list(found)

    def _wholes(self) -> Iterator[sp.Expr]:
        """Slopes first, since the chain rule's factor is the one most often forgotten."""
        applied = [
            (function, e.args[-1], definition)
            for definition in self._definitions
            for e in parts([definition.body])
            if (function := function_of(e)) is not None and function in self.functions
        ]
        for function, argument, definition in applied:
            whole = argument.args[0] if isinstance(argument, nodes.Entry) else argument
            yield from self._at_members(nodes.Call(function, 1, whole), definition)
        for name in self.names:
            quantity = nodes.Named(name)
            yield from map(quantity, self.members) if self.network.is_family(name) else [quantity]
        for definition in self._definitions:
            for site in sites(in_own_nodes(definition.body)) if not definition.indices else ():
                is_operand = site.parent is not None and (site.parent.is_Mul or is_inverse(site.parent))
                if is_operand and site.role == "value" and site.node.args and not is_inverse(site.node):
                    yield from self._at_members(unsigned(site.node), definition)

    def _at_members(self, e: sp.Expr, definition: Definition) -> list[sp.Expr]:
        member = definition.member
        return [substituted(e, {member: each}) for each in self.members] if isinstance(member, sp.Symbol) else [e]


def function_of(e: sp.Basic) -> sp.Expr | None:
    if isinstance(e, nodes.Call):
        return e.args[0] if len(e.args) == 3 else None
    return sp.Symbol(ROW_OF_CLASS[type(e)].name) if type(e) in ROW_OF_CLASS else None
