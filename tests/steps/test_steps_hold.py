"""Every derived step, put to the refuter, which shares no code with the kernel or with the search."""

from pathlib import Path

import pytest

from bpproof.read.bp import load
from bpproof.refute.search import counterexample
from bpproof.steps.claims import as_claims
from bpproof.steps.derive import derive
from bpproof.verdicts import verify

LIBRARY = Path(__file__).parents[2] / "derivations"
MODELS = sorted((Path(__file__).parent / "models").glob("*.bp"))
LAYERS = [("backpropagation", None), ("batch_norm", "X"), ("causal_attention", None), ("conv1d", "x w"), ("lstm", "Uf")]
CASES = [(path, None) for path in MODELS] + [(LIBRARY / f"{name}.bp", wrt) for name, wrt in LAYERS]


def new_claims(path, wrt):
    model = load(path)
    model.statements = [statement for statement in model.statements if statement not in model.claims]
    return as_claims(derive(model, wrt=wrt))


@pytest.mark.parametrize(("path", "wrt"), CASES, ids=[path.stem for path, _ in CASES])
def test_no_step_has_a_counterexample(path, wrt):
    model = new_claims(path, wrt)
    assert model.claims
    for claim in model.claims:
        checked = model.checked(claim)
        for side in range(1, len(claim.sides)):
            identity = checked.link(side - 1, side)
            assert not identity.doubts
            assert counterexample(model.network, identity, False) is None, (claim.name, side)


@pytest.mark.parametrize("name", ["softmax_output", "centred_layer_norm", "labels"])
def test_verify_proves_the_claims(name):
    report = verify(new_claims(MODELS[0].with_stem(name), None))
    assert report.claims and report.ok
