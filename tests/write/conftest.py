import os
import re
import shutil
import subprocess

import pytest


def _require(program):
    if not shutil.which(program) and "CI" not in os.environ:
        pytest.skip(f"{program} is absent")


@pytest.fixture
def compile_cleanly(tmp_path):
    """The log of a run of pdflatex, which must have nothing to complain of. Earlier `runs` only settle references."""
    _require("pdflatex")

    def compile_cleanly(source, runs=1):
        (tmp_path / "page.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
        for _ in range(runs):
            run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
            assert run.returncode == 0, run.stdout[-1500:]
        log = (tmp_path / "page.log").read_text(errors="replace")
        assert not re.findall(r"Overfull.*|Missing character.*|.*undefined.*|.*multiply defined.*|.*too large.*", log)
        return log

    return compile_cleanly


@pytest.fixture
def browse(tmp_path):
    """A page's DOM once Chromium has loaded it with no network, and what the page's console was told."""
    _require("chromium")

    def browse(page):
        (path := tmp_path / "browsed.html").write_text(page, encoding="utf-8")
        command = [
            "chromium", "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}",
            "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
            "--window-size=1000,800", "--enable-logging=stderr", "--dump-dom", path.as_uri(),
        ]  # fmt: skip
        run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        return run.stdout, [line for line in run.stderr.splitlines() if "CONSOLE" in line]

    return browse
