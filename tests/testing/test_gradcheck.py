import math
import threading

import numpy as np
import pytest

import bpproof
from bpproof.testing.examine import Examination

RNG = np.random.default_rng(1)


def R(*shape):
    return RNG.standard_normal(shape)


def check(*arguments, **options):
    return bpproof.gradcheck(*arguments, raise_exception=False, **options)


def relu(x):
    return np.maximum(x, 0)


def opaque_tanh(x):
    return np.frombuffer(np.tanh(x).tobytes(), x.dtype)


def doubled_unless_third(g, x):
    assert np.all(x != 0.3)
    return 2 * g * x


def checked_log(p):
    if np.any(p <= 0):
        raise ValueError("p must be positive")
    return np.log(p)


AT_TIES = {
    "left slope": (relu, lambda g, x: g * (x > 0), "proved"),
    "right slope": (relu, lambda g, x: g * (x >= 0), "proved"),
    "half way": (relu, lambda g, x: g * (1 + np.sign(x)) / 2, "proved"),
    "beyond both sides": (relu, lambda g, x: g * ((x > 0) + 2.0 * (x == 0)), "refuted"),
    "both sides at once": (
        lambda x: np.where(x > 0, x, x / 4),
        lambda g, x: g * (x >= 0) + g * (x <= 0) / 4,
        "refuted",
    ),
    "mixture squared": (lambda x: 2 * x, lambda g, x: 2 * g * np.sign(x) * np.sign(x + 0 * g), "refuted"),
    "kinks that cancel": (lambda x: relu(x) - relu(-x), lambda g, x: g * (x > 0) + g * (x < 0), "refuted"),
    "kinks that cancel, one side": (lambda x: relu(x) - relu(-x), lambda g, x: g * (x > 0) + g * (x <= 0), "proved"),
    "kinks that cancel, moved": (
        lambda x: relu(x - x[::-1]) - relu(x[::-1] - x)[::-1][::-1],
        lambda g, x: (d := g * (x > x[::-1]) + g * (x[::-1] > x)) - d[::-1],
        "refuted",
    ),
    "a hole": (np.square, lambda g, x: g * np.where(x == 1.234, 0, 2 * x), "refuted"),
    "a far branch": (np.square, lambda g, x: g * np.where(x > 1e4, 0, 2 * x), "refuted"),
    "0 / 0 at the kink": (np.abs, lambda g, x: g * x / np.abs(x), "refuted"),
    "0 / 0 where smooth": (np.square, lambda g, x: 2 * g * x * x / x, "refuted"),
    "a hole that is not found": (np.square, lambda g, x: g * np.where(np.sin(x) == 0.3, 0, 2 * x), "agrees"),
    "a pole that is not found": (np.square, lambda g, x: 2 * g * x * (np.sin(x) - 0.3) / (np.sin(x) - 0.3), "agrees"),
    "an assertion of its own": (np.square, doubled_unless_third, "agrees"),
    "a guarded root": (
        lambda x: np.where(x > 0, np.sqrt(x), x * x),
        lambda g, x: g * np.where(x > 0, 0.5 / np.sqrt(x), 2 * x),
        "proved",
    ),
    "wrong beside a guarded root": (
        lambda x: np.where(x > 0, np.sqrt(x), x * x),
        lambda g, x: g * np.where(x > 0, 0.5 / np.sqrt(x), 2 * x + (x < -50)),
        "refuted",
    ),
    "every maximum": (np.max, lambda g, x: g * (x == x.max()), "refuted"),
    "shared minimum": (np.min, lambda g, x: g * (x == x.min()) / np.sum(x == x.min()), "proved"),
}


@pytest.mark.parametrize("name", AT_TIES)
def test_ties_and_zeros(name):
    forward, backward, verdict = AT_TIES[name]
    assert check(forward, backward, (R(4),)).verdict == verdict


@pytest.mark.parametrize("name", [name for name, case in AT_TIES.items() if case[2] == "refuted"])
def test_the_argument_about_ties_stands_without_the_search(name, monkeypatch):
    for method in ("wrong_formula", "slightly_wrong"):
        monkeypatch.setattr(Examination, method, lambda self: None)
    assert check(*AT_TIES[name][:2], (R(4),)).verdict == "agrees"


def test_a_root_that_is_smooth_as_a_whole():
    norm = np.linalg.norm
    assert check(norm, lambda g, x: g * x / norm(x), (R(3),)).verdict == "proved"
    assert check(lambda x: norm(x) ** 2, lambda g, x: 2 * g * norm(x) * x / norm(x), (R(3),)).verdict == "refuted"


@pytest.mark.parametrize(
    ("outer", "slope", "is_proved"),
    [
        (lambda r: 3 * r, lambda r: 3, True),
        (np.tanh, lambda r: 1 - np.tanh(r) ** 2, True),
        (lambda r: r**2, lambda r: 2 * r, False),
        (np.cos, lambda r: -np.sin(r), False),
        (lambda r: np.exp(r) - r, lambda r: np.exp(r) - 1, False),
        (lambda r: r * np.tanh(r), lambda r: np.tanh(r) + r * (1 - np.tanh(r) ** 2), False),
    ],
)
def test_dividing_by_a_distance_is_proved_only_if_the_forward_pass_has_a_corner_there(outer, slope, is_proved):
    def distance(x):
        return np.linalg.norm(x - 0.375)

    result = check(
        lambda x: outer(distance(x)), lambda g, x: g * slope(distance(x)) * (x - 0.375) / distance(x), (R(3),)
    )
    assert (result.verdict == "proved") is is_proved


def test_a_failure_explains_itself_and_reproduces():
    def backward(g, x, b):
        return g, g.mean(0)

    with pytest.raises(AssertionError, match="exactly 4 times too small") as caught:
        bpproof.gradcheck(np.add, backward, (R(4, 3), R(3)))
    failure = caught.value.result.failure
    assert failure.formula == "grad_output.sum(axis=0)"
    assert backward(*failure.grad_outputs, *failure.inputs.values())[1][failure.index] == failure.got
    assert failure.grad_outputs[0].sum(0)[failure.index] == failure.exact != failure.got


@pytest.mark.parametrize(
    ("backward", "pattern"),
    [
        (lambda g, x: (g * np.exp(x)).T, "it is transposed"),
        (lambda g, x: -g * np.exp(x), "the sign is flipped"),
        (lambda g, x: g * np.exp(x) * (x >= -3), "only where x < -3"),
    ],
)
def test_patterns(backward, pattern):
    assert check(np.exp, backward, (R(3, 3),)).failure.pattern == pattern


def test_a_wrong_shape():
    result = check(np.multiply, lambda g, a, b: (g * b, g * a), (R(3, 4), R(3, 1)))
    assert result.verdict == "refuted" and "(3, 4), not (3, 1)" in result.message


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_no_tolerance_is_tuned(dtype):
    x = R(4).astype(dtype)
    assert check(np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2), (x,)).verdict == "proved"
    assert check(np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2) * 1.000001, (x,)).verdict == "refuted"
    assert check(opaque_tanh, lambda g, x: g * (1 - opaque_tanh(x) ** 2), (x,), reference=np.tanh).verdict == "agrees"
    assert check(opaque_tanh, lambda g, x: g * (1 - opaque_tanh(x)), (x,), reference=np.tanh).verdict == "refuted"


def test_a_tiny_error_in_one_entry():
    def backward(g, a, b):
        return g @ b.T * (1 + 1e-10 * (np.arange(784) == 5)), a.T @ g

    assert check(np.matmul, backward, (R(1, 784), R(784, 30))).failure.index == (0, 5)
    slope = check(np.tanh, lambda g, x: g * (1 - opaque_tanh(x) ** 2) * [1, 1 + 1e-10, 1], (R(3),))
    assert slope.failure.index == (1,)


def test_constants():
    result = check(lambda x: x / np.sqrt(3) / 7, lambda g, x: g * (3**-0.5 * (1 / 7)), (R(2),))
    assert result.verdict == "proved" and "sqrt(3)" in result.constants.values()
    assert check(lambda x: x / np.sqrt(3), lambda g, x: g * 0.577350, (R(2),)).verdict == "refuted"


def test_unstable():
    def naive(g, x):
        return g * np.exp(x) / (1 + np.exp(x))

    def cancelling(g, x):
        return g * (x - x.mean()) / x.size / np.sqrt((x * x).mean() - x.mean() ** 2)

    assert check(lambda x: np.logaddexp(0, x), naive, (np.array([1.0, 8]),)).verdict == "proved"
    assert check(lambda x: np.logaddexp(0, x), naive, (np.array([1.0, 800]),)).verdict == "unstable"
    assert check(np.std, cancelling, (np.float32([3001.3, 2999.1, 3000.2, 2998.7]),)).verdict == "unstable"


@pytest.mark.parametrize(
    ("forward", "backward", "advice"),
    [
        (lambda x: x * RNG.random(2), lambda g, x: g, "Freeze it"),
        (np.exp, lambda g, x: None, "no gradient"),
        (opaque_tanh, lambda g, x: g, "reference="),
        (np.log, lambda g, x: g / x, "not defined at the inputs"),
        (lambda x: x if type(x) is not np.ndarray else 2 * x, lambda g, x: g, "does not compute what its trace"),
    ],
)
def test_unknown(forward, backward, advice):
    result = check(forward, backward, (np.array([1.0, -1.0]),))
    assert result.verdict == "unknown" and advice in result.message


def test_a_backward_pass_that_differs_from_its_trace_is_judged_as_it_runs():
    assert check(lambda x: 2 * x, lambda g, x: g * (3 if type(g) is np.ndarray else 2), (R(2),)).verdict == "refuted"


def test_domains():
    def form(A, x):
        return x @ A @ x

    def backward(g, A, x):
        return g * np.outer(x, x), 2 * g * A @ x

    inputs = (np.eye(3) + 1, R(3))
    assert check(form, backward, inputs).verdict == "refuted"
    assert check(form, backward, inputs, domain={"A": "symmetric"}).verdict == "proved"
    assert check(np.abs, lambda g, x: g, (np.ones(2),)).verdict == "refuted"
    assert check(np.abs, lambda g, x: g, (np.ones(2),), domain={0: "positive"}).verdict == "proved"
    with pytest.raises(ValueError, match="not symmetric"):
        check(form, backward, (R(3, 3), R(3)), domain={"A": "symmetric"})


def test_python_branches():
    def slope(g, x):
        return g * (1 + x) * math.exp(x) if x > 0 else 0.0

    assert check(lambda x: max(x, 0.0) * math.exp(x), slope, (0.3,)).verdict == "proved"
    assert check(lambda x: x * math.exp(x), slope, (0.3,)).verdict == "refuted"
    assert check(checked_log, lambda g, p: g / p, (np.ones(2),)).verdict == "proved"
    assert check(np.sort, lambda g, x: g[np.argsort(np.argsort(x))], (np.array([1.0, 3, 1]),)).verdict == "agrees"
    assert check(np.sort, lambda g, x: g[np.argsort(x)], (np.array([1.0, 2, 3, 4]),)).verdict == "refuted"


class Dense:
    def __init__(self, slip=0):
        self.x, self.W, self.b, self.slip = None, R(3, 2), np.zeros(2), slip

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        self.dW, self.db, self.dx = self.x.T @ d, d[self.slip :].sum(0), d @ self.W.T
        return self.dx


class Lazy:
    def __init__(self):
        self.parameters, self.gradients, self.X = {}, {}, []

    def forward(self, X):
        if not self.parameters:
            self.parameters["W"], self.gradients["W"] = R(X.shape[1], 2), np.ones((X.shape[1], 2))
        self.X.append(X)
        return X @ self.parameters["W"]

    def backward(self, d):
        self.gradients["W"] += self.X[0].T @ d
        return d @ self.parameters["W"].T


class Tanh:
    def __call__(self, x):
        return np.tanh(x)

    def gradient(self, x):
        return 1 - self(x) ** 2


class CountingLoss:
    def __init__(self):
        self.state = None

    def loss(self, x):
        self.state = self.state or {"W": R(2), "steps": 0, "seen": []}
        self.state["steps"] += 1
        self.state["seen"].append(x)
        return x @ self.state["W"], 2 * x

    def grad(self, retain=True):
        self.state["dW"] = self.state["seen"][self.state["steps"] - 1]
        return self.state["W"]


def test_a_loss_that_takes_no_grad_output_and_counts_its_steps():
    result = check(CountingLoss(), R(2))
    assert result.verdict == "proved" and list(result.shapes) == ["x", "self.state['W']"]


def test_a_gradient_that_is_cleared_after_a_step_is_skipped():
    class Stepping(Dense):
        def backward(self, d):
            dx = super().backward(d)
            self.W, self.dW = self.W - self.dW, 0 * self.dW
            return dx

    result = check(Stepping(), R(4, 3))
    assert (result.verdict, result.skipped) == ("proved", ("self.W",))


def test_layers():
    layer = Dense()
    assert list(check(layer, R(4, 3)).shapes) == ["x", "self.W", "self.b"] and layer.x is None
    layer.backward(layer.forward(R(4, 3)))
    assert check(layer.forward, layer.backward, (R(5, 3),)).verdict == "proved"
    assert check(Dense(slip=1), R(4, 3)).failure.name == "self.b"
    lazy = Lazy()
    for _ in range(2):
        result = check(lazy, R(4, 3))
        assert result.verdict == "proved" and "self.parameters['W']" in result.shapes
        lazy.forward(R(4, 3))
    assert check(Tanh(), R(2)).verdict == "proved"


@pytest.mark.parametrize(("factor", "verdict"), [(2, "proved"), (1, "refuted")])
def test_other_signatures(factor, verdict):
    def loss(params, X, y):
        r = X @ params["W"] - y
        return float(np.mean(r**2)), {"dW": factor * X.T @ r / len(y)}

    result = check(loss, ({"W": R(3)}, R(5, 3), R(5)))
    assert (result.verdict, result.skipped) == (verdict, ("X", "y"))
    assert check(lambda x: (x * x, {"x": x}), lambda g, cache: factor * g * cache["x"], R(2)).verdict == verdict
    assert check(lambda x: x * x, lambda x: factor * x, R(2)).verdict == verdict
    assert check(lambda x: (2 * x, x.sum()), lambda g, x: factor * g[0] + g[1], R(2)).verdict == verdict
    assert (
        check(lambda ws: ws[0] * ws[1] * 2, lambda g, ws: [factor * g * ws[1], 2 * g * ws[0]], ([R(2), R(2)],)).verdict
        == verdict
    )
    assert check(lambda x, k: x**k, lambda g, x, k: (factor * g * x, None), (R(2), 2)).verdict == verdict
    assert check(np.square, lambda *a: factor * a[0] * a[1], R(2)).verdict == verdict


def test_nothing_is_left_changed_even_after_an_exception():
    elsewhere = []

    def forward(x):
        x *= 2
        thread = threading.Thread(target=lambda: elsewhere.append(type(np.zeros(1))))
        thread.start()
        thread.join()
        if type(x) is not np.ndarray:
            raise KeyboardInterrupt
        return float(x.sum())

    x, before = np.ones(2), dict(globals())
    with pytest.raises(KeyboardInterrupt):
        check(forward, lambda g, x: 2 * g + 0 * x, (x,))
    assert x.tolist() == [1, 1] and globals().keys() == before.keys() and np is before["np"]
    assert set(elsewhere) == {np.ndarray}


def test_depth_and_width():
    def forward(ws, x):
        for w in ws:
            x = np.tanh(w @ x)
        return x

    def backward(g, ws, x):
        values, found = [x], []
        for w in ws:
            values.append(np.tanh(w @ values[-1]))
        for k in reversed(range(len(ws))):
            g = g * (1 - values[k + 1] * values[k + 1])
            found.insert(0, np.outer(g, values[k]))
            g = ws[k].T @ g
        return found, g

    assert check(forward, backward, ([0.6 * R(3, 3) for _ in range(100)], R(3))).verdict == "proved"
    assert check(forward, backward, ([R(1000, 1000) / 30], R(1000))).verdict == "proved"


def test_an_oracle_that_is_too_blunt_gives_no_agreement():
    def forward(x):
        for _ in range(40):
            x = 8 * x - 7 * x
        return x

    result = check(forward, lambda g, x: g + opaque_tanh(x), (R(2),))
    assert result.verdict == "unknown" and "pinned down" in result.message
