"""The methods by which numbers leave a tensor with no ATen operation. Each is followed or refused."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode

from bpproof.tracing.array import Traced, is_symbolic, lifted, node_of, symbols_in
from bpproof.tracing.aten import Tracer, tensors_in
from bpproof.tracing.aten_memory import Tensor, dtype_for, storage_of
from bpproof.tracing.graph import Look, Node, Untraceable

REFUSED = "data_ptr const_data_ptr untyped_storage __array__ __dlpack__ __complex__ apply_ map_ map2_"
NUMBERS = {"__float__": float, "__int__": int, "__index__": int, "__bool__": bool}
_PATCHING = threading.RLock()


def traced(run: Callable[[], Sequence[Tensor]], inputs: Iterable[tuple[Tensor, Node]], look: Look) -> list[Node]:
    """What `run` returns, when each of these tensors holds its node. Each must fill a storage of its own."""
    tracer = Tracer(look)
    for tensor, node in inputs:
        tracer.memory.share(tensor, Traced(node, dtype_for(tensor), tracer.look))
    try:
        with _PATCHING, ExitStack() as stack, torch.autograd.set_multithreading_enabled(False):
            _Exits(tracer).guard(stack)
            with sdpa_kernel(SDPBackend.MATH), tracer:  # attention as its formula, and not as one kernel
                results = run()
        nodes = [node_of(tracer.memory.read(tensor)) for tensor in results]
        tracer.memory.close()
    except Exception as error:
        if not tracer.failure:
            raise _untraceable(error) from error
    if tracer.failure:  # ours, so it is given no cause: that would pass for the code's own check of its inputs
        raise _untraceable(tracer.failure) from None
    return nodes


def _untraceable(error: Exception) -> Untraceable:
    is_worded = isinstance(error, Untraceable)
    return Untraceable(str(error) if is_worded else f"on traced tensors it raised {type(error).__name__}: {error}")


def on_stand_ins(function: Callable[..., Any], arguments: Sequence[Any], look: Look) -> Any:
    """Call a function of tensors with stand-ins and arrays."""
    arrays = {k: each for k, each in enumerate(arguments) if is_symbolic(each) or isinstance(each, np.ndarray)}
    tensors = {k: torch.tensor(np.ones(x.shape, x.dtype) if is_symbolic(x) else x) for k, x in arrays.items()}
    inputs = [(tensors[k], node_of(x)) for k, x in arrays.items() if is_symbolic(x)]

    def run() -> list[Tensor]:
        result = function(*[tensors.get(k, each) for k, each in enumerate(arguments)])
        return [tensor for tensor in tensors_in(result) if tensor.is_floating_point()]

    with torch.no_grad():
        results = [Traced(node, float, look) for node in traced(run, inputs, look)]
    return results[0] if len(results) == 1 else results


class _Exits:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.memory = tracer, tracer.memory

    def guard(self, stack: ExitStack) -> None:
        methods: dict[str, Callable[..., Any]] = {"numpy": self.numpy, "item": self.item, "tolist": self.tolist}
        methods |= dict.fromkeys(REFUSED.split(), self.refused) | dict.fromkeys(("__repr__", "__format__"), self.text)
        methods |= {name: partial(self.number, kind) for name, kind in NUMBERS.items()}
        makers = dict.fromkeys(("from_numpy", "as_tensor", "tensor"), self.tensor)
        for owner, rules in ((Tensor, methods), (torch, makers)):
            for name, rule in rules.items():
                stack.enter_context(patch.object(owner, name, self.wrapped(getattr(owner, name), rule)))

    def wrapped(self, original: Any, rule: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            if _get_current_dispatch_mode() is not self.tracer:
                return original(*args, **options)
            try:
                return rule(original, *args, **options)
            except Exception as error:
                self.tracer.failure = self.tracer.failure or error
                raise

        return call

    def refused(self, original: Any, tensor: Tensor, *args: Any, **options: Any) -> Any:
        if any(isinstance(each, Tensor) and self.memory.is_traced(each) for each in (tensor, *args)):
            raise Untraceable(f"it reaches the memory of a tensor through `{original.__name__}`")
        return original(tensor, *args, **options)

    def text(self, original: Any, tensor: Tensor, *_: Any, **__: Any) -> str:
        return "<traced tensor>"

    def number(self, kind: Callable[[Any], Any], original: Any, tensor: Tensor) -> Any:
        """PyTorch calls these to read a list of tensors, with its dispatch to the tracer turned off."""
        with _disable_current_modes():
            if not self.memory.is_traced(tensor) or tensor.numel() != 1:
                return original(tensor)
            return kind(self.memory.read(tensor).reshape(()))

    def item(self, original: Any, tensor: Tensor) -> Any:
        """A tensor with no axes can play a float well enough for the exact gradient, but not for a proof."""
        if not (self.memory.is_traced(tensor) and tensor.is_floating_point()):
            return original(tensor)
        with _disable_current_modes():
            self.memory.read(tensor).concrete()
        return tensor.detach().reshape(()).to(torch.float64, copy=True)

    def tolist(self, original: Any, tensor: Tensor) -> Any:
        return [each.tolist() for each in tensor.detach()] if tensor.ndim else tensor.item()

    def numpy(self, original: Any, tensor: Tensor, **options: Any) -> Any:
        """The NumPy tracer takes over, on the same memory."""
        with _disable_current_modes():
            if self.memory.is_traced(tensor) or (tensor.is_floating_point() and storage_of(tensor).resizable()):
                return self.memory.writable(tensor).view()
            self.memory.release(tensor)
            return original(tensor, **options)

    def tensor(self, original: Any, data: Any, *args: Any, **options: Any) -> Tensor:
        if type(data) in (list, tuple) and any(isinstance(each, Tensor) for each in data):
            data = torch.stack([torch.as_tensor(each).reshape(()) for each in data]).detach()
            return torch.as_tensor(data, *args, **options)
        if next(symbols_in(data), None) is None:
            return original(data, *args, **options)
        array = lifted(data, self.tracer.look)
        with _disable_current_modes():
            tensor = torch.from_numpy(np.ones(array.shape, array.dtype)).clone()
            self.memory.share(tensor, array)
        is_shared = is_symbolic(data) and original.__name__ != "tensor"
        return torch.as_tensor(tensor if is_shared else tensor.clone(), *args, **options)
