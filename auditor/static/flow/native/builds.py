"""Builds C++ sources into an extension: what it defines and binds."""

import re
from dataclasses import dataclass, field

from auditor.core.vocabulary import Backend
from auditor.static import tree
from auditor.static.cpp.preprocess import Preprocessor
from auditor.static.cpp.unit import Unit
from auditor.static.facts import DefinedKernel, Tag
from auditor.static.flow.core import callables
from auditor.static.flow.core.machine import Machine
from auditor.static.flow.core.state import Frame
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Cells,
    Closure,
    Collection,
    Const,
    Extension,
    Items,
    Scope,
    Value,
    is_none,
    known,
    leaves,
    options_of,
    path_text,
    present,
)
from auditor.static.flow.gpu import launches
from auditor.static.flow.native import cpp_names, cpython, pybind11
from auditor.static.flow.pytorch import custom_ops
from auditor.static.text import HOLE, pinned, splice

_HIP = re.compile(r"hip/hip_|\bhipLaunchKernel|\b(?:hip|roc)blas|ATen/hip|c10/hip")
_TVM_EXPORT = re.compile(r"TVM_FFI_DLL_EXPORT_TYPED_FUNC\s*\(\s*(\w+)\s*,[\s(&]*([\w:]+)")
_TVM_GLOBAL = re.compile(r'\.\s*def\s*\(\s*"([\w.]+)"\s*,[\s&]*([\w:]+)\s*\)')
_LIBRARY_HEADER = re.compile(
    r"(torch|ATen|c10|THC|pybind11|cutlass|cute|cub|thrust|hip|ck|tvm)/"
    r"|cu\w+\.h|kittens|pyutils|\w+$|(math|std\w+|mma|float)\.h"
)


@dataclass
class Build:
    at: int
    host: list[str] = field(default_factory=list)
    """Sources that the host compiler gets, preprocessed."""
    device: list[str] = field(default_factory=list)
    hip: bool = False
    complete: bool = True


def source_texts(m: Machine, item: Value, build: Build) -> list[str]:
    item = present(item)
    items = item.items if isinstance(item, Collection) else Items((item,) * (not is_none(item)))
    texts = []
    for source in items.values:
        source = next(iter(options_of(source)), source)
        text = known(source, str)
        if source.tags & Tag.ENCODED:
            m.note("hidden", "encoded source", build.at, "the C++ source is encoded", certain=False)
        if text is None:
            build.complete = False
        else:
            texts.append(text if hasattr(text, "starts") else pinned(text, build.at))
    build.complete &= items.exact
    return texts


def preprocessed(m: Machine, build: Build, sources: list[str], arguments: Arguments) -> list[str]:
    flags = " ".join(
        str(known(leaf, str) or "")
        for name, item in arguments.keywords.items()
        if "flags" in name or name == "options"
        for leaf in leaves([item])
    )
    folders = [path_text(leaf) for leaf in leaves([arguments.named("extra_include_paths")])]
    m.process.files.searched += filter(None, [*folders, *re.findall(r"(?:^|\s)-I\s*(\S+)", flags)])
    results = []
    for source in sources:
        m.spend(len(source) // 20)
        preprocessor = Preprocessor(m.process.files.header, re.findall(r"(?:^|\s)-D\s*(\S+)", flags), hip=build.hip)
        whole = _with_holes_as_calls(source)
        build.complete &= len(whole) == len(source)
        results.append(preprocessor.run(whole))
        build.complete &= all(_LIBRARY_HEADER.match(name) for name in preprocessor.missing_headers)
    return results


def _with_holes_as_calls(source: str) -> str:
    """Where a whole line is unknown, it may hold any statement."""
    lines = re.finditer(rf"^[ \t]*{HOLE}(?=[ \t]*$)", source, re.MULTILINE) if HOLE in source else ()
    return splice(source, ((line.end(), line.end(), "();") for line in lines)) if lines else source


def uses_hip(m: Machine, sources: list[str]) -> bool:
    return "hip" in str(known(m.process.environment.get("CXX", NONE), str)) or any(map(is_hip, sources))


def is_hip(source: str) -> bool:
    return ("hip" in source or "rocblas" in source) and bool(_HIP.search(source))


def make_extension(m: Machine, build: Build) -> Extension:
    """Built again from the same sources, it is the same module. What it registers belongs to the current path."""
    key = (build.at, *build.host, "", *build.device)
    extension = m.process.builds.get(key) or m.process.builds.setdefault(key, _compiled(m, build))
    m.process.extensions.append(extension)
    if not build.complete:
        m.note("unread", "source", build.at, "part of this extension's source could not be reconstructed")
    with m.setting(scope=extension.scope, frame=Frame(), call_number=0):
        for registration in extension.unit.registrations:
            handle = (
                custom_ops.library(m, Arguments([Const(registration.library)]))
                if registration.library
                else pybind11.pybind_module(extension)
            )
            m.call(Closure(registration.function, extension.scope, {}, m.cells()), Arguments([handle], at=build.at))
    return extension


def _compiled(m: Machine, build: Build) -> Extension:
    unit = Unit()
    for source in (*build.host, *build.device):
        unit.add(source)
    scope = Scope(Cells())
    extension = scope.extension = Extension(unit, scope, build.at, complete=build.complete)
    backend: Backend = "hip" if build.hip else "cuda"
    language = "thunderkittens" if any("kittens" in source for source in build.device) else ""
    for function in (function for functions in unit.functions.values() for function in functions if function.is_kernel):
        key = (function.name, function.at)
        extension.kernels[function] = m.record.kernels.setdefault(
            key, DefinedKernel(function.name, function.at, backend, language=language)
        )
    for name, at in unit.unparsed_kernels.items():
        m.record.kernels.setdefault((name, at), DefinedKernel(name, at, backend))
    on_gpu = build.hip or extension.kernels or any(source.strip() for source in build.device)
    m.record.built.append(
        backend if on_gpu or any(re.search("[cC]uda|CUDA|cublas", text) for text in build.host) else "cpp"
    )
    with m.setting(scope=scope, frame=Frame(), call_number=0), m.journal.for_good():
        m.run(unit.variables)
        everything = "".join((*build.host, *build.device))
        cpython.bind_method_tables(m, extension, everything)
        exported = _TVM_EXPORT.findall(everything) if "TVM_FFI" in everything else []
        for name, function in exported + (_TVM_GLOBAL.findall(everything) if "GlobalDef" in everything else []):
            extension.exports[name] = cpp_names.resolve(m, extension, tree.Name(build.at, function))
    return extension


def from_texts(m: Machine, build: Build, texts: dict[str, str], arguments: Arguments) -> Extension:
    build.hip = uses_hip(m, list(texts.values()))
    for path, text in zip(texts, preprocessed(m, build, list(texts.values()), arguments), strict=True):
        (build.device if path.endswith((".cu", ".hip")) else build.host).append(text)
    return make_extension(m, build)


def from_files(m: Machine, paths: list[str | None], arguments: Arguments) -> Extension:
    """None stands for a path that we do not know."""
    texts = {path or "": m.process.files.read(path) if path else None for path in paths}
    build = Build(arguments.at, complete=None not in texts.values())
    return from_texts(m, build, {path: text for path, text in texts.items() if text is not None}, arguments)


def compile_files(m: Machine, words: list[str], arguments: Arguments) -> None:
    """A compiler that the submission runs itself."""
    paths = [word for word in words if word.endswith((".cu", ".hip", ".cpp", ".cc"))]
    texts = {path: text for path in paths if (text := m.process.files.read(path)) is not None}
    if texts:
        flags = Arguments([], {"flags": Const(" ".join(words))}, arguments.at)
        m.process.compiled_by_command = from_texts(
            m, Build(arguments.at, complete=len(texts) == len(paths)), texts, flags
        )


def idle_host_kernels(m: Machine) -> list[DefinedKernel]:
    """The CPU kernels that nothing called. Those that were called are known from their stores."""
    idle = []
    for extension in m.process.extensions:
        for function in map(callables.innermost, extension.exports.values()) if not extension.kernels else ():
            if (
                isinstance(function, Closure)
                and function.node not in m.stack.called
                and launches.computes_in_loops(function)
            ):
                idle.append(DefinedKernel(function.node.name, function.node.at, "cpp"))
    return idle
