"""Reading a `.bp` file into a Model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from unicodedata import normalize

import sympy as sp
from lark import Tree

from bpproof.model import nodes, statements, terms
from bpproof.model.build import within_limits
from bpproof.model.elaborate import Elaborator
from bpproof.model.facts import Facts
from bpproof.model.model import Model
from bpproof.model.network import Network
from bpproof.model.scope import Scope
from bpproof.model.source import InputError, Span
from bpproof.model.statements import Loop, Statement
from bpproof.read import syntax
from bpproof.read.expressions import Expressions, name_of

MOST_CHARACTERS = 5_000_000
_KINDS = {"size": "size", "function": "function", "functional": "function", "index": "labels"}


def read_text(path: str | PathLike[str]) -> str:
    start = Span(fspath(path), 1, 0, 1, 0)
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            source = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", start, "check the path") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            "the file is not UTF-8 text", replace(start, line=line, end_line=line), "save it as UTF-8"
        ) from None
    if len(source) > MOST_CHARACTERS:
        raise InputError(f"the file has more than {MOST_CHARACTERS:,} characters", start, "split it")
    return source


def load(path: str | PathLike[str]) -> Model:
    """Read and check a `.bp` file. Raises InputError, which gives the line and the cause."""
    return loads(read_text(path), fspath(path))


def loads(text: str, file: str = "<text>") -> Model:
    """Read and check `.bp` text."""
    source = text.removeprefix("\ufeff")
    texts = list(syntax.statements(source, file))
    if not texts:
        raise InputError(
            "the file is empty",
            Span(file, 1, 0, 1, 0),
            "write a network and a `claim`, as in `bpproof show chain_rule`",
        )
    titles = [each for each in texts if each.keyword == "title"]
    if len(titles) > 1:
        raise InputError("the file has a second title", titles[1].span, "remove one")
    for title in (each for each in titles if "\n" in each.text):
        raise InputError("a title takes one line", title.span, "start the next statement at the margin")
    parsed = [(each, each.parse()) for each in texts if each.keyword not in ("title", *syntax.LOOKS)]
    kinds = {name: _KINDS.get(each.keyword or "", "quantity") for each, tree in parsed for name in _introduced(tree)}
    model = Model(titles[0].rest.strip() if titles else "", file=file, source=source)
    for each, tree in parsed:
        with within_limits(Statement(span=each.span)):
            model.statements += _READERS[tree.data](Expressions(each, kinds), *tree.children)
    model.statements += [_look(each) for each in texts if each.keyword in syntax.LOOKS]
    _ = model.network
    return model


def kinds_in(model: Model) -> dict[str, str]:
    """What each of the model's names is, as `Expressions` needs it."""
    network = model.network
    kinds = dict.fromkeys(network.clauses, "quantity") | dict.fromkeys(network.sizes, "size")
    return kinds | dict.fromkeys(network.labels, "labels") | dict.fromkeys(network.functions, "function")


def claim_about(model: Model, text: str, file: str = "<text>") -> statements.Claim:
    """Read one `claim NAME: ...` in the names of a model, without adding it to the model."""
    written = list(syntax.statements(text, file))
    if [each.keyword for each in written] != ["claim"]:
        raise InputError("one claim is needed here", Span(file, 1, 0, 1, 0), "write `claim NAME: A = B`")
    with within_limits(Statement(span=written[0].span)):
        return _claim(Expressions(written[0], kinds_in(model)), *written[0].parse().children)[0]


def _look(written: syntax.Text) -> statements.Look:
    aspect, rest = written.keyword or "", " ".join(written.rest.split())
    subject, _, text = ("", "", rest) if aspect == "layers" else map(str.strip, rest.partition(":"))
    if aspect != "layers" and not (subject and text):
        raise InputError(f"`{aspect}` needs a name, a colon and some text", written.span, f"write `{aspect} W: ...`")
    return statements.Look(aspect=aspect, subject=normalize("NFC", subject), text=text, span=written.span)


def _introduced(tree: Tree) -> Iterator[str]:
    heads = {"declarations": tree.children[:-1], "functions": tree.children[:-1], "definition": tree.children[:1]}
    for head in heads.get(tree.data, ()):
        while isinstance(head, Tree) and head.data != "name":
            head = head.children[0]
        if name := name_of(head):
            yield name


def _loops(read: Expressions, trees: Sequence[Tree | None]) -> tuple[Expressions, tuple[Loop, ...]]:
    loops: list[Any] = [loop for tree in trees if tree for loop in tree.children]
    variables = [read.index(loop.children[0]) for loop in loops]
    read = read.binding(variables)
    bounds = [map(read.integer, loop.children[1].children) for loop in loops]
    return read, tuple(Loop(variable, *ends) for variable, ends in zip(variables, bounds, strict=True))


def _head(read: Expressions, item: Tree, loops: tuple[Loop, ...]) -> dict[str, Any]:
    """What all introductions share. `n{0..L}` is short for `n{l} for l in 0..L`."""
    name, members = item.children[:2]
    member = members.children[0] if isinstance(members, Tree) else None
    which = None
    if isinstance(member, Tree) and member.data == "range":
        which = sp.Dummy("l", integer=True)
        loops = (Loop(which, *map(read.integer, member.children)),)
    elif member is not None:
        which = read.integer(member)
    own = tuple(loop for loop in loops if which is not None and which.has(loop.variable))
    return {"name": name_of(name), "member": which, "loops": own, "span": read.text.span_of(item), "spans": read.spans}


def _all_used(read: Expressions, loops: tuple[Loop, ...], made: list[Statement]) -> list[Statement]:
    for loop in loops:
        if not any(loop in statement.loops for statement in made):
            help = f"a family is written `W{{{loop.variable.name}}}`"
            raise InputError(f"nothing here is a family over `{loop.variable.name}`", read.spans[loop.variable], help)
    return made


def _declarations(read: Expressions, *children: Any) -> list[Statement]:
    read, loops = _loops(read, children[-1:])
    return _all_used(read, loops, [_declared(read, item, _head(read, item, loops)) for item in children[:-1]])


def _declared(read: Expressions, item: Any, head: dict[str, Any]) -> Statement:
    keyword, (axes, among, value) = read.text.keyword, item.children[2:]
    shape = tuple(map(read.integer, axes.children)) if axes else ()
    if (among is not None) != (keyword == "index") or (keyword == "index" and value is not None):
        raise read.error("an `index` has a range, and nothing else does", item, "write `index y[N] in 1..K`")
    if keyword == "index":
        low, high = map(read.integer, among.children)
        return statements.Labels(**head, shape=shape, low=low, high=high)
    if keyword != "size":
        given = None if value is None else _values(read, value)
        return statements.Declaration(**head, role="param" if keyword == "param" else "input", shape=shape, value=given)
    if shape:
        raise read.error("a size has no entries", item, f"one for each layer is `{head['name']}{{0..L}}`")
    if value is None or value.data != "values":
        return statements.Size(**head, value=None if value is None else read.integer(value))
    widths = [read.integer(width) if width.data == "number" else sp.nan for width in value.children]
    if not all(width.is_Integer for width in widths):
        raise read.error("sizes are whole numbers", value)
    return statements.Size(**head, value=tuple(map(int, widths)))


def _values(read: Expressions, tree: Any) -> statements.Values:
    if tree.data == "values":
        return tuple(_values(read, child) for child in tree.children)
    e = read(tree)
    reader = Elaborator(Network(), Statement(span=read.text.span_of(tree)), Facts())
    number = None if e.free_symbols else reader.tensor(e, Scope())
    if number is None or number.shape or not isinstance(value := number.at(()), terms.Number):
        raise read.error(
            "a value is a rational number", tree, "for a formula, leave out `input` to make it a definition"
        )
    return value.value


def _functions(read: Expressions, *children: Any) -> list[Statement]:
    read, loops = _loops(read, children[-1:])
    made: list[Statement] = []
    for item in children[:-1]:
        names, body = item.children[2:]
        parameters = tuple(sp.Symbol(name_of(name), real=True) for name in names.children) if names else ()
        functional = read.text.keyword == "functional"
        if body is not None and (functional or not parameters or len(set(parameters)) < len(parameters)):
            raise read.error("cannot read this as a function", item, "a given one is written `function f(t) = ...`")
        if body is None and len(parameters) > 1 and not functional:
            raise read.error("an arbitrary `function` takes one argument", item, "declare it as a `functional`")
        formula = None if body is None else read.binding(parameters)(body)
        made.append(
            statements.Function(**_head(read, item, loops), functional=functional, parameters=parameters, body=formula)
        )
    return _all_used(read, loops, made)


def _definition(read: Expressions, left: Any, body: Tree, over: Tree | None) -> list[Statement]:
    read, loops = _loops(read, [over])
    head, *subscripts = left.children if left.data == "entry" else [left]
    name, member = head.children if head.data == "member" else (head, None)
    if name_of(name) is None or not all(map(name_of, subscripts)):
        help = {
            "call": "a function is declared with `function f(t) = ...`",
            "entry": "write `z[i,j] = ...` with plain indices, and use `where` for single entries",
        }.get(
            left.data,
            "write `z = ...`, `z[j] = ...` or `z{l}[j] = ...`; a statement to check starts with `claim NAME:`",
        )
        raise read.error("this cannot be defined", left, help)
    indices = tuple(map(read.index, subscripts))
    read = read.binding(indices)
    which = None if member is None else read.integer(member)
    return [
        statements.Definition(
            name=name_of(name) or "", member=which, indices=indices, body=read(body), loops=loops,
            span=read.text.span, spans=read.spans,
        )
    ]  # fmt: skip


def _assumption(read: Expressions, conditions: Tree, over: Tree | None) -> list[Statement]:
    read, loops = _loops(read, [over])
    return [
        statements.Assumption(condition=read(condition), loops=loops, span=read.text.span, spans=read.spans)
        for condition in conditions.children
    ]


def _claim(read: Expressions, *children: Any) -> list[statements.Claim]:
    tails = [child for child in children if isinstance(child, Tree) and child.data in ("loops", "conditions")]
    chain = children[: len(children) - len(tails)]
    read, loops = _loops(read, [tail for tail in tails if tail.data == "loops"])
    for sign in (sign for sign in chain[1:-2:2] if sign == "~"):
        raise read.error("`~` can only be the last link of a claim", sign, "make it two claims")
    rounded = _rounded(read, chain[-1]) if chain[-2] == "~" else None
    sides = tuple(map(read, chain[: None if rounded is None else -2 : 2]))
    conditions = tuple(read(c) for tail in tails if tail.data == "conditions" for c in tail.children)
    claim = statements.Claim(
        name=read.text.label, sides=sides, rounded=rounded, conditions=conditions, loops=loops,
        span=read.text.span, spans=read.spans, side_spans=tuple(map(read.text.span_of, chain[::2])),
    )  # fmt: skip
    return [claim]


def _rounded(read: Expressions, tree: Any) -> nodes.Decimal:
    sign, number = tree.children if tree.data == "signed" else ("", tree)
    if number.data != "number":
        raise read.error("`~` needs a plain number on its right", tree, "write `A ~ 0.7514`")
    read(number)  # for its limit on digits
    return nodes.Decimal(sign.removeprefix("+") + number.children[0])


_READERS: dict[str, Any] = {
    "declarations": _declarations, "functions": _functions, "definition": _definition,
    "assumption": _assumption, "claim": _claim,
}  # fmt: skip
