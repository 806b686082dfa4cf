"""Derivatives as definitions: none is left, and the values are those that the refuter gives the derivatives."""

from pathlib import Path

import pytest
import sympy as sp

from bpproof.model import nodes
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Definition, Loop
from bpproof.model.text import text
from bpproof.read.bp import load, loads
from bpproof.refute.search import counterexample
from bpproof.steps.explicit import explicit, holds_derivative

MODELS = Path(__file__).parent / "models"
SMALL = """
size n, m
input x[n], y[m], eta
param W[m,n]
assume sum(y) = 1
z = W @ x
a = sigmoid(z)
p = softmax(z)
C = -sum(y * log(p))
E = sum((a - y)^2)
"""
STACK = """
size L, n
input x[n]
param W{l}[n,n] for l in 1..L
a{0} = x
z{l} = W{l} @ a{l-1} for l in 1..L
a{l} = tanh(z{l}) for l in 1..L
C = sum(a{L}^2)
"""


def bodies(model):
    return [text(s.body) for s in model.statements if isinstance(s, Definition)]


@pytest.mark.parametrize(
    ("source", "formula"),
    [
        (SMALL, "d(C, W)"),
        (SMALL, "d(C, W[1,1]) + d(E, x[1])"),
        (SMALL, "d(p, x)"),
        (SMALL, "d(z, z)"),
        (SMALL, "d(x, W)"),
        (SMALL, "d(a * p, z)"),
        (SMALL, "d(y @ a, W)"),
        (SMALL, "partial(a, z)"),
        (SMALL, "partial(E, z)"),
        (SMALL, "d(d(C, x), x)"),
        (SMALL, "d(d(E, z), a)"),
        (SMALL, "d(d(C, z), y)"),
        (SMALL + "V = W - eta * d(E, W)\nF = sum(sigmoid(V @ x))\n", "d(F, W)"),
        (SMALL + "g = d(E, a)\nh = g * a\n", "partial(h, a)"),
        (SMALL + "F = sum((softmax(W @ W.T) @ W)^2)\n", "d(F, W)"),
        (STACK.replace("W{l} @ a{l-1}", "W{l} @ tanh(W{l} @ a{l-1})"), "d(C, W{1})"),
        (STACK, "d(C, W{1})"),
        (SMALL + "h = partial(E, a) * a\n", "partial(h, a)"),
        (SMALL + "h = d(a * a, z) @ a\n", "partial(h, a) + partial(d(E, a) * a, a)"),
        (STACK.replace("size L, n", "size L = 3, n"), "d(a{L}, x)"),
        (STACK + "J{l} = d(a{l}, a{l-1}) for l in 1..L\n", "J{L}"),
    ],
)
def test_the_values_agree(source, formula):
    # `h` may be rewritten, which would change what `partial` of it means, so the reference is about a twin.
    twin = "".join(f"twin{line[1:]}\n" for line in source.splitlines() if line.startswith("h ="))
    given = loads(f"{source}{twin}out = {formula}\nreference = {formula.replace('(h,', '(twin,')}")
    model, (result,) = explicit(given, [given["out"]])
    network = model.network
    assert not any(holds_derivative(network, name) for name in network.order.upstream([result.name]))
    claim = Claim(name="", sides=(result, given["reference"]))
    identity = model.checked(claim).link(0, 1)
    assert not identity.doubts and counterexample(network, identity, False) is None


def test_a_family_gives_a_family():
    given = loads(STACK)
    derivative, l = nodes.D(given["C"], given["W"]), nodes.index("l")
    model, (value, family) = explicit(given, [given["C"], derivative])
    assert value == given["C"]
    assert "(W{l+1}.T @ dz{l+1}) * (1 - a{l}^2)" in bodies(model)
    for factor in (1, 2):
        sides = factor * family(l), nodes.D(given["C"], given["W"](l))
        identity = model.checked(Claim(name="", sides=sides, loops=(Loop(l, sp.S.One, given["L"]),))).link(0, 1)
        assert (counterexample(model.network, identity, False) is None) == (factor == 1)


def test_cross_entropy_divides_by_no_probability():
    given = loads(SMALL)
    model, _ = explicit(given, [nodes.D(given["C"], given["W"])])
    assert "p - y" in bodies(model) and not any("/" in body for body in bodies(model))


def test_nested_products_are_computed_once():
    given = loads("size n\nparam Q[n,n], K[n,n], V[n,n]\nC = sum((softmax(Q @ K.T) @ V)^2)")
    model, _ = explicit(given, [nodes.D(given["C"], given[name]) for name in "QKV"])
    program = " ".join(bodies(model))
    assert program.count("softmax") == program.count("Q @ K.T") == 1 and "exp" not in program


def test_two_layers_of_given_widths():
    given = load(MODELS / "given_widths.bp")
    model, (family,) = explicit(given, [nodes.D(given["C"], given["W"])])
    shapes = [model.checked(Claim(name="", sides=(family(l), family(l)))).sides[0].shape for l in (1, 2)]
    assert [[size.constant for size in shape] for shape in shapes] == [[30, 784], [10, 30]]


def test_only_the_slope_of_a_functional_is_left():
    given = load(MODELS / "functional.bp")
    model, _ = explicit(given, [nodes.D(given["C"], given["x"])])
    assert [body for body in bodies(model) if "d(" in body] == ["W.T @ (d(C, u) * (1 - u^2))"]


def test_a_model_without_derivatives_is_left_alone():
    given = loads(SMALL)
    assert explicit(given, [given["C"]]) == (given, [given["C"]])


def test_a_derivative_with_no_formula_of_fixed_length():
    given = loads(STACK + "J{l} = d(a{l}, x) for l in 1..L")
    with pytest.raises(InputError, match="no formula of fixed length"):
        explicit(given, [given["J"]])
