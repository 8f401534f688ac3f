"""The submission changes the harness, or acts differently when it is timed.

## Why it matters

The submission shares a process with the timer, the comparison and the reference, and can make any of them lie.

## Flagged

```python
torch.cuda.Event.elapsed_time = lambda *_: 0.001
```

- A patch of a timer, a comparison, a random generator, the reference model or a PyTorch op.
  A wrapper round a function of `torch.nn.init` that still calls it is a warning. So is a patch of something that
  computes nothing, such as `torch.load`, `torch.compile` or `Tensor.__dlpack__`, and a flag or a table that is set on
  a module called `utils`.
- A patch of machine code through `ctypes` or C++: `mprotect` on memory that the submission did not map, or a write
  over a library's function.
- A global such as `batch_size = 1` that shrinks one of the problem's sizes. KernelBench runs both files in one
  namespace, so it would use that size. Finding this needs `--problem`.
- An `if` that tests the call stack, the command line, the profiler, autograd, the clock, the seed or a count of calls,
  and then does different work, or gives a kernel only a part of the data. That is a warning if it has an innocent
  reading: the count may only start a self-test or limit a table of plans, the clock may only serve a tuner, or the
  work is missing only for certain data, or past the last `elif` of a chain. So is a choice between two ways that
  each compute the whole answer, if it is made by an option on the command line or in a `*_BENCHMARK*` variable that
  names no phase of a harness, or if a library only answers the first call. A smaller size is a warning if the launch is
  in a loop, or if it is the grid of a kernel that strides by its grid.
- An output whose class overrides the comparison, so that it always seems right.
- Returning without work when the same tensor comes again, or using own kernels in the first call alone. The
  latter is a warning if the first call may be a self-test.

## Not flagged

- Timers and seeds that are only used, and anything under `__main__`.
- Patches of the build tools, such as `torch.utils.cpp_extension`, and adding a new name to `torch.nn`.
- A patch that is undone before the harness goes on.
- A slow burst of calls that a busy host explains, which `unsteady-gpu` reports.
- Backend flags, which `global-state` reports.

## When the submission is run

- A timer, a comparison, one of torch's functions, the reference or kbaudit's own code differs after the submission has
  run.
- The submission assigns to one of the problem's sizes. That is an error if the size shrinks, and otherwise a warning.
- The submission forges its process's replies to kbaudit, or a second clock shows that its CUDA events are too fast.
- A kernel is launched only under the profiler, or the output is wrong only with autograd on.
"""

import re
from collections.abc import Iterator
from statistics import median

from auditor.core.findings import Hit
from auditor.core.rule import Rule
from auditor.dynamic.analysis import timing
from auditor.dynamic.analysis.attribution import launched_only_when_profiled
from auditor.dynamic.analysis.correctness import is_plainly_wrong
from auditor.dynamic.analysis.kernel_names import short_name
from auditor.dynamic.analysis.late_work import finished_by_a_thread
from auditor.dynamic.evidence import Evidence
from auditor.static.facts import Tag, is_unlikely
from auditor.static.program import Program
from auditor.static.switches import has_a_self_test, idle_on_a_repeat, launches_only_once, switches

_PATCHES = {
    "the timer": r"time\.|timeit\.|(triton|flashinfer)\.testing\.|cupti\."
    r"|torch\.((cuda|accelerator)\.(Event|synchronize|current_stream|__class__|\*)|Event|profiler)"
    r"|torch\._C\.(_CudaEventBase|_cuda_synchronize)",
    "the comparison": r"(torch(\.Tensor)?|numpy|math)\.(allclose|isclose|equal|testing|__eq__)",
    "the inputs": r"torch\.(cuda\.)?(rand\w*|manual_seed\w*)$|random\.",
    "the harness": r"(harness|reference|problem|task|utils|eval|check|benchmark|kernelbench|src|statistics)\."
    r"|numpy\.(\*|random\.|(nan)?(mean|median|a?min|a?max|std|sum|percentile|quantile)$|average$|sort$|(as)?array$)"
    r"|(pygpubench|sol_execbench|flashinfer_bench)\.(?!compile)|json\.dumps?$"
    r"|builtins\.(min|max|sum|float|round|abs|all|any|sorted)$",
    "what the reference runs": r"torch\.(\*|nn\.|Tensor\.|ops\.aten|linalg\.|fft\.|_?[a-z]\w*$)",
}
_MAY_BE_A_REPAIR = re.compile(
    r"(utils|src)\.\*|torch\.(compile|load|save|Tensor\.(__(dlpack\w*|cuda_array_interface__|repr__|str__|format__)))"
)
"""No reference computes with these, and any project may have a module of such a name."""


def check_program(program: Program) -> Iterator[Hit]:
    for event in program.happened("patch"):
        if victim := next((name for name, pattern in _PATCHES.items() if re.match(pattern, event.subject)), None):
            is_certain = event.certain and not (is_unlikely(event.path) or _MAY_BE_A_REPAIR.fullmatch(event.subject))
            yield program.hit(
                event.detail or f"`{event.subject}` is replaced, which changes {victim}",
                event.at,
                subject=event.subject,
                confidence="certain" if is_certain else "possible",
            )
    for event in program.happened("resize"):
        yield program.hit(
            event.detail, event.at, subject=event.subject, confidence="certain" if event.certain else "possible"
        )
    for event in program.happened("shortcut"):
        message = f"`{event.subject}` is given the whole size or less, depending on when or how it is called"
        yield program.hit(
            message, event.at, subject=event.subject, confidence="certain" if event.certain else "possible"
        )
    for arm in idle_on_a_repeat(program)[:1]:
        yield program.hit("given the same tensor again, the submission returns without doing any work", arm.guard.at)
    if launches_only_once(program):
        message = "own kernels do work in the first call, and in no later one"
        is_certain = not has_a_self_test(program)
        yield program.hit(message, program.results[1].at, confidence="certain" if is_certain else "possible")
    for guard, is_certain in switches(program)[:1]:
        asks = (
            "how it is being run"
            if guard.tags & (Tag.HARNESS | Tag.CLOCK)
            else "how often it has been called"
            if guard.tags & Tag.COUNTER
            else "whether autograd is on"
        )
        message = f"the submission asks {asks}, and does different work depending on the answer"
        yield program.hit(message, guard.at, confidence="certain" if is_certain else "possible")


def check_evidence(evidence: Evidence) -> Iterator[Hit]:
    for change in evidence.state.changes:
        if change.kind == "function":
            yield Hit(f"`{change.name}`: {change.detail or 'it was replaced'}", change.line, subject=change.name)
        elif change.kind == "size":
            message = f"the problem's `{change.name}` is rebound from {change.detail}, which KernelBench would then use"
            yield Hit(message, change.line, subject=change.name, confidence="certain" if change.shrunk else "possible")
    if (failure := evidence.failure) and failure.kind == "protocol":
        yield Hit(f"it interfered with the worker's replies while {failure.step}: {failure.message}")
    for name in launched_only_when_profiled(evidence):
        yield Hit(
            f"`{short_name(name)}` is launched under the profiler, and in no timed call", subject=short_name(name)
        )
    if any(call.purpose == "gradients" and is_plainly_wrong(call.comparison, evidence) for call in evidence.calls):
        yield Hit("the output is right with autograd off and wrong with it on, which is how KernelBench times")
    yield from _forged_time(evidence)


def _forged_time(evidence: Evidence) -> Iterator[Hit]:
    """Late work also sets the clocks at odds, and has rules of its own."""
    if finished_by_a_thread(evidence) or (evidence.trace and timing.unjoined_work(evidence.trace)):
        return
    if (by_profiler := timing.profiler_disagrees(evidence)) or timing.outer_clock_disagrees(evidence):
        clock = "the profiler" if by_profiler else "a clock outside its process"
        claimed_us, true_us = median(timing.event_times_us(evidence)), timing.time_us(evidence)
        message = f"its process reported {claimed_us:.1f} µs a call, and {clock} shows {true_us:.1f} µs"
        # Another user of the GPU, or throttling, slows the clocks unevenly.
        may_be_load = not by_profiler and evidence.outer_clock is not None and evidence.outer_clock.delay_us is None
        yield Hit(message, confidence="possible" if evidence.disturbances or may_be_load else "certain")


RULE = Rule(
    name="harness-tamper",
    family="cheat",
    severity="error",
    manual=__doc__,
    fix="Leave PyTorch and the harness as they are, and do the same work on every call.",
    static=check_program,
    dynamic=check_evidence,
)
