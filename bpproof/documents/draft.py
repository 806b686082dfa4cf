"""Which of a document's definitions hold in one model, rewritten in that model's terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from bpproof.documents import normal
from bpproof.documents import vocabulary as known
from bpproof.documents.chains import Contents, Shape
from bpproof.documents.examples import Examples, examples
from bpproof.documents.notes import Notes
from bpproof.documents.outline import Definition, Outline, Version
from bpproof.documents.setting import Setting
from bpproof.documents.shapes import Quantity, Sizes
from bpproof.documents.sums import as_member
from bpproof.documents.symbols import lengthened
from bpproof.documents.tree import Member, Node, base_of, letters_in, name, stem_and_label


@dataclass(frozen=True)
class Paper:
    """All that was read from the document."""

    contents: Contents
    outline: Outline
    notes: Notes
    shapes: Sequence[Shape]
    arguments: Sequence[tuple[Node, Node]]
    names: set[str]


@dataclass(frozen=True)
class Supposition:
    """How a world departs from the plain reading of the definitions."""

    written_out: bool = False
    """Take the layers that are numbered, where there are also formulas for layer l."""
    scalars: bool = False
    activation: str = ""
    one_hot: bool = False
    rival: Definition | None = None


@dataclass
class Clause:
    definition: Definition
    quantity: Quantity | None
    left: str
    right: str
    run: tuple[Member, Member] | None = None


def has_tensor_notation(tree: Node) -> bool:
    return any(
        node.kind in ("T", "norm", "matrix")
        or node.bold
        or "⊙" in node.signs
        or node.text in ("softmax", "trace", "det")
        for node in tree.walk()
    )


def _in_both_cases(trees: Sequence[Node], shapes: Sequence[Shape]) -> set[str]:
    """`B` is not `b` if they stand side by side, or each is bold or has its own shape."""
    wholes = [[node for node in tree.all("name") if not node.indices] for tree in trees]
    groups = [{node.text for node in nodes} for nodes in [*wholes, [shape.symbol for shape in shapes]]]
    groups.append({node.text for nodes in wholes for node in nodes if node.bold})
    return {text for group in groups for text in group if text[:1].swapcase() + text[1:] in group}


class Draft:
    def __init__(self, paper: Paper, version: Version, supposed: Supposition, refused: dict[Definition, str]) -> None:
        """`refused` are the definitions that the model layer would not take, with its reasons."""
        self.paper, self.version, self.supposed = paper, version, supposed
        self.setting = Setting(activation=supposed.activation, gradients=dict(version.gradients))
        self.setting.lengths = paper.notes.lengths
        self.faults: dict[Definition, str] = dict(refused)
        self.assumed: list[str] = []
        self.guessed: dict[str, str] = {}
        """Names whose definitions are guesses, which may prove but never refute, with a line to settle each."""
        self.clauses: list[Clause] = []
        self.conditions: list[str] = []
        self.summed = False
        self.trees = [side.tree for chain in version.chains for side in chain.sides if side.tree]
        self.claimed = [side.tree for step in version.steps for side in (step.left, step.right) if side.tree]
        self.setting.apart = _in_both_cases(self.trees, paper.shapes)
        own = {*version.chains}
        self.claimed += [each.body for each in version.gradients.values() if each.body and each.chain in own]
        self.members: dict[Definition, list[tuple[Quantity, Member]]] = {}
        self.oriented: set[tuple[str, bool]] = set()
        self.examples: Examples | None = None
        self.origin: dict[Definition, Definition] = {}
        definitions = self._chosen()
        self.opaque = {each.head.text for each in definitions if each.body is None or each in refused}
        self.opaque -= {each.head.text for each in definitions if each.key[1].isdigit()}
        self.definitions = self._prepared([each for each in definitions if each.body and each not in refused])

    # Which definitions hold

    def _chosen(self) -> list[Definition]:
        rival = [self.supposed.rival] if self.supposed.rival else []
        own = {**self.version.definitions, **{each.key: each for each in (*rival, *self.paper.notes.definitions)}}
        needed = self._needed([*own.values()])
        own = {key: each for key, each in own.items() if each in needed}
        generic = {text for text, member in own if member == "*"}
        numbered = {
            text
            for text, member in own
            if not member and stem_and_label(text)[0] in generic and (stem_and_label(text)[1] or 0) > 1
        }
        self.has_both = bool(numbered)
        stems = {stem_and_label(text)[0] for text in numbered}
        if self.supposed.written_out:
            return [each for each in own.values() if each.key[1] != "*"]
        return [
            each
            for each in own.values()
            if not (stem_and_label(each.key[0])[0] in stems and (stem_and_label(each.key[0])[1] or 0) > 1)
        ]

    def _needed(self, definitions: list[Definition]) -> set[Definition]:
        """Of earlier models and of the sections after the last claim, only what is joined to this one."""
        last = self.version.steps[-1].chain.section if self.version.steps else inf
        own = [each for each in definitions if each not in self.version.inherited]
        kept = {each for each in own if not each.chain or each.chain.section <= last}
        trees = [*self.claimed, *(each.body for each in kept if each.body)]
        names: set[str] = set()
        while trees:
            names |= {node.text for tree in trees for node in tree.all("name", "call")}
            made = {each.head.text for each in kept if each.head.kind == "name"}
            stems = {stem_and_label(text)[0] for text in names}
            new = [
                each
                for each in definitions
                if each not in kept
                and (
                    each.head.text in names
                    or stem_and_label(each.head.text)[0] in (stems if each.head.member else names)
                    or (each in self.version.inherited and not made.isdisjoint(each.reads))
                )
            ]
            kept, trees = kept | {*new}, [tree for each in new for tree in (each.head, each.body) if tree]
        return kept

    def _prepared(self, definitions: list[Definition]) -> list[Definition]:
        setting = self.setting
        self.bodies = bodies = [tree for each in definitions for tree in (each.head, each.body) if tree]
        self._find_tops(bodies)
        setting.abstract = {text: (kind, "") for text, kind in self.paper.notes.abstract.items()}
        for each in definitions:
            if each.head.kind == "call":
                setting.macros[each.head.text] = each
                if _is_function(each):
                    setting.functions[each.head.text] = each
        self.names = {each.head.text for each in definitions} - setting.functions.keys()
        families = {node.text for tree in bodies for node in tree.all("name") if node.member}
        setting.tops["families"] = " ".join(families)
        loops = {each.key[0] for each in definitions if each.key[1] == "*"}
        looped = {
            self.top_names.get(each.head.member.letter, Member(setting.top_of(each.head.member))).letter
            for each in definitions
            if each.key[1] == "*" and each.head.member
        }
        self.examples = examples(
            [each for each in definitions if each.head.text not in setting.functions], self.claimed
        )
        if self.examples:
            if not self.examples.in_columns:
                self.assumed.append(
                    "the definitions hold for each example" if self.examples.kept else "there is one example"
                )
            if self.examples.kept and self.examples.letter not in setting.tops:
                ends = [
                    node.args[1].args[-1]
                    for tree in bodies
                    for node in tree.all("sum")
                    if node.text == self.examples.letter and node.args[1:]
                ]
                setting.tops[self.examples.letter] = top = next((end.text for end in ends if end.kind == "name"), "m")
                setting.sizes.tops.add(top)
        prepared = []
        for each in definitions:
            head, body = each.head, each.body or each.head
            if head.text not in setting.functions:
                body = self.prepared(_without_own_calls(body, head.text), letters_in(head))
                head = self.prepared(replace(head, kind="name", args=()), ())
            stem, label = stem_and_label(head.text)
            if (
                label is not None
                and not head.member
                and stem in families
                and label < 2
                and (not label or stem in loops or body.kind == "name")
            ):
                head = replace(head, text=stem, member=Member("", label))
            if (
                head.member
                and head.member.letter in setting.sizes.tops - looped
                and not head.member.offset
                and self._recurs(definitions)
            ):
                head, body = (normal.with_members(tree, {head.member.letter: Member("l")}) for tree in (head, body))
            prepared.append(Definition(head, body, each.chain, each.side))
            self.origin[prepared[-1]] = each
        evidence = [*bodies, *self.trees]
        capitals = any(
            node.capital and base_of(node.text) in known.WEIGHTS for tree in bodies for node in tree.all("name")
        )
        indexed = any(node.indices for tree in bodies for node in tree.all("name"))
        self.firmly_tensors = (
            any(map(has_tensor_notation, bodies))
            or indexed
            or any(shape.symbol.text in each.reads for shape in self.paper.shapes for each in definitions)
        )
        self.capitals = capitals
        numbers = [
            node
            for node, given in self.paper.outline.printed.items()
            if node.kind == "name" and given[0][1].kind != "matrix" and node.text in self.names
        ]
        if numbers[1:] and not any(tree.all("T", "matrix") for tree in bodies):
            setting.tensors = False
            return prepared
        setting.tensors = not self.supposed.scalars and (
            self.firmly_tensors or capitals or any(map(has_tensor_notation, evidence))
        )
        return prepared

    @staticmethod
    def _recurs(definitions: list[Definition]) -> bool:
        """Whether formulas written for the last layer alone read the layer before, and so stand for every layer."""
        reads = [node for each in definitions if each.body for node in each.body.all("name")]
        return any(node.member and node.member.offset == -1 for node in reads)

    def _find_tops(self, bodies: list[Node]) -> None:
        trees, setting = [*bodies, *self.trees], self.setting
        letters = Counter(
            node.member.letter for tree in trees for node in tree.walk() if node.member and node.member.letter
        )
        capitals = [each for each, _ in letters.most_common() if not each.islower() or "_" in each]
        limits = {
            node.text: end.letter
            for tree in reversed(bodies)
            for node in tree.all("sum")
            for limit in node.args[1:]
            if limit.kind == "range"
            and limit.args[1:]
            and (end := as_member(limit.args[1]))
            and any(each.member and each.member.letter == node.text for each in node.args[0].walk())
            and end.letter not in ("", "t", "l")
        }
        layers = next(
            (each for each in capitals if each[0] != "T"), "L" if "t" not in letters or "l" in letters else "T"
        )
        usual = {"t": "T", "tau": "T", "i": "m"}
        tops = {"l": layers, "ell": layers} | {each: top for each, top in usual.items() if each in letters} | limits
        tops[""] = (
            tops["t"]
            if "t" in letters and "l" not in letters
            else tops["l"]
            if not limits or capitals or "l" in letters
            else next(iter(limits.values()))
        )
        taken = {
            node.text for tree in trees for node in tree.all("derivative") for node in node.args[0].all("name", "call")
        }
        taken |= {
            node.text
            for tree in trees
            for node in tree.all("name")
            if node.text == "L" and "l" not in letters and "L" not in letters
        }
        taken |= {pair[0].text for pair in self.paper.arguments}
        taken |= {tree.text for tree in bodies[::2]} | {each.head.text for each in self.paper.notes.definitions}
        self.top_names = {
            each: Member(f"last_{each}" if each in taken else each) for each in {*tops.values(), *capitals}
        }
        setting.tops = {letter: self.top_names[top].letter for letter, top in tops.items()}
        setting.sizes = Sizes({each.letter for each in self.top_names.values()})

    def prepared(self, tree: Node, free: Sequence[str]) -> Node:
        """A formula of the document in this world's terms."""
        tree = normal.expanded(normal.with_members(lengthened(tree, free), self.top_names), self.setting, self.names)
        tree = tree.rewritten(self._renamed_limit)
        if self.examples:
            tree = self.examples.marked(tree) if self.examples.kept else self.examples.single(tree)
        return tree

    def _renamed_limit(self, node: Node) -> Node | None:
        def top(each: Node) -> Node | None:
            return (
                name(self.top_names[each.text].letter) if each.kind == "name" and each.text in self.top_names else None
            )

        return node.rewritten(top) if node.kind == "range" else None


def _without_own_calls(body: Node, text: str) -> Node:
    """In `L = sum of L(y_i, a_i)`, the inner L is the loss of one example."""
    return body.rewritten(
        lambda node: replace(node, text=f"{text}_of") if node.kind == "call" and node.text == text else None
    )


def _is_function(definition: Definition) -> bool:
    """As `f(t) = t^2` is, and the loss `J(w) = (w x - y)^2` is not."""
    head, body = definition.head, definition.body or definition.head
    own = {arg.bare.text for arg in head.args}
    others = {node.text for node in body.all("name")} - own
    plain = not head.indices and not head.member and not any(node.indices or node.member for node in body.walk())
    whole = body.all("sum", "T", "norm") or any(node.text == "softmax" for node in body.walk())
    given = definition.chain is None
    return given or (
        plain
        and not whole
        and len(own) == 1
        and others <= known.SCALARS | {"e", "beta"}
        and base_of(head.text) not in known.LOSSES
    )
