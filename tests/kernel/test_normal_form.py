"""Equal forms mean equal values, and renaming or reordering indices changes nothing."""

from itertools import permutations
from random import Random

import pytest

import bpproof
from bpproof.kernel.problems import Problem
from bpproof.kernel.theory import Theory

HEAD = "size n\ninput x[n], y[n], A[n,n], B[n,n]\n"


def has_one_form(left, right):
    model = bpproof.loads(f"{HEAD}claim c: {left} = {right}")
    return not Problem(Theory(model.network), model.checked(model.claims[0]).link(0, 1)).difference


def written(factors, names, order):
    body = " * ".join(f"{tensor}[{','.join(names[i] for i in at)}]" for tensor, at in factors)
    return f"sum({', '.join(names[i] for i in order)}, {body})"


def graph(random, count):
    edges = [(random.choice("AB"), (i, random.randrange(count))) for i in range(count)]
    return edges + [(random.choice("xy"), (random.randrange(count),)) for _ in range(2)]


def is_isomorphic(first, second, count):
    images = (sorted((t, tuple(p[i] for i in at)) for t, at in first) for p in permutations(range(count)))
    return sorted(second) in images


@pytest.mark.parametrize("seed", range(40))
def test_a_contraction_has_one_form_exactly_up_to_renaming(seed):
    random, count = Random(seed), 2 + seed % 4
    factors, names = graph(random, count), "ijkpq"[:count]
    shuffled = written(
        random.sample(factors, len(factors)), random.sample(names, count), random.sample(range(count), count)
    )
    assert has_one_form(written(factors, names, range(count)), shuffled)
    (tensor, at), *rest = factors
    other = [(tensor, at[::-1]), *rest]
    same = has_one_form(written(factors, names, range(count)), written(other, names, range(count)))
    assert same == is_isomorphic(factors, other, count)


@pytest.mark.parametrize(
    ("left", "right", "same"),
    [
        ("sum(k in 0..n-1, x[k+1])", "sum(x)", True),
        ("sum(k in 0..n-2, x[k+1])", "sum(x)", False),
        ("sum(k in 1..n, x[n+1-k] * y[k])", "sum(k in 1..n, x[k] * y[n+1-k])", True),
        ("sum(k in 1..n, x[n+1-k] * y[k])", "x @ y", False),
        ("sum(i, x[i] * sum(j, A[i,j])^2)", "sum(j, x[j] * sum(i, A[j,i])^2)", True),
        ("sum(i, x[i] * sum(j, A[i,j])^2)", "sum(i, x[i] * sum(j, A[j,i])^2)", False),
        ("sum(i, kron(i, j) * sum(j, A[i,j])) + 0 * x[j]", "sum(k, A[j,k])", True),
        ("sum(i, kron(i, j) * sum(j, A[i,j])) + 0 * x[j]", "sum(k, A[k,k])", False),
        ("x[1]^-1", "x[1]^-2", False),
    ],
)
def test_indices_are_shifted_and_never_captured(left, right, same):
    assert has_one_form(left, right) == same
