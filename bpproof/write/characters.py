"""Users' characters in LaTeX. Whatever they are, they stay text."""

from __future__ import annotations

from unicodedata import normalize

_SMALL = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma tau upsilon"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
LETTERS = dict(
    zip(
        "αβγδεζηθικλμνξπρςστυφχψωϵϕϑℓΓΔΘΛΞΠΣΥΦΨΩ",
        f"{_SMALL} varphi chi psi omega epsilon phi vartheta ell {_CAPITAL}".split(),
        strict=True,
    )
)
"""Letters that mathematics has a command for."""

_MATHEMATICS = {
    **{letter: f"\\{command}" for letter, command in LETTERS.items()},
    **{greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)},
    **{low: f"{{}}_{digit}" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{high: f"{{}}^{digit}" for digit, high in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "∂": r"\partial", "∇": r"\nabla", "⊙": r"\odot", "⊗": r"\otimes", "∑": r"\sum", "∏": r"\prod", "√": r"\surd",
    "∞": r"\infty", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "≈": r"\approx", "∈": r"\in", "→": r"\to", "←": r"\gets",
    "−": "-", "⋅": r"\cdot", "′": "{}'", "ᵀ": r"{}^\top", "ℝ": r"\mathbb{R}", "‖": r"\Vert",
}  # fmt: skip
_ESCAPES = {
    **{special: "\\" + special for special in "#$%&_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\textquotedbl{}", "[": "{[}", "]": "{]}",
    **{character: f"${command}$" for character, command in _MATHEMATICS.items()},
}  # fmt: skip
_IN_THE_FONTS = set(map(chr, [*range(0x20, 0x7F), *range(0xA0, 0x17F)])) - set("ĦħĸĿŀŉŦŧ") | set("ȘșȚț–—‘’‚“”„†‡•…€™")


def escaped(text: str) -> str:
    spelled = "".join(" " if c.isspace() else _ESCAPES.get(c, c) for c in normalize("NFC", text))
    return spelled.replace("--", "-{}-").replace("--", "-{}-")  # twice, as matches do not overlap


def unsettable(latex: str) -> str:
    """The characters for which pdflatex has no font."""
    return "".join(dict.fromkeys(c for c in latex if c not in _IN_THE_FONTS and c != "\n"))
