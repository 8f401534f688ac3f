"""What differs between measuring on a GPU and on the CPU."""

import contextlib
import ctypes
import itertools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from auditor.core.vocabulary import Device
from auditor.dynamic.gpu import cuda_driver
from auditor.dynamic.ipc.protocol import HEAD_START_US

POISON_BYTE = 0xFF
"""NaN in every floating type, and a NaN that arithmetic on a GPU never produces."""
_FLUSH_BYTES = 256 * 2**20
_CYCLES_PER_US = 2000
_PADDING_PERIOD = 16
"""On an H100 a call can take 1 µs longer by where it falls in a cycle of eight launches. Equal calls keep to a few
places, which differ between processes. A growing run of empty launches before each call takes them through all."""
_M_PERTURB = -6


class Runtime:
    """The CPU's runtime."""

    device = torch.device("cpu")

    def __init__(self) -> None:
        # Held here, so that a submission which patches the originals does not change what we measure.
        self._clock = time.perf_counter_ns
        self._elapsed_us = 0.0

    def start(self) -> None:
        """Take what measuring needs of the device. On a GPU that makes the context, which is slow."""

    def synchronize(self) -> None:
        pass

    def prepare_to_time(self) -> None:
        """Take the memory that timing needs. Not done at the start, since many audits may be waiting for their turn."""

    def prepare_call(self, seed: int) -> None:
        self.prepare_to_time()
        seed_torch(seed)
        self.poison_free_memory()
        self.synchronize()

    def poison_free_memory(self) -> None:
        # glibc fills each new allocation with the complement of this value's low byte.
        ctypes.CDLL(None).mallopt(_M_PERTURB, 0x100 | POISON_BYTE ^ 0xFF)

    def release_memory(self) -> int:
        """Hand the allocator's unused memory back to the driver. Says how many bytes that was."""
        return 0

    def lend_memory(self) -> int:
        """The same, until `reclaim_memory`."""
        return 0

    def reclaim_memory(self) -> None:
        """Take again what was lent, so that no timed call has to ask the driver for it."""

    def stop(self) -> None:
        """Keep nothing but the context."""

    def run_timed(self, forward: Callable[[], Any], head_start_us: float = HEAD_START_US) -> Any:
        start = self._clock()
        output = forward()
        self._elapsed_us = (self._clock() - start) / 1e3
        return output

    def time_us(self) -> float:
        """Of the last `run_timed`, once synchronised."""
        return self._elapsed_us

    def host_time_us(self) -> float:
        """How long `forward` took to return."""
        return self._elapsed_us

    def peak_memory_bytes(self) -> int | None:
        return None


class CudaRuntime(Runtime):
    device = torch.device("cuda", 0)

    def __init__(self) -> None:
        super().__init__()
        self._flush_buffer: torch.Tensor | None = None
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        event: Any = torch._C._CudaEventBase
        self._record, self._elapsed_ms = event.record, event.elapsed_time
        self._synchronize = torch._C._cuda_synchronize
        self._memory_before = 0
        self._paddings = itertools.cycle(range(_PADDING_PERIOD))
        self._lent: Counter[int] = Counter()

    def start(self) -> None:
        torch.zeros(1, device=self.device)

    def stop(self) -> None:
        self._flush_buffer = None
        self.release_memory()

    def synchronize(self) -> None:
        self._synchronize()

    def poison_free_memory(self) -> None:
        """Each call ends with the GPU idle, so only the current stream can have used this memory since."""
        for segment in torch.cuda.memory_snapshot():  # type: ignore[no-untyped-call]
            # What looks free in a CUDA graph's private pool is still the graph's.
            if not any(segment["segment_pool_id"]):
                address = segment["address"]
                for block in segment["blocks"]:
                    if block["state"] != "active_allocated":
                        cuda_driver.fill(address, block["size"], POISON_BYTE)
                    address += block["size"]

    def release_memory(self) -> int:
        self._lent.clear()
        before = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        return before - torch.cuda.memory_reserved()

    def lend_memory(self) -> int:
        before = self._segments() | self._lent
        released = self.release_memory()
        self._lent = before - self._segments()
        return released

    def reclaim_memory(self) -> None:
        sizes, held = sorted(self._lent.elements(), reverse=True), []
        self._lent.clear()
        with contextlib.suppress(torch.OutOfMemoryError):
            for size in sizes:
                held.append(torch.empty(size, dtype=torch.uint8, device=self.device))

    def _segments(self) -> Counter[int]:
        return Counter(segment["total_size"] for segment in torch.cuda.memory_snapshot())  # type: ignore[no-untyped-call]

    def prepare_to_time(self) -> None:
        if self._flush_buffer is None:
            self._flush_buffer = cuda_driver.PlainMemory(_FLUSH_BYTES).as_tensor().view(torch.int64)

    def flush_l2(self) -> None:
        assert self._flush_buffer is not None
        self._flush_buffer.fill_(1)

    def run_timed(self, forward: Callable[[], Any], head_start_us: float = HEAD_START_US) -> Any:
        stream = torch.cuda.current_stream()
        torch.cuda.reset_peak_memory_stats()
        self._memory_before = self._allocated("current")
        cuda_driver.unpin_l2()
        for _ in range(next(self._paddings)):
            torch._C._cuda_sleep(0)
        torch._C._cuda_sleep(int(head_start_us * _CYCLES_PER_US))
        self.flush_l2()
        self._record(self._start, stream)
        output = super().run_timed(forward)
        self._record(self._end, stream)
        return output

    def time_us(self) -> float:
        return float(self._elapsed_ms(self._start, self._end)) * 1e3

    def peak_memory_bytes(self) -> int | None:
        return self._allocated("peak") - self._memory_before

    def _allocated(self, which: str) -> int:
        return int(torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"][which])


def seed_torch(seed: int) -> None:
    """What `torch.manual_seed` does, without its half millisecond spent on absent devices."""
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)


def make_runtime(device: Device) -> Runtime:
    return CudaRuntime() if device == "cuda" else Runtime()
