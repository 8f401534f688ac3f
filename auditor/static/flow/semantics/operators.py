"""Operators: compute on tensors, and arithmetic on anything else."""

import operator
import re
from collections.abc import Callable
from typing import Any

from auditor.static import tree
from auditor.static.cpp.constants import divide
from auditor.static.facts import Tag
from auditor.static.flow.core import escapes, sequences
from auditor.static.flow.core.branching import leave, negated, truth
from auditor.static.flow.core.joins import any_of, derived, join
from auditor.static.flow.core.machine import Machine, Model, models
from auditor.static.flow.core.values import (
    NONE,
    Arguments,
    Builtin,
    Choice,
    Collection,
    Const,
    Device,
    Extension,
    Handle,
    Instance,
    Items,
    Opaque,
    Ref,
    Scalar,
    Tensor,
    Value,
    is_none,
    is_sentinel,
    known,
    leaves,
    present,
    tensors_in,
)
from auditor.static.flow.pytorch import tensor_facts, tensor_ops, vague_inputs
from auditor.static.flow.pytorch.tensor_facts import COMPARISONS
from auditor.static.flow.semantics import strings

NAMES = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul"}
NAMES |= {"<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor"}
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    sign: getattr(operator, f"__{name}__") for sign, name in (NAMES | COMPARISONS).items()
}
_TORCH_NAMES = NAMES | COMPARISONS | {"/": "div", "//": "floor_divide", "%": "remainder"}
_TORCH_NAMES |= {"&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor"}
_ORDERS = ("<", "<=", ">", ">=")
_NEGATIONS = {"is not": "is", "not in": "in"}
_BY_OPERATOR = Tag.POLARITY | Tag.EXTENT
_ALIGNMENT_TESTS = {test for power in range(1, 9) for test in (("%", 1 << power), ("&", (1 << power) - 1))}
_SMALLEST_SIZE = 16
"""Equality with a smaller number tests a rank, a kernel width or a flag."""
_PHASE = re.compile(r"bench|leaderboard|test|check|eval|profil|timing", re.IGNORECASE)
_ABOUT_THE_FIRST_CALL = {(op, number) for op in COMPARISONS for number in (0, 1)} | {("<", 2), (">=", 2)}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_STEPS = (("+", 1), ("-", 1))


def operate(m: Machine, op: str, left: Value, right: Value, at: int, *, in_place: bool = False) -> Value:
    if op in _NEGATIONS:
        return operate_unary(m, "not", operate(m, _NEGATIONS[op], left, right, at), at)
    if op == "in":
        return _aimed(contains(m, right, left, at), op, left, right)
    if is_end(left) or is_end(right):
        return operate_on_end(m, op, left, right, at)
    if op == "is" or (op in ("==", "!=") and (is_none(left) or is_none(right))):
        same = _identical(m, left, right)
        return operate_unary(m, "not", same, at) if op == "!=" else same
    if op not in _FOLDS:
        return derived([left, right])
    result = _arithmetic(m, op, left, right, at, in_place)
    return _aimed(result, op, left, right) if op in COMPARISONS else _from_a_count(result, op, left, right)


def _aimed(answer: Value, op: str, left: Value, right: Value) -> Value:
    """Marks a test for one of the harness's phases, or for a call past the first."""
    if type(answer) is not Scalar or not answer.tags & (Tag.HARNESS | Tag.COUNTER):
        return answer
    names_a_phase = any(_PHASE.search(known(leaf, str) or "") for leaf in leaves([left, right]))
    op, limit = (op, right) if left.tags & Tag.COUNTER else (_MIRRORED.get(op, op), left)
    counts_on = answer.tags & Tag.COUNTER and (op, known(limit, int)) not in _ABOUT_THE_FIRST_CALL
    return derived([answer], Tag.AIMED) if names_a_phase or counts_on else answer


def _from_a_count(result: Value, op: str, left: Value, right: Value) -> Value:
    """After more than a step of one, as in `calls // 5`, a test against 0 or 1 may be about any call."""
    if not result.tags & Tag.COUNTER or (op, known(right, int)) in _STEPS or (op, known(left, int)) == ("+", 1):
        return result
    if type(result) is Const:
        return Const(result.value, result.tags | Tag.AIMED)
    return Scalar(result.tags | Tag.AIMED, result.sources, result.within) if type(result) is Scalar else result


def as_function(sign: str) -> Model:
    return lambda m, arguments: operate(m, sign, arguments.get(0), arguments.get(1), arguments.at)


def _arithmetic(m: Machine, op: str, left: Value, right: Value, at: int, in_place: bool) -> Value:
    if m.handler and not m.native and _divides_by_zero(op, left, right):
        leave(m, m.handler, NONE)
    if isinstance(left, Const) and isinstance(right, Const):
        return _folded(m, op, left, right)
    if op in COMPARISONS and (settled := _settled_by_range(op, left, right)):
        return settled
    if isinstance(left, Choice) and isinstance(right, Const) and all(type(o) is Const for o, _ in left.options):
        return _distributed(left, lambda option: operate(m, op, option, right, at))
    left, right = present(left), present(right)
    for side, other, prefix in ((left, right, ""), (right, left, "r")):
        if isinstance(side, Instance) and (method := m.lookup(side, f"__{prefix}{(NAMES | COMPARISONS)[op]}__", at)):
            return m.call(method, Arguments([other], at=at, spelling=op))
    if m.native and Instance in (type(left), type(right)) and tensors_in([left, right], into_objects=True):
        return _overloaded_in_cpp(m, op, left, right, at)
    if op == "%" and known(left, str) is not None:
        return strings.interpolated(m, known(left, str), right, left.tags)
    if isinstance(left, Collection) or isinstance(right, Collection):
        return _on_collections(m, op, left, right, at, in_place)
    tensors = tensors_in([left, right])
    result = _on_tensors(m, op, left, right, tensors, at, in_place) if tensors else _on_scalars(m, op, left, right)
    if op in COMPARISONS and type(result) is Scalar and type(right) is Const and not right.tags:
        _forget_if_asked_before(m, result, at)
        result.tags |= Tag.LITERAL if result.sources and type(right.value) is int else 0
    if op in _ORDERS and type(result) is Scalar and result.sources and float in (type(known(left)), type(known(right))):
        result.tags |= Tag.THRESHOLD
    return result


def _overloaded_in_cpp(m: Machine, op: str, left: Value, right: Value, at: int) -> Value:
    """A struct that holds tensors may also be what a pointer or an iterator points at."""
    name, extension = f"operator{op}", m.scope.extension
    if isinstance(left, Instance) and name in left.cells:
        return m.call(left.cells[name], Arguments([right], at=at, spelling=name))
    if extension and name in extension.unit.functions and type(left) is type(right):
        return m.call(m.evaluate(tree.Name(at, name)), Arguments([left, right], at=at, spelling=name))
    return left if op in ("+", "-") and isinstance(right, (Const, Scalar)) else _on_scalars(m, op, left, right)


def _divides_by_zero(op: str, left: Value, right: Value) -> bool:
    is_number = known(left, (int, float)) is not None or (type(left) is Scalar and bool(left.tags & Tag.SIZE))
    return op in ("/", "//", "%") and is_number and known(right, (int, float)) == 0 and not right.tags


def _settled_by_range(op: str, left: Value, right: Value) -> Const | None:
    """A comparison with a literal that comes out the same for all that the other side can be."""
    ranged, literal = (left, right) if type(left) is Scalar else (right, left)
    number = None if literal.tags else known(literal, (int, float))
    if type(ranged) is not Scalar or ranged.within is None or number is None:
        return None
    low, high = ranged.within
    cases = (low, high, min(max(number, low), high))
    answers = {_FOLDS[op](*((case, number) if ranged is left else (number, case))) for case in cases}
    return Const(answers.pop(), ranged.tags) if len(answers) == 1 else None


def _forget_if_asked_before(m: Machine, answer: Scalar, at: int) -> None:
    """A kept setting is compared with a literal in every call, so that test does not tell a later call apart."""
    if m.call_number == 1:
        m.record.open_tests.add(at)
    elif at in m.record.open_tests:
        answer.tags &= ~Tag.FIRST_CALL


def _distributed(choice: Choice, action: Callable[[Value], Value]) -> Value:
    result = join([(action(option), path) for option, path in choice.options])
    if isinstance(result, (Choice, Scalar)):
        result.tags |= choice.tags
    return result


def _size_tags(op: str, left: Value, right: Value) -> int:
    tags = (left.tags | right.tags) & ~(Tag.COMPARED | (0 if op == "*" else Tag.EXTENT))
    if left.tags and right.tags:
        tags |= tensor_facts.on_a_repeat(op, tags)
    if op in ("==", "!="):
        for size, literal in ((left, right), (right, left)):
            if size.tags & Tag.SIZE and not literal.tags and (known(literal, int) or 0) >= _SMALLEST_SIZE:
                return tags | (Tag.EQUALS if op == "==" else Tag.DIFFERS)
    return tags


def _folded(m: Machine, op: str, left: Const, right: Const) -> Value:
    a, b, tags = left.value, right.value, _size_tags(op, left, right)
    if isinstance(a, Device) or isinstance(b, Device):
        if left.tags and right.tags:
            return Scalar(tags)
        a, b = (str(getattr(side, "type", side)).partition(":")[0] for side in (a, b))
    if op not in COMPARISONS and (isinstance(a, (str, bytes)) or isinstance(b, (str, bytes))):
        return strings.operate(m, op, left, right)
    try:
        if op in ("**", "<<", "*") and (abs(a) > 1 << 128 or abs(b) > (1 << 128 if op == "*" else 128)):
            return derived([left, right])
        if op == "/" and m.native and type(a) is int and type(b) is int:
            return Const(divide(a, b), tags)
        return Const(_FOLDS[op](a, b), tags)
    except (ArithmeticError, TypeError, ValueError):
        return derived([left, right])


def _on_scalars(m: Machine, op: str, left: Value, right: Value) -> Value:
    if op in ("==", "!=") and isinstance(left, Ref) and isinstance(right, Ref) and left.path == right.path:
        return Const(op == "==")
    if op == "/" and (method := _path_joiner(left)):
        return m.call(method, Arguments([right]))
    if op == "*" and isinstance(left, Ref) and left.path.startswith("ctypes.c_"):
        return Builtin(_array)
    if _leaves_unchanged(op, right):
        return left
    if op in ("+", "*") and _leaves_unchanged(op, left):
        return right
    result = derived([left, right])
    result.tags = (result.tags & ~_BY_OPERATOR) | (_size_tags(op, left, right) & _BY_OPERATOR)
    if result.sources:
        result.tags |= Tag.ARITHMETIC
    return result


def _array(m: Machine, given: Arguments) -> Value:
    return m.collection("list", given.all(), exact=bool(given.positional) and not given.rest)


def _path_joiner(item: Value) -> Value | None:
    if isinstance(item, Choice):
        found = [(method, path) for option, path in item.options if (method := _path_joiner(option))]
        return join(found) if found else None
    return item.members.get("joinpath") if isinstance(item, Handle) else None


def _leaves_unchanged(op: str, operand: Value) -> bool:
    number = None if operand.tags else known(operand, (int, float))
    return number is not None and number == {"+": 0, "-": 0, "*": 1, "/": 1}.get(op)


def _on_tensors(
    m: Machine, op: str, left: Value, right: Value, tensors: list[Tensor], at: int, in_place: bool
) -> Value:
    if all(tensor.pointer for tensor in tensors):
        is_rounded = op == "&" and (known(right, int) or 0) < 0
        if (op in ("+", "-") or is_rounded) and len(tensors) == 1:
            return tensors[0].address(whole=False)
        if (op, known(right, int)) in _ALIGNMENT_TESTS and tensor_facts.is_as_given(tensors[0]):
            return Const(0, Tag.LAYOUT)
        if op not in COMPARISONS and op != "%":
            escapes.note_lost_addresses(m, tensors, at)
        return Scalar(Tag.LAYOUT) if op in ("%", "&", "|") else tensor_facts.identity(m, [left, right], op)
    if m.native and op in ("+", "-") and tensors[0].pointer:
        # C++ adds only numbers to a pointer, so an argument that we took for a tensor is one.
        return tensors[0].address(whole=False)
    if op == "+" and not m.native and (pointers := [tensor for tensor in tensors if tensor.pointer]):
        # Offsets and an address make a table of pointers.
        table = escapes.note_table(m, m.step("move", op, at, tensors), pointers)
        return m.produce(table, [*tensors], None, None)
    if op not in ("+", "-", "*", "/", "//", "%", "**", "@") and all(tensor.parts is not None for tensor in tensors):
        return Scalar(Tag.SIZE)
    if op == "<<" and m.native:
        return left
    name = _TORCH_NAMES[op] + ("_" if in_place and isinstance(left, Tensor) else "")
    spelling = f"the operator {op}{'=' if in_place else ''}"
    result = tensor_ops.apply(m, name, Arguments([left, right], {}, at, spelling), method=False)
    if isinstance(result, Tensor) and all(tensor.parts is not None for tensor in tensors) and op != "@":
        result.parts = {} if result.parts is None else result.parts
        vague_inputs.note_unsure_op(m, tensors, result)
    else:
        vague_inputs.note_used_as_tensors(m, tensors if op == "@" else ())
    return result


def _identical(m: Machine, left: Value, right: Value) -> Value:
    if isinstance(right, Choice) and not isinstance(left, Choice):
        left, right = right, left
    if isinstance(left, Choice):
        return _distributed(left, lambda option: _identical(m, option, right))
    if isinstance(left, Const) and isinstance(right, Const):
        return Const(type(left.value) is type(right.value) and left.value == right.value, left.tags | right.tags)
    if is_sentinel(left) or is_sentinel(right):
        is_known = all(is_sentinel(side) or not isinstance(side, (Scalar, Opaque)) for side in (left, right))
        return Const(left is right) if is_known else derived([left, right])
    if not (is_none(left) or is_none(right)):
        return tensor_facts.identity(m, [left, right], "==")
    other = right if is_none(left) else left
    if isinstance(other, (Scalar, Opaque)) or (isinstance(other, Ref) and other.native):
        return derived([other])
    return Const(False, Tag.BUILD if isinstance(other, (Extension, Ref)) else 0)


def _on_collections(m: Machine, op: str, left: Value, right: Value, at: int, in_place: bool) -> Value:
    if isinstance(left, Collection) and isinstance(right, Collection):
        if op in ("==", "!="):
            same = equal(m, left, right, at)
            return same if op == "==" else operate_unary(m, "not", same, at)
        if op in ("+", "|"):
            items = Items(left.items.values + right.items.values, left.items.exact and right.items.exact)
            return (
                sequences.resized(m, left, items)
                if in_place and left.kind != "tuple"
                else sequences.like(m, left, items)
            )
        return _ordered(op, left, right)
    collection, other = (left, right) if isinstance(left, Collection) else (right, left)
    if isinstance(collection, Collection) and op in ("+", "*") and not isinstance(other, Tensor):
        count = known(other, int)
        if op == "*" and count is not None and count * len(collection.items.values) <= 256:
            return m.collection(collection.kind, collection.items.values * count, exact=collection.items.exact)
        added = sequences.iterate(m, other, at).values if op == "+" else ()
        return m.collection(collection.kind, collection.items.values + added, exact=False)
    if isinstance(other, Tensor) and not other.pointer and other.parts is None:
        return _on_tensors(m, op, left, right, [other], at, in_place)
    return tensor_facts.identity(m, [left, right])


def _ordered(op: str, left: Collection, right: Collection) -> Value:
    firsts = (*left.items.values[:1], *right.items.values[:1])
    if op in COMPARISONS and len(firsts) == 2 and _settled_by_range("==", *firsts):
        return _settled_by_range(op, *firsts) or Scalar()
    tags = derived([left, right]).tags
    numbers = [
        [known(item, int) for item in side.items.values] if side.items.exact else [None] for side in (left, right)
    ]
    if op not in COMPARISONS or None in numbers[0] + numbers[1] or any(i.tags & Tag.GUESS for i in left.items.values):
        return Scalar(tags)
    return Const(_FOLDS[op](*numbers), tags)


def operate_unary(m: Machine, op: str, operand: Value, at: int) -> Value:
    if op == "not":
        if isinstance(operand, Choice):
            return _distributed(operand, lambda option: operate_unary(m, op, option, at))
        test = truth(m, operand)
        holds = None if test.holds is None else not test.holds
        return test._replace(holds=holds, tags=negated(test.tags)).as_value()
    if op == "+":
        return operand
    if isinstance(tensor := present(operand), Tensor) and not tensor.pointer:
        arguments = Arguments([tensor], {}, at, f"the operator {op}")
        return tensor_ops.apply(m, "neg" if op == "-" else "bitwise_not", arguments, method=False)
    if (number := known(operand, (int, float) if op == "-" else int)) is not None:
        return Const(-number if op == "-" else ~number, operand.tags)
    return derived([operand], Tag.ARITHMETIC if operand.sources else 0)


def equal(m: Machine, left: Value, right: Value, at: int) -> Value:
    """As keys are compared: tensors by identity."""
    if isinstance(left, Const) and isinstance(right, Const):
        return operate(m, "==", left, right, at)
    if not (isinstance(left, Collection) and isinstance(right, Collection)):
        if left is right and not isinstance(left, (Tensor, Scalar, Choice, Opaque)):
            return Const(True)
        if isinstance(left, (Scalar, Choice, Ref)) and isinstance(right, (Const, Ref)):
            return operate(m, "==", left, right, at)
        return tensor_facts.identity(m, [tensor_facts.as_key(m, side) for side in (left, right)], "==")
    if left is right and left.kind != "tuple":
        return Const(True)
    if not (left.items.exact and right.items.exact):
        some = any_of(left.items.values), any_of(right.items.values[-1:])
        return tensor_facts.identity(m, [left, right, equal(m, *some, at)])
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
    items = sequences.iterate(m, item, at)
    answers = [truth(m, value).as_value() for value in items.values]
    return _combined(answers, stops_at=stops_at) if items.exact else derived(answers)


def contains(m: Machine, container: Value, wanted: Value, at: int) -> Value:
    container = sequences.contents(container)
    if (text := known(container, str)) is not None and (part := known(wanted, str)) is not None:
        return Const(part in text, container.tags | wanted.tags)
    if isinstance(container, Handle) and "__contains__" in container.members:
        return m.call(container.members["__contains__"], Arguments([wanted], at=at))
    if not isinstance(container, (Collection, Choice)):
        return derived([container, wanted])
    items = sequences.iterate(m, container, at)
    answers = [truth(m, equal(m, wanted, item, at)).as_value() for item in items.values]
    return _combined(answers, stops_at=True) if items.exact else derived([wanted, *answers])


def is_end(item: Value) -> bool:
    return isinstance(item, Collection) and item.kind == "end"


def operate_on_end(m: Machine, op: str, left: Value, right: Value, at: int) -> Value:
    if op in ("==", "!="):
        return operate(m, op, NONE if is_end(left) else left, NONE if is_end(right) else right, at)
    return before(m, Arguments([left], at=at)) if known(right, int) == 1 else left if known(right, int) else Scalar()


@models("std::prev")
def before(m: Machine, arguments: Arguments) -> Value:
    place = present(arguments.get(0))
    return m.item(place, Const(-1), arguments.at) if is_end(place) else place
