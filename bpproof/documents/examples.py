"""A network defined for one example, with a loss that sums over many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bpproof.documents import vocabulary as known
from bpproof.documents.outline import Definition
from bpproof.documents.tree import Member, Node, base_of, letters_in, product


@dataclass(frozen=True)
class Examples:
    """`letter` counts the examples. If `kept`, the quantities in `each` become families; else one example stands."""

    letter: str
    each: frozenset[str]
    kept: bool
    in_columns: bool = False
    """Whether the definitions already hold all examples side by side, so that the loss sums over their entries."""

    def marked(self, tree: Node) -> Node:
        """With the example's index as a member, on all that has one for each example."""
        if tree.kind == "name" and tree.text in self.each and not tree.member:
            own = tree.indices[:1] if tree.indices[:1] == (self.letter,) else ()
            return replace(tree, member=Member(self.letter), indices=tree.indices[len(own) :])
        return tree.with_args(*map(self.marked, tree.args))

    def single(self, tree: Node) -> Node:
        """Without the sum over examples, and the 1/m before it."""
        if tree.kind == "sum" and tree.text == self.letter:
            return Node("group", args=(self.single(tree.args[0]),))
        if (
            not self.in_columns
            and tree.kind == "mul"
            and tree.args[-1].kind == "sum"
            and tree.args[-1].text == self.letter
        ):
            return product(
                *(self.single(arg).rewritten(_without_count) for arg in tree.args[:-1]), self.single(tree.args[-1])
            )
        if tree.kind == "name":
            member = None if tree.member == Member(self.letter) else tree.member
            return replace(tree, member=member, indices=tuple(index for index in tree.indices if index != self.letter))
        return tree.with_args(*map(self.single, tree.args))


def _without_count(node: Node) -> Node | None:
    return Node("number", "1") if node.kind == "name" and node.text in known.SIZE_LETTERS else None


def examples(definitions: Sequence[Definition], claims: Sequence[Node]) -> Examples | None:
    whole = {each.head.text: each for each in definitions if not each.head.member and not each.head.indices}
    nodes = [node for each in whole.values() if each.body for node in each.body.walk()]
    vectors = any(node.text == "softmax" or (node.capital and base_of(node.text) in known.WEIGHTS) for node in nodes)
    batched = any(node.capital and base_of(node.text) == "X" for node in nodes) or any(
        each.head.capital and base_of(each.head.text) not in known.LOSSES for each in whole.values()
    )
    families = {each.head.text for each in definitions if each.head.member}
    for total in (node for node in nodes if node.kind == "sum" and node.text not in ("", "l", "ell")):
        for node in total.all("name"):
            extra = node.indices[:1] == (total.text,) and len(node.indices) == 1 + vectors and not batched
            if node.text in whole.keys() - families and (
                node.member == Member(total.text) or (extra and base_of(node.text) in ("yhat", "a", "p"))
            ):
                shared = known.WEIGHTS | known.BIASES | known.SCALARS | known.LOSSES
                each = frozenset(
                    n.text
                    for n in (*nodes, *(d.head for d in whole.values()))
                    if n.kind == "name" and base_of(n.text) not in shared
                )
                marked = [
                    n for claim in claims for n in claim.all("name") if n.text in each and total.text in letters_in(n)
                ]
                if extra and not vectors and any(d.body.all("sum") for n, d in whole.items() if n in each and d.body):
                    return None
                return Examples(total.text, each, bool(marked) and not batched, batched)
    return None
