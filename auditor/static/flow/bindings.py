"""How an extension's functions reach Python: pybind11, CPython's own API, and shared libraries."""

import re

from auditor.static import tree
from auditor.static.cpp.lower import plain_name
from auditor.static.flow import containers, functions, launches, native_names, outside, unknown
from auditor.static.flow.machine import Machine, models
from auditor.static.flow.values import (
    Arguments,
    Builtin,
    Closure,
    Const,
    DeviceFunction,
    Extension,
    Handle,
    Instance,
    Ref,
    Scalar,
    Value,
    fixed,
    known,
)

_METHOD_ENTRY = re.compile(r'\{\s*"(\w+)"\s*,[^,{}]*?(\w+)\W*,\s*(METH_\w+)')
_LEAVES_EXPORTS_ALONE = ("doc",)


def pybind_module(extension: Extension) -> Handle:
    def define(m: Machine, arguments: Arguments) -> Value:
        if name := known(arguments.get(0), str):
            function = _with_named_parameters(arguments)
            earlier = extension.exports.get(name)
            extension.exports[name] = _overloaded(earlier, function) if earlier else function
        else:
            extension.complete = False
        return made

    def other(m: Machine, arguments: Arguments) -> Value:
        extension.binds_unseen |= not arguments.spelling.endswith(_LEAVES_EXPORTS_ALONE)
        return Scalar()

    made = Handle({"def": Builtin(define), "'exports": extension, "*": Builtin(other)})
    return made


def _with_named_parameters(definition: Arguments) -> Value:
    """`py::arg("name") = default` gives Python names and defaults that C++ does not have."""
    function, parameters = definition.get(1), {}
    for node, item in zip(definition.nodes, definition.positional, strict=False):
        call = node.targets[0] if isinstance(node, tree.Assign) else node
        if isinstance(call, tree.Call) and tree.spelling(call.callee).endswith("::arg") and call.args:
            parameters[getattr(call.args[0], "value", "")] = None if call is node else item

    def run(m: Machine, given: Arguments) -> Value:
        rest = [
            given.keywords.get(name, default) for name, default in list(parameters.items())[len(given.positional) :]
        ]
        return m.call(function, given if given.rest else given.only(*given.positional, *filter(None, rest)))

    return Builtin(run, wraps=function) if parameters else function


def _overloaded(first: Value, second: Value) -> Value:
    """pybind11 takes the first that accepts the arguments. We only count them."""

    def run(m: Machine, given: Arguments) -> Value:
        fits = not isinstance(first, Closure) or len(first.node.parameters) == len(given.all())
        return m.call(first if fits else second, given)

    return Builtin(run, wraps=first)


def bind_class(m: Machine, callee: Ref, extension: Extension, arguments: Arguments) -> Value:
    """`py::class_<T>(m, "T").def("run", &T::run)`."""
    construct = native_names.resolve(m, extension, tree.Name(arguments.at, plain_name(callee.template[0])))
    methods: dict[str, Value] = {}

    def define(m: Machine, given: Arguments) -> Value:
        if name := known(given.get(0), str):
            methods[name] = given.get(1)
        return made

    def instantiate(m: Machine, given: Arguments) -> Value:
        instance = m.call(construct, given)
        if not isinstance(instance, Instance):
            return instance
        for name, method in methods.items():
            own = method.node.name if isinstance(method, Closure) else name
            instance.cells[name] = instance.cells.get(own) or functions.bound_to(method, instance)
        return instance

    extension.exports[str(known(arguments.get(1), str))] = Builtin(instantiate)
    made = Handle({"def": Builtin(define), "*": Builtin(lambda *_: made)})
    return made


def bind_by_template(m: Machine, callee: Ref, module: Handle, arguments: Arguments) -> Value:
    """ThunderKittens binds a function that takes one struct, made of the Python arguments."""
    target = m.evaluate(tree.Name(arguments.at, plain_name(callee.template[0])))

    def run(m: Machine, given: Arguments) -> Value:
        packed = given.only(unknown.wrapper(m, "globals", given))
        return launches.launch(m, target, packed, []) if isinstance(target, DeviceFunction) else m.call(target, packed)

    return m.call(m.member(module, "def", 0), arguments.only(arguments.get(1), Builtin(run)))


def bind_method_tables(m: Machine, extension: Extension, source: str) -> None:
    """The entries of each `PyMethodDef`."""

    def adapted(function: Value, convention: str) -> Value:
        def run(m: Machine, given: Arguments) -> Value:
            packed = given.get(0) if convention == "METH_O" else fixed("tuple", given.positional)
            return m.call(function, given.only(Scalar(), packed, Const(len(given.positional))))

        return Builtin(run)

    for name, function, convention in _METHOD_ENTRY.findall(source) if "PyMethodDef" in source else ():
        extension.exports[name] = adapted(
            native_names.resolve(m, extension, tree.Name(extension.at, function)), convention
        )


models(
    "THPVariable_Unpack THPVariable_Wrap PyLong_AsLong PyLong_AsLongLong PyLong_AsUnsignedLongLong PyLong_AsVoidPtr",
    "PyFloat_AsDouble Py_NewRef ctypes.c_void_p ctypes.cast ctypes.c_int ctypes.c_int64 ctypes.c_uint64 ctypes.c_float",
)(lambda m, arguments: arguments.get(0))
models("PyTuple_GET_ITEM PyTuple_GetItem")(
    lambda m, arguments: containers.get_item(m, arguments.get(0), arguments.get(1), arguments.at)
)
models("PyTuple_New")(lambda m, _: m.collection("list", []))
models("PyTuple_SET_ITEM PyTuple_SetItem")(
    lambda m, given: m.call(m.member(given.get(0), "append", given.at), given.only(given.get(2)))
)
models("PyTuple_Pack")(lambda m, arguments: fixed("tuple", arguments.positional[1:]))
models("Py_INCREF Py_DECREF Py_XDECREF Py_XINCREF THPVariable_Check THPVariable_CheckExact")(lambda *_: Scalar())


@models("PyArg_ParseTuple")
def _parse_tuple(m: Machine, arguments: Arguments) -> Value:
    items = containers.iterate(m, arguments.get(0), arguments.at).values
    for slot, item in zip(arguments.positional[2:], items, strict=False):
        containers.set_item(m, slot, Scalar(), item, arguments.at)
    return Const(True)


@models("ctypes.CDLL ctypes.cdll.LoadLibrary ctypes.PyDLL")
def _shared_library(m: Machine, arguments: Arguments) -> Value:
    """Only a library that the submission has compiled itself can be read."""
    path = str(known(arguments.get(0), str))
    is_installed = re.search(r"(^|/)lib(cu|nv|amd|hip|roc|c\.|m\.)", path)
    if m.compiled_by_command and not is_installed:
        return m.compiled_by_command
    return m.opaque(re.sub(r".*lib", "", path) if is_installed else "ctypes.CDLL", arguments.at)


@models("module::import module_::import")
def _import_python(m: Machine, arguments: Arguments) -> Value:
    def held(item: Value) -> Handle:
        def attribute(m: Machine, given: Arguments) -> Value:
            made = held(m.member(item, str(known(given.get(0), str)), given.at))
            made.members["__setitem__"] = Builtin(
                lambda m, new: m.call(Ref("builtins.setattr"), given.only(item, given.get(0), new.get(1)))
            )
            return made

        return Handle({"attr": Builtin(attribute), "__call__": Builtin(lambda m, given: m.call(item, given))})

    return held(outside.resolve(m, str(known(arguments.get(0), str)), arguments.at))
