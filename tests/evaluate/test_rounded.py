import pytest

from bpproof.evaluate.rounded import compare
from bpproof.read.bp import loads


def decided(claim, more=""):
    model = loads(f"size n\ninput s = 0.5, zero = 0, x[2] = [0.25, 0.26], free\nfunction f\n{more}\nclaim c: {claim}")
    (claim,) = model.claims
    return compare(model.network, model.checked(claim).link(0, 0), claim.rounded)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("exp(s) ~ 1.6487", "proved"),
        ("exp(s) ~ 1.6488", "proved"),
        ("exp(s) ~ 1.6486", "refuted"),
        ("-exp(s) ~ -1.65", "proved"),
        ("s ~ 0.50", "proved"),
        ("s ~ 0.51", "refuted"),
        ("s ~ 0.49", "refuted"),
        ("sigmoid'(zero) ~ 0.26", "refuted"),
        ("exp(-100 * s) ~ 1.93e-22", "proved"),
        ("(pi + 1e90) - 1e90 ~ 3.14159", "proved"),
        ("x ~ 0.3", "proved"),
        ("x[i] ~ 0.25", "refuted"),
        ("x[i] ~ 0.25 if i < 2", "proved"),
    ],
)
def test_less_than_one_unit_away_is_right(claim, verdict):
    assert decided(claim).verdict == verdict


def test_the_value_has_more_digits_and_names_its_entry():
    assert decided("exp(s) ~ 1.6").value == "1.6487"
    assert decided("x[k] ~ 0.25").indices == {"k": 2}


@pytest.mark.parametrize(
    ("claim", "more", "reason"),
    [
        ("free ~ 1.0", "", "`free` has no value"),
        ("n ~ 1.0", "", "`n` has no value"),
        ("f(s) ~ 1.0", "", "`f` has no value"),
        ("s ~ 0.5", "assume free > 0", "`free` has no value"),
        ("s ~ 0.5", "assume s > 1", "`s > 1` does not hold"),
        ("s ~ 0.5 for i in 2..1", "", "no index"),
        ("1 / zero ~ 0.5", "", "division by 0"),
        ("d(relu(zero), zero) ~ 0.5", "", "kink"),
        ("exp(log(s)) ~ 0.6", "", "too close"),
    ],
)
def test_what_cannot_be_decided_says_why(claim, more, reason):
    result = decided(claim, more)
    assert result.verdict == "unknown"
    assert reason in result.reason
