"""The source generator: one NumPy function for some quantities of a network that has no derivatives left in it."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeGuard

import numpy
from sympy.core.symbol import Str

from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear
from bpproof.model.network import Clause, Network
from bpproof.model.order import Part
from bpproof.model.terms import Apply, Ref, Term, ValueTest, Where, may_be_undefined
from bpproof.numeric import runtime, schedule
from bpproof.numeric.code import EMPTY_DICT, Block, Code, Names, call, infix, lambdified, subscript
from bpproof.numeric.lowering import array, function_name
from bpproof.numeric.patterns import subtracted_from_one
from bpproof.numeric.places import Place, Variables

_TABLE = {
    name: f"def {name}(t):\n    return {row.numpy.format(t='t')}\n"
    for name, row in FUNCTIONS.items()
    if function_name(name) == name
}
_IMPORTS = {"functools.": "import functools\n", "math.": "import math\n", ": A": "from typing import Any\n"}
"""What a text needs if it holds this."""
_RESERVED = ("Any", "Array", "compute", "careful", "forward", "backward", "functools")


@dataclass(frozen=True)
class Program:
    """`function` takes a value for each name in `arguments`, checks nothing, and returns a tuple of new arrays.

    A tensor is an array of floats, a scalar a `numpy.float64`, a size an int, labels an array of ints, and an
    arbitrary function a tuple of it and its derivatives, up to the order in `slopes`. A family is a dict from member
    to value. The members that the network defines are added to it.
    """

    function: Callable[..., tuple[Any, ...]]
    arguments: tuple[str, ...]
    slopes: dict[str, int]
    speculative: bool
    """Whether it computes branches that are not chosen and may be undefined, which NumPy would warn about."""
    variables: Variables

    def text(self, name: str) -> str:
        """The function's definition, under this name."""
        return inspect.getsource(self.function).replace(self.function.__name__, name, 1)


def module(functions: Sequence[str], instead: Mapping[str, str] | None = None) -> str:
    """A module that needs only NumPy: these definitions, after the helpers that they call, or those `instead`."""
    helpers = _TABLE | {helper.__name__: inspect.getsource(helper) for helper in runtime.HELPERS} | dict(instead or {})
    texts = list(functions)
    for text in texts:
        texts += [
            each for name, each in helpers.items() if re.search(rf"(?<![\w.]){name}\(", text) and each not in texts
        ]
    texts = [*(each for each in helpers.values() if each in texts), *functions]
    standard = [line for word, line in _IMPORTS.items() if any(word in text for text in texts)]
    head = ["".join(standard), "import numpy\n", "Array = Any\n" * any(": Array" in text for text in texts)]
    return "\n\n".join(["\n".join(filter(None, head)), *texts])


@cache
def _namespace() -> dict[str, Any]:
    namespace = {"numpy": numpy, "math": math, **{helper.__name__: helper for helper in runtime.HELPERS}}
    exec("\n".join(_TABLE.values()), namespace)  # the project's own table, and nothing of the user's
    return namespace


def generate(
    network: Network,
    results: Sequence[str],
    derived: Container[str] = (),
    *,
    absorbing: bool = False,
    plain: bool = False,
    taking: Sequence[str] = (),
) -> Program:
    """`results` are distinct names, and `derived` those that the chain rule has given their formulas.

    If `absorbing`, zero times anything is zero in these. If `plain`, no speed is bought at a reader's expense.
    The arguments start with `taking`, whether or not those are read.
    """
    variables = Variables(network, Names([*_namespace(), *_RESERVED]))
    top = Place(Block(variables.names), {}, variables, network.facts, plain=plain)
    groups = schedule.needed(network, results)
    clauses = [network.clauses[name][number] for group in groups for name, number in group]
    given = dict.fromkeys(clause.name for clause in clauses if clause.body is None)
    for name in dict.fromkeys(clause.name for clause in clauses):
        if name not in given and network.is_family(name):
            top.block.assign(variables[name], EMPTY_DICT)
    for name in () if plain else _complemented(clauses):
        variables.denominators[name] = variables.names.new(f"{name}_denominator")
        if network.is_family(name):
            top.block.assign(variables.denominators[name], EMPTY_DICT)
    wanted = set(results)
    # The author's own tests for equality are carried into the gradients, where they must mean what they say.
    bodies = [c.body for name, each in network.clauses.items() if name not in derived for c in each if c.body]
    written = [part for body in bodies for part in body.walk()]
    sharing = not any(isinstance(part, ValueTest) and part.relation == "==" for part in written)
    for group in groups:
        is_derived = all(part.name in derived for part in group)
        _compute(group, wanted, replace(top, absorbing=absorbing and is_derived, sharing=sharing and is_derived))
    returned = [_returned(name, top) for name in results]
    others = (name for name in variables.symbols if name not in network.clauses)
    arguments = tuple(dict.fromkeys((*taking, *given, *others)))
    function = lambdified([variables[name] for name in arguments], top.block, returned, dict(_namespace()))
    computed = {clause.name for clause in clauses}
    branches = variables.branches or (any(name in derived for name in computed) and _branches_later(network, computed))
    speculative = branches and any(_may_fail(clause.body) for clause in clauses if clause.body)
    return Program(function, arguments, variables.slopes, speculative, variables)


def _is_sigmoid(body: Term | None) -> TypeGuard[Apply]:
    return isinstance(body, Apply) and body.function == "sigmoid"


def _complemented(clauses: Sequence[Clause]) -> list[str]:
    read = [subtracted_from_one(part) for clause in clauses if clause.body for part in clause.body.walk()]
    names = {x.name for x in read if isinstance(x, Ref)}
    return list(dict.fromkeys(c.name for c in clauses if c.name in names and _is_sigmoid(c.body)))


def _branches_later(network: Network, computed: set[str]) -> bool:
    """A gradient that is asked for alone passes back through a `where` that is not itself computed."""
    bodies = [c.body for name, each in network.clauses.items() if name not in computed for c in each if c.body]
    wheres = [x for body in bodies for x in body.walk() if isinstance(x, Where)]
    return any(not computed.isdisjoint(network.cone([x.then, x.otherwise])) for x in wheres)


def _may_fail(body: Term) -> bool:
    overflows = any(isinstance(part, Apply) and part.function == "exp" for part in body.walk())
    return overflows or may_be_undefined(body)


def _returned(name: str, at: Place) -> Code:
    first, whole = at.variables.network.clauses[name][0], at.variables[name]
    return call("numpy.copy", whole) if first.members is None and first.body is None and first.axes else whole


def _compute(parts: list[Part], results: set[str], at: Place) -> None:
    network = at.variables.network
    clauses = {part: network.clauses[part.name][part.number] for part in parts}
    runs = {part: clause.members for part, clause in clauses.items() if clause.members}
    first = clauses[parts[0]]
    if first.body is None and (first.name not in results or not runs):
        return
    if not runs or (len(parts) == 1 and runs[parts[0]].low is runs[parts[0]].high):
        _define(first, runs[parts[0]].low if runs else None, first.name in results, at)
        return
    plan = schedule.sweep(network, parts)
    lows, highs = ([getattr(runs[part], end) - lead for part, lead in plan.leads.items()] for end in ("low", "high"))
    (low, start), (high, end) = _outermost(lows, 1, at), _outermost(highs, -1, at)
    counter = at.variables.names.new(runs[parts[0]].index.name[0] or "l")
    outside, count = at.numbered(runs[parts[0]].index, counter)
    inside = outside.within([*([count - low] if low else []), *([high - count] if high else [])])
    for part, lead in plan.leads.items():
        tests = [row for row in clauses[part].covers(count + lead) if not inside.facts.entails(row)]
        place = inside.within(tests) if tests else inside
        _define(clauses[part], count + lead, part.name in results, place)
        if tests:
            conditions = [infix(inside.number(row), ">=", Str("0")) for row in tests]
            inside.block.nest(f"if {' and '.join(['{}'] * len(tests))}:", conditions, place.block)
    bounds = (start, end + 1) if plan.direction > 0 else (end, start - 1, -1)
    at.block.nest("for {} in {}:", (counter, call("range", *bounds)), inside.block)
    at.variables.names.release(counter)


def _outermost(ends: list[Linear], sign: int, at: Place) -> tuple[Linear | None, Code]:
    """The least (`sign` 1) or the greatest of them, if that is the same one at all sizes, and code for it."""
    for end in ends:
        if all(at.facts.entails((other - end) * sign) for other in ends):
            return end, at.number(end)
    return None, at.block.let(call("min" if sign > 0 else "max", *map(at.number, dict.fromkeys(ends))))


def _define(clause: Clause, member: Linear | None, is_result: bool, at: Place) -> None:
    def slot(whole: Code) -> Code:
        return whole if member is None else subscript(whole, at.number(member))

    target, body = slot(at.variables[clause.name]), clause.body
    if clause.members and member:
        at = at.meaning(clause.members.index, member)
    if _is_sigmoid(body) and clause.name in at.variables.denominators:
        pair = at.block.let(call("sigmoid_and_denominator", array(clause.axes, body.argument, at)[0]))
        at.block.assign(slot(at.variables.denominators[clause.name]), subscript(pair, 1))
        code = subscript(pair, 0)
    else:
        code = target if body is None else array(clause.axes, body, at)[0]
    if is_result:
        code = at.block.take(code) if clause.axes else code if at.plain else call("numpy.float64", code)
    at.block.define(target, code)
