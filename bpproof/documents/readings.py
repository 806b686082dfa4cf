"""The readings of one link in one world, each as a `.bp` claim, the likeliest first."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from bpproof.documents import normal
from bpproof.documents import vocabulary as known
from bpproof.documents.chains import Chain
from bpproof.documents.gradients import Differentiator
from bpproof.documents.outline import is_backward, is_numeric
from bpproof.documents.shapes import Misfit
from bpproof.documents.tokens import Unread
from bpproof.documents.translate import Reading
from bpproof.documents.tree import Member, Node, base_of, letters_in, stem_and_label
from bpproof.documents.values import Algebra, Value
from bpproof.documents.writing import Written

MOST_TRIES = 256


class Readings:
    def __init__(self, written: Written, chain: Chain, sides: Sequence[Node]) -> None:
        self.written, self.world, self.setting, self.chain = written, written.world, written.setting, chain
        first = chain.sides[0].tree or sides[0]
        self.free = [*dict.fromkeys(letters_in(first))]
        self.sides = [self.world.prepared(side, self.free) for side in sides]
        every = [self.world.prepared(first, self.free), *self.sides]
        members = [node.member for side in every for node in side.walk() if node.member]
        for top in {
            member.letter for member in members if member.letter in self.setting.sizes.tops and member.offset > 0
        }:
            self.sides = [normal.with_members(side, {top: Member("l")}) for side in self.sides]
            members = [Member("l", member.offset) if member.letter == top else member for member in members]
        self.default_member = members[0] if len({*members}) == 1 else None
        self.fault: Unread | None = None
        """Why some reading could not be completed."""

    def __iter__(self) -> Iterator[Reading]:
        """Breadth first: those that depart from the usual in one choice, then in two."""
        pending, seen, texts = deque([dict[str, int]()]), set(), set()
        for _ in range(MOST_TRIES):
            if not pending:
                return
            reading = Reading(pending.popleft())
            try:
                self._write(reading, "strict")
                if reading.text not in texts:
                    texts.add(reading.text)
                    yield reading
            except Unread as error:
                self.fault = self.fault or (error if not reading.picks else None)
            except Misfit:
                pass
            for question, count in reading.offered.items():
                for picks in ({**reading.picks, question: n} for n in range(1, count) if question not in reading.picks):
                    if (key := frozenset(picks.items())) not in seen:
                        seen.add(key)
                        pending.append(picks)
        self.fault = self.fault or Unread("it has too many readings")

    def forced(self) -> Reading | None:
        """The usual reading although it does not fit, for the refuter to certify that."""
        try:
            self._write(reading := Reading(), "force")
        except (Unread, Misfit):
            return None
        return reading

    def _instances(self) -> list[list[Node]]:
        """In a network written out layer by layer, a claim about layer l is one about each layer that it fits."""
        setting = self.setting
        nodes = [node for side in self.sides for node in side.all("name") if node.member]
        labels = {label for text in setting.bodies if (label := stem_and_label(text)[1]) is not None}
        if not nodes or not labels or any(family for _, family in setting.quantities):
            return [self.sides]
        last = dict.fromkeys(setting.sizes.tops, Member("", max(labels)))
        loops = {node.member.letter for node in nodes if node.member} - last.keys()
        choices = [last | dict.fromkeys(loops, Member("", n)) for n in range(max(labels) + 1)] if loops else [last]
        found = [
            [normal.with_labels(normal.with_members(side, each), setting) for side in self.sides] for each in choices
        ]
        errors = {f"delta{label}" for label in labels}
        fitting = [
            sides
            for sides in found
            if all(
                setting.has(n.text) or n.text in errors or not n.text[-1].isdigit()
                for side in sides
                for n in side.all("name")
            )
        ]
        return fitting or found[-1:]

    def _write(self, reading: Reading, mode: Literal["strict", "force"]) -> None:
        texts = [self._claim(reading, mode, sides) for sides in self._instances()]
        reading.text = self.written.named("\n".join(texts))

    def _claim(self, reading: Reading, mode: Literal["strict", "force"], sides: list[Node]) -> str:
        setting, chain = self.setting, self.chain
        turning = setting.tensors and reading.takes("each vector as a row or a column, as its product needs")
        if turning and setting.rows is not None:
            reading.stretch = "it holds only if a transpose is supplied"
        read = Differentiator(setting, Algebra(setting.sizes, mode, turning), reading, self.free)
        read.default_member, read.parameters = self.default_member, set(self.world.paper.notes.labels)
        read.prepare = lambda tree: normal.with_labels(self.world.prepared(tree, ()), setting)
        values: list[Value] = []
        for side in sides:
            implied = normal.loose_indices(side, self.free)
            if implied and setting.implied_sums != "never" and reading.takes("a repeated index as summed"):
                side = normal.with_implied_sums(side, implied)
            read.beside_a_gradient = side.kind != "derivative"
            values.append(read(side))
            read.like = values[0]
        self._check_shapes(reading, sides)
        self._compare(reading, read, sides, values)
        self._check_meaning(reading, read, sides)
        nearby = [test for test in chain.nearby_tests if self._is_about(test, read)]
        pick = reading.choose("condition", len(nearby) + 1) if nearby else 0
        conditions = [
            read.test(self.world.prepared(test, self.free))
            for test in (*chain.tests, *nearby[len(nearby) - pick :][: bool(pick)])
        ]
        if pick:
            reading.notes[f"it under the condition `{conditions[-1]}` from the text"] = None
        if clash := {member.letter for _, member in read.members} & read.indices.keys():
            raise Unread(f"`{min(clash)}` counts both layers and entries")
        loops = self._loops(reading, read)
        conditions += read.conditions
        reading.sides = tuple(self.written.named(value.text) for value in values)
        tail = (f" for {', '.join(loops)}" if loops else "") + (
            f" if {', '.join(dict.fromkeys(conditions))}" if conditions else ""
        )
        return " = ".join(value.text for value in values) + tail

    def _is_about(self, test: Node, read: Differentiator) -> bool:
        return all(node.text in read.indices or node.text in read.names for node in test.all("name")) and bool(
            test.all("name")
        )

    @staticmethod
    def _compare(reading: Reading, read: Differentiator, sides: list[Node], values: list[Value]) -> None:
        if len(values) < 2:
            return
        left, right = values
        if left.rank and right.rank:
            read.algebra.meet(left.axes, right.axes)
        elif left.rank != right.rank and not is_numeric(sides[not right.rank]):
            reading.loose, reading.doubt = True, "one side is a number and the other a tensor"
            if read.algebra.mode == "strict":
                raise Misfit(reading.doubt)

    def _check_shapes(self, reading: Reading, sides: list[Node]) -> None:
        """Numbers commute and are their own transposes, so a tensor taken for one would prove what is false."""
        setting = self.setting
        names = [node for side in sides for node in side.all("name")]
        unshaped = [node for node in names if node.text in setting.unshaped]
        numbers = [node for node in unshaped if not setting.ranks.get(node.text)]
        operands = {node.text for side in sides for each in side.all("T", "norm") for node in each.all("name")}
        several = len({node.text for node in numbers if node.bold or node.capital}) > 1
        for node in numbers:
            is_matrix = node.capital and (node.bold or base_of(node.text) not in known.LOSSES | known.SIZE_LETTERS)
            in_tensors = node.bold or (is_matrix and setting.tensors)
            if (
                (node.bold and is_matrix)
                or (several and in_tensors)
                or (node.text in operands and node.text not in known.SCALARS)
            ):
                raise Unread(
                    f"the shape of `{node.text}` is not stated", f"input {node.text}[{'m, n' if node.capital else 'n'}]"
                )
        for node in unshaped:
            reading.guess = f"the shape of `{node.text}` is not stated"
        for node in names:
            if not node.indices and node.at != (0, 0) and node.capital != node.text[0].isupper():
                reading.guess = f"`{node.text[0].swapcase() + node.text[1:]}` may not be `{node.text}`"

    def _check_meaning(self, reading: Reading, read: Differentiator, sides: list[Node]) -> None:
        """A derivative through a part of the model that is missing would be 0, and prove or refute nothing."""
        setting, world = self.setting, self.world
        for above, variable in read.derivatives:
            cone = set().union(*map(setting.cone, above))
            if missing := sorted((cone & world.opaque) - setting.cone(variable)):
                raise Unread(f"it needs `{missing[0]}`, whose definition was not understood", f"{missing[0]} = ...")
            if {(variable, False), (variable, True)} <= setting.quantities.keys():
                reading.doubt = f"`{variable}` stands both with and without a layer"
            if above and variable not in cone:
                together = any({variable, min(above)} <= setting.cone(each) for each in setting.reads)
                if not together or not above <= setting.reads.keys():
                    raise Unread(
                        f"no definition shows how `{min(above)}` depends on `{variable}`", f"{min(above)} = ..."
                    )
                if (
                    any(each not in setting.reads and base_of(each) in ("a", "h", "o", "yhat") for each in cone)
                    or base_of(min(above)) in known.LOSSES
                ):
                    reading.doubt = f"no definition shows how `{min(above)}` depends on `{variable}`"
        cone = set().union(*map(setting.cone, read.names))
        reading.reads = cone
        for guessed in sorted(cone & world.guessed.keys()):
            reading.doubt, reading.paste = f"the definition of `{guessed}` is a guess", world.guessed[guessed]
        version = world.version
        for old in version.inherited if version.renewed else ():
            if (
                old.head.text in cone
                and version.definitions.get(old.key) is old
                and setting.cone(old.head.text) & version.renewed
            ):
                reading.doubt = f"`{old.head.text}` was defined for an earlier model"
        if (
            world.examples
            and not (world.examples.kept or world.examples.in_columns)
            and any(node.text in known.SIZE_LETTERS or node.kind == "sum" for side in sides for node in side.walk())
        ):
            reading.doubt = "it may be about all the examples"
        everywhere = [{node.text for node in side.all("name")} for side in sides]
        for spare in sorted(read.names & setting.spare):
            if not all(spare in names for names in everywhere) and not (setting.batch and spare == setting.batch.text):
                reading.doubt, reading.paste = f"`{spare}` is not defined", f"{spare} = ..."
        for each in sorted(read.names & world.opaque):
            reading.doubt = f"the definition of `{each}` was not understood"
        unnamed = [each for each in cone if setting.abstract.get(each, ("",))[0] == "functional"]
        if unnamed and not all(map(self._has_gradient, sides)):
            reading.doubt, reading.paste = (
                "the loss is not given by a formula",
                f"{setting.loss.text if setting.loss else 'C'} = ...",
            )
        if (
            not any(map(self._has_gradient, sides))
            and not (read.names & setting.abstract.keys() == set() and any(map(is_backward, sides)))
            and (
                not all(
                    node.text in known.FUNCTIONS.values() or node.text in setting.functions
                    for node in sides[0].all("call")
                )
                or not sides[0].all("call")
            )
        ):
            reading.doubt = reading.doubt or "it has no derivative, and may define or suppose something"
        if (
            len(sides) > 1
            and sides[1] == Node("number", "0")
            and sides[0].kind != "derivative"
            or (
                sides[-1] == Node("number", "0")
                and setting.loss
                and any(setting.loss.text in above for above, _ in read.derivatives)
            )
        ):
            reading.doubt = "it may be an equation to solve"

    def _has_gradient(self, side: Node) -> bool:
        named = self.setting.gradients
        return any(
            node.kind in ("derivative", "gradient")
            or (
                node.kind == "name"
                and (
                    node.text in named
                    or base_of(node.text) == "delta"
                    or "bar" in node.text
                    or is_backward(self.setting.bodies.get(node.text, node))
                )
            )
            for node in side.walk()
        )

    def _loops(self, reading: Reading, read: Differentiator) -> list[str]:
        """A letter with no range of its own covers the members for which all that the claim reads exists."""
        loops, tops, chain = [], self.setting.sizes.tops, self.chain
        for letter in dict.fromkeys(member.letter for _, member in read.members if member.letter not in ("", *tops)):
            uses = [(quantity, member.offset) for quantity, member in read.members if member.letter == letter]
            low = Member("", max(quantity.first - offset for quantity, offset in uses))
            high = Member(uses[0][0].top, min(quantity.beyond - offset for quantity, offset in uses))
            if (
                read.names & self.setting.abstract.keys()
                and low.offset < 1
                and any(self.setting.abstract[each][1] for each in read.names & self.setting.abstract.keys())
            ):
                low = Member("", 1)
            stated = chain.ranges.get(letter) or chain.nearby_ranges.get(letter)
            usable = stated and not stated[0].letter and self.world.own(stated[1]).letter == high.letter
            if stated and usable and (letter in chain.ranges or reading.takes(f"`{letter}` as in the text's range")):
                low, high = max(low, stated[0]), min(high, self.world.own(stated[1]))
            if (
                high.letter in self.written.special
                and high.offset == 0
                and reading.takes("it as a claim about all layers but the last")
            ):
                high = high.shifted(-1)
            loops.append(f"{letter} in {low}..{high}")
        for quantity, member in read.members:
            if not member.letter and member.offset > max(1, quantity.first):
                read.conditions.append(f"{quantity.top} >= {member.offset - quantity.beyond}")
                reading.doubt = reading.doubt or "the number of layers is not stated"
            elif not member.letter and member.offset < quantity.first:
                reading.doubt = "the members may be counted from another start"
            elif member.letter in tops and member.offset < 0 and quantity.first - member.offset > 1:
                read.conditions.append(f"{member.letter} >= {quantity.first - member.offset}")
        numbered = [
            (member.offset, quantity.top) for quantity, member in read.members if not member.letter and member.offset
        ]
        if numbered and reading.takes(f"layer {max(numbered)[0]} as the last"):
            read.conditions.append(f"{max(numbered)[1]} == {max(numbered)[0]}")
        return loops
