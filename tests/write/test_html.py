"""Handouts, reports and notebook displays as HTML."""

import json
import re
from pathlib import Path

import pytest

import bpproof
from bpproof.write import html
from bpproof.write.handout import outline

CHAIN = """
title <script>alert(1)</script> & 反向传播
size n
input x[n]
C = sum(x^3)
claim right: d(C, x) = 3 * x^2
claim <b>wrong</b>: d(C, x[i]) = 3 * x[i]^2 = 3 * x[i]
"""
PROBE = """<script>
const top_ = e => e.getBoundingClientRect().top, all = name => [...document.querySelectorAll(name)];
document.title = JSON.stringify({
  stacked: all("mfrac").filter(f => top_(f.children[0]) < top_(f.children[1])).length,
  fractions: all("mfrac").length,
  errors: all("merror").length,
  pictures: all("svg").filter(e => e.getBBox().width > 100).length,
  loaded: performance.getEntriesByType("resource").length,
  overflowing: all("html, .display").filter(e => e.scrollWidth > e.clientWidth + 1).length,
  dead: all("a").filter(a => !document.getElementById(a.getAttribute("href").slice(1))).length,
});
</script>"""


def seen(browse, page):
    dom, console = browse(page + PROBE)
    assert console == []
    return json.loads(re.search("<title>(.*?)</title>", dom)[1])


def test_chromium_finds_typeset_mathematics_offline(run, browse):
    assert run("derive", "--pictures", "-o", "out.html").exit_code == 0
    page = Path("out.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<link|src=|@import|url\(", page)
    found = seen(browse, page)
    assert found["stacked"] == found["fractions"] > 10 and found["pictures"] == 3
    assert (found["errors"], found["loaded"], found["overflowing"], found["dead"]) == (0, 0, 0, 0)


def test_the_probe_sees_a_faulty_page(browse):
    dom, console = browse(f"<math><merror/></math><a href='#none'>1</a><script>missing()</script>{PROBE}")
    assert console and '"errors":1' in dom and '"dead":1' in dom


def test_the_report_sets_each_verdict_beside_its_link(run, save, browse):
    ran = run("verify", save("a.bp", CHAIN), save("b.bp", "y = <i>"), "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert ran.exit_code == 2 and "1 proved, 1 refuted, 1 file not checked" in page
    assert re.findall(r'class="claim (\w+)"', page) == ["proved", "refuted", "error"]
    assert re.findall(r'class="tag verdict (\w+)"', page) == ["proved", "refuted"]
    assert "Link 2: the left side is" in page and "反向传播" in page
    assert not re.search("<script|<b>wrong|<i>", page)
    assert seen(browse, page)["stacked"] == 1


@pytest.mark.parametrize("output, message", [("a.html", "destroy"), ("a.pdf", r"end its name with \.html")])
def test_the_report_overwrites_no_input(output, message, run, save):
    ran = run("verify", save("a.html", CHAIN), "-o", output)
    assert ran.exit_code == 2 and re.search(message, ran.output)
    assert Path("a.html").read_text(encoding="utf-8") == CHAIN


def test_a_document_is_shown_as_it_was_read(run, save):
    assert run("derive", "-o", "handout.md").exit_code == 0
    assert run("verify", "handout.md", save("empty.md", "$\\oint f = 1$"), "-o", "report.html").exit_code != 1
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count('class="display"') == page.count('class="claim proved"') > 10


def test_titles_and_descriptions_stay_text():
    page = html.render(outline(bpproof.derive(bpproof.loads(CHAIN + "describe x: <img src=x>"))))
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; 反向传播" in page and not re.search("<script|<img", page)


def test_names_in_any_script_are_set(run, save):
    text = "input 输入 = 2, σnew = 0.5, größe_1 = 3, x₁y = 1\n"
    text += "param Δw_αβ = -1\nC = (输入 * Δw_αβ + σnew - größe_1 * x₁y)^2"
    assert run("derive", save("a.bp", text), "--pictures", "-o", "a.html").exit_code == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert "<mtext>输入</mtext>" in page and ">输入</text>" in page and "größe" in page


def test_a_notebook_shows_mathematics_and_no_whole_page():
    model = bpproof.loads(CHAIN)
    for thing, words in [
        (model, "Claim"),
        (bpproof.derive(model), "What is proved"),
        (bpproof.verify(model), "refuted"),
    ]:
        shown = thing._repr_html_()
        assert "<mfrac>" in shown and words in shown and not re.search("<html|<body|<script|body {", shown)


def test_a_half_built_model_shows_what_it_lacks():
    net = bpproof.Model()
    net.define("y", net.name("x") + 1)
    assert "unknown name `x`" in net._repr_html_()
