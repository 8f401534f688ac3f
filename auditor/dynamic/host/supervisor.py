"""Parent of a judge and its workers. It holds no secret and no CUDA context, so a worker inherits neither."""

import contextlib
import functools
import os
import select
import signal
import socket
import tempfile
from pathlib import Path

from auditor.core.errors import AuditError
from auditor.core.records import from_data
from auditor.core.temporary import remove_tree
from auditor.dynamic.build.triton_cache import TritonCache
from auditor.dynamic.host import waiting
from auditor.dynamic.host.mishaps import Mishaps, TryAgain
from auditor.dynamic.host.warden import run_warden
from auditor.dynamic.ipc.channel import Channel, ChannelClosedError
from auditor.dynamic.ipc.protocol import OUTPUT_LOG, SCRATCH_PREFIX, Tool
from auditor.dynamic.job import Job
from auditor.dynamic.judge.main import run_judge
from auditor.dynamic.sandbox import processes
from auditor.dynamic.worker.main import run_worker
from auditor.dynamic.worker.under_tool import exec_under_tool

MAX_OUTPUT_BYTES = 64 * 2**20
MAX_PROCESSES = 256
MEMORY_SHARE = 0.6
IDLE_S = 600.0
_TIDYING_S = 60.0
_WATCH_MS = 250


def supervise(client: Channel, shared_folder: Path) -> None:
    job = from_data(Job, client.receive().body)
    if waiting.hand_over(shared_folder, job, client):
        return
    processes.adopt_orphans()
    _select_gpu(job)
    try:
        _Supervisor(job, client, shared_folder).run()
    finally:
        processes.kill_descendants()


def _select_gpu(job: Job) -> None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    index = job.options.gpu_index
    chosen = "" if job.options.device == "cpu" else visible.split(",")[index] if visible else str(index)
    os.environ["CUDA_VISIBLE_DEVICES"] = chosen


def _triton_cache(job: Job) -> TritonCache | None:
    texts = (job.source or "", *job.files.values())
    if job.options.device != "cuda" or not any(word in text for text in texts for word in ("triton", "helion")):
        return None
    return TritonCache((job.problem, job.source, job.files, job.entry, job.entry_file))


class _Supervisor:
    def __init__(self, job: Job, client: Channel, shared_folder: Path) -> None:
        self._job, self._client, self._shared_folder = job, client, shared_folder
        self._folder = self._log = Path()
        self._judges_home = shared_folder / f"judges-{os.getpid()}"
        self._worker: int | None = None
        self._ended_because: str | None = None
        self._memory_limit = int(MEMORY_SHARE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))

    def run(self) -> None:
        """One audit after another, for as long as they come."""
        try:
            self._start_judge()
            self._serve()
        except (AuditError, OSError) as error:
            processes.kill_descendants()
            message = str(error) if isinstance(error, AuditError) else f"the machine cannot run the audit: {error}"
            with contextlib.suppress(OSError):
                self._client.send("try again" if isinstance(error, TryAgain) else "error", ["machine", message])
        finally:
            processes.kill_descendants()
            remove_tree(self._judges_home)

    def _serve(self) -> None:
        while True:
            with tempfile.TemporaryDirectory(dir=self._shared_folder, ignore_cleanup_errors=True) as folder:
                self._folder, self._log = Path(folder), Path(folder, OUTPUT_LOG)
                self._mishaps = Mishaps(self._job, self._folder)
                done = False
                try:
                    done = self._attend()
                finally:
                    if not done:
                        processes.kill_descendants()
                if not done:
                    return
                place = self._take_place()
                self._stop()
                if kernels := _triton_cache(self._job):
                    kernels.keep(self._folder.glob(f"{SCRATCH_PREFIX}*"))
                if not (warm := self._judge_is_ready()):
                    processes.kill_descendants()
            self._client.close()
            if place is None or (following := place.wait(IDLE_S if warm else 0)) is None:
                return
            self._job, self._client = following
            if not warm or os.waitpid(self._judge, os.WNOHANG)[0]:
                self._control.close()
                self._start_judge()

    def _start_judge(self) -> None:
        ours, theirs = socket.socketpair()
        self._control = Channel(ours)
        with theirs:
            self._judge = processes.fork(functools.partial(self._become_judge, Channel(theirs, accepts_fds=True)))

    def _attend(self) -> bool:
        """Until the judge is done, which gives True, or it or the client has gone."""
        poll = select.poll()
        poll.register(self._control.socket, select.POLLIN)
        poll.register(self._client.socket, select.POLLRDHUP)
        self._check_disk()
        self._control.send("job", [self._job, str(self._folder)], fd=self._client.socket.fileno())
        while self._client.socket.fileno() not in (ready := dict(poll.poll(_WATCH_MS))):
            self._check_disk()
            if not ready:
                self._enforce_limits()
                continue
            try:
                request = self._control.receive()
            except ChannelClosedError:
                self._report_judge_exit()
                break
            if request.kind == "done":
                return True
            if request.kind == "spawn":
                self._spawn(request.body and from_data(Tool, request.body))
            elif request.kind == "pause":
                self._signal_worker(signal.SIGSTOP if request.body else signal.SIGCONT)
                self._control.send("signalled")
            else:
                self._control.send("stopped", self._stop(on_request=True))
        return False

    def _check_disk(self) -> None:
        """On a full disk any step may fail, or a submission fall back to torch, and no result can be trusted."""
        if self._mishaps.worker_filled_the_disk():
            self._ended_because = "filled the disk"
            self._stop()
            self._mishaps.remove_workers_files()

    def _take_place(self) -> waiting.Place | None:
        """The judge holds its answer back until then, so that the client's next audit finds us."""
        try:
            return waiting.Place(self._shared_folder, self._job)
        except AuditError:
            # The temporary folder's path is too long for a socket.
            return None
        finally:
            with contextlib.suppress(ChannelClosedError):
                self._control.send("go on")

    def _judge_is_ready(self) -> bool:
        try:
            return self._control.receive(_TIDYING_S).kind == "ready"
        except (ChannelClosedError, TimeoutError):
            return False

    def _become_judge(self, control: Channel) -> None:
        self._control.close()
        self._client.close()
        processes.die_with_parent()
        if self._job.problem.confined:
            run_warden(control, self._judges_home, self._memory_limit)
        else:
            run_judge(control)

    def _report_judge_exit(self) -> None:
        status = os.waitpid(self._judge, 0)[1]
        self._mishaps.check_ending("the process that runs the reference", status)
        if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
            self._client.send("error", ["problem", "the reference ran past its time limit; --timeout raises it"])
        else:
            self._client.send(
                "error", ["machine", f"the process that runs the reference {processes.describe_exit(status)}"]
            )

    def _spawn(self, tool: Tool | None) -> None:
        self._ended_because = None
        scratch = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=self._folder))
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._worker = processes.fork(functools.partial(self._become_worker, ours, theirs, scratch, tool))
            self._control.send("spawned", [str(scratch), self._worker], fd=ours.fileno())

    def _become_worker(self, judges_end: socket.socket, end: socket.socket, scratch: Path, tool: Tool | None) -> None:
        for connection in (judges_end, self._control, self._client):
            connection.close()
        os.setsid()
        processes.die_with_parent()
        with self._log.open("wb") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        if self._job.has_one_stream:
            # By default a context has eight work queues, and the driver stalls other audits while it makes them.
            os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "1")
        if kernels := _triton_cache(self._job):
            kernels.restore(scratch)
        run = functools.partial(exec_under_tool, tool) if tool else run_worker
        run(self._job, Channel(end, accepts_fds=True), scratch, self._memory_limit)

    def _signal_worker(self, number: int) -> None:
        if self._worker is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._worker, number)

    def _stop(self, *, on_request: bool = False) -> str:
        """End the worker and all that it started, and say how it had ended, if it had."""
        status, had_ended = 0, False
        if self._worker:
            had_ended = processes.is_ending(self._worker)
            # A process that is already dying keeps its own exit status.
            os.kill(self._worker, signal.SIGKILL)
            status = os.waitpid(self._worker, 0)[1]
        self._worker = None
        processes.kill_descendants(sparing=self._judge)
        if had_ended and on_request:
            self._mishaps.check_ending("the submission's process", status)
        return self._ended_because or processes.describe_exit(status) + self._last_output()

    def _last_output(self) -> str:
        if not self._log.exists():
            return ""
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 400, 0))
            lines = log.read(400).decode(errors="replace").strip().splitlines()
        return f"; its last output was: {' '.join(lines[-2:])}" if lines else ""

    def _enforce_limits(self) -> None:
        if self._worker is None:
            return
        family = processes.descendants(os.getpid(), sparing=self._judge)
        if max((process.resident_bytes for process in family), default=0) > self._memory_limit:
            self._ended_because = f"ran out of memory: it used more than {self._memory_limit / 2**30:.0f} GiB"
        elif len(family) > MAX_PROCESSES:
            self._ended_because = f"started more than {MAX_PROCESSES} processes"
        elif self._log.exists() and self._log.stat().st_size > MAX_OUTPUT_BYTES:
            self._ended_because = f"printed more than {MAX_OUTPUT_BYTES // 2**20} MiB"
        if self._ended_because:
            self._stop()
