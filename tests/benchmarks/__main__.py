"""`python tests/benchmarks [NAME...]` times bpproof and its peers, and prints the tables of docs/benchmarks.md."""

import argparse
from importlib import import_module

from timing import duration, rounded

RACES = ("symbolic", "scalar", "start", "gradcheck", "lambdified")
"""Modules here whose `rows()` yields each `timing.Row`."""


def lines(row):
    """One for each peer."""
    ours = [row.work, duration(row.seconds["bpproof"])]
    for peer in (name for name in row.seconds if name != "bpproof"):
        ratio, target = row.ratio(peer), row.targets.get(peer)
        aim = "" if target is None else rounded(target) + ", **missed**" * (ratio < target)
        yield [*ours, peer, duration(row.seconds[peer]), rounded(ratio), aim]
        ours = ["", ""]


def table(heads, body):
    for cells in heads, ["---"] * len(heads):
        print("|", " | ".join(cells), "|")
    for cells in body:
        print("|", " | ".join(cells), "|", flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python tests/benchmarks", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"{', '.join(RACES)} (by default, all), or growth")
    names = parser.parse_args().names or RACES
    if unknown := set(names) - {*RACES, "growth"}:
        parser.error(f"there is no benchmark `{unknown.pop()}`; choose from {', '.join(RACES)}, growth")
    if "growth" in names:  # first, since a child's peak memory counts what its parent held
        import growth

        table(growth.HEADS, growth.lines())
    if races := [name for name in names if name in RACES]:
        rows = (row for name in races for row in import_module(name).rows())
        heads = ["Work", "bpproof", "Peer", "Its time", "Ratio", "Target"]
        table(heads, (line for row in rows for line in lines(row)))
