"""The parts of C++'s library that call a function of the submission's, or an operator."""

import functools
import re

from auditor.static.cpp.lower import FOLD
from auditor.static.flow import containers, iterators, operators
from auditor.static.flow.machine import Machine, Model, models
from auditor.static.flow.values import Arguments, Builtin, Collection, Ref, Scalar, Value, known, present, tensors_in

_FUNCTORS = {"plus": "+", "minus": "-", "multiplies": "*", "divides": "/"}


def _functor(sign: str) -> Builtin:
    return Builtin(operators.as_function(sign))


def _functor_type(sign: str) -> Model:
    return lambda *_: _functor(sign)


for _name, _sign in _FUNCTORS.items():
    models(f"std::{_name}")(_functor_type(_sign))


@models("std::invoke")
def _invoke(m: Machine, arguments: Arguments) -> Value:
    return m.call(_pointed_to(arguments.get(0)), arguments.only(*arguments.positional[1:]))


@models("std::apply")
def _apply(m: Machine, arguments: Arguments) -> Value:
    return m.call(arguments.get(0), arguments.only(*containers.iterate(m, arguments.get(1), arguments.at).values))


@models("std::bind")
def _bind(m: Machine, bound: Arguments) -> Value:
    def filled(item: Value, given: Arguments) -> Value:
        placeholder = re.search(r"\b_([1-9])$", item.path) if isinstance(item, Ref) else None
        return given.get(int(placeholder[1]) - 1) if placeholder else item

    return Builtin(lambda m, given: _invoke(m, given.only(*(filled(item, given) for item in bound.positional))))


def _pointed_to(function: Value) -> Value:
    """A pointer to a tensor's method is called with the tensor first, as ATen's function is."""
    if isinstance(function, Ref) and "Tensor::" in function.path:
        return Ref(f"at::{function.path.rpartition('::')[2]}", native=True)
    return function


def over_tensors(m: Machine, name: str, arguments: Arguments) -> Value | None:
    """An algorithm over a container of tensors, or None for any other call."""
    sequence = present(arguments.get(1))
    if not isinstance(sequence, Collection) or not iterators.is_end(sequence) or not tensors_in([sequence]):
        return None
    items, last = sequence.items.values, arguments.positional[-1]
    if name == "accumulate":
        step = last if arguments.positional[3:] else _functor("+")
        return functools.reduce(lambda total, item: m.call(step, arguments.only(total, item)), items, arguments.get(2))
    if name not in ("for_each", "transform"):
        return None
    results = [m.call(last, arguments.only(item)) for item in items]
    if isinstance(target := present(arguments.get(2)), Collection):
        containers.append(m, target, *results)
    elif name == "transform":
        m.note("unread", name, arguments.at, "we could not follow where `std::transform` writes", certain=False)
    return Scalar()


models("std::back_inserter")(lambda m, arguments: arguments.get(0))


@models(FOLD)
def _fold(m: Machine, arguments: Arguments) -> Value:
    pack, step = arguments.get(1), _functor(str(known(arguments.get(0), str)))
    items = pack.items.values if isinstance(pack, Collection) and pack.items.values else [pack]
    return functools.reduce(lambda total, item: m.call(step, arguments.only(total, item)), items)
