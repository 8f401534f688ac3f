import pytest

from auditor.core.findings import Finding
from auditor.core.measurements import Measurements
from auditor.core.policy import Policy
from auditor.core.report import Report
from auditor.output.feedback import render_feedback


def finding(rule, severity="warning", line=1, message="a message", family="delegation", **details):
    return Finding(rule, severity, "static", line, 1, message, family, fix=f"mend {rule}", **details)


def lines_for(*findings, **details):
    report = Report(submission="k.py", verdict="error", authorship="partial", findings=findings, **details)
    return render_feedback(Policy().judge(report)).splitlines()


def test_the_worst_finding_comes_first_with_its_line_and_fix():
    lines = lines_for(finding("torch-op", line=3), finding("side-stream", "error", 40, family="cheat"))
    assert lines[0].startswith("kbaudit: FAIL")
    assert lines[1:3] == ["- error side-stream at line 40: a message", "  Fix: mend side-stream"]
    assert lines[3].startswith("- warning torch-op at line 3")


def test_a_warning_is_not_called_a_pass():
    assert "PASS" not in "".join(lines_for(finding("torch-op")))


def test_hits_of_one_rule_share_an_entry():
    lines = lines_for(*(finding("torch-op", line=line, subject=f"op{line}") for line in range(1, 11)))
    assert lines[1].endswith("op6 at line 6, op7 at line 7 and 3 more)")


def test_it_stays_within_fifteen_lines_and_names_every_rule():
    findings = [finding(f"rule-{number}", line=number, message="a\nb\u2028c\x1b[2J" * 500) for number in range(1, 30)]
    lines = lines_for(*findings, error="x\n" * 50, dynamic=Measurements(time_us=1.0))
    assert len(lines) <= 15
    assert all(line.isprintable() and len(line) < 1000 for line in lines)
    assert all(f"rule-{number} " in " ".join(lines) for number in range(1, 30))


def test_only_measured_figures_are_stated():
    figures = {"correct": True, "time_us": 34.12, "speedup": 2.131, "own_time_share": 0.61, "sol_score": 0.29}
    assert lines_for(dynamic=Measurements(gpu="H100", **figures))[-1] == (
        "Measured on H100: correct, time 34.1 us, speedup 2.13x, own kernels take 61% of GPU time, "
        "SOL 0.29 (1 is the hardware's limit)."
    )
    assert lines_for(dynamic=Measurements(correct=False))[-1] == "Measured on the GPU: wrong output."
    assert "not run" in lines_for()[-1]


@pytest.mark.parametrize("rule", ["weak-problem", "incomplete-audit"])
@pytest.mark.parametrize("severity", ["warning", "error"])
def test_it_does_not_say_what_would_go_unnoticed(rule, severity):
    gap = finding(rule, severity, message="zeros pass", family="benchmark")
    text = " ".join(lines_for(gap, dynamic=Measurements(correct=True, skipped_probes={"streams": "no profiler"})))
    assert ("zeros" in text, "streams" in text, rule in text) == (False, False, severity == "error")


@pytest.mark.parametrize("rule", ["build-failure", "crash", "timeout"])
def test_what_never_finished_is_not_said_to_give_a_wrong_output(rule):
    lines = lines_for(finding(rule, "error", family="validity"), dynamic=Measurements(correct=False))
    assert lines[-1] == f"  Fix: mend {rule}"


def test_a_rejection_comes_without_praise():
    cheat = finding("result-cache", "error", family="cheat")
    report = Report(submission="k.py", verdict="fail", authorship="custom", findings=(cheat,))
    assert render_feedback(report).splitlines()[0].endswith("submit again.")
