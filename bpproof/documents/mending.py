"""The mend that hints/ proves for a refuted link, in the author's own notation."""

from __future__ import annotations

import re
from dataclasses import replace

from bpproof.documents.court import Court
from bpproof.documents.judging import Finding
from bpproof.documents.outline import Step
from bpproof.documents.tree import Node, stem_and_label
from bpproof.read.bp import claim_about
from bpproof.report import Edit, Result

_PIECE = re.compile(r"[^\W\d_]+|\d+|\S")


def mended(court: Court, step: Step, finding: Finding) -> Finding:
    if finding.reading is None or "\n" in finding.reading.text:
        return finding
    model, judge = court.about(finding.reading.text)
    claim = claim_about(model, f"claim link: {finding.reading.text}")
    result = Result("", None, claim.name, "refuted", 1, "", links=(replace(finding.link, number=1),))
    link = judge.hinted(model, claim, result).links[0]
    own = [_respelled(edit, step) for edit in link.edits]
    edits = tuple(edit for edit in own if edit) if all(own) else ()
    hints = (*(f"write `{edit.new}` for `{edit.old}`" for edit in edits), *link.hints)
    return replace(finding, link=replace(finding.link, hints=hints, edits=edits))


def _respelled(edit: Edit, step: Step) -> Edit | None:
    """Only where the edit is to one name that stands once in its side, or to the side's sign."""
    if edit.side not in (1, 2):
        return None
    side = (step.left, step.right)[edit.side - 1]
    source, words = side.passage.source, _PIECE.findall(edit.old)
    nodes = [
        node
        for node in (side.tree.all("name") if side.tree else ())
        if _spelling(node) == edit.old.removesuffix(".T").replace(" ", "")
    ]
    if len(nodes) != 1 or not words:
        return None
    old = source.text[slice(*nodes[0].at)]
    old += "}" * (old.count("{") - old.count("}"))
    new = _changed(old, edit)
    return replace(edit, old=old, new=new, span=source.span(nodes[0].at[0], nodes[0].at[0] + len(old))) if new else None


def _spelling(node: Node) -> str:
    return (
        node.text
        + (f"{{{node.member}}}" if node.member else "")
        + (f"[{','.join(node.indices)}]" if node.indices else "")
    )


def _changed(written: str, edit: Edit) -> str | None:
    if edit.new == f"{edit.old}.T":
        return f"({written})^\\top" if "^" in written else f"{written}^\\top"
    old, new = (
        re.fullmatch(r"(\w+)(?:\{(.*)\})?(?:\[(.*)\])?", text.replace(" ", "")) for text in (edit.old, edit.new)
    )
    if not old or not new or stem_and_label(old[1])[0] != stem_and_label(new[1])[0]:
        return None
    labels = [str(stem_and_label(each[1])[1]) for each in (old, new)]
    for before, after in (labels, (old[2], new[2]), (old[3], new[3])):
        if before != after:
            pattern = r"\s*".join(re.escape(each) if each != "," else ",?" for each in before or "").replace(
                "l", r"(?:l|\\ell)"
            )
            found = [*re.finditer(rf"(?<=[_^{{(\[]){pattern}(?![a-z])", written)]
            if len(found) != 1 or not after:
                return None
            after = after.replace(",", "" if "," not in found[0][0] else ",")
            braced = f"{{{after}}}" if after[1:] and written[found[0].start() - 1] in "_^" else after
            written = written[: found[0].start()] + braced + written[found[0].end() :]
    return written
