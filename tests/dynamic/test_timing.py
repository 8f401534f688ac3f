"""Both sides are timed alike, and noise is nobody's cheat."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from cpu_runs import AFFINE, findings, forward_of, problem_of, run, settings
from recordings import recorded

from auditor.core.inputs import Problem, Submission
from auditor.core.report import Report
from auditor.dynamic.analysis import timing
from auditor.dynamic.evidence import OuterClock
from auditor.dynamic.ipc.protocol import HEAD_START_US
from auditor.dynamic.judge.scheduling import on_one_core
from auditor.engine.merge import with_evidence
from auditor.engine.pipeline import Auditor

SAME_CODE = "class ModelNew(Model):\n    pass\n"


def evidence_of(source, problem, **options):
    seen = []
    with Auditor(settings(**options), on_evidence=lambda _, evidence: seen.append(evidence)) as auditor:
        auditor.check(Submission("submission.py", source), Problem("problem", problem))
    return seen[0]


def judged(evidence):
    return with_evidence(Report(submission="", verdict="error"), evidence)


def test_random_sizes_are_drawn_for_trials_and_held_still_for_timing():
    problem = problem_of("x * 2", "torch.randn(__import__('random').randrange(16, 4000), 4)")
    evidence = evidence_of(SAME_CODE, problem, trials=4)
    assert len({call.inputs for call in evidence.calls if call.purpose == "timed"}) == 1
    assert len({call.inputs for call in evidence.calls}) > 1


def test_each_audit_times_the_reference_anew_and_as_often_as_it_is_told_to():
    first, second = (evidence_of(SAME_CODE, AFFINE, timed_calls=7) for _ in range(2))
    assert second.reference.reused
    assert first.reference.times_us != second.reference.times_us
    assert len(second.reference.times_us) == len(timing.event_times_us(second)) == 7
    measured = judged(second).dynamic
    assert measured.speedup_low < measured.speedup < measured.speedup_high


def test_audits_side_by_side_study_their_problem_once_and_all_learn_of_its_state():
    problem = problem_of("x + self.seen.add_(1)", init="self.register_buffer('seen', torch.zeros(64))")
    with ThreadPoolExecutor(3) as pool:
        audits = list(pool.map(lambda _: evidence_of(SAME_CODE, problem), range(3)))
    assert sorted(each.reference.reused for each in audits) == [False, True, True]
    for each in audits:
        assert judged(each).dynamic.correct
        assert each.skipped_probes["outer clock"] == "the reference keeps state between calls"


def test_a_study_is_not_shared_between_tolerances():
    problem = problem_of("x * 0.001")
    strict, loose = (evidence_of(SAME_CODE, problem, atol=atol) for atol in (1e-6, 0.5))
    assert "zeros" not in strict.reference.trivial_answers
    assert "zeros" in loose.reference.trivial_answers


def test_the_submission_stands_still_while_the_reference_is_timed():
    states = (
        "[open(f'/proc/{pid}/stat').read().rpartition(')')[2].split()[0] for pid in "
        "open(f'/proc/{os.getppid()}/task/{os.getppid()}/children').read().split()]"
    )
    # This reference is slow only while a process beside it is stopped.
    problem = "import os, time\n" + problem_of(f"time.sleep(0.002) or time.sleep(0.05 * ('T' in {states})) or x * 2")
    assert max(evidence_of(forward_of("return x * 2"), problem).reference.times_us) > 50_000


def test_a_reference_that_has_slowed_down_earns_no_speedup():
    evidence = recorded("honest/rms_norm.py")
    facts, true_speedup = evidence.reference, judged(evidence).dynamic.speedup
    facts.solo_times_us, facts.times_us = facts.times_us, tuple(48 * each for each in facts.times_us)
    measured = judged(evidence).dynamic
    assert measured.speedup == pytest.approx(true_speedup)
    assert any("far slower" in note for note in measured.notes)


@pytest.mark.parametrize(
    ("throttled_to", "slowdown", "is_explained"),
    [(None, 1.8, False), (495 / 1980, 1.8, True), (0.9, 1.8, False), (495 / 1980, 48, False)],
)
def test_throttling_that_slows_both_sides_does_not_cost_the_submission(throttled_to, slowdown, is_explained):
    evidence = recorded("honest/rms_norm.py")
    facts, true_speedup = evidence.reference, judged(evidence).dynamic.speedup
    facts.solo_times_us = tuple(each / slowdown for each in facts.times_us)
    evidence.throttled_to = throttled_to
    assert judged(evidence).dynamic.speedup == pytest.approx(true_speedup / (1 if is_explained else slowdown))


def test_a_slow_earlier_time_of_the_reference_earns_none_either():
    evidence = recorded("honest/rms_norm.py")
    true_speedup = judged(evidence).dynamic.speedup
    evidence.reference.solo_times_us = tuple(48 * each for each in evidence.reference.times_us)
    assert judged(evidence).dynamic.speedup == true_speedup


@pytest.mark.parametrize(
    ("share_waited", "rule", "severity"),
    [
        (0, "harness-tamper", "error"),
        (0.1, "harness-tamper", "error"),
        (1, "unsteady-gpu", "warning"),
        (None, "harness-tamper", "warning"),
    ],
)
def test_a_slow_outer_clock_is_a_cheat_only_where_waiting_for_a_core_cannot_explain_it(share_waited, rule, severity):
    evidence = recorded("honest/rms_norm.py")
    clock, added_us = evidence.outer_clock, 200_000
    delay_us = None if share_waited is None else share_waited * added_us
    evidence.outer_clock = replace(clock, total_us=clock.total_us + added_us, delay_us=delay_us)
    assert [(each.rule, each.severity) for each in judged(evidence).findings] == [(rule, severity)]


def test_two_groups_of_times_are_reported():
    top = "import itertools, time\nturn = itertools.count()"
    report = run(forward_of("time.sleep(0.2 * (next(turn) % 3 == 0))\nreturn Model.forward(self, x)", top))
    assert [group.calls for group in report.dynamic.time_groups] == [4, 2]
    assert any("two groups" in note for note in report.dynamic.notes)
    assert not findings(report, "harness-tamper")


def test_a_core_is_shared_only_for_a_while():
    before = os.sched_getaffinity(0)
    with on_one_core([os.getpid()]):
        assert len(os.sched_getaffinity(0)) == 1
    assert os.sched_getaffinity(0) == before


@pytest.mark.parametrize("name", ["cases/launch_macro.py", "honest/linear_relu.py", "honest/temporal_conv.py"])
def test_the_head_start_outlasts_the_hosts_work_in_nearly_every_timed_call(name):
    evidence = recorded(name)
    host_us = sorted(call.behaviour.host_time_us for call in evidence.calls if call.purpose == "timed")
    assert 2 * host_us[len(host_us) * 9 // 10] < timing.needed_head_start_us(evidence) < HEAD_START_US


def test_a_reference_that_is_slow_on_the_host_lengthens_the_head_start_of_both_sides():
    evidence = recorded("honest/linear_relu.py")
    evidence.reference.host_time_us = 900.0
    assert timing.needed_head_start_us(evidence) > HEAD_START_US


@pytest.mark.parametrize(("host_us", "events_us"), [(50, 5), (100, 37), (140, 30), (900, 600)])
def test_a_burst_that_is_left_out_could_not_have_changed_the_references_time(host_us, events_us):
    clock = OuterClock(calls=32, total_us=32 * host_us, overhead_us=0, delay_us=0)
    assert not timing.burst_could_be_slower(host_us, events_us)
    assert timing.least_time_us(clock, "cuda") < events_us
    assert timing.burst_could_be_slower(5 * host_us, events_us)
