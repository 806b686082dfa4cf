"""Writing a derivation. A file's ending chooses its format, and adding a format is adding a row."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from bpproof.model.source import InputError
from bpproof.steps.derivation import Derivation
from bpproof.write import bp, markdown, pdf, tex
from bpproof.write import terminal as plain
from bpproof.write.handout import outline
from bpproof.write.outline import Figure, Outline
from bpproof.write.pictures.tikz import tikz


def _claims(derivation: Derivation) -> str:
    from bpproof.steps.claims import as_claims

    return bp.source(as_claims(derivation))


def _python(derivation: Derivation) -> str:
    from bpproof.numeric.export import exported

    return exported(derivation)


def _html(page: Outline) -> str:
    from bpproof.write import html

    return html.render(page)


PAGES: dict[str, Callable[[Outline], str | bytes]] = {
    ".tex": tex.render,
    ".pdf": lambda page: pdf.compiled(tex.render(page)),
    ".md": markdown.render,
    ".html": _html,
}
"""The formats of any outline."""
PROGRAMS: dict[str, Callable[[Derivation], str]] = {".bp": _claims, ".py": _python}
"""The other formats of a derivation."""
FORMATS = (*PAGES, *PROGRAMS)
FRAGMENTS = (".tex", ".html")


def terminal(derivation: Derivation, numbering: str = "", note: str = "", detail: str = "full") -> str:
    """With `numbering="BP"` the results are BP1, BP2 and so on. The `note` stands once, before them."""
    return plain.render(outline(derivation, numbering, note, detail))


def write(
    derivation: Derivation,
    path: str | os.PathLike[str],
    numbering: str = "",
    note: str = "",
    *,
    detail: str = "full",
    figures: Sequence[Figure] = (),
    fragment: bool = False,
) -> None:
    """If this fails, an earlier file at the path is left whole. The model's own file is never overwritten."""
    if (ending := ending_of(path, FORMATS, fragment)) in PROGRAMS:
        save({Path(path): PROGRAMS[ending](derivation)}, [derivation.model.file])
    else:
        write_page(outline(derivation, numbering, note, detail, figures), path, derivation.model.file, fragment)


def write_page(page: Outline, path: str | os.PathLike[str], source: str = "", fragment: bool = False) -> None:
    """`source` is the file that it was made from. Markdown's pictures are files beside it."""
    target, ending = Path(path), ending_of(path, PAGES, fragment)
    page = replace(page, name=target.stem, fragment=fragment)
    beside = [block for block in page.blocks if isinstance(block, Figure) and ending == ".md"]
    files: dict[Path, str | bytes] = {target.with_name(markdown.image_file(page, each)): _svg(each) for each in beside}
    save(files | {target: PAGES[ending](page)}, [source])


def write_picture(figure: Figure, path: str | os.PathLike[str], source: str = "", fragment: bool = False) -> None:
    """One picture. As a fragment of LaTeX it has no caption, and does not float."""
    ending = ending_of(path, (".svg", *PAGES), fragment)
    if ending == ".svg" or (ending == ".tex" and fragment):
        save({Path(path): _svg(figure) if ending == ".svg" else "\n".join(tikz(figure.drawing)) + "\n"}, [source])
    else:
        write_page(Outline("", (figure,)), path, source, fragment)


def _svg(figure: Figure) -> str:
    from bpproof.write.pictures.svg import svg

    return svg(figure.drawing, figure.name)


def ending_of(path: str | os.PathLike[str], known: Collection[str], fragment: bool = False) -> str:
    ending = Path(path).suffix.lower()
    if ending not in known:
        raise InputError(f"cannot tell the format of `{path}`", help=f"end its name with {', '.join(known)}")
    if fragment and ending not in FRAGMENTS:
        raise InputError(f"a `{ending}` file cannot be a fragment", help=f"write {' or '.join(FRAGMENTS)}")
    return ending


def save(files: Mapping[Path, str | bytes], sources: Iterable[str]) -> None:
    """Each file is replaced whole or not at all, and none of the `sources` ever is."""
    try:
        for target, source in product(files, filter(os.path.exists, sources)):
            if target.exists() and target.samefile(source):
                raise InputError(f"writing `{target}` would destroy the model in it", help="choose another name")
        for target, content in files.items():
            _replace(target.resolve(), content if isinstance(content, bytes) else content.encode())
    except OSError as error:
        raise InputError(f"cannot write `{target}`: {error.strerror}", help="check the path") from None


def _replace(target: Path, content: bytes) -> None:
    with TemporaryDirectory(dir=target.parent, prefix=".bpproof-") as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
