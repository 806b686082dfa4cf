"""The programs for some results, and the choice among them: arrays or floats, quick or careful."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy

from bpproof.model.network import Network
from bpproof.numeric.program import Program, generate, module
from bpproof.numeric.runtime import mended_by
from bpproof.numeric.written_out import written_out

QUIET = '@numpy.errstate(all="ignore")\n'


class Generated:
    """`results` and `derived` are as for `generate`. If `valued`, the first result is what the others differentiate."""

    def __init__(self, network: Network, results: Sequence[str], derived: Collection[str], valued: bool) -> None:
        self._network, self._results, self._derived, self._valued = network, results, derived, valued
        self.program = generate(network, results, derived)

    @cached_property
    def _careful(self) -> Program:
        return generate(self._network, self._results, self._derived, absorbing=True, taking=self.program.arguments)

    @property
    def source(self) -> str:
        """A module that needs only NumPy, in which the function is called `compute`."""
        main = self.program.text("compute")
        if self.program.speculative and self._derived:
            return module([self._careful.text("careful"), f"@mended_by(careful, {self._valued})\n{main}"])
        return module([QUIET * self.program.speculative + main])

    def guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A form of the program, kept from the effects of branches that are not chosen."""
        if not self.program.speculative:
            return function
        if not self._derived:
            return numpy.errstate(all="ignore")(function)
        return mended_by(lambda *arguments: self._careful.function(*arguments), self._valued)(function)

    @property
    def takes_only_numbers(self) -> bool:
        return not (self.program.slopes or self._network.labels.keys() & self.program.arguments)

    def quickest(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        """The function for arguments of these shapes."""
        function = self.program.function
        return self.guarded(written_out(function, arguments) if self.takes_only_numbers else function)


def unshared(arguments: Sequence[Any]) -> list[Any]:
    """A program adds the members that it computes to the families that it is given."""
    return [dict(x) if type(x) is dict else x for x in arguments]
