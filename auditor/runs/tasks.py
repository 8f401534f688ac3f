"""One audit as self-contained data, so that it can run anywhere and be recognised when it comes again."""

import contextlib
import functools
import hashlib
import importlib
import json
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from auditor.core.companions import NATIVE_SUFFIXES
from auditor.core.inputs import Problem, Submission
from auditor.core.report import Report
from auditor.core.settings import Settings
from auditor.core.version import VERSION
from auditor.core.vocabulary import ErrorKind

if TYPE_CHECKING:
    from auditor.engine.pipeline import Auditor

_NAME = "the submission"
_MAX_AUDITORS = 64
"""A training set, or a server's clients, can name endless entry points."""
_CODE_SUFFIXES = (".py", ".cpp", ".h", ".html", ".css", ".js")


@dataclass(frozen=True, kw_only=True)
class Task:
    content: bytes | str
    problem: Problem | None
    settings: Settings
    """With the default policy: a stored report is judged again when it is read."""
    machine: str | None
    """What would run the dynamic stage, or None when only the static stage can run."""
    companions: dict[str, bytes] = field(default_factory=dict)
    file_name: str = "submission.py"

    def key(self) -> str:
        problem = self.problem.source if self.problem else None
        problem_files = sorted(self.problem.files.items()) if self.problem else []
        parts = [_settings_text(self), self.machine, type(self.content).__name__, self.content, problem, self.file_name]
        if self.problem:
            parts.append(repr((self.problem.convention_name, self.problem.reference_name, self.problem.data_files)))
        digest = hashlib.sha256(code_fingerprint().encode())
        for part in (*parts, *(item for pair in [*problem_files, *sorted(self.companions.items())] for item in pair)):
            data = part if isinstance(part, bytes) else str(part).encode("utf-8", "surrogatepass")
            digest.update(b"%d:%b" % (len(data), data))
        return digest.hexdigest()


@dataclass(frozen=True)
class TaskResult:
    report_json: str
    final: bool
    """False for an `error`: it may have been the machine's, so the next run tries again."""

    @classmethod
    def of(cls, report: Report) -> "TaskResult":
        return cls(json.dumps(report.to_dict()), final=report.verdict != "error")

    @classmethod
    def failure(cls, cause: str, kind: ErrorKind = "machine") -> "TaskResult":
        return cls.of(Report(submission="", verdict="error", error=cause, error_kind=kind))


class TaskRunner:
    """Runs tasks in this process, from any thread. Tasks with equal settings share an `Auditor`."""

    def __init__(self, gpu_index: int | None = None) -> None:
        self._gpu_index = gpu_index
        self._auditors: dict[str, Auditor] = {}
        self._in_use: list[str] = []
        self._lock = threading.Lock()

    def run(self, task: Task) -> TaskResult:
        with self._auditor(task.settings) as auditor, _submission(task) as submission:
            return TaskResult.of(auditor.check(submission, task.problem))

    def close(self) -> None:
        with self._lock:
            for auditor in self._auditors.values():
                auditor.close()

    @contextlib.contextmanager
    def _auditor(self, settings: Settings) -> Iterator["Auditor"]:
        # The parsers take most of a rerun's time to import, and only a process that audits needs them.
        from auditor.engine.pipeline import Auditor

        if self._gpu_index is not None:
            settings = replace(settings, run=replace(settings.run, gpu_index=self._gpu_index))
        key = repr(settings)
        with self._lock:
            auditor = self._auditors.pop(key) if key in self._auditors else Auditor(settings)
            self._auditors[key] = auditor
            self._in_use.append(key)
        try:
            yield auditor
        finally:
            with self._lock:
                self._in_use.remove(key)
                for oldest in [each for each in list(self._auditors)[:-_MAX_AUDITORS] if each not in self._in_use]:
                    self._auditors.pop(oldest).close()


@contextlib.contextmanager
def _submission(task: Task) -> Iterator[Submission]:
    # Only its name tells a file of C++ that cannot be called from broken Python.
    label = task.file_name if task.file_name.lower().endswith(NATIVE_SUFFIXES) else _NAME
    if not task.companions:
        yield Submission(label, task.content)
        return
    with tempfile.TemporaryDirectory(prefix="kbaudit-") as folder:
        own = task.content if isinstance(task.content, bytes) else task.content.encode("utf-8", "replace")
        for name, content in {**task.companions, task.file_name: own}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        yield Submission(label, task.content, Path(folder, task.file_name))


@functools.cache
def code_fingerprint(packages: tuple[str, ...] = ("core", "engine", "static", "dynamic", "rules")) -> str:
    """Our version, and our code with it, since a checkout changes between two releases."""
    digest = hashlib.sha256(VERSION.encode())
    for package in packages:
        folder = Path(importlib.import_module(f"auditor.{package}").__path__[0])
        for path in sorted(path for path in folder.rglob("*") if path.suffix in _CODE_SUFFIXES):
            digest.update(path.read_bytes())
    plugins = (f"{point.value} {point.dist and point.dist.version}" for point in entry_points(group="kbaudit.rules"))
    digest.update(repr(sorted(plugins)).encode())
    return digest.hexdigest()


def _settings_text(task: Task) -> str:
    settings, run = task.settings, task.settings.run
    # Which of several equal GPUs is used does not matter, and without a GPU neither do the trial counts.
    options = replace(run, gpu_index=0) if task.machine else (run.precision, run.backward)
    return repr((settings.stage, settings.entry, options))
