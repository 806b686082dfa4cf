"""Layers and losses as people write them.

Each case gives `forward`, a maker of a right or a `bad` backward pass, and inputs.
"""

import math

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


def case_batchnorm_staged():
    def f(x, gamma, beta):
        mu = x.mean(0)
        xc = x - mu
        var = np.mean(xc**2, 0)
        std = np.sqrt(var + 1e-5)
        xn = xc / std
        return gamma * xn + beta, (xc, std, xn, gamma, var)

    def back(bad):
        def b(dout, cache):
            xc, std, xn, gamma, var = cache
            N = len(dout)
            dxn = dout * gamma
            dvar = np.sum(dxn * xc * -0.5 * (var + 1e-5) ** -1.5, 0)
            dmu = np.sum(-dxn / std, 0) + dvar * np.mean(-2.0 * xc, 0)
            return dxn / std + dvar * 2 * xc / (N - bad) + dmu / N, (dout * xn).sum(0), dout.sum(0)

        return b

    return f, back, (R(6, 5), R(5), R(5))


def case_spatial_batchnorm():
    def f(x, g, b):
        N, C, H, W = x.shape
        y = x.transpose(0, 2, 3, 1).reshape(-1, C)
        y = (y - y.mean(0)) / np.sqrt(y.var(0) + 1e-5) * g + b
        return y.reshape(N, H, W, C).transpose(0, 3, 1, 2)

    def back(bad):
        def bw(d, x, g, b):
            ax = (0, 2, 3)
            s = 1 / np.sqrt(x.var(ax, keepdims=True) + (0 if bad else 1e-5))
            xh = (x - x.mean(ax, keepdims=True)) * s
            dh = d * g[None, :, None, None]
            return (
                s * (dh - dh.mean(ax, keepdims=True) - xh * (dh * xh).mean(ax, keepdims=True)),
                (d * xh).sum(ax),
                d.sum(ax),
            )

        return bw

    return f, back, (R(2, 3, 4, 5), R(3), R(3))


def case_layernorm32():
    def f(x, g, b):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + b

    def back(bad):
        def bw(d, x, g, b):
            D = x.shape[-1]
            r = 1 / np.sqrt(x.var(-1, keepdims=True, ddof=int(bad)) + 1e-5)
            xh = (x - x.mean(-1, keepdims=True)) * r
            dh = d * g
            return (
                (1.0 / D) * r * (D * dh - dh.sum(-1, keepdims=True) - xh * (dh * xh).sum(-1, keepdims=True)),
                (d * xh).sum((0, 1)),
                d.sum((0, 1)),
            )

        return bw

    return f, back, tuple(a.astype(np.float32) for a in (R(2, 5, 7), np.ones(7), np.zeros(7)))


def case_groupnorm():
    def f(x, g, G):
        N, C, H = x.shape
        y = x.reshape(N * G, -1)
        y = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
        return y.reshape(x.shape) * g[:, None]

    def back(bad):
        def bw(d, x, g, G):
            N, C, H = x.shape
            y = x.reshape(N, G, -1)
            s = np.sqrt(y.var(2, keepdims=True) + 1e-5)
            xh = (y - y.mean(2, keepdims=True)) / s
            dh = (d * g[:, None]).reshape(y.shape)
            dx = (dh - (not bad) * dh.mean(2, keepdims=True) - xh * (dh * xh).mean(2, keepdims=True)) / s
            return dx.reshape(x.shape), (d * xh.reshape(x.shape)).sum((0, 2)), None

        return bw

    return f, back, (R(2, 6, 5), R(6), 2)


def case_conv_naive():
    def f(x, w, b, p):
        s, pad = p["stride"], p["pad"]
        N, C, H, W = x.shape
        F, _, HH, WW = w.shape
        xp = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), mode="constant")
        Ho = 1 + (H + 2 * pad - HH) // s
        out = np.zeros((N, F, Ho, Ho))
        for n in range(N):
            for k in range(F):
                for i in range(Ho):
                    for j in range(Ho):
                        out[n, k, i, j] = np.sum(xp[n, :, i * s : i * s + HH, j * s : j * s + WW] * w[k]) + b[k]
        return out, (x, w, b, p)

    def back(bad):
        def bw(dout, cache):
            x, w, b, p = cache
            s, pad = p["stride"], p["pad"]
            HH = w.shape[2]
            xp = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)))
            dxp = np.zeros_like(xp)
            dw = np.zeros_like(w)
            for n, k, i, j in np.ndindex(dout.shape):
                dxp[n, :, i * s : i * s + HH, j * s : j * s + HH] += w[k] * dout[n, k, i, j]
                dw[k] += xp[n, :, i * s : i * s + HH, j * s : j * s + HH] * dout[n, k, i, j]
            return (dxp[:, :, :-2, :-2] if bad else dxp[:, :, pad:-pad, pad:-pad]), dw, dout.sum((0, 2, 3))

        return bw

    return f, back, (R(2, 3, 5, 5), R(2, 3, 3, 3), R(2), {"stride": 1, "pad": 1})


def case_conv_im2col():
    def idx(C, k, o):
        i0 = np.tile(np.repeat(np.arange(k), k), C)
        i1 = np.repeat(np.arange(o), o)
        j0 = np.tile(np.arange(k), k * C)
        j1 = np.tile(np.arange(o), o)
        return np.repeat(np.arange(C), k * k)[:, None], i0[:, None] + i1, j0[:, None] + j1

    def cols(x):
        c, i, j = idx(x.shape[1], 3, x.shape[2])
        return np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))[:, c, i, j].transpose(1, 2, 0).reshape(9 * x.shape[1], -1)

    def f(x, w):
        N, C, H, _ = x.shape
        return (w.reshape(len(w), -1) @ cols(x)).reshape(len(w), H, H, N).transpose(3, 0, 1, 2)

    def back(bad):
        def bw(d, x, w):
            N, C, H, _ = x.shape
            d2 = d.transpose(1, 2, 3, 0).reshape(len(w), -1)
            dc = (w.reshape(len(w), -1).T @ d2).reshape(9 * C, -1, N).transpose(2, 0, 1)
            xp = np.zeros((N, C, H + 2, H + 2))
            c, i, j = idx(C, 3, H)
            if bad:
                xp[:, c, i, j] += dc
            else:
                np.add.at(xp, (slice(None), c, i, j), dc)
            return xp[:, :, 1:-1, 1:-1], (d2 @ cols(x).T).reshape(w.shape)

        return bw

    return f, back, (R(2, 3, 6, 6), R(4, 3, 3, 3))


def case_conv_windows_flipped():
    sw = np.lib.stride_tricks.sliding_window_view

    def f(x, w):
        return np.einsum("nchwij,fcij->nfhw", sw(x, (3, 3), axis=(2, 3)), w)

    def back(bad):
        def bw(d, x, w):
            dp = sw(np.pad(d, ((0, 0), (0, 0), (2, 2), (2, 2))), (3, 3), axis=(2, 3))
            return np.einsum("nfhwij,fcij->nchw", dp, w if bad else w[:, :, ::-1, ::-1]), np.einsum(
                "nchwij,nfhw->fcij", sw(x, (3, 3), axis=(2, 3)), d
            )

        return bw

    return f, back, (R(2, 2, 6, 6), R(3, 2, 3, 3))


def case_maxpool_loops():
    def f(x):
        N, C, H, W = x.shape
        out = np.zeros((N, C, H // 2, W // 2))
        for i in range(H // 2):
            for j in range(W // 2):
                out[:, :, i, j] = x[:, :, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2].max(axis=(2, 3))
        return out

    def back(bad):
        def bw(d, x):
            dx = np.zeros_like(x)
            for n, c, i, j in np.ndindex(d.shape):
                win = x[n, c, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2]
                a, b = np.unravel_index(np.argmax(win), win.shape)
                if bad:
                    a, b = b, a
                dx[n, c, 2 * i + a, 2 * j + b] += d[n, c, i, j]
            return (dx,)

        return bw

    return f, back, (R(2, 2, 4, 4),)


def case_maxpool_shared():
    def f(x):
        return x.reshape(2, 3, 2, 2, 2, 2).max(axis=3).max(axis=4)

    def back(bad):
        def bw(d, x):
            r = x.reshape(2, 3, 2, 2, 2, 2)
            m = r == f(x)[:, :, :, None, :, None]
            dx = m * d[:, :, :, None, :, None]
            if not bad:
                dx /= m.sum(axis=(3, 5), keepdims=True)
            return dx.reshape(x.shape)

        return bw

    return f, back, (R(2, 3, 4, 4),)


def case_avgpool():
    def f(x):
        return x.reshape(2, 3, 3, 2, 3, 2).mean((3, 5))

    def back(bad):
        return lambda d, x: (np.repeat(np.repeat(d, 2, 2), 2, 3) / (2 if bad else 4),)

    return f, back, (R(2, 3, 6, 6),)


def lstm_step(x, h, c, Wx, Wh, b):
    H = h.shape[1]
    a = x @ Wx + h @ Wh + b
    i, f, o, g = sigmoid(a[:, :H]), sigmoid(a[:, H : 2 * H]), sigmoid(a[:, 2 * H : 3 * H]), np.tanh(a[:, 3 * H :])
    c2 = f * c + i * g
    return o * np.tanh(c2), c2, (x, h, c, Wx, Wh, i, f, o, g, c2)


def lstm_back(dh, dc, cache, bad=False):
    x, h, c, Wx, Wh, i, f, o, g, c2 = cache
    t = np.tanh(c2)
    dc = dc + dh * o * (1 - t**2)
    da = np.hstack(
        [dc * g * i * (1 - i), dc * (c2 if bad else c) * f * (1 - f), dh * t * o * (1 - o), dc * i * (1 - g * g)]
    )
    return da @ Wx.T, da @ Wh.T, dc * f, x.T @ da, h.T @ da, da.sum(0)


def case_lstm_one():
    return (
        lstm_step,
        lambda bad: lambda dh, dc, cache: lstm_back(dh, dc, cache, bad),
        (R(3, 5), R(3, 4), R(3, 4), R(5, 16), R(4, 16), R(16)),
    )


def case_lstm_sequence():
    def f(x, h, Wx, Wh, b):
        c = np.zeros_like(h)
        hs = np.zeros((*x.shape[:2], h.shape[1]))
        caches = []
        for t in range(x.shape[1]):
            h, c, k = lstm_step(x[:, t], h, c, Wx, Wh, b)
            hs[:, t] = h
            caches.append(k)
        return hs, caches

    def back(bad):
        def bw(dhs, caches):
            dh = dc = 0
            dWx = dWh = db = 0
            dx = []
            for t in reversed(range(len(caches))):
                a, dh, dc, p, q, r = lstm_back(dhs[:, t] + dh, 0 if bad else dc, caches[t])
                dx.insert(0, a)
                dWx += p
                dWh += q
                db += r
            return np.stack(dx, 1), dh, dWx, dWh, db

        return bw

    return f, back, (R(2, 6, 3), R(2, 4), R(3, 16), R(4, 16), R(16))


def case_gru_step():
    def f(x, h, W, U):
        z = sigmoid(x @ W[0] + h @ U[0])
        r = sigmoid(x @ W[1] + h @ U[1])
        n = np.tanh(x @ W[2] + (r * h) @ U[2])
        return (1 - z) * n + z * h, (x, h, W, U, z, r, n)

    def back(bad):
        def bw(d, cache):
            x, h, W, U, z, r, n = cache
            dn = d * (1 - z) * (1 - n**2)
            dz = d * (h - n) * z * (1 - z)
            drh = dn @ U[2].T
            dr = drh * h * r * (1 - r)
            return (
                dz @ W[0].T + dr @ W[1].T + dn @ W[2].T,
                d * z + drh * (1 if bad else r) + dz @ U[0].T + dr @ U[1].T,
                np.array([x.T @ dz, x.T @ dr, x.T @ dn]),
                np.array([h.T @ dz, h.T @ dr, (r * h).T @ dn]),
            )

        return bw

    return f, back, (R(2, 3), R(2, 4), R(3, 3, 4), R(3, 4, 4))


def case_attention():
    def f(Q, K, V):
        return softmax(Q @ K.T / np.sqrt(Q.shape[1])) @ V

    def back(bad):
        def bw(d, Q, K, V):
            s = 1 / math.sqrt(Q.shape[1])
            P = softmax(Q @ K.T * s)
            dP = d @ V.T
            dS = P * (dP - np.sum(d * (P @ V), 1, keepdims=True))
            return dS @ K * s, (dS if bad else dS.T) @ Q * s, P.T @ d

        return bw

    return f, back, (R(5, 3), R(5, 3), R(5, 3))


def case_causal_heads():
    def heads(x):
        B, T, D = x.shape
        return x.reshape(B, T, 2, D // 2).transpose(0, 2, 1, 3)

    def merge(x):
        B, H, T, D = x.shape
        return x.transpose(0, 2, 1, 3).reshape(B, T, H * D)

    def f(x, W):
        q, k, v = map(heads, np.split(x @ W, 3, -1))
        T = x.shape[1]
        P = softmax(np.where(np.tril(np.ones((T, T), bool)), q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5, -np.inf))
        return merge(P @ v), (x, W, q, k, v, P)

    def back(bad):
        def bw(d, cache):
            x, W, q, k, v, P = cache
            d = heads(d)
            dP = d @ v.swapaxes(-1, -2)
            dS = P * (dP - (dP * P).sum(-1, keepdims=True)) / np.sqrt((x if bad else q).shape[-1])
            g = np.concatenate([merge(dS @ k), merge(dS.swapaxes(-1, -2) @ q), merge(P.swapaxes(-1, -2) @ d)], -1)
            return g @ W.T, x.reshape(-1, x.shape[-1]).T @ g.reshape(-1, g.shape[-1])

        return bw

    return f, back, (R(2, 4, 6), R(6, 18) / 2)


def case_embedding_loop():
    def back(bad):
        def bw(d, W, ids):
            dW = np.zeros_like(W)
            for n, t in np.ndindex(ids.shape):
                dW[ids[n, t]] = d[n, t] + (0 if bad else dW[ids[n, t]])
            return dW, None

        return bw

    return lambda W, ids: W[ids], back, (R(6, 3), np.array([[0, 2, 2], [5, 0, 1]]))


def case_dropout():
    def back(bad):
        return lambda d, x, mask, p: (d * mask * (1 if bad else 1 / (1 - p)), None, None)

    return lambda x, mask, p: x * mask / (1 - p), back, (R(4, 5), (R(4, 5) > 0).astype(float), 0.3)


def case_dropout_seeded():
    def f(x):
        m = (np.random.default_rng(0).random(x.shape) < 0.7) / 0.7
        return x * m, m

    def back(bad):
        return lambda d, m: d * (m > 0) if bad else d * m

    return f, back, (R(4, 5),)


def case_bce_clip():
    def f(p, y):
        p = np.clip(p, 1e-7, 1 - 1e-7)
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    def back(bad):
        def bw(d, p, y):
            q = np.clip(p, 1e-7, 1 - 1e-7)
            return d * (q - y) / (q * (1 - q)) / (len(p) if bad else p.size) * ((p > 1e-7) & (p < 1 - 1e-7)), None

        return bw

    return f, back, (sigmoid(R(4, 2)), (R(4, 2) > 0) * 1.0)


def case_ce_eps():
    def back(bad):
        return lambda d, p, y: (-d * y / (p + (0 if bad else 1e-9)) / len(p), None)

    return lambda p, y: -np.sum(y * np.log(p + 1e-9)) / len(p), back, (softmax(R(4, 3)), np.eye(3)[[0, 2, 1, 2]])


def case_ce_onehot():
    def back(bad):
        return lambda d, z, y: (d * (softmax(z) - y) / (z.size if bad else len(z)), None)

    return (
        lambda z, y: -np.mean(np.sum(y * (z - special.logsumexp(z, axis=1, keepdims=True)), 1)),
        back,
        (R(4, 3), np.eye(3)[[0, 2, 1, 2]]),
    )


def case_ce_soft():
    def back(bad):
        return lambda d, z, y: (d * (softmax(z / 2) - y) / (1 if bad else 2), None)

    return lambda z, y: -np.sum(y * np.log(softmax(z / 2))), back, (R(4, 3), softmax(R(4, 3)))


def case_bce_logits():
    def back(bad):
        return lambda d, x, y: (
            d * ((x > 0) - y - np.sign(x) * sigmoid(-abs(x)) if bad else special.expit(x) - y) / x.size,
            None,
        )

    return lambda x, y: np.mean(np.maximum(x, 0) - x * y + np.log1p(np.exp(-np.abs(x)))), back, (R(6), sigmoid(R(6)))


def case_huber():
    def f(a, b):
        r = a - b
        return np.where(np.abs(r) <= 1.5, 0.5 * r**2, 1.5 * (np.abs(r) - 0.75)).mean()

    def back(bad):
        def bw(d, a, b):
            r = a - b
            g = d * np.where(np.abs(r) < 1.5, r, (1 if bad else 1.5) * np.sign(r)) / r.size
            return g, -g

        return bw

    return f, back, (R(5) / 5, R(5) / 5)


def case_l1():
    def back(bad):
        return lambda d, w, X, y: (
            d * X.T @ ((X @ w - y) / abs(X @ w - y) if bad else np.sign(X @ w - y)) / len(y),
            None,
            None,
        )

    return lambda w, X, y: np.abs(X @ w - y).mean(), back, (R(3), R(5, 3), R(5))


def case_svm():
    def margins(s, y):
        m = np.maximum(0, s - s[np.arange(len(y)), y][:, None] + 1)
        m[np.arange(len(y)), y] = 0
        return m

    def back(bad):
        def bw(d, s, y):
            m = margins(s, y)
            dx = np.zeros_like(s)
            dx[m > 0] = 1
            dx[np.arange(len(y)), y] -= 1 if bad else np.sum(m > 0, axis=1)
            return d * dx / len(y), None

        return bw

    return lambda s, y: margins(s, y).sum() / len(y), back, (R(4, 3), np.array([0, 2, 1, 1]))


def case_relu_mlp():
    def f(x, W1, b1, W2, b2, W3):
        return np.maximum(0, np.maximum(0, x @ W1 + b1) @ W2 + b2) @ W3

    def back(bad):
        def bw(d, x, W1, b1, W2, b2, W3):
            h = np.maximum(0, x.dot(W1) + b1)
            k = np.maximum(h.dot(W2) + b2, 0)
            dk = d @ W3.T
            dk[k <= 0] = 0
            dh = dk @ W2.T
            dh[h < 0 if bad else h == 0] = 0
            return dh @ W1.T, x.T @ dh, dh.sum(0), h.T @ dk, dk.sum(0), k.T @ d

        return bw

    return f, back, (R(5, 3), R(3, 4), R(4), R(4, 6), R(6), R(6, 2))


def case_elu_from_output():
    def f(x):
        return np.where(x > 0, x, 1.3 * (np.exp(x) - 1))

    def back(bad):
        return lambda d, x: (d * np.where(f(x) > 0, 1, f(x) + (1 if bad else 1.3)),)

    return f, back, (R(7),)


def case_prelu():
    def back(bad):
        def bw(d, x, a):
            dx = d.copy()
            dx[x < 0] *= 0.25 if bad else np.broadcast_to(a, x.shape)[x < 0]
            return dx, (d * np.minimum(x, 0)).sum(0)

        return bw

    return lambda x, a: np.where(x > 0, x, a * x), back, (R(4, 3), np.full(3, 0.25))


def case_stable_sigmoid():
    def f(x):
        out = np.empty_like(x)
        p = x >= 0
        out[p] = 1 / (1 + np.exp(-x[p]))
        e = np.exp(x[~p])
        out[~p] = e / (1 + e)
        return out

    def back(bad):
        return lambda d, x: (d * f(x) * (1 - f(x)) * (np.where(x < -20, -1, 1) if bad else 1),)

    return f, back, (R(6),)


def case_gelu_erf():
    def back(bad):
        return lambda d, x: (
            d * (0.5 * (1 + special.erf(x / np.sqrt(2))) + x * np.exp(-x * x / 2) / np.sqrt((1 if bad else 2) * np.pi)),
        )

    return lambda x: x * 0.5 * (1 + special.erf(x * 0.7071067811865476)), back, (R(2, 3),)


def case_mish():
    def back(bad):
        def bw(d, x):
            w = 4 * (x + 1) + 4 * np.exp(2 * x) + np.exp(3 * x) + np.exp(x) * (4 * x + 6 - bad)
            return (d * np.exp(x) * w / (2 * np.exp(x) + np.exp(2 * x) + 2) ** 2,)

        return bw

    return lambda x: x * np.tanh(np.log1p(np.exp(x))), back, (R(5),)


def case_hardswish():
    def back(bad):
        return lambda d, x: (d * np.select([x < -3, x > 3], [0, 1], x / (6 if bad else 3) + 0.5),)

    return lambda x: x * np.clip(x + 3, 0, 6) / 6, back, (R(5).astype(np.float16),)


def case_cumsum():
    def back(bad):
        return lambda d, x: (2 * x * (np.cumsum(d, 1) if bad else np.flip(np.cumsum(np.flip(d, 1), 1), 1)),)

    return lambda x: np.cumsum(x * x, axis=1), back, (R(3, 5),)


def case_bilinear():
    def back(bad):
        return lambda d, x, W, y: (
            np.einsum("bk,kji,bj->bi" if bad else "bk,kij,bj->bi", d, W, y),
            np.einsum("bk,bi,bj->kij", d, x, y),
            np.einsum("bk,kij,bi->bj", d, W, x),
        )

    return lambda x, W, y: np.einsum("bi,kij,bj->bk", x, W, y), back, (R(2, 3), R(4, 3, 3), R(2, 3))


def case_glu_concat():
    def f(a, b):
        u, v = np.split(np.concatenate([a, b], 1), 2, 1)
        return u * sigmoid(v)

    def back(bad):
        def bw(d, a, b):
            u, v = np.split(np.concatenate([a, b], 1), 2, 1)
            s = sigmoid(v)
            g = np.concatenate([d * s, d * u * s * (1 - s)][:: -1 if bad else 1], 1)
            return g[:, :2], g[:, 2:]

        return bw

    return f, back, (R(3, 2), R(3, 4))


def case_in_place():
    def f(x):
        y = x.copy()
        y -= y.max(1, keepdims=True)
        np.exp(y, out=y)
        y /= y.sum(1)[:, None]
        return y

    def back(bad):
        def bw(d, x):
            y = f(x)
            dx = y * d
            s = dx.sum(1, keepdims=True)
            t = y if bad else y.copy()
            t *= s
            return (y * d - t,)

        return bw

    return f, back, (R(3, 4),)


def case_softmax_jacobian():
    def back(bad):
        def bw(d, x):
            dx = np.empty_like(x)
            for n, s in enumerate(softmax(x)):
                dx[n] = (np.diag(s) - np.outer(s, s).T * (1 + 1e-10 * bad)) @ d[n]
            return (dx,)

        return bw

    return softmax, back, (R(3, 4),)


def case_cosine():
    def nm(v):
        return np.linalg.norm(v, axis=1, keepdims=True)

    def f(a, b):
        return (a * b).sum(1, keepdims=True) / (nm(a) * nm(b))

    def back(bad):
        return lambda d, a, b: (
            d * (b / (nm(a) * nm(b)) - f(a, b) * a / nm(a) ** (1 if bad else 2)),
            d * (a / (nm(a) * nm(b)) - f(a, b) * b / (b * b).sum(1, keepdims=True)),
        )

    return f, back, (R(3, 4), R(3, 4))


def case_normalize_eps():
    def nm(v):
        return np.sqrt((v**2).sum(1, keepdims=True))

    def back(bad):
        return lambda d, x: (
            d / (nm(x) + 1e-8) - x * (d * x).sum(1, keepdims=True) / ((nm(x) + 1e-8) ** 2 * (nm(x) + bad * 1e-8)),
        )

    return lambda x: x / (nm(x) + 1e-8), back, (R(3, 4),)


def case_focal():
    def f(z, y):
        p = softmax(z)[np.arange(len(y)), y]
        return np.mean(-((1 - p) ** 2) * np.log(p))

    def back(bad):
        def bw(d, z, y):
            P = softmax(z)
            p = P[np.arange(len(y)), y][:, None]
            k = (2 - bad) * (1 - p) * p * np.log(p) - (1 - p) ** 2
            return d * k * (np.eye(3)[y] - P) / len(y), None

        return bw

    return f, back, (R(4, 3), np.array([0, 2, 1, 1]))


def case_logdet():
    def back(bad):
        return lambda d, A: (d * (np.linalg.inv(A) if bad else np.linalg.inv(A).T),)

    return lambda A: np.linalg.slogdet(A)[1], back, (R(3, 3),)


def case_rope():
    t = np.outer(np.arange(4), 10000.0 ** (-np.arange(3) / 3))
    c, s = np.cos(t), np.sin(t)

    def rot(x, s):
        y = np.empty_like(x)
        y[..., 0::2] = x[..., 0::2] * c - x[..., 1::2] * s
        y[..., 1::2] = x[..., 0::2] * s + x[..., 1::2] * c
        return y

    return lambda x: rot(x, s), lambda bad: lambda d, x: (rot(d, s if bad else -s),), (R(2, 4, 6),)


def case_pairwise():
    def back(bad):
        return lambda d, x: (2 * ((d + d.T).sum(1)[:, None] * x - (2 * d if bad else d + d.T) @ x),)

    return lambda x: ((x[:, None] - x[None]) ** 2).sum(-1), back, (R(4, 3),)


def case_clip_by_norm():
    def f(x):
        n = np.linalg.norm(x)
        return x * 5 / n if n > 5 else x

    def back(bad):
        def bw(d, x):
            n = np.sqrt(np.sum(x * x))
            if n <= 5:
                return (d,)
            return (5 * (d / n - (not bad) * x * np.vdot(d, x) / n**3),)

        return bw

    return f, back, (R(4),)


def case_binary_maximum():
    def back(bad):
        return lambda d, a, b: (d * (a >= b), d * (b >= a if bad else b > a))

    return np.maximum, back, (R(4), R(4))


def case_triplet():
    def L(a, p, n):
        return ((a - p) ** 2).sum(1) - ((a - n) ** 2).sum(1) + 0.2

    def back(bad):
        def bw(d, a, p, n):
            k = (
                d
                * ((np.sum(np.square(a - p), 1) + (not bad) * 0.2 > np.sum(np.square(a - n), 1))[:, None])
                * 2
                / len(a)
            )
            return k * (n - p), k * (p - a), k * (a - n)

        return bw

    return lambda a, p, n: np.maximum(L(a, p, n), 0).mean(), back, (R(4, 3), R(4, 3), R(4, 3))


def case_global_max():
    def back(bad):
        def bw(d, x):
            dx = np.zeros_like(x)
            np.put_along_axis(dx, (np.abs(x) if bad else x).argmax(1)[:, None], d[:, None], 1)
            return (dx,)

        return bw

    return lambda x: x.max(1), back, (R(2, 4, 3),)


def case_product():
    def back(bad):
        return lambda d, x: (
            d * (np.prod(x) / x if bad else np.array([np.prod(np.delete(x, i)) for i in range(len(x))])),
        )

    return np.prod, back, (R(4),)
