"""Host C++: its names, and the libraries that it calls."""

import re

from auditor.static import tree
from auditor.static.cpp.lower import USING_ATEN, plain_name
from auditor.static.cpp.unit import Struct
from auditor.static.facts import Tag
from auditor.static.flow import (
    bindings,
    containers,
    extensions,
    functions,
    launches,
    native_algorithms,
    system,
    tensor_facts,
    tensor_ops,
    unknown,
    variables,
)
from auditor.static.flow.joins import any_of, derived
from auditor.static.flow.machine import MODELS, Machine, models
from auditor.static.flow.torch_names import COMMON_OPS, DTYPES
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Cells,
    Class,
    Closure,
    Const,
    Device,
    DeviceFunction,
    Extension,
    Handle,
    Instance,
    Ref,
    Scalar,
    Scope,
    Tensor,
    Value,
    as_type,
    known,
    present,
    tensors_in,
)
from auditor.static.text import HOLE

_LIBRARY_ROOTS = ("at", "torch", "c10", "std", "py", "pybind11", "cutlass", "cute", "thrust", "cub", "caffe2")
_ATEN = re.compile(
    r"(?:at|torch)::(?:(?:native|nn::functional|fft|linalg|special|_ops|cuda|cpu|detail|redispatch)::)?([a-z_]\w*)(?:::call)?"
)
_HARMLESS = re.compile(
    r"(?:cuda|cu|hip|nvtx|nvrtc|omp_|__builtin_|_mm\d*_)[A-Z_a-z]|(?:std|c10|py|pybind11|torch::indexing|at::indexing|at::cuda|at::hip)::"
    r"|(?:at|torch)::[A-Z]|(?:TORCH|AT|C10|CUDA|CHECK)_|s?n?f?printf$|free$|exit$|abort$|sizeof$|getenv$|dim3$"
)
_STARTS_WORK = re.compile("^cu.*(Launch|Memcpy)")
_ONLY_ASKS = ("can_implement", "get_workspace_size", "get_grid_shape", "get_block_shape")
_SYSTEM_CALLS = {"socket": "uses the network", "connect": "uses the network", "getaddrinfo": "uses the network"}
_SYSTEM_CALLS |= dict.fromkeys(("fork", "kill", "ptrace", "execl", "execv", "execvp", "execve"), "acts on processes")
_PASSES_THROUGH = re.compile(
    r"std::(?:move|forward|c?ref|make_optional|optional|addressof)|c10::(?:make_)?optional|(?:torch|at)::(?:Tensor|Scalar|IntArrayRef)"
    r"|py(?:bind11)?::(?:cpp_function|overload_cast)|std::function|TORCH_FN|torch::wrap_pybind_function|thrust::(?:device_ptr|device_pointer_cast|raw_pointer_cast)|\w+_CHECK|__builtin_assume_aligned"
    r"|u?int\w*|long|size_t|float|double|bool|scalar_t|unsigned"
)


def resolve(m: Machine, extension: Extension, node: tree.Name) -> Value:
    root, _, _ = node.id.partition("::")
    name = node.id.rpartition("::")[2]
    if root == name or root not in _LIBRARY_ROOTS:
        if name in extension.unit.structs:
            return Builtin(lambda m, arguments: _construct(m, extension, name, arguments))
        if overloads := extension.unit.functions.get(name):
            return _overloaded(m, extension, _nearest(m, overloads, node.id), node)
        if name == "apply" and (struct := extension.unit.structs.get(root)) and "forward" in struct.methods:
            context = Handle({"*": Builtin(lambda *_: Scalar())})
            return functions.bound_to(_overloaded(m, extension, struct.methods["forward"], node), context)
        if name in extension.scope.cells:
            held: Value = extension.scope.cells[name]
            return held
    if name in DTYPES and (name[0] == "k" or "ScalarType" in node.id):
        return Const(DTYPES[name])
    if name in ("kCUDA", "kCPU", "kHIP"):
        return Const(Device("cpu" if name == "kCPU" else "cuda"))
    if name in ("nullopt", "NULL", "None"):
        return NONE
    return Ref(node.id, native=True, template=tuple(node.template))


def _nearest(m: Machine, overloads: list[tree.Function], spelt: str) -> list[tree.Function]:
    """Those in the namespace or struct that the name gives. A plain name may also find the global ones."""
    homes = spelt.split("::")[-2:-1] or ["", m.active[-1].home if m.active else ""]
    return [function for function in overloads if function.home in homes] or overloads


def _overloaded(m: Machine, extension: Extension, overloads: list[tree.Function], node: tree.Name) -> Value:
    def one(function: tree.Function) -> Value:
        scope = extension.scope
        if function.template:
            scope = Scope(Cells(9), extension.scope, extension)
            scope.cells.update(zip(function.template, map(template_argument, node.template), strict=False))
        closure = Closure(function, scope, {}, m.cells())
        return DeviceFunction(extension.kernels[function], closure, "cuda") if function.is_kernel else closure

    def template_argument(spelt: str) -> Value:
        if spelt in ("true", "false") or spelt.isdecimal():
            return Const(spelt == "true" if spelt.isalpha() else int(spelt[:18]))
        return m.evaluate(tree.Name(node.at, plain_name(spelt))) if m.native else Scalar()

    options = [(function, one(function)) for function in overloads]
    if len(options) == 1 or all(function.is_kernel for function in overloads):
        return any_of(item for _, item in options)

    def call(m: Machine, arguments: Arguments) -> Value:
        count = len(arguments.positional)
        fitting = [item for function, item in options if _accepts(function, count) and function not in m.active]
        return m.call(any_of(fitting or [options[0][1]]), arguments)

    return Builtin(call)


def _accepts(function: tree.Function, count: int) -> bool:
    return sum(parameter.default is None for parameter in function.parameters) <= count <= len(function.parameters)


def _construct(m: Machine, extension: Extension, name: str, arguments: Arguments) -> Value:
    struct: Struct = extension.unit.structs[name]
    if isinstance(copied := present(arguments.get(0)), Instance) and copied.cls.name == name:
        return copied
    instance = Instance(Class(name, m.cells(), [], []), m.cells())
    scope = Scope(instance.cells, extension.scope, extension)
    instance.cells["this"] = instance
    if name not in m.constructing:
        with m.setting(scope=scope, constructing=(*m.constructing, name)):
            m.run(struct.fields)
    for method, overloads in struct.methods.items():
        instance.cells[method] = any_of(Closure(function, scope, {}, m.cells()) for function in overloads)
    if constructors := [each for each in struct.methods.get(name, ()) if _accepts(each, len(arguments.positional))]:
        m.call(Closure(constructors[0], scope, {}, m.cells()), arguments)
    else:
        instance.cells.update(zip((member.name for member in struct.fields), arguments.positional, strict=False))
    return instance


def call(m: Machine, callee: Ref, arguments: Arguments) -> Value:
    path = callee.path
    name = (
        re.sub(r"^hip(?=[A-Z])", "cuda", path.rpartition("::")[2])
        .replace("HIP", "CUDA")
        .removesuffix("MasqueradingAsCUDA")
    )
    if arguments.launch is not None:
        extensions.launch_undefined(m, path, arguments.at)
        return launches.launch_missing(m, path, arguments)
    if path == HOLE:
        m.note("unread", "line", arguments.at, "a line of this source could not be reconstructed")
    if name == "class_" and callee.template and m.scope.extension:
        return bindings.bind_class(m, callee, m.scope.extension, arguments)
    if name in ("make_unique", "make_shared") and callee.template:
        return m.call(m.evaluate(tree.Name(arguments.at, plain_name(callee.template[0]))), arguments)
    if name in _ONLY_ASKS:
        return Scalar()
    return _call_library(m, callee, name, arguments)


def _call_library(m: Machine, callee: Ref, name: str, arguments: Arguments) -> Value:
    path = callee.path
    if path == "std::get":
        return _get(m, callee, arguments)
    if name in ("bind_kernel", "bind_function") and callee.template and isinstance(module := arguments.get(0), Handle):
        return bindings.bind_by_template(m, callee, module, arguments)
    if model := MODELS.get(path) or MODELS.get(name) or MODELS.get("::".join(path.split("::")[-2:])):
        return model(m, arguments)
    if path.startswith("std::") and (result := native_algorithms.over_tensors(m, name, arguments)):
        return result
    if _PASSES_THROUGH.fullmatch(path):
        return as_type(arguments.get(0), path)
    if unknown.VENDOR.match(path):
        return unknown.call_vendor(m, path, arguments)
    if unknown.is_template_kernel(path):
        return unknown.wrapper(m, path, arguments)
    has_tensors = any(not tensor.pointer for tensor in tensors_in(arguments.all()))
    if aten := _ATEN.fullmatch(path):
        if aten[1] == "from_blob" or not any(isinstance(item, Closure) for item in arguments.positional):
            return tensor_ops.apply(m, aten[1], arguments, method=False, subject=path)
    elif "::" not in path and (
        (has_tensors and (name in COMMON_OPS or _uses_aten(m)))
        or ((has_tensors or name in ("empty", "zeros")) and tensor_ops.is_not_compute(name))
    ):
        return tensor_ops.apply(m, name, arguments, method=False)
    return _call_other(m, path, name, arguments)


def _uses_aten(m: Machine) -> bool:
    return m.scope.extension is not None and USING_ATEN in m.scope.extension.unit.aliases


def _call_other(m: Machine, path: str, name: str, arguments: Arguments) -> Value:
    if name in ("system", "popen"):
        system.run_command(m, path, arguments)
    elif path in _SYSTEM_CALLS:
        m.note("system", path, arguments.at, f"`{path}` {_SYSTEM_CALLS[path]}")
    elif name == "fopen":
        system.check_file(m, known(arguments.get(0), str) or "", arguments, writing="w" in str(known(arguments.get(1))))
    elif unknown.NATIVE_SETTING.fullmatch(name):
        m.note("setting", path, arguments.at)
    if lambdas := [item for item in arguments.positional if isinstance(item, Closure)]:
        return [functions.call_back(m, each, arguments.at) for each in lambdas][-1]
    pointers = [tensor for tensor in tensors_in(arguments.all()) if tensor.pointer]
    if pointers and re.match(r"_mm\d*_|std::", path):
        return _on_host_memory(m, name, pointers, arguments)
    if not tensors_in(arguments.all()) and (sources := derived(arguments.all()).sources):
        return Scalar(Tag.ARITHMETIC, sources)
    if (_HARMLESS.match(path) and not _STARTS_WORK.search(name)) or name.endswith("Options"):
        return unknown.wrapper(m, path, arguments)
    return unknown.call_unknown(m, path, arguments)


def _on_host_memory(m: Machine, name: str, pointers: list[Tensor], arguments: Arguments) -> Value:
    """Vector intrinsics and the standard algorithms."""
    writes = any(word in name for word in ("store", "stream", "copy", "fill", "transform", "sort", "partial_sum"))
    moves = any(word in name for word in ("load", "store", "stream", "copy", "fill"))
    target = pointers[0] if "_mm" in name or "fill" in name else pointers[-1]
    operands = [item for item in arguments.all() if not (writes and moves and item is target)]
    result = Scalar(derived(operands).tags | (0 if moves else Tag.ARITHMETIC), m.read(operands))
    if writes:
        launches.store_on_host(m, target, NONE, result, arguments.at)
    return result


def _get(m: Machine, callee: Ref, arguments: Arguments) -> Value:
    group, position = present(arguments.get(0)), "".join(callee.template)
    if isinstance(group, Tensor):
        return group
    return containers.get_item(m, group, Const(int(position[:6])) if position.isdecimal() else Scalar(), arguments.at)


models(
    "std::make_tuple std::make_pair std::tuple std::pair std::tie std::forward_as_tuple std::vector py::make_tuple dim3"
)(lambda m, arguments: m.collection("tuple", arguments.positional))
models("TensorOptions torch::dtype at::dtype torch::device at::device")(
    lambda m, arguments: tensor_facts.options(tensor_facts.dtype_in(m, arguments.positional) or m.dtype)
)


models("steady_clock::now system_clock::now high_resolution_clock::now clock rand")(lambda *_: Scalar(Tag.CLOCK))
models("*.fetch_add *.fetch_sub")(lambda *_: Scalar(Tag.COUNTER))


@models("std::swap swap")
def _swap(m: Machine, arguments: Arguments) -> Value:
    for node, item in zip(arguments.nodes, arguments.positional[::-1], strict=False):
        variables.assign(m, node, item)
    return NONE


@models("dlsym")
def _symbol(m: Machine, arguments: Arguments) -> Value:
    name = known(arguments.get(1), str)
    return Ref(str(name), native=True) if name else m.opaque("dlsym", arguments.at)
