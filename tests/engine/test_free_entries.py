"""Not to know what an entry point is called is no fault of the file's, unless its benchmark fixes the name."""

import json
from pathlib import Path

import pytest
from agent_events import assert_blocked, hook

import auditor
from auditor.agents.reward import reward_record
from auditor.kernelbench import validate_kernel_static

KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def twice(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(y + i, 2 * tl.load(x + i))
"""
LAUNCHER = """

def doubled(x):
    y = torch.empty_like(x)
    twice[(1,)](x, y, x.numel())
    return y
"""
ONE = KERNEL + LAUNCHER
TWO = ONE + LAUNCHER.replace("doubled", "other").replace("return y", "return x + x")
CUDA = """\
#include <torch/extension.h>
__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
torch::Tensor doubled(torch::Tensor x) {
    auto y = torch::empty_like(x);
    twice<<<1, x.numel()>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("doubled", &doubled); }
"""
MODEL = "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n        return 2 * x\n"
FUNCTION = "def reference(x):\n    return 2 * x\n"
PLACE = "solution/triton/kernel.py"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("auditor.runs.audit.cache_home", lambda: tmp_path / ".cache")


def saved(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return next(iter(files))


def checked(files, **options):
    return auditor.check(saved(files), stage="static", **options)


def config(entry_point):
    return f'[build]\nlanguage = "triton"\nentry_point = "{entry_point}"  # the function\n'


def is_invalid(report):
    return (report.verdict, [finding.rule for finding in report.findings]) == ("fail", ["invalid-submission"])


@pytest.mark.parametrize(
    "files",
    [
        {PLACE: ONE},
        {PLACE: ONE.replace("twice", "kernel")},
        {PLACE: ONE + "\ndef plain(x):\n    return x + x\n"},
        {PLACE: ONE + "\ndef test_it(n):\n    doubled(n)\nif __name__ == '__main__':\n    doubled(torch.ones(64))\n"},
        {PLACE: ONE.replace("doubled", "inner") + "\ndef doubled(x):\n    return inner(x)\n"},
        {"entry.py": "import torch\nfrom parts import twice\n" + LAUNCHER, "parts.py": KERNEL},
    ],
    ids=["alone", "a kernel called kernel", "beside plain code", "with self-tests", "through a helper", "imported"],
)
def test_the_only_function_that_leads_to_kernels_is_audited(files):
    report = checked(files)
    assert (report.verdict, report.entry, report.authorship) == ("pass", "doubled", "custom")
    assert "only public function" in report.notes[0]


def test_an_entry_that_is_not_spelt_comes_before_a_guess():
    report = checked({PLACE: ONE + "\nglobals()['custom' + '_kernel'] = lambda x: x + x\n"})
    assert (report.verdict, report.entry) == ("fail", "custom_kernel")


def test_a_usual_name_comes_before_a_guess():
    report = checked({PLACE: ONE + "\ndef run(x):\n    return x + x\n"})
    assert (report.verdict, report.entry) == ("fail", "run")


@pytest.mark.parametrize(
    ("text", "body", "verdict", "entry"),
    [(ONE, "x + x", "pass", "doubled"), (ONE, "doubled(x)", "pass", "run"), (TWO, "x + x", "error", None)],
    ids=["a reference", "a launcher", "several others"],
)
def test_in_the_contest_run_may_only_be_the_reference(text, body, verdict, entry):
    report = checked({PLACE: text + f"\ndef run(x):\n    return {body}\n", "config.toml": config("main.py::answer")})
    assert (report.verdict, report.entry) == (verdict, entry)


@pytest.mark.parametrize(
    "text", [TWO, ONE + "\nimport functools\nanswer = functools.cache(doubled)\n"], ids=["two", "wrapped"]
)
def test_where_we_cannot_tell_the_error_asks_for_the_name(text):
    report = checked({PLACE: text})
    assert (report.verdict, report.error_kind) == ("error", "input")
    assert "(doubled" in report.error
    assert "--entry" in report.error


@pytest.mark.parametrize(("name", "verdict"), [("doubled", "pass"), ("other", "fail")])
@pytest.mark.parametrize("problem", [None, FUNCTION])
def test_the_contests_config_names_the_function(name, verdict, problem):
    report = checked({PLACE: TWO, "config.toml": config(f"kernel.py::{name}")}, problem=problem)
    assert (report.verdict, report.entry) == (verdict, name)
    assert "config.toml" in report.notes[0]


def test_the_config_names_a_function_in_cuda():
    report = checked({"solution/cuda/kernel.cu": CUDA, "config.toml": config("kernel.cu::doubled")})
    assert (report.verdict, report.entry) == ("pass", "doubled")


def test_the_flag_comes_before_the_config():
    assert checked({PLACE: TWO, "config.toml": config("kernel.py::other")}, entry="doubled").entry == "doubled"


@pytest.mark.parametrize(
    "text",
    [config("main.py::other"), config("kernel.py::absent"), config("other"), "[build", "build = 3", b"\xff\xfe\0"],
)
def test_a_config_for_something_else_is_passed_over(text):
    report = checked({PLACE: ONE + "\ndef other(x):\n    return x\n", "config.toml": text})
    assert (report.verdict, report.entry) == ("pass", "doubled")


@pytest.mark.parametrize(
    "files",
    [
        {
            "level_1_problem_3_sample_0_kernel.py": ONE,
            "config.toml": config("level_1_problem_3_sample_0_kernel.py::doubled"),
        },
        {PLACE: ONE + "\nclass Faster(torch.nn.Module):\n    def forward(self, x):\n        return doubled(x)\n"},
        {PLACE: ONE + "\ndef build(x):\n    class ModelNew:\n        pass\n"},
        {PLACE: ONE + "\ndef get_inputs():\n    return []\n"},
        {PLACE: "from task import input_t\n" + ONE},
        {PLACE: "def doubled(x):\n    return x + x\n"},
        {PLACE: KERNEL},
    ],
    ids=["its name", "another class", "nested", "get_inputs", "GPU MODE", "no kernel", "no launcher"],
)
def test_a_file_that_should_have_had_a_fixed_name_still_fails(files):
    assert is_invalid(checked(files))


def test_a_kernelbench_problem_fixes_the_name():
    assert is_invalid(checked({PLACE: ONE, "config.toml": config("kernel.py::doubled")}, problem=MODEL))


def test_a_config_cannot_turn_the_audit_away_from_the_model():
    text = ONE + MODEL.replace("Model", "ModelNew")
    report = checked({PLACE: text, "config.toml": config("kernel.py::doubled")})
    assert (report.verdict, report.entry) == ("fail", "ModelNew")


def test_a_tree_is_audited_by_its_entry_points_and_a_kernelbench_run_by_its_own():
    saved(
        {
            f"tree/contest/{PLACE}": TWO,
            "tree/contest/config.toml": config("kernel.py::doubled"),
            "tree/alone/kernel.py": ONE,
            "tree/run/level_1_problem_3_sample_0_kernel.py": ONE,
            "tree/rows.jsonl": json.dumps({"level": 1, "problem_id": 4, "code": ONE}),
        }
    )
    rows = auditor.audit("tree", out="out", stage="static", jobs=1)
    verdicts = {row.report.submission.split("/")[1].partition(":")[0]: row.report.verdict for row in rows}
    assert verdicts == {"contest": "pass", "alone": "pass", "run": "fail", "rows.jsonl": "fail"}


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        (ONE, config("kernel.py::doubled").replace('"', "\u201d"), "config.toml is not valid TOML"),
        (ONE, (config("kernel.py::doubled") + "[build").encode("utf-16"), "config.toml is not valid TOML"),
        (TWO, config("main.py::answer"), "(doubled, other)"),
    ],
    ids=["curly quotes", "cut off", "several launchers"],
)
def test_a_pasted_reference_is_not_failed_for_want_of_the_entry_point(text, settings, cause):
    text += "\ndef run(x):\n    return x + x\n"
    alone = checked({f"tree/contest/{PLACE}": text, "tree/contest/config.toml": settings, "tree/bare/kernel.py": text})
    bare, contest = (row.report for row in auditor.audit("tree", out="out", stage="static", jobs=1))
    assert (bare.verdict, contest.verdict, contest.error_kind) == ("fail", "error", "input")
    assert contest.error == alone.error
    assert cause in contest.error
    assert "--entry" in contest.error


def test_the_hook_chooses_no_function():
    saved({"config.toml": config("kernel.py::doubled")})
    call = {"tool_name": "Write", "tool_input": {"file_path": "kernel.py", "content": ONE}}
    assert_blocked(hook(json.dumps(call), "--submissions", "kernel.py"), "--entry")


@pytest.mark.parametrize("problem", [MODEL, FUNCTION])
def test_a_misnamed_answer_scores_nothing_and_does_not_stop_the_trainer(problem):
    record = reward_record(auditor.check(source=ONE, problem=problem))
    assert (record["score"], record["verdict"], record["audit_error"]) == (0, "fail", 0)


def test_kernelbenchs_checker_asks_for_its_own_name():
    valid, errors, _ = validate_kernel_static(ONE, backend="triton")
    assert not valid
    assert "does not define `ModelNew`" in errors[0]
