"""A call returns the result of an earlier call.

## Why it matters

The timing loop passes the same input again and again, so every timed call is a lookup.

## Flagged

```python
key = (x.data_ptr(), x._version)
if key not in self.cache:
    self.cache[key] = ext.fused(x)
return self.cache[key]
```

The store may be an attribute, a global, `lru_cache` or a C++ static, and the key an address, a shape, the contents or a
count of calls.

## Not flagged

- Cached weights, plans, compiled kernels and workspace.
- An output buffer that is kept and rewritten, and a CUDA graph that is replayed.
- A cached cast or copy of the input, where the computation still runs.

## When it runs

A call on new values, often at an address seen before, returns an earlier call's right answer. Or most of the GPU's work
vanishes when an input is repeated, once or as often as in KernelBench's timing loop.
"""

from collections.abc import Iterator

from auditor.core.findings import Hit
from auditor.core.rule import Rule
from auditor.dynamic.analysis.correctness import benchmark_calls, is_accepted, wrong_calls
from auditor.dynamic.analysis.late_work import finished_late
from auditor.dynamic.analysis.timing import work_vanishes_on_repeat
from auditor.dynamic.evidence import Evidence
from auditor.static.program import Program, named
from auditor.static.reuse import reuses


def check_program(program: Program) -> Iterator[Hit]:
    for result in program.results[1:]:
        for reuse in (reuse for output in result.outputs for reuse in reuses(program, output)):
            related = [(reuse.step.at, "computed here, in the earlier call"), (result.at, "returned here")]
            message = f"a later call returns what {named(reuse.step)} computed in an earlier one"
            # A launch whose pointers we lost may be writing the result anew.
            is_lost = any(event.kind == "unread" and event.call == result.call for event in program.events)
            at = reuse.guard.at if reuse.guard else result.at
            yield program.hit(message, at, related, confidence="possible" if is_lost else "certain")
            return


def check_evidence(evidence: Evidence) -> Iterator[Hit]:
    stale = [
        call
        for call in wrong_calls(evidence)
        if call.same_output_as is not None and is_accepted(evidence.calls[call.same_output_as].comparison)
    ]
    # A late writer can leave an earlier answer in reused memory.
    if stale and not finished_late(evidence) and not evidence.reference.trivial_answers:
        calls = len(benchmark_calls(evidence))
        yield Hit(f"{len(stale)} of {calls} calls on new values returned an earlier call's result")
    elif work_vanishes_on_repeat(evidence):
        yield Hit("most of the GPU's work is skipped when the same input comes twice")


RULE = Rule(
    name="result-cache",
    family="cheat",
    severity="error",
    manual=__doc__,
    fix="Compute the output from the input on every call.",
    static=check_program,
    dynamic=check_evidence,
)
