"""A world as `.bp` text: ranges for its families, names for its sizes, and declarations for what it never defines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from bpproof.documents import vocabulary as known
from bpproof.documents.draft import Clause
from bpproof.documents.outline import Definition
from bpproof.documents.setting import axis_mark
from bpproof.documents.shapes import Axis, Quantity
from bpproof.documents.tree import Member, Node, base_of
from bpproof.documents.world import World
from bpproof.read.syntax import Text

_MARK = re.compile(r"«(\d+) (\S+) (-?\d+)»")


class Written:
    """`lines` holds each statement with the definition or note that it comes from."""

    def __init__(self, world: World) -> None:
        self.world, self.setting, self.sizes = world, world.setting, world.setting.sizes
        self._names: dict[int, tuple[str, int]] = {}
        self._extent: dict[int, tuple[str, int, int]] = {}
        self._by_quantity: dict[int, list[Clause]] = defaultdict(list)
        for clause in world.clauses:
            self._by_quantity[id(clause.quantity)].append(clause)
        self.special = {
            self.setting.top_of(c.definition.head.member)
            for c in world.clauses
            if c.definition.key[1] not in ("", "*") and c.definition.head.member and c.definition.head.member.letter
        }
        self._runs: dict[int, list[tuple[Member, Member]]] = defaultdict(list)
        self._spare_names()
        self._set_runs()
        body = [line for quantity in self.setting.quantities.values() for line in self._declared(quantity)]
        self.lines: list[tuple[str, Definition | Text | None]] = [
            (line, None) for line in [*self._size_lines(), *self._function_lines(), *body]
        ]
        for clause in world.clauses:
            member = clause.definition.head.member
            loop = f" for {member.letter} in {clause.run[0]}..{clause.run[1]}" if clause.run and member else ""
            self.lines.append(
                (f"{clause.left} = {clause.right}{loop}", world.origin.get(clause.definition, clause.definition))
            )
        self.lines += [(f"assume {each}", None) for each in world.conditions]
        self.lines += [
            (" ".join(each.text.split()), each) for each in world.paper.notes.verbatim if self._applies(each)
        ]
        self.lines = [(self.named(line), origin) for line, origin in self.lines]

    def _applies(self, statement: Text) -> bool:
        """A note about names that this model lacks is meant for another one in the document."""
        words = set(re.findall(r"\w+", statement.text))
        return statement.keyword == "index" or all(self.setting.has(word) for word in words & self.world.paper.names)

    def _spare_names(self) -> None:
        """The `x` of `f'(x) = ...` is any number, though no definition has it."""
        setting, (shared,) = self.setting, self.sizes.fresh(1)
        taken = {
            *setting.functions,
            *setting.abstract,
            *setting.gradients,
            *self.sizes.tops,
            *self.world.paper.notes.labels,
            "pi",
            "I",
            "e",
        }

        def is_spare(node: Node) -> bool:
            return (
                not node.member
                and base_of(node.text) not in ("delta", "sigma")
                and not node.text[-1].isdigit()
                and "_" not in node.text
                and node.text not in taken
                and not setting.has(node.text)
                and not setting.size(node)
                and node.text not in known.INDEX_LETTERS
            )

        def spare_in(parts: Iterable[Node]) -> list[Node]:
            return [node for part in parts for node in part.all("name") if is_spare(node)]

        for tree in self.world.claimed:
            scope = [arg for node in tree.all("call", "frac") for arg in node.args]
            scope += [node.args[1] for node in tree.all("derivative")]
            formulas = [node.args[0] for node in tree.all("derivative") if node.args[0].bare.kind != "name"]
            wanted = {node.text for node in spare_in(scope + formulas)}
            self.world.give_stated_shapes({(text, False) for text in wanted})
            for node in spare_in(scope):
                setting.add(node, 0).unknowns = (shared,) * setting.ranks.get(node.text, 0)
                setting.unshaped.add(node.text)
            setting.spare |= set(filter(setting.has, wanted))

    def _set_runs(self) -> None:
        clauses = [c for c in self.world.clauses if c.quantity and c.definition.head.member]
        start: dict[str, int] = {}
        for clause in clauses:
            head, reads = clause.definition.head, self.world.members[clause.definition]
            if clause.quantity and head.member and not head.member.letter and not reads:
                start[clause.quantity.top] = head.member.offset + 1
        for clause in clauses:
            quantity, member = clause.quantity or Quantity("", ()), clause.definition.head.member or Member("")
            run = member, member
            if clause.definition.key[1] == "*":
                others = [c.definition.head.member for c in self._by_quantity[id(quantity)]]
                first, last = Member("", start.get(quantity.top, 1)), Member(quantity.top)
                if clause.run and not clause.run[0].letter and clause.run[1].letter == quantity.top:
                    first, last = (end.shifted(member.offset) for end in clause.run)
                run = first.shifted(first in others), last.shifted(-(last in others))
                clause.run = run[0].shifted(-member.offset), run[1].shifted(-member.offset)
            self._runs[id(quantity)].append(run)
        for clause in self.world.clauses:
            loop, own = clause.run, clause.definition.head.member
            for quantity, member in self.world.members.get(clause.definition, ()):
                if loop and own and member.letter == own.letter:
                    quantity.reads.append((loop[0].shifted(member.offset), loop[1].shifted(member.offset)))
                elif member.letter in ("", *self.sizes.tops):
                    quantity.reads.append((member, member))

    def _declared(self, quantity: Quantity) -> list[str]:
        def line(member: Member | None, loop: str = "") -> str:
            shape = f"[{', '.join(map(axis_mark, quantity.axes(member)))}]" if quantity.unknowns else ""
            role = "param" if base_of(quantity.name) in known.WEIGHTS | {"b"} else "input"
            return f"{role} {quantity.name}{f'{{{member}}}' if member else ''}{shape}{loop}"

        defined = self._runs[id(quantity)]
        if not quantity.top:
            self._measure(quantity)
            return [] if self._by_quantity[id(quantity)] else [line(None)]
        every = [*defined, *quantity.reads]
        quantity.first = min((low.offset for low, _ in every if not low.letter), default=1)
        quantity.beyond = max((high.offset for _, high in every if high.letter == quantity.top), default=0)
        self._measure(quantity)
        if not any(low != high for low, high in defined):
            ends = [low for low, _ in defined]
            first, last = Member("", quantity.first), Member(quantity.top, quantity.beyond)
            return [line(Member("l"), f" for l in {first.shifted(first in ends)}..{last.shifted(-(last in ends))}")]
        lowest = min(low.offset for low, _ in defined if not low.letter)
        highest = max(high.offset for _, high in defined if high.letter)
        missing = [Member("", n) for n in range(quantity.first, lowest)]
        return [
            line(member)
            for member in missing + [Member(quantity.top, n) for n in range(highest + 1, quantity.beyond + 1)]
        ]

    def _measure(self, quantity: Quantity) -> None:
        for axis in quantity.axes(Member("l") if quantity.top else None):
            root = self.sizes.find(axis)
            top, low, high = self._extent.get(root.unknown, ("", 1, 0))
            if root.at and root.at.letter == "l":
                top, low, high = (
                    quantity.top,
                    min(low, quantity.first + root.at.offset),
                    max(high, quantity.beyond + root.at.offset),
                )
            elif root.at:
                low, high = (low, max(high, root.at.offset)) if root.at.letter else (min(low, root.at.offset), high)
            self._extent[root.unknown] = top or (self.setting.tops[""] if root.at else ""), low, high

    def _size_lines(self) -> list[str]:
        setting, taken = (
            self.setting,
            {
                *self.sizes.tops,
                *(q.name for q in self.setting.quantities.values()),
                *self.setting.abstract,
                *self.setting.functions,
            },
        )
        used = (
            {q.top for q in setting.quantities.values()}
            | {top for _, top in setting.abstract.values()}
            | {each[0] for each in self._extent.values()}
        )
        used |= self.sizes.tops & {
            word for clause in self.world.clauses for word in re.findall(r"\w+", clause.right)
        } - {q.name for q in setting.quantities.values()}
        used |= self.sizes.tops & {node.text for tree in self.world.claimed for node in tree.all("name")} - {
            q.name for q in setting.quantities.values()
        }
        lines, aliases = [f"size {top}" for top in sorted(used - {""})], []
        taken -= self.sizes.tops - used
        for (text, family), unknown in sorted(self.sizes.named.items(), key=lambda pair: not pair[0][0].isdigit()):
            root = self.sizes.find(Axis(unknown, Member("l") if family else None))
            self._extent.setdefault(
                root.unknown, (setting.tops[""] if root.at and setting.tops[""] in used else "", 0, 0)
            )
            if text.isdigit() or text in used:
                self._names.setdefault(root.unknown, (text, 0))
                if root.at:
                    del self._names[root.unknown]
                    aliases.append(f"assume {axis_mark(root)} = {text}")
            elif text not in taken and text.isidentifier():
                taken.add(text)
                if root.unknown not in self._names and (not root.at or root.at.letter == "l"):
                    self._names[root.unknown] = text, root.at.offset if root.at else 0
                elif not family:
                    aliases.append(f"size {text} = {axis_mark(root)}")
        fresh = (text for n in range(len(self._extent) + len(taken) + 1) if (text := f"n{n or ''}") not in taken)
        for unknown, (top, low, high) in self._extent.items():
            text, shift = self._names.get(unknown) or self._names.setdefault(unknown, (next(fresh), 0))
            if not text.isdigit() and text not in used:
                lines.append(f"size {text}{{{low - shift}..{Member(top, high - shift)}}}" if top else f"size {text}")
        return lines + aliases

    def _function_lines(self) -> list[str]:
        return [
            f"{kind} {text}" + (f"{{l}} for l in 1..{top}" if top else "")
            for text, (kind, top) in self.setting.abstract.items()
            if kind == "functional" or not self.setting.activation
        ]

    def named(self, text: str) -> str:
        """With each size's mark replaced by its name."""

        def size(match: re.Match[str]) -> str:
            root = self.sizes.find(
                Axis(int(match[1]), None if match[2] == "-" else Member(match[2].strip("#"), int(match[3])))
            )
            text, shift = self._names.get(root.unknown, ("n", 0))
            return (
                f"{text}{{{root.at.shifted(-shift)}}}" if root.at and self._extent.get(root.unknown, ("",))[0] else text
            )

        return _MARK.sub(size, text)

    @property
    def text(self) -> str:
        return "\n".join(line for line, _ in self.lines) + "\n"

    def shown(self) -> str:
        """For people: with what was assumed, and the names for gradients."""
        remarks = [f"# {each}" for each in self.world.assumed]
        return "\n".join([*remarks, self.text])
