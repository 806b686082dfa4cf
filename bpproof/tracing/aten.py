"""Tracing PyTorch. The code runs on real tensors, and each ATen operation is repeated on stand-ins for their memory.

What is traced is the storage, not the tensor. So views, in-place writes, `.data`, `.detach()` and saved tensors need
no rules, and cannot lose a dependence. The real numbers serve only to give each result its shape, strides and dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from bpproof.tracing.array import is_symbolic
from bpproof.tracing.aten_memory import Memory, storage_of, tensor_like
from bpproof.tracing.aten_rules import RULES
from bpproof.tracing.graph import Look, Node, Untraceable

RESHAPES = {"_unsafe_view", "is_same_size", "unsafe_split", "unsafe_split_with_sizes"}
"""Those that read no entries, though their schemas do not say so."""
FACTORIES = {"zeros", "ones", "full", "empty", "empty_strided", "empty_permuted", "rand", "randn", "randint"}


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import Dynamo, which takes seconds


class Casts(_Mode):
    """Notes the float types to which the code converts floats, since the coarsest limits its accuracy."""

    def __init__(self) -> None:
        super().__init__()
        self.dtypes: set[torch.dtype] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten._to_copy.default and args[0].is_floating_point() and result.is_floating_point():
            self.dtypes.add(result.dtype)
        return result


class Tracer(_Mode):
    def __init__(self, look: Look) -> None:
        super().__init__()
        self._look, self._has_looked = look, False
        self._expanding: set[Any] = set()
        self.memory = Memory(self.look)
        self.failure: Exception | None = None
        """Kept, since the traced code may catch it and go another way than it does when it is run."""

    def look(self, node: Node) -> np.ndarray:
        self._has_looked |= node.varies
        return self._look(node)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._traced(func, args, kwargs or {})
        except Exception as error:
            self.failure = self.failure or error
            raise

    def _traced(self, func: Any, args: Any, options: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__ if func.namespace == "aten" else func.name()
        base = name.removesuffix("_")
        if _is_an_alias(func):
            with self:
                return func.decompose(*args, **options)
        if func.is_view or torch.Tag.inplace_view in func.tags or name in RESHAPES:
            result = func(*args, **options)
            if not all(storage_of(view) is storage_of(args[0]) for view in tensors_in(result)):
                raise Untraceable(f"it uses `{name}`, which made a copy where a view was expected")
            return result
        if (made := name.removeprefix("new_").removesuffix("_like")) in FACTORIES and "out" not in options:
            result = func(*args, **options)
            # What is read before it is written must not pass for a number.
            result = result.fill_(torch.nan) if "empty" in made and result.is_floating_point() else result
            return self.memory.watched(result)
        if not any(map(self.memory.is_traced, tensors_in((args, options)))):
            return self.memory.watched(self._run(func, args, options))
        outs = {argument.name for argument in func._schema.arguments if argument.is_out}
        given = {key: value for key, value in options.items() if key not in outs}
        values: Any = NotImplemented
        if base in RULES:
            operands, settings = tree_map_only(torch.Tensor, self.memory.read, (args, given))
            self._has_looked = False
            values = RULES[base](*operands, **settings)
        if values is NotImplemented:
            return self._expanded(func, name, args, options)
        return self._recorded(func, args, options, values)

    def _recorded(self, func: Any, args: Any, options: dict[str, Any], values: Any) -> Any:
        if not isinstance(func._schema.returns[0].type, torch.TensorType):
            return values
        is_fresh = not func._schema.is_mutable
        if func is torch.ops.aten.nonzero.default:
            return torch.tensor(values, device=args[0].device)
        if self._has_looked:  # a mask can decide a shape
            args = (args[0], *tree_map_only(torch.Tensor, self._as_looked, args[1:]))
        result = self._run(func, args, options)
        for tensor, value in zip(result, values, strict=True) if type(values) is tuple else [(result, values)]:
            if tensor is not None and value is not None:
                self.memory.write(tensor, value, is_fresh)
        return self.memory.watched(result)

    def _as_looked(self, tensor: torch.Tensor) -> torch.Tensor:
        value = self.memory.read(tensor) if tensor.dtype == torch.bool else None
        return tensor_like(value.concrete(), tensor) if is_symbolic(value) else tensor  # type: ignore[union-attr]

    def _run(self, func: Any, args: Any, options: dict[str, Any]) -> Any:
        with self.memory.opened(tensors_in((args, options))):
            return func(*args, **options)

    def _expanded(self, func: Any, name: str, args: Any, options: dict[str, Any]) -> Any:
        """An operation with no rule may be made of others: in PyTorch's own tables, or in the user's Python."""
        expansion = None if func in self._expanding else _expansion(func, tensors_in((args, options))[0])
        if expansion is None:
            raise Untraceable(f"it uses the operation `{name}`, for which there is no rule")
        self._expanding.add(func)
        try:
            with self:
                return expansion(*args, **options)
        finally:
            self._expanding.remove(func)


def _is_an_alias(func: Any) -> bool:
    """Such an overload only calls others. It may copy though it is marked as a view, as `reshape` does."""
    return func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


def _expansion(func: Any, operand: torch.Tensor) -> Callable[..., Any] | None:
    keys = torch._C.DispatchKey
    if torch.Tag.nondeterministic_seeded in func.tags:
        return None
    if func in decomposition_table:
        return decomposition_table[func]
    if func.namespace != "aten" or func.has_kernel_for_dispatch_key(keys.CompositeExplicitAutograd):
        backend = torch._C.DispatchKeySet(getattr(keys, torch._C._dispatch_key_for_device(operand.device.type)))
        return lambda *args, **options: func.redispatch(backend, *args, **options)
    return None


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
