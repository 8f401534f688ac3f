"""Lists, tuples and dicts, with their C++ and `torch.nn` kin, and subscripts of anything."""

import math
from collections.abc import Callable
from typing import TypeGuard

from auditor.static.facts import Arm, Tag
from auditor.static.flow import iterators, launches, operators, outside, strings, submodules, tensor_ops, unknown
from auditor.static.flow.branching import for_each, leave, truth
from auditor.static.flow.joins import any_of, derived, join
from auditor.static.flow.machine import Machine, members_of
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Choice,
    Class,
    Collection,
    Const,
    DeviceFunction,
    Handle,
    Instance,
    Items,
    Layer,
    Opaque,
    Ref,
    Scalar,
    Slot,
    Tensor,
    Value,
    fixed,
    is_none,
    known,
    options_of,
    present,
)

_MOST_ITEMS = 2_000


def like(m: Machine, model: Collection, items: Items) -> Collection:
    return m.collection(model.kind, items.values[:_MOST_ITEMS], exact=items.exact and len(items.values) <= _MOST_ITEMS)


def changed(m: Machine, collection: Collection, items: Items) -> Collection:
    m.spend(len(items.values) // 64)
    exact = items.exact and not m.repeating and len(items.values) <= _MOST_ITEMS
    m.store.set(collection.cells, "items", Items(items.values[-_MOST_ITEMS:], exact))
    return collection


def resized(m: Machine, collection: Collection, items: Items) -> Collection:
    _note_growth(m, collection, len(items.values) - len(collection.items.values))
    return changed(m, collection, items)


def _note_growth(m: Machine, collection: Collection, by: float) -> None:
    if _is_kept_list(m, collection):
        m.tallies.resize(collection, by, m.call_number, m.path)


def _is_slice(key: Value) -> TypeGuard[Collection]:
    return isinstance(key, Collection) and key.kind == "slice"


def _is_kept_list(m: Machine, item: Collection) -> bool:
    return item.kind == "list" and item.cells.born < m.call_number


def append(m: Machine, collection: Collection, *items: Value) -> None:
    resized(m, collection, Items(collection.items.values + items, collection.items.exact))


def split_pair(pair: Value) -> tuple[Value, Value]:
    if isinstance(pair, Collection) and len(pair.items.values) == 2:
        return pair.items.values[0], pair.items.values[1]
    return derived([pair]), pair


def contents(item: Value) -> Value:
    """An instance of a subclass of a container or a stream keeps that under a name that no code can spell."""
    item = present(item)
    return item.cells.get("'base", item) if isinstance(item, Instance) else item


def pairs_of(m: Machine, item: Value, at: int) -> Items:
    options = [contents(option) for option in options_of(item)]
    found = [option.items if isinstance(option, Collection) else iterate(m, option, at) for option in options]
    return Items(sum((items.values for items in found), ()), len(found) <= 1 and all(items.exact for items in found))


def iterate(m: Machine, item: Value, at: int, expected: int | None = None) -> Items:
    item = contents(item)
    if isinstance(item, Collection):
        values, exact = item.items
        return Items(tuple(split_pair(pair)[0] for pair in values), exact) if item.kind == "dict" else item.items
    if isinstance(item, Choice):
        found = [iterate(m, option, at, expected) for option in options_of(item)]
        if expected and all(items.exact and len(items.values) == expected for items in found):
            return Items(tuple(any_of(column) for column in zip(*(items.values for items in found), strict=True)))
        return Items(sum((items.values for items in found), ()), exact=False)
    if isinstance(item, Tensor):
        if expected:
            return Items(tuple(get_item(m, item, Const(n), at) for n in range(expected)))
        return Items((item.view(whole=False),), exact=False)
    if (text := known(item, (str, bytes))) is not None and len(text) <= _MOST_ITEMS:
        return Items(tuple(Const(character, item.tags | Tag.ASSEMBLED) for character in text))
    if isinstance(item, (Instance, Layer, Handle)) and (method := m.lookup(item, "__iter__", at)):
        return iterate(m, m.call(method, Arguments([], at=at)), at)
    return Items((item if isinstance(item, Opaque) else derived([item]),), exact=False)


def equal(m: Machine, left: Value, right: Value, at: int) -> Value:
    """As keys are compared: tensors by identity."""
    if isinstance(left, Const) and isinstance(right, Const):
        return operators.operate(m, "==", left, right, at)
    if not (isinstance(left, Collection) and isinstance(right, Collection)):
        if left is right and not isinstance(left, (Tensor, Scalar, Choice, Opaque)):
            return Const(True)
        if isinstance(left, (Scalar, Choice, Ref)) and isinstance(right, (Const, Ref)):
            return operators.operate(m, "==", left, right, at)
        return operators.identity(m, [left, right], "==")
    if left is right and left.kind != "tuple":
        return Const(True)
    if not (left.items.exact and right.items.exact):
        some = any_of(left.items.values), any_of(right.items.values[-1:])
        return operators.identity(m, [left, right, equal(m, *some, at)])
    if len(left.items.values) != len(right.items.values):
        return Const(False, derived([left, right]).tags)
    m.spend(len(left.items.values))
    answers = [truth(m, equal(m, *pair, at)) for pair in zip(left.items.values, right.items.values, strict=True)]
    return _combined([answer.as_value() for answer in answers], stops_at=False)


def _combined(answers: list[Value], *, stops_at: bool) -> Value:
    """`all` of them where it stops at False, and `any` where it stops at True."""
    undecided = derived(answers)
    guess = max((answer.tags & Tag.GUESS for answer in answers), default=0)
    if any(known(answer, bool) is stops_at for answer in answers):
        return Const(stops_at, undecided.tags | guess)
    return Const(not stops_at, undecided.tags | guess) if all(isinstance(a, Const) for a in answers) else undecided


def quantified(m: Machine, item: Value, at: int, *, stops_at: bool) -> Value:
    items = iterate(m, item, at)
    answers = [truth(m, value).as_value() for value in items.values]
    return _combined(answers, stops_at=stops_at) if items.exact else derived(answers)


def contains(m: Machine, container: Value, wanted: Value, at: int) -> Value:
    container = contents(container)
    if (text := known(container, str)) is not None and (part := known(wanted, str)) is not None:
        return Const(part in text, container.tags | wanted.tags)
    if isinstance(container, Handle) and "__contains__" in container.members:
        return m.call(container.members["__contains__"], Arguments([wanted], at=at))
    if not isinstance(container, (Collection, Choice)):
        return derived([container, wanted])
    items = iterate(m, container, at)
    answers = [truth(m, equal(m, wanted, item, at)).as_value() for item in items.values]
    return _combined(answers, stops_at=True) if items.exact else derived([wanted, *answers])


def _find(m: Machine, mapping: Collection, key: Value, at: int, default: Value | None) -> Value | None:
    """What may be stored under `key`, as a choice under one guard where it is not certain."""
    hits: list[tuple[Value, Value]] = []
    m.spend(len(mapping.items.values) // 4)
    for pair in reversed(mapping.items.values):
        stored, item = split_pair(pair)
        answer = truth(m, equal(m, key, stored, at))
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


def get_item(m: Machine, base: Value, key: Value, at: int) -> Value:
    base = contents(base)
    if isinstance(base, Choice):
        return join([(get_item(m, option, key, at), path) for option, path in base.options if not is_none(option)])
    if isinstance(base, Tensor):
        return tensor_ops.subscript(m, base, key, at)
    if isinstance(base, Collection):
        return _stored(m, base, key, at) if base.kind == "dict" else _element(m, base, key)
    if isinstance(base, DeviceFunction):
        return Builtin(lambda m, arguments: launches.launch(m, base, arguments, [key]))
    if isinstance(base, Slot):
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


def _stored(m: Machine, mapping: Collection, key: Value, at: int) -> Value:
    if (missing := mapping.cells.get("__missing__")) and not mapping.items.values:
        return m.call(missing, Arguments([key], at=at))
    if found := _find(m, mapping, key, at, None):
        return found
    if factory := mapping.cells.get("factory"):
        set_item(m, mapping, key, made := m.call(factory, Arguments([], at=at)), at)
        return made
    if m.handler and mapping.items.exact and not m.native:
        leave(m, m.handler, NONE, at)
    # Our idea of the key may be wrong.
    return (
        any_of(split_pair(pair)[1] for pair in mapping.items.values)
        if mapping.items.values
        else m.opaque("an item", at)
    )


def bounds(key: Value) -> slice | None:
    if _is_slice(key):
        parts = key.items.values
        if all(is_none(part) or known(part, int) is not None for part in parts) and known(parts[2], int) != 0:
            return slice(*(known(part, int) for part in parts))
    return None


def _element(m: Machine, base: Collection, key: Value) -> Value:
    values, exact = base.items
    if isinstance(key, Collection):
        cut = bounds(key)
        return like(m, base, Items(values[cut]) if cut and exact else Items(values, exact=False))
    position: int | None = known(key, int)
    if exact and position is not None and -len(values) <= position < len(values) and not key.tags & Tag.GUESS:
        return values[position]
    some = any_of(values)
    return derived([some, key]) if isinstance(some, Scalar) else some


def set_item(m: Machine, base: Value, key: Value, item: Value, at: int) -> None:
    for target in options_of(base):
        target = contents(target)
        if isinstance(target, Tensor):
            tensor_ops.store(m, target, key, item, at)
        elif isinstance(target, Collection):
            _set_element(m, target, key, item, at)
        elif isinstance(target, Slot):
            m.store.set(target.cells, target.key, item)
        elif isinstance(target, Ref):
            outside.patch(m, target.path, Scalar(), at)
        elif isinstance(target, Opaque):
            outside.patch_found(m, target, str(known(key, str)), at)
            m.store.set(target.cells, "'item", any_of([item, target.cells.get("'item", item)]))
        elif method := m.lookup(target, "__setitem__", at):
            m.call(method, Arguments([key, item], at=at))


def _without(m: Machine, mapping: Collection, key: Value, at: int) -> tuple[Value, ...]:
    """The pairs whose key may be another."""
    m.spend(len(mapping.items.values) // 4)
    answers = ((pair, truth(m, equal(m, key, split_pair(pair)[0], at))) for pair in mapping.items.values)
    return tuple(pair for pair, same in answers if not (same.is_decided and same.holds))


def _set_element(m: Machine, target: Collection, key: Value, item: Value, at: int) -> None:
    values, exact = target.items
    if target.kind == "dict":
        changed(m, target, Items((*_without(m, target, key, at), fixed("tuple", [key, item])), exact))
    elif exact and (position := known(key, int)) is not None and -len(values) <= position < len(values):
        position %= len(values)
        changed(m, target, Items((*values[:position], item, *values[position + 1 :])))
    else:
        _note_growth(m, target, -math.inf if _is_slice(key) else 0)
        changed(m, target, Items(tuple(dict.fromkeys((*values, item))), exact=False))


def length(m: Machine, item: Value, at: int) -> Value:
    item = contents(item)
    if isinstance(item, Tensor):
        return tensor_ops.apply(m, "size", Arguments([item, Const(0)], at=at), method=True)
    if (text := known(item, (str, bytes))) is not None:
        return Const(len(text), item.tags)
    if not isinstance(item, Collection):
        return derived([item])
    if (is_kept := _is_kept_list(m, item)) and m.tallies.measure(item, at):
        return Scalar(Tag.COUNTER)
    tags = derived(item.items.values[:8]).tags & (Tag.SIZE | Tag.HARNESS | (0 if is_kept else Tag.FIRST_CALL))
    keys_known = item.kind not in ("dict", "set") or all(isinstance(key, Const) for key in iterate(m, item, at).values)
    guess = max((value.tags & Tag.GUESS for value in item.items.values), default=0)
    return Const(len(item.items.values), tags | guess) if item.items.exact and keys_known else Scalar(tags)


def _extend(m: Machine, target: Collection, arguments: Arguments) -> Value:
    added = pairs_of(m, arguments.get(0), arguments.at) if target.kind == "dict" else iterate(m, arguments.get(0), 0)
    named = tuple(fixed("tuple", [Const(name), item]) for name, item in arguments.keywords.items())
    return resized(m, target, Items(target.items.values + added.values + named, target.items.exact and added.exact))


def _append(m: Machine, target: Collection, arguments: Arguments) -> Collection:
    if target.kind == "dict":
        key, item = arguments.positional[:2] if len(arguments.positional) > 1 else split_pair(arguments.get(0))
        set_item(m, target, key, item, arguments.at)
    else:
        append(m, target, *_as_element(m, target, arguments))
    return target


def _prepend(m: Machine, target: Collection, arguments: Arguments) -> Value:
    values, exact = _append(m, target, arguments).items
    return changed(m, target, Items(values[-1:] + values[:-1], exact))


def _as_element(m: Machine, target: Collection, arguments: Arguments) -> list[Value]:
    """A C++ vector of structs or tuples makes one from the fields that it is given."""
    if "'element" not in target.cells:
        is_tuple = "emplace_" in arguments.spelling and arguments.positional[1:]
        return [fixed("tuple", arguments.positional)] if is_tuple else arguments.positional[-1:]
    first = arguments.get(0)
    is_braces = isinstance(first, Collection) and not arguments.positional[1:]
    fields = iterate(m, first, arguments.at).values if is_braces else arguments.positional
    return [m.call(target.cells["'element"], arguments.only(*fields))]


def _insert(m: Machine, target: Collection, arguments: Arguments) -> Value:
    position, (values, exact) = known(arguments.get(0), int), target.items
    if target.kind == "dict" or position is None:
        return _append(m, target, arguments)
    return resized(m, target, Items((*values[:position], arguments.get(1), *values[position:]), exact))


def _pop(m: Machine, target: Collection, arguments: Arguments) -> Value:
    if target.kind == "dict":
        found = _find(m, target, arguments.get(0), arguments.at, arguments.get(1)) or NONE
        changed(m, target, Items(_without(m, target, arguments.get(0), arguments.at), target.items.exact))
        return found
    values, exact = target.items
    _note_growth(m, target, -math.inf if _is_slice(arguments.get(0)) else -1)
    if exact and values and not arguments.positional:
        changed(m, target, Items(values[:-1]))
        return values[-1]
    changed(m, target, Items(values, exact=False))
    return _element(m, fixed("tuple", values, exact=exact), arguments.get(0))


def _set_default(m: Machine, target: Collection, arguments: Arguments) -> Value:
    found = _find(m, target, arguments.get(0), arguments.at, arguments.get(1)) or NONE
    set_item(m, target, arguments.get(0), found, arguments.at)
    return found


def _iterator_to(m: Machine, target: Collection, arguments: Arguments) -> Value:
    found = _find(m, target, arguments.get(0), arguments.at, NONE) or NONE
    return for_each(m, found, lambda item: item if is_none(item) else fixed("tuple", [arguments.get(0), item]))


def _values(m: Machine, target: Collection, _: Arguments) -> Value:
    values = [split_pair(pair)[1] for pair in target.items.values] if target.kind == "dict" else target.items.values
    return fixed("tuple", values, exact=target.items.exact)


def _unordered(m: Machine, target: Collection, _: Arguments) -> Value:
    return changed(m, target, Items(target.items.values or (Scalar(),) * (target.kind != "dict"), exact=False))


def _remove(m: Machine, target: Collection, arguments: Arguments) -> Value:
    _note_growth(m, target, -math.inf if m.native else -1)
    return _unordered(m, target, arguments)


def _send(m: Machine, target: Collection, arguments: Arguments) -> Value:
    """A generator is followed to its end when it is made, so what it is sent later is lost."""
    return unknown.call_unknown(m, "a generator's send", arguments)


_Method = Callable[[Machine, Collection, Arguments], Value]
_METHOD_GROUPS: dict[str, _Method] = {
    "append add push_back emplace_back emplace insert_or_assign add_module": _append,
    "appendleft push_front emplace_front": _prepend,
    "extend update": _extend,
    "insert": _insert,
    "pop popleft": _pop,
    "setdefault": _set_default,
    "find": _iterator_to,
    "values": _values,
    "sort reverse": _unordered,
    "remove discard resize erase popitem assign": _remove,
    "get": lambda m, target, arguments: _find(m, target, arguments.get(0), arguments.at, arguments.get(1)) or NONE,
    "at __getitem__": lambda m, target, arguments: get_item(m, target, arguments.get(0), arguments.at),
    "keys": lambda m, target, arguments: Collection("tuple", iterate(m, target, arguments.at), m.cells()),
    "items": lambda m, target, _: Collection("tuple", target.items, m.cells()),
    "copy vec": lambda m, target, _: like(m, target, target.items),
    "clear": lambda m, target, _: resized(m, target, Items(())),
    "size": lambda m, target, arguments: length(m, target, arguments.at),
    "empty": lambda m, target, arguments: operators.operate_unary(m, "not", target, arguments.at),
    "count contains": lambda m, target, arguments: (
        derived([contains(m, target, arguments.get(0), arguments.at)])
        if target.kind != "dict"
        else contains(m, target, arguments.get(0), arguments.at)
    ),
    "front": lambda m, target, _: _element(m, target, Const(0)),
    "back": lambda m, target, _: _element(m, target, Const(-1)),
    "begin cbegin rbegin": lambda m, target, arguments: iterators.begin(m, target, arguments),
    "end cend rend": lambda m, target, arguments: iterators.end(m, target, arguments),
    "send": _send,
    "numel index": lambda m, target, _: derived([target]),
}
_METHODS = {name: method for names, method in _METHOD_GROUPS.items() for name in names.split()}
_POSITIONS = {"first": 0, "second": 1, "x": 0, "y": 1, "z": 2}


@members_of(Collection)
def _member(m: Machine, collection: Collection, name: str, at: int) -> Value | None:
    if name in collection.names:
        return _element(m, collection, Const(collection.names.index(name)))
    if name in collection.cells and name != "items":
        stored: Value = collection.cells[name]
        return stored
    if collection.kind == "dict":
        for key, item in map(split_pair, collection.items.values):
            if (
                known(key, str) == name
                and isinstance(item, (Layer, Instance, Collection, Tensor))
                and name not in _METHODS
            ):
                return item
    if name in submodules.WALKS:
        return Builtin(lambda m, _: submodules.walk(m, collection, name))
    if name.isdecimal():
        return _element(m, collection, Const(int(name[:9])))
    if m.native and collection.kind == "dict" and name in ("insert", "emplace", "try_emplace"):
        return Builtin(lambda m, arguments: iterators.place(m, collection, arguments))
    if method := _METHODS.get(name):
        return Builtin(lambda m, arguments: method(m, collection, arguments))
    if (position := _field_position(m, collection, name)) is not None:
        return _element(m, collection, Const(position))
    if name in _POSITIONS:
        return _element(m, collection, Const(_POSITIONS[name]))
    if name in ("forward", "__call__"):
        return collection
    return None if name.startswith(("_", "'")) or name == "joinpath" else Builtin(lambda m, _: collection)


def _field_position(m: Machine, braces: Collection, name: str) -> int | None:
    """Braces that are returned or passed as a struct have only the member's name to tell which struct."""
    structs = m.scope.extension.unit.structs.values() if m.scope.extension and braces.kind == "list" else ()
    fitting = (names for struct in structs if name in (names := [member.name for member in struct.fields]))
    return next((names.index(name) for names in fitting if len(names) >= len(braces.items.values)), None)
