"""What the author tells bpproof in comments, or in a model file: any `.bp` statement, `skip` or `wrong`.

Definitions and declarations become the same trees as LaTeX does, so that shapes are inferred through both.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from bpproof.documents.chains import Shape
from bpproof.documents.outline import Definition
from bpproof.documents.sums import as_member
from bpproof.documents.tree import Member, Node
from bpproof.model.source import InputError
from bpproof.read import syntax

MARKS = ("skip", "wrong")
_SIGNS = {"*": "⊙", "@": "", "/": "/"}


@dataclass
class Notes:
    definitions: list[Definition] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    values: dict[Node, Node] = field(default_factory=dict)
    ranges: dict[Definition, tuple[Member, Member]] = field(default_factory=dict)
    abstract: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, bool] = field(default_factory=dict)
    """Whether each is a family."""
    verbatim: list[syntax.Text] = field(default_factory=list)
    """Assumptions, labels and fixed sizes, which go into the model as they are."""
    labels: set[str] = field(default_factory=set)
    lengths: dict[str, str] = field(default_factory=dict)
    """For each list of labels, the size that is its length."""
    claims: list[syntax.Text] = field(default_factory=list)


def read_notes(statements: Iterable[syntax.Text], names: Iterable[str]) -> Notes:
    """`y_hat` and `W_1` are taken for the document's `yhat` and `W1`."""
    notes, spellings = Notes(), {name.replace("_", ""): name for name in names}
    for written in statements:
        if written.keyword in ("title", "latex", "describe", "layers"):
            continue
        text = re.sub(r"\w+", lambda word: spellings.get(word[0].replace("_", ""), word[0]), written.text)
        statement = replace(written, text=text)
        tree = statement.parse()
        try:
            _read(notes, statement, tree)
        except (LookupError, ValueError, AttributeError):
            raise InputError(
                "this statement cannot be used in a document", written.span, "write it more plainly"
            ) from None
    return notes


def _read(notes: Notes, statement: syntax.Text, tree: Any) -> None:
    keyword, items = statement.keyword, tree.children[:-1]
    if keyword in ("assume", "index", "claim"):
        (notes.claims if keyword == "claim" else notes.verbatim).append(statement)
        for item in items if keyword == "index" else ():
            _declare_label(notes, *item.children)
    elif keyword is None:
        notes.definitions.append(definition := Definition(_node(items[0]), _node(items[1])))
        for loop in tree.children[-1].children if tree.children[-1] else ():
            low, high = (as_member(_node(end)) for end in loop.children[1].children)
            if (
                low
                and high
                and definition.head.member
                and _node(loop.children[0]).text == definition.head.member.letter
            ):
                notes.ranges[definition] = low, high
    else:
        for item in items:
            _declare(notes, statement, *item.children)


def _declare_label(notes: Notes, name: Any, _members: Any, shape: Any, values: Any, _value: Any) -> None:
    """`index token[T] in 1..V` also says that `T` and `V` are sizes."""
    notes.labels.add(_node(name).text)
    if shape and len(shape.children) == 1 and (length := _node(shape.children[0])).kind == "name":
        notes.lengths[_node(name).text] = length.text
    for extent in (each for part in (shape, values) if part for each in part.children):
        for size in _node(extent).all("name"):
            notes.sizes.setdefault(size.text, size.member is not None)


def _declare(notes: Notes, statement: syntax.Text, name: Any, members: Any, inside: Any, *rest: Any) -> None:
    which = members.children[0] if members else None
    member = None if which is None else Member("l") if which.data == "range" else as_member(_node(which))
    head, value = replace(_node(name), member=member), rest[-1]
    parts = tuple(map(_node, inside.children)) if inside else ()
    if statement.keyword == "size":
        notes.sizes[head.text] = member is not None
        if value is not None and member is None:
            notes.verbatim.append(replace(statement, text=f"assume {head.text} = {_node(value).text}"))
    elif statement.keyword in ("input", "param"):
        notes.shapes.append(Shape(head, parts, 0))
        if value is not None and value.data != "values":
            notes.values[head] = _node(value)
    elif value is None:
        notes.abstract[head.text] = statement.keyword or ""
    else:
        notes.definitions.append(Definition(replace(head, kind="call", args=parts), _node(value)))


def _index(tree: Any) -> str:
    if tree.data == "colon":
        return ":"
    if tree.data == "entry":
        return f"{_index(tree.children[0])}[{', '.join(map(_index, tree.children[1:]))}]"
    text = "".join(str(child) if isinstance(child, str) else _index(child) for child in tree.children)
    return f"({text})" if tree.data == "brackets" else text


def _signed(sign: str, tree: Any) -> Node:
    return Node("neg", args=(_node(tree),)) if sign == "-" else _node(tree)


def _node(tree: Any) -> Node:
    kind, (first, *rest) = tree.data, tree.children
    if kind in ("name", "number"):
        return Node(kind, str(first), capital=first[0].isupper())
    if kind == "sum":
        return Node("add", args=(_node(first), *map(_signed, rest[::2], rest[1::2])))
    if kind == "product":
        return Node("mul", args=tuple(map(_node, tree.children[::2])), signs=tuple(_SIGNS[sign] for sign in rest[::2]))
    if kind == "signed":
        return _signed(first, rest[0])
    if kind == "comparison":
        return Node("test", str(rest[0]), (_node(first), *map(_node, rest[1::2])))
    inner = _node(first)
    if kind == "entry":
        indices = tuple(map(_index, rest))
        return (
            replace(inner, indices=inner.indices + indices)
            if inner.kind == "name"
            else Node("entry", args=(inner,), indices=indices)
        )
    if kind == "call":
        return _call(inner, rest)
    return {
        "brackets": lambda: Node("group", args=(inner,)),
        "power": lambda: Node("pow", args=(inner, _node(rest[1]))),
        "member": lambda: replace(inner, member=as_member(_node(rest[0]))),
        "prime": lambda: replace(inner, primes=inner.primes + 1),
        "transpose": lambda: Node("T", args=(inner,)),
    }[kind]()


def _call(head: Node, arguments: list[Any]) -> Node:
    body = _node(arguments[-1])
    if head.text in ("sum", "prod") and arguments[1:]:
        for over in reversed(arguments[:-1]):
            limits = [Node("range", args=tuple(map(_node, over.children[1].children)))] if over.data == "bound" else []
            body = Node(head.text, _node(over.children[0] if limits else over).text, (body, *limits))
        return body
    args = tuple(map(_node, arguments))
    if head.text in ("d", "partial"):
        return Node("derivative", "direct" * (head.text == "partial"), args)
    if head.text == "where":
        return Node("cases", args=(args[1], args[0], args[2]))
    if head.text == "outer":
        return Node("mul", args=args, signs=("⊗",))
    return replace(head, kind="call", args=args)
