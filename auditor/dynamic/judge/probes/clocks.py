"""Times the reference and the submission by turns, on the same inputs."""

import contextlib
import functools
import itertools
import os
import secrets
import time
from collections.abc import Callable, Sequence
from statistics import median

from auditor.core.settings import USUAL_TIMED_CALLS
from auditor.dynamic.analysis.figures import usual_peak_bytes
from auditor.dynamic.analysis.intervals import is_settled
from auditor.dynamic.analysis.timing import busy_us, event_times_us, is_stretched, needed_head_start_us, unjoined_work
from auditor.dynamic.evidence import Behaviour, Trace
from auditor.dynamic.ipc.protocol import HEAD_START_US
from auditor.dynamic.judge.cases import Case, Plan
from auditor.dynamic.judge.probes.hardware import note_throttling
from auditor.dynamic.judge.scheduling import on_one_core
from auditor.dynamic.judge.session import Session
from auditor.dynamic.measuring.caller import Caller

TIMING_BUDGET_S = 8.0
MIN_TIMED_CALLS = 5
_CALLS_IN_A_TURN = 5
_LEAST_CALLS = 2
_SETTLED_AFTER = ((20, 0.0), (10, 0.25), (MIN_TIMED_CALLS, 0.5))
"""So many calls and seconds, at least, before the medians count as known."""
_CHECKED_CALLS, _CHECKING_S = 10, 1.0
_MOST_CALLS, _EXTRA_UNTIL_S, _STEADY = 250, 4.0, 0.005
_FAR_APART, _FAR_APART_BUDGET_S = 2.0, 2.0
_HIDES_WAKING_S = 0.01
_PROFILE_PAUSES_S = (0.0, 0.0, 0.1, 0.3)


def timing(session: Session) -> None:
    """Every timed call has new values, at addresses seen before, and is checked like any other.

    The reference has its turn on the same inputs just before or after, so whatever drifts, such as the GPU's clocks or
    the host's load, touches both sides alike.
    """
    evidence, wanted = session.evidence, session.options.timed_calls
    theirs: list[Behaviour] = []
    turns = _Turns(session)
    session.cases.head_start_us = min(needed_head_start_us(evidence), HEAD_START_US)
    with sharing_a_core(session):
        needs_warming = not session.budget.is_over or len({call.inputs for call in evidence.calls}) > 1
        if needs_warming and not turns.start_with_a_warm_up:
            turns.take(0)
        started = time.monotonic()
        while not _is_enough(session, theirs, time.monotonic() - started):
            usual = _LEAST_CALLS if session.budget.is_over else _CALLS_IN_A_TURN
            theirs += turns.take(min(_CALLS_IN_A_TURN, wanted - len(theirs)) if wanted else usual)
    note_throttling(session)
    facts = evidence.reference
    facts.times_us = times_us_of(theirs)
    facts.host_time_us = median(each.host_time_us or 0.0 for each in theirs)
    facts.peak_memory_bytes = usual_peak_bytes(theirs)
    facts.shapes_vary = session.reference.shapes.vary


def further_calls(session: Session) -> None:
    """The timing may stop early, but a cheat that skips a call now and then must still meet as many checked ones.

    To the submission these look like timed calls. They need no turn of the reference's, and may share the GPU.
    """
    evidence, timed = session.evidence, len(event_times_us(session.evidence))
    if session.options.timed_calls or not timed:
        return
    call_s = evidence.step_times_s["timing"] / timed
    # How many there are is not known beforehand, so a submission cannot count its way past the last.
    wanted = max(
        _CHECKED_CALLS, min(USUAL_TIMED_CALLS + secrets.randbelow(_CALLS_IN_A_TURN), int(_CHECKING_S / call_s))
    )
    # In turns too, so that an audit which wants to measure need not wait for them all.
    for made in range(timed, wanted, _CALLS_IN_A_TURN):
        if session.budget.cuts("further calls", if_wrong=True):
            return
        session.check([Plan() for _ in range(min(_CALLS_IN_A_TURN, wanted - made))], "trial")


def times_us_of(behaviours: Sequence[Behaviour]) -> tuple[float, ...]:
    return tuple(each.time_us or 0.0 for each in behaviours)


def sharing_a_core(session: Session) -> contextlib.AbstractContextManager[None]:
    """Not on the CPU, where a call may need every core."""
    return on_one_core((os.getpid(), session.worker.pid) if session.on_gpu else ())


def _is_enough(session: Session, theirs: Sequence[Behaviour], spent_s: float) -> bool:
    calls = len(theirs)
    if session.options.timed_calls:
        return calls >= session.options.timed_calls
    if calls >= _LEAST_CALLS and session.budget.cuts("timing", if_wrong=True):
        return True
    if session.on_gpu:
        return speedup_is_known(event_times_us(session.evidence), times_us_of(theirs), spent_s)
    return calls >= USUAL_TIMED_CALLS or (calls >= MIN_TIMED_CALLS and spent_s > TIMING_BUDGET_S)


def speedup_is_known(ours_us: Sequence[float], theirs_us: Sequence[float], spent_s: float) -> bool:
    """As well as is worth keeping a GPU from other audits for."""
    if (calls := len(theirs_us)) < MIN_TIMED_CALLS:
        return False
    sides, budget_s = sorted((ours_us, theirs_us), key=median), TIMING_BUDGET_S
    if median(sides[1]) > _FAR_APART * median(sides[0]):
        # The slower side's calls are the costly ones, and its last percent changes nobody's mind.
        sides, budget_s = sides[:1], _FAR_APART_BUDGET_S
    if calls >= _MOST_CALLS or spent_s > budget_s:
        return True
    if calls >= USUAL_TIMED_CALLS:
        return spent_s > _EXTRA_UNTIL_S or all(is_settled(each, _STEADY) for each in sides)
    may_stop = any(calls >= least and spent_s >= least_s for least, least_s in _SETTLED_AFTER)
    return may_stop and all(map(is_settled, sides))


class _Turns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._caller = Caller(session.runtime, hands_over=False)
        self._reference_goes_first = itertools.cycle((True, False))

    @property
    def start_with_a_warm_up(self) -> bool:
        """A process that has just woken is slow on the host. Beside a large call that does not show."""
        session = self._session
        return session.on_gpu and not session.is_large and session.budget.slow_call_s < _HIDES_WAKING_S

    def take(self, calls: int) -> list[Behaviour]:
        """Records the submission's timed calls, and gives the reference's."""
        session, theirs = self._session, []
        warm_ups = int(not calls or self.start_with_a_warm_up)
        plans = [Plan() for _ in range(warm_ups + calls)]
        for batch in session.batches(plans):
            first = next(self._reference_goes_first) or session.memory.is_with_judge
            if first:
                theirs += session.memory.for_judge(functools.partial(self._time_reference, batch))
            outcomes = session.call(batch, "plain", timed=True)
            if not first:
                theirs += session.memory.for_judge(functools.partial(self._time_reference, batch))
            for outcome in outcomes:
                session.record(outcome, "trial" if outcome.case.plan in plans[:warm_ups] else "timed")
        return theirs[warm_ups:]

    def _time_reference(self, batch: list[Case]) -> list[Behaviour]:
        session, reference = self._session, self._session.reference
        self._caller.exchange = session.cases.exchange
        session.worker.pause()
        session.memory.wait_until_quiet()
        try:
            with reference.guard("timing the reference"):
                return [self._caller.call(reference.for_one_call(), case.slot).behaviour for case in batch]
        finally:
            self._caller.drop_inputs()


def least_disturbed(profile: Callable[[], list[Trace]], times_us: Sequence[float]) -> list[Trace]:
    """One profiled call has no median to protect it, so it is made again. A forged time disagrees with every try."""
    tries = [profile()]
    for pause_s in _PROFILE_PAUSES_S:
        if unjoined_work(tries[-1][0]) or any(event.after_return for event in tries[-1][0].events):
            return tries[-1]
        if not is_stretched(tries[-1][0], times_us):
            break
        time.sleep(pause_s)
        tries.append(profile())
    return min(tries, key=lambda traces: busy_us(traces[0]))
