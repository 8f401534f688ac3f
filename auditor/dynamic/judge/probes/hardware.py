"""Probes of the GPU itself: what it is, what else it is doing, its energy and its counters."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import torch

from auditor.core.errors import AuditError
from auditor.dynamic.analysis.ceilings import data_sheet
from auditor.dynamic.analysis.timing import event_times_us
from auditor.dynamic.evidence import Gpu
from auditor.dynamic.gpu.conditions import gpu_sharing, gpu_throttling
from auditor.dynamic.gpu.counters import ncu_command, parse_counters
from auditor.dynamic.gpu.energy import measure_energy
from auditor.dynamic.ipc.address import ZYGOTE_MODULE
from auditor.dynamic.ipc.protocol import OUTPUT_LOG, Repeat, Tool
from auditor.dynamic.judge.cases import Plan, secret_seed
from auditor.dynamic.judge.session import Session
from auditor.dynamic.measuring.runtime import CudaRuntime
from auditor.dynamic.sandbox import processes
from auditor.dynamic.worker.under_tool import log_file

_COPY_BYTES = 2**29
_MATRIX_SIZE = 8192
_MAX_LOG_BYTES = 64 * 2**20


def describe_gpu(session: Session) -> None:
    if not session.on_gpu:
        return
    properties = torch.cuda.get_device_properties(0)
    name, l2_bytes = properties.name, properties.L2_cache_size
    if data_sheet(name):
        session.evidence.gpu = Gpu(name=name, l2_bytes=l2_bytes)
        return
    with session.gpu.alone():
        bandwidth, rates = measure_ceilings()
    session.evidence.gpu = Gpu(name=name, l2_bytes=l2_bytes, measured_bytes_per_s=bandwidth, measured_flops_per_s=rates)


def measure_ceilings() -> tuple[float, dict[str, float]]:
    """The best of a few large copies and matrix products, in bytes and in FLOPs a second."""
    source = torch.rand(_COPY_BYTES // 4, device="cuda")
    bandwidth = 2 * _COPY_BYTES / _best_seconds(source.clone)
    rates = {}
    for unit, dtype in (
        ("fp64", torch.float64),
        ("fp32", torch.float32),
        ("tf32", torch.float32),
        ("fp16", torch.half),
    ):
        size = _MATRIX_SIZE // 4 if unit == "fp64" else _MATRIX_SIZE
        matrix = torch.randn(size, size, device="cuda", dtype=dtype)
        before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, unit == "tf32"
        rates[unit] = 2 * size**3 / _best_seconds(functools.partial(torch.mm, matrix, matrix))
        torch.backends.cuda.matmul.allow_tf32 = before
    return bandwidth, rates


def _best_seconds(work: Callable[[], object]) -> float:
    runtime, times_us = CudaRuntime(), []
    runtime.start()
    for _ in range(4):
        runtime.prepare_call(0)
        runtime.run_timed(work)
        runtime.synchronize()
        times_us.append(runtime.time_us())
    return min(times_us) / 1e6


@contextlib.contextmanager
def watching_for_other_processes(session: Session) -> Iterator[None]:
    """Round a measurement and not inside it, since looking through every process is slow."""
    ours = _our_pids() if session.on_gpu else set()
    yield
    _note_disturbances(session, lambda uuid: gpu_sharing(uuid, lambda: ours | _our_pids()))


def note_throttling(session: Session) -> None:
    """While the GPU is still hot from the timed calls."""

    def keep(share: float) -> None:
        session.evidence.throttled_to = share

    _note_disturbances(session, lambda uuid: gpu_throttling(uuid, keep))


def _note_disturbances(session: Session, read: Callable[[str], list[str]]) -> None:
    if session.gpu_uuid is not None:
        try:
            session.evidence.disturbances += read(session.gpu_uuid)
        except AuditError as error:
            session.evidence.skipped_probes["GPU conditions"] = str(error)


def _our_pids() -> set[int]:
    """Other kbaudit commands' processes count too: they wait for the same lock."""
    servers = processes.running_module(ZYGOTE_MODULE) | {os.getppid()}
    # One that is exiting has lost its command line, and holds the GPU for a while yet.
    return servers | {process.pid for process in processes.descendants(*servers)}


def energy(session: Session) -> None:
    session.require_gpu()
    evidence, model = session.evidence, session.reference.model
    assert session.gpu_uuid is not None

    def run_submission(calls: int) -> None:
        session.worker.ask("calling forward", "repeat", Repeat(calls))

    with session.gpu.alone():
        session.check([Plan()], "trial")
        evidence.energy = measure_energy(run_submission, median(event_times_us(evidence)), session.gpu_uuid)
        caller, slot = session.reference_caller()
        session.memory.wait_until_quiet()
        caller.place_inputs(slot)
        run_reference = functools.partial(caller.repeat, model)
        evidence.reference.energy = measure_energy(run_reference, median(evidence.reference.times_us), session.gpu_uuid)
    session.discard_model()
    session.reference.construct()


def counters(session: Session) -> None:
    session.require_gpu()
    # Raises, naming the cause, if ncu is missing.
    ncu_command([], Path())
    session.worker.stop()
    with session.gpu.alone():
        try:
            session.load(tool=Tool("ncu"))
            session.construct()
            session.worker.ask("calling forward", "count", secret_seed())
            session.worker.let_finish()
        finally:
            session.worker.stop()
            # ncu reports the driver's refusals on stderr, and they explain any failure above.
            logs = (log_file(session.worker.scratch), session.folder / OUTPUT_LOG)
            text = "\n".join(read_log(log) for log in logs)
            if "==ERROR==" in text:
                parse_counters(text)
    session.evidence.counter_log = read_log(logs[0])
    session.evidence.counters = parse_counters(session.evidence.counter_log)


def read_log(path: Path) -> str:
    """The worker is gone, but it may have left a link to a file that only we can read."""
    readable = not path.is_symlink() and path.is_file() and path.stat().st_size <= _MAX_LOG_BYTES
    return path.read_text(errors="replace") if readable else ""
