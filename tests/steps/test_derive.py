"""The equations that come out, as an author would print them."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
import sympy as sp

from bpproof.model import nodes
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.model.statements import Claim, Loop
from bpproof.model.text import text
from bpproof.prove.prover import NoProof, Proof, Prover
from bpproof.read.bp import load, loads
from bpproof.steps import checking
from bpproof.steps.derive import derive

MODELS = Path(__file__).parent / "models"

GENERAL = """
size L, n{0..L}
function sigma
functional cost
input x[n{0}], y[n{L}]
param W{l}[n{l}, n{l-1}], b{l}[n{l}] for l in 1..L
a{0}[j] = x[j]
z{l}[j] = sum(k, W{l}[j,k] * a{l-1}[k]) + b{l}[j] for l in 1..L
a{l}[j] = sigma(z{l}[j]) for l in 1..L
C = cost(a{L}, y)
"""
FOUR = [
    "delta{L} = d(C, a{L}) * sigma'(z{L})",
    "delta{l} = (W{l+1}.T @ delta{l+1}) * sigma'(z{l}) for l in 1..L-1",
    "d(C, W{l}) = outer(delta{l}, a{l-1}) for l in 1..L",
    "d(C, b{l}) = delta{l} for l in 1..L",
]
CROSS_ENTROPY = """
size N, K
input Z[N,K], Y[N,K]
assume sum(k, Y[i,k]) = 1
P[i,j] = exp(Z[i,j]) / sum(k, exp(Z[i,k]))
C = -sum(Y * log(P)) / N
"""
LAYER_NORM = """
size n
input x[n], g[n], eps
param gamma[n], beta[n]
assume eps > 0
mu = sum(i, x[i]) / n
var = sum(i, (x[i] - mu)^2) / n
r = 1 / sqrt(var + eps)
xhat[i] = (x[i] - mu) * r
y[i] = gamma[i] * xhat[i] + beta[i]
C = sum(i, g[i] * y[i])
"""
ATTENTION = """
size T, S, D, F
input Q[T,D], K[S,D], V[S,F]
A = Q @ K.T / sqrt(D)
P = softmax(A)
O = P @ V
"""
RNN = """
size T, n, m
input h0[n]
input x{t}[m], y{t}[n] for t in 1..T
param W[n,n], U[n,m]
h{0} = h0
z{t} = W @ h{t-1} + U @ x{t} for t in 1..T
h{t} = tanh(z{t}) for t in 1..T
C = sum(t in 1..T, sum((h{t} - y{t})^2)) / 2
"""


def equations(source, **options):
    """Each result, in matrix form if it has one."""
    derivation = derive(loads(source) if isinstance(source, str) else source, **options)
    chains = [gradient.whole or gradient.by_entry for gradient in derivation.gradients]
    return [
        f"{text(chain.left)} = {text(chain.result)}"
        + "".join(f" for {i} in {low}..{str(high).replace(' ', '')}" for i, low, high in chain.loops)
        for chain in chains
    ]


@pytest.mark.parametrize("extra", ["", "delta{l}[j] = d(C, z{l}[j]) for l in 1..L"])
def test_the_four_equations(extra):
    assert equations(GENERAL + extra) == FOUR
    assert len(derive(loads(GENERAL + extra)).names) == (0 if extra else 1)


def test_the_steps_to_the_recurrence():
    chain = derive(loads(GENERAL)).gradients[1].by_entry
    assert [(text(s.expression), s.reason.format(*map(text, s.subjects))) for s in chain.steps] == [
        ("d(C, a{l}[j]) * partial(a{l}[j], z{l}[j])", "the chain rule, through a{l}"),
        ("d(C, a{l}[j]) * sigma'(z{l}[j])", "differentiating the definition of a{l}"),
        ("sum(k, delta{l+1}[k] * partial(z{l+1}[k], a{l}[j])) * sigma'(z{l}[j])", "the chain rule, through z{l+1}"),
        ("sum(k, W{l+1}[k,j] * delta{l+1}[k]) * sigma'(z{l}[j])", "differentiating the definition of z{l+1}"),
    ]


def test_the_authors_name_is_kept_and_a_taken_name_is_not():
    assert equations(GENERAL + "e{l} = d(C, z{l}) for l in 1..L") == [line.replace("delta", "e") for line in FOUR]
    assert equations(GENERAL + "input delta") == [line.replace("delta", "dz") for line in FOUR]


@pytest.mark.parametrize(
    ("old", "new", "place", "expected"),
    [
        ("sigma(z{l}[j])", "sigmoid(z{l}[j])", 0, "delta{L} = d(C, a{L}) * a{L} * (1 - a{L})"),
        ("sigma(z{l}[j])", "1 / (1 + exp(-z{l}[j]))", 0, "delta{L} = d(C, a{L}) * a{L} * (1 - a{L})"),
        ("sigma(z{l}[j])", "tanh(z{l}[j])", 0, "delta{L} = d(C, a{L}) * (1 - a{L}^2)"),
        ("cost(a{L}, y)", "sum((y - a{L})^2) / 2", 0, "delta{L} = (a{L} - y) * sigma'(z{L})"),
        ("+ b{l}[j]", "- 2 * b{l}[j]", 3, "d(C, b{l}) = -2 * delta{l} for l in 1..L"),
        (" + b{l}[j]", "", -1, FOUR[2]),
        ("* a{l-1}[k]", "* a{l-1}[k]^2", 2, "d(C, W{l}) = outer(delta{l}, a{l-1}^2) for l in 1..L"),
    ],
)
def test_a_changed_network_has_changed_equations(old, new, place, expected):
    assert equations(GENERAL.replace(old, new))[place] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("softmax_output", "delta{L} = a{L} - y"),
        ("logistic_output", "delta{L} = a{L} - y"),
        ("linear_output", "delta{L} = z{L} - y"),
        ("activation_per_layer", "delta{l} = (W{l+1}.T @ delta{l+1}) * f{l}'(z{l}) for l in 1..L-1"),
        ("activation_per_layer", "d(C, W{l}) = outer(delta{l}, a{l-1}) + lam * W{l} for l in 1..L"),
        ("first_layer_apart", "d(C, W{1}) = outer(delta{1}, x)"),
        ("given_widths", "delta{1} = (W{2}.T @ delta{2}) * a{1} * (1 - a{1})"),
        ("skip_two", "da{l} = where(l <= L - 2, da{l+2}, 0) + W{l+1}.T @ delta{l+1} for l in 1..L-1"),
        ("dense", "delta{l} = sum(m in l+1..L, W{m}.T @ delta{m}) * (1 - a{l}^2) for l in 1..L-1"),
        ("stable_softmax", "d(C, Z[i,k]) = (P[i,k] - kron(k, y[i])) / N"),
        ("max_pooling", "d(C, x[i]) = g[(i+1)//2] * where(x[i] == y[(i+1)//2], 1, 0)"),
        ("examples_in_columns", "dZ1 = (W2.T @ dZ2) * (1 - A1^2)"),
        ("backwards_in_time", "delta{t} = (W.T @ delta{t-1}) * (1 - h{t}^2) for t in 2..T"),
        ("functional", "d(C, x) = W.T @ (d(C, u) * (1 - u^2))"),
        (
            "centred_layer_norm",
            "d(C, x) = (dxhat - sum(dxhat) / n - xhat * sum(dxhat * xhat) / n) / sqrt(var + eps)",
        ),
    ],
)
def test_closed_forms(name, expected):
    assert expected in equations(load(MODELS / f"{name}.bp"))


def test_shared_weights_sum_over_time():
    assert equations(RNN) == [
        "delta{T} = (h{T} - y{T}) * (1 - h{T}^2)",
        "delta{t} = (W.T @ delta{t+1} + h{t} - y{t}) * (1 - h{t}^2) for t in 1..T-1",
        "d(C, W) = sum(t in 1..T, outer(delta{t}, h{t-1}))",
        "d(C, U) = sum(t in 1..T, outer(delta{t}, x{t}))",
    ]


def test_cross_entropy_needs_its_assumption():
    assert equations(CROSS_ENTROPY, wrt="Z") == ["d(C, Z) = (P - Y) / N"]
    without = CROSS_ENTROPY.replace("assume", "#")
    assert equations(without, wrt="Z") == ["d(C, Z) = (P * sum(k, Y[:,k])[:,None] - Y) / N"]


def test_layer_norm_has_three_terms():
    assert equations(LAYER_NORM) == ["d(C, gamma) = g * xhat", "d(C, beta) = g"]
    assert equations(LAYER_NORM, wrt="x") == [
        "dxhat = g * gamma",
        "d(C, x) = r * (dxhat - sum(dxhat) / n - xhat * sum(dxhat * xhat) / n)",
    ]


def test_a_variance_that_is_held_fixed_loses_the_third_term():
    frozen = LAYER_NORM.replace("sqrt(var", "sqrt(stop(var)")
    assert equations(frozen, wrt="x")[-1] == "d(C, x) = r * (dxhat - sum(dxhat) / n)"


@pytest.mark.parametrize("softmax", ["P = softmax(A)", "P[i,j] = exp(A[i,j]) / sum(k, exp(A[i,k]))"])
def test_attention_with_a_gradient_from_above(softmax):
    assert equations(ATTENTION.replace("P = softmax(A)", softmax), of="O") == [
        "d(C, V) = P.T @ dO",
        "dP = dO @ V.T",
        "dA = P * (dP - sum(k, dP[:,k] * P[:,k])[:,None])",
        "d(C, Q) = (dA @ K) / sqrt(D)",
        "d(C, K) = (dA.T @ Q) / sqrt(D)",
    ]


def test_a_strided_convolution_keeps_inside_its_kernel():
    source = """
size m, K
param x[2*m+K-2], w[K]
input g[m]
y[i] = sum(k, w[k] * x[2*i+k-2]) for i in 1..m
C = g @ y
"""
    assert equations(source) == [
        "d(C, x[i]) = sum(k in 1..m, where(1 <= i - 2 * k + 2 and i - 2 * k + 2 <= K, g[k] * w[i-2*k+2], 0))",
        "d(C, w[k]) = sum(i, x[k+2*i-2] * g[i])",
    ]


@pytest.mark.parametrize(
    "extra",
    [
        "step = x - d(C, x)\nlater = sum(step^2)",
        "u = g * gamma\nshift = sum(u) / n\ndx = r * (u - shift)",
    ],
)
def test_the_loss_is_found_beside_a_backward_pass(extra):
    assert derive(loads(LAYER_NORM + extra)).of == nodes.Named("C")


def test_a_variable_that_is_not_read_has_no_gradient():
    assert equations("input s, t\nC = s^2", wrt="t") == ["d(C, t) = 0"]


def test_a_target_that_holds_a_derivative():
    source = "input s, eta\nC = s^4\nt = s - eta * d(C, s)\nE = t^2"
    found = derive(loads(source), of="E", wrt="s")
    s, t, eta = map(nodes.Named, ("s", "t", "eta"))
    assert sp.expand(found.gradient(s) - 2 * t * (1 - 12 * eta * s**2)) == 0


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (ATTENTION, {}, "no scalar"),
        (GENERAL, {"of": "a"}, "is a family"),
        (GENERAL, {"of": "a{L+1}"}, "not the name of a quantity"),
        (GENERAL, {"of": "a{7}"}, "leaves its range"),
        (GENERAL, {"wrt": "w"}, "no quantity `w`"),
        (GENERAL, {"wrt": []}, "nothing to differentiate"),
        ("C = 2", {}, "no param and no input"),
    ],
)
def test_bad_requests(source, options, cause):
    with pytest.raises(InputError, match=cause):
        derive(loads(source), **options)


def test_a_form_that_the_kernel_rejects_gives_way_to_a_plainer_one(monkeypatch):
    class Doubter(Prover):
        def prove(self, identity, *args, **options):
            reads = {getattr(part, "name", "") for part in identity.right.walk()}
            return (
                NoProof("no", final=True)
                if "Y" in reads and args[0] == "dZ"
                else super().prove(identity, *args, **options)
            )

    monkeypatch.setattr(checking, "Prover", Doubter)
    *_, last = equations(CROSS_ENTROPY, wrt="Z")
    assert last.startswith("d(C, Z") and "dP" in last


def test_nothing_is_derived_without_the_kernel(monkeypatch):
    monkeypatch.setattr(Prover, "prove", lambda *args, **options: NoProof("no", final=True))
    with pytest.raises(InputError, match="could not check"):
        derive(loads(GENERAL))


def test_gradient_at_the_callers_indices():
    net = Model()
    m, n = net.sizes("m n")
    x, y, W, b = net.input("x", n), net.input("y", m), net.param("W", m, n), net.param("b", m)
    j, k = sp.symbols("j k", integer=True)
    z = net.define("z", j, sp.Sum(W[j, k] * x[k], (k, 1, n)) + b[j])
    net.define("C", sp.Sum((sp.tanh(z[j]) - y[j]) ** 2, (j, 1, m)) / 2)
    found = derive(net, wrt=[W, x])
    assert found.gradient(W[k, j]) == (sp.tanh(z[k]) - y[k]) * (1 - sp.tanh(z[k]) ** 2) * x[j]
    assert found.gradient(W[j, k], names=True) == found.model["dz"][j] * x[k]
    total = found.gradient(x[k])
    assert isinstance(total, sp.Sum) and total.limits[0][1:] == (1, m) and total.limits[0][0] != k
    with pytest.raises(InputError, match="no gradient in `b`"):
        found.gradient(b)


def test_gradients_of_members_are_proved():
    model = loads(GENERAL)
    found, W, z = derive(model), model["W"], model["z"]
    l, j, k = sp.symbols("l j k", integer=True)
    L = model["L"]
    assert found.gradient(W(l)[j, k]) == nodes.D(model["C"], z(l)[j]) * model["a"](l - 1)[k]
    for variable in (W(l)[j, k], W(l), W(L), W(1)[j, k], z(l)[j]):
        sides = nodes.D(model["C"], variable), found.gradient(variable)
        claim = Claim(name="", sides=sides, loops=(Loop(l, sp.S.One, L),))
        assert isinstance(Prover(model.network).prove(model.checked(claim).link(0, 1)), Proof), variable


def test_a_fixed_depth_is_written_out_in_the_models_names():
    model = load(MODELS / "given_widths.bp")
    found = derive(model)
    assert not found.gradient(model["W"](1)).has(nodes.D, nodes.Named("delta"))
    with pytest.raises(InputError, match="no gradient"):
        found.gradient(model["W"](3))


def test_many_layers_written_out():
    layers = "".join(f"param W{l}[n,n]\nz{l} = W{l} @ a{l - 1}\na{l} = tanh(z{l})\n" for l in range(1, 31))
    found = derive(loads(f"size n\ninput a0[n]\n{layers}C = sum(a30)"))
    assert text(found.gradients[-2].whole.result) == "(W2.T @ dz2) * (1 - a1^2)"
    assert not found.gradient(nodes.Named("W25")).has(nodes.D)
    assert found.gradient(nodes.Named("W1")).has(nodes.D)  # past the limit on nesting


def test_many_layers_in_one_formula_get_names():
    formula = "x"
    for _ in range(8):
        formula = f"tanh(W @ {formula})"
    found = equations(f"size n\nparam x[n]\ninput W[n,n]\nC = sum({formula})")
    assert len(found) > 1 and max(map(len, found)) < 200


def test_a_derivation_can_cross_to_another_process():
    found = derive(loads(GENERAL))
    assert [each.label for each in pickle.loads(pickle.dumps(found)).gradients] == ["dz", "dz_2", "dW", "db"]


def test_the_algorithm_is_proved_by_induction():
    algorithm = derive(loads(GENERAL)).algorithm()
    assert [text(each.body) for each in algorithm.definitions] == [
        "d(C, a{L}) * sigma'(z{L})",
        "(W{l+1}.T @ g{l+1}) * sigma'(z{l})",
    ]
    assert [(*map(text, claim.sides), *claim.loops[0][1:]) for claim in algorithm.claims] == [
        ("g{l}", "d(C, z{l})", 1, nodes.size("L"))
    ]
    assert algorithm.proved


def test_a_wrong_algorithm_is_not_proved():
    found = derive(loads(GENERAL))
    top, inner, *rest = found.gradients
    step = replace(inner.whole.steps[-1], expression=2 * inner.whole.result)
    wrong = replace(inner, whole=replace(inner.whole, steps=(step,)))
    assert not replace(found, gradients=(top, wrong, *rest)).algorithm().proved


def test_recurrences_that_feed_each_other_share_an_induction():
    algorithm = derive(load(MODELS / "fused_gates.bp")).algorithm()
    assert len(algorithm.claims) == 2 and algorithm.proved
