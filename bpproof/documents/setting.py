"""What is known of a model while its formulas are translated: quantities, functions, sizes and conventions."""

from __future__ import annotations

from dataclasses import dataclass, field

from bpproof.documents import vocabulary as known
from bpproof.documents.outline import Definition
from bpproof.documents.shapes import Axis, Quantity, Sizes
from bpproof.documents.tree import Member, Node, base_of
from bpproof.documents.values import Value

Key = tuple[str, bool]
"""A name, and whether it is a family."""


@dataclass
class Setting:
    sizes: Sizes = field(default_factory=lambda: Sizes(set()))
    quantities: dict[Key, Quantity] = field(default_factory=dict)
    functions: dict[str, Definition] = field(default_factory=dict)
    macros: dict[str, Definition] = field(default_factory=dict)
    """Quantities written with arguments, as `J(w, b)` is."""
    abstract: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each function that is never defined: `function` or `functional`, and the top of its family if it is one."""
    activation: str = ""
    """What the abstract functions are taken to be."""
    gradients: dict[str, Definition] = field(default_factory=dict)
    loss: Node | None = None
    reads: dict[str, set[str]] = field(default_factory=dict)
    """The names in each defined name's definitions."""
    bodies: dict[str, Node] = field(default_factory=dict)
    spare: set[str] = field(default_factory=set)
    """Names that only claims mention."""
    unshaped: set[str] = field(default_factory=set)
    """The spare names whose shapes are stated nowhere, and so are guesses."""
    apart: set[str] = field(default_factory=set)
    """Names that the document uses in both cases, for two things."""
    lengths: dict[str, str] = field(default_factory=dict)
    """For each list of labels, the size that is its length."""
    tops: dict[str, str] = field(default_factory=dict)
    """For each letter that counts members, the last member."""
    tensors: bool = True
    rows: bool | None = None
    """Whether an example is a row. None if no definition shows it."""
    ranks: dict[str, int] = field(default_factory=dict)
    """What subscripts and values show of the number of axes."""
    batch: Node | None = None
    """The size that the loss is a mean over."""
    last_error: int = 0
    """The highest number on an error term."""
    implied_sums: str = "never"
    _cones: dict[str, set[str]] = field(default_factory=dict)

    def cone(self, name: str) -> set[str]:
        """It and all that it is computed from."""
        if name not in self._cones:
            seen, pending = {name}, [name]
            while pending:
                fresh = self.reads.get(pending.pop(), set()) - seen
                seen |= fresh
                pending += fresh
            self._cones[name] = seen
        return self._cones[name]

    def forget_cones(self) -> None:
        self._cones.clear()

    def has(self, name: str) -> bool:
        return (name, False) in self.quantities or (name, True) in self.quantities

    def spelled(self, name: str, family: bool) -> str:
        """A plain name makes way for a family of the same name."""
        taken = name in ("for", "in", "if", "and", "or", "sum", "d") or name in self.abstract
        return f"{name}_" if taken or (not family and name in self.tops.get("families", "").split()) else name

    def add(self, node: Node, rank: int, row: bool = False) -> Quantity:
        family = node.member is not None
        quantity = Quantity(self.spelled(node.text, family), self.sizes.fresh(rank), row, self.top_of(node.member))
        self.quantities[node.text, family] = quantity
        return quantity

    def top_of(self, member: Member | None) -> str:
        if member is None:
            return ""
        return member.letter if member.letter in self.sizes.tops else self.tops.get(member.letter) or self.tops[""]

    def size(self, node: Node) -> Axis | None:
        key = node.text, node.member is not None
        is_size = node.kind == "name" and key in self.sizes.named and not node.bold and not node.indices
        return self.sizes.called(node.text, node.member) if is_size and key not in self.quantities else None

    def guess(self, node: Node, role: str, like: Value | None) -> Quantity:
        """The shape that a reader gives to a name that is never defined. `like` is what stands beside it."""
        base, row = base_of(node.text), bool(self.rows) and role != "weight"
        if node.text in self.ranks:
            rank = self.ranks[node.text]
        elif (
            not self.tensors
            or role == "entry"
            or (base in known.SCALARS | known.LOSSES and not node.bold and role != "weight")
        ):
            rank = 0
        elif role == "weight":
            rank = 2
        elif role == "weights of one unit":
            rank, row = 1, False
        elif like is not None:
            rank = min(like.rank, 1) if base in known.BIASES else like.rank
        else:
            rank = 2 if node.capital else 1
        if like is not None and like.rank == 1 and not role.startswith("weight"):
            row = like.row
        return self.add(node, rank, row)


def axis_mark(axis: Axis) -> str:
    """Stands for a size in `.bp` text until all sizes are known and named."""
    return f"«{axis.unknown} {axis.at.letter or '#' if axis.at else '-'} {axis.at.offset if axis.at else 0}»"
