import copy
import itertools
import pickle

import numpy as np
import pytest
import sympy as sp

import bpproof
from bpproof import InputError, lambdify, loads, mlp

pytestmark = pytest.mark.filterwarnings("error")

ACTIVATIONS = {
    "sigmoid": lambda t: 1 / (1 + sp.exp(-t)),
    "tanh": sp.tanh,
    "softplus": lambda t: sp.log(1 + sp.exp(t)),
    "relu": lambda t: sp.Piecewise((t, t > 0), (0, True)),
    "identity": lambda t: t,
}
COSTS = {
    "quadratic": lambda a, y: (a - y) ** 2 / 2,
    "cross-entropy": lambda a, y: -y * sp.log(a) - (1 - y) * sp.log(1 - a),
}


def point(widths):
    rng = np.random.default_rng(0)
    W = [rng.normal(size=(m, n)) for n, m in itertools.pairwise(widths)]
    return {
        "x": rng.normal(size=widths[0]),
        "y": rng.random(widths[-1]),
        "W": W,
        "b": [rng.normal(size=len(w)) for w in W],
    }


def by_sympy_diff(activation, cost, x, y, W, b):
    symbols = {
        name: [sp.symarray(f"{name}{l}", v.shape, real=True) for l, v in enumerate(vs)]
        for name, vs in (("W", W), ("b", b))
    }
    at = {
        s: v
        for ss, vs in zip(symbols["W"] + symbols["b"], W + b, strict=True)
        for s, v in zip(ss.flat, vs.flat, strict=True)
    }
    for weights, biases in zip(*symbols.values(), strict=True):
        x = np.array([activation(z) for z in weights @ x + biases])
    C = sum(map(cost, x, y))
    slope = np.vectorize(lambda s: float(C.diff(s).xreplace(at)))
    return float(C.xreplace(at)), {name: list(map(slope, members)) for name, members in symbols.items()}


def assert_same(found, expected):
    assert found[0] == pytest.approx(expected[0], rel=1e-12)
    assert found[1].keys() == expected[1].keys()
    for name in expected[1]:
        for a, b in zip(found[1][name], expected[1][name], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-14, strict=True)


@pytest.fixture(scope="module")
def f():
    return lambdify(mlp(None, "sigmoid", "quadratic"))


@pytest.mark.parametrize(
    ("activation", "cost"), [*((a, "quadratic") for a in ACTIVATIONS), ("sigmoid", "cross-entropy")]
)
def test_gradients_are_those_of_sympy_diff(activation, cost, both_ways):
    given = point([2, 3, 1])
    expected = by_sympy_diff(ACTIVATIONS[activation], COSTS[cost], **given)
    assert_same(lambdify(mlp([2, 3, 1], activation, cost), "C")(**given), expected)


@pytest.mark.parametrize("widths", [[1, 1], [3, 2], [2, 1, 2, 2]])
def test_one_function_serves_every_depth(f, widths):
    assert_same(f(**point(widths)), by_sympy_diff(ACTIVATIONS["sigmoid"], COSTS["quadratic"], **point(widths)))


def test_arbitrary_functions_are_passed_as_callables():
    f, given = lambdify(mlp()), point([2, 2, 2])
    sigma, cost = (np.tanh, lambda t: np.cosh(t) ** -2), (lambda a, y: np.sum((a - y) ** 2) / 2, lambda a, y: a - y)
    assert_same(f(**given, sigma=sigma, cost=cost), by_sympy_diff(sp.tanh, COSTS["quadratic"], **given))
    with pytest.raises(InputError, match=r"sigma=\(f, f_prime\)"):
        f(**given, cost=cost)
    with pytest.raises(InputError, match="lacks"):
        f(**given, cost=cost, sigma=np.tanh)
    with pytest.raises(InputError, match="returned shape"):
        f(**given, cost=(lambda a, y: a, cost[1]), sigma=sigma)


def test_a_family_of_arbitrary_functions():
    model = loads("size L\nfunction f{l} for l in 1..L\nparam x\na{0} = x\na{l} = f{l}(a{l-1}) for l in 1..L\nC = a{L}")
    value, gradients = lambdify(model)(x=0.5, f=[(np.sin, np.cos), (np.exp, np.exp)])
    assert (value, gradients["x"]) == pytest.approx((np.exp(np.sin(0.5)), np.exp(np.sin(0.5)) * np.cos(0.5)))


def test_the_example_of_the_language_page():
    net = bpproof.Model()
    m, n = net.sizes("m n")
    x, y, W, b = net.input("x", n), net.input("y", m), net.param("W", m, n), net.param("b", m)
    j, k = sp.symbols("j k", integer=True)
    z = net.define("z", j, sp.Sum(W[j, k] * x[k], (k, 1, n)) + b[j])
    C = net.define("C", sp.Sum((sp.tanh(z[j]) - y[j]) ** 2, (j, 1, m)) / 2)
    given, delta = {"x": [1, 2], "y": [0], "W": [[0.1, 0.2]], "b": [0.3]}, np.tanh(0.8) / np.cosh(0.8) ** 2
    np.testing.assert_allclose(lambdify(net, "C")(**given)[1]["W"], [[delta, 2 * delta]])
    np.testing.assert_allclose(lambdify(net, C, wrt=x)(**given)[1]["x"], [0.1 * delta, 0.2 * delta])
    np.testing.assert_allclose(lambdify(net, outputs=[bpproof.d(C, z), 2 * z])(**given), [[delta], [1.6]])


def test_outputs(f):
    given = point([2, 3, 1])
    wanted = ["a{1}", "a", "delta", "d(C, W)", "d(z{2}, a{1})", "W{1}[3, 2] * n{1}"]
    a1, a, delta, dW, jacobian, entry = lambdify(mlp([2, 3, 1], "sigmoid", "quadratic"), outputs=wanted)(**given)
    gradients = f(**given)[1]
    assert [len(member) for member in a] == [2, 3, 1]
    for found, expected in zip(
        [a1, *delta, *dW, jacobian], [a[1], *gradients["b"], *gradients["W"], given["W"][1]], strict=True
    ):
        np.testing.assert_allclose(found, expected, strict=True)
    assert entry == 3 * given["W"][0][2, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"of": "E"}, "unknown name `E`"),
        ({"of": "z"}, "`z` is a family"),
        ({"outputs": ["a{1} +"]}, "ends too early"),
        ({"outputs": ["__import__('os')"]}, "."),
        ({"outputs": [3j]}, "not a name"),
        ({"outputs": ["C"], "wrt": ["W"]}, "`wrt`"),
        ({"outputs": ["d(C, b{1}[j])"]}, "`j`.*all entries"),
        ({"wrt": ["V"]}, "`V`"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(InputError, match=message):
        lambdify(mlp(2, "tanh", "quadratic"), **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones(5)}, r"second axis of `W\{1\}` has length 2, but it must be 5 \(n\{0\}, .* first axis of `x`"),
        ({"y": np.ones((1, 1))}, r"`y` has shape \(1, 1\), but it must have 1 axis"),
        ({"b": [np.ones(3), np.ones(3)]}, r"first axis of `b\{2\}`"),
        ({"b": [np.ones(3)]}, "the list `b` has length 1, but it must be 2"),
        ({"W": [], "b": []}, "`W`"),
        ({"x": []}, "first axis of `x` has length 0"),
        ({"W": 1.0}, "`W` is a family"),
        ({"L": 3}, "keyword `L`"),
        ({"x": [1, [2, 3]]}, "`x` cannot be read"),
        ({"x": ["1", "2"]}, "real numbers"),
        ({"x": [1, None]}, "real numbers"),
        ({"x": [1j, 1]}, "real numbers"),
        ({"X": [1, 2]}, "unknown keyword `X`"),
        ({"z": [1, 2]}, "`z` is defined by the model"),
    ],
)
def test_bad_arguments(f, change, message):
    for _ in range(2):  # what was checked for good shapes must not excuse these
        f(**point([2, 3, 1]))
    with pytest.raises(InputError, match=message):
        f(**point([2, 3, 1]) | change)


def test_missing_and_positional_arguments(f):
    with pytest.raises(TypeError, match="no value for `y`, `W`, `b`"):
        f(x=[1])
    with pytest.raises(TypeError, match="by keyword"):
        f([1])


def test_sizes_that_only_the_shapes_together_give():
    f = lambdify(loads("size m, K, n\ninput u[m+K], v[m+2*K], w[n*n]\nC = 100*m + 10*K + n"), outputs="C")
    assert f(u=np.ones(5), v=np.ones(7), w=np.ones(16)) == 324
    with pytest.raises(InputError, match="first axis of `w`, n.n, has length 15"):
        f(u=np.ones(5), v=np.ones(7), w=np.ones(15))


def test_an_assumed_equality_of_sizes_is_checked():
    f = lambdify(loads("size m, n\nassume m = n\ninput u[m], v[n]\nC = u @ v"))
    with pytest.raises(InputError, match="assumes `m ==? n`, but"):
        f(u=[1, 2], v=[1])


def test_sizes():
    f = lambdify(loads("size m, K, r\nassume K >= 2\ninput x[2*m+K-1], w[K]\nC = 100*m + 10*K + r + sum(x) * sum(w)"))
    assert f(x=np.zeros(7), w=np.ones(2), r=4) == (324, {})
    for given, message in [
        ({"x": np.zeros(7), "w": np.ones(2)}, "pass it as a keyword: `r="),
        ({"x": np.zeros(6), "w": np.ones(2), "r": 1}, "for no whole m"),
        ({"x": np.zeros(6), "w": np.ones(1), "r": 1}, "assumes `K >= 2`, but K = 1"),
        ({"x": np.zeros(7), "w": np.ones(2), "r": 1.5}, "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            f(**given)


@pytest.mark.parametrize(("y", "message"), [([0, 1], "count from 1"), ([1, 4], r"1\.\.3"), ([1, 1.5], "whole")])
def test_labels_are_checked_on_every_call(y, message):
    f = lambdify(loads("size N, K\ninput P[N,K]\nindex y[N] in 1..K\nC = sum(i, P[i, y[i]])"), outputs="C")
    assert f(P=[[1, 2, 3], [4, 5, 6]], y=[3, 1]) == 7
    with pytest.raises(InputError, match=message):
        f(P=np.ones((2, 3)), y=y)


def test_given_values_are_defaults_and_no_more():
    f = lambdify(loads("input x[2] = [0, 1]\nparam w[2] = [1, 1]\nC = (w @ x)^2"))
    np.testing.assert_array_equal(f()[1]["w"], [0, 2])
    np.testing.assert_array_equal(f(x=[2, 3], w=[1, 0])[1]["w"], [8, 12])
    assert f()[0] == 1


def test_assumptions_about_values_do_not_change_the_gradient():
    model = loads("size K\nparam z[K]\ninput y[K]\nassume sum(y) = 1\nC = -sum(y * log(softmax(z)))")
    np.testing.assert_allclose(lambdify(model)(z=[0, 0], y=[3, 1])[1]["z"], [-1, 1])


def test_any_name_will_do(both_ways):
    names = ["lambda", "numpy", "self", "range", "t", "ϕ", "φ", "finite", "None_", "compute"]
    model = loads(f"param {', '.join(names)}\nC = {' + '.join(f'{n}*sigmoid({name})' for n, name in enumerate(names))}")
    assert lambdify(model)(**dict.fromkeys(names, 0))[1] == {name: n / 4 for n, name in enumerate(names)}
    assert lambdify(loads("input µ\nC = 2 * µ"), outputs="C")(µ=3) == 6  # Python turns this keyword into another letter


def test_integers_are_cast(both_ways):
    assert lambdify(loads("input x[1]\nC = sum(x^30 + x^-1)"), outputs="C")(x=np.array([10])) == pytest.approx(1e30)


def test_arrays_are_neither_changed_nor_shared(both_ways):
    model = loads(
        "size n\nparam A[n,n], b[n], c[n], unused[n]\ninput x[n]\nparam h{0}[n]\nh{1} = h{0}\n"
        "B = A.T\nz = A @ x + b + c\nC = sum(z^2) + sum(h{1})"
    )
    given = {"A": np.eye(2), "h": [np.ones(2)], **{name: np.ones(2) for name in ("b", "c", "x", "unused")}}
    before = copy.deepcopy(given)
    outputs = lambdify(model, outputs=["A", "B", "B", "A[1]", "z", "z + 0", "h", "x"])(**given)
    results = [*outputs, *lambdify(model)(**given)[1].values(), *given.values()]
    arrays = [array for result in results for array in (result if isinstance(result, list) else [result])]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
    np.testing.assert_equal(given, before)


@pytest.mark.parametrize(
    ("formula", "value", "gradient"),
    [
        ("sum(sigmoid(z))", 1, [0, 0]),
        ("sum(tanh(z))", 0, [0, 0]),
        ("sum(softplus(z))", 800, [0, 1]),
        ("sum(sigmoid'(z) + tanh'(z) + softplus'(z))", 1, [0, 0]),
        ("softmax(z)[2]", 1, [0, 0]),
        ("sum(1 / (1 + exp(-z)))", 1, [0, 0]),
        ("sum(log(1 + exp(z)))", 800, [0, 1]),
        ("log(sum(exp(z)))", 800, [0, 1]),
        ("sum(log(sigmoid(z)))", -800, [1, 0]),
        ("log(softmax(z))[1]", -1600, [1, -1]),
        ("-log(p[1])", 1600, [-1, 1]),
        ("-log(a[1]) - log(1 - a[2])", 1600, [-1, 1]),
    ],
)
def test_finite_far_out(formula, value, gradient, both_ways):
    found = lambdify(loads(f"size n\nassume n >= 2\nparam z[n]\np = softmax(z)\na = sigmoid(z)\nC = {formula}"))(
        z=[-800, 800]
    )
    np.testing.assert_allclose([found[0], *found[1]["z"]], [value, *gradient], atol=1e-12)


def test_a_saturated_network_with_cross_entropy(both_ways):
    f = lambdify(mlp(None, "sigmoid", "cross-entropy"))
    value, gradients = f(x=[1], y=[1, 0, 0, 1], W=[np.zeros((4, 1))], b=[[-800, 800, -800, 800]])
    np.testing.assert_allclose([value, *gradients["b"][0]], [1600, -1, 1, 0, 0], atol=1e-12)


def test_an_undefined_value_is_nan_with_a_warning(both_ways):
    with pytest.warns(RuntimeWarning):
        assert np.isnan(lambdify(loads("input x\nC = log(x)"), outputs="C")(x=-1))


def test_source_stands_alone_and_has_no_loop_over_entries(f):
    namespace, given = {}, point([2, 3, 1])
    exec(f.source, namespace)
    values = given | {"L": 2, "W": dict(enumerate(given["W"], 1)), "b": dict(enumerate(given["b"], 1))}
    assert namespace["compute"](*map(values.get, f.program.arguments))[0] == pytest.approx(f(**given)[0])
    assert f.source.count("for ") == f.source.count("for l")


def test_two_hundred_layers_written_out():
    layers = "".join(f"h{l} = h{l - 1} + w * sin(h{l - 1})\n" for l in range(1, 201))
    f = lambdify(loads(f"input h0\nparam w\n{layers}C = h200"))
    assert f(h0=1, w=0) == (1, {"w": pytest.approx(200 * np.sin(1))})


def test_a_repeated_call_reads_its_own_values_and_is_still_checked(both_ways):
    model = loads("size n, T\ninput s = 1\nparam x{t}[n] for t in 1..T\nparam w[n]\nC = s * sum(t in 1..T, w @ x{t})")
    f, rng = lambdify(model), np.random.default_rng(0)
    for n, T, options in [(2, 2, {})] * 3 + [(2, 2, {"s": 3.0}), (2, 2, {"s": 2.0}), (2, 3, {})] + [(3, 3, {})] * 3:
        x, w, s = list(rng.random((T, n))), rng.random(n), options.get("s", 1)
        value, gradients = f(x=x, w=w, **options)
        assert value == pytest.approx(s * w @ sum(x))
        np.testing.assert_allclose([gradients["w"], *gradients["x"]], [s * sum(x), *[s * w] * T])
    assert f(x=x, w=np.ones(3, int))[1]["x"][0].dtype == float
    for wrong in ({"x": x, "w": np.ones(1)}, {"x": x, "v": w}, {"x": x, "w": w, "v": w}):
        with pytest.raises(InputError):
            f(**wrong)


@pytest.mark.parametrize("formula", ["a", "sigmoid(z)"])
def test_the_slope_of_a_saturated_sigmoid_keeps_its_digits(formula, both_ways):
    f = lambdify(loads(f"size n\nparam z[n]\na = sigmoid(z)\nC = sum({formula})"))
    np.testing.assert_allclose(f(z=[-40, 40])[1]["z"], np.exp([-40, -40]), rtol=1e-12)


def test_gradients_of_strides_and_embeddings_need_no_table_of_all_pairs():
    m = 300_000  # such a table would have 10^11 entries
    strided = loads("size m, K\nparam x[2*m+K-2]\ninput w[K]\nC = sum(i in 1..m, sum(k, w[k] * x[2*i+k-2]))")
    np.testing.assert_array_equal(lambdify(strided)(x=np.ones(2 * m + 1), w=[1, 2, 4])[1]["x"][:4], [1, 2, 5, 2])
    embedding = loads("size N, V\nparam E[V]\nindex y[N] in 1..V\nC = sum(i, E[y[i]])")
    np.testing.assert_array_equal(lambdify(embedding)(E=np.ones(m), y=np.full(m, 2))[1]["E"][:3], [0, m, 0])


@pytest.mark.parametrize(
    "pooled",
    [
        "C = max(X + b)",
        "Z = X + b\nC = min(Z)",
        "Z = X + b\nC = max(i in 1..2*m, min(j in 1..2*m, Z[i,j]))",
        "Z = X + b\nP[i,j] = max(k in 2*j-1..2*j, Z[i,k]) for j in 1..m\nC = mean(P)",
        "Z = X + b\nP[i,j] = max(p in 0..1, max(q in 0..1, Z[2*i-p,2*j-q])) for i in 1..m, j in 1..m\nC = mean(P)",
        "Z = X + b\nC = mean(i, log(exp(max(j, Z[i,j]))))",
    ],
)
def test_tied_maxima_share_their_gradient(pooled, both_ways):
    f = lambdify(loads(f"size m\ninput X[2*m,2*m]\nparam b\n{pooled}"))
    for X in (np.zeros((4, 4)), np.tri(4), np.arange(16).reshape(4, 4)):
        assert f(X=X, b=0.5)[1]["b"] == pytest.approx(1)  # C is b plus a constant, whatever the ties


def test_the_authors_own_equality_is_not_shared():
    model = loads("size n\ninput x[n]\nparam w[n]\nC = sum(where(x == max(x), w, 0))")
    np.testing.assert_array_equal(lambdify(model)(x=[1, 1, 0], w=[1, 1, 1])[1]["w"], [1, 1, 0])
    np.testing.assert_array_equal(lambdify(model, outputs="d(C, w)")(x=[1, 1, 0], w=[1, 1, 1]), [1, 1, 0])
    np.testing.assert_array_equal(lambdify(model, outputs="where(x == max(x), 1, 0)")(x=[1, 1, 0]), [1, 1, 0])


@pytest.mark.parametrize(
    ("definitions", "x", "gradient"),
    [
        ("s = sqrt(x)\nC = sum(where(x > 0, s, 0))", [-1, 0, 4], [0, 0, 0.25]),
        ("e = exp(x)\nC = sum(where(x > 30, x, log(1 + e)))", [0, 1000], [0.5, 1]),
        ("u = x^2\nC = sum(where(x < 9, u, 1)) + sum(where(x < 9, sqrt(u), 1))", [3, np.inf], [7, 0]),
    ],
)
def test_an_unchosen_branch_leaves_no_nan_in_the_function_or_its_source(definitions, x, gradient, both_ways):
    f, namespace = lambdify(loads(f"size n\nparam x[n]\n{definitions}")), {}
    exec(f.source, namespace)
    given = {"x": np.array(x, float), "n": len(x)}
    np.testing.assert_allclose(namespace["compute"](*map(given.get, f.program.arguments))[1], gradient)
    np.testing.assert_allclose(f(x=x)[1]["x"], gradient)


@pytest.mark.parametrize(
    "definitions",
    [
        "C = det(A)",
        "C = det(A)^2 + det(A)",
        "C = det(A)^2",
        "D = det(A)\nC = sin(D)",
        "C = det(A) * det(B)",
        "C = det(A @ B)",
        "M = B @ A.T\nC = exp(det(M) / 9)",
        "C = det(A * sum(B))",
    ],
)
@pytest.mark.parametrize("A", [[[1, 2], [2, 4]], [[0, 1], [0, 3]], [[0, 0], [0, 0]], [[1, 2], [3, 4]]])
def test_a_determinant_has_a_gradient_at_a_singular_matrix(definitions, A):
    f, given = lambdify(loads(f"size n\nparam A[n,n], B[n,n]\n{definitions}")), {"A": A, "B": [[1, -1], [2, 0]]}
    for name, gradient in f(**given)[1].items():
        nudges = 1e-6 * np.eye(4).reshape(4, 2, 2)
        above, below = (np.array([f(**given | {name: given[name] + s * h})[0] for h in nudges]) for s in (1, -1))
        np.testing.assert_allclose(gradient.ravel(), (above - below) / 2e-6, atol=1e-6)


def test_a_gradient_asked_for_alone_is_kept_from_unchosen_branches(both_ways):
    f = lambdify(loads("size n\nparam x[n]\ns = sqrt(x)\nC = sum(where(x > 0, s, 0))"), outputs="d(C, x)")
    np.testing.assert_array_equal(f(x=[-1, 0, 4]), [0, 0, 0.25])


def test_the_inverse_of_a_singular_matrix_stays_undefined():
    f = lambdify(loads("size n\ninput A[n,n], B[n,n]\nM = det(B) * inv(A)"), outputs="M")
    assert np.isnan(f(A=np.ones((2, 2)), B=np.eye(2))).all()


@pytest.mark.parametrize(
    ("formula", "gradient"),
    [
        ("sum(abs(x))", [-1, 0, 1]),
        ("sum(abs(abs(x) - 5))", [1, 0, -1]),
        ("sum(f(x))", [0, 1, 2]),
        ("sum(abs(x)) + sum(where(x > 0, x, -x))", [-2, -1, 2]),  # the author's own branch means what it says
    ],
)
def test_the_slope_of_abs_is_zero_at_zero(formula, gradient, both_ways):
    f = lambdify(loads(f"size n\nparam x[n]\nfunction f(t) = abs(t) + t\nC = {formula}"))
    np.testing.assert_array_equal(f(x=[-2, 0, 2])[1]["x"], gradient)


def test_functions_can_be_pickled(f):
    given = point([2, 3, 1])
    assert_same(pickle.loads(pickle.dumps(f))(**given), f(**given))
    model = loads("input x[2] = [0.1, 2]\nu = x / x + exp(log(x))")
    g = lambdify(model, outputs="u")
    model.define("u", 0)  # a later change to the model does not reach the function
    np.testing.assert_allclose(pickle.loads(pickle.dumps(g))(), [1.1, 3])
    assert pickle.loads(pickle.dumps(g)).source == g.source  # nothing is simplified on the way
