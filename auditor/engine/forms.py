"""Makes a job for the dynamic stage from each form of submission: Python, a file of C++ or CUDA, a solution in JSON."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from auditor.core.companions import companion_texts
from auditor.core.conventions import NATIVE_BACKWARD, SOL_EXECBENCH
from auditor.core.decoding import source_for_display
from auditor.core.errors import AuditError
from auditor.core.inputs import Problem, Submission, is_backward_kernel
from auditor.core.linked_sources import implementations
from auditor.core.settings import RunOptions
from auditor.dynamic.job import Job, NativeBuild
from auditor.engine.free_entries import unnamed_entry, unnamed_functions
from auditor.static.cpp.preprocess import without_comments
from auditor.static.cpp.unit import Unit
from auditor.static.program import Program
from auditor.static.solution import Solution

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
_USES_CUDA = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"](?:\S*/)?cu(?:da|blas|dnn|tlass|b\b)|\b__global__\b', re.M)
_USES_DRIVER = re.compile(r"\bcu[A-Z]\w+\s*\(")
_MAY_BRANCH = re.compile(r"stream|graph|compile", re.I)
_FAST_MATH = ("-O3", "--use_fast_math")
_USUAL_CUTLASS = "/usr/local/cutlass"


def job_for(submission: Submission, program: Program, problem: Problem, options: RunOptions) -> Job:
    """Raises `AuditError` for a form that cannot be run, since that is no fault of the submission's."""
    source, entry = program.source, program.entry or ""
    if is_backward_kernel(problem, entry):
        options = replace(options, backward=True)
    elif entry == NATIVE_BACKWARD and source.is_native:
        raise _unfit("it exports only `backward`, and only a robust-kbench task says how to call that")
    elif options.backward and not source.is_python:
        raise _unfit(f"--backward needs a backward pass, and autograd cannot see into the C++ function `{entry}`")
    job = Job(problem=problem, source=source.text, entry=entry, options=options)
    if source.solution:
        return _solution_job(job, source.solution)
    beside = companion_texts(submission.path, source.text) if submission.path else {}
    files = beside | source.pasted
    job = replace(job, files=files, has_one_stream=_has_one_stream(program, [source.text, *files.values()], options))
    return _native_job(job, program, submission) if source.is_native else job


def entry_for(submission: Submission, problem: Problem | None, options: RunOptions) -> str | None:
    """Under `--backward`, a robust-kbench kernel that has both passes is audited for its backward one."""
    if not options.backward or not is_backward_kernel(problem, NATIVE_BACKWARD):
        return None
    has_it = re.search(rf'"{NATIVE_BACKWARD}"|^def {NATIVE_BACKWARD}\b', source_for_display(submission.content), re.M)
    return NATIVE_BACKWARD if has_it else None


def refuse_unnamed_function(submission: Submission, program: Program, problem: Problem | None) -> None:
    """Where no harness fixes the name of the answer, another name than we expect is no fault."""
    if program.invalid is None or not program.invalid.reason.startswith("no entry point") or program.source.solution:
        return
    if names := unnamed_functions(submission, program.source.text, problem):
        raise unnamed_entry(names)


def needs_gpu(program: Program) -> bool:
    source = program.source
    texts = source.solution.files.values() if source.solution else [source.text]
    return program.backend in ("cuda", "triton") or (not source.is_python and any(map(_USES_CUDA.search, texts)))


def _has_one_stream(program: Program, texts: list[str], options: RunOptions) -> bool:
    """Libraries have streams of their own, and so do the branches of a CUDA graph and of a compiled model."""
    if options.backward or any(map(_MAY_BRANCH.search, texts)):
        return False
    return program.authorship == "custom" and not program.fallbacks


def _native_job(job: Job, program: Program, submission: Submission) -> Job:
    if program.source.binds_itself and "PYBIND11_MODULE" not in program.source.text:
        raise _unfit("it registers operators with TORCH_LIBRARY, so it needs a Python file that calls them")
    is_cuda = needs_gpu(program) or (submission.name.endswith(".cu") and job.options.device == "cuda")
    name = "submission.cu" if is_cuda else "submission.cpp"
    files = {path: text for path, text in job.files.items() if path != name}
    linked = [path for path in implementations(program.source.text, files.get, files) if path.endswith(_COMPILED)]
    texts = [program.source.text, *(files[path] for path in linked)]
    with_cuda = is_cuda or any(path.endswith(".cu") for path in linked)
    if with_cuda and job.options.device == "cpu":
        raise _unfit("a file that it needs is CUDA, and --device is cpu")
    # robust-kbench and Sakana's archive both build with fast math, and their tolerances were met that way.
    build = NativeBuild(
        sources=(name, *linked),
        cuda_cflags=_FAST_MATH if with_cuda else (),
        ldflags=_driver_library(texts) if with_cuda else (),
        include_paths=_cutlass_folders(texts),
        with_cuda=with_cuda,
        parameters=_parameters_of(job.entry, program.source.text),
    )
    return replace(job, entry_file=name, files=files, native=build)


def _parameters_of(entry: str, source: str) -> tuple[str, ...]:
    """Empty where the entry is not one plain function."""
    unit, text = Unit(), without_comments(source)
    unit.add(text)
    bound = re.search(rf'\bdef\s*\(\s*"{re.escape(entry)}"\s*,\s*&?\s*(?:\w+::)*(\w*)', text)
    functions = unit.functions.get(bound[1] if bound else entry, [])
    return tuple(each.name for each in functions[0].parameters) if len(functions) == 1 else ()


def _solution_job(job: Job, solution: Solution) -> Job:
    for name in solution.files:
        if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts or not path.name or "\0" in name:
            raise _unfit(f"the path {name!r:.80} of one of its sources is not inside the solution")
    files = {name: source_for_display(text) for name, text in solution.files.items() if name != solution.entry_file}
    job = replace(job, entry_file=solution.entry_file, files=files, outputs_handed_in=solution.writes_arguments)
    if solution.writes_arguments and job.problem.convention.marker_file != SOL_EXECBENCH.marker_file:
        raise _unfit("its outputs are to be handed in, and only a definition.json gives their shapes")
    return job if solution.is_python else replace(job, native=_solution_build(solution))


def _solution_build(solution: Solution) -> NativeBuild:
    spec, texts = solution.spec, list(solution.files.values())
    # FlashInfer-Bench, whose solutions name one `language`, binds through TVM-FFI unless it is told otherwise.
    if (binding := spec.get("binding") or ("torch" if "languages" in spec else "tvm-ffi")) != "torch":
        raise _unfit(f"it binds through {binding!s:.40}, and kbaudit builds only torch extensions")
    stated = spec.get("compile_options")
    options: Mapping[str, Any] = {"cuda_cflags": _FAST_MATH, **stated} if isinstance(stated, dict) else {}
    sources = tuple(name for name in solution.files if name.endswith(_COMPILED))
    with_cuda = any(name.endswith(".cu") for name in sources) or any(map(_USES_CUDA.search, texts))
    ldflags = [flag for flag in _flags(options, "ld_flags") if flag != "-lcuda"]
    return NativeBuild(
        sources=sources,
        cflags=_flags(options, "cflags"),
        cuda_cflags=_flags(options, "cuda_cflags") if with_cuda else (),
        ldflags=(*ldflags, *(_driver_library(texts) if with_cuda else ())),
        include_paths=_cutlass_folders(texts),
        with_cuda=with_cuda,
    )


def _flags(options: Mapping[str, Any], key: str) -> tuple[str, ...]:
    flags = options.get(key) or ()
    if not isinstance(flags, list | tuple) or not all(isinstance(flag, str) for flag in flags):
        raise _unfit(f"`{key}` in its `compile_options` is not a list of strings")
    return tuple(flags)


def _driver_library(texts: list[str]) -> tuple[str, ...]:
    """Only where it is used, since many machines have the driver without the link that `-lcuda` looks for."""
    return ("-lcuda",) if any(map(_USES_DRIVER.search, texts)) else ()


def _cutlass_folders(texts: list[str]) -> tuple[str, ...]:
    if not any(re.search(r'#\s*include\s*[<"](cutlass|cute)/', text) for text in texts):
        return ()
    root = Path(os.environ.get("CUTLASS_DIR", _USUAL_CUTLASS))
    if not (root / "include" / "cutlass").is_dir():
        raise AuditError(f"the submission needs CUTLASS's headers, and {root} does not hold them; set CUTLASS_DIR")
    return str(root / "include"), str(root / "tools" / "util" / "include")


def _unfit(reason: str) -> AuditError:
    return AuditError(f"the submission can be read but not run: {reason}", kind="input")
