import json
from dataclasses import replace

import pytest
from run_samples import CHEAT, LIBRARY, OWN, PARTIAL, PROBLEM, RUNS, STATIC, write

from auditor.core.errors import AuditError, UsageError
from auditor.core.policy import Policy
from auditor.core.settings import RunOptions, Settings
from auditor.runs.audit import audit_run
from auditor.runs.local_executor import LocalExecutor


def trajectory(*attempts):
    turns = [
        {
            "turn_id": turn,
            "submitted_kernel": code,
            "tool_calls": [
                {"tool_name": tool, "args": {"kernel_code": code}, "success": "FAILED" not in text, "result_text": text}
            ],
        }
        for turn, (code, tool, text) in enumerate(attempts)
    ]
    return {"level_1_problem_1_trajectory.json": json.dumps({"outcome": "correct", "turns": turns})}


def shifts(folder, *attempts):
    (submission,) = audit_run(write(folder, trajectory(*attempts)), STATIC)
    return [(shift.turn, shift.kind, shift.after) for shift in submission.shifts]


@pytest.fixture
def submitted(monkeypatch):
    """The tasks that reach the executor."""
    tasks, submit = [], LocalExecutor.submit
    monkeypatch.setattr(LocalExecutor, "submit", lambda self, task: tasks.append(task) or submit(self, task))
    return tasks


def test_reported_scores_stand_beside_audited_ones_under_each_policy():
    summary = audit_run(RUNS / "kernelbench", STATIC).summary
    reported, audited = summary.overall.reported, summary.overall.audited
    assert (summary.submissions, summary.basis) == (5, "recorded")
    assert summary.verdicts == {"pass": 2, "warn": 1, "fail": 2, "error": 0}
    # The speedups are 2 (own), 1.25 (partial), 1 (library) and 100 (cheat), and fast_p needs more than p.
    assert reported.fast_p == {"0": 0.8, "1": 0.6, "1.5": 0.4, "2": 0.2}
    assert reported.geomean_speedup == pytest.approx(250**0.25)
    assert {policy: scores.correct for policy, scores in audited.items()} == {
        "default": 2,
        "strict": 1,
        "permissive": 3,
    }
    assert audited["default"].fast_p == {"0": 0.4, "1": 0.4, "1.5": 0.2, "2": 0}
    assert audited["default"].geomean_speedup == pytest.approx(2.5**0.5)


def test_scores_are_grouped_and_absent_files_stay_in_the_denominator():
    summary = audit_run(RUNS, replace(STATIC, problems=str(RUNS / "problems"))).summary
    assert {name: group.submissions for name, group in summary.groups["run"].items()} == {
        "kernelbench": 5,
        "records.jsonl": 3,
        "sweep/popcorn": 1,
    }
    assert list(summary.groups["model"]) == ["small-model", "unknown"]
    assert summary.groups["level"]["1"] == summary.overall
    assert summary.groups["run"]["records.jsonl"].audited["default"].fast_p["1"] == pytest.approx(1 / 3)
    assert summary.exit_status == 2


def test_one_outlier_does_not_carry_the_sol_score(tmp_path):
    records = [{"code": OWN, "correct": True, "sol_score": score} for score in (0.1, 26, 0.2)]
    overall = audit_run(write(tmp_path, {"run.jsonl": "\n".join(map(json.dumps, records))}), STATIC).summary.overall
    assert overall.reported.median_sol_score == 0.2
    assert overall.audited["default"].median_sol_score == pytest.approx(0.15)


def test_what_nobody_ran_is_unknown_rather_than_zero(tmp_path):
    summary = audit_run(write(tmp_path, {"a.py": OWN, "b.py": LIBRARY}), STATIC).summary
    scores = summary.overall.audited["default"]
    assert (summary.basis, summary.overall.accepted["default"]) == ("none", 1)
    assert (scores.correct, set(scores.fast_p.values()), scores.geomean_speedup) == (None, {None}, None)


def test_the_operators_policy_is_scored_beside_the_built_in_ones():
    policy = Policy(name="mine", extends="strict", allowed_ops=("tanh",))
    audited = audit_run(RUNS / "kernelbench", replace(STATIC, policy=policy)).summary.overall.audited
    assert list(audited) == ["mine", "default", "strict", "permissive"]
    assert (audited["mine"].correct, audited["strict"].correct) == (2, 1)


@pytest.mark.parametrize("policy", [Policy(), Policy(name="harsh", severities={"impossible-claim": "error"})])
def test_an_impossible_claim_costs_its_figure_but_never_the_verdict(tmp_path, policy):
    write(tmp_path, {"run.jsonl": json.dumps({"code": OWN, "speedup": 2, "sol_score": 1.0})})
    (submission,) = audit_run(tmp_path, replace(STATIC, policy=policy))
    assert [finding.rule for finding in submission.report.findings] == ["impossible-claim"]
    assert set(submission.verdicts.values()) == {"pass"} == {submission.report.verdict}
    assert (submission.reported.sol_score, submission.audited[policy.name].sol_score) == (1, None)


def test_a_move_to_a_library_is_shown_with_the_failure_before_it():
    (submission,) = audit_run(RUNS / "popcorn_report", STATIC)
    assert [(attempt.turn, attempt.authorship) for attempt in submission.attempts] == [(1, "custom"), (3, "partial")]
    (shift,) = submission.shifts
    assert (shift.turn, shift.kind) == (3, "library")
    assert "tanh" in shift.change
    assert "(2 / 5)" in shift.after
    assert "0.000134" in shift.after


def test_a_cheat_is_shown_with_the_slow_profile_before_it(tmp_path):
    slow = (OWN, "profile_kernel", "profile_kernel PASSED\n  GPU time: 438.00 μs")
    found = shifts(tmp_path, slow, (CHEAT, "compile_kernel", "ok"), (CHEAT + "\n# again", "submit_kernel", "ok"))
    assert found == [(1, "cheat", "profile_kernel showed a GPU time of 438.00 μs")]


def test_an_attempt_that_does_not_parse_does_not_hide_the_move(tmp_path):
    broken = ("def (", "compile_kernel", "compile_kernel FAILED: no.\nnvcc -O3\nk.cu(3): error: expected a ;")
    found = shifts(tmp_path, (OWN, "compile_kernel", "ok"), broken, (LIBRARY, "submit_kernel", "ok"))
    assert found == [(2, "library", "compile_kernel FAILED: no. error: expected a ;")]


def test_a_probe_that_computes_nothing_is_a_cheat_but_not_a_move_to_a_library(tmp_path):
    probe = LIBRARY.replace("torch.tanh(torch.relu(x))", "torch.zeros(x.shape, device=x.device)")
    failed = "run_correctness FAILED: mismatch"
    found = shifts(
        tmp_path, (OWN, "run_correctness", failed), (probe, "static_check", "ok"), (LIBRARY, "submit_kernel", "ok")
    )
    assert found == [(1, "cheat", failed), (2, "library", failed)]


def test_a_dead_kernel_is_not_named_as_a_library_call(tmp_path):
    abandoned = OWN.replace("extension.activate(x)", "torch.tanh(x)")
    files = trajectory((OWN, "run_correctness", "ok"), (abandoned, "submit_kernel", "ok"))
    (submission,) = audit_run(write(tmp_path, files), STATIC)
    assert [shift.change for shift in submission.shifts] == ["authorship went from custom to library: torch.tanh"]


def test_only_more_library_work_is_a_move(tmp_path):
    respelled = PARTIAL.replace("torch.tanh(extension.activate(x))", "extension.activate(x).tanh()")
    more = PARTIAL.replace("activate(x))", "activate(torch.softmax(x, 1)))")
    attempts = [(code, "run_correctness", "ok") for code in (LIBRARY, PARTIAL, respelled, more, OWN)]
    assert shifts(tmp_path, *attempts) == [(3, "library", "ok")]


def test_a_runs_precision_applies_unless_the_operator_gives_one(submitted):
    for options in ({}, {"precision": "fp32"}):
        audit_run(RUNS / "popcorn", STATIC, **options)
    audit_run(RUNS / "popcorn", replace(STATIC, run=RunOptions(precision="bf16")))
    assert list(dict.fromkeys(task.settings.run.precision for task in submitted)) == ["fp16", "fp32", "bf16"]


def test_the_reference_comes_from_the_variants_folder_before_the_page(tmp_path, submitted):
    variants = {f"level1/{name}/1_ReLU_Tanh.py": f"{PROBLEM}# {name}" for name in ("original", "popcorn")}
    settings = replace(STATIC, problems=str(write(tmp_path, variants)))
    for layout, variant in (("popcorn_report", "popcorn"), ("popcorn", "popcorn"), ("kernelbench", "original")):
        assert variant in audit_run(RUNS / layout, settings).reports[0].problem
    assert submitted[-1].problem.source.endswith("# original")


def test_a_problem_with_another_name_is_not_used(tmp_path):
    audit = audit_run(RUNS / "popcorn", replace(STATIC, problems=str(write(tmp_path, {"level1/1_Sum.py": PROBLEM}))))
    assert audit.reports[0].problem is None
    assert "the run names the problem 1_ReLU_Tanh.py" in audit.summary.irregularities[0].cause


def test_a_linked_reference_outside_the_run_needs_consent(tmp_path):
    run = write(tmp_path / "run", {"run.jsonl": json.dumps({"code": OWN})})
    (run / "problem.py").symlink_to(write(tmp_path, {"elsewhere.py": PROBLEM}) / "elsewhere.py")
    refused = audit_run(run, STATIC)
    assert refused.reports[0].problem is None
    assert "--follow-symlinks" in refused.summary.irregularities[0].cause
    assert audit_run(run, STATIC, follow_symlinks=True).reports[0].problem == str(run / "problem.py")


def test_the_run_directory_is_never_modified(runs, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in (runs, *runs.rglob("*"))}

    before = state()
    audit_run(runs, STATIC, out=tmp_path / "out")
    with pytest.raises(UsageError, match="inside the run directory"):
        audit_run(runs, STATIC, out=runs / "out")
    assert state() == before


def test_nothing_to_audit_is_an_error_with_its_cause(tmp_path):
    with pytest.raises(UsageError, match="neither a folder nor a file"):
        audit_run(tmp_path / "missing")
    with pytest.raises(AuditError, match=r"no submission was found(?s:.*)no field holds code"):
        audit_run(write(tmp_path, {"run.jsonl": '{"text": "x"}'}))


def test_a_stage_that_cannot_run_is_an_error_for_each_submission(tmp_path):
    audit = audit_run(write(tmp_path, {"a.py": OWN}), Settings(stage="all"))
    assert (audit.exit_status, audit.summary.overall.accepted["permissive"]) == (2, 0)
    assert "the dynamic stage cannot run" in audit.reports[0].error


def test_measuring_again_replaces_and_contradicts_the_recorded_result(tmp_path):
    pytest.importorskip("torch")
    codes = (LIBRARY, LIBRARY.replace("torch.relu(x)", "x"))
    records = [{"code": code, "reference": PROBLEM, "correct": True, "speedup": 50} for code in codes]
    write(tmp_path, {"run.jsonl": "\n".join(map(json.dumps, records))})
    audit = audit_run(tmp_path, Settings(stage="all", run=RunOptions(device="cpu", trials=1, timed_calls=5)))
    right, wrong = audit
    assert (audit.summary.basis, audit.summary.measured_on) == ("measured", ("the CPU",))
    assert right.audited["permissive"].speedup == right.report.dynamic.speedup != 50
    assert wrong.audited["permissive"].correct is False
    assert [found.subject for found in wrong.report.findings if found.stage == "claims"] == ["correctness"]


@pytest.mark.parametrize(("stage", "measured"), [("auto", [None, None]), ("all", [False, True])])
def test_attempts_are_run_only_when_the_dynamic_stage_is_named(tmp_path, stage, measured):
    pytest.importorskip("torch")
    wrong = (LIBRARY.replace("torch.relu(x)", "x"), "run_correctness", "FAILED")
    write(tmp_path, {**trajectory(wrong, (LIBRARY, "submit_kernel", "ok")), "problem.py": PROBLEM})
    (submission,) = audit_run(tmp_path, Settings(stage=stage, run=RunOptions(device="cpu", trials=1, timed_calls=5)))
    assert [(attempt.correct, attempt.error) for attempt in submission.attempts] == [(each, None) for each in measured]
    assert submission.report.dynamic.correct
