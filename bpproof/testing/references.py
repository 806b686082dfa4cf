"""References: forward passes that can be traced, standing for one that cannot."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from bpproof.tracing.array import is_symbolic, symbols_in
from bpproof.tracing.graph import Untraceable
from bpproof.tracing.interception import intercepted


def traceable(reference: Any) -> Callable[..., Any]:
    """A function of stand-ins, whether the reference is written in NumPy or in PyTorch."""
    if not callable(reference):
        raise TypeError('`reference` must be a function, or a `bpproof.Reference("layer_norm", "y", "x gamma beta")`')

    def call(*arguments: Any) -> Any:
        look, faults = next(symbols_in(arguments)).look, []
        try:
            with intercepted(look, [reference]):
                return reference(*_copies(arguments))
        except Exception as error:
            faults.append(f"on NumPy arrays the reference raised {type(error).__name__}: {error}")
        if "torch" in sys.modules:
            from bpproof.tracing.aten_exits import on_stand_ins

            try:
                return on_stand_ins(reference, arguments, look)
            except Untraceable as error:
                faults.append(str(error))
        raise Untraceable("; and ".join(faults))

    return call


def _copies(arguments: Any) -> list[Any]:
    return [each.copy() if is_symbolic(each) or isinstance(each, np.ndarray) else each for each in arguments]
