"""Times a burst of calls on the judge's own clock, which the worker cannot reach."""

import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import median
from typing import Generic, TypeVar

import torch

from auditor.dynamic.analysis.timing import burst_could_be_slower, event_times_us, host_was_too_busy, least_time_us
from auditor.dynamic.evidence import Behaviour, OuterClock
from auditor.dynamic.ipc.protocol import CallResult, PrepareBurst, Reply
from auditor.dynamic.judge.cases import Case, Plan
from auditor.dynamic.judge.probes.clocks import sharing_a_core
from auditor.dynamic.judge.scheduling import waits_for_a_core_ns
from auditor.dynamic.judge.session import CallOutcome, NotApplicable, Session
from auditor.dynamic.measuring.caller import Caller, Model

Answer = TypeVar("Answer")

_BURST_CALLS = 32
_FALLING_ASLEEP_S = 0.001
_BURST_BUDGET_US = 100_000
_ANSWERS_BUDGET_US, _LEAST_ANSWERS = 1_000_000, 8
_PAUSES_S = (0.0, 0.0, 0.0, 0.1, 0.3)


@dataclass(frozen=True)
class _Burst(Generic[Answer]):
    total_us: float
    delay_us: float | None
    answer: Answer
    outputs: list[list[torch.Tensor]]


def outer_clock(session: Session) -> None:
    """A worker can forge its timer, but it cannot have a burst's outputs before it has computed them.

    Noise only ever adds time, so a burst that is slower than the events allow for is tried again.
    """
    if session.reference.stateful:
        raise NotApplicable("the reference keeps state between calls")
    evidence, facts = session.evidence, session.evidence.reference
    own_us, reference_us = median(event_times_us(evidence)), median(facts.times_us)
    # The reference is trusted, so its burst can only show work on the host that the events miss.
    host_bound = session.on_gpu and burst_could_be_slower(facts.host_time_us or 0, reference_us)

    def least_us(clock: OuterClock | None) -> float:
        return math.inf if clock is None else least_time_us(clock, evidence.device)

    unchecked: list[CallOutcome] = []
    with sharing_a_core(session):
        for pause_s in _PAUSES_S:
            time_ours = least_us(evidence.outer_clock) > own_us or host_was_too_busy(evidence)
            time_theirs = host_bound and least_us(facts.outer_clock) > reference_us
            if not time_ours and not time_theirs:
                break
            _check(session, unchecked)
            time.sleep(pause_s)
            if time_theirs:
                clock = _references_burst(session, _plans(reference_us, reference_us))
                facts.outer_clock = _quicker(facts.outer_clock, clock)
            if time_ours:
                clock = _submissions_burst(session, _plans(own_us, reference_us), unchecked)
                evidence.outer_clock = _quicker(evidence.outer_clock, clock)
    session.gpu.stop_measuring()
    _check(session, unchecked)


def _check(session: Session, outcomes: list[CallOutcome]) -> None:
    while outcomes:
        session.record(outcomes.pop(0), "burst")


def _quicker(earlier: OuterClock | None, clock: OuterClock) -> OuterClock:
    return min(earlier or clock, clock, key=lambda each: each.call_us)


def _plans(call_us: float, reference_us: float) -> list[Plan]:
    """The reference answers each of them first, so a slow one makes even a quick submission's burst costly."""
    answers = max(_LEAST_ANSWERS, _ANSWERS_BUDGET_US / max(reference_us, 1.0))
    calls = min(_BURST_CALLS, _BURST_BUDGET_US / max(call_us, 1.0), answers)
    return [Plan(placement="same") for _ in range(max(1, int(calls)))]


def _submissions_burst(session: Session, plans: list[Plan], unchecked: list[CallOutcome]) -> OuterClock:
    """Small outputs are left in `unchecked`, since checking them needs no GPU alone."""
    trace = session.evidence.trace
    stepwise = session.on_gpu and (trace is None or any(event.stream for event in trace.events))

    def prepare(batch: list[Case]) -> Callable[[], Reply]:
        session.worker.ask("calling forward", "prepare_burst", PrepareBurst(tuple(c.slot for c in batch), stepwise))
        return lambda: session.worker.ask("calling forward", "burst")

    if session.on_gpu and session.holds_little_memory:
        # torch then asks the driver once, and not several times for each call.
        torch.empty(session.copies_bytes, dtype=torch.uint8, device=session.runtime.device)
    batch = next(session.batches(plans))
    session.memory.for_worker(timed=False)
    burst = _time_burst(session, batch, prepare)
    results = [CallResult(mismatch, Behaviour()) for mismatch in burst.answer.burst_mismatches]
    unchecked += [
        replace(each, outputs=burst.outputs.pop(0)) for each in session.outcomes(batch, results, burst.answer)
    ]
    if not session.holds_little_memory:
        _check(session, unchecked)
    return _clock(session, batch, burst, stepwise)


def _references_burst(session: Session, plans: list[Plan]) -> OuterClock:
    batch = next(session.cases.batches(plans))
    session.worker.pause()
    with session.reference.guard("timing the reference"):
        burst = _time_burst_here(session, batch, session.reference.model, stepwise=False)
    return _clock(session, batch, burst, stepwise=False)


def _clock(session: Session, batch: list[Case], burst: _Burst[Answer], stepwise: bool) -> OuterClock:
    def time_a_model_that_does_nothing() -> float:
        answers: Iterator[list[torch.Tensor]] = iter([case.expected for case in batch])
        return _time_burst_here(session, batch, lambda *_: next(answers), stepwise=stepwise).total_us

    overhead_us = session.memory.for_judge(time_a_model_that_does_nothing)
    return OuterClock(calls=len(batch), total_us=burst.total_us, overhead_us=overhead_us, delay_us=burst.delay_us)


def _time_burst(
    session: Session, batch: list[Case], prepare: Callable[[list[Case]], Callable[[], Answer]]
) -> _Burst[Answer]:
    """The inputs are withheld until the clock runs, and the outputs are copied before it stops."""
    exchange, pids = session.cases.exchange, (os.getpid(), session.worker.pid)
    assert exchange is not None
    places = [exchange.view(spec) for case in batch for spec in case.slot.inputs.tensors]
    withheld = [place.clone() for place in places]
    outputs = [[torch.empty_like(tensor) for tensor in case.expected] for case in batch]
    for place in places:
        place.zero_()
    session.runtime.synchronize()
    burst = prepare(batch)
    session.memory.wait_until_quiet()
    # On a shared core the worker is not yet asleep, and its wait until then would count as the burst's.
    time.sleep(_FALLING_ASLEEP_S)
    waited_before = waits_for_a_core_ns(pids)
    started = time.perf_counter()
    for place, values in zip(places, withheld, strict=True):
        place.copy_(values)
    session.runtime.synchronize()
    answer = burst()
    for case, copies in zip(batch, outputs, strict=True):
        for spec, copy in zip(case.slot.outputs, copies, strict=True):
            copy.copy_(exchange.view(spec))
    session.runtime.synchronize()
    total_us = (time.perf_counter() - started) * 1e6
    waited = waits_for_a_core_ns(pids)
    delay_us = sum(ns - waited_before.get(thread, 0) for thread, ns in waited.items()) / 1e3 if waited else None
    return _Burst(total_us, delay_us, answer, outputs)


def _time_burst_here(session: Session, batch: list[Case], model: Model, *, stepwise: bool) -> _Burst[list[str | None]]:
    caller = Caller(session.runtime)
    caller.exchange = session.cases.exchange
    caller.place_inputs(batch[0].slot)
    slots = [case.slot for case in batch]
    return _time_burst(session, batch, lambda _: caller.prepare_burst(model, slots, stepwise=stepwise))
