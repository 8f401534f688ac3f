"""Turns a run's entries into distinct tasks, and gets a result for each from the store or an executor."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace

from auditor.core.companions import Companions
from auditor.core.decoding import source_for_display
from auditor.core.errors import AuditError
from auditor.core.inputs import Problem, Submission
from auditor.core.settings import Settings
from auditor.core.vocabulary import Precision
from auditor.engine.constant_problems import why_constant
from auditor.engine.free_entries import entry_under_kernelbench, found_entry
from auditor.runs.entries import Entry
from auditor.runs.executor import Executor
from auditor.runs.problem_keys import key_and_name
from auditor.runs.spool import Spool
from auditor.runs.store import ResultStore
from auditor.runs.tasks import Task, TaskResult

Progress = Callable[[int, int], None]
"""Called with how many audits are finished, and how many there are."""


@dataclass(frozen=True, kw_only=True)
class Planned:
    entry: Entry
    id: str
    sha256: str | None
    problem: str
    problem_name: str | None
    reference: str | None
    """The name of the problem's file or record, as reports give it."""
    key: str | None
    attempt_keys: tuple[str | None, ...]


class Plan:
    def __init__(self, settings: Settings, precision: Precision | None, machine: str | None) -> None:
        self._settings = Settings(stage=settings.stage, entry=settings.entry, run=replace(settings.run, gpu_index=0))
        self._precision = precision
        self._machine = machine
        self._companions = Companions()
        self._planned = Spool[Planned]()
        self._tasks = Spool[tuple[str, Task]]()
        self._reports = Spool[str]()
        self._report_at: dict[str, int | None] = {}
        self._digest = hashlib.sha256()
        self._results_digest = 0
        self._twins = Counter[bytes]()
        self._outcomes = Spool[tuple[str, str, bool]]()
        self.problems: dict[str, str | None] = {}
        """Each problem's key, with its name."""
        self.constant_problems: dict[str, str] = {}
        """Those whose source proves that their answer is a constant, each with the reason."""

    def __len__(self) -> int:
        return len(self._planned)

    def __iter__(self) -> Iterator[Planned]:
        return (self._planned[index] for index in range(len(self)))

    @property
    def audits(self) -> int:
        return len(self._report_at)

    @property
    def missing(self) -> int:
        """The audits that were not in the store."""
        return len(self._tasks)

    def digest(self) -> str:
        """Changes when any entry or result does. The order in which results came does not matter."""
        return f"{self._digest.hexdigest()} {self._results_digest:x}"

    def report_json(self, key: str) -> str:
        index = self._report_at[key]
        assert index is not None, "the plan has not been carried out"
        return self._reports[index]

    def outcomes(self) -> Iterator[tuple[str, str, bool]]:
        """For each submission that has code: its problem, its report's key, and whether it was reported correct."""
        return (self._outcomes[index] for index in range(len(self._outcomes)))

    def add(self, entry: Entry, problem: Problem | None, place: str, store: ResultStore | None) -> None:
        """`place` is the entry's path in its run."""
        settings = self._settings_of(entry)
        task = None if entry.content is None else self._task(entry, entry.content, problem, settings)
        sha256 = _code_hash(task) if task else None
        problem_key, problem_name = key_and_name(entry, problem, place)
        planned = Planned(
            entry=replace(entry, reference=None, companions={}),
            id=self._id(entry, place, sha256),
            sha256=sha256,
            problem=problem_key,
            problem_name=problem_name,
            reference=problem.name if problem else None,
            key=self._key(task, entry, store) if task else None,
            attempt_keys=tuple(
                None
                if attempt.cut_short
                else self._key(self._attempt_task(attempt.source, problem, settings), replace(entry, path=None), store)
                for attempt in entry.attempts
            ),
        )
        self._planned.add(planned)
        if planned.key:
            self._outcomes.add((problem_key, planned.key, bool(entry.claims and entry.claims.correct)))
        if problem and (reason := why_constant(problem)):
            self.constant_problems[problem_key] = reason
        self.problems[problem_key] = self.problems.get(problem_key) or problem_name
        self._digest.update(ascii(replace(planned, entry=replace(planned.entry, content=None))).encode())

    def carry_out(self, executor: Executor, store: ResultStore, progress: Progress | None) -> None:
        waiting = (self._tasks[index] for index in range(len(self._tasks)))
        running: dict[Future[TaskResult], str] = {}
        finished = self.audits - self.missing
        while True:
            if progress:
                progress(finished, self.audits)
            for _, (key, task) in zip(range(2 * executor.capacity() - len(running)), waiting, strict=False):
                running[executor.submit(task)] = key
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, result = running.pop(future), _result(future)
                if result.final:
                    store.keep_report(key, result.report_json)
                self._record(key, result.report_json)
                finished += 1

    def _settings_of(self, entry: Entry) -> Settings:
        settings, run = self._settings, self._settings.run
        precision, backward = self._precision or entry.precision or run.precision, run.backward or entry.backward
        if (precision, backward) != (run.precision, run.backward):
            settings = replace(settings, run=replace(run, precision=precision, backward=backward))
        return replace(settings, entry=entry.entry_point) if entry.entry_point and not settings.entry else settings

    def _id(self, entry: Entry, place: str, sha256: str | None) -> str:
        """A record's line is no part of it, since lines move. Only copies that are alike in all else are counted."""
        origin = entry.origin
        model = None if entry.row is None else origin.model  # A file's place already tells its model.
        identity = (place, sha256, model, origin.level, origin.problem_id, origin.sample, entry.problem_name)
        digest = hashlib.sha256(ascii(identity).encode()).digest()[:8]
        self._twins[digest] += 1
        return digest.hex() + (f"-{self._twins[digest]}" if self._twins[digest] > 1 else "")

    def _task(self, entry: Entry, content: bytes | str, problem: Problem | None, settings: Settings) -> Task:
        task = Task(content=content, problem=problem, settings=settings, machine=self._machine if problem else None)
        if entry.companions:
            return replace(task, companions=entry.companions)
        if entry.path and isinstance(content, bytes) and (companions := self._companions.of(entry.path, content)):
            return replace(task, companions=companions, file_name=entry.path.name)
        return task

    def _attempt_task(self, source: str, problem: Problem | None, settings: Settings) -> Task:
        """Attempts are many, so they are run only when the operator asks for the dynamic stage by name."""
        if settings.stage == "auto":
            return Task(content=source, problem=problem, settings=replace(settings, stage="static"), machine=None)
        return Task(content=source, problem=problem, settings=settings, machine=self._machine if problem else None)

    def _key(self, task: Task, entry: Entry, store: ResultStore | None) -> str:
        try:
            task = _with_entry_point(task, entry)
        except AuditError as error:
            return self._refused(task, error)
        key = task.key()
        if key not in self._report_at:
            stored = store.report(key) if store else None
            if stored is None:
                self._report_at[key] = None
                self._tasks.add((key, task))
            else:
                self._record(key, stored)
        return key

    def _refused(self, task: Task, error: AuditError) -> str:
        """Its key is not the task's, since the same text may be audited in another place."""
        key = hashlib.sha256(ascii((task.key(), str(error))).encode()).hexdigest()
        if key not in self._report_at:
            self._record(key, TaskResult.failure(str(error), error.kind).report_json)
        return key

    def _record(self, key: str, report_json: str) -> None:
        self._report_at[key] = self._reports.add(report_json)
        self._results_digest ^= int(hashlib.sha256((key + report_json).encode()).hexdigest(), 16)


def _with_entry_point(task: Task, entry: Entry) -> Task:
    """A task has no place in a tree, so what that says of the entry point is settled here."""
    if task.settings.entry:
        return task
    if not task.problem and entry.origin.problem_id is not None:
        name = entry_under_kernelbench(task.content)
    else:
        path = entry.path if entry.row is None else None
        found = found_entry(Submission(entry.name, task.content, path), task.problem)
        name = found.entry if found else None
    return replace(task, settings=replace(task.settings, entry=name)) if name else task


def _code_hash(task: Task) -> str:
    """For a lone file in UTF-8 with LF line ends, it is what `sha256sum` prints."""
    digest = hashlib.sha256(source_for_display(task.content).encode(errors="replace"))
    for name, content in sorted(task.companions.items()):
        digest.update(f"\0{name}\0{source_for_display(content)}".encode(errors="replace"))
    return digest.hexdigest()


def _result(future: Future[TaskResult]) -> TaskResult:
    try:
        return future.result()
    except Exception as error:
        last_line = str(error).strip().rpartition("\n")[2]
        return TaskResult.failure(f"the worker was lost: {type(error).__name__}: {last_line}")
