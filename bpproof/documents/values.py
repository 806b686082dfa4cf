"""Formulas in `.bp` text with their shapes, and the ways in which two of them can be multiplied or added."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from bpproof.documents.shapes import Axis, Misfit, Sizes

SUM, PRODUCT, POWER, ATOM = range(4)
MOST_FACTORS, MOST_GROUPINGS = 10, 6


@dataclass(frozen=True)
class Jacobian:
    """The derivative of one tensor in another, which a gradient can be passed back through."""

    word: str
    top: Value
    bottom: Value


@dataclass(frozen=True)
class Value:
    text: str
    axes: tuple[Axis, ...] = ()
    row: bool = False
    binds: int = ATOM
    jacobian: Jacobian | None = None
    oriented: bool = False
    """Whether a subscript such as `:, *` says that it is a row or a column."""

    @property
    def rank(self) -> int:
        return len(self.axes)

    def within(self, binds: int) -> str:
        return self.text if self.binds >= binds else f"({self.text})"

    def spelled(self, text: str, binds: int = ATOM) -> Value:
        return Value(text, self.axes, self.row, binds, oriented=self.oriented)

    @property
    def transposed(self) -> Value:
        if self.rank < 2:
            return replace(self, row=not self.row)
        if self.rank > 2:
            return self
        return Value(f"{self.within(ATOM)}.T", self.axes[::-1], jacobian=self.jacobian)


class Algebra:
    """`unify` makes sizes equal, for a definition; `strict` raises Misfit; `force` leaves the misfit to the refuter."""

    def __init__(self, sizes: Sizes, mode: Literal["unify", "strict", "force"], turning: bool = False) -> None:
        """With `turning`, a vector is a row or a column as each product needs."""
        self.sizes, self.mode, self.turning = sizes, mode, turning

    def meet(self, left: Sequence[Axis], right: Sequence[Axis]) -> None:
        if self.mode == "force":
            return
        if len(left) != len(right):
            raise Misfit("the numbers of axes differ")
        for a, b in zip(left, right, strict=True):
            if self.mode == "unify":
                self.sizes.unify(a, b)
            elif not self.sizes.same((a,), (b,)):
                raise Misfit("two axes of different size meet")

    def entrywise(self, left: Value, sign: str, right: Value, by_rows: bool = False) -> Value:
        """A vector beside a matrix is repeated along the axis that it lacks."""
        if {left.rank, right.rank} == {1, 2}:
            vector, matrix = (left, right) if left.rank == 1 else (right, left)
            fits = [self.sizes.same(vector.axes, (axis,)) for axis in matrix.axes]
            along = fits.index(True) if sum(fits) == 1 else int(vector.row or by_rows)
            along = int(vector.row) if vector.oriented else along
            self.meet(vector.axes, matrix.axes[along : along + 1])
            spread = vector if along else vector.spelled(f"{vector.within(ATOM)}[:, None]")
            left, right = (spread, right) if left is vector else (left, spread)
        elif left.rank and right.rank:
            self.meet(left.axes, right.axes)
        binds = {"+": SUM, "-": SUM, "^": POWER}.get(sign, PRODUCT)
        text = f"{left.within(binds + (sign == '^'))} {sign} {right.within(binds + 1)}".replace(" ^ ", "^")
        return max(left, right, key=lambda value: value.rank).spelled(text, binds)

    def _matrix_product(self, left: Value, right: Value) -> Value:
        is_turned = (left.rank == 1 and not left.row) or (right.rank == 1 and right.row)
        if is_turned and not self.turning and self.mode != "unify":
            raise Misfit("a row stands where a column belongs")
        self.meet(left.axes[-1:], right.axes[:1])
        text = f"{left.within(POWER)} @ {right.within(POWER)}"
        return Value(text, left.axes[:-1] + right.axes[1:], left.rank == 1, PRODUCT)

    def _passed_back(self, gradient: Value, through: Value) -> Value:
        if through.jacobian is None or gradient.jacobian or self.mode == "force":
            raise Misfit("there is no gradient to pass back")
        word, top, bottom = through.jacobian.word, through.jacobian.top, through.jacobian.bottom
        self.meet(gradient.axes, top.axes)
        at = ", ".join(f"k_{gradient.text.count('k_')}_{axis}" for axis in range(top.rank))
        return bottom.spelled(
            f"sum({at}, {gradient.within(ATOM)}[{at}] * {word}({top.within(ATOM)}[{at}], {bottom.text}))"
        )

    def _two_vectors(self, left: Value, right: Value, inner: bool) -> Value:
        if inner:
            self.meet(left.axes, right.axes)
            return Value(f"{left.within(POWER)} @ {right.within(POWER)}", binds=PRODUCT)
        return Value(f"outer({left.text}, {right.text})", left.axes + right.axes)

    def products(self, left: Value, sign: str, right: Value) -> Iterator[Value]:
        """Each product that the sign can mean and that fits, the likeliest first."""
        ways, ranks = [], (left.rank, right.rank)
        if 0 in ranks or sign == "⊙":
            ways = [lambda: self.entrywise(left, "*", right)]
        elif left.jacobian or right.jacobian:
            ways = [lambda: self._passed_back(left, right), lambda: self._passed_back(right, left)]
            ways += [lambda: self._matrix_product(left, right)] if max(ranks) < 3 else []
        elif ranks == (1, 1) and (left.row != right.row or sign == "⊗"):
            ways = [lambda: self._two_vectors(left, right, left.row and sign != "⊗")]
            ways += [lambda: self.entrywise(left, "*", right)] if sign == "*" or self.turning else []
        elif ranks == (1, 1):
            ways = [lambda: self.entrywise(left, "*", right)]
            if sign == "·" or self.turning:
                ways.insert(
                    self.mode != "unify" or not left.text.startswith(("w", "W", "theta")),
                    lambda: self._two_vectors(left, right, True),
                )
        else:
            ways = [lambda: self._matrix_product(left, right)]
            stretches = 1 in ranks and (
                sign == "*" or (left.rank == 1 and not left.row) or (right.rank == 1 and right.row)
            )
            if (ranks == (2, 2) and self.mode != "force") or (stretches and sign in ("*", "'")):
                first = self.mode == "unify" and ranks == (2, 2) and self.sizes.same(left.axes, right.axes)
                ways.insert(not first, lambda: self.entrywise(left, "*", right))
        for way in ways:
            try:
                yield way()
            except Misfit:
                continue

    def groupings(self, factors: Sequence[Value], signs: Sequence[str]) -> list[Value]:
        """The products of tensors that fit. A matrix product binds first, on either side of an entrywise one."""
        if len(factors) > MOST_FACTORS or self.mode != "strict":
            return [self._greedy(list(factors), list(signs))]

        @cache
        def between(first: int, last: int) -> list[Value]:
            if first == last:
                return [factors[first]]
            found: dict[str, Value] = {}
            for cut in sorted(range(first, last), key=lambda cut: (signs[cut] not in ("⊙", "*"), -cut)):
                for left in between(first, cut):
                    for right in between(cut + 1, last):
                        for value in self.products(left, signs[cut], right):
                            found.setdefault(_regardless_of_grouping(value.text), value)
            return list(found.values())[:MOST_GROUPINGS]

        return between(0, len(factors) - 1)

    def _greedy(self, factors: list[Value], signs: list[str]) -> Value:
        while signs:
            cut = min(range(len(signs)), key=lambda cut: signs[cut] in ("⊙", "*"))
            value = next(self.products(factors[cut], signs.pop(cut), factors[cut + 1]), None)
            if value is None:
                raise Misfit("the factors of a product do not fit")
            factors[cut : cut + 2] = [value]
        return factors[0]


def _regardless_of_grouping(text: str) -> str:
    """Brackets do not matter in a product of one kind."""
    return text if " @ " in text and " * " in text or "outer" in text else text.replace("(", "").replace(")", "")
