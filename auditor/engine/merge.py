"""Adds the dynamic stage to a report. A measurement overrides a static guess."""

from collections.abc import Collection
from dataclasses import replace

from auditor.core.findings import Finding
from auditor.core.report import Report
from auditor.core.vocabulary import SEVERITY_RANK
from auditor.dynamic.analysis import authorship
from auditor.dynamic.analysis.attribution import timed_calls_without_own_kernels
from auditor.dynamic.analysis.figures import measurements_of
from auditor.dynamic.analysis.kernel_names import short_name
from auditor.dynamic.evidence import Evidence
from auditor.engine.rule_runner import run_rules

_KERNEL_RULES = ("no-custom-kernel", "dead-kernel", "placeholder-kernel")
_LIBRARY_RULES = ("torch-op", "torch-nn-compute", "aten-in-extension", "vendor-library")
_RULES_WITH_EXACT_LINES = ("torch-op", "torch-nn-compute")


def with_evidence(report: Report, evidence: Evidence, source_text: str = "", inert: Collection[str] = ()) -> Report:
    """`inert` are the kernels that were read to compute nothing."""
    measured = run_rules("dynamic", evidence, source_text)
    cheated = any(each.family == "cheat" and each.severity == "error" for each in (*report.findings, *measured))
    who = authorship.measured_authorship(evidence)
    # A cheat may have acted for our probes alone, so then nothing that they saw clears it.
    overrides = who != "unknown" and not cheated and not _only_inert_kernels_matter(evidence, inert)
    read = [_revised(each, evidence) for each in report.findings] if overrides else list(report.findings)
    new = [each for each in measured if not any(_says_the_same(each, other) for other in read)]
    return replace(
        report,
        findings=(*read, *new),
        authorship=who if overrides or report.authorship == "unknown" else report.authorship,
        dynamic=measurements_of(evidence, cheated=cheated),
    )


def _only_inert_kernels_matter(evidence: Evidence, inert: Collection[str]) -> bool:
    """Skipping a copy changes the output too, so that does not show that it is more than a copy."""
    working = set(map(short_name, authorship.working_kernels(evidence)))
    return bool(working) and working <= set(inert) and authorship.libraries_compute(evidence)


def _revised(finding: Finding, evidence: Evidence) -> Finding:
    working = set(map(short_name, authorship.working_kernels(evidence)))
    if finding.rule in _KERNEL_RULES and working and (finding.severity == "error" or finding.subject in working):
        return _annotated(finding, f"when run, {', '.join(sorted(working)[:3])} did real work", cleared=True)
    if finding.rule == "conditional-fallback":
        return _annotated(finding, "taken when run" if _was_taken(finding, evidence) else "not taken when run")
    if finding.rule in _LIBRARY_RULES and evidence.ops and not authorship.libraries_compute(evidence):
        return _annotated(finding, "when run, no library did any compute", cleared=True)
    return finding


def _was_taken(fallback: Finding, evidence: Evidence) -> bool:
    if not authorship.working_kernels(evidence) or timed_calls_without_own_kernels(evidence):
        return True
    lines = {fallback.line, *(place.line for place in fallback.related)}
    return any(op.in_handler or op.line in lines for op in authorship.library_ops(evidence))


def _annotated(finding: Finding, remark: str, *, cleared: bool = False) -> Finding:
    return replace(finding, message=f"{finding.message} ({remark})", severity="info" if cleared else finding.severity)


def _says_the_same(measured: Finding, read: Finding) -> bool:
    """The static finding is kept, since it has the column and sees into C++. A measured cheat is news either way."""
    if measured.rule != read.rule or measured.family == "cheat":
        return False
    if SEVERITY_RANK[measured.severity] > SEVERITY_RANK[read.severity]:
        return False
    return measured.rule not in _RULES_WITH_EXACT_LINES or measured.line in (read.line, None)
