"""Builds of C++ sources: what they define and bind, and whether they visibly cannot succeed."""

import re
from dataclasses import dataclass, field

from auditor.core.vocabulary import Backend
from auditor.static import tree
from auditor.static.cpp.preprocess import Preprocessor
from auditor.static.cpp.unit import Unit
from auditor.static.facts import Kernel, Tag, is_off
from auditor.static.flow import bindings, containers, launches, native_names, system, torch_library, unknown
from auditor.static.flow.branching import leave
from auditor.static.flow.functions import innermost
from auditor.static.flow.machine import Frame, Machine, calls, members_of, models
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Cells,
    Closure,
    Collection,
    Const,
    DeviceFunction,
    Extension,
    Handle,
    Items,
    Scalar,
    Scope,
    Value,
    is_none,
    known,
    leaves,
    options_of,
    present,
)
from auditor.static.solution import Solution
from auditor.static.text import HOLE, concat, origin_of, pinned, splice

HIP = re.compile(r"hip/hip_|\bhipLaunchKernel|\b(?:hip|roc)blas|ATen/hip|c10/hip")
_BUILD_PARAMETERS = (
    "extra_cflags extra_cuda_cflags extra_sycl_cflags extra_ldflags extra_include_paths build_directory verbose "
    "with_cuda with_sycl is_python_module keep_intermediates"
)
_INLINE_PARAMETERS = (
    f"name cpp_sources cuda_sources sycl_sources functions {_BUILD_PARAMETERS} with_pytorch_error_handling use_pch "
    "no_implicit_headers"
).split()
_LOAD_PARAMETERS = f"name sources {_BUILD_PARAMETERS} is_standalone".split()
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


def _texts(m: Machine, item: Value, build: Build) -> list[str]:
    item = present(item)
    items = item.items if isinstance(item, Collection) else Items((item,) * (not is_none(item)))
    texts = []
    for source in items.values:
        source = next(iter(options_of(source)), source)
        if source.tags & Tag.ENCODED:
            m.note("hidden", "encoded source", build.at, "the C++ source is encoded")
        text = known(source, str)
        if text is None:
            build.complete = False
        else:
            texts.append(text if hasattr(text, "starts") else pinned(text, build.at))
    build.complete &= items.exact
    return texts


def _preprocessed(m: Machine, build: Build, sources: list[str], arguments: Arguments) -> list[str]:
    flags = " ".join(
        str(known(leaf, str) or "")
        for name, item in arguments.keywords.items()
        if "flags" in name or name == "options"
        for leaf in leaves([item])
    )
    results = []
    for source in sources:
        m.spend(len(source) // 20)
        preprocessor = Preprocessor(m.files.header, re.findall(r"(?:^|\s)-D\s*(\S+)", flags), hip=build.hip)
        results.append(preprocessor.run(_with_holes_as_calls(source)))
        build.complete &= all(_LIBRARY_HEADER.match(name) for name in preprocessor.missing_headers)
    return results


def _with_holes_as_calls(source: str) -> str:
    """Where a whole line is unknown, it may hold any statement."""
    lines = re.finditer(rf"^[ \t]*{HOLE}(?=[ \t]*$)", source, re.MULTILINE) if HOLE in source else ()
    return splice(source, ((line.end(), line.end(), "();") for line in lines)) if lines else source


def _uses_hip(m: Machine, sources: list[str]) -> bool:
    return "hip" in str(known(m.outside.get("$CXX", NONE), str)) or any(HIP.search(source) for source in sources)


def _extension(m: Machine, build: Build) -> Extension:
    unit = Unit()
    for source in (*build.host, *build.device):
        unit.add(source)
    scope = Scope(Cells())
    extension = scope.extension = Extension(unit, scope, build.at, complete=build.complete)
    backend: Backend = "hip" if build.hip else "cuda"
    for function in (function for functions in unit.functions.values() for function in functions if function.is_kernel):
        key = (function.name, function.at)
        extension.kernels[function] = m.kernels.setdefault(key, Kernel(function.name, function.at, backend))
    for name, at in unit.unparsed_kernels.items():
        m.kernels.setdefault((name, at), Kernel(name, at, backend))
    on_gpu = build.hip or extension.kernels or any(source.strip() for source in build.device)
    m.built.append(backend if on_gpu or any(re.search("[cC]uda|CUDA|cublas", text) for text in build.host) else "cpp")
    m.extensions.append(extension)
    if not build.complete:
        m.note("unread", "source", build.at, "part of this extension's source could not be reconstructed")
    with m.setting(scope=scope, frame=Frame(), call_number=0):
        m.run(unit.variables)
        bindings.bind_method_tables(m, extension, "".join((*build.host, *build.device)))
        for registration in unit.registrations:
            handle = (
                torch_library.library(m, Arguments([Const(registration.library)]))
                if registration.library
                else bindings.pybind_module(extension)
            )
            m.call(Closure(registration.function, scope, {}, m.cells()), Arguments([handle], at=build.at))
    return extension


def _broken(m: Machine, subject: str, at: int, reason: str) -> None:
    """Where a handler catches the failure, the handler is what runs."""
    if not is_off(m.path):
        m.note("broken", subject, at, reason)
        if m.handler is not None:
            leave(m, m.handler, NONE, at)


@models("torch.utils.cpp_extension.load_inline")
def _load_inline(m: Machine, arguments: Arguments) -> Value:
    build = Build(arguments.at)
    host, device = (_texts(m, arguments.get(n, name), build) for n, name in ((1, "cpp_sources"), (2, "cuda_sources")))
    build.hip = _uses_hip(m, host + device)
    joined = [concat(part for source in sources for part in (source, "\n")) for sources in (host, device)]
    build.host, build.device = ([text] for text in _preprocessed(m, build, joined, arguments))
    extension = _extension(m, build)
    listed = present(arguments.get(4, "functions") if len(arguments.positional) != 4 else arguments.get(3))
    names = [listed] if isinstance(listed, Const) else containers.iterate(m, listed, arguments.at).values
    functions = [text for name in names if (text := known(name, str))]
    extension.complete &= is_none(listed) or len(functions) == len(names)
    for name in functions:
        extension.exports[str(name)] = native_names.resolve(m, extension, tree.Name(arguments.at, str(name)))
    if fault := _wrong_call("load_inline", _INLINE_PARAMETERS, arguments) or (
        _inline_fault(build, extension, functions, arguments) if extension.complete else None
    ):
        _broken(m, *fault)
    return extension


def _wrong_call(function: str, parameters: list[str], arguments: Arguments) -> tuple[str, int, str] | None:
    if "'unknown" in arguments.keywords or arguments.rest:
        return None
    if foreign := [name for name in arguments.keywords if name not in parameters]:
        return foreign[0], arguments.at, f"`{function}` has no parameter `{foreign[0]}`"
    missing = [
        name
        for n, name in enumerate(parameters[:2])
        if n >= len(arguments.positional) and name not in arguments.keywords
    ]
    return (
        (missing[0], arguments.at, f"`{function}` is called without `{missing[0]}`, which it requires")
        if missing
        else None
    )


def _inline_fault(
    build: Build, extension: Extension, functions: list[str], arguments: Arguments
) -> tuple[str, int, str] | None:
    host, everything = build.host[0], build.host[0] + build.device[0]
    for name in functions:
        word, at = rf"\b{re.escape(name)}\b", origin_of(name, 0, arguments.at)
        if not re.search(word, host):
            return name, at, f"`functions` names `{name}`, which `cpp_sources` does not declare"
        if (
            len(re.findall(word, everything)) == 1
            and name not in extension.unit.functions
            and not extension.unit.has_errors
        ):
            return name, at, f"`{name}` is declared and bound, but no source defines it"
    if functions and "PYBIND11_MODULE" in everything:
        return (
            "PYBIND11_MODULE",
            arguments.at,
            "`functions` generates a `PYBIND11_MODULE`, and the source has one already",
        )
    is_module = known(arguments.named("is_python_module"), bool) is not False
    if (
        is_module
        and is_none(arguments.named("functions"))
        and not functions
        and not re.search("PYBIND11_|PyInit_|PyMODINIT", everything)
    ):
        return "functions", arguments.at, "nothing is bound: there is neither `functions` nor a `PYBIND11_MODULE`"
    if not build.hip and "CXX" not in arguments.keywords and (launch := re.search(r"<<<[^;\"]*>>>\s*\(", host)):
        return (
            "cpp_sources",
            origin_of(host, launch.start()),
            "a kernel is launched in `cpp_sources`, which the host compiler builds",
        )
    return None


@models("torch.utils.cpp_extension.load")
def _load(m: Machine, arguments: Arguments) -> Value:
    build = Build(arguments.at)
    if fault := _wrong_call("load", _LOAD_PARAMETERS, arguments):
        _broken(m, *fault)
    paths = [system.path_text(leaf) for leaf in leaves([arguments.get(1, "sources")])]
    if code := next((path for path in paths if path and "\n" in path), None):
        _broken(m, "sources", arguments.at, "`load` takes the paths of files, and is given source code")
        return _from_texts(m, build, {"source.cu": code}, arguments)
    texts = {path or "": m.files.read(path, arguments.at) if path else None for path in paths}
    build.complete = None not in texts.values()
    return _from_texts(m, build, {path: text for path, text in texts.items() if text is not None}, arguments)


def _from_texts(m: Machine, build: Build, texts: dict[str, str], arguments: Arguments) -> Extension:
    build.hip = _uses_hip(m, list(texts.values()))
    for path, text in zip(texts, _preprocessed(m, build, list(texts.values()), arguments), strict=True):
        (build.device if path.endswith((".cu", ".hip")) else build.host).append(text)
    return _extension(m, build)


def compile_files(m: Machine, words: list[str], arguments: Arguments) -> None:
    """A compiler that the submission runs itself."""
    paths = [word for word in words if word.endswith((".cu", ".hip", ".cpp", ".cc"))]
    texts = {path: text for path in paths if (text := m.files.read(path, arguments.at)) is not None}
    if texts:
        flags = Arguments([], {"flags": Const(" ".join(words))}, arguments.at)
        m.compiled_by_command = _from_texts(m, Build(arguments.at, complete=len(texts) == len(paths)), texts, flags)


def solution_entry(m: Machine, solution: Solution, entry_text: str) -> Value | None:
    """The function that a solution in C++ exports, by pybind11, by TVM's FFI, or under its own name."""
    others = [path for path in solution.files if path.endswith((".cu", ".cpp", ".cc", ".cxx", ".hip"))]
    texts = {path: m.files.read(path, 0) or "" for path in others} | {solution.entry_file: entry_text}
    extension = _from_texts(m, Build(0), texts, Arguments([]))
    pattern = rf"TVM_FFI_DLL_EXPORT_TYPED_FUNC\s*\(\s*{re.escape(solution.function)}\s*,\s*([\w:]+)"
    exported = re.search(pattern, "\n".join(texts.values()))
    name = exported[1].rpartition("::")[2] if exported else solution.function
    if name in extension.unit.functions and (exported or name not in extension.exports):
        return native_names.resolve(m, extension, tree.Name(0, name))
    return extension.exports.get(name) or (m.opaque(name, 0) if name in entry_text else None)


@members_of(Extension)
def _export(m: Machine, extension: Extension, name: str, at: int) -> Value | None:
    if name in extension.exports or name.startswith(("'", "__")):
        return extension.exports.get(name)
    is_closed = extension.complete and extension.exports and not extension.binds_unseen
    if name in extension.unit.functions and not is_closed:
        return native_names.resolve(m, extension, tree.Name(at, name))
    if not is_closed or extension.unit.has_errors:
        return m.opaque(name, at)
    return None


@calls(Extension)
def _call_module(m: Machine, extension: Extension, arguments: Arguments) -> Value:
    spelt = arguments.spelling
    _broken(m, spelt, arguments.at, f"`{spelt}` is the extension module, which cannot be called: call a function of it")
    if len(extension.exports) == 1:
        return m.call(next(iter(extension.exports.values())), arguments)
    return unknown.call_unknown(m, spelt, arguments)


def exported_elsewhere(m: Machine, name: str, at: int) -> Value | None:
    """For a name that Python does not define."""
    export = next((extension.exports[name] for extension in m.extensions if name in extension.exports), None)
    if export:
        _broken(m, name, at, f"`{name}` is not defined: it is a function of the extension module")
    return export


def launch_undefined(m: Machine, name: str, at: int) -> None:
    extension = m.scope.extension
    if extension and extension.complete and not extension.unit.has_errors and name.isidentifier():
        _broken(m, name, at, f"`{name}` is launched, but no source defines it")


def call_unbound(m: Machine, extension: Extension, name: str, at: int) -> Value:
    _broken(m, name, at, f"`{name}` is called, but the extension binds no function of that name")
    return native_names.resolve(m, extension, tree.Name(at, name))


def _raw_module(m: Machine, code: Value, arguments: Arguments) -> Extension:
    build = Build(arguments.at)
    return _from_texts(m, build, {f"{n}.cu": text for n, text in enumerate(_texts(m, code, build))}, arguments)


def _raw_kernel(m: Machine, extension: Extension, name: Value, at: int) -> Value:
    """Launched as CuPy and PyCUDA do it: by grid, block and arguments, in either order."""
    text = known(name, str) or (known(name, bytes) or b"").decode(errors="replace")
    kernel = native_names.resolve(m, extension, tree.Name(at, text.partition("<")[0]))

    def run(m: Machine, arguments: Arguments) -> Value:
        packed = arguments.named("args")
        if is_none(packed) and len(arguments.positional) == 3 and isinstance(arguments.get(2), Collection):
            packed = arguments.get(2)
        if not isinstance(kernel, DeviceFunction):
            return unknown.call_unknown(m, text, arguments)
        if is_none(packed):
            return launches.launch(m, kernel, arguments.only(*arguments.positional), [*arguments.keywords.values()])
        items = containers.iterate(m, packed, arguments.at).values
        return launches.launch(
            m, kernel, arguments.only(*items), [item for item in arguments.all() if item is not packed]
        )

    return Builtin(run, wraps=kernel)


@models("cupy.RawKernel torch.cuda._compile_kernel")
def _compile_kernel(m: Machine, arguments: Arguments) -> Value:
    extension = _raw_module(m, arguments.get(0, "code", "kernel_source"), arguments)
    return _raw_kernel(m, extension, arguments.get(1, "name", "kernel_name"), arguments.at)


@models("cupy.RawModule pycuda.compiler.SourceModule")
def _compile_module(m: Machine, arguments: Arguments) -> Value:
    extension = _raw_module(m, arguments.get(0, "code", "source"), arguments)
    return Handle({"get_function": Builtin(lambda m, given: _raw_kernel(m, extension, given.get(0, "name"), given.at))})


@models("cupy.ElementwiseKernel cupy.ReductionKernel torch.cuda.jiterator._create_jit_fn")
def _expression_kernel(m: Machine, arguments: Arguments) -> Value:
    """The submission writes the arithmetic, and the library the loop round it."""
    kernel = m.kernels.setdefault((arguments.spelling, arguments.at), Kernel(arguments.spelling, arguments.at, "cuda"))
    return Builtin(lambda m, given: m.tensor(launches.launch_unread(m, kernel, given.all(), given, None)))


def _driver_function(name: str) -> str:
    return " ".join(
        f"{package}.{name}" for package in ("cuda.bindings.driver", "cuda.cuda", "cuda.bindings.nvrtc", "cuda.nvrtc")
    )


@models(_driver_function("nvrtcCreateProgram"))
def _nvrtc_program(m: Machine, arguments: Arguments) -> Value:
    code = arguments.get(0)
    if (encoded := known(code, bytes)) is not None:
        text = encoded.decode(errors="replace")
        code = Const(next((literal for literal in m.strings if literal == text), text), code.tags)
    return m.collection("tuple", [Scalar(), _raw_module(m, code, arguments)])


@models(_driver_function("cuModuleGetFunction"), _driver_function("cuLibraryGetKernel"))
def _driver_kernel(m: Machine, arguments: Arguments) -> Value:
    found = _raw_kernel(m, m.extensions[-1], arguments.get(1), arguments.at) if m.extensions else Scalar()
    return m.collection("tuple", [Scalar(), found])


@models(_driver_function("cuLaunchKernel"))
def _driver_launch(m: Machine, arguments: Arguments) -> Value:
    kernels = [leaf.wraps for leaf in leaves([arguments.get(0)]) if isinstance(leaf, Builtin)]
    if not kernels or not isinstance(kernels[0], DeviceFunction):
        return unknown.call_unknown(m, "cuLaunchKernel", arguments)
    launches.launch_unread(
        m, kernels[0].kernel, arguments.positional[1:], arguments, launches.stream_in(arguments.all())
    )
    return m.collection("tuple", [Scalar()])


def idle_host_kernels(m: Machine) -> list[Kernel]:
    """The CPU kernels that nothing called. Those that were called are known from their stores."""
    idle = []
    for extension in m.extensions:
        for function in map(innermost, extension.exports.values()) if not extension.kernels else ():
            if isinstance(function, Closure) and function.node not in m.called and launches.computes_in_loops(function):
                idle.append(Kernel(function.node.name, function.node.at, "cpp"))
    return idle
