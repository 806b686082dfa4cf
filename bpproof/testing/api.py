"""`gradcheck`"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from bpproof.testing.check import check
from bpproof.testing.references import traceable
from bpproof.testing.result import GradientCheck, GradientError
from bpproof.testing.signatures import NumpyCode

TOLERANCES = {"eps", "atol", "rtol", "nondet_tol", "fast_mode"}
"""Options of torch.autograd.gradcheck that only tune its finite differences. They are taken, and have no effect."""


def _has_tensors(inputs: Any) -> bool:
    """A program that has a tensor has imported torch."""
    if "torch" not in sys.modules:
        return False
    from bpproof.tracing.aten import tensors_in

    return bool(tensors_in(inputs))


def gradcheck(
    forward: Any,
    backward: Any = None,
    inputs: Any = None,
    raise_exception: bool = True,
    *,
    domain: Mapping[Any, Any] | None = None,
    reference: Any = None,
    order: int = 1,
    **tolerances: Any,
) -> GradientCheck:
    """Prove or refute that `backward(grad_output, *inputs)` gives the gradients of `forward(*inputs)`.

    A layer, a function of tensors, or one that returns `(loss, gradients)` needs no `backward`: `gradcheck(f, inputs)`.
    `domain` confines inputs, as in `{"p": (0, 1), "A": "symmetric"}`. `reference` stands for a forward pass that cannot
    be traced. For a function of PyTorch tensors, `order=2` checks second derivatives too.
    Raises an AssertionError unless the verdict is `proved` or `agrees`.
    """
    __tracebackhide__ = True
    if inputs is None and not callable(backward):
        backward, inputs = None, backward
    if inputs is None:
        raise TypeError("gradcheck needs `inputs`, the arguments of the forward pass")
    if unknown := tolerances.keys() - TOLERANCES:
        raise TypeError(f"gradcheck has no option {min(unknown)!r}")
    reference = None if reference is None else traceable(reference)
    on_tensors = backward is None and _has_tensors(inputs)
    if order != 1 and not (order == 2 and on_tensors):
        raise ValueError("`order` must be 1, or 2 for a function of PyTorch tensors")
    with np.errstate(all="ignore"):
        if on_tensors:
            from bpproof.testing.pytorch import check_tensors

            result = check_tensors(forward, inputs, domain, reference, order)
        else:
            result = check(NumpyCode(forward, backward, inputs, reference), domain)
    if raise_exception and not result.ok:
        raise GradientError(result)
    return result
