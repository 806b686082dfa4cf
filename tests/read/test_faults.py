"""Bad input gets its file, its line, its cause and exit status 2."""

import json

import pytest

import bpproof
from bpproof.read.bp import MOST_CHARACTERS
from bpproof.read.expressions import MOST_DIGITS
from bpproof.read.syntax import DEEPEST

HEAD = "size n, m\ninput x[n], W[m,n]\n"
TAIL = "\nclaim fine: x = x\n"

# The faulty lines, of which the last is blamed, and words that the message or its help must have.
SYNTAX = [
    ("y = 2x", "write `*`"),
    ("y = (x", "never closed"),
    ("y = x)", "closes no bracket"),
    ("y = x[1)", "closes no bracket"),
    ("y = x +", "ends too early"),
    ("y = x $ 2", "unexpected `$`"),
    ("y = 1.2.3", "unexpected `.3`"),
    ("y = x\n  z = x", "an indented line continues"),
    ("y = x +\n  2 2", "unexpected `2`"),
    ("inputs y[n]", "starts with title, size, input"),
    ("y = W^T", "`A.T`"),
    ("y = W'", "`A.T`"),
    ("y = n(x)", "only a function can be called"),
    ("y = __import__('os')", "unexpected `'`"),
    ("f(t) = t", "`function f(t) = ...`"),
    ("title a\ntitle b", "second title"),
    ("assume x ≥ 0", "write `>=`"),
    ("claim c x = x", "a name and a colon"),
    ("claim: x = x", "a name and a colon"),
    ("y = x²", "write a power with `^`"),
    ("claim c: x", "a claim is `A = B`"),
    ("claim c: x == x", "write `=`"),
    ("claim c: x ~ x", "a plain number"),
    ("claim c: x[1] ~ 0.5 = 1", "only be the last link"),
]
NAMES = [
    ("y = x + q", "unknown name `q`"),
    ("claim c: x = q", "unknown name `q`"),
    ("y = summ(k, x[k])", "did you mean `sum`"),
    ("y = ln(x)", "`log"),
    ("y = sigmoid", "`sigmoid(...)`"),
    ("y = sum(q, x[n+1-q])", "`sum(q in 1..n, ...)`"),
    ("claim c: x = x\nclaim c: W = W", "`c`"),
    ("y = f(x)", "`function f`"),
    ("x = 1", "twice (first on line 2)"),
    ("y[n] = x[n]", "is a size, and is used as an index"),
    ("y = sum(n, x[n])", "is a size, and is used as an index"),
    ("y[i] = W[i,j]", "`j` appears only on the right"),
    ("param V{l}[n]", "for l in 1.."),
    ("a{l} = x", "for l in 1.."),
    ("param V{l}[n] for l in 1..m\nclaim c: V{l} = x", "the member index `l` has no range"),
    ("input y[n] for l in 1..m", "nothing here is a family"),
]
CIRCLES = [
    ("y = y + x", "`y` is defined from itself"),
    ("a{l} = a{l} + x for l in 1..m", "`a` is defined from itself"),
    ("function f(t) = f(t)", "`f` is defined from itself"),
    ("size k = k", "`k` is defined from itself"),
]
SHAPES = [
    ("y = x + W @ x", "axes of different size"),
    ("y = x @ W", "axes of different size"),
    ("y = inv(W)", "axes of different size"),
    ("y = x[1,2]", "too many indices"),
    ("y = x[0]", "must lie in 1..n"),
    ("y = x[n+1]", "must lie in 1..n"),
    ("y[i] = x[i/2]", "an integer is needed"),
    ("y[i] = x[i // n] for i in 1..n", "a positive constant"),
    ("y = exp(x, x)", "takes 1 argument"),
    ("y = outer(x)", "takes 2 argument"),
    ("y = where(x, 1, 0)", "not a condition"),
    ("y = d(x, 2 * x)", "cannot differentiate with respect to"),
    ("size k = 0", "at least 1"),
    ("size k = 1.5", "an integer is needed"),
    ("input u[2] = [1, 2, 3]", "does not have its shape"),
    ("input u[n] = [1]", "must be fixed"),
    ("input u = x", "a rational number"),
    ("index y[n]", "`index y[N] in 1..K`"),
    ("function f(a, b)", "`functional`"),
]
LIMITS = [
    ("y = " + "(" * 50_000 + "x" + ")" * 50_000, f"nested more than {DEEPEST} deep"),
    ("y = " + "-" * 5000 + "x", "nested too deeply"),
    ("y = 9^9^9^9", "an exponent is larger than"),
    ("y = x^100000", "an exponent is larger than"),
    ("y = 1e99999", f"at most {MOST_DIGITS} digits"),
    ("y = " + "1" * (MOST_DIGITS + 1), f"at most {MOST_DIGITS} digits"),
    ("y = " + " * ".join(["10^9999"] * 4), "bits"),
]
FAULTS = SYNTAX + NAMES + CIRCLES + SHAPES + LIMITS


def fault(run, name):
    result = run("verify", name, "--json")
    assert result.exit_code == 2
    assert "Traceback" not in result.output and "internal error" not in result.output
    assert len(result.stderr) < 1000
    (error,) = json.loads(result.stdout)["errors"]
    assert error["file"] == name
    assert f"{name}:{error['line']}" in result.stderr
    return error["line"], result.stderr


@pytest.mark.parametrize(("lines", "words"), FAULTS, ids=[lines[:40] for lines, _ in FAULTS])
def test_a_faulty_statement(run, save, lines, words):
    line, message = fault(run, save("net.bp", HEAD + lines + TAIL))
    assert line == 3 + lines.count("\n")
    assert words in message


def test_a_longer_circle_names_its_members(run, save):
    line, message = fault(run, save("net.bp", HEAD + "u = v\nv = w\nw = u" + TAIL))
    assert line in (3, 4, 5)
    assert all(words in message for words in ("defined from itself", "`u`", "`v`", "`w`"))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("", 1, "empty"),
        ("# only a comment\n\n", 1, "empty"),
        (HEAD, 1, "nothing to check"),
        ((HEAD + "# café" + TAIL).encode("latin-1"), 3, "save it as UTF-8"),
        ((HEAD + TAIL).encode("utf-16"), 1, "save it as UTF-8"),
        ("#" * (MOST_CHARACTERS + 1), 1, f"more than {MOST_CHARACTERS:,} characters"),
    ],
    ids=["empty", "comment", "no claim", "latin-1", "utf-16", "too long"],
)
def test_a_faulty_file(run, save, content, line, words):
    found, message = fault(run, save("net.bp", content))
    assert found == line
    assert words in message


def test_a_missing_file(run):
    assert "no such file" in fault(run, "missing.bp")[1]
    with pytest.raises(bpproof.InputError, match=r"missing\.bp:1: cannot read"):
        bpproof.load("missing.bp")


@pytest.mark.parametrize(
    ("statement", "blamed"),
    [("y = x + q * 2", "q"), ("y = 2x", "x"), ("y = exp((x + 1)", "("), ("y = 1 + x[n+1]", "x[n+1]")],
)
def test_the_span_is_the_faulty_part(statement, blamed):
    with pytest.raises(bpproof.InputError) as raised:
        bpproof.loads(HEAD + statement)
    assert statement[raised.value.span.start : raised.value.span.end] == blamed


@pytest.mark.parametrize(
    "lines",
    [
        "y = " + "(" * DEEPEST + "x" + ")" * DEEPEST,
        "y = " + " + ".join(["x"] * 2000),
        "y = " + "1" * MOST_DIGITS,
        "size k = 1000000000\ninput u[k]\ny = u",
        "y0 = x\n" + "".join(f"y{i + 1} = tanh(y{i})\n" for i in range(300)) + "y = y300",
    ],
    ids=["brackets", "terms", "digits", "size", "layers"],
)
def test_input_within_the_limits_is_read(lines):
    assert "y" in bpproof.loads(HEAD + lines).network.clauses
