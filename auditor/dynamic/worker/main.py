"""The worker's loop: confine itself, then answer the judge's requests until it is ended."""

import contextlib
import functools
import gc
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from auditor.core.forbidden import forbidden_in
from auditor.core.records import from_data
from auditor.dynamic.build import bytecode
from auditor.dynamic.build.cache import library_folder
from auditor.dynamic.build.intercept import intercept_builds
from auditor.dynamic.build.request import BuildRequest, BuildResult
from auditor.dynamic.conventions.problem import import_problem
from auditor.dynamic.evidence import Trace, WorkerState
from auditor.dynamic.ipc.channel import Channel, ChannelClosedError, Message
from auditor.dynamic.ipc.exchange import Exchange, unpack
from auditor.dynamic.ipc.protocol import (
    Attach,
    CallResult,
    CallSpec,
    Construct,
    PrepareBurst,
    Raised,
    Repeat,
    Reply,
    Run,
)
from auditor.dynamic.job import Job
from auditor.dynamic.measuring.caller import Caller, Observer
from auditor.dynamic.measuring.op_tracing import OpTracer
from auditor.dynamic.measuring.profiling import profile_calls, warm_up_profiler, with_true_names
from auditor.dynamic.measuring.runtime import make_runtime
from auditor.dynamic.measuring.watch import Watch
from auditor.dynamic.sandbox import confine, hugging_face
from auditor.dynamic.worker import varied_calls
from auditor.dynamic.worker.answer_search import AnswerSearch
from auditor.dynamic.worker.compilers import announce_waits
from auditor.dynamic.worker.copy_watch import CopyWatch
from auditor.dynamic.worker.cuda_hooks import CudaHooks, built_library
from auditor.dynamic.worker.errors import explain
from auditor.dynamic.worker.forbidden_watch import ForbiddenWatch
from auditor.dynamic.worker.own_kernels import OwnKernels
from auditor.dynamic.worker.submission import LoadedSubmission

_REPLIES_WITHOUT_STATE = ("attach", "prepare_burst", "burst")
"""The judge's clock is running during a burst, and the others do not call the submission."""


@dataclass(frozen=True)
class Prepared:
    """What an outer confinement has done already, after which the cache is out of reach."""

    protections: dict[str, bool]
    hooks: Path


def run_worker(job: Job, judge: Channel, scratch: Path, memory_bytes: int, outer: Prepared | None = None) -> None:
    with contextlib.suppress(ChannelClosedError):
        try:
            on_gpu = job.options.device == "cuda"
            hooks = CudaHooks(outer.hooks if outer else built_library()) if on_gpu else None
            # CUDA maps far more than it uses, so there only the supervisor's watch on resident memory applies.
            limit = None if on_gpu else memory_bytes
            libraries = outer.hooks.parents[1] if outer else library_folder()
            readable = [libraries, *bytecode.folders_in_use()]
            readable += hugging_face.cached_models([job.problem.source, *job.problem.files.values()])
            protections = confine(scratch, readable=readable, gpu=on_gpu, memory_bytes=limit)
            protections |= {name: True for name, active in (outer.protections if outer else {}).items() if active}
            worker = _Worker(job, judge, scratch, hooks)
        except Exception as error:
            judge.send("raised", Raised("machine", f"the worker could not start: {type(error).__name__}: {error}"))
            return
        judge.send("reply", Reply(protections=protections))
        while True:
            worker.answer(judge.receive())


class _Worker:
    def __init__(self, job: Job, judge: Channel, scratch: Path, hooks: CudaHooks | None) -> None:
        self._judge, self._pid = judge, os.getpid()
        self._may_announce = False
        # Before anything uses CUDA, since the driver is watched only for those who look it up afterwards.
        self._kernels = OwnKernels(job.source or "", scratch, hooks, self._compiling)
        runtime = make_runtime(job.options.device)
        runtime.start()
        self._problem = import_problem(job, runtime.device, scratch / "problem")
        self._problem.host_work = self._compiling
        self._submission = LoadedSubmission(job, self._problem, scratch)
        self._caller = Caller(runtime, self._kernels.launches)
        self._caller.same_types = self._problem.convention.same_types
        self._caller.loose_scalars = self._problem.loose_scalars
        self._varied = varied_calls.VariedCalls(self._caller, self._submission)
        self._extensions: set[str] = set()
        self._burst: Callable[[], list[str | None]] = list
        self._search: AnswerSearch | None = None
        intercept_builds(self._build, job.files)
        announce_waits(self._compiling)
        self._watch = Watch(self._problem.module, str(self._submission.file))

    def answer(self, request: Message) -> None:
        try:
            with self._announcing(True):
                reply = getattr(self, f"_on_{request.kind}")(request) or Reply()
            self._caller.runtime.synchronize()
        except Exception as error:
            raised = explain(error, str(self._submission.file), self._submission.source, self._submission.other_files)
            self._judge.send("raised", replace(raised, state=self._state()))
        else:
            is_stateless = request.kind in _REPLIES_WITHOUT_STATE
            self._judge.send("reply", reply if is_stateless else replace(reply, state=self._state()))

    def _state(self) -> WorkerState:
        changes = self._watch.changes(self._submission.globals_shared_with_problem())
        return WorkerState(
            kernels=self._kernels.built(), changes=changes, why_driver_unwatched=self._kernels.why_unwatched
        )

    def _build(self, request: BuildRequest) -> BuildResult:
        self._extensions |= {request.name, request.anonymous().name}
        self._judge.send("build", request)
        return from_data(BuildResult, self._judge.receive().body)

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        """Lets other audits have the GPU meanwhile."""
        is_main = os.getpid() == self._pid and threading.current_thread() is threading.main_thread()
        if not is_main or not self._may_announce:
            yield
            return
        self._judge.send("compiling")
        try:
            with self._announcing(False):
                yield
        finally:
            self._judge.send("compiled")
            self._judge.receive()

    @contextlib.contextmanager
    def _announcing(self, allowed: bool) -> Iterator[None]:
        """The judge listens only while it waits for a reply, and to one compilation at a time."""
        before, self._may_announce = self._may_announce, allowed
        try:
            yield
        finally:
            self._may_announce = before

    def _on_load(self, _: Message) -> None:
        self._submission.load()

    def _on_attach(self, message: Message) -> None:
        request = from_data(Attach, message.body)
        if self._caller.exchange is not None:
            self._caller.exchange.close()
        assert message.fd is not None
        self._caller.exchange = Exchange(message.fd, request.size, request.on_gpu)

    def _on_construct(self, message: Message) -> None:
        request, exchange = from_data(Construct, message.body), self._caller.exchange
        weights = unpack(request.weights, exchange) if request.weights and exchange else None
        self._kernels.skip(())
        self._submission.select(request.workload)
        construct = functools.partial(self._submission.construct, request.seed, request.vary_weights, weights)
        self._varied.construct(construct) if request.guarded else construct()

    def _on_prepare_burst(self, message: Message) -> None:
        request = from_data(PrepareBurst, message.body)
        self._burst = self._caller.prepare_burst(self._submission, request.slots, stepwise=request.stepwise)

    def _on_burst(self, _: Message) -> Reply:
        return Reply(burst_mismatches=tuple(self._burst()))

    def _on_lend_memory(self, _: Message) -> None:
        self._caller.drop_inputs()
        self._caller.runtime.lend_memory()

    def _on_end_workload(self, _: Message) -> None:
        """Other audits have the GPU's memory until the next one starts."""
        self._submission.model, self._burst = None, list
        self._caller.drop_inputs()
        if self._caller.exchange is not None:
            self._caller.exchange.close()
            self._caller.exchange = None
        if self._caller.runtime.device.type == "cuda":
            gc.collect()
            self._caller.runtime.release_memory()

    def _on_warm_up(self, _: Message) -> None:
        warm_up_profiler()

    def _on_repeat(self, message: Message) -> None:
        request = from_data(Repeat, message.body)
        self._caller.repeat(self._submission, request.calls, grad=request.grad)

    def _on_count(self, message: Message) -> None:
        """One call between the marks that Nsight Compute waits for."""
        inputs = self._problem.inputs(message.body, nominal=True)
        with torch.no_grad():
            self._submission(*inputs)
            self._caller.runtime.synchronize()
            with torch.cuda.profiler.profile():
                self._submission(*inputs)
                self._caller.runtime.synchronize()

    def _on_run(self, message: Message) -> Reply:
        request = from_data(Run, message.body)
        self._kernels.skip(())
        if request.mode == "profile":
            results, traces = profile_calls(self._caller, self._submission, request.slots, grad=request.grad)
            return Reply(results=tuple(results), traces=tuple(map(self._with_origins, traces)))
        if request.mode in varied_calls.MODES:
            return self._varied.call(request.slots[0], request.mode)
        if request.mode == "ops":
            tracer = OpTracer(self._submission.model, str(self._submission.file), self._extensions)
            return Reply(results=self._call_each(request.slots, tracer), ops=tracer.trace)
        if request.mode == "forbidden":
            forbidden, submission = forbidden_in(self._problem.job.problem), self._submission
            calls = ForbiddenWatch(forbidden, submission.file, list(submission.other_files))
            return Reply(results=self._call_each(request.slots, calls), forbidden_calls=calls.calls)
        if request.mode == "answer search":
            return self._search_for_answer(request.slots)
        if request.mode == "copy watch":
            synchronize = self._caller.runtime.synchronize
            watch = CopyWatch(self._submission.model, lambda: self._kernels.launches().total(), synchronize)
            return Reply(results=self._call_each(request.slots, watch), only_copies=watch.only_copies)
        return Reply(results=self._call_each(request.slots, grad=request.grad))

    def _with_origins(self, trace: Trace) -> Trace:
        trace = with_true_names(trace, [kernel.name for kernel in self._kernels.built()])
        others = self._kernels.others()
        return replace(trace, loaded_by={each.name: others[each.name] for each in trace.events if each.name in others})

    def _search_for_answer(self, slots: tuple[CallSpec, ...]) -> Reply:
        """Its calls may come in several requests. The one that skips kernels is the last."""
        search = self._search = self._search or AnswerSearch()
        results = self._call_each(slots, search)
        if slots[-1].skipped_kernels:
            self._search = None
        return Reply(results=results, answer_op=search.op, answer_in_pieces=search.in_pieces)

    def _call_each(
        self, slots: tuple[CallSpec, ...], observer: Observer | None = None, **options: Any
    ) -> tuple[CallResult, ...]:
        results = []
        for slot in slots:
            self._kernels.skip(slot.skipped_kernels)
            result = self._caller.call(self._submission, slot, observer, **options)
            # The judge takes a kernel that it asked to skip, and that was counted, for one that did not run.
            for name in self._kernels.ran_although_skipped() if slot.skipped_kernels else ():
                result.behaviour.own_launches.pop(name, None)
            results.append(result)
        return tuple(results)
