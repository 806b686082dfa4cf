from decimal import Decimal

import mpmath
import numpy as np
import pytest

import bpproof


def test_digits():
    gradient, nothing = bpproof.exact_gradient(lambda x, k: k * np.exp(x), (1.0, 2), digits=40)
    assert (gradient, nothing) == (Decimal("5.436563656918090470720574942705324995514"), None)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_correctly_rounded_even_in_saturation(dtype):
    x = np.array([0.3, -2, 0, 7, 40], dtype)
    with mpmath.workprec(400):
        exact = [mpmath.sech(float(t)) ** 2 for t in x]
        found = bpproof.exact_gradient(lambda x: np.tanh(x).sum(), x)
        assert found.dtype == dtype
        for got, value in zip(found, exact, strict=True):
            assert all(
                abs(float(got) - value) <= abs(float(np.nextafter(got, dtype(side))) - value) for side in (-9, 9)
            )


def test_exact_zeros_and_layout():
    found = bpproof.exact_gradient(
        lambda p: (p["a"] / p["a"].sum()).sum() * p["b"][0], {"a": np.ones(3), "b": [np.array(2.0)]}
    )
    assert found["a"].tolist() == [0, 0, 0] and found["b"] == [1]
    assert bpproof.exact_gradient(np.square, np.ones(2), grad_output=[1, 3]).tolist() == [2, 6]


@pytest.mark.parametrize("f", [lambda x: abs(x).sum(), lambda x: np.log(x - 1).sum(), np.max, np.square])
def test_no_gradient(f):
    with pytest.raises(ValueError, match=r"no derivative|grad_output"):
        bpproof.exact_gradient(f, np.zeros(2))


def test_a_model_agrees_with_its_trace():
    rng = np.random.default_rng(0)
    W, b, x = [rng.random((2, 3)), rng.random((1, 2))], [rng.random(2), rng.random(1)], rng.random(3)

    def cost(W, b):
        a = x
        for weights, bias in zip(W, b, strict=True):
            a = 1 / (1 + np.exp(-(weights @ a + bias)))
        return (a**2).sum() / 2

    of_model = bpproof.exact_gradient(
        bpproof.mlp([3, 2, 1], "sigmoid", "quadratic"), {"x": x, "y": [0], "W": W, "b": b}, 30
    )
    for ours, theirs in zip(bpproof.exact_gradient(cost, (W, b), 30), (of_model["W"], of_model["b"]), strict=True):
        assert [each.tolist() for each in ours] == [each.tolist() for each in theirs]
