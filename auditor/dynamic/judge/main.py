"""Runs the probes in order, and sends the evidence to the client."""

import contextlib
import socket
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from auditor.core.errors import AuditError, ProblemError
from auditor.core.records import from_data
from auditor.dynamic.analysis.authorship import library_ops
from auditor.dynamic.analysis.correctness import is_correct
from auditor.dynamic.ipc.channel import Channel, ChannelClosedError
from auditor.dynamic.job import Job
from auditor.dynamic.judge.crowding import ran_out, refuse_crowded_gpu
from auditor.dynamic.judge.probes import (
    blind_spots,
    calls,
    clocks,
    guarded_call,
    hardware,
    knock_out,
    one_input,
    other_shapes,
    problem_checks,
    reference_figures,
    sanitizing,
    variations,
)
from auditor.dynamic.judge.probes.outer_clock import outer_clock
from auditor.dynamic.judge.reference import ReferenceOutOfMemory
from auditor.dynamic.judge.reuse import WarmContext
from auditor.dynamic.judge.session import NotApplicable, Session
from auditor.dynamic.judge.worker_proxy import SubmissionFailed
from auditor.dynamic.measuring.op_watcher import between_watched_ops

Probe = Callable[[Session], None]

# Those that can leave a CUDA context unusable come last.
_FURTHER_PROBES: dict[str, Probe] = {
    "energy": hardware.energy,
    "operators": calls.operators,
    "forbidden calls": calls.forbidden_calls,
    "gradient mode": calls.with_gradients,
    "harness loop": calls.harness_loop,
    "copied weights": calls.with_copied_weights,
    "knock-out": knock_out.each_kernel,
    "answer search": knock_out.all_kernels,
    "copy watch": knock_out.only_copies,
    "compiled baseline": reference_figures.compiled_baseline,
    "counters": hardware.counters,
    "guard zones": guarded_call.guard_zones,
    "one input": one_input.one_input,
    "varied values": variations.values,
    "varied shapes": other_shapes.shapes,
    "varied weights": variations.weights,
    "sanitizer": sanitizing.sanitize,
}
_ON_EVERY_WORKLOAD = ("operators", "forbidden calls", "copied weights")
"""The others are costly, and run on the main one alone."""


def run_judge(supervisor: Channel) -> None:
    """One audit after another, until one leaves something behind."""
    # The terminal is the user's, and torch's warnings about the reference are of no use there.
    warnings.simplefilter("ignore")
    warm = WarmContext()
    with contextlib.suppress(ChannelClosedError):
        while True:
            message = supervisor.receive()
            job, folder = from_data(Job, message.body[0]), Path(message.body[1])
            with contextlib.closing(Channel(socket.socket(fileno=message.fd))) as client:
                went_well = _audit(job, client, supervisor, folder, warm)
            if not went_well or not warm.tidy(job, folder):
                return
            supervisor.send("ready")


def _audit(job: Job, client: Channel, supervisor: Channel, folder: Path, warm: WarmContext) -> bool:
    sending = threading.Lock()

    def progress(text: str) -> None:
        with sending:
            client.send("progress", text)

    body: object
    session = None
    try:
        started = time.monotonic()
        session = Session(job, supervisor, folder, progress, warm.runtime)
        session.evidence.step_times_s["starting"] = round(time.monotonic() - started, 3)
        _examine(session)
        if session.on_gpu:
            session.evidence.step_times_s["waiting for the GPU"] = round(session.gpu.waited_s, 3)
        session.close()
        kind, body = "evidence", session.all_evidence()
    except ChannelClosedError:
        return False
    except AuditError as error:
        kind, body = "error", [error.kind, str(error)]
    except Exception as error:
        traceback.print_exc()
        kind, body = "error", ["internal", f"internal error in kbaudit's judge: {type(error).__name__}: {error}"]
    if session and ran_out(session, body[1] if isinstance(body, list) else "") and (room := session.room.more_room):
        kind, body = "crowded", room
    with sending:
        if kind == "evidence":
            supervisor.send("done")
            supervisor.receive()
        client.send(kind, body)
        if kind != "evidence":
            supervisor.send("done")
    return kind == "evidence"


def _examine(session: Session) -> None:
    examine = _examine_problem if session.job.source is None else _examine_submission
    for at, workload in enumerate(session.reference.workloads):
        if at:
            session.move_to(workload)
        with _naming_workload(session):
            examine(session)
        if _would_fail_again(session):
            break


def _would_fail_again(session: Session) -> bool:
    """A hang or an extension's failed build would. A crash, or what Triton cannot compile, may depend on the sizes."""
    if (failure := session.evidence.failure) is None:
        return False
    failed_build = failure.kind == "build" and any(build.errors for build in session.evidence.builds)
    return failure.kind in ("timeout", "protocol") or failed_build or not session.was_loaded


@contextlib.contextmanager
def _naming_workload(session: Session) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        is_its_own = isinstance(error, ProblemError | ReferenceOutOfMemory) or "out of memory" in str(error)
        if len(session.reference.problem.workloads) > 1 and is_its_own:
            raise AuditError(f"on {session.evidence.workload.label}, {error}", kind=error.kind) from None
        raise


def _examine_problem(session: Session) -> None:
    session.runtime.start()
    session.room.contexts_are_made()
    with session.turn_on_gpu():
        _study_reference(session)
        _attempt(session, "ignored inputs", problem_checks.ignored_inputs)
        _attempt(session, "blind spots", blind_spots.find)
        session.end_workload()


def _examine_submission(session: Session) -> None:
    workload = session.evidence.workload
    try:
        if session.earlier:
            _study_in_a_turn(session)
        else:
            _load_and_study(session)
        with session.turn_on_gpu():
            with _step(session, "trials"):
                calls.trials(session)
            if workload.timed:
                _time(session)
            _refuse_unstable_reference(session)
            for name, probe in _further_probes(session):
                if _decides_the_verdict(session, name) or not session.budget.cuts(name):
                    session.let_short_audits_pass()
                    _attempt(session, name, probe)
            if not workload.main:
                session.end_workload()
            elif session.holds_little_memory:
                # Its context takes long to end, and nobody need wait for that.
                session.worker.pause()
            else:
                session.worker.stop()
        if workload.main:
            session.worker.stop()
    except SubmissionFailed as failed:
        if failed.failure.kind == "memory":
            refuse_crowded_gpu(session, failed.failure)
        session.evidence.failure = failed.failure
        if session.options.sanitize and (failed.failure.kind, failed.failure.step) == ("crash", "calling forward"):
            with session.turn_on_gpu():
                _attempt(session, "sanitizer", sanitizing.sanitize)


def _time(session: Session) -> None:
    session.let_short_audits_pass()
    if session.holds_little_memory:
        # The driver may be busy with another audit's context, and nobody else need wait for that.
        session.runtime.prepare_to_time()
    with hardware.watching_for_other_processes(session), session.gpu.alone():
        with _step(session, "timing"):
            clocks.timing(session)
        _attempt(session, "profile", calls.profile)
        if not session.budget.cuts("outer clock", if_wrong=True):
            _attempt(session, "outer clock", outer_clock)
    with _step(session, "further calls"):
        clocks.further_calls(session)


def _further_probes(session: Session) -> list[tuple[str, Probe]]:
    options, is_main = session.options, session.evidence.workload.main
    wanted = {
        "forbidden calls": bool(session.evidence.forbidden),
        "energy": options.energy,
        "counters": options.counters,
        "sanitizer": options.sanitize,
        "compiled baseline": options.baseline == "compile",
    }
    names = [name for name in _FURTHER_PROBES if wanted.get(name, True) and (is_main or name in _ON_EVERY_WORKLOAD)]
    return [(name, _FURTHER_PROBES[name]) for name in names]


def _decides_the_verdict(session: Session, probe: str) -> bool:
    """These run however slow the submission is. The rest guard a speedup, or can only warn."""
    if probe in ("answer search", "copy watch"):
        return bool(library_ops(session.evidence))
    return probe in (*_ON_EVERY_WORKLOAD, "knock-out", "energy", "counters", "sanitizer", "compiled baseline")


def _load_and_study(session: Session) -> None:
    """The import is mostly a build, so the reference is studied meanwhile."""

    def load() -> None:
        with session.gpu.briefly(), _step(session, "loading"):
            session.load()
        if session.on_gpu:
            session.worker.ask("starting the profiler", "warm_up")

    # The driver makes one context at a time. The worker's comes first, since its build waits for it.
    session.worker.await_greeting()
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(load)
    pool.shutdown(wait=False)
    session.runtime.start()
    session.room.contexts_are_made()
    _study_in_a_turn(session)
    loading.result()


def _study_in_a_turn(session: Session) -> None:
    """The study tells how much of the GPU's memory the submission's turn needs."""
    problem_checks.estimate_size(session)
    with session.turn_on_gpu():
        _study_reference(session)


def _study_reference(session: Session) -> None:
    with _step(session, "studying the reference"), between_watched_ops(session.give_way):
        problem_checks.survey(session)
        hardware.describe_gpu(session)
        if session.evidence.workload.timed:
            reference_figures.measure(session)


def _attempt(session: Session, name: str, probe: Probe) -> None:
    evidence = session.evidence
    try:
        with _step(session, name):
            probe(session)
    except NotApplicable as reason:
        if str(reason):
            evidence.skipped_probes[name] = str(reason)
    except SubmissionFailed as failed:
        if failed.failure.kind in ("protocol", "timeout"):
            raise
        evidence.failed_probes[name] = f"the submission failed under it: {failed}"
    except (AuditError, RuntimeError) as error:
        evidence.failed_probes[name] = str(error).partition("\n")[0]


@contextlib.contextmanager
def _step(session: Session, name: str) -> Iterator[None]:
    count = len(session.reference.workloads)
    session.progress(f"{name}, {len(session.earlier) + 1} of {count} workloads" if count > 1 else name)
    started, waited_before_s = time.monotonic(), session.gpu.waited_s
    try:
        yield
    finally:
        waited_s = session.gpu.waited_s - waited_before_s
        session.evidence.step_times_s[name] = round(time.monotonic() - started - waited_s, 3)


def _refuse_unstable_reference(session: Session) -> None:
    distance = session.evidence.reference.self_distance
    if distance and distance.wrong_share and not is_correct(session.evidence):
        raise ProblemError("the reference disagrees with itself on the same input, so it cannot judge a submission")
