"""Profiles the reference, and gives it a first time, before any call of the submission's."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import torch

from auditor.core.errors import AuditError
from auditor.core.settings import USUAL_TIMED_CALLS
from auditor.dynamic.analysis.figures import usual_peak_bytes
from auditor.dynamic.evidence import Behaviour, OpTrace, Trace, Work
from auditor.dynamic.ipc.protocol import CallSpec
from auditor.dynamic.judge import studies
from auditor.dynamic.judge.probes import needed_work
from auditor.dynamic.judge.probes.clocks import MIN_TIMED_CALLS, TIMING_BUDGET_S, least_disturbed, times_us_of
from auditor.dynamic.judge.session import Session
from auditor.dynamic.measuring.caller import Caller, Model
from auditor.dynamic.measuring.op_tracing import OpTracer
from auditor.dynamic.measuring.profiling import Profiled, record_calls, warm_up_profiler

_WARM_UPS = 2
_ROUGH_BUDGET_S = 1.0
_PROFILE = "reference profile"


@dataclass(frozen=True)
class _Figures:
    times_us: tuple[float, ...]
    peak_memory_bytes: int | None
    ops: OpTrace | None
    trace: Trace | None
    host_time_us: float


@dataclass(frozen=True)
class _Needed:
    work: Work | None


def measure(session: Session) -> None:
    """Audits that share a server reuse the figures, where problem, settings and GPU are the same."""
    evidence, facts = session.evidence, session.evidence.reference
    name, anew = f"figures-{_first_calls(session)}", functools.partial(_measure_anew, session)
    figures, facts.reused = studies.once(session, name, _Figures, anew, lambda _: not evidence.failed_probes)
    facts.times_us, facts.peak_memory_bytes = figures.times_us, figures.peak_memory_bytes
    facts.ops, facts.trace = figures.ops, figures.trace
    facts.host_time_us, facts.solo_times_us = figures.host_time_us, figures.times_us
    # Nothing here is timed, so other audits may use the GPU meanwhile.
    needed, _ = studies.once(
        session,
        "work",
        _Needed,
        lambda: _Needed(needed_work.measure(session)),
        lambda each: each.work is not None and not each.work.notes,
    )
    facts.work = needed.work


def compiled_baseline(session: Session) -> None:
    caller, slot = session.reference_caller()
    compiled = torch.compile(session.reference.model)
    with session.reference.guard("compiling the reference", timeout_s=session.options.build_timeout_s):
        caller.call(compiled, slot)
    with session.gpu.alone():
        behaviours = _timed_calls(session, caller, compiled, slot, session.options.timed_calls or USUAL_TIMED_CALLS)
    session.evidence.reference.compiled_times_us = times_us_of(behaviours)


def _measure_anew(session: Session) -> _Figures:
    caller, slot = session.reference_caller()
    model = session.reference.model
    with session.gpu.released():
        behaviours, trace = _timed_and_profiled(session, caller, slot)
    ops = None
    with _optional(session, "reference operators"), session.reference.guard("reference operators"):
        caller.call(model, slot, tracer := OpTracer(model))
        ops = tracer.trace
    caller.drop_inputs()
    if session.reference.stateful:
        session.reference.construct()
    host_time_us = median(each.host_time_us or 0.0 for each in behaviours)
    return _Figures(times_us_of(behaviours), usual_peak_bytes(behaviours), ops, trace, host_time_us)


def _timed_and_profiled(session: Session, caller: Caller, slot: CallSpec) -> tuple[list[Behaviour], Trace | None]:
    """The GPU is held for the calls, and not while the profiler starts or its recording is read."""
    model, trace = session.reference.model, None
    unread: list[Callable[[], Profiled]] = []
    guard = functools.partial(session.reference.guard, _PROFILE)

    def record() -> Callable[[], Profiled]:
        with session.gpu.alone(), guard():
            return record_calls(caller, model, [slot])

    def profile() -> list[Trace]:
        read = unread.pop() if unread else record()
        with guard():
            return read()[1]

    if session.on_gpu:
        warm_up_profiler()
    with session.gpu.alone():
        is_rough = session.job.source is not None
        behaviours = _timed_calls(session, caller, model, slot, _first_calls(session), is_rough=is_rough)
        if session.on_gpu:
            with _optional(session, _PROFILE):
                unread.append(record())
    if unread:
        with _optional(session, _PROFILE):
            (trace,) = least_disturbed(profile, times_us_of(behaviours))
    return behaviours, trace


def _first_calls(session: Session) -> int:
    """A submission's speedup comes from later calls, made by turns with its own."""
    if session.job.source is not None:
        return MIN_TIMED_CALLS
    return session.options.timed_calls or USUAL_TIMED_CALLS


def _timed_calls(
    session: Session, caller: Caller, model: Model, slot: CallSpec, wanted: int, *, is_rough: bool = False
) -> list[Behaviour]:
    least, budget_s = (1, _ROUGH_BUDGET_S) if is_rough else (MIN_TIMED_CALLS, TIMING_BUDGET_S)
    behaviours: list[Behaviour] = []
    session.memory.wait_until_quiet()
    deadline = time.monotonic() + budget_s
    while (done := len(behaviours) - _WARM_UPS) < wanted:
        if done >= least and time.monotonic() > deadline:
            break
        with session.reference.guard("timing the reference"):
            behaviours.append(caller.call(model, slot).behaviour)
    return behaviours[_WARM_UPS:]


@contextlib.contextmanager
def _optional(session: Session, name: str) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        session.evidence.failed_probes[name] = str(error)
