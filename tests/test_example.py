import pytest
import sympy as sp

from bpproof import example
from bpproof.example.numbers import WEIGHTS


@pytest.fixture(scope="module")
def found():
    return example.figures()


def digits(values):
    return [f"{value:.9f}" for value in values]


def test_true_figures(found):
    assert digits([found.values["E"], found.true.first["E"]]) == ["0.298371109", "0.291027774"]
    assert digits(found.true.last.values()) == ["0.000035102", "0.015913620", "0.984064274"]


def test_the_early_update_gives_the_published_figures_and_is_refuted(found):
    assert digits([found.hasty.first["E"], found.misprinted_o2]) == ["0.291027924", "0.805635047"]
    assert digits(found.hasty.last.values()) == ["0.000035085", "0.015912196", "0.984065734"]
    assert found.verdict.verdict == "refuted"


def test_gradients_agree_with_sympy_diff(found):
    w, v = sp.symbols(WEIGHTS), found.values

    def layer(weights, inputs, bias):
        return [1 / (1 + sp.exp(-(a * inputs[0] + b * inputs[1] + bias))) for a, b in (weights[:2], weights[2:])]

    o1, o2 = layer(w[4:], layer(w[:4], (0.05, 0.10), 0.35), 0.60)
    error = ((0.01 - o1) ** 2 + (0.99 - o2) ** 2) / 2
    for each in w:
        assert v[f"d(E, {each})"] == pytest.approx(float(error.diff(each).subs({s: v[s.name] for s in w})), rel=1e-12)


def test_walkthrough_shows_every_value(found, monkeypatch):
    monkeypatch.setattr(example, "figures", lambda: found)
    shown = example.walkthrough()
    for figure in digits(value for name, value in found.values.items() if name in found.formulas or "(" in name):
        assert figure in shown
    for published in ("0.88", "0.75136079", "0.75136507", "0.291027924", "0.000035085", "refuted"):
        assert published in shown
    assert max(map(len, shown.splitlines())) <= 100
