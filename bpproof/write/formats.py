"""Writing a derivation. A file's ending chooses its format, and adding a format is adding a row."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from bpproof.model.source import InputError
from bpproof.steps.derivation import Derivation
from bpproof.write import bp, markdown, pdf, tex
from bpproof.write import terminal as plain
from bpproof.write.handout import outline
from bpproof.write.outline import Outline


def _claims(derivation: Derivation) -> str:
    from bpproof.steps.claims import as_claims

    return bp.source(as_claims(derivation))


FORMATS: dict[str, Callable[[Derivation, Callable[[], Outline]], str | bytes]] = {
    ".tex": lambda _, handout: tex.render(handout()),
    ".pdf": lambda _, handout: pdf.compiled(tex.render(handout())),
    ".md": lambda _, handout: markdown.render(handout()),
    ".bp": lambda derivation, _: _claims(derivation),
}


def terminal(derivation: Derivation, numbering: str = "", note: str = "") -> str:
    """With `numbering="BP"` the results are BP1, BP2 and so on. The `note` stands once, before them."""
    return plain.render(outline(derivation, numbering, note))


def write(derivation: Derivation, path: str | os.PathLike[str], numbering: str = "", note: str = "") -> None:
    """If this fails, an earlier file at the path is left whole. The model's own file is never overwritten."""
    target = Path(path)
    if target.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of `{target}`", help=f"end its name with {', '.join(FORMATS)}")
    try:
        if target.exists() and os.path.exists(source := derivation.model.file) and target.samefile(source):
            raise InputError(f"writing `{target}` would destroy the model in it", help="choose another name")
        content = FORMATS[target.suffix.lower()](derivation, lambda: outline(derivation, numbering, note))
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
