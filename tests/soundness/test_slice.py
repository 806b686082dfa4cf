"""A quick slice of the long run, and checks that its judges can fail. docs/evidence.md describes both."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from bpproof.prove.prover import Proof, Prover

from .formulas import parse, show, substitute
from .generator import generated
from .judging import judged, shrunk
from .run import tally
from .sheets import Claim, Sheet, loops_from

SEEDS, SEEDS_FOR_AUTOGRAD = range(20), range(20, 40)


def counts_for(seeds, **options):
    counts = Counter()
    for seed in seeds:
        sheet = generated(seed)
        outcomes = judged(sheet, patient=False, **options)
        faults = [(f"c{number}", each.fault, each.error) for number, each in enumerate(outcomes) if each.fault]
        assert not faults, f"seed {seed}:\n{sheet.text()}"
        counts += tally(outcomes)
    return counts


def test_nothing_is_both_proved_and_refuted():
    counts = counts_for(SEEDS)
    assert counts["true: proved"] > 8 * counts["true: undecided"] > 0
    assert counts["mutated: refuted"] > counts["cases"] / 4


def test_autograd_agrees_with_proofs_and_counterexamples():
    pytest.importorskip("torch")
    counts = counts_for(SEEDS_FOR_AUTOGRAD, autograd=True)
    assert min(counts["autograd, proved: agrees"], counts["autograd, refuted: agrees"]) > counts["cases"] / 5


def sheet_of(*claims):
    loops = loops_from("i in 1..n")
    return Sheet({"n": None, "m": None}, [], [Claim(*map(parse, each.split("=")), loops) for each in claims])


RIGHT, WRONG = "d(sum(k in 1..n, x[k]^2), x[i]) = 2 * x[i]", "d(sum(k in 1..n, x[k]^2), x[i]) + s = x[i] + s"


def test_a_kernel_that_proves_anything_is_found_out(monkeypatch):
    sheet = sheet_of(RIGHT, WRONG)
    assert [each.fault for each in judged(sheet)] == [None, "true but refuted"]
    monkeypatch.setattr(Prover, "attempt", lambda *_: Proof((), (), True))
    assert [each.fault for each in judged(sheet)] == [None, "both"]
    (claim,) = shrunk(sheet, "both").claims
    assert len(show(claim.left) + show(claim.right)) == 2


def test_autograd_tells_wrong_claims_and_wrong_counterexamples():
    pytest.importorskip("torch")
    from . import autograd

    sheet = sheet_of(RIGHT, WRONG)
    assert [set(autograd.agreements(Random(0), sheet, claim)) for claim in sheet.claims] == [{True}, {False}]
    found = judged(sheet)[1].counterexample
    answers = [
        autograd.confirms(Random(0), sheet, sheet.claims[1], each) for each in (found, replace(found, left="77"))
    ]
    assert answers == [True, False]


def test_a_seed_fixes_the_sheet():
    assert generated(7).text() == generated(7).text() != generated(27).text()


def test_substitution_does_not_capture():
    assert show(substitute(parse("sum(k in 1..i, M[i, k])"), {"i": "k"})) == "sum(p in 1..k, M[k, p])"
