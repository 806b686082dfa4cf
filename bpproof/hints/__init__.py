"""Saying what went wrong in a refuted claim. All here only guesses: a hint is given once the kernel has proved it."""
