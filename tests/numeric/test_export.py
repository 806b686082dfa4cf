import ast

import numpy as np
import pytest

import bpproof
from bpproof import library, loads, mlp
from bpproof.numeric.export import exported

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)


def module(model, **options):
    if isinstance(model, str):
        model = loads(model) if "\n" in model else bpproof.load(library.entries()[model])
    namespace = {}
    exec(exported(bpproof.derive(model, **options)), namespace)
    return namespace["forward"], namespace["backward"]


def drawn(spec):
    if isinstance(spec, list):
        return list(map(drawn, spec))
    return rng.normal(size=spec)[()] if isinstance(spec, tuple) else spec


def assert_gradients(forward, backward, inputs, **keywords):
    """Against central differences, along a random direction in each input."""
    above = rng.normal(size=np.shape(forward(*inputs, **keywords)))[()]
    gradients = backward(above, *inputs, **keywords)
    for place, (x, gradient) in enumerate(zip(inputs, gradients, strict=True)):
        items, slopes = (x, gradient) if isinstance(x, list) else ([x], [gradient])
        if np.asarray(items[0]).dtype != float:
            assert gradient is None
            continue
        assert list(map(np.shape, slopes)) == list(map(np.shape, items))
        way, ends = [rng.normal(size=np.shape(item)) for item in items], []
        for h in 1e-6, -1e-6:
            moved = [item + h * step for item, step in zip(items, way, strict=True)]
            others = [*inputs[:place], moved if isinstance(x, list) else moved[0], *inputs[place + 1 :]]
            ends.append(np.sum(above * forward(*others, **keywords)))
        assert sum(map(np.vdot, slopes, way)) == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-5, abs=1e-7)


SQUARES = (lambda a, y: (a - y) @ (a - y), lambda k, a, y: 2 * (a - y) * (-1) ** k)
CASES = {
    "layer norm": ("layer_norm", [(4,), 0.1, (4,), (4,)], {}),
    "attention": ("attention", [(3, 2), (4, 2), (4, 3)], {}),
    "causal attention": ("causal_attention", [(3, 2)] * 3, {}),
    "convolution": ("conv1d", [(2, 5), (3, 2, 3), (3,)], {"m": 3, "P": 1}),
    "any function": ("backpropagation", [(2,), [(3, 2), (2, 3)], [(3,), (2,)]], {"sigma": (np.sin, np.cos)}),
    "a loss at each step": ("rnn", [(2,), [(3,)] * 2, [(1,)] * 2, (2, 2), (2, 3), (1, 2), (2,)], {"loss": SQUARES}),
    "a loss at some steps": (
        "size T, n\nfunctional loss\ninput y[n], s\nparam x{t}[n] for t in 0..T\n"
        "C = s^2 + sum(t in 1..T, t * loss(x{t-1}, y)) / T",
        [(2,), (), [(2,)] * 3], {"loss": SQUARES},
    ),
    "any depth": (mlp(None, "sigmoid", "cross-entropy"), [(2,), (1,), [(3, 2), (1, 3)], [(3,), (1,)]], {}),
    "given widths": (mlp([2, 3, 1], "softplus", "quadratic"), [(2,), (1,), [(3, 2), (1, 3)], [(3,), (1,)]], {}),
    "labels": (
        "size N, K\nindex y[N] in 1..K\nparam Z[N,K]\nC = -mean(i, log(softmax(Z)[i,y[i]]))",
        [np.array([3, 1]), (2, 3)], {},
    ),
    "sizes to solve for": (
        "size m, K, r\nparam x[2*m+K-1], w[K]\nC = r * sum(i in 1..m, sum(k, w[k] * x[2*i+k-1])^2) / m",
        [(8,), (3,)], {"r": 2},
    ),
    "widths that are read": (
        "size L, n{0..L}\ninput x[n{0}]\nparam W{l}[n{l},n{l-1}] for l in 1..L\na{0} = x\n"
        "a{l} = tanh(W{l} @ a{l-1} / sqrt(n{l-1})) for l in 1..L\nC = mean(a{L})",
        [(2,), [(3, 2), (4, 3)]], {},
    ),
    "a learnt first state": (
        "size T, n\nparam h{0}[n]\ninput x{t}[n] for t in 1..T\nh{t} = sin(h{t-1} * x{t}) for t in 1..T\nC = sum(h{T})",
        [[(2,)], [(2,)] * 3], {},
    ),
    "awkward names": (
        "size len\nparam lambda[len], numpy, grad_output, forward, σ, sigma, tmp_1, member, range\n"
        "C = sum(sigmoid(lambda * numpy - σ)^2) / len * grad_output + forward * sigma * tmp_1 * member * range",
        [(2,), *[()] * 8], {},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_backward_is_the_gradient_of_forward(name):
    model, specs, keywords = CASES[name]
    assert_gradients(*module(model), drawn(specs), **keywords)


def test_forward_is_the_models():
    x, gamma, beta = drawn([(5,)] * 3)
    found = module("layer_norm")[0](x, 0.1, gamma, beta)
    np.testing.assert_allclose(found, gamma * (x - x.mean()) / np.sqrt(x.var() + 0.1) + beta)


def test_of_and_wrt():
    model, inputs = "size n\ninput x[n]\nparam w[n], b[n]\ny = w * x + b\nC = sum(y^2)", drawn([(3,)] * 3)
    forward, backward = module(model, of="y", wrt="w")
    np.testing.assert_allclose(forward(*inputs), inputs[1] * inputs[0] + inputs[2])
    np.testing.assert_equal(backward(np.full(3, 2.0), *inputs), (None, 2 * inputs[0], None))
    assert module("size n\ninput x[n], G[n]\nC = sum(G * x)")[0](np.ones(2), np.ones(2)) == 2


def test_edge_values():
    _, backward = module("size n\nparam x[n]\ns = sqrt(x)\nC = sum(where(x > 0, s, 0)) + sum(abs(x)) + sum(sigmoid(x))")
    np.testing.assert_allclose(backward(1.0, np.array([-900.0, 0, 900]))[0], [-1, 0.25, 1 + 1 / 60])


def test_the_file_stands_alone_and_its_title_stays_text(run, save, tmp_path):
    title = '"""; raise SystemExit; \\N{x} \\ 反向 \x07 """\\'
    save("a.bp", f"title {title}\nparam w\nC = w^2")
    assert run("derive", "a.bp", "-o", "a.py").exit_code == 0
    tree = ast.parse((tmp_path / "a.py").read_bytes())
    assert ast.get_docstring(tree).splitlines()[0] == title
    assert [ast.unparse(line).split("(")[0] for line in tree.body[1:]] == [
        "import numpy",
        "def forward",
        "def backward",
    ]


@pytest.mark.parametrize(
    ("model", "specs"),
    [
        *(CASES[name][:2] for name in ("layer norm", "attention", "causal attention", "any depth", "labels")),
        ("size n\nparam x[n]\nC = sum(where(x > 0, x, exp(x) - 1))", [(3,)]),
        ("linear", [(3, 2), (2, 4), (4,)]),
        ("batch_norm", [(3, 2), 0.1, (2,), (2,)]),
        ("swiglu", [(2, 3), *[(3, 3)] * 3]),
        ("conv2d", [(2, 4, 4), (2, 2, 3, 3), (2,)]),
        ("embedding", [np.array([1, 2, 2]), (3, 2), (3, 2)]),
        ("max_pooling", [(4,)]),
    ],
)
def test_gradcheck_proves_it(model, specs):
    (forward, backward), inputs = module(model), drawn(specs)
    assert bpproof.gradcheck(forward, backward, inputs).verdict == "proved"
    slipped = bpproof.gradcheck(forward, lambda g, *x: backward(g * 1.001, *x), inputs, raise_exception=False)
    assert slipped.verdict == "refuted"


def test_gradcheck_finds_no_fault_where_an_unchosen_branch_may_be_undefined():
    model = "size n\nparam x[n]\ns = sqrt(x)\nC = sum(where(x > 0, s, 0))"
    assert bpproof.gradcheck(*module(model), drawn([(3,)])).verdict in ("proved", "agrees")
