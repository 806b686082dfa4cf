"""Checking files side by side, one process a core."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace

from bpproof.cli.files import Checked, Options, check
from bpproof.cli.status import Status, as_input_error


def check_all(files: Sequence[str], options: Options) -> Generator[Checked]:
    """In the order given. Closing the generator ends the processes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(cores, len(files)) < 2 or not hasattr(os, "fork"):
        yield from (check(file, options) for file in files)
        return
    # Forked, so that SymPy is imported once. Ctrl-C is the parent's to handle.
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(cores, len(files)), context, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    quiet = replace(options, progress=None)  # processes cannot share one line of a terminal
    try:
        for file, future in [(file, pool.submit(_check_until_ended, file, quiet)) for file in files]:
            try:
                yield future.result()
            except BrokenExecutor as error:
                yield Checked(file, error=as_input_error(error, file))
    finally:
        children = multiprocessing.active_children()
        for child in children:
            child.terminate()
        for child in children:  # one may miss the signal, and then wait for ever on a lock that another held
            child.join(1)
            child.kill()
        pool.shutdown()


def _check_until_ended(file: str, options: Options) -> Checked:
    """Being terminated unwinds the stack first, which ends the process that enforces the time limit."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return check(file, options)
    except KeyboardInterrupt:
        os._exit(Status.INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
