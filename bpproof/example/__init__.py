"""The classic 2-2-2 example, as text for the terminal. `figures()` gives its numbers as data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from bpproof.example.numbers import FACTORS, HASTY_BP2, MISPRINTED_W8, STEPS, WEIGHTS, Figures, figures

__all__ = ["Figures", "figures", "walkthrough"]

MISPRINTED_O1 = "0.75136079"


def walkthrough() -> str:
    found = figures()
    sections = [_network(found), _forward(found), _backward(found), _update(found), _published(found), _slip(found)]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"


def _table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _lines(found: Figures, names: Iterable[str]) -> Iterator[str]:
    return _table((name, f"= {found.formulas[name]}", f"= {found.values[name]: .9f}") for name in names)


def _network(found: Figures) -> Iterator[str]:
    yield "The classic worked example: a 2-2-2 network of sigmoid units\n"
    given = {
        "inputs": ("i1", "i2"), "targets": ("t1", "t2"), "hidden weights": WEIGHTS[:4], "output weights": WEIGHTS[4:],
        "biases, never updated": ("b1", "b2"), "learning rate": ("eta",),
    }  # fmt: skip
    yield from _table((what, ", ".join(f"{n} = {found.values[n]:.2f}" for n in names)) for what, names in given.items())


def _forward(found: Figures) -> Iterator[str]:
    yield "1. Forward"
    yield from _lines(found, ["net_h1", "net_h2", "h1", "h2", "net_o1", "net_o2", "o1", "o2", "E1", "E2", "E"])


def _backward(found: Figures) -> Iterator[str]:
    yield "2. Backward"
    yield from _lines(found, ["delta_o1", "delta_o2", "delta_h1", "delta_h2"])
    for weight, factors in FACTORS.items():
        heads = [f"d{name[2:-1].replace(', ', '/d')}" for name in factors]
        numbers = [f"{found.values[name]:.9f}" for name in factors]
        yield ""
        yield from _table([(f"dE/d{weight}", "=", *_times(heads)), ("", "=", *_times(numbers))])
        yield f"          =  {found.values[f'd(E, {weight})']:.9f}"


def _times(factors: Sequence[str]) -> list[str]:
    return [cell for factor in factors for cell in ("*", factor)][1:]


def _update(found: Figures) -> Iterator[str]:
    yield "3. One step: w - eta * dE/dw"
    v = found.values
    rows = [(w, f"{v[w]:.2f}", f"{v[f'd(E, {w})']: .9f}", f"{v[f'new_{w}']:.9f}") for w in WEIGHTS]
    yield from _table([("", "old", " dE/dw", "new"), *rows])
    yield "\n4. Training"
    stages = {"at the start": v, "after 1 step": found.true.first, f"after {STEPS:,} steps": found.true.last}
    errors = [(when, *(f"{at[name]:.9f}" for name in ("E", "o1", "o2"))) for when, at in stages.items()]
    yield from _table([("", "E", "o1", "o2"), *errors])


def _published(found: Figures) -> Iterator[str]:
    yield "5. The widely copied write-up has three faults"
    v, true, hasty, cause = found.values, found.true, found.hasty, "the early update, below"
    yield from _table([
        ("quantity", "as published", "true", "cause"),
        ("w8", f"{MISPRINTED_W8}", f"{v['w8']}", "a misprint"),
        ("o1", MISPRINTED_O1, f"{v['o1']:.8f}", "a misprint"),
        ("E at the start", f"{v['E']:.9f}", "the same", ""),
        ("E after 1 step", f"{hasty.first['E']:.9f}", f"{true.first['E']:.9f}", cause),
        *((f"{n} after {STEPS:,}", f"{hasty.last[n]:.9f}", f"{true.last[n]:.9f}", cause) for n in ("E", "o1", "o2")),
    ])  # fmt: skip
    yield f"\n  w8 = {MISPRINTED_W8} gives o2 = {found.misprinted_o2:.9f}, not the published {v['o2']:.9f}."


def _slip(found: Figures) -> Iterator[str]:
    yield "  The published figures after training are computed here, to every digit, by updating w5..w8"
    yield "  before the hidden layer's error is found from them. That changes BP2 into\n"
    yield f"    delta_h1 = {HASTY_BP2['h1']}\n"
    yield f"  and the checker's verdict on this is: {found.verdict.verdict}"
    for point in (link.counterexample for link in found.verdict.links[:1] if link.counterexample):
        yield f"    left side   {point.left}\n    right side  {point.right}"
    yield "\n`bpproof verify worked_example` checks the true equations and the figures of the first step."
