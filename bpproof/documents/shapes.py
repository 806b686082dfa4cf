"""The most general sizes that make the definitions fit, found by unification."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from bpproof.documents.tree import Member

_SHIFT = "*"


class Misfit(Exception):
    """The shapes do not fit under one reading."""


class Axis(NamedTuple):
    """An unknown size, or with `at` one member of a family of them."""

    unknown: int
    at: Member | None = None


@dataclass
class Quantity:
    """A vector is a column unless `row`. A family has the members `first` to `top + beyond`."""

    name: str
    unknowns: tuple[int, ...]
    row: bool = False
    top: str = ""
    first: int = 1
    beyond: int = 0
    reads: list[tuple[Member, Member]] = field(default_factory=list)
    """The runs of its members that definitions read."""

    def axes(self, member: Member | None) -> tuple[Axis, ...]:
        return tuple(Axis(unknown, member) for unknown in self.unknowns)


class Sizes:
    def __init__(self, tops: set[str]) -> None:
        self.tops = tops
        self._fresh = count()
        self._links: dict[int, Axis] = {}
        self._constant: set[int] = set()
        self.named: dict[tuple[str, bool], int] = {}
        """By the author's name or number, and whether it is a family."""

    def fresh(self, how_many: int) -> tuple[int, ...]:
        return tuple(next(self._fresh) for _ in range(how_many))

    def called(self, name: str, member: Member | None = None) -> Axis:
        key = name, member is not None
        if key not in self.named:
            (self.named[key],) = self.fresh(1)
        return Axis(self.named[key], member)

    def find(self, axis: Axis) -> Axis:
        unknown, at = axis
        while link := self._links.get(unknown):
            shifts = link.at is not None and link.at.letter == _SHIFT
            unknown, at = link.unknown, (at and at.shifted(link.at.offset)) if shifts and link.at else link.at
        return Axis(unknown, None if unknown in self._constant else at)

    def same(self, left: tuple[Axis, ...], right: tuple[Axis, ...]) -> bool:
        return [*map(self.find, left)] == [*map(self.find, right)]

    def number(self, axis: Axis) -> str:
        root = self.find(axis)
        return next(
            (n for (n, _), unknown in self.named.items() if n.isdigit() and self.find(Axis(unknown)) == root), ""
        )

    def unify(self, left: Axis, right: Axis) -> None:
        a, b = sorted(map(self.find, (left, right)), key=lambda axis: (axis.at is not None, -axis.unknown))
        if a == b:
            return
        if len({self.number(a), self.number(b)} - {""}) > 1:
            raise Misfit("two axes of different size meet")
        if a.unknown == b.unknown:
            self._constant.add(a.unknown)
        elif a.at and b.at and a.at.letter == b.at.letter:
            self._links[a.unknown] = Axis(b.unknown, Member(_SHIFT, b.at.offset - a.at.offset))
        elif a.at is None and (b.at is None or b.at.letter in ("", *self.tops)):
            self._links[a.unknown] = b
        else:
            self._constant.add(a.unknown)
            self._links[b.unknown] = Axis(a.unknown)
