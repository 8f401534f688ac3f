"""Keeps the workers of one GPU from starting all at once."""

import contextlib
import time
from collections.abc import Iterator

from auditor.dynamic.judge.gpu_lock import GpuLock, LockFiles

_BETWEEN_STARTS_S = 0.15
"""About what the driver takes to make a context. It works on all at once, so a crowd all waits long."""


@contextlib.contextmanager
def starting_a_worker(uuid: str | None, lock: GpuLock) -> Iterator[None]:
    """With no `uuid`, which is on the CPU, it never waits."""
    if uuid is None:
        yield
        return
    with contextlib.closing(LockFiles(uuid)) as files, files.first_in("start-queue", lock):
        yield
        time.sleep(_BETWEEN_STARTS_S)
