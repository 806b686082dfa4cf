"""From an expression as written to its index form, noting what it reads and what must hold for it to fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fractions import Fraction
from functools import cache, partial

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import arithmetic, nodes, terms
from bpproof.model.branches import where
from bpproof.model.facts import Facts
from bpproof.model.functions import FUNCTIONS, ROW_OF_CLASS, t
from bpproof.model.integers import ONE, Linear
from bpproof.model.network import Network
from bpproof.model.reductions import over_all_entries, over_an_index
from bpproof.model.scope import Scope, both, outside
from bpproof.model.statements import Function, Statement
from bpproof.model.subscripts import Subscripts
from bpproof.model.tensors import Indices, Operations, Tensor, scalar, shape_text
from bpproof.model.terms import Range, Term
from bpproof.model.text import text

MOST_NODES = 20_000
MOST_FLOAT_DIGITS = 12


class Pending(Exception):
    """A name whose shape is not known yet, because it is in a recurrence with the one being read."""


@dataclass(frozen=True)
class Read:
    name: str
    member: Linear | None
    scope: Scope


class Elaborator(Subscripts):
    def __init__(self, network: Network, statement: Statement, given: Facts) -> None:
        super().__init__(network, statement, given)
        self.reads: list[Read] = []
        self._calling: list[str] = []
        self._nodes = 0

    def tensor(self, e: sp.Basic, scope: Scope) -> Tensor:
        self._nodes += bool(self._calling)
        if self._nodes > MOST_NODES:
            raise self.statement.error(f"the functions in this statement expand to more than {MOST_NODES:,} parts")
        e = nodes.in_own_nodes(e)
        here = Operations(self, scope, e)
        if not e.args or isinstance(e, nodes.Member):
            return self._leaf(e, scope)
        if e.is_Add or e.is_Mul:
            return here.entrywise(arithmetic.add if e.is_Add else arithmetic.multiply, self._all(e.args, scope))
        if e.is_Pow:
            return self._power(here, *e.args)
        if type(e) in ROW_OF_CLASS:
            return self._builtin(ROW_OF_CLASS[type(e)].name, 0, self.tensor(e.args[0], scope), scope)
        if isinstance(e, (nodes.Quotient, nodes.Remainder)) or (
            isinstance(e, nodes.Entry) and self.is_integer(e, scope)
        ):
            return scalar(terms.Whole(self.linear(e, scope)))
        if isinstance(e, nodes.Reduction):
            return over_an_index(self, e, scope) if len(e.args) > 1 else over_all_entries(self, e, here)
        if type(e) in _ON_TENSORS:
            return _ON_TENSORS[type(e)](here, *self._all(e.args, scope))
        if type(e) in _ON_NODES:
            return _ON_NODES[type(e)](self, here, *e.args)
        if isinstance(e, (Relational, nodes.AllOf, nodes.AnyOf)):
            raise self.statement.error(
                f"`{text(e)}` is a condition, not a number", e, f"write `where({text(e)}, 1, 0)`"
            )
        help = "use `bpproof.d`" if isinstance(e, sp.Derivative) else None
        raise self.statement.error(f"`{e}` is not part of the language", e, help)

    def _all(self, expressions: Sequence[sp.Basic], scope: Scope) -> list[Tensor]:
        return [self.tensor(e, scope) for e in expressions]

    # Names and numbers

    def _leaf(self, e: sp.Basic, scope: Scope) -> Tensor:
        if e.is_Rational or e.is_Float or isinstance(e, nodes.Decimal):
            return scalar(terms.Number(self._number(e)))
        if e is sp.pi or e is sp.E:
            return scalar(terms.Pi() if e is sp.pi else terms.Apply("exp", terms.ONE))
        if self.is_integer(e, scope):
            return scalar(terms.Whole(self.linear(e, scope)))
        if e in scope.names:
            return scalar(scope.names[e])
        name, member = self._name_and_member(e, scope)
        if name in self.network.functions:
            raise self.statement.error(f"`{name}` is a function", e, f"apply it to something: `{name}(...)`")
        if name not in self.network.clauses:
            raise self._unknown(name, e, list(self.network.clauses), f"declare or define it: `input {text(e)}`")
        self.reads.append(Read(name, member, scope))
        return Tensor(self._shape(name, member, scope, e), partial(terms.Ref, name, member))

    def _number(self, e: sp.Basic) -> Fraction:
        if not e.is_Float:
            return e.value if isinstance(e, nodes.Decimal) else Fraction(int(e.p), int(e.q))
        if float(f"{float(e):.{MOST_FLOAT_DIGITS}g}") != float(e):
            cause = f"the float {float(e)!r} looks rounded, and claims are exact"
            raise self.statement.error(cause, e, "use `sympy.Rational`, `sympy.sqrt` or `sympy.pi`")
        return arithmetic.exact(float(e))

    def _name_and_member(self, e: sp.Basic, scope: Scope) -> tuple[str, Linear | None]:
        family, member = e.args if isinstance(e, nodes.Member) else (e, None)
        if not isinstance(family, sp.Symbol):
            raise self.statement.error(f"`{text(e)}` is not a finite real quantity", e)
        return family.name, None if member is None else self.linear(member, scope)

    def _unknown(self, name: str, node: sp.Basic, known: list[str], help: str) -> Exception:
        close = get_close_matches(name, known, n=1)
        return self.statement.error(f"unknown name `{name}`", node, f"did you mean `{close[0]}`?" if close else help)

    def _shape(self, name: str, member: Linear | None, scope: Scope, node: sp.Basic) -> Indices:
        clauses = self.network.clauses[name]
        if not clauses:
            raise Pending(name)
        self.check_member(name, clauses[0].members is not None, member, node)
        if member is None:
            return clauses[0].shape(None)
        clauses, facts = self.network.clauses_at(name, member), self.facts(scope)
        runs = [clause.members for clause in clauses if clause.members]
        self._require_member(member, runs, scope, node)
        possible = [clause for clause in clauses if not facts.excludes(clause.covers(member))] or clauses
        # A run of members states the shape for every member, which one member alone does not.
        shape = max(possible, key=lambda c: bool(c.members and c.members.low is not c.members.high)).shape(member)
        for clause in possible:
            if len(clause.axes) != len(shape):
                raise self.misfit(f"the members that `{text(node)}` may stand for differ in their number of axes", node)
            for size, own in zip(shape, clause.shape(member), strict=True):
                self.meet(size, own, scope.guard([clause.covers(member)]), node)
        return shape

    def _require_member(self, member: Linear, runs: Sequence[Range], scope: Scope, node: sp.Basic) -> None:
        listed = " and ".join(str(run.low) if run.low is run.high else f"{run.low}..{run.high}" for run in runs)
        missing = both(self.facts(scope), [outside(member, run.low, run.high) for run in runs])
        cause = f"an index leaves its range: `{text(node)}` is read, and the only members are {listed}"
        self.require(scope, missing, cause, (member,), node)

    def _entry(self, here: Operations, base: sp.Basic, *subscripts: sp.Basic) -> Tensor:
        if isinstance(base, sp.Symbol) and self.is_integer(base, here.scope) and not self.is_size(base):
            raise self._unknown(base.name, base, list(self.network.clauses), f"declare it: `input {base.name}[n]`")
        whole = self.tensor(base, here.scope)
        used = sum(s != nodes.NEW_AXIS for s in subscripts)
        if used > whole.rank:
            raise self.misfit(
                f"`{text(here.node)}` has too many indices: `{text(base)}` is {shape_text(whole.shape)}", here.node
            )
        sizes = iter(whole.shape)
        shape: list[Linear] = []
        places: list[Linear | int] = []  # for each axis of `whole`: its index, or the axis of the result that gives it
        for subscript in (*subscripts, *[nodes.COLON] * (whole.rank - used)):
            if subscript == nodes.NEW_AXIS:
                shape.append(ONE)
            elif subscript == nodes.COLON:
                places.append(len(shape))
                shape.append(next(sizes))
            else:
                places.append(self.subscript(subscript, next(sizes), here.scope, here.node))
        return Tensor(tuple(shape), lambda i: whole.at(tuple(i[p] if isinstance(p, int) else p for p in places)))

    # Arithmetic and functions

    def _power(self, here: Operations, base: sp.Basic, exponent: sp.Basic) -> Tensor:
        if exponent is sp.S.Half:
            return self._builtin("sqrt", 0, self.tensor(base, here.scope), here.scope)
        if exponent.free_symbols and self.is_integer(exponent, here.scope):
            n = self.linear(exponent, here.scope)
            power = scalar(terms.Whole(n) if n.terms else terms.Number(Fraction(n.constant)))
        else:
            power = self.tensor(exponent, here.scope)
        return here.entrywise(arithmetic.power, [self.tensor(base, here.scope), power])

    def _builtin(self, name: str, order: int, argument: Tensor, scope: Scope) -> Tensor:
        row, parameter = FUNCTIONS[name], terms.Parameter("t")
        if not row.kinked and order == 0:
            return argument.map(partial(terms.Apply, name))
        inner = replace(scope, names={t: parameter})
        body = self.tensor(row.meaning, inner).at(()) if row.kinked else terms.Apply(name, parameter)
        return argument.map(partial(terms.Call, name, parameter, body, order))

    def _call(self, here: Operations, function: sp.Basic, primes: sp.Integer, *given: sp.Basic) -> Tensor:
        name, member = self._name_and_member(function, here.scope)
        order, arguments = int(primes), self._all(given, here.scope)
        if name not in self.network.functions:
            if name not in FUNCTIONS:
                if name in _OTHER_SPELLINGS:
                    raise self.statement.error(f"unknown name `{name}`", here.node, f"write `{_OTHER_SPELLINGS[name]}`")
                words = [*self.network.functions, *FUNCTIONS, *nodes.WORDS]
                raise self._unknown(name, here.node, words, f"declare it: `function {name}`")
            self.check_member(name, False, member, function)
            self._count(name, 1, arguments, here.node)
            return self._builtin(name, order, arguments[0], here.scope)
        declared = self.network.functions[name]
        self.check_member(name, declared.member is not None, member, function)
        names = self._member_of_function(declared, member, here.scope, function)
        if order and (declared.functional or len(declared.parameters) > 1):
            raise self.statement.error(f"`{name}` has no single slope", here.node, f"write `d({name}(...), v)`")
        if declared.functional:
            return Tensor((), lambda _: terms.Functional(name, member, tuple(map(here.array, arguments))))
        self._count(name, len(declared.parameters) or 1, arguments, here.node)
        if declared.body is None:
            return arguments[0].map(partial(terms.Generic, name, member, order))
        return self._given_function(declared, order, arguments, replace(here, scope=replace(here.scope, names=names)))

    def _count(self, name: str, wanted: int, arguments: Sequence[Tensor], node: sp.Basic) -> None:
        if len(arguments) != wanted:
            raise self.statement.error(f"`{name}` takes {wanted} argument(s), not {len(arguments)}", node)

    def _member_of_function(
        self, declared: Function, member: Linear | None, scope: Scope, node: sp.Basic
    ) -> dict[sp.Symbol, Linear]:
        if member is None:
            return {}
        ((variable, low, high),) = declared.loops
        run = Range(self.fresh(variable.name), self.linear(low, Scope()), self.linear(high, Scope()))
        self._require_member(member, [run], scope, node)
        return {variable: member}

    def _given_function(self, declared: Function, order: int, arguments: list[Tensor], here: Operations) -> Tensor:
        parameters = [terms.Parameter(symbol.name) for symbol in declared.parameters]
        names = {**here.scope.names, **dict(zip(declared.parameters, parameters, strict=True))}
        body = self.function_body(declared, replace(here.scope, names=names))
        # Only a function of one argument can be written back as a call by its name.
        name = declared.name if len(parameters) == 1 and declared.member is None else None

        def call(*values: Term) -> Term:
            result = body.at(())
            for parameter, value in zip(parameters, values, strict=True):
                result = terms.Call(name, parameter, result, order, value)
            return result

        return here.entrywise(call, arguments)

    def function_body(self, declared: Function, scope: Scope) -> Tensor:
        if declared.name in self._calling:
            raise declared.error(f"the function `{declared.name}` is defined from itself")
        self._calling.append(declared.name)
        caller, self.free = self.free, {}  # the body sees none of the caller's indices
        try:
            body = self.tensor(declared.body, scope)
        finally:
            stray, self.free = self.free, caller
            self._calling.pop()
        for symbol in stray:
            raise self._unknown(symbol.name, symbol, list(self.network.clauses), "make it a parameter, or declare it")
        if body.shape:
            raise declared.error(f"the function `{declared.name}` must give a number, not {shape_text(body.shape)}")
        return body

    def _derivative(self, here: Operations, u: sp.Basic, v: sp.Basic) -> Tensor:
        if self._calling:
            raise self.statement.error("a function cannot hold a derivative", here.node, "use a prime, as in `f'(t)`")
        name = nodes.in_own_nodes(v)
        while isinstance(name, (nodes.Entry, nodes.Member)):
            name = name.args[0]
        top, bottom = self.tensor(u, here.scope), self.tensor(v, here.scope)
        if not isinstance(name, sp.Symbol) or name.name not in self.network.clauses or name in here.scope.names:
            help = "the second argument is a named quantity or one entry of it; give an expression a name first"
            raise self.statement.error(f"cannot differentiate with respect to `{text(v)}`", v, help)

        def at(i: Indices) -> Term:
            variable = bottom.at(i[top.rank :])
            if not isinstance(variable, terms.Ref):
                raise self.statement.error(f"cannot differentiate with respect to `{text(v)}`", v)
            return terms.Derivative(top.at(i[: top.rank]), variable, total=isinstance(here.node, nodes.D))

        return Tensor(top.shape + bottom.shape, at)

    def _kron(self, here: Operations, i: sp.Basic, j: sp.Basic) -> Tensor:
        return scalar(terms.Where(terms.IndexTest("==", self.difference(i, j, here.scope)), terms.ONE, terms.ZERO))

    def _eye(self, here: Operations, n: sp.Basic) -> Tensor:
        return Tensor((self.linear(n, here.scope),) * 2, lambda i: terms.kron(*i))

    def comparison(self, e: sp.Basic, scope: Scope) -> Tensor:
        """A tensor of tests."""
        if not isinstance(e, Relational):
            raise self.statement.error(f"`{text(e)}` is not a condition", e, "compare with < <= > >= == or !=")
        left, right = (e.rhs, e.lhs) if "<" in e.rel_op else (e.lhs, e.rhs)
        relation = e.rel_op.replace("<", ">")
        if self.is_integer(left, scope) and self.is_integer(right, scope):
            return scalar(terms.IndexTest(relation, self.difference(left, right, scope)))
        return Operations(self, scope, e).entrywise(partial(terms.ValueTest, relation), self._all((left, right), scope))


@cache
def template(formula: sp.Expr) -> tuple[terms.Parameter, Term]:
    """A column of the table of functions, in index form."""
    parameter = terms.Parameter("t")
    return parameter, Elaborator(Network(), Statement(), Facts()).tensor(formula, Scope({t: parameter})).at(())


def _larger(first: Term, *rest: Term) -> Term:
    return terms.Larger(first, _larger(*rest)) if rest else first


def _smaller(*values: Term) -> Term:
    return terms.negative(_larger(*map(terms.negative, values)))


# Declaring one of these as a `function` would make it arbitrary, which is not what its author means.
_OTHER_SPELLINGS = {
    "ln": "log(x)", "dot": "u @ v", "matmul": "A @ B", "transpose": "A.T", "tr": "trace(A)", "inverse": "inv(A)",
    "norm": "sqrt(sum(v^2))", "pow": "x^p", "sign": "where(x > 0, 1, -1)", "diff": "d(u, v)", "grad": "d(u, v)",
}  # fmt: skip
_ON_TENSORS: dict[type, Callable[..., Tensor]] = {
    nodes.MatMul: Operations.matmul,
    nodes.Transpose: Operations.transpose,
    nodes.Outer: Operations.outer,
    nodes.Diag: Operations.diag,
    nodes.Trace: Operations.trace,
    nodes.Inverse: Operations.inv,
    nodes.Det: Operations.det,
    nodes.Softmax: Operations.softmax,
    nodes.Stop: Operations.stop,
    nodes.Maximum: lambda here, *operands: here.entrywise(_larger, operands),
    nodes.Minimum: lambda here, *operands: here.entrywise(_smaller, operands),
}
_ON_NODES: dict[type, Callable[..., Tensor]] = {
    nodes.Entry: Elaborator._entry,
    nodes.Call: Elaborator._call,
    nodes.D: Elaborator._derivative,
    nodes.Partial: Elaborator._derivative,
    nodes.Kron: Elaborator._kron,
    nodes.Eye: Elaborator._eye,
    nodes.Where: where,
}
