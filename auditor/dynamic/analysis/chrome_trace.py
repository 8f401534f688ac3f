"""Cuts the profiler's trace into calls.

Each call has three marker kernels on the caller's stream: before `forward`, after it, and once the GPU is idle.
CUPTI numbers its correlations in the order of the host's calls, so those place a launch whatever the clocks say.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from auditor.core.errors import AuditError
from auditor.dynamic.evidence import GpuEvent, Trace

Event = dict[str, Any]
_MARKERS_PER_CALL = 3
_MAX_NAME_CHARS = 2000
_WAITS = ("Synchronize", "Wait")
_POLL = "Query"


def read_calls(events: Iterable[Event], marker_label: str, calls: int) -> list[Trace]:
    timeline = _Timeline(events)
    markers = timeline.markers(marker_label)
    if len(markers) != _MARKERS_PER_CALL * calls:
        raise AuditError(f"the profiler recorded {len(markers)} of our {_MARKERS_PER_CALL * calls} marker kernels")
    return [timeline.call(*markers[at : at + _MARKERS_PER_CALL]) for at in range(0, len(markers), _MARKERS_PER_CALL)]


def _correlation(event: Event) -> int:
    return int(event.get("args", {}).get("correlation", -1))


def _end(event: Event) -> float:
    return float(event["ts"] + event["dur"])


def _contains(outer: Event, inner: Event) -> bool:
    return bool(outer["tid"] == inner["tid"] and outer["ts"] <= inner["ts"] <= _end(outer))


class _Timeline:
    def __init__(self, events: Iterable[Event]) -> None:
        kinds: dict[str, list[Event]] = defaultdict(list)
        for event in sorted((event for event in events if event.get("ph") == "X"), key=lambda e: (e["ts"], -e["dur"])):
            kinds[event.get("cat", "")].append(event)
        self._annotations = kinds["user_annotation"]
        self._work = sorted(kinds["kernel"] + kinds["gpu_memcpy"] + kinds["gpu_memset"], key=lambda e: e["ts"])
        self._api = {_correlation(event): event for event in kinds["cuda_runtime"] + kinds["cuda_driver"]}
        self._waits = [at for at, event in self._api.items() if any(word in event["name"] for word in _WAITS)]
        self._polls = [at for at, event in self._api.items() if _POLL in event["name"]]
        self._ops = _op_chains(kinds["cpu_op"])

    def markers(self, label: str) -> list[Event]:
        spans = [event for event in self._annotations if event["name"] == label]
        launches = {at for at, event in self._api.items() if any(_contains(span, event) for span in spans)}
        return sorted((event for event in self._work if _correlation(event) in launches), key=_correlation)

    def call(self, start: Event, returned: Event, settled: Event) -> Trace:
        origin = _end(start)
        streams = {start["args"]["stream"]: 0}
        first, return_at, last = map(_correlation, (start, returned, settled))
        last_wait = max((at for at in self._waits if first < at < return_at), default=first)
        last_poll = max((at for at in self._polls if first < at < return_at), default=first)
        # The trace lacks a poll's answer, so it counts if the work had ended by then. The GPU's clock can be
        # ahead of the host's, but by no more than the last marker seems to start after its launch.
        polled_until = _end(self._api[last_poll]) + settled["ts"] - self._api[last]["ts"]
        # Our own copy of the output follows the last marker, so all between the markers is the call's.
        events = tuple(
            GpuEvent(
                name=event["name"][:_MAX_NAME_CHARS],
                is_kernel=event["cat"] == "kernel",
                stream=streams.setdefault(event["args"]["stream"], len(streams)),
                start_us=round(event["ts"] - origin, 3),
                time_us=float(event["dur"]),
                api=self._api[at]["name"] if at in self._api else None,
                ops=self._ops.get(event["args"].get("External id"), ()),
                after_return=at > return_at,
                waited_for=at < last_wait or (at < last_poll and _end(event) <= polled_until),
            )
            for event in self._work
            if first < (at := _correlation(event)) < last and at != return_at
        )
        return Trace(events=events, returned_us=round(returned["ts"] - origin, 3))


def _op_chains(ops: list[Event]) -> dict[int, tuple[str, ...]]:
    """Each operator's external id, with the names of the operators round it and its own."""
    chains = {}
    stacks: dict[object, list[Event]] = defaultdict(list)
    for op in ops:
        stack = stacks[op["tid"]]
        while stack and op["ts"] >= _end(stack[-1]):
            stack.pop()
        stack.append(op)
        if external_id := op.get("args", {}).get("External id"):
            chains[external_id] = tuple(event["name"] for event in stack)
    return chains
