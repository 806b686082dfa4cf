"""`latex`, `describe` and `layers`."""

from dataclasses import replace

import pytest

import bpproof
from bpproof.model import nodes
from bpproof.model.source import InputError
from bpproof.write import bp, formats, html, tex
from bpproof.write.handout import outline

LAYERS = """
size L, n
param W{l}[n,n] for l in 1..L
input a{0}[n]
a{l} = tanh(W{l} @ a{l-1}) for l in 1..L
C = sum(a{L}^2)
"""
FORMS = [
    (r"\Theta", r"\boldsymbol{\Theta}", r"\Theta_{j}"),
    (r"$\hat y$", r"\hat{\mathbf{y}}", r"\hat{y}_{j}"),
    (r"\mathcal{L}_{\text{data}}", r"\mathcal{L}_{\mathrm{data}}", r"(\mathcal{L}_{\mathrm{data}})_{j}"),
    (r"b^{(1)}", r"\mathbf{b}^{(1)}", r"b^{(1)}_{j}"),
    (r"\Delta h", r"\boldsymbol{\Delta}\mathbf{h}", r"\Delta h_{j}"),
    (r"h'", r"\mathbf{h}^{\prime}", r"h^{\prime}_{j}"),
]


def named(latex):
    return bpproof.loads(f"size n\nparam v[n]\nC = sum(j, v[j]^2) + v @ v\nlatex v: {latex}")


@pytest.mark.parametrize("given, whole, entry", FORMS)
def test_a_symbol_is_set_as_chosen(given, whole, entry):
    net = named(given)
    j = nodes.index("j")
    assert (bpproof.latex(net["v"], net), bpproof.latex(net["v"][j], net)) == (whole, entry)


def test_chosen_symbols_compile_and_convert(compile_cleanly):
    more = [r"\Delta W_1", r"\vec{x}^*", r"\mathbb{E}", r"\bm\alpha_{i\to k}", r"\overline{\mathrm{net}}", r"\ell x_1"]
    pages = [outline(bpproof.derive(named(given))) for given in [*(form[0] for form in FORMS), *more]]
    assert all("<math" in html.render(page) for page in pages)
    bodies = [tex.render(replace(page, name=f"p{n}", fragment=True)) for n, page in enumerate(pages)]
    start = rf"\documentclass{{article}}\usepackage{{{tex.PACKAGES}}}\begin{{document}}"
    compile_cleanly("\n".join([start, *bodies, r"\end{document}"]), runs=2)


@pytest.mark.parametrize(
    "latex",
    [
        *[
            r"\input{notes}",
            r"\write18{ls}",
            r"\def\x{y}",
            r"^^5cinput",
            r"x%",
            r"x}",
            r"\hat{x",
            r"x_1_2",
            r"<b>",
            r"\\",
            r"$",
        ],
        "x" * 101,
    ],
)
def test_anything_but_a_symbol_is_refused(latex):
    with pytest.raises(InputError, match="the LaTeX for `v`") as raised:
        formats.terminal(bpproof.derive(named(latex)))
    assert raised.value.span.line == 4


@pytest.mark.parametrize(
    "line, message",
    [
        ("latex V: x", "unknown name `V`"),
        ("latex W", "needs a name, a colon"),
        ("layers ^k", "no style of layer labels"),
        ("describe W: one\ndescribe W: two", "a second `describe W`"),
        ("latex W: a", "`W` would look like `a`"),
    ],
)
def test_a_slip_gets_a_message(line, message):
    with pytest.raises(InputError, match=message):
        formats.terminal(bpproof.derive(bpproof.loads(LAYERS + line)))


def test_an_index_gives_way_to_a_chosen_symbol():
    assert "j[j]" not in formats.terminal(bpproof.derive(named("j")))


@pytest.mark.parametrize("style, label", [("^l", "^{2}"), ("^{(l)}", "^{(2)}"), ("^{[l]}", "^{[2]}")])
def test_the_style_of_layer_labels(style, label):
    net = bpproof.loads(f"{LAYERS}layers {style}")
    assert bpproof.latex(net["W"](2), net) == rf"\mathbf{{W}}{label}"


def test_the_words_can_still_be_names():
    net = bpproof.loads("size n\ninput x[n]\nlayers [l] = x[l]\nlatex = 1\ndescribe{1} = 2")
    assert list(net.network.clauses) == ["x", "layers", "latex", "describe"]


def test_looks_from_python_are_shown_and_saved():
    net = bpproof.loads(LAYERS)
    net.latex("W", r"\Theta")
    net.describe("W", "the weights")
    net.layers("(l)")
    page = tex.render(outline(bpproof.derive(bpproof.loads(bp.source(net)))))
    assert r"\boldsymbol{\Theta}^{(l)}" in page and "the weights; parameter" in page
    assert "% bpproof: latex W: \\Theta\n" in page
