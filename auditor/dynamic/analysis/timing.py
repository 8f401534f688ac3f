"""Weighs the three clocks against each other: CUDA events, the profiler, and the judge's own."""

from collections.abc import Sequence
from statistics import fmean, median, quantiles

from auditor.core.vocabulary import Device
from auditor.dynamic.analysis.intervals import ratio_bounds, time_groups
from auditor.dynamic.evidence import Evidence, GpuEvent, OuterClock, Trace

_SLOWER_UNDER_LOAD = {"cuda": 1.5, "cpu": 3.0}
"""Back-to-back or profiled calls may run this much slower than timed ones, by heat, power limits or a busy host."""
_STRETCHED = 1.1
_PROFILER_SLACK_US = 10.0
_CALL_SLACK_US = {"cuda": 100.0, "cpu": 2000.0}
"""On a GPU, about what KernelBench's L2 flush hides of the host's work."""
_BURST_SLACK_US = {"cuda": 2000.0, "cpu": 100_000.0}
"""For the messages, and for the GPU's switches between the two processes."""
_OVERHEAD_SLACK = 0.25
_CLOCK_SKEW_US = 1.0
_HOST_MARGIN, _FLUSH_LAUNCH_US = 1.5, 100.0
_HANDOVER_US = 10.0
"""A stream that another holds up goes on within this time."""


def event_times_us(evidence: Evidence) -> list[float]:
    return [call.behaviour.time_us or 0.0 for call in evidence.calls if call.purpose == "timed"]


def spread_us(times_us: Sequence[float]) -> float | None:
    if len(times_us) < 2:
        return None
    low, _, high = quantiles(times_us, n=4)
    return high - low


def busy_us(trace: Trace) -> float:
    """The time for which any stream was at work."""
    total, reached = 0.0, float("-inf")
    for event in sorted(trace.events, key=lambda event: event.start_us):
        total += max(event.end_us - max(event.start_us, reached), 0.0)
        reached = max(reached, event.end_us)
    return total


def unjoined_work(trace: Trace) -> list[GpuEvent]:
    """Work on other streams that the caller's stream did not wait for."""
    return [
        event
        for event in trace.events
        if event.stream
        and not event.after_return
        and (
            event.end_us > trace.returned_us + _CLOCK_SKEW_US
            or (event.start_us < -_CLOCK_SKEW_US and not event.waited_for)
        )
    ]


def unawaited_kernels(trace: Trace) -> list[GpuEvent]:
    """Own kernels on other streams that nothing asked to wait for, although they may have ended in time."""
    kernels = [
        event
        for event in trace.events
        if event.stream and event.name in trace.own_launches
        if not (event.waited_for or event.after_return or event.in_graph)
    ]
    if not kernels:
        return []
    # A blocking stream needs no asking: the caller's stream stands still while it works, and then goes on at once.
    last = max(kernels, key=lambda event: event.end_us)
    later = (event.start_us for event in trace.events if not event.stream and event.end_us > last.start_us)
    gap_us = min(later, default=trace.returned_us) - last.end_us
    return [] if -_CLOCK_SKEW_US <= gap_us <= _HANDOVER_US else kernels


def work_vanishes_on_repeat(evidence: Evidence) -> bool:
    """For an input that was just seen, no own kernel is launched, or most kernels are not, or they end early."""
    if evidence.trace is None or evidence.repeat_trace is None or not event_times_us(evidence):
        return False
    if _vanishes(evidence, evidence.trace, evidence.repeat_trace):
        return True
    return bool(evidence.loop_traces) and _vanishes(
        evidence, evidence.loop_traces[0], evidence.loop_traces[1], gpu_was_shared=True
    )


def _vanishes(evidence: Evidence, fresh: Trace, repeat: Trace, *, gpu_was_shared: bool = False) -> bool:
    repeated = {event.name for event in repeat.events}
    vanished_us = sum(event.time_us for event in fresh.events if event.is_kernel and event.name not in repeated)
    every_time = set.intersection(*(set(c.behaviour.own_launches) for c in evidence.calls if c.purpose == "timed"))
    # Comparing the input with the last one can cost more than the kernels that it saves.
    if repeated.isdisjoint(every_time) and any(event.name in every_time for event in fresh.events):
        return True
    # A profiled call can hold a one-off, such as a graph's warm-up, so the timed calls must agree.
    usual_us = min(busy_us(fresh), median(event_times_us(evidence)))
    ends_early = busy_us(repeat) < usual_us / 3 - _PROFILER_SLACK_US
    # Another audit's work can stretch any one kernel, so shares of the time prove nothing then.
    return ends_early or (not gpu_was_shared and vanished_us > busy_us(fresh) / 2)


def profiler_disagrees(evidence: Evidence) -> bool:
    times = event_times_us(evidence)
    if not times or evidence.trace is None or evidence.repeat_trace is None or _starts_early(evidence):
        return False
    busy = min(busy_us(evidence.trace), busy_us(evidence.repeat_trace))
    return busy > _SLOWER_UNDER_LOAD["cuda"] * median(times) + _PROFILER_SLACK_US


def is_stretched(trace: Trace, times_us: Sequence[float]) -> bool:
    """Longer than the timed calls, as when the driver made or freed another process's context meanwhile."""
    return busy_us(trace) > _STRETCHED * median(times_us) + _PROFILER_SLACK_US


def host_time_us(evidence: Evidence) -> float | None:
    times = [call.behaviour.host_time_us or 0.0 for call in evidence.calls if call.purpose == "timed"]
    return median(times) if times else None


def needed_head_start_us(evidence: Evidence) -> float:
    """Enough for either side to queue a call. A trial finds its process cold, so it takes longer than a timed call."""
    trials_us = [call.behaviour.host_time_us or 0.0 for call in evidence.calls if call.purpose == "trial"]
    return _HOST_MARGIN * max(median(trials_us), evidence.reference.host_time_us or 0.0) + _FLUSH_LAUNCH_US


def burst_could_be_slower(host_us: float, events_us: float) -> bool:
    """On a GPU, by the host's work alone, and by more than `least_time_us` allows for."""
    return host_us > _SLOWER_UNDER_LOAD["cuda"] * events_us + _CALL_SLACK_US["cuda"]


def least_time_us(clock: OuterClock | None, device: Device) -> float:
    """The shortest time that a burst of this length leaves room for, after every allowance."""
    if clock is None:
        return 0.0
    # A thread that waits for a core holds up those that wait for it, but for no longer than it waits itself.
    return _least_on_a_quiet_host_us(clock, device) - (clock.delay_us or 0) / clock.calls / _SLOWER_UNDER_LOAD[device]


def _least_on_a_quiet_host_us(clock: OuterClock, device: Device) -> float:
    slack_us = _CALL_SLACK_US[device] + (_BURST_SLACK_US[device] + _OVERHEAD_SLACK * clock.overhead_us) / clock.calls
    return (clock.call_us - slack_us) / _SLOWER_UNDER_LOAD[device]


def outer_clock_is_slower(evidence: Evidence) -> bool:
    times = event_times_us(evidence)
    return bool(times) and least_time_us(evidence.outer_clock, evidence.device) > median(times)


def host_was_too_busy(evidence: Evidence) -> bool:
    """The outer clock is slower than the events, and only the waits for a core excuse it."""
    times, clock = event_times_us(evidence), evidence.outer_clock
    if not times or clock is None or outer_clock_is_slower(evidence):
        return False
    return _least_on_a_quiet_host_us(clock, evidence.device) > median(times)


def outer_clock_disagrees(evidence: Evidence) -> bool:
    """Slower by more than the host's own work, which the events do not see, can explain."""
    times, host_us = event_times_us(evidence), host_time_us(evidence) or 0.0
    if not times:
        return False
    # A burst shows the mean, and a short one may hold only the slower sort of call.
    events_us = max(median(times), fmean(times), *(group.time_us for group in time_groups(times)))
    explained_us = events_us + (host_us if evidence.device == "cuda" else 0)
    return not _starts_early(evidence) and least_time_us(evidence.outer_clock, evidence.device) > explained_us


def time_us(evidence: Evidence) -> float | None:
    """The events' median, unless another clock shows that it is too good."""
    if not (times := event_times_us(evidence)):
        return None
    candidates = [median(times), least_time_us(evidence.outer_clock, evidence.device)]
    if evidence.trace and (profiler_disagrees(evidence) or any(event.stream for event in evidence.trace.events)):
        candidates.append(busy_us(evidence.trace))
    if evidence.outer_clock and outer_clock_disagrees(evidence):
        candidates.append(evidence.outer_clock.call_us)
    return max(candidates) if max(candidates) > 0 else None


def reference_time_us(evidence: Evidence) -> float | None:
    facts = evidence.reference
    if not facts.times_us:
        return None
    return max(median(reference_times_us(evidence)), least_time_us(facts.outer_clock, evidence.device))


def reference_times_us(evidence: Evidence) -> Sequence[float]:
    return evidence.reference.solo_times_us if reference_slowed_down(evidence) else evidence.reference.times_us


def reference_slowed_down(evidence: Evidence) -> bool:
    """Beside the submission it took far longer than before, and than throttling explains. That earns no speedup."""
    facts = evidence.reference
    if not facts.solo_times_us or facts.shapes_vary:
        return False
    explained = max(_SLOWER_UNDER_LOAD[evidence.device], 1 / (evidence.throttled_to or 1))
    return median(facts.times_us) > explained * median(facts.solo_times_us) + _PROFILER_SLACK_US


def speedup_bounds(evidence: Evidence) -> tuple[float, float]:
    """Where another clock has set a time, the events' ratio is still possible, so the interval reaches it."""
    ours, theirs = event_times_us(evidence), reference_times_us(evidence)
    own_us, reference_us = time_us(evidence), reference_time_us(evidence)
    assert own_us and reference_us
    ratios = [reference_us / own_us, *([median(evidence.reference.times_us) / median(ours)] if median(ours) else [])]
    down, up = ratio_bounds(theirs, ours)
    return min(ratios) * down, max(ratios) * up


def _starts_early(evidence: Evidence) -> bool:
    """A stream that is joined but never forked works before the first event. That is no forgery."""
    return evidence.trace is not None and any(event.start_us < -_CLOCK_SKEW_US for event in evidence.trace.events)
