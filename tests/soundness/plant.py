"""Plant each fault of faults.txt in a copy of the code, and see a test fail: `python -m tests.soundness.plant`."""

import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

import click

ROOT = Path(__file__).parents[2]
ALONE = "tests/test_claims.py::test_the_kernel_alone_proves_no_false_claim"
VERDICTS = "tests/test_claims.py::test_verdicts"
LIKELY, SLOW = "near_misses or found", "acceptance or algorithm or lstm or norms or pooling"
STAGES = [
    ("a false claim is proved", [ALONE, "tests/soundness/test_near_misses.py", "-k", LIKELY]),
    ("a verdict changes", [VERDICTS, "-k", "near_misses"]),
    ("a false claim is proved", [ALONE, "-k", f"not ({LIKELY} or {SLOW})"]),
    ("a verdict changes", [VERDICTS, "-k", f"not (near_misses or {SLOW})"]),
    ("a false claim is proved", [ALONE, "-k", SLOW]),
    ("a verdict changes", [VERDICTS, "-k", SLOW]),
    ("the generated slice fails", ["tests/soundness/test_slice.py"]),
]


class Fault(NamedTuple):
    name: str
    file: str
    old: str
    new: str


def faults():
    blocks = Path(__file__).with_name("faults.txt").read_text().split("\n\n")[1:]
    return [Fault(*block.splitlines()) for block in blocks]


def planted(fault, root):
    source = (root / "bpproof" / fault.file).read_text()
    if source.count(fault.old) != 1:
        raise click.ClickException(f"{fault.name}: `{fault.old}` does not stand exactly once in {fault.file}")
    return source.replace(fault.old, fault.new)


def rewrite(path, source):
    """Python would trust stale bytecode if the size and the second of writing were unchanged."""
    path.write_text(source)
    Path(cache_from_source(path)).unlink(missing_ok=True)


def first_failure(root):
    """Only a failed assertion counts: a fault that merely crashes the kernel would show nothing."""
    for meaning, arguments in STAGES:
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=line", "-p", "no:cacheprovider", *arguments]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        if done.returncode:
            found = re.search(r"AssertionError: (.*)", done.stdout)
            if not found or re.search(r"internal error: \w+\(|Traceback", done.stdout):
                raise click.ClickException(f"the tests broke, and did not just fail:\n{done.stdout}{done.stderr}")
            return f"{meaning} ({found[1][:60]})"
    return None


@click.command()
@click.argument("words", nargs=-1)
def main(words):
    """With WORDS, plant only the faults whose names hold one of them."""
    chosen = [fault for fault in faults() if not words or any(word in fault.name for word in words)]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ("bpproof", "tests"):
            shutil.copytree(ROOT / name, root / name)
        shutil.copy(ROOT / "setup.cfg", root)
        sources = [planted(fault, root) for fault in chosen]
        if not words and (failure := first_failure(root)):
            raise click.ClickException(f"with no fault planted, {failure}")
        caught = 0
        for fault, source in zip(chosen, sources, strict=True):
            path = root / "bpproof" / fault.file
            original = path.read_text()
            rewrite(path, source)
            failure = first_failure(root)
            rewrite(path, original)
            caught += bool(failure)
            click.echo(f"{fault.name}: {failure or 'SURVIVED'}")
    click.echo(f"{caught} of {len(chosen)} faults were caught")
    sys.exit(caught < len(chosen))


if __name__ == "__main__":
    main()
