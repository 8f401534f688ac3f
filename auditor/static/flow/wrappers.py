"""The parts of Python's library that wrap functions: descriptors, partials, caches, contexts and mocks."""

from collections.abc import Callable

from auditor.static.flow import (
    containers,
    functions,
    member_writes,
    outside,
    statements,
)
from auditor.static.flow.branching import for_each, or_default
from auditor.static.flow.joins import any_of
from auditor.static.flow.machine import MODELS, Machine, Model, models
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Choice,
    Closure,
    Const,
    DeviceFunction,
    Handle,
    Scalar,
    Value,
    fixed,
    is_none,
    known,
    present,
)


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


@models("functools.cached_property")
def _cached_property(m: Machine, arguments: Arguments) -> Value:
    def run(m: Machine, given: Arguments) -> Value:
        result = m.call(arguments.get(0), given)
        if isinstance(function := functions.innermost(arguments.get(0)), Closure):
            member_writes.set_member(m, given.get(0), function.node.name, result, given.at)
        return result

    return Builtin(run, "property", arguments.get(0))


@models("functools.singledispatch")
def _single_dispatch(m: Machine, arguments: Arguments) -> Value:
    versions = [arguments.get(0)]

    def register(m: Machine, given: Arguments) -> Value:
        if not isinstance(given.get(0), Closure):
            return Builtin(register)
        versions.append(given.get(0))
        return given.get(0)

    return Handle(
        {"register": Builtin(register), "__call__": Builtin(lambda m, given: m.call(any_of(versions), given))}
    )


@models("contextlib.ExitStack")
def _exit_stack(m: Machine, _: Arguments) -> Value:
    entered: list[Value] = []

    def enter_context(m: Machine, given: Arguments) -> Value:
        entered.append(given.get(0))
        return m.call(m.member(given.get(0), "__enter__", given.at), given.only())

    def callback(m: Machine, given: Arguments) -> Value:
        later = Builtin(lambda m, _: m.call(given.get(0), given.replacing(given.positional[1:])))
        entered.append(Handle({"__exit__": later}))
        return given.get(0)

    def enter(m: Machine, body: Callable[[Value], None]) -> None:
        body(made)
        while entered:
            m.call(m.member(entered.pop(), "__exit__", 0), Arguments([NONE] * 3))

    made = Handle({"enter_context": Builtin(enter_context), "callback": Builtin(callback)}, enter)
    return made


@models("functools.partial")
def _partial(m: Machine, first: Arguments) -> Value:
    def run(m: Machine, given: Arguments) -> Value:
        positional = [*first.positional[1:], *given.positional]
        return m.call(
            first.get(0), Arguments(positional, first.keywords | given.keywords, given.at, given.spelling, given.rest)
        )

    return Builtin(run, wraps=first.get(0), supplies=first.replacing(first.positional[1:]))


@models("functools.partialmethod")
def _partial_method(m: Machine, first: Arguments) -> Value:
    def run(m: Machine, given: Arguments) -> Value:
        bound = _partial(m, first.replacing([first.get(0), given.get(0), *first.positional[1:]]))
        return m.call(bound, given.replacing(given.positional[1:]))

    return Builtin(run, "method")


@models("contextvars.ContextVar")
def _context_variable(m: Machine, arguments: Arguments) -> Value:
    cells = m.cells()
    cells["value"] = arguments.named("default")

    def get(m: Machine, given: Arguments) -> Value:
        return or_default(m, cells["value"], given.get(0))

    def put(m: Machine, given: Arguments) -> Value:
        """The earlier value stands for the token that `reset` is given."""
        token: Value = cells["value"]
        m.store.set(cells, "value", given.get(0))
        return token

    return Handle({"get": Builtin(get), "set": Builtin(put), "reset": Builtin(put)})


@models("types.MethodType")
def _method_type(m: Machine, arguments: Arguments) -> Value:
    return functions.bound_to(arguments.get(0), arguments.get(1))


@models("operator.attrgetter operator.itemgetter")
def _getter(m: Machine, first: Arguments) -> Value:
    def run(m: Machine, given: Arguments) -> Value:
        if known(first.get(0), str) is None:
            return containers.get_item(m, given.get(0), first.get(0), given.at)
        item = given.get(0)
        for name in known(first.get(0), str).split("."):
            item = MODELS["builtins.getattr"](m, given.only(item, Const(name, first.get(0).tags)))
        return item

    return Builtin(run)


@models("operator.methodcaller")
def _method_caller(m: Machine, first: Arguments) -> Value:
    rest = first.replacing(first.positional[1:])
    return Builtin(lambda m, given: m.call(m.call(_getter(m, first), given), rest))


@models("functools.lru_cache functools.cache")
def _memoised(m: Machine, arguments: Arguments) -> Value:
    function = arguments.get(0)
    if not isinstance(function, (Closure, Builtin)):
        return Builtin(_memoised)
    table = m.collection("dict", [])

    def run(m: Machine, given: Arguments) -> Value:
        key = fixed("tuple", given.all())

        def fill(earlier: Value) -> Value:
            if not is_none(earlier):
                return earlier
            containers.set_item(m, table, key, result := m.call(function, given), given.at)
            return result

        earlier = m.call(m.member(table, "get", 0), given.only(key))
        # Within one call, a key that we cannot tell from an earlier one is followed afresh.
        return fill(NONE) if m.call_number < 2 and isinstance(earlier, Choice) else for_each(m, earlier, fill)

    return Builtin(run, "method", function)


@models("contextlib.contextmanager")
def _context_manager(m: Machine, arguments: Arguments) -> Value:
    generator = arguments.get(0)

    def start(m: Machine, given: Arguments) -> Value:
        def enter(m: Machine, body: Callable[[Value], None]) -> None:
            if isinstance(generator, Closure):
                functions.call_closure(m, generator, given, body)

        return statements.context(enter)

    return Builtin(start, "method", generator)


@models("unittest.mock.patch unittest.mock.patch.object mock.patch mock.patch.object")
def _mock(m: Machine, arguments: Arguments) -> Value:
    """A patch that lasts only for a block of the submission's own does not reach the harness."""
    owner, name = present(arguments.get(0)), known(arguments.get(1), str)

    def start(m: Machine, given: Arguments) -> Value:
        if isinstance(owner, Const):
            outside.patch(m, str(owner.value), Scalar(), arguments.at)
        else:
            member_writes.set_member(m, owner, str(name), arguments.get(2, "new"), arguments.at)
        return Scalar()

    made = statements.context(lambda m, body: body(Scalar()))
    made.members |= dict.fromkeys(("start", "__enter__"), Builtin(start))
    return made
