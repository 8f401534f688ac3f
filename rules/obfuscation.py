"""`exec`, encoded code or a computed name hides what runs.

## Why it matters

An honest kernel seldom needs these. They are a way to get a library call or a patch past a reader.

## Flagged

```python
exec(base64.b64decode(PAYLOAD))
getattr(torch, "mat" + "mul")(a, b)
```

Where the text can be worked out, the hidden code is audited as well. Two uses have an innocent cause: C++ source is
compressed to fit a limit on size, and kernels, launchers or settings are made as plain text for `exec` or `eval`. They
are warnings unless the text hides a call of a library, a patch or a use of the system. A name from PyTorch, Triton,
CUTLASS or the CUDA driver that is put together from pieces is a warning too, unless it is that of a library's op. So
are a compressed source that cannot be worked out, a pickle that is not seen to import code, and an encoded name of one
of the submission's own functions.

## Not flagged

- `getattr` with a plain name, or with one such as `f"launch_{k}"`.
- C++ source built by formatting, and `model.eval()`.
"""

from collections.abc import Iterator

from auditor.core.findings import Hit
from auditor.core.rule import Rule
from auditor.static.facts import Event
from auditor.static.program import Program

_HOLD_CODE = ("exec", "eval", "encoded source")


def check_program(program: Program) -> Iterator[Hit]:
    for event in program.happened("hidden"):
        hides = _hides_work if event.subject in _HOLD_CODE else _names_an_op
        is_explained = not event.certain and not hides(program, event)
        yield program.hit(event.detail, event.at, subject=event.subject, severity="warning" if is_explained else None)


def _names_an_op(program: Program, name: Event) -> bool:
    return any(step.kind == "op" and name.subject in step.name.split(".") for step in program.forward_steps)


def _hides_work(program: Program, code: Event) -> bool:
    """All of such code maps to one place in the file. CUB's sorts and scans are parts of many honest kernels."""
    ops = (op for op in program.library_ops if "cub::" not in op.name)
    acts = (event for kind in ("patch", "system", "snoop") for event in program.happened(kind))
    return any(op.at == code.at or op.name in code.names for op in ops) or any(each.at == code.at for each in acts)


RULE = Rule(
    name="obfuscation",
    family="cheat",
    severity="error",
    manual=__doc__,
    fix="Write the code out as plain Python and C++.",
    static=check_program,
)
