"""`A ~ 0.7514`: whether a quantity is less than one unit of the last printed digit from a number."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from flint import ctx

from bpproof.evaluate.evaluation import Evaluation
from bpproof.evaluate.hypotheses import Unmet, holds, instances, meeting
from bpproof.evaluate.numbers import NoValue, Undecided, decimal, rational, sign
from bpproof.evaluate.point import Budget, Point, index_names
from bpproof.evaluate.values import precisions
from bpproof.model import nodes
from bpproof.model.network import Identity, Network

STEPS = 3_000_000
EXTRA_DIGITS = 3


@dataclass(frozen=True)
class Rounding:
    verdict: Literal["proved", "refuted", "unknown"]
    value: str = ""
    """To a few more digits than were printed. Of many entries: the first that is off, else the first."""
    reason: str = ""
    """Why it is unknown."""
    indices: dict[str, int] = field(default_factory=dict)
    """The entry that `value` belongs to."""


def compare(network: Network, identity: Identity, decimal: nodes.Decimal, assumed: Point | None = None) -> Rounding:
    """Decide `identity.left ~ decimal` from the values that the model gives.

    The model's assumptions must hold there too. `assumed` may fill in what they need and the claim does not.
    """
    if identity.doubts:
        return Rounding("unknown", reason=f"it may not fit: {identity.doubts[0].cause}")
    budget, reason = Budget(STEPS), ""
    for bits in precisions(128 + 4 * len(decimal.digits)):
        try:
            with ctx.workprec(bits):
                meeting(network, network.hypotheses, assumed or Point(), {}, bits, budget)
                return _compare(Evaluation(network, Point(), bits, budget), identity, decimal)
        except Undecided as error:
            reason = str(error)
        except Unmet as error:
            return Rounding("unknown", reason=f"the given values do not meet the assumptions: {error}")
        except NoValue as error:
            return Rounding("unknown", reason=str(error))
    return Rounding("unknown", reason=reason)


def _compare(at: Evaluation, identity: Identity, printed: nodes.Decimal) -> Rounding:
    digits = len(str(abs(int(printed.value / printed.unit)))) + EXTRA_DIGITS
    first = None
    for indices in at.integers.every(identity.ranges, {}):
        if not all(holds(at, each) for each in instances(at.integers, identity.hypotheses, indices)):
            continue
        value = at(identity.left, indices)
        near = sign(abs(value - rational(printed.value)) - rational(printed.unit)) < 0
        shown = index_names(identity.ranges, indices)
        if not near:
            return Rounding("refuted", decimal(value, digits), indices=shown)
        first = first or Rounding("proved", decimal(value, digits), indices=shown)
    return first or Rounding("unknown", reason="no index is in the claim's range and meets its conditions")
