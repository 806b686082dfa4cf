"""How a command ends."""

from __future__ import annotations

import os
from enum import IntEnum

from bpproof.model.source import InputError, Span


class Status(IntEnum):
    PROVED = 0
    REFUTED = 1
    FAULTY = 2
    UNDECIDED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def as_input_error(error: Exception, file: str = "") -> InputError:
    """Any failure as a message in place of a traceback."""
    if isinstance(error, InputError):
        return error
    if os.environ.get("BPPROOF_DEBUG"):
        raise error
    span = start_of(file) if file else None
    if isinstance(error, OSError):
        return InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error), span)
    help = "this is a fault in bpproof; please report it, with the traceback that BPPROOF_DEBUG=1 shows"
    return InputError(f"internal error: {type(error).__name__}: {error}", span, help)


def start_of(file: str) -> Span:
    return Span(file, 1, 0, 1, 0)
