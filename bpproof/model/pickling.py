"""Pickling that keeps expressions as they were written. SymPy's own would turn `x / x` into 1 as it loads them."""

from __future__ import annotations

import io
import pickle
from functools import partial
from typing import Any

import sympy as sp
from sympy.core.relational import Relational

from bpproof.model import nodes


class _AsWritten(pickle.Pickler):
    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, (sp.Add, sp.Mul, sp.Pow)):
            return nodes.unevaluated, (type(x), x.args)
        if isinstance(x, (sp.Function, Relational)):
            return partial(x.func, evaluate=False), x.args
        return NotImplemented


def as_written(value: Any) -> bytes:
    """For `pickle.loads`."""
    _AsWritten(content := io.BytesIO()).dump(value)
    return content.getvalue()
