"""Every row's columns agree with each other."""

import pytest
import sympy as sp
from flint import arb, arb_series

import bpproof
from bpproof.model.functions import FUNCTIONS, Activation, t
from bpproof.model.nodes import Maximum, Where
from bpproof.model.text import text

POINTS = [sp.Rational(n, 8) for n in (-19, -3, 2, 21)]
ROWS = pytest.mark.parametrize("row", FUNCTIONS.values(), ids=FUNCTIONS)


def at(formula, point):
    plain = formula.replace(lambda e: isinstance(e, Activation), lambda e: e.written_out())
    plain = plain.replace(Maximum, sp.Max).replace(Where, lambda c, a, b: sp.Piecewise((a, c), (b, True)))
    return float(plain.subs(t, point).evalf(30))


def points(row):
    return [point for point in POINTS if row.domain == "all" or point > 0]


@ROWS
def test_the_slope_is_the_slope(row):
    h = sp.Rational(1, 10**5)
    for point in points(row):
        difference = (at(row.sympy(t), point + h) - at(row.sympy(t), point - h)) / float(2 * h)
        assert at(row.slope, point) == pytest.approx(difference, rel=1e-7, abs=1e-9)


@ROWS
def test_ball_numpy_and_meaning_are_the_function(row):
    model = bpproof.loads(f"input t\nC = {text(row.sympy(t))}")
    numeric = bpproof.lambdify(model, outputs=["C"])
    for point in points(row):
        value = pytest.approx(at(row.sympy(t), point))
        assert float(numeric(t=float(point))[0]) == value
        assert row.meaning is None or at(row.meaning, point) == value
        if not row.kinked:
            assert float(row.ball(arb(float(point)))) == value
            assert float(row.ball(arb_series([float(point), 1], prec=2))[1]) == pytest.approx(at(row.slope, point))


@ROWS
def test_bounds_parity_and_growth(row):
    values = [at(row.sympy(t), point) for point in points(row)]
    assert all(row.bounds[0] < value < row.bounds[1] for value in values)
    assert not row.increasing or values == sorted(set(values))
    if row.parity:
        sign = -1 if row.parity == "odd" else 1
        assert [sign * at(row.sympy(t), -point) for point in points(row)] == pytest.approx(values)
