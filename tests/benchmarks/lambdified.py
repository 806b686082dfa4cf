"""Times lambdified loss and gradient against NumPy by hand. Run it with OPENBLAS_NUM_THREADS=1."""

from itertools import pairwise
from timeit import timeit

import numpy as np

from bpproof import lambdify, loads, mlp

BATCHED = """
size N, L, n{0..L}
input x[N, n{0}], y[N, n{L}]
param W{l}[n{l}, n{l-1}], b{l}[n{l}] for l in 1..L
a{0} = x
z{l}[i,j] = sum(k, W{l}[j,k] * a{l-1}[i,k]) + b{l}[j] for l in 1..L
a{l} = sigmoid(z{l}) for l in 1..L
C = sum((a{L} - y)^2) / (2 * N)
"""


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


def race(widths, examples=()):
    rng = np.random.default_rng(0)
    given = {
        "x": rng.random((*examples, widths[0])),
        "y": rng.random((*examples, widths[-1])),
        "W": [rng.normal(size=(m, n)) / n**0.5 for n, m in pairwise(widths)],
        "b": [rng.normal(size=m) for m in widths[1:]],
    }
    model = loads(BATCHED) if examples else mlp(widths, "sigmoid", "quadratic")
    rivals = lambdify(model), batch if examples else one_example
    np.testing.assert_allclose(*[f(**given)[1]["W"][0] for f in rivals], atol=1e-12)
    rounds = [[timeit(lambda f=f: f(**given), number=50) / 50 for f in rivals] for _ in range(60)]
    ours, by_hand = np.min(rounds, axis=0) * 1e6
    print(f"{widths}, batch {examples[0] if examples else 1}: {ours:.1f} µs, by hand {by_hand:.1f} µs")


if __name__ == "__main__":
    race([2, 2, 2])
    race([784, 30, 10])
    race([784, 30, 10], (64,))
