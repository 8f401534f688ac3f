"""The parts of PyTorch that are neither ops nor modules: its state, the device and autocast."""

from collections.abc import Callable

from auditor.static.facts import Event, Tag
from auditor.static.flow.core import callables, instances, sequences
from auditor.static.flow.core.branching import truth
from auditor.static.flow.core.machine import MODELS, Machine, clock, models
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Builtin,
    Collection,
    Const,
    Device,
    DType,
    Ref,
    Scalar,
    Value,
    fixed,
    known,
    present,
    tensors_in,
)
from auditor.static.flow.pytorch import tensor_facts, tensor_ops
from auditor.static.flow.pytorch.torch_names import DTYPES

models("torch.cuda.is_available torch.backends.cudnn.is_available")(lambda m, _: tensor_facts.on_gpu(m))
models("torch.is_grad_enabled GradMode::is_enabled")(lambda *_: Scalar(Tag.GRAD_ON))
models(
    "torch.cuda.memory_allocated torch.cuda.max_memory_allocated",
    "torch.cuda.memory_reserved torch.cuda.max_memory_reserved",
)(clock)
models("torch.get_device_module")(lambda m, _: Ref(f"torch.{m.assumed.device}"))
models("torch.cuda.device_count")(lambda *_: Scalar(Tag.ENVIRONMENT, within=(0, 96)))
models("torch.cuda.get_device_capability")(
    lambda *_: fixed("tuple", [Scalar(Tag.ENVIRONMENT, within=(3, 19)), Scalar(Tag.ENVIRONMENT)])
)
models("torch.is_inference_mode_enabled")(lambda *_: Scalar(Tag.MODE))
models(
    "torch.autograd._profiler_enabled torch._C._autograd._profiler_enabled sys.gettrace sys.getprofile",
    "torch.initial_seed torch.cuda.initial_seed torch.random.initial_seed",
)(lambda *_: Scalar(Tag.PROBES))
models(
    "torch.jit.is_scripting torch.jit.is_tracing torch.compiler.is_compiling torch.cuda.is_current_stream_capturing"
)(lambda *_: Const(False, Tag.MODE | Tag.GUESS))
models("torch.Tensor._make_subclass torch.Tensor._make_wrapper_subclass torch.Tensor.__new__")(
    lambda m, arguments: instances.new_instance(m, arguments)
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


@models("torch.autograd.grad")
def _gradients(m: Machine, arguments: Arguments) -> Value:
    gradient = tensor_ops.apply(m, "backward", arguments, method=False, subject="torch.autograd.grad")
    return m.collection("tuple", [gradient], exact=False)


@models("torch.vmap torch.func.vmap")
def _vectorised(m: Machine, arguments: Arguments) -> Value:
    return arguments.get(0)


@models("torch.autocast torch.amp.autocast torch.cuda.amp.autocast torch.amp.autocast_mode.autocast")
def _autocast(m: Machine, arguments: Arguments) -> Value:
    flags = [item for item in arguments.positional if known(item, bool) is not None]
    enabled = arguments.keywords.get("enabled", flags[0] if flags else Const(True))
    chosen = tensor_facts.dtype_in(m, arguments.all()) or Const(DTYPES["float16"])

    def enter(m: Machine, body: Callable[[Value], None]) -> None:
        with m.gpu.setting(autocast=None if truth(m, enabled).holds is False else known(chosen, DType)):
            body(NONE)

    def enter_for_good(m: Machine, given: Arguments) -> Value:
        entered.append(m.note("setting", "torch.autocast", given.at))
        return NONE

    def leave(m: Machine, _: Arguments) -> Value:
        m.record.events = [event for event in m.record.events if event not in entered]
        return NONE

    entered: list[Event] = []
    made = callables.context(enter)
    made.members |= {"__enter__": Builtin(enter_for_good), "__exit__": Builtin(leave)}
    return made


models("TensorOptions torch::dtype at::dtype torch::device at::device")(
    lambda m, arguments: tensor_facts.options(tensor_facts.dtype_in(m, arguments.positional) or m.assumed.dtype)
)

_DEEPEST_TREE = 8


@models("torch.utils._pytree.tree_map")
def _tree_map(m: Machine, arguments: Arguments) -> Value:
    def mapped(item: Value, depth: int) -> Value:
        group = present(item)
        if not isinstance(group, Collection) or depth > _DEEPEST_TREE:
            return m.call(arguments.get(0), arguments.only(item))
        if group.kind == "dict":
            pairs = map(sequences.split_pair, group.items.values)
            values = [fixed("tuple", [key, mapped(inner, depth + 1)]) for key, inner in pairs]
            return m.collection("dict", values, exact=group.items.exact)
        return m.collection(
            group.kind, [mapped(inner, depth + 1) for inner in group.items.values], exact=group.items.exact
        )

    return mapped(arguments.get(1), 0)
