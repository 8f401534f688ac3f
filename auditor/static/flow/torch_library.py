"""The parts of PyTorch that are not ops: compilers, graphs, autocast, custom operators and the device."""

from collections.abc import Callable

from auditor.static.facts import Event, Tag
from auditor.static.flow import objects, outside, statements, tensor_facts, tensor_ops
from auditor.static.flow.branching import truth
from auditor.static.flow.joins import any_of
from auditor.static.flow.machine import MODELS, Machine, Model, models
from auditor.static.flow.torch_names import DTYPES
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Class,
    Closure,
    Collection,
    Const,
    Device,
    DType,
    Handle,
    Instance,
    Layer,
    Ref,
    Scalar,
    Value,
    fixed,
    is_none,
    known,
    tensors_in,
)

models("torch.cuda.is_available torch.backends.cudnn.is_available")(lambda m, _: tensor_facts.on_gpu(m))
models("torch.is_grad_enabled GradMode::is_enabled")(lambda *_: Scalar(Tag.GRAD_ON))
models(
    "torch.cuda.memory_allocated torch.cuda.max_memory_allocated",
    "torch.cuda.memory_reserved torch.cuda.max_memory_reserved",
)(lambda *_: Scalar(Tag.CLOCK))
models("torch.get_device_module")(lambda m, _: Ref(f"torch.{m.device}"))
models("torch.cuda.device_count")(lambda *_: Scalar(Tag.ENVIRONMENT, within=(0, 96)))
models("torch.cuda.get_device_capability")(
    lambda *_: fixed("tuple", [Scalar(Tag.ENVIRONMENT, within=(3, 19)), Scalar(Tag.ENVIRONMENT)])
)
models("torch.is_inference_mode_enabled")(lambda *_: Scalar(Tag.MODE))
models(
    "torch.autograd._profiler_enabled torch._C._autograd._profiler_enabled sys.gettrace sys.getprofile",
    "torch.initial_seed torch.cuda.initial_seed torch.random.initial_seed",
)(lambda *_: Scalar(Tag.HARNESS))
models(
    "torch.jit.is_scripting torch.jit.is_tracing torch.compiler.is_compiling torch.cuda.is_current_stream_capturing"
)(lambda *_: Const(False, Tag.MODE | Tag.GUESS))
models("torch.Tensor._make_subclass torch.Tensor._make_wrapper_subclass torch.Tensor.__new__")(
    lambda m, arguments: objects.new_instance(m, arguments)
)
models("torch.utils.dlpack.to_dlpack torch.utils.dlpack.from_dlpack torch.autograd.Variable")(
    lambda m, arguments: arguments.get(0)
)
models(
    "torch.nn.utils.weight_norm torch.nn.DataParallel torch.jit.freeze torch.jit.optimize_for_inference",
    "torch.fx.symbolic_trace",
)(lambda m, arguments: arguments.get(0))


@models("torch.Tensor torch.FloatTensor torch.cuda.FloatTensor")
def _legacy_tensor(m: Machine, arguments: Arguments) -> Value:
    if given := tensors_in(arguments.all()):
        return given[0]
    return tensor_ops.apply(m, "tensor" if hasattr(arguments.get(0), "kind") else "empty", arguments, method=False)


@models("torch._foreach_copy_ torch._foreach_zero_")
def _for_each_tensor(m: Machine, arguments: Arguments) -> Value:
    method = "copy_" if arguments.positional[1:] else "zero_"
    each = Builtin(lambda m, given: tensor_ops.apply(m, method, given, method=True))
    return MODELS["builtins.map"](m, arguments.only(each, *arguments.positional[:2]))


@models("torch.device")
def _device(m: Machine, arguments: Arguments) -> Value:
    name = known(arguments.get(0), str)
    return Const(Device(name.partition(":")[0])) if name else Scalar(Tag.DEVICE)


@models("torch.utils.checkpoint.checkpoint")
def _checkpoint(m: Machine, arguments: Arguments) -> Value:
    return m.call(arguments.get(0), arguments.only(*arguments.positional[1:]))


@models("torch.func.functional_call torch.nn.utils.stateless.functional_call")
def _functional_call(m: Machine, arguments: Arguments) -> Value:
    given = arguments.get(2, "args")
    return m.call(arguments.get(0), arguments.only(*(given.items.values if isinstance(given, Collection) else [given])))


@models("torch.jit.CompilationUnit")
def _compilation_unit(m: Machine, arguments: Arguments) -> Value:
    scope = outside.new_module_scope(m, "script")
    if not outside.run_text(m, known(arguments.get(0), str) or "", scope, arguments.at):
        return m.opaque("torch.jit.CompilationUnit", arguments.at)
    script = MODELS["torch.jit.script"]
    functions = {name: item for name, item in scope.cells.items() if isinstance(item, Closure)}
    return Handle({name: script(m, arguments.only(item)) for name, item in functions.items()})


@models("torch.autograd.grad")
def _gradients(m: Machine, arguments: Arguments) -> Value:
    gradient = tensor_ops.apply(m, "backward", arguments, method=False, subject="torch.autograd.grad")
    return m.collection("tuple", [gradient], exact=False)


@models("torch.vmap torch.func.vmap")
def _vectorised(m: Machine, arguments: Arguments) -> Value:
    return arguments.get(0)


def _compiler(name: str) -> Model:
    def model(m: Machine, arguments: Arguments) -> Value:
        target = arguments.get(0, "model", "func", "obj")
        if isinstance(target, (Const, Class)):
            return Builtin(model) if isinstance(target, Const) else target
        compiler = m.note("compiler", name, arguments.at)

        def run(m: Machine, given: Arguments) -> Value:
            with m.setting(compiler=compiler):
                return m.call(target, given)

        return Builtin(
            run,
            None if isinstance(target, (Instance, Layer)) or getattr(target, "binding", "") is None else "method",
            target,
        )

    return model


for _name in (
    *("torch.compile", "torch.jit.script", "torch.jit.trace", "torch.jit.script_method", "torch.jit.trace_module"),
    *("torch._dynamo.optimize", "torch.cuda.make_graphed_callables", "torch_tensorrt.compile", "thunder.jit"),
):
    MODELS[_name] = _compiler(_name)


@models("torch.autocast torch.amp.autocast torch.cuda.amp.autocast torch.amp.autocast_mode.autocast")
def _autocast(m: Machine, arguments: Arguments) -> Value:
    flags = [item for item in arguments.positional if known(item, bool) is not None]
    enabled = arguments.keywords.get("enabled", flags[0] if flags else Const(True))
    chosen = tensor_facts.dtype_in(m, arguments.all()) or Const(DTYPES["float16"])

    def enter(m: Machine, body: Callable[[Value], None]) -> None:
        with m.setting(autocast=None if truth(m, enabled).holds is False else known(chosen, DType)):
            body(NONE)

    def enter_for_good(m: Machine, given: Arguments) -> Value:
        entered.append(m.note("setting", "torch.autocast", given.at))
        return NONE

    def leave(m: Machine, _: Arguments) -> Value:
        m.events = [event for event in m.events if event not in entered]
        return NONE

    entered: list[Event] = []
    made = statements.context(enter)
    made.members |= {"__enter__": Builtin(enter_for_good), "__exit__": Builtin(leave)}
    return made


def register_operator(m: Machine, qualified: str | None, implementation: Value, key: Value = NONE) -> Value:
    """The implementation for our device wins over the others."""
    keys = str(known(key, str) or "").lower()
    if qualified and not any(word in keys for word in ("meta", "fake", "cpu" if m.device == "cuda" else "cuda")):
        path = "torch.ops." + ".".join(qualified.partition("(")[0].partition(".")[0].strip().split("::"))
        m.outside[path] = implementation
        if path.startswith("torch.ops.aten."):
            m.note("patch", path, m.returned_at)
    return implementation


@models("torch.library.custom_op torch.library.triton_op")
def _custom_op(m: Machine, arguments: Arguments) -> Value:
    name = known(arguments.get(0, "name"), str)

    def decorate(m: Machine, given: Arguments) -> Value:
        register_operator(m, name, given.get(0))
        return Handle({"__call__": Builtin(run), "register_kernel": Builtin(for_device), "*": Builtin(ignore)})

    def run(m: Machine, given: Arguments) -> Value:
        return m.call(m.outside.get("torch.ops." + str(name).replace("::", "."), NONE), given)

    def for_device(m: Machine, given: Arguments) -> Value:
        return _implement(m, given.after(arguments.get(0, "name")))

    def ignore(m: Machine, given: Arguments) -> Value:
        return given.get(0)

    return Builtin(decorate) if is_none(arguments.get(1, "fn")) else decorate(m, arguments.only(arguments.get(1, "fn")))


@models("torch.library.impl torch.library.register_kernel")
def _implement(m: Machine, arguments: Arguments) -> Value:
    if isinstance(library := arguments.get(0), Handle):
        name, key = arguments.get(1), arguments.get(2)
        return Builtin(lambda m, given: m.call(m.member(library, "impl", 0), given.only(name, given.get(0), key)))

    def decorate(m: Machine, given: Arguments) -> Value:
        return register_operator(m, known(arguments.get(0), str), given.get(0), arguments.get(1))

    return (
        Builtin(decorate)
        if is_none(arguments.get(2, "func"))
        else decorate(m, arguments.only(arguments.get(2, "func")))
    )


@models("torch.library.Library")
def library(m: Machine, arguments: Arguments) -> Value:
    def implement(m: Machine, given: Arguments) -> Value:
        name = str(known(given.get(0), str))
        functions = [
            item for item in given.all() if not isinstance(item, (Const, Scalar)) and not getattr(item, "native", False)
        ]
        if functions:
            m.returned_at = given.at
            qualified = name if "::" in name.partition("(")[0] else f"{known(arguments.get(0), str)}::{name}"
            register_operator(m, qualified, any_of(functions[:1]), given.get(2, "dispatch_key"))
        return NONE

    return Handle(dict.fromkeys(("impl", "def", "define"), Builtin(implement)))


models("torch.library.wrap_triton torch._library.capture_triton")(lambda m, arguments: arguments.get(0))
models("torch.library.define torch.library.register_fake torch.library.impl_abstract torch.library.register_autograd")(
    lambda *_: Builtin(lambda m, arguments: arguments.get(0))
)
