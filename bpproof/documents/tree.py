"""The tree of a formula. The parser makes `symbol` nodes, and symbols.py turns them into `name` and `call` nodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple


class Member(NamedTuple):
    """The layer or step `letter + offset`. A plain number has no letter."""

    letter: str
    offset: int = 0

    def __str__(self) -> str:
        return str(self.offset) if not self.letter else self.letter + (f"{self.offset:+}" if self.offset else "")

    def shifted(self, by: int) -> Member:
        return Member(self.letter, self.offset + by)


@dataclass(frozen=True)
class Node:
    """
    kind        text          args
    number      digits
    symbol      its letters   its superscript as an exponent, if it could be one
    name        .bp name
    call        function      arguments (`primes` is the order of its derivative)
    add, neg                  terms
    mul                       factors (`signs` holds what stands between them, "" for nothing)
    frac, pow                 two
    T, prime, abs, group      one; a group has more if it holds commas
    norm        its subscript one
    sum, prod   index         the body, then `range` and `test` nodes
    test        relation      two
    derivative  "" or direct  what is differentiated, and the variable
    gradient    its mark      the variable: dW is the gradient of the loss
    cases                     value, test, value, test, ...
    matrix                    `row` nodes
    """

    kind: str
    text: str = ""
    args: tuple[Node, ...] = ()
    below: tuple[str, ...] = ()
    above: tuple[str, ...] = ()
    member: Member | None = None
    indices: tuple[str, ...] = ()
    primes: int = 0
    signs: tuple[str, ...] = field(default=(), compare=False)
    bold: bool = field(default=False, compare=False)
    capital: bool = field(default=False, compare=False)
    at: tuple[int, int] = field(default=(0, 0), compare=False)

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.args)

    def all(self, *kinds: str) -> list[Node]:
        return [node for node in self.walk() if node.kind in kinds]

    def with_args(self, *args: Node) -> Node:
        return replace(self, args=args)

    def rewritten(self, rule: Callable[[Node], Node | None]) -> Node:
        """From the top down. What the rule replaces is not looked into."""
        return rule(self) or (self.with_args(*(arg.rewritten(rule) for arg in self.args)) if self.args else self)

    @property
    def bare(self) -> Node:
        """Without brackets round the whole."""
        return self.args[0].bare if self.kind == "group" and len(self.args) == 1 else self

    @property
    def unsigned(self) -> Node:
        return self.bare.args[0].bare if self.bare.kind == "neg" else self.bare


def number(value: object) -> Node:
    return Node("number", str(value))


def product(*factors: Node) -> Node:
    return factors[0] if len(factors) == 1 else Node("mul", args=factors, signs=("",) * (len(factors) - 1))


def name(text: str, member: Member | None = None, indices: tuple[str, ...] = ()) -> Node:
    return Node("name", text, member=member, indices=indices)


def letters_in(tree: Node) -> list[str]:
    """Each use of an index or a member's letter that no sum within the tree binds."""
    own = [letter for index in tree.indices for letter in re.findall(r"[a-zA-Z]+", index)]
    own += [tree.member.letter] if tree.member and tree.member.letter else []
    inside = [letter for arg in tree.args for letter in letters_in(arg)]
    return own + [each for each in inside if tree.kind not in BINDERS or each != tree.text]


@cache
def stem_and_label(text: str) -> tuple[str, int | None]:
    """`W2` is `W` with the label 2."""
    match = re.fullmatch(r"(.*?)(\d+)", text)
    return (match[1], int(match[2])) if match else (text, None)


@cache
def base_of(text: str) -> str:
    """`W2`, `W_h` and `W_h2` are all kinds of `W`."""
    return re.split(r"[_\d]", text)[0]


BINDERS = ("sum", "prod", "max", "min", "mean")
