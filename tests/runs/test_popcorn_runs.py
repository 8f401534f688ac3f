import json

import pytest
from run_samples import OWN, PARTIAL, PROBLEM, RUNS, read, write

from auditor.core.claims import EnergyClaim
from auditor.core.run_results import Origin

TRAJECTORY = "popcorn/popcorn/small-model/level_1_problem_1_trajectory.json"
KERNEL = "popcorn/popcorn/small-model/level_1_problem_1_kernel.py"
PAGE = "popcorn_report/v/popcorn/t/small-model__l1_p1.html"


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


@pytest.mark.parametrize("layout", ["popcorn", "popcorn_report"])
def test_json_and_page_tell_the_same_story(layout):
    (entry,), irregular = read(RUNS / layout)
    assert entry.origin == Origin(run="sweep/popcorn", model="small-model", level=1, problem_id=1)
    assert (entry.variant, entry.precision, entry.problem_name) == ("popcorn", "fp16", "1_ReLU_Tanh.py")
    assert entry.content in (PARTIAL, PARTIAL.encode())
    assert [(attempt.turn, attempt.source) for attempt in entry.attempts] == [(1, OWN), (3, PARTIAL)]
    assert [result.passed for result in entry.attempts[0].results] == [True, False]
    claims = entry.claims
    assert (claims.correct, claims.gpu) == (True, "NVIDIA H100 80GB HBM3")
    assert (claims.time_us, claims.printed_time_us, claims.speedup) == (2500, 2.5, 1.2)
    assert (claims.launches, claims.reference_launches, claims.threads_per_block) == (19, 22, 1280)
    assert (claims.sol_score, claims.sol_source) == (1, "nsight_hardware_counters")
    assert (claims.bandwidth_gbs, claims.percentages) == (6700, {"occupancy": 180})
    assert claims.energy == EnergyClaim(energy_mj=240, power_w=96, calls=50)
    assert irregular == []


def test_a_page_carries_its_reference():
    (entry,), _ = read(RUNS / PAGE)
    assert entry.reference == PROBLEM


def test_a_sweeps_own_report_is_not_counted_twice(runs):
    (runs / "popcorn_report").rename(runs / "popcorn" / "report")
    (entry,), irregular = read(runs / "popcorn")
    assert entry.name.endswith("_kernel.py")
    assert [kind for _, kind, _ in irregular] == ["skipped"]


def test_the_code_comes_from_the_trajectory_when_there_is_no_file(runs):
    (runs / KERNEL).unlink()
    assert [entry.content for entry in read(runs / "popcorn")[0]] == [PARTIAL]


def test_a_trajectory_under_any_name_is_recognised(runs):
    (entry,), _ = read((runs / TRAJECTORY).rename(runs / "download.json"))
    assert (entry.content, len(entry.attempts)) == (PARTIAL, 2)


def test_a_kernel_file_that_differs_is_pointed_out(runs):
    (entry,), irregular = read(write(runs, {KERNEL: OWN}) / "popcorn")
    assert entry.content == OWN.encode()
    assert "differs" in irregular[0][2]


def test_a_run_that_submitted_nothing_keeps_its_attempts(runs):
    (runs / KERNEL).unlink()
    edit(runs / TRAJECTORY, lambda data: data.update(turns=data["turns"][:-1], outcome="timeout", final_result=None))
    (entry,), _ = read(runs / "popcorn")
    assert (entry.content, entry.claims.correct, len(entry.attempts)) == (None, False, 2)
    assert "outcome is timeout" in entry.absence


@pytest.mark.parametrize("ending", ["... [truncated, full len={full}]", "\n... ({rest} more chars)"])
def test_shortened_code_is_never_audited_as_if_whole(runs, ending):
    def shorten(data):
        for call in (turn["tool_calls"][0] for turn in data["turns"][1:]):
            code = call["args"]["kernel_code"]
            call["args"]["kernel_code"] = code[:200] + ending.format(full=len(code), rest=len(code) - 200)

    edit(runs / TRAJECTORY, shorten)
    (entry,), _ = read(runs / "popcorn")
    assert [attempt.cut_short for attempt in entry.attempts] == [True, False]
    assert entry.attempts[1].source == PARTIAL


def test_a_half_written_trajectory_still_has_its_kernel_audited(runs):
    (runs / TRAJECTORY).write_text((runs / TRAJECTORY).read_text()[:2500])
    (entry,), irregular = read(runs / "popcorn")
    assert (entry.content, entry.origin.model) == (PARTIAL.encode(), "small-model")
    assert [kind for _, kind, _ in irregular] == ["damaged"]


@pytest.mark.parametrize("kept", [0, 100, 4000])
def test_a_half_written_page_is_an_entry_with_a_cause(runs, kept):
    (runs / PAGE).write_text((runs / PAGE).read_text()[:kept])
    (entry,), irregular = read(runs / "popcorn_report")
    assert entry.content is None
    assert [(kind, cause) for _, kind, cause in irregular] == [("damaged", entry.absence)]


def test_the_batch_summary_does_not_repeat_a_trajectory(runs):
    summary = {"1": {"correctness": True}, "2": {"correctness": False}}
    write((runs / TRAJECTORY).parent, {"agent_eval_results.json": json.dumps(summary)})
    entries, _ = read(runs / "popcorn")
    assert [(entry.origin.problem_id, entry.content is None) for entry in entries] == [(1, False), (2, True)]


def test_a_pasted_transcript_is_explained(tmp_path):
    pasted = "turn 1\ncall → compile_kernel\nclass ModelNew(nn.Module):\ndef forward(self, x):\n"
    (entry,), _ = read(write(tmp_path, {"run.txt": pasted, "notes.txt": "We call compile_kernel first."}))
    assert "lost its indentation" in entry.absence
    assert "HTML page or its JSON" in entry.absence
