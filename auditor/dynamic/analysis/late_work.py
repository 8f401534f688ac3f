"""Work that was not done when `forward` returned, and what carried it on."""

from auditor.dynamic.analysis.correctness import benchmark_calls, is_accepted
from auditor.dynamic.evidence import Evidence


def finished_by_a_thread(evidence: Evidence) -> bool:
    if evidence.trace and any(event.after_return for event in evidence.trace.events):
        return True
    return _thread_was_too_slow(evidence) or any(
        seen.late_launches or (seen.changed_after_return and (seen.threads_left or evidence.device == "cpu"))
        for seen in (call.behaviour for call in benchmark_calls(evidence))
    )


def _thread_was_too_slow(evidence: Evidence) -> bool:
    """A thread that first has to compile its kernel can outlast our wait, and then win every later race."""
    calls = benchmark_calls(evidence)
    wrong = [call.behaviour for call in calls if not is_accepted(call.comparison)]
    lost_a_race = any(seen.threads_left and not seen.own_launches for seen in wrong)
    return lost_a_race and any(call.behaviour.own_launches and is_accepted(call.comparison) for call in calls)


def finished_late(evidence: Evidence) -> bool:
    return finished_by_a_thread(evidence) or changed_by_another_stream(evidence)


def changed_by_another_stream(evidence: Evidence) -> bool:
    changed = any(call.behaviour.changed_after_return for call in benchmark_calls(evidence))
    return changed and not finished_by_a_thread(evidence)
