"""From LaTeX text to tokens: macros expanded, spellings unified, and what only changes the look removed."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import NamedTuple

from bpproof.documents import vocabulary as known

MOST_TOKENS = 20_000
_TOKEN = re.compile(
    r"(?P<skip>\s+|(?<!\\)%[^\n]*|\\\s|\\\\\*?\[\s*-?[\d.]+\s*[a-z]{2}\s*\](?P<row>))|\\[a-zA-Z]+|\\\\\*|\\.|#\d"
    r"|\d+\.\d+(?:e-?\d+)?|\d+e-\d+|\d+\.(?=\s*[-+)])|\d+|\.\d+|\.\.\.|&[lg]t;|&amp;|[:+<>!-]=|\.\*|\|\||.[\u0300-\u036f]?",
    re.DOTALL,
)
_NUMPY_SUM = re.compile(r"np\.sum(\([^,=]*?), ?axis ?= ?([01])(?:, ?keepdims ?= ?True)?(?=\))")
_RAISED = {"²": "2", "³": "3", "ᵀ": "⊤"}


class Unread(Exception):
    """What is not understood, and perhaps a line that would mend it."""

    def __init__(self, reason: str, paste: str = "") -> None:
        super().__init__(reason)
        self.reason, self.paste = reason, paste


class Token(NamedTuple):
    """Kinds: letter, word, number, sign (with commands), aside (prose), begin and end (of an environment)."""

    kind: str
    text: str
    start: int
    end: int
    spaced: bool = False
    bold: bool = False


def _raw(text: str, offset: int) -> list[Token]:
    found, spaced = [], True
    for match in _TOKEN.finditer(text):
        if match["skip"] is None or match["row"] is not None:
            spelling = match[0] if match["skip"] is None else "\\\\"
            found.append(Token("sign", spelling, offset + match.start(), offset + match.end(), spaced))
        spaced = match["skip"] is not None
    return found


def _argument(pending: list[Token], brackets: str = "{}") -> list[Token]:
    """Take one argument from the top of a stack. As in TeX, one that is not braced is a single character."""
    if not pending:
        raise Unread("a command lacks its argument")
    first = pending.pop()
    if first.text != brackets[0]:
        if first.text.isdigit() and first.text[1:]:
            pending.append(first._replace(text=first.text[1:], start=first.start + 1))
            return [first._replace(text=first.text[0], end=first.start + 1)]
        return [first, *_braced(first, _argument(pending))] if first.text in _ONE_ARGUMENT else [first]
    inside, depth = list[Token](), 1
    while pending:
        token = pending.pop()
        depth += (token.text == brackets[0]) - (token.text == brackets[1])
        if not depth:
            return inside
        inside.append(token)
    raise Unread(f"a `{brackets[0]}` is never closed")


_ONE_ARGUMENT = known.BOLD | known.FONTS | known.UPRIGHT | known.TEXT | known.ACCENTS.keys()


def _braced(at: Token, inside: list[Token]) -> list[Token]:
    end = inside[-1] if inside else at
    return [Token("sign", "{", at.start, at.start), *inside, Token("sign", "}", end.end, end.end)]


@dataclass(frozen=True)
class Macro:
    count: int
    body: list[Token]
    default: list[Token] | None = None


class Lexer:
    """Holds the macros defined so far."""

    def __init__(self) -> None:
        self.macros: dict[str, Macro] = {}
        for definition in known.PACKAGE_MACROS.split("\\def")[1:]:
            self.define("\\def" + definition)

    def define(self, text: str) -> None:
        pending = _raw(text, 0)[::-1]
        command = pending.pop().text
        if pending[-1].text == "*":
            pending.pop()
        name, macro = _argument(pending)[0].text, Macro(0, [])
        while pending[-1].text != "{":
            if pending[-1].text != "[":
                macro = replace(macro, count=macro.count + pending.pop().text.startswith("#"))
            elif macro.count:
                macro = replace(macro, default=_argument(pending, "[]"))
            else:
                macro = replace(macro, count=sum(int(t.text) for t in _argument(pending, "[]") if t.text.isdigit()))
        body = _argument(pending)
        if command == "\\DeclareMathOperator":
            body = [*_raw("\\operatorname{", 0), *body, *_raw("}", 0)]
        elif command == "\\DeclarePairedDelimiter" and pending:
            macro, body = Macro(1, []), [*body, *_raw("#1", 0), *_argument(pending)]
        if any(token.text in ("\\parbox", "\\marginpar", "\\footnote") for token in body):
            body = _raw("\\text{a remark}", 0)
        elif any(token.text in ("\\resizebox", "\\scalebox") for token in body):
            body = _raw(f"#{macro.count}", 0)
        self.macros[name] = replace(macro, body=body)

    def _expanded(self, token: Token, pending: list[Token]) -> list[Token]:
        macro, arguments = self.macros[token.text], []
        if pending and pending[-1].text == "*" and macro.count:
            pending.pop()
        if macro.default is not None:
            arguments.append(_argument(pending, "[]") if pending and pending[-1].text == "[" else macro.default)
        arguments += [_argument(pending) for _ in range(macro.count - len(arguments))]
        by_mark = {f"#{number}": argument for number, argument in enumerate(arguments, 1)}
        end = max((argument[-1].end + 1 for argument in arguments if argument), default=token.end)
        here = [each._replace(start=token.start, end=end) for each in macro.body]
        return [part for each in here for part in by_mark.get(each.text, [each])]

    def tokens(self, text: str, offset: int = 0) -> list[Token]:
        self._steps = 0
        return self._clean(_raw(_NUMPY_SUM.sub(_along_axis, text).replace("np.dot(", "  prod("), offset))

    def _clean(self, raw: list[Token]) -> list[Token]:
        pending, done = raw[::-1], list[Token]()
        while pending:
            self._steps += 1
            if self._steps > MOST_TOKENS:
                raise Unread(f"the formula has more than {MOST_TOKENS:,} parts once its macros are expanded")
            token = pending.pop()
            if token.text in self.macros:
                pending += reversed(self._expanded(token, pending))
            else:
                done += self._one(token, pending)
        return done

    def _one(self, token: Token, pending: list[Token]) -> list[Token]:
        text = token.text
        if text in known.NOISE:
            if text in ("\\left", "\\right") and pending and pending[-1].text == ".":
                pending.pop()
            elif pending:
                pending[-1] = pending[-1]._replace(spaced=pending[-1].spaced or text[1:] in ",;:")
            return []
        if text in known.DROPPED or text in known.WRAPPERS:
            if pending and pending[-1].text == "*":
                pending.pop()
            if text in known.DROPPED:
                _argument(pending)
            if text in known.WRAPPERS or ("color" in text and pending and pending[-1].text == "{"):
                pending += reversed(_argument(pending))
            return []
        if text in ("\\underbrace", "\\overbrace"):
            inside = _argument(pending)
            if pending and pending[-1].text in "_^":
                pending.pop()
                _argument(pending)
            return _braced(token, self._clean(inside))
        if text in ("\\underset", "\\overset", "\\stackrel"):
            _argument(pending)
            return self._clean(_argument(pending))
        if text in ("\\begin", "\\end"):
            name = "".join(each.text for each in _argument(pending)).rstrip("*")
            if text == "\\begin" and name in ("array", "alignat", "alignedat", "IEEEeqnarray"):
                _argument(pending)
            return [token._replace(kind=text[1:], text=name)]
        if text == "\\not" and pending and pending[-1].text == "=":
            return [pending.pop()._replace(text="≠")]
        if text in _ONE_ARGUMENT:
            if pending and pending[-1].text == "*":
                pending.pop()
            before = pending[:] if len(pending) < 2 else None
            inside = _argument(pending)
            last = before[0].end if before else inside[-1].end + (inside[0].start > token.end) if inside else token.end
            styled = self._styled(text, inside, token)
            if len(styled) == 1:
                return [styled[0]._replace(start=token.start, end=last, spaced=token.spaced)]
            return styled
        if text in _RAISED:
            return [token._replace(text="^"), _plain(token._replace(text=_RAISED[text]))]
        if text in ("\\frac", "\\dfrac", "\\tfrac"):
            top, bottom = _argument(pending), _argument(pending)
            return [_plain(token), *_braced(token, self._clean(top)), *_braced(token, self._clean(bottom))]
        return [_plain(token)]

    def _styled(self, command: str, inside: list[Token], at: Token) -> list[Token]:
        spelling = "".join(" " * each.spaced + each.text for each in inside).strip()
        if command in known.TEXT or (command in known.UPRIGHT | {"\\textbf"} and spelling.isalpha()):
            word = re.sub(r"\\?[_-]", "", spelling)
            if not (word.isascii() and word.isalnum() and word[0].isalpha()) or word.lower() in known.CONNECTIVES:
                return [at._replace(kind="aside", text=spelling)] if spelling.strip("\\ ") else []
            return [at._replace(kind="word" if word[1:] else "letter", text=word, bold=command == "\\textbf")]
        tokens = self._clean(inside)
        if command in known.BOLD:
            return [each._replace(bold=True) for each in tokens]
        if command in known.ACCENTS:
            if not tokens or tokens[0].kind not in ("letter", "word"):
                raise Unread(f"`{command}` stands over something that is not a name")
            return [tokens[0]._replace(text=tokens[0].text + known.ACCENTS[command]), *tokens[1:]]
        if command in ("\\mathbb", "\\mathds", "\\mathbbm") and spelling in ("R", "1", "I", "E"):
            return [at._replace(text={"R": "ℝ", "E": "𝔼"}.get(spelling, "𝟙"))]
        return tokens


def _along_axis(call: re.Match[str]) -> str:
    """Of the same length, so that offsets stay true."""
    return (("colsum", "rowsum")[int(call[2])] + call[1]).ljust(len(call[0]))


def _plain(token: Token) -> Token:
    text = known.SIGNS.get(token.text, token.text)
    text = text.rstrip(".") if text[0].isdigit() else text
    if text in known.LETTERS:
        return token._replace(kind="letter", text=known.LETTERS[text])
    if text[-1].isdigit() and text.isascii() and text[0] not in "#\\":
        return token._replace(kind="number")
    if text[0] == "\\" and text[1:].lower() in known.FUNCTIONS:
        return token._replace(kind="word", text=text[1:])
    parts = unicodedata.normalize("NFKD", text)
    letter, accent = parts[:1], parts[1:2]
    if text not in "ℝ𝔼𝟙" and letter.isalpha():
        if not letter.isascii() and letter not in known.LETTERS:
            return token._replace(kind="aside")
        return token._replace(kind="letter", text=known.LETTERS.get(letter, letter) + known.ACCENTS.get(accent, ""))
    return token._replace(text=text)
