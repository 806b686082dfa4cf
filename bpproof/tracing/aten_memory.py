"""What the storage of each tensor holds, as far as the trace knows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from bpproof.tracing import operations as op
from bpproof.tracing.array import Symbolic, Traced, is_symbolic, lifted, node_of
from bpproof.tracing.graph import Look, Untraceable
from bpproof.tracing.indexing import Choice

Tensor = torch.Tensor
storage_of = torch._C.TensorBase.untyped_storage


def numbers_of(tensor: Tensor) -> np.ndarray:
    """A copy. NumPy has no bfloat16, so that is carried in float32."""
    wide = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    return tensor.detach().to("cpu", wide, copy=True, memory_format=torch.contiguous_format).numpy()


def dtype_for(tensor: Tensor) -> np.dtype:
    return numbers_of(torch.empty(0, dtype=tensor.dtype)).dtype


def tensor_like(values: Any, like: Tensor) -> Tensor:
    """With the dtype, the device and the order of axes in memory of `like`."""
    return torch.empty_like(like).copy_(torch.from_numpy(np.array(values, order="C")))


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride()


def _cells(offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """The place in the storage of each entry."""
    grid = np.ix_(*map(np.arange, shape))
    return np.asarray(sum((step * at for step, at in zip(strides, grid, strict=True)), offset), int)


@dataclass
class Contents:
    """`array` is what a tensor of this layout and dtype shows. It covers the whole storage."""

    array: Symbolic
    layout: tuple[Any, ...]
    dtype: torch.dtype

    def shown_by(self, tensor: Tensor) -> Symbolic:
        if tensor.dtype != self.dtype or storage_of(tensor).nbytes() != self.array.size * tensor.element_size():
            raise Untraceable("it resizes a tensor, or reads its bytes as another type")
        if _layout(tensor) == self.layout:
            return self.array
        entries = np.empty(self.array.size, int)
        entries[_cells(*self.layout)] = op.positions(self.array.shape)
        at = entries[_cells(*_layout(tensor))]
        if isinstance(self.array, Traced):
            return self.array.viewed(np.asarray(self.array.places.ravel()[at]))
        return self.array.moved(lambda places: places.ravel()[at])


class Memory:
    """Storage with no entry here holds constants, and its real numbers are the truth.

    Compiled code can reach a storage without any ATen operation. To notice that, each storage that the trace has met
    is marked copy-on-write: PyTorch drops the mark as soon as anyone takes a pointer through which it could write.
    """

    def __init__(self, look: Look) -> None:
        self.look = look
        self._contents: dict[int, Contents] = {}
        self._watched: dict[int, Tensor] = {}
        """A tensor on each storage, which also keeps its address from being used again."""

    def is_traced(self, tensor: Tensor) -> bool:
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise Untraceable("it uses a sparse tensor, or a subclass of Tensor")
        if tensor.is_complex() or tensor.is_neg():
            raise Untraceable("it computes with complex numbers")
        return _key(tensor) in self._contents

    def read(self, tensor: Tensor) -> Any:
        """A stand-in that shares its memory, or a plain array for constant integers and masks."""
        if self.is_traced(tensor):
            return self._contents[_key(tensor)].shown_by(tensor)
        with self.opened([tensor]):
            numbers = numbers_of(tensor)
        return lifted(numbers, self.look) if tensor.is_floating_point() else numbers

    def write(self, tensor: Tensor, value: Any, is_fresh: bool) -> None:
        dtype, shape = dtype_for(tensor), tuple(tensor.shape)
        value = (value if is_symbolic(value) else lifted(value, self.look)).astype(dtype)
        if not is_symbolic(value) and not self.is_traced(tensor):
            with self.opened([tensor]):
                tensor.copy_(torch.from_numpy(np.array(value)))
        elif is_fresh and tensor.numel() * tensor.element_size() == storage_of(tensor).nbytes():
            is_kept = type(value) is Choice and value.shape == shape
            self.share(tensor, value if is_kept else Traced(op.broadcast(node_of(value), shape), dtype, self.look))
        else:
            self.writable(tensor).assign(value)

    def share(self, tensor: Tensor, array: Symbolic) -> None:
        """From now on the tensor, which must fill its storage, shows this stand-in."""
        self._contents[_key(tensor)] = Contents(array, _layout(tensor), tensor.dtype)
        self.watched(tensor)

    def writable(self, tensor: Tensor) -> Traced:
        if not self.is_traced(tensor):
            if not storage_of(tensor).resizable():
                raise Untraceable("it writes to a tensor that shares its memory with a NumPy array")
            whole = tensor.as_strided([storage_of(tensor).nbytes() // tensor.element_size()], [1], 0)
            whole = tensor if tensor.is_contiguous() and tensor.numel() == whole.numel() else whole
            self.share(whole, lifted(self.read(whole), self.look))
        contents = self._contents[_key(tensor)]
        contents.array = lifted(contents.array, self.look)
        return self.read(tensor)

    def watched(self, result: Any) -> Any:
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and tensor.layout == torch.strided and _can_be_marked(tensor):
                self._watched[_key(tensor)] = tensor.detach()
                torch._lazy_clone(tensor)
        return result

    def release(self, tensor: Tensor) -> bool:
        """Stop watching it. Returns whether it was watched."""
        if self._watched.pop(_key(tensor), None) is None:
            return False
        if not torch._C._is_cow_tensor(tensor):  # type: ignore[attr-defined]
            raise Untraceable("it hands the memory of a tensor to compiled code")
        storage_of(tensor).data_ptr()
        return True

    @contextmanager
    def opened(self, tensors: Iterable[Tensor]) -> Iterator[None]:
        """While the tracer itself runs an operation on them."""
        released = [tensor for tensor in tensors if self.release(tensor)]
        yield
        self.watched(released)

    def close(self) -> None:
        for tensor in [*self._watched.values()]:
            self.release(tensor)


def _key(tensor: Tensor) -> int:
    return storage_of(tensor)._cdata


def _can_be_marked(tensor: Tensor) -> bool:
    return not tensor._is_zerotensor() and storage_of(tensor).resizable() and storage_of(tensor).nbytes() > 0
