from functools import wraps

import numpy as np
import pytest

import bpproof
from bpproof import InputError, Reference, gradcheck

RANDOM = np.random.default_rng(0)


def opaque(function):
    """As a compiled kernel does, it takes nothing but real memory."""

    @wraps(function)
    def call(*arrays):
        return function(*[np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape) for x in arrays])

    return call


def normalised(x):
    sigma = np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (x - x.mean(-1, keepdims=True)) / sigma, sigma


@opaque
def layer_norm(x, gamma, beta):
    return gamma * normalised(x)[0] + beta


def layer_norm_backward(slip):
    @opaque
    def backward(dy, x, gamma, beta):
        (xhat, sigma), g = normalised(x), dy * gamma
        dx = (g - g.mean(-1, keepdims=True) - slip * xhat * (g * xhat).mean(-1, keepdims=True)) / sigma
        return dx, (dy * xhat).sum((0, 1)), dy.sum((0, 1))

    return backward


def in_torch():
    torch = pytest.importorskip("torch")
    return lambda x, gamma, beta: torch.nn.functional.layer_norm(x, x.shape[-1:], gamma, beta)


@pytest.mark.parametrize(("slip", "verdict"), [(1, "agrees"), (1.0001, "refuted")])
@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda x, gamma, beta: gamma * normalised(x)[0] + beta,
        in_torch,
        lambda: Reference("layer_norm", "y", "x gamma beta", eps=1e-5),
    ],
    ids=["numpy", "torch", "library"],
)
def test_an_opaque_kernel_is_checked_against_a_reference(make, slip, verdict):
    inputs = [RANDOM.normal(size=shape) for shape in ((2, 3, 4), 4, 4)]
    assert gradcheck(layer_norm, layer_norm_backward(slip), inputs, False, reference=make()).verdict == verdict


def test_a_reference_for_another_function_gives_no_verdict():
    inputs = [RANDOM.normal(size=shape) for shape in ((2, 3, 4), 4, 4)]
    other = Reference("layer_norm", "y", "x gamma beta", eps=1e-3)
    assert gradcheck(layer_norm, layer_norm_backward(1), inputs, False, reference=other).verdict == "unknown"
    assert gradcheck(layer_norm, layer_norm_backward(1), inputs, False).verdict == "unknown"


def test_a_model_of_ones_own_is_a_reference():
    square = Reference(bpproof.loads("input t\ny = t^2"), "y", "t")
    forward, x = opaque(np.square), RANDOM.normal(size=3)
    assert gradcheck(forward, lambda g, x: 2 * g * x, [x], reference=square).verdict == "agrees"
    assert gradcheck(forward, lambda g, x: g * x, [x], False, reference=square).verdict == "refuted"


def test_faulty_references_are_explained():
    with pytest.raises(InputError, match="layer_norm"):
        Reference("layernorm", "y", "x")
    with pytest.raises(TypeError, match="Reference"):
        gradcheck(np.exp, lambda g, x: g, [np.ones(2)], reference="layer_norm")
    result = gradcheck(np.exp, lambda g, x: g, [np.ones(2)], False, reference=Reference("layer_norm", "y", "x"))
    assert result.verdict == "unknown" and "`gamma`" in result.reason
