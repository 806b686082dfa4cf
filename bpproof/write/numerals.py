"""Values as a page shows them, rounded from ones that ball arithmetic has certified to far more places."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction

import sympy as sp
from flint import fmpq

from bpproof.evaluate.numbers import NoValue, midpoint
from bpproof.evaluate.point import Point
from bpproof.evaluate.values import Values
from bpproof.model import nodes
from bpproof.model.network import Network
from bpproof.model.source import InputError
from bpproof.model.terms import Term
from bpproof.model.text import text
from bpproof.write import boxes

FEWEST_FIGURES, MOST_WHOLE_DIGITS = 3, 9


@dataclass(frozen=True)
class Numeral:
    digits: nodes.Decimal
    exact: bool

    @property
    def sign(self) -> boxes.Glyph:
        return boxes.EQUALS if self.exact else boxes.ABOUT


class Numerals:
    def __init__(self, network: Network, places: int, point: Point | None = None) -> None:
        self.places, self.values = places, Values(network, point or Point(), bits=96 + 4 * places)

    def __call__(self, term: Term, what: sp.Expr) -> Numeral:
        """`what` names the term in a message."""
        try:
            found = self.values(term)
            middle = fmpq(0) if type(found) is not fmpq and found.contains(0) else midpoint(found)
        except NoValue as error:
            help = "give each input and param a value, as in `param w = 0.5`, away from kinks"
            raise InputError(f"`{text(what)}` cannot be computed: {error}", help=help) from None
        with localcontext(prec=self.places + 40):
            digits = _rounded(Decimal(int(middle.p)) / int(middle.q), self.places)
            exact = type(found) is fmpq and Fraction(digits) == Fraction(int(found.p), int(found.q))
            short = exact and "e" not in digits
            return Numeral(nodes.Decimal(f"{Decimal(digits).normalize():f}" if short else digits), exact)


def _rounded(value: Decimal, places: int) -> str:
    """A small value gets more places, and an extreme one a power of ten."""
    if not value:
        return "0"
    if -places - FEWEST_FIGURES <= value.adjusted() < MOST_WHOLE_DIGITS:
        return f"{value:.{max(places, FEWEST_FIGURES - 1 - value.adjusted())}f}"
    return f"{value:.{max(places, FEWEST_FIGURES) - 1}e}"
