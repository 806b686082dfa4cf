"""Textbook steps and closed forms. They are not trusted: the kernel checks each."""
