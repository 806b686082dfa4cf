from dataclasses import replace

import pytest
import sympy as sp

import bpproof
from bpproof import library

ENTRIES = library.entries()
each_entry = pytest.mark.parametrize("name", ENTRIES)


@each_entry
def test_every_claim_is_proved(name):
    report = bpproof.verify(bpproof.load(ENTRIES[name]))
    assert [f"{claim.name}: {claim.message}" for claim in report.claims if claim.verdict != "proved"] == []


@each_entry
def test_a_claim_that_is_slightly_off_is_refuted(name):
    """So no entry is proved merely because its assumptions leave nothing to speak of."""
    model = bpproof.load(ENTRIES[name])
    claim = model.claims[0]
    left, *others = claim.sides
    model.statements = [statement for statement in model.statements if statement not in model.claims]
    model.add(replace(claim, sides=(left + sp.Rational(1, 1000), *others)))
    assert bpproof.verify(model)[claim.name].verdict == "refuted"


@each_entry
def test_an_entry_starts_with_its_title_and_teaches(name):
    model = bpproof.load(ENTRIES[name])
    assert library.title(ENTRIES[name]) == model.title != ""
    assert "# " in model.source


def test_the_library_is_found_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(library.entries()) >= 25
    assert library.entry("softmax") == library.entry("softmax.bp") == ENTRIES["softmax"]


def test_a_near_name_is_suggested():
    with pytest.raises(bpproof.InputError, match="did you mean the library entry `layer_norm`"):
        library.entry("layernorm")


def test_a_name_is_never_a_path():
    with pytest.raises(bpproof.InputError, match="no entry"):
        library.entry("../derivations/softmax")
