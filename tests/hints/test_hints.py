import json
import time
from dataclasses import replace

import pytest
import sympy as sp

import bpproof
from bpproof.hints import chains
from bpproof.verdicts import Judge

LAYERS = """
size L, n{0..L}
function sigma
functional cost
input x[n{0}], y[n{L}]
param W{l}[n{l}, n{l-1}], b{l}[n{l}] for l in 1..L
a{0} = x
z{l} = W{l} @ a{l-1} + b{l} for l in 1..L
a{l} = sigma(z{l}) for l in 1..L
C = cost(a{L}, y)
delta{l} = d(C, z{l}) for l in 1..L
"""
BATCH = """
size N, m, n
input X[N,n], Y[N,m], decay
param W[n,m]
Z = X @ W
C = sum((Z - Y)^2) / (2 * N) + decay * sum(W^2) / 2
G = d(C, Z)
"""
PLAIN = "size m, n\ninput s, t, x[n], u[n], A[n,n], B[n,n], M[m,n]\np = softmax(x)\n"
WIDE = """
input x[784], y[10]
param W[30,784], V[10,30]
z = W @ x
u = V @ tanh(z)
C = sum((u - y)^2) / 2
"""
BP2 = "delta{l} = (W{l+1}.T @ delta{l+1}) * sigma'(z{l}) for l in 1..L-1"
BY_ENTRY = "delta{l}[j] = sum(k, W{l+1}[k,j] * delta{l+1}[k]) * sigma'(z{l}[j]) for l in 1..L-1"


def refuted(model, claim):
    result = bpproof.verify(bpproof.loads(f"{model}claim c: {claim}"), timeout=None)["c"]
    assert result.verdict == "refuted"
    return result


def hints(model, claim):
    return [hint for link in refuted(model, claim).links for hint in link.hints]


def mended(model, claim):
    """The claim's text, with the edits made at their spans."""
    line = f"claim c: {claim}"
    edits = [edit for link in refuted(model, claim).links for edit in link.edits]
    for edit in sorted(edits, key=lambda edit: -edit.span.start):
        line = line[: edit.span.start] + edit.new + line[edit.span.end :]
    return line.removeprefix("claim c: ")


@pytest.mark.parametrize(
    ("model", "claim", "right", "wrong"),
    [
        (LAYERS, BP2, ".T", ""),
        (LAYERS, BP2, "'", ""),
        (LAYERS, BP2, "'", "''"),
        (LAYERS, BP2, "z{l}", "a{l}"),
        (LAYERS, BP2, "z{l}", "z{l+1}"),
        (LAYERS, BP2, " @ ", " * "),
        (LAYERS, BP2, " * sigma'(z{l})", ""),
        (LAYERS, BP2, "1..L-1", "1..L"),
        (LAYERS, BP2, "1..L-1", "0..L-1"),
        (LAYERS, BY_ENTRY, "[k,j]", "[j,k]"),
        (LAYERS, BY_ENTRY, " * sigma'(z{l}[j])", ""),
        (LAYERS, "d(C, W{l}) = outer(delta{l}, a{l-1}) for l in 1..L", "delta{l}, a{l-1}", "a{l-1}, delta{l}"),
        (BATCH, "G = (Z - Y) / N", "Z - Y", "Y - Z"),
        (BATCH, "G = (Z - Y) / N", "(Z - Y) / N", "Z - Y"),
        (BATCH, "G = (Z - Y) / N", "/ N", "/ m"),
        (BATCH, "G = (Z - Y) / N", "/ N", "/ N + Z"),
        (BATCH, "d(C, W) = X.T @ G + decay * W", " + decay * W", ""),
        (BATCH, "d(C, W) = X.T @ G + decay * W", "+ decay", "- decay"),
        (
            BATCH,
            "d(C, W[j,k]) = sum(i, X[i,j] * G[i,k]) + decay * W[j,k]",
            "sum(i, X[i,j] * G[i,k])",
            "X[i,j] * G[i,k]",
        ),
        (PLAIN, "d(s^3, s) = 3 * s^2", "3 * s^2", "7 * s^2 / 5"),
        (PLAIN, "d(x[i]^2, x[j]) = 2 * x[i] * kron(i, j)", " * kron(i, j)", ""),
        (PLAIN, "sigmoid'(s) = sigmoid(s) * (1 - sigmoid(s))", "sigmoid(s)", "s"),
        (PLAIN, "sum(k in 1..n, kron(k, j) * x[k]) = x[j]", "1..n", "1..n-1"),
        (PLAIN, "d(sin(s * t) + cos(s), s) = t * cos(s * t) - sin(s)", "t * cos(s * t)", "t * cos(s)"),
        (PLAIN, "A.T @ B.T = (B @ A).T", "B @ A", "B @ A.T"),
        (WIDE, "d(C, z) = (V.T @ d(C, u)) * tanh'(z)", "'", ""),
    ],
)
def test_the_edits_undo_a_slip_in_the_file(model, claim, right, wrong):
    assert mended(model, claim.replace(right, wrong)) == claim


def test_a_mend_is_told_in_words():
    assert hints(LAYERS, BP2.replace("'", "")) == [
        "a prime is missing: write `sigma'(z{l})` for `sigma(z{l})`\n"
        "then it is proved: delta{l} = (W{l+1}.T @ delta{l+1}) * sigma'(z{l})"
    ]


@pytest.mark.parametrize(
    "claim",
    ["s = t", "x * u = u * u", "s - t = 0", "s / t = 1", "A * B = B * A.T"],
)
def test_no_edit_makes_a_claim_say_nothing(claim):
    edits = [(edit.old, edit.new) for link in refuted(PLAIN, claim).links for edit in link.edits]
    assert edits == []


def test_a_range_is_never_emptied():
    assert not any("range" in hint for hint in hints(LAYERS, "z{l} = a{l} for l in L..L"))


def test_the_formula_is_mended_before_the_question_is_changed():
    model = "size n\nfunctional f\nparam g[n], x[n]\ny = g * x\nC = f(y)\ndy = d(C, y)\n"
    assert mended(model, "d(C, g) = dy") == "d(C, g) = dy * x"


def test_nothing_is_offered_without_a_proof(monkeypatch):
    monkeypatch.setattr(Judge, "_proves", lambda *_: False)
    assert hints(LAYERS, BP2.replace(".T", "")) == []


def test_failing_a_mend_the_gradient_is_derived():
    derived, case = hints(PLAIN, "d(u @ p, x) = u * p * (1 - p)")
    equation = derived.removeprefix("derived and proved: ")
    assert equation.startswith("d(u @ p, x) = ") and bpproof.verify(bpproof.loads(f"{PLAIN}claim c: {equation}")).ok
    assert case == "as written it holds for scalars (n = 1), but not in general"


@pytest.mark.parametrize(
    ("model", "claim", "case"),
    [
        (PLAIN, "sum(x)^2 = sum(x^2)", "for scalars (n = 1)"),
        (PLAIN, "sum(M) / n^2 = mean(M)", "for equal sizes (m = n)"),
        (PLAIN, "d(p[i], x[j]) = p[i] * (1 - p[i])", "on the diagonal (i = j)"),
        (PLAIN, "d(p[i], x[j]) = -p[i] * p[j]", "off the diagonal (i != j)"),
        (PLAIN, "d(p, x) = -outer(p, p)", "off the diagonal"),
        (PLAIN, "d(x @ A @ x, x) = 2 * A @ x", "for a symmetric matrix (A = A.T)"),
        (LAYERS, "d(a{L}[1], b{l}[1]) = sigma'(z{L}[1]) for l in 1..L", "at the end of its range (l = L)"),
    ],
)
def test_special_cases(model, claim, case):
    assert f"as written it holds {case}, but not in general" in hints(model, claim)


def test_a_link_that_returns_to_the_truth_is_no_second_slip():
    _, slip, back = refuted(PLAIN, "d(s^3, s) = d(s * s^2, s) = s^2 - 2 * s^2 = 3 * s^2").links
    assert [(edit.side, edit.new) for edit in slip.edits] == [(3, "s^2 + 2 * s^2")]
    assert not back.edits and back.hints[0].startswith("no new slip: this fails only because of link 2")


def test_a_slip_that_is_carried_on_is_mended_to_the_end():
    claim = "d(sin(s)^2, s) = 2 * sin(s) * d(cos(s), s) = -2 * sin(s)^2 / 1 = -sin(s)^2 * 2"
    assert "links 2 to 3 are right in themselves" in hints(PLAIN, claim)[-1]
    claim = "d(cos(s)^2, s) = 2 * cos(s) * sin(s) = sin(2 * s)"
    assert mended(PLAIN, claim) == "d(cos(s)^2, s) = -2 * cos(s) * sin(s) = -sin(2 * s)"


def test_a_second_slip_is_told_from_the_first():
    _, second = refuted(PLAIN, "d(exp(s^2), s) = exp(s^2) * d(s^3, s) = exp(s^2) * 2 * t").links
    assert second.hints[0].startswith("apart from the slip in link 1, it is the wrong name: write `s` for `t`")


def test_a_model_from_python_has_edits_without_spans():
    net = bpproof.Model()
    x, k = net.input("x", n := net.size("n")), sp.Symbol("k", integer=True)
    net.claim("c", bpproof.d(sp.Sum(x[k] ** 3, (k, 1, n)), x), 2 * x**2)
    (edit,) = bpproof.verify(net)["c"].links[0].edits
    assert (edit.old, edit.new, edit.span) == ("2 * x^2", "3 * x^2", None)


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda *_: time.sleep(60)], ids=["raises", "hangs"])
def test_verdicts_outlive_their_hints(monkeypatch, fault):
    model = bpproof.loads("input s\nclaim a: d(s^2, s) = s\nclaim b: d(s^2, s) = 2 * s")
    plain, hinted = bpproof.verify(model, hints=False), bpproof.verify(model)
    assert hinted["a"].links[0].hints and not plain["a"].links[0].hints
    assert replace(hinted["a"].links[0], hints=(), edits=()) == plain["a"].links[0]
    monkeypatch.setattr(chains, "with_hints", fault)
    assert bpproof.verify(model, timeout=2) == plain


def test_guesses_do_not_become_lemmas():
    model = bpproof.loads(f"{LAYERS}claim c: d(C, z{{l}}) = {BP2.partition(' = ')[2].replace('.T', '')}")
    judge, (claim,) = Judge(model.network), model.claims
    result = judge.claim(model.checked(claim))
    assert judge.hinted(model, claim, result).links[0].edits and judge.prover.theorems == []


def test_the_command_line(run, save):
    file = save("a.bp", "input s\nclaim c: d(cos(s), s) = sin(s)\n")
    assert "help: the sign of `sin(s)` is wrong" in run("verify", file).output
    assert "help" not in run("verify", file, "--no-hints").output
    span = {"file": "a.bp", "line": 2, "start": 24, "end_line": 2, "end": 30}
    edits = json.loads(run("verify", file, "--json").output)["claims"][0]["links"][0]["edits"]
    assert edits == [{"kind": "sign", "side": 2, "old": "sin(s)", "new": "-sin(s)", "span": span}]


def test_a_quantity_in_place_of_its_gradient():
    assert mended(BATCH.replace("G = d(C, Z)", ""), "d(C, X) = Z @ W.T") == "d(C, X) = d(C, Z) @ W.T"


def test_a_later_side_is_derived_from_the_first():
    hint, *_ = hints(PLAIN, "d(s^3 * t, s) = t * d(s^3, s) = exp(t) + 5")
    assert hint.startswith("derived and proved: d(s^3 * t, s) = ")


def test_an_index_may_take_its_range_from_another_link():
    claim = "d(x[i], x[j]) = kron(i, j) = where(i == j, 1, 0)"
    assert mended(PLAIN, claim.replace("==", "!=")) == claim
