"""Derivations as documents. The LaTeX is really compiled."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

import bpproof
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.write import characters, formats, formulas, html, sheet, tex
from bpproof.write.handout import outline
from bpproof.write.latex import Printer
from bpproof.write.layout import Notation
from bpproof.write.outline import Outline, Paragraph, Result, Steps

ROOT = Path(__file__).parents[2]
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex") and "CI" not in os.environ, reason="pdflatex is absent")

RECURRENT = """
size T, n
input x{t}[n] for t in 1..T
param W[n,n], h{0}[n]
z{t} = W @ h{t-1} + x{t} for t in 1..T
h{t} = tanh(z{t}) for t in 1..T
C = sum(t in 1..T, sum(h{t}^2)) / 2
"""


@cache
def general():
    return bpproof.derive(bpproof.mlp())


@cache
def derived(text):
    return bpproof.derive(bpproof.loads(text))


def titled(title):
    return replace(general(), model=Model(title, general().model.statements))


def written(derivation, folder, ending, **options):
    formats.write(derivation, path := folder / f"out{ending}", **options)
    return path.read_text(encoding="utf-8")


def library_chains():
    for path in sorted((ROOT / "derivations").glob("*.bp")):
        model = bpproof.load(path)
        notation = Notation(model)
        for claim in model.claims:
            yield list(map(formulas.setter(notation, claim.sides, claim.loops), claim.sides))


def test_the_terminal_shows_the_four_equations():
    text = formats.terminal(general(), numbering="BP", note="A note.")
    for equation in ["δˡ = ((Wˡ⁺¹)ᵀ δˡ⁺¹) ⊙ σ′(zˡ)", "∂C/∂Wˡ = δˡ (aˡ⁻¹)ᵀ", "∂C/∂bˡ = δˡ", "Wˡ ← Wˡ − η ∂C/∂Wˡ"]:
        assert equation in text
    assert re.findall(r"│ +\((\w+)\)", text) == ["BP1", "BP2", "BP3", "BP4"]
    assert " ".join(text.split()).count("A note.") == 1
    assert max(map(len, text.splitlines())) <= 100


def test_every_citation_is_of_an_earlier_equation():
    for derivation in (general(), derived(RECURRENT)):
        text = formats.terminal(derivation).partition("\nDefinitions\n")[2]
        steps = text.partition("\nThe training algorithm\n")[0]
        numbers = re.findall(r"\S   +\((\d+)\)$", re.sub(r"\n {20,}", " ", steps), re.MULTILINE)
        assert numbers == [str(n) for n in range(1, len(numbers) + 1)]
        cited = list(re.finditer(r"(?:by|in|and|,) \((\d+)\)", steps))
        assert cited
        assert all(f"   ({match[1]})\n" in steps[: match.start()] for match in cited)


def test_the_algorithm_runs_forwards_then_backwards_then_updates():
    algorithm = formats.terminal(general(), numbering="BP").partition("\nThe training algorithm\n")[2]
    order = ["a⁰[j] =", "l = 1, …, L in turn", "zˡ[j] =", "aˡ[j] =", "C =", "(BP1)", "l = L − 1, …, 1 in turn"]
    places = [algorithm.index(part) for part in [*order, "(BP2)", "(BP3)", "(BP4)", "Wˡ ←", "bˡ ←"]]
    assert places == sorted(places)


def test_gradients_that_feed_each_other_share_one_loop():
    two_states = """
        size T
        param w, h{0}, c{0}
        c{t} = c{t-1} * sin(h{t-1}) + w for t in 1..T
        h{t} = tanh(c{t}) * h{t-1} for t in 1..T
        C = sum(t in 1..T, h{t}^2)
        dh{t} = d(C, h{t}) for t in 1..T
        dc{t} = d(C, c{t}) for t in 1..T
    """
    backward = formats.terminal(derived(two_states)).partition("2. Backward pass")[2]
    (loop,) = [part for part in backward.split("Then") if re.search("in turn|from the last", part)]
    assert 0 < loop.index("dhᵗ =") < loop.index("dcᵗ =")


def test_definitions_in_any_order_are_computed_in_a_working_one():
    text = (
        "size L\nparam t[L]\nC = u[1]\nu[t] = a{0} * t2[t]\nt2 = t^2\na{l} = sin(a{l+1}) for l in 0..L-1\na{L} = t[1]"
    )
    forward = formats.terminal(derived(text)).partition("1. Forward pass")[2]
    places = [forward.index(part) for part in ["aᴸ =", "l = L − 1, …, 0 in turn", "aˡ =", "u[i] =", "C ="]]
    assert places == sorted(places) and forward.index("t₂ =") < places[3]


def test_a_step_cites_only_the_definition_that_it_uses():
    steps = formats.terminal(general()).partition("\nDerivation\n")[2].partition("\nThe training")[0]
    assert "(3)" in steps and "(1)" not in steps


def test_the_conditions_of_the_proofs_are_typeset():
    derivation = general()
    gradient = replace(derivation.gradients[0], conditions=("sum(k, x[k]^2) > 0", "no tie is broken"))
    text = " ".join(formats.terminal(replace(derivation, gradients=(gradient,))).split())
    assert "conditions: Σₖ x[k]² > 0 and no tie is broken." in text


def test_the_backward_pass_starts_from_the_gradient_of_an_arbitrary_loss():
    padded = "size n\nfunctional loss\nparam w[n]\ny[i] = where(i > 1, w[i]^2, 0)\ndy = d(C, y)\nC = loss(y)"
    backward = formats.terminal(derived(padded)).partition("2. Backward pass")[2]
    assert 0 < backward.index("dy = ∂C/∂y") < backward.index("∂C/∂w")
    assert "kinks" not in backward


def test_a_mark_is_explained_only_where_it_is_used():
    assert "∂⁺" in formats.terminal(derived(RECURRENT)).partition("\nDefinitions\n")[0]
    assert "∂⁺" not in formats.terminal(general())


def test_the_learning_rate_takes_no_name_of_the_model():
    assert "w ← w − α ∂C/∂w" in formats.terminal(derived("input eta\nparam w\nC = eta * w^2"))


def test_a_model_with_no_parameters_is_not_trained():
    text = formats.terminal(derived("input a, b\nC = a * b"))
    assert "∂C/∂a = b" in text and "←" not in text and "training" not in text


def test_the_scope_names_assumptions_values_and_kinks():
    def scope(derivation):
        return " ".join(formats.terminal(derivation).partition("What is proved")[2].split())

    special = scope(derived("input x = 2\nparam w\nassume w > 0\nC = relu(x * w - 1)"))
    for words in ["the given values of x", "given (2)", "kinks"]:
        assert words in special
    assert not re.search("given|kinks", scope(general()))
    assert "all sizes L and nₗ, for every smooth σ and cost" in scope(general())


@pytest.mark.parametrize("activation, cost", [(None, None), ("sigmoid", "cross-entropy"), ("relu", "quadratic")])
def test_the_fully_connected_network_compiles(activation, cost, tmp_path, compile_cleanly):
    source = written(bpproof.derive(bpproof.mlp(activation=activation, cost=cost)), tmp_path, ".tex", numbering="BP")
    compile_cleanly(source)
    assert source.count(r"\boxed") >= 4 and not re.search(r"\b1 \\cdot|- -|\\fit\{\d", source)


def test_long_lines_and_long_names_stay_inside_the_margin(tmp_path, compile_cleanly):
    long, terms = "a_very" + "_long" * 20 + "_name", " + ".join(f"{n} * w^{n}" for n in range(2, 14))
    text = f"title {'Unbroken' * 20}\nparam w, {long}\nC = {long} * ({terms}) / (1 + {terms}) + sqrt({terms})"
    compile_cleanly(written(derived(text), tmp_path, ".tex"))


def test_every_claim_of_the_library_stays_inside_the_margin(tmp_path, compile_cleanly):
    """A reason is set in a box of no width, so it is the estimates that keep a formula from running into it."""
    chains = list(library_chains())
    blocks = tuple(Steps(left, tuple((side, ("a reason",)) for side in rest)) for left, *rest in chains if rest)
    estimates = sorted({Printer().spelled(side)[:2] for chain in chains for side in chain})
    measures = [rf"\sbox0{{$\displaystyle {text}$}}\typeout{{width=\the\wd0}}" for text, _ in estimates]
    source = tex.render(Outline("Claims", blocks)).replace(r"\end{document}", "\n".join([*measures, r"\end{document}"]))
    points = re.findall(r"^width=([\d.]+)pt", compile_cleanly(source), re.MULTILINE)
    assert len(points) > 100
    assert [text for (text, ems), real in zip(estimates, points, strict=True) if float(real) / 10.95 > ems + 0.5] == []


def test_every_handout_of_the_library_compiles_and_converts(compile_cleanly):
    """They are bound into one document, which is quicker than a run of TeX for each."""
    blocks = []
    for path in sorted((ROOT / "derivations").glob("*.bp")):
        assert "<math" in (model := bpproof.load(path))._repr_html_()
        try:
            blocks += outline(bpproof.derive(model)).blocks
        except InputError as error:
            assert "no scalar" in error.cause, path
            blocks += sheet.identities(model, bpproof.verify(model)).blocks
    assert sum(isinstance(block, Steps) for block in blocks) > 50
    library = Outline("The library", tuple(blocks))
    compile_cleanly(re.sub(r"\\label\{.*?\}", "", tex.render(library)))
    assert html.render(library).count("<math") > 1000


@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_fragments_share_a_document_and_its_numbers(size, tmp_path, compile_cleanly):
    formats.write(general(), tmp_path / "mlp.tex", "BP", fragment=True)
    formats.write(derived(RECURRENT), tmp_path / "rnn.tex", fragment=True)
    compile_cleanly(
        rf"""\documentclass[{size}]{{article}}\usepackage{{{tex.PACKAGES}}}\newcommand{{\fit}}{{mine}}
        \begin{{document}}\begin{{equation}}x\end{{equation}}\input{{mlp}}\input{{rnn}}
        \typeout{{kept \fit, \the\jot}}\end{{document}}""",
        runs=2,
    )
    numbers = dict(re.findall(r"\\newlabel\{(.*?)\}\{\{+(\w+)", (tmp_path / "page.aux").read_text()))
    assert [numbers[label] for label in ("mlp:a-0", "mlp:z", "mlp:grad-W", "rnn:z")] == ["2", "3", "BP3", "7"]
    assert "kept mine, 3.0pt" in (tmp_path / "page.log").read_text()


def test_with_no_scalar_only_proved_claims_are_handed_out(run, save):
    true = run("derive", save("a.bp", "input x\nclaim square: d(x^2, x) = 2 * x = x + x"))
    assert true.exit_code == 0 and "= 2 x = x + x   (1)" in true.output
    false = run("derive", save("b.bp", "input x\nclaim square: d(x^2, x) = x"))
    assert false.exit_code == 2 and "no scalar" in false.output


def test_labels_outlast_a_change_of_the_model(tmp_path):
    before, after = (
        set(re.findall(r"\\label\{(.*?)\}", written(derived(text), tmp_path, ".tex")))
        for text in (RECURRENT, "\nu = 2 * W" + RECURRENT.replace("W @", "u @"))
    )
    assert {"eq:z", "eq:h", "eq:C", "eq:grad-W"} <= before & after


def test_detail_changes_the_steps_and_not_the_results():
    pages = [outline(general(), detail=detail).blocks for detail in ("results", "brief", "full")]
    assert [max((len(b.steps) for b in page if isinstance(b, Steps)), default=0) for page in pages] == [0, 2, 4]
    results, *others = ([block for block in page if isinstance(block, Result)] for page in pages)
    assert len(results) == 4 and others == [results, results]


def test_the_algorithm_is_called_proved_only_if_it_is(monkeypatch):
    assert "by induction" in formats.terminal(general())
    assert "induction" not in formats.terminal(derived("input a, b\nC = a * b"))
    failed = replace(general().algorithm(), proved=False)
    monkeypatch.setattr(type(general()), "algorithm", lambda _: failed)
    assert "not itself a proved statement" in " ".join(formats.terminal(general()).split())


def test_a_title_stays_text(tmp_path, compile_cleanly):
    title = r"\input{missing} 100% of $x_1^2$ & #3 ~ <b>|</b> -- ∂C/∂σ für Łukasz"
    compile_cleanly(written(titled(title), tmp_path, ".tex"))
    if shutil.which("pdftotext"):
        page = subprocess.run(["pdftotext", "page.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
        assert r"\input{missing} 100% of $x_1^2$ & #3 ~ <b>|</b> --" in " ".join(page.split())


def test_every_character_that_is_accepted_can_be_set(tmp_path, compile_cleanly):
    accepted = [c for c in map(chr, range(0x2400)) if not characters.unsettable(characters.escaped(c))]
    assert set("éßŁσ∇") <= set(accepted)
    compile_cleanly(tex.render(Outline("All", (Paragraph((" ".join(accepted),)),))))


def test_a_chinese_title_gets_a_clear_message_and_a_format_that_works(tmp_path):
    with pytest.raises(InputError, match=r"no font for 反 \(U\+53CD\).* in the title.*\.md"):
        formats.write(titled("反向传播"), tmp_path / "out.tex")
    assert written(titled("反向传播"), tmp_path, ".md").startswith("# 反向传播\n")


def test_markdown_keeps_to_what_github_renders(tmp_path):
    text = written(
        derived("title *a* <img src=x> [b](c) $d$\nparam w\nC = where(w < 0, sigmoid(w), w)"), tmp_path, ".md"
    )
    assert text.startswith(r"# \*a\* \<img src=x\> \[b\](c) \$d\$")
    fences = re.findall(r"\n\n```math\n(.*?)\n```\n", text, re.DOTALL)
    assert 2 * len(fences) == text.count("```") > 0
    for mathematics in fences + re.findall(r"\$`(.*?)`\$", text):
        assert not re.search(r"\\(operatorname|tag|label|fit|reason)\b|[<>]", mathematics)


def test_the_terminal_is_sent_no_control_characters():
    assert "\x1b" not in formats.terminal(titled("\x1b[2J"))


@pytest.mark.parametrize("derivation", [general, lambda: derived(RECURRENT)], ids=["general", "recurrent"])
def test_the_claims_of_a_derivation_are_proved_again(derivation, tmp_path):
    report = bpproof.verify(bpproof.loads(written(derivation(), tmp_path, ".bp")))
    assert report.ok and len(report.claims) >= len(derivation().gradients)


@needs_tex
def test_the_same_input_gives_the_same_bytes(tmp_path):
    script = (
        "import sys, bpproof; from bpproof.write import formats; d = bpproof.derive(bpproof.mlp(cost='quadratic'))\n"
        "for ending in formats.FORMATS: formats.write(d, sys.argv[1] + ending)"
    )
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / seed], env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
    for ending in formats.FORMATS:
        assert (tmp_path / f"1{ending}").read_bytes() == (tmp_path / f"2{ending}").read_bytes()
    assert (tmp_path / "1.pdf").read_bytes().startswith(b"%PDF")


def test_without_tex_the_message_says_what_to_install_and_the_old_file_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (old := tmp_path / "out.pdf").write_text("earlier")
    with pytest.raises(InputError, match="texlive-latex-recommended"):
        formats.write(general(), old)
    assert old.read_text() == "earlier" and list(tmp_path.iterdir()) == [old]


def test_the_model_is_never_overwritten(tmp_path):
    (source := tmp_path / "model.bp").write_text(RECURRENT)
    (link := tmp_path / "link.tex").symlink_to(source)
    derivation = bpproof.derive(bpproof.load(source))
    for target in (source, link):
        with pytest.raises(InputError, match="destroy the model"):
            formats.write(derivation, target)
    assert source.read_text() == RECURRENT


@pytest.mark.parametrize("name, message", [("out.docx", r"\.tex, \.pdf"), ("missing/out.tex", "cannot write")])
def test_a_bad_path_gets_a_message(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        formats.write(general(), tmp_path / name)
    assert not list(tmp_path.iterdir())
