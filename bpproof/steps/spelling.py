"""Formulas as SymPy expressions, the way an author writes them: by entry, or in matrix form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, count

import sympy as sp

from bpproof.model import integers, nodes
from bpproof.model.functions import FUNCTIONS
from bpproof.model.integers import Linear, Unknown
from bpproof.model.network import Clause, Network
from bpproof.model.spelling import integer_expression
from bpproof.model.statements import Loop
from bpproof.model.terms import Range
from bpproof.steps.context import Context
from bpproof.steps.formulas import Formula, guard, multiply, opened, power, unused_index
from bpproof.steps.ordering import factors_in_order, oriented, terms_in_order
from bpproof.steps.slopes import without_softmax

Axes = tuple[Range, ...]
_REDUCTIONS = {"sum": nodes.SumOver, "prod": nodes.ProductOver, "largest": nodes.MaxOver, "smallest": nodes.MinOver}
_RELATIONS = {">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne, "<": sp.Lt, "<=": sp.Le}


class NoMatrixForm(Exception):
    """The language cannot say this without subscripts."""


@dataclass(frozen=True)
class Speller:
    network: Network
    taken: frozenset[str]
    """Names that no index may have."""
    habits: Mapping[Linear, Sequence[str]] = field(default_factory=dict)
    """The letters that the author uses for an axis of each size."""
    rename: Callable[[Formula], Formula] = lambda e: e
    """Gives the entry that stands for a slope, if it has a name."""
    letters: Mapping[Unknown, sp.Expr] = field(default_factory=dict)
    matrices: bool = False
    limits: bool = False
    """Whether to write the range of a sum even where the axes imply it."""

    def lettered(self, over: Range, wanted: Iterable[str] = ()) -> Speller:
        used = self.taken | {str(s) for letter in self.letters.values() for s in letter.free_symbols}
        usual = "ijkpqrsuv" if len(self.letters) < 2 and not wanted else "kjipqrsuv"
        names = chain(wanted, self.habits.get(over.high, ()), usual, (f"k{n}" for n in count(1)))
        letter = nodes.index(next(name for name in names if name not in used))
        return replace(self, letters={**self.letters, over.index: letter})

    def integer(self, n: Linear) -> sp.Expr:
        """SymPy's own order would give `2 + i - 2*k`, so anything longer than `l + 1` is put in order here."""
        if len(n.terms) < 2 and not any(u.kind == "floor" for u, _ in n.terms):
            return integer_expression(n, self.letters)
        return self._in_order(n)

    def _in_order(self, n: Linear) -> sp.Expr:
        places = {index: place for place, index in enumerate(self.letters)}
        terms = sorted(
            n.terms, key=lambda t: (t[1] < 0, min(map(places.__getitem__, t[0].free), default=99), repr(t[0]))
        )
        parts = [c * self._unknown(u) for u, c in terms]
        constant = [sp.Integer(n.constant)] * (n.constant != 0 or not parts)
        return nodes.unevaluated(sp.Add, constant + parts if terms and terms[0][1] < 0 else parts + constant)

    def _unknown(self, u: Unknown) -> sp.Expr:
        if u.kind == "floor":
            return nodes.Quotient(self._in_order(u.indices[0]), u.name)
        return integer_expression(u.linear, self.letters)

    def loop(self, over: Range) -> Loop:
        return Loop(self.letters[over.index], self.integer(over.low), self.integer(over.high))

    def whole(self, e: Formula, axes: Axes) -> sp.Expr | None:
        """The tensor with these axes whose entry is `e`, in matrix form."""
        try:
            return self._tensor(e, axes)
        except NoMatrixForm:
            return None

    def _tensor(self, e: Formula, axes: Axes) -> sp.Expr:
        own = tuple(axis for axis in axes if axis.index in e.free)
        if own != axes:
            if not own or any(axis.high is not integers.ONE for axis in axes if axis not in own):
                raise NoMatrixForm
            return nodes.Entry(self._tensor(e, own), *[nodes.COLON if a in own else nodes.NEW_AXIS for a in axes])
        speller = replace(self, matrices=True)
        reads = [p.subscripts for p in e.walk() if p.kind == "entry" and p.free]
        if len(axes) == 2 and e.args and all(each == (axes[1].index.linear, axes[0].index.linear) for each in reads):
            return nodes.Transpose(speller(e, axes[::-1])) if reads else speller(e, axes)
        return speller(e, axes)

    def implies_range(self, e: Formula, over: Range) -> bool:
        """Whether the index stands alone in some axis, and every such axis has this range."""
        sizes = list(self._sizes_at(e, over.index))
        return over.low is integers.ONE and bool(sizes) and all(size is over.high for size in sizes)

    def _sizes_at(self, e: Formula, index: Unknown) -> Iterable[Linear | None]:
        for part in e.walk():
            if part.kind == "entry" and index.linear in part.subscripts:
                shapes = [clause.shape(part.member) for clause in self._clauses(part)]
                found = [
                    s[n] for s in shapes for n, i in enumerate(part.subscripts) if i is index.linear and n < len(s)
                ]
                yield from found
            for label in (u for n in part.indices for u in n.unknowns() if u.kind == "label"):
                shape = self.network.labels[label.name].shape
                yield from (size for size, i in zip(shape, label.indices[2:], strict=True) if i is index.linear)

    def _clauses(self, read: Formula) -> list[Clause]:
        clauses = self.network.clauses_at(read.head[0], read.member)
        possible = [c for c in clauses if not Context(self.network.facts).excludes(c.covers(read.member))]
        return [max(possible or clauses, key=lambda c: bool(c.members and c.members.low is not c.members.high))]

    def __call__(self, e: Formula, axes: Axes = ()) -> sp.Expr:
        """An expression that broadcasts to these axes. Other free indices are written as subscripts."""
        own = tuple(axis for axis in axes if axis.index in e.free)
        if own != axes and e.kind == "mul" and oriented(e)[0] < 0:
            return nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, self(-e, axes)])
        if own != axes and sum(any(a.index in f.free for a in own) for f in e.factors if e.kind == "mul") != 1:
            return _stretched(self(e, own), own, axes)
        if e.kind in ("number", "mul", "power", "guard"):
            return self._product(e, axes)
        if e.kind in _REDUCTIONS:
            return self._reduction(e, axes)
        if e.kind in ("softmax", "inverse", "chain"):
            return self._from_matrix(e, axes)
        if e.kind == "entry":
            return self._entry(e, axes)
        if e.kind == "slope":
            return self._slope(e, axes)
        if e.kind == "add":
            return nodes.unevaluated(sp.Add, [self(term, axes) for term in terms_in_order(e, self.network)])
        indices = [self._fixed(n, axes, as_number=e.kind == "whole") for n in e.indices]
        if e.kind in ("functional", "det"):
            _require_apart(e.free, axes)
            return _operation(e, indices, [self._array(arg) for arg in e.args])
        return _operation(e, indices, [self(arg, axes) for arg in e.args])

    def _fixed(self, n: Linear, axes: Axes, as_number: bool = False) -> sp.Expr:
        _require_apart(n.free, axes)
        return self._in_order(n) if as_number else self.integer(n)

    def _subscripted(
        self, tensor: sp.Expr, subscripts: Sequence[Linear], shape: Sequence[Linear], axes: Axes
    ) -> sp.Expr:
        kept = {axis.index.linear: axis for axis in axes}
        order = tuple(kept[n] for n in subscripts if n in kept)
        if any(n in kept and kept[n].high is not size for n, size in zip(subscripts, shape, strict=True)):
            raise NoMatrixForm
        places = [nodes.COLON if n in kept else self._fixed(n, axes) for n in subscripts]
        result = nodes.Entry(tensor, *places) if len(order) < len(places) else tensor
        if order == axes:
            return result
        if len(axes) == 2 and order == axes[::-1]:
            return nodes.Transpose(result)
        if len(axes) == 1 and len(order) == 2:
            return nodes.Diag(result)
        raise NoMatrixForm

    def _name(self, e: Formula, axes: Axes) -> sp.Expr:
        name = nodes.Named(e.head[0])
        return name if e.member is None else name(self._fixed(e.member, axes))

    def _shape(self, e: Formula) -> tuple[Linear, ...]:
        return self._clauses(e)[0].shape(e.member)

    def _entry(self, e: Formula, axes: Axes) -> sp.Expr:
        return self._subscripted(self._name(e, axes), e.subscripts, self._shape(e), axes)

    def _slope(self, e: Formula, axes: Axes) -> sp.Expr:
        (u, v), named = e.args, self.rename(e)
        operation = nodes.Partial if e.head == "partial" else nodes.D
        if named is e and (not axes or u.kind != "entry"):
            _require_apart(e.free, axes)
            return operation(self(u), self(v))
        tensor = operation(self._name(u, axes), self._name(v, axes)) if named is e else self._name(named, axes)
        return self._subscripted(tensor, u.subscripts + v.subscripts, self._shape(u) + self._shape(v), axes)

    def _open(self, e: Formula) -> tuple[Speller, Range, Formula]:
        over, body = opened(e, unused_index(e.free | frozenset(self.letters)))
        is_member = any(p.kind == "entry" and p.member and over.index in p.member.free for p in body.walk())
        reads = [p.subscripts for p in body.walk() if p.kind == "entry" and over.index in p.free]
        is_row = all(len(each) > 1 and each[0] is over.index.linear for each in reads) and over.high not in self.habits
        usual = (*self.habits.get(over.high, ()), *("ik" if is_row and len(self.letters) < 2 else "k"))
        usual = (*self.habits.get(integers.ZERO, ()), *"lmts") if is_member else usual
        return self.lettered(over, usual), over, body

    def _array(self, e: Formula) -> sp.Expr:
        inner, axes = self, []
        while e.kind == "array":
            inner, axis, e = inner._open(e)
            axes.append(axis)
        return inner._tensor(e, tuple(axes))

    def _from_matrix(self, e: Formula, axes: Axes) -> sp.Expr:
        (array,) = e.args
        if e.kind == "softmax":
            return self._softmax(e, axes)
        _require_apart(array.free, axes)
        if e.kind == "inverse":
            return self._subscripted(nodes.Inverse(self._array(array)), e.indices, array.indices[1:] * 2, axes)
        inner, over, factor = self._open(array)
        ends = zip((factor, factor.args[0]), (over.low, over.high), strict=True)
        shape = [axis.indices[1].substitute({over.index: end}) for axis, end in ends]
        return self._subscripted(nodes.ProductOver(inner._array(factor), *inner.loop(over)), e.indices, shape, axes)

    def _softmax(self, e: Formula, axes: Axes) -> sp.Expr:
        inner, last, body = self._open(e.args[0])
        rows = tuple(axis for axis in axes if axis.index in body.free)
        scores = inner.whole(body, (*rows, last))
        if scores is None:
            return self(without_softmax(e), axes)
        subscripts = [*(axis.index.linear for axis in rows), *e.indices]
        return self._subscripted(nodes.Softmax(scores), subscripts, [a.high for a in (*rows, last)], axes)

    def _reduction(self, e: Formula, axes: Axes) -> sp.Expr:
        _require_apart(integers.free_in(e.indices), axes)
        inner, over, body = self._open(e)
        if self.matrices and e.kind == "sum" and over.low is integers.ONE:
            with suppress(NoMatrixForm):
                return inner._contraction(body, over, axes)
        if self.matrices and not axes and (of_all := self._of_all(e)) is not None:
            return of_all
        if len(axes) > 2 and not any(all(axis.index in f.free for axis in axes) for f in body.factors):
            raise NoMatrixForm  # a batched product with a transpose reads better by entry
        if e.kind == "prod" and len(axes) == 2:
            raise NoMatrixForm  # it would be read as a product of matrices
        operation = _REDUCTIONS[e.kind]
        is_implied = not self.limits and inner.implies_range(body, over) and "guard" not in body.kinds
        written = inner._product(body, axes, inside=over) if body.kind == "mul" else inner(body, axes)
        return operation(written, *inner.loop(over)[: 1 if is_implied else 3])

    def _of_all(self, e: Formula) -> sp.Expr | None:
        """A reduction over all the entries of a tensor."""
        inner, axes, body = self, [], e
        while body.kind == e.kind and body.indices[0] is integers.ONE and not body.indices[1].free - e.free:
            inner, axis, body = inner._open(body)
            axes.append(axis)
        tensor = inner.whole(body, tuple(axes)) if axes else None
        return None if tensor is None else _REDUCTIONS[e.kind](tensor)

    def _contraction(self, body: Formula, over: Range, axes: Axes) -> sp.Expr:
        """A sum over an axis, as `@`."""
        if not axes:
            if len(body.factors) != 2 or all(factor.kind != "sum" for factor in body.factors):
                raise NoMatrixForm
            return nodes.MatMul(*[self._tensor(factor, (over,)) for factor in body.factors])
        *batch, last = axes
        right = multiply(factor for factor in body.factors if last.index in factor.free)
        left = multiply(factor for factor in body.factors if last.index not in factor.free)
        if not batch:
            return nodes.MatMul(self._tensor(right, (last, over)), self._tensor(left, (over,)))
        *batch, row = batch
        if row.index in right.free:
            raise NoMatrixForm
        own = [tuple(axis for axis in batch if axis.index in side.free) for side in (left, right)]
        if any(some != tuple(batch[len(batch) - len(some) :]) for some in own):
            raise NoMatrixForm
        return nodes.MatMul(self._tensor(left, (*own[0], row, over)), self._tensor(right, (*own[1], over, last)))

    def _product(self, e: Formula, axes: Axes, inside: Range | None = None) -> sp.Expr:
        coefficient, factors = oriented(e)
        tests = [f for f in factors if f.kind == "guard" and (f.head != "==" or _is_on_members(f, e))]
        if tests:
            rest = multiply([f for f in factors if f not in tests], max(coefficient, -coefficient))
            guarded = nodes.Where(self._condition(tests, axes), self(rest, axes), 0)
            return guarded if coefficient > 0 else nodes.unevaluated(sp.Mul, [sp.S.NegativeOne, guarded])
        below = [power(f, -1) for f in factors if f.as_power[1] < 0]
        above = factors_in_order([f for f in factors if f.as_power[1] > 0], self.network, list(self.letters), inside)
        top, bottom = self._numerator(above, axes), [self._factor(f, axes) for f in sorted(below, key=lambda f: f.size)]
        numerator, denominator = _written_number(Fraction(coefficient))
        top = [numerator] * (numerator != 1 or not top) + top
        bottom = [denominator] * (denominator != 1) + bottom
        if bottom:
            top.append(nodes.unevaluated(sp.Pow, [nodes.unevaluated(sp.Mul, bottom), sp.S.NegativeOne]))
        return nodes.unevaluated(sp.Mul, top)

    def _numerator(self, factors: list[Formula], axes: Axes) -> list[sp.Expr]:
        if len(axes) == 2 and not any(all(axis.index in f.free for axis in axes) for f in factors):
            sides = [multiply(f for f in factors if axis.index in f.free) for axis in axes]
            if all(side.factors for side in sides):
                outer = nodes.Outer(*[self(side, (axis,)) for side, axis in zip(sides, axes, strict=True)])
                return [*(self._factor(f, ()) for f in factors if all(f not in s.factors for s in sides)), outer]
        return [self._factor(factor, axes) for factor in factors]

    def _factor(self, e: Formula, axes: Axes) -> sp.Expr:
        own = tuple(axis for axis in axes if axis.index in e.free)
        if own != axes:
            return _stretched(self._factor(e, own), own, axes)
        if e.kind == "power":
            return nodes.unevaluated(sp.Pow, [self(e.args[0], axes), sp.Rational(e.head.numerator, e.head.denominator)])
        if e.kind != "guard":
            return self(e, axes)
        if len(own) == 2 and own[0].high is own[1].high and e is guard("==", own[0].index.linear - own[1].index.linear):
            return nodes.Eye(self.integer(own[0].high))
        return nodes.Kron(*self._sides(e.indices[0], axes))

    def _sides(self, n: Linear, axes: Axes) -> tuple[sp.Expr, sp.Expr]:
        """`n` as a difference, with a lone index first where there is one."""
        lone = [u for u, c in n.terms if abs(c) == 1 and u.kind == "index"]
        first = min(lone, key=list(self.letters).index, default=None)
        left = first.linear if first else integers.combine([term for term in n.terms if term[1] > 0], 0)
        right = left - n * (n.coefficient(first) if first else 1)
        return self._fixed(left, axes, as_number=True), self._fixed(right, axes, as_number=True)

    def _condition(self, tests: Sequence[Formula], axes: Axes) -> sp.Basic:
        """Bounds on one expression stand together, the lower one first."""
        found = []
        for test in tests:
            (n,) = test.indices
            moving = integers.combine([(u, c) for u, c in n.terms if u.free], 0)
            free = sorted(moving.terms, key=lambda term: min(map(list(self.letters).index, term[0].free)))
            sign = 1 if (free or n.terms)[0][1] > 0 else -1
            others = [t.indices[0] for t in tests if t is not test and not (t.indices[0] + n).free]
            lower = n if sign > 0 else others[0] if others else None
            if test.head != ">=":
                found.append(((0, 0), _RELATIONS[test.head](*self._sides(n, axes), evaluate=False)))
                continue
            lone = integers.combine((free or n.terms)[:1], 0) * sign
            middle = lower + 1 if others and lower is not None else lone  # as in `1 <= j - k + 1 <= m`
            value, bound = (self._fixed(m, axes, as_number=True) for m in (middle, middle - n * sign))
            pair = (bound, value) if sign > 0 else (value, bound)
            relation = sp.Ge(value, bound, evaluate=False) if sign > 0 and not others else sp.Le(*pair, evaluate=False)
            found.append(((min(map(list(self.letters).index, middle.free), default=0), -sign), relation))
        relations = [relation for _, relation in sorted(found, key=lambda each: each[0])]
        return relations[0] if len(relations) == 1 else nodes.AllOf(*relations)


def _require_apart(indices: frozenset[Unknown], axes: Axes) -> None:
    if any(axis.index in indices for axis in axes):
        raise NoMatrixForm


def _is_on_members(test: Formula, product: Formula) -> bool:
    """Whether a member that the product reads may be missing where the test fails, so that `kron` will not do."""
    members = [part.member for part in product.walk() if part.kind == "entry" and part.member is not None]
    return any(test.free <= member.free for member in members)


def _written_number(value: Fraction) -> tuple[sp.Expr, sp.Expr]:
    """A numerator and a denominator. What was typed as a decimal is written as one."""
    digits = f"{float(value):.12g}"
    if value.denominator >= 10 and value.denominator % 5 == 0 and Fraction(digits) == value and value > 0:
        return nodes.Decimal(digits), sp.S.One
    return sp.Integer(value.numerator), sp.Integer(value.denominator)


def _stretched(tensor: sp.Expr, own: Axes, axes: Axes) -> sp.Expr:
    if not own or own == axes[-len(own) :]:
        return tensor
    return nodes.Entry(tensor, *[nodes.COLON if axis in own else nodes.NEW_AXIS for axis in axes[axes.index(own[0]) :]])


def _operation(e: Formula, indices: list[sp.Expr], args: list[sp.Expr]) -> sp.Expr:
    if e.kind in ("apply", "functional"):
        name, order = e.head if e.kind == "apply" else (e.head, 0)
        if name in FUNCTIONS and e.kind == "apply":
            return FUNCTIONS[name].sympy(*args, evaluate=False)
        return nodes.Call(nodes.Member(sp.Symbol(name), *indices) if indices else sp.Symbol(name), order, *args)
    if e.kind == "where" and e.args[0].kind == "number":
        return nodes.Where(_RELATIONS[e.head.replace(">", "<")](args[1], args[0], evaluate=False), *args[2:])
    if e.kind == "where":
        return nodes.Where(_RELATIONS[e.head](*args[:2], evaluate=False), *args[2:])
    if e.kind == "raised":
        return nodes.unevaluated(sp.Pow, args)
    if e.kind in ("pi", "whole"):
        return indices[0] if indices else sp.pi
    return {"max": nodes.Maximum, "min": nodes.Minimum, "stop": nodes.Stop, "det": nodes.Det}[e.kind](*args)
