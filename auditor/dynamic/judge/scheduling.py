"""What Linux's scheduler does to the threads that are being timed."""

import contextlib
import ctypes
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


@contextlib.contextmanager
def on_one_core(pids: Iterable[int]) -> Iterator[None]:
    """For the main threads of processes that run by turns. Cores differ, by their caches and their neighbours' load."""
    core, before = ctypes.CDLL(None).sched_getcpu(), {}
    try:
        for pid in pids:
            with contextlib.suppress(OSError, ValueError):
                before[pid] = os.sched_getaffinity(pid)
                os.sched_setaffinity(pid, {core})
        yield
    finally:
        for pid, cores in before.items():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(pid, cores)


def waits_for_a_core_ns(pids: Iterable[int]) -> dict[str, int]:
    """How long each thread of these processes has been ready to run and not run. Empty where the system cannot say."""
    waits = {}
    for pid in pids:
        for file in Path(f"/proc/{pid}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                waits[file.parent.name] = int(file.read_bytes().split()[1])
    return waits
