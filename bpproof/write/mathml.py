"""From bpproof's own LaTeX to MathML, which browsers set without any script."""

from __future__ import annotations

from math_core import LatexToMathML

_CONVERTER = LatexToMathML(fancy_error=False)


def mathml(latex: str, display: bool = False) -> str:
    """The element stands in a line of text either way; `display` gives fractions and sums their full size."""
    return _CONVERTER.convert_with_local_state(r"\displaystyle " * display + latex, displaystyle=False)
