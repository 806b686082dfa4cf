"""A mend in words, and as edits to the author's file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import sympy as sp

from bpproof.hints import trees
from bpproof.hints.mends import RANGES, Mend
from bpproof.hints.trees import Path
from bpproof.model import nodes
from bpproof.model.statements import Claim
from bpproof.model.text import ATOM, text
from bpproof.report import Edit
from bpproof.write.renaming import parts

LONGEST_QUOTED = 60


def equation(claim: Claim) -> str:
    return " = ".join(map(text, claim.sides))


def _range(index: sp.Basic, low: sp.Basic, high: sp.Basic) -> str:
    return f"{text(index)} in {_tight(low)}..{_tight(high)}"


def _tight(e: sp.Basic) -> str:
    return text(e).replace(" ", "")


def sentence(mend: Mend, claim: Claim) -> str:
    """What the slip is, and the link once it is mended."""
    mended, slip, path = mend.applied(claim), mend.slip, mend.paths[0]
    if mend.side == RANGES:
        return f"{slip.words}: it is proved for `{_range(*mended.loops[path[0]])}`"
    before, after = claim.sides[mend.side], mended.sides[mend.side]
    words, shown = slip.words.format(part="" if slip.part is None else f"`{text(slip.part)}`"), _readable(before, path)
    old, new = trees.at(before, shown), trees.at(after, shown)
    if slip.part is not None and shown == path and not (path and slip.part.is_number):
        words += f" from `{text(trees.unsigned(old))}`" if path and slip.words.endswith("missing") else ""
    elif shown != path and isinstance(old, nodes.Reduction):
        words += f": write `{_range(*new.args[1:])}` for `{_range(*old.args[1:])}`"
    elif len(text(old)) <= LONGEST_QUOTED:
        words += f": write `{text(new)}` for `{text(old)}`"
    words += f", in all {len(mend.paths)} places" if mend.paths[1:] else ""
    return f"{words}\nthen it is proved: {equation(mended)}"


def _readable(side: sp.Basic, path: Path) -> Path:
    """An index or a number means little alone, so it is shown with what it belongs to."""
    roles = {site.path: site.role for site in trees.sites(side)}
    if (
        path
        and trees.at(side, path).is_Integer
        and roles[path] == "value"
        and not isinstance(trees.at(side, path[:-1]), nodes.Reduction)
    ):
        return path[:-1]
    while roles.get(path, "integer") == "integer":
        path = path[:-1]
    return path


def edits(mend: Mend, link: Claim, numbers: Sequence[int]) -> tuple[Edit, ...]:
    """`numbers` are those of the link's two sides in their chain."""
    if mend.side == RANGES:
        number, end = mend.paths[0]
        old, ends = link.loops[number][end], [bound for loop in link.loops for bound in loop[1:]]
        is_certain = list(parts(ends)).count(old) == 1
        return (
            Edit(mend.slip.kind, None, _tight(old), _tight(mend.slip.new), link.spans.get(old) if is_certain else None),
        )
    before, after = link.sides[mend.side], mend.applied(link).sides[mend.side]
    paths = sorted({_located(link, mend.side, _readable(before, path)) for path in mend.paths})
    found = []
    for path in (path for path in paths if not any(path[:n] in paths for n in range(len(path)))):
        old = trees.at(before, path)
        span = link.spans[old] if path else link.side_spans[mend.side] if link.side_spans else None
        found.append(Edit(mend.slip.kind, numbers[mend.side] + 1, text(old), _in_place(before, after, path), span))
    return tuple(found)


def _located(link: Claim, number: int, path: Path) -> Path:
    """A claim records one place for each part, so a part that recurs is widened until its place is certain."""
    side, whole = link.sides[number], link.side_spans[number] if link.side_spans else None
    counts = Counter(parts([side]))
    while path:
        e = trees.at(side, path)
        span = link.spans.get(e)
        inside = span and whole and (whole.line, whole.start) <= (span.line, span.start) < (whole.end_line, whole.end)
        if inside and counts[e] == 1 and not e.is_Integer:  # a number's span may leave out its sign
            break
        path = path[:-1]
    return path


def _in_place(before: sp.Basic, after: sp.Basic, path: Path) -> str:
    """The new text, in brackets if it binds less tightly than the old and needs them where that stands."""
    old, new = (trees.at(side, path) for side in (before, after))
    old_parent, new_parent = (text(trees.at(side, path[:-1])) for side in (before, after))
    is_looser = any(text(old, level) == text(old) and text(new, level) != text(new) for level in range(ATOM + 1))
    needs_brackets = path and is_looser and f"({text(new)})" in new_parent and f"({text(old)})" not in old_parent
    return f"({text(new)})" if needs_brackets else text(new)
