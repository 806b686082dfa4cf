"""Turning code that computes with arrays into a graph of a few primitives."""
