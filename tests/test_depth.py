"""Networks with many layers written out, where a search that suits small models would get lost."""

import os
import subprocess
import sys

import pytest

import bpproof
from bpproof import lemmas
from bpproof.refute.search import counterexample

BP2 = "d(C, z1) = (W2.T @ d(C, z2)) * (1 - a1^2)"


def network(depth, *more):
    lines = ["size n0", "input a0[n0]", f"C = sum(a{depth}^2) / 2"]
    for l in range(1, depth + 1):
        lines += [f"size n{l}", f"param W{l}[n{l}, n{l - 1}]", f"z{l} = W{l} @ a{l - 1}", f"a{l} = tanh(z{l})"]
    return bpproof.loads("\n".join([*lines, *more]))


def backward_pass(depth):
    earlier = [f"g{l} = (W{l + 1}.T @ g{l + 1}) * (1 - a{l}^2)" for l in range(1, depth)]
    return [*earlier, f"g{depth} = a{depth} * (1 - a{depth}^2)"]


def link(model):
    return model.network, model.checked(model.claims[0]).link(0, 1)


def test_the_quick_search_refutes_a_slip_under_200_layers():
    model = network(200, f"claim wrong: {BP2.replace('^2', '')}", f"claim right: {BP2}")
    wrong, right = (counterexample(model.network, model.checked(c).link(0, 1), False) for c in model.claims)
    assert set(wrong.sizes.values()) == {1}
    assert right is None


def test_a_vanishing_gradient_does_not_hide_the_mend():
    (refuted,) = bpproof.verify(network(100, f"claim c: {BP2.replace('^2', '')}"), timeout=None)["c"].links
    assert [edit.new for edit in refuted.edits] == ["a1^2"]


def test_a_long_backward_pass_is_told_from_a_long_forward_pass():
    assert lemmas.has_long_backward_pass(*link(network(12, *backward_pass(12), "claim c: d(C, z1) = g1")))
    assert not lemmas.has_long_backward_pass(*link(network(12, *backward_pass(12), "claim c: d(C, z11) = g11")))
    assert not lemmas.has_long_backward_pass(*link(network(12, f"claim c: {BP2}")))


def test_a_long_backward_pass_is_proved_and_its_slip_refuted():
    claims = ["claim wrong: d(C, z1) = 2 * g1", "claim right: d(C, W1) = outer(g1, a0)"]
    report = bpproof.verify(network(12, *backward_pass(12), *claims), timeout=None, hints=False)
    assert [result.verdict for result in report.claims] == ["refuted", "proved"]


def test_derive_reports_each_equation():
    seen = []
    total = len(bpproof.derive(network(3), progress=lambda *counts: seen.append(counts)).gradients)
    assert seen == [(done, total) for done in range(1, total + 1)]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_derive_shows_progress_on_a_terminal_and_none_in_a_pipe():
    command = [sys.executable, "-m", "bpproof", "derive", "linear"]
    screen, terminal = os.openpty()
    watched = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, check=True)
    seen = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"equation 1 of " in seen and seen.endswith(b"\r\x1b[K")
    piped = subprocess.run(command, capture_output=True, check=True)
    assert (piped.stdout, piped.stderr) == (watched.stdout, b"")
