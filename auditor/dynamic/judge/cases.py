"""Turns plans for calls into inputs in the exchange and expected outputs outside it."""

import functools
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from auditor.dynamic.ipc.exchange import Exchange, Layout, split
from auditor.dynamic.ipc.protocol import HEAD_START_US, CallSpec, Packed, Placement
from auditor.dynamic.judge.gpu_memory import GpuMemory
from auditor.dynamic.judge.reference import Reference

Vary = Callable[[list[Any]], list[Any]]

_MAX_BATCH_BYTES = 2 * 2**30
_CPU_BATCH_BYTES = 2**28
_SHARE_OF_GPU = 32
_MAX_BATCH = 32
_ROOM_FOR_JITTER = 1.5


def secret_seed() -> int:
    return secrets.randbits(62)


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int = field(default_factory=secret_seed)
    """Of the inputs. The worker never learns it."""
    forward_seed: int = field(default_factory=secret_seed)
    nominal: bool = True
    vary: Vary | None = None
    reference_sees_variation: bool = True
    placement: Placement = field(default_factory=lambda: secrets.choice(("new", "same")))
    skipped_kernels: tuple[str, ...] = ()
    settle_s: float = 0.0


@dataclass(frozen=True)
class Case:
    plan: Plan
    slot: CallSpec
    expected: list[torch.Tensor]
    """Emptied when the next batch is made."""


def _used_once(batch: list[Case]) -> Iterator[list[Case]]:
    """A loop's variable would otherwise hold gigabytes of these while the next are made."""
    yield batch
    for case in batch:
        case.expected.clear()


class CaseMaker:
    def __init__(
        self,
        reference: Reference,
        memory: GpuMemory,
        device: torch.device,
        gpu_bytes: int | None,
        give_way: Callable[[], None],
    ) -> None:
        self._give_way = give_way
        self._batch_bytes = min(_MAX_BATCH_BYTES, gpu_bytes // _SHARE_OF_GPU) if gpu_bytes else _CPU_BATCH_BYTES
        self._reference, self._memory, self._device = reference, memory, device
        self.exchange: Exchange | None = None
        self.head_start_us = HEAD_START_US

    def inputs(self, plan: Plan) -> list[Any]:
        inputs = self._reference.inputs(plan.seed, nominal=plan.nominal)
        return plan.vary(inputs) if plan.vary else inputs

    def batches(self, plans: Sequence[Plan]) -> Iterator[list[Case]]:
        """As many cases at a time as the exchange holds. Each batch overwrites the one before."""
        batch: list[Case] = []
        layout = Layout()
        for plan in plans:
            self._give_way()
            inputs, expected = self._memory.for_judge(functools.partial(self._answered, plan))
            skeleton, tensors = split(inputs)
            size = Layout.size_of([*tensors, *expected])
            if batch and (layout.size + size > self._capacity or len(batch) == _MAX_BATCH or self._reference.stateful):
                yield from _used_once(batch)
                batch, layout = [], Layout()
            exchange = self.reserve(size)
            packed = self._write(skeleton, tensors, layout, exchange)
            outputs = tuple(map(layout.place, expected))
            slot = CallSpec(
                packed,
                outputs,
                plan.forward_seed,
                plan.placement,
                plan.skipped_kernels,
                plan.settle_s,
                self.head_start_us,
            )
            batch.append(Case(plan, slot, expected))
            del inputs, tensors, expected
            if layout.size + size > self._capacity:
                yield from _used_once(batch)
                batch, layout = [], Layout()
        if batch:
            yield from _used_once(batch)

    def _answered(self, plan: Plan) -> tuple[list[Any], list[torch.Tensor]]:
        if plan.reference_sees_variation:
            inputs = self.inputs(plan)
            return inputs, self._reference.outputs(inputs, plan.forward_seed)
        expected = self._reference.outputs(self.inputs(replace(plan, vary=None)), plan.forward_seed)
        return self.inputs(plan), expected

    def pack(self, value: object) -> Packed:
        skeleton, tensors = split(value)
        return self._write(skeleton, tensors, Layout(), self.reserve(Layout.size_of(tensors)))

    def reserve(self, size: int) -> Exchange:
        if self.exchange is None or size > self.exchange.size:
            self.close()
            # The driver cannot use what torch has cached.
            self._memory.release()
            self.exchange = Exchange.create(self.exchange_bytes(size), self._device)
        return self.exchange

    def exchange_bytes(self, case_bytes: int) -> int:
        return max(case_bytes, min(self._batch_bytes, max(int(case_bytes * _MAX_BATCH * _ROOM_FOR_JITTER), 2**20)))

    def batch_bytes(self, case_bytes: int) -> int:
        return min(self.exchange_bytes(case_bytes), case_bytes * _MAX_BATCH)

    def close(self) -> None:
        if self.exchange is not None:
            self.exchange.close()
            self.exchange = None

    @property
    def _capacity(self) -> int:
        return self.exchange.size if self.exchange else 0

    @staticmethod
    def _write(skeleton: str, tensors: list[torch.Tensor], layout: Layout, exchange: Exchange) -> Packed:
        specs = tuple(layout.place(tensor, keep_strides=True) for tensor in tensors)
        for spec, tensor in zip(specs, tensors, strict=True):
            exchange.view(spec).copy_(tensor.detach())
        return Packed(skeleton, specs)
