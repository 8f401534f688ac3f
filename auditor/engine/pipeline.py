"""One audit: static stage, dynamic stage, rules, policy."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from auditor.core.companions import companion_texts
from auditor.core.decoding import source_for_display
from auditor.core.errors import AuditError, UsageError
from auditor.core.forbidden import forbidden_in
from auditor.core.inputs import Problem, Submission, is_backward_kernel
from auditor.core.once import Once
from auditor.core.report import Report
from auditor.core.settings import Settings
from auditor.dynamic.job import Job
from auditor.dynamic.requirements import audits_at_once, missing_requirement
from auditor.engine import constant_answers
from auditor.engine.forms import entry_for, job_for, needs_gpu, refuse_unnamed_function
from auditor.engine.free_entries import Found, found_entry
from auditor.engine.problems import decoded, find_problem, load_problem
from auditor.engine.references import answered_by
from auditor.engine.registry import rests_on_absence
from auditor.engine.rule_runner import run_rules
from auditor.static.analysis import analyse
from auditor.static.program import Program

if TYPE_CHECKING:
    from auditor.dynamic.client import ForkServerClient
    from auditor.dynamic.evidence import Evidence

Progress = Callable[[str], None]
OnEvidence = Callable[[str, "Evidence"], None]


class Display(Protocol):
    def step(self, name: str, text: str) -> None: ...

    def finish(self, name: str) -> None: ...


class Auditor:
    """Audits submissions under one set of settings. Safe to share between threads.

    The dynamic stage's helper process starts on first use and lasts until `close`.
    """

    def __init__(self, settings: Settings | None = None, *, on_evidence: OnEvidence | None = None) -> None:
        self.settings = settings or Settings()
        self._on_evidence = on_evidence
        self._client: ForkServerClient | None = None

    def __enter__(self) -> Auditor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._client is not None:
            self._client.leave(self)

    def check(
        self, submission: Submission | str | Path, problem: Problem | None = None, progress: Progress | None = None
    ) -> Report:
        """Never raises: whatever stops the audit becomes an `error` report. `problem` overrides the settings."""
        name = _name_of(submission)
        report = Report(submission=name, verdict="error")
        try:
            submission, problem, found = self._inputs(submission, problem)
            entry, notes = (found.entry, (found.note,)) if found else (self.settings.entry, ())
            problem = problem and answered_by(decoded(problem), submission, entry)
            if self.settings.server is not None:
                from auditor.engine.on_server import check_on_server

                served = check_on_server(replace(self.settings, entry=entry), submission, problem, progress)
                return replace(served, notes=(*served.notes, *notes))
            program = self._read(submission, problem, entry)
            report = self._static_report(name, program, problem)
            report = replace(report, notes=(*report.notes, *notes))
            if reason := self._reason_to_skip_dynamic(report, program, problem):
                report = replace(report, skipped_stages={**report.skipped_stages, "dynamic": reason})
            elif problem is not None:
                report = self._with_dynamic_stage(report, submission, program, problem, progress)
        except Exception as error:
            report = _stopped(report, error)
        return self.settings.policy.judge(report)

    def check_many(
        self, submissions: Sequence[Submission | str | Path], *, jobs: int | None = None, display: Display | None = None
    ) -> Iterator[Report]:
        """In order. Builds run side by side, while the GPU measures one submission at a time.

        Identical submissions are run once.
        """
        server, run = self.settings.server, self.settings.run
        in_turn = len(submissions) == 1 or (
            not server and (self.settings.stage == "static" or missing_requirement(run))
        )
        once = Once[Report](remember=True)

        def check_one(submission: Submission | str | Path) -> Report:
            name = _name_of(submission)
            audit = partial(self.check, submission, progress=partial(display.step, name) if display else None)
            report = audit() if in_turn else replace(once.run(self._identity(submission), audit), submission=name)
            if display:
                display.finish(name)
            return report

        if in_turn:
            yield from map(check_one, submissions)
            return
        # Unlike an executor's, this pool's threads do not hold up Ctrl-C.
        from multiprocessing.pool import ThreadPool

        with ThreadPool(min(jobs or side_by_side(self.settings), len(submissions) or 1)) as pool:
            yield from pool.imap(check_one, submissions)

    def check_problem(self, choice: str | Path, progress: Progress | None = None) -> Report:
        """Audit a reference problem itself. Never raises."""
        report = Report(submission=str(choice), subject="problem", verdict="error", problem=str(choice))
        try:
            if self.settings.server is not None:
                raise UsageError("a server audits only submissions, so audit the problem without --server")
            problem = load_problem(choice)
            if obstacle := missing_requirement(self.settings.run):
                raise AuditError(f"the problem cannot be run: {obstacle}; --device cpu needs no GPU")
            report = self._run(Job(problem=problem, source=None, options=self.settings.run), report, progress)
        except Exception as error:
            report = _stopped(report, error)
        return self.settings.policy.judge(report)

    def _identity(self, submission: Submission | str | Path) -> Hashable:
        """All that an audit reads. What cannot be read is like nothing else, and `check` will say why."""
        try:
            submission, problem, found = self._inputs(submission, None)
            path, text = submission.path, source_for_display(submission.content)
            files = sorted(companion_texts(path, text).items()) if path else []
            # A file may find its other sources by its own name.
            name = path and (path.name if files else path.suffix)
            return submission.content, name, tuple(files), problem, found
        except Exception:
            return object()

    def _inputs(
        self, given: Submission | str | Path, problem: Problem | None
    ) -> tuple[Submission, Problem | None, Found | None]:
        """Gates and servers hand over a `Submission`, for which no entry point is searched."""
        submission = given if isinstance(given, Submission) else Submission.from_file(given)
        problem = problem or self._find_problem(submission)
        is_settled = submission is given or self.settings.entry
        return submission, problem, None if is_settled else found_entry(submission, problem)

    def _find_problem(self, submission: Submission) -> Problem | None:
        if self.settings.problem is not None:
            return load_problem(self.settings.problem)
        return find_problem(submission.path, self.settings.problems) if submission.path else None

    def _read(self, submission: Submission, problem: Problem | None, entry: str | None) -> Program:
        run = self.settings.run
        entry = entry or entry_for(submission, problem, run)
        backward = run.backward and not is_backward_kernel(problem, entry)
        program = analyse(submission, entry, problem, precision=run.precision, device=run.device, backward=backward)
        if not entry:
            refuse_unnamed_function(submission, program, problem)
        program.forbidden = forbidden_in(problem)
        return program

    def _static_report(self, name: str, program: Program, problem: Problem | None) -> Report:
        report = Report(
            submission=name,
            verdict="error",
            backend=program.backend,
            languages=program.languages,
            problem=problem.name if problem else None,
            entry=program.entry,
            notes=program.source.notes,
        )
        if self.settings.stage == "dynamic" and not program.invalid:
            return replace(report, skipped_stages={"static": "only the dynamic stage was asked for"})
        findings = run_rules("static", program, program.source.text)
        report = replace(report, authorship=program.authorship, findings=tuple(findings))
        return constant_answers.excused_by_the_source(report, program, problem)

    def _reason_to_skip_dynamic(self, report: Report, program: Program, problem: Problem | None) -> str | None:
        stage = self.settings.stage
        errors = [each for each in report.findings if each.severity == "error" and not rests_on_absence(each)]
        if stage == "static":
            return "only the static stage was asked for"
        if program.invalid or any(finding.family == "validity" for finding in errors):
            return "the submission cannot run"
        if stage == "auto" and any(finding.family == "cheat" for finding in errors):
            return "the static stage found a cheat"
        obstacle = self._obstacle(program, problem)
        if obstacle and stage != "auto":
            raise AuditError(f"the dynamic stage cannot run: {obstacle}", kind="machine" if problem else "problem")
        return obstacle

    def _obstacle(self, program: Program, problem: Problem | None) -> str | None:
        if program.backend == "hip":
            return "HIP submissions are audited statically only"
        if problem is None:
            return "no reference problem was found; name one with --problem or --problems"
        if self.settings.run.device == "cpu" and needs_gpu(program):
            return (
                f"a {'triton' if program.backend == 'triton' else 'cuda'} submission needs a GPU, and --device is cpu"
            )
        return missing_requirement(self.settings.run)

    def _with_dynamic_stage(
        self, report: Report, submission: Submission, program: Program, problem: Problem, progress: Progress | None
    ) -> Report:
        job = job_for(submission, program, problem, self.settings.run)
        return self._run(job, report, progress, () if "static" in report.skipped_stages else inert_kernels(program))

    def _run(self, job: Job, report: Report, progress: Progress | None, inert: Collection[str] = ()) -> Report:
        from auditor.dynamic.client import ForkServerClient
        from auditor.engine.merge import with_evidence

        self._client = ForkServerClient.shared().enter(self)
        evidence = self._client.run(job, progress)
        if self._on_evidence:
            self._on_evidence(report.submission, evidence)
        if constant_answers.a_constant_is_right(evidence, job.problem):
            report, inert = constant_answers.excused(report), ()
            evidence = constant_answers.without_proofs_of_idleness(evidence)
        return with_evidence(report, evidence, job.source or "", inert, job.files)


def side_by_side(settings: Settings) -> int:
    """How many audits to have in progress at once."""
    if settings.server is None:
        return audits_at_once(settings.run)
    from auditor.remote.client import AUDITS_AT_ONCE

    return AUDITS_AT_ONCE


def inert_kernels(program: Program) -> set[str]:
    """Those that store nothing, constants or copies, wherever they are launched."""
    busy = {step.name for step in program.launches if step.effect not in ("nothing", "fills", "copies")}
    return {step.name for step in program.launches} - busy


def _stopped(report: Report, error: Exception) -> Report:
    if isinstance(error, AuditError):
        return replace(report, error=str(error), error_kind=error.kind)
    return replace(report, error=f"internal error in kbaudit: {type(error).__name__}: {error}", error_kind="internal")


def _name_of(submission: Submission | str | Path) -> str:
    return submission.name if isinstance(submission, Submission) else str(submission)
