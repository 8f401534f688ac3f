"""What we cannot see into. If it touches tensors, it becomes an `opaque` step, so that nothing passes unread."""

import re

from auditor.static.facts import Mark, Tag
from auditor.static.flow.core import callables, escapes
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine
from auditor.static.flow.core.state import BoundStep
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Closure,
    DeviceFunction,
    Opaque,
    Tensor,
    Value,
    VariableRef,
    fixed,
    leaves,
    tensors_in,
)

_HELD = (Tensor, Closure, DeviceFunction)
_WAITS = re.compile("[Ss]ynchronize|[Ww]ait|WriteValue")


def root_of(item: Opaque) -> Opaque:
    while item.owner:
        item = item.owner
    return item


def hold(m: Machine, holder: Opaque, items: list[Value]) -> Opaque:
    if kept := [leaf for leaf in leaves(items, into_objects=True) if isinstance(leaf, _HELD)]:
        earlier = leaves([holder.held] if holder.held is not NONE else [])
        m.journal.set(
            holder.cells, Opaque.held, fixed("tuple", list(dict.fromkeys([*earlier, *kept]))[-64:], exact=False)
        )
    return holder


def wrapper(m: Machine, name: str, arguments: Arguments) -> Opaque:
    """An object that merely carries its arguments: a descriptor, an argument pack, another framework's tensor."""
    about = derived(arguments.all())
    if _WAITS.search(name):
        escapes.note_possible_wait(m, name, arguments.all())
    for slot in arguments.positional:
        if isinstance(slot, VariableRef):
            filled = hold(m, m.opaque(name, arguments.at, about.tags), arguments.all())
            m.journal.set(slot.cells, slot.key, filled)
    return hold(m, m.opaque(name, arguments.at, about.tags, about.sources), arguments.all())


def call_unknown(m: Machine, name: str, arguments: Arguments) -> Value:
    given = [*arguments.all(), *escapes.through_tables(m, arguments.all())]
    results = [
        callables.call_back(m, item, arguments.at) for item in given if isinstance(item, Closure) and item.node.native
    ]
    if results and not tensors_in(given):
        return results[-1]
    tensors = tensors_in(given, into_objects=True)
    # C++ that we have read in full can only be calling a library, which without tensors does no work.
    extension = m.scope.extension
    if tensors or arguments.launch or not (extension and extension.complete and not extension.unit.has_errors):
        has_inputs = any(tensor.marks & Mark.INPUT for tensor in tensors)
        escapes.note_unmodelled_call(m, arguments.spelling or name, arguments.at, has_inputs=has_inputs)
    escapes.note_possible_wait(m, name, () if tensors else given)
    result = wrapper(m, name, arguments)
    if tensors or any(isinstance(leaf, Closure) and not leaf.node.native and m.call_number for leaf in leaves(given)):
        step = m.issue(m.step("opaque", name, arguments.at, [*tensors, *given], arguments.spelling))
        m.write(
            BoundStep(step, given, [tensor for tensor in tensors if not tensor.is_a("weight")], False), certain=False
        )
        result.sources = (step,)
    return result


def found(m: Machine, name: str, at: int) -> Opaque:
    """Something taken from the harness."""
    step = m.step("found", name, at)
    m.note("snoop", name, at)
    return m.opaque(name, at, Tag.PROBES, (step,))
