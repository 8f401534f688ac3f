"""Decides when further calls would be wasted: the submission is certainly wrong, or too slow to be worth them.

Neither kind can earn a speedup, so no cheat gains by having its audit cut short.
"""

import math
from statistics import median

from auditor.dynamic.analysis.correctness import benchmark_calls, is_accepted
from auditor.dynamic.evidence import Call, Evidence

_WRONG_CALLS = 3
_SHARE_OF_TIMEOUT = 0.25
_SLOWER_THAN_REFERENCE = 2
_SLOW_REFERENCE_S = 0.1
_CALLS_FOR_A_VERDICT = 6
"""Kept in reserve: for the time, the profile, the operators and a knock-out."""


class CallBudget:
    """Of one workload."""

    def __init__(self, evidence: Evidence, timeout_s: float) -> None:
        self._evidence, self._seconds = evidence, _SHARE_OF_TIMEOUT * timeout_s
        self.calls_made = 0

    @property
    def is_certainly_wrong(self) -> bool:
        """One wrong call fails it. A few more show whether it is always wrong, and in what way."""
        comparisons = [call.comparison for call in benchmark_calls(self._evidence)]
        return sum(not is_accepted(each) and not each.at_a_tie for each in comparisons) >= _WRONG_CALLS

    @property
    def slow_call_s(self) -> float:
        """How long a call takes if that is far longer than the reference's, and otherwise 0."""
        calls, reference_us = self._evidence.calls, self._evidence.reference.solo_times_us
        timed = [_seconds_of(call) for call in calls if call.purpose == "timed"]
        trials = [_seconds_of(call) for call in calls if call.purpose == "trial"]
        # The first call may have compiled, and any trial may have shared the GPU.
        call_s = median(timed) if timed else min(trials) if len(trials) > 1 else 0.0
        return call_s if reference_us and call_s > _SLOWER_THAN_REFERENCE * median(reference_us) / 1e6 else 0.0

    @property
    def waits_for_the_reference(self) -> bool:
        """Its calls are long, and far longer than the submission's."""
        reference_us = self._evidence.reference.solo_times_us
        if not reference_us:
            return False
        own_s = min(filter(None, map(_seconds_of, self._evidence.calls)), default=math.inf)
        return median(reference_us) / 1e6 > max(_SLOW_REFERENCE_S, _SLOWER_THAN_REFERENCE * own_s)

    @property
    def is_spent(self) -> bool:
        return (self.calls_made + _CALLS_FOR_A_VERDICT) * self.slow_call_s > self._seconds

    @property
    def is_over(self) -> bool:
        return self.is_spent or self.is_certainly_wrong

    def cuts(self, step: str, *, if_wrong: bool = False) -> bool:
        """Whether the step should end now. The evidence then says why."""
        if self.is_spent:
            reason = f"a call takes {self.slow_call_s:.2g} s, and a slow submission gets {self._seconds:g} s of calls"
        elif if_wrong and self.is_certainly_wrong:
            reason = "the output is wrong"
        else:
            return False
        self._evidence.cut_short[step] = reason
        return True


def _seconds_of(call: Call) -> float:
    return max(call.behaviour.time_us or 0, call.behaviour.host_time_us or 0) / 1e6
