"""Gradients at symbolic sizes, against tensorgrad. Both sides start from nothing, and must reach every formula."""

from functools import partial
from statistics import geometric_mean

import sympy as sp
import tensorgrad as tg
import tensorgrad.functions as F
from models import layers
from timing import Row, cold, least

import bpproof

SOFTMAX = """
size n
input z[n]
p = exp(z) / sum(exp(z))
claim jacobian: d(p, z) = diag(p) - outer(p, p)
"""
CROSS_ENTROPY = """
size n
input z[n], y[n]
p = exp(z) / sum(exp(z))
C = -y @ log(p)
claim dz: d(C, z) = p * sum(y) - y
"""
ATTENTION = """
size m, n, r, s
input Q[m,r], K[n,r], V[n,s], G[m,s]
P = softmax(Q @ K.T)
C = sum((P @ V) * G)
dP = G @ V.T
dS[i,j] = P[i,j] * (dP[i,j] - sum(k, P[i,k] * dP[i,k]))
claim dV: d(C, V) = P.T @ G
claim dQ: d(C, Q) = dS @ K
claim dK: d(C, K) = dS.T @ Q
"""
WARM_UP = """
size k
input u[k], v[k]
E = log(sum(exp(u * v)))
claim du: d(E, u) = v * exp(u * v) / sum(exp(u * v))
"""


def network(depth, weights, biases):
    """The backward pass is written out, and each claim is about all of it."""
    lines = [layers(depth), f"g{depth} = (a{depth} - y) * (1 - a{depth}^2)"]
    lines += [f"g{l} = (W{l + 1}.T @ g{l + 1}) * (1 - a{l}^2)" for l in range(1, depth)]
    lines += [f"claim dW{l}: d(C, W{l}) = outer(g{l}, a{l - 1})" for l in weights]
    return "\n".join(lines + [f"claim db{l}: d(C, b{l}) = g{l}" for l in biases])


# Each of these gives tensorgrad's gradients, paired with the same formulas.


def paired(C, formulas):
    return [(C.grad(x, {edge: edge for edge in x.edges}), formula) for x, formula in formulas]


def their_network(depth, weights, biases):
    n = sp.symbols(f"n0:{depth + 1}")
    a, y, W, b = {0: tg.Variable("x", n[0])}, tg.Variable("y", n[depth]), {}, {}
    for l in range(1, depth + 1):
        W[l], b[l] = tg.Variable(f"W{l}", n[l], n[l - 1]), tg.Variable(f"b{l}", n[l])
        a[l] = F.tanh(W[l] @ a[l - 1] + b[l])
    error, g = a[depth] - y, {}
    for l in range(depth, 0, -1):
        g[l] = (error if l == depth else W[l + 1] @ g[l + 1]) * (1 - a[l] * a[l])
    return paired(error @ error / 2, [(W[l], g[l] * a[l - 1]) for l in weights] + [(b[l], g[l]) for l in biases])


def their_softmax():
    z = tg.Variable("z", sp.Symbol("i"))
    p = F.softmax(z, "i")
    return [(p.grad(z, {"i": "j"}), F.diag(p, ["i", "j"]) - p * p.rename(i="j"))]


def their_cross_entropy():
    z, y = (tg.Variable(name, sp.Symbol("i")) for name in "zy")
    p = F.softmax(z, "i")
    return paired(-y @ F.log(p), [(z, p * F.sum(y) - y)])


def their_attention():
    m, n, r, s = sp.symbols("m n r s")
    Q, K, V, G = tg.Variable("Q", m, r), tg.Variable("K", n, r), tg.Variable("V", n, s), tg.Variable("G", m, s)
    P, dP = F.softmax(Q @ K, "n"), G @ V
    dS = P * (dP - F.sum(P * dP, "n"))
    return paired((P @ V) @ G, [(V, P @ G), (Q, dS @ K), (K, dS @ Q)])


def their_warm_up():
    u, v = (tg.Variable(name, sp.Symbol("k")) for name in "uv")
    e = F.exp(u * v)
    return paired(F.log(F.sum(e)), [(u, v * e / F.sum(e))])


# Passes of tensorgrad's `simplify`. Each row takes the quickest sequence found that brings every difference to zero.
DIFFERENTIATE = {"memoize": True, "combine_products": False}
SIMPLIFY = {"memoize": True}
EXPAND = {"memoize": True, "expand": True}
WORK = {
    "2-layer network, all four gradients": (
        network(2, [2, 1], [2, 1]),
        partial(their_network, 2, [2, 1], [2, 1]),
        [DIFFERENTIATE, SIMPLIFY],
    ),
    "softmax Jacobian": (SOFTMAX, their_softmax, [SIMPLIFY]),
    "cross-entropy": (CROSS_ENTROPY, their_cross_entropy, [DIFFERENTIATE, EXPAND]),
    "attention, in Q, K and V": (ATTENTION, their_attention, [DIFFERENTIATE, EXPAND]),
    "12 layers written out, first weights": (
        network(12, [1], []),
        partial(their_network, 12, [1], []),
        [DIFFERENTIATE, SIMPLIFY],
    ),
}


def they_prove(gradients, passes):
    for gradient, formula in gradients():
        gap = gradient - formula
        for options in passes:
            gap = gap.simplify(dict(options))  # it keeps its memo in there
        assert isinstance(gap, tg.Zero)


def we_prove(source):
    assert bpproof.verify(bpproof.loads(source), timeout=None).ok


def they_derive(gradients):
    for gradient, _ in gradients():
        gradient.simplify(dict(DIFFERENTIATE)).simplify(dict(SIMPLIFY))


def we_derive(source, wrt):
    bpproof.derive(bpproof.loads(source), wrt=wrt)


def race(ours, our_start, theirs, their_start):
    our_start(), their_start()  # so that the new processes inherit the imports
    return least({"bpproof": partial(cold, ours, our_start), "tensorgrad": partial(cold, theirs, their_start)})


def rows():
    our_start, their_start = partial(we_prove, WARM_UP), partial(they_prove, their_warm_up, [EXPAND])
    found = []
    for work, (source, gradients, passes) in WORK.items():
        found.append(race(partial(we_prove, source), our_start, partial(they_prove, gradients, passes), their_start))
        yield Row(f"Derive and prove: {work}", found[-1], {"tensorgrad": 2})
    means = {name: geometric_mean(each[name] for each in found) for name in found[0]}
    yield Row("The geometric mean of those five", means, {"tensorgrad": 5})
    for work, source, wrt, gradients in (
        ("2-layer network", layers(2), "W1 b1 W2 b2", partial(their_network, 2, [2, 1], [2, 1])),
        ("attention", ATTENTION, "Q K V", their_attention),
        ("12 layers, first weights", layers(12), "W1", partial(their_network, 12, [1], [])),
    ):
        ours, theirs = partial(we_derive, source, wrt), partial(they_derive, gradients)
        yield Row(
            f"`derive`, in proved steps: {work}", race(ours, partial(we_derive, WARM_UP, "u"), theirs, their_start)
        )
