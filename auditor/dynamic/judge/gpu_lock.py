"""Takes turns on a GPU with every other kbaudit process on the machine. The kernel frees a dead holder's locks."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Iterator

from auditor.dynamic.judge.outside import open_lock_file


class _ThreadState(threading.local):
    mode = fcntl.LOCK_UN
    is_brief = False
    files: tuple[int, ...] = ()
    waited_s = 0.0


class GpuLock:
    """With no `uuid`, which is on the CPU, it never waits."""

    def __init__(self, uuid: str | None) -> None:
        self._uuid = uuid
        self._thread = _ThreadState()
        self._of_each_thread: list[LockFiles] = []

    def close(self) -> None:
        for files in self._of_each_thread:
            files.close()

    def shared(self) -> contextlib.AbstractContextManager[None]:
        """For GPU work whose speed does not matter."""
        return self._holding(fcntl.LOCK_SH)

    @contextlib.contextmanager
    def briefly(self) -> Iterator[None]:
        """Shared, but between two measurements rather than after all that wait: for a moment that starts a build."""
        self._thread.is_brief = True
        try:
            with self.shared():
                yield
        finally:
            self._thread.is_brief = False

    def alone(self) -> contextlib.AbstractContextManager[None]:
        """For measuring."""
        return self._holding(fcntl.LOCK_EX)

    def stop_measuring(self) -> None:
        """Shares the GPU for the rest of `alone`."""
        self._switch(fcntl.LOCK_SH)

    def released(self) -> contextlib.AbstractContextManager[None]:
        """For work on the CPU, such as a build. A measurement is not interrupted."""
        if self.is_alone:
            return contextlib.nullcontext()
        return self._holding(fcntl.LOCK_UN)

    @property
    def is_wanted(self) -> bool:
        """Another audit waits to measure, and this thread is in its way."""
        if self._uuid is None or self._thread.mode != fcntl.LOCK_SH:
            return False
        queue = self._thread.files[-1]
        is_free = try_to_take(queue)
        fcntl.flock(queue, fcntl.LOCK_UN)
        return not is_free

    def give_way(self) -> None:
        """Between two calls, so that a measurement waits for one call of each sharer and not for a whole audit."""
        if self.is_wanted:
            was_brief, self._thread.is_brief = self._thread.is_brief, False
            with self.released():
                pass
            self._thread.is_brief = was_brief

    @property
    def waited_s(self) -> float:
        """By this thread so far."""
        return self._thread.waited_s

    @property
    def is_held(self) -> bool:
        return self._thread.mode != fcntl.LOCK_UN

    @property
    def is_alone(self) -> bool:
        return self._thread.mode == fcntl.LOCK_EX

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Counts towards `waited_s`."""
        started = time.monotonic()
        yield
        self._thread.waited_s += time.monotonic() - started

    def _wait_for(self, fd: int, mode: int) -> None:
        with self.waiting():
            fcntl.flock(fd, mode)

    @contextlib.contextmanager
    def _holding(self, mode: int) -> Iterator[None]:
        before = self._thread.mode
        self._switch(mode)
        try:
            yield
        finally:
            self._switch(before)

    def _switch(self, mode: int) -> None:
        if self._uuid is None or mode == self._thread.mode:
            return
        if not self._thread.files:
            self._of_each_thread.append(files := LockFiles(self._uuid))
            self._thread.files = files["use"], files["turn"], files["queue"]
        use, turn, queue = self._thread.files
        for file in self._thread.files:
            fcntl.flock(file, fcntl.LOCK_UN)
        # Sharers stay out while anyone waits to measure. Measurements then run back to back, and sharers together.
        if mode == fcntl.LOCK_EX:
            self._wait_for(queue, fcntl.LOCK_SH)
            # They line up here, so that a brief sharer is next in line for `use`.
            self._wait_for(turn, fcntl.LOCK_EX)
        elif mode == fcntl.LOCK_SH and not self._thread.is_brief:
            self._wait_for(queue, fcntl.LOCK_EX)
        self._wait_for(use, mode)
        if mode == fcntl.LOCK_SH:
            fcntl.flock(queue, fcntl.LOCK_UN)
        self._thread.mode = mode


class LockFiles:
    """A GPU's, by name. Each is opened when it is first needed."""

    def __init__(self, uuid: str | None) -> None:
        self._uuid = uuid
        self._files: dict[str, int] = {}

    def __getitem__(self, name: str) -> int:
        if name not in self._files:
            self._files[name] = open_lock_file(f"{self._uuid}-{name}")
        return self._files[name]

    @contextlib.contextmanager
    def first_in(self, queue: str, lock: GpuLock) -> Iterator[None]:
        """The wait counts towards the lock's `waited_s`."""
        with lock.waiting():
            fcntl.flock(self[queue], fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self[queue], fcntl.LOCK_UN)

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])


def try_to_take(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
