"""Saying what went wrong in a refuted claim. Everything here only guesses: a hint is given once the kernel proves it."""
