"""Mini-batch gradient descent on the lambdified gradients."""

from bpproof.training.archives import load_params

__all__ = ["load_params"]
