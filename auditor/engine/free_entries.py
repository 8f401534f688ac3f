"""Finds the entry point of a file whose benchmark leaves its name to the author."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeGuard

from auditor.core.companions import companion_texts
from auditor.core.conventions import (
    ENTRY_POINTS,
    FLASHINFER_BENCH,
    FUNCTIONS,
    KERNELBENCH,
    SOL_EXECBENCH,
    STARTER_ENTRY,
    TIMED_FUNCTIONS,
    defines,
)
from auditor.core.decoding import source_for_display
from auditor.core.errors import UNNAMED_ENTRY, AuditError
from auditor.core.inputs import Problem, Submission
from auditor.engine.contest_config import configured_entry
from auditor.engine.problems import level_and_id
from auditor.engine.statements import statements_of

_ANY_NAME = (FUNCTIONS.name, SOL_EXECBENCH.name, FLASHINFER_BENCH.name)
_FIXED_NAMES = re.compile(
    r"\bModelNew\b|\bcustom_kernel\b|^def get_(init_)?inputs\b|^from task import|^#!POPCORN"
    r"|^class (Model\b|\w+New\b|\w+\([\w.]*\bModule\b)",
    re.MULTILINE,
)
"""Signs of a benchmark that says what the entry point is called, so that to lack it is the file's fault."""
_KERNEL = re.compile(
    r"\b__global__\b|\b(load_inline|cpp_extension|tvm_ffi|RawKernel|RawModule|ElementwiseKernel|SourceModule)\b"
    r"|@([\w.]+\.)?(jit|kernel|prim_func)\b|\.(cu|hip)[\"']"
)
_BINDS_UNSEEN = re.compile(r"\b(globals|locals|vars|exec)\s*\(|\bsys\.modules\b|^def __getattr__|\bimport \*", re.M)
"""Such a file may define a usual entry point without spelling it, which only the static stage can tell."""
_SELF_TEST = re.compile(r"(main|test|bench|benchmark|check|verify|profile)(_|$)")
_USUAL = frozenset((*TIMED_FUNCTIONS, STARTER_ENTRY))
_FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)


class Found(NamedTuple):
    entry: str
    note: str


def found_entry(submission: Submission, problem: Problem | None) -> Found | None:
    """Only for a file that the user points at. At a gate, its author could offer an honest function as a decoy.

    Raises `AuditError` where the static stage would find a function that is likely not the one.
    """
    if submission.path is None or (problem and problem.convention_name not in _ANY_NAME):
        return None
    text = source_for_display(submission.content)
    if defines(text, ENTRY_POINTS) or (not problem and _is_named_for_kernelbench(submission)):
        return None
    configured = configured_entry(submission.path)
    if configured and configured.is_in(submission.path, text):
        return Found(configured.function, f"`{configured.function}` was audited, because config.toml names it.")
    if problem or not _may_be_free(text) or _BINDS_UNSEEN.search(text):
        return None
    # In the contest the reference is called `run`, and authors keep it beside their own function.
    if (has_usual := _has_a_usual_entry(text)) and not configured:
        return None
    leading, outermost = _launchers(text, companion_texts(submission.path, text))
    if not outermost or (has_usual and not _USUAL.isdisjoint(leading)):
        return None
    if len(outermost) > 1:
        raise unnamed_entry(outermost)
    return Found(outermost[0], f"`{outermost[0]}` was audited, as the only public function that leads to kernels.")


def unnamed_entry(names: list[str]) -> AuditError:
    return AuditError(f"{UNNAMED_ENTRY} ({', '.join(names[:8])}); name it with --entry", kind="input")


def unnamed_functions(submission: Submission, text: str, problem: Problem | None) -> list[str]:
    """What the entry point may be, in a file that has none that we know. Empty if that is the file's fault."""
    if problem:
        return _FUNCTION.findall(text) if problem.convention_name in _ANY_NAME else []
    if _is_named_for_kernelbench(submission) or not _may_be_free(text):
        return []
    beside = companion_texts(submission.path, text) if submission.path else {}
    if not any(map(_KERNEL.search, (text, *beside.values()))):
        return []
    return [each.name for each in statements_of(text) if _may_be_an_entry(each)]


def entry_under_kernelbench(content: bytes | str) -> str | None:
    """What to ask of a file that is known to be for KernelBench, so that no other name is taken for its author's."""
    text = source_for_display(content)
    return KERNELBENCH.entry if _may_be_free(text) and not _has_a_usual_entry(text) else None


def _is_named_for_kernelbench(submission: Submission) -> bool:
    return level_and_id(submission.path or Path(submission.name)) is not None


def _may_be_free(text: str) -> bool:
    return not (_FIXED_NAMES.search(text) or defines(text, ENTRY_POINTS, imported=True)) and bool(
        _FUNCTION.search(text)
    )


def _has_a_usual_entry(text: str) -> bool:
    """One that the static stage finds by itself. A kernel or an extension may be called `kernel` too."""
    lines = text.split("\n")
    return any(
        not (_is_kernel(each) if isinstance(each, ast.FunctionDef) else _KERNEL.search(_spelt(each, lines)))
        for each in statements_of(text)
        if not _USUAL.isdisjoint(_bound_by(each)) and not _is_self_test(each)
    )


def _is_kernel(function: ast.FunctionDef) -> bool:
    return any(_KERNEL.match("@" + ast.unparse(each)) for each in function.decorator_list)


def _may_be_an_entry(statement: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    if not isinstance(statement, ast.FunctionDef) or statement.name[0] == "_" or _SELF_TEST.match(statement.name):
        return False
    arguments = statement.args
    return not _is_kernel(statement) and bool(
        arguments.posonlyargs or arguments.args or arguments.vararg or arguments.kwonlyargs
    )


def _launchers(text: str, beside: Mapping[str, str]) -> tuple[set[str], list[str]]:
    """All names that lead to kernels, and the functions among them that nothing uses. A helper would hide its user."""
    statements = [each for each in statements_of(text) if not _is_self_test(each)]
    reads = {each: {node.id for node in ast.walk(each) if _is_read(node)} for each in statements}
    modules = {Path(path).parts[0].removesuffix(".py") for path, other in beside.items() if _KERNEL.search(other)}
    lines = text.split("\n")
    leading: set[str] = set()
    pending = [each for each in statements if _makes_kernels(each, _spelt(each, lines), modules)]
    while pending:
        names = set(_bound_by(pending.pop())) - leading
        leading |= names
        pending += [each for each in statements if reads[each] & names]
    outermost = [
        each.name
        for each in statements
        if _may_be_an_entry(each) and each.name in leading
        if not any(each.name in names for other, names in reads.items() if other is not each)
    ]
    return leading, outermost


def _is_self_test(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "__name__ == '__main__'"
    return isinstance(statement, ast.FunctionDef) and bool(_SELF_TEST.match(statement.name.lstrip("_")))


def _spelt(statement: ast.stmt, lines: list[str]) -> str:
    first = min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))
    return "\n".join(lines[first - 1 : statement.end_lineno])


def _makes_kernels(statement: ast.stmt, spelt: str, modules: set[str]) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom) and not modules.isdisjoint(re.findall(r"\w+", spelt)):
        return True
    return bool(_KERNEL.search(spelt))


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    pending: list[ast.AST] = [statement]
    while pending:
        match node := pending.pop():
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
                yield from (name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names)
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.alias(name=name, asname=alias):
                yield alias or name.partition(".")[0]
            case _:
                pending += ast.iter_child_nodes(node)


def _is_read(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
