"""Each form means what docs/language.md says: a true claim about it is proved, and a near miss refuted."""

import pytest

import bpproof

HEAD = "size n, m\ninput s, t, x[n], y[n], W[m,n], M[n,n]\n"

# Further statements, the left side, a true right side and a false one.
STATEMENTS = [
    ("size k = 3\ninput u[k]", "sum(u)", "u[1] + u[2] + u[3]", "u[1] + u[2]"),
    ("size k = 2 * n\ninput u[k]", "sum(0 * u + 1)", "2 * n", "n"),
    ("size k{0..2} = [2, 3, 4]\ninput u[k{1}]", "sum(0 * u + 1)", "3", "2"),
    ("size k{0..m}\ninput u[k{m}]", "sum(0 * u + 1)", "k{m}", "k{0}"),
    ("input u[2] = [0.1, -1/3]", "u[1] + u[2]", "-7/30", "-0.2333333333"),
    ("param A[2,2] = [[1, 2], [3, 4]]", "A[1,2]", "2", "3"),
    ("input u = 3", "d(u^2, u)", "6", "0"),
    ("param V{l}[n] for l in 1..2", "d(V{1} @ V{2}, V{1})", "V{2}", "V{1}"),
    ("index c[n] in 1..m", "d(W[c[j], j], W[i,j])", "kron(i, c[j])", "1"),
    ("function f", "d(f(s^2), s)", "2 * s * f'(s^2)", "f'(s^2)"),
    ("function f(u) = u^3", "f''(s)", "6 * s", "3 * s^2"),
    ("function f(u, v) = u - v", "f(s, t)", "s - t", "t - s"),
    ("function f{l} for l in 1..2", "d(f{2}(s), s)", "f{2}'(s)", "f{1}'(s)"),
    ("functional cost\nz = 2 * x\nC = cost(z, y)", "d(C, x)", "2 * d(C, z)", "d(C, z)"),
    ("z[i] = sum(k, W[i,k] * x[k])", "z", "W @ x", "W @ y"),
    ("z = 2 * u\nu = s + 1", "z", "2 * s + 2", "2 * s + 1"),
    ("a{0} = s\na{l} = 2 * a{l-1} for l in 1..3", "a{3}", "8 * s", "6 * s"),
    ("assume s > 0", "sqrt(s^2)", "s", "-s"),
    ("assume sum(k, y[k]) = 1", "sum(s * y)", "s", "n * s"),
    ("assume n >= 2", "d(x[1] * x[2], x[1])", "x[2]", "x[1]"),
    ("input E, I, N, S, gamma, lambda, σ", "d(E * I^2 + N + S + gamma + lambda * σ, I)", "2 * E * I", "-E"),
    ("size d\ninput u[d]", "d(sum(u) / d, u[i])", "1 / d", "1"),
    ("input = 2 * s", "input", "s + s", "s"),
]
EXPRESSIONS = [
    ("-s^2", "-(s * s)", "s * s"),
    ("2^3^2", "512", "64"),
    ("s ** 2 / 2 * 3", "1.5 * s^2", "s^2 / 6"),
    ("s - t - 1", "s - (t + 1)", "s - (t - 1)"),
    ("0.1 + 0.2", "0.3", "0.30000000000000004"),
    ("1e-5", "1 / 100000", "1 / 10000"),
    ("d(erf(s), s)", "2 * exp(-s^2) / sqrt(pi)", "2 * exp(-s^2) / sqrt(3.14159265)"),
    ("tanh'(s)", "1 - tanh(s)^2", "1 - s^2"),
    ("max(s, t) + min(s, t)", "s + t", "2 * s"),
    ("sum(W)", "sum(i, j, W[i,j])", "sum(j, W[1,j])"),
    ("x[k] * sum(k, y[k])", "x[k] * sum(y)", "x @ y"),
    ("sum(k in 2..n, x[k])", "sum(x) - x[1]", "sum(x)"),
    ("sum(k in 3..1, s)", "0", "-s"),
    ("mean(W)", "sum(W) / (m * n)", "sum(W) / n"),
    ("prod(k in 1..3, s + k)", "(s + 1) * (s + 2) * (s + 3)", "(s + 1)^3"),
    ("max(k in 1..n, x[k])", "max(x)", "min(x)"),
    ("y[j] * sum(k, kron(k, j) * x[k])", "y[j] * x[j]", "y[j] * x[1]"),
    ("where(0 < s < 1, 1, 0)", "where(s > 0 and s < 1, 1, 0)", "where(s > 0 or s < 1, 1, 0)"),
    ("W[i][j]", "W[i,j]", "W[i,1]"),
    ("W[i] @ x", "(W @ x)[i]", "W[1] @ x"),
    ("x[n]", "sum(x) - sum(k in 1..n-1, x[k])", "x[1]"),
    ("M.T[i,j]", "M[j,i]", "M[i,j]"),
    ("outer(x, y)", "x[:, None] * y", "x * y[:, None]"),
    ("M * x", "M @ diag(x)", "diag(x) @ M"),
    ("softmax(M)[i,j]", "exp(M[i,j]) / sum(k, exp(M[i,k]))", "exp(M[i,j]) / sum(k, exp(M[k,j]))"),
    ("trace(M @ inv(M))", "trace(eye(n))", "1"),
    ("d(det(M), M)", "det(M) * inv(M).T", "det(M) * inv(M)"),
    ("d(M @ x, x)", "M", "M.T"),
    ("d(s * stop(s), s)", "s", "2 * s"),
    ("sum(k in 1..4, k // 2 + k % 2)", "6", "7"),
]
PARTIAL = [("u = 2 * s\nv = s * u", "partial(v, s)", "2 * s", "d(v, s)")]
FORMS = [*STATEMENTS, *PARTIAL, *(("", *row) for row in EXPRESSIONS)]


def verdicts(text):
    return [claim.verdict for claim in bpproof.verify(bpproof.loads(text), timeout=None).claims]


@pytest.mark.parametrize(("lines", "left", "true", "false"), FORMS, ids=[row[0] or row[1] for row in FORMS])
def test_a_form(lines, left, true, false):
    text = f"{HEAD}{lines}\nclaim right: {left} = {true}\nclaim wrong: {left} = {false}\n"
    assert verdicts(text) == ["proved", "refuted"]


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("abs(s) = s if s > 0", "abs(s) = s"),
        ("kron(i, j) = 0 for i in 1..n, j in i+1..n", "kron(i, j) = 0 for i in 1..n, j in i..n"),
        ("2 * s = s + s = s * 2", "2 * s = s * s = 2 * s"),
        ("2 / 3 ~ 0.667", "2 / 3 ~ 0.668"),
        ("-exp(1) ~ -2.718", "-exp(1) ~ -2.7180"),
    ],
)
def test_a_form_of_claim(true, false):
    assert verdicts(f"{HEAD}claim right: {true}\nclaim wrong: {false}\n") == ["proved", "refuted"]


CLEAN = """\
title A layer  # not part of the title
size n
input x[n], g[n]
C = sum(g * tanh(x))

claim right:
    d(C, x)
    # a comment and a blank line do not end a statement

    = g * (1 - tanh(x)^2)
claim wrong: d(C, x) = -g * tanh'(x)
"""
AS_SAVED = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace("    ", "\t"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "a margin": "".join("  " + line for line in CLEAN.splitlines(keepends=True)),
    "non-breaking spaces": CLEAN.replace(" = ", "\u00a0=\u00a0").replace("    ", "\u00a0" * 4),
    "typography": CLEAN.replace("-", "−").replace("*", "⊙").replace("'", "’"),
    "Greek names": CLEAN.replace("C", "Φ").replace("x", "ξ"),
    "Chinese prose": CLEAN.replace("a comment", "注释，不是语句"),
}


@pytest.mark.parametrize("variant", AS_SAVED)
def test_a_file_as_people_save_it(variant, save, tmp_path):
    model = bpproof.load(tmp_path / save("my notes/a layer.bp", AS_SAVED[variant]))
    found = [(claim.name, claim.line, claim.verdict) for claim in bpproof.verify(model, timeout=None).claims]
    assert (model.title, found) == ("A layer", [("right", 6, "proved"), ("wrong", 11, "refuted")])
