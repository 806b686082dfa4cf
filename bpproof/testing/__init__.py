"""Checking a hand-written backward pass. docs/gradcheck.md gives the argument behind each verdict."""
