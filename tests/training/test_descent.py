"""Training against PyTorch, and what it can learn."""

import numpy as np
import pytest

import bpproof
from bpproof import InputError, lambdify, loads, mlp
from bpproof.training import descent

pytestmark = pytest.mark.filterwarnings("error")
XOR = {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "y": [0, 1, 1, 0]}
ROWS = 23
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=(ROWS, *shape))


def perceptron(torch, x, y, W, b):
    for weights, biases in zip(W, b, strict=True):
        x = torch.sigmoid(x @ weights.T + biases)
    return torch.nn.functional.binary_cross_entropy(x, y, reduction="sum") / len(x)


def recurrent(torch, x, y, U, V, h):
    state = h[0]
    for step in x.unbind(1):
        state = torch.tanh(state @ U.T + step @ V.T)
    return ((state.sum(1) - y) ** 2).mean()


def attention(torch, X, Y, A):
    return ((torch.softmax(X @ A @ X.mT, -1) @ X - Y) ** 2).sum((1, 2)).mean()


def classifier(torch, X, y, W):
    return torch.nn.functional.cross_entropy(X @ W, y - 1)


PAIRS = {"x": normal(3), "y": rng.random((ROWS, 2))}
CASES = {
    "one example": (mlp([3, 2, 2], "sigmoid", "cross-entropy"), PAIRS, {}, perceptron),
    "any depth": (mlp(None, "sigmoid", "cross-entropy"), PAIRS, {"n": [3, 9, 4, 2]}, perceptron),
    "a batch, with labels": (
        "size N, D, K\ninput X[N,D]\nindex y[N] in 1..K\nparam W[D,K]\n"
        "P = softmax(X @ W)\nC = -mean(i, log(P[i,y[i]]))",
        {"X": normal(4), "y": rng.integers(1, 4, ROWS)}, {"K": 3}, classifier,
    ),
    "one example, with a label": (
        "size D, K\ninput X[D]\nindex y in 1..K\nparam W[D,K]\np = softmax(X @ W)\nC = -log(p[y])",
        {"X": normal(4), "y": rng.integers(1, 4, ROWS)}, {"K": 3}, classifier,
    ),
    "a sequence and a learnt first state": (
        "size T, m, n\ninput y\ninput x{t}[m] for t in 1..T\nparam U[n,n], V[n,m], h{0}[n]\n"
        "h{t} = tanh(U @ h{t-1} + V @ x{t}) for t in 1..T\nC = (sum(h{T}) - y)^2",
        {"x": normal(3, 2), "y": normal()}, {"n": 2}, recurrent,
    ),
    "attention": (
        "size T, D\ninput X[T,D], Y[T,D]\nparam A[D,D]\nC = sum((softmax(X @ A @ X.T) @ X - Y)^2)",
        {"X": normal(3, 2), "Y": normal(3, 2)}, {}, attention,
    ),
    "tokens": (
        "size T, V, D\nindex w[T] in 1..V\ninput y\nparam E[V,D], v[D]\nh[j] = mean(t, E[w[t],j])\nC = (h @ v - y)^2",
        {"w": rng.integers(1, 6, (ROWS, 4)), "y": normal()}, {"V": 5, "D": 2},
        lambda torch, w, y, E, v: ((E[w - 1].mean(1) @ v - y) ** 2).mean(),
    ),
    "convolution, pooling and a penalty": (
        "size m, K\ninput x[m+K-1], y, decay\nparam w[K], b\nz[i] = sum(k, w[k] * x[i+k-1]) + b for i in 1..m\n"
        "penalty = decay * sum(abs(w))\nC = (max(z) - y)^2 + penalty",
        {"x": normal(6), "y": normal()}, {"K": 3, "decay": 0.1},
        lambda torch, x, y, w, b: (((x.unfold(1, 3, 1) @ w + b).amax(1) - y) ** 2).mean() + 0.1 * w.abs().sum(),
    ),
    "scalars, and a branch that is undefined in some rows": (
        "input x, y\nparam a, b\nu = a * x\nr = sqrt(u)\nC = (where(u > 0, u * r, u) + b - y)^2",
        {"x": normal(), "y": normal()}, {},
        lambda torch, x, y, a, b: ((torch.where(a * x > 0, (a * x).abs() ** 1.5, a * x) + b - y) ** 2).mean(),
    ),
}  # fmt: skip


@pytest.mark.parametrize("written_out", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_losses_are_those_of_pytorch(name, written_out, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr("bpproof.training.train.WORTH_WRITING_OUT", 0 if written_out else 10**9)
    model, data, given, twin = CASES[name]
    model = loads(model) if isinstance(model, str) else model
    found = bpproof.train(model, data, given=given, epochs=5, batch_size=3, rate=0.02, seed=7)

    leaves = []

    def leaf(x):
        leaves.append(torch.tensor(x, requires_grad=True))
        return leaves[-1]

    params = {key: list(map(leaf, x)) if isinstance(x, list) else leaf(x) for key, x in found.start.items()}
    order, losses = np.random.default_rng([7, 2]), []
    for _ in range(5):
        for rows in np.split(order.permutation(ROWS), range(3, ROWS, 3)):
            loss = twin(torch, **{key: torch.tensor(x[rows]) for key, x in data.items()}, **params)
            for x, gradient in zip(leaves, torch.autograd.grad(loss, leaves), strict=True):
                x.data -= 0.02 * gradient
            losses.append(loss.item())
    np.testing.assert_allclose(found.losses, losses, rtol=0, atol=1e-10)
    ours = [x for each in found.params.values() for x in (each if isinstance(each, list) else [each])]
    for a, b in zip(ours, leaves, strict=True):
        np.testing.assert_allclose(a, b.detach(), rtol=0, atol=1e-10)


def test_a_batch_has_no_loop_over_its_rows():
    from bpproof.numeric.lambdify import Gradients
    from bpproof.numeric.rows import Rows

    model = mlp([3, 4, 2], "tanh", "quadratic")
    source = Gradients(model, model["C"], [model["W"], model["b"]], Rows(("x", "y"), summed=True)).source
    assert source.count("for ") == source.count("for l in")
    assert "None" not in source  # no weight has a gradient for each row


def test_xor_needs_a_hidden_layer():
    options = {"epochs": 2000, "rate": 2.0}
    single, hidden = (bpproof.train(mlp(n, "sigmoid", "cross-entropy"), XOR, **options) for n in ([2, 1], [2, 4, 1]))
    assert single.loss == pytest.approx(np.log(2))
    assert single.accuracy("a{L}", "y") <= 0.75
    assert hidden.loss < 0.01
    assert hidden.accuracy("a{L}", "y") == 1
    np.testing.assert_allclose(hidden.predict("a{L}", x=XOR["x"])[:, 0], XOR["y"], atol=0.02)


def test_digits():
    digits = pytest.importorskip("sklearn.datasets").load_digits()
    x, y, model = digits.data / 16, digits.target, mlp([64, 32, 10], "sigmoid", "cross-entropy")
    found = bpproof.train(model, {"x": x, "y": y}, epochs=40, rate=1.0, holdout=0.2)
    rows, f = found.held_out_rows, lambdify(model, outputs="a{L}")
    assert len(rows) == 359
    assert not set(rows) & set(found.training_rows)
    by_hand = np.mean([f(x=x[row], **found.params).argmax() == y[row] for row in rows])
    assert found.accuracy("a{L}", "y") == by_hand >= 0.95


def test_rows_held_out_have_no_effect():
    model, data = mlp([3, 2], "tanh", "quadratic"), {"x": normal(3), "y": normal(2)}
    first = bpproof.train(model, data, epochs=3, batch_size=4, holdout=0.3)
    data["y"][first.held_out_rows] += 1
    second = bpproof.train(model, data, epochs=3, batch_size=4, holdout=0.3)
    np.testing.assert_equal(first.params, second.params)
    assert list(first.held_out_losses) == [0, 1, 2, 3]
    assert first.held_out_losses != second.held_out_losses


def test_the_seed_settles_everything():
    a, b, c = (bpproof.train(mlp([2, 2, 1], "tanh", "quadratic"), XOR, batch_size=3, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal((a.losses, a.params), (b.losses, b.params))
    assert a.loss != c.loss


def test_given_values_are_the_start_and_need_no_data():
    model = loads("input x = 2\nparam w = 1, c = 5\nC = (w * x - c)^2")
    found = bpproof.train(model, epochs=1, rate=0.1)
    assert (found.first_loss, found.params) == (9, {"w": pytest.approx(2.2), "c": pytest.approx(4.4)})
    assert bpproof.train(model, epochs=600, given={"c": 8}).params == {"w": pytest.approx(4)}


def test_the_start_is_not_changed():
    start = {"W": [np.ones((1, 2))], "b": [np.ones(1)]}
    bpproof.train(mlp([2, 1], "tanh", "quadratic"), XOR, start=start)
    np.testing.assert_equal(start, {"W": [np.ones((1, 2))], "b": [np.ones(1)]})


def test_arbitrary_functions_are_given():
    given = {"sigma": (np.tanh, lambda t: np.cosh(t) ** -2), "cost": (lambda a, y: (a - y) @ (a - y) / 2, np.subtract)}
    ours, known = (
        bpproof.train(mlp([2, 2, 1]), XOR, given=given),
        bpproof.train(mlp([2, 2, 1], "tanh", "quadratic"), XOR),
    )
    np.testing.assert_allclose(ours.losses, known.losses)


@pytest.mark.parametrize("epochs", [30, 2000])
def test_divergence_is_stopped_at_its_step(epochs):
    with pytest.raises(descent.DivergedError, match=r"diverged: the loss is 1.*e\+12 after step 20 .*lower rate"):
        bpproof.train(loads("param w = 1\nC = w^2"), epochs=epochs, rate=1.5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("param w = -1\nC = log(w)", "nan before the first step"),
        ("param w = 0.01\nC = log(w)", "nan after step 1"),
        ("param w = 0\nC = -tanh(sqrt(w))", "`w` is not finite after step 1"),
    ],
)
def test_a_last_step_that_fails_is_noticed(source, message):
    with pytest.raises(InputError, match=message):
        bpproof.train(loads(source), epochs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": float("nan")}, "rate"),
        ({"batch_size": 0}, "batch size"),
        ({"epochs": 1.5}, "whole number"),
        ({"epochs": 10**12}, "steps are more than"),
        ({"holdout": 20}, "below 1"),
        ({"holdout": 0.01}, "leaves none"),
        ({"of": "a{1}"}, "not a scalar"),
        ({"of": "sum(x)"}, "no param"),
        ({"given": {"z": 1}}, "`z` cannot be given"),
        ({"start": {"W": [np.ones((1, 2))]}}, "params to train are `W`, `b`"),
        ({"start": {"W": [np.ones((1, 3))], "b": [[0]]}}, r"second axis of `W\{1\}`"),
        ({"data": None}, "no data for `x`, `y`"),
        ({"data": (1, 2)}, "arrays by name"),
        ({"data": {"x": XOR["x"]}}, "no `y`"),
        ({"data": XOR | {"Y": 1}}, "`Y`, which is no input"),
        ({"data": XOR | {"y": [0, 1]}}, "`x` has 4, `y` has 2"),
        ({"data": XOR | {"y": [0, 1, np.nan, 0]}}, r"`y\[2\]` is nan"),
        ({"data": XOR | {"y": 1}}, "one number"),
        ({"data": XOR | {"x": np.ones((4, 3))}}, "has length 3, but it must be 2"),
        ({"data": {"x": np.ones((0, 2)), "y": []}}, "at least one"),
    ],
)
def test_faults(options, message):
    with pytest.raises(InputError, match=message):
        bpproof.train(mlp([2, 1], "tanh", "quadratic"), **{"data": XOR} | options)
