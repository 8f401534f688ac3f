"""Profiles calls on the GPU, between marker kernels that show where the caller's stream was."""

import contextlib
import functools
import json
import secrets
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from auditor.core.errors import LimitError
from auditor.dynamic.analysis.chrome_trace import Event, read_calls
from auditor.dynamic.evidence import Trace
from auditor.dynamic.ipc.channel import MAX_MESSAGE_BYTES
from auditor.dynamic.ipc.protocol import CallResult, CallSpec
from auditor.dynamic.measuring.caller import Caller, Model
from auditor.dynamic.measuring.runtime import CudaRuntime

Profiled = tuple[list[CallResult], list[Trace]]

_KEY_BYTES = 200
_HOLD_CYCLES = 4_000_000
"""About 2 ms, in which the host queues the call's work, so that its order on the GPU owes nothing to luck."""


class Markers:
    def __init__(self, runtime: CudaRuntime) -> None:
        self._runtime = runtime
        self.label = f"marker-{secrets.token_hex(8)}"

    def run(self, forward: Callable[[], Any], inputs: list[torch.Tensor]) -> Any:
        stream = torch.cuda.current_stream()
        torch._C._cuda_sleep(_HOLD_CYCLES)
        self._runtime.flush_l2()
        self._mark(1)
        output = forward()
        with torch.cuda.stream(stream):
            self._mark(1)
        return output

    def settled(self) -> None:
        self._mark(1)

    def _mark(self, cycles: int) -> None:
        with record_function(self.label):
            torch._C._cuda_sleep(cycles)


@functools.cache
def warm_up_profiler() -> None:
    """Its first start takes most of a second, which need not be spent while the GPU is reserved."""
    with _profiler():
        pass


@contextlib.contextmanager
def recording() -> Iterator[list[Event]]:
    """Afterwards the list holds the profiler's events."""
    events: list[Event] = []
    with _profiler() as profiler:
        yield events
    events += _events_of(profiler)


def profile_calls(caller: Caller, model: Model, slots: Sequence[CallSpec], *, grad: bool = False) -> Profiled:
    return record_calls(caller, model, slots, grad=grad)()


def record_calls(
    caller: Caller, model: Model, slots: Sequence[CallSpec], *, grad: bool = False
) -> Callable[[], Profiled]:
    """Gives a function that reads the recording. That needs no GPU, and takes seconds for ten thousand launches."""
    assert isinstance(caller.runtime, CudaRuntime)
    markers = Markers(caller.runtime)
    with _profiler() as profiler:
        results = [caller.call(model, slot, markers, grad=grad) for slot in slots]
    return lambda: _with_traces(results, read_calls(_events_of(profiler), markers.label, len(slots)))


def _profiler() -> profile:
    return profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])


def _events_of(profiler: profile) -> list[Event]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        return list(json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"])


def _with_traces(results: list[CallResult], traces: list[Trace]) -> Profiled:
    # A reply past the limit would look like the submission's interference.
    if sum(len(repr(event)) + _KEY_BYTES for trace in traces for event in trace.events) > MAX_MESSAGE_BYTES:
        raise LimitError(f"a profile of {len(traces[0].events):,} launches is past the limit of one message")
    pairs = zip(traces, results, strict=True)
    return results, [replace(trace, own_launches=result.behaviour.own_launches) for trace, result in pairs]


def with_true_names(trace: Trace, built: Collection[str]) -> Trace:
    """The profiler spells a kernel named `kernel` with a capital, and takes one named `f` for a mangled `float`."""
    true_names = {"Kernel" if name == "kernel" else torch._C._demangle(name): name for name in built}
    true_names |= {name: name for name in built}
    return replace(
        trace, events=tuple(replace(each, name=true_names.get(each.name, each.name)) for each in trace.events)
    )
