"""What the pictures show, and that nothing in them overlaps."""

import os
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest

import bpproof
from bpproof import library
from bpproof.model.source import InputError
from bpproof.write import unicode
from bpproof.write.outline import Outline, Paragraph
from bpproof.write.pictures.figures import PICTURES, figure
from bpproof.write.terminal import render


def drawn(model, picture, weight=None):
    return figure(bpproof.derive(model), picture, weight)


def entry(name):
    return bpproof.load(library.entry(name))


def labels(picture, tone=None):
    return [unicode.spelled(label.box) for label in picture.drawing.labels if tone in (None, label.tone)]


def caption(picture):
    return " ".join(render(Outline("", (Paragraph(picture.caption),))).split())


def test_the_network_has_each_neuron_and_weight_once():
    picture = drawn(bpproof.mlp([2, 3, 1]), "network")
    assert sum(shape.kind == "circle" for shape in picture.drawing.shapes) == 2 + 3 + 1 + 1
    assert sorted(label for label in labels(picture) if label.startswith("W")) == sorted(
        [f"W¹[{j},{k}]" for j in (1, 2, 3) for k in (1, 2)] + [f"W²[1,{k}]" for k in (1, 2, 3)]
    )


def test_an_input_that_is_drawn_has_all_its_arrows():
    centred = bpproof.loads("input x[2], t\nparam g\nmu = mean(x)\nu = x - mu\nC = sum((g * u - t)^2)")
    picture = drawn(centred, "network")
    assert len(picture.drawing.lines) == 2 + 4 + 2


def test_a_weight_stands_on_the_arrow_between_its_neurons():
    drawing = drawn(entry("worked_example"), "network").drawing
    at = {unicode.spelled(label.box).split()[0]: complex(*label.centre) for label in drawing.labels}
    for weight, start, end in [("w₂", "i₂", "h₁"), ("w₃", "i₁", "h₂"), ("w₆", "h₂", "o₁"), ("w₇", "h₁", "o₂")]:
        along = (at[weight] - at[start]) / (at[end] - at[start])
        assert 0 < along.real < 1 and along.imag == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "weight, words, arrows",
    [(None, "The 6 paths", 12), ("W{3}[2, 1]", "The one path", 2), ("b{2}[1]", "The 2 paths", 4)],
)
def test_paths_are_counted_and_marked(weight, words, arrows):
    picture = drawn(bpproof.mlp(), "paths", weight)
    assert words in caption(picture)
    assert sum(line.tone == "marked" for line in picture.drawing.lines) == arrows


def test_the_graph_has_local_and_accumulated_derivatives():
    picture = drawn(bpproof.mlp(), "graph")
    assert {"∂z²/∂a¹ = W²", "∂a¹[i]/∂z¹[j] = 𝟙[i = j] σ′(z¹[i])"} <= set(labels(picture, "plain"))
    assert {"da¹ = (W²)ᵀ δ²", "∂C/∂W¹ = δ¹ (a⁰)ᵀ"} <= set(labels(picture, "marked"))


def test_the_local_derivative_of_a_softmax_is_the_textbook_one():
    picture = drawn(bpproof.loads("size n\nparam z[n]\np = softmax(z)\nC = sum(p^3)"), "graph")
    (local,) = [label for label in labels(picture) if label.startswith("∂p[i]/∂z[j] = ")]
    assert "δ[i,j] − p[" in local and "softmax" not in local


def test_a_local_derivative_is_marked_where_there_is_another_way_round():
    picture = drawn(bpproof.loads("param x = 3\ny = x^2\nC = x * y"), "graph")
    assert {"∂⁺C/∂x = 9", "∂C/∂y = 3", "∂y/∂x = 6"} <= set(labels(picture, "plain"))
    assert "∂C/∂x = 27" in labels(picture, "marked") and "held fixed" in caption(picture)


def test_large_sizes_are_drawn_small_and_assumptions_are_kept():
    assert "drawn for n₀ = 2, n₁ = 3 and n₂ = 3" in caption(drawn(bpproof.mlp([784, 30, 10]), "network"))
    wide = bpproof.loads("size n\nassume n >= 4\ninput x[n]\nparam w[n]\nC = (w @ x)^2")
    assert "drawn for n = 4" in caption(drawn(wide, "network"))


@pytest.mark.parametrize("name", ["backpropagation", "rnn", "worked_example", "softmax"])
@pytest.mark.parametrize("picture", ["network", "graph"])
def test_shapes_stay_apart_and_inside(name, picture):
    drawing = drawn(entry(name), picture).drawing
    for axis in (0, 1):
        assert all(s.size[axis] / 2 <= s.centre[axis] <= drawing.size[axis] - s.size[axis] / 2 for s in drawing.shapes)
    for a, b in combinations(drawing.shapes, 2):
        assert any(2 * abs(a.centre[n] - b.centre[n]) >= a.size[n] + b.size[n] - 1e-6 for n in (0, 1))


@pytest.mark.parametrize(
    "text, weight, message",
    [
        ("param w[500]\nC = sum(w^2)\ninput x[500]\nD = C + w @ x", None, "more than 60 neurons"),
        ("param w[10000000]\nC = sum(w^2)", None, "small sizes"),
        ("param w\ninput x\nC = w * x", "v", "no weight `v`"),
        ("input x\nC = x^2", None, "no weight to follow"),
    ],
)
def test_what_cannot_be_drawn_gets_a_message(text, weight, message):
    with pytest.raises(InputError, match=message):
        drawn(bpproof.loads(text), "paths", weight)


def test_the_pictures_compile_in_a_handout(run, compile_cleanly):
    assert run("derive", "rnn", "--pictures", "-o", "out.tex").exit_code == 0
    source = Path("out.tex").read_text(encoding="utf-8")
    assert source.count(r"\begin{tikzpicture}") == 3
    compile_cleanly(source)


def test_markdown_has_its_pictures_beside_it(run):
    assert run("derive", "--pictures", "-o", "my notes.md").exit_code == 0
    for picture in PICTURES:
        assert f"![{picture}](my%20notes-{picture}.svg)" in Path("my notes.md").read_text(encoding="utf-8")
        assert ElementTree.parse(f"my notes-{picture}.svg").findall(".//{*}path")


def test_a_handout_says_which_picture_it_leaves_out(run, save):
    ran = run("derive", save("a.bp", "input x\nC = x^2"), "--pictures", "-o", "a.html")
    assert ran.exit_code == 0 and "`paths` is left out" in ran.stderr
    assert Path("a.html").read_text(encoding="utf-8").count("<figure>") == 2


def test_the_pictures_of_the_readme_can_be_made_again(tmp_path, browse, compile_cleanly):
    script = Path(__file__).parents[2] / "docs/pictures/make"
    subprocess.run([script, tmp_path], env=os.environ | {"BPPROOF": f"{sys.executable} -m bpproof"}, check=True)
    for name in ("page.png", "refutation.png", "network.svg"):
        assert 5_000 < (tmp_path / name).stat().st_size < 150_000


def test_draw_writes_one_picture(run):
    for arguments in (["a.svg"], ["b.svg"], ["a.tex", "--fragment"]):
        assert run("draw", "worked_example", "--weight", "w3", "-o", *arguments).exit_code == 0
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()
    assert 'aria-label="w₃"' in Path("a.svg").read_text(encoding="utf-8")
    assert Path("a.tex").read_text().endswith("\\end{tikzpicture}\n")
