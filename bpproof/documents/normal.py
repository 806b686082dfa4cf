"""Rewriting a tree before it is translated: arguments put in or dropped, implied sums and limits written out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bpproof.documents import vocabulary as known
from bpproof.documents.outline import is_backward
from bpproof.documents.setting import Setting
from bpproof.documents.tree import BINDERS, Member, Node, base_of, letters_in, product, stem_and_label

DEEPEST = 20


def with_members(tree: Node, new: Mapping[str, Member]) -> Node:
    """Put other members in place of these letters."""

    def moved(node: Node) -> Node:
        member = node.member
        if member and member.letter in new:
            member = new[member.letter].shifted(member.offset)
        return replace(node, member=member, args=tuple(map(moved, node.args)))

    return moved(tree)


def with_labels(tree: Node, setting: Setting) -> Node:
    """In a network written out layer by layer, member 2 of `z` is the name `z2`."""

    def rule(node: Node) -> Node | None:
        if (
            node.kind not in ("name", "call")
            or not node.member
            or node.member.letter
            or (node.text, True) in setting.quantities
        ):
            return None
        return replace(
            node, text=f"{node.text}{node.member}", member=None, args=tuple(arg.rewritten(rule) for arg in node.args)
        )

    return tree.rewritten(rule)


def letters_name_layers(chains: Iterable[Sequence[Node]]) -> bool:
    """Whether definitions sum over both `w_ji` and `w_kj`, with nothing else to say which layer each is in."""
    sums = [
        node
        for sides in chains
        if sides[1:] and not is_backward(sides[0])
        for node in sides[1].all("sum")
        if not is_backward(node)
    ]
    weights = {
        (each.text, each.indices)
        for node in sums
        for each in node.all("name")
        if len(each.indices) == 2 and not each.member and each.text in known.WEIGHTS
    }
    return any(
        a == b and len({*i} & {*j}) == 1 and (i[0] == j[1] or i[1] == j[0]) for a, i in weights for b, j in weights
    )


def letters_in_names(tree: Node) -> Node:
    """For authors who tell layers apart by their index letters: `w_ji` and `w_kj` are then two matrices."""
    text = (
        tree.text + "_" + "".join(tree.indices)
        if tree.kind == "name" and tree.indices and "".join(tree.indices).isalpha()
        else tree.text
    )
    return replace(tree, text=text, args=tuple(map(letters_in_names, tree.args)))


def expanded(tree: Node, setting: Setting, quantities: Iterable[str], depth: int = 0) -> Node:
    """`J(w, b)` is the quantity `J`. With other arguments than in its definition, they are put into that."""
    known_names = set(quantities) if not isinstance(quantities, set) else quantities

    def rule(node: Node) -> Node | None:
        if (
            node.kind == "pow"
            and node.args[0].kind in ("norm", "abs")
            and node.args[1].text == "2"
            and node.args[0].text != "1"
        ):
            return Node("squared", args=(node.args[0].args[0].rewritten(rule),), at=node.at)
        if node.kind in ("mul", "frac") and (bounded := _with_size(node)) != node:
            return bounded.rewritten(rule)
        if (
            node.kind == "entry"
            and node.args[0].kind == "call"
            and (inner := rule(node.args[0]))
            and inner.kind == "name"
        ):
            return replace(inner, indices=node.indices)
        if node.kind != "call" or node.text in setting.functions or node.text in setting.abstract or depth > DEEPEST:
            return None
        if node.text in setting.macros and bool(node.member) != bool(setting.macros[node.text].head.member):
            return None
        plain, macro = replace(node, kind="name", args=(), primes=0), setting.macros.get(node.text)
        if node.primes == 1 and len(node.args) == 1 and node.text in known_names and node.args[0].bare.kind == "name":
            return Node("derivative", args=(plain, node.args[0].bare), at=node.at)
        if macro and macro.body and not node.primes:
            pairs = {
                old.bare: new.bare for old, new in zip(macro.head.args, node.args, strict=False) if old.bare != new.bare
            }
            used = {each.text for each in macro.body.all("name")}
            if (
                len(macro.head.args) == len(node.args)
                and any(old.text in used for old in pairs)
                and not macro.head.indices
            ):
                return Node(
                    "group",
                    args=(
                        expanded(
                            macro.body.rewritten(lambda each: _argument(each, pairs)), setting, known_names, depth + 1
                        ),
                    ),
                )
        if node.text not in known_names or node.primes or node.text in known.FUNCTIONS.values():
            return None
        if (
            macro
            or len(node.args) > 1
            or base_of(node.text) in known.LOSSES
            or node.args[0].bare.text in ("x", "theta", "w", "W")
        ):
            return plain
        return product(plain, *(arg.rewritten(rule) for arg in node.args))

    return tree.rewritten(rule)


def _argument(node: Node, pairs: Mapping[Node, Node]) -> Node | None:
    if node in pairs:
        return Node("group", args=(pairs[node],))
    whole = pairs.get(replace(node, indices=())) if node.kind == "name" else None
    return whole and Node("entry", args=(whole,), indices=node.indices)


def _with_size(node: Node) -> Node:
    """In `1/m \\sum_i`, the sum has m terms."""
    fractions = [node] if node.kind == "frac" else [arg.unsigned for arg in node.args if arg.unsigned.kind == "frac"]
    sizes = [
        each
        for part in fractions
        for each in part.args[1].all("name")
        if each.text in ("m", "n", "N", "B", "M") and not each.indices
    ]
    total = node.args[0 if node.kind == "frac" else -1]
    if len(sizes) != 1 or total.kind != "sum" or len(total.args) > 1 or total.args[0].kind == "sum" or not total.text:
        return node
    bounded = total.with_args(*total.args, Node("range", "implied", (Node("number", "1"), sizes[0])))
    return node.with_args(*(bounded if arg is total else arg for arg in node.args))


def loose_indices(tree: Node, free: Iterable[str]) -> list[str]:
    """Indices that stand twice in a term and are neither summed nor free."""
    terms = tree.bare.args if tree.bare.kind == "add" else (tree,)
    entries = {index for node in tree.walk() for index in node.indices}
    if any(not node.text for node in tree.all(*BINDERS)):
        return []
    counts = [Counter(letters_in(term)) for term in terms]
    return sorted(
        {letter for count in counts for letter, uses in count.items() if uses > 1 and letter in entries} - {*free}
    )


def with_implied_sums(tree: Node, letters: Iterable[str]) -> Node:
    if tree.bare.kind == "add":
        return tree.bare.with_args(*(with_implied_sums(term, letters) for term in tree.bare.args))
    if tree.kind == "call" and len(tree.args) == 1:
        return tree.with_args(with_implied_sums(tree.args[0], letters))
    for letter in letters:
        tree = Node("sum", letter, (tree,)) if letter in letters_in(tree) else tree
    return tree


def weight_roles(body: Node, by_entry: bool) -> tuple[dict[str, str], bool | None]:
    """Which names in a definition are weights, and whether they act from the right, on rows."""
    roles, rows = ({"": "entry"} if by_entry else {}), None
    for node in body.all("mul"):
        pairs = zip(node.args, node.signs, node.args[1:], strict=False)
        for left, sign, right in ((a.bare, s, b.bare) for a, s, b in pairs):
            a, b = (each.args[0].bare if each.kind == "T" else each for each in (left, right))
            if sign in ("⊙", "/") or a.indices or b.indices or any(_is_scalar(each) for each in (a, b)):
                continue
            for weight, data, turned in ((a, b, left.kind == "T"), (b, a, right.kind == "T")):
                is_weight = base_of(weight.text) in known.WEIGHTS or (
                    weight.capital and not data.capital and base_of(data.text) not in known.WEIGHTS
                )
                if weight.kind == "name" and is_weight:
                    layered = weight.member is not None or stem_and_label(weight.text)[1] is not None
                    one = not weight.capital and not layered and (turned or sign == "·" or weight is b or by_entry)
                    roles[weight.text] = "weights of one unit" if one else "weight"
                    rows = rows if one and not data.capital else weight is b
                    break
    for node in body.all("norm", "squared", "T"):
        roles |= {each.text: "" for each in node.all("name") if each.text not in roles and by_entry}
    divisors = [node.args[-1].bare for node in body.walk() if node.kind == "frac" or node.text == "sqrt"]
    return roles | {
        each.text: "entry" for each in divisors if base_of(each.text) in known.SIZE_LETTERS and not each.bold
    }, rows


def _is_scalar(node: Node) -> bool:
    return node.kind in ("number", "frac") or (
        node.kind == "name" and base_of(node.text) in known.SCALARS and not node.bold
    )
