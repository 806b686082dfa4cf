"""From the paths that a user types to checked files. A new kind of input file is a row in CHECKERS."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bpproof import library
from bpproof.cli.status import as_input_error, start_of
from bpproof.model.source import InputError
from bpproof.read.bp import loads, read_text
from bpproof.report import Document, Result
from bpproof.verdicts import verify


@dataclass(frozen=True)
class Checked:
    file: str
    source: str = ""
    title: str = ""
    results: tuple[Result, ...] = ()
    error: InputError | None = None
    document: Document | None = None


@dataclass(frozen=True)
class Options:
    timeout: float
    progress: Callable[[Result], None] | None = None
    hints: bool = True
    model: str | None = None
    """A `.bp` file of what documents leave unsaid."""


def _check_bp(file: str, source: str, options: Options) -> Checked:
    model = loads(source, file)
    report = verify(model, options.timeout, options.progress, hints=options.hints)
    return Checked(file, source, model.title, report.claims)


def _check_document(file: str, source: str, options: Options) -> Checked:
    from bpproof.documents.check import check_document

    found = check_document(
        file, source, model=options.model, timeout=options.timeout, hints=options.hints, progress=options.progress
    )
    return Checked(file, source, results=found.claims, document=found)


CHECKERS: dict[str, Callable[[str, str, Options], Checked]] = {
    ".bp": _check_bp,
    **dict.fromkeys([".tex", ".md", ".markdown", ".qmd", ".rmd", ".rst", ".ipynb"], _check_document),
}
"""By the file's ending. A file with any other ending is read as `.bp`. Only `.bp` files are looked for in a folder."""


def located(path: str) -> str:
    """A path that exists, else the library entry of that name. A missing `NAME.bp` is never taken for an entry."""
    return path if os.path.lexists(path) else str(library.entries().get(path, path))


def gathered(paths: Iterable[str]) -> list[str]:
    """Each file once, in the order given. A folder with nothing to check stands for itself, for `check` to report."""
    files: dict[str, str] = {}
    for path in map(located, paths):
        for file in list(_under(path)) or [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _under(folder: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = [name for name in sorted(names) if not name.startswith(".") and _ending(name) == ".bp"]
        yield from (os.path.join(parent, name) for name in wanted)
    yield from (error.filename for error in unreadable)


def _ending(file: str) -> str:
    return Path(file).suffix.lower()


def require_file(file: str) -> None:
    if not os.path.exists(file):
        help = library.suggestion(file) or "check the path; `bpproof list` names the library's entries"
        raise InputError("there is no such file", start_of(file), help)


def check(file: str, options: Options) -> Checked:
    """A fault is part of the outcome, so that it cannot hide the verdicts on other files."""
    source = ""
    try:
        require_file(file)
        if os.path.isdir(file) and os.access(file, os.R_OK):
            help = "it is searched for names that end in .bp; give a document by its own name"
            raise InputError("this folder has no file to check", start_of(file), help)
        source = read_text(file)
        return CHECKERS.get(_ending(file), _check_bp)(file, source, options)
    except Exception as error:
        fault = as_input_error(error, file)
        if source and _ending(file) not in ("", *CHECKERS):
            fault = InputError(f"{fault.cause} (a `{_ending(file)}` file is read as `.bp`)", fault.span, fault.help)
        return Checked(file, source, error=fault)
