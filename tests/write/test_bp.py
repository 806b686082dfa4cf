"""A model printed as `.bp` text reads back with the same meaning."""

from fractions import Fraction
from pathlib import Path

import pytest
import sympy as sp

import bpproof
from bpproof.model import nodes
from bpproof.write.bp import source

LIBRARY = sorted((Path(__file__).parents[2] / "derivations").glob("*.bp"))
EVERY_STATEMENT = """title Every statement

size L
size n{0..L}
size K = 2
size w{0..1} = [3, 4]
size m = 2 * K + 1
input x[K] = [0.05, -1/3]
input eps
param W{l}[n{l},n{l-1}] for l in 1..L
index y[K] in 1..m
function f{l} for l in 1..L
function g(t, u) = t * u
functional cost
assume eps > 0 or eps < -1

h[i] = x[i] - (x[i] - 1) for i in 1..K

claim first: h[1] ~ 1.0
claim second: eps = abs(eps) if eps > 0
"""


def verdicts(model):
    return [claim.verdict for claim in bpproof.verify(model).claims]


def read_back(model):
    again = bpproof.loads(source(model))
    assert source(bpproof.loads(source(again))) == source(again)
    return again


def test_every_statement_is_printed_as_written():
    assert source(bpproof.loads(EVERY_STATEMENT)) == EVERY_STATEMENT


@pytest.mark.parametrize("path", LIBRARY, ids=lambda path: path.stem)
def test_the_library_reads_back(path):
    model = bpproof.load(path)
    assert [claim.name for claim in read_back(model).claims] == [claim.name for claim in model.claims]


def test_a_network_built_in_python_reads_back():
    assert verdicts(read_back(bpproof.mlp(activation=lambda t: t * bpproof.sigmoid(t)))) == ["proved"] * 4


def test_indices_that_print_alike_stay_apart():
    net = bpproof.Model()
    n = net.size("n")
    A, i = net.input("A", n, n), net.input("i", n)
    p, q, odd = sp.Dummy("i", integer=True), sp.Dummy("i", integer=True), sp.Symbol("k'", integer=True)
    named_like_a_size = sp.Dummy("n", integer=True)
    row = net.define("row", p, sp.Sum(A[p, q] * i[q], (q, 1, n)))
    net.claim("right", row[odd], sp.Sum(A[odd, named_like_a_size] * i[named_like_a_size], (named_like_a_size, 1, n)))
    net.claim("symmetric", A[p, q], A[q, p])
    net.claim("two kinds of j", i[sp.Symbol("j")], i[sp.Symbol("j", integer=True)])
    assert verdicts(read_back(net)) == verdicts(net) == ["proved", "refuted", "refuted"]


@pytest.mark.parametrize("name", ["for", "if", "None", "pi", "a·b", "e\u0301", "title", "input", "sum", "d"])
def test_odd_names_of_quantities(name):
    net = bpproof.Model()
    x = net.input("x")
    odd = net.define(name, 3 * x)
    net.claim("right", bpproof.d(odd, x), 3)
    net.claim("wrong", odd, sp.pi)
    assert verdicts(read_back(net)) == ["proved", "refuted"]


def test_a_function_does_not_hide_a_built_in():
    net = bpproof.Model()
    x, mine = net.input("x"), net.function("exp", lambda x: 2 * x)
    net.claim("right", mine(x), 2 * x)
    net.claim("wrong", mine(x), sp.exp(x))
    assert verdicts(read_back(net)) == ["proved", "refuted"]


def test_what_only_python_can_build():
    net = bpproof.Model()
    n = net.size("n")
    x, v = net.input("x", value=Fraction(-1, 8)), net.input("v", n)
    k = sp.Symbol("k", integer=True)
    net.claim("float", -0.25 * x, sp.Rational(1, 32))
    net.claim("piecewise", sp.Piecewise((v[k], v[k] > 0), (0, True)), bpproof.relu(v[k]))
    net.claim("decided", bpproof.where(sp.true, x, 1), x, given=sp.true)
    net.claim("two values", nodes.Maximum(k, v[k]) + nodes.Minimum(k, v[k]), k + v[k])
    net.claim("negative quotient", -nodes.Quotient(2 * k + 1, 2) * v[k], -k * v[k])
    assert verdicts(read_back(net)) == verdicts(net)
    assert "refuted" not in verdicts(net)


def test_titles_and_claim_names_cannot_add_statements():
    net = bpproof.Model("= C# notes\nassume 1 < 0")
    net.claim("a: b[1] # c\nclaim d", net.input("x"), 1)
    again = read_back(net)
    assert again.title == "＝ C＃ notes assume 1 < 0"
    assert len(again.statements) == 2 and verdicts(again) == ["refuted"]
