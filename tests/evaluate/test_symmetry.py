from random import Random

import pytest
from flint import fmpq

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.point import Budget, Integers, Point
from bpproof.evaluate.symmetry import VARIED, clipped, symmetry_of
from bpproof.read.bp import loads

HEADER = """
size w{0..2} = [7, 5, 6]
input x[7], A[5,7], B[7,7], given[3] = [1, 2, 3]
param W{l}[w{l}, w{l-1}] for l in 1..2
index y[5] in 1..7
functional cost
a{0} = x
a{l} = (W{l} @ a{l-1})^2 for l in 1..2
z = A @ x
C = sum(z^2) / (1 + sum(x^2)^2)
g = d(C, x)
placed[i] = i * x[i]
"""


class Repeating:
    """Supplies the same tensors whether or not the evaluation knows that they repeat."""

    def value(self, entry):
        at = entry[2]
        at = clipped(at) if entry[0] != "cost" else at if len(at) == 1 else (at[0], at[1][0], clipped(at[1][1]))
        return fmpq(Random(repr((*entry[:2], at))).randint(-99, 99), 10)

    def label(self, entry, low, high):
        return 1 + clipped(entry[2])[0] % VARIED


def identity_of(formula):
    model = loads(f"{HEADER}claim c: {formula} = 0")
    return model.network, model.checked(model.claims[0]).link(0, 1)


@pytest.mark.parametrize(
    "formula",
    [
        "d(C, A)",
        "d(cost(A, z, C), x[i]) + sum(d(d(cost(B), B[i,j]), B))",
        "d(g[i], x[j])",
        "sum(k, g[k] * d(g @ g, B[k,k]) + d(x @ B @ x, B[k,i]))",
        "sum(d(sum(a{2}), W{1}) * W{1}) + d(a{2}[i], a{1}[j])",
        "sum(j, sum(k, where(j != k, B[j,k] * x[k], 2 * kron(i, k) * x[i])))",
        "d(sum(k in 4..6, x[k]^2) + x[5]^3, x[i]) + sum(d(x[4] * sum(x), x))",
        "sum(j, sum(k, kron(j, k) * z[j] * x[k]))",
        "d(prod(k, x[k]), x[i]) + max(k, x[k])",
        "d(sum(i, A[i, y[i]] * z[i]), A[p, q]) + sum(k, kron(k, y[p]) * x[k])",
        "sum(l in 1..2, l * sum(a{l})) + d(stop(C) * C, x[i])",
    ],
)
def test_a_symmetry_changes_no_value(formula):
    network, identity = identity_of(formula)
    symmetry = symmetry_of(network, identity)
    assert symmetry
    short, full = (
        Evaluation(network, Point(supplier=Repeating(), symmetry=s), 64, Budget(10**7)) for s in (symmetry, None)
    )
    for indices in Integers(network, Point(), Budget(100)).every(identity.ranges, {}):
        assert short(identity.left, indices) == full(identity.left, indices)


def test_the_cost_does_not_grow_with_the_width():
    def steps(width):
        model = loads(f"size n = {width}\ninput x[n], W[n,n]\nclaim c: d(sum((W @ x)^2), x[5]) = 0")
        identity = model.checked(model.claims[0]).link(0, 1)
        point, budget = Point(supplier=Repeating(), symmetry=symmetry_of(model.network, identity)), Budget(1000)
        Evaluation(model.network, point, 64, budget)(identity.left, {})
        return 1000 - budget.left

    assert steps(100) == steps(1_000_000)


@pytest.mark.parametrize(
    "formula",
    [
        "sum(placed)", "sum(k in 1..6, x[k + 1])", "sum(j, sum(k in 1..j, B[j,k]))", "sum(k, where(k > 3, x[k], 0))",
        "sum(k, kron(k, 4) * x[k])", "sum(given)", "det(B)", "sum(l in 1..2, x[l] * sum(a{l}))",
        "sum(k, y[k] * z[k])", "sum(l in 1..2, sum(a{l}) * sum(k, kron(k, l) * x[k]))",
    ],
)  # fmt: skip
def test_what_tells_entries_apart_has_no_symmetry(formula):
    assert symmetry_of(*identity_of(formula)) is None
