"""From a parse tree to unevaluated SymPy nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import normalize

import sympy as sp
from lark import Token, Tree

from bpproof.model import nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.source import InputError, Span
from bpproof.read.syntax import Text

MOST_DIGITS = 1000
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "=": sp.Eq, "==": sp.Eq, "!=": sp.Ne}
_INFIX = {"@": nodes.MatMul, "//": nodes.Quotient, "%": nodes.Remainder}
_FIXED = {node.word: node for node in nodes.ARITY}


def name_of(tree: Any) -> str | None:
    return normalize("NFC", str(tree.children[0])) if isinstance(tree, Tree) and tree.data == "name" else None


@dataclass(frozen=True)
class Expressions:
    """Reads the expressions of one statement. `kinds` says what the file declares each name to be."""

    text: Text
    kinds: Mapping[str, str]
    bound: Mapping[str, sp.Symbol] = field(default_factory=dict)
    """Indices and parameters that the statement introduces by name. They hide a quantity of the same name."""
    in_subscript: bool = False
    spans: dict[sp.Basic, Span] = field(default_factory=dict)

    def __call__(self, tree: Any) -> sp.Expr:
        node = getattr(self, f"_{tree.data}")(tree, *tree.children)
        self.spans.setdefault(node, self.text.span_of(tree))
        return node

    def error(self, cause: str, tree: Tree | Token, help: str | None = None) -> InputError:
        return InputError(cause, self.text.span_of(tree), help)

    def binding(self, symbols: Sequence[sp.Symbol]) -> Expressions:
        return replace(self, bound={**self.bound, **{symbol.name: symbol for symbol in symbols}})

    def integer(self, tree: Any) -> sp.Expr:
        return replace(self, in_subscript=True)(tree)

    def index(self, tree: Any) -> sp.Symbol:
        name = name_of(tree)
        if name is None:
            raise self.error("an index name is needed here", tree, "use a plain name such as `k`")
        self.spans.setdefault(nodes.index(name), self.text.span_of(tree))
        return nodes.index(name)

    def _name(self, tree: Tree, _: Token) -> sp.Expr:
        name = name_of(tree) or ""
        kind = self.kinds.get(name)
        if name in self.bound:
            if kind == "quantity" and self.bound[name].is_integer and not self.in_subscript:
                raise self.error(f"`{name}` could be the index or the quantity", tree, "rename the index")
            return self.bound[name]
        if kind is None:
            return sp.pi if name in ("pi", "π") else nodes.index(name)
        return nodes.size(name) if kind == "size" else sp.Symbol(name) if kind == "function" else nodes.Named(name)

    def _whole(self, tree: Any) -> sp.Expr:
        """What a subscript or a member is attached to. That is never an index."""
        name = name_of(tree)
        if name is None:
            return self(tree)
        node = nodes.size(name) if self.kinds.get(name) == "size" else nodes.Named(name)
        self.spans.setdefault(node, self.text.span_of(tree))
        return node

    def _number(self, tree: Tree, digits: Token) -> sp.Expr:
        exponent = digits.lower().partition("e")[2]
        if len(digits) > MOST_DIGITS or abs(int(exponent or 0)) > MOST_DIGITS:
            raise self.error(f"a number may have at most {MOST_DIGITS} digits", tree)
        return sp.Integer(int(digits)) if digits.isdigit() else nodes.Decimal(str(digits))

    def _brackets(self, tree: Tree, inner: Tree) -> sp.Expr:
        return self(inner)

    def _sum(self, tree: Tree, first: Tree, *rest: Any) -> sp.Expr:
        signed = zip(("+", *rest[::2]), (first, *rest[1::2]), strict=True)
        return nodes.unevaluated(sp.Add, [_signed(sign, self._value(term)) for sign, term in signed])

    def _signed(self, tree: Tree, sign: Token, operand: Tree) -> sp.Expr:
        return _signed(sign, self._value(operand))

    def _product(self, tree: Tree, first: Tree, *rest: Any) -> sp.Expr:
        factors = [self._value(first)]
        for operator, operand in zip(rest[::2], map(self._value, rest[1::2]), strict=True):
            if operator in _INFIX:
                factors = [_INFIX[operator](nodes.unevaluated(sp.Mul, factors), operand)]
            else:
                factors.append(operand if operator == "*" else nodes.unevaluated(sp.Pow, [operand, sp.S.NegativeOne]))
        return nodes.unevaluated(sp.Mul, factors)

    def _power(self, tree: Tree, base: Tree, _: Token, exponent: Tree) -> sp.Expr:
        if name_of(exponent) == "T" and "T" not in self.kinds and "T" not in self.bound:
            raise self.error("unknown name `T`", exponent, "a transpose is written `A.T`")
        return nodes.unevaluated(sp.Pow, [self._value(base), self._value(exponent)])

    def _value(self, tree: Any) -> sp.Expr:
        node = self(tree)
        if not isinstance(node, sp.Expr):
            raise self.error("a condition is not a number", tree, "write `where(condition, 1, 0)`")
        return node

    def _comparison(self, tree: Tree, *parts: Any) -> sp.Basic:
        sides = [self._value(side) for side in parts[::2]]
        tests = [sp.Basic.__new__(_RELATIONS[r], a, b) for a, r, b in zip(sides, parts[1::2], sides[1:], strict=False)]
        return tests[0] if len(tests) == 1 else nodes.AllOf(*tests)

    def _conjunction(self, tree: Tree, *parts: Tree) -> sp.Basic:
        return nodes.AllOf(*map(self, parts))

    def _condition(self, tree: Tree, *parts: Tree) -> sp.Basic:
        return nodes.AnyOf(*map(self, parts))

    def _member(self, tree: Tree, family: Tree, member: Tree) -> sp.Expr:
        if name_of(family) is None:
            raise self.error("only a name has members", tree, "the member comes first: `W{l}[i,j]`")
        return nodes.Member(self._whole(family), self.integer(member))

    def _entry(self, tree: Tree, base: Tree, *subscripts: Tree) -> sp.Expr:
        indices = [nodes.NEW_AXIS if name_of(s) == "None" else self.integer(s) for s in subscripts]
        return nodes.Entry(self._whole(base), *indices)

    def _colon(self, tree: Tree) -> sp.Basic:
        return nodes.COLON

    def _transpose(self, tree: Tree, operand: Tree, _: Token) -> sp.Expr:
        return nodes.Transpose(self._value(operand))

    def _prime(self, tree: Tree, operand: Tree) -> sp.Expr:
        raise self.error(
            "a prime belongs between a function and its argument", tree, "write `f'(z)`, or `A.T` for a transpose"
        )

    def _bound(self, tree: Tree, *_: Tree) -> sp.Expr:
        raise self.error(
            "a range belongs in sum, mean, prod, max or min, before the body", tree, "write `sum(k in 1..n, ...)`"
        )

    def _call(self, tree: Tree, callee: Any, *arguments: Tree) -> sp.Expr:
        primes, member = 0, None
        while callee.data == "prime" or (callee.data == "member" and member is None):
            primes += callee.data == "prime"
            member = self.integer(callee.children[1]) if callee.data == "member" else member
            callee = callee.children[0]
        name = name_of(callee)
        plain = not primes and member is None
        if name is None or (self.kinds.get(name, "function") != "function" and name not in (*nodes.WORDS, *FUNCTIONS)):
            raise self.error("only a function can be called", tree, "write `*` for a product, and `[...]` for an entry")
        if self.kinds.get(name) != "function" and plain:
            if name in nodes.REDUCTIONS:
                return self._reduction(tree, name, arguments)
            if name in _FIXED:
                return self._fixed(tree, _FIXED[name], arguments)
            if name in FUNCTIONS and len(arguments) == 1:
                return FUNCTIONS[name].sympy(self._value(arguments[0]), evaluate=False)
        function = sp.Symbol(name) if member is None else nodes.Member(sp.Symbol(name), member)
        return nodes.Call(function, primes, *map(self._value, arguments))

    def _fixed(self, tree: Tree, node: type[nodes.Operation], arguments: Sequence[Tree]) -> sp.Expr:
        if len(arguments) != nodes.ARITY[node]:
            raise self.error(f"`{node.word}` takes {nodes.ARITY[node]} argument(s), not {len(arguments)}", tree)
        if node is nodes.Where:
            return node(self(arguments[0]), *map(self._value, arguments[1:]))
        return node(*map(self.integer if node in (nodes.Kron, nodes.Eye) else self._value, arguments))

    def _reduction(self, tree: Tree, word: str, arguments: Sequence[Any]) -> sp.Expr:
        *heads, body = arguments
        if word in ("max", "min") and heads and not all(self._runs_over(head, body) for head in heads):
            return (nodes.Maximum if word == "max" else nodes.Minimum)(*map(self._value, arguments))
        if not heads:
            return nodes.REDUCTIONS[word](self._value(body))
        head = heads[0]
        index = self.index(head.children[0] if head.data == "bound" else head)
        bounds = [self.integer(bound) for bound in head.children[1].children] if head.data == "bound" else []
        inside = self.binding([index])
        inner = inside._reduction(tree, word, arguments[1:]) if heads[1:] else inside._value(body)
        return nodes.REDUCTIONS[word](inner, index, *bounds)

    def _runs_over(self, head: Tree, body: Tree) -> bool:
        """`max(k, x[k])` runs over an index, and `max(t, 0)` compares two values."""
        name = name_of(head)
        if name is None or name in self.kinds:
            return head.data == "bound"
        return any(name_of(s) == name for entry in body.find_data("entry") for s in entry.children[1:])


def _signed(sign: str, operand: sp.Expr) -> sp.Expr:
    if sign == "+":
        return operand
    return -operand if operand.is_Integer else nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, operand])
