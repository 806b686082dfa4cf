"""Each form of the language, against the same formula in PyTorch and its autograd."""

import re

import numpy as np
import pytest

from bpproof import lambdify, loads

torch = pytest.importorskip("torch")
F = torch.nn.functional
LABELS = [2, 1, 3, 2]


def unrolled(step, state, items):
    for item in items:
        state = step(state, item)
    return state


# The model, the shape of each array (a list of them for a family) or the value of a keyword, and the twin.
FORMS = {
    "matrices": (
        "size m, n, p / param A[m,n], B[n,p], u[m] / C = sum(tanh(A @ B).T @ u) + trace(A @ A.T) + sum(outer(u, u)^3)",
        {"A": (2, 3), "B": (3, 4), "u": (2,)},
        lambda A, B, u: (torch.tanh(A @ B).T @ u).sum() + (A @ A.T).trace() + (torch.outer(u, u) ** 3).sum(),
    ),
    "diagonals": (
        "size n / param A[n,n], u[n] / C = sum(sin(diag(u) @ A + eye(n))) + sum(diag(A)^2) "
        "+ sum(i, j, kron(i, j) * u[i] * A[j,i])",
        {"A": (3, 3), "u": (3,)},
        lambda A, u: torch.sin(u.diag() @ A + torch.eye(3)).sum() + (A.diag() ** 2).sum() + u @ A.diag(),
    ),
    "functions": (
        "size n / param x[n], p / C = sum(erf(x) + cos(x) * softplus(x) + abs(x) + relu(x) * pi "
        "+ sqrt(1 + x^2) + (2 + sin(x))^p + 2^x + log(1 + x^2) / exp(x))",
        {"x": (4,), "p": ()},
        lambda x, p: (
            x.erf() + x.cos() * F.softplus(x) + x.abs() + x.relu() * np.pi + (1 + x**2).sqrt() + (2 + x.sin()) ** p
            + 2**x + (1 + x**2).log() / x.exp()
        ).sum(),
    ),
    "primes": (
        "size n / param x[n] / function f(t) = t * sigmoid(t) / C = sum(f'(x) + tanh'(x) * sigmoid''(x) + f(f(x)))",
        {"x": (4,)},
        lambda x: (
            (s := x.sigmoid()) + x * s * (1 - s) + (1 - x.tanh() ** 2) * s * (1 - s) * (1 - 2 * s) + F.silu(F.silu(x))
        ).sum(),
    ),
    "labels": (
        "size N, K / param Z[N,K] / index y[N] in 1..K / P = softmax(Z) / C = -mean(i, log(P[i, y[i]]))",
        {"Z": (4, 3), "y": LABELS},
        lambda Z, y: F.cross_entropy(Z, torch.tensor(y) - 1),
    ),
    "embedding": (
        "size N, V, d / param E[V,d] / index y[N] in 1..V / H[i,k] = E[y[i],k] / C = sum(i, k, i * tanh(H[i,k]))",
        {"E": (5, 2), "y": LABELS},
        lambda E, y: (torch.arange(1, 5)[:, None] * E[torch.tensor(y) - 1].tanh()).sum(),
    ),
    "stop": (
        "size n / param x[n] / C = sum(x * stop(x^2))",
        {"x": (3,)},
        lambda x: (x * (x**2).detach()).sum(),
    ),
    "extremes": (
        "size m, n / param X[m,n] / C = sum(i, max(k in 1..n, X[i,k])^2) + min(X) + sum(max(X, 0.1) * min(X, 0.5))",
        {"X": (3, 4)},
        lambda X: (X.amax(1) ** 2).sum() + X.min() + (X.clamp(min=0.1) * X.clamp(max=0.5)).sum(),
    ),
    "product": (
        "size n / param x[n] / C = prod(k in 1..n, x[k])",
        {"x": (4,)},
        lambda x: x.prod(),
    ),
    "chain": (
        "size n, L / param A{l}[n,n] for l in 1..L / C = sum(prod(l in 1..L, A{l})^2)",
        {"A": [(2, 2)] * 3},
        lambda A: ((A[0] @ A[1] @ A[2]) ** 2).sum(),
    ),
    "inverse": (
        "size n / param A[n,n], u[n] / S = A @ A.T + eye(n) / C = u @ inv(S) @ u + log(det(S))",
        {"A": (3, 3), "u": (3,)},
        lambda A, u: u @ (S := A @ A.T + torch.eye(3)).inverse() @ u + S.logdet(),
    ),
    "batched": (
        "size B, m, n / param X[B,m,n], Y[B,n,m] / Z = X @ Y / C = sum(tanh(Z)) + sum(det(Z))",
        {"X": (4, 2, 3), "Y": (4, 3, 2)},
        lambda X, Y: (X @ Y).tanh().sum() + (X @ Y).det().sum(),
    ),
    "layer norm": (
        "size N, d / param X[N,d], g[d] / mu[i] = mean(k, X[i,k]) / v[i] = mean(k, (X[i,k] - mu[i])^2) / "
        "C = sum(sin((X - mu[:, None]) * (v[:, None] + 0.01)^(-1/2) * g))",
        {"X": (3, 4), "g": (4,)},
        lambda X, g: F.layer_norm(X, (4,), g, eps=0.01).sin().sum(),
    ),
    "convolution": (
        "size m, K / param x[m+K-1], w[K] / z[i] = sum(k, w[k] * x[i+k-1]) for i in 1..m / C = sum(z^2)",
        {"x": (6,), "w": (3,)},
        lambda x, w: (F.conv1d(x[None], w[None, None]) ** 2).sum(),
    ),
    "stride and padding": (
        "size c, o, m / param X[c,2*m,2*m], K[o,c,3,3] / "
        "Z[f,i,j] = sum(e, p, q, K[f,e,p,q] * where(2*i+p-3 >= 1 and 2*j+q-3 >= 1, X[e,2*i+p-3,2*j+q-3], 0)) "
        "for i in 1..m, j in 1..m / "
        "C = sum(tanh(Z))",
        {"X": (2, 6, 6), "K": (4, 2, 3, 3)},
        lambda X, K: F.conv2d(X, K, stride=2, padding=1).tanh().sum(),
    ),
    "pooling": (
        "size m / param x[2*m] / z[i] = max(k in 2*i-1..2*i, x[k]) for i in 1..m / C = sum(z^3)",
        {"x": (6,)},
        lambda x: (F.max_pool1d(x[None], 2) ** 3).sum(),
    ),
    "quotient and remainder": (
        "size m / param x[m], g[2] / z[i] = x[(i+1) // 2] * g[i % 2 + 1] for i in 1..2*m / C = sum(i, i * z[i]^2)",
        {"x": (3,), "g": (2,)},
        lambda x, g: (torch.arange(1, 7) * (x.repeat_interleave(2) * g.flip(0).repeat(3)) ** 2).sum(),
    ),
    "reversal and shift": (
        "size n / param x[n] / C = sum(i in 1..n, i * x[i] * x[n+1-i]) + sum(i in 2..n, (x[i] - x[i-1])^2)",
        {"x": (4,)},
        lambda x: (torch.arange(1, 5) * x * x.flip(0)).sum() + (x.diff() ** 2).sum(),
    ),
    "causal attention": (
        "size T, d / param Q[T,d], K[T,d], V[T,d] / S = Q @ K.T * d^(-1/2) / "
        "O[i,e] = sum(j in 1..i, exp(S[i,j]) * V[j,e]) * sum(j in 1..i, exp(S[i,j]))^-1 / C = sum(O^2)",
        {"Q": (4, 3), "K": (4, 3), "V": (4, 3)},
        lambda Q, K, V: (F.scaled_dot_product_attention(Q[None], K[None], V[None], is_causal=True) ** 2).sum(),
    ),
    "branches": (
        "size n / param x[n] / C = sum(where(x > 0, sqrt(x) * log(x), x^2)) + where(sum(x) > 0, x[1], 2 * x[1])",
        {"x": (6,)},
        lambda x: (x[x > 0].sqrt() * x[x > 0].log()).sum() + (x[x <= 0] ** 2).sum() + x[0] * (1 if x.sum() > 0 else 2),
    ),
    "recurrence up": (
        "size n, T / param U[n,n], h{0}[n] / param x{t}[n] for t in 1..T / "
        "h{t} = tanh(U @ h{t-1} + x{t}) for t in 1..T / C = sum(h{T}^2)",
        {"U": (3, 3), "h": [(3,)], "x": [(3,)] * 4},
        lambda U, h, x: (unrolled(lambda h, x: torch.tanh(U @ h + x), h[0], x) ** 2).sum(),
    ),
    "recurrence down": (
        "size n, T / param U[n,n], X[T,n] / h{T+1}[j] = 0 for j in 1..n / "
        "h{t}[j] = tanh(sum(k, U[j,k] * h{t+1}[k]) + X[t,j]) for t in 1..T / C = sum(h{1}^2)",
        {"U": (3, 3), "X": (4, 3)},
        lambda U, X: (unrolled(lambda h, x: torch.tanh(U @ h + x), 0 * X[0], X.flip(0)) ** 2).sum(),
    ),
    "members as entries": (
        "size n, T / param x{t}[n] for t in 1..T / H[t,j] = x{t}[j] for t in 1..T / "
        "C = sum(softmax(H.T)^2) + sum(t in 1..T, where(t > 1, x{t-1} @ x{t}, 0))",
        {"x": [(3,)] * 4},
        lambda x: (torch.stack(x).softmax(0) ** 2).sum() + sum(a @ b for a, b in zip(x, x[1:], strict=False)),
    ),
    "family of functions": (
        "size n, L / function f{l}(t) = sin(l * t) for l in 1..L / param x[n] / a{0} = x / "
        "a{l} = f{l}(a{l-1}) for l in 1..L / C = sum(a{L})",
        {"x": (3,), "L": 3},
        lambda x, L: unrolled(lambda a, l: torch.sin(l * a), x, range(1, L + 1)).sum(),
    ),
    "derivative in a definition": (
        "size n / param x[n], w[n] / u = tanh(w @ x) / C = sum(d(u, x)^2)",
        {"x": (3,), "w": (3,)},
        lambda x, w: (((1 - torch.tanh(w @ x) ** 2) * w) ** 2).sum(),
    ),
}  # fmt: skip


def drawn(spec, draw):
    if isinstance(spec, tuple):
        return draw(spec)
    return [draw(shape) for shape in spec] if isinstance(spec, list) and isinstance(spec[0], tuple) else spec


def case(name):
    source, specs, twin = FORMS[name]
    rng, again = np.random.default_rng(1), np.random.default_rng(1)
    arrays = {key: drawn(spec, lambda shape: rng.normal(size=shape)) for key, spec in specs.items()}
    leaf = lambda shape: torch.tensor(again.normal(size=shape), requires_grad=True)  # noqa: E731
    tensors = {key: drawn(spec, leaf) for key, spec in specs.items()}
    return (
        re.sub(r" / (?=size|param|index|function|\w+(\{\S*\})?(\[\S*\])? =)", "\n", source),
        arrays,
        tensors,
        twin(**tensors),
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMS)
def test_value(name, both_ways):
    source, arrays, _, expected = case(name)
    assert lambdify(loads(source), outputs="C")(**arrays) == pytest.approx(expected.item(), rel=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMS)
def test_gradients(name, both_ways):
    source, arrays, tensors, expected = case(name)
    expected.backward()
    _, gradients = lambdify(loads(source))(**arrays)
    assert gradients.keys() == arrays.keys() - {"y", "L"}
    for key, found in gradients.items():
        wanted = [x.grad.numpy() for x in tensors[key]] if isinstance(found, list) else tensors[key].grad.numpy()
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("stop", "stop(x^2)", "x^2"),
        ("causal attention", "j in 1..i", "j in 1..T"),
        ("convolution", "x[i+k-1]", "x[i+K-k]"),
        ("recurrence up", "U @", "U.T @"),
    ],
)
def test_a_changed_model_changes_the_gradient(name, right, wrong):
    source, arrays, tensors, expected = case(name)
    expected.backward()
    key = next(iter(arrays))
    assert not np.allclose(lambdify(loads(source.replace(right, wrong)))(**arrays)[1][key], tensors[key].grad)
