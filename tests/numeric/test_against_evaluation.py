"""Generated code against `evaluate`, which reads the index form entry by entry and differentiates in forward mode."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

from bpproof import Model, lambdify, library, load, loads
from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.numbers import rational
from bpproof.evaluate.point import Budget, Point
from bpproof.model import terms
from bpproof.model.integers import Unknown, integer
from bpproof.model.nodes import Call, SumOver
from bpproof.model.statements import Declaration, Definition, Function

# Every free size is given here, and C is differentiated in every param.
AWKWARD = {
    "window to the left": "z[i] = sum(k in i-2..i, where(k >= 1, x[k] * A[i,k], 0))\nC = sum(z^2)",
    "moving window": "C = sum(i in 1..n, x[i] * sum(k in 1..n, where(0 <= 3*k - 2*i + 1 <= m, A[i,k] * x[k], 0)))",
    "window in a triangle": "C = sum(i in 1..n, sum(k in 1..i, where(i - 1 <= k <= i + 1, A[i,k] * x[k], 0))^2)",
    "scatter": "B[v,e] = sum(i, j, kron(v + 1, y[i]) * A[i,j] * A[j,e]) for v in 1..m\nC = sum(v, e, v * B[v,e]^2)",
    "triangle": "z[i] = prod(k in i+1..n, x[k]) + max(k in 1..i, A[i,k])\nC = sum(z * x)",
    "band": "C = sum(i in 1..n, sum(j in max(1, i-1)..min(n, i+1), A[i,j] * x[j])^2)",
    "three deep": "C = sum(i in 1..n, sum(j in 1..i, sum(k in j..i, A[i,k] * A[k,j] * x[j])))",
    "bound by a label": "C = sum(i, sum(k in 1..y[i], A[i,k] * x[k])^2)",
    "bound by a quotient": "C = sum(i in 1..n, x[i] * sum(k in 1..i//2, x[2*k]))",
    "label of a label": "C = sum(i, sin(A[y[y[i]], i]) * y[i]) + x[y[1]]",
    "empty ranges": "C = sum(k in 1..n-7, x[k] * x[k+7]) + prod(k in 9..n, x[k]) * x[1] + sum(k in 2..n, x[1])",
    "or": "B[i,j] = where(i == j or j > i + 1, A[i,j], where(x[i] > x[j], x[i], 0))\nC = sum(B^3)",
    "undefined elsewhere": "r = sqrt(x)\nC = sum(i, j, where(x[i] > 0, r[i] * A[i,j] * x[j], 0))",
    "undefined past the mask": "r[k] = log(n - k) * x[k]\nC = sum(i, j, where(j < i, A[i,j] * r[j], 0))",
    "undefined in a matrix product": "R[k,e] = log(n - k) * A[k,e]\n"
    "O[i,e] = sum(k in 1..i-1, A[i,k] * R[k,e])\nC = sum(O^2)",
    "powers": "C = sum(i, x[i]^i + (x[i]^2)^(1/3) + x[i]^-2 + x[i]^0 + 2^-i) + x[1]^n",
    "exponentials": "C = sum(log(1 + exp(x)) + exp(x) / (exp(x) + exp(-x))^2 - log(1 - sigmoid(x))) + log(sum(exp(A)))",
    "masked softmax": "E[i,j] = where(j <= i, exp(A[i,j]), 0)\n"
    "C = sum(i, log(sum(j, where(j <= i, exp(A[i,j]), 0))) * x[i] + E[i,1] / sum(j, E[i,j]))",
    "constant along an axis": "B[i,j] = x[i] for j in 1..m\nc[j] = 2 for j in 1..m\nC = sum(sin(B @ c)) + sum(B^2)",
    "axes out of order": "T[k,i,j] = A[i,j] * x[k] + A[k,i]\nC = sum(i, j, k, T[j,k,i] * T[i,j,k] * A[k,j])",
    "two steps back": "h{0} = x\nh{1} = A @ x\nh{t} = sin(h{t-1}) * h{t-2} for t in 2..m+1\nC = sum(h{m+1})",
    "all earlier members": "h{0} = x\nh{t} = sin(A @ sum(s in 0..t-1, h{s})) for t in 1..m\nC = sum(h{m})",
    "out of step": "u{1} = x\nv{t} = A @ u{t+1} for t in 0..m-1\nu{t} = sin(v{t-2}) for t in 2..m+1\nC = sum(u{m+1})",
    "both ways": "f{0} = x\nf{t} = tanh(A @ f{t-1}) for t in 1..m\ng{m} = f{m}\n"
    "g{t} = g{t+1} * f{t} for t in 0..m-1\nC = sum(g{0})",
    "member under a mask": "h{t} = t * x for t in 1..m\n"
    "s{t}[i] = where(t > i, h{t-1}[i], x[i]^2) for t in 1..m\nC = sum(t in 1..m, sum(s{t}^2))",
    "growing members": "h{t}[j] = sin(j * x[1]) for t in 1..m, j in 1..t\nC = sum(t in 1..m, sum(h{t})^2)",
    "matrix powers": "P[k,i,j] = prod(s in 1..k-1, A)[i,j] for k in 1..m\nC = sum(sin(P))",
    "stacked inverses": "S[k,i,j] = A[i,j] + 5 * k * kron(i, j) for k in 1..m\nC = sum(inv(S)^2) + inv(S)[2,1,1]",
    "function of two": "function f(s, t) = s * sin(t) + x[1] * s\nC = sum(f(x, f(A, x)))",
}
HEAD = "size n, m\nassume m >= 2\nparam x[n], A[n,n]\nindex y[n] in 1..n\n"


class Drawn:
    """A point, drawn as it is read, and the same point as keywords."""

    def __init__(self, model, sizes, low=-1.0):
        self.network, self.rng, self.sizes, self.low = model.network, np.random.default_rng(3), sizes, low
        self.point = Point(supplier=self)
        self.evaluation = Evaluation(self.network, self.point, 100, Budget(10**8))
        self.integers = self.evaluation.integers

    def size(self, entry):
        return self.sizes.get(entry[0]) or int(self.rng.integers(2, 4))

    def label(self, entry, low, high):
        return int(self.rng.integers(low, high + 1))

    def value(self, entry):
        return rational(Fraction(self.rng.uniform(self.low, 1.0)))

    def whole(self, name, of=lambda entry: entry, given_only=False):
        found = {}
        for clause in self.network.clauses[name]:
            if not (given_only and clause.body):
                for member in self.integers.span(clause.members, {}) if clause.members else [None]:
                    at = None if member is None else integer(member)
                    found[member] = self.array(clause.shape(at), lambda i, at=at: of(terms.Ref(name, at, i)))
        return [found[member] for member in sorted(found)] if self.network.is_family(name) else found[None]

    def array(self, shape, term):
        shape = [self.integers(size, {}) for size in shape]
        entries = [self.evaluation(term(tuple(integer(i + 1) for i in at)), {}) for at in np.ndindex(*shape)]
        return np.array([float(entry) for entry in entries]).reshape(shape)

    def keywords(self):
        network = self.network
        found = {n: self.whole(n, given_only=True) for n, cs in network.clauses.items() if any(not c.body for c in cs)}
        for name, y in network.labels.items():
            entry = lambda i, name=name, y=y: terms.Whole(Unknown("label", name, (y.low, y.high, *i)).linear)  # noqa: E731
            found[name] = self.array(y.shape, entry)
        return found | {name: self.integers(size.value, {}) for name, size in network.sizes.items() if not size.members}


def agree(found, expected):
    for a, b in zip(found, expected, strict=True) if isinstance(expected, list) else [(found, expected)]:
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-11, strict=True)


def check_gradients(model, drawn, of="C"):
    value, gradients = lambdify(model, of)(**drawn.keywords())
    agree(value, drawn.whole(of))
    assert gradients
    for name, found in gradients.items():
        agree(found, drawn.whole(name, lambda v: terms.Derivative(terms.Ref(of, None, ()), v, True), given_only=True))


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize("n", [1, 4])
@pytest.mark.parametrize("name", AWKWARD)
def test_values(name, n, both_ways):
    model = loads(HEAD + AWKWARD[name])
    drawn = Drawn(model, {"n": n, "m": 3})
    agree(lambdify(model, outputs="C")(**drawn.keywords()), drawn.whole("C"))


@pytest.mark.parametrize("name", AWKWARD)
def test_gradients(name):
    model = loads(HEAD + AWKWARD[name])
    check_gradients(model, Drawn(model, {"n": 4, "m": 3}))


@pytest.mark.parametrize("name", ["conv2d", "group_norm", "lstm", "multi_head_attention", "rotary_embedding"])
def test_library(name):
    """Every input is made a param, and an arbitrary cost a given one."""
    model, statements = load(library.entry(name)), []
    costs = {s.name for s in model.statements if isinstance(s, Function) and s.functional}
    for s in model.statements:
        if isinstance(s, Definition):
            calls = [call for call in s.body.atoms(Call) if str(call.args[0]) in costs]
            s = replace(s, body=s.body.xreplace({call: SumOver(sp.sin(call.args[2])) for call in calls}))
        statements.append(replace(s, role="param") if isinstance(s, Declaration) else s)
    model = Model(statements=statements)
    check_gradients(model, Drawn(model, {}, low=0.2))
