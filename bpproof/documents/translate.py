"""From a tree to `.bp` text, under one reading. Where the notation allows several, `Reading.choose` picks one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bpproof.documents import vocabulary as known
from bpproof.documents.outline import is_error_term, is_numeric
from bpproof.documents.setting import Setting, axis_mark
from bpproof.documents.shapes import Axis, Misfit, Quantity
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import Member, Node, base_of, stem_and_label
from bpproof.documents.values import ATOM, POWER, SUM, Algebra, Value

_RELATIONS = {"=": "==", "≠": "!=", "≤": "<=", "≥": ">="}
_BY_OTHERS = {
    "sign": "where({0} > 0, 1, -1)", "cosh": "((exp({0}) + exp(-{0})) / 2)", "sinh": "((exp({0}) - exp(-{0})) / 2)",
    "sech": "(2 / (exp({0}) + exp(-{0})))", "identity": "{0}",
}  # fmt: skip


@dataclass
class Reading:
    """One way through the choices that a link offers, and what it took to read it so."""

    picks: dict[str, int] = field(default_factory=dict)
    offered: dict[str, int] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    conventions: set[str] = field(default_factory=set)
    """Unusual conventions that it needs the section to follow."""
    stretch: str = ""
    """Why a proof under it would not be a proof of what is written."""
    doubt: str = ""
    """Why a counterexample under it would not refute what the author means."""
    guess: str = ""
    """Why a misfit under it may be the reader's and not the author's."""
    loose: bool = False
    """Whether it holds shapes that authors do not mean strictly."""
    paste: str = ""
    """A statement that would settle the doubt."""
    reads: set[str] = field(default_factory=set)
    text: str = ""
    """One claim a line, without its name."""
    sides: tuple[str, ...] = ()

    def choose(self, question: str, how_many: int = 2) -> int:
        self.offered[question] = how_many
        return min(self.picks.get(question, 0), how_many - 1)

    def takes(self, note: str, convention: bool = False) -> bool:
        """Whether the less usual reading, which the note describes, is the one in hand."""
        if taken := bool(self.choose(note)):
            self.notes[note] = None
            self.conventions |= {note} if convention else set()
        return taken


class Translator:
    """Each kind of node has a method. Sums are in sums.py, and derivatives in gradients.py."""

    def __init__(self, setting: Setting, algebra: Algebra, reading: Reading, free: Sequence[str] = ()) -> None:
        self.setting, self.algebra, self.reading, self.free = setting, algebra, reading, free
        self.defining = algebra.mode == "unify"
        self.indices: dict[str, Axis] = {}
        self.axes_of_letters: dict[str, Axis] = {}
        self.offsets: list[tuple[Axis, str]] = []
        """Subscripts such as `i+k`, with the axis that each reads."""
        self.members: list[tuple[Quantity, Member]] = []
        self.bound: dict[str, tuple[Member, Member] | None] = {}
        """The letters that enclosing sums run over, with the range of those that count members."""
        self.parameters: set[str] = set()
        self.conditions: list[str] = []
        self.roles: dict[str, str] = {}
        self.like: Value | None = None
        self.default_member: Member | None = None
        self.names: set[str] = set()
        self.scalar_valued = False

    def __call__(self, node: Node) -> Value:
        method = getattr(self, f"_{node.kind}", None)
        if method is None:
            raise Unread(
                {"matrix": "a matrix written out is not read here"}.get(node.kind, f"cannot read a {node.kind} here")
            )
        return method(node)

    # Names

    def _number(self, node: Node) -> Value:
        return Value(node.text)

    def _ones(self, node: Node) -> Value:
        self.reading.doubt = "a vector of ones has no stated size"
        return Value("1")

    def located(self, node: Node) -> tuple[Quantity, Node] | None:
        """The quantity that a name is, or is a member or an entry of."""
        quantities, (stem, label) = self.setting.quantities, stem_and_label(node.text)
        if found := quantities.get((node.text, node.member is not None)):
            return found, node
        if (
            label is not None
            and not node.member
            and not (self.defining and label > 1)
            and (found := quantities.get((stem, True)))
        ):
            if (stem, False) in quantities:
                self.reading.doubt = f"the number in `{node.text}` may be an index"
            return found, replace(node, text=stem, member=Member("", label))
        if self.defining:
            return None
        if label and (found := quantities.get((stem, node.member is not None))) and found.unknowns:
            digits = tuple(str(label)) if len(found.unknowns) > 1 else (str(label),)
            if len(digits) + len(node.indices) <= len(found.unknowns) and "0" not in digits:
                self.reading.doubt = f"the number in `{node.text}` may not be an index"
                return found, replace(node, text=stem, indices=node.indices + digits)
        other = node.text[0].swapcase() + node.text[1:]
        either_case = base_of(node.text).lower() in ("w", "b", "a", "z", "x", "y")
        either_case &= bool(node.indices) or node.text not in self.setting.apart
        if either_case and (found := quantities.get((other, node.member is not None))):
            self.reading.notes[f"`{node.text}` as `{other}`"] = None
            self.reading.doubt = f"`{node.text}` may not be `{other}`" if not node.indices else self.reading.doubt
            return found, replace(node, text=other)
        layer = {"o": 0, "O": 0, "out": 0, "h": -1}.get(node.text.partition("_")[2])
        if layer is not None and not node.member and (found := quantities.get((base_of(node.text), True))):
            self.reading.notes["`o` as the last layer and `h` as the one before"] = None
            return found, replace(node, text=base_of(node.text), member=Member(found.top, layer))
        if not node.member and (found := quantities.get((node.text, True))):
            self.reading.notes[f"`{node.text}` as `{node.text}{{{self.default_member or 'l'}}}`"] = None
            self.reading.doubt = self.reading.doubt if self.default_member else f"`{node.text}` has no layer"
            return found, replace(node, member=self.default_member or Member("l"))
        found = quantities.get((node.text, False))
        if not (
            node.member and node.member.letter in known.INDEX_LETTERS and found and found.unknowns[len(node.indices) :]
        ):
            return None
        self.reading.loose = True  # example i of a matrix that holds them all
        whole, example = (":",) * (len(found.unknowns) - len(node.indices) - 1), (str(node.member),)
        at = example + node.indices if self.setting.rows else node.indices + whole + example
        return found, replace(node, member=None, indices=at)

    def _name(self, node: Node) -> Value:
        setting = self.setting
        if node.primes:
            raise Unread(f"`{node.text}` has a prime but no argument")
        if node.text in self.parameters or (node.text in (*self.bound, *self.free) and not setting.has(node.text)):
            return Value(node.text)
        if axis := setting.size(node):
            return Value(axis_mark(axis))
        if not (found := self.located(node)):
            return self.unknown(node)
        quantity, node = found
        self.names.add(node.text)
        if node.member:
            self.members.append((quantity, node.member))
            if (run := self.bound.get(node.member.letter)) and self.defining:
                quantity.reads.append((run[0].shifted(node.member.offset), run[1].shifted(node.member.offset)))
        text = quantity.name + (f"{{{node.member}}}" if node.member else "")
        return self.indexed(Value(text, quantity.axes(node.member), quantity.row), node.indices)

    def unknown(self, node: Node) -> Value:
        setting = self.setting
        if node.text == "pi":
            return Value("pi")
        if node.text == "I" and len(node.indices) == 2:
            return Value(f"kron({', '.join(node.indices)})")
        if node.text == "I" and self.like and self.like.rank == 2:
            return self.like.spelled(f"eye({axis_mark(self.like.axes[0])})")
        if node.text in setting.sizes.tops and not node.member:
            return Value(node.text)
        if setting.has(square := f"{node.text}2") and base_of(node.text) == "sigma":
            return self._call(Node("call", "sqrt", (replace(node, text=square),)))
        if not self.defining or is_error_term(node):
            raise Unread(f"`{node.text}` is not defined", f"{node.text} = ...")
        setting.guess(node, self.roles.get(node.text, self.roles.get("", "")), self.like)
        return self._name(node)

    def indexed(self, whole: Value, indices: tuple[str, ...]) -> Value:
        if not indices:
            return whole
        if len(indices) - indices.count("None") > whole.rank:
            raise Unread(f"`{whole.text}` has more subscripts than the definitions give it axes")
        if whole.rank == 2 and len(indices) == 1:
            self.reading.loose = True
            if self.reading.takes("a lone subscript on a matrix as its column") != (self.setting.rows is False):
                indices = (":", *indices)
        kept = []
        for index, axis in zip([i for i in indices if i != "None"] + [":"] * whole.rank, whole.axes, strict=False):
            if index == ":":
                kept.append(axis)
                continue
            if (lookup := re.fullmatch(r"(\w+)\[([a-z])\]", index)) and lookup[1] in self.setting.lengths:
                index, axis = lookup[2], self.setting.sizes.called(self.setting.lengths[lookup[1]])
            if index.isdigit():
                self.conditions.append(f"{axis_mark(axis)} >= {index}")
            elif index.isalpha() and index not in self.setting.sizes.tops:
                if self.defining:
                    self.setting.sizes.unify(self.indices.get(index, axis), axis)
                self.indices.setdefault(index, axis)
                self.axes_of_letters.setdefault(index, axis)
            elif re.search(r"[-+*]", index):
                self.offsets.append((axis, index))
                if re.search(r"-[a-z]", index):
                    self.reading.doubt = "entries outside a tensor may be meant as 0"
        at = ", ".join(index for index in indices if index != "None")
        oriented = "None" in indices
        row = indices[0] == "None" if oriented else bool(self.setting.rows and kept)
        return Value(f"{whole.within(ATOM)}[{at}]", tuple(kept), row, oriented=oriented)

    def _entry(self, node: Node) -> Value:
        return self.indexed(self(node.args[0]), node.indices)

    def _group(self, node: Node) -> Value:
        if len(node.args) > 1:
            raise Unread("a list in brackets is not read")
        return self(node.args[0])

    # Arithmetic

    def in_order_of_knowledge(self, nodes: Sequence[Node]) -> list[Value]:
        """A name that is new here takes its shape from the others."""

        def is_new(node: Node) -> bool:
            return (
                node.unsigned.kind == "name"
                and not self.setting.has(stem_and_label(node.unsigned.text)[0])
                and not self.setting.has(node.unsigned.text)
            )

        values, outer = {}, self.like
        for position in sorted(range(len(nodes)), key=lambda position: is_new(nodes[position])):
            values[position] = value = self(nodes[position])
            if not is_numeric(nodes[position]) and (self.like is outer or not self.like or value.rank > self.like.rank):
                self.like = value
        self.like = outer
        return [values[position] for position in range(len(nodes))]

    def _add(self, node: Node) -> Value:
        signs = ["-" if term.kind == "neg" and position else "+" for position, term in enumerate(node.args)]
        terms = [term.args[0] if sign == "-" else term for sign, term in zip(signs, node.args, strict=True)]
        total, *values = self.in_order_of_knowledge(terms)
        for sign, value in zip(signs[1:], values, strict=True):
            total = self.algebra.entrywise(total, sign, value, self.setting.rows is None)
        return total

    def _neg(self, node: Node) -> Value:
        value = self(node.args[0])
        return value.spelled(f"-{value.within(POWER)}", SUM)

    def _frac(self, node: Node) -> Value:
        return self.algebra.entrywise(self(node.args[0]), "/", self(node.args[1]), self.setting.rows is None)

    def _pow(self, node: Node) -> Value:
        base, exponent = map(self, node.args)
        square = base.rank == 2 and self.setting.sizes.same(base.axes[:1], base.axes[1:])
        if base.rank == 2 and exponent.text == "-1" and (square or self.defining):
            self.algebra.meet(base.axes[:1], base.axes[1:])
            return base.spelled(f"inv({base.text})")
        if square:
            self.reading.doubt = "a power of a square matrix may be a matrix power"
        return self.algebra.entrywise(base, "^", exponent)

    def _T(self, node: Node) -> Value:
        if node.args[0].bare.kind in ("number", "ones"):
            raise Unread("a vector of ones is not read; write the sum")
        return self(node.args[0]).transposed

    def _prime(self, node: Node) -> Value:
        raise Unread("a prime on a bracket does not say what it is differentiated in")

    def _abs(self, node: Node) -> Value:
        value = self(node.args[0])
        if value.rank:
            self.reading.doubt = "bars round a tensor may be a norm or a determinant"
            return Value(f"sqrt(sum({value.within(ATOM)}^2))")
        return value.spelled(f"abs({value.text})")

    def _norm(self, node: Node) -> Value:
        value = self(node.args[0])
        if node.text not in ("", "1", "2", "F"):
            raise Unread(f"the norm with subscript `{node.text}` is not read")
        if not value.rank or node.text == "1":
            return Value(f"sum(abs({value.text}))" if value.rank else f"abs({value.text})")
        return Value(f"sqrt(sum({value.within(ATOM)}^2))")

    def _squared(self, node: Node) -> Value:
        value = self(node.args[0])
        return Value(f"sum({value.within(ATOM)}^2)") if value.rank else Value(f"{value.within(ATOM)}^2", binds=POWER)

    def _mul(self, node: Node) -> Value:
        scalars: list[tuple[str, Value]] = []
        tensors, signs, waiting, dividing = list[Value](), list[str](), "", False
        for sign, factor in zip(("", *node.signs), node.args, strict=True):
            value = self(factor)
            dividing = sign == "/" or (
                dividing and not sign and not value.rank and self.reading.takes("`a/bc` as `a/(bc)`")
            )
            waiting = waiting if waiting == "⊙" else sign or waiting
            if not value.rank:
                scalars.append(("/" if dividing else "*", value))
            elif dividing and tensors:
                tensors[-1] = self.algebra.entrywise(tensors[-1], "/", value)
            else:
                signs += [waiting] if tensors else []
                tensors.append(self.algebra.entrywise(Value("1"), "/", value) if dividing else value)
                waiting = ""
        if tensors:
            ways = self.algebra.groupings(tensors, signs)
            if not ways:
                raise Misfit("the factors of a product do not fit")
            pick = self.reading.choose(f"product {node.at}", len(ways)) if ways[1:] else 0
            if pick:
                self.reading.notes[f"a product as `{ways[pick].text}`"] = None
            scalars.insert(len(scalars) if scalars[:1] and scalars[0][0] == "*" else 0, ("*", ways[pick]))
        total = scalars[0][1]
        for sign, value in scalars[1:]:
            total = self.algebra.entrywise(total, sign, value)
        return total

    def test(self, node: Node) -> str:
        def side(each: Node) -> Node:
            return each.rewritten(lambda part: Node("number", part.text) if self._is_index(part) else None)

        left, right = (self(side(arg)) for arg in node.args)
        self.like = max(left, right, key=lambda value: value.rank)
        return f"{left.text} {_RELATIONS.get(node.text, node.text)} {right.text}"

    def _is_index(self, node: Node) -> bool:
        plain = node.kind == "name" and not node.indices and not node.member and node.text not in self.parameters
        return plain and (
            node.text in (*self.bound, *self.free, *self.indices) or (node.text in self.setting.sizes.tops)
        )

    def _cases(self, node: Node) -> Value:
        values, tests = [self(each) for each in node.args[::2]], node.args[1::2]
        if len(tests) == len(values) and not _are_complementary(tests):
            self.reading.doubt = "the cases may not cover everything"
        outer, result = self.like, values[-1]
        for value, test in reversed([*zip(values[:-1], tests, strict=False)]):
            text = f"where({self.test(test)}, {value.text}, {result.text})"
            result = max(value, result, self.like or value, key=lambda each: each.rank).spelled(text)
        self.like = outer
        return result

    # Functions

    def _call(self, node: Node) -> Value:
        setting, name, primes = self.setting, node.text, "'" * node.primes
        if name == "prod":
            return self._mul(Node("mul", args=node.args, signs=("",) * (len(node.args) - 1), at=node.at))
        if name in setting.macros and name not in setting.functions:
            raise Unread(f"cannot put these arguments into the definition of `{name}`")
        arguments = self.in_order_of_knowledge(node.args)
        widest, texts = max(arguments, key=lambda value: value.rank), ", ".join(each.text for each in arguments)
        if name not in setting.functions and name not in (*known.FUNCTIONS.values(), "where", "stop", "outer", "inv"):
            if name not in setting.abstract and not self.defining:
                raise Unread(f"the function `{name}` is not defined", f"function {name}(t) = ...")
            scalar = self.scalar_valued or len(arguments) > 1 or base_of(name) in known.LOSSES | {"l"}
            kind, top = setting.abstract.setdefault(
                name, ("functional" if scalar else "function", setting.top_of(node.member))
            )
            self.names.add(name)
            if kind == "functional" and (
                primes
                or (
                    len(arguments) > 1
                    and self.defining
                    and not self.scalar_valued
                    and base_of(name) not in known.LOSSES | {"l"}
                )
            ):
                raise Unread(f"the function `{name}` is not defined", f"function {name}(s, t) = ...")
            if kind == "functional" or not setting.activation:
                member = node.member or (self.default_member if top else None)
                text = f"{name}{f'{{{member}}}' if top and member else ''}{primes}({texts})"
                return Value(text) if kind == "functional" else widest.spelled(text)
            name = setting.activation
        return self._builtin(name, primes, widest, texts)

    def _builtin(self, name: str, primes: str, value: Value, texts: str) -> Value:
        if name in _BY_OTHERS:
            if primes and name != "identity":
                raise Unread(f"`{name}` takes no prime here")
            return value.spelled(
                f"(1 + 0 * {value.within(ATOM)})" if primes else _BY_OTHERS[name].format(value.within(ATOM))
            )
        if name == "softmax" and not value.rank:
            if (match := re.fullmatch(r"(.*)\[([a-z, ]+)\]", value.text)) and match[1].replace("{", "").replace(
                "}", ""
            ).replace("-", "").isalnum():
                return Value(f"softmax({match[1]})[{match[2]}]")
            raise Unread("a softmax needs a vector")
        if name == "softmax" and value.rank == 2 and self.setting.rows is False:
            return value.spelled(f"softmax({value.transposed.text}).T")
        if name in ("rowsum", "colsum"):
            if value.rank != 2:
                raise Unread("a sum along an axis needs a matrix")
            return self.along(value, name == "rowsum")
        if name == "sum" and value.rank == 2:
            return self.over_entries(value)
        if name in ("sum", "mean", "trace", "det") or (name in ("max", "min") and texts == value.text):
            if name in ("trace", "det"):
                if value.rank != 2:
                    raise Unread(f"`{name}` needs a matrix, and nothing shows that `{value.text}` is one")
                self.algebra.meet(value.axes[:1], value.axes[1:])
            return Value(f"{name}({texts})")
        if name == "diag":
            return Value(f"diag({texts})", value.axes * 2 if value.rank == 1 else value.axes[:1])
        return value.spelled(f"{name}{primes}({texts})")

    # Sums

    def along(self, value: Value, axis: int) -> Value:
        index = f"k_{value.text.count('k_')}"
        at = f":, {index}" if axis else index
        return Value(f"sum({index}, {value.within(ATOM)}[{at}])", value.axes[1 - axis :][:1], not axis)

    def over_entries(self, value: Value) -> Value:
        """A sum that names no index of its body."""
        if not value.rank:
            raise Unread("cannot tell what a sum runs over")
        self.reading.loose = True
        way = self.reading.choose("axis of a sum", 3) if value.rank == 2 and not self.scalar_valued else 2
        return Value(f"sum({value.text})") if way == 2 else self.along(value, way ^ (self.setting.rows is False))


def _are_complementary(tests: Sequence[Node]) -> bool:
    pairs = ({"=", "≠"}, {"<", "≥"}, {">", "≤"}, {"<", ">"})
    return len(tests) == 2 and {*tests[0].args} == {*tests[1].args} and {test.text for test in tests} in pairs
