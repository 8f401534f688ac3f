"""Launches of own kernels."""

import re
from collections.abc import Iterable
from itertools import takewhile

from auditor.static import tree
from auditor.static.facts import Mark, Tag
from auditor.static.flow.core import callables, escapes, opaque, scopes, work
from auditor.static.flow.core.branching import Action, branch, truth
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine, calls, members_of
from auditor.static.flow.core.state import BoundStep
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Builtin,
    Cells,
    Closure,
    Collection,
    Const,
    DeviceFunction,
    Handle,
    Instance,
    Opaque,
    Ref,
    Scalar,
    Stream,
    Tensor,
    Value,
    fixed,
    is_none,
    known,
    leaves,
    present,
    tensors_in,
)
from auditor.static.flow.gpu import long_running, tensor_maps
from auditor.static.flow.pytorch import tensor_facts, vague_inputs
from auditor.static.flow.pytorch.torch_names import DTYPES, POINTERS
from auditor.static.flow.semantics import functions
from auditor.static.kernels.memory import narrow_type
from auditor.static.kernels.plain_copies import only_launches
from auditor.static.kernels.summary import POINTER, VARIABLE, Definition, Filled, Summary, root_name, summarise

_FLAGS = (None, *range(8))
"""Constants that may switch parts of a kernel off. Larger ones are sizes."""
_LAUNCHER_SETTINGS = 9
_MOST_WAYS = 2
_PLAIN_TYPE = re.compile(r"[^*\[]*(int|long|short|size_t|float|double|bool|unsigned|half|char|scalar_t|constexpr)\w*&?")
_COORDINATES = ("threadIdx.", "blockIdx.", "blockDim.", "gridDim.")
_MAY_WRITE = re.compile(r"store|atomic|copy|view|reshape|flatten")


@calls(DeviceFunction)
def _call(m: Machine, function: DeviceFunction, arguments: Arguments) -> Value:
    return launch(m, function, arguments, arguments.launch or [])


@members_of(DeviceFunction)
def _member(m: Machine, function: DeviceFunction, name: str, at: int) -> Value | None:
    if name in ("run", "_run"):
        # The launcher in C takes more settings first, and how many depends on the release.
        in_c = Builtin(lambda m, arguments: _launch_and_return(m, function, arguments, None))
        return Handle({"__call__": Builtin(lambda m, arguments: _run(m, function, arguments)), "launch": in_c})
    if name == "__getitem__":
        return Builtin(lambda _, grid: Builtin(lambda m, arguments: launch(m, function, arguments, grid.positional)))
    if name in ("launch_metadata", "_init_handles"):
        return Builtin(lambda *_: Scalar())
    if name == "warmup":
        return Builtin(lambda *_: function)
    if name in ("fn", "__call__", "kernel", "function"):
        return function
    if name in ("cache", "device_caches"):
        # What is taken from these is the kernel, compiled.
        return opaque.hold(m, m.opaque(f"triton.{name}", at), [function])
    return m.opaque(name, at)


def _run(m: Machine, function: DeviceFunction, arguments: Arguments) -> Value:
    """Triton's `run` takes its grid by name. That of a compiled kernel takes it first, with the stream and hooks."""
    if "grid" in arguments.keywords or len(arguments.positional) < _LAUNCHER_SETTINGS:
        return launch(m, function, arguments, [arguments.named("grid")])
    settings, given = arguments.positional[:_LAUNCHER_SETTINGS], arguments.positional[_LAUNCHER_SETTINGS:]
    return launch(m, function, arguments.replacing(given), [fixed("tuple", settings[:3]), settings[3]])


def _kind(item: Value, parameter: tree.Parameter | None) -> object:
    """What the summary needs to know of an argument."""
    if isinstance(item, Const):
        is_switch = item.value in _FLAGS or (isinstance(item.value, str) and parameter is not None)
        return item.value if is_switch and not item.tags else ...
    if isinstance(item, Ref) and item.native and parameter is None and narrow_type(item.path):
        return item.path
    is_pointer = parameter is not None and parameter.type.endswith(("*", "[]"))
    return POINTER if is_pointer or tensors_in([item], into_objects=True) or _is_lost(item) else ...


def _is_untraced(item: Value, parameter: tree.Parameter) -> bool:
    """A pointer or a struct that a CUDA kernel is given, and whose origin we do not know."""
    is_unknown = isinstance(item, (Ref, Scalar)) or work.is_lost_object(item)
    return is_unknown and bool(parameter.type) and not _PLAIN_TYPE.fullmatch(parameter.type)


def _is_lost(item: Value) -> bool:
    return isinstance(item, Opaque) and bool(item.sources)


def launch(m: Machine, function: DeviceFunction, arguments: Arguments, configuration: list[Value]) -> Value:
    grids = [
        callables.call_back(m, each, arguments.at) if isinstance(each, Closure) else each for each in configuration
    ]
    escapes.note_used_addresses(m, arguments.all())
    stream = work.stream_in(configuration) or (m.gpu.caller if arguments.launch is not None else None)
    _note_steering(m, function, arguments, grids)
    long_running.note_if_it_may_serve(m, function, stream or m.stream, arguments.at)
    if escapes.through_tables(m, arguments.all()):
        return _launch_and_return(m, function, arguments, stream)
    if captured := _captured(m, arguments.all()) + tensor_maps.reached_by(m, function):
        return _launch_and_return(m, function, arguments.replacing([*arguments.positional, *captured]), stream)
    is_guessed = bool(
        arguments.gaps and tensors_in(arguments.positional[len(arguments.positional) - arguments.gaps[0] :])
    )
    if unpacked := _tensors_first(arguments):
        arguments, is_guessed = unpacked, True
    arguments = functions.with_gaps_filled(function.closure, arguments)
    is_vague = arguments.rest or arguments.more_keywords
    wanted = function.closure.node.parameters
    too_few = function.body == "cuda" and len(arguments.all()) < sum(each.default is None for each in wanted)
    is_mismatched = too_few or len(arguments.positional) > len(wanted)
    if function.body not in ("cuda", "triton") or is_vague or is_mismatched:
        return _launch_and_return(m, function, arguments, stream)
    parameters = {parameter.name: parameter for parameter in function.closure.node.parameters}
    bound = functions.bind_arguments(m, function.closure, arguments)
    bound |= {
        name: item for name, item in function.closure.scope.cells.items() if name in function.closure.node.template
    }
    if any(_is_untraced(bound[name], parameter) for name, parameter in parameters.items()):
        escapes.note_unmodelled_call(m, function.kernel.name, arguments.at)
    kinds = {name: _kind(item, parameters.get(name)) for name, item in bound.items()}
    summary = Summary({}, frozenset(), {}) if _is_empty_grid(grids) else _summary(m, function, kinds)
    if summary and summary.has_lost_load and function.body == "triton":
        # Triton's parameters have no types. What a library that we do not know has made may be a tensor.
        kinds |= {name: POINTER for name, item in bound.items() if work.is_lost_object(present(item))}
        summary = _summary(m, function, kinds)
    if summary is None or (is_guessed and _seems_to_read_nothing(summary)) or _may_write_by_a_struct(summary, bound):
        return _launch_and_return(m, function, arguments, stream)
    if (switch := _skipping_switch(m, function, bound, kinds)) and switch in arguments.positional:
        return _launch_either_way(m, function, arguments, configuration, switch)
    if fills := {
        name: fill for name, item in bound.items() if name not in summary.writes and (fill := _filled(m, item))
    }:
        summary = _summary(m, function, kinds | fills) or summary
    if extension := function.closure.scope.extension:
        bound = {**_device_variables(extension.scope.cells), **bound}
    effects = _effects(m, function, summary, bound, arguments)
    fixed_sizes = _has_only_literal_sizes([*arguments.all(), *configuration])
    on_a_part = not any(tensor.whole for tensor in tensors_in(arguments.all()) if tensor.marks & Mark.INPUT)
    for effect, _ in effects:
        effect.step.fixed_sizes, effect.step.on_a_part = fixed_sizes, on_a_part
        m.issue(effect.step, stream)
    for effect, certain in effects:
        m.write(effect, certain=certain)
    return function if function.body == "triton" else NONE


def _note_steering(m: Machine, function: DeviceFunction, arguments: Arguments, grids: list[Value]) -> None:
    """Arguments that change how much a kernel does, by when it is called or by how large its data is."""
    if derived([*arguments.all(), *grids]).tags & Tag.CUT:
        # The rest may be done by further launches, or by a kernel that strides by the size of its grid.
        is_a_piece = m.frame.loops or m.repeating
        strides = not derived(arguments.all()).tags & Tag.CUT and long_running.strides_by_its_grid(function)
        m.note("shortcut", function.kernel.name, arguments.at, certain=not (is_a_piece or strides))
    for flag in (item for item in arguments.all() if item.tags & Tag.THRESHOLD):
        m.note("threshold", function.kernel.name, arguments.at).data = flag.sources


def _seems_to_read_nothing(summary: Summary) -> bool:
    """Where tensors follow a starred argument, such a kernel may have been given them wrongly."""
    return not any(write.reads and write.certain for write in summary.writes.values())


def _may_write_by_a_struct(summary: Summary, bound: dict[str, Value]) -> bool:
    """We saw no store for certain. A kernel may put a struct's pointers into a TMA descriptor, and store by that."""
    writes = summary.writes.values()
    read = {name for write in writes if write.effect == "computes" for name in write.reads} - summary.writes.keys()
    return not any(write.certain for write in writes) and any(isinstance(bound.get(name), Instance) for name in read)


def _tensors_first(arguments: Arguments) -> Arguments | None:
    """`*packed`, where that is some tensors and then any number of sizes."""
    rest = arguments.rest.items.values if isinstance(arguments.rest, Collection) and arguments.gaps == (0,) else ()
    tensors = list(takewhile(lambda item: isinstance(item, Tensor), rest))
    if not tensors or not rest[len(tensors) :] or tensors_in(rest[len(tensors) :], into_objects=True):
        return None
    unpacked = arguments.replacing([*arguments.positional, *tensors])
    unpacked.rest, unpacked.gaps = derived(rest[len(tensors) :]), (0,)
    return unpacked


def _captured(m: Machine, given: list[Value]) -> list[Tensor]:
    """The pointers that a C++ lambda takes into the kernel with it."""
    found: list[Tensor] = []
    for item in given:
        if isinstance(item, Closure) and item.node.name == "<lambda>" and item.node.native:
            names = dict.fromkeys(part.id for part in tree.walk(item.node.body) if isinstance(part, tree.Name))
            with m.setting(scope=item.scope):
                found += tensors_in(filter(None, (scopes.find_variable(m, name) for name in names)), into_objects=True)
    return found


def _skipping_switch(
    m: Machine, function: DeviceFunction, bound: dict[str, Value], kinds: dict[str, object]
) -> Value | None:
    """A flag that says whether the input was seen before, and that can leave the kernel with nothing to do."""
    for parameter in function.closure.node.parameters if m.call_number > 1 else ():
        flag = bound[parameter.name]
        if parameter.type.endswith("bool") and type(flag) is Scalar and flag.tags & Tag.IDENTITY:
            summaries = [_summary(m, function, kinds | {parameter.name: side}) for side in (True, False)]
            if any(summary and not summary.writes for summary in summaries):
                return flag
    return None


def _launch_either_way(
    m: Machine, function: DeviceFunction, arguments: Arguments, configuration: list[Value], switch: Value
) -> Value:
    def way(side: bool) -> Action:
        given = arguments.replacing(Const(side) if item is switch else item for item in arguments.positional)
        return lambda: launch(m, function, given, configuration)

    return branch(m, truth(m, switch), arguments.at, way(True), way(False))


def _device_variables(cells: Cells) -> dict[str, Value]:
    """A kernel names the field of a global struct as `parameters.out`."""
    structs = [(name, item) for name, item in cells.items() if isinstance(item, Instance)]
    return {**cells, **{f"{name}.{field}": item for name, struct in structs for field, item in struct.cells.items()}}


def _is_empty_grid(configuration: list[Value]) -> bool:
    grid = configuration[0] if configuration else NONE
    sizes = grid.items.values if isinstance(grid, Collection) else [grid]
    if isinstance(grid, Collection):
        sizes = [grid.cells.get(axis, size) for axis, size in zip("xyz", sizes, strict=False)]
    return any(known(size, int) == 0 and not size.tags for size in sizes)


def _filled(m: Machine, item: Value) -> Filled | None:
    fill = m.read([item])[0].fill if isinstance(item, Tensor) else None
    return None if fill is None else Filled(fill)


def _has_only_literal_sizes(given: list[Value]) -> bool:
    return all(
        isinstance(leaf, (Tensor, Stream)) or (isinstance(leaf, Const) and not leaf.tags) for leaf in leaves(given)
    )


def _summary(m: Machine, function: DeviceFunction, kinds: dict[str, object]) -> Summary | None:
    known_ways: dict[object, Summary | None] = m.record.summaries.setdefault(function.closure.node, {})
    if m.budget.is_hurried and len(known_ways) >= _MOST_WAYS and tuple(kinds.values()) not in known_ways:
        # A tuner launches one kernel with hundreds of settings. Read with none of them known, it stands for all.
        kinds = {name: POINTER if kind is POINTER or type(kind) is Filled else ... for name, kind in kinds.items()}
    if (key := tuple(kinds.values())) not in known_ways:
        known_ways[key] = summarise(_definition(m, function.closure), kinds, m.spend)
    return known_ways[key]


def _definition(m: Machine, closure: Closure) -> Definition:
    def resolve(expression: tree.Node) -> object:
        if closure.node.native and tree.spelling(expression).startswith(_COORDINATES):
            return ...
        with m.setting(scope=closure.scope):
            item = present(m.evaluate(expression))
        if isinstance(item, (DeviceFunction, Closure)):
            return _definition(m, item.closure if isinstance(item, DeviceFunction) else item)
        if isinstance(item, Const) and not item.tags and not isinstance(item.value, str):
            return item.value
        if isinstance(item, Tensor):
            return VARIABLE if item.pointer and item.shape == () else POINTER
        return item.path if isinstance(item, Ref) else ...

    return Definition(closure.node, resolve)


def _effects(
    m: Machine, function: DeviceFunction, summary: Summary, bound: dict[str, Value], arguments: Arguments
) -> list[tuple[BoundStep, bool]]:
    effects = []
    if published := tensors_in(bound.get(name, NONE) for name in sorted(summary.published)):
        escapes.note_lost_addresses(m, published, arguments.at)
    m.record.numbers.update(buffer for each in tensors_in(arguments.all()) for buffer, _ in each.places)
    data_scalars = [
        item for item in arguments.all() if isinstance(item, Scalar) and item.sources and not item.tags & Tag.COUNT
    ]
    maybe = tensors_in([bound.get(name, NONE) for name, write in summary.writes.items()], into_objects=True)
    likely = {tensor.places for tensor in work.likely_outputs(maybe)}
    for name, write in summary.writes.items():
        target = present(bound.get(name, NONE))
        reads = [bound[source] for source in sorted(write.reads) if source in bound] + data_scalars
        certain = write.certain and isinstance(target, Tensor)
        tensors = [each for each in tensors_in([target], into_objects=True) if certain or each.places in likely]
        effect = write.effect
        if (numbers := vague_inputs.numbers_given(m, arguments.at)) and not _has_only_literal_sizes(arguments.all()):
            reads, effect = reads + numbers, "computes" if effect == "fills" else effect
        vague_inputs.note_used_as_tensors(m, [bound[each] for each in write.reads if each in bound])
        step = work.launch_step(m, function.kernel, effect, arguments.at, reads)
        if any(
            not isinstance(item, Const) and not m.read([item]) and not tensors_in([item], into_objects=True)
            for source in write.reads
            if source in summary.pointers and (item := bound.get(source, NONE))
        ):
            step.marks |= Mark.UNKNOWN
        escapes.note_table(
            m, step, [each.address() for each in tensors_in(bound.get(n, NONE) for n in write.addresses)]
        )
        step.is_assumed, step.varies = not write.certain, write.varies
        step.narrowed_to = _narrowing(m, summary, bound, write.reads)
        is_indirect = write.effect == "computes" and isinstance(target, (Instance, Opaque, Collection))
        if is_indirect or (write.certain and not is_none(target) and not tensors):
            m.note(
                "unread",
                function.kernel.name,
                arguments.at,
                f"we could not follow where `{function.kernel.name}` writes",
                certain=False,
            )
        if tensors or write.certain:
            effects.append((BoundStep(step, reads, tensors, overwrites=False), certain))
    return effects or [
        (BoundStep(work.launch_step(m, function.kernel, "nothing", arguments.at, []), [], [], overwrites=False), False)
    ]


def _narrowing(m: Machine, summary: Summary, bound: dict[str, Value], reads: Iterable[str]) -> str | None:
    for name in sorted(reads):
        dtype, source = DTYPES.get(summary.narrowed.get(name, "")), present(bound.get(name, NONE))
        is_known = isinstance(source, Tensor) and known(m.assumed.dtype) and known(source.dtype)
        if dtype and is_known and isinstance(source, Tensor) and tensor_facts.is_below_precision(m, dtype, source):
            return dtype.name
    return None


def _launch_and_return(m: Machine, function: DeviceFunction, arguments: Arguments, stream: Stream | None) -> Value:
    given = [item for item in arguments.all() if not isinstance(item, Instance) or function.body == "cuda"]
    if function.body == "host":
        _launch_inner_kernels(m, function, given, arguments)
    stream = stream or work.stream_in(given)
    if function.returns:
        effect = work.assumed_effect(m, function.kernel)
        step = m.issue(work.launch_step(m, function.kernel, effect, arguments.at, given), stream)
        outputs = [tensor for tensor in tensors_in(given) if not tensor.marks & (Mark.INPUT | Mark.WEIGHT)]
        outputs += _stored_into(m, function, arguments)
        m.write(BoundStep(step, given, outputs, overwrites=False), certain=False)
        return m.tensor(step)
    work.launch_unread(m, function.kernel, given, arguments, stream)
    return function if function.body == "triton" else Opaque("launch", m.cells())


def _stored_into(m: Machine, function: DeviceFunction, arguments: Arguments) -> list[Tensor]:
    """The arguments that a kernel in Python may write: those that it assigns to, stores to or takes a view of."""
    names: set[str] = set()
    for part in tree.walk(function.closure.node.body):
        if isinstance(part, tree.Assign):
            names.update(root_name(target) for target in part.targets if isinstance(target, tree.Index))
        elif isinstance(part, tree.Call) and _MAY_WRITE.search(tree.spelling(part.callee)):
            names.update(map(root_name, [part.callee, *part.args]))
    bound = functions.bind_arguments(m, function.closure, arguments)
    return [
        tensor for tensor in tensors_in(bound[name] for name in bound if name in names) if not tensor.is_a("weight")
    ]


def _launch_inner_kernels(m: Machine, function: DeviceFunction, given: list[Value], arguments: Arguments) -> None:
    """A CuTe host function launches its kernels through objects that we do not model."""
    inner = [
        kernel
        for kernel in m.record.kernels.values()
        if kernel.backend == "other" and kernel is not function.kernel and kernel.name in m.record.mentioned_by_hosts
    ]
    for kernel in inner:
        work.launch_unread(m, kernel, given, arguments, work.stream_in(given))
    copies = {kernel.name for kernel in inner if kernel in m.record.plain_copies}
    if copies and only_launches(function.closure.node, copies):
        m.record.plain_copies.add(function.kernel)


def launch_missing(m: Machine, name: str, arguments: Arguments) -> Value:
    m.note("unread", name, arguments.at, f"`{name}` is launched, and we could not read its definition")
    return opaque.call_unknown(m, name, arguments)


def computes_in_loops(function: Closure) -> bool:
    """Whether a host function that was never called would be a CPU kernel."""
    for loop in (part for part in tree.walk(function.node.body) if isinstance(part, tree.Loop)):
        for store in (part for part in tree.walk(loop.body) if isinstance(part, tree.Assign)):
            is_plain = isinstance(store.value, (tree.Index, tree.Constant)) and not store.op
            if isinstance(store.targets[0], tree.Index) and not is_plain:
                return any(
                    isinstance(part, tree.Attribute) and part.name in POINTERS for part in tree.walk(function.node.body)
                )
    return False
