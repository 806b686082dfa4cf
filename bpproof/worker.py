"""Hard limits on time and memory. FLINT ignores signals and can abort, so the work runs in a child process."""

from __future__ import annotations

import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn, TypeVar

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

MEMORY = 4 << 30
"""Bytes that the child may add to what it inherits."""


@dataclass(frozen=True)
class Stopped:
    reason: str


def limited(work: Callable[[Job], Outcome], jobs: Sequence[Job], seconds: float | None) -> Iterator[Outcome | Stopped]:
    """`work(job)` for each job in turn, in one child. After a job that is stopped, a new child takes the rest.

    With no time limit, or on a system that cannot fork, the work runs in this process.
    """
    if seconds is None or not hasattr(os, "fork"):
        yield from map(work, jobs)
        return
    done = 0
    while done < len(jobs):
        for outcome in _in_child(work, jobs[done:], seconds):
            done += 1
            yield outcome


def _in_child(work: Callable[[Job], Outcome], jobs: Sequence[Job], seconds: float) -> Iterator[Outcome | Stopped]:
    receiver, sender = Pipe(duplex=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads; the child takes none of their locks
        child = os.fork()
    if not child:
        receiver.close()
        _serve(work, jobs, sender, seconds)
    sender.close()
    try:
        for _ in jobs:
            if not receiver.poll(seconds):
                yield Stopped(f"the time limit of {seconds:g} s ran out")
                return
            outcome = receiver.recv()
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
    except EOFError:
        yield Stopped("the work on it ran out of memory, or ended its process")
    finally:
        receiver.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _serve(work: Callable[[Job], Outcome], jobs: Sequence[Job], sender: Connection, seconds: float) -> NoReturn:
    try:
        _limit_memory()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for job in jobs:
            signal.alarm(min(int(seconds), 10**6) + 5)  # so that an orphan cannot run for ever
            try:
                outcome: object = work(job)
            except MemoryError:
                break
            except Exception as error:
                outcome = error
            signal.alarm(0)
            sender.send(outcome)
    finally:
        os._exit(0)


def _limit_memory() -> None:
    import resource

    with suppress(OSError, ValueError):  # only Linux reports and enforces this; a lower limit stays
        inherited = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or soft > inherited + MEMORY:
            resource.setrlimit(resource.RLIMIT_AS, (inherited + MEMORY, hard))
