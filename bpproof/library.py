"""The library: the `.bp` files that ship with bpproof, by name."""

from __future__ import annotations

from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path

from bpproof.model.source import InputError


def entries() -> dict[str, Path]:
    folder = Path(str(files("bpproof.derivations")))
    return {path.stem: path for path in sorted(folder.glob("*.bp"))}


def entry(name: str) -> Path:
    if path := entries().get(name.removesuffix(".bp")):
        return path
    raise InputError(f"the library has no entry `{name}`", help=suggestion(name) or "`bpproof list` names them all")


def suggestion(name: str) -> str | None:
    close = get_close_matches(Path(name).stem, entries(), n=1, cutoff=0.7)
    return f"did you mean the library entry `{close[0]}`?" if close else None


def title(path: Path) -> str:
    """Every entry starts with its title, so listing them needs no parser."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("title ")
