"""How many axes an expression has. That decides what is bold, and whether a product is set with ⊙."""

from __future__ import annotations

from contextlib import suppress

import sympy as sp

from bpproof.model import nodes
from bpproof.model.elaborate import Elaborator
from bpproof.model.network import Network
from bpproof.model.scope import Scope
from bpproof.model.source import InputError
from bpproof.model.statements import Statement
from bpproof.model.tensors import Tensor

_SCALARS = (nodes.Kron, nodes.Trace, nodes.Det, nodes.Quotient, nodes.Remainder)
_MATRICES = (nodes.Outer, nodes.Eye, nodes.Inverse)


class _Recorder(Elaborator):
    """Notes the rank of every part on its way, so that a formula is read once."""

    def __init__(self, network: Network, ranks: dict[sp.Basic, int | None]) -> None:
        super().__init__(network, Statement(), network.facts)
        self._ranks = ranks

    def tensor(self, e: sp.Basic, scope: Scope) -> Tensor:
        tensor = super().tensor(e, scope)
        self._ranks[e] = tensor.rank
        return tensor


class Ranks:
    """With no model, or for a formula that does not fit it, the form alone decides. None means that it cannot."""

    def __init__(self, network: Network | None) -> None:
        self._network = network
        self._ranks: dict[sp.Basic, int | None] = {}

    def __call__(self, e: sp.Basic) -> int | None:
        if e not in self._ranks and self._network:
            with suppress(InputError, OverflowError):
                _Recorder(self._network, self._ranks).tensor(e, Scope())
        if e not in self._ranks:
            self._ranks[e] = self._from_form(e)
        return self._ranks[e]

    def _from_form(self, e: sp.Basic) -> int | None:
        if isinstance(e, nodes.Entry):
            return sum(index in (nodes.COLON, nodes.NEW_AXIS) for index in e.args[1:])
        if self._network and isinstance(e, nodes.Named) and e.name in self._network.clauses:
            return len(self._network.clauses[e.name][0].axes)  # a family, named without a member
        if isinstance(e, (nodes.Named, nodes.Member)):
            return None if isinstance(e, nodes.Named) or isinstance(e.args[0], nodes.Named) else 0
        if isinstance(e, _SCALARS) or (isinstance(e, nodes.Reduction) and len(e.args) == 1):
            return 0
        if isinstance(e, (*_MATRICES, nodes.MatMul, nodes.Transpose, nodes.Diag)):
            return 2
        ranks = [self(arg) for arg in (e.args[2:] if isinstance(e, nodes.Call) else e.args)]
        return max(filter(None, ranks), default=None if None in ranks else 0)
