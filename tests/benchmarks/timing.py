"""How benchmarks are timed and reported. Import this before NumPy, so that every contestant has one thread."""

import gc
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from time import process_time

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

PATIENCE = 2.0
"""A contestant that has used this many seconds gets no further round."""


@dataclass(frozen=True)
class Row:
    """CPU seconds for the same work: "bpproof" and each peer. A target is the least ratio of a peer's time to ours."""

    work: str
    seconds: dict[str, float]
    targets: dict[str, float] = field(default_factory=dict)

    def ratio(self, peer):
        return self.seconds[peer] / self.seconds["bpproof"]


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{rounded(seconds * scale)} {unit}"


def rounded(number):
    return f"{float(f'{number:.3g}'):,g}"


def least(timers, rounds=7):
    """Each timer's least result. They take turns, so that a busy spell falls on all alike."""
    times = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            if sum(times[name]) < PATIENCE:
                times[name].append(timer())
    return {name: min(each) for name, each in times.items()}


def cold(work, warm_up):
    """The seconds for `work()` in a new process, where no cache holds any of it.

    `warm_up` is a different job, which pays for the imports and for copying the memory that the process inherits.
    """
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(_timed, work, warm_up).result()


def _timed(work, warm_up):
    gc.freeze()  # or a collection would also search the other contestants' modules
    warm_up()
    start = process_time()
    work()
    return process_time() - start


@cache
def _bytecode():
    return TemporaryDirectory()


def process(*command, status=0):
    """The CPU seconds and peak bytes of a whole process and its children. Bytecode is kept, as after `pip install`."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _bytecode().name}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child:
        _, ending, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(ending), command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
