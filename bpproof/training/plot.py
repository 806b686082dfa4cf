"""The loss against the epoch, as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

WIDTH, HEIGHT = 640, 400
LEFT, RIGHT, TOP, BOTTOM = 72, 616, 36, 352
STROKES = ('stroke="#0072b2"', 'stroke="#d55e00" stroke-dasharray="6 3"')
MOST_POINTS = 1000


def _ticks(low: float, high: float, least_step: float = 0) -> Any:
    """Round numbers from one at or below `low` to one at or above `high`."""
    span = max(high - low, abs(high) * 1e-4) or 1.0
    unit = 10 ** math.floor(math.log10(span / 6))
    step = max(least_step, next(unit * k for k in (1, 2, 5, 10) if unit * k * 6 >= span))
    first = math.floor(low / step)
    return numpy.arange(first, max(math.ceil(high / step), first + 1) + 1) * step


def _thinned(values: Any) -> Any:
    starts = numpy.arange(0, len(values), math.ceil(len(values) / MOST_POINTS))
    return numpy.add.reduceat(values, starts) / numpy.diff([*starts, len(values)])


def _text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def plot(curves: Mapping[str, tuple[Any, Any]]) -> str:
    """Each curve is its epochs and its losses. Losses that span more than a factor of 30 get a logarithmic axis."""
    return "\n".join(_elements(curves)) + "\n"


def _elements(curves: Mapping[str, tuple[Any, Any]]) -> Iterator[str]:
    kept = {
        name: [_thinned(v[numpy.isfinite(y)]) for v in (x, y)]
        for name, (x, y) in curves.items()
        if numpy.isfinite(y).any()
    }
    losses = numpy.concatenate([y for _, y in kept.values()])
    is_log = 0 < 30 * losses.min() < losses.max()
    height = numpy.log10 if is_log else numpy.asarray
    across = _ticks(0, max(x.max() for x, _ in kept.values()), 1)
    up = _ticks(height(losses).min(), height(losses).max(), int(is_log))

    def place(x: Any, y: Any) -> tuple[Any, Any]:
        return numpy.interp(x, across[[0, -1]], (LEFT, RIGHT)), numpy.interp(y, up[[0, -1]], (BOTTOM, TOP))

    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" '
    yield 'role="img" font-family="sans-serif" font-size="13"><title>The loss in training</title>'
    yield f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
    for tick, x in zip(across, place(across, up)[0], strict=True):
        yield f'<path d="M{x:.1f} {TOP}V{BOTTOM}" stroke="#ddd"/>' + _text(x, BOTTOM + 18, "middle", f"{tick:,.0f}")
    for tick, y in zip(up, place(across, up)[1], strict=True):
        label = f"{10.0**tick if is_log else tick:g}"
        yield f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#ddd"/>' + _text(LEFT - 8, y + 4, "end", label)
    yield _text((LEFT + RIGHT) / 2, HEIGHT - 10, "middle", "epoch") + _text(LEFT - 8, TOP - 16, "end", "loss")
    for number, (name, (x, y)) in enumerate(kept.items()):
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(*place(x, height(y)), strict=True))
        key, style = RIGHT - 110 * (len(kept) - number), f'fill="none" stroke-width="2" {STROKES[number]}'
        yield f'<polyline points="{points}" {style}/>'
        yield f'<path d="M{key} {TOP - 20}h24" {style}/>' + _text(key + 30, TOP - 16, "start", name)
    yield "</svg>"
