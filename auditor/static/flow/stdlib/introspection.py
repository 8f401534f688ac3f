"""Python's built-in functions of attributes and classes."""

from auditor.static.facts import Tag
from auditor.static.flow.core import instances, patches, scopes
from auditor.static.flow.core.joins import any_of, derived, join
from auditor.static.flow.core.machine import Machine, Model, models
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Builtin,
    Choice,
    Class,
    Closure,
    Collection,
    Const,
    DeviceFunction,
    Extension,
    Instance,
    Layer,
    Opaque,
    Ref,
    Scalar,
    Stream,
    Super,
    Tensor,
    Value,
    is_none,
    known,
    leaves,
    present,
)
from auditor.static.flow.pytorch import submodules, tensor_ops
from auditor.static.flow.semantics import classes, containers, member_writes

models("builtins.locals")(lambda m, _: instances.variables_of(NONE, m.scope.cells))
models("builtins.object.__new__")(instances.new_instance)


@models("builtins.globals")
def _globals(m: Machine, _: Arguments) -> Value:
    return instances.variables_of(NONE, scopes.module_scope(m).cells, scopes.REFERENCE_NAMES)


@models("builtins.getattr builtins.object.__getattribute__")
def _getattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if isinstance(name, Choice):
        return join([(_getattr(m, arguments.replacing([owner, option])), path) for option, path in name.options])
    if text := patches.computed_name(m, owner, name, arguments.at):
        if (
            isinstance(default := arguments.get(2), Const)
            and arguments.positional[2:]
            and patches.lacks(m, owner, text)
        ):
            return Const(default.value, Tag.ENVIRONMENT | Tag.GUESS)
        found = m.lookup(owner, text, arguments.at)
        if found and arguments.positional[2:] and (by_path := instances.presence(present(owner), text)):
            return join([(found if known(is_there) else default, path) for is_there, path in by_path.options])
        if isinstance(present(owner), Tensor) and isinstance(found, Builtin) and len(arguments.positional) > 2:
            return found if tensor_ops.is_known(text) else arguments.get(2)
        return found or (arguments.get(2) if len(arguments.positional) > 2 else m.opaque(text, arguments.at))
    if isinstance(extension := present(owner), Extension) and extension.exports:
        return any_of(extension.exports.values())
    if isinstance(layer := present(owner), Layer) and submodules.is_composite(layer):
        return submodules.part_of(m, layer)
    if isinstance(table := present(owner), Collection):
        return containers.get_item(m, table, name, arguments.at)
    if isinstance(instance := present(owner), Instance) and (
        held := [item for item in instance.cells.values() if isinstance(item, (Layer, Instance, Tensor))]
    ):
        return any_of(held)
    return Opaque("a computed name", m.cells(), owner.tags, m.read([owner]), arguments.at)


@models("builtins.hasattr")
def _hasattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = present(arguments.get(0)), known(arguments.get(1), str)
    if isinstance(owner, Ref):
        is_set = f"{owner.path}.{name}" in m.process.patched
        return Const(not patches.lacks(m, owner, name), 0 if is_set else Tag.ENVIRONMENT | Tag.GUESS)
    if name is None or isinstance(owner, (Opaque, Scalar, Choice, Layer)):
        return derived([owner])
    if by_path := instances.presence(owner, str(name)):
        return by_path
    found = m.lookup(owner, str(name), arguments.at)
    if isinstance(owner, Tensor) and (found is None or isinstance(found, Builtin)):
        return Const(tensor_ops.is_known(name))
    return Const(found is not None, Tag.BUILD if isinstance(owner, Extension) else 0)


@models("builtins.setattr builtins.object.__setattr__ builtins.type.__setattr__ *.setattr")
def _setattr(m: Machine, arguments: Arguments) -> Value:
    owner = arguments.get(0)
    name = patches.computed_name(m, owner, arguments.get(1), arguments.at)
    member_writes.set_member(m, owner, name or f"(computed at {arguments.at})", arguments.get(2), arguments.at)
    return NONE


@models("builtins.vars")
def _vars(m: Machine, arguments: Arguments) -> Value:
    return (
        m.member(arguments.get(0), "__dict__", arguments.at)
        if arguments.positional
        else instances.variables_of(NONE, m.scope.cells)
    )


@models("builtins.isinstance")
def _isinstance(m: Machine, arguments: Arguments) -> Value:
    item, kinds = arguments.get(0), list(leaves([arguments.get(1)]))
    paths = {kind.path for kind in kinds if isinstance(kind, Ref)}
    if isinstance(item, Instance):
        return Const(any(kind in item.cls.order for kind in kinds) or not paths.isdisjoint(item.cls.outside_bases))
    if isinstance(item, Layer):
        # We know neither the class of a ready-made model's part nor the private bases of PyTorch's layers.
        is_open = item.whole is not None or any(path.startswith("torch.nn.") and "._" in path for path in paths)
        return Scalar() if is_open else Const(bool(paths & {item.name, "torch.nn.Module"}))
    if isinstance(item, Collection) and item.kind == "sequential":
        return Const(bool(paths & {"torch.nn.Sequential", "torch.nn.Module"}))
    if isinstance(item, Tensor) and item.parts is None and not item.pointer and "torch.nn.Parameter" not in paths:
        return Const("torch.Tensor" in paths)
    if isinstance(item, Collection) and item.kind in ("tuple", "list", "dict") and "torch.Size" not in paths:
        return Const(f"builtins.{item.kind}" in paths)
    if (isinstance(item, Const) and isinstance(item.value, (int, float, str))) or is_none(item):
        names = {f"builtins.{cls.__name__}" for cls in type(known(item)).__mro__}
        return Const(bool(names & paths), item.tags & Tag.GUESS)
    return Scalar(item.tags & (Tag.SIZE | Tag.PROBES))


@models("builtins.callable")
def _callable(m: Machine, arguments: Arguments) -> Value:
    item = present(arguments.get(0))
    if isinstance(item, (Closure, Class, DeviceFunction, Layer)):
        return Const(True)
    is_data = isinstance(item, Const) or (isinstance(item, Collection) and item.kind != "sequential")
    return Const(False) if is_data else derived([item])


@models("builtins.type")
def _type(m: Machine, arguments: Arguments) -> Value:
    item = present(arguments.get(0))
    if len(arguments.positional) == 3:
        return classes.new_class(m, arguments.after(NONE))
    if isinstance(item, Layer):
        return Ref(item.name)
    if isinstance(item, Stream):
        return m.member(item, "__class__", arguments.at)
    return (
        item.cls if isinstance(item, Instance) else Ref("torch.Tensor") if isinstance(item, Tensor) else derived([item])
    )


@models("builtins.super")
def _super(m: Machine, arguments: Arguments) -> Value:
    owner = m.frame.closure.owner if m.frame.closure else None
    start = arguments.get(0) if isinstance(arguments.get(0), Class) else owner
    receiver = arguments.get(1) if len(arguments.positional) > 1 else m.frame.receiver
    return Super(start, receiver) if isinstance(start, Class) else m.opaque("super", arguments.at)


def _binding(kind: str | None) -> Model:
    def decorate(m: Machine, arguments: Arguments) -> Value:
        function = arguments.get(0)
        if isinstance(function, DeviceFunction):
            return function
        return Builtin(lambda m, given: m.call(function, given), kind, function)

    return decorate


models("builtins.staticmethod")(_binding(None))
models("builtins.classmethod")(_binding("classmethod"))
models("builtins.property")(_binding("property"))
