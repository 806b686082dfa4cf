"""The pictures by name."""

from __future__ import annotations

from bpproof.evaluate.numbers import NoValue
from bpproof.model.source import InputError
from bpproof.steps.derivation import Derivation
from bpproof.write.outline import Figure
from bpproof.write.pictures.graph import graph
from bpproof.write.pictures.neurons import Neurons
from bpproof.write.reading import name_and_member

PICTURES = ("network", "paths", "graph")
PAGE = (85.0, 95.0)
"""In ems: the largest drawing that is legible once it is scaled down to a page."""


def for_a_page(drawn: Figure) -> Figure:
    if any(side > most for side, most in zip(drawn.drawing.size, PAGE, strict=True)):
        raise InputError("it is too large to read on a page", help="`bpproof draw` writes it as .svg, at any size")
    return drawn


def figure(derivation: Derivation, picture: str, weight: str | None = None) -> Figure:
    """`weight` is the entry that `paths` follows, such as `W{1}[2,1]`. Raises InputError if it is too large to draw."""
    model, of = derivation.model, derivation.of.name
    if picture not in PICTURES:
        raise InputError(f"unknown picture {picture!r}", help=f"choose from {', '.join(PICTURES)}")
    try:
        if picture == "graph":
            names = {name_and_member(gradient.variable)[0] for gradient in derivation.gradients}
            return graph(
                model, of, {name for name in names if names.isdisjoint(model.network.order.sources(name))} or names
            )
        return Neurons(model, of).network() if picture == "network" else Neurons(model, of).paths(weight)
    except NoValue as error:
        help = "give its sizes names, or fix small ones, as in `size n = 2`"
        raise InputError(f"the model cannot be drawn at small sizes: {error}", help=help) from None
