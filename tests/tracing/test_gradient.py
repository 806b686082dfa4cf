"""The kernel proves the rules of the chain rule on traces, from its own derivatives."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from bpproof.model import terms
from bpproof.prove.prover import Proof, Prover
from bpproof.testing.proof.lowering import Lowering
from bpproof.tracing import operations as op
from bpproof.tracing.gradient import gradients

x, y = op.variable("x", (3, 4)), op.variable("y", (4,))
RULES = {
    **{name: op.apply(name, x) for name in op.FUNCTIONS if name != "arctan"},
    **{f"power {e}": op.power(x, Fraction(e)) for e in ("-2", "-1", "1/2", "-3/2", "3")},
    "add and mul": op.add(op.mul(x, x, y), y, op.total(x, 1, keepdims=True)),
    "where": op.where(op.constant(np.tri(3, 4)), op.power(x, 2), op.mul(x, y)),
    "einsum": op.einsum([x, x, y], ["ij", "kj", "j"], "ki"),
    "gather": op.rearranged(x, lambda at: at.T[::-1, 1:]),
    "joined": op.joined([x, op.power(x, 2)], np.concatenate),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("factor", [1, 2])
def test_the_kernel_agrees(name, factor):
    seed = op.variable("g", RULES[name].shape)
    (gradient,) = gradients([RULES[name]], [seed], [x])
    lowering = Lowering(op.mul(op.constant(factor), gradient), op.total(op.mul(seed, RULES[name])), (), {})
    identity = lowering.identity
    entry = terms.Ref(lowering.names[x], None, tuple(each.index.linear for each in identity.ranges))
    claim = replace(identity, right=terms.Derivative(identity.right, entry, True))
    assert isinstance(Prover(lowering.network).prove(claim), Proof) == (factor == 1)
