import subprocess
import sys
from pathlib import Path

import pytest

from bpproof import verdicts

CLAIMS = """input x
claim square: d(x^2, x) = 2*x
claim cube: d(x^3, x) = 2*x^2
claim exponential: d(exp(x), x) = exp(x)
"""


class Reports:
    """The text of each test's or collector's failure, by node. It is empty for a pass."""

    def __init__(self):
        self.text = {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.text[report.nodeid] = str(report.longrepr or "")

    def pytest_collectreport(self, report):
        if report.failed:
            self.text[report.nodeid] = str(report.longrepr or "")


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("powers.bp").write_text(CLAIMS)

    def run(*arguments):
        reports = Reports()
        return pytest.main(["--strict-markers", *arguments], [reports]), reports.text

    return run


def test_files_are_collected_only_on_request(suite):
    assert suite() == (pytest.ExitCode.NO_TESTS_COLLECTED, {})
    assert (
        [*suite("--bp")[1]]
        == [*suite("powers.bp")[1]]
        == [f"powers.bp::{n}" for n in ("square", "cube", "exponential")]
    )
    assert suite("powers.bp::square") == (pytest.ExitCode.OK, {"powers.bp::square": ""})
    assert suite("--bp", "-m", "not bp")[1] == {}


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["one process", "xdist"])
def test_a_refutation_is_shown_as_on_the_command_line(suite, options):
    status, text = suite("--bp", *options)
    failure = text.pop("powers.bp::cube")
    assert status == pytest.ExitCode.TESTS_FAILED
    assert text == {"powers.bp::square": "", "powers.bp::exponential": ""}
    assert "refuted: cube: the left side is" in failure and "powers.bp:3:" in failure and "values: x =" in failure
    assert "\x1b" not in failure and ".py" not in failure


def test_a_selected_claim_keeps_the_earlier_ones_as_lemmas(suite, monkeypatch):
    judged, verify = [], verdicts.verify
    monkeypatch.setattr(verdicts, "verify", lambda model, *rest: judged.append(model) or verify(model, *rest))
    assert [*suite("--bp", "-k", "cube")[1]] == ["powers.bp::cube"]
    suite("powers.bp::exponential", "powers.bp::square")
    assert [[claim.name for claim in model.claims] for model in judged] == [
        ["square", "cube"],
        ["square", "cube", "exponential"],
    ]


def test_an_unknown_claim_fails(suite):
    status, text = suite("powers.bp::square", "--bp-timeout", "1e-9")
    assert status == pytest.ExitCode.TESTS_FAILED
    assert text["powers.bp::square"].startswith("unknown: square: the time limit")
    assert suite("--bp-timeout", "nan")[0] == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"input x\nclaim c: x = y\n", "`y`"),
        (b"input x\nclaim c: x = (x\n", "faulty.bp:2"),
        (b"input x\nclaim c: x = x\nclaim c: x = x\n", "a second claim"),
        (b"input x\n", "nothing to check"),
        (b"", "empty"),
        (b"input \xe9\n", "UTF-8"),
    ],
)
def test_a_faulty_file_is_a_collection_error(suite, content, cause):
    Path("faulty.bp").write_bytes(content)
    status, text = suite("--bp")
    assert status == pytest.ExitCode.INTERRUPTED
    assert text["faulty.bp"].startswith("error: ") and cause in text["faulty.bp"] and ".py" not in text["faulty.bp"]


def test_other_projects_load_nothing_heavy(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test():\n"
        "    assert {name for name in sys.modules if 'bpproof.' in name} == {'bpproof.plugin'}\n"
        "    assert not {'sympy', 'numpy', 'click'} & {*sys.modules}\n"
    )
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
