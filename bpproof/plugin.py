"""The pytest plugin: one test for each claim of a `.bp` file.

Every pytest run in the environment loads this module, so the rest of bpproof is imported only for such a file.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from bpproof.model.source import InputError
    from bpproof.model.statements import Claim
    from bpproof.report import Report


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("bpproof")
    group.addoption("--bp", action="store_true", help="Collect .bp files from folders, with one test a claim.")
    group.addoption("--bp-timeout", type=float, metavar="SECONDS", help="Time for a claim, after which it fails.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "bp: a claim in a .bp file")
    timeout = config.getoption("bp_timeout")
    if timeout is not None and not 0 < timeout <= 1_000_000:
        raise pytest.UsageError("--bp-timeout: give a number of seconds above 0 and at most 1,000,000")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ClaimFile | None:
    if file_path.suffix.lower() != ".bp":
        return None
    is_found = parent.config.getoption("bp") and not file_path.name.startswith(".")
    return ClaimFile.from_parent(parent, path=file_path) if is_found or parent.session.isinitpath(file_path) else None


class ClaimFile(pytest.File):
    source = ""

    def collect(self) -> Iterator[ClaimTest]:
        from bpproof.model.source import InputError
        from bpproof.read.bp import loads, read_text
        from bpproof.verdicts import verify

        here = self.config.invocation_params.dir
        file = os.path.relpath(self.path, here) if self.path.is_relative_to(here) else str(self.path)
        try:
            self.source = read_text(self.path)
            self.model = loads(self.source, file)
            names = {self.model.checked(claim).claim.name for claim in self.model.claims}
            if not 0 < len(names) == len(self.model.claims):
                verify(self.model)  # refuses at once, in the words of the command line
        except InputError as error:
            raise self.CollectError(self.explained(error)) from None
        for claim in self.model.claims:
            yield ClaimTest.from_parent(self, name=claim.name, claim=claim)

    def explained(self, error: InputError) -> str:
        from click import unstyle

        from bpproof.write.report import error_text

        return unstyle(error_text(error, self.source))

    @cached_property
    def report(self) -> Report:
        """Proved claims are lemmas for later ones, so all are judged, in order, up to the last that is selected.

        A verdict then does not depend on `-k`, on the order of the tests, or on which xdist worker asks.
        """
        from bpproof.model.model import Model
        from bpproof.verdicts import TIMEOUT, verify

        whole = self.model
        selected = {item.name for item in self.session.items if item.path == self.path}
        last = max(k for k, claim in enumerate(whole.claims) if claim.name in selected)
        later = set(map(id, whole.claims[last + 1 :]))
        kept = [statement for statement in whole.statements if id(statement) not in later]
        model = Model(whole.title, kept, file=whole.file, source=whole.source) if later else whole
        return verify(model, self.config.getoption("bp_timeout") or TIMEOUT)


class ClaimTest(pytest.Item):
    parent: ClaimFile

    def __init__(self, *, claim: Claim, **options: Any) -> None:
        super().__init__(**options)
        self.line = claim.span.line if claim.span else 1
        self.add_marker("bp")

    def runtest(self) -> None:
        from click import unstyle

        from bpproof.model.source import InputError
        from bpproof.write.report import file_text

        try:
            result = self.parent.report[self.name]
        except InputError as error:
            raise pytest.fail.Exception(self.parent.explained(error), pytrace=False) from None
        if result.verdict != "proved":
            _, _, failures = file_text(self.name, [result], self.parent.source).partition("\n\n")
            pytest.fail(unstyle(failures), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, f"claim {self.name}"
