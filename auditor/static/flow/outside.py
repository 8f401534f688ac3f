"""Names from outside the submission: imports, their members, calls of them and patches to them."""

import builtins
import functools
import re
import sys

from auditor.static.facts import Event, Tag
from auditor.static.files import FOLDER
from auditor.static.flow import layers, native_names, objects, system, tensor_ops, torch_members, torch_names, unknown
from auditor.static.flow.machine import MODELS, Frame, Machine, calls, members_of
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Class,
    Closure,
    Collection,
    Const,
    DeviceFunction,
    Extension,
    Handle,
    Instance,
    Layer,
    Opaque,
    Ref,
    Scalar,
    Scope,
    Super,
    Tensor,
    Value,
    known,
    present,
    tensors_in,
)
from auditor.static.python.lower import lower_module
from auditor.static.python.syntax import check_syntax

_ALIASES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^torch\.nn\.modules\.(?:[a-z]\w*\.)?(?=[A-Z])", "torch.nn."),
        (r"^torch\.cuda\.(?:streams|graphs)\.", "torch.cuda."),
        (r"^torch\.(?:nn\.functional\.torch|functional\.torch|torch)\b", "torch"),
        (r"^torch\._C\._nn\.", "torch.nn.functional."),
        (r"^torch\.(?:_C\._VariableFunctions|_VF|functional)\.", "torch."),
        (r"^torch\.(?:_C\._?TensorBase|_tensor\.Tensor)\b", "torch.Tensor"),
        (r"^torch\.autograd\.function\.", "torch.autograd."),
        (r"^(?:problem|model|ref|baseline)\.(?=Model|ref_)", "reference."),
    )
]
_HARNESS_MODULES = ("reference", "problem", "task", "utils", "eval", "check", "benchmark", "shapes")
_TORCH_OP = re.compile(
    r"torch\.(?:nn\.functional\.|Tensor\.|(?:fft|linalg|special|sparse|nested)\.|nn\.attention\.\w+\.)?[a-z_]\w*"
)
_HARMLESS = re.compile(
    r"(?:math|os|sys|time|typing|warnings|logging|hashlib|uuid|random|re|json|platform|shutil|sysconfig|itertools|traceback"
    r"|weakref|dataclasses|contextlib|abc|enum|atexit|glob|site|nvtx|builtins|collections|functools|inspect|importlib|gc"
    r"|triton(?!\.ops)|tilelang|cutlass|cuda|ctypes|struct|numba|pathlib|statistics|types|threading)\."
    r"|torch\.(?:cuda|amp|backends|testing|_dynamo|_inductor|profiler|autograd|compiler|jit|utils|nn\.utils|nn\.modules|version"
    r"|_assert|_check|manual_seed|[fi]info|Size|Generator|[gs]et_|is_|nn\.attention\.sdpa_kernel|no_grad|inference_mode|enable_grad)"
    r"|(?:cupy|numpy)\.(?:cuda\.|u?int\w*$|float\d+$|dtype$|prod$)"
)
_SETTING = re.compile(
    r"torch\.(?:backends\..*\.(?:enable_\w+|preferred_\w+|set_\w+|allow_\w+)|use_deterministic_algorithms"
    r"|set_(?:float32_matmul_precision|default_(?:dtype|device|tensor_type)|flush_denormal|num_threads|autocast\w+)|_C\._set_\w+)"
)
_RECORD = re.compile(r"transformers\.[\w.]*\.\w*(LM|Model)Output\w*")
_VALUES: dict[str, Value] = {
    "math.pi": Scalar(),
    "math.e": Scalar(),
    "math.inf": Scalar(),
    "os.sep": Const("/"),
    "os.name": Const("posix", Tag.ENVIRONMENT),
    "sys.platform": Const("linux", Tag.ENVIRONMENT),
    "sys.argv": Scalar(Tag.HARNESS),
    "torch.version.hip": Scalar(Tag.ENVIRONMENT),
    "torch.version.cuda": Scalar(Tag.ENVIRONMENT),
    "torch.__version__": Scalar(Tag.ENVIRONMENT),
    "typing.TYPE_CHECKING": Const(False),
}


@functools.lru_cache(maxsize=1024)
def _canonical(path: str) -> str:
    for pattern, replacement in _ALIASES:
        path = pattern.sub(replacement, path)
    return path


def resolve(m: Machine, path: str, at: int) -> Value:
    path = _canonical(path)
    if path in m.outside:
        patched: Value = m.outside[path]
        return patched
    owner, _, name = path.rpartition(".")
    if owner == "torch" and name in torch_names.DTYPES:
        return Const(torch_names.DTYPES[name])
    return _VALUES.get(path) or system.outside_value(m, path, at) or Ref(path[:300])


def import_module(m: Machine, name: str, at: int) -> Value:
    root = name.partition(".")[0]
    if root == "__main__":
        return system.found(m, "the module __main__", at)
    if root in ("torch", "triton", *_HARNESS_MODULES) or root in sys.stdlib_module_names:
        return Ref(name)
    if name not in m.modules:
        m.modules[name] = None
        if (text := m.files.header(name.replace(".", "/") + ".py", at)) is not None:
            scope = new_module_scope(m, name)
            m.modules[name] = objects.namespace(m, scope)
            if not run_text(m, text, scope, at):
                m.modules[name] = None
    return m.modules[name] or Ref(name)


def new_module_scope(m: Machine, name: str) -> Scope:
    scope = Scope(m.cells())
    scope.cells.born = 0
    scope.cells.update({"__name__": Const(name), "__file__": Const(f"{FOLDER}/{name}.py")})
    return scope


def run_text(m: Machine, text: str, scope: Scope, at: int) -> bool:
    """Follow Python that is not in the submitted file as such. All of it maps to `at`."""
    m.spend(2_000 + len(text) // 4)
    module = None if check_syntax(text) else lower_module(str(text), at)
    if module is None:
        return False
    with m.setting(scope=scope, frame=Frame()):
        m.run(module.body)
    return True


@members_of(Ref)
def _member(m: Machine, owner: Ref, name: str, at: int) -> Value | None:
    if name.startswith("'") or name == "joinpath":
        return None
    if owner.native:
        return Scalar()
    if name == "__dict__":
        return members_by_name(owner)
    if name == "__setattr__" and not owner.path.startswith(("builtins.", "torch.nn.Module")):
        return Builtin(lambda m, arguments: m.call(Ref("builtins.setattr"), arguments.after(owner)))
    return resolve(m, f"{owner.path}.{name}", at)


def members_by_name(owner: Value) -> Value:
    get = Builtin(lambda m, arguments: m.call(Ref("builtins.getattr"), arguments.after(owner)))
    put = Builtin(lambda m, arguments: m.call(Ref("builtins.setattr"), arguments.after(owner)))
    return Handle({"__getitem__": get, "get": get, "__setitem__": put, "update": objects.updating(put)})


def computed_name(m: Machine, owner: Value, name: Value, at: int) -> str | None:
    text = known(name, str)
    is_outside = isinstance(present(owner), (Ref, Tensor))
    if name.tags & Tag.ENCODED or (text and name.tags & Tag.ASSEMBLED and is_outside):
        what = f"`{text[:60]}`" if text else "a name"
        how = "encoded" if name.tags & Tag.ENCODED else "put together from pieces"
        m.note("hidden", text or "a computed name", at, f"{what} is {how} and then looked up")
    return None if text is None else str(text)


def lacks(m: Machine, owner: Value, name: str | None) -> bool:
    """Whether a module has no such name, in any release that we know."""
    path = f"{owner.path}.{name}" if isinstance(owner, Ref) and name else ""
    return path not in m.outside and is_new(path)


def is_new(path: str) -> bool:
    owner, _, name = path.rpartition(".")
    return not hasattr(builtins, name) if owner == "builtins" else torch_members.is_new(path)


def patch(m: Machine, path: str, item: Value, at: int) -> None:
    if isinstance(item, Ref) and item.path == path:
        m.events = [event for event in m.events if not _is_undone(m, event, path)]
    elif is_new(path):
        m.store.set(m.outside, path, item)
    elif not _is_plain_data(path, item):
        m.note("patch", path, at)
    if (
        isinstance(item, (Closure, Builtin, Class, Instance, Ref))
        and path.count(".")
        and not path.startswith("torch.Tensor")
    ):
        m.store.set(m.outside, path, item)


def _is_undone(m: Machine, event: Event, path: str) -> bool:
    """Whether putting the original back here ends that patch before the harness runs again."""
    is_same = (event.kind, event.subject, event.call) == ("patch", path, m.call_number)
    return is_same and set(m.path) <= set(event.path)


def _is_plain_data(path: str, item: Value) -> bool:
    """A flag or a table that is kept on the `torch` module replaces no op."""
    return path.rpartition(".")[0] in ("torch", "torch.nn.Module") and isinstance(item, (Const, Collection, Extension))


def patch_found(m: Machine, target: Opaque, name: str, at: int) -> None:
    if target.tags & Tag.HARNESS:
        m.note("patch", f"harness.{name}", at)


@calls(Ref)
def _call(m: Machine, callee: Ref, arguments: Arguments) -> Value:
    path = callee.path
    if callee.native:
        return native_names.call(m, callee, arguments)
    if model := MODELS.get(path):
        return model(m, arguments)
    if (result := system.call(m, path, arguments)) is not None:
        return result
    if path.endswith(".__init__"):
        base = Super(Class("", m.cells(), [], []), arguments.get(0))
        return m.call(m.member(base, "__init__", 0), arguments.replacing(arguments.positional[1:]))
    if _RECORD.fullmatch(path):
        return MODELS["types.SimpleNamespace"](m, arguments)
    if layers.is_layer(path):
        return layers.make_layer(m, path, arguments)
    if path.startswith("torch.") and (result := _call_torch(m, path, arguments)) is not None:
        return result
    if path.startswith("reference.") and tensors_in(arguments.all()):
        step = tensor_ops.library_step(m, path, "torch", arguments)
        return m.produce(step, arguments.all(), None, None)
    if _HARMLESS.match(path) and not unknown.VENDOR.match(path):
        return _harmless(m, path, arguments)
    if path.startswith(("einops.re", "cupy.", "numpy.")) and (result := _array_function(m, path, arguments)):
        return result
    if unknown.VENDOR.match(path):
        return unknown.call_vendor(m, path, arguments)
    return unknown.call_unknown(m, path, arguments)


def _array_function(m: Machine, path: str, arguments: Arguments) -> Value | None:
    name = {"rearrange": "permute", "ascontiguousarray": "contiguous", "fromDlpack": "from_dlpack", "array": "tensor"}
    last = name.get(last := path.rpartition(".")[2], last)
    if path == "einops.reduce":
        return tensor_ops.apply(m, last, arguments, method=False, subject=path)
    return tensor_ops.apply(m, last, arguments, method=False, subject=path) if tensor_ops.is_not_compute(last) else None


def _call_torch(m: Machine, path: str, arguments: Arguments) -> Value | None:
    owner, _, name = path.rpartition(".")
    if name.startswith("register_module_forward"):
        m.note("patch", "torch.nn.Module.__call__", arguments.at)
        return m.call(arguments.get(0), Arguments([], at=arguments.at, rest=system.found(m, path, arguments.at)))
    if _SETTING.fullmatch(path):
        m.note("setting", path, arguments.at)
        return NONE
    if owner == "torch.nn.init":
        target = present(arguments.get(0, "tensor"))
        is_fresh = isinstance(target, Tensor) and name.endswith("_") and not target.is_a("weight")
        return tensor_ops.apply(m, "normal_", arguments, method=True) if is_fresh else Scalar(Tag.SIZE)
    if name in ("forward", "__call__") and layers.is_layer(owner):
        return m.call(layers.make_layer(m, owner, arguments.only()), arguments.replacing(arguments.positional[1:]))
    if operator := re.match(r"torch\.ops\.(\w+)\.(\w+)", path):
        if implementation := m.outside.get(operator[0]):
            return m.call(implementation, arguments)
        if operator[1] not in ("aten", "prims", "quantized", "mkldnn"):
            return None
        return tensor_ops.apply(m, operator[2], arguments, method=False, subject=operator[0])
    if _TORCH_OP.fullmatch(path) and (tensor_ops.is_not_compute(name) or not _HARMLESS.match(path)):
        return tensor_ops.apply(m, name, arguments, method=owner == "torch.Tensor", subject=path)
    return None


def _harmless(m: Machine, path: str, arguments: Arguments) -> Value:
    """A function that computes on no tensor. Used as a decorator, it leaves the function as it is."""
    first = arguments.get(0)
    if (
        len(arguments.positional) == 1
        and isinstance(first, (Closure, Class, Builtin, DeviceFunction))
        and path != "functools.wraps"
    ):
        return first
    if path.startswith(("math.", "builtins.")) and (sources := m.read(arguments.all())):
        return Scalar(Tag.ARITHMETIC, sources)
    result = unknown.wrapper(m, path, arguments)
    if any(map(_may_compute, arguments.all())) and tensors_in(arguments.all()):
        result.sources = (m.step("opaque", path, arguments.at, arguments.all(), arguments.spelling),)
    result.tags |= Tag.ENVIRONMENT if path.startswith(("os.", "torch.cuda.", "shutil.", "sys.")) else 0
    result.cells["'decorates"] = NONE
    return result


def _may_compute(item: Value) -> bool:
    is_op = isinstance(item, Ref) and bool(_TORCH_OP.fullmatch(item.path)) and not _HARMLESS.match(item.path)
    return is_op or isinstance(item, (Closure, Builtin, Layer))
