"""Trusted: a model at one point, in ball arithmetic, with its own differentiation."""
