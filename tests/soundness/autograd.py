"""A sheet's formulas in PyTorch, straight from the trees. It shares no code with bpproof.

The kernel and the evaluator both start from bpproof's index form, so only this can catch a fault in making that.
"""

import math
import operator
from dataclasses import dataclass, field, replace
from functools import reduce

import torch

from .formulas import BINDERS, RELATIONS, is_integer, name_of, parse, subscripts
from .sheets import SHAPES

OPERATIONS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": operator.pow,
    "//": operator.floordiv, "%": operator.mod, "neg": operator.neg, "@": operator.matmul,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "and": operator.and_, "or": operator.or_, "kron": lambda i, j: (i == j).double(), "stop": torch.detach,
    "max": torch.maximum, "min": torch.minimum, "inv": torch.linalg.inv, ".T": torch.t,
    "softmax": lambda a: a.softmax(-1), "eye": lambda n: torch.eye(int(n)).double(),
    "swish": torch.nn.functional.silu, "softplus": lambda a: torch.logaddexp(a, a * 0),
    "cost": lambda a: (a.cumsum(0).sin() * a).sum(),
}  # fmt: skip
_OWN_NAMES = "exp log sqrt sin cos erf tanh sigmoid relu abs sum mean trace det diag outer"
OPERATIONS |= {name: getattr(torch, name) for name in _OWN_NAMES.split()}
SMALL, LARGE = 1e-6, 1e6


class NoValue(Exception):
    """Undefined here, or too near to a kink, a pole or an overflow for floating point to tell."""


def number(value):
    return torch.as_tensor(value, dtype=torch.float64)


@dataclass(frozen=True)
class Point:
    """`inputs(name, member)` gives a whole input. Each nudge is an entry and the small amount that is added to it."""

    sheet: object
    sizes: dict
    inputs: object
    f: object = parse("sin(t) + t^3 / 3")
    nudges: tuple = ()
    held: object = None
    """Under `partial`, the point that gives the values of names and of inner derivatives."""
    entries: dict = field(default_factory=dict)

    def integer(self, tree, at):
        if isinstance(tree, str):
            return int(tree) if tree.isdigit() else (self.sizes | at)[tree]
        if tree[0] == "[]":
            return int(self.value(tree, at))
        return OPERATIONS[tree[0]](*[self.integer(each, at) for each in tree[1:]])

    def places(self, loops, at):
        if not loops:
            yield at
            return
        index, low, high = loops[0]
        for value in range(self.integer(low, at), self.integer(high, at) + 1):
            yield from self.places(loops[1:], at | {index: value})

    def value(self, tree, at):
        result = self._value(tree, at)
        if not (result.double().abs() < LARGE).all():
            raise NoValue
        return result

    def _value(self, tree, at):
        if isinstance(tree, str) and (tree[0].isdigit() or tree == "pi" or tree in self.sizes | at):
            return number(math.pi if tree == "pi" else float((self.sizes | at).get(tree, tree)))
        if name_of(tree) and all(map(is_integer, subscripts(tree))):
            return self.named(name_of(tree), [self.integer(each, at) for each in subscripts(tree)])
        op, *operands = tree
        if op == "[]":
            keys = [
                {":": slice(None), "None": None}[k] if k in (":", "None") else self.integer(k, at) - 1 for k in tree[2:]
            ]
            return self.value(tree[1], at)[tuple(keys)]
        if op in BINDERS:
            return self._reduction(tree, at)
        if op in ("d", "partial"):
            return (self.held or self)._derivative(*tree, at)
        if op == "where":
            test = self.value(operands[0], at)
            if not test.dim():
                return self.value(operands[1 if test else 2], at)
            return torch.where(test, *[self.value(each, at) for each in operands[1:]])
        if op in ("and", "or") and bool(first := self.value(operands[0], at)) == (op == "or"):
            return first
        arguments = [self.value(each, at) for each in operands]
        _check(op, *arguments)
        return self._function(op, *arguments)

    def _function(self, op, *arguments):
        if op == "f":
            return replace(self, inputs=lambda *_: arguments[0], nudges=(), held=None).value(self.f, {})
        if op.endswith("'"):
            amount = number(0).requires_grad_()
            return _slope(self._function(op[:-1], arguments[0] + amount), amount)
        return OPERATIONS[op](*arguments)

    def _reduction(self, tree, at):
        op, terms = tree[0][:-1], [self.value(tree[4], each) for each in self.places([tree[1:4]], at)]
        if op == "sum":
            return sum(terms, number(0))
        if op == "prod":
            is_matrix = not {"M", "N", "S", "x"}.isdisjoint(_whole_names(tree[4]))
            empty = torch.eye(self.sizes["n"]).double() if is_matrix else number(1)
            return reduce(operator.matmul if is_matrix else operator.mul, terms, empty)
        if not terms:
            raise NoValue
        return (
            sum(terms) / len(terms)
            if op == "mean"
            else reduce(lambda a, b: _check(op, a, b) or OPERATIONS[op](a, b), terms)
        )

    def named(self, name, place):
        """An entry, or a whole input. The member of a family comes first in `place`."""
        if self.held:
            value, nudges = self.held.named(name, place), self.nudges[-1:]
        elif self.sheet.clauses(name):
            key = name, *place
            if key not in self.entries:
                self.entries[key] = self.value(*self._definition(name, place))
            value, nudges = self.entries[key], self.nudges
        else:
            member, rest = (place[0], place[1:]) if name == "w" else (None, place)
            value, nudges = self.inputs(name, member)[tuple(k - 1 for k in rest)], self.nudges
        for moved, entry, amount in nudges:
            if moved == name and entry[: len(place)] == place:
                direction = torch.zeros_like(value)
                direction[tuple(k - 1 for k in entry[len(place) :])] = 1
                value = value + direction * amount
        return value

    def _definition(self, name, place):
        for clause in self.sheet.clauses(name):
            for at in self.places(clause.loops, {}):
                if [self.integer(each, at) for each in subscripts(clause.head)] == place:
                    return clause.body, at
        raise LookupError(f"{name}{place} is not defined")

    def _derivative(self, op, body, variable, at):
        name, place = name_of(variable), [self.integer(each, at) for each in subscripts(variable)]
        shape = self.named(name, place).shape
        if shape:
            slopes = [self._derivative(op, body, ("[]", variable, str(k + 1)), at) for k in range(shape[0])]
            return torch.stack(slopes, slopes[0].dim() - len(shape) + 1)
        amount = number(0).requires_grad_()
        moved = replace(self, nudges=(*self.nudges, (name, place, amount)), entries={})
        if op == "partial":
            moved, (body, at) = replace(moved, held=self), self._definition(body, [])
        return _slope(moved.value(body, at), amount)


def _whole_names(tree):
    return {tree} if isinstance(tree, str) else set() if tree[0] == "[]" else set().union(*map(_whole_names, tree[1:]))


def _slope(value, amount):
    value = value + 0 * amount
    slopes = [torch.autograd.grad(each, amount, create_graph=True)[0] for each in value.flatten()]
    return torch.stack(slopes).reshape(value.shape)


def _check(op, a, b=None):
    """A tie is taken as exact, except under a derivative, where autograd would pick a side."""
    if op in (*RELATIONS.values(), "max", "min", "relu", "abs"):
        gap = (a if b is None else a - b).abs()
        trouble = (gap < SMALL) & ((gap > 0) | gap.requires_grad)
    elif op == "^":
        trouble = a < SMALL if b.requires_grad or b != b.round() else (a.abs() < SMALL) & (b < 0)
    elif op == "inv":
        trouble = torch.linalg.svdvals(a).min() < 1e-3
    else:
        trouble = b.abs() < SMALL if op == "/" else a < SMALL if op in ("log", "sqrt") else number(0)
    if trouble.any():
        raise NoValue


def _inputs(random, sizes, known):
    """Random inputs that meet the assumptions, where `known` has none."""

    def entries(shape, draw):
        return [entries(shape[1:], draw) for _ in range(shape[0])] if shape else draw()

    low = random.choice([-2, -2, 0.1])
    draws = {
        "y": lambda: random.randint(1, sizes["m"]),
        "mask": lambda: random.randrange(2),
        "eps": lambda: random.uniform(0.1, 2),
    }
    known = {"zero": number(0), "pair": number([1, -0.5]), **known}

    def inputs(name, member):
        key = name if member is None else f"{name}{{{member}}}"
        if key not in known:
            shape = [Point(None, sizes, None).integer(parse(size), {}) for size in SHAPES.get(name, ())]
            value = number(entries(shape, draws.get(name, lambda: random.uniform(low, 2))))
            known[key] = value + value.T if name == "S" else value / value.sum() if name == "share" else value
        return known[key]

    return inputs


def _sizes(random, sheet):
    return {name: n if isinstance(n, int) else random.randint(2 if n else 1, 3) for name, n in sheet.sizes.items()}


def _sides(point, claim, at):
    if claim.condition and not point.value(claim.condition, at):
        raise NoValue
    return [point.value(side, at).detach() for side in (claim.left, claim.right)]


def agreements(random, sheet, claim, points=3):
    """Whether the sides are equal, at each of some random places where both have a value."""
    for _ in range(points):
        sizes = _sizes(random, sheet)
        point = Point(sheet, sizes, _inputs(random, sizes, {}))
        places = list(point.places(claim.loops, {}))
        for at in random.sample(places, min(3, len(places))):
            try:
                yield torch.allclose(*_sides(point, claim, at), rtol=1e-6, atol=1e-6)
            except NoValue:
                continue


def confirms(random, sheet, claim, found):
    """Whether the sides have the values that the refuter's counterexample states. None if that cannot be told."""
    sizes = _sizes(random, sheet) | found.sizes
    if any("..." in text or "[" in name for name, text in found.values.items()) or "cost" in str(found.functions):
        return None
    bare = Point(sheet, sizes, None)
    known = {
        name: _literal(bare, parse(text.replace("[", "stack(").replace("]", ")")))
        for name, text in found.values.items()
    }
    point = Point(sheet, sizes, _inputs(random, sizes, known), parse(found.functions.get("f(t)", "t")))
    try:
        sides = torch.broadcast_tensors(*_sides(point, claim, found.indices))
    except NoValue:
        return None
    stated = [_literal(bare, parse(text)) for text in (found.left, found.right)]
    left, right = (torch.isclose(side, value, rtol=1e-4, atol=1e-6) for side, value in zip(sides, stated, strict=True))
    return bool((left & right).any())


def _literal(point, tree):
    return torch.stack([_literal(point, each) for each in tree[1:]]) if tree[0] == "stack" else point._value(tree, {})
