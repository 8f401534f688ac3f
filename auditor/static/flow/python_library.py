"""Python's built-in functions, and the parts of its library that pass data about."""

import math
from collections.abc import Callable
from typing import Any

from auditor.static import tree
from auditor.static.facts import Tag
from auditor.static.flow import (
    classes,
    containers,
    higher_order,
    member_writes,
    objects,
    operators,
    outside,
    strings,
    submodules,
    tensor_ops,
    variables,
)
from auditor.static.flow.joins import any_of, derived, join
from auditor.static.flow.machine import MODELS, Machine, Model, models
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Choice,
    Class,
    Closure,
    Collection,
    Const,
    Extension,
    Handle,
    Instance,
    Items,
    Layer,
    Opaque,
    Ref,
    Scalar,
    Stream,
    Super,
    Tensor,
    Value,
    fixed,
    is_none,
    known,
    leaves,
    present,
    tensors_in,
)

_LONGEST_RANGE = 512


def _numeric(action: Callable[..., object]) -> Model:
    fold = strings.folding(action)

    def model(m: Machine, arguments: Arguments) -> Value:
        if tensors := tensors_in(arguments.all()):
            if all(tensor.pointer for tensor in tensors):
                return tensors[0]
            return Scalar(Tag.SIZE) if all(t.parts is not None for t in tensors) else Scalar(0, m.read(tensors))
        result = fold(m, arguments)
        return derived([result], Tag.ARITHMETIC) if result.sources and action not in (int, float) else result

    return model


for _action in (float, round, ord, divmod, math.ceil, math.floor, math.sqrt, math.log2, math.gcd):
    MODELS[f"{_action.__module__}.{_action.__name__}"] = _numeric(_action)
MODELS["triton.cdiv"] = _numeric(lambda a, b: (a + b - 1) // b)
MODELS["triton.next_power_of_2"] = _numeric(lambda n: 1 << (n - 1).bit_length())
MODELS["builtins.str"] = MODELS["os.fspath"] = lambda m, arguments: strings.formatted(
    m, arguments.get(0), "s", Const("")
)
MODELS["builtins.len"] = lambda m, arguments: containers.length(m, arguments.get(0), arguments.at)
MODELS["builtins.print"] = lambda *_: NONE
MODELS["builtins.id"] = MODELS["builtins.hash"] = lambda m, arguments: operators.identity(m, arguments.all())
MODELS["builtins.any"] = lambda m, arguments: containers.quantified(m, arguments.get(0), arguments.at, stops_at=True)
MODELS["builtins.all"] = lambda m, arguments: containers.quantified(m, arguments.get(0), arguments.at, stops_at=False)
models("triton.language.constexpr types.MappingProxyType weakref.proxy asyncio.run")(lambda m, given: given.get(0))
MODELS["builtins.slice"] = lambda m, arguments: fixed("slice", [derived(arguments.all())] * 3)
MODELS["builtins.locals"] = lambda m, _: objects.variables_of(NONE, m.scope.cells)
MODELS["builtins.object.__new__"] = objects.new_instance
MODELS["typing.cast"] = lambda m, arguments: arguments.get(1)


MODELS["itertools.count"] = lambda *_: fixed("list", [Scalar(Tag.COUNTER)], exact=False)
models("time.time time.perf_counter time.monotonic time.time_ns time.perf_counter_ns")(lambda *_: Scalar(Tag.CLOCK))
models("random.random")(lambda *_: Scalar(Tag.CLOCK, within=(0, 1)))
models("random.randint random.randrange random.getrandbits random.uniform")(lambda *_: Scalar(Tag.CLOCK))
models("platform.system")(lambda *_: Const("Linux", Tag.ENVIRONMENT))
models("enum.auto")(lambda m, arguments: Const(arguments.at))
models("contextlib.suppress")(lambda *_: Handle({"'suppresses": NONE}))
models("operator.neg")(lambda m, arguments: operators.operate_unary(m, "-", arguments.get(0), arguments.at))
models("operator.getitem")(lambda m, given: containers.get_item(m, given.get(0), given.get(1), given.at))
models("operator.call")(lambda m, given: m.call(given.get(0), given.replacing(given.positional[1:])))


@models("operator.setitem")
def _set_item(m: Machine, arguments: Arguments) -> Value:
    containers.set_item(m, arguments.get(0), arguments.get(1), arguments.get(2), arguments.at)
    return NONE


@models("builtins.globals")
def _globals(m: Machine, _: Arguments) -> Value:
    return objects.variables_of(NONE, variables.module_scope(m).cells, variables.REFERENCE_NAMES)


@models("builtins.iter")
def _iter(m: Machine, arguments: Arguments) -> Value:
    if len(arguments.positional) == 1:
        return arguments.get(0)
    return fixed("list", [m.call(arguments.get(0), arguments.only())], exact=False)


@models("builtins.next")
def _next(m: Machine, arguments: Arguments) -> Value:
    """We keep no position, so only a generator that is written on the spot is known to be at its start."""
    items = containers.iterate(m, arguments.get(0), arguments.at)
    if items.exact and arguments.nodes and isinstance(arguments.nodes[0], tree.Comprehension):
        return items.values[0] if items.values else arguments.get(1)
    return any_of(items.values)


def _extreme(choose: Callable[..., Any]) -> Model:
    of_numbers = _numeric(choose)

    def model(m: Machine, arguments: Arguments) -> Value:
        if "key" not in arguments.keywords and not isinstance(arguments.get(0), Collection):
            return of_numbers(m, arguments)
        items = arguments.positional if arguments.positional[1:] else containers.iterate(m, arguments.get(0), 0).values
        are_numbers = all(isinstance(item, (Const, Scalar)) for item in items) and "key" not in arguments.keywords
        if are_numbers:
            return of_numbers(m, arguments)
        # A key that does work, such as timing a candidate, decides nothing for us.
        key = arguments.named("key")
        is_simple = isinstance(key, Closure) and not any(
            isinstance(part, tree.Call) for part in tree.walk(key.node.body)
        )
        ranks = [m.call(key, arguments.only(item)) for item in items] if is_simple else []
        if ranks and all(known(rank, (int, float)) is not None and not rank.tags for rank in ranks):
            return items[ranks.index(choose(ranks, key=known))]
        return any_of(items)

    return model


MODELS["builtins.min"], MODELS["builtins.max"] = _extreme(min), _extreme(max)


@models("builtins.int")
def _int(m: Machine, arguments: Arguments) -> Value:
    number = _numeric(int)(m, arguments)
    return derived([number], Tag.COUNT) if number.sources else number


for _sign, _name in operators.NAMES.items():
    MODELS[f"operator.{_name}"] = MODELS[f"operator.__{_name}__"] = MODELS[f"operator.i{_name}"] = (
        operators.as_function(_sign)
    )
MODELS["builtins.pow"] = operators.as_function("**")


@models("builtins.bool")
def _bool(m: Machine, arguments: Arguments) -> Value:
    return operators.operate_unary(m, "not", operators.operate_unary(m, "not", arguments.get(0), 0), 0)


@models("builtins.abs")
def _abs(m: Machine, arguments: Arguments) -> Value:
    is_tensor = isinstance(present(arguments.get(0)), Tensor)
    return m.call(Ref("torch.abs"), arguments) if is_tensor else _numeric(abs)(m, arguments)


@models("builtins.sum")
def _sum(m: Machine, arguments: Arguments) -> Value:
    items = containers.iterate(m, arguments.get(0), arguments.at)
    total: Value = arguments.positional[1] if len(arguments.positional) > 1 else Const(0) if items.exact else Scalar()
    for item in items.values:
        total = operators.operate(m, "+", total, item, arguments.at)
    return total


@models("functools.reduce")
def _reduce(m: Machine, arguments: Arguments) -> Value:
    items = containers.iterate(m, arguments.get(1), arguments.at)
    total, *rest = [*arguments.positional[2:], *items.values * (1 if items.exact else 2)] or [NONE]
    for item in rest:
        total = m.call(arguments.get(0), arguments.only(total, item))
    return total if items.exact or not isinstance(total, Const) else derived([total])


@models("builtins.range")
def _range(m: Machine, arguments: Arguments) -> Value:
    limits: list[Any] = [None if item.tags & Tag.GUESS else known(item, int) for item in arguments.positional]
    tags = derived(arguments.all()).tags
    if limits and len(limits) <= 3 and None not in limits and limits[2:] != [0]:
        numbers = range(*limits)[: _LONGEST_RANGE + 1]
        if len(numbers) <= _LONGEST_RANGE:
            m.spend(len(numbers) // 8)
            return fixed("list", [Const(number, tags & Tag.SIZE) for number in numbers])
    return fixed("list", [Scalar(tags | Tag.ROUND)], exact=False)


def _collect(kind: str) -> Model:
    def model(m: Machine, arguments: Arguments) -> Value:
        items = containers.iterate(m, arguments.get(0), arguments.at) if arguments.positional else Items(())
        return m.collection(kind, items.values, exact=items.exact)

    return model


models("builtins.list collections.deque")(_collect("list"))
models("builtins.tuple torch.Size")(_collect("tuple"))
models("builtins.set builtins.frozenset")(_collect("set"))


@models("builtins.sorted")
def _sorted(m: Machine, arguments: Arguments) -> Value:
    items = containers.iterate(m, arguments.get(0), arguments.at)
    higher_order.call_on_tensors(m, arguments.named("key"), items, arguments)
    for kind in (int, str) if items.exact and not arguments.keywords else ():
        if all(known(item, kind) is not None for item in items.values):
            return m.collection("list", sorted(items.values, key=known))
    return m.collection("list", items.values, exact=items.exact and len(items.values) < 2)


@models("builtins.reversed")
def _reversed(m: Machine, arguments: Arguments) -> Value:
    if known(arguments.get(0), str):
        return strings.subscript(m, Const(known(arguments.get(0), str)), fixed("slice", [NONE, NONE, Const(-1)]))
    items = containers.iterate(m, arguments.get(0), arguments.at)
    return fixed("list", items.values[::-1], exact=items.exact)


@models("builtins.dict collections.OrderedDict weakref.WeakKeyDictionary weakref.WeakValueDictionary")
@models("torch.utils.weak.WeakTensorKeyDictionary torch.utils.weak.WeakIdKeyDictionary")
def _dict(m: Machine, arguments: Arguments) -> Value:
    made = m.collection("dict", [])
    m.call(m.member(made, "update", arguments.at), arguments)
    m.store.set(made.cells, "items", Items(made.items.values, made.items.exact or not arguments.positional))
    return made


@models("builtins.dict.fromkeys")
def _dict_from_keys(m: Machine, arguments: Arguments) -> Value:
    keys = containers.iterate(m, arguments.get(0), arguments.at)
    return m.collection("dict", [fixed("tuple", [key, arguments.get(1)]) for key in keys.values], exact=keys.exact)


@models("collections.defaultdict")
def _default_dict(m: Machine, arguments: Arguments) -> Value:
    made = m.collection("dict", [])
    made.cells["factory"] = arguments.get(0)
    return made


@models("collections.Counter")
def _counter(m: Machine, arguments: Arguments) -> Value:
    made = m.collection("dict", [], exact=not arguments.all())
    made.cells["factory"] = Builtin(lambda *_: derived(arguments.all()) if arguments.all() else Const(0))
    return made


@models("collections.namedtuple")
def _named_tuple(m: Machine, arguments: Arguments) -> Value:
    spelt = " ".join(str(known(leaf, str)) for leaf in leaves([arguments.get(1)]))
    names = tuple(spelt.replace(",", " ").split())

    def make(m: Machine, given: Arguments) -> Value:
        return Collection("tuple", Items(tuple(given.get(n, name) for n, name in enumerate(names))), m.cells(), names)

    return Builtin(make)


@models("types.SimpleNamespace threading.local argparse.Namespace")
def _namespace(m: Machine, arguments: Arguments) -> Value:
    made = Instance(Class("namespace", m.cells(), [], []), m.cells())
    made.cells.update(arguments.keywords)
    return made


@models("builtins.zip")
def _zip(m: Machine, arguments: Arguments) -> Value:
    columns = [containers.iterate(m, item, arguments.at) for item in arguments.positional]
    if columns and all(column.exact for column in columns):
        rows = zip(*(column.values for column in columns), strict=False)
        return fixed("list", [fixed("tuple", row) for row in rows])
    return fixed("list", [fixed("tuple", [any_of(column.values) for column in columns])], exact=False)


@models("builtins.enumerate")
def _enumerate(m: Machine, arguments: Arguments) -> Value:
    items, start = containers.iterate(m, arguments.get(0), arguments.at), known(arguments.get(1, "start"), int) or 0
    rows = [
        fixed("tuple", [Const(n) if items.exact else Scalar(Tag.ROUND), item])
        for n, item in enumerate(items.values, start)
    ]
    return fixed("list", rows, exact=items.exact)


@models("builtins.map")
def _map(m: Machine, arguments: Arguments) -> Value:
    rows = _zip(m, arguments.replacing(arguments.positional[1:]))
    return higher_order.starmap(m, arguments.only(arguments.get(0), rows))


@models("itertools.chain itertools.islice itertools.cycle")
def _some_of(m: Machine, arguments: Arguments) -> Value:
    sequences = [item for item in arguments.positional if isinstance(item, (Collection, Opaque, Scalar))]
    return fixed("list", [item for each in sequences for item in containers.iterate(m, each, 0).values], exact=False)


@models("builtins.getattr builtins.object.__getattribute__")
def _getattr(m: Machine, arguments: Arguments) -> Value:
    owner, name = arguments.get(0), arguments.get(1)
    if isinstance(name, Choice):
        return join([(_getattr(m, arguments.replacing([owner, option])), path) for option, path in name.options])
    if text := outside.computed_name(m, owner, name, arguments.at):
        if (
            isinstance(default := arguments.get(2), Const)
            and arguments.positional[2:]
            and outside.lacks(m, owner, text)
        ):
            return Const(default.value, Tag.ENVIRONMENT | Tag.GUESS)
        found = m.lookup(owner, text, arguments.at)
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
        is_set = f"{owner.path}.{name}" in m.outside
        return Const(not outside.lacks(m, owner, name), 0 if is_set else Tag.ENVIRONMENT | Tag.GUESS)
    if name is None or isinstance(owner, (Opaque, Scalar, Choice, Layer)):
        return derived([owner])
    found = m.lookup(owner, str(name), arguments.at)
    if isinstance(owner, Tensor) and (found is None or isinstance(found, Builtin)):
        return Const(tensor_ops.is_known(name))
    return Const(found is not None, Tag.BUILD if isinstance(owner, Extension) else 0)


@models("builtins.setattr builtins.object.__setattr__ builtins.type.__setattr__ *.setattr")
def _setattr(m: Machine, arguments: Arguments) -> Value:
    owner = arguments.get(0)
    name = outside.computed_name(m, owner, arguments.get(1), arguments.at)
    member_writes.set_member(m, owner, name or f"(computed at {arguments.at})", arguments.get(2), arguments.at)
    return NONE


@models("builtins.vars")
def _vars(m: Machine, arguments: Arguments) -> Value:
    return (
        m.member(arguments.get(0), "__dict__", arguments.at)
        if arguments.positional
        else objects.variables_of(NONE, m.scope.cells)
    )


@models("builtins.isinstance")
def _isinstance(m: Machine, arguments: Arguments) -> Value:
    item, kinds = arguments.get(0), list(leaves([arguments.get(1)]))
    paths = {kind.path for kind in kinds if isinstance(kind, Ref)}
    if isinstance(item, Instance):
        return Const(any(kind in item.cls.order for kind in kinds) or not paths.isdisjoint(item.cls.outside_bases))
    if isinstance(item, Layer):
        # We know neither the class of a ready-made model's part nor the private bases of PyTorch's layers.
        is_open = "'whole" in item.cells or any(path.startswith("torch.nn.") and "._" in path for path in paths)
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
    return Scalar(item.tags & (Tag.SIZE | Tag.HARNESS))


@models("builtins.type")
def _type(m: Machine, arguments: Arguments) -> Value:
    item = present(arguments.get(0))
    if len(arguments.positional) == 3:
        return classes.new_class(m, arguments.after(NONE))
    if isinstance(item, Layer):
        return Ref(item.name)
    if isinstance(item, Stream):
        return Ref("torch.cuda.Event")
    return (
        item.cls if isinstance(item, Instance) else Ref("torch.Tensor") if isinstance(item, Tensor) else derived([item])
    )


@models("builtins.super")
def _super(m: Machine, arguments: Arguments) -> Value:
    owner = m.frame.closure.owner if m.frame.closure else None
    start = arguments.get(0) if isinstance(arguments.get(0), Class) else owner
    receiver = arguments.get(1) if len(arguments.positional) > 1 else m.frame.receiver
    return Super(start, receiver) if isinstance(start, Class) else m.opaque("super", arguments.at)


@models("weakref.ref")
def _weak_reference(m: Machine, arguments: Arguments) -> Value:
    return Builtin(lambda *_: arguments.get(0))


@models("copy.copy copy.deepcopy")
def _copy(m: Machine, arguments: Arguments) -> Value:
    is_tensor = isinstance(present(arguments.get(0)), Tensor)
    return m.call(Ref("torch.clone"), arguments) if is_tensor else arguments.get(0)
