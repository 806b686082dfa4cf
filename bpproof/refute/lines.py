"""Moving a point along a line, to where some gap is zero or has changed its sign."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from random import Random

from flint import arb, ctx, fmpq, fmpq_poly

from bpproof.evaluate.numbers import ONE, ZERO, Scalar, Undecided, Undefined, midpoint, rational
from bpproof.evaluate.point import Entry

Changes = dict[Entry, Scalar]
Gap = Callable[[Changes], Scalar]
"""A number that depends on the point, after these changes to it. It may raise `NoValue`."""

SECANT_STEPS = 60
MOST_LINES = 6


@dataclass(frozen=True)
class Line:
    """The entries at `start + t * direction`."""

    start: Changes
    direction: Changes

    def at(self, t: Scalar) -> Changes:
        return {entry: x + t * self.direction[entry] for entry, x in self.start.items()}


def tensors_in(values: Mapping[Entry, Scalar]) -> list[Changes]:
    """The entries, grouped by name and member."""
    groups: dict[tuple[str, object], Changes] = {}
    for entry, x in values.items():
        groups.setdefault(entry[:2], {})[entry] = x
    return list(groups.values())


def lines_through(values: Changes, preferred: Sequence[Entry]) -> Iterator[Line]:
    """Lines along which a single entry moves, then those that scale a tensor."""
    for entry in preferred[:MOST_LINES]:
        yield Line({entry: values[entry]}, {entry: ONE})
    for tensor in tensors_in(values)[:MOST_LINES]:
        if len(tensor) > 1:
            yield Line(tensor, tensor)


def rounded(x: Scalar, bits: int) -> Scalar:
    if type(x) is fmpq and x.height_bits() <= bits:
        return x
    with ctx.workprec(bits):
        return midpoint(+arb(x))


def simplest_near(x: Scalar, largest_denominator: int) -> Scalar:
    return rational(Fraction(int(x.p), int(x.q)).limit_denominator(largest_denominator))


def exact_roots(gap: Gap, line: Line) -> list[Scalar]:
    """Where the gap is 0, nearest first, if along the line it is a polynomial of degree 1 or 2 with rational roots."""
    h = fmpq(1, 1024)
    try:
        g0, g1, g2 = gaps = [gap(line.at(k * h)) for k in range(3)]
    except (Undefined, Undecided):
        return []
    if any(type(g) is not fmpq for g in gaps):
        return []
    parabola = fmpq_poly([g0, (4 * g1 - 3 * g0 - g2) / (2 * h), (g2 - 2 * g1 + g0) / (2 * h * h)])
    return sorted((root for root, _ in parabola.roots()), key=abs) if parabola.degree() > 0 else []


def near_root(gap: Gap, line: Line) -> Scalar | None:
    """Close to where the gap is 0, by the secant method."""
    t, g, step = ZERO, None, ZERO
    for _ in range(SECANT_STEPS):
        try:
            new = rounded(gap(line.at(t + step)), 200)
        except (Undefined, Undecided):
            if g is None:
                return None
            step /= 4
            continue
        t += step
        if new == 0 or (g is not None and abs(step) * 2**110 < abs(t)):
            return t
        if new == g or abs(t) > 2**400:
            return None
        g, step = new, fmpq(1, 64) if g is None else rounded(-new * step / (new - g), 200)
    return t


def crossings(gap: Gap, line: Line, random: Random) -> Iterator[Changes]:
    """Points that are likely to be past a change of sign: well past it, then ever closer, then some wild guesses."""
    root = near_root(gap, line)
    size = max(map(abs, line.direction.values())) or ONE
    if root is not None:
        onwards = 1 if root > 0 or (root == 0 and random.random() < 0.5) else -1
        reach = max(map(abs, line.at(root).values())) / size or ONE
        for scale in (ONE, reach, reach / 100, reach / 10**6, reach / 10**14, reach / 10**28):
            yield line.at(root + onwards * scale * fmpq(random.randint(10, 95), 100))
        yield line.at(root)
    for scale in (3, -3, 40, -40, 10**4, -(10**4)):
        yield line.at(scale * fmpq(random.randint(50, 99), 100))
