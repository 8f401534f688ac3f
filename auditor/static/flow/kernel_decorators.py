"""The decorators and compilers that make a kernel of a Python function."""

from dataclasses import replace

from auditor.core.vocabulary import Backend
from auditor.static import tree
from auditor.static.facts import Kernel
from auditor.static.flow import unknown
from auditor.static.flow.machine import MODELS, Machine, Model, models
from auditor.static.flow.values import (
    Arguments,
    Builtin,
    Closure,
    DeviceFunction,
    Scalar,
    Value,
    known,
    leaves,
    present,
    tensors_in,
)


def _kernel_decorator(language: str, backend: Backend, *, counts: bool = True) -> Model:
    def decorate(m: Machine, arguments: Arguments) -> Value:
        closure = arguments.get(0, "fn")
        if not isinstance(closure, Closure):
            return closure if isinstance(closure, DeviceFunction) else Builtin(decorate)
        node = closure.node
        kernel = Kernel(node.name, node.at, backend)
        if counts:
            kernel = m.kernels.setdefault((node.name, node.at), kernel)
        mentioned = {
            name
            for part in tree.walk(node.body)
            if isinstance(part, tree.Call) and (name := tree.spelling(part.callee).rpartition(".")[2])
        }
        (m.mentioned_by_hosts if not counts else m.device_helpers).update(mentioned)
        return DeviceFunction(kernel, closure, language, returns=(-1,) if language == "helion" else ())

    return decorate


models("triton.jit triton.experimental.gluon.jit triton.runtime.jit.jit triton.runtime.jit")(
    _kernel_decorator("triton", "triton")
)
models("tilelang.language.prim_func tvm.script.tir.prim_func")(_kernel_decorator("tilelang", "other"))
models("cutlass.cute.kernel numba.cuda.jit cuda.tile.kernel neuronxcc.nki.jit warp.kernel taichi.kernel")(
    _kernel_decorator("other", "other")
)
models("helion.kernel helion.jit")(_kernel_decorator("helion", "other"))
MODELS["cutlass.cute.jit"] = _kernel_decorator("cute", "other", counts=False)


@models("triton.Config")
def _configuration(m: Machine, arguments: Arguments) -> Value:
    made = m.opaque("triton.Config", arguments.at)
    made.cells["kwargs"] = arguments.get(0, "kwargs")
    return made


@models("triton.autotune triton.heuristics")
def _tuned(m: Machine, arguments: Arguments) -> Value:
    """These supply arguments that the launch leaves out, so their defaults say nothing."""
    supplied = {known(leaf, str) for leaf in leaves(arguments.all())}

    def decorate(m: Machine, given: Arguments) -> Value:
        if not isinstance(function := given.get(0), DeviceFunction):
            return function
        defaults = {name: Scalar() if name in supplied else item for name, item in function.closure.defaults.items()}
        return replace(function, closure=replace(function.closure, defaults=defaults))

    return Builtin(decorate)


@models("cutlass.cute.compile")
def _cute_compile(m: Machine, arguments: Arguments) -> Value:
    return arguments.get(0)


@models("cuda.tile.launch")
def _tile_launch(m: Machine, arguments: Arguments) -> Value:
    return m.call(arguments.get(2), arguments.only(arguments.get(0), arguments.get(3)))


@models("tilelang.compile tilelang.JITKernel")
def _tilelang_compile(m: Machine, arguments: Arguments) -> Value:
    function = present(arguments.get(0, "func"))
    if not isinstance(function, DeviceFunction):
        return unknown.call_unknown(m, "tilelang.compile", arguments)
    positions = tuple(
        known(leaf, int) or 0 for leaf in leaves([arguments.get(1, "out_idx")]) if known(leaf) is not None
    )
    return replace(function, returns=positions)


@models("tilelang.jit")
def _tilelang_jit(m: Machine, arguments: Arguments) -> Value:
    def decorate(m: Machine, given: Arguments) -> Value:
        factory = given.get(0)

        def build(m: Machine, sizes: Arguments) -> Value:
            if isinstance(factory, Closure) and tensors_in(sizes.all()):
                eager = _kernel_decorator("helion", "other")(m, given)
                return m.call(eager, sizes)
            program = m.call(factory, sizes)
            return _tilelang_compile(
                m,
                sizes.only(program, arguments.named("out_idx") if given is arguments else arguments.get(0, "out_idx")),
            )

        return (
            _tilelang_compile(m, given.only(factory, arguments.named("out_idx")))
            if isinstance(factory, DeviceFunction)
            else Builtin(build, "method")
        )

    return decorate(m, arguments) if isinstance(arguments.get(0), (Closure, DeviceFunction)) else Builtin(decorate)
