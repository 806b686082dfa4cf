"""Links with numbers in them: checked at the document's values, to the digits that it prints."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

from bpproof.documents.outline import Step, is_numeric
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Node, number
from bpproof.documents.world import World
from bpproof.model.nodes import Decimal
from bpproof.report import Counterexample, Link

Evaluate = Callable[[Node, dict[str, Node]], Fraction]
"""A formula's value, from those of the inputs. Raises Unread if it has none."""


@dataclass(frozen=True)
class Estimate:
    """`slack` is how far the rounding of the printed numbers that it was computed from can move it."""

    value: Fraction
    slack: Fraction
    source: str


def _unit(node: Node) -> Fraction:
    return Decimal(node.text).unit if "." in node.text or "e" in node.text else Fraction(0)


class Arithmetic:
    def __init__(self, world: World, step: Step, evaluate: Evaluate) -> None:
        self.world, self.step, self.evaluate = world, step, evaluate
        self.printed = world.paper.outline.printed
        inputs = [text for text, family in world.setting.quantities if not family and text not in world.setting.bodies]
        values = {text: self._printed(Node("name", text), True) for text in inputs}
        self.given = {text: value for text, value in values.items() if value and value.kind != "matrix"}
        self.exact = {value.unsigned.text for value in self.given.values()}

    def _printed(self, node: Node, ahead: bool = False) -> Node | None:
        """The last number given for it before this chain."""
        history = self.printed.get(node, [])
        count = bisect_right(history, self.step.position - 1, key=lambda pair: pair[0])
        return history[count - 1][1] if count else history[0][1] if ahead and history else None

    def _is_worked_out(self, node: Node) -> bool:
        """Whether the number last printed for it ends a calculation."""
        positions = [position for position, _ in self.printed[node] if position < self.step.position]
        return len(self.world.paper.contents.chains[positions[-1]].sides) > 2

    def _from_printed(self, tree: Node, depth: int = 0) -> Node:
        def rule(node: Node) -> Node | None:
            value = self._printed(node) if node is not tree or depth else None
            body = (
                self.world.setting.bodies.get(node.text)
                if node.kind == "name" and not node.indices and not node.member
                else None
            )
            if value or (body and depth < 20):
                return Node("group", args=(value or self._from_printed(body or node, depth + 1),))
            return node if node.kind in ("derivative", "gradient") else None

        return tree.rewritten(rule)

    def _estimate(self, tree: Node, source: str) -> Estimate:
        value, slack = self.evaluate(tree, self.given), Fraction(0)
        for text in {each.text for each in tree.all("number")} - self.exact:
            if len(text.partition(".")[2]) > 1:
                slack += abs(self.evaluate(_nudged(tree, number(text)), self.given) - value)
        return Estimate(value, slack, source)

    def estimates(self, tree: Node) -> Iterator[Estimate]:
        with suppress(Unread):
            yield self._estimate(tree, "the given values")
        if not is_numeric(tree) and (printed := self._from_printed(tree)) != tree:
            with suppress(Unread):
                yield self._estimate(printed, "the printed values")
        if (value := self._printed(tree)) and value.kind != "matrix":
            yield self._estimate(value, "the value printed earlier")

    def link(self, left: Node, right: Node) -> Link:
        """Raises Unread if a side has no value."""
        if left.unsigned.kind == "number" and right.unsigned.kind != "number":
            left, right = right, left
        lefts, rights = [*self.estimates(left)], [*self.estimates(right)]
        if not lefts or not rights:
            missing = [
                text
                for side in (left, right)
                for node in side.all("name")
                for text in sorted(self.world.setting.cone(node.text))
            ]
            name = next((t for t in missing if t not in self.given and t not in self.world.setting.bodies), "")
            abstract = name in self.world.setting.abstract
            raise Unread(
                f"`{name}` has no value" if name else "a side has no value",
                name and (f"function {name}(t) = ..." if abstract else f"input {name} = ..."),
            )
        is_result = right.unsigned.kind == "number"
        unit = _unit(right.unsigned) if is_result else Fraction(0)
        if is_result and not unit and self.step.right.sign and self.step.right.sign.text == "≈":
            unit = Fraction(1)
        tiny = Fraction(1, 10**15)
        for a in lefts:
            for b in rights:
                if abs(a.value - b.value) < (unit if is_result else a.slack + b.slack) + tiny:
                    return Link(
                        None,
                        "proved",
                        f"the value is {_digits(a.value, right)}, from {a.source}",
                        rules=("ball arithmetic",),
                    )
        if any(abs(a.value - b.value) <= a.slack + max(unit, b.slack) for a in lefts for b in rights):
            head = self.step.chain.sides[0].tree
            heads = [*self.estimates(self.world.prepared(head, ()))] if head and self.step.number > 1 else []
            if any(abs(each.value - rights[0].value) < unit for each in heads):
                return Link(None, "proved", "it is rounded from the value before rounding", rules=("ball arithmetic",))
            return Link(
                None,
                "unknown",
                f"the value is {_digits(lefts[0].value, right)}, which the rounding of earlier numbers may explain",
            )
        unchecked = [
            n
            for n in left.all("name", "derivative")
            if self._printed(n) and n.text not in self.given and not self._is_worked_out(n)
        ]
        if unchecked and not is_result and lefts[0].source != "the given values":
            return Link(None, "unknown", "it differs from a number printed earlier, and neither can be checked")
        point = Counterexample(left=_digits(lefts[0].value, right), right=_digits(rights[0].value, right))
        found = Link(None, "refuted", f"the value is {point.left}, not {point.right}", counterexample=point)
        return (
            replace(found, message=f"the value is {point.left}, not {'-' * (right.kind == 'neg')}{right.unsigned.text}")
            if is_result
            else found
        )


def _digits(value: Fraction, like: Node) -> str:
    longest = max((len(each.text.lstrip("0.")) for each in like.all("number")), default=0)
    return f"{float(value):.{min(max(longest + 2, 6), 15)}g}"


def _nudged(tree: Node, printed: Node) -> Node:
    """With one more in the last digit of that number."""
    unit = Node("frac", args=(number(1), number(_unit(printed).denominator)))
    moved = Node("group", args=(Node("add", args=(printed, unit)),))
    return tree.rewritten(lambda each: moved if each == printed else None)
