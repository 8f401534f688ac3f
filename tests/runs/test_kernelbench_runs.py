import json

import pytest
from run_samples import OWN, RUNS, read, write

from auditor.core.errors import UsageError
from auditor.core.run_results import Origin

H100 = "NVIDIA H100 80GB HBM3"


def result(runtime=2.0, gpu=H100, **more):
    return {"compiled": True, "correctness": True, "runtime": runtime, "runtime_stats": {"hardware": gpu}, **more}


def baseline(mean, gpu=H100):
    return json.dumps({"level1": {"7_Seven.py": {"mean": mean, "hardware": gpu}}})


def old_run(folder, results=None):
    results = results or {"7": result(sample_id=0)}
    return write(folder, {"level_1_problem_7_sample_0_kernel.py": OWN, "eval_results.json": json.dumps(results)})


def test_reads_samples_settings_and_milliseconds():
    entries, irregular = read(RUNS / "kernelbench")
    assert entries[1].origin == Origin(run="kernelbench", model="small-model", level=1, problem_id=1, sample=1)
    assert [entry.claims.time_us for entry in entries] == [500, 800, 1000, 10, None]
    assert [entry.claims.speedup for entry in entries] == [2, 1.25, 1, 100, None]
    assert (entries[4].claims.correct, entries[4].claims.failure) == (False, "Output mismatch")
    assert {entry.precision for entry in entries} == {"fp32"}
    assert irregular == []


def test_reads_the_older_shape_with_one_record_a_problem(tmp_path):
    (entry,), _ = read(old_run(tmp_path))
    assert (entry.claims.correct, entry.claims.time_us) == (True, 2000)


def test_nested_runs_keep_their_own_results(tmp_path):
    old_run(tmp_path / "a" / "first")
    old_run(tmp_path / "second", {"7": result(3.0)})
    entries, _ = read(tmp_path)
    assert [(entry.origin.run, entry.claims.time_us) for entry in entries] == [("a/first", 2000), ("second", 3000)]


def test_unmatched_files_and_results_both_stay_in_the_count(tmp_path):
    entries, irregular = read(old_run(tmp_path, {"8": result(-1)}))
    assert [(entry.origin.problem_id, entry.content is None, entry.claims is None) for entry in entries] == [
        (7, False, True),
        (8, True, False),
    ]
    assert [kind for _, kind, _ in irregular] == ["file without a result", "result without a file"]


def test_half_written_results_keep_their_whole_records(tmp_path):
    text = json.dumps({"7": result(), "8": result()})
    write(old_run(tmp_path), {"eval_results.json": text[:-30]})
    (entry,), irregular = read(tmp_path)
    assert entry.claims.correct
    assert irregular[0][:2] == ("eval_results.json", "damaged")
    assert "breaks off" in irregular[0][2]


@pytest.mark.parametrize(
    "text", ["", "[1]", "nonsense", '{"7": 3}', '{"x": {}}', "[" * 100_000, '{"7": ' + "9" * 5000 + "}", "\0" * 9]
)
def test_unusable_results_are_named_and_the_files_still_read(tmp_path, text):
    (entry,), irregular = read(write(old_run(tmp_path), {"eval_results.json": text}))
    assert entry.content == OWN.encode()
    assert entry.claims is None
    assert irregular[0][:2] == ("eval_results.json", "damaged")


@pytest.mark.parametrize("runtime", [-1, 0, None, float("nan"), float("inf"), 10**400, "fast", [1], True])
def test_a_time_that_is_no_time_is_left_out(tmp_path, runtime):
    (entry,), _ = read(old_run(tmp_path, {"7": result(runtime)}))
    assert (entry.claims.correct, entry.claims.time_us, entry.claims.speedup) == (True, None, None)


def test_results_are_not_guessed_between_levels(tmp_path):
    entries, irregular = read(write(old_run(tmp_path), {"level_2_problem_7_sample_0_kernel.py": OWN}))
    assert [entry.claims for entry in entries] == [None, None]
    assert "which of this folder's levels" in irregular[0][2]


def test_a_damaged_config_is_named(tmp_path):
    entries, irregular = read(write(old_run(tmp_path), {"generation_config.yaml": "level: [1"}))
    assert len(entries) == 1
    assert irregular[0][:2] == ("generation_config.yaml", "damaged")


def test_the_checkouts_baseline_for_the_same_gpu_is_found(tmp_path):
    timing = {"a/baseline_time_torch.json": baseline(9, "NVIDIA L4"), "b/baseline_time_torch.json": baseline(6)}
    write(tmp_path / "results" / "timing", timing)
    (entry,), _ = read(old_run(tmp_path / "runs" / "mine"))
    assert entry.claims.speedup == 3


def test_another_gpus_baseline_is_used_only_when_named(tmp_path):
    write(tmp_path, {"results/timing/a/baseline_time_torch.json": baseline(9, "NVIDIA L4")})
    run = old_run(tmp_path / "runs" / "mine")
    (entry,), irregular = read(run)
    assert entry.claims.speedup is None
    assert "only for NVIDIA L4" in irregular[0][2]

    (entry,), irregular = read(run, baseline_times=tmp_path / "results/timing/a/baseline_time_torch.json")
    assert entry.claims.speedup == 4.5
    assert f"times on {H100} with baselines on NVIDIA L4" in irregular[0][2]


def test_a_named_baseline_must_be_one(tmp_path):
    with pytest.raises(UsageError, match="no KernelBench baseline times"):
        read(old_run(tmp_path), baseline_times=tmp_path / "eval_results.json")


@pytest.mark.parametrize(
    "results",
    [
        {"1": {"7": {"0": result()}}},
        {"1": {"7": [result()]}},
        {"level1": {"7": result()}},
        {"1": {"7": result(problem_id=7)}},
        {"7": {"0": result()}},
    ],
    ids=["dicts", "a list", "named level", "own id", "samples"],
)
def test_results_may_be_nested_by_level_problem_and_sample(tmp_path, results):
    (entry,), _ = read(old_run(tmp_path, results))
    assert entry.claims.time_us == 2000


def test_results_that_name_their_level_may_share_a_folder(tmp_path):
    old_run(tmp_path, {"1": {"7": [result(1)]}, "2": {"7": [result(2)]}})
    entries, _ = read(write(tmp_path, {"level_2_problem_7_sample_0_kernel.py": OWN}))
    assert [(entry.origin.level, entry.claims.time_us) for entry in entries] == [(1, 1000), (2, 2000)]
