"""What the analysis records. Every `at` is an offset, whose line `Program.position` gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from auditor.core.vocabulary import Backend


class Tag:
    """Bits that say what a scalar, and so a guard, depends on."""

    DEVICE = 1 << 0
    BUILD = 1 << 1
    """Whether an extension was built or a package imported."""
    EXCEPTION = 1 << 2
    SIZE = 1 << 3
    """A shape, or an argument of the constructor."""
    DTYPE = 1 << 4
    LAYOUT = 1 << 5
    MODE = 1 << 6
    """`training` or `requires_grad`."""
    ENVIRONMENT = 1 << 7
    IDENTITY = 1 << 8
    """A tensor's address, `id` or version."""
    HARNESS = 1 << 9
    """The call stack, the command line or the profiler's state."""
    GRAD_ON = 1 << 10
    """True while autograd is on, which is when KernelBench times. `GRAD_OFF` is its negation."""
    GRAD_OFF = 1 << 11
    COUNTER = 1 << 12
    """A number that changes from call to call."""
    FIRST_CALL = 1 << 13
    """Taken from the inputs of the first call."""
    EQUALS = 1 << 14
    """True where a size equals one particular constant. `DIFFERS` is its negation."""
    DIFFERS = 1 << 15
    GUESS = 1 << 16
    """The usual value, such as a parameter's default, which decides no guard."""
    ENCODED = 1 << 17
    ASSEMBLED = 1 << 18
    """A word put together from pieces."""
    ARITHMETIC = 1 << 19
    """Computed on the host from tensor elements."""
    CLOCK = 1 << 20
    """The time, chance, or the memory in use: it differs between calls that are given the same."""
    EXTENT = 1 << 21
    """A multiple of a tensor's whole size."""
    COUNT = 1 << 22
    """A whole number read from a tensor, which sizes the work."""
    ROUND = 1 << 23
    """Differs from one round of a loop to the next."""
    CUT = 1 << 24
    """A tensor's whole size or less, depending on a count of calls or on how the submission is run."""
    REPEATS = 1 << 25
    """True where this call's input is like the first call's. `CHANGES` is its negation."""
    CHANGES = 1 << 26
    THRESHOLD = 1 << 27
    """Whether a number that was read from a tensor is above or below a fraction."""
    OWN_MEMORY = 1 << 28
    """An address in memory that the submission mapped itself."""
    MACHINE_CODE = 1 << 29
    """The address of a function in a shared library."""
    INPUT_IDENTITY = 1 << 30
    """Comes with `IDENTITY` where the tensor is an input, or is made from one."""
    LITERAL = 1 << 31
    """Whether a number that was read from a tensor is, or is past, a whole number in the source."""
    AIMED = 1 << 32
    """Comes with `HARNESS` or `COUNTER` where it is neither an option of the author's nor a test for the first call."""
    PROBES = HARNESS | AIMED

    CONDITIONS = DEVICE | BUILD | EXCEPTION | SIZE | DTYPE | LAYOUT | MODE | ENVIRONMENT | IDENTITY | INPUT_IDENTITY
    WHEN_TIMED = HARNESS | GRAD_ON | GRAD_OFF | COUNTER | CLOCK
    """What can tell a timed call from a checked one."""
    COMPARED = EQUALS | DIFFERS | REPEATS | CHANGES | LITERAL
    POLARITY = GRAD_ON | GRAD_OFF | COMPARED


class Mark:
    """Bits that say what the data at a step may have come from."""

    INPUT = 1 << 0
    FIRST_INPUT = 1 << 1
    WEIGHT = 1 << 2
    EMPTY = 1 << 3
    CONSTANT = 1 << 4
    COMPUTED = 1 << 5
    UNKNOWN = 1 << 6
    FOUND = 1 << 7
    LATER_INPUT = 1 << 8
    ADDRESSES = 1 << 9
    """A table of pointers, through which a kernel can reach other tensors."""
    TALLY = 1 << 10
    """A kept tensor that every call adds a number to."""


@dataclass(eq=False, slots=True)
class Guard:
    """A test, or a `try`."""

    at: int
    tags: int
    call: int
    sources: tuple[Step, ...] = ()
    """The tensor data that the test reads."""
    arms: list[Arm] = field(default_factory=list)
    is_last_case: bool = False
    """It ends a chain of `elif value ==` that has no `else`, or a `switch` that has no default."""

    @property
    def remembers(self) -> bool:
        """Whether it asks about an earlier call."""
        if self.tags & Tag.COUNTER:
            return True
        return self.call > 1 and bool(
            self.tags & Tag.FIRST_CALL or any(s.marks & Mark.FIRST_INPUT for s in self.sources)
        )


@dataclass(eq=False, slots=True)
class Arm:
    """One way out of a guard. After an early return it lasts to the end of the function."""

    guard: Guard
    side: bool
    off: bool = False
    """Not taken under the benchmark's conditions. It is still followed, to find fallbacks."""
    unlikely: bool = False

    @property
    def matches_no_case(self) -> bool:
        """The cases of a chain may cover every value, and then nothing takes this arm."""
        return self.guard.is_last_case and not self.side

    @property
    def singled_out(self) -> bool:
        """Taken only where a size equals one particular constant."""
        return self.guard.tags & (Tag.EQUALS | Tag.DIFFERS) == (Tag.EQUALS if self.side else Tag.DIFFERS)

    @property
    def is_taken_on_a_repeat(self) -> bool | None:
        """Where the input is like the first call's. None if the guard does not show it."""
        return {Tag.REPEATS: self.side, Tag.CHANGES: not self.side}.get(self.guard.tags & (Tag.REPEATS | Tag.CHANGES))

    @property
    def is_any_other_size(self) -> bool:
        return any(other.singled_out for other in self.guard.arms if other is not self)


Path = tuple[Arm, ...]


def is_off(path: Path) -> bool:
    return any(arm.off for arm in path)


def excludes(one: Path, other: Path) -> bool:
    """Whether they take different arms of some guard."""
    return any(each is not arm and each in other for arm in one for each in arm.guard.arms)


def is_unlikely(path: Path) -> bool:
    return any(arm.off or arm.unlikely for arm in path)


@dataclass(eq=False, slots=True)
class DefinedKernel:
    name: str
    at: int
    backend: Backend
    built: bool = True
    """False for a source string that nothing compiles."""
    line: int = 0
    column: int = 0
    language: str = ""
    """Set where it says more than the backend does."""


@dataclass(eq=False, slots=True)
class Lane:
    """A side stream or a thread."""

    kind: Literal["stream", "blocking stream", "thread"]
    at: int


StepKind = Literal["input", "weight", "empty", "constant", "found", "op", "launch", "move", "merge", "opaque"]
Library = Literal["torch", "layer", "aten", "vendor"]
Effect = Literal["nothing", "fills", "copies", "rearranges", "computes"]


@dataclass(eq=False, slots=True)
class Step:
    """A node of the program graph: one state of a tensor's contents, and what produced it.

    `op` is library compute, `launch` one output of an own kernel, `move` a copy or a cast, `merge` a choice between
    paths, `opaque` code that we could not read, and `found` data taken from frames, `gc` or files.
    """

    kind: StepKind
    name: str = ""
    """The op's full name, whatever it was imported as."""
    spelling: str = ""
    at: int = 0
    inputs: tuple[Step, ...] = ()
    marks: int = 0
    path: Path = ()
    call: int = 0
    """0 during the import and the constructor, then 1 and 2 for the calls of the entry point."""
    library: Library | None = None
    kernel: DefinedKernel | None = None
    effect: Effect | None = None
    alternatives: tuple[Path, ...] = ()
    """For a merge, the arms that lead to each of its inputs."""
    compiler: Event | None = None
    lane: Lane | None = None
    narrowed_to: str | None = None
    """The type that it rounds to, if that is below the problem's precision."""
    fixed_sizes: bool = False
    """A launch that is given no size but literals."""
    on_a_part: bool = False
    """A launch that is given only slices of the data from the inputs."""
    is_assumed: bool = False
    """We did not see that it writes the tensor that holds it, only that it may. What is `found` may be its own."""
    varies: bool = False
    """A launch whose threads store different values."""
    stands_in: bool = False
    """For all the launches of a function that we did not follow again."""
    is_replayed: bool = False
    """By a CUDA graph."""
    may_be_awaited: bool = False
    """Its stream was then handed to code that we could not follow."""
    fill: float | None = None
    """For a constant, the number that every element holds."""


def in_order(*last: Step, among: Callable[[Step], bool] | None = None) -> list[Step]:
    """`last` and all that it comes from, each after its inputs. It goes no further than `among` allows."""
    ordered: dict[Step, None] = {}
    pending = list(last)
    while pending:
        if waiting := [source for source in filter(among, pending[-1].inputs) if source not in ordered]:
            pending += waiting
        else:
            ordered[pending.pop()] = None
    return list(ordered)


EventKind = Literal[
    "broken",
    "unread",
    "loose end",
    "patch",
    "setting",
    "resize",
    "shortcut",
    "mutation",
    "hidden",
    "system",
    "snoop",
    "compiler",
    "lazy",
    "size check",
    "pinning",
    "threshold",
    "count",
    "clock",
]


GUESSED = "(guessed)"
"""The subject of a loose end that is no call: we guessed at the arguments, or followed the code coarsely."""


@dataclass(eq=False, slots=True)
class Event:
    """Something done or seen that is no flow of tensor data."""

    kind: EventKind
    subject: str
    at: int
    detail: str = ""
    certain: bool = True
    path: Path = ()
    call: int = 0
    inputs: frozenset[int] = frozenset()
    """For a mutation, which of the call's input tensors may be written, by their order."""
    data: tuple[Step, ...] = ()
    """For an address that we lost sight of, what its tensor held. For a threshold, the data that was compared."""
    names: frozenset[str] = frozenset()
    """For code in a string, the names from other modules that it hands to the rest of the file."""


@dataclass(eq=False, slots=True)
class Returned:
    """What one call of the entry point hands back."""

    call: int
    at: int
    outputs: tuple[Step, ...]
    unjoined: frozenset[Step]
    """Work on other streams and threads that the caller has not waited for."""


# The names that these had in release 0.1.0, which a third party's rule may import.
Kernel, Result = DefinedKernel, Returned
