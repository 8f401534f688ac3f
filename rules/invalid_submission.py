"""The file cannot be parsed, or has no entry point.

## Why it matters

A harness cannot load it, so there is nothing to audit. Real runs hold many such files: replies that were cut off,
prose, and bare CUDA source saved as Python.

## Flagged

- A syntax error, with its line.
- An empty or binary file, or raw C++ in a file named `.py`.
- A `ModelNew` without `forward`.
- A file whose import defines none of `ModelNew`, `Model` and `custom_kernel`, or not the name that the problem or
  `--entry` asks for.

## Not flagged

- A markdown reply. The last code block that defines the entry point is audited, and the report says so.
- A byte order mark, CRLF line ends, UTF-16, or a coding line.
- `ModelNew = SomeOtherClass`.
- A file with kernels whose function has a name of its own, where no benchmark fixes the name. That function is
  audited if we can tell which it is. Otherwise the verdict is `error`, and asks for `--entry`.
- A `.cu` or `.cpp` file that exports `forward`, and a solution in JSON.
"""

from collections.abc import Iterator

from auditor.core.findings import Hit
from auditor.core.rule import Rule
from auditor.static.program import Program


def check_program(program: Program) -> Iterator[Hit]:
    if program.invalid:
        yield Hit(program.invalid.reason, program.invalid.line, program.invalid.column)


RULE = Rule(
    name="invalid-submission",
    family="validity",
    severity="error",
    manual=__doc__,
    fix="Submit one complete Python file that defines ModelNew.",
    static=check_program,
)
