"""A model as the reference for a forward pass."""

from __future__ import annotations

from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from bpproof import library
from bpproof.model.model import Model
from bpproof.model.source import InputError
from bpproof.numeric.generated import unshared
from bpproof.numeric.lambdify import Outputs
from bpproof.numeric.wanted import read_all
from bpproof.read.bp import load
from bpproof.tracing import operations as op
from bpproof.tracing.array import is_symbolic
from bpproof.tracing.interception import intercepted


class Reference(Outputs):
    """One quantity of a model or of a library entry, as a function that gradcheck can trace.

    `Reference("layer_norm", "y", "x gamma beta", eps=1e-5)` takes those three by position. Where arguments have more
    axes than in the model, the leading ones are a batch.
    """

    def __init__(self, model: Model | str, output: str, arguments: str, /, **fixed: Any) -> None:
        model = model if isinstance(model, Model) else load(library.entry(model))
        super().__init__(model, read_all(model, output), alone=True)
        self._names, self._fixed = arguments.replace(",", " ").split(), fixed
        self._ranks = {name: len(clauses[0].axes) for name, clauses in model.network.clauses.items()}
        self._traceable = _for_stand_ins(self.program.function)

    def __call__(self, /, *values: Any, **more: Any) -> Any:
        if len(values) != len(self._names):
            raise InputError(f"the reference takes {', '.join(self._names)}, and was given {len(values)} arguments")
        return self._on_batch(self._fixed | more | dict(zip(self._names, values, strict=True)))

    def _on_batch(self, given: dict[str, Any]) -> Any:
        extra = {name: x.ndim - self._ranks[name] for name, x in given.items() if name in self._ranks and _is_array(x)}
        batched = [name for name, count in extra.items() if 0 < count == max(extra.values())]
        if not batched:
            return self._on_one(given)
        rows = zip(*[given[name] for name in batched], strict=True)
        return np.stack([self._on_batch(given | dict(zip(batched, row, strict=True))) for row in rows])

    def _on_one(self, given: dict[str, Any]) -> Any:
        """Zeros go through the checks on shapes, and the stand-ins then take their places."""
        stand_ins = {name: value for name, value in given.items() if is_symbolic(value)}
        checked, _ = self._arguments(given | {name: np.zeros(value.shape) for name, value in stand_ins.items()})
        arguments = [stand_ins.get(name, value) for name, value in zip(self.program.arguments, checked, strict=True)]
        if not stand_ins:
            return self.program.function(*unshared(arguments))[0]
        with intercepted(next(iter(stand_ins.values())).look, [self._traceable]):
            return self._traceable(*unshared(arguments))[0]


def _for_stand_ins(function: Any) -> FunctionType:
    """Generated code, without the two functions in it that go through Python's floats."""
    numpy, erf = ModuleType("numpy"), function.__globals__["erf"]
    vars(numpy).update(vars(np), float64=lambda x: x if is_symbolic(x) else np.float64(x))
    changes = {"numpy": numpy, "erf": lambda x: x.like(op.apply("erf", x.node)) if is_symbolic(x) else erf(x)}
    return FunctionType(function.__code__, function.__globals__ | changes)


def _is_array(value: Any) -> bool:
    return is_symbolic(value) or isinstance(value, np.ndarray)
