"""Changes to a formula: those that keep its value wherever both forms are defined, and small slips.

`R` is some other value, `I` some integer and `J` a new index. `apart(B, K)` is B, if it does not hold the index K.
"""

from .formulas import RELATIONS, fill, free, fresh, is_integer, match, name_of, parse, put, values, walk


def _rules(text):
    return [tuple(map(parse, line.split("->"))) for line in text.strip().splitlines()]


LAWS = _rules("""
A -> A + R - R
A -> A * R / R
A -> where(R > 0, A, 0) + where(R <= 0, A, 0)
A -> where(R == 0, A, 0) + A * where(R != 0, 1, 0)
A -> where(I > 1, A, 0) + where(I <= 1, A, 0)
A -> sum(J in 1..n, A) / n
A -> sum(J in 1..I, A) / I
A -> relu(A) - relu(-A)
A -> log(exp(A))
A -> exp(log(A))
A -> sqrt(A)^2
A + B -> B + A
A - B -> -(B - A)
A * B -> ((A + B)^2 - (A - B)^2) / 4
A * (B + E) -> A * B + A * E
(A - B) * E -> E * A - B * E
A / B + E -> (A + B * E) / B
A / B -> A * B / B^2
A / B -> A * B^-1
A / (B * E) -> A / B / E
1 / A -> 2 / (A + A)
A^2 -> abs(A) * abs(A)
A^3 -> A * A^2
A^B -> A^(B + 1) / A
A^B -> exp(B * log(A))
(A * B)^E -> A^E * B^E
sqrt(A) -> A / sqrt(A)
sqrt(A) -> sqrt(4 * A) / 2
sqrt(A) -> exp(log(A) / 2)
sqrt(A) -> sqrt(A * R^2) / abs(R)
sqrt(A * B) -> sqrt(abs(A)) * sqrt(abs(B))
sqrt(A^2) -> abs(A)
log(A) -> log(A^2) / 2
log(A) -> -log(1 / A)
log(A) -> log(A * exp(R)) - R
log(A * B) -> log(abs(A)) + log(abs(B))
log(A^2) -> 2 * log(abs(A))
exp(A) -> exp(A - R) * exp(R)
exp(A) -> 1 / exp(-A)
exp(A) -> sqrt(exp(2 * A))
sigmoid(A) -> 1 / (1 + exp(-A))
sigmoid(A) -> 1 - sigmoid(-A)
sigmoid(A) -> (1 + tanh(A / 2)) / 2
sigmoid(A) -> softplus'(A)
tanh(A) -> 2 * sigmoid(2 * A) - 1
tanh(A) -> -tanh(-A)
1 - tanh(A)^2 -> tanh'(A)
softplus(A) -> A + softplus(-A)
softplus(A) -> -log(sigmoid(-A))
swish(A) -> A / (1 + exp(-A))
sigmoid(A) * (1 + A * (1 - sigmoid(A))) -> swish'(A)
erf(A) -> -erf(-A)
sin(A) -> sin(A - R) * cos(R) + cos(A - R) * sin(R)
cos(A) -> 1 - 2 * sin(A / 2)^2
cos(A) -> cos(-A)
relu(A) -> (A + abs(A)) / 2
relu(A) -> A * where(A >= 0, 1, 0)
relu(A) -> relu(relu(A))
abs(A) -> sqrt(A^2)
abs(A) -> max(-A, A)
max(A, B) -> A + B - min(A, B)
max(A, B) -> A + relu(B - A)
min(A, B) -> where(A <= B, A, B)
where(A > B, E, T) -> where(A <= B, T, E)
where(A >= B, E, T) -> where(A > B or A == B, E, T)
where(A == B, E, T) -> where(A >= B and B >= A, E, T)
where(A != B, E, T) -> where(A < B, E, where(A > B, E, T))
where(A < B, E, T) -> where(B - A > 0, E, T)
where(T, A, B) -> where(T, A, 0) + where(T, 0, B)
where(T, A, B) * E -> where(T, A * E, B * E)
kron(A, B) -> where(A <= B, 1, 0) - where(A < B, 1, 0)
kron(A, B) -> 1 - where(A != B, 1, 0)
A // 2 -> (A - A % 2) / 2
A % 2 -> (1 - (-1)^A) / 2
mask[A] -> mask[A]^3
mask[A] -> where(mask[A] > 0, 1, 0)
share[A] -> 1 - sum(J in 1..n, where(J != A, share[J], 0))
S[A, B] -> S[B, A]
zero -> 0
eps -> abs(eps)
x[A] -> sum(J in 1..n, kron(J, A) * x[J])
v[A] -> sum(J in 1..m, where(J <= A, v[J], 0)) - sum(J in 1..A-1, v[J])
sum(K in P..Q, A) -> sum(K in P+1..Q+1, at(A, K, K - 1))
sum(K in P..Q, A) -> sum(J in P..Q, at(A, K, P + Q - J))
sum(K in P..Q, A) -> where(P <= Q, at(A, K, P), 0) + sum(K in P+1..Q, A)
sum(K in P..Q, A) -> sum(K in P..Q-1, A) + where(P <= Q, at(A, K, Q), 0)
sum(K in P..Q, A) -> sum(J in (P+1)//2..Q//2, at(A, K, 2 * J)) + sum(J in P//2..(Q-1)//2, at(A, K, 2 * J + 1))
sum(K in P..Q, A) -> sum(J in 2*P..2*Q+1, at(A, K, J // 2)) / 2
sum(K in P..Q, A) -> sum(J in 3*P..3*Q, where(J % 3 == 0, at(A, K, J // 3), 0))
sum(K in P..Q, A) -> sum(K in P..Q, sum(J in P..Q, kron(J, K) * at(A, K, J)))
sum(K in P..Q, A) -> sum(J in P-1..Q+1, where(P <= J and J <= Q, at(A, K, J), 0))
sum(K in P..Q, A) -> sum(K in P..Q, A + 1) - where(P <= Q, Q - P + 1, 0)
sum(K in P..Q, A) -> sum(J in P..Q, at(A, K, J) / apart(R, J)) * R
sum(K in P..Q, A) -> sum(J in P..Q, at(A, K, J) + J) - where(P <= Q, (P + Q) * (Q - P + 1) / 2, 0)
sum(K in P..Q, A) -> log(prod(K in P..Q, exp(A)))
sum(K in P..Q, A) -> where(P <= Q, Q - P + 1, 0) * apart(A, K)
sum(K in P..Q, A + B) -> sum(K in P..Q, A) + sum(K in P..Q, B)
sum(K in P..Q, A * B) -> apart(A, K) * sum(K in P..Q, B)
sum(K in P..Q, A / B) -> sum(K in P..Q, A) / apart(B, K)
sum(K in P..Q, A * kron(K, B)) -> where(P <= apart(B, K) and B <= Q, at(A, K, B), 0)
sum(K in P..Q, kron(K, B) * A) -> where(P <= apart(B, K) and B <= Q, at(A, K, B), 0)
sum(K in P..Q, kron(K, B)) -> where(P <= apart(B, K) and B <= Q, 1, 0)
sum(K in P..Q,sum(J in B..E,A)) -> sum(J in apart(B,K)..apart(E,K),sum(K in apart(P,J)..apart(Q,J),at(A,K,apart(K,J))))
sum(K in 1..Q, sum(J in 1..K, A)) -> sum(J in 1..apart(Q, J), sum(K in J..Q, A))
sum(K in P..Q, A)^2 -> sum(J in P..Q, sum(K in P..Q, A) * at(A, K, J))
mean(K in P..Q, A) -> sum(K in P..Q, A) / (Q - P + 1)
prod(K in P..Q, A) -> where(P <= Q, at(A, K, P), 1) * prod(K in P+1..Q, A)
prod(K in P..Q, A) -> prod(J in P..Q, at(A, K, P + Q - J))
prod(K in P..Q, A) -> exp(sum(K in P..Q, log(A)))
prod(K in P..Q, A) -> where(P <= Q, apart(A, K)^(Q - P + 1), 1)
prod(K in P..Q, A * B) -> prod(K in P..Q, A) * prod(K in P..Q, B)
max(K in P..Q, A) -> -min(K in P..Q, -A)
max(K in P..Q, A) -> max(J in P..Q, at(A, K, J) + apart(R, J)) - R
max(K in P..Q, A) -> max(max(K in P..Q, A), at(A, K, Q))
min(K in P..Q, A) -> min(J in P..Q, at(A, K, P + Q - J))
""")

# A test on indices may be what keeps a subscript in range, so these would spoil it.
LAWS_OF_TESTS_ON_VALUES = _rules("""
where(A > B, E, T) -> where(exp(A) > exp(B), E, T)
where(A > B, E, T) -> where(relu(A - B) > 0, E, T)
where(A > B, E, T) -> where(tanh(B - A) * eps < 0, E, T)
where(A != B, E, T) -> where((A - B)^2 > 0, E, T)
where(T, A, B) -> B + where(T, 1, 0) * (A - B)
""")

TRAPS = _rules("""
A -> A * (where(R > 0, 1, 0) + where(R < 0, 1, 0))
A -> where(R != 0, A * R / R, 0)
A -> where(R == 0, 0, A)
A -> sum(J in 2..n, A) / n + A / n + where(n == 1, 1, 0)
A -> sum(J in 2..I, A / (I - 1))
A -> sqrt(A^2)
A -> relu(A)
A -> stop(A)
abs(A) -> A
stop(A) -> A
stop(A) -> 0
relu(A) -> A
sqrt(A * B) -> sqrt(abs(A)) * sqrt(abs(B)) * where(A > 0, 1, -1)
log(A^2) -> 2 * where(A > 0, log(A), 0)
where(A > B, E, T) -> where(A >= B, E, T)
where(A > B, E, T) -> E + T - where(A < B, E, T)
where(A > B, E, T) -> where(A * R > B * R, E, T)
where(A > B, E, T) -> where(A * R^2 > B * R^2, E, T)
where(A > B, E, T) -> where(A^2 > B^2, E, T)
where(T, A, B) -> A
where(T, A, B) -> B
kron(A, B) -> 0
kron(A, B) -> 1
sum(K in P..Q, A) -> (Q - P + 1) * apart(A, K)
sum(K in P..Q, A) -> sum(K in P..Q, A + 1) - (Q - P + 1)
sum(K in P..Q, A) -> sum(J in P..Q, at(A, K, J) + 1 / (Q - P + 1)) - 1
sum(K in P..Q, A) -> sum(K in P+1..Q, A)
sum(K in P..Q, A) -> sum(K in P..Q-1, A)
sum(K in P..Q, A) -> sum(J in P..Q, where(at(A, K, J) != 0, at(A, K, J) + 1, 0)) - sum(K in P..Q, 1)
sum(K in P..Q, A * B) -> sum(K in P..Q, A) * sum(K in P..Q, B)
prod(K in P..Q, A) -> apart(A, K)^(Q - P + 1)
prod(K in P..Q, A) -> prod(K in P+1..Q, A)
max(K in P..Q, A) -> at(A, K, P)
max(K in P..Q, A) -> sum(K in P..Q, where(A == max(J in P..Q, at(A, K, J)), A, 0))
max(K in P..Q, A) -> min(K in P..Q, A)
A + B -> A
A + B -> A - B
A - B -> B - A
A * B -> B
A / B -> A
-A -> A
A^B -> A^(B + 1)
f'(A) -> f(A)
sin(A) -> cos(A)
sigmoid(A) -> sigmoid(-A)
max(A, B) -> min(A, B)
A @ B -> B @ A
A.T -> A
inv(A) -> inv(A).T
det(A) -> abs(det(A))
""")


def _by_operation(rules):
    grouped = {}
    for pattern, result in rules:
        grouped.setdefault(pattern[0] if isinstance(pattern, tuple) else pattern, []).append((pattern, result))
    return grouped


_LAWS, _TRAPS = _by_operation(LAWS), _by_operation(TRAPS)


class _Holes(dict):
    def __init__(self, makers):
        self.makers = makers

    def __missing__(self, hole):
        return self.setdefault(hole, self.makers[hole]())


def _applied(random, rules, tree, other, integer):
    """One rule at one place. Those that fit anything are used sparingly."""
    places = list(values(tree))
    for _ in range(12):
        path, part = random.choice(places)
        fitting = rules.get(part if isinstance(part, str) else part[0], [])
        if rules is _LAWS and part[0] == "where" and any(values(part[1])):
            fitting = fitting + LAWS_OF_TESTS_ON_VALUES
        if random.random() < 0.1:
            fitting = rules["A"]
        for pattern, result in random.sample(fitting, len(fitting)):
            holes = _Holes({"R": other, "I": integer})
            if match(pattern, part, holes):
                holes.makers["J"] = lambda holes=holes: fresh(holes["R"], holes["I"], *holes.values())
                if new := _checked(fill(result, holes)):
                    return put(tree, path, new)
    return tree


def _checked(tree):
    for path, part in reversed(list(walk(tree))):
        if part[0] == "apart":
            if part[2] in free(part[1]):
                return None
            tree = put(tree, path, part[1])
    return tree


def rewritten(random, tree, other, integer):
    """`other()` and `integer()` make a value and a positive integer. They must hold no index that the tree binds."""
    return _applied(random, _LAWS, tree, other, integer)


def mutated(random, tree, other, integer):
    """A tempting step that is not always right, or a slip of the pen."""
    for _ in range(20):
        if random.random() < 0.5:
            new = _applied(random, _TRAPS, tree, other, integer)
        else:
            path, part = random.choice(list(walk(tree)))
            new = put(tree, path, random.choice(_slips(part, integer) or [part]))
        if new != tree:
            return new
    return "+", tree, "1"


def _slips(part, integer):
    if isinstance(part, str):
        return [str(int(part) + 1), str(abs(int(part) - 1))] if part.isdigit() else []
    op, first, *rest = part
    if op in RELATIONS.values():
        return [(relation, first, *rest) for relation in RELATIONS.values()]
    if op == "kron":
        return [(op, first, ("+", *rest, "1")), (op, first, integer())]
    if op == "{}":
        return [(op, first, (sign, *rest, "1")) for sign in "+-"]
    if op == "[]" and name_of(part) and all(map(is_integer, rest)):
        return [(op, first, *rest[::-1]), (op, first, "1", *rest[1:])]
    return {"and": [("or", first, *rest), first], "or": [("and", first, *rest), first]}.get(op, [])
