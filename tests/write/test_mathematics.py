"""The LaTeX and Unicode forms of expressions."""

import math
import random
import re

import pytest
import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.read.bp import loads
from bpproof.write.latex import latex
from bpproof.write.unicode import unicode

NETWORK = """
size L, n, T, m{0..L}
function sigma, f{l} for l in 1..L
input x[n], u[n], A[n,n], B[n,n], s, t, eta, W1[n,n]
index y[n] in 1..n
param W{l}[n,n], z{l}[n], delta{l}[n] for l in 1..L
C = sum(x)
"""


def read(text, network=NETWORK):
    model = loads(f"{network}\nclaim c: {text} = 0")
    return model.claims[0].sides[0], model


@pytest.mark.parametrize(
    "text, in_latex, in_unicode",
    [
        ("t + s", "t + s", "t + s"),
        ("t * s * 2", r"t s \cdot 2", "t s · 2"),
        ("s / s", r"\frac{s}{s}", "s/s"),
        ("1 / s", r"\frac{1}{s}", "1/s"),
        ("1 * s", "s", "s"),
        ("2 * 1 + 3 * 1", r"2 \cdot 1 + 3 \cdot 1", "2 · 1 + 3 · 1"),
        ("2 * (1 / 3)", r"2 \cdot \frac{1}{3}", "2 · (1/3)"),
        ("s - (t - 1)", "s - (t - 1)", "s − (t − 1)"),
        ("s + (t - 1)", "s + t - 1", "s + t − 1"),
        ("s + -t", "s - t", "s − t"),
        ("s - -t", "s - (-t)", "s − (−t)"),
        ("s * -t", r"s\,(-t)", "s (−t)"),
        ("(-s)^2 - s^2", "(-s)^{2} - s^{2}", "(−s)² − s²"),
        ("(s^2)^3", "(s^{2})^{3}", "(s²)³"),
        ("s^(-3/2)", "s^{-3/2}", "s^(−3/2)"),
        ("s / (t * s)", r"\frac{s}{t s}", "s/(t s)"),
        ("eta / 2 * (s + t)", r"\frac{\eta}{2}\,(s + t)", "(η/2) (s + t)"),
        ("0.10 * 1e-5", r"0.10 \cdot 10^{-5}", "0.10 · 10⁻⁵"),
        ("sqrt(s + t) * abs(s)", r"\sqrt{s + t}\,\lvert s\rvert", "√(s + t) |s|"),
        ("1 - tanh(s)^2", r"1 - \tanh^{2}(s)", "1 − tanh²(s)"),
        ("sigma''(s)", r"\sigma''(s)", "σ″(s)"),
        ("f{l}'(s)", "f_{l}'(s)", "fₗ′(s)"),
        ("m{l-1}^2", "m_{l-1}^{2}", "mₗ₋₁²"),
        ("W{l+1}[k,j]", "W^{l+1}_{kj}", "Wˡ⁺¹[k,j]"),
        ("A[i+1,12]", "A_{i+1,12}", "A[i+1,12]"),
        ("A[i,y[i]]", "A_{i,y_{i}}", "A[i,y[i]]"),
        ("W1[i,j]", "(W_{1})_{ij}", "W₁[i,j]"),
        ("z{l}[j]^2", "(z^{l}_{j})^{2}", "(zˡ[j])²"),
        ("x[j]^2", "x_{j}^{2}", "x[j]²"),
        ("W{l}.T", r"(\mathbf{W}^{l})^{\top}", "(Wˡ)ᵀ"),
        ("W{T}", r"\mathbf{W}^{T}", "W⁽ᵀ⁾"),
        ("x * u", r"\mathbf{x} \odot \mathbf{u}", "x ⊙ u"),
        ("eta * x * u", r"\eta \mathbf{x} \odot \mathbf{u}", "η x ⊙ u"),
        ("A^2", r"\mathbf{A}^{\odot 2}", "A²"),
        ("A @ x * u", r"(\mathbf{A} \mathbf{x}) \odot \mathbf{u}", "(A x) ⊙ u"),
        ("A @ (x * u)", r"\mathbf{A}\,(\mathbf{x} \odot \mathbf{u})", "A (x ⊙ u)"),
        ("A * B @ x", r"(\mathbf{A} \odot \mathbf{B})\,\mathbf{x}", "(A ⊙ B) x"),
        ("A @ (B @ x)", r"\mathbf{A} \mathbf{B} \mathbf{x}", "A B x"),
        ("x @ A @ x", r"\mathbf{x}^{\top}\,\mathbf{A}\,\mathbf{x}", "xᵀ A x"),
        ("x.T @ u", r"\mathbf{x}^{\top}\,\mathbf{u}", "xᵀ u"),
        ("u * (x @ u)", r"\mathbf{u}\,(\mathbf{x}^{\top}\,\mathbf{u})", "u (xᵀ u)"),
        ("outer(delta{l}, x)", r"\boldsymbol{\delta}^{l}\,\mathbf{x}^{\top}", "δˡ xᵀ"),
        ("inv(A).T", r"(\mathbf{A}^{-1})^{\top}", "(A⁻¹)ᵀ"),
        ("trace(eye(n))", r"\operatorname{tr}(\mathbf{I}_{n})", "tr(Iₙ)"),
        ("(A @ x)[i]", r"(\mathbf{A} \mathbf{x})_{i}", "(A x)[i]"),
        ("d(C, x)", r"\nabla_{\mathbf{x}} C", "∂C/∂x"),
        ("d(C, x[i])", r"\frac{\partial C}{\partial x_{i}}", "∂C/∂x[i]"),
        ("d(d(C, s), t)", r"\frac{\partial^{2}C}{\partial t\,\partial s}", "∂²C/(∂t ∂s)"),
        ("d(s * t, t) * s", r"\biggl(\frac{\partial}{\partial t}(s t)\biggr)\,s", "(∂(s t)/∂t) s"),
        ("sum(k, x[k]) * s", r"\biggl(\sum_{k} x_{k}\biggr)\,s", "(Σₖ x[k]) s"),
        ("sum(k, x[k] * s)", r"\sum_{k} x_{k}\,s", "Σₖ x[k] s"),
        ("sum(k in 2..n, x[k] + s)", r"\sum_{k=2}^{n} (x_{k} + s)", "Σ[k=2…n] (x[k] + s)"),
        ("sum(k, x[k]) / n", r"\frac{1}{n}\,\sum_{k} x_{k}", "(1/n) Σₖ x[k]"),
        ("max(k in 1..n, x[k])", r"\max_{1 \le k \le n} x_{k}", "max[k=1…n] x[k]"),
        ("x[i // 2 + i % 2]", r"x_{\lfloor i/2\rfloor+(i\bmod 2)}", "x[⌊i/2⌋+(i mod 2)]"),
        ("kron(i, j)", r"\mathbf{1}[i = j]", "𝟙[i = j]"),
        ("s * where(t > 0, 1, 0)", r"s \mathbf{1}[t > 0]", "s 𝟙[t > 0]"),
        (
            "where(1 <= i <= n, s, t)",
            r"\begin{cases} s & \text{if }1 \le i \le n \\ t & \text{otherwise} \end{cases}",
            "{s if 1 ≤ i ≤ n; t otherwise}",
        ),
    ],
)
def test_both_forms(text, in_latex, in_unicode):
    assert (latex(*read(text)), unicode(*read(text))) == (in_latex, in_unicode)


@pytest.mark.parametrize(
    "name, expected",
    [
        ("lambda", r"\lambda"), ("σ", r"\sigma"), ("eps", r"\varepsilon"), ("xhat", r"\hat{x}"),
        ("x̂", r"\hat{x}"), ("ŷ", r"\hat{y}"), ("mu_bar", r"\bar{\mu}"), ("W1", "W_{1}"), ("x₁", "x_{1}"),
        ("Wq", "W_{q}"), ("dW", r"\mathrm{d}W"), ("dgamma", r"\mathrm{d}\gamma"), ("delta2", r"\delta_{2}"),
        ("h_prev", r"h_{\mathrm{prev}}"), ("layernorm", r"\mathrm{layernorm}"), ("net_h", r"\mathrm{net}_{h}"),
        ("out1", r"\mathrm{out}_{1}"), ("_", r"\mathrm{\_}"), ("größe", r"\text{größe}"), ("权重", r"\text{权重}"),
    ],
)  # fmt: skip
def test_names(name, expected):
    assert latex(*read(name, f"input {name}")) == expected


def test_two_names_never_look_alike():
    names = ["W1", "W_1", "sigma", "σ", "xhat", "x_hat", "eps", "varepsilon", "Wq", "W_q"]
    model = loads(f"input {', '.join(names)}")
    for form in (latex, unicode):
        assert len({form(model[name], model) for name in names}) == len(names)


def test_kronecker_delta_is_a_delta_only_where_there_is_no_other():
    i, j = sp.symbols("i j", integer=True)
    assert latex(sp.KroneckerDelta(i, j)) == r"\delta_{ij}"
    assert r"\mathbf{1}[i = j]" in latex(sp.KroneckerDelta(i, j) * nodes.Named("delta")[i])


@pytest.mark.parametrize(
    "text, marked",
    [
        ("partial(u, x)", False), ("partial(v, u)", False), ("partial(v, x)", True), ("partial(g, x)", True),
        ("partial(h{l}, h{l-1})", False), ("partial(h{l}, h{l-2})", True), ("partial(h{l}, h{m})", True),
        ("partial(h{l}, b{l})", False), ("partial(h{l}, b{l-1})", True), ("partial(h{l}, x)", True),
    ],
)  # fmt: skip
def test_a_direct_derivative_is_marked_wherever_it_may_differ_from_the_total_one(text, marked):
    network = """size L\ninput x, h{0}\nparam b{l} for l in 1..L\nu = x^2\nv = u * x\ng = x * d(x^2, x)
h{l} = x * h{l-1} + b{l} for l in 1..L"""
    assert ("∂⁺" in unicode(*read(text, network))) == marked


def test_sympy_forms():
    n, k = sp.symbols("n k", integer=True)
    x, r = nodes.Named("x"), sp.Symbol("r")
    assert latex(sp.Sum(x[k - 1], (k, 2, n - 1)) / 2) == r"\frac{1}{2}\,\sum_{k=2}^{n-1} x_{k-1}"
    assert unicode(sp.Piecewise((r, r > 0), (0, True))) == "{r if r > 0; 0 otherwise}"
    assert unicode(-0.5 * r) == "−0.5 r"
    assert unicode(r / sp.sqrt(n)) == "r/√n"
    assert latex(sp.gamma(r)) == sp.latex(sp.gamma(r))
    assert latex(sp.Matrix([[x[k], 1]])) == r"\left[\begin{matrix}x_{k} & 1\end{matrix}\right]"


def test_a_sum_starts_with_a_minus_only_if_its_author_wrote_one():
    a, y, j = nodes.Named("a"), nodes.Named("y"), nodes.index("j")
    assert unicode(a[j] - y[j]) == "a[j] − y[j]"
    assert unicode(*read("-u[j] + x[j]")) == "−u[j] + x[j]"


def test_sympy_latex_reaches_this_printer():
    W, delta, l = nodes.Named("W"), nodes.Named("delta"), nodes.index("l")
    assert sp.latex(W(l + 1).T @ delta(l + 1)) == r"(W^{l+1})^{\top}\,\delta^{l+1}"


def test_with_no_model_an_entrywise_product_still_shows():
    assert unicode(read("(A.T @ x) * sigma'(u)")[0]) == "(Aᵀ x) ⊙ σ′(u)"


def test_indices_that_print_alike_are_told_apart():
    first, second = sp.Dummy("i", integer=True), sp.Dummy("i", integer=True)
    A = nodes.Named("A")
    assert unicode(nodes.SumOver(A[first, second], second)) == "Σⱼ A[i,j]"
    assert unicode(nodes.SumOver(A[first, first], first) * A[1, 1]).count("i") == 2


def test_an_index_named_like_a_tensor_is_not_bold():
    model = Model()
    n = model.size("n")
    x, index = model.input("x", n), sp.Symbol("x", integer=True)
    assert latex(nodes.SumOver(x[index] * index, index), model) == r"\sum_{i} i x_{i}"


def test_a_claim_that_does_not_fit_is_still_printed():
    assert unicode(*read("s @ t + x[i,j]")) == "s t + x[i,j]"


def _formula(draw, depth):
    if depth == 0:
        return draw.choice(["s", "t", "2", "3", "1", "0.5"])
    a, b = (_formula(draw, draw.randrange(depth)) for _ in range(2))
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "{} * {}", "{} / {}", "{} - {}", "(-{})", "({})^2"]
    return draw.choice(forms).format(a, b)


def test_brackets_and_signs_keep_the_value():
    """Python reads the printed form by its own rules of precedence, and must get the value of what was written."""
    draw, at, compared = random.Random(0), {"s": 0.7, "t": -1.3}, 0
    for _ in range(300):
        written = _formula(draw, 5)
        printed = unicode(*read(written, "input s, t"))
        python = re.sub(r"(?<=[\w)]) (?=[\w(])", "*", printed.replace("²", "**2")).replace("−", "-").replace("·", "*")
        try:
            wanted = eval(written.replace("^", "**"), at)
        except ZeroDivisionError:
            continue
        compared += 1
        assert math.isclose(eval(python, at), wanted, abs_tol=1e-9), (written, printed)
        assert not re.search("− ?−|\\+ −", printed)
    assert compared > 250
