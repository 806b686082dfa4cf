import numpy as np
import pytest
import sympy as sp

from bpproof import InputError, lambdify, mlp, verify


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("depth", "identity"),
        (sp.Symbol("D"), sp.tanh, "quadratic"),
        (3, "ReLU", "Cross Entropy"),
        ([10_000, 10_000, 10], "sigmoid", "cross_entropy"),
        (np.array([2, 3, 1]), lambda t: t * sp.sin(t), lambda a, y: (a - y) ** 4),
    ],
)
def test_the_four_equations_are_proved(arguments):
    report = verify(mlp(*arguments))
    assert [(claim.name, claim.verdict) for claim in report.claims] == [(f"BP{n}", "proved") for n in (1, 2, 3, 4)]


@pytest.mark.parametrize("layers", [1, [3, 2]])
def test_one_layer_has_no_bp2(layers):
    report = verify(mlp(layers))
    assert report.ok
    assert [claim.name for claim in report.claims] == ["BP1", "BP3", "BP4"]


def test_a_near_miss_is_refuted():
    net = mlp([2, 3, 1], "tanh", "quadratic")
    net.claim("slip", net["delta"](2), net["a"](2) - net["y"])
    assert verify(net)["slip"].verdict == "refuted"


@pytest.mark.parametrize(
    ("cost", "expected"),
    [("quadratic", 0.25), ("cross-entropy", 2 * np.log(2)), (lambda a, y: abs(a - y), 1), (lambda a, y: a @ y, 0.5)],
)
def test_costs(cost, expected):
    f = lambdify(mlp([1, 2], "sigmoid", cost), outputs="C")
    assert f(x=[1], y=[0, 1], W=[[[0], [0]]], b=[[0, 0]]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "sigmod"}, "choose from .*sigmoid.*identity"),
        ({"cost": "hinge"}, "choose from quadratic, cross-entropy"),
        ({"activation": np.tanh}, "SymPy"),
        ({"cost": lambda a, y: np.log(a)}, "SymPy"),
        *(({"layers": layers}, "two or more widths") for layers in ([3], [2, 0], [2, 2.5], 0, True, 2.0)),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(InputError, match=message):
        mlp(**options)
