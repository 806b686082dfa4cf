"""A certified point, spelled as in a `.bp` file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from flint import arb, ctx, fmpq

from bpproof.evaluate.numbers import ZERO, Scalar, decimal
from bpproof.evaluate.point import Entry, Integers, Point, index_names, spelled
from bpproof.evaluate.sides import Sides
from bpproof.evaluate.smooth import CENTRE, CURVE_DEGREE, HEIGHT
from bpproof.evaluate.symmetry import VARIED, clipped
from bpproof.model.network import Network
from bpproof.refute.goal import Goal
from bpproof.refute.lines import tensors_in
from bpproof.report import Counterexample

LARGEST_WHOLE_TENSOR = 64
DIGITS = 6
Coefficients = Mapping[tuple[Any, ...], Scalar]


def counterexample_from(goal: Goal, sides: Sides) -> Counterexample:
    network, integers = goal.network, sides.of_sides.integers
    inputs, read = goal.read_at(sides)
    values: dict[str, str] = {}
    functions = {}
    for tensor in sorted(tensors_in(inputs), key=lambda t: _place(network, next(iter(t)))):
        name, member, _ = next(iter(tensor))
        if name in network.functions:
            head, body = _instance(name, member, {entry[2]: x for entry, x in tensor.items()}, sides.point)
            functions[head] = body
        else:
            texts = {e[2]: f"{decimal(x, 12)}..." if e in sides.point.roots else exactly(x) for e, x in tensor.items()}
            values |= _tensor(name, member, sides.of_sides.clause(next(iter(tensor)))[1], texts, "0", sides.point)
    left, right = _apart(sides)
    indices = index_names(goal.identity.ranges, sides.indices)
    return Counterexample(
        sizes_from(network, read), indices, values | labels_from(integers, read), functions, left, right
    )


def _place(network: Network, entry: Entry) -> tuple[int, int]:
    return [*network.clauses, *network.functions].index(entry[0]), entry[1] if isinstance(entry[1], int) else 0


def sizes_from(network: Network, read: Mapping[Entry, int]) -> dict[str, int]:
    sizes = [entry for name in network.sizes for entry in sorted(e for e in read if e[0] == name)]
    return {spelled(*entry): read[entry] for entry in sizes}


def labels_from(integers: Integers, read: Mapping[Entry, int]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, label in integers.network.labels.items():
        if texts := {entry[2]: str(n) for entry, n in read.items() if entry[0] == name}:
            values |= _tensor(
                name, None, [integers(n, {}) for n in label.shape], texts, str(integers(label.low, {})), integers.point
            )
    return values


def exactly(x: Scalar) -> str:
    """A whole number, a short decimal or a fraction."""
    for places in range(41):
        if (scaled := x * fmpq(10) ** places).q == 1:
            digits = str(abs(scaled.p)).rjust(places + 1, "0")
            return "-" * (x < 0) + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
    return str(x)


def _apart(sides: Sides) -> tuple[str, str]:
    """Both sides exactly if that is short, else to enough digits that they differ."""
    pair, digits = (sides.left, sides.right), DIGITS
    short = [
        exactly(x) if type(x) is fmpq and x.height_bits() < (50 if x.q == 1 else 24) and x.q < 1000 else None
        for x in pair
    ]
    with ctx.workprec(sides.of_sides.bits):
        ratio = max(arb(x).abs_upper() for x in pair) / arb(sides.gap).abs_lower()
        digits = min(max(DIGITS, int(float(ratio.log() / arb(10).log())) + 3), 5000)
    with ctx.workprec(max(sides.of_sides.bits, 4 * digits + 32)):
        return short[0] or decimal(sides.left, digits), short[1] or decimal(sides.right, digits)


def _tensor(
    name: str, member: int | None, shape: Sequence[int], texts: Mapping[tuple[int, ...], str], unread: str, point: Point
) -> dict[str, str]:
    """A small tensor whole, and a large one by its exceptions."""
    head = spelled(name, member)
    if prod(shape) <= LARGEST_WHOLE_TENSOR:
        return {head: _nested(shape, lambda at: texts.get(clipped(at) if point.symmetry else at, unread), ())}

    ((usual, times),) = Counter(texts.values()).most_common(1)
    listed = {
        _entries(head, at, shape, point): text for at, text in sorted(texts.items()) if text != usual or times == 1
    }
    return listed if times == 1 else {**listed, f"{head} {'elsewhere' if listed else 'everywhere'}": usual}


def _entries(head: str, at: tuple[int, ...], shape: Sequence[int], point: Point) -> str:
    """One entry, or all that it stands for."""
    runs = (f"{i}..{n}" if point.symmetry and VARIED < i < n else str(i) for i, n in zip(at, shape, strict=True))
    return f"{head}[{', '.join(runs)}]" if at else head


def _nested(shape: Sequence[int], text: Callable[[tuple[int, ...]], str], at: tuple[int, ...]) -> str:
    if len(at) == len(shape):
        return text(at)
    return f"[{', '.join(_nested(shape, text, (*at, k + 1)) for k in range(shape[len(at)]))}]"


def _instance(name: str, member: object, c: Coefficients, point: Point) -> tuple[str, str]:
    """The head and the body of an instance, as `curve` and `surface` compute it."""
    if not isinstance(member, tuple):
        return f"{spelled(name, member if isinstance(member, int) else None)}(t)", _sum(_curve(c, "t"))
    which, shapes = member
    letters = ["uvw"[k] if len(shapes) <= 3 else f"u{k + 1}" for k in range(len(shapes))]
    places = sorted(key[1] for key in c if key[0] == 0 and len(key) == 2)

    def power(row: int, exponent: str) -> list[tuple[Scalar, str]]:
        weights = [c[row, place] for place in places]
        if len(places) > 4 and len(set(weights)) == 1:
            return [(weights[0], f"sum({letter}{exponent})") for letter in letters]
        xs = [_entries(letters[number], at, shapes[number], point) + exponent for number, at in places]
        return [(weight, f"sum({x})" if ".." in x else x) for weight, x in zip(weights, xs, strict=True)]

    arguments = [spelled(letter, None, shape) for letter, shape in zip(letters, shapes, strict=True)]
    body = _sum([*power(1, ""), *power(2, "^2"), *_curve(c, f"({_sum(power(0, ''))})")])
    return f"{spelled(name, which)}({', '.join(arguments)})", body


def _curve(c: Coefficients, t: str) -> list[tuple[Scalar, str]]:
    powers = [(c[(k,)], "" if k == 0 else t if k == 1 else f"{t}^{k}") for k in range(CURVE_DEGREE + 1)]
    centre = c.get((CENTRE,), ZERO)
    shifted = f"({_sum([(fmpq(1), t), (-centre, '')])})" if centre else t
    return [*powers, (c[(HEIGHT,)], f"/ (1 + {shifted}^2)")]


def _sum(terms: Sequence[tuple[Scalar, str]]) -> str:
    text = ""
    for coefficient, factor in terms:
        if coefficient:
            number = exactly(abs(coefficient))
            times = " " if factor.startswith("/") else " * " if factor else ""
            text += " - " if coefficient < 0 else " + "
            text += factor if number == "1" and times == " * " else number + times + factor
    return ("-" + text[3:] if text.startswith(" - ") else text[3:]) or "0"
