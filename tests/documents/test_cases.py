"""Small documents whose lines say what verdict they expect. The labels are model-labelled."""

import re
from pathlib import Path

import pytest

from bpproof import check_document

CASES = sorted((Path(__file__).parent / "cases").iterdir())
LABEL = re.compile(r"\s*(?:%|<!--) expect: (\w+)(?: -->)?$")


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_each_line_gets_its_verdict(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    expected = {number: label[1] for number, line in enumerate(lines, 1) if (label := LABEL.search(line))}
    document = check_document(path.name, "\n".join(LABEL.sub("", line) for line in lines), hints=False)
    found = {}
    for claim in sorted(document.claims, key=lambda claim: claim.verdict != "proved"):
        found[claim.line] = claim.verdict
    assert found == expected
