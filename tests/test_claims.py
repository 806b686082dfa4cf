"""Every labelled claim under claims/ gets its label. The labels are model-labelled."""

import re
from pathlib import Path

import pytest

import bpproof
from bpproof.prove.prover import Effort, Proof, Prover

FILES = sorted(Path(__file__).with_name("claims").rglob("*.bp"))
LABEL = re.compile(r"# expect: (\w+)(?: at step (\d+))?")


def label_of(model, line):
    verdict, step = LABEL.search(model.source.split("\n")[line - 1]).groups()
    return verdict, int(step) if step else None


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_verdicts(path):
    model = bpproof.load(path)
    for result in bpproof.verify(model).claims:
        verdict, step = label_of(model, result.line)
        assert (result.name, result.verdict) == (result.name, verdict), result.message
        assert step in (None, result.step)
        assert "internal error" not in result.message


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_the_kernel_alone_proves_no_false_claim(path):
    """`verify` stops at a counterexample, so it would never show that a longer search goes wrong."""
    model = bpproof.load(path)
    prover = Prover(model.network)
    for claim in (claim for claim in model.claims if claim.rounded is None):
        is_false = label_of(model, claim.span.line)[0] == "refuted"
        checked, last = model.checked(claim), len(claim.sides) - 1
        links = [checked.link(i, i + 1) for i in range(last)] + [checked.link(0, last)] * (last > 1)
        outcomes = [prover.attempt(link, claim.name, Effort.FULL if is_false else Effort.GLANCE) for link in links]
        assert not (is_false and all(isinstance(outcome, Proof) for outcome in outcomes)), claim.name
