import os
import pickle
import time

import pytest
import sympy as sp

import bpproof
from bpproof import verdicts
from bpproof.prove.prover import Proof
from bpproof.worker import Stopped, limited


def only(text):
    (result,) = bpproof.verify(bpproof.loads(text)).claims
    return result


def test_the_example_from_python():
    net = bpproof.Model()
    m, n = net.sizes("m n")
    x, y = net.input("x", n), net.input("y", m)
    W, b = net.param("W", m, n), net.param("b", m)
    j, k = sp.symbols("j k", integer=True)
    z = net.define("z", j, sp.Sum(W[j, k] * x[k], (k, 1, n)) + b[j])
    C = net.define("C", sp.Sum((sp.tanh(z[j]) - y[j]) ** 2, (j, 1, m)) / 2)
    net.claim("right", bpproof.d(C, W[j, k]), bpproof.d(C, z[j]) * x[k])
    net.claim("wrong", bpproof.d(C, W[j, k]), bpproof.d(C, z[j]) * y[j])
    report = bpproof.verify(net)
    assert [claim.verdict for claim in report.claims] == ["proved", "refuted"]
    assert not report.ok


def test_a_proof_lists_its_scope_and_conditions():
    result = only("size n\ninput x[n], eps\nassume eps > 0\nclaim c: d(sum(log(x)) / eps, x) = 1 / (eps * x)")
    assert result.scope == "for all sizes n; all values of x, eps"
    assert result.conditions[0] == "eps > 0"
    assert any(condition.startswith("x[") and condition.endswith("> 0") for condition in result.conditions)


def test_a_condition_that_always_holds_is_not_listed():
    assert only("input s\nclaim c: d(sqrt(s^2 + 1), s) = s / sqrt(s^2 + 1)").conditions == ()


def test_true_links_do_not_make_the_ends_equal():
    result = only("input s\nclaim c: abs(s) = sqrt(s)^2 = s")
    assert (result.verdict, result.step) == ("refuted", None)
    assert [link.verdict for link in result.links] == ["proved", "proved", "refuted"]


def test_an_undecided_claim_says_what_was_left_over():
    result = only("size n\ninput x[n]\nclaim c: where(sum(x)^2 <= n * sum(x^2), 1, 0) = 1")
    assert result.verdict == "unknown"
    assert "still differ by" in result.message


def test_contradictory_assumptions_prove_nothing():
    assert only("input s\nassume s > 1, s < 0\nclaim c: s = s").verdict == "unknown"
    assert only("size n\nassume n < 1\nclaim c: n = n").verdict == "unknown"


def test_a_disagreement_is_never_a_verdict(monkeypatch):
    monkeypatch.setattr(verdicts.Prover, "attempt", lambda *_: Proof((), ("s > 0",), always_defined=False))
    result = only("input s\nclaim c: log(s) = s")
    assert result.verdict == "unknown"
    assert "disagree" in result.message


@pytest.mark.parametrize("fault", [lambda: time.sleep(60), os.abort, lambda: 1 / 0], ids=["hangs", "aborts", "raises"])
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the hard limits need fork")
def test_one_bad_claim_costs_only_its_own_verdict(monkeypatch, fault):
    judge = verdicts.Judge.claim

    def faulty(self, checked, *rest):
        if checked.claim.name == "bad":
            __import__("faulthandler").disable()
            fault()
        return judge(self, checked, *rest)

    monkeypatch.delenv("BPPROOF_DEBUG", raising=False)
    monkeypatch.setattr(verdicts.Judge, "claim", faulty)
    model = bpproof.loads("input s\nclaim first: s = s\nclaim bad: s = s\nclaim last: s + s = 2 * s")
    assert [claim.verdict for claim in bpproof.verify(model, timeout=2).claims] == ["proved", "unknown", "proved"]


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="only Linux enforces the limit on memory")
def test_the_worker_limits_memory():
    greedy, modest = limited(lambda size: len(bytearray(size)), [16 << 30, 1000], seconds=30)
    assert isinstance(greedy, Stopped)
    assert modest == 1000


def layers(count):
    lines = ["size N, n", "input A0[N,n], Y[N,n]"]
    for i in range(1, count + 1):
        lines += [f"param W{i}[n,n]", f"Z{i} = A{i - 1} @ W{i}", f"A{i} = sigmoid(Z{i})"]
        lines += [f"G{i - 1} = (G{i} @ W{i}.T) * A{i - 1} * (1 - A{i - 1})"] * (i > 1)
    return [*lines, f"J = sum((A{count} - Y)^2) / 2", f"G{count} = (A{count} - Y) * A{count} * (1 - A{count})"]


def test_a_long_backward_pass_needs_no_stated_lemmas():
    assert only("\n".join([*layers(24), "claim c: d(J, W1) = A0.T @ G1"])).verdict == "proved"
    assert only("\n".join([*layers(24), "claim c: d(J, W1) = A0.T @ G2"])).verdict == "refuted"


def test_members_written_out_one_by_one():
    lines = ["size n", "input x[n]", "param W{l}[n,n] for l in 1..10", "a{0} = x", "C = sum(a{10})"]
    lines += [f"z{{{i}}} = W{{{i}}} @ a{{{i - 1}}}\na{{{i}}} = tanh(z{{{i}}})" for i in range(1, 11)]
    assert only("\n".join([*lines, "claim c: d(C, a{1}) = W{2}.T @ d(C, z{2})"])).verdict == "proved"
    assert only("\n".join([*lines, "claim c: d(C, a{1}) = W{3}.T @ d(C, z{3})"])).verdict == "refuted"


def test_a_pickled_model_keeps_its_conditions():
    model = pickle.loads(pickle.dumps(bpproof.loads("input s\nclaim c: abs(s) = exp(log(s))")))
    assert bpproof.verify(model)["c"].conditions == ("s > 0",)
