from fractions import Fraction

import pytest
import sympy as sp
from flint import arb, ctx, fmpq

from bpproof.evaluate.hypotheses import Unmet, meeting
from bpproof.evaluate.numbers import OutOfRange, OutOfSteps, Undefined
from bpproof.evaluate.point import Budget, Missing, Point
from bpproof.evaluate.values import Values, point_from
from bpproof.model.functions import FUNCTIONS, t
from bpproof.read.bp import loads


def value(header, formula, given, **options):
    model = loads(f"{header}\nclaim c: {formula} = 0")
    term = model.checked(model.claims[0]).link(0, 1).left
    return Values(model.network, point_from(model.network, given), **options)(term)


def agrees(found, expected):
    with ctx.workprec(200):
        return abs(found - arb(str(sp.N(expected, 50)))) < arb("1e-25")


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("row", [row for row in FUNCTIONS.values() if not row.kinked], ids=lambda row: row.name)
def test_derivatives_of_the_table_agree_with_sympy(row, order):
    expected = sp.diff(row.meaning or row.sympy(t), t, order).subs(t, sp.Rational(7, 10))
    nested = "d(" * order + f"{row.name}(s)" + ", s)" * order
    for formula in (nested, row.name + "'" * order + "(s)"):
        assert agrees(value("input s", formula, {"s": "0.7"}, bits=100), expected)


X = sp.Matrix(sp.symbols("x1:4", real=True))
W = sp.Matrix(3, 3, sp.symbols("w1:10", real=True))
GIVEN = {
    "n": 3,
    "x": ["0.3", "1.2", "0.7"],
    "W": [[0, "0.5", -1], ["1.5", "0.2", "0.4"], ["-0.6", 1, 2]],
    "y": [2, 2, 3],
}
AT = dict(zip([*X, *W], map(sp.Rational, [*GIVEN["x"], *(x for row in GIVEN["W"] for x in row)]), strict=True))
Z = W * X
HEADER = "size n\nassume n >= 3\ninput x[n]\nparam W[n,n]\nindex y[n] in 1..n\nfunction f(t) = t * erf(t)\nz = W @ x\n"
MEAN = sum(Z) / 3
VARIANCE = sum((z - MEAN) ** 2 for z in Z) / 3


@pytest.mark.parametrize(
    ("formula", "written_out"),
    [
        ("log(softmax(z)[y[1]])", Z[1] - sp.log(sum(Z.applyfunc(sp.exp)))),
        ("(z[1] - mean(z)) / sqrt(mean((z - mean(z))^2) + 1)", (Z[0] - MEAN) / sp.sqrt(VARIANCE + 1)),
        ("det(W) * x[2]", W.det() * X[1]),
        ("x @ inv(W) @ x", (X.T * W.adjugate() * X)[0] / W.det()),
        ("prod(k in 1..3, W + k * diag(x))[1, 2]", sp.prod([W + k * sp.diag(*X) for k in (1, 2, 3)])[0, 1]),
        ("prod(k, z[k]) + x[2]^z[1] + x[2]^(-3/2)", sp.prod(Z) + X[1] ** Z[0] + X[1] ** sp.Rational(-3, 2)),
        ("f'(z[1]) * max(k, z[k]) * abs(z[1])", -sp.diff(t * sp.erf(t), t).subs(t, Z[0]) * Z[2] * Z[0]),
        ("sum(k in 1..4, z[(k + 1) // 2]^k)", Z[0] + Z[0] ** 2 + Z[1] ** 3 + Z[1] ** 4),
    ],
)  # fmt: skip
def test_first_and_second_derivatives_agree_with_sympy(formula, written_out):
    header = f"{HEADER}C = {formula}\ng = d(C, x)"
    for asked, variables in {"C": [], "d(C, W[1,2])": [W[0, 1]], "d(g[2], W[1,1])": [X[1], W[0, 0]]}.items():
        expected = sp.diff(written_out, *variables) if variables else written_out
        assert agrees(value(header, asked, GIVEN, bits=100), expected.xreplace(AT))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("d(e, s)", 12),
        ("d(e, b)", 3),
        ("partial(e, s)", 6),
        ("partial(e, e)", 1),
        ("partial(e + b, s)", 0),
        ("d(d(e, s), b)", 1),
        ("d(s * stop(e), s)", 18),
        ("0.1 * s + 0.2 * s", Fraction(9, 10)),
        ("sqrt(s^2 / 100)", Fraction(3, 10)),
        ("tanh(s) - tanh(s)", 0),
        ("where(s > 0, 1, 1 / (s - 3))", 1),
        ("(s - 3)^0 + sqrt(s - 3)", 1),
        ("d(relu(s - 3) - relu(3 - s), s)", 1),
        ("d(max(s, s), s)", 1),
    ],
)
def test_rational_results_are_exact(formula, expected):
    found = value("input s\nb = 2 * s\ne = b * s", formula, {"s": 3})
    assert type(found) is fmpq
    assert Fraction(str(found)) == expected


@pytest.mark.parametrize(
    "formula",
    [
        "1 / s", "0 * log(s)", "s^(1/3)", "s^(-2)", "sqrt(s - 1)", "d(sqrt(s^2), s)", "d(abs(s), s)", "relu'(s)",
        "d(where(s == 0, 1, s), s)", "d(where(s^2 > 0, 1, 0), s)", "d(d(relu(s)^2, s), s)", "inv(s * eye(2))[1, 1]",
    ],
)  # fmt: skip
def test_what_is_undefined_at_zero_has_no_value(formula):
    with pytest.raises(Undefined):
        value("input s", formula, {"s": 0})
    value("input s", formula, {"s": 2})


def test_only_what_is_read_needs_a_value():
    assert value("input x[3], s", "x[1] + where(x[1] > 0, 0, s)", {"x": [5]}) == 5
    with pytest.raises(Missing, match="`s`"):
        value("input x[3], s", "x[1] + s", {"x": [5]})


@pytest.mark.parametrize(("formula", "given"), [("x[3]", {}), ("d(x[1], x[3])", {}), ("x[y[1]]", {"y": [0]})])
def test_ranges_are_checked(formula, given):
    with pytest.raises(OutOfRange):
        value("size n\ninput x[n]\nindex y[1] in 1..n", formula, {"n": 2, "x": [1, 2, 3], **given})


def test_precision_rises_until_the_result_has_its_bits():
    assert agrees(value("input s", "(sin(s) + 1e300) - 1e300", {"s": 1}, bits=100), sp.sin(1))


def test_a_thousand_layers_do_not_reach_the_recursion_limit():
    header = "size L\ninput s\na{0} = s\na{l} = a{l-1} + s for l in 1..L"
    assert value(header, "d(a{L}^2, s)", {"L": 1000, "s": 1}) == 2 * 1001**2
    with pytest.raises(OutOfSteps):
        value(header, "a{L}", {"L": 1000, "s": 1}, steps=1000)


def test_an_irrational_solution_counts_only_if_it_is_enclosed():
    network = loads("input s\nassume s^2 = 2").network
    entry = ("s", None, ())

    def met(bits):
        with ctx.workprec(bits):
            point = Point(values={entry: arb(2).sqrt().mid().fmpq()}, roots=(entry,))
        return meeting(network, network.hypotheses, point, {}, 64, Budget(1000))

    assert (met(500).point.values[entry] ** 2).contains(2)
    with pytest.raises(Unmet):
        met(300)


def test_an_equation_that_is_only_nearly_met_is_refused():
    network = loads("input s\nassume s^2 + 1e-300 = 0").network
    entry = ("s", None, ())
    point = Point(values={entry: fmpq(1, 2**400)}, roots=(entry,))
    with pytest.raises(Unmet):
        meeting(network, network.hypotheses, point, {}, 64, Budget(1000))
