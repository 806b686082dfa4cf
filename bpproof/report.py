"""What checking found. It is plain data, and feeds the terminal, JSON and pytest alike."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from bpproof.model.source import Span

if TYPE_CHECKING:
    from bpproof.model.model import Model

Verdict = Literal["proved", "refuted", "unknown", "unread"]


@dataclass(frozen=True)
class Counterexample:
    """A certified point at which a claim fails, spelled as in a `.bp` file. Unread inputs are left out."""

    sizes: dict[str, int] = field(default_factory=dict)
    indices: dict[str, int] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    """Exact values, such as `"W{1}": "[[1, -0.5]]"`."""
    functions: dict[str, str] = field(default_factory=dict)
    """Instances of arbitrary functions, such as `"sigma(t)": "t^2"`."""
    left: str = ""
    right: str = ""
    """The two sides, to enough digits that they differ. Both are empty for a misfit."""
    misfit: str = ""
    """Why the claim does not fit at these sizes."""
    span: Span | None = None
    """Where it does not fit."""


@dataclass(frozen=True)
class Edit:
    """Put `new` in place of `old`, both in `.bp` text. A link is proved once all its edits are made."""

    kind: str
    """The kind of slip, such as `sign`, `transpose` or `index`."""
    side: int | None
    """Which side of the chain it is in, counting from 1. None for the range of a `for`."""
    old: str
    new: str
    span: Span | None = None
    """Where `old` stands."""


@dataclass(frozen=True)
class Link:
    """One `=` or `~` of a chain. `number` counts from 1, and is None for the chain's two ends."""

    number: int | None
    verdict: Verdict
    message: str
    span: Span | None = None
    """From the start of its left side to the end of its right side."""
    rules: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    hints: tuple[str, ...] = ()
    """What went wrong, and a mended form if one was proved."""
    edits: tuple[Edit, ...] = ()
    """The mend as data, with that of any later side which carries the slip on."""


@dataclass(frozen=True)
class Result:
    """The verdict on one claim. `step` is its first refuted link."""

    file: str
    line: int | None
    name: str
    verdict: Verdict
    step: int | None
    message: str
    scope: str = ""
    """For a proof, what it covers: "for all L, n{0..L}, sigma; l in 1..L-1"."""
    conditions: tuple[str, ...] = ()
    """For a proof, the assumptions that it was given and what being defined asks of the values."""
    links: tuple[Link, ...] = ()
    seconds: float = field(default=0.0, compare=False)
    cell: int | None = None
    """In a notebook, the cell that `line` is counted in."""
    reading: str = ""
    """In a document, the `.bp` claim that the link was read as."""


@dataclass(frozen=True)
class Report:
    claims: tuple[Result, ...]
    model: Model | None = field(default=None, compare=False, repr=False)
    """Whose claims they are, so that a notebook can typeset them."""

    def _repr_html_(self) -> str:
        from bpproof.write.notebook import report_html

        return report_html(self)

    @property
    def ok(self) -> bool:
        """Whether there is a claim, and all are proved."""
        return bool(self.claims) and all(claim.verdict == "proved" for claim in self.claims)

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Result:
        for claim in self.claims:
            if claim.name == name:
                return claim
        raise KeyError(name)


@dataclass(frozen=True)
class Passed:
    """A link that is no claim, and what it does instead."""

    file: str
    line: int
    cell: int | None
    text: str
    role: str


@dataclass(frozen=True)
class Document:
    claims: tuple[Result, ...]
    definitions: tuple[Passed, ...]
    assumptions: tuple[str, ...]
    model: str
    """The `.bp` text that was understood."""
    sources: dict[str, str]
    """The text of each file and cell, by the name that spans give it."""
