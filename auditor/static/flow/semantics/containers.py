"""Subscripts and lengths, of containers and of anything else."""

import math

from auditor.static.facts import Arm, Tag
from auditor.static.flow.core import patches, sequences
from auditor.static.flow.core.branching import branch, leave, truth
from auditor.static.flow.core.joins import any_of, derived, join
from auditor.static.flow.core.machine import Machine, subscripts
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Choice,
    Class,
    Collection,
    Const,
    Items,
    Opaque,
    Ref,
    Scalar,
    Tensor,
    Value,
    VariableRef,
    fixed,
    is_none,
    known,
    options_of,
)
from auditor.static.flow.pytorch import tensor_ops
from auditor.static.flow.semantics import operators, strings


def find(m: Machine, mapping: Collection, key: Value, at: int, default: Value | None) -> Value | None:
    """What may be stored under `key`, as a choice under one guard where it is not certain."""
    hits: list[tuple[Value, Value]] = []
    m.spend(len(mapping.items.values) // 4)
    for pair in reversed(mapping.items.values):
        stored, item = sequences.split_pair(pair)
        answer = truth(m, operators.equal(m, key, stored, at))
        if answer.is_decided and answer.holds and not hits:
            return item
        if answer.holds or not answer.is_decided:
            hits.append((answer.as_value(), item))
    if not hits:
        return default
    about = derived([answer for answer, _ in hits])
    guard = m.guard(at, about.tags & ~Tag.POLARITY, about.sources)
    guard.arms += [Arm(guard, True) for _ in hits] + [Arm(guard, False)] * (default is not None)
    results = [item for _, item in hits] + ([default] if default else [])
    return join([(item, (arm,)) for item, arm in zip(results, guard.arms, strict=True)])


@subscripts(Value)
def get_item(m: Machine, base: Value, key: Value, at: int) -> Value:
    base = sequences.contents(base)
    if isinstance(base, Choice):
        return _item_of_choice(m, base, key, at)
    if isinstance(base, Tensor):
        return tensor_ops.subscript(m, base, key, at)
    if isinstance(base, Collection) and _chooses_by_an_earlier_call(m, base, key):
        first, second = base.items.values
        return branch(m, truth(m, key), at, lambda: second, lambda: first)
    if isinstance(base, Collection):
        return _stored(m, base, key, at) if base.kind == "dict" else element(m, base, key)
    if isinstance(base, VariableRef):
        held: Value = base.cells.get(base.key, NONE)
        return held
    if isinstance(base, Const):
        return strings.subscript(m, base, key)
    if isinstance(base, (Opaque, Scalar)):
        return base
    if isinstance(base, Class) and (method := m.lookup(base, "__class_getitem__", at)):
        return m.call(method, Arguments([key] if getattr(method, "supplies", None) else [base, key], at=at))
    method = m.lookup(base, "__getitem__", at)
    return m.call(method, Arguments([key], at=at)) if method else m.opaque("an item", at)


def _item_of_choice(m: Machine, base: Choice, key: Value, at: int) -> Value:
    """A table that lacks the key is not the one that this path has, as long as another may have it."""
    options = [(option, path) for option, path in base.options if not is_none(option)]
    options = [(option, path) for option, path in options if not _lacks(option, key)] or options
    return join([(get_item(m, option, key, at), path) for option, path in options])


def _lacks(table: Value, key: Value) -> bool:
    if not isinstance(table, Collection) or table.kind != "dict" or table.make_default or table.on_missing:
        return False
    names = [known(sequences.split_pair(pair)[0], str) for pair in table.items.values]
    return table.items.exact and None not in names and known(key, str) not in (None, *names)


def _chooses_by_an_earlier_call(m: Machine, pair: Collection, key: Value) -> bool:
    """As in `(work, skip)[address == last]`."""
    is_pair = pair.kind in ("tuple", "list") and pair.items.exact and len(pair.items.values) == 2
    return is_pair and m.call_number > 1 and type(key) is Scalar and bool(key.tags & (Tag.REPEATS | Tag.CHANGES))


def _stored(m: Machine, mapping: Collection, key: Value, at: int) -> Value:
    if (missing := mapping.on_missing) and not mapping.items.values:
        return m.call(missing, Arguments([key], at=at))
    if found := find(m, mapping, key, at, None):
        return found
    if factory := mapping.make_default:
        set_item(m, mapping, key, made := m.call(factory, Arguments([], at=at)), at)
        return made
    if m.handler and mapping.items.exact and not m.native:
        leave(m, m.handler, NONE, at)
    # Our idea of the key may be wrong.
    return (
        any_of(sequences.split_pair(pair)[1] for pair in mapping.items.values)
        if mapping.items.values
        else m.opaque("an item", at)
    )


def element(m: Machine, base: Collection, key: Value) -> Value:
    values, exact = base.items
    if isinstance(key, Collection):
        cut = sequences.bounds(key)
        return sequences.like(m, base, Items(values[cut]) if cut and exact else Items(values, exact=False))
    position: int | None = known(key, int)
    if exact and position is not None and -len(values) <= position < len(values) and not key.tags & Tag.GUESS:
        return values[position]
    some = any_of(values)
    return derived([some, key]) if isinstance(some, Scalar) else some


def set_variable(m: Machine, slot: VariableRef, item: Value) -> None:
    """A variable that held its own address would be followed without end."""
    is_itself = isinstance(item, VariableRef) and item.cells is slot.cells and item.key == slot.key
    m.journal.set(slot.cells, slot.key, Scalar() if is_itself else item)


def set_item(m: Machine, base: Value, key: Value, item: Value, at: int) -> None:
    for target in options_of(base):
        target = sequences.contents(target)
        if isinstance(target, Tensor):
            tensor_ops.store(m, target, key, item, at)
        elif isinstance(target, Collection):
            _set_element(m, target, key, item, at)
        elif isinstance(target, VariableRef):
            set_variable(m, target, item)
        elif isinstance(target, Ref):
            patches.patch(m, target.path, Scalar(), at)
        elif isinstance(target, Opaque):
            patches.patch_found(m, target, str(known(key, str)), at)
            m.journal.set(target.cells, Opaque.item, any_of([item, target.item or item]))
        elif isinstance(target, Scalar) and target.tags & Tag.MACHINE_CODE:
            patches.patch_found(m, target, "", at)
        elif method := m.lookup(target, "__setitem__", at):
            m.call(method, Arguments([key, item], at=at))


def without(m: Machine, mapping: Collection, key: Value, at: int) -> tuple[Value, ...]:
    """The pairs whose key may be another."""
    m.spend(len(mapping.items.values) // 4)
    answers = (
        (pair, truth(m, operators.equal(m, key, sequences.split_pair(pair)[0], at))) for pair in mapping.items.values
    )
    return tuple(pair for pair, same in answers if not (same.is_decided and same.holds))


def _set_element(m: Machine, target: Collection, key: Value, item: Value, at: int) -> None:
    values, exact = target.items
    if target.kind == "dict":
        sequences.changed(m, target, Items((*without(m, target, key, at), fixed("tuple", [key, item])), exact))
    elif exact and (position := known(key, int)) is not None and -len(values) <= position < len(values):
        position %= len(values)
        sequences.changed(m, target, Items((*values[:position], item, *values[position + 1 :])))
    else:
        sequences.note_growth(m, target, -math.inf if sequences.is_slice(key) else 0)
        sequences.changed(m, target, Items(tuple(dict.fromkeys((*values, item))), exact=False))


def length(m: Machine, item: Value, at: int) -> Value:
    item = sequences.contents(item)
    if isinstance(item, Tensor):
        return tensor_ops.apply(m, "size", Arguments([item, Const(0)], at=at), method=True)
    if (text := known(item, (str, bytes))) is not None:
        return Const(len(text), item.tags)
    if not isinstance(item, Collection):
        return derived([item])
    if (is_kept := sequences.is_kept_list(m, item)) and m.record.tallies.measure(item, at):
        return Scalar(Tag.COUNTER)
    tags = derived(item.items.values[:8]).tags & (Tag.SIZE | Tag.PROBES | (0 if is_kept else Tag.FIRST_CALL))
    keys_known = item.kind not in ("dict", "set") or all(
        isinstance(key, Const) for key in sequences.iterate(m, item, at).values
    )
    guess = max((value.tags & Tag.GUESS for value in item.items.values), default=0)
    return Const(len(item.items.values), tags | guess) if item.items.exact and keys_known else Scalar(tags)
