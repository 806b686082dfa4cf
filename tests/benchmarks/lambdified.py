"""Lambdified gradients against NumPy by hand, PyTorch and scalar `sympy.lambdify`."""

import timing

# isort: split
from copy import deepcopy
from functools import partial
from itertools import pairwise
from time import process_time
from timeit import timeit

import numpy as np
import sympy as sp

from bpproof import lambdify, loads, mlp, train

BATCHED = """
size N, L, n{0..L}
input x[N, n{0}], y[N, n{L}]
param W{l}[n{l}, n{l-1}], b{l}[n{l}] for l in 1..L
a{0} = x
z{l}[i,j] = sum(k, W{l}[j,k] * a{l-1}[i,k]) + b{l}[j] for l in 1..L
a{l} = sigmoid(z{l}) for l in 1..L
C = sum((a{L} - y)^2) / (2 * N)
"""
STEPS, RATE = 10_000, 0.5


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def one_example(x, y, W, b):
    a1 = sigmoid(W[0] @ x + b[0])
    a2 = sigmoid(W[1] @ a1 + b[1])
    error = a2 - y
    d2 = error * a2 * (1 - a2)
    d1 = (W[1].T @ d2) * a1 * (1 - a1)
    return error @ error / 2, {"W": [np.outer(d1, x), np.outer(d2, a1)], "b": [d1, d2]}


def batch(x, y, W, b):
    a1 = sigmoid(x @ W[0].T + b[0])
    a2 = sigmoid(a1 @ W[1].T + b[1])
    error = a2 - y
    d2 = error * a2 * (1 - a2) / len(x)
    d1 = (d2 @ W[1]) * a1 * (1 - a1)
    return np.vdot(error, error) / (2 * len(x)), {"W": [d1.T @ x, d2.T @ a1], "b": [d1.sum(0), d2.sum(0)]}


def in_pytorch(x, y, W, b):
    """The params as tensors, and a function for the loss and their gradients."""
    import torch

    x, y, params = torch.tensor(x), torch.tensor(y), [torch.tensor(p, requires_grad=True) for p in W + b]
    W1, W2, b1, b2 = params
    linear, scale = torch.nn.functional.linear, 0.5 / (len(x) if x.ndim == 2 else 1)

    def f():
        a = linear(linear(x, W1, b1).sigmoid(), W2, b2).sigmoid()
        loss = torch.nn.functional.mse_loss(a, y, reduction="sum") * scale
        return loss, torch.autograd.grad(loss, params)

    return params, f


def point(widths, examples=()):
    rng = np.random.default_rng(0)
    return {
        "x": rng.random((*examples, widths[0])),
        "y": rng.random((*examples, widths[-1])),
        "W": [rng.normal(size=(m, n)) / n**0.5 for n, m in pairwise(widths)],
        "b": [rng.normal(size=m) for m in widths[1:]],
    }


def race(rivals, number, rounds):
    def timer(f):
        return timeit(f, number=number, timer=process_time) / number

    return timing.least({name: partial(timer, f) for name, f in rivals.items()}, rounds)


def calls(widths, examples, targets):
    given = point(widths, examples)
    f = lambdify(loads(BATCHED) if examples else mlp(widths, "sigmoid", "quadratic"))
    rivals = {
        "bpproof": partial(f, **given),
        "NumPy by hand": partial(batch if examples else one_example, **given),
        "PyTorch": in_pytorch(**given)[1],
    }
    ours, by_hand, by_torch = (rival()[1] for rival in rivals.values())
    np.testing.assert_allclose([by_hand["W"][0], by_torch[0]], [ours["W"][0]] * 2, atol=1e-12)
    work = f"loss and gradient, {'-'.join(map(str, widths))} at batch {examples[0] if examples else 1}"
    return timing.Row(work, race(rivals, 20, 200), targets)


def training(widths):
    """`train` is timed whole, and also less a run of no steps, which derives and builds the gradient."""
    given, model = point(widths), mlp(widths, "sigmoid", "quadratic")
    data, start = {name: given[name][None] for name in "xy"}, {name: given[name] for name in "Wb"}

    def ours(steps):
        return train(model, data, start=start, epochs=steps, rate=RATE).params["W"][0]

    def by_hand():
        x, y, W, b = deepcopy(given).values()
        for _ in range(STEPS):
            gradients = one_example(x, y, W, b)[1]
            for p, g in zip(W + b, gradients["W"] + gradients["b"], strict=True):
                p -= RATE * g
        return W[0]

    def by_torch():
        params, f = in_pytorch(**given)
        for _ in range(STEPS):
            for p, g in zip(params, f()[1], strict=True):
                p.data.sub_(g, alpha=RATE)
        return params[0].detach().numpy()

    np.testing.assert_allclose([by_hand(), by_torch()], [ours(STEPS)] * 2, atol=1e-9)
    rivals = {"whole": partial(ours, STEPS), "none": partial(ours, 0), "NumPy by hand": by_hand, "PyTorch": by_torch}
    peers = race(rivals, 1, 9)
    whole, none = peers.pop("whole"), peers.pop("none")
    yield timing.Row(f"{STEPS:,} training steps, 2-2-2", {"bpproof": whole - none, **peers}, {"NumPy by hand": 5})
    yield timing.Row("the same, with deriving the gradient", {"bpproof": whole, **peers})


def build_ours(widths, given):
    return lambdify(mlp(widths, "sigmoid", "quadratic"))(**given)[1]["W"][0][0, 0]


def build_scalar(widths, given):
    x, y = sp.symarray("x", widths[0]), sp.symarray("y", widths[-1])
    W, b = ([sp.symarray(f"{name}{l}", p.shape) for l, p in enumerate(given[name])] for name in "Wb")
    a, params = x, [s for p in W + b for s in p.flat]
    for weights, biases in zip(W, b, strict=True):
        a = np.array([1 / (1 + sp.exp(-z)) for z in weights @ a + biases])
    C = sum((a - y) ** 2) / 2
    f = sp.lambdify([*x, *y, *params], [C, *map(C.diff, params)], "math", cse=True, docstring_limit=0)
    return f(*np.concatenate([given["x"], given["y"], *map(np.ravel, given["W"] + given["b"])]))[1]


def build(how, widths):
    """From nothing to the first gradient."""
    given = point(widths)
    np.testing.assert_allclose(how(widths, given), one_example(**given)[1]["W"][0][0, 0])


def warm_up():
    lambdify(loads("param w\nC = w^2"))(w=1)


def building():
    timers = {
        name: partial(timing.cold, partial(build, how, [16, 16, 10]), warm_up)
        for name, how in {"bpproof": build_ours, "scalar sympy.lambdify": build_scalar}.items()
    }
    return timing.Row("building the function, 16-16-10", timing.least(timers, 5), {"scalar sympy.lambdify": 500})


def rows():
    built = building()  # first, so that the processes that it forks inherit nothing of a like network
    yield calls([784, 30, 10], (), {"NumPy by hand": 1, "PyTorch": 2})
    yield calls([784, 30, 10], (64,), {"NumPy by hand": 1})
    yield calls([2, 2, 2], (), {"NumPy by hand": 2})
    yield from training([2, 2, 2])
    yield built
