"""Arrays whose axes are named by indices, and the NumPy code for operations on them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations
from string import ascii_letters

import sympy as sp
from sympy.core.symbol import Str

from bpproof.model.integers import Unknown
from bpproof.numeric.code import ALL, NEW_AXIS, Attribute, Block, Code, Negative, call, infix, method, subscript

Axes = tuple[Unknown, ...]


@dataclass(frozen=True)
class Field:
    """A value for every choice of some indices: an array with one full axis for each, constant in all others."""

    code: Code
    axes: Axes = ()


def constant(value: float) -> Field:
    return Field(sp.Float(value))


NOUGHT, UNIT, MINUS_INFINITY = constant(0.0), constant(1.0), Field(-sp.oo)


def indices_in(fields: Iterable[Field]) -> set[Unknown]:
    return {index for x in fields for index in x.axes}


@dataclass(frozen=True)
class Arrays:
    """Writes operations on fields into a block. `lengths` has the open indices, outermost first."""

    block: Block
    lengths: Mapping[Unknown, Code]
    absorbing: bool = field(default=False, kw_only=True)
    """Whether zero times an undefined value is zero."""
    plain: bool = field(default=False, kw_only=True)
    """Whether to write what is easiest to read, where that is a little slower."""

    def named(self, code: Code, axes: Iterable[Unknown] = ()) -> Field:
        return Field(self.block.let(code), tuple(axes))

    def in_order(self, indices: Collection[Unknown]) -> Axes:
        return tuple(index for index in self.lengths if index in indices)

    def shape(self, axes: Axes) -> list[Code]:
        return [self.lengths[index] for index in axes]

    def may_be_empty(self, index: Unknown) -> bool:
        return True

    def aligned(self, x: Field, axes: Axes) -> Code:
        """Code that NumPy broadcasts against these axes."""
        order = [x.axes.index(index) for index in axes if index in x.axes]
        code = x.code
        if order != sorted(order):
            code = self.block.let(Attribute(code, Str("T")) if len(order) == 2 else method(code, "transpose", *order))
        items = [ALL if index in x.axes else NEW_AXIS for index in axes]
        items = items[items.index(ALL) :] if order else []
        return self.block.let(subscript(code, *items)) if NEW_AXIS in items else code

    def full(self, x: Field, axes: Axes) -> Code:
        """An array with exactly these axes."""
        code = self.aligned(x, axes)
        return code if len(x.axes) == len(axes) else self.block.let(call("numpy.full", self.shape(axes), code))

    def _common_axes(self, operands: Sequence[Field]) -> Axes:
        """The order of the largest operand if it has them all, since that one is then not moved."""
        indices, widest = indices_in(operands), max(operands, key=lambda x: len(x.axes))
        return widest.axes if len(widest.axes) == len(indices) else self.in_order(indices)

    def apply(self, function: str | Code, *operands: Field) -> Field:
        axes = self._common_axes(operands)
        return self.named(call(function, *[self.aligned(x, axes) for x in operands]), axes)

    def real(self, x: Field) -> Field:
        """NumPy's own numbers. Python's would raise where a branch that is not chosen divides by zero."""
        return self.apply("numpy.float64", x)

    def operate(self, left: Field, operator: str, right: Field) -> Field:
        if operator == "+" and (isinstance(right.code, Negative) or (right.code.is_Number and right.code < 0)):
            return self.operate(left, "-", self.negative(right))
        if (operator, right) in (("*", UNIT), ("/", UNIT), ("+", NOUGHT), ("-", NOUGHT)):
            return left
        if (left, operator) == (NOUGHT, "-"):
            return self.negative(right)
        if (left, operator) in ((UNIT, "*"), (NOUGHT, "+")):
            return right
        if self.absorbing and operator in ("*", "/"):
            return self.apply("times" if operator == "*" else "over", left, right)
        if (operator, right) == ("/", NOUGHT):
            right = self.real(right)
        axes = self._common_axes((left, right))
        if operator == "*" and len(left.axes) == len(right.axes) == 1 < len(axes):
            column, row = (left, right) if left.axes[0] is axes[0] else (right, left)
            if self.plain:
                return self.named(call("numpy.outer", column.code, row.code), axes)
            # BLAS writes an outer product faster than broadcasting does.
            return self.named(method(self.aligned(column, axes), "dot", subscript(row.code, NEW_AXIS)), axes)
        return self.named(infix(self.aligned(left, axes), operator, self.aligned(right, axes)), axes)

    def negative(self, x: Field) -> Field:
        if x.code.is_Number:
            return Field(-x.code)
        return replace(x, code=x.code.args[0] if isinstance(x.code, Negative) else Negative(x.code))

    def product(self, factors: Iterable[Field], divisors: Iterable[Field] = ()) -> Field:
        """The smallest operands are combined first."""
        steps = [*((x, "*") for x in factors), *((x, "/") for x in divisors)]
        steps.sort(key=lambda step: len(step[0].axes))
        first = next((step for step in steps if step[1] == "*"), None)
        if first and len(first[0].axes) <= len(steps[min(1, len(steps) - 1)][0].axes):
            steps.remove(first)
            steps.insert(0, first)  # a / b, and not 1 / b * a
        return reduce(lambda result, step: self.operate(result, step[1], step[0]), steps, UNIT)

    def reduce(self, x: Field, operation: str, indices: Collection[Unknown]) -> Field:
        """`operation` is sum, prod or max."""
        missing = [index for index in self.in_order(indices) if index not in x.axes]
        places = [place for place, index in enumerate(x.axes) if index in indices]
        if places:
            axis = places if places[1:] else places[0]
            # A branch that is not chosen may take a maximum of nothing.
            initial = [Str("initial=-numpy.inf")] * any(self.may_be_empty(x.axes[place]) for place in places)
            largest = call("numpy.max", x.code, axis, *initial)
            code = largest if operation == "max" else method(x.code, operation, axis)
            if (operation, places, len(x.axes)) == ("sum", [0], 2) and not self.plain:
                code = call("column_sums", x.code)
            x = self.named(code, [index for index in x.axes if index not in indices])
        for index in missing if operation != "max" else ():
            x = self.operate(x, "*" if operation == "sum" else "**", self.real(Field(self.lengths[index])))
        return x

    def contract(self, factors: Sequence[Field], summed: Collection[Unknown]) -> list[Field]:
        """Factors whose product is the sum of this product. Each step makes the smallest array that it can."""
        factors = list(factors)
        pending = [index for index in self.lengths if index in summed]
        while pending:
            k = min(pending, key=lambda k: len(indices_in(x for x in factors if k in x.axes)))
            group, factors = [x for x in factors if k in x.axes], [x for x in factors if k not in x.axes]
            done = {k} | indices_in(group).intersection(pending) - indices_in(factors)
            while len(group) > 2:
                a, b = min(combinations(group, 2), key=lambda pair: len(indices_in(pair)))
                group.remove(a)
                group[group.index(b)] = self.operate(a, "*", b)
            if len(group) == 2:
                factors.append(self._pair(group[0], group[1], done))
            else:
                factors.append(self.reduce(self.product(group), "sum", done))
            pending = [index for index in pending if index not in done]
        return factors

    def _pair(self, a: Field, b: Field, summed: set[Unknown]) -> Field:
        a, b = (self.reduce(x, "sum", summed - {*other.axes}) for x, other in ((a, b), (b, a)))
        if not self.absorbing:
            return self._matrix_product(a, b, summed)
        total = self._matrix_product(self.apply("finite", a), self.apply("finite", b), summed)
        for x, other in ((a, b), (b, a)):
            undefined = self.real(self.apply("numpy.logical_not", self.apply("numpy.isfinite", x)))
            met = self._matrix_product(undefined, self.real(self.operate(other, "!=", NOUGHT)), summed)
            total = self.apply("numpy.where", met, Field(Str("numpy.nan")), total)
        return total

    def _matrix_product(self, a: Field, b: Field, summed: set[Unknown]) -> Field:
        result = self.in_order(indices_in((a, b)) - summed)
        if next((index in b.axes for index in result if (index in a.axes) != (index in b.axes)), False):
            a, b = b, a  # so that the rows of the result come first, and it need not be transposed
        inner = tuple(index for index in a.axes if index in summed)
        batch = tuple(index for index in result if index in a.axes and index in b.axes)
        rows, columns = (tuple(i for i in x.axes if i not in inner + batch) for x in (a, b))
        if not batch and len(inner) == 1 and len(rows) <= 1 and len(columns) <= 1:
            first, second = self.aligned(a, rows + inner), self.aligned(b, inner + columns)
            code = infix(first, "@", second) if self.plain else method(first, "dot", second)
        elif not (batch or rows or columns):
            code = call("numpy.vdot", a.code, self.aligned(b, inner))
        elif not (rows or columns):
            letters = dict(zip(a.axes, ascii_letters, strict=False))
            left, right, out = ("".join(map(letters.__getitem__, axes)) for axes in (a.axes, b.axes, batch))
            code = call("numpy.einsum", Str(repr(f"{left},{right}->{out}")), a.code, b.code)
        else:
            operands = self.aligned(a, batch + rows + inner), self.aligned(b, batch + inner + columns)
            code = call("batched_product", *operands, len(batch), len(inner))
        return self.named(code, batch + rows + columns)
