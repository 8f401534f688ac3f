"""What each benchmark's harness assumes. Both stages read it here, so they cannot disagree.

How a convention's models and inputs are made, which needs torch, is in `auditor.dynamic.conventions`.
"""

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

NEW_SUFFIX = "New"
"""A reference class `Foo` is answered by `FooNew`."""
TIMED_FUNCTIONS = ("run", "train")
"""kernelbench.com times a problem through one of these, if its reference defines one."""
STARTER_ENTRY = "kernel"
"""The function in FlashInfer-Bench's starter kit, and in pygpubench."""
NATIVE_ENTRY = "forward"
NATIVE_BACKWARD = "backward"
WORKLOADS_NAME = "WORKLOADS"
OWN_CHECK_NAME = "check_output"


@dataclass(frozen=True, kw_only=True)
class Convention:
    name: str
    entry: str
    """What a submission defines."""
    reference: str
    """What a problem defines."""
    other_entries: tuple[str, ...] = ()
    """What a submission may define instead."""
    submission_file: str | None = None
    """What the benchmark calls a submission's file, if always the same."""
    marker_file: str | None = None
    """The file beside a reference that shows it to be this benchmark's."""
    problem_files: tuple[str, ...] = ()
    """What else the benchmark keeps there, by paths from the reference's folder. A later one of a name wins."""
    entry_is_class: bool = True
    casts_to_precision: bool = False
    """Floating inputs and weights get the audit's precision. Otherwise the problem fixes its own types."""
    eval_mode: bool = False
    copies_weights: bool = False
    """Otherwise weights agree by the seed, and the order in which they are drawn."""
    shares_globals: bool = False
    """The submission is executed in the problem's own globals, and so can change its sizes."""
    sizes_vary: bool = True
    outputs_handed_in: bool = False
    """An argument may be the buffer for the output."""
    same_types: bool = False
    """An output must have the very type of the reference's."""


KERNELBENCH = Convention(
    name="KernelBench",
    entry="ModelNew",
    reference="Model",
    casts_to_precision=True,
    shares_globals=True,
    sizes_vary=False,
)
KERNELBENCH_COM = Convention(
    name="kernelbench.com",
    entry="Model",
    reference="Model",
    submission_file="solution.py",
    marker_file="problem.yaml",
    problem_files=("shapes.py", "check.py"),
    eval_mode=True,
    copies_weights=True,
)
GPU_MODE = Convention(
    name="GPU MODE",
    entry="custom_kernel",
    reference="ref_kernel",
    submission_file="submission.py",
    marker_file="task.yml",
    problem_files=("../utils.py", "utils.py", "task.py"),
    entry_is_class=False,
    outputs_handed_in=True,
)
FUNCTIONS = Convention(
    name="plain functions",
    entry="solution",
    reference="reference",
    other_entries=("run", NATIVE_ENTRY),
    entry_is_class=False,
)
SOL_EXECBENCH = Convention(
    name="SOL-ExecBench",
    entry="run",
    reference="run",
    marker_file="definition.json",
    same_types=True,
    entry_is_class=False,
    outputs_handed_in=True,
)
FLASHINFER_BENCH = replace(SOL_EXECBENCH, name="FlashInfer-Bench")
ROBUST_KBENCH = Convention(
    name="robust-kbench",
    entry=NATIVE_ENTRY,
    reference="Model",
    other_entries=("forward_fn", NATIVE_BACKWARD),
    entry_is_class=False,
)
WORKLOAD_FILE = "workload.jsonl"
ROBUST_KBENCH_TASKS = {"func_forward.py": "config_forward.json", "func_backward.py": "config_backward.json"}

_KNOWN_BY_ENTRY = (KERNELBENCH, KERNELBENCH_COM, GPU_MODE)
"""Their names are fixed, and uncommon enough to tell a submission or a problem from any other file."""
CONVENTIONS = {
    convention.name: convention
    for convention in (*_KNOWN_BY_ENTRY, FUNCTIONS, SOL_EXECBENCH, FLASHINFER_BENCH, ROBUST_KBENCH)
}
ENTRY_POINTS = tuple(convention.entry for convention in _KNOWN_BY_ENTRY)
REFERENCE_NAMES = tuple(dict.fromkeys(convention.reference for convention in _KNOWN_BY_ENTRY))
PROBLEM_FILE_NAMES = ("problem.py", "reference.py")
"""A file of one of these names beside a submission is its problem."""
_PROBLEM_HELPERS = ("get_inputs", "get_init_inputs", "main", OWN_CHECK_NAME)


def convention_of_problem(source: str, files: Collection[str]) -> Convention:
    if SOL_EXECBENCH.marker_file in files:
        return SOL_EXECBENCH
    if any(name in files for name in ROBUST_KBENCH_TASKS.values()):
        return ROBUST_KBENCH
    if defines(source, [GPU_MODE.reference], imported=True):
        return GPU_MODE
    if KERNELBENCH_COM.marker_file in files:
        return KERNELBENCH_COM
    functions = _public_names(source, "def")
    has_model = defines(source, [KERNELBENCH.reference], imported=True) or (
        FUNCTIONS.reference not in functions and _public_names(source, "class")
    )
    return KERNELBENCH if has_model or not (functions or _assigns(source, FUNCTIONS.reference)) else FUNCTIONS


def reference_candidates(convention: Convention, source: str) -> list[str]:
    """What the problem's reference may be called, likeliest first. A helper is defined before its user."""
    names: list[str] = []
    if convention == KERNELBENCH and not defines(source, [convention.reference], imported=True):
        names = _public_names(source, "class")
    elif convention == FUNCTIONS and not _assigns(source, convention.reference):
        names = _public_names(source, "def")
    return names[::-1] if names and convention.reference not in names else [convention.reference]


@functools.lru_cache(maxsize=64)
def fitted(convention: Convention, source: str, reference: str = "") -> Convention:
    """The convention with the names that one problem uses."""
    if convention == KERNELBENCH_COM:
        timed = next((name for name in TIMED_FUNCTIONS if name in _public_names(source, "def")), None)
        return replace(convention, entry=timed, reference=timed, entry_is_class=False) if timed else convention
    if (reference := reference or reference_candidates(convention, source)[0]) != convention.reference:
        entry = reference + NEW_SUFFIX if convention.entry_is_class else reference
        others = (convention.entry, *convention.other_entries)
        convention = replace(convention, entry=entry, reference=reference, other_entries=others)
    if _assigns(source, WORKLOADS_NAME):
        return replace(convention, sizes_vary=True, shares_globals=False)
    return convention


def _assigns(source: str, name: str) -> bool:
    return bool(re.search(rf"^{name}[ \t]*[:=]", source, re.MULTILINE))


def _public_names(source: str, keyword: str) -> list[str]:
    names = re.findall(rf"^{keyword}[ \t]+([^\W_]\w*)", source, re.MULTILINE)
    return [name for name in names if name not in _PROBLEM_HELPERS and not name.endswith(NEW_SUFFIX)]


def convention_of_entry(entry: str) -> Convention | None:
    """For a submission that is read without its problem."""
    return next((convention for convention in _KNOWN_BY_ENTRY if convention.entry == entry), None)


def entry_points(convention: Convention | None) -> tuple[str, ...]:
    """The names to look for in a submission, best first. `ModelNew` is never a helper, and `Model` often is."""
    if convention is None or convention.entry == KERNELBENCH_COM.entry:
        return ENTRY_POINTS
    return tuple(dict.fromkeys((convention.entry, *convention.other_entries, *ENTRY_POINTS)))


def defines(source: str, names: Iterable[str], *, imported: bool = False) -> bool:
    """A quick look at the spelling, with no parsing."""
    name = f"(?:{'|'.join(map(re.escape, names))})"
    forms = [rf"(?:class|def)[ \t]+{name}\b", rf"{name}[ \t]*=(?!=)", *([rf"from[ \t].*\b{name}\b"] * imported)]
    return bool(re.search(rf"^[ \t]*(?:{'|'.join(forms)})", source, re.MULTILINE))
