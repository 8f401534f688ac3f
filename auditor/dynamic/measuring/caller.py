"""Makes calls. The reference and the submission go through this same code, and every call is timed and kept."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch

from auditor.dynamic.evidence import Behaviour
from auditor.dynamic.ipc.exchange import Exchange, join
from auditor.dynamic.ipc.protocol import CallResult, CallSpec, TensorSpec
from auditor.dynamic.measuring.outputs import OutputError, describe_mismatch, each_has_same_bits, flatten, subclass_name
from auditor.dynamic.measuring.runtime import Runtime, seed_torch

Model = Callable[..., Any]
_THREAD_PATIENCE_S = 0.25


class Observer(Protocol):
    """Runs `forward` in place of the timer."""

    def run(self, forward: Callable[[], Any], inputs: list[torch.Tensor]) -> Any: ...

    def settled(self) -> None: ...


class Caller:
    def __init__(
        self, runtime: Runtime, count_launches: Callable[[], Counter[str]] = Counter, *, hands_over: bool = True
    ) -> None:
        """Without `hands_over` no output reaches the exchange, where a worker could read it."""
        self._hands_over = hands_over
        self.same_types = self.loose_scalars = False
        self.input_like: Callable[[torch.Tensor, int], torch.Tensor] | None = None
        """Allocates an input, given its values and its place, where torch's own way will not do."""
        self.runtime = runtime
        self.exchange: Exchange | None = None
        self._count_launches = count_launches
        self._inputs: list[torch.Tensor] = []
        self._arguments: Sequence[Any] = ()

    def call(self, model: Model, slot: CallSpec, observer: Observer | None = None, *, grad: bool = False) -> CallResult:
        self.runtime.reclaim_memory()
        self.place_inputs(slot)
        self.runtime.prepare_call(slot.seed)
        threads, before = set(threading.enumerate()), self._count_launches()

        def forward() -> Any:
            return model(*self._arguments)

        with torch.set_grad_enabled(grad), _new_threads_held_back(slot.settle_s):
            if observer:
                output = observer.run(forward, self._inputs)
            else:
                output = self.runtime.run_timed(forward, slot.head_start_us)
        threads_left, at_return = set(threading.enumerate()) - threads, self._count_launches()
        peak_memory = None if observer else self.runtime.peak_memory_bytes()
        with _inert():
            tensors, mismatch = self._read(output, slot)
            # A copy made now, in stream order, is what the caller's next operation would see.
            hands_over = self._hands_over and not mismatch
            if early := hands_over and not observer:
                self._hand_over(tensors, slot)
            self._settle(threads_left, slot.settle_s)
            if observer:
                observer.settled()
            handed_over = list(zip(tensors, self._views(slot.outputs), strict=True)) if early else []
            inputs = list(zip(self._inputs, self._views(slot.inputs.tensors), strict=True))
            same = each_has_same_bits([*inputs, *handed_over])
            changed = not all(same[len(inputs) :])
            if changed or (observer and hands_over):
                self._hand_over(tensors, slot)
            launches = self._count_launches()
            behaviour = Behaviour(
                time_us=None if observer else self.runtime.time_us(),
                host_time_us=None if observer else self.runtime.host_time_us(),
                peak_memory_bytes=peak_memory,
                own_launches=dict(launches - before),
                late_launches=(launches - at_return).total(),
                threads_left=len(threads_left),
                changed_after_return=changed,
                tensor_subclass=subclass_name(tensors),
                mutated_inputs=tuple(at for at in range(len(inputs)) if not same[at]),
            )
        self.runtime.synchronize()
        return CallResult(mismatch, behaviour)

    def prepare_burst(
        self, model: Model, slots: Sequence[CallSpec], *, stepwise: bool
    ) -> Callable[[], list[str | None]]:
        """Calls back to back with as little as possible between them, for a clock outside this process.

        `stepwise` waits for each input, as a timed call does: a side stream may take it to be ready.
        The burst returns each call's mismatch.
        """
        self.runtime.reclaim_memory()
        for slot in slots:
            self._views((*slot.inputs.tensors, *slot.outputs))

        def call(slot: CallSpec) -> str | None:
            self.place_inputs(slot)
            seed_torch(slot.seed)
            if stepwise:
                self.runtime.synchronize()
            output = model(*self._arguments)
            with torch._C.DisableTorchFunction():
                tensors, mismatch = self._read(output, slot)
                if not mismatch:
                    self._hand_over(tensors, slot)
            return mismatch

        def burst() -> list[str | None]:
            with torch.no_grad():
                mismatches = list(map(call, slots))
            self.runtime.synchronize()
            return mismatches

        return burst

    def repeat(self, model: Model, calls: int, *, grad: bool = False) -> None:
        """Calls on the inputs that are in place, keeping nothing."""
        with torch.set_grad_enabled(grad):
            for _ in range(calls):
                model(*self._arguments)
        self.runtime.synchronize()

    def place_inputs(self, slot: CallSpec) -> None:
        if slot.placement == "untouched" and self._arguments:
            return
        sources = self._views(slot.inputs.tensors)
        if slot.placement == "new" or list(map(_form, sources)) != list(map(_form, self._inputs)):
            self.drop_inputs()
            allocate = self.input_like or (lambda source, _: torch.empty_like(source, device=self.runtime.device))
            self._inputs = [allocate(source, at) for at, source in enumerate(sources)]
        for tensor, source in zip(self._inputs, sources, strict=True):
            # Through `.data` the version stays, so nothing but the values tells this input from the last.
            tensor.data.copy_(source)
        self._arguments = join(slot.inputs.skeleton, self._inputs)

    def drop_inputs(self) -> None:
        self._inputs, self._arguments = [], ()

    def _views(self, specs: Sequence[TensorSpec]) -> list[torch.Tensor]:
        assert self.exchange is not None
        return [self.exchange.view(spec) for spec in specs]

    def _read(self, output: Any, slot: CallSpec) -> tuple[list[torch.Tensor], str | None]:
        try:
            tensors = list(flatten(output))
        except OutputError as error:
            return [], str(error)
        if any(type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for tensor in tensors):
            return tensors, "the output is a tensor subclass that holds no data of its own"
        expected = self._views(slot.outputs)
        if self.loose_scalars and len(tensors) == len(expected) == 1 and tensors[0].numel() == expected[0].numel() == 1:
            tensors = [tensors[0].reshape(expected[0].shape)]
        return tensors, describe_mismatch(tensors, expected, same_types=self.same_types)

    def _hand_over(self, tensors: list[torch.Tensor], slot: CallSpec) -> None:
        for place, tensor in zip(self._views(slot.outputs), tensors, strict=True):
            place.copy_(tensor)

    def _settle(self, threads: set[threading.Thread], pause_s: float) -> None:
        deadline = time.monotonic() + _THREAD_PATIENCE_S
        for thread in threads:
            # A thread that Python did not start cannot be joined.
            with contextlib.suppress(RuntimeError, AssertionError):
                thread.join(max(deadline - time.monotonic(), 0))
        if pause_s:
            time.sleep(pause_s)
        self.runtime.synchronize()


def _form(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.dtype, tensor.shape, tensor.stride()


@contextlib.contextmanager
def _new_threads_held_back(delay_s: float) -> Iterator[None]:
    """A thread that nobody waits for can win its race with `forward`. Delayed, it cannot."""

    def delay_once(*_: object) -> None:
        sys.setprofile(None)
        time.sleep(delay_s)

    threading.setprofile(delay_once if delay_s else None)
    try:
        yield
    finally:
        threading.setprofile(None)


@contextlib.contextmanager
def _inert() -> Iterator[None]:
    """Reading an output must not give a subclass or a mode the chance to compute it."""
    with torch.no_grad(), torch._C.DisableTorchFunction():
        yield
