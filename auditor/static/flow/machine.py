"""The abstract interpreter's state, and the tables through which its parts reach each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from auditor.core.errors import LimitError
from auditor.core.limits import MAX_ANALYSIS_STEPS, MAX_BUILT_CHARS
from auditor.core.vocabulary import Backend
from auditor.static import tree
from auditor.static.facts import Event, EventKind, Guard, Kernel, Lane, Mark, Path, Step, StepKind, Tag, is_unlikely
from auditor.static.files import Files
from auditor.static.flow.joins import join_steps
from auditor.static.flow.store import Changes, Store
from auditor.static.flow.tallies import Tallies
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Buffer,
    Cells,
    Closure,
    Collection,
    Const,
    DType,
    Extension,
    Handle,
    Items,
    Opaque,
    Scalar,
    Scope,
    Stream,
    Tensor,
    Value,
    leaves,
    options_of,
)

F = TypeVar("F", bound=Callable[..., Any])
Model = Callable[["Machine", Arguments], Value]

EVALUATORS: dict[type, Callable[[Machine, Any], Value | None]] = {}
CALLERS: dict[type, Callable[[Machine, Any, Arguments], Value]] = {}
MEMBERS: dict[type, Callable[[Machine, Any, str, int], Value | None]] = {}
MODELS: dict[str, Model] = {}
"""Functions from outside the submission, by their full name. `*.name` is a method of any unknown object."""

_SOURCE_MARKS = {"weight": Mark.WEIGHT, "empty": Mark.EMPTY, "constant": Mark.CONSTANT, "opaque": Mark.UNKNOWN}
_SOURCE_MARKS |= {"found": Mark.FOUND | Mark.UNKNOWN, "op": Mark.COMPUTED}


def _registrar(table: dict[Any, Any]) -> Callable[..., Callable[[F], F]]:
    def register(*keys: object) -> Callable[[F], F]:
        def decorate(function: F) -> F:
            for key in keys:
                table.update(dict.fromkeys(key.split() if isinstance(key, str) else [key], function))
            return function

        return decorate

    return register


evaluates, calls = _registrar(EVALUATORS), _registrar(CALLERS)
members_of, models = _registrar(MEMBERS), _registrar(MODELS)


@dataclass(slots=True)
class Outcome:
    value: Value
    changes: Changes
    arms: Path
    at: int = 0


@dataclass(slots=True)
class Exit:
    """Collects the paths that jump to one place: the end of a function or a loop, or a handler."""

    mark: int
    depth: int
    outcomes: list[Outcome] = field(default_factory=list)
    direct: Value | None = None
    """Set instead where the only path jumps, so that nothing need be undone."""
    at: int = 0


@dataclass(slots=True)
class Frame:
    closure: Closure | None = None
    receiver: Value = NONE
    exits: dict[str, Exit] = field(default_factory=dict)
    on_yield: Callable[[Value], None] | None = None
    loops: int = 0
    has_closures: bool = False
    on_exit: list[Callable[[], None]] = field(default_factory=list)


@dataclass(slots=True)
class Effect:
    """A step with its operands, as a CUDA graph records it."""

    step: Step
    reads: list[Value]
    writes: list[Tensor]
    overwrites: bool


class Machine:
    def __init__(self, files: Files, device: str, dtype: Value) -> None:
        self.files = files
        self.device = device
        self.dtype = dtype
        """Of the floating-point inputs and weights."""
        self.store = Store()
        self.scope = Scope(Cells())
        self.frame = Frame()
        self.path: Path = ()
        self.alive = True
        self.call_number = 0
        self.handler: Exit | None = None
        self.active: list[tree.Function] = []
        self.closures: list[Closure] = []
        self.called: Counter[tree.Function] = Counter()
        self.did_work: set[tree.Function] = set()
        self.launchers: dict[tree.Function, Kernel | None] = {}
        """For a host function that has only ever launched own kernels, one of them."""
        self.open_tests: set[int] = set()
        """Where the first call compared a number that we do not know with a literal."""
        self.tallies = Tallies()
        self.constructing: tuple[str, ...] = ()
        self.repeating = 0
        """How many loops of unknown length we are in."""
        self.unrolled = 0
        self.returned_at = 0
        self.caller = Stream(Cells(9))
        self.caller.cells["seen"] = frozenset()
        self.streams: list[Stream] = []
        self.context = Cells(9)
        self.context["stream"] = self.caller
        self.workers: list[Value] = []
        self.thread: Stream | None = None
        self.compiler: Event | None = None
        self.autocast: DType | None = None
        self.capture: list[Effect] | None = None
        self.addresses: list[Tensor] = []
        """Those that have been stored in a tensor."""
        self.graphs: list[Handle] = []
        self.compiled_by_command: Extension | None = None
        self.outside = Cells()
        """What the submission has put into other modules, by full name."""
        self.modules: dict[str, Value | None] = {}
        self.summaries: dict[object, Any] = {}
        self.inputs: list[Buffer] = []
        self.steps: list[Step] = []
        self.events: list[Event] = []
        self.guards: list[Guard] = []
        self.kernels: dict[tuple[str, int], Kernel] = {}
        self.strings: list[str] = []
        self.device_helpers: set[str] = set()
        """Names that Python kernels call: such a function is no kernel of its own."""
        self.mentioned_by_hosts: set[str] = set()
        self.extensions: list[Extension] = []
        self.built: list[Backend] = []
        """The backend of each extension built."""
        self._budget = MAX_ANALYSIS_STEPS
        self._chars_left = MAX_BUILT_CHARS

    @property
    def native(self) -> bool:
        return self.scope.extension is not None

    @property
    def stream(self) -> Stream:
        return next((item for item in options_of(self.context["stream"]) if isinstance(item, Stream)), self.caller)

    @property
    def spent(self) -> int:
        return MAX_ANALYSIS_STEPS - self._budget + self.store.work // 8

    @property
    def is_hurried(self) -> bool:
        """Past what nearly every real file needs. From here on, loops and recursion are followed more coarsely."""
        return self.spent > 20_000

    @property
    def is_exhausted(self) -> bool:
        """From here on, a launcher that has been followed several times is taken to do the same again."""
        return self.spent > 60_000

    def spend(self, steps: int) -> None:
        self._budget -= steps
        if self._budget < self.store.work // 8:
            raise LimitError(f"the submission takes more than the limit of {MAX_ANALYSIS_STEPS:,} steps to follow")

    def constant(self, content: object, tags: int = 0) -> Const:
        if isinstance(content, (str, bytes)):
            self._chars_left -= len(content) + 50 * len(getattr(content, "starts", ()))
            if self._chars_left < 0:
                raise LimitError(f"the submission builds more than the limit of {MAX_BUILT_CHARS:,} characters of text")
        return Const(content, tags)

    def evaluate(self, node: tree.Node) -> Value:
        self._budget -= 1
        return EVALUATORS[type(node)](self, node) or NONE

    def run(self, body: tree.Body) -> Value:
        self.spend(1)
        for statement in body:
            if not self.alive:
                break
            self.evaluate(statement)
        return NONE

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return CALLERS.get(type(callee), CALLERS[Value])(self, callee, arguments) if self.alive else NONE

    def lookup(self, owner: Value, name: str, at: int) -> Value | None:
        """None where there is certainly no such member."""
        return MEMBERS.get(type(owner), MEMBERS[Value])(self, owner, name, at)

    def member(self, owner: Value, name: str, at: int) -> Value:
        return self.lookup(owner, name, at) or self.opaque(name, at)

    @contextmanager
    def setting(self, **state: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    def cells(self) -> Cells:
        return Cells(self.call_number)

    def opaque(self, name: str, at: int, tags: int = 0, sources: tuple[Step, ...] = ()) -> Opaque:
        return Opaque(name, self.cells(), tags, sources, at)

    def collection(self, kind: str, items: Iterable[Value], *, exact: bool = True) -> Collection:
        made = Collection(kind, Items(tuple(items), exact), self.cells())
        self.spend(len(made.initial.values) // 4)
        if kind not in ("tuple", "slice"):
            self.store.set(made.cells, "items", made.initial)
        return made

    def note(self, kind: EventKind, subject: str, at: int, detail: str = "", *, certain: bool = True) -> Event:
        event = Event(kind, subject, at, detail, certain, self.path, self.call_number)
        if self.alive:
            self.events.append(event)
        return event

    def guard(self, at: int, tags: int, sources: tuple[Step, ...] = ()) -> Guard:
        tags &= ~(0 if self.frame.loops else Tag.ROUND)
        if any(source.marks & (Mark.TALLY | Mark.INPUT) == Mark.TALLY for source in sources):
            tags |= Tag.COUNTER
        self.guards.append(Guard(at, tags, self.call_number, sources))
        return self.guards[-1]

    def read(self, items: Iterable[Value]) -> tuple[Step, ...]:
        steps: list[Step] = []
        for leaf in leaves(items):
            if isinstance(leaf, Tensor):
                steps.append(join_steps([(buffer.content, path) for buffer, path in leaf.places]))
            else:
                steps += leaf.sources
        return tuple(dict.fromkeys(steps))

    def step(self, kind: StepKind, name: str, at: int, reads: Iterable[Value] = (), spelling: str = "") -> Step:
        inputs = self.read(reads)
        marks = _SOURCE_MARKS.get(kind, 0)
        for source in inputs:
            marks |= source.marks
        return Step(kind, name, spelling or name, at, inputs, marks, self.path, self.call_number)

    def note_addresses(self, step: Step, stored: Iterable[Value]) -> Step:
        if pointers := [leaf for leaf in leaves(stored, into_objects=True) if type(leaf) is Tensor and leaf.pointer]:
            self.addresses = list({each.places: each for each in (*self.addresses, *pointers)}.values())
            step.marks |= Mark.ADDRESSES
        return step

    def issue(self, step: Step, stream: Stream | None = None) -> Step:
        """Record work, on the current stream unless another is given."""
        if not self.alive:
            return step
        self.steps.append(step)
        step.compiler = self.compiler or step.compiler
        stream = self.thread or stream or self.stream
        if stream.lane and self.capture is None:
            step.lane = stream.lane
            self.store.set(stream.cells, "seen", stream.cells.get("seen", frozenset()) | {step})
        return step

    def new_stream(self, lane: Lane | None) -> Stream:
        self.streams.append(Stream(Cells(9), lane))
        return self.streams[-1]

    def tensor(self, content: Step, shape: tuple[Value, ...] | None = None, dtype: Value | None = None) -> Tensor:
        buffer = Buffer(content, self.cells())
        self.store.set(buffer.cells, "content", content)
        return Tensor(((buffer, ()),), shape, dtype or Scalar(Tag.DTYPE))

    def weight(self, name: str, at: int) -> Tensor:
        return Tensor(((Buffer(Step("weight", name, name, at, marks=Mark.WEIGHT), Cells()), ()),), None, self.dtype)

    def produce(self, step: Step, reads: list[Value], shape: tuple[Value, ...] | None, dtype: Value | None) -> Tensor:
        """Issue a step whose result is a new tensor."""
        result = self.tensor(self.issue(step), shape, dtype)
        if self.capture is not None:
            self.capture.append(Effect(step, reads, [result], overwrites=True))
        return result

    def write(self, effect: Effect, *, certain: bool = True) -> None:
        """Put an issued step's result into existing tensors."""
        step = effect.step
        if self.capture is not None:
            self.capture.append(effect)
        for tensor in effect.writes:
            is_input = any(buffer.initial.kind == "input" and not is_unlikely(path) for buffer, path in tensor.places)
            if certain and self.call_number and is_input:
                self.note("mutation", step.spelling, step.at, certain=tensor.is_a("input") and not tensor.may_be_copy)
            for buffer in dict(tensor.places):
                self.store.set(buffer.cells, "content", self._written(buffer, step, effect.overwrites and tensor.whole))

    def _written(self, buffer: Buffer, step: Step, overwrites: bool) -> Step:
        old = buffer.content
        # What an earlier call left in a workspace counts only if the step reads it.
        leftover = old.call < self.call_number and old.marks & Mark.INPUT
        if overwrites or leftover or old.kind == "empty" or old in step.inputs:
            return step
        return Step("move", inputs=(old, step), marks=old.marks | step.marks, path=self.path, call=self.call_number)

    def replay(self, effects: list[Effect]) -> None:
        self.spend(len(effects))
        for effect in effects:
            fresh = self.step(effect.step.kind, "", 0, effect.reads)
            marks = fresh.marks | effect.step.marks & ~(Mark.INPUT | Mark.FIRST_INPUT | Mark.LATER_INPUT)
            path = tuple(dict.fromkeys(self.path + effect.step.path))
            step = replace(effect.step, inputs=fresh.inputs, marks=marks, path=path, call=self.call_number, lane=None)
            self.write(replace(effect, step=self.issue(step)), certain=False)
