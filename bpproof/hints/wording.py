"""A mend in words, and as edits to the author's file."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from bpproof.hints import trees
from bpproof.hints.mends import RANGES, Mend
from bpproof.hints.trees import Path
from bpproof.model import nodes
from bpproof.model.statements import Claim, Loop
from bpproof.model.text import text
from bpproof.report import Edit
from bpproof.write.renaming import parts


def equation(claim: Claim) -> str:
    return " = ".join(map(text, claim.sides))


def _loop(loop: Loop) -> str:
    return f"for {text(loop.variable)} in {_tight(loop.low)}..{_tight(loop.high)}"


def _tight(e: sp.Basic) -> str:
    return text(e).replace(" ", "")


def sentence(mend: Mend, claim: Claim) -> str:
    """What the slip is, and the link once it is mended."""
    mended, slip, path = mend.applied(claim), mend.slip, mend.paths[0]
    if mend.side == RANGES:
        return f"{slip.words}: it is proved `{_loop(mended.loops[path[0]])}`"
    before, after = claim.sides[mend.side], mended.sides[mend.side]
    path = _readable(before, path)
    if slip.part is not None and path == mend.paths[0] and not (path and slip.part.is_number):
        words = slip.words.format(part=f"`{text(slip.part)}`")
        is_inner = path and slip.words.endswith("missing")
        words += f" from `{text(trees.unsigned(trees.at(before, path)))}`" if is_inner else ""
    else:
        words = slip.words.format(part=f"`{text(slip.part)}`") if slip.part is not None else slip.words
        words += f": write `{text(trees.at(after, path))}` for `{text(trees.at(before, path))}`"
    words += f", in all {len(mend.paths)} places" if mend.paths[1:] else ""
    return f"{words}\nthis is proved: {equation(mended)}"


def _readable(side: sp.Basic, path: Path) -> Path:
    """An index or a number means little alone, so it is shown with what it belongs to."""
    roles = {site.path: site.role for site in trees.sites(side)}
    if path and trees.at(side, path).is_Integer and roles[path] == "value":
        return path[:-1]
    while roles.get(path, "integer") == "integer":
        path = path[:-1]
    return path


def edits(mend: Mend, link: Claim, numbers: Sequence[int]) -> tuple[Edit, ...]:
    """`numbers` are those of the link's two sides in their chain."""
    if mend.side == RANGES:
        number, end = mend.paths[0]
        old, ends = link.loops[number][end], [bound for loop in link.loops for bound in loop[1:]]
        is_first = old not in parts(ends[: 2 * number + end - 1])
        return (
            Edit(mend.slip.kind, None, _tight(old), _tight(mend.slip.new), link.spans.get(old) if is_first else None),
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
    """A claim records only where each part first stands, so a part that recurs is widened until its place is known."""
    side, whole = link.sides[number], link.side_spans[number] if link.side_spans else None
    first: dict[sp.Basic, Path] = {}
    for site in trees.sites(side):
        first.setdefault(site.node, site.path)
    while path:
        e = trees.at(side, path)
        span = link.spans.get(e)
        inside = span and whole and (whole.line, whole.start) <= (span.line, span.start) < (whole.end_line, whole.end)
        # A term's minus sign is the sum's own operator, and is not in the term's span.
        if (
            inside
            and first.get(e) == path
            and not e.is_Integer
            and not isinstance(trees.at(side, path[:-1]), nodes.Member)
        ):
            break
        path = path[:-1]
    return path


def _in_place(before: sp.Basic, after: sp.Basic, path: Path) -> str:
    """The new text, in brackets if it needs them where the old one stands."""
    old, new = (text(trees.at(side, path)) for side in (before, after))
    old_parent, new_parent = (text(trees.at(side, path[:-1])) for side in (before, after))
    needs_brackets = new_parent != old_parent.replace(old, new, 1) and f"({new})" in new_parent
    return f"({new})" if path and needs_brackets and f"({old})" not in old_parent else new
