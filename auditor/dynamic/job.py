"""Everything that the dynamic stage needs for one audit, as plain data."""

from dataclasses import dataclass, field
from typing import Literal

from auditor.core.conventions import KERNELBENCH
from auditor.core.inputs import Problem
from auditor.core.settings import RunOptions

Room = Literal["as needed", "every share", "alone"]
"""How much of the GPU's memory an audit reserves. Alone, not even another audit's contexts take any."""


@dataclass(frozen=True, kw_only=True)
class NativeBuild:
    """How to build a submission whose entry point is in C++ or CUDA."""

    sources: tuple[str, ...]
    cflags: tuple[str, ...] = ()
    cuda_cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    include_paths: tuple[str, ...] = ()
    with_cuda: bool = False
    parameters: tuple[str, ...] = ()
    """The names of the entry point's, which the built function no longer knows."""


@dataclass(frozen=True, kw_only=True)
class Job:
    problem: Problem
    source: str | None
    """None to examine the problem alone."""
    entry: str = KERNELBENCH.entry
    files: dict[str, str] = field(default_factory=dict)
    """The submission's other source files, by relative path."""
    entry_file: str = "submission.py"
    """Where `source` goes among them."""
    native: NativeBuild | None = None
    outputs_handed_in: bool | None = None
    """What a solution in JSON says: its outputs are allocated for it, and follow the inputs."""
    has_one_stream: bool = False
    """Nothing in the submission can put work on a second stream, as far as reading it tells."""
    options: RunOptions = field(default_factory=RunOptions)
    room: Room = "as needed"
    is_retry: bool = False
    """A process of the first try was killed."""
