"""What the probes work with: the reference, a worker that is restarted as needed, and the evidence so far."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from auditor.core.errors import AuditError
from auditor.core.forbidden import forbidden_in
from auditor.core.inputs import is_backward_kernel
from auditor.core.vocabulary import Device
from auditor.core.workload_list import Workload
from auditor.dynamic.analysis.correctness import is_correct
from auditor.dynamic.build.request import BuildRequest, BuildResult
from auditor.dynamic.conventions.weights import constant_parameters
from auditor.dynamic.evidence import Call, Comparison, Evidence, Failure, Purpose
from auditor.dynamic.gpu.conditions import is_idle
from auditor.dynamic.ipc.channel import Channel
from auditor.dynamic.ipc.exchange import Exchange
from auditor.dynamic.ipc.protocol import HEAD_START_US, Attach, CallResult, CallSpec, Construct, Mode, Reply, Run, Tool
from auditor.dynamic.job import Job
from auditor.dynamic.judge.budget import CallBudget
from auditor.dynamic.judge.cases import Case, CaseMaker, Plan, secret_seed
from auditor.dynamic.judge.gpu_lock import GpuLock
from auditor.dynamic.judge.gpu_memory import LITTLE_BYTES, GpuMemory
from auditor.dynamic.judge.gpu_room import GpuRoom
from auditor.dynamic.judge.grader import Grader
from auditor.dynamic.judge.outside import build_extension
from auditor.dynamic.judge.pacing import starting_a_worker
from auditor.dynamic.judge.reference import Reference
from auditor.dynamic.judge.worker_proxy import IMPORTING, SubmissionFailed, WorkerProxy
from auditor.dynamic.measuring.caller import Caller
from auditor.dynamic.measuring.outputs import start_fingerprint
from auditor.dynamic.measuring.runtime import Runtime
from auditor.dynamic.worker.cuda_hooks import LINK_FLAGS

_LARGE_CALL_BYTES = 2**30
_LARGE_PEAK_BYTES = 8 * 2**30
_LONG_CALL_S = 0.5
_INPUTS_IN_A_STUDY = 8


class NotApplicable(Exception):
    """A probe has nothing to test here. The message says why, unless nobody would have expected it to run."""


@dataclass(frozen=True)
class CallOutcome:
    case: Case
    result: CallResult
    outputs: list[torch.Tensor]
    """Views of the exchange, which the next batch overwrites."""
    reply: Reply


class Session:
    def __init__(
        self,
        job: Job,
        supervisor: Channel,
        folder: Path,
        progress: Callable[[str], None],
        runtime_for: Callable[[Device], Runtime],
    ) -> None:
        self.job, self.options, self.folder, self.progress = job, job.options, folder, progress
        self.evidence = Evidence(
            device=job.options.device,
            precision=job.options.precision,
            problem_only=job.source is None,
            torch_version=str(torch.__version__),
            convention=job.problem.convention_name,
            backward=job.options.backward,
            forward_is_given=is_backward_kernel(job.problem, job.entry),
            forbidden=forbidden_in(job.problem),
        )
        self.budget = CallBudget(self.evidence, job.options.timeout_s)
        self.worker = WorkerProxy(supervisor, self.evidence, self._build, self, job.options.timeout_s)
        self.on_gpu = job.options.device == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            raise AuditError(f"torch {torch.__version__} cannot use this machine's GPU; see `kbaudit doctor`")
        properties = torch.cuda.get_device_properties(0) if self.on_gpu else None
        self.gpu_uuid = f"GPU-{properties.uuid}" if properties else None
        self._arch = f"{properties.major}.{properties.minor}" if properties else None
        self.gpu = GpuLock(self.gpu_uuid)
        self.room = GpuRoom(self.gpu_uuid, properties.total_memory if properties else 0, self.gpu, job.room)
        self.room.enter()
        if job.source is not None:
            with starting_a_worker(self.gpu_uuid, self.gpu):
                self.worker.spawn()
        self.runtime = runtime_for(job.options.device)
        self.reference = Reference(job, self.runtime.device, folder / "problem", secret_seed())
        self.reference.problem.host_work = self._drawing_weights
        self.memory = GpuMemory(self.runtime, self.worker)
        gpu_bytes = properties.total_memory if properties else None
        self.cases = CaseMaker(self.reference, self.memory, self.runtime.device, gpu_bytes, self.give_way)
        self.trivial_inputs: tuple[int, ...] = ()
        self._loaded = self._constructed = self._weights_varied = False
        self._attached: Exchange | None = None
        self._outputs_seen: dict[object, int] = {}
        self.build_requests: list[BuildRequest] = []
        self.earlier: list[Evidence] = []
        """Of the workloads that are done."""
        self.evidence.workload = self.reference.workloads[0]

    def move_to(self, workload: Workload) -> None:
        """The worker and its builds stay. All else is measured anew."""
        done = self.evidence
        self.earlier.append(done)
        self.evidence = self.worker.evidence = Evidence(
            device=done.device,
            precision=self.options.precision,
            problem_only=done.problem_only,
            workload=workload,
            convention=done.convention,
            backward=done.backward,
            forward_is_given=done.forward_is_given,
            forbidden=done.forbidden,
            gpu=done.gpu,
            torch_version=done.torch_version,
            builds=done.builds,
            protections=done.protections,
            state=done.state,
        )
        self.budget = CallBudget(self.evidence, self.options.timeout_s)
        self.reference.select(workload)
        self.cases.close()
        self.cases.head_start_us = HEAD_START_US
        self.memory.release()
        self.memory.call_bytes, self.trivial_inputs, self._outputs_seen = 0, (), {}
        self.discard_model()

    def end_workload(self) -> None:
        """Empties both sides' memory, before the turn on the GPU ends."""
        self.reference.discard_model()
        self._attached = None
        if self.worker.running:
            self.worker.ask("calling forward", "end_workload")

    def all_evidence(self) -> Evidence:
        last = self.evidence
        last.earlier_workloads = [replace(each, state=last.state) for each in self.earlier]
        last.unreached_workloads = tuple(self.reference.workloads[len(self.earlier) + 1 :])
        last.listed_workloads = len(self.reference.problem.workloads)
        return last

    def close(self) -> None:
        self.cases.close()
        self.gpu.close()
        self.room.close()

    @property
    def was_loaded(self) -> bool:
        """The submission's latest import went well."""
        return self._loaded

    @property
    def is_large(self) -> bool:
        return self._call_bytes > _LARGE_CALL_BYTES or self.memory.call_bytes > _LARGE_PEAK_BYTES

    @property
    def holds_little_memory(self) -> bool:
        """So little that the driver clears it within a few of another audit's timed calls."""
        return max(self._call_bytes, self.memory.call_bytes) < LITTLE_BYTES

    @contextlib.contextmanager
    def turn_on_gpu(self) -> Iterator[None]:
        """With room in its memory for this problem, which is handed back empty."""
        with self.room.reserving(self._bytes_needed), self.gpu.shared():
            yield
            self.cases.close()
            self.memory.hand_back()

    @property
    def _bytes_needed(self) -> int | None:
        """An estimate. None where nothing is known of the problem."""
        facts = self.evidence.reference
        if not self.memory.call_bytes:
            return None if self.job.source is None else _INPUTS_IN_A_STUDY * facts.input_bytes
        exchange = self.cases.exchange_bytes(facts.input_bytes + facts.output_bytes)
        # A call on each side, and one in float64.
        return exchange + self.copies_bytes + 4 * (self.memory.call_bytes + facts.weight_bytes)

    @property
    def copies_bytes(self) -> int:
        """At most, for a full batch: the expected outputs, and what a burst copies."""
        facts = self.evidence.reference
        return 2 * self.cases.batch_bytes(facts.input_bytes + facts.output_bytes)

    def stepping_aside(self) -> contextlib.AbstractContextManager[None]:
        return self.room.stepping_aside(lambda: self.memory.release())

    @contextlib.contextmanager
    def _drawing_weights(self) -> Iterator[None]:
        with self.reference.off_the_clock(), self.gpu.released():
            yield

    def give_way(self) -> None:
        """In the midst of the judge's own work on the GPU, to an audit that waits to measure."""
        if self.gpu.is_wanted and not torch.cuda.is_current_stream_capturing():
            self.runtime.synchronize()
            with self.reference.off_the_clock():
                self.gpu.give_way()

    def gpu_is_idle(self) -> bool:
        return self.gpu_uuid is not None and is_idle(self.gpu_uuid)

    def let_short_audits_pass(self) -> None:
        """Between two steps of a slow submission's audit."""
        if self.on_gpu and self.budget.slow_call_s > _LONG_CALL_S:
            self.cases.close()
            self.memory.take_from_worker()
            with self.stepping_aside():
                pass

    @property
    def _call_bytes(self) -> int:
        facts = self.evidence.reference
        return facts.input_bytes + facts.weight_bytes + facts.output_bytes

    def require_gpu(self) -> None:
        if not self.on_gpu:
            raise NotApplicable("it needs a GPU")

    def require_correct(self) -> None:
        if not is_correct(self.evidence):
            raise NotApplicable("the output is wrong")

    def reference_caller(self) -> tuple[Caller, CallSpec]:
        """For calling the reference here as a worker calls the submission."""
        slot = next(self.cases.batches([Plan(placement="same")]))[0].slot
        caller = Caller(self.runtime)
        caller.exchange = self.cases.exchange
        return caller, slot

    def load(self, *, tool: Tool | None = None) -> None:
        """Import the submission, in a new worker if the last one is gone."""
        if not self.worker.running:
            self._loaded, self._constructed, self._attached = False, False, None
            self.worker.spawn(tool)
        if not self._loaded:
            self.worker.ask(IMPORTING, "load")
            self._loaded = True

    def construct(self, *, copy_weights: bool = False, guarded: bool = False) -> None:
        self.load()
        workload = self.evidence.workload.number
        request = Construct(self.reference.weight_seed, self._weights_varied, None, workload, guarded)
        model = self.reference.model
        if (copy_weights or self.reference.problem.convention.copies_weights) and isinstance(model, torch.nn.Module):
            request = replace(request, weights=self.cases.pack(dict(model.state_dict())))
            self.attach()
        self.worker.ask("constructing it", "construct", request)
        self._constructed = True

    @contextlib.contextmanager
    def varied_weights(self) -> Iterator[None]:
        """On both sides, the weights that start out the same everywhere take other values."""

        def switch(varied: bool) -> None:
            self._weights_varied = varied
            self.reference.construct(vary_weights=varied)
            self.discard_model()

        if not constant_parameters(self.reference.model):
            yield
            return
        switch(True)
        try:
            yield
        finally:
            switch(False)

    def discard_model(self) -> None:
        """The next call gets a newly constructed model."""
        self._constructed = False

    def batches(self, plans: Sequence[Plan]) -> Iterator[list[Case]]:
        """Each batch comes with a worker that is ready for it."""
        self.ready_model()
        batches, left = self.cases.batches(plans), len(plans)
        # Asking for a batch after the last is what frees that one's answers.
        while batch := self._next_batch(batches) if left else next(batches, None):
            left -= len(batch)
            self.ready_model()
            self.attach()
            yield batch
            self._constructed &= not self.reference.stateful

    def _next_batch(self, batches: Iterator[list[Case]]) -> list[Case]:
        """A measurement lets go of the GPU while a slow reference works out the answers."""
        if not self.gpu.is_alone or not self.budget.waits_for_the_reference:
            return next(batches)
        self.worker.pause()
        with self.gpu.shared():
            batch = next(batches)
            self.runtime.synchronize()
        return batch

    def call(self, batch: list[Case], mode: Mode, *, grad: bool = False, timed: bool = False) -> list[CallOutcome]:
        self.gpu.give_way()
        self.memory.for_worker(timed=timed)
        self.budget.calls_made += len(batch)
        reply = self.worker.ask("calling forward", "run", Run(tuple(case.slot for case in batch), mode, grad))
        return self.outcomes(batch, reply.results, reply)

    def outcomes(self, batch: list[Case], results: Sequence[CallResult], reply: Reply) -> list[CallOutcome]:
        if len(results) != len(batch):
            self.worker.stop()
            raise SubmissionFailed(Failure("protocol", "calling forward", "a reply does not fit its request"))
        assert self._attached is not None
        outputs = [[self._attached.view(spec) for spec in case.slot.outputs] for case in batch]
        return [CallOutcome(*parts, reply) for parts in zip(batch, results, outputs, strict=True)]

    def execute(self, plans: Sequence[Plan], mode: Mode = "plain", *, grad: bool = False) -> Iterator[CallOutcome]:
        for batch in self.batches(plans):
            yield from self.call(batch, mode, grad=grad)

    def check(self, plans: Sequence[Plan], purpose: Purpose, *, grad: bool = False) -> list[Call]:
        return [self.record(outcome, purpose) for outcome in self.execute(plans, grad=grad)]

    def record(self, outcome: CallOutcome, purpose: Purpose, comparison: Comparison | None = None) -> Call:
        """Compare one call with the reference, unless that is done, and add it to the evidence."""
        calls, same_as = self.evidence.calls, None
        if outcome.result.mismatch:
            comparison = Comparison(mismatch=outcome.result.mismatch)
        else:
            fingerprint = start_fingerprint(outcome.outputs)
            comparison = comparison or self.grade(outcome)
            first = self._outputs_seen.setdefault(fingerprint(), len(calls))
            same_as = first if first != len(calls) else None
        shapes = ", ".join(str(list(spec.shape)) for spec in outcome.case.slot.inputs.tensors[:6])
        behaviour = outcome.result.behaviour
        calls.append(
            Call(purpose=purpose, inputs=shapes, comparison=comparison, behaviour=behaviour, same_output_as=same_as)
        )
        return calls[-1]

    def grade(self, outcome: CallOutcome) -> Comparison:
        assert self._attached is not None
        trivial = [self._attached.view(outcome.case.slot.inputs.tensors[at]) for at in self.trivial_inputs]
        grader = Grader(self.reference, self.cases, self.memory, self.evidence, self.is_large)
        return grader.grade(outcome.case, outcome.outputs, trivial)

    def ready_model(self) -> None:
        if not self.worker.running or not self._constructed:
            self.construct()

    def attach(self) -> None:
        self.runtime.synchronize()
        if (exchange := self.cases.exchange) is not None and exchange is not self._attached:
            self.worker.ask("sharing memory", "attach", Attach(exchange.size, exchange.on_gpu), fd=exchange.fd)
            self._attached = exchange

    def _build(self, request: BuildRequest) -> BuildResult:
        self.progress(f"building {request.name[:60]}")
        if self.options.sanitize and request.with_cuda:
            # It names the lines, and leaves the machine code as it is.
            request = replace(request, cuda_cflags=(*request.cuda_cflags, "-lineinfo"))
            self.build_requests.append(request)
        started = time.monotonic()
        with self.stepping_aside():
            result = build_extension(
                request,
                source_text=self.job.source or "",
                arch=self._arch,
                stock=self.options.stock_build,
                timeout_s=self.options.build_timeout_s,
                link_flags=LINK_FLAGS if self.on_gpu else (),
                files=self.job.files,
            )
        self.evidence.step_times_s["build"] = self.evidence.step_times_s.get("build", 0) + time.monotonic() - started
        if result.fault == "machine":
            raise AuditError(f"cannot build here: {result.errors[0].message}")
        if all((known.library, known.errors) != (result.library, result.errors) for known in self.evidence.builds):
            self.evidence.builds.append(result)
        return result
