"""From the tokens of one side of an equation to its tree. Nothing here knows what a name stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bpproof.documents import vocabulary as known
from bpproof.documents.tokens import Token, Unread
from bpproof.documents.tree import Node, number, product

DEEPEST = 40
TESTS = ("=", "≠", "<", ">", "≤", "≥")
_PRODUCTS = ("·", "×", "*", "⊙", "⊗", "/", ".")
_CLOSER = {"(": ")", "[": "]", "{": "}", "\\{": "\\}", "⟨": "⟩"}
_END = Token("end of text", "", 0, 0)


def nesting(token: Token) -> int:
    if token.kind in ("begin", "end"):
        return 1 if token.kind == "begin" else -1
    return (token.text in _CLOSER) - (token.text in _CLOSER.values()) if token.kind == "sign" else 0


def split(tokens: Sequence[Token], marks: Sequence[str]) -> tuple[list[list[Token]], list[Token]]:
    """The parts between the marks that stand outside all brackets, and those marks."""
    parts, found, depth = [list[Token]()], [], 0
    for token in tokens:
        depth += nesting(token)
        if depth <= 0 and token.kind == "sign" and token.text in marks:
            parts.append([])
            found.append(token)
        else:
            parts[-1].append(token)
    return parts, found


def parse(tokens: Sequence[Token], depth: int = 0) -> Node:
    if depth > DEEPEST:
        raise Unread(f"brackets are nested more than {DEEPEST} deep")
    parts, over = split(tokens, ["\\over"])
    if len(over) == 1:
        return _fraction(parts[0], parts[1], depth + 1)
    parser = _Parser(list(tokens), depth)
    node = parser.sum()
    if parser.next is not _END:
        raise parser.unexpected()
    return node


def parse_test(tokens: Sequence[Token], depth: int = 0) -> Node:
    parts, marks = split([each for each in tokens if each.kind != "aside" and each.text not in ",.&"], TESTS)
    if len(marks) != 1:
        raise Unread("a condition is not one comparison")
    return Node("test", marks[0].text, tuple(parse(part, depth + 1) for part in parts))


def _is_differential(tokens: Sequence[Token], marks: Sequence[str] = ("∂", "d", "delta")) -> bool:
    return bool(tokens) and tokens[0].text in marks


def _fraction(top: list[Token], bottom: list[Token], depth: int) -> Node:
    top, bottom = _unbraced(top), _unbraced(bottom)
    is_derivative = _is_differential(top) and _is_differential(bottom[:-1], ("∂", top[0].text))
    if not is_derivative or bottom[1].text in "_^":
        return Node("frac", args=(parse(top, depth), parse(bottom, depth)))
    rest, order, how = _Parser(top[1:], depth), 1, ""
    if rest.take("^"):
        mark = "".join(each.text for each in rest.script())
        order, how = (2, "") if mark == "2" else (1, "direct")
    variables = split(bottom, ["∂"])[0][1:] if bottom[0].text == "∂" else [bottom[1:]]
    if order > len(variables):
        variables = [variables[0][: max((n for n, t in enumerate(variables[0]) if t.text == "^"), default=0)]] * 2
    node = Node("operand") if rest.next is _END else parse(rest.tokens[rest.position :], depth)
    for variable in variables:
        node = Node("derivative", how, (node, parse(variable, depth).bare))
    return node


def _unbraced(tokens: list[Token]) -> list[Token]:
    """`{\\partial x}` and `{\\partial}x` start with the sign, as `\\partial x` does."""
    while tokens[:1] and tokens[0].text == "{" and _is_differential(tokens[1:], ("∂", "d")):
        parser = _Parser(tokens, 0)
        tokens = parser.enclosed() + tokens[parser.position :]
    return tokens


class _Parser:
    def __init__(self, tokens: list[Token], depth: int) -> None:
        self.tokens, self.position, self.depth = tokens, 0, depth

    def peek(self, ahead: int) -> Token:
        return self.tokens[self.position + ahead] if self.position + ahead < len(self.tokens) else _END

    @property
    def next(self) -> Token:
        return self.peek(0)

    def pop(self) -> Token:
        token = self.next
        self.position += 1
        return token

    def take(self, *texts: str) -> str:
        return self.pop().text if self.next.kind == "sign" and self.next.text in texts else ""

    def unexpected(self) -> Unread:
        if self.next is _END:
            return Unread("the formula ends too early")
        what = {"aside": "the words", "begin": "the environment"}.get(self.next.kind, "")
        return Unread(
            "it leaves terms out with dots"
            if self.next.text == "…"
            else f"cannot read {what} `{self.next.text}`".replace("  ", " ")
        )

    def parsed(self, tokens: Sequence[Token]) -> Node:
        return parse(tokens, self.depth + 1)

    def enclosed(self) -> list[Token]:
        """What stands between the next token and its closer. A reader closes a last round bracket for the author."""
        opener, start, depth = self.pop(), self.position, 1
        while depth and self.next is not _END:
            depth += nesting(self.pop())
        if depth and (opener.text != "(" or depth > 1):
            raise Unread(f"a `{opener.text}` is never closed")
        if depth:
            return [*self.tokens[start:]]
        return self.tokens[start : self.position - 1]

    def script(self) -> list[Token]:
        if self.next.text == "{":
            return self.enclosed()
        if self.next.text in ("(", "["):  # `a^(l)` is a slip for `a^{(l)}`
            start = self.position
            self.enclosed()
            return self.tokens[start : self.position]
        if self.next is _END:
            raise self.unexpected()
        return [self.pop()] if self.next.text != "\\frac" else [self.pop(), *self._braces(), *self._braces()]

    def _braces(self) -> list[Token]:
        start = self.position
        self.enclosed()
        return self.tokens[start : self.position]

    def sum(self) -> Node:
        terms = [self.term()]
        while self.next.text in ("+", "-"):
            if (self.next.text, self.peek(1).text, self.peek(2).text) == ("+", "…", "+"):
                self.position += 2
                terms = _with_dots_summed(terms, self.term())
            else:
                terms.append(self.term())
        return terms[0] if len(terms) == 1 else Node("add", args=tuple(terms))

    def term(self) -> Node:
        negative = False
        while sign := self.take("+", "-"):
            negative ^= sign == "-"
        node = self.factors()
        return Node("neg", args=(node,)) if negative else node

    def starts_factor(self) -> bool:
        token = self.next
        return token is not _END and (token.kind != "sign" or token.text not in ("+", "-", ",", ";", *_PRODUCTS))

    def factors(self, juxtaposed_only: bool = False) -> Node:
        factors, signs = [self.factor()], []
        while True:
            if juxtaposed_only and (self.next.text == "∇" or (self.next.text, self.peek(2).text) == ("\\frac", "∂")):
                break
            sign = "" if juxtaposed_only else self.take(*_PRODUCTS)
            if not sign and not self.starts_factor():
                break
            signs.append("·" if sign == "." else sign)
            factors.append(Node("neg", args=(self.factor(),)) if sign and self.take("-") else self.factor())
        return factors[0] if not signs else Node("mul", args=tuple(factors), signs=tuple(signs))

    def factor(self) -> Node:
        self.depth += 1
        if self.depth > 3 * DEEPEST:
            raise Unread("the formula is nested too deeply")
        start = self.next.start
        node = self.scripted(self.atom())
        self.depth -= 1
        return replace(node, at=(start, max(start, self.tokens[min(self.position, len(self.tokens)) - 1].end)))

    def scripted(self, node: Node) -> Node:
        while mark := self.take("_", "^", "'"):
            tokens = [self.tokens[self.position - 1]] if mark == "'" else self.script()
            texts = tuple(each.text for each in tokens if each.text not in "{}")
            if node.kind == "symbol" and mark == "_" and not node.below:
                node = replace(node, below=texts)
            elif node.kind == "symbol" and texts and set(texts) == {"'"}:
                node = replace(node, primes=node.primes + len(texts))
            elif node.kind == "symbol" and mark == "^" and not node.above:
                node = replace(node, above=texts, args=self.exponent(tokens))
            elif mark == "_":
                node = (
                    replace(node, text="".join(texts))
                    if node.kind == "norm"
                    else Node("entry", args=(node,), below=texts)
                )
            elif texts in (("T",), ("⊤",), ("t",), ("'",)):
                node = Node("prime" if texts == ("'",) else "T", args=(node,))
            else:
                node = Node("pow", args=(node, self.parsed(tokens[1:] if texts[:1] == ("⊙",) else tokens)))
        return node

    def exponent(self, tokens: list[Token]) -> tuple[Node, ...]:
        try:
            return (self.parsed(tokens[1:] if tokens and tokens[0].text == "⊙" else tokens),)
        except Unread:  # it may still be a label
            return ()

    def atom(self) -> Node:
        token = self.next
        if token.text == "1" and (self.peek(1).text == "_" or (token.bold and self.peek(1).text in _CLOSER)):
            self.pop()
            return self.indicator()
        if token.kind == "number":
            return Node("ones") if self.pop().bold and token.text == "1" else number(token.text)
        if token.kind == "word" and token.text.lower() in known.FUNCTIONS:
            return self.function()
        if token.kind in ("letter", "word"):
            return self.symbol()
        if token.kind == "begin":
            return self.environment(token.text, self.enclosed())
        if token.kind == "sign" and token.text in _CLOSER:
            return self.bracket()
        if token.kind != "sign" or token.text not in _BY_SIGN:
            raise self.unexpected()
        return _BY_SIGN[self.pop().text](self)

    def symbol(self) -> Node:
        token, after = self.pop(), self.next
        if token.text == "d" and not token.bold and after.kind in ("letter", "word"):
            variable = self.scripted(self.symbol())
            if self.next.text == "/" and self.peek(1).text == "d" and self.peek(2).kind in ("letter", "word"):
                self.position += 2
                return Node("derivative", args=(variable, self.factor()))
            return Node("gradient", "d", (variable,))
        if token.text == "Delta" and after.kind in ("letter", "word"):
            return replace(self.symbol(), text=f"Delta{after.text}")
        node = Node("symbol", token.text, bold=token.bold)
        if after.kind == "number" and after.text.isdigit() and not after.spaced:
            return replace(node, below=(self.pop().text,))
        return node

    def function(self) -> Node:
        head = self.scripted(Node("symbol", self.pop().text))
        name = known.FUNCTIONS[head.text.lower()]
        if not self.starts_factor():
            return replace(head, text=name)
        if (head.below and name in ("max", "min")) or (len(head.below) == 1 and name == "mean"):
            return Node(name, head.below[0], (self.factors(),))
        if head.below and (name, head.below) != ("log", ("e",)) and name != "softmax":
            raise Unread(f"cannot read the subscript of `{head.text}`")
        argument = self.bracket() if self.next.text in _CLOSER else self.factor()
        if argument.kind == "symbol" and self.next.text == "(" and self.peek(1).kind == "letter":
            argument = product(argument, self.factor())  # the logarithm of h(x)
        node = Node("call", name, argument.args if argument.kind == "group" else (argument,), primes=head.primes)
        if head.below and name == "softmax":
            node = Node("entry", args=(node,), below=head.below)
        if head.above and (not head.args or head.above[0] == "-"):
            raise Unread(f"cannot read the superscript of `{head.text}`")
        return Node("pow", args=(node, *head.args)) if head.above else node

    def bracket(self) -> Node:
        opener = self.next.text
        inside = self.enclosed()
        if opener == "\\{" and inside and inside[0].kind == "begin":
            return self.environment("cases", inside[1:-1])
        if split(inside, TESTS)[1]:
            return Node("cases", args=(number(1), parse_test(inside, self.depth), number(0)))
        parts = tuple(map(self.parsed, split(inside, [",", ";"])[0]))
        if opener == "⟨" and len(parts) == 2:
            return Node("call", "sum", (Node("mul", args=parts, signs=("⊙",)),))
        if len(parts) == 1 and (parts[0].kind == "matrix" or (opener == "{" and parts[0].kind not in ("add", "neg"))):
            # `{W^2}^T` is the transpose of all that is in the braces.
            whole = parts[0].kind == "symbol" and parts[0].above and self.next.text == "^"
            return Node("group", "{", parts) if whole else parts[0]
        return Node("group", opener, parts)

    def environment(self, name: str, inside: list[Token]) -> Node:
        rows = [row for row in split(inside, ["\\\\"])[0] if row]
        cells = [[cell for cell in split(row, ["&"])[0] if cell] for row in rows]
        if "cases" not in name:
            return Node("matrix", args=tuple(Node("row", args=tuple(map(self.parsed, row))) for row in cells))
        parts = []
        for row in rows:
            end = next(
                (n for n, t in enumerate(row) if n and (t.kind == "aside" or t.text in ("&", "\\quad"))), len(row)
            )
            test = [token for token in row[end:] if token.text != "\\quad"]
            parts.append(self.parsed([t for t in row[: end - (row[end - 1].text == ",")] if t.text != "&"]))
            if split(test, TESTS)[1]:
                parts.append(parse_test(test, self.depth))
            elif row is not rows[-1]:
                raise Unread("a case has no condition that can be read")
        return Node("cases", args=tuple(parts))

    def fraction(self) -> Node:
        node = _fraction(self.script(), self.script(), self.depth + 1)
        if not node.all("operand"):
            return node
        operand = self.operand()
        return node.rewritten(lambda each: operand if each.kind == "operand" else None)

    def operand(self) -> Node:
        """What an operator such as d/dx acts on."""
        self.take("·")
        if self.next.text in ("(", "["):
            return self.factor()
        return Node("neg", args=(self.factors(True),)) if self.take("-") else self.factors(True)

    def partial(self) -> Node:
        if self.take("_"):
            variable = self.parsed(self.script())
            return Node("derivative", args=(self.operand(), variable))
        how = "direct" if self.take("^") and self.script() else ""
        top = self.factors(True)
        if not (self.take("/") and self.take("∂")):
            raise Unread("a `∂` stands outside a derivative")
        return Node("derivative", how, (top, self.factor()))

    def nabla(self) -> Node:
        if not self.take("_"):
            return Node("gradient", "∇", (self.factor(),))
        variable = self.parsed(self.script())
        if not self.starts_factor():
            return Node("gradient", "∇", (variable,))
        top = self.factor()
        if top.kind == "symbol" and self.next.text == "(":
            top = product(top, self.factor())
        return Node("derivative", "∇", (top, variable))

    def root(self) -> Node:
        if self.next.text == "[":
            raise Unread("only square roots are read")
        return Node("call", "sqrt", (self.parsed(self.script()),))

    def bars(self) -> Node:
        bar = self.tokens[self.position - 1].text
        parts, closers = split(self.tokens[self.position :], [bar])
        if not closers:
            raise Unread(f"a `{bar}` is never closed")
        self.position += len(parts[0]) + 1
        return Node("norm" if bar == "‖" else "abs", args=(self.parsed(parts[0]),))

    def indicator(self) -> Node:
        if self.take("_"):
            below = _without_brackets(self.script())
            return Node("cases", args=(number(1), parse_test(below), number(0))) if below[1:] else Node("ones")
        return self.bracket() if self.next.text in _CLOSER else Node("ones")

    def reduction(self) -> Node:
        kind = "sum" if self.tokens[self.position - 1].text == "∑" else "prod"
        scripts = {}
        while mark := self.take("_", "^"):
            scripts[mark] = self.script()
        node = self.term()
        heads = [head for head in split(scripts.get("_", []), [",", "\\\\"])[0] if head]
        if len(heads) == 1 and len(heads[0]) > 1 and all(token.kind == "letter" for token in heads[0]):
            heads = [[token] for token in heads[0]]
        limits: list[Node] = []
        for head in reversed(heads):
            index = "".join(token.text for token in head[: 1 + (head[1:2] != [] and head[1].text == "'")])
            rest = head[len(index.replace("'", "")[:1]) + index.count("'") :]
            if rest and rest[0].text == "∈" and len(rest) == 2 and rest[1].text.isupper():
                rest = []
            if head[0].kind != "letter" or (rest and rest[0].text not in TESTS):
                raise Unread("cannot tell what a sum runs over")
            if rest and rest[0].text != "=":
                limits.append(parse_test(head, self.depth))
                if any(other[0].text == head[0].text for other in heads[: heads.index(head)]):
                    continue
            if "^" in scripts or (rest and rest[0].text == "="):
                low = self.parsed(rest[1:]) if rest and rest[0].text == "=" else number(1)
                limits.append(Node("range", args=(low, *([self.parsed(scripts["^"])] if "^" in scripts else []))))
            node, limits = Node(kind, index.replace("'", "p"), (node, *limits)), []
        return node if heads else Node(kind, "", (node,))


def _with_dots_summed(before: list[Node], last: Node) -> list[Node]:
    """`w_1 x_1 + w_2 x_2 + ... + w_n x_n` is a sum up to n."""
    used = {letter for symbol in last.all("symbol") for letter in symbol.below}

    def at(letter: str, index: str) -> Node:
        return last.rewritten(
            lambda n: (
                replace(n, below=tuple(index if b == letter else b for b in n.below)) if n.kind == "symbol" else None
            )
        )

    for letter, count in ((each, count) for each in sorted(used) if each.isalpha() for count in (3, 2, 1)):
        if before[-count:] == [at(letter, str(n + 1)) for n in range(count)] and (
            index := next((i for i in "ijk" if i not in used), "")
        ):
            return [
                *before[:-count],
                Node("sum", index, (at(letter, index), Node("range", args=(number(1), Node("symbol", letter))))),
            ]
    raise Unread("it leaves terms out with dots")


def _without_brackets(tokens: list[Token]) -> list[Token]:
    return tokens[1:-1] if tokens and tokens[0].text in _CLOSER else tokens


_BY_SIGN = {
    "\\frac": _Parser.fraction, "∂": _Parser.partial, "∇": _Parser.nabla, "\\sqrt": _Parser.root, "‖": _Parser.bars,
    "|": _Parser.bars, "∑": _Parser.reduction, "∏": _Parser.reduction, "𝟙": _Parser.indicator,
}  # fmt: skip
