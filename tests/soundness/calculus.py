"""The textbook's rules of differentiation, on trees. Tests in `where` count as constants."""

from functools import reduce

from .formulas import BINDERS, form, fresh, name_of, subscripts, substitute

SLOPES = {
    "exp": "exp(A)",
    "log": "1 / A",
    "sqrt": "1 / (2 * sqrt(A))",
    "sin": "cos(A)",
    "cos": "-sin(A)",
    "erf": "2 * exp(-A^2) / sqrt(pi)",
    "tanh": "1 - tanh(A)^2",
    "sigmoid": "sigmoid(A) * (1 - sigmoid(A))",
    "softplus": "sigmoid(A)",
    "relu": "where(A > 0, 1, 0)",
    "abs": "where(A > 0, 1, -1)",
    "swish": "sigmoid(A) * (1 + A * (1 - sigmoid(A)))",
    "f": "f'(A)",
    "f'": "f''(A)",
    "neg": "-1",
}


def plus(*terms):
    return reduce(lambda a, b: ("+", a, b), [term for term in terms if term != "0"] or ["0"])


def times(*factors):
    return "0" if "0" in factors else reduce(lambda a, b: ("*", a, b), [f for f in factors if f != "1"] or ["1"])


def summed(loops, body):
    return body if body == "0" else reduce(lambda inner, loop: ("sum:", *loop, inner), reversed(loops), body)


def same(reference, variable):
    """1 where the two are one entry, else 0."""
    if name_of(reference) != name_of(variable):
        return "0"
    pairs = zip(subscripts(reference), subscripts(variable), strict=True)
    return times(*[("kron", mine, theirs) for mine, theirs in pairs if mine != theirs])


def derivative(tree, of_reference, variable):
    """`of_reference` gives the derivative of a name or an entry. Its answers may hold the variable's indices."""

    def d(tree):
        if name_of(tree):
            return of_reference(tree)
        op, *operands = tree
        if op in BINDERS:
            index = fresh(tree, variable)
            body = substitute(tree[4], {tree[1]: index})
            holes = {"K": index, "P": tree[2], "Q": tree[3], "A": body, "J": fresh(index, tree, variable)}
            return "0" if (inside := d(body)) == "0" else form(_OF_REDUCTIONS[op], B=inside, **holes)
        if op in ("stop", "kron", "%", "//"):
            return "0"
        if op in ("where", "max", "min"):
            test = operands[0] if op == "where" else ({"max": ">", "min": "<"}[op], *operands)
            branches = [d(each) for each in operands[-2:]]
            return "0" if branches == ["0", "0"] else ("where", test, *branches)
        if op in SLOPES:
            return times(form(SLOPES[op], A=operands[0]), d(operands[0]))
        a, b = operands
        slopes = _OF_OPERATORS[op]
        if op == "^" and b in ("2", "3"):
            slopes = ("2 * A" if b == "2" else "3 * A^2", "0")
        return plus(*[times(form(slope, A=a, B=b), d(each)) for slope, each in zip(slopes, operands, strict=True)])

    return d(tree)


_OF_OPERATORS = {
    "+": ("1", "1"),
    "-": ("1", "-1"),
    "*": ("B", "A"),
    "/": ("1 / B", "-A / B^2"),
    "^": ("B * A^(B - 1)", "A^B * log(A)"),
}
_OF_REDUCTIONS = {
    "sum:": "sum(K in P..Q, B)",
    "mean:": "mean(K in P..Q, B)",
    "prod:": "sum(K in P..Q, prod(J in P..K-1, at(A, K, J)) * B * prod(J in K+1..Q, at(A, K, J)))",
    # Terms that tie on a set of positive measure have one derivative almost everywhere on it.
    "max:": "sum(K in P..Q, where(A == max(J in P..Q, at(A, K, J)), B, 0))"
    " / sum(K in P..Q, where(A == max(J in P..Q, at(A, K, J)), 1, 0))",
    "min:": "sum(K in P..Q, where(A == min(J in P..Q, at(A, K, J)), B, 0))"
    " / sum(K in P..Q, where(A == min(J in P..Q, at(A, K, J)), 1, 0))",
}


def local(tree, variable):
    """With all other names held fixed."""
    return derivative(tree, lambda reference: same(reference, variable), variable)


def total(sheet, tree, variable):
    """Forward mode, through the definitions. There must be no recurrence."""

    def of_reference(reference):
        through = [total(sheet, each.at(reference), variable) for each in sheet.clauses(name_of(reference))]
        return same(reference, variable) if name_of(reference) == name_of(variable) else plus(*through)

    return derivative(tree, of_reference, variable)


def backward(sheet, variable, adjoint):
    """One step of reverse mode: a sum over the entries that read the variable. `adjoint` gives theirs."""
    terms = []
    for reader in sheet.definitions:
        names = {}
        for index, _, _ in reader.loops:
            names[index] = fresh(variable, besides=names.values())
        head, body = (substitute(tree, names) for tree in (reader.head, reader.body))
        loops = [[substitute(each, names) for each in loop] for loop in reader.loops]
        terms.append(summed(loops, times(adjoint(head), local(body, variable))))
    return plus(*terms)
