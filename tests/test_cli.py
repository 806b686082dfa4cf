import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bpproof
from bpproof import library
from bpproof.cli import files

TRUE = "input x\nclaim square: d(x^2, x) = 2 * x\n"
FALSE = "input x\n\nclaim cube:\n    d(x^3, x)\n    = 3 * x^2\n    = 3 * x\n"
ABOUT_NOTHING = "input x\nassume x > 0, x < 0\nclaim void: x = x\n"
FAULTY = "input x\nclaim c: x = y\n"
LAYER = "size m, n\ninput x[n], y[m]\nparam W[m,n], b[m]\nz = W @ x + b\nC = sum((z - y)^2) / 2\n"
COMMAND = [sys.executable, "-m", "bpproof"]
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")


def claims(result):
    return [(claim["file"], claim["name"], claim["verdict"]) for claim in json.loads(result.stdout)["claims"]]


# verify


@pytest.mark.parametrize(
    ("texts", "status"),
    [
        ([TRUE], 0),
        ([FALSE], 1),
        ([FAULTY], 2),
        ([ABOUT_NOTHING], 3),
        ([TRUE, ABOUT_NOTHING], 3),
        ([ABOUT_NOTHING, FALSE, TRUE], 1),
        ([FALSE, FAULTY], 2),
    ],
)
@pytest.mark.parametrize("options", [(), ("--json",)])
def test_exit_status(run, save, texts, status, options):
    assert run("verify", *(save(f"{i}.bp", text) for i, text in enumerate(texts)), *options).exit_code == status


def test_json(run, save):
    proved, refuted = json.loads(run("verify", save("a.bp", TRUE), save("b.bp", FALSE), "--json").stdout)["claims"]
    assert proved.items() >= {"file": "a.bp", "line": 2, "name": "square", "verdict": "proved", "step": None}.items()
    assert refuted.items() >= {"file": "b.bp", "line": 3, "name": "cube", "verdict": "refuted", "step": 2}.items()
    assert refuted["message"]
    assert "x" in refuted["links"][1]["counterexample"]["values"]


def test_a_faulty_file_does_not_hide_the_others(run, save):
    paths = save("a.bp", TRUE), save("b.bp", FAULTY), "missing.bp", save("c.bp", FALSE)
    result = run("verify", *paths, "--json")
    assert claims(result) == [("a.bp", "square", "proved"), ("c.bp", "cube", "refuted")]
    errors = json.loads(result.stdout)["errors"]
    assert [(error["file"], error["line"]) for error in errors] == [("b.bp", 2), ("missing.bp", 1)]
    assert run("verify", *paths).stdout.endswith("1 proved, 1 refuted, 2 files not checked\n")


def test_a_folder_is_searched_in_order_and_each_file_checked_once(run, save):
    for name in ("notes/b.bp", "notes/a.BP", "notes/deep/c.bp"):
        save(name, TRUE)
    for name in ("notes/.venv/d.bp", "notes/._a.bp", "notes/e.txt"):
        save(name, FALSE)
    found = claims(run("verify", "notes", "./notes/b.bp", "--json"))
    assert [Path(file).as_posix() for file, _, _ in found] == ["notes/a.BP", "notes/b.bp", "notes/deep/c.bp"]


def test_a_folder_with_nothing_to_check_is_an_error(run, save):
    save("notes/a.txt", TRUE)
    result = run("verify", "notes")
    assert result.exit_code == 2
    assert "no file to check" in result.stderr


def test_another_ending_is_read_as_bp_and_says_so(run, save):
    assert run("verify", save("a.txt", TRUE)).exit_code == 0
    assert "`.csv` file is read as `.bp`" in run("verify", save("a.csv", "x,y\n1,2\n")).stderr


def test_a_library_entry_is_named_from_anywhere(run, save):
    assert {file for file, _, _ in claims(run("verify", "chain_rule", "--json"))} == {str(library.entry("chain_rule"))}
    assert claims(run("verify", save("chain_rule", FALSE), "--json")) == [("chain_rule", "cube", "refuted")]


def test_a_missing_file_is_not_replaced_by_the_library_entry_of_its_name(run):
    result = run("verify", "softmax.bp")
    assert result.exit_code == 2
    assert "library entry `softmax`" in result.stderr


def test_a_refutation_underlines_the_link_and_gives_a_point(run, save):
    output = run("verify", save("a.bp", FALSE)).stdout
    assert "refuted: cube, link 2: the left side is" in output
    assert " --> a.bp:5:7\n  |\n5 |     = 3 * x^2\n  |       ^^^^^^^\n6 |     = 3 * x\n  |     ^^^^^^^\n" in output
    assert "= values: x = " in output


def test_what_proofs_share_is_said_once(run):
    output = run("verify", "layer_norm").stdout
    assert output.count("all sizes n") == output.count("eps > 0") == 1


def test_explain_shows_the_rules(run, save):
    rules = bpproof.verify(bpproof.loads(TRUE))["square"].links[0].rules
    assert rules
    assert all(rule in run("verify", save("a.bp", TRUE), "--explain").stdout for rule in rules)
    assert rules[0] not in run("verify", "a.bp").stdout


def test_colour_only_on_a_terminal(run, save, monkeypatch):
    assert "\x1b[" not in run("verify", save("a.bp", FALSE)).output
    assert "\x1b[" in run("verify", "a.bp", color=True).output
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in run("verify", "a.bp", color=True).output


@forks
def test_a_claim_past_its_time_is_unknown_and_the_next_is_judged(run, save, monkeypatch):
    judge = bpproof.verdicts.Judge.claim

    def stuck_on_the_first(self, checked, file):
        return signal.pause() if checked.claim.name == "square" else judge(self, checked, file)

    monkeypatch.setattr(bpproof.verdicts.Judge, "claim", stuck_on_the_first)
    result = run("verify", save("a.bp", TRUE + "claim same: x = x\n"), "--timeout", "2", "--json")
    assert claims(result) == [("a.bp", "square", "unknown"), ("a.bp", "same", "proved")]
    assert result.exit_code == 3


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "soon"])
def test_a_timeout_must_be_a_time(run, save, seconds):
    assert run("verify", save("a.bp", TRUE), "--timeout", seconds).exit_code == 2


def test_a_fault_in_bpproof_is_a_message_and_costs_one_file(run, save, monkeypatch):
    monkeypatch.setitem(files.CHECKERS, ".broken", lambda *_: 1 / 0)
    result = run("verify", save("a.broken", "?"), save("b.bp", TRUE), "--json")
    assert (result.exit_code, claims(result)) == (2, [("b.bp", "square", "proved")])
    assert "internal error: ZeroDivisionError" in result.stderr
    monkeypatch.setenv("BPPROOF_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        run("verify", "a.broken")


# derive, example, list and show


def test_derive_without_a_file_gives_the_four_equations(run):
    result = run("derive")
    assert result.exit_code == 0
    assert all(word in result.stdout for word in ("BP1", "BP2", "BP3", "BP4"))
    assert result.stdout.count("Nielsen") == 1


def test_the_activation_and_the_cost_change_the_derivation(run):
    options = [(), ("--activation", "tanh"), ("--activation", "tanh", "--cost", "quadratic")]
    results = [run("derive", *each) for each in options]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert ["tanh" in result.stdout for result in results] == [False, True, True]
    assert results[1].stdout != results[2].stdout


def test_a_written_derivation_is_proved(run, save):
    assert run("derive", save("layer.bp", LAYER), "-o", "out.bp").exit_code == 0
    assert run("verify", "out.bp").exit_code == 0


def test_of_and_wrt_choose_the_gradients(run, save):
    run("derive", save("layer.bp", LAYER + "R = sum(b^2)\nJ = C + R\n"), "--of", "C", "--wrt", "x,b", "-o", "out.bp")
    written = Path("out.bp").read_text(encoding="utf-8")
    assert "d(C, x" in written and "d(C, b" in written
    assert "d(C, W" not in written and "d(J" not in written


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.bp"], "no such file"),
        (["faulty.bp"], "2 | C = x +"),
        (["layer.bp", "--cost", "quadratic"], "FILE defines its own"),
        (["layer.bp", "--of", "nothing"], "nothing"),
        (["layer.bp", "--wrt", "nothing"], "nothing"),
        (["layer.bp", "-o", "./layer.bp"], "would destroy the model"),
        (["layer.bp", "-o", "out.docx"], ".tex"),
        (["layer.bp", "-o", "no/such/folder/out.tex"], "no/such/folder"),
        (["--activation", "sigmoyd"], "choose from"),
    ],
)
def test_a_wrong_call_of_derive(run, save, arguments, words):
    save("layer.bp", LAYER)
    save("faulty.bp", "param x\nC = x +\n")
    result = run("derive", *arguments)
    assert result.exit_code == 2
    assert words in result.stderr and "internal error" not in result.stderr
    assert Path("layer.bp").read_text() == LAYER


def test_example(run):
    result = run("example")
    assert result.exit_code == 0
    assert "0.298371109" in result.stdout


def test_list_and_show(run):
    rows = dict(line.split(maxsplit=1) for line in run("list").stdout.splitlines())
    assert rows.keys() == library.entries().keys()
    assert run("show", "layer_norm").stdout.startswith(f"title {rows['layer_norm']}\n")
    assert run("show", "nothing_like_it").exit_code == 2


def test_version(run):
    assert run("--version").stdout == f"bpproof {bpproof.__version__}\n"


# As a process


def test_help_and_list_import_nothing_heavy():
    for command in ("--help", "list"):
        ran = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], command], capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
        assert ran.returncode == 0 and "click" in imported
        assert not imported & {"sympy", "numpy", "flint", "lark"}


@forks
def test_a_terminal_sees_progress_that_stays_out_of_the_output():
    screen, terminal = os.openpty()
    ran = subprocess.run([*COMMAND, "verify", "linear", "--json"], stdout=subprocess.PIPE, stderr=terminal)
    seen = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b": proved ..." in seen and seen.endswith(b"\r\x1b[K")
    assert json.loads(ran.stdout)["claims"]


@forks
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*COMMAND, "verify", "chain_rule", "softmax"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


@forks
@pytest.mark.parametrize("more", [[], ["softmax"]], ids=["one file", "several"])
def test_ctrl_c_ends_cleanly(tmp_path, more):
    os.mkfifo(fifo := tmp_path / "waiting.bp")
    process = subprocess.Popen(
        [*COMMAND, "verify", fifo, *more],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    with process, open(fifo, "w"):  # returns once bpproof is reading
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)  # returns once every process has let go of the pipes
    assert (process.returncode, errors.strip()) == (130, b"interrupted")


@pytest.mark.parametrize(
    "locale",
    [{"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "latin-1"}],
    ids=["ASCII", "Latin-1"],
)
def test_a_locale_that_is_not_utf8(save, tmp_path, locale):
    name = save("σ.bp", "title 反向传播\ninput σ\nclaim δ: d(σ^2, σ) = σ\n")
    ran = subprocess.run([*COMMAND, "verify", name], cwd=tmp_path, env=os.environ | locale, capture_output=True)
    assert (ran.returncode, ran.stderr) == (1, b"")
    assert ran.stdout.endswith(b"1 refuted\n")
