"""Threads, pools and queues. A thread is a lane like a side stream, and its work is followed when it starts."""

from collections.abc import Callable

from auditor.static import tree
from auditor.static.facts import Lane
from auditor.static.flow import containers, functions
from auditor.static.flow.joins import any_of
from auditor.static.flow.machine import MODELS, Machine, models
from auditor.static.flow.streams import host, wait
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Closure,
    Handle,
    Items,
    Scalar,
    Stream,
    Value,
    known,
    leaves,
    options_of,
    present,
)

_NO_TIME = 0.01
"""Seconds. A wait with so short a timeout is none."""


def _threads(m: Machine) -> list[Stream]:
    return [stream for stream in m.streams if stream.lane and stream.lane.kind == "thread"]


def _task(m: Machine, callee: Value, arguments: Arguments, *, start: bool) -> Handle:
    thread = m.new_stream(Lane("thread", arguments.at))
    results: list[Value] = []

    def run(m: Machine, _: Arguments) -> Value:
        path = m.path
        with m.setting(thread=thread, handler=None):
            results.append(m.call(callee, arguments))
        m.alive, m.path = True, path
        return NONE

    def begin(m: Machine, _: Arguments) -> Value:
        steps = len(m.steps)
        run(m, arguments)
        if len(m.steps) == steps and _has_loop(callee):
            m.workers.append(Builtin(run))
        return NONE

    def finish(m: Machine, given: Arguments) -> Value:
        timeout = known(given.get(0, "timeout"), (int, float))
        if timeout is None or timeout > _NO_TIME:
            wait(m, host(m), [thread])
        return results[-1] if results else NONE

    if start:
        begin(m, arguments)
    joins = dict.fromkeys(("join", "result", "get", "wait"), Builtin(finish))
    return Handle({"start": Builtin(begin), **joins, "*": Builtin(lambda *_: Scalar())})


def _has_loop(callee: Value) -> bool:
    function = functions.innermost(callee)
    return isinstance(function, Closure) and any(isinstance(part, tree.Loop) for part in tree.walk(function.node.body))


def wake_workers(m: Machine) -> None:
    """A thread that found nothing to do when it started looks again, at what the call has handed over."""
    for worker in m.workers[:8] if m.thread is None else ():
        m.call(worker, Arguments([]))


def _with_packed(m: Machine, arguments: Arguments, packed: Value) -> Arguments:
    items = containers.iterate(m, packed, arguments.at).values if options_of(packed) else ()
    named = map(containers.split_pair, containers.pairs_of(m, arguments.named("kwargs"), arguments.at).values)
    return Arguments(list(items), {str(known(key, str)): item for key, item in named}, arguments.at, arguments.spelling)


@models("threading.Thread multiprocessing.Process torch.multiprocessing.Process")
def _thread(m: Machine, arguments: Arguments) -> Value:
    return _task(m, arguments.get(1, "target"), _with_packed(m, arguments, arguments.get(3, "args")), start=False)


@models("threading.Timer")
def _timer(m: Machine, arguments: Arguments) -> Value:
    return _task(m, arguments.get(1, "function"), _with_packed(m, arguments, arguments.get(2, "args")), start=False)


@models("_thread.start_new_thread")
def _start_thread(m: Machine, arguments: Arguments) -> Value:
    return _task(m, arguments.get(0), _with_packed(m, arguments, arguments.get(1, "args")), start=True)


@models("std::thread at::launch at::intraop_launch torch.jit.fork")
def _submit(m: Machine, arguments: Arguments) -> Value:
    return _task(m, arguments.get(0), arguments.replacing(arguments.positional[1:]), start=True)


@models("pthread_create")
def _create_posix_thread(m: Machine, arguments: Arguments) -> Value:
    thread = _task(m, present(arguments.get(2)), arguments.only(arguments.get(3)), start=True)
    containers.set_item(m, arguments.get(0), Scalar(), thread, arguments.at)
    return Scalar()


@models("std::async")
def _async(m: Machine, arguments: Arguments) -> Value:
    """A future waits when it is destroyed, unless it outlives the function."""
    given = [item for item in arguments.positional if not getattr(item, "path", "").startswith("std::launch")]
    future = _submit(m, arguments.replacing(given))
    extension = m.scope.extension

    def destroy() -> None:
        kept = [*extension.statics.values(), *extension.scope.cells.values()] if extension else []
        if future not in leaves(kept, into_objects=True):
            m.call(m.member(future, "wait", arguments.at), Arguments([]))

    m.frame.on_exit.append(destroy)
    return future


@models("*.run_in_executor")
def _run_in_executor(m: Machine, arguments: Arguments) -> Value:
    return _submit(m, arguments.replacing(arguments.positional[1:]))


@models("torch.jit.wait concurrent.futures.wait concurrent.futures.as_completed pthread_join")
def _wait_for_threads(m: Machine, arguments: Arguments) -> Value:
    wait(m, host(m), _threads(m))
    awaited = arguments.get(0)
    return (
        m.call(awaited.members["result"], arguments)
        if isinstance(awaited, Handle) and "result" in awaited.members
        else awaited
    )


@models("multiprocessing.pool.ThreadPool")
def _pool(m: Machine, arguments: Arguments) -> Value:
    """Its `map` waits."""
    made = _executor(m, arguments)
    made.members["map"] = Builtin(MODELS["builtins.map"])
    return made


@models("concurrent.futures.ThreadPoolExecutor concurrent.futures.ProcessPoolExecutor")
def _executor(m: Machine, _: Arguments) -> Handle:
    def enter(m: Machine, body: Callable[[Value], None]) -> None:
        body(made)
        wait(m, host(m), _threads(m))

    def shut_down(m: Machine, arguments: Arguments) -> Value:
        return NONE if known(arguments.get(0, "wait"), bool) is False else wait(m, host(m), _threads(m))

    members = {
        "submit": _submit,
        "apply_async": _start_thread,
        "map": _map,
        "shutdown": shut_down,
        "join": shut_down,
    }
    made = Handle({name: Builtin(run) for name, run in members.items()}, enter)
    return made


def _map(m: Machine, arguments: Arguments) -> Value:
    """An executor's results are waited for when they are read."""
    task = _task(m, Builtin(MODELS["builtins.map"]), arguments, start=True)
    return Handle({"__iter__": task.members["result"]})


def _block(m: Machine, _: Arguments) -> Value:
    if m.thread is None:
        wake_workers(m)
        wait(m, m.caller, _threads(m))
    return Scalar()


@models("threading.Event threading.Condition threading.Semaphore threading.Barrier")
def _signal(m: Machine, _: Arguments) -> Value:
    return Handle(
        {**dict.fromkeys(("wait", "wait_for", "acquire"), Builtin(_block)), "*": Builtin(lambda *_: Scalar())}
    )


@models("queue.Queue queue.SimpleQueue queue.LifoQueue multiprocessing.Queue")
def _queue(m: Machine, _: Arguments) -> Value:
    handed = m.collection("list", [])

    def put(m: Machine, arguments: Arguments) -> Value:
        containers.append(m, handed, arguments.get(0))
        return NONE

    def get(m: Machine, arguments: Arguments) -> Value:
        _block(m, arguments)
        items = handed.items.values
        if not items:
            # A worker waits here for ever.
            m.alive = m.thread is None
            return m.opaque("a queue's item", arguments.at)
        containers.changed(m, handed, Items(()))
        return any_of(items)

    members = {"put": put, "put_nowait": put, "get": get, "get_nowait": get, "join": _block}
    return Handle({**{name: Builtin(run) for name, run in members.items()}, "*": Builtin(lambda *_: Scalar())})
