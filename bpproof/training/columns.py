"""Which columns of a table make which input."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches

from bpproof.training.table import Table


def assigned(
    table: Table,
    needed: Sequence[str],
    optional: Sequence[str],
    chosen: Mapping[str, str | Iterable[str]],
    ignored: Collection[str],
) -> dict[str, list[str]]:
    """An input takes its `chosen` columns, or else those named after it. One that has none takes all the rest."""
    inputs = [*needed, *optional]
    for name in (name for name in chosen if name not in inputs):
        raise table.error(f"`{name}` is no input that the loss reads", help=f"choose from {listing(inputs)}")
    found = {name: _existing(table, [each] if isinstance(each, str) else each) for name, each in chosen.items()}
    taken = {*_existing(table, ignored), *(column for each in found.values() for column in each)}
    for flags in re.NOFLAG, re.IGNORECASE:
        for pattern in "()", r"[ _]?\[?([0-9]+)\]?":
            for name in (name for name in inputs if not found.get(name)):
                matches = [re.fullmatch(re.escape(name) + pattern, c, flags) for c in table.columns if c not in taken]
                found[name] = [m[0] for m in sorted(filter(None, matches), key=lambda m: int(m[1] or 0))]
                taken.update(found[name])
    rest, wanting = [c for c in table.columns if c not in taken], [name for name in needed if not found[name]]
    if rest and len(wanting) == 1:
        found[wanting[0]] = rest
    elif wanting:
        name = wanting[-1]
        help = (
            f"call them `{name}1`, `{name}2`, ..., or give `--columns {name}=NAMES`; for a constant, `--set {name}=...`"
        )
        raise table.error(f"no column is named for {listing(wanting)}: there are {listing(table.columns)}", help=help)
    elif rest:
        raise table.error(f"no input takes {listing(rest)}", help=f"leave a column out with `--ignore {rest[0]}`")
    return {name: found[name] for name in inputs if found[name]}


def _existing(table: Table, names: Iterable[str]) -> list[str]:
    names = list(names)
    for name in (name for name in names if name not in table.columns):
        close = get_close_matches(name, table.columns, n=1)
        help = f"did you mean `{close[0]}`?" if close else f"there are {listing(table.columns)}"
        raise table.error(f"there is no column `{name}`", help=help)
    return names


def listing(items: Iterable[object], mark: str = "`") -> str:
    texts = [f"{mark}{item}{mark}" for item in items]
    return ", ".join(texts if len(texts) <= 10 else [*texts[:3], "...", *texts[-2:]])
