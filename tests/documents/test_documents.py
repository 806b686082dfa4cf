import json

import pytest
from click.testing import CliRunner

from bpproof import InputError, check_document, loads
from bpproof.cli import main

LAYER = r"$$z = Wx + b, \quad a = \sigma(z), \quad C = \frac12 \|a - y\|^2$$" + "\n\n"
RIGHT = r"\frac{\partial C}{\partial W} = \frac{\partial C}{\partial z} x^T"
WRONG = r"\frac{\partial C}{\partial W_{ij}} = \frac{\partial C}{\partial z_i} x_i"
INDEX = r"\frac{\partial z_i}{\partial W_{ij}} = x_i"


def verdicts(text, file="notes.md"):
    return [claim.verdict for claim in check_document(file, text, hints=False).claims]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize(
    "spelling",
    [
        "$$F$$", "$F$", "$`F`$", "{math}`F`", r"\(F\)", r"\[F\]", "```math\nF\n```", "```{math}\n:label: a\nF\n```",
        "text\n$$\nF\n$$ {#eq-a}", "> - $$\n>   F\n>   $$", "<details>\n$$F$$\n</details>", "| a |\n|---|\n| $F$ |",
        "\\begin{align}F\\end{align}", "It costs $5, or $10 with $F$.", "```{note}\n$F$\n```",
    ],
)  # fmt: skip
def test_markdown_spellings(spelling):
    assert verdicts(LAYER + spelling.replace("F", RIGHT)) == ["proved"]
    assert verdicts(LAYER + spelling.replace("F", WRONG)) == ["refuted"]


@pytest.mark.parametrize(
    ("file", "hidden"),
    [
        ("a.md", "`$F$`"), ("a.md", "```\n$F$\n```"), ("a.md", "<!-- $F$ -->"), ("a.tex", "% $F$"),
        ("a.tex", r"\iffalse $F$ \fi"), ("a.tex", r"\begin{lstlisting} $HOME $F$ \end{lstlisting}"),
    ],
)  # fmt: skip
def test_code_and_comments_are_not_mathematics(file, hidden):
    assert verdicts(f"{LAYER}{hidden.replace('F', WRONG)}\n\n${RIGHT}$", file) == ["proved"]


@pytest.mark.parametrize("broken", [r"$$\frac{a = b$$", r"$$ a = \oint b $$", "$$ q = 1 +\n\nAnd now some more words."])
def test_a_malformed_formula_costs_only_itself(broken):
    assert verdicts(f"{LAYER}{broken}\n\n$${RIGHT}$$") == ["unread", "proved"]


def test_a_macro_that_never_ends_is_unread():
    assert verdicts(rf"\def\a{{\a\a}} {LAYER} $\a$ ${RIGHT}$", "a.tex") == ["unread", "proved"]


def test_included_files_keep_their_own_lines(tmp_path):
    shorthands = r"\newcommand{\be}{\begin{equation}} \newcommand{\ee}{\end{equation}}"
    (tmp_path / "part.tex").write_text(f"\n\n\\[{WRONG}\\]")
    (tmp_path / "main.tex").write_text(f"{shorthands} {LAYER}\\input{{part}} \\be {RIGHT} \\ee \\input{{gone}}")
    claims = check_document(str(tmp_path / "main.tex")).claims
    assert [claim.verdict for claim in claims] == ["refuted", "proved", "unread"]
    assert (claims[0].file, claims[0].line) == (str(tmp_path / "part.tex"), 3)


def test_a_notebook_gives_cell_and_line():
    cells = [("markdown", LAYER), ("code", f"'${WRONG}$'"), ("markdown", f"So\n${WRONG}$")]
    notebook = json.dumps({"cells": [{"cell_type": kind, "source": [text]} for kind, text in cells]})
    assert [(c.cell, c.line, c.verdict) for c in check_document("a.ipynb", notebook).claims] == [(3, 2, "refuted")]
    with pytest.raises(InputError, match="not a Jupyter notebook"):
        check_document("a.ipynb", "{")


def test_a_guess_never_refutes_and_the_line_to_paste_settles_it():
    text = LAYER + r"$$\frac{\partial a_i}{\partial z_i} = a_i (1 - a_i)$$"
    (claim,) = check_document("a.md", text).claims
    assert claim.verdict == "unread"
    assert verdicts(claim.links[0].hints[0].removeprefix("add ") + "\n\n" + text) == ["proved"]
    assert verdicts("The activation is the sigmoid. " + text) == ["proved"]
    assert verdicts("Take any activation. " + text) == ["refuted"]


def test_a_missing_definition_neither_proves_nor_refutes():
    text = r"$u = Wx$, $C = \|v - y\|^2$, $\frac{\partial C}{\partial W} = 2 (v - y) x^T$"
    assert verdicts(text) == ["unread"]
    assert verdicts(text + "\n\n<!-- bpproof: v = u -->") == ["proved"]
    assert verdicts(text + "\n\n<!-- bpproof: v = tanh(u) -->") == ["refuted"]


def test_a_dropped_transpose_is_not_supplied():
    assert verdicts(f"{LAYER}${RIGHT}$, ${RIGHT.removesuffix('^T')}$") == ["proved", "refuted"]


def test_marks():
    assert verdicts(f"{LAYER}<!-- bpproof: skip -->\n$${WRONG}$$\n\n${RIGHT}$") == ["proved"]
    assert verdicts(f"{LAYER}${WRONG}$ <!-- bpproof: wrong -->") == ["proved"]
    assert verdicts(f"{LAYER}${RIGHT}$ <!-- bpproof: wrong -->") == ["refuted"]


def test_a_faulty_note_has_its_line():
    with pytest.raises(InputError) as error:
        check_document("a.md", f"{LAYER}<!-- bpproof: assume + -->\n${RIGHT}$")
    assert error.value.span.line == 3


def test_the_mend_is_in_the_authors_notation():
    (claim,) = check_document("a.md", f"{LAYER}${INDEX}$").claims
    assert [(edit.old, edit.new) for edit in claim.links[0].edits] == [("x_i", "x_j")]


def test_the_model_that_is_shown_loads():
    assert set(loads(check_document("a.md", f"{LAYER}${RIGHT}$").model).network.clauses) == {*"WxbyzaC"}


def test_the_command(tmp_path):
    notes, model = tmp_path / "notes.md", tmp_path / "model.bp"
    notes.write_text(f"${RIGHT}$\n${WRONG}$")
    model.write_text("size m, n\ninput x[n], y[m]\nparam W[m,n]\nz = W @ x\nC = sum((tanh(z) - y)^2)\n")
    assert run("verify", notes).exit_code == 3
    assert run("verify", notes, "--allow-unread").exit_code == 0
    result = run("verify", notes, "--model", model, "--github", "--show-model")
    assert result.exit_code == 1
    assert f"::error file={notes},line=2," in result.output
    assert "z = W @ x" in result.output
    assert "1 proved, 1 refuted" in result.output
    notes.write_text(LAYER)
    assert run("verify", notes).exit_code == 2
    assert [each["line"] for each in json.loads(run("verify", notes, "--json").stdout)["definitions"]] == [1, 1, 1]


@pytest.mark.parametrize("ending", [".md", ".tex"])
@pytest.mark.parametrize("entry", [[], ["linear"], ["layer_norm"], ["rnn"], ["attention"]], ids=str)
def test_what_derive_writes_reads_back_as_proved(tmp_path, entry, ending):
    handout = tmp_path / f"handout{ending}"
    assert run("derive", *entry, "-o", handout).exit_code == 0
    assert {claim.verdict for claim in check_document(str(handout)).claims} == {"proved"}


def test_an_undefined_loss_may_be_written_with_arguments():
    claim = r"$z = Wx$, $\frac{\partial E(z, y)}{\partial W} = \frac{\partial E(z, y)}{\partial z} x^T$"
    assert verdicts(claim) == ["proved"]
    assert verdicts(claim.replace("x^T", "z^T")) == ["refuted"]


def test_a_vector_of_ones_is_not_the_number_one():
    assert verdicts(r"$s = 1^T x$, $\frac{\partial s}{\partial x_i} = 2$") == ["unread", "unread"]
