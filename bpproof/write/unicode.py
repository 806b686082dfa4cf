"""Mathematics on one line of a terminal: δˡ[j] = σ′(zˡ[j]) Σₖ Wˡ⁺¹[k,j] δˡ⁺¹[k]."""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from bpproof.model.model import Model
from bpproof.write import boxes
from bpproof.write.boxes import Big, Box, Either, Fence, Foreign, Glyph, Root, Row, Sub, Sup, Token
from bpproof.write.excerpt import width
from bpproof.write.layout import Notation

INDENT = 4
_HIGH = dict(zip("0123456789+−()⊤ijklmnprstLMNKT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵀⁱʲᵏˡᵐⁿᵖʳˢᵗᴸᴹᴺᴷᵀ", strict=True))
_LOW = dict(zip("0123456789+−aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))


def unicode(expression: sp.Basic, model: Model | None = None) -> str:
    return spelled(Notation(model)(expression))


def spelled(box: Box) -> str:
    return "".join(token.text for token in _tokens(box))


def lines(box: Box, room: int) -> list[str]:
    return [line.text for line in boxes.broken(list(_tokens(box)), room, INDENT, _token("· "))]


def _token(text: str, reluctance: int | None = None) -> Token:
    return Token(text, width(text), reluctance)


def _tokens(box: Box) -> Iterator[Token]:
    match box:
        case Glyph(_, text, _, reluctance):
            yield _token(text, reluctance)
        case Row(items):
            for item in items:
                yield from _tokens(item)
        case Either(_, flat):
            yield from _tokens(flat)
        case Fence(inner, marks):
            yield from [_token(marks[0]), *boxes.bracketed(_tokens(inner)), _token(marks[1])]
        case Root(inner):
            yield from [_token("√"), *_tokens(inner if isinstance(inner, Glyph) else Fence(inner))]
        case Sup(base, script):
            text = _tight(script)
            # Member T of a family is not a transpose.
            yield from [*_tokens(base), _token(_script(f"({text})" if text == "T" else text, _HIGH, "^"))]
        case Sub(base, script, entry):
            text = _tight(script)
            word = len(text) > 1 and text.isalpha()
            yield from [*_tokens(base), _token(f"[{text}]" if entry else _script(text, {} if word else _LOW, "_"))]
        case Big(symbol, index, ()):
            yield _token(symbol.text + _script(_tight(index), _LOW, "_"))
        case Big(symbol, index, (low, high)):
            yield _token(f"{symbol.text}[{_tight(index)}={_tight(low)}…{_tight(high)}]")
        case Foreign(expression):
            yield _token(str(expression))


def _tight(box: Box) -> str:
    return spelled(box).replace(" + ", "+").replace(" − ", "−")


def _script(text: str, small: dict[str, str], mark: str) -> str:
    if all(c in small for c in text):
        return "".join(small[c] for c in text)
    return f"{mark}({text})" if any(c in text for c in " +−/·,") else mark + text
