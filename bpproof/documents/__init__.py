"""Checking the mathematics of a LaTeX, Markdown or notebook file. docs/documents.md describes the stages."""
