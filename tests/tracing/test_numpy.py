"""Each trace has NumPy's value, lies in its ball, and has the gradient that differences of exact values give."""

import numpy as np
import pytest
from flint import arb, ctx

from bpproof.testing.balls import Balls
from bpproof.testing.exact import Exact, as_floats
from bpproof.tracing import operations as op
from bpproof.tracing.array import Traced, node_of
from bpproof.tracing.gradient import gradients, tangents
from bpproof.tracing.graph import Untraceable
from bpproof.tracing.interception import intercepted
from bpproof.tracing.numpy_rules import UFUNCS

X = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4))
PLAIN = np.arange(6.0).reshape(2, 3)


def through_views(x):
    y = x.copy()
    row, flat, copy = y[1], y.reshape(-1), y.T.reshape(-1)
    row *= 2
    flat[::5] += x[0, 0]
    copy[:] = 0
    y[[0, 0], 1] += 1
    np.add.at(y, ([2, 2], 3), x[0, :2])
    return y + row


def through_masks(x):
    y = np.zeros(x.shape)
    y[x > 0.5] = np.log(x[x > 0.5])
    y[np.where(x < 0.3)] -= 2
    y[np.arange(3), x.argmax(1)] += x[:, 0]
    return y + x[x > 0.4].sum() + x[np.unravel_index(x.argmin(), x.shape)]


CODE = [
    through_views,
    through_masks,
    lambda x: PLAIN.dot(x) + np.asarray([[x[0, 0]], [float(x[1, 1])]]),
    lambda x: np.einsum("ii,...j->j", x[:, :3], x[0]) + np.einsum("ij,kj", x, x).sum(),
    lambda x: np.tensordot(x, x, (0, 0)) @ np.ones((2, 4, 1)) + np.inner(x, x).trace(),
    lambda x: np.kron(x, PLAIN) + np.convolve(x[0], x[1, :2], "same").sum() + np.correlate(x[0], x[1], "full")[1],
    lambda x: np.pad(x, 1, constant_values=2) * np.pad(x, 1, "reflect"),
    lambda x: np.cumsum(x, 0) * np.cumprod(x, 1) / np.prod(x, 0) + x.var(1, ddof=1, keepdims=True) + x.std(),
    lambda x: np.hstack(np.split(x, 2, 1)[::-1]) * np.roll(x, 1) + np.triu(x) + np.diff(np.tile(x[0], 2))[:4],
    lambda x: np.linalg.inv(x[:, :3].T) * np.linalg.det(x[:, 1:]) + np.linalg.norm(x, 3, axis=1),
    lambda x: np.clip(x, 0.3, 0.6) + np.select([x < 0.2, x < 0.7], [x, x * x]) + x.max(0) - x.min(1)[:, None],
    lambda x: np.lib.stride_tricks.as_strided(x, (2, 3), (x.strides[0], x.strides[1])) * np.float64(x[0, 0]),
    lambda x: np.take_along_axis(x, x.argmax(0)[None], 0) + np.vectorize(lambda t: max(t, 0.5))(x) + np.sort(x),
    lambda x: (x > 0.3) * x + ((x > 0.2) ^ (x < 0.6)) + np.any(x > 0.8, 0) + x**x + 2**x,
]
for name in sorted(UFUNCS):
    if isinstance(ufunc := getattr(np, name, None), np.ufunc) and name != "matmul":
        CODE.append(pytest.param(lambda x, f=ufunc: 1.0 * f(*[x, x[::-1] ** 2][: f.nin]), id=name))


def trace(code):
    def look(node):
        return Balls({"x": X}, decided=True)(node).mid

    with intercepted(look, [code]):
        return node_of(code(Traced(op.variable("x", X.shape), float, look)))


@pytest.mark.parametrize("code", CODE)
def test_values_and_slopes(code):
    x, node = op.variable("x", X.shape), trace(code)
    balls, exact = Balls({"x": X}), Exact({"x": X}, 200)
    np.testing.assert_allclose(balls(node).mid, code(X.copy()), 1e-11, 1e-13)
    rng = np.random.default_rng(1)
    seed, move = op.constant(rng.integers(1, 5, node.shape)), op.constant(rng.integers(-4, 5, X.shape))
    total = op.total(op.mul(node, seed))
    backward = op.total(op.mul(gradients([node], [seed], [x])[0], move))
    for each in (node, backward):
        assert balls(each).known.all() and not balls(each).apart(as_floats(exact(each))).any()
    moved = Exact({}, 200)
    with ctx.workprec(200):
        moved.values[x] = exact(x) + exact(move) * arb(2) ** -80
        difference = float(((moved(total) - exact(total)) * arb(2) ** 80).mid())
    for rate in (backward, *tangents([total], {x: move})):
        assert balls(rate).mid == pytest.approx(difference, rel=1e-9, abs=1e-9)


def into_a_plain_array(x):
    plain = PLAIN.copy()
    plain += x[:2, :3]
    return plain


@pytest.mark.parametrize("code", [np.fft.fft, np.median, lambda x: x[0, 0].__float__(), lambda x: x.__array__(float)])
def test_a_dependence_is_never_lost_in_silence(code):
    with pytest.raises(Untraceable):
        trace(code)


def test_a_plain_array_cannot_take_a_traced_value():
    with pytest.raises(ValueError) as caught:  # NumPy's own, with ours as its cause
        trace(into_a_plain_array)
    assert isinstance(caught.value.__cause__, Untraceable)
