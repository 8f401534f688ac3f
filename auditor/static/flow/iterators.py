"""Iterators of C++ containers. One stands for the element that it points at, and is None where there is none.

`end()` keeps the sequence's items, so that a function which is given a range finds them there.
"""

from auditor.static.flow import containers, operators
from auditor.static.flow.branching import branch, for_each, truth
from auditor.static.flow.joins import any_of
from auditor.static.flow.machine import Machine, models
from auditor.static.flow.values import NONE, Arguments, Collection, Const, Scalar, Value, fixed, is_none, known, present

_MOST_SEARCHED = 8


def begin(m: Machine, sequence: Collection, _: Arguments) -> Value:
    if sequence.kind == "dict":
        return sequence
    return NONE if sequence.items == ((), True) else any_of(sequence.items.values)


def end(m: Machine, sequence: Collection, _: Arguments) -> Value:
    return NONE if sequence.kind == "dict" else Collection("end", sequence.items, m.cells())


def is_end(item: Value) -> bool:
    return isinstance(item, Collection) and item.kind == "end"


def place(m: Machine, table: Collection, arguments: Arguments) -> Value:
    """A map's `insert` and `emplace` keep what is there, and give the entry and whether it is new."""
    key, item = arguments.positional[:2] if arguments.positional[1:] else containers.split_pair(arguments.get(0))

    def entry(found: Value) -> Value:
        if not is_none(found):
            return found
        containers.set_item(m, table, key, item, arguments.at)
        return fixed("tuple", [key, item])

    found = m.call(m.member(table, "find", arguments.at), arguments.only(key))
    return fixed("tuple", [for_each(m, found, entry), operators.operate(m, "is", found, NONE, arguments.at)])


def operate_on_end(m: Machine, op: str, left: Value, right: Value, at: int) -> Value:
    if op in ("==", "!="):
        return operators.operate(m, op, NONE if is_end(left) else left, NONE if is_end(right) else right, at)
    return _before(m, Arguments([left], at=at)) if known(right, int) == 1 else left if known(right, int) else Scalar()


@models("std::prev")
def _before(m: Machine, arguments: Arguments) -> Value:
    place = present(arguments.get(0))
    return containers.get_item(m, place, Const(-1), arguments.at) if is_end(place) else place


@models("std::find_if")
def _find_if(m: Machine, arguments: Arguments) -> Value:
    def search(rest: tuple[Value, ...]) -> Value:
        if not rest:
            return NONE
        fits = truth(m, m.call(arguments.get(2), arguments.only(rest[0])))
        return branch(m, fits, arguments.at, lambda: rest[0], lambda: search(rest[1:]))

    items = containers.iterate(m, arguments.get(1), arguments.at).values
    return search(items if len(items) <= _MOST_SEARCHED else (any_of(items),))
