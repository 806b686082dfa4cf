"""Translating the definitions in order, which gives each name its shape."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from bpproof.documents import normal
from bpproof.documents import vocabulary as known
from bpproof.documents.draft import Clause, Draft, Paper, Supposition
from bpproof.documents.gradients import Differentiator
from bpproof.documents.outline import Definition, Version, is_backward
from bpproof.documents.setting import Key, axis_mark
from bpproof.documents.shapes import Misfit
from bpproof.documents.tokens import Unread
from bpproof.documents.translate import Reading
from bpproof.documents.tree import Member, Node, base_of, letters_in
from bpproof.documents.values import Algebra, Value


class Defined(Draft):
    def __init__(self, paper: Paper, version: Version, supposed: Supposition, refused: dict[Definition, str]) -> None:
        super().__init__(paper, version, supposed, refused)
        self._declare()
        self._translate(self.definitions)

    def _declare(self) -> None:
        setting, paper = self.setting, self.paper
        for tree in (*self.bodies, *self.trees):  # the first formula to give a name subscripts settles its rank
            indexed = [
                node for node in (self.prepared(tree, ()) if self.examples else tree).all("name") if node.indices
            ]
            for node in sorted(indexed, key=lambda node: -len(node.indices)):
                setting.ranks.setdefault(node.text, len(node.indices) - node.indices.count("None"))
        for node, numbers in paper.outline.printed.items():
            if (
                node.kind == "name"
                and not node.indices
                and numbers[0][1].kind != "matrix"
                and base_of(node.text) not in known.BIASES
            ):
                setting.ranks.setdefault(node.text, 0)
        for text in self._coefficients():
            setting.ranks.setdefault(text, 0)
        for text, family in paper.notes.sizes.items():
            setting.sizes.called(text, Member("l") if family else None)
        mentioned = {(node.text, bool(node.member)) for tree in self.bodies for node in tree.all("name", "call")}
        self.give_stated_shapes(mentioned)

    def _coefficients(self) -> set[str]:
        """A small letter that is never bold is a number where it stands before a bold one, as in `g **v**`."""
        bold = {node.text for tree in (*self.bodies, *self.trees) for node in tree.all("name") if node.bold}
        return {
            factor.text
            for tree in self.bodies
            for node in tree.all("mul")
            for factor, sign, following in zip(node.args, node.signs, node.args[1:], strict=False)
            if factor.kind == "name" and not sign and following.bold and not factor.capital
            if factor.text not in bold | self.names and base_of(factor.text) not in known.WEIGHTS
        }

    def give_stated_shapes(self, wanted: set[Key]) -> None:
        """Add each of these names for which the document or a note states a shape."""
        setting, paper = self.setting, self.paper
        last = self.version.start + len(self.version.chains)
        for shape in sorted(paper.shapes, key=lambda shape: (shape.position > last, -min(shape.position, last))):
            symbol = normal.with_members(shape.symbol, self.top_names)
            key, sizes = (
                (symbol.text, bool(symbol.member)),
                [each for each in shape.sizes if each.text not in ("1", "scalar")],
            )
            if (
                symbol.kind == "name"
                and not symbol.indices
                and key in wanted
                and key not in setting.quantities
                and symbol.text not in setting.functions
            ):
                quantity = setting.add(symbol, len(sizes), len(shape.sizes) == 2 and shape.sizes[0].text == "1")
                self.oriented |= {key} if len(shape.sizes) == 2 else set()
                for axis, size in zip(quantity.axes(symbol.member), sizes, strict=True):
                    size = normal.with_members(size, self.top_names)
                    if size.kind in ("name", "number") and not size.indices and (not size.member or symbol.member):
                        setting.sizes.unify(axis, setting.sizes.called(size.text, size.member))

    def _in_order(self, definitions: list[Definition]) -> list[Definition]:
        """Each after those that it reads, where a recurrence allows. Raises CycleError."""
        by_name = defaultdict(list)
        for each in definitions:
            by_name[each.head.text].append(each)
        graph = {}
        for each in definitions:
            reads = (each.body or each.head).all("name", "call")
            own = each.head.member
            graph[each] = [
                other
                for node in reads
                for other in by_name[node.text]
                if bool(node.member) == bool(other.head.member)
                and (not own or not node.member or (node.member == own and other.key[1] == each.key[1]))
            ]
            if each.key[1] not in ("", "*"):
                graph[each] += [other for other in by_name[each.head.text] if other.key[1] == "*"]
        order = dict.fromkeys(TopologicalSorter(graph).static_order())
        depth: dict[Definition, int] = {}
        place = {each: number for number, each in enumerate(definitions)}
        for each in order:
            depth[each] = max([place[each], *(depth[other] for other in graph[each])])
        return sorted(order, key=depth.__getitem__)

    def _translate(self, definitions: list[Definition]) -> None:
        while True:
            try:
                ordered = self._in_order(definitions)
                break
            except CycleError as error:
                cycle = error.args[1]
                last = max(cycle, key=definitions.index)
                self._refuse(last, f"`{last.head.text}` is defined from itself")
                definitions.remove(last)
        setting = self.setting
        votes = [
            rows for each in ordered if each.body and (rows := normal.weight_roles(each.body, False)[1]) is not None
        ]
        setting.rows = votes[0] if votes else None
        for key, quantity in setting.quantities.items():
            if key not in self.oriented and base_of(key[0]) not in known.WEIGHTS:
                quantity.row = bool(setting.rows)
        for each in ordered:
            self.define(each)

    def _refuse(self, definition: Definition, reason: str) -> None:
        self.faults[self.origin.get(definition, definition)] = reason
        if not definition.key[1].isdigit():
            self.opaque.add(definition.head.text)

    def define(self, definition: Definition) -> None:
        try:
            self._define(definition, definition.head, definition.body or definition.head)
        except (Unread, Misfit) as error:
            self._refuse(definition, str(error))

    def _define(self, definition: Definition, head: Node, body: Node) -> None:
        setting, free = self.setting, letters_in(head)
        if not all(index.isalpha() for index in head.indices):
            raise Unread("a definition of single entries is not read")
        if not head.member and (
            unbound := {*letters_in(body)} & {"l", "ell"} - {i for n in body.walk() for i in n.indices}
        ):
            body = normal.with_members(body, dict.fromkeys(unbound, Member(setting.tops["l"])))
            self.assumed.append(f"the layer in the definition of `{head.text}` is the last")
        if implied := normal.loose_indices(body, free):
            body, setting.implied_sums = normal.with_implied_sums(body, implied), "always"
        read = Differentiator(setting, Algebra(setting.sizes, "unify"), Reading(), free)
        read.parameters = set(self.paper.notes.labels)
        if head.text in setting.functions:
            read.parameters |= {arg.bare.text for arg in head.args}
            read.roles = {"": "entry"}
            self.clauses.append(
                Clause(
                    definition,
                    None,
                    f"function {head.text}({', '.join(sorted(read.parameters - self.paper.notes.labels))})",
                    read(body).text,
                )
            )
            return
        by_entry = bool(head.indices) or any(node.indices for node in body.all("name"))
        read.roles = normal.weight_roles(body, by_entry)[0]
        read.scalar_valued = (
            base_of(head.text) in known.LOSSES and (head.text != "E" or not head.indices) and not is_backward(body)
        )
        key = head.text, head.member is not None
        seen = [found[0] for node in body.all("name") if node.text not in read.roles and (found := read.located(node))]
        like = setting.quantities.get(key) if body.kind == "name" else None
        if like := like or max(seen, key=lambda each: len(each.unknowns), default=None):
            read.like = Value("", like.axes(None), like.row)
        value = read(body)
        if value.rank and head.indices:
            raise Unread(f"one entry of `{head.text}` is set to a whole tensor")
        if (
            value.rank
            and read.scalar_valued
            and not head.indices
            and (not head.capital or head.text in self.numerators)
        ):
            value, self.summed = Value(f"sum({value.text})"), value.rank == 1
            self.assumed.append(f"`{head.text}` is summed over all entries")
        stray = set(letters_in(body)) - {*free, *setting.sizes.tops, *self.paper.notes.labels}
        if stray and all(node.text for node in body.all("sum")) and not self.paper.notes.labels:
            raise Unread(f"the index `{min(stray)}` stands only on the right of the definition of `{head.text}`")
        quantity = setting.quantities.get(key) or setting.add(head, len(head.indices) or value.rank)
        if definition.key[1] in ("", "*"):
            quantity.row = value.row if not head.indices else bool(setting.rows)
        axes = value.axes or tuple(
            read.indices.get(index) or own for index, own in zip(head.indices, quantity.axes(head.member), strict=False)
        )
        read.algebra.meet(quantity.axes(head.member), axes)
        left = (
            quantity.name
            + (f"{{{head.member}}}" if head.member else "")
            + (f"[{', '.join(head.indices)}]" if head.indices else "")
        )
        origin = self.origin.get(definition, definition)
        windows = {index: axis for index, axis in zip(head.indices, axes, strict=False) if index not in read.indices}
        if windows:  # as in a convolution, whose input must be long enough
            sizes = {letter: axis_mark(axis) for letter, axis in (read.axes_of_letters | windows).items()}
            value = value.spelled(
                f"{value.text} for " + ", ".join(f"{index} in 1..{sizes[index]}" for index in windows)
            )
            for axis, index in read.offsets:
                self.conditions.append(
                    f"{axis_mark(axis)} >= " + re.sub(r"[a-z]+", lambda letter: sizes.get(letter[0], letter[0]), index)
                )
        run = self.paper.notes.ranges.get(origin) or (
            definition.chain.ranges.get(head.member.letter) if definition.chain and head.member else None
        )
        self.clauses.append(
            Clause(definition, quantity, left, value.text, run and (self.own(run[0]), self.own(run[1])))
        )
        self.members[definition] = read.members
        setting.reads.setdefault(head.text, set()).update(read.names)
        setting.bodies[head.text] = body
        if read.reading.doubt:
            self.guessed[head.text] = ""

    def own(self, member: Member) -> Member:
        return self.top_names[member.letter].shifted(member.offset) if member.letter in self.top_names else member

    @cached_property
    def numerators(self) -> Counter[str]:
        """The names that claims differentiate, by how often."""
        tops = [node.args[0].bare for tree in self.claimed for node in tree.all("derivative")]
        return Counter(top.text for top in tops if top.kind in ("name", "call"))
