"""What the checker is given: a forward and a backward pass that it can run, and perhaps trace."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from bpproof.tracing.graph import Look, Node

Point = Mapping[str, np.ndarray]


class Subject(ABC):
    """Real arrays are known by name. Integer inputs and options are the subject's own affair.

    No method may change the arrays that it is given. A gradient is None for an input that is not differentiated.
    """

    inputs: dict[str, np.ndarray]
    fixed: tuple[str, ...] = ()
    """The names of the integer inputs and options, for the report."""

    @abstractmethod
    def forward(self, point: Point) -> list[np.ndarray]:
        """The real outputs."""

    @abstractmethod
    def backward(self, point: Point, grad_outputs: Sequence[np.ndarray]) -> dict[str, np.ndarray | None]: ...

    @abstractmethod
    def traced_forward(self, point: Mapping[str, Node], look: Look) -> list[Node]:
        """Raises Untraceable if it cannot be done."""

    @abstractmethod
    def traced_backward(
        self, point: Mapping[str, Node], grad_outputs: Sequence[Node], look: Look
    ) -> dict[str, Node | None]:
        """Raises Untraceable if it cannot be done."""

    @property
    def epsilon(self) -> float:
        """The spacing of the coarsest floats in use, at 1."""
        return max(float(np.finfo(array.dtype).eps) for array in self.inputs.values())

    def rounded(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        """The nearest values that can stand in for `like`, an input or an output."""
        return np.asarray(values, like.dtype)
