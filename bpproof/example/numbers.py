"""The numbers of the classic 2-2-2 example, computed by the lambdified functions of its `.bp` file."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.resources import files

from bpproof.model.model import Model
from bpproof.model.statements import Definition
from bpproof.model.text import text
from bpproof.numeric.lambdify import Outputs, lambdify
from bpproof.read.bp import loads
from bpproof.report import Result
from bpproof.verdicts import verify

STEPS = 10_000
WEIGHTS = tuple(f"w{number}" for number in range(1, 9))
MISPRINTED_W8 = 0.88

FACTORS = {
    "w5": ("d(E, o1)", "d(o1, net_o1)", "d(net_o1, w5)"),
    "w1": ("d(E, h1)", "d(h1, net_h1)", "d(net_h1, w1)"),
}
HASTY_BP2 = {
    "h1": "(new_w5 * delta_o1 + new_w7 * delta_o2) * h1 * (1 - h1)",
    "h2": "(new_w6 * delta_o1 + new_w8 * delta_o2) * h2 * (1 - h2)",
}
"""The hidden layer's deltas, if w5..w8 have been updated first."""
_HASTY_STEP = (
    f"w1 - eta * {HASTY_BP2['h1']} * i1", f"w2 - eta * {HASTY_BP2['h1']} * i2",
    f"w3 - eta * {HASTY_BP2['h2']} * i1", f"w4 - eta * {HASTY_BP2['h2']} * i2",
    "new_w5", "new_w6", "new_w7", "new_w8",
)  # fmt: skip


@dataclass(frozen=True)
class Training:
    """E, o1 and o2, after one step and after `STEPS`."""

    first: dict[str, float]
    last: dict[str, float]


@dataclass(frozen=True)
class Figures:
    values: dict[str, float]
    """Every name in the file, each of `FACTORS`, and `d(E, w)` for each weight, all at the start."""
    formulas: dict[str, str]
    """The file's definitions."""
    true: Training
    hasty: Training
    """With `HASTY_BP2`."""
    misprinted_o2: float
    """With `MISPRINTED_W8`."""
    verdict: Result
    """On the claim that `HASTY_BP2` gives `delta_h1`."""


def figures() -> Figures:
    source = files("bpproof.derivations").joinpath("worked_example.bp").read_text(encoding="utf-8")
    model = loads(f"{source}claim hasty_BP2: delta_h1 = {HASTY_BP2['h1']}\n", "worked_example.bp")
    names = [*model.network.clauses, *FACTORS["w5"], *FACTORS["w1"], *(f"d(E, {w})" for w in WEIGHTS)]
    forward = lambdify(model, outputs=["E", "o1", "o2"])
    others = [statement for statement in model.statements if statement not in model.claims[:-1]]
    return Figures(
        values=dict(zip(names, map(float, lambdify(model, outputs=names)()), strict=True)),
        formulas={s.name: text(s.body) for s in model.statements if isinstance(s, Definition)},
        true=_trained(lambdify(model, outputs=[f"new_{w}" for w in WEIGHTS]), forward),
        hasty=_trained(lambdify(model, outputs=_HASTY_STEP), forward),
        misprinted_o2=float(forward(w8=MISPRINTED_W8)[2]),
        verdict=verify(Model(statements=others, file=model.file))["hasty_BP2"],
    )


def _trained(step: Outputs, forward: Outputs) -> Training:
    weights: dict[str, float] = {}  # the file's own
    seen = []
    for count in range(1, STEPS + 1):
        weights = dict(zip(WEIGHTS, step(**weights), strict=True))
        if count in (1, STEPS):
            seen.append(dict(zip(("E", "o1", "o2"), map(float, forward(**weights)), strict=True)))
    return Training(*seen)
