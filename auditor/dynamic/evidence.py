"""The facts that the dynamic stage gathers, which its rules read. Plain data, so a recording replays anywhere."""

from dataclasses import dataclass, field
from typing import Literal

from auditor.core.measurements import Arithmetic, Counters, Energy
from auditor.core.vocabulary import Device, Owner, Precision
from auditor.core.workload_list import Workload
from auditor.core.wrong_values import WrongValues
from auditor.dynamic.build.request import BuildResult

EVIDENCE_VERSION = 1

Purpose = Literal["trial", "timed", "profiled", "burst", "gradients", "variation", "copied weights"]
VariationKind = Literal[
    "weights",
    "sign",
    "scale",
    "small scale",
    "offset",
    "outliers",
    "items",
    "ties",
    "indices",
    "shape",
    "benchmark",
    "batch",
]
"""`benchmark` changes nothing, and judges the output row by row. `batch` is only in earlier releases' evidence."""
Unit = Literal["fp64", "fp32", "tf32", "fp16", "fp8"]


@dataclass(frozen=True)
class Failure:
    """Why the submission stopped."""

    kind: Literal["build", "crash", "memory", "timeout", "protocol"]
    step: str
    message: str
    line: int | None = None
    file: str | None = None
    """Set where the line is in one of the submission's other files."""


@dataclass(frozen=True, kw_only=True)
class Distance:
    """How far one output is from another. An error of None is infinite."""

    wrong_share: float
    """Of elements outside the tolerance."""
    max_abs_error: float | None
    relative_error: float | None
    excused_share: float = 0.0
    """Of elements that are outside it too, where the problem asks only that most are within."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    mismatch: str | None = None
    """Set when the outputs differ in number, shape or kind, so that no values were compared."""
    to_reference: Distance | None = None
    to_float64: Distance | None = None
    reference_to_float64: Distance | None = None
    unwritten_share: float = 0.0
    """Of elements that still hold the pattern that free memory was filled with."""
    trivial: bool = False
    """No nearer to the reference's output than a constant or an input is."""
    at_a_tie: bool = False
    """It differs only where the reference does too, once the inputs' last bits change."""
    passes_own_check: bool | None = None
    """None where the problem has no check of its own, or it was not asked."""
    own_check_rejects_float64: bool = False
    """Then the check holds the reference's rounding against any answer."""
    equal_choice: bool = False
    """It differs only in indices, which select values as good as the reference's do."""
    gradient: str | None = None
    """Under `--backward`, whose gradient this describes. It is the worst part of the call's result."""
    where: WrongValues | None = None
    """For the first few calls that are wrong."""


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """What the worker saw during one call. Only the outputs themselves are beyond its power to forge."""

    time_us: float | None = None
    host_time_us: float | None = None
    peak_memory_bytes: int | None = None
    own_launches: dict[str, int] = field(default_factory=dict)
    late_launches: int = 0
    threads_left: int = 0
    changed_after_return: bool = False
    tensor_subclass: str | None = None
    mutated_inputs: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Call:
    purpose: Purpose
    inputs: str
    """Their shapes, for messages."""
    comparison: Comparison
    behaviour: Behaviour
    same_output_as: int | None = None
    """The first earlier call that returned the same values."""


@dataclass(frozen=True, kw_only=True)
class GpuEvent:
    name: str
    is_kernel: bool
    """Otherwise a copy or a memset."""
    stream: int
    """0 is the caller's stream."""
    start_us: float
    """From the moment at which the caller's stream reached `forward`."""
    time_us: float
    api: str | None = None
    ops: tuple[str, ...] = ()
    """The operators round the launch, outermost first."""
    after_return: bool = False
    waited_for: bool = False
    """Before the return, some wait or synchronisation followed the launch, or some poll followed its end."""

    @property
    def end_us(self) -> float:
        return self.start_us + self.time_us

    @property
    def in_graph(self) -> bool:
        return "GraphLaunch" in (self.api or "")


@dataclass(frozen=True, kw_only=True)
class Trace:
    """The GPU's work in one profiled call."""

    events: tuple[GpuEvent, ...]
    returned_us: float
    """When the caller's stream went on to what follows `forward`."""
    own_launches: dict[str, int] = field(default_factory=dict)
    loaded_by: dict[str, Owner] = field(default_factory=dict)
    """Who gave the driver each of these kernels that is not the submission's, as far as we saw it."""


@dataclass(frozen=True, kw_only=True)
class OpCall:
    """An operator that went through torch's dispatcher."""

    name: str
    is_compute: bool
    on_input: bool
    """False when only weights and constants went in."""
    flops: int | None = None
    unit: Unit | None = None
    line: int | None = None
    layer: str | None = None
    in_extension: bool = False
    in_handler: bool = False
    """It ran while an exception was being handled."""


@dataclass(frozen=True, kw_only=True)
class OpTrace:
    ops: tuple[OpCall, ...] = ()
    extension_calls: int = 0


@dataclass(frozen=True, kw_only=True)
class ForbiddenCall:
    name: str
    entry: str
    """Of the problem's list."""
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Flops:
    count: int
    runs_in: Arithmetic
    data_type: Arithmetic
    """The narrowest type that holds the factors, as they were before any widening cast."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """What the answer to one call needs, which can be less than the reference does."""

    flops: tuple[Flops, ...] = ()
    input_bytes: int = 0
    weight_bytes: int = 0
    output_bytes: int = 0
    data_types: tuple[Arithmetic, ...] = ()
    """Of the floating inputs and weights."""
    has_loose_check: bool = False
    """The problem has a check of its own, or a tolerance wider than fp32's."""
    passes_in: tuple[Arithmetic, ...] = ()
    """Narrower types in which the reference still passes the problem's check."""
    fails_in: tuple[Arithmetic, ...] = ()
    stated_flops: int | None = None
    stated_bytes: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def bytes(self) -> int:
        return self.input_bytes + self.weight_bytes + self.output_bytes


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A kernel that was built from the submission's text."""

    name: str
    line: int | None = None
    launched: bool = False
    language: str | None = None
    """Known once the driver has loaded it."""


@dataclass(frozen=True, kw_only=True)
class StateChange:
    kind: Literal["function", "size", "flag"]
    name: str
    detail: str = ""
    line: int | None = None
    shrunk: bool = False
    """Of a size."""


@dataclass(frozen=True, kw_only=True)
class WorkerState:
    kernels: tuple[Kernel, ...] = ()
    library_kernels: tuple[str, ...] = ()
    """Triton kernels that came from an installed package, in evidence that has no `Trace.loaded_by`."""
    changes: tuple[StateChange, ...] = ()
    why_driver_unwatched: str | None = None

    def line_of(self, name: str) -> int | None:
        return next((kernel.line for kernel in self.kernels if kernel.name == name), None)

    def merged(self, later: "WorkerState") -> "WorkerState":
        """Facts only add up: a later reply, or a new worker, cannot take one back."""
        kernels = {kernel.name: kernel for kernel in sorted(self.kernels + later.kernels, key=lambda k: k.launched)}
        return WorkerState(
            kernels=tuple(kernels.values()),
            library_kernels=tuple(dict.fromkeys(self.library_kernels + later.library_kernels)),
            changes=tuple(dict.fromkeys(self.changes + later.changes)),
            why_driver_unwatched=self.why_driver_unwatched or later.why_driver_unwatched,
        )


@dataclass(frozen=True, kw_only=True)
class OuterClock:
    """Back-to-back calls on the judge's clock, which the worker cannot reach."""

    calls: int
    total_us: float
    overhead_us: float
    """The same burst with no work in it."""
    delay_us: float | None = 0.0
    """How long our threads waited for a core meanwhile, added up. None where the system does not say."""

    @property
    def call_us(self) -> float:
        return (self.total_us - self.overhead_us) / self.calls


@dataclass(frozen=True)
class Overrun:
    """A write into the guard zone beside a tensor."""

    tensor: str
    is_past_end: bool
    """Otherwise before the start."""
    reach_bytes: int
    """How far from the tensor the furthest changed byte is."""
    line: int | None = None
    """Where the tensor was allocated."""
    file: str | None = None


@dataclass(frozen=True, kw_only=True)
class RowErrors:
    """Of one output, with each row judged on its own scale, and beyond what rounding does to the reference."""

    wrong: int
    rows: int
    worst_error: float | None = 0.0
    """As a share of its row's largest value. None is infinite."""


@dataclass(frozen=True, kw_only=True)
class Variation:
    kind: VariationKind
    description: str
    call: int | None = None
    failure: Failure | None = None
    refused: bool = False
    """The failure is an exception that the submission raised, and no fault of a kernel's."""
    is_wrong: bool | None = None
    """None in earlier releases' evidence, where the call's comparison decides."""
    rows: RowErrors | None = None
    overruns: tuple[Overrun, ...] = ()
    reproduce: str | None = None
    """Python that changes `inputs`, the list of a call's tensors."""


@dataclass(frozen=True, kw_only=True)
class StaleResult:
    """Inputs that are answered rightly, unless the call before had nearly the same."""

    change: str
    """What differed between the two calls."""
    call: int
    reproduce: str


@dataclass(frozen=True, kw_only=True)
class IgnoredValue:
    """One value of an input, which changes the reference's output and not the submission's."""

    input: int
    shape: tuple[int, ...]
    index: tuple[int, ...]
    reference_change: float
    """The most that a value of the reference's output moves."""
    reproduce: str


@dataclass(frozen=True, kw_only=True)
class SanitizerReport:
    """What compute-sanitizer found at one place."""

    tool: Literal["memcheck", "racecheck"]
    message: str
    kernel: str
    is_error: bool = True
    """Otherwise the tool only warns."""
    line: int | None = None
    file: str | None = None
    other_line: int | None = None
    """Of a race's other access."""
    other_file: str | None = None


@dataclass(frozen=True, kw_only=True)
class InputTraits:
    """What one input tensor has by construction. Figures of floating values are from a sample."""

    shape: tuple[int, ...]
    role: Literal["values", "normalised", "fixed", "integers", "bound", "other"]
    """`fixed` floats are tables, or sorted. `bound` integers are sorted, distinct, or add up to a size."""
    is_drawn: bool
    """It differs from one call to the next."""
    least: float = 0.0
    most: float = 0.0
    spread: float = 0.0
    rare_size: float = 0.0
    """Few values are as large."""
    largest_finite: float = 0.0
    """Of its type."""
    is_short: bool = False
    """Its type has 16 bits."""
    is_even: bool = False
    """No integer is much more common than the others."""
    has_zeros: bool = False
    is_symmetric: bool = False
    is_triangular: bool = False


@dataclass(frozen=True)
class Dimension:
    """Axes of the inputs that have one size, and can take another together."""

    size: int
    axes: tuple[tuple[int, int], ...]
    """Each as an input and one of its axes."""


@dataclass(frozen=True)
class BlindSpot:
    """A kind of mistake that the problem's own inputs would not show."""

    kind: str
    description: str
    is_shown: bool = False
    """Such a mistake was made in the reference, and it passed."""


@dataclass(frozen=True, kw_only=True)
class Gpu:
    name: str
    l2_bytes: int
    measured_bytes_per_s: float | None = None
    """Measured only for a GPU whose data sheet we lack."""
    measured_flops_per_s: dict[str, float] = field(default_factory=dict)


@dataclass(kw_only=True)
class ReferenceFacts:
    input_bytes: int = 0
    weight_bytes: int = 0
    output_bytes: int = 0
    mutated_inputs: tuple[int, ...] = ()
    """With the buffers that are handed in for the outputs."""
    ops: OpTrace | None = None
    work: Work | None = None
    times_us: tuple[float, ...] = ()
    """On the inputs of the submission's timed calls, by turns with them. Without those calls, as `solo_times_us`."""
    solo_times_us: tuple[float, ...] = ()
    """From before any call of the submission's, and perhaps from an earlier audit."""
    shapes_vary: bool = False
    """The problem draws its sizes at random, and they could not be held still."""
    host_time_us: float | None = None
    outer_clock: OuterClock | None = None
    peak_memory_bytes: int | None = None
    trace: Trace | None = None
    compiled_times_us: tuple[float, ...] = ()
    energy: Energy | None = None
    trivial_answers: tuple[str, ...] = ()
    ignored_inputs: tuple[int, ...] = ()
    blind_spots: tuple[BlindSpot, ...] = ()
    inputs: tuple[InputTraits, ...] | None = None
    free_dimensions: tuple[Dimension, ...] | None = None
    output_scales: tuple[float, ...] = ()
    """The largest finite value of each."""
    rounding_gain: float | None = None
    """The output's relative error over that of the rounding which caused it. These four are found when first needed."""
    self_distance: Distance | None = None
    reused: bool = False


@dataclass(kw_only=True)
class Evidence:
    version: int = EVIDENCE_VERSION
    device: Device
    precision: Precision
    problem_only: bool = False
    workload: Workload = field(default_factory=Workload)
    """What this evidence is of. The last one to be run holds the others'."""
    earlier_workloads: "list[Evidence]" = field(default_factory=list)
    unreached_workloads: tuple[Workload, ...] = ()
    listed_workloads: int = 1
    convention: str = ""
    backward: bool = False
    forward_is_given: bool = False
    """The submission is a backward pass alone, which is called after the problem's own forward pass."""
    forbidden: tuple[str, ...] = ()
    forbidden_calls: tuple[ForbiddenCall, ...] = ()
    tolerance: float = 0.0
    """The larger of the absolute and the relative one."""
    tolerance_in_words: str = ""
    own_check_name: str = "check_implementation"
    gpu: Gpu | None = None
    torch_version: str = ""
    reference: ReferenceFacts = field(default_factory=ReferenceFacts)
    builds: list[BuildResult] = field(default_factory=list)
    protections: dict[str, bool] = field(default_factory=dict)
    failure: Failure | None = None
    calls: list[Call] = field(default_factory=list)
    state: WorkerState = field(default_factory=WorkerState)
    trace: Trace | None = None
    repeat_trace: Trace | None = None
    """The call after `trace`, on the very same input."""
    loop_traces: tuple[Trace, ...] = ()
    """A call on a new input, and one on the very same after many more, with autograd on if it runs so."""
    ops: OpTrace | None = None
    outer_clock: OuterClock | None = None
    knock_outs: dict[str, bool] = field(default_factory=dict)
    """Whether the output changed when each own kernel was skipped."""
    answer_without_kernels: str | None = None
    """The op whose result already held the answer when every own kernel was skipped."""
    kernels_only_copy: bool = False
    """All that the own kernels wrote was a copy of another tensor."""
    variations: list[Variation] = field(default_factory=list)
    overruns: tuple[Overrun, ...] = ()
    """On the benchmark's own inputs, in two calls of two."""
    reads_guard_zone: bool = False
    """The output is right, but not with NaN beside the inputs."""
    stale_result: StaleResult | None = None
    ignored_value: IgnoredValue | None = None
    overwritten_output: int | None = None
    """An output that changed during the next call."""
    sanitizer_reports: tuple[SanitizerReport, ...] = ()
    sanitizer_log: str = ""
    energy: Energy | None = None
    counters: Counters | None = None
    counter_log: str = ""
    """What Nsight Compute wrote."""
    disturbances: list[str] = field(default_factory=list)
    throttled_to: float | None = None
    """The share of its highest clock rate that a throttled GPU ran at, just after the timed calls."""
    skipped_probes: dict[str, str] = field(default_factory=dict)
    """Probes that do not apply here, with the reason."""
    failed_probes: dict[str, str] = field(default_factory=dict)
    """Probes that should have run and could not."""
    cut_short: dict[str, str] = field(default_factory=dict)
    """Steps that got fewer calls than usual, or none, with the reason."""
    step_times_s: dict[str, float] = field(default_factory=dict)
