"""Networks, convolutions and further losses as people write them.

Each case gives `forward`, a maker of a right or a `bad` backward pass, and inputs.
"""

import numpy as np
from scipy import special

RNG = np.random.default_rng(0)


def R(*shape):
    return RNG.standard_normal(shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def case_char_rnn():
    ids, tg = [0, 2, 1, 2, 3], [2, 1, 2, 3, 0]

    def make(bad):
        def f(Wxh, Whh, Why, bh):
            xs, hs, ps = {}, {-1: np.zeros((5, 1))}, {}
            loss = 0
            for t in range(5):
                xs[t] = np.zeros((4, 1))
                xs[t][ids[t]] = 1
                hs[t] = np.tanh(np.dot(Wxh, xs[t]) + np.dot(Whh, hs[t - 1]) + bh)
                y = np.dot(Why, hs[t])
                ps[t] = np.exp(y) / np.sum(np.exp(y))
                loss += -np.log(ps[t][tg[t], 0])
            a, b, c, d = map(np.zeros_like, (Wxh, Whh, Why, bh))
            dn = np.zeros_like(hs[0])
            for t in reversed(range(5)):
                dy = np.copy(ps[t])
                dy[tg[t]] -= 1
                c += np.dot(dy, hs[t].T)
                r = (1 - hs[t] * hs[t]) * (np.dot(Why.T, dy) + dn)
                d += r
                a += np.dot(r, xs[t].T)
                b += np.dot(r, hs[t - 1 + bad].T)
                dn = np.dot(Whh.T, r)
            return loss, (a, b, c, d)

        return f

    return (
        lambda *a: make(0)(*a)[0],
        lambda bad: lambda g, *a: [g * x for x in make(bad)(*a)[1]],
        (R(5, 4), R(5, 5), R(4, 5), R(5, 1)),
    )


def case_bn_relu_net():
    def f(x, W, g, b, V, y):
        z = x @ W
        s = np.sqrt(z.var(0) + 1e-5)
        h = (z - z.mean(0)) / s
        a = np.maximum(g * h + b, 0)
        p = softmax(a @ V)
        return -np.log(p[range(len(y)), y] + 1e-12).mean() + 0.5 * 1e-3 * np.sum(W * W), (x, W, g, V, y, s, h, a, p)

    def back(bad):
        def bw(d, cache):
            x, W, g, V, y, s, h, a, p = cache
            N = len(y)
            dp = np.zeros_like(p)
            dp[range(N), y] = -d / N / (p[range(N), y] + 1e-12)
            dl = p * (dp - (dp * p).sum(1, keepdims=True))
            da = dl @ V.T * (a > 0)
            dz = g / s / N * (N * da - da.sum(0) - h * (da * h).sum(0))
            return dz @ W.T, x.T @ dz + d * 1e-3 * W * (1 + bad), (da * h).sum(0), da.sum(0), a.T @ dl, None

        return bw

    return f, back, (R(16, 10), R(10, 12), R(12), R(12), R(12, 5), np.arange(16) % 5)


def case_conv_large_shifted():
    def f(x, w):
        xp = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
        return sum(
            np.einsum("nchw,fc->nfhw", xp[:, :, i : i + 16 : 2, j : j + 16 : 2], w[:, :, i, j])
            for i in range(3)
            for j in range(3)
        )

    def back(bad):
        def bw(d, x, w):
            xp = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
            dx = np.zeros_like(xp)
            dw = np.empty_like(w)
            for i in range(3):
                for j in range(3):
                    dx[:, :, i : i + 16 : 2, j : j + 16 : 2] += np.tensordot(d, w[:, :, i, j], (1, 0)).transpose(
                        0, 3, 1, 2
                    )
                    dw[:, :, j if bad else i, i if bad else j] = np.tensordot(
                        d, xp[:, :, i : i + 16 : 2, j : j + 16 : 2], ((0, 2, 3), (0, 2, 3))
                    )
            return dx[:, :, 1:-1, 1:-1], dw

        return bw

    return f, back, (R(4, 8, 16, 16), R(12, 8, 3, 3))


def im2col(x, k):
    N, C, H, W = x.shape
    xp = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    col = np.zeros((N, C, k, k, H, W))
    for a in range(k):
        for b in range(k):
            col[:, :, a, b] = xp[:, :, a : a + H, b : b + W]
    return col.transpose(0, 4, 5, 1, 2, 3).reshape(N * H * W, -1)


def case_conv_col2im_large():
    def f(x, w, b):
        N, C, H, W = x.shape
        return (im2col(x, 3) @ w.reshape(len(w), -1).T + b).reshape(N, H, W, -1).transpose(0, 3, 1, 2)

    def back(bad):
        def bw(d, x, w, b):
            N, C, H, W = x.shape
            d = d.transpose(0, 2, 3, 1).reshape(-1, len(w))
            col = (d @ w.reshape(len(w), -1)).reshape(N, H, W, C, 3, 3).transpose(0, 3, 4, 5, 1, 2)
            img = np.zeros((N, C, H + 2, W + 2))
            for a in range(3):
                for c in range(3):
                    img[:, :, a : a + H, c : c + W] += col[:, :, a, c] * (1 - (bad and a == 2))
            return img[:, :, 1:-1, 1:-1], (im2col(x, 3).T @ d).T.reshape(w.shape), d.sum(0)

        return bw

    return f, back, (R(4, 6, 14, 14), R(16, 6, 3, 3), R(16))


def case_pool_overlap_argmax():
    def f(x):
        w = np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)[:, ::2]
        i = w.argmax(-1)
        return np.take_along_axis(w, i[..., None], -1)[..., 0], (i, x.shape)

    def back(bad):
        def bw(d, cache):
            i, shape = cache
            dx = np.zeros(shape)
            key = (np.arange(shape[0])[:, None], i + 2 * np.arange(i.shape[1]))
            if bad:
                dx[key] = d
            else:
                np.add.at(dx, key, d)
            return dx

        return bw

    return f, back, (R(2, 9),)


def case_pool_mask_loop():
    def f(x):
        out = np.zeros((2, 2, 2))
        for n, i, j in np.ndindex(out.shape):
            out[n, i, j] = np.max(x[n, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2])
        return out

    def back(bad):
        def bw(d, x):
            dx = np.zeros_like(x)
            for n, i, j in np.ndindex(d.shape):
                w = x[n, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2]
                m = w == np.max(w)
                dx[n, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2] += m * d[n, i, j] / (1 if bad else np.sum(m))
            return dx

        return bw

    return f, back, (R(2, 4, 4),)


def case_relu_pool_argwhere():
    def f(x):
        return np.maximum(x, 0).reshape(2, 2, 2, 2).max((1, 3))

    def back(bad):
        def bw(d, x):
            dx = np.zeros_like(x)
            h = np.maximum(x, 0)
            for i, j in np.ndindex(2, 2):
                w = h[2 * i : 2 * i + 2, 2 * j : 2 * j + 2]
                a, b = np.argwhere(w == w.max())[0]
                dx[2 * i + a, 2 * j + b] = d[i, j]
            return dx if bad else dx * (x > 0)

        return bw

    return f, back, (R(4, 4),)


def case_masked_attention_big():
    M = np.triu(np.full((32, 32), -1e9), 1)

    def f(q, k, v):
        P = softmax(np.einsum("bhid,bhjd->bhij", q, k) / np.sqrt(12) + M)
        return P @ v, (q, k, v, P)

    def back(bad):
        def bw(d, cache):
            q, k, v, P = cache
            dP = np.einsum("bhid,bhjd->bhij", d, v)
            dS = (P * dP - P * np.einsum("bhij,bhij->bhi", P, dP)[..., None]) / np.sqrt(12)
            return dS @ k, np.einsum("bhij,bhid->bhjd", dS, k if bad else q), P.transpose(0, 1, 3, 2) @ d

        return bw

    return f, back, tuple(R(2, 4, 32, 12).astype("f") for _ in range(3))


def case_masked_fill():
    def f(s, m):
        s = s.copy()
        s[m == 0] = -np.inf
        return softmax(s)

    def back(bad):
        return lambda d, s, m: (f(s, m) * (d - (d * (softmax(s) if bad else f(s, m))).sum(-1, keepdims=True)), None)

    return f, back, (R(3, 4), np.array([[1, 0, 1, 0], [1, 1, 1, 0], [0, 1, 1, 1]]))


def case_smooth_ce_ignore():
    def f(z, y):
        lp = z - z.max(1, keepdims=True)
        lp = lp - np.log(np.exp(lp).sum(1, keepdims=True))
        k = y != -1
        return -(0.9 * lp[k, y[k]] + 0.1 * lp[k].mean(1)).sum() / k.sum()

    def back(bad):
        def bw(d, z, y):
            k = y != -1
            t = np.full(z.shape, 0.1 / z.shape[1])
            t[np.arange(len(y)), y] += 0.9
            return d * (softmax(z) - t) * k[:, None] / (len(y) if bad else k.sum()), None

        return bw

    return f, back, (R(5, 7), np.array([0, -1, 3, 6, 3]))


def case_smoothed_targets_plain():
    def T(y):
        return np.where(np.arange(7) == y[:, None], 0.9, 0.0) + 0.1 / 7

    def back(bad):
        return lambda d, z, y: (d * (softmax(z) - T(y) * (1 - 0.1 * bad)) / len(y), None)

    return lambda z, y: -(T(y) * np.log(softmax(z))).sum(1).mean(), back, (R(5, 7), np.array([0, 1, 3, 6, 3]))


def case_class_weighted():
    w = np.array([0.3, 1.7, 2.2])

    def back(bad):
        return lambda d, z, y: (
            d * (softmax(z) - np.eye(3)[y]) * (w[y] / (len(y) if bad else w[y].sum()))[:, None],
            None,
        )

    return (
        lambda z, y: -np.sum(w[y] * np.log(softmax(z))[np.arange(len(y)), y]) / w[y].sum(),
        back,
        (R(5, 3), np.array([0, 1, 2, 1, 1])),
    )


def case_vae():
    def back(bad):
        return lambda d, m, lv, e: (
            d * (m + 2 * (m + np.exp(lv / 2) * e)),
            d * (0.5 * (np.exp(lv) - 1) + (m + np.sqrt(np.exp(lv)) * e) * e * np.exp((1 if bad else 0.5) * lv)),
            None,
        )

    return (
        lambda m, lv, e: -0.5 * np.sum(1 + lv - m**2 - np.exp(lv)) + np.sum((m + np.exp(0.5 * lv) * e) ** 2),
        back,
        (R(3, 2), R(3, 2), R(3, 2)),
    )


def case_gaussian_nll():
    def back(bad):
        return lambda d, m, s, y: (d * (m - y) / s**2, d * ((2 if bad else 1) / s - (y - m) ** 2 / s**3), None)

    return (
        lambda m, s, y: np.sum(0.5 * np.log(2 * np.pi * s**2) + (y - m) ** 2 / (2 * s**2)),
        back,
        (R(4), abs(R(4)) + 0.1, R(4)),
    )


def case_selu():
    a, l = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946

    def back(bad):
        return lambda d, x: d * np.where(x >= 0, l, (1.758099 if bad else l * a) * np.exp(x))

    return lambda x: l * (np.maximum(x, 0) + np.minimum(0, a * np.expm1(x))), back, (R(5),)


def case_softplus_threshold():
    def back(bad):
        return lambda d, x: d * np.where(2 * x > (10 if bad else 20), 1, sigmoid(2 * x))

    return lambda x: np.where(2 * x > 20, x, np.log(1 + np.exp(2 * x)) / 2), back, (R(5),)


def case_leaky_max():
    def back(bad):
        def bw(d, x):
            m = np.ones_like(x)
            m[x < 0] = 0.1 if bad else 0.01
            return d * m

        return bw

    return lambda x: np.maximum(x, 0.01 * x), back, (R(5),)


def case_softsign():
    return lambda x: x / (1 + abs(x)), lambda bad: lambda d, x: d / (1 + (x if bad else abs(x))) ** 2, (abs(R(5)),)


def case_soft_shrink():
    return (
        lambda x: np.sign(x) * np.maximum(abs(x) - 0.5, 0),
        lambda bad: lambda d, x: d * ((x if bad else abs(x)) > 0.5),
        (R(5),),
    )


def case_normalize_max_eps():
    def nm(v):
        return np.sqrt(np.maximum((v * v).sum(1, keepdims=True), 1e-12))

    def back(bad):
        return lambda d, x: (
            d / nm(x)
            - x * (d * x).sum(1, keepdims=True) / nm(x) ** 3 * (1 if bad else (x * x).sum(1, keepdims=True) > 1e-12)
        )

    return lambda x: x / nm(x), back, (R(3, 4),)


def case_dice():
    def back(bad):
        return lambda d, p, t: (
            -d * (2 * t * (p.sum() + t.sum() + 1) - (2 * (p * t).sum() + 1 - bad)) / (p.sum() + t.sum() + 1) ** 2,
            None,
        )

    return (
        lambda p, t: 1 - (2 * (p * t).sum() + 1) / (p.sum() + t.sum() + 1),
        back,
        (sigmoid(R(3, 3)), (R(3, 3) > 0) * 1.0),
    )


def case_info_nce():
    def f(a, b):
        a = a / np.linalg.norm(a, axis=1, keepdims=True)
        return -np.mean(np.diag(special.log_softmax(a @ b.T / 0.07, axis=1)))

    def back(bad):
        def bw(d, a, b):
            n = np.linalg.norm(a, axis=1)[:, None]
            u = a / n
            G = d * (special.softmax(u @ b.T / 0.07, axis=1) - np.eye(len(a))) / len(a) / 0.07
            du = G @ b
            return (du - u * (du * u).sum(1, keepdims=True)) / n, (G if bad else G.T) @ u

        return bw

    return f, back, (R(4, 3), R(4, 3) / 5)


def case_lrn():
    def S(x):
        p = np.pad(x**2, ((0, 0), (1, 1)))
        return 2 + 1e-2 / 3 * (p[:, :-2] + p[:, 1:-1] + p[:, 2:])

    def back(bad):
        def bw(d, x):
            r = np.pad(d * x * S(x) ** -1.75, ((0, 0), (1, 1)))
            return d * S(x) ** -0.75 - (2 - bad) * 1e-2 * 0.75 / 3 * x * (r[:, :-2] + r[:, 1:-1] + r[:, 2:])

        return bw

    return lambda x: x / S(x) ** 0.75, back, (R(2, 6),)


def case_power_both():
    return (
        lambda a, b: a**b,
        lambda bad: lambda d, a, b: (d * b * a ** (b - 1 + bad), d * a**b * np.log(a)),
        (abs(R(4)) + 0.1, R(4)),
    )


def case_solve():
    def back(bad):
        def bw(d, A, b):
            u = np.linalg.solve(A if bad else A.T, d)
            return -np.outer(u, np.linalg.solve(A, b)), u

        return bw

    return np.linalg.solve, back, (R(3, 3), R(3))


def case_conv1d_numpy():
    return (
        lambda x, w: np.convolve(x, w, "valid"),
        lambda bad: lambda d, x, w: (np.convolve(d, w if bad else w[::-1], "full"), np.correlate(x, d, "valid")[::-1]),
        (R(8), R(3)),
    )


def case_upsample_reflect():
    def back(bad):
        def bw(d, x):
            g = d.reshape(-1, 2).sum(1)
            dx = g[1:-1].copy()
            dx[0 if bad else 1] += g[0]
            dx[-2] += g[-1]
            return dx

        return bw

    return lambda x: np.pad(x, 1, "reflect").repeat(2), back, (R(5),)


def case_segment_mean():
    def f(x, s):
        o = np.zeros((3, x.shape[1]))
        np.add.at(o, s, x)
        return o / np.bincount(s)[:, None]

    return (
        f,
        lambda bad: lambda d, x, s: ((d * (1 / 3 if bad else 1 / np.bincount(s)[:, None]))[s], None),
        (R(6, 2), np.array([0, 1, 1, 2, 2, 2])),
    )


def case_ppo():
    def f(lp, old, A):
        r = np.exp(lp - old)
        return -np.minimum(r * A, np.clip(r, 0.8, 1.2) * A).mean()

    def back(bad):
        def bw(d, lp, old, A):
            r = np.exp(lp - old)
            on = (r > 0.8) & (r < 1.2) if bad else r * A <= np.clip(r, 0.8, 1.2) * A
            return -d * on * r * A / len(A), None, None

        return bw

    return f, back, (R(6) / 5, R(6) / 5, R(6))


def case_layernorm_std_eps():
    def back(bad):
        def bw(d, x):
            c = x - x.mean(1, keepdims=True)
            s = x.std(1, keepdims=True)
            return (d - d.mean(1, keepdims=True)) / (s + 1e-6) - c * (d * c).mean(1, keepdims=True) / (
                (s + 1e-6) ** 2 * (s + 1e-6 * bad)
            )

        return bw

    return lambda x: (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-6), back, (R(3, 5),)


def case_bn_eval():
    def back(bad):
        return lambda d, x, g, m, v: (
            d * g / np.sqrt(v + 1e-5 * (not bad)),
            (d * (x - m) / np.sqrt(v + 1e-5)).sum(0),
            None,
            None,
        )

    return lambda x, g, m, v: g * (x - m) * (v + 1e-5) ** -0.5, back, (R(4, 3), np.ones(3), np.zeros(3), np.ones(3))


def case_gelu32():
    c, k = np.float32(np.sqrt(2 / np.pi)), np.float32(0.044715)

    def back(bad):
        def bw(d, x):
            u = c * (x + k * x**3)
            return d * (0.5 * (1 + np.tanh(u)) + 0.5 * x / np.cosh(u) ** 2 * (c + (2 if bad else 3) * k * c * x * x))

        return bw

    return lambda x: 0.5 * x * (1 + np.tanh(c * (x + k * np.power(x, 3)))), back, (R(5).astype("f"),)
