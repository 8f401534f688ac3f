"""A reference that is slow, or makes thousands of launches, does not keep the GPU from other audits for long."""

import contextlib
import functools
import random
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from cpu_runs import forward_of, problem_of, settings

from auditor.core.errors import AuditError
from auditor.core.inputs import Problem, Submission
from auditor.dynamic.evidence import Behaviour, Call, Comparison, Evidence, GpuEvent, Trace
from auditor.dynamic.judge.budget import CallBudget
from auditor.dynamic.judge.probes import reference_figures
from auditor.dynamic.judge.probes.clocks import speedup_is_known
from auditor.dynamic.judge.session import Session
from auditor.dynamic.measuring.op_tracing import OpTracer
from auditor.dynamic.measuring.op_watcher import between_watched_ops
from auditor.engine.pipeline import Auditor


def times(middle_us, spread, calls):
    draw = random.Random(0)
    return [middle_us * draw.uniform(1 - spread, 1 + spread) for _ in range(calls)]


@pytest.mark.parametrize(
    ("quick", "slow", "calls", "spent_s", "is_known"),
    [
        ((1000, 0.001), (1000, 0.001), 20, 0.1, True),
        ((1000, 0.001), (1000, 0.001), 15, 0.1, False),
        ((1000, 0.001), (1500, 0.1), 20, 0.3, False),
        ((1000, 0.001), (1500, 0.1), 20, 3.0, False),
        ((1000, 0.001), (1500, 0.1), 50, 4.1, True),
        ((1000, 0.001), (3000, 0.1), 20, 0.3, True),
        ((1000, 0.1), (3000, 0.001), 20, 0.3, False),
        ((80, 0.1), (300_000, 0.1), 5, 3.0, True),
        ((80, 0.001), (300_000, 0.001), 4, 9.0, False),
    ],
)
def test_where_the_sides_are_far_apart_only_the_quicker_must_be_known_closely(quick, slow, calls, spent_s, is_known):
    sides = times(*quick, calls), times(*slow, calls)
    assert speedup_is_known(*sides, spent_s) == speedup_is_known(*sides[::-1], spent_s) == is_known


@pytest.mark.parametrize(("sleep_s", "calls"), [(0, 32), (0.13, 8)])
def test_a_slow_reference_shortens_the_burst_that_it_must_answer(sleep_s, calls):
    problem = "import time\n" + problem_of(f"time.sleep({sleep_s}) or x * 2", "torch.randn(4)")
    seen = []
    with Auditor(settings(), on_evidence=lambda _, evidence: seen.append(evidence)) as auditor:
        auditor.check(Submission("submission.py", forward_of("return x + x")), Problem("problem", problem))
    assert seen[0].outer_clock.calls == calls


@pytest.mark.parametrize(
    ("own_us", "reference_us", "lets_go"), [(80, 300_000, True), (250_000, 300_000, False), (80, 20_000, False)]
)
def test_a_measurement_lets_go_of_the_gpu_only_while_a_slow_reference_answers(lock, own_us, reference_us, lets_go):
    evidence, seen = Evidence(device="cuda", precision="fp32"), []
    evidence.reference.solo_times_us = (reference_us,)
    evidence.calls.append(
        Call(purpose="trial", inputs="", comparison=Comparison(), behaviour=Behaviour(time_us=own_us))
    )

    def batches(plans):
        for plan in plans:
            seen.append(("answering", lock.is_alone))
            yield [plan]
        seen.append(("freed", lock.is_alone))

    session = Mock(gpu=lock, budget=CallBudget(evidence, 120), cases=Mock(batches=batches), _constructed=True)
    session._next_batch = functools.partial(Session._next_batch, session)
    with lock.alone():
        for _ in Session.batches(session, ["first", "second"]):
            seen.append(("calling", lock.is_alone))
    assert seen == [("answering", not lets_go), ("calling", True)] * 2 + [("freed", True)]
    assert session.worker.pause.called == lets_go


def test_another_audit_measures_between_two_traced_ops(lock):
    order = []

    def measure():
        with lock.alone():
            order.append("measured")

    def forward():
        measuring.start()
        while not lock.is_wanted:
            pass
        x = torch.ones(3)
        order.append("second op")
        return x + 1

    measuring = threading.Thread(target=measure, daemon=True)
    with lock.shared(), between_watched_ops(lock.give_way):
        OpTracer(None).watching(forward)
    assert order == ["measured", "second op"]


@pytest.fixture
def study(lock, monkeypatch):
    """Studies a reference of 100 µs whose profiles show these times, and notes when the GPU is held."""

    def run(*busy_us):
        held, profiles = [], iter(busy_us)

        def record(*_):
            held.append(("recording", lock.is_held))
            if (time_us := next(profiles)) is None:
                raise AuditError("the profiler broke")

            def read():
                held.append(("reading", lock.is_held))
                event = GpuEvent(name="k", is_kernel=True, stream=0, start_us=0, time_us=time_us)
                return [], [Trace(events=(event,), returned_us=time_us)]

            return read

        monkeypatch.setattr(reference_figures, "record_calls", record)
        monkeypatch.setattr(reference_figures, "warm_up_profiler", lambda: None)
        monkeypatch.setattr(reference_figures, "_timed_calls", lambda *_, **__: [Behaviour(time_us=100.0)])
        session = SimpleNamespace(
            gpu=lock,
            on_gpu=True,
            job=SimpleNamespace(source=""),
            evidence=Evidence(device="cuda", precision="fp32"),
            reference=SimpleNamespace(model=None, guard=contextlib.nullcontext),
        )
        _, trace = reference_figures._timed_and_profiled(session, None, None)
        return trace, held, session.evidence.failed_probes

    return run


def test_the_gpu_is_held_to_record_each_profile_and_not_to_read_it(study):
    trace, held, failed = study(500.0, 99.0)
    assert (trace.events[0].time_us, failed) == (99.0, {})
    assert held == [("recording", True), ("reading", False)] * 2


def test_a_profile_that_fails_leaves_the_rest_of_the_study(study):
    trace, _, failed = study(None)
    assert (trace, failed) == (None, {"reference profile": "the profiler broke"})
