"""What each script and bracket means: label, layer, index, power or transpose; call or product.

A reader settles these from how the whole document uses a letter, and so does `Lexicon`.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from bpproof.documents import vocabulary as known
from bpproof.documents.chains import member_of
from bpproof.documents.tokens import Unread
from bpproof.documents.tree import BINDERS, Member, Node, base_of, letters_in

_EITHER_CASE = ("w", "a", "z", "x", "y", "b", "h", "theta", "yhat")
_BRACKETED = re.compile(r"[(\[<⟨]([^()\[\]<>⟨⟩]+)[)\]>⟩]")
_WRAPPERS = ("pow", "T", "prime", "entry")


def _items(below: Sequence[str]) -> list[str]:
    """`i j`, `i,j` and `t-1,j` each have two items."""
    return re.findall(r"[^ ,;()]+", re.sub(r" ?([+-]) ", r"\1", " ".join(below)).replace(" '", "p"))


def _looked_up(symbol: Node) -> tuple[str, ...]:
    """The indices of `E_{token_t, j}` are `token[t]` and `j`."""
    parts = [re.fullmatch(r"([A-Za-z]+)(?: _ ([a-z]))?", each) for each in " ".join(symbol.below).split(" , ")]
    if not all(parts):
        raise Unread(f"cannot tell what the subscript of `{symbol.text}` stands for")
    return tuple(f"{part[1]}[{part[2]}]" if part[2] else part[1] for part in parts if part)


def _core(node: Node) -> Node:
    return _core(node.args[0]) if node.kind in _WRAPPERS else node


def _head(side: Node) -> Node | None:
    """The symbol of a left side such as `z` or `J(w, b)`."""
    if side.kind == "mul" and len(side.args) == 2 and _core(side.args[1]).kind == "group":
        side = side.args[0]
    return side if side.kind == "symbol" else None


def _is_formula_in_t(chain: Sequence[Node]) -> bool:
    """`swish(t) = t sigma(t)` defines a function, where `h(t) = W x(t)` defines one step of a sequence."""
    letters = {symbol.text for side in chain[1:2] for symbol in side.all("symbol")}
    constants = known.SCALARS | {"e", "beta", "sigma"}
    return chain[0].args[1].bare == Node("symbol", "t") and letters - constants == {"t"}


class Lexicon:
    def __init__(self, chains: Sequence[Sequence[Node]], lookups: Collection[str], shaped: set[str]) -> None:
        """Each chain is given as its sides, from the left.

        `lookups` are the names that notes declare as indices, and `shaped` those that have a stated shape.
        """
        self._lookups = lookups
        trees = [side for chain in chains for side in chain]
        symbols = [symbol for tree in trees for symbol in tree.all("symbol")]
        self._spelling = _merged_cases(chains, symbols, shaped)
        self._has_top = any("⊤" in symbol.above for symbol in symbols)
        summed = {node.text for tree in trees for node in tree.all(*BINDERS)}
        self._subscripts: dict[str, set[str]] = defaultdict(set)
        self._superscripts: dict[str, set[str]] = defaultdict(set)
        for symbol in symbols:
            self._superscripts[self._base(symbol)].add("".join(symbol.above))
            if len(items := _items(symbol.below)) == 1:
                self._subscripts[self._base(symbol)].add(items[0])
        self._index_letters = set(known.INDEX_LETTERS) | summed
        for items in (_items(symbol.below) for symbol in symbols):
            if len(items) == 2 and summed & {*items} and all(len(item) == 1 and item.isalpha() for item in items):
                self._index_letters |= {*items}
        self._whole = {
            self._base(symbol)
            for tree in trees
            for symbol in [*(node.args[0].bare for node in tree.all("T")), *tree.all("symbol")]
            if len(symbol.below) == 1 and self._is_vector(symbol, tree)
        }
        heads = [(head, chain) for chain in chains if (head := _head(chain[0]))]
        self._defined_powers = {(self._base(head), head.above) for head, _ in heads}
        self._labels: set[tuple[str, tuple[str, ...]]] = set()
        self._find_labels(heads)
        # An exponent may hold a call, and so is read before these are known.
        self._quantities, self._called, self._alone, self._prefixed = (set[str]() for _ in range(4))
        self._of_t = set[str]()
        self._quantities = {self._text(head) for head, chain in heads if head is chain[0]}
        self._of_t = {self._text(head) for head, chain in heads if head is not chain[0] and _is_formula_in_t(chain)}
        self._called = {
            self._text(head) for head, chain in heads if head is not chain[0] and not self._is_time(chain[0].args[1])
        }
        self._called |= self._of_t
        self._called -= {self._text(head) for head, chain in heads if head is not chain[0] and head.indices}
        self._alone = {self._text(symbol) for tree in trees for symbol in _uncalled(tree)}
        self._prefixed = {
            self._base(side.args[1])
            for chain in chains
            for side in chain[: 1 if ("delta", ()) in self._defined_powers else 2]
            if side.kind == "mul"
            and len(side.args) == 2
            and side.args[0] == Node("symbol", "delta")
            and side.args[1].above[-1:] != ("T",)
        }

    def _base(self, symbol: Node) -> str:
        return self._spelling.get(symbol.text, symbol.text)

    def _text(self, symbol: Node) -> str:
        try:
            return _core(self._symbol(symbol)).text
        except Unread:
            return ""

    @staticmethod
    def _is_vector(symbol: Node, tree: Node) -> bool:
        """A subscript on what is transposed cannot pick an entry."""
        return (
            symbol.kind == "symbol" and symbol.text in ("x", "h") and (symbol.bold or symbol.above in (("T",), ("⊤",)))
        )

    def _find_labels(self, heads: list[tuple[Node, Sequence[Node]]]) -> None:
        """The `k` of `K = X W_k` is no index, since nothing else in that definition has it."""
        defined = {self._base(head) for head, _ in heads if head.below}
        for head, chain in heads:
            if len(chain) < 2 or chain[1].all("derivative", "gradient", "sum") or head.text == "delta":
                continue
            uses = Counter(item for side in chain[:2] for symbol in side.all("symbol") for item in _items(symbol.below))
            for symbol in chain[1].all("symbol"):
                items = [item for item in _items(symbol.below) if item.isalpha() and item not in known.MEMBER_LETTERS]
                siblings = (self._subscripts[self._base(symbol)] & {*"fogqv"}) - self._index_letters
                lone = items and all(uses[item] == 1 for item in items) and self._base(symbol) not in defined
                if (lone or siblings or (items[1:] and {*items} & {*"xh"} - {*head.below})) and (
                    symbol.text in known.WEIGHTS | known.BIASES
                ):
                    self._labels.add((self._base(symbol), symbol.below))

    # One symbol

    def _counts_members(self, base: str) -> bool:
        """Whether a lone subscript on this letter is a step or a layer, as in `h_t`."""
        letters = {re.sub(r"[+-]\d+", "", item) for item in self._subscripts[base]}
        shifted = any(re.fullmatch(r"(t|l|ell)[+-]\d", item) for item in self._subscripts[base])
        return (
            base in self._whole
            or shifted
            or bool(letters & {"t", "tau"})
            or (bool(letters & known.MEMBER_LETTERS) and not letters & known.INDEX_LETTERS)
        )

    def _below(self, symbol: Node, has_member: bool) -> tuple[str, Member | None, tuple[str, ...]]:
        base, items = self._base(symbol), _items(symbol.below)
        if any(item in self._lookups for item in items):
            return "", None, _looked_up(symbol)
        if "_" in items and "," in symbol.below:
            raise Unread(f"a subscript of `{symbol.text}` has a subscript, and no note declares it as an `index`")
        first = member_of(items[:1])
        label = "".join(item for item in items if item.isalnum())
        label = "o" if label == "O" and "o" in self._subscripts[base] else label
        if not items or (base, symbol.below) in self._labels or label in ("in", "hid", "init", "ini", "min"):
            return label, None, ()
        if base == "d" and items in (["k"], ["v"], ["h"], ["q"]):
            return label, None, ()
        counts = first and first.letter in known.COUNTERS and self._counts_members(base)
        if (
            first
            and counts
            and not has_member
            and (not items[1:] or (first.letter in known.MEMBER_LETTERS and "," in symbol.below))
        ):
            rest = self._below(replace(symbol, below=tuple(items[1:])), True)
            return rest[0], first, rest[2]
        last = member_of(items[1:]) if len(items) == 2 and "," in symbol.below else None
        if not has_member and last and last.letter in ("t", "T"):
            rest = self._below(replace(symbol, below=tuple(items[:1])), True)
            return rest[0], last, rest[2]
        letters = [re.findall(r"[a-zA-Z]+", item) for item in items]
        is_index = [
            any(each.removesuffix("p") in self._index_letters or each in self._index_letters for each in found)
            for found in letters
        ]
        short = all(len(each.removesuffix("p")) <= 1 or each == "ell" for found in letters for each in found)
        mixed = any(item.isdigit() for item in items) and not {*items} & known.INDEX_LETTERS
        if any(is_index) and short and not mixed and (len(items) < 3 or sum(is_index) * 2 > len(items)):
            return "", None, tuple(re.sub(r"(\d)([a-z])", r"\1*\2", item) for item in items)
        if any(sign in item for item in items for sign in "+-") or not label:
            raise Unread(f"cannot tell what the subscript of `{symbol.text}` stands for")
        return label, None, ()

    def _is_label(self, symbol: Node, digits: str) -> bool:
        """`W^2` is the second `W` if there is a first, and `sigma^2` is a name if it is defined as one."""
        base = self._base(symbol)
        others = {re.sub(r"[T⊤]$", "", each) for each in self._superscripts[base]}
        layered = others & {"0", "1", "l", "L", "l-1", "l+1"} and "(1)" not in others
        return base != "e" and bool(layered or (base, (digits,)) in self._defined_powers)

    def _above(self, symbol: Node) -> tuple[list[str], list[Member], list[Node]]:
        """Labels, members, and what then acts on the name."""
        text, after = "".join(symbol.above), []
        if match := re.fullmatch(r"(.*?)[\^,]?([T⊤]|'+)", text):
            is_last_step = (
                text == "T" and "t" in self._superscripts[self._base(symbol)] and (self._has_top or symbol.below)
            )
            if not match[1].endswith(("_", "-", "+")) and symbol.text != "e" and not is_last_step:
                text, after = match[1], [Node("prime" if "'" in match[2] else "T")]
        if match := re.fullmatch(r"(.*[)\]])\^?(2)", text):
            text, after = match[1], [Node("pow", args=(Node("number", match[2]),)), *after]
        parts = _BRACKETED.findall(text) if not _BRACKETED.sub("", text) else [text]
        bare, labels, members = parts == [text], [], []
        for part in parts:
            member = member_of(part)
            counts = symbol.text != "e" or not bare or (part in ("l", "L", "l+1") and bool(symbol.args))
            if member and member.letter and counts and (member.letter in known.COUNTERS or "_" in member.letter):
                members.append(member)
            elif part.isdigit() and (not bare or self._is_label(symbol, part)):
                labels.append(part)
            elif counts and re.fullmatch(r"[A-Za-z][A-Za-z\d]*|[+*]", part):
                labels.append({"+": "new", "*": "star", "O": "o"}.get(part, part))
            elif symbol.args:
                return [], [], [Node("pow", args=(self.resolved(symbol.args[0]),))]
            else:
                raise Unread(f"cannot tell what the superscript of `{symbol.text}` stands for")
        return labels, members, after

    def _symbol(self, symbol: Node) -> Node:
        labels, members, after = self._above(symbol)
        if (
            symbol.text == "e"
            and not symbol.below
            and [each.kind for each in after] == ["pow"]
            and symbol.above != ("2",)
        ):
            return Node("call", "exp", after[0].args, at=symbol.at)
        label, member, indices = self._below(symbol, bool(members))
        members += [member] if member else []
        text = self._base(symbol)
        for each in sorted(filter(None, [label, *labels]), key=str.isdigit):
            text += each if each.isdigit() and not text[-1].isdigit() else f"_{each}"
        node = Node(
            "name",
            text,
            member=members[0] if members else None,
            indices=indices + tuple(map(str, members[1:])),
            primes=symbol.primes + (after[-1:] == [Node("prime")]),
            bold=symbol.bold,
            capital=symbol.text[0].isupper(),
            at=symbol.at,
        )
        for outer in after:
            node = node if outer.kind == "prime" else replace(outer, args=(node, *outer.args), at=symbol.at)
        return node

    def size(self, size: Node, of: Node) -> Node:
        """In the shape of `W^l`, `n_l` is a width for each layer, although no formula shows it."""
        member = member_of(size.below) if size.kind == "symbol" and not size.above else None
        if member and of.member and member.letter and member.letter == of.member.letter:
            return Node("name", size.text, member=member)
        return self.resolved(size)

    # Whole trees

    def resolved(self, node: Node) -> Node:
        if node.kind == "symbol":
            return self._symbol(node)
        args = tuple(map(self.resolved, node.args))
        if node.kind == "mul":
            return self._product(node, args)
        if node.kind == "entry":
            return self._entry(node, args[0])
        if node.kind == "pow" and args[0].kind == "call" and (member := self._example(node.args[1])):
            return Node("entry", args=args[:1], indices=(member,))
        if node.kind == "add":
            return _with_long_sums(node.with_args(*args))
        return node.with_args(*args)

    @staticmethod
    def _example(exponent: Node) -> str:
        return exponent.bare.text if exponent.kind == "group" and exponent.bare.text == "i" else ""

    def _entry(self, node: Node, whole: Node) -> Node:
        indices = tuple({":": ":", "*": "None"}.get(item, item) for item in _items(node.below))
        if not all(re.fullmatch(r"[a-z]p?|:|None|\d+", index) for index in indices):
            raise Unread("cannot tell what a subscript stands for")
        if whole.bare.kind == "name":
            return replace(whole.bare, indices=whole.bare.indices + indices)
        return Node("entry", args=(whole,), indices=indices, at=node.at)

    @staticmethod
    def _is_time(group: Node) -> bool:
        inside = group.bare
        return (
            group.kind == "group"
            and (inside.args[0] if inside.kind == "add" else inside) == Node("symbol", "t")
            and (inside.kind != "add" or inside.args[-1].unsigned.kind == "number")
        )

    def _is_called(self, head: Node, group: Node) -> bool:
        base = base_of(head.text)
        if head.primes or len(group.args) > 1 or (head.text in self._called and not head.indices):
            return True
        if base in known.WEIGHTS | known.SCALARS | {"delta"} or group.text == "{":
            return False
        lone = _core(group.bare).kind == "name" and group.bare.kind == "name"
        if head.text in self._quantities or head.indices:
            return lone and not head.indices
        return lone or head.text not in self._alone or base in known.ACTIVATIONS - {"h", "g"}

    def _only_holds_scripts(self, head: Node, bracket: Node) -> bool:
        """The bracket in `A (W^l)^T` keeps two superscripts apart, and holds no argument of the quantity `A`."""
        is_quantity = head.text in self._quantities and head.text not in self._called and not head.primes
        return is_quantity and bracket.kind in ("T", "pow") and bool(_core(bracket).bare.above)

    def _product(self, node: Node, args: tuple[Node, ...]) -> Node:
        factors, signs = [args[0]], []
        for sign, written, factor in zip(node.signs, node.args[1:], args[1:], strict=True):
            last, group = factors[-1], _core(factor)
            head = _core(last) if last.kind == "pow" and base_of(_core(last).text) in known.ACTIVATIONS else last
            if not sign and last == Node("name", "delta") and group.kind == "name" and self._prefixed:
                factors[-1] = _inside(factor, Node("gradient", "d", (group,)))
            elif (
                not sign and last.text == "∇" and last.kind == "gradient" and factor.bare.kind == "name" != factor.kind
            ):
                factors[-1] = Node("derivative", "∇", (last.args[0], factor.bare), at=(last.at[0], factor.at[1]))
            elif sign or head.kind != "name" or group.kind != "group":
                factors.append(factor)
                signs.append(sign)
            elif (
                self._is_time(_core(written))
                and base_of(head.text) not in known.ACTIVATIONS - {"h"}
                and not head.member
                and head.text not in self._of_t
            ):
                step = _core(written).bare.args[-1:]
                offset = sum(int(float(each.unsigned.text)) * (-1 if each.kind == "neg" else 1) for each in step)
                factors[-1] = _inside(factor, replace(head, member=Member("t", offset)))
            elif self._is_called(head, group) and not self._only_holds_scripts(head, written):
                call = replace(head, kind="call", args=group.args, at=(head.at[0], factor.at[1]))
                if factor.kind == "prime":
                    call, factor = replace(call, primes=call.primes + 1), group
                factors[-1] = _inside(factor, call) if head is last else _inside(last, _inside(factor, call))
            else:
                factors.append(factor)
                signs.append(sign)
        return factors[0] if not signs else replace(node, args=tuple(factors), signs=tuple(signs))


def _inside(wrapped: Node, core: Node) -> Node:
    return wrapped.with_args(_inside(wrapped.args[0], core), *wrapped.args[1:]) if wrapped.kind in _WRAPPERS else core


def _uncalled(tree: Node) -> list[Node]:
    """Symbols that stand somewhere with no bracket after them."""
    called = {
        id(factor)
        for node in tree.all("mul")
        for factor, sign, following in zip(node.args, node.signs, node.args[1:], strict=False)
        if not sign and _core(following).kind == "group"
    } | {id(node.args[0]) for node in tree.all("derivative")}
    return [symbol for symbol in tree.all("symbol") if id(symbol) not in called]


def _merged_cases(chains: Sequence[Sequence[Node]], symbols: Sequence[Node], shaped: set[str]) -> dict[str, str]:
    """`w_{jk}` is an entry of `W`, unless the two stand side by side, or each is bold or has its own shape."""
    trees = [side for chain in chains for side in chain]
    counts, spelling = Counter(symbol.text for symbol in symbols), dict[str, str]()
    together = [{symbol.text for symbol in tree.all("symbol")} for tree in trees if not tree.all("matrix")]
    defined = [(head.text, chain[1]) for chain in chains if chain[1:] and (head := _head(chain[0]))]
    together += [
        {text, *(symbol.text for symbol in body.all("symbol"))} for text, body in defined if not body.all("matrix")
    ]
    together += [shaped, {symbol.text for symbol in symbols if symbol.bold and not symbol.below}]
    for small in _EITHER_CASE:
        pair = (small.capitalize(), small)
        if all(counts[each] for each in pair) and not any({*pair} <= each for each in together):
            spelling |= dict.fromkeys(pair, max(pair, key=counts.__getitem__))
    return spelling


def _with_long_sums(node: Node) -> Node:
    """A sum ends at the next + or -, unless a later term has its index."""
    for position, term in enumerate(node.args[:-1]):
        last = (
            term.unsigned.args[-1]
            if term.unsigned.kind == "mul" and term.unsigned is _signless(term)
            else _signless(term)
        )
        if last.kind != "sum" or not last.text:
            continue
        end = position + 1
        while end < len(node.args) and last.text in letters_in(node.args[end]):
            end += 1
        if end > position + 1 and last.text not in ("", *letters_in(term)):
            return replace(node, text=f"{position} {end}")
    return node


def _signless(term: Node) -> Node:
    return term.args[0] if term.kind == "neg" else term


def lengthened(tree: Node, free: Sequence[str]) -> Node:
    """Draw into each sum the later terms that use its index, unless that index is also one of the `free` ones."""

    def rule(node: Node) -> Node | None:
        if node.kind != "add" or not node.text:
            return None
        position, end = map(int, node.text.split())
        term = node.args[position]
        total = _signless(term).args[-1] if _signless(term).kind == "mul" else _signless(term)
        terms = list(node.args)
        if total.text not in free:
            longer = total.with_args(Node("add", args=(total.args[0], *node.args[position + 1 : end])), *total.args[1:])
            terms[position:end] = [term.rewritten(lambda each: longer if each is total else None)]
        return Node("add", args=tuple(lengthened(each, free) for each in terms)) if terms[1:] else terms[0]

    return tree.rewritten(rule)
