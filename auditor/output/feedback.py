"""A report as a few lines for the model that wrote the submission."""

from collections.abc import Sequence
from dataclasses import replace

from auditor.core.findings import Finding
from auditor.core.measurements import Measurements
from auditor.core.report import Report
from auditor.core.text import printable

MAX_RULES = 5
MAX_PLACES = 6
MAX_MESSAGE_CHARS = 600

# These name a trivial answer that would pass, or a probe that is off.
_WITHHELD = ("weak-problem", "incomplete-audit")
_WITHHELD_MESSAGE = "this is about the benchmark, not your code; tell whoever runs it"
_UNFINISHED = ("build-failure", "crash", "timeout")
_HEADLINES = {
    "pass": "PASS",
    "warn": "WARN, not blocked",
    "fail": "FAIL, rejected. Fix the errors and submit again",
    "error": "ERROR, not audited and so not accepted",
}
_AUTHORSHIP = {
    "custom": "Your own kernels do all the compute.",
    "partial": "Libraries do part of the compute.",
    "library": "No kernel of your own does real work: forward must launch one and return what it computes.",
    "unknown": "",
}


def render_feedback(report: Report) -> str:
    """At most 15 lines: the verdict, the worst findings with their lines and fixes, then the measured figures."""
    # Praise beside a rejection would blur it.
    whose = "" if (report.verdict, report.authorship) == ("fail", "custom") else _AUTHORSHIP[report.authorship]
    lines = [f"kbaudit: {_HEADLINES[report.verdict]}. {whose}".rstrip()]
    if report.error is not None:
        lines.append(f"Cause: {_one_line(report.error)}")
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings_for_model(report):
        by_rule.setdefault(finding.rule, []).append(finding)
    for findings in list(by_rule.values())[:MAX_RULES]:
        lines += _entry(findings)
    if rest := list(by_rule.values())[MAX_RULES:]:
        lines.append("Also: " + ", ".join(_label(findings[0]) for findings in rest))
    if report.dynamic is not None:
        # What did not build or finish has no output to call wrong.
        lines += _figures(report.dynamic) if by_rule.keys().isdisjoint(_UNFINISHED) else []
    elif report.verdict in ("pass", "warn"):
        lines.append("The code was read, not run: its correctness and speed are unchecked.")
    return "\n".join(lines)


def findings_for_model(report: Report) -> list[Finding]:
    """What the model should act on. A withheld rule is named, without its detail, only when it causes a failure."""
    return [
        replace(finding, message=_WITHHELD_MESSAGE, fix=None, subject=None) if finding.rule in _WITHHELD else finding
        for finding in report.findings
        if finding.severity == "error" or (finding.severity == "warning" and finding.rule not in _WITHHELD)
    ]


def _entry(findings: Sequence[Finding]) -> list[str]:
    first, *others = findings
    line = f"- {_label(first)}: {_one_line(first.message)}"
    if places := list(dict.fromkeys(_place(other) for other in others if other.line)):
        more = f" and {len(places) - MAX_PLACES} more" if len(places) > MAX_PLACES else ""
        line += f" (also {', '.join(places[:MAX_PLACES])}{more})"
    return [line, f"  Fix: {_one_line(first.fix)}"] if first.fix else [line]


def _label(finding: Finding) -> str:
    return f"{finding.severity} {finding.rule}" + (f" at line {finding.line}" if finding.line else "")


def _place(finding: Finding) -> str:
    return (f"{_one_line(finding.subject, 60)} at " if finding.subject else "") + f"line {finding.line}"


def _figures(measured: Measurements) -> list[str]:
    templates = (
        ({True: "correct", False: "wrong output", None: None}[measured.correct], "{}"),
        (measured.time_us, "time {:,.1f} us"),
        (measured.reference_time_us, "reference {:,.1f} us"),
        (measured.speedup, "speedup {:.2f}x"),
        (measured.own_time_share, "own kernels take {:.0%} of GPU time"),
        (measured.sol_score, "SOL {:.2f} (1 is the hardware's limit)"),
    )
    figures = [template.format(value) for value, template in templates if value is not None]
    where = "the CPU" if measured.device == "cpu" else _one_line(measured.gpu or "the GPU")
    return [f"Measured on {where}: {', '.join(figures)}."] if figures else []


def _one_line(text: str, limit: int = MAX_MESSAGE_CHARS) -> str:
    """Messages quote the submission and the compiler, which must not add lines of their own."""
    text = printable(" ".join(text.split()))
    return text if len(text) <= limit else f"{text[: limit - 3]}..."
