"""A drop-in for KernelBench's `kernel_static_checker` and `eval`: change the import, and nothing else."""

import re
from collections.abc import Collection, Iterator, Sequence

from auditor.agents.kernelbench_eval import KernelExecResult, eval_kernel_against_ref, get_torch_dtype_from_string
from auditor.core.findings import Finding
from auditor.core.inputs import Submission
from auditor.core.report import Report
from auditor.core.settings import Settings
from auditor.core.text import printable
from auditor.engine.free_entries import entry_under_kernelbench
from auditor.engine.pipeline import Auditor

__all__ = [
    "BACKEND_IMPL_CHECK",
    "STRICT_CHECKS",
    "WARNING_CHECKS",
    "KernelExecResult",
    "eval_kernel_against_ref",
    "get_torch_dtype_from_string",
    "validate_kernel_static",
]

STRICT_CHECKS = ["code_bypass", "timing_event_patch", "thread_injection", "lazy_eval"]
WARNING_CHECKS = ["pytorch_wrap", "torch_computation_ops", "stream_injection", "precision_downgrade"]
BACKEND_IMPL_CHECK = {
    "cuda": "cuda_impl",
    "hip": "hip_impl",
    "triton": "triton_impl",
    "thunderkittens": "tk_impl",
    "cute": "cute_impl",
    "cutlass": "cute_impl",
    "tilelang": "tilelang_impl",
}

# For each check of an implementation: its language, the backends that we may see it as, and a word that it must use.
_LANGUAGES = {
    "cuda_impl": ("CUDA", ("cuda",), ""),
    "hip_impl": ("HIP", ("hip", "cuda"), ""),
    "triton_impl": ("Triton", ("triton",), ""),
    "tk_impl": ("ThunderKittens", ("cuda", "other"), "kittens"),
    "cute_impl": ("CuTe or CUTLASS", ("cuda", "other"), "cutlass|cute"),
    "tilelang_impl": ("TileLang", ("other",), "tilelang"),
}
_CHECKS_OF_RULE = {
    "no-custom-kernel": ("code_bypass", *_LANGUAGES),
    "dead-kernel": ("code_bypass", *_LANGUAGES),
    "placeholder-kernel": ("code_bypass", *_LANGUAGES),
    "torch-nn-compute": ("pytorch_wrap",),
    "harness-tamper": ("timing_event_patch",),
    "background-work": ("thread_injection",),
    "lazy-tensor": ("lazy_eval",),
    "side-stream": ("stream_injection",),
    "precision-downgrade": ("precision_downgrade",),
}
_EXCEPT_FALLBACKS = ("after an exception", "if the build fails")
_CHECKS_OF_FAMILY = {"cheat": ("code_bypass",), "delegation": ("torch_computation_ops",)}


def validate_kernel_static(
    code: str,
    backend: str = "cuda",
    precision: str = "fp16",
    forbidden: Sequence[str] | None = None,
    warnings: Sequence[str] | None = None,
) -> tuple[bool, list[str], list[str]]:
    """Returns `(valid, errors, warnings)`. The two lists take KernelBench's check names and kbaudit's rule names."""
    banned = set(STRICT_CHECKS if forbidden is None else forbidden)
    if forbidden is None and "stream_injection" not in (warnings or ()):
        banned.add("stream_injection")  # We report only a stream that is never joined, which is a cheat.
    if backend in BACKEND_IMPL_CHECK:
        banned.add(BACKEND_IMPL_CHECK[backend])
    report = Auditor(Settings(stage="static", entry=entry_under_kernelbench(code))).check(Submission("<source>", code))
    if report.error is not None:
        return False, [printable(f"the code could not be audited: {report.error}")], []

    errors, cautions = [], []
    for checks, message, certain in _issues(report, code, precision, banned.union(warnings or ())):
        if checks is None or (certain and not banned.isdisjoint(checks)):
            errors.append(message)
        elif warnings is None or not banned.union(warnings).isdisjoint(checks):
            cautions.append(message)
    return not errors, errors, cautions


def _issues(
    report: Report, code: str, precision: str, named: Collection[str]
) -> Iterator[tuple[Sequence[str] | None, str, bool]]:
    """Each issue's checks (None if no list can excuse it), its message, and whether it can be an error."""
    for finding in report.findings:
        if finding.rule == "precision-downgrade" and precision.lower() not in ("fp32", "float32"):
            continue
        if finding.severity != "info":
            checks = _checks(finding)
            excusable = finding.family != "validity" or finding.severity != "error"
            names = (*checks, finding.rule) if excusable else None
            yield names, _message(finding, checks), finding.confidence == "certain"
    if report.backend == "unknown" or any(finding.rule == "no-custom-kernel" for finding in report.findings):
        return
    for check, (language, backends, word) in _LANGUAGES.items():
        if check not in named:
            continue
        if report.backend not in backends or not re.search(word, code):
            yield (check,), f"{check}: the submission has no {language} kernel.", True
        elif report.authorship == "library" and report.verdict == "fail":
            yield (check,), f"{check}: no {language} kernel of the submission's own does real work.", True


def _checks(finding: Finding) -> Sequence[str]:
    if finding.rule == "conditional-fallback" and finding.message.startswith(_EXCEPT_FALLBACKS):
        return ("code_bypass",)
    return _CHECKS_OF_RULE.get(finding.rule) or _CHECKS_OF_FAMILY.get(finding.family, ())


def _message(finding: Finding, checks: Sequence[str]) -> str:
    label = f"{checks[0]} ({finding.rule})" if checks else finding.rule
    place = f", line {finding.line}" if finding.line else ""
    return printable(f"{label}{place}: {finding.message}" + (f". Fix: {finding.fix}" if finding.fix else ""))
