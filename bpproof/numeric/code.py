"""Array code as SymPy expressions, the blocks that hold it, and its way through `sympy.lambdify`."""

from __future__ import annotations

import builtins
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy as sp
from sympy.core.symbol import Str
from sympy.printing.numpy import NumPyPrinter
from sympy.printing.precedence import PRECEDENCE

Code: TypeAlias = sp.Expr
TEMPORARY = "tmp"
LONGEST_LINE = 12
"""A value that is used once is written where it is used, until a line has about this many operations."""

RELATIONS = {">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal"}
"""NumPy's names for them."""
_LEVELS = {
    "**": "Pow",
    "*": "Mul",
    "/": "Mul",
    "//": "Mul",
    "@": "Mul",
    "+": "Add",
    "-": "Add",
    "&": "BitwiseAnd",
    "or": "Or",
}


class Node(sp.Expr):
    """Nothing here evaluates or reorders itself: the order of operations on arrays decides their cost."""

    is_commutative = True
    precedence = PRECEDENCE["Atom"]


class Infix(Node):
    """Infix(operator, left, right)"""

    @property
    def precedence(self) -> int:
        return PRECEDENCE[_LEVELS.get(self.args[0].name, "Relational")]


class Negative(Node):
    precedence = PRECEDENCE["Mul"]


class Invocation(Node):
    """Invocation(function, *arguments)"""


class Attribute(Node):
    """Attribute(value, name)"""


class Subscript(Node):
    """Subscript(value, *items)"""


class Slice(Node):
    """Slice(start, stop[, step])"""


class Conditional(Node):
    """Conditional(test, then, otherwise)"""

    precedence = PRECEDENCE["Lambda"]


class Members(Node):
    """Members(key, value, key, value, ...): a dict."""


class Target(Node):
    """Target(prefix, variable): the left side of an assignment, after the loop or branch that it opens."""


ALL, NEW_AXIS, EMPTY_DICT = Str(":"), Str("None"), Members()


def infix(left: Code, operator: str, right: Code) -> Code:
    return Infix(Str(operator), left, right)


def call(function: str | Code, *arguments: Any) -> Code:
    return Invocation(Str(function) if isinstance(function, str) else function, *map(_code, arguments))


def method(value: Code, name: str, *arguments: Any) -> Code:
    return call(Attribute(value, Str(name)), *arguments)


def subscript(value: Code, *items: Any) -> Code:
    return Subscript(value, *map(_code, items))


def _code(value: Any) -> Code:
    if isinstance(value, (tuple, list)):
        return sp.Tuple(*map(_code, value), sympify=False)
    return sp.Integer(value) if isinstance(value, int) else value


class Printer(NumPyPrinter):
    def _print_Str(self, text: Str) -> str:
        return text.name

    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Infinity(self, _: Code) -> str:
        return "numpy.inf"

    def _print_NegativeInfinity(self, _: Code) -> str:
        return "-numpy.inf"

    def _print_Tuple(self, items: sp.Tuple) -> str:
        return f"({self._listed(items)}{',' * (len(items) == 1)})"

    def _print_Infix(self, e: Infix) -> str:
        operator, left, right = e.args
        # Floating point is not associative, so brackets on the right stay.
        first = self.parenthesize(left, e.precedence, strict=operator.name != "**" and operator.name in _LEVELS)
        return f"{first} {operator.name} {self.parenthesize(right, e.precedence)}"

    def _print_Negative(self, e: Negative) -> str:
        return f"-{self.parenthesize(e.args[0], e.precedence)}"

    def _print_Invocation(self, e: Invocation) -> str:
        return f"{self._print(e.args[0])}({self._listed(e.args[1:])})"

    def _print_Attribute(self, e: Attribute) -> str:
        return f"{self._primary(e.args[0])}.{e.args[1].name}"

    def _print_Subscript(self, e: Subscript) -> str:
        return f"{self._primary(e.args[0])}[{self._listed(e.args[1:])}]"

    def _print_Slice(self, e: Slice) -> str:
        return ":".join(map(self._print, e.args))

    def _print_Conditional(self, e: Conditional) -> str:
        test, then, otherwise = (self.parenthesize(part, e.precedence) for part in e.args)
        return f"{then} if {test} else {otherwise}"

    def _print_Members(self, e: Members) -> str:
        pairs = zip(e.args[::2], e.args[1::2], strict=True)
        return "{" + ", ".join(f"{key}: {self._print(value)}" for key, value in pairs) + "}"

    def _print_Target(self, e: Target) -> str:
        return e.args[0].name + self._print(e.args[1])

    def _primary(self, e: Code) -> str:
        return self.parenthesize(e, PRECEDENCE["Func"], strict=True)

    def _listed(self, items: Iterable[Code]) -> str:
        return ", ".join(map(self._print, items))


class Names:
    """Makes every identifier. A user's name only suggests one: its ASCII letters and digits, made unique."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist, *vars(builtins), "builtins"}
        self._counts: Counter[str] = Counter()

    def new(self, suggestion: str) -> sp.Symbol:
        spelled = "".join(c if c.isascii() else unicodedata.name(c, "x").split()[-1].lower() for c in suggestion)
        name = stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", spelled) or "v"
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return sp.Symbol(name)

    def release(self, name: sp.Symbol) -> None:
        self._taken.remove(name.name)


@dataclass
class Assignment:
    target: Code
    value: Code
    temporary: bool = False


@dataclass
class Nested:
    """`header`, with each `{}` filled by a part, and the block under it."""

    header: str
    parts: tuple[Code, ...]
    block: Block


class Block:
    """Assignments in order. An expression that this block or an outer one has computed is not computed again."""

    def __init__(self, names: Names, outer: Block | None = None) -> None:
        self.names, self.outer = names, outer
        self.steps: list[Assignment | Nested] = []
        self.values: dict[Code, Code] = {}
        """The expression behind each temporary of this block."""
        self._known: dict[Code, Code] = {}

    def inner(self) -> Block:
        return Block(self.names, self)

    def let(self, value: Code) -> Code:
        block: Block | None = self
        while block is not None:
            if value in block._known:
                return block._known[value]
            block = block.outer
        temporary = self._known[value] = self.names.new(TEMPORARY)
        self.values[temporary] = value
        self.steps.append(Assignment(temporary, value, temporary=True))
        return temporary

    def assign(self, target: Code, value: Code) -> None:
        self.steps.append(Assignment(target, value))

    def define(self, target: Code, value: Code) -> None:
        """Assign to a target that never changes afterwards, so that it can stand for the value."""
        self.assign(target, value)
        if value in self.values:
            self._known[self.values[value]] = target

    def take(self, value: Code) -> Code:
        """The value as an array of its own: a copy, unless this block has made it and not given it away."""
        root = value
        while (step := self.values.get(root)) is not None and (base := _viewed(step)) is not None:
            root = base
        is_new = isinstance(value, Negative) or self.values.pop(root, None) is not None
        return value if is_new else method(value, "copy")

    def nest(self, header: str, parts: Sequence[Code], block: Block) -> None:
        self.steps.append(Nested(header, tuple(parts), block))


def _viewed(e: Code) -> Code | None:
    """The array whose memory the expression may share."""
    if isinstance(e, Invocation) and isinstance(e.args[0], Attribute) and e.args[0].args[1].name == "transpose":
        e = e.args[0]
    return e.args[0] if isinstance(e, (Subscript, Attribute)) else None


def _leaves(e: Code) -> Iterator[Code]:
    if e.is_Symbol:
        yield e
    for part in e.args:
        yield from _leaves(part)


def _prune(block: Block, uses: Counter[Code]) -> None:
    """Count the uses of each variable, dropping the temporaries that have none."""
    kept = []
    for step in reversed(block.steps):
        if isinstance(step, Nested):
            _prune(step.block, uses)
            read = step.parts
        elif step.temporary and not uses[step.target]:
            continue
        else:
            read = (step.value,) if step.temporary else (step.value, step.target)
        uses.update(leaf for e in read for leaf in _leaves(e))
        kept.append(step)
    block.steps = kept[::-1]


def _lines(block: Block, uses: Counter[Code]) -> Iterator[Assignment | Nested]:
    """The steps, with a temporary that is used once, and in this very block, written where it is used."""
    assignments = [step for step in block.steps if isinstance(step, Assignment)]
    used_here = {leaf for step in assignments for leaf in _leaves(step.value)}
    renamed = {step.value for step in assignments if not step.temporary}
    waiting: dict[Code, Code] = {}
    lengths: Counter[Code] = Counter()
    for step in block.steps:
        if isinstance(step, Nested):
            yield step
            continue
        value, length = step.value.xreplace(waiting), 1 + sum(lengths[leaf] for leaf in _leaves(step.value))
        fits = length < LONGEST_LINE or step.target in renamed
        if step.temporary and uses[step.target] == 1 and step.target in used_here and fits:
            waiting[step.target], lengths[step.target] = value, length
        else:
            yield Assignment(step.target, value)


def _flattened(block: Block, uses: Counter[Code], opening: str, depth: int) -> Iterator[tuple[Code, Code]]:
    """`sympy.lambdify` prints only assignments, so the head of a loop or branch rides on the first one under it."""
    for step in _lines(block, uses):
        opening += "    " * depth
        if isinstance(step, Nested):
            header = step.header.format(*map(Printer().doprint, step.parts))
            yield from _flattened(step.block, uses, f"{opening}{header}\n    ", depth + 1)
        else:
            yield Target(Str(opening), step.target), step.value
        opening = ""


def lambdified(
    arguments: Sequence[sp.Symbol], block: Block, results: Sequence[Code], namespace: dict[str, Any]
) -> Callable[..., tuple[Any, ...]]:
    """The function that runs the block and returns the results. `inspect.getsource` gives its text."""
    uses = Counter(leaf for result in results for leaf in _leaves(result))
    _prune(block, uses)
    steps = list(_flattened(block, uses, "", 0))
    return sp.lambdify(
        list(arguments), _code(results), modules=[namespace], printer=Printer(), use_imps=False, dummify=False,
        cse=lambda returned: (steps, returned), docstring_limit=0,
    )  # fmt: skip
