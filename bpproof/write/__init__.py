"""Printers for mathematics, documents and reports. They format, and never simplify."""
