"""Random formulas in matrix notation: with what they mean entry by entry, or with a law that they obey."""

from .formulas import form, parse, substitute

_LEAVES = {
    "": [("s", "s")],
    "n": [("x", "x[i]"), ("z", "z[i]")],
    "m": [("v", "v[i]")],
    "nm": [("W", "W[i, j]")],
    "mn": [("W.T", "W[j, i]")],
    "nn": [("M", "M[i, j]"), ("N", "N[i, j]")],
    "mm": [("outer(v, v)", "v[i] * v[j]")],
}
# The shapes of the result and the operands, the form, and its entry (i, j). The sizes P, Q and K are any.
_FORMS = [
    ("", ["K"], "sum(A)", "sum(k in 1..K, A[k])"),
    ("", ["K", "K"], "A @ B", "sum(k in 1..K, A[k] * B[k])"),
    ("", ["KK"], "trace(A)", "sum(k in 1..K, A[k, k])"),
    ("", ["nK"], "mean(A)", "sum(k in 1..n, sum(p in 1..K, A[k, p])) / (n * K)"),
    ("P", ["PK", "K"], "A @ B", "sum(k in 1..K, A[i, k] * B[k])"),
    ("P", ["K", "KP"], "A @ B", "sum(k in 1..K, A[k] * B[k, i])"),
    ("P", ["P"], "softmax(A)", "exp(A[i]) / sum(k in 1..P, exp(A[k]))"),
    ("P", ["P", "P"], "A * tanh(B)", "A[i] * tanh(B[i])"),
    ("P", ["P", "P"], "where(A > 0, B, -A)", "where(A[i] > 0, B[i], -A[i])"),
    ("P", ["P"], "A - mean(A)", "A[i] - mean(k in 1..P, A[k])"),
    ("P", ["PK"], "A[:, 1]", "A[i, 1]"),
    ("P", ["KP"], "A[K]", "A[K, i]"),
    ("PQ", ["PK", "KQ"], "A @ B", "sum(k in 1..K, A[i, k] * B[k, j])"),
    ("PQ", ["QP"], "A.T", "A[j, i]"),
    ("PQ", ["P", "Q"], "outer(A, B)", "A[i] * B[j]"),
    ("PQ", ["PQ", "Q"], "A - B", "A[i, j] - B[j]"),
    ("PQ", ["PQ", "P"], "A * B[:, None]", "A[i, j] * B[i]"),
    ("PQ", ["P", "PQ"], "diag(A) @ B", "A[i] * B[i, j]"),
    ("PQ", ["PQ"], "softmax(A)", "exp(A[i, j]) / sum(k in 1..Q, exp(A[i, k]))"),
    ("PQ", ["PQ"], "A^2 @ (s + eye(Q))", "A[i, j]^2 + s * sum(k in 1..Q, A[i, k]^2)"),
]


def tensor(random, shape, depth):
    """A formula of this shape, and its entry at `i` and `j`."""
    if not depth:
        return tuple(map(parse, random.choice(_LEAVES["".join(shape)])))
    result, shapes, whole, entry = random.choice([each for each in _FORMS if len(each[0]) == len(shape)])
    sizes = {"K": random.choice("nm"), **dict(zip(result, shape, strict=True))}
    operands = {
        hole: tensor(random, [sizes.get(size, size) for size in each], random.randrange(depth))
        for hole, each in zip("AB", shapes, strict=False)
    }

    def spelled(tree):
        if isinstance(tree, str):
            return sizes.get(tree, tree)
        op, *parts = tree[0], *map(spelled, tree[1:])
        if op == "[]" and parts[0] in operands:
            return substitute(operands[parts[0]][1], dict(zip("ij", parts[1:], strict=False)))
        return op, *parts

    return form(whole, **sizes, **{hole: each[0] for hole, each in operands.items()}), spelled(parse(entry))


_SQUARE = ["M", "N", "M", "N", "M.T", "diag(x)", "s * M", "M @ N", "M + eye(n)", "S", "inv(N)", "M * x", "outer(x, z)"]
# A side, what it equals, and near misses.
_LAWS = [
    ("inv(A @ B)", "inv(B) @ inv(A)", "inv(A) @ inv(B)"),
    ("inv(A.T)", "inv(A).T", "inv(A)"),
    ("inv(inv(A))", "A", "A.T"),
    ("inv(2 * A)", "inv(A) / 2", "2 * inv(A)"),
    ("A @ inv(A) @ B", "B", "B.T"),
    ("inv(A) @ B @ inv(B)", "inv(A)", "inv(A).T"),
    ("inv(A).T @ A.T", "eye(n)", "inv(A).T @ A"),
    ("det(A @ B)", "det(A) * det(B)", "det(A * B)", "det(A) + det(B)"),
    ("det(inv(A))", "1 / det(A.T)", "det(A)"),
    ("det(-A)", "(-1)^n * det(A)", "-det(A)", "det(A)"),
    ("det(t * A)", "t^n * det(A)", "t * det(A)"),
    ("det(diag(z) @ A)", "prod(k in 1..n, z[k]) * det(A)", "prod(k in 2..n, z[k]) * det(A)"),
    ("trace(A @ B)", "sum(A.T * B)", "sum(A * B)"),
    ("d(det(A + t * B), t)", "det(A + t * B) * trace(inv(A + t * B) @ B)", "det(A + t * B) * sum(inv(A + t * B) * B)"),
    ("d(inv(A + t * B), t)", "-inv(A + t * B) @ B @ inv(A + t * B)", "inv(A + t * B) @ B @ inv(A + t * B)"),
    ("d(log(det(M)^2), M)", "2 * inv(M).T", "2 * inv(M)"),
    ("d(x @ inv(M) @ z, M)", "-outer(x @ inv(M), inv(M) @ z)", "-outer(inv(M) @ x, inv(M) @ z)"),
    ("prod(k in 1..m, A + k * B)", "(A + B) @ prod(k in 2..m, A + k * B)", "prod(k in 2..m, A + k * B) @ (A + B)"),
    ("prod(k in 1..m, A + v[k]).T", "prod(k in 1..m, A.T + v[m + 1 - k])", "prod(k in 1..m, A.T + v[k])"),
    ("prod(k in 2..m, A)", "prod(k in 1..m-1, A)", "prod(k in 1..m, A)"),
    ("d(cost(A @ z), z)", "d(cost(A @ z + 0 * x), z)", "d(cost(z @ A), z)"),
]


def law(random):
    """A formula, another with the same value, and a third that is nearly right."""
    left, right, *wrong = random.choice(_LAWS)
    holes = {hole: parse(random.choice(_SQUARE)) for hole in "AB"}
    return [form(each, **holes) for each in (left, right, random.choice(wrong))]
