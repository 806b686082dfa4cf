"""Names as an author would set them: `xhat` with a hat, `W1` with a subscript, `dgamma` as dγ."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from unicodedata import normalize

from bpproof.write.boxes import Box, Glyph, Sub, joined, upright_width
from bpproof.write.characters import LETTERS, escaped

_SPELLED = {command: letter for letter, command in LETTERS.items()} | {"eps": "ε", "lam": "λ", "lamda": "λ"}
_ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303", "dot": "\u0307"}
ACCENTS = _ACCENTS | {"vec": "\u20d7", "ddot": "\u0308", "check": "\u030c"}
_LETTER = "|".join([*sorted(_SPELLED, key=len, reverse=True), f"[A-Za-z{''.join(LETTERS)}]"])
_SYMBOL = re.compile(
    f"(?P<prefix>d|Delta|Δ)??(?P<letter>{_LETTER})(?:_?(?P<accent>{'|'.join([*_ACCENTS, *_ACCENTS.values()])}))?"
    r"(?P<script>[0-9]+|(?<=[A-Z])[a-z]|(?<=^b)[a-z]|(?<=[UW])[a-z]{2})?(?:_(?P<more>[^\W_]+(?:_[^\W_]+)*))?"
)
_WORD_AND_SCRIPT = re.compile(r"([A-Za-z]+)(?:_|(?=[0-9]))([0-9]+|[A-Za-z][0-9]*)")
_LOW_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")


class Names:
    """Two names never look alike: `W1` and `W_1` in one model are both set letter for letter."""

    def __init__(self, names: Iterable[str], chosen: Mapping[str, tuple[Box, Box]] | None = None) -> None:
        """`chosen` gives some names their own form, plain and bold."""
        self._chosen = chosen or {}
        self._uses = Counter(
            self._chosen[name][0] if name in self._chosen else _parsed(name, False) for name in set(names)
        )

    def is_free(self, index: str) -> bool:
        """Whether an index of this name would look like no chosen form."""
        return all(plain != _parsed(index, False) for plain, _ in self._chosen.values())

    def __call__(self, name: str, bold: bool = False) -> Box:
        if name in self._chosen:
            return self._chosen[name][bold]
        return _word(name, bold) if self._uses[_parsed(name, False)] > 1 and len(name) > 1 else _parsed(name, bold)

    def shows(self, name: str) -> bool:
        """Whether some name is set with the same main letter as this one."""
        wanted = _parsed(name, False)
        return any((box.base if isinstance(box, Sub) else box) == wanted for box in self._uses)


@lru_cache(maxsize=4096)
def _parsed(name: str, bold: bool) -> Box:
    match = _SYMBOL.fullmatch(normalize("NFD", name).translate(_LOW_DIGITS))
    if match is None:
        split = _WORD_AND_SCRIPT.fullmatch(name)
        return Sub(_word(split[1], bold), _part(split[2])) if split else _word(name, bold)
    head = letter(match["letter"], bold)
    for command, mark in _ACCENTS.items():
        if match["accent"] in (command, mark):
            head = accented(head, command)
    if match["prefix"]:
        latex, text = (r"\mathrm{d}", "d") if match["prefix"] == "d" else (r"\Delta ", "Δ")
        head = Glyph(latex + head.latex, text + head.text, head.width + 0.85)
    scripts = [_part(part) for part in (match["script"], *(match["more"] or "").split("_")) if part]
    return Sub(head, joined(Glyph(",", "_", 0.3), scripts)) if scripts else head


def accented(base: Glyph, accent: str) -> Glyph:
    return replace(base, latex=rf"\{accent}{{{base.latex}}}", text=normalize("NFC", base.text + ACCENTS[accent]))


def _part(part: str) -> Glyph:
    if re.fullmatch(_LETTER, part):
        return letter(part, False)
    return Glyph(part, part, 0.5 * len(part)) if re.fullmatch("[0-9]+", part) else _word(part, False)


def letter(spelled: str, bold: bool) -> Glyph:
    one = _SPELLED.get(spelled, spelled)
    latex = f"\\{LETTERS[one]}" if one in LETTERS else one
    if bold:
        latex = rf"\boldsymbol{{{latex}}}" if one in LETTERS else rf"\mathbf{{{latex}}}"
    return Glyph(latex, one, _width(one, bold))


def _word(name: str, bold: bool) -> Glyph:
    plain = re.fullmatch(r"[A-Za-z0-9_]+", name)
    command = ("mathbf" if bold else "mathrm") if plain else ("textbf" if bold else "text")
    # Only TeX itself takes mathematics inside text, so a Greek letter stands between two runs of it.
    runs = enumerate(re.split(r"(?<!\\)\$", escaped(name)))
    parts = [f"{{{run}}}" if number % 2 else rf"\{command}{{{run}}}" for number, run in runs if run]
    return Glyph(
        parts[0] if len(parts) == 1 else f"{{{''.join(parts)}}}", name, upright_width(name) * (1.17 if bold else 1)
    )


def _width(letter: str, bold: bool) -> float:
    width = (
        1.1 if letter in "MW" else 0.92 if letter in "mw" or letter.isupper() else 0.47 if letter in "ijlt" else 0.62
    )
    return width * (1.1 if bold else 1)
