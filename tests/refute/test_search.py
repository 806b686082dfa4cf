from fractions import Fraction
from functools import cache
from pathlib import Path

import pytest

from bpproof.read.bp import load, loads
from bpproof.refute.search import NoWitness, Witness, counterexample, misfit, rounding, witness
from bpproof.report import Counterexample

model_in = cache(load)
FILES = sorted((Path(__file__).parent / "claims").glob("*.bp"))
CLAIMS = [(path, claim) for path in FILES for claim in model_in(path).claims]


def those(wanted):
    chosen = [(path, claim) for path, claim in CLAIMS if wanted(claim.name)]
    return pytest.mark.parametrize(("path", "claim"), chosen, ids=[f"{p.stem}-{c.name}" for p, c in chosen])


def link(model, claim=None):
    return model.network, model.checked(claim or model.claims[0]).link(0, 1)


def refutation(network, identity):
    return misfit(network, identity) if identity.doubts else counterexample(network, identity, thorough=True)


@those(lambda name: name.startswith("no_"))
def test_a_false_claim_is_refuted(path, claim):
    found = refutation(*link(model_in(path), claim))
    assert found.misfit or found.left != found.right


@those(lambda name: not name.startswith(("no_", "none_")))
def test_a_true_claim_has_a_witness_and_no_counterexample(path, claim, monkeypatch):
    monkeypatch.setattr("bpproof.refute.search.THOROUGH_STEPS", 30_000)
    network, identity = link(model_in(path), claim)
    assert not identity.doubts
    assert counterexample(network, identity, thorough=True) is None
    assert isinstance(witness(network, identity, always_defined=False), Witness)


@those(lambda name: name.startswith("none_"))
def test_a_claim_about_nothing_has_neither(path, claim):
    network, identity = link(model_in(path), claim)
    assert counterexample(network, identity, thorough=False) is None
    assert isinstance(witness(network, identity, always_defined=False), NoWitness)


def test_a_counterexample_is_small_and_names_only_what_is_read():
    model = loads("size n, m\nfunction f\ninput x[n], y[m]\nassume sum(y) = 1\nclaim c: d(f(x[k]), x[k]) = f(x[k])")
    found = counterexample(*link(model), thorough=False)
    assert found == Counterexample({"n": 1}, {"k": 1}, {"x": "[1]"}, {"f(t)": "t^2"}, "2", "1")
    assert counterexample(*link(model), thorough=False) == found


def test_a_counterexample_shows_what_an_assumption_ties_to_it():
    model = loads("input a, b, c, other\nassume a = b + c\nassume other > 0\nclaim c: a = b")
    values = {name: Fraction(text) for name, text in counterexample(*link(model), thorough=False).values.items()}
    assert values.keys() == {"a", "b", "c"}
    assert values["a"] == values["b"] + values["c"] != values["b"]


def test_the_axes_of_whole_tensors_get_distinct_names():
    found = counterexample(*link(loads("size n\ninput A[n,n]\nclaim c: A = A.T")), thorough=False)
    assert list(found.indices) == ["i", "j"]
    assert sorted(found.indices.values()) == [1, 2]


def test_a_misfit_gives_the_numbers_and_the_place():
    found = misfit(*link(loads("size m, n\ninput W[m,n], x[m]\nclaim c: W @ x = x")))
    assert sorted(found.sizes.values()) == [2, 3]
    assert f"n = {found.sizes['n']} and m = {found.sizes['m']}" in found.misfit
    assert found.span.line == 3


def test_a_misfit_must_meet_the_assumptions_on_values():
    text = "size m, n\ninput x[n], y[m]\nassume sum(0 * x + 1) {} sum(0 * y + 1)\nclaim c: x[m] = x[m]"
    assert misfit(*link(loads(text.format(">=")))) is None
    assert misfit(*link(loads(text.format("<=")))).misfit


def test_a_witness_of_a_total_claim_reads_no_value():
    model = loads("size L\ninput W{l}[10000, 10000] for l in 1..L\nclaim c: sum(W{l}) = sum(W{l}) for l in 3..L")
    found = witness(*link(model), always_defined=True)
    assert 3 <= found.indices["l"] <= found.sizes["L"]


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("x[1] = 7 for i in n+1..n", "range was empty"),
        ("(s - s) / (s - s) = 1", "division by 0"),
        ("s = 1 if s^2 < 0", "`s^2 < 0`"),
        ("d(abs(s), s) = 0 if s = 0", "kink"),
    ],
)
def test_the_lack_of_a_witness_is_explained(claim, reason):
    model = loads(f"size n\ninput s, x[n]\nclaim c: {claim}")
    assert reason in witness(*link(model), always_defined=False).reason


def test_a_witness_at_which_the_sides_differ_is_a_counterexample():
    assert witness(*link(loads("input s\nclaim c: 1 / s = s")), always_defined=False).values == {"s": "2"}


def test_large_fixed_sizes_are_sampled_or_given_up():
    local = loads("input x[1000000]\nclaim c: d(x[i]^2, x[i]) = x[i]")
    assert list(counterexample(*link(local), thorough=False).values.values()) == ["1"]
    huge = "input x[100000000]\nclaim c: sum(k, {}) = 0"
    assert counterexample(*link(loads(huge.format("x[k]"))), thorough=False).left != "0"
    assert counterexample(*link(loads(huge.format("k * x[k]"))), thorough=True) is None


@pytest.mark.parametrize(
    ("assumption", "claim", "verdict"),
    [
        ("e > 0", "v ~ 0.05", "proved"),
        ("sum(x) = v and n > 3", "v ~ 0.07", "refuted"),
        ("e^2 < -v", "v ~ 0.05", "unknown"),
        ("v > 1", "v ~ 0.05", "unknown"),
        ("e > 0", "v + 0 * e ~ 0.05", "unknown"),
    ],
)
def test_a_rounded_claim_needs_no_value_for_what_only_an_assumption_reads(assumption, claim, verdict):
    model = loads(f"size n\ninput e, x[n], v = 0.05\nassume {assumption}\nclaim c: {claim}")
    (claim,) = model.claims
    assert rounding(model.network, model.checked(claim).link(0, 0), claim.rounded).verdict == verdict
