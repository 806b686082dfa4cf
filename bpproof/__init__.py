"""Derive, prove, typeset and run the mathematics of backpropagation.

Each name is imported when it is first used, so that the command line starts without SymPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# A public name must differ from every submodule's, or importing that submodule would replace it.
_EXPORTS = {
    "documents.check": "check_document",
    "model.model": "Model",
    "model.source": "InputError",
    "networks": "mlp",
    "notation": """d det diag entry eye inv kron matmul max_over maximum mean_over min_over minimum outer partial
        prod_over relu sigmoid softmax softplus stop sum_over trace transpose where""",
    "numeric.lambdify": "lambdify",
    "read.bp": "load loads",
    "report": "Report",
    "steps.derive": "derive",
    "training.train": "train",
    "testing.api": "gradcheck",
    "testing.oracle": "exact_gradient",
    "testing.models": "Reference",
    "verdicts": "verify",
    "write.latex": "latex",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from bpproof.documents.check import check_document as check_document
    from bpproof.model.model import Model as Model
    from bpproof.model.source import InputError as InputError
    from bpproof.networks import mlp as mlp
    from bpproof.notation import *  # noqa: F403
    from bpproof.numeric.lambdify import lambdify as lambdify
    from bpproof.read.bp import load as load
    from bpproof.read.bp import loads as loads
    from bpproof.report import Report as Report
    from bpproof.steps.derive import derive as derive
    from bpproof.testing.api import gradcheck as gradcheck
    from bpproof.testing.models import Reference as Reference
    from bpproof.testing.oracle import exact_gradient as exact_gradient
    from bpproof.training.train import train as train
    from bpproof.verdicts import verify as verify
    from bpproof.write.latex import latex as latex
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'bpproof' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"bpproof.{_HOMES[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
