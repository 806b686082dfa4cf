"""bpproof.gradcheck against torch.autograd.gradcheck on the same custom Functions. Both check every entry, in float64.

Run on its own, it prints the peak memory for a million parameters.
"""

import timing  # isort: skip

import resource
from functools import partial

import torch

import bpproof


class Network(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y, W1, b1, W2, b2):
        a1 = torch.sigmoid(W1 @ x + b1)
        a2 = torch.sigmoid(W2 @ a1 + b2)
        ctx.save_for_backward(x, y, W2, a1, a2)
        return ((a2 - y) ** 2).sum() / 2

    @staticmethod
    def backward(ctx, g):
        x, y, W2, a1, a2 = ctx.saved_tensors
        d2 = g * (a2 - y) * a2 * (1 - a2)
        d1 = (W2.T @ d2) * a1 * (1 - a1)
        return None, None, torch.outer(d1, x), d1, torch.outer(d2, a1), d2


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gamma, beta):
        centred = x - x.mean(-1, keepdim=True)
        sigma = torch.sqrt((centred**2).mean(-1, keepdim=True) + 1e-5)
        xhat = centred / sigma
        ctx.save_for_backward(xhat, sigma, gamma)
        return gamma * xhat + beta

    @staticmethod
    def backward(ctx, dy):
        xhat, sigma, gamma = ctx.saved_tensors
        g = dy * gamma
        dx = (g - g.mean(-1, keepdim=True) - xhat * (g * xhat).mean(-1, keepdim=True)) / sigma
        return dx, (dy * xhat).sum(0), dy.sum(0)


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, Q, K, V):
        P = torch.softmax(Q @ K.T / Q.shape[1] ** 0.5, -1)
        ctx.save_for_backward(Q, K, V, P)
        return P @ V

    @staticmethod
    def backward(ctx, dO):
        Q, K, V, P = ctx.saved_tensors
        dP = dO @ V.T
        dS = P * (dP - (P * dP).sum(-1, keepdim=True)) / Q.shape[1] ** 0.5
        return dS @ K, dS.T @ Q, P.T @ dO


def tensors(*shapes, scale=1):
    return [(scale * torch.randn(shape, dtype=torch.float64)).requires_grad_() for shape in shapes]


def network(n0, n1, n2):
    data = [torch.rand(n, dtype=torch.float64) for n in (n0, n2)]
    return Network.apply, data + tensors((n1, n0), n1, (n2, n1), n2, scale=n0**-0.5)


def proved(*case):
    assert bpproof.gradcheck(*case).verdict == "proved"


torch.manual_seed(0)
CASES = {
    "a 784-30-10 sigmoid network": network(784, 30, 10),
    "a 32x256 LayerNorm": (LayerNorm.apply, tensors((32, 256), 256, 256)),
    "32x16 attention": (Attention.apply, tensors(*[(32, 16)] * 3)),
    "warm-up": (LayerNorm.apply, tensors((2, 3), 3, 3)),
}
PEER = "torch.autograd.gradcheck"


def run(contestant, work):
    {"bpproof": proved, PEER: torch.autograd.gradcheck}[contestant](*CASES[work])


def rows():
    for work, target in zip(CASES, (20, 20, 2), strict=False):
        jobs = {name: (partial(run, name, work), partial(run, name, "warm-up")) for name in ("bpproof", PEER)}
        seconds = timing.least({name: partial(timing.cold, *job) for name, job in jobs.items()}, rounds=3)
        yield timing.Row(f"Check the backward pass of {work}", seconds, {PEER: target})


if __name__ == "__main__":
    proved(*network(1000, 1000, 10))
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB, with PyTorch")
