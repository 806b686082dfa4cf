"""Worked examples as handouts."""

import re
from math import exp, tanh
from pathlib import Path

import pytest

import bpproof
from bpproof.example.worked import worked_example
from bpproof.model.source import InputError
from bpproof.write import html, tex, unicode
from bpproof.write.outline import Equations

RELU = """
input x[2] = [1, -0.5], y = 1
param W[3,2] = [[0.5, -1], [0.2, 0.8], [-0.3, -0.9]], b[3] = [0, 0.1, 0.2], v[3] = [1, -0.5, 1/3]
z = W @ x + b
h = relu(z)
p = sigmoid(v @ h)
C = (p - y)^2 / 2
"""
RECURRENT = """
size T = 3
input x[T] = [1, -2, 0.5], h{0} = 0.1
param w = -0.7, u = 0.4
h{t} = tanh(w * h{t-1} + u * x[t]) for t in 1..T
C = sum(t in 1..T, h{t}^2) / 4
"""


def lines(page):
    rows = [formula for block in page.blocks if isinstance(block, Equations) for formula, _ in block.rows]
    return ["".join(map(unicode.spelled, (row.left, row.sign, row.right))) for row in rows]


def computed(numbers):
    """The numbers put in, read as a student would read them."""
    python = re.sub(r"𝟙\[(.*?)\]", r"(\1)", numbers.replace("−", "-").replace("·", "*").replace("²", "**2"))
    python = re.sub(r"(?<=[\d)]) (?=[(a-z])", " * ", python)
    return eval(python, {"sigmoid": lambda t: 1 / (1 + exp(-t)), "relu": lambda t: max(t, 0), "tanh": tanh})


@pytest.mark.parametrize("text", [RELU, RECURRENT], ids=["relu", "recurrent"])
def test_the_numbers_put_in_give_the_result(text):
    chains = [re.split(" [=≈←] ", line) for line in lines(worked_example(bpproof.loads(text), places=8))]
    full = [chain for chain in chains if len(chain) == 4]
    assert len(full) > 10
    for _, _, numbers, result in full:
        assert computed(numbers) == pytest.approx(computed(result), abs=1e-7)


def test_each_gradient_is_worked_before_it_is_used():
    lefts = [line.split(" = ")[0] for line in lines(worked_example(bpproof.loads(RECURRENT)))]
    assert lefts[:4] == ["h¹", "h²", "h³", "C"]
    assert [left[-1] for left in lefts[4:7]] == ["³", "²", "¹"]


def test_a_minimum_stays_a_minimum():
    first = lines(worked_example(bpproof.loads("param a = 1, b = -2\nC = min(a, b, 3) - max(a, b)")))[0]
    assert first == "C = min(a, b, 3) − max(a, b) = min(1, −2, 3) − max(1, −2) = −3"


def test_the_classic_numbers(run):
    shown = " ".join(run("example", "--places", "9").output.split())
    assert "netₕ₁ = w₁ i₁ + w₂ i₂ + b₁ = 0.15 · 0.05 + 0.2 · 0.1 + 0.35 = 0.3775" in shown
    for figure in ("0.751365070", "0.082167041", "0.358916480", "0.149780716", "gives E ≈ 0.291027774"):
        assert figure in shown
    assert "0.39178" in run("example", "--rate", "0.1").output


def test_an_exercise_gives_no_answer_away(run):
    shown = run("example", "--exercise").output
    assert "δₒ₁ h₁ = ____" in shown
    assert not re.search(r"\d\.\d{3}", shown)


def test_only_what_is_exact_is_called_equal():
    found = lines(
        worked_example(bpproof.loads("param w = 0.5\ny = w / 3\nz = w^2\ns = w / 10^12\nC = y + z + s"), places=2)
    )
    assert {"y = w/3 = 0.5/3 ≈ 0.167", "z = w² = 0.5² = 0.25"} <= set(found)
    assert any(line.endswith("5.00 × 10⁻¹³") for line in found)


@pytest.mark.parametrize("exercise", [False, True])
def test_it_compiles(exercise, compile_cleanly):
    page = worked_example(bpproof.loads(RELU), places=9, exercise=exercise)
    compile_cleanly(tex.render(page))
    assert "<svg" in html.render(page)


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("param w\nC = w^2", {}, "`w` cannot be computed"),
        ("size n\nparam w[n]\nC = sum(w^2)", {}, "`n` has no value"),
        ("param w = 0\nC = relu(w)", {}, "kink"),
        ("param w = -1\nC = log(w)", {}, "not positive"),
        ("param w[10000000]\nC = sum(w)", {}, "too long"),
        ("param w = 1\nC = w^2", {"rate": "fast"}, "not a finite"),
        ("param w = 1\nC = w^2", {"rate": -1}, "positive"),
        ("param w = 1\nC = w^2", {"places": 0}, "decimal places"),
    ],
)
def test_what_cannot_be_worked_gets_a_message(text, options, message):
    with pytest.raises(InputError, match=message):
        worked_example(bpproof.loads(text), **options)


def test_the_model_is_never_overwritten(run, save):
    ran = run("example", save("a.md", RELU), "-o", "a.md")
    assert ran.exit_code == 2 and Path("a.md").read_text() == RELU
