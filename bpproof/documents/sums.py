"""Sums, products and maxima: what they run over, and how far."""

from __future__ import annotations

from collections.abc import Sequence

from bpproof.documents.setting import axis_mark
from bpproof.documents.shapes import Axis
from bpproof.documents.tokens import Unread
from bpproof.documents.translate import Translator
from bpproof.documents.tree import Member, Node, letters_in
from bpproof.documents.values import PRODUCT, Value


class Summer(Translator):
    def _sum(self, node: Node) -> Value:
        body, *limits = node.args
        letter = node.text
        if not letter:
            letters = [
                each
                for each in dict.fromkeys(letters_in(body))
                if each not in (*self.free, *self.bound, *self.setting.sizes.tops)
            ]
            letters = [each for each in letters if each not in ("l", "ell")] or letters
            for each in reversed(letters):
                body = Node(node.kind, each, (body,))
            return self(body) if letters else self.over_entries(self(body))
        ends = next((limit.args for limit in limits if limit.kind == "range"), ())
        counts_members = any(
            each.member
            and each.member.letter == letter
            and (
                self.defining
                or each.kind != "name"
                or not self.setting.quantities.get((each.text, False))
                or (each.text, True) in self.setting.quantities
            )
            for each in body.walk()
        )
        outer, outer_axis, start = dict(self.bound), self.indices.pop(letter, None), len(self.members)
        self.bound[letter] = run = self._run(letter, ends) if counts_members else None
        value = self(body)
        for test in (limit for limit in limits if limit.kind == "test"):
            value = value.spelled(f"where({self.test(test)}, {value.text}, {int(node.kind == 'prod')})")
        axis, self.bound = self.indices.pop(letter, None), outer
        self.indices |= {letter: outer_axis} if outer_axis else {}
        if run:
            for axis in value.axes if self.defining else ():  # the terms of a sum have one shape
                self.setting.sizes.unify(axis, axis._replace(at=axis.at and axis.at.shifted(1)))
            inside = [pair for pair in self.members[start:] if pair[1].letter == letter]
            self.members[start:] = [pair for pair in self.members[start:] if pair[1].letter != letter]
            if not self.defining:
                self.members += [
                    (quantity, end.shifted(member.offset))
                    for quantity, member in inside
                    for end in run
                    if end.letter.islower()
                ]
                if any(
                    run[0].offset + member.offset < quantity.first for quantity, member in inside if not run[0].letter
                ):
                    self.reading.doubt = "the members may be counted from another start"
            return value.spelled(f"{node.kind}({letter} in {run[0]}..{run[1]}, {value.text})")
        if letter not in letters_in(body):
            return self.over_entries(value)
        return value.spelled(f"{node.kind}({letter}{self._limits(axis, ends)}, {value.text})")

    _prod = _max = _min = _sum

    def _mean(self, node: Node) -> Value:
        if node.text not in letters_in(node.args[0]):
            raise Unread("cannot tell what a mean runs over")
        return self._sum(node)

    def _run(self, letter: str, ends: Sequence[Node]) -> tuple[Member, Member]:
        found = [as_member(end) for end in ends]
        top = Member(self.setting.top_of(Member(letter)))
        if None in found:
            raise Unread("cannot read the limits of a sum")
        low, high = [*filter(None, found), top][:2] if found else (Member("", 1), top)
        return low, high if high.letter in ("", *self.setting.sizes.tops, *self.free, *self.bound) else top.shifted(
            high.offset
        )

    def _limits(self, axis: Axis | None, ends: Sequence[Node]) -> str:
        """Nothing, where the sum runs over its whole axis."""
        if len(ends) < 2:
            return ""
        low, high = ends
        if low.text == "0" and high.kind == "add" and high.args[1:] == (Node("neg", args=(Node("number", "1"),)),):
            high = high.args[0]
        if (
            axis
            and low.text in ("0", "1")
            and high.kind in ("name", "number")
            and high.text not in (*self.free, *self.bound)
        ):
            size = self.setting.size(high)
            if self.defining:
                self.setting.sizes.unify(axis, size or self.setting.sizes.called(high.text, high.member))
            elif size and not self.setting.sizes.same((size,), (axis,)):
                if not self.reading.takes("a sum over its whole axis, whatever its limit"):
                    return f" in 1..{axis_mark(size)}"
                self.reading.stretch = "the limit of a sum is not the size of its axis"
            return ""
        return " in " + "..".join(self(end).within(PRODUCT) for end in ends)


def as_member(node: Node) -> Member | None:
    if node.kind == "add" and len(node.args) == 2 and node.args[1].unsigned.text.isdigit():
        first, offset = as_member(node.args[0]), int(node.args[1].unsigned.text)
        return first and first.shifted(-offset if node.args[1].kind == "neg" else offset)
    if node.kind == "name":
        return Member(node.text + (f"_{node.member}" if node.member else ""))
    return Member("", int(node.text)) if node.text.isdigit() else None
