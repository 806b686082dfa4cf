"""Cutting formulas into statements: chains of equalities, shapes, ranges and conditions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from bpproof.documents import vocabulary as known
from bpproof.documents.parser import TESTS, nesting, parse, parse_test, split
from bpproof.documents.passages import Passage
from bpproof.documents.tokens import Lexer, Token, Unread
from bpproof.documents.tree import Member, Node

EQUALITIES = ("=", "≡", "≈", "←")
_LAYOUTS = re.compile(r"equation|(fl)?align(ed)?(at)?|gather(ed)?|multline|(IEEE)?eqnarray|(display|d)?math|split")
_JOINS = ("+", "-", "·", "×", "*", "⊙", "/", *EQUALITIES)


@dataclass(eq=False)
class Side:
    """`sign` is the relation before it. `tree` is None if it cannot be read, and `fault` says why."""

    passage: Passage
    sign: Token | None
    tokens: list[Token]
    tree: Node | None = None
    fault: str = ""
    doubt: str = ""
    """Why it may not be all that the author wrote."""

    @property
    def extent(self) -> tuple[int, int]:
        inside = [t for t in self.tokens if self.passage.start <= t.start < self.passage.end]
        start, end = min((t.start for t in inside), default=self.passage.start), max((t.end for t in inside), default=0)
        text = self.passage.source.text
        while end < self.passage.end and text[end] == "}" and text.count("{", start, end) > text.count("}", start, end):
            end += 1
        return start, max(start, end)

    @property
    def written(self) -> str:
        return " ".join(self.passage.source.text[slice(*self.extent)].split())


@dataclass(eq=False)
class Chain:
    sides: list[Side]
    section: int
    before: str
    """The prose that leads up to it."""
    ranges: dict[str, tuple[Member, Member]] = field(default_factory=dict)
    tests: list[Node] = field(default_factory=list)
    nearby_ranges: dict[str, tuple[Member, Member]] = field(default_factory=dict)
    nearby_tests: list[Node] = field(default_factory=list)
    """What the prose round it says, which may or may not be meant for it."""


@dataclass(frozen=True)
class Shape:
    symbol: Node
    sizes: tuple[Node, ...]
    position: int
    """How many chains stand before it."""


@dataclass
class Contents:
    chains: list[Chain] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    notes: list[tuple[Passage, int]] = field(default_factory=list)
    faults: list[tuple[Passage, str]] = field(default_factory=list)
    prose: str = ""
    """In lower case, with each inline formula between dollar signs."""
    arguments: list[tuple[Node, Node]] = field(default_factory=list)
    """Pairs of which the prose says that the first is a function of the second."""


def member_of(texts: Iterable[str]) -> Member | None:
    """`l`, `l + 1`, `3` or `n_l`."""
    match = re.fullmatch(r"([A-Za-z]|ell|tau|[nN]_[a-zA-Z]|T_[xy])([+-]\d+)?|(\d+)", "".join(texts))
    return Member(match[1] or "", int(match[2] or match[3] or 0)) if match else None


def contents(passages: Iterable[Passage]) -> Contents:
    lexer, reader, lexed = Lexer(), _Reader(), []
    for passage in passages:
        try:
            if passage.kind == "macros":
                with suppress(Unread, IndexError):  # then the formulas that use it are unread
                    lexer.define(passage.text)
            elif passage.kind == "unclosed":
                included = passage.text.startswith(("\\in", "\\subfile"))
                raise Unread(
                    f"`{passage.text}` " + ("names no file that can be read" if included else "is never closed")
                )
            else:
                is_formula = passage.kind in ("inline", "display")
                lexed.append((passage, lexer.tokens(passage.text, passage.start) if is_formula else []))
        except (Unread, RecursionError) as error:
            reader.found.faults.append((passage, getattr(error, "reason", "the formula is nested too deeply")))
    words = _words(tokens for _, tokens in lexed)
    for passage, tokens in lexed:
        reader.read(passage, list(_with_words(_unwrapped(tokens), words)))
    reader.found.prose = "".join(reader.prose).lower()
    for side in (side for chain in reader.found.chains for side in chain.sides):
        try:
            side.tree = parse(side.tokens)
        except Unread as error:
            side.fault = error.reason
    return reader.found


# Names of several letters


def _runs(tokens: list[Token]) -> Iterator[tuple[int, int]]:
    """Where letters stand side by side. A script without braces is one letter."""
    start = 0
    for end in range(1, len(tokens) + 1):
        last = tokens[end - 1]
        joins = end < len(tokens) and _is_latin(last) and _is_latin(tokens[end]) and not tokens[end].spaced
        if not joins or (end > 1 and tokens[end - 2].text in ("_", "^")):
            yield start, end
            start = end


def _is_latin(token: Token) -> bool:
    return token.kind == "letter" and len(token.text) == 1


def _words(formulas: Iterable[list[Token]]) -> set[str]:
    """Runs of letters that are defined, or that something is differentiated in."""
    words = set(known.WORDS)
    for tokens in formulas:
        for start, end in _runs(tokens):
            word = "".join(token.text for token in tokens[start:end]) if end - start > 1 else ""
            after = "".join(token.text for token in tokens[end : end + 12])
            first = not start or tokens[start - 1].text in ("\\\\", "\\quad") or tokens[start - 1].kind == "begin"
            defined = first and re.match(r"([_^](\{[^=]*?\}|\w))*&?=", after) and (word[2:] or word.isupper())
            if (
                word
                and word[0] != "d"
                and (defined or (word[2:] and tokens[start - 1].text == "∂" and word[1:].islower()))
            ):
                words.add(word)
    return words


def _with_words(tokens: list[Token], words: set[str]) -> Iterator[Token]:
    for start, end in _runs(tokens):
        letters = "".join(token.text for token in tokens[start:end])
        if end - start == 1:
            yield tokens[start]
            continue
        if letters in known.CONNECTIVES - {"as", "by", "is"}:
            yield tokens[start]._replace(kind="aside", text=letters)
            continue
        at = 0
        while at < len(letters):
            ends = range(min(len(letters), at + 30), at + 1, -1)
            stop = next((n for n in ends if letters[at:n] in words or letters[at:n].lower() in known.FUNCTIONS), at + 1)
            kind = "word" if stop > at + 1 else "letter"
            yield tokens[start + at]._replace(kind=kind, text=letters[at:stop], end=tokens[start + stop - 1].end)
            at = stop


# Statements


def _unwrapped(tokens: list[Token]) -> list[Token]:
    """Without the environments and braces that only arrange equations."""
    dropped, opened = set(), list[int]()
    for position, token in enumerate(tokens):
        if token.kind == "begin" or token.text == "{":
            opened.append(position)
        elif (token.kind == "end" or token.text == "}") and opened:
            start = opened.pop()
            before = tokens[start - 1].text if start else ""
            if token.kind == "end" and _LAYOUTS.fullmatch(token.text) and (before != "\\{" or start == 1):
                dropped |= {start, position}
            elif before in ("", "\\\\", "\\{") * (start < 2) or (not opened and before in ("\\\\", "&")):
                if split(tokens[start + 1 : position], EQUALITIES)[1]:
                    dropped |= {start, position}
            elif token.kind == "end" and before == "\\{":
                tokens = [*tokens[: position + 1], token._replace(kind="sign", text="\\}"), *tokens[position + 1 :]]
                return tokens if tokens[position + 2 : position + 3] == [] else _layout_only(tokens)
    dropped |= {0} if 1 in dropped and tokens[0].text == "\\{" else set()
    return [token for position, token in enumerate(tokens) if position not in dropped]


def _layout_only(tokens: list[Token]) -> list[Token]:
    return [t for t in tokens if t.kind not in ("begin", "end") or t.text not in ("equation", "align", "aligned")]


def _segments(tokens: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """Each part of a formula, after what separates it from the last: a sign, or the words of an aside."""
    gap, part, depth, environments = "", list[Token](), 0, 0
    for position, token in enumerate(tokens):
        environments += (token.kind == "begin") - (token.kind == "end")
        following = [each.text for each in tokens[position + 1 : position + 12]]
        if token.text == "\\\\" and not environments and {*following[:2]} & {*EQUALITIES}:
            depth = 0  # a bracket left open costs only its row
        depth = max(0, depth + nesting(token))
        double = token.text == "&" and following[:1] == ["&"]
        if not depth and (token.kind == "aside" or double or token.text in ("\\\\", "\\quad", ",", ";", "⇒", ":", "∀")):
            if part:
                yield gap, part
            gap, part = ("" if part else gap) + " " + token.text, []
        elif environments or token.text not in ("&", "\\\\", "\\quad"):
            part.append(token)
    if part:
        yield gap, part


def _statements(tokens: list[Token]) -> list[tuple[str, list[Token]]]:
    """Segments, joined where a side or a list runs on."""
    joined: list[tuple[str, list[Token]]] = []
    for gap, part in _segments(tokens):
        last = joined[-1][1] if joined else []
        spacing = not gap.replace("\\\\", "").replace("\\quad", "").strip(" &")
        if last and (part[0].text in _JOINS or last[-1].text in _JOINS) and spacing:
            last += part[1:] if part[0].text == last[-1].text != "-" else part
        elif last and gap.strip() == "," and not split(part, (*EQUALITIES, *TESTS))[1] and _is_list(last, part):
            last += [part[0]._replace(kind="sign", text=","), *part]
        else:
            joined.append((gap, part))
    for _, part in joined:
        while part and part[-1].text in (".", "?", "!"):
            part.pop()
    return [each for gap, part in joined if part for each in _without_aside(gap, part)]


def _without_aside(gap: str, tokens: list[Token]) -> list[tuple[str, list[Token]]]:
    """A last `(i = j)` or `(l = 1, ..., L)` is a condition, and no factor."""
    start = max((n for n, token in enumerate(tokens) if token.text == "("), default=0)
    inside = tokens[start + 1 : -1]
    is_aside = tokens[start].text == "(" and tokens[-1].text == ")" and split(inside, (*TESTS, "∈"))[1]
    if not is_aside or (
        start
        and (tokens[start - 1].text in ("𝟙", "1", "I", *_JOINS) or not (_is_about_indices(inside) or _range(inside)))
    ):
        return [(gap, tokens)]
    words = " ".join(token.text for token in inside if token.kind == "aside")
    condition = (f"{gap if not start else ''} {words}", [token for token in inside if token.kind != "aside"])
    return [(gap, tokens[:start]), condition] if start else [condition]


def _is_list(last: list[Token], part: list[Token]) -> bool:
    if any(token.text == "∈" for token in part):
        return not split(last, (*EQUALITIES, "∈"))[1]
    return last[1:2] != [] and last[1].text == "=" and last[0].text in known.COUNTERS


def _range(tokens: list[Token]) -> tuple[str, tuple[Member, Member]] | None:
    """`l = 1, ..., L`, in either direction, `l in {1, ..., L}` or `1 <= l <= L`."""
    texts = "".join(token.text for token in tokens).replace("\\{", "").replace("\\}", "")
    if match := re.fullmatch(r"(\w+)([≤<])(\w+)([≤<])([\w+-]+)", texts):
        letter, ends = match[3], [member_of(match[1]), member_of(match[5])]
        steps = match[2] == "<", -(match[4] == "<")
    elif match := re.fullmatch(r"([a-z]+)[=∈]([\w+-]+)(?:,[\w+-]+)*,?…,?(?:[\w+-]+,)*([\w+-]+)", texts):
        letter, ends, steps = match[1], [member_of(match[2]), member_of(match[3])], (False, 0)
    else:
        return None
    if None in ends:
        return None
    low, high = sorted(filter(None, ends), key=lambda end: (end.letter.isupper(), bool(end.letter), end.offset))
    return letter, (low.shifted(steps[0]), high.shifted(steps[1]))


def _is_about_indices(tokens: list[Token]) -> bool:
    """As `i = j` and `l = L - 1` are, and `t = 0.5` and `m = Wx` are not."""
    letters = [token.text for token in tokens if token.kind == "letter"]
    simple = all(
        token.kind == "letter" or token.text.isdigit() or token.text in (*TESTS, "+", "-", "'", "_") for token in tokens
    )
    adjacent = any(a.kind == b.kind == "letter" for a, b in zip(tokens, tokens[1:], strict=False))
    if (
        not simple
        or adjacent
        or tokens[1:2]
        and tokens[1].text == "_"
        or not letters
        or not {*letters} <= known.COUNTERS | {"c", "q"}
    ):
        return False
    return letters[0] in ("i", "j", "k", "l", "ell") or (
        len(letters) == 2 and letters[0].islower() and len(tokens) == 3
    )


class _Reader:
    def __init__(self) -> None:
        self.found, self.prose = Contents(), list[str]()
        self.section, self.before = 0, ""
        self.ranges: dict[str, tuple[Member, Member]] = {}
        self.tests: list[Node] = []
        self.mentioned: list[Node] = []
        self.open: Chain | None = None

    def read(self, passage: Passage, tokens: list[Token]) -> None:
        if passage.kind == "heading":
            self.section, self.ranges, self.tests, self.open = self.section + 1, {}, [], None
        elif passage.kind == "note":
            self.found.notes.append((passage, len(self.found.chains)))
        elif passage.kind == "prose":
            self.prose.append(passage.text)
            self.before += passage.text
            for match in re.finditer(r"\b([ijk]) ?(=|!=|≠) ?([ijk])\b", passage.text):
                self.tests.append(parse_test(Lexer().tokens(match[0])))
        else:
            self.prose.append(f"${passage.text}$" if passage.kind == "inline" else " ")
            self._formula(passage, tokens)
            self.before = ""

    def _formula(self, passage: Passage, tokens: list[Token]) -> None:
        own: list[Chain] = []
        statements = _statements(tokens)
        for number, (gap, part) in enumerate(statements):
            qualified = own[-1:]
            if found := _range(part):
                self._range(found, own, qualified, last=number == len(statements) - 1 and "\\quad" in gap)
            elif len(split(part, TESTS)[1]) == 1 and (
                _is_about_indices(part) or not split(part, EQUALITIES)[1] or re.search(r"\b(if|when)\b", gap)
            ):
                self._test(part, qualified if "\\\\" not in gap else [])
            elif split(part, EQUALITIES)[1]:
                own.append(self._chain(passage, part))
            elif split(part, ["∈"])[1]:
                self._shape(*split(part, ["∈"])[0][:2])
            elif own and not re.search(r"[^\W\d]", gap.replace("\\quad", "")) and not _is_tag(part):
                own[-1].sides[-1].doubt = "more follows it that could not be placed"
            elif len(statements) == 1:
                self._mention(part)
        if not own and passage.kind == "display" and len(statements) == 1 and not split(tokens, (*TESTS, "∈"))[1]:
            self.open = Chain([Side(passage, None, statements[0][1])], self.section, self.before)

    def _range(
        self, found: tuple[str, tuple[Member, Member]], own: list[Chain], qualified: list[Chain], last: bool
    ) -> None:
        letter, ends = found
        for chain in own if last else qualified:
            chain.ranges.setdefault(letter, ends)
        if not own:
            self.ranges = {**self.ranges, letter: ends}
            if self._follows_closely():
                self.found.chains[-1].nearby_ranges = self.ranges

    def _follows_closely(self) -> bool:
        return bool(self.found.chains) and bool(
            re.fullmatch(r"[\s,(]*(for|if|when|where)( all| each)?\s*", self.before)
        )

    def _test(self, tokens: list[Token], qualified: list[Chain]) -> None:
        try:
            test = parse_test(tokens)
        except Unread:
            for chain in qualified:
                chain.sides[-1].doubt = "its condition could not be read"
            return
        if qualified:
            qualified[0].tests.append(test)
            return
        self.tests.append(test)
        if self._follows_closely():
            self.found.chains[-1].nearby_tests.append(test)

    def _chain(self, passage: Passage, tokens: list[Token]) -> Chain:
        tokens, *shape = split(tokens, ["∈"])[0]
        parts, signs = split(tokens, EQUALITIES)
        sides = [Side(passage, sign, part) for sign, part in zip([None, *signs], parts, strict=True)]
        if shape:
            self._shape(parts[0], shape[0])
        if not parts[0] and self.open:
            chain = self.open
            chain.sides += sides[1:]
        else:
            chain = Chain(sides, self.section, self.before, nearby_ranges=self.ranges, nearby_tests=self.tests[-2:])
        if re.search(known.OTHERS, "".join(self.prose[-4:]).lower().rpartition("\n\n\n")[2][-150:]):
            sides[-1].doubt = "the text gives it as another author's convention"
        if chain not in self.found.chains[-1:]:
            self.found.chains.append(chain)
        if passage.kind == "inline" and len(sides) == 2 and re.search(known.SUPPOSING, self.before.lower()):
            self.found.chains.pop()
            self._test(tokens, [])
        else:
            self.open = chain
        return chain

    def _shape(self, names: list[Token], space: list[Token]) -> None:
        if not space or space[0].text not in ("ℝ", "R"):
            return
        sizes = list(space[2:])
        sizes = sizes[1:-1] if sizes and sizes[0].text == "{" else sizes
        with suppress(Unread):  # a shape only helps, and the formulas are still read without it
            axes = tuple(parse(part).bare for part in split(sizes, ["×", "*", ","])[0] if part)
            for name in split(names, [","])[0]:
                self.found.shapes.append(Shape(parse(name), axes, len(self.found.chains)))

    def _mention(self, tokens: list[Token]) -> None:
        """A lone expression. The prose may give it a shape, or say what it depends on."""
        try:
            parts = tuple(parse(part).bare for part in split(tokens, ["×"])[0])
        except Unread:
            return
        said = self.before.lower()
        if self.mentioned and re.search(r"(depends? (only )?on|function of)( the \w+)?\s*$", said):
            self.found.arguments.append((self.mentioned[-1], parts[0]))
        is_shape = re.fullmatch(r"[\s`]*(\||&|(is|has|be|,)?( an?| of)? ?(shape|size|dimensions?))\s*", said)
        if is_shape or (len(parts) == 2 and re.fullmatch(r"\s*(is|be)( an?)?\s*", said)):
            self.found.shapes += [Shape(name, parts, len(self.found.chains)) for name in self.mentioned]
            self.mentioned = []
        else:
            self.mentioned = [*(self.mentioned if said.strip() == "," else []), parts[0]]


def _is_tag(tokens: list[Token]) -> bool:
    return bool(re.fullmatch(r"[(\[]\w{0,3}[\d.]+\w?[)\]]", "".join(token.text for token in tokens)))
