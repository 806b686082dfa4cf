from click import unstyle

from bpproof.model.source import InputError, Span
from bpproof.report import Counterexample, Link, Result
from bpproof.write.excerpt import excerpt
from bpproof.write.report import error_text, file_text


def shown(source, line, start, end_line, end):
    return [unstyle(row) for row in excerpt(Span("a.bp", line, start, end_line, end), source)]


def test_the_underline_follows_tabs_and_wide_and_combining_characters():
    assert shown("\ty = q", 1, 5, 1, 6)[2:] == ["1 |     y = q", "  |         ^"]
    assert shown("损失 = 权重 + 1", 1, 5, 1, 7)[2:] == ["1 | 损失 = 权重 + 1", "  |        ^^^^"]
    assert shown("x\u0302 = q", 1, 5, 1, 6)[2:] == ["1 | x\u0302 = q", "  |     ^"]


def test_a_span_of_several_lines_leaves_out_comments():
    assert shown("\n" * 8 + "c: a  # first\r\n  # aside\r\n  = b = c", 9, 3, 11, 5) == [
        "  --> a.bp:9:4",
        "   |",
        " 9 | c: a  # first",
        "   |    ^",
        "10 |   # aside",
        "11 |   = b = c",
        "   |   ^^^",
    ]


def test_long_lines_and_long_spans_are_cut_around_the_fault():
    _, _, line, underline = shown("a" * 5000 + "?" + "b" * 5000, 1, 5000, 1, 5001)
    assert len(line) < 100 and line.index("?") == underline.index("^")
    rows = shown("x\n" * 500, 1, 0, 500, 1)
    assert len(rows) < 25 and rows[-2] == "500 | x"


def test_control_characters_do_not_reach_the_terminal():
    text = error_text(InputError("unexpected `\x1b`", Span("a\x07.bp", 1, 0, 1, 1)), "\x1b]0;title\x07")
    assert "\x07" not in text and "\x1b]" not in text and "\\x1b]0;title\\x07" in text


def test_an_error_without_a_place():
    assert unstyle(error_text(InputError("no", help="try this"))) == "error: no\n  = help: try this"


def test_only_conditions_that_every_proof_has_are_shared():
    def proof(name, scope, *conditions):
        return Result("a.bp", 1, name, "proved", None, "proved", scope, conditions)

    results = [
        proof("one", "for all sizes n; all values of x", "eps > 0", "x != 0"),
        proof("second", "for all sizes n, L; all values of x, W; l in 1..L", "eps > 0"),
    ]
    assert unstyle(file_text("a.bp", results)).split("\n") == [
        "a.bp",
        "  for all sizes n, L; all values of x, W",
        "  given eps > 0",
        "  proved   one     given x != 0",
        "  proved   second  for l in 1..L",
    ]


def test_a_refutation_shows_all_of_its_point_and_its_hints():
    point = Counterexample({"n": 2}, {"i": 1}, {"x": "[1, 2]", "y": "3"}, {"f(t)": "t^2"}, "1", "2")
    link = Link(1, "refuted", "1 is not 2", Span("a.bp", 1, 9, 1, 14), counterexample=point, hints=("a sign",))
    text = unstyle(file_text("a.bp", [Result("a.bp", 1, "c", "refuted", 1, "", links=(link,))], "claim c: x = y"))
    assert text.split("\n")[3:] == [
        "refuted: c: 1 is not 2",
        " --> a.bp:1:10",
        "  |",
        "1 | claim c: x = y",
        "  |          ^^^^^",
        "  = sizes: n = 2",
        "  = indices: i = 1",
        "  = functions: f(t) = t^2",
        "  = values: x = [1, 2], y = 3",
        "  = help: a sign",
    ]
