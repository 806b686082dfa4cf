"""Right backward passes are proved and their near misses refuted, and no miss is proved even if the search is blind."""

import runpy
from pathlib import Path

import pytest

import bpproof
from bpproof.testing.balls import Ball
from bpproof.testing.examine import Examination

pytest.importorskip("scipy")
CASES = {
    name.removeprefix("case_"): build()
    for path in sorted(Path(__file__).with_name("passes").glob("*.py"))
    for name, build in runpy.run_path(str(path)).items()
    if name.startswith("case_")
}
UNPROVED = {
    "ppo",  # its two branches tie on an open set
    "normalize_eps",  # at a row of zeros the gradient is d / eps, and the backward pass gives NaN
    "layernorm_std_eps",  # likewise at a constant row
}
SLOW_TO_FAIL = {"char_rnn", "lstm_sequence", "conv_col2im_large", "conv_large_shifted", "masked_attention_big"}
SLOW_TO_FAIL |= {"bn_relu_net", "causal_heads", "info_nce", "spatial_batchnorm", "groupnorm", "conv_naive"}
SLOW_TO_FAIL |= {"attention", "layernorm32", "lstm_one", "gru_step"}


def verdict(name, bad):
    forward, backward, inputs = CASES[name]
    return bpproof.gradcheck(forward, backward(bad), inputs, raise_exception=False)


@pytest.mark.parametrize("name", CASES)
def test_right_and_wrong(name):
    right, wrong = verdict(name, False), verdict(name, True)
    assert right.verdict == ("agrees" if name in UNPROVED else "proved"), right
    assert wrong.verdict == "refuted", wrong


@pytest.mark.parametrize("name", sorted(CASES.keys() - SLOW_TO_FAIL))
def test_a_proof_owes_nothing_to_the_search(name, monkeypatch):
    for method in ("wrong_formula", "slightly_wrong", "bad_floats"):
        monkeypatch.setattr(Examination, method, lambda self: None)
    monkeypatch.setattr(Ball, "apart", lambda self, other: self.known & False)
    assert verdict(name, True).verdict == "agrees"
