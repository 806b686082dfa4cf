"""From LaTeX to PDF, through an installed TeX."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from bpproof.model.source import InputError

SECONDS = 120
INSTALL = (
    "install TeX Live (`apt install texlive-latex-recommended texlive-pictures`), MacTeX or MiKTeX, "
    "or write a `.tex` file and compile it elsewhere"
)


def compiled(latex: str) -> bytes:
    program = shutil.which("pdflatex")
    if program is None:
        raise InputError("a PDF needs pdflatex, which is not installed", help=INSTALL)
    with TemporaryDirectory() as folder:
        Path(folder, "derivation.tex").write_text(latex, encoding="utf-8")
        command = [program, "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "derivation.tex"]
        try:
            run = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise InputError(f"pdflatex did not finish in {SECONDS} s", help="write a `.tex` file instead") from None
        if run.returncode:
            lines = run.stdout.decode(errors="replace").splitlines()
            cause = next((line.removeprefix("! ") for line in lines if line.startswith("!")), "it gave no reason")
            raise InputError(f"pdflatex failed: {cause}", help=INSTALL)
        return Path(folder, "derivation.pdf").read_bytes()
