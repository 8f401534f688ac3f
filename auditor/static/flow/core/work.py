"""Records launches whose bodies are not read, stores by the host, and waits."""

from collections.abc import Iterable

from auditor.static.facts import DefinedKernel, Effect, Mark, Step, Tag
from auditor.static.flow.core import escapes
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine
from auditor.static.flow.core.state import BoundStep
from auditor.static.flow.core.values import NONE, Arguments, Opaque, Scalar, Stream, Tensor, Value, leaves, tensors_in


def stream_in(items: Iterable[Value]) -> Stream | None:
    return next((leaf for leaf in leaves(items) if isinstance(leaf, Stream)), None)


def likely_outputs(tensors: list[Tensor]) -> list[Tensor]:
    """Of the tensors that something may write, those that it would."""
    writable = [tensor for tensor in tensors if not tensor.is_a("weight")]
    return [tensor for tensor in writable if not tensor.is_a("input") or tensor.may_be_output] or writable


def launch_step(m: Machine, kernel: DefinedKernel, effect: Effect, at: int, reads: list[Value]) -> Step:
    step = m.step("launch", kernel.name, at, [*tensors_in(reads, into_objects=True), *reads])
    step.kernel, step.effect = kernel, effect
    step.marks &= ~Mark.ADDRESSES
    step.marks |= Mark.COMPUTED if effect in ("computes", "rearranges") else Mark.CONSTANT if effect == "fills" else 0
    return step


def assumed_effect(m: Machine, kernel: DefinedKernel) -> Effect:
    return "copies" if kernel in m.record.plain_copies else "computes"


def is_lost_object(item: Value) -> bool:
    return isinstance(item, Opaque) and not tensors_in([item], into_objects=True)


def launch_unread(
    m: Machine, kernel: DefinedKernel, given: list[Value], arguments: Arguments, stream: Stream | None
) -> Step:
    """A kernel that we know to be the submission's own, but whose body we do not follow."""
    given = [*given, *escapes.through_tables(m, given)]
    step = m.issue(launch_step(m, kernel, assumed_effect(m, kernel), arguments.at, given), stream)
    step.is_assumed = True
    if m.assumed.inputs_are_numbers and m.call_number:
        step.marks |= Mark.UNKNOWN
    if m.assumed.inputs_are_numbers and m.call_number > 1:
        # It may be given this call's numbers, so what it writes is not simply an earlier call's result.
        numbers = Step("input", "input", "input", step.at, marks=Mark.INPUT | Mark.LATER_INPUT, call=m.call_number)
        step.inputs, step.marks = (*step.inputs, numbers), step.marks | numbers.marks
    if not tensors_in(given, into_objects=True) or any(map(is_lost_object, given)):
        escapes.note_unmodelled_call(m, kernel.name, arguments.at)
    m.write(
        BoundStep(step, given, likely_outputs(tensors_in(given, into_objects=True)), overwrites=False), certain=False
    )
    return step


def store_on_host(m: Machine, tensor: Tensor, key: Value, item: Value, at: int) -> None:
    """Host code that does arithmetic on a tensor's elements is a CPU kernel. Code that only moves them is not."""
    function = next((each for each in reversed(m.stack.active) if each.name != "<lambda>"), None)
    guarded = (
        [source for arm in m.path for source in arm.guard.sources if source.marks & Mark.INPUT] if m.frame.loops else []
    )
    reads: list[Value] = [derived([item, key]), Scalar(0, tuple(guarded))]
    if function and (guarded or key.sources or derived([item]).tags & Tag.ARITHMETIC):
        kernel = m.record.kernels.setdefault(
            (function.name, function.at), DefinedKernel(function.name, function.at, "cpp")
        )
        step = launch_step(m, kernel, "computes", at, reads)
    else:
        step = m.step("move" if m.read(reads) else "constant", "a store", at, reads)
    m.write(BoundStep(m.issue(escapes.note_table(m, step, [item])), reads, [tensor], overwrites=False))


def wait(m: Machine, waiter: Stream, awaited: Iterable[Stream]) -> Value:
    before = waiter.seen
    after = before.union(*(stream.seen for stream in awaited))
    if len(after) > len(before) and m.alive:
        m.journal.set(waiter.cells, Stream.seen, after)
    return NONE
