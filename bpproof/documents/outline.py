"""The part that each link plays: definition, name for a gradient, value, update, assumption or claim.

A name that is defined anew starts a new `Version` of the model, which keeps the other definitions.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from bpproof.documents import vocabulary as known
from bpproof.documents.chains import Chain, Side
from bpproof.documents.tree import Node, base_of, stem_and_label

Key = tuple[str, str]


@dataclass(eq=False)
class Definition:
    """`body` is None if it could not be read. One that comes from a note has no chain."""

    head: Node
    body: Node | None
    chain: Chain | None = None
    side: Side | None = None

    @cached_property
    def reads(self) -> set[str]:
        return {node.text for node in self.body.all("name", "call")} if self.body else set()

    @property
    def key(self) -> Key:
        member = self.head.member
        generic = member is not None and member.letter.islower() and "_" not in member.letter
        return self.head.text, "" if member is None else "*" if generic else str(member)


@dataclass(eq=False)
class Step:
    """The link before side `number` of a chain."""

    chain: Chain
    number: int
    position: int

    @property
    def left(self) -> Side:
        return self.chain.sides[self.number - 1]

    @property
    def right(self) -> Side:
        return self.chain.sides[self.number]


@dataclass(eq=False)
class Version:
    definitions: dict[Key, Definition] = field(default_factory=dict)
    gradients: dict[str, Definition] = field(default_factory=dict)
    """Names for a derivative."""
    assumptions: list[Node] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    renewed: set[str] = field(default_factory=set)
    """Names that it defines anew."""
    inherited: set[Definition] = field(default_factory=set)
    rivals: list[Definition] = field(default_factory=list)
    """Definitions that were replaced before anything was claimed of them, as in a list of activations."""
    section: int = 0
    start: int = 0


@dataclass
class Outline:
    versions: list[Version] = field(default_factory=list)
    roles: dict[Side, str] = field(default_factory=dict)
    """For the right side of each link that is no claim."""
    printed: dict[Node, list[tuple[int, Node]]] = field(default_factory=lambda: defaultdict(list))
    """The numbers that the document gives for a name or a derivative, by position."""


def is_numeric(tree: Node) -> bool:
    return not tree.all("name", "derivative", "gradient", "ones", "sum")


def is_error_term(node: Node) -> bool:
    return node.kind == "name" and base_of(node.text) == "delta"


def is_backward(tree: Node) -> bool:
    return any(node.kind in ("derivative", "gradient") or node.primes or is_error_term(node) for node in tree.walk())


def _head(tree: Node | None) -> Node | None:
    """What a side would define: `z`, `z_j`, `f(x)` or `f(z)_j`."""
    if tree is not None and tree.kind == "entry" and tree.args[0].kind == "call":
        tree = replace(tree.args[0], indices=tree.indices)
    if tree is None or tree.kind not in ("name", "call") or tree.primes:
        return None
    if tree.kind == "call" and (
        tree.text in known.FUNCTIONS.values() or any(arg.bare.kind != "name" for arg in tree.args)
    ):
        return None
    return tree


def _is_adjoint(node: Node, names: set[str]) -> bool:
    """A bar over a name of the model marks its gradient, unless it is defined as a mean."""
    return base_of(node.text).endswith("bar") and node.text not in names and node.text.replace("bar", "") in names


def _is_update(head: Node, side: Side) -> bool:
    if (
        (side.sign and side.sign.text == "←")
        or head.text.startswith("Delta")
        or head.text.split("_")[-1] in known.UPDATED
    ):
        return True
    if side.tree is None:
        return False
    names = side.tree.all("name")
    same = any((each.text, each.member, each.indices) == (head.text, head.member, head.indices) for each in names)
    terms = side.tree.args if side.tree.kind == "add" else ()
    steps = bool(terms) and terms[0].kind == "name" and base_of(terms[0].text) == base_of(head.text) != "delta"
    learns = any(each.text in ("eta", "alpha") or each.text.startswith("Delta") for each in names)
    inside = side.tree.all("sum", "derivative") and not terms
    return (steps and (learns or is_backward(side.tree))) or (
        same and bool(terms) and not inside and head.kind == "name" and not side.tree.all("sum")
    )


def _matched(formula: Node, numbers: Node) -> list[tuple[Node, Node]] | None:
    """What stands for each name, if the one is the other with numbers put in."""
    formula, numbers = formula.bare, numbers.bare
    if formula.kind in ("name", "derivative"):
        return [(formula, numbers)] if numbers.unsigned.kind == "number" else None
    if (formula.kind, formula.text, len(formula.args)) != (numbers.kind, numbers.text, len(numbers.args)):
        return None
    parts = [*map(_matched, formula.args, numbers.args)]
    return None if None in parts else [pair for part in parts for pair in part or ()]


class _Planner:
    def __init__(self, chains: list[Chain], given: set[str], follows: Callable[[Version, Step], bool]) -> None:
        self.outline, self.given, self.follows = Outline([Version()]), given, follows
        heads = [(_head(chain.sides[0].tree), chain.sides[1]) for chain in chains]
        self.defined = {head.text for head, side in heads if head and not (side.tree and is_numeric(side.tree))} | given
        self.families = {
            each.text
            for chain in chains
            for side in chain.sides
            if side.tree
            for each in side.tree.all("name")
            if each.member
        }
        self.valued = {
            chain.sides[0].tree for chain in chains if chain.sides[1].tree and is_numeric(chain.sides[1].tree)
        }
        self.used: set[str] = set()
        self.pending: list[Definition] = []
        """Definitions since the last claim."""
        self.found_later: dict[str, Definition] = {}
        for chain in chains:
            for name, definition in self._names_for_gradients(chain).items():
                self.found_later.setdefault(name, definition)

    @property
    def version(self) -> Version:
        return self.outline.versions[-1]

    def _names_for_gradients(self, chain: Chain) -> dict[str, Definition]:
        """`G = dL/dO`. In `dC/db = delta` the error term is used rather than named."""
        found = {}
        for number, side in enumerate(chain.sides):
            tree = side.tree
            if tree is None or tree.kind not in ("name", "gradient") or tree.text in self.given:
                continue
            for other in chain.sides[number + 1 :] if not number else chain.sides[:1]:
                derivative = other.tree.unsigned if other.tree else None
                if derivative is None or derivative.kind != "derivative" or derivative.args[1].kind != "name":
                    continue
                variable, named = derivative.args[1], tree.args[0] if tree.kind == "gradient" else tree
                parameter = base_of(variable.text) in known.WEIGHTS | {"b"}
                alike = named.indices == variable.indices and bool(named.member) == bool(variable.member)
                wanted = not number or (
                    not parameter
                    and (is_error_term(tree) or other.sign is None and side.sign and side.sign.text == "≡")
                )
                if (
                    alike
                    and wanted
                    and (tree.kind == "name" or named == variable)
                    and not (parameter and is_error_term(tree) and number)
                ):
                    key = named.text if tree.kind == "name" else f"d {named.text}"
                    found[key] = Definition(named, other.tree, chain, other if not number else side)
                    break
        return found

    def read(self, chain: Chain, position: int) -> None:
        named = {
            name: each
            for name, each in self._names_for_gradients(chain).items()
            if name not in self.version.gradients or self.version.gradients[name] in self.version.inherited
        }
        for number in range(1, len(chain.sides)):
            step = Step(chain, number, position)
            direct = [
                each for each in named.values() if each.side is step.right and len({*chain.sides[: number + 1]}) == 2
            ]
            role = "names a gradient" if direct else self._substitutes(step) or self._role(step)
            if role:
                self.outline.roles[step.right] = role
            else:
                self.version.steps.append(step)
                self.pending = []
        self.version.gradients.update(named)
        self.version.chains.append(chain)
        last = chain.sides[-1].tree
        if last is not None and last.unsigned.kind in ("number", "matrix") and is_numeric(last):
            for side in chain.sides[:-1]:
                if side.tree and side.tree.kind in ("name", "derivative", "gradient"):
                    self.outline.printed[side.tree].append((position, last))

    def _substitutes(self, step: Step) -> str:
        """`w x + b = 0.3 * 0.2 + 0.1` gives values to inputs that only a picture had."""
        left, right = step.left.tree, step.right.tree
        pairs = _matched(left, right) if left and right and left.kind != "name" and is_numeric(right) else None
        new = [
            (a, b) for a, b in pairs or () if a.kind == "name" and a.text not in self.defined and a not in self.valued
        ]
        for name, value in new:
            self.outline.printed[name].append((step.position - 1, value))
            self.valued.add(name)
        return "gives values" if new and len(new) == len(pairs or ()) else ""

    def _role(self, step: Step) -> str:
        left, right, chain = step.left.tree, step.right.tree, step.chain
        head = _head(left)
        if step.right.sign and step.right.sign.text == "←":
            return "is an update"
        if left is None:
            return ""
        if head and step.number == 1 and _is_update(head, step.right):
            return "is an update"
        if step.number > 1 and self.outline.roles.get(step.left) == "is an update" and right and not is_numeric(right):
            first = _head(chain.sides[0].tree)
            if first and first.text.startswith("Delta") and not left.all("derivative"):
                return "is an update"
        if head and is_error_term(head) and len(head.indices) == 2 and right and right.kind == "cases":
            return "defines Kronecker's delta"
        if (
            head
            and _is_adjoint(head, self.used)
            and right
            and (is_backward(right) or any(_is_adjoint(each, self.used) for each in right.all("name")))
        ):
            return ""
        if head and not is_error_term(head) and head.text not in self.found_later:
            if right is not None and is_numeric(right) and head.kind == "name":
                if head.member or (stem_and_label(head.text)[0] in self.families and stem_and_label(head.text)[1] == 0):
                    return "gives a first value"
                return "gives a value" if head.text not in self.defined else ""
            if (
                right is not None
                and right.kind == "name"
                and self._is_first_member(right)
                and head.text not in self.families
            ):
                return self._define(Definition(right, head, chain, step.right), step)
            if step.number == 1 or (head.text not in self.used and not is_backward(chain.sides[0].tree or head)):
                return self._define(Definition(head, right, chain, step.right), step)
            if (
                Definition(head, None).key not in self.version.definitions
                and self.outline.roles.get(step.left) == "defines"
            ):
                return self._define(Definition(head, right, chain, step.right), step)
        first, other = chain.sides[0].tree, _head(right)
        if first and other and not is_error_term(other) and not is_numeric(first) and other.text not in self.defined:
            fresh = other.text not in self.used or "hat" in other.text
            if fresh and not is_backward(first) and other.text not in {each.text for each in first.all("name")}:
                return self._define(Definition(other, _head(first) or first, chain, step.right), step)
        if (
            (
                left.kind == "sum"
                and right is not None
                and is_numeric(right)
                and not is_backward(left)
                and step.number == 1
            )
            and not {each.text for each in left.all("name")} & self.defined
            and not left.all("call")
        ):
            self.version.assumptions.append(Node("test", "=", (left, right)))
            return "is assumed"
        return ""

    def _is_first_member(self, node: Node) -> bool:
        stem, label = stem_and_label(node.text)
        return label in (0, 1) and stem in self.families and node.text not in self.defined

    def _define(self, new: Definition, step: Step) -> str:
        version, old = self.version, self.version.definitions.get(new.key)
        if new.head.text in self.given:
            return ""
        if new.body is not None and new.body == new.head:
            return "defines"
        if any(token.kind == "begin" and "cases" not in token.text for token in step.right.tokens):
            return "shows entries"
        if old is not None and old.body is not None:
            cased = new.head.capital != old.head.capital and not new.head.indices and not old.head.indices
            if (new.head, new.body) == (old.head, old.body) and not cased:
                version.inherited.discard(old)
                return "repeats a definition"
            if new.body is None and not cased:
                self._renew(new, step)
                self.version.inherited.add(old)
                return ""
            if not cased and (
                is_backward(new.body or new.head) and not is_backward(old.body) or self.follows(version, step)
            ):
                return ""
            self._renew(new, step)
        elif self._starts_a_topic(new, step):
            self._branch(step)
        self.version.definitions[new.key] = new
        self.pending.append(new)
        self.used |= {new.head.text, *(each.text for each in (new.body.all("name") if new.body else ()))}
        return "defines" if new.body is not None else ""

    def _starts_a_topic(self, new: Definition, step: Step) -> bool:
        """A later section that begins from nothing defined so far may use the same letters for other things."""
        steps, is_function = (
            self.version.steps,
            new.head.kind == "call" and base_of(new.head.text) in {"sigma", "g", "phi"},
        )
        later = bool(steps) and step.chain.section > steps[-1].chain.section
        joined = new.head.text in self.used or any(
            (text, kind) in self.version.definitions and self.version.definitions[text, kind].head.kind == "name"
            for text in new.reads
            for kind in ("", "*")
        )
        return later and not is_function and not joined

    def _branch(self, step: Step) -> None:
        last, section = self.version, step.chain.section
        definitions = dict(last.definitions)
        moved = [each for each in self.pending if each.chain and each.chain.section > last.steps[-1].chain.section]
        inherited = {*definitions.values(), *last.gradients.values()} - {*moved}
        for each in moved:
            last.definitions.pop(each.key, None)
        self.outline.versions.append(
            Version(
                definitions,
                dict(last.gradients),
                list(last.assumptions),
                inherited=inherited,
                section=section,
                start=step.position,
            )
        )

    def _renew(self, new: Definition, step: Step) -> None:
        old = self.version.definitions[new.key]
        if self.version.steps:
            self._branch(step)
        if old in self.pending:
            self.version.rivals.append(old)
        self.version.renewed.add(new.head.text)


def outline(chains: list[Chain], given: set[str], follows: Callable[[Version, Step], bool]) -> Outline:
    """`given` are the names that notes define. `follows` tells whether a second definition only restates the first."""
    planner = _Planner(chains, given, follows)
    for position, chain in enumerate(chains):
        planner.read(chain, position)
    for version in planner.outline.versions:
        version.gradients = planner.found_later | version.gradients
    return planner.outline
