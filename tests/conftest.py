import pytest
from click.testing import CliRunner

from bpproof.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run("verify", "a.bp")` is the command line, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BPPROOF_DEBUG", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)

    def run(*arguments, **options):
        return CliRunner().invoke(main, arguments, prog_name="bpproof", catch_exceptions=False, **options)

    return run


@pytest.fixture
def save(tmp_path):
    """`save("a.bp", text)` writes a file, byte for byte, in the folder where `run` runs. It returns the name."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save
