"""The LaTeX that a model chooses for a symbol.

It is read into boxes and never copied to the output, so nothing but these letters, accents and scripts reaches TeX.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product

from bpproof.model.statements import Look
from bpproof.write import boxes
from bpproof.write.boxes import Box, Fence, Glyph, Row, Sub, Sup
from bpproof.write.characters import LETTERS
from bpproof.write.names import ACCENTS, Names, accented, letter

LONGEST = 100
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_GREEK = {f"\\{command}": character for character, command in LETTERS.items()}
_FONTS = {rf"\{font}": rf"\{font}" for font in ("mathbf", "mathrm", "mathit", "mathsf", "mathtt", "mathcal", "mathbb")}
_FONTS |= {r"\text": r"\mathrm", r"\textrm": r"\mathrm", r"\operatorname": r"\mathrm", r"\mathfrak": r"\mathfrak"}
_FONTS |= {r"\boldsymbol": r"\boldsymbol", r"\bm": r"\boldsymbol"}
_ACCENTS = {f"\\{name}": name for name in ACCENTS} | {r"\widehat": "hat", r"\widetilde": "tilde", r"\overline": "bar"}
_MARKS = {
    ",": Glyph(",", ",", 0.3), "+": Glyph("+", "+", 0.8), "-": Glyph("-", "−", 0.8), "*": Glyph(r"\ast ", "∗"),
    r"\ast": Glyph(r"\ast ", "∗"), r"\star": Glyph(r"\star ", "⋆"), r"\prime": Glyph(r"\prime ", "′", 0.3),
    r"\nabla": Glyph(r"\nabla ", "∇", 0.85), r"\partial": Glyph(r"\partial ", "∂", 0.6),
    r"\to": Glyph(r"\to ", "→", 1.1), r"\,": Glyph(r"\,", "", 0.17),
}  # fmt: skip
_HELP = r"use letters, digits, Greek, `_`, `^`, brackets, accents such as \hat and fonts such as \mathcal"


def chosen_names(declared: Collection[str], looks: Iterable[Look]) -> Names:
    given = [look for look in looks if look.aspect == "latex"]
    names = Names(declared, {look.subject: (_chosen(look, False), _chosen(look, True)) for look in given})
    for look, other in product(given, declared):
        if other != look.subject and any(names(other, bold) == names(look.subject, bold) for bold in (False, True)):
            raise look.error(f"`{look.subject}` would look like `{other}`", help="give one of them other LaTeX")
    return names


def _chosen(look: Look, bold: bool) -> Box:
    """With `bold`, letters on the line that have no font of their own are bold."""
    if len(look.text) > LONGEST:
        raise look.error(f"the LaTeX for `{look.subject}` has more than {LONGEST} characters", help="shorten it")
    return _grouped(_Reader(look).row("", "bold" if bold else ""))


def _grouped(box: Box) -> Box:
    """The scripts of `\\Delta W_1` are the whole symbol's, so that an entry or a member knows that they are there."""
    if isinstance(box, Row) and isinstance(last := box.items[-1], (Sub, Sup)):
        return replace(last, base=_grouped(Row((*box.items[:-1], last.base))))
    return box


class _Reader:
    def __init__(self, look: Look) -> None:
        self.look, self.rest = look, ["", *reversed(_TOKEN.findall(look.text.strip("$")))]

    def row(self, closing: str, font: str) -> Box:
        items = [self._scripted(font)]
        while self.rest[-1] != closing:
            items.append(self._scripted(font))
        self.rest.pop()
        if len(items) > 1 and all(isinstance(item, Glyph) for item in items):
            return _run([item for item in items if isinstance(item, Glyph)])
        return items[0] if len(items) == 1 else Row(tuple(map(_apart, items)))

    def _scripted(self, font: str) -> Box:
        box = self._atom(font)
        while (mark := self.rest[-1]) in ("_", "^", "'"):
            kind = Sub if self.rest.pop() == "_" else Sup
            if boxes.scripted(box, kind):
                raise self.look.error(f"the LaTeX for `{self.look.subject}` has a double script", help="join the two")
            box = kind(box, _MARKS[r"\prime"] if mark == "'" else self._atom("" if font == "bold" else font))
        return box

    def _atom(self, font: str) -> Box:
        token = self.rest.pop()
        if token in ("{", "(", "["):
            closing = "})]"["{([".index(token)]
            inner = self.row(closing, font)
            return inner if token == "{" else Fence(inner, token + closing)
        if token in _FONTS:
            return self._atom(_FONTS[token])
        if token in _ACCENTS and isinstance(base := self._atom(font), Glyph):
            return accented(base, _ACCENTS[token])
        if token in _MARKS:
            return _MARKS[token]
        if glyph := _character(_GREEK.get(token, token), font):
            return glyph
        cause = f"cannot hold `{token}` there" if token else "ends too early"
        raise self.look.error(f"the LaTeX for `{self.look.subject}` {cause}", help=_HELP)


def _character(character: str, font: str) -> Glyph | None:
    if character in LETTERS:
        return letter(character, "bold" in font or font == r"\mathbf")
    if not re.fullmatch("[A-Za-z0-9]", character):
        return None
    if font in (r"\mathcal", r"\mathbb") and not character.isupper():
        return None  # these fonts have capitals only
    if font in ("", "bold"):
        return boxes.digits(character) if character.isdigit() else letter(character, bool(font))
    return replace(letter(character, True), latex=f"{font}{{{character}}}")


def _apart(box: Box) -> Box:
    """A command must not run into the letter after it."""
    return replace(box, latex=box.latex + " ") if isinstance(box, Glyph) else box


def _run(glyphs: list[Glyph]) -> Glyph:
    """Letters side by side are one symbol, and those of one font are one word."""
    latex = "".join(glyph.latex + " " * (not glyph.latex.endswith("}") and "\\" in glyph.latex) for glyph in glyphs)
    while (shorter := re.sub(r"(\\math\w+\{)(\w+)\}\1", r"\1\2", latex)) != latex:
        latex = shorter
    return Glyph(latex, "".join(glyph.text for glyph in glyphs), sum(glyph.width for glyph in glyphs))
