"""Formulas as plain trees, read and written without bpproof, so that a fault of its own cannot hide here.

A tree is a name or a number, as a string, or a tuple of an operation and its operands. A reduction over an index is
`("sum:", index, low, high, body)`. Patterns are trees in which the letters of `HOLES` stand for any tree.
"""

import ast
from functools import cache

HOLES = frozenset("ABEIJKPQRT")
BINDERS = {"sum:", "prod:", "max:", "min:", "mean:"}
INDEX_NAMES = [*"kpqrji", *(f"k{number}" for number in range(1, 99))]
RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.MatMult: "@"}
_OPERATORS |= {ast.FloorDiv: "//", ast.Mod: "%", ast.Or: "or", ast.And: "and"}
_STRENGTH = {"or": 1, "and": 2, **dict.fromkeys(RELATIONS.values(), 3), "+": 4, "-": 4, "neg": 6, "^": 7}
_STRENGTH |= dict.fromkeys(["*", "/", "@", "//", "%"], 5)


@cache
def parse(text):
    """Python's own parser reads the text, once `..`, `^`, braces and primes are respelled."""
    for old, new in [("..", " | "), ("^", "**"), ("{", "[{"), ("}", "}]"), ("'", "_")]:
        text = text.replace(old, new)
    return _tree(ast.parse(text.strip(), mode="eval").body)


def _tree(node):
    match node:
        case ast.Name(name) | ast.Constant(name):
            return str(name)
        case ast.Slice():
            return ":"
        case ast.UnaryOp(ast.USub(), operand):
            return "neg", _tree(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) | ast.BoolOp(op, [left, right]):
            return (_OPERATORS | RELATIONS)[type(op)], _tree(left), _tree(right)
        case ast.Attribute(value, "T"):
            return ".T", _tree(value)
        case ast.Subscript(value, ast.Set([member])):
            return "{}", _tree(value), _tree(member)
        case ast.Subscript(value, at):
            return "[]", _tree(value), *map(_tree, at.elts if isinstance(at, ast.Tuple) else [at])
        case ast.Call(ast.Name(name), [ast.Compare(index, [ast.In()], [ast.BinOp(low, _, high)]), body]):
            return f"{name}:", *map(_tree, [index, low, high, body])
        case ast.Call(ast.Name(name), arguments):
            return name.replace("_", "'"), *map(_tree, arguments)
    raise ValueError(ast.dump(node))


def show(tree, implied=lambda index, low, high, body: False, strength=0):
    """`.bp` text, with no more brackets than Python needs. A range that is `implied` is left out."""
    if isinstance(tree, str):
        return tree
    op, *operands = tree
    if op in _STRENGTH:
        own = _STRENGTH[op]
        if op == "neg":
            text = "-" + show(operands[0], implied, own)
        else:
            left, right = (own + 1, own) if op == "^" else (own, own + 1)
            text = f"{show(operands[0], implied, left)} {op} {show(operands[1], implied, right)}"
        return f"({text})" if own < strength else text
    first, *rest = [show(each, implied, 8 * (op in ("[]", ".T") and not at)) for at, each in enumerate(operands)]
    if op in BINDERS:
        over = first if implied(*operands) else f"{first} in {rest[0]}..{rest[1]}"
        return f"{op[:-1]}({over}, {rest[2]})"
    forms = {"[]": f"{first}[{', '.join(rest)}]", "{}": f"{first}{{{''.join(rest)}}}", ".T": f"{first}.T"}
    return forms.get(op) or f"{op}({', '.join([first, *rest])})"


def walk(tree, path=()):
    """Each part, with the path to it."""
    yield path, tree
    if not isinstance(tree, str):
        for at in range(1, len(tree)):
            yield from walk(tree[at], (*path, at))


def put(tree, path, part):
    return (*tree[: path[0]], put(tree[path[0]], path[1:], part), *tree[path[0] + 1 :]) if path else part


@cache
def free(tree):
    """The names that no reduction binds."""
    if isinstance(tree, str):
        return frozenset([tree])
    if tree[0] in BINDERS:
        return free(tree[2]) | free(tree[3]) | (free(tree[4]) - {tree[1]})
    return frozenset().union(*map(free, tree[1:]))


@cache
def operations(tree):
    return frozenset() if isinstance(tree, str) else frozenset([tree[0]]).union(*map(operations, tree[1:]))


def fresh(*trees, besides=()):
    taken = frozenset(besides).union(*map(free, trees))
    return next(name for name in INDEX_NAMES if name not in taken)


def substitute(tree, values):
    """Put trees for free names, all at once and without capture."""
    if isinstance(tree, str):
        return values.get(tree, tree)
    values = {name: value for name, value in values.items() if name in free(tree)}
    if not values:
        return tree
    if tree[0] not in BINDERS:
        return (tree[0], *[substitute(each, values) for each in tree[1:]])
    op, index, low, high, body = tree
    new = fresh(tree, *values.values()) if any(index in free(value) for value in values.values()) else index
    return op, new, substitute(low, values), substitute(high, values), substitute(body, {**values, index: new})


def match(pattern, tree, holes):
    """Whether the tree fits the pattern. What the holes stand for is added to `holes`."""
    if isinstance(pattern, str):
        return holes.setdefault(pattern, tree) == tree if pattern in HOLES else pattern == tree
    same = not isinstance(tree, str) and pattern[0] == tree[0] and len(pattern) == len(tree)
    return same and all(match(mine, theirs, holes) for mine, theirs in zip(pattern[1:], tree[1:], strict=True))


def fill(pattern, holes):
    """The pattern with its holes filled. `at(A, K, I)` is A with I for the index K."""
    if isinstance(pattern, str):
        return holes[pattern] if pattern in HOLES else pattern
    op, *operands = pattern[0], *[fill(each, holes) for each in pattern[1:]]
    return substitute(operands[0], {operands[1]: operands[2]}) if op == "at" else (op, *operands)


def form(text, **holes):
    return fill(parse(text), holes)


def name_of(reference):
    """The name in `x`, `x[i]`, `x{l}` or `x{l}[i]`, or None for any other tree."""
    while not isinstance(reference, str) and reference[0] in ("[]", "{}"):
        reference = reference[1]
    return reference if isinstance(reference, str) else None


def subscripts(reference):
    """The member index, if there is one, and then the entry's."""
    return () if isinstance(reference, str) else (*subscripts(reference[1]), *reference[2:])


def is_integer(tree):
    """Whether the tree is made of whole numbers, sizes, indices and the labels `y` alone."""
    if isinstance(tree, str):
        return tree.isdigit() or tree in ("n", "m", "L", "l") or tree in INDEX_NAMES
    return name_of(tree) == "y" or (tree[0] in ("+", "-", "*", "//", "%", "neg") and all(map(is_integer, tree[1:])))


def values(tree, path=()):
    """The parts that stand for real values, so not subscripts, bounds, exponents or tests on indices."""
    op = None if isinstance(tree, str) else tree[0]
    if op in RELATIONS.values() and is_integer(tree[1]) and is_integer(tree[2]):
        return
    if op not in (*RELATIONS.values(), "and", "or"):
        yield path, tree
    if op not in (None, "[]", "{}", "kron", "//", "%", "partial", "eye"):
        for at in [4] if op in BINDERS else [1] if op in ("d", "^") else range(1, len(tree)):
            yield from values(tree[at], (*path, at))
