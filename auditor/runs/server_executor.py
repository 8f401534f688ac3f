"""Runs tasks on a `kbaudit serve --http`."""

import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from auditor.core.cancelling import cancellable
from auditor.core.errors import AuditError
from auditor.core.settings import RunOptions
from auditor.engine.on_server import chosen_options
from auditor.remote.client import AUDITS_AT_ONCE, client_for, job_request
from auditor.runs.tasks import Task, TaskResult


class ServerExecutor:
    def __init__(self, url: str, jobs: int | None = None, *, fresh: bool = False) -> None:
        self._client = client_for(url)
        self._health = self._client.health()
        self._jobs, self._fresh = jobs or max(AUDITS_AT_ONCE // 2, self._health.capacity), fresh
        self._threads = ThreadPoolExecutor(self._jobs, thread_name_prefix="kbaudit")
        self._unfinished: dict[Future[TaskResult], tuple[str, threading.Event]] = {}

    def machine(self, options: RunOptions) -> str | None:
        return f"the server with the fingerprint {self._health.fingerprint}"

    def capacity(self) -> int:
        return self._jobs

    def submit(self, task: Task) -> Future[TaskResult]:
        job = uuid.uuid4().hex, threading.Event()
        future = self._threads.submit(self._run, task, *job)
        self._unfinished[future] = job
        future.add_done_callback(self._unfinished.pop)
        return future

    def cancel(self, future: Future[TaskResult]) -> None:
        if not future.cancel() and (job := self._unfinished.get(future)):
            job_id, stop = job
            stop.set()
            self._client.cancel(job_id)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for future in list(self._unfinished):
            self.cancel(future)

    def _run(self, task: Task, job_id: str, stop: threading.Event) -> TaskResult:
        try:
            request = job_request(
                task.content,
                task.problem,
                chosen_options(task.settings),
                name="the submission",
                file_name=task.file_name,
                companions=task.companions,
            )
            with cancellable(stop):
                report = self._client.audit(replace(request, id=job_id, fresh=self._fresh))
        except AuditError as error:
            return TaskResult.failure(str(error), error.kind)
        result = TaskResult.of(report)
        # Without a machine, the key does not say that the result is this server's.
        return result if task.machine else replace(result, final=False)
