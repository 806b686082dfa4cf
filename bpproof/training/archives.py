"""`.npz` files: data, and saved params. Nothing in them is ever pickled."""

from __future__ import annotations

import io
import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from bpproof.model.source import InputError

VERSION_KEY, VERSION = "bpproof-params-version", 1
"""No name in a model has a hyphen."""


class Saved(NamedTuple):
    params: dict[str, Any]
    columns: dict[str, list[str]]
    classes: dict[str, list[str]]
    """What each entry of an input stood for in training, without which the params would mean something else."""


def read_arrays(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, "rb") as file, numpy.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise InputError(f"cannot read `{path}`: {error.strerror}", help="check the path") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        help = "save arrays of numbers with `numpy.savez(path, x=..., y=...)`"
        raise InputError(f"`{path}` is no .npz file of plain arrays: {error}", help=help) from None


def packed(saved: Saved, members: Mapping[str, Sequence[int]]) -> bytes:
    """One array for each param, or for each member of a family, as `W{1}`. The same params give the same bytes."""
    arrays: dict[str, Any] = {VERSION_KEY: VERSION}
    arrays |= {f"columns-{name}": names for name, names in saved.columns.items()}
    arrays |= {f"classes-{name}": names for name, names in saved.classes.items()}
    for name, value in saved.params.items():
        is_family = name in members
        arrays |= (
            {f"{name}{{{m}}}": x for m, x in zip(members[name], value, strict=True)} if is_family else {name: value}
        )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # `numpy.savez` cannot save an array called `file`
        for key, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as entry:
                numpy.save(entry, array, allow_pickle=False)
    return content.getvalue()


def load_params(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Saved params, as the keywords of a lambdified function."""
    return unpacked(path).params


def unpacked(path: str | os.PathLike[str]) -> Saved:
    arrays = read_arrays(path)
    if not numpy.array_equal(version := arrays.pop(VERSION_KEY, VERSION), VERSION):
        cause = f"`{path}` has version {version} of the format for params, and this bpproof reads version {VERSION}"
        raise InputError(cause, help="update bpproof")
    members = [found for key in arrays if (found := re.fullmatch(r"(\w+)\{(-?[0-9]+)\}", key))]
    families: dict[str, list[Any]] = {}
    for member in sorted(members, key=lambda found: int(found[2])):
        families.setdefault(member[1], []).append(arrays.pop(member[0]))
    columns, classes = (
        {key.removeprefix(kind): [*map(str, arrays.pop(key).flat)] for key in list(arrays) if key.startswith(kind)}
        for kind in ("columns-", "classes-")
    )
    return Saved(arrays | families, columns, classes)
