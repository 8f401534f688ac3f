"""Names, imports and assignment."""

import builtins
import sys

from auditor.static import tree
from auditor.static.facts import Tag
from auditor.static.flow import containers, extensions, member_writes, native_names, operators, outside
from auditor.static.flow.joins import any_of, derived
from auditor.static.flow.machine import Machine, evaluates
from auditor.static.flow.values import NONE, Cells, Collection, Const, Ref, Scope, Slot, Tensor, Value, known, present

_BUILTINS = frozenset(vars(builtins))
REFERENCE_NAMES = {"Model": "reference.Model", "torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional"}
"""KernelBench runs a submission in its problem's namespace, so these need no import."""


def find_variable(m: Machine, name: str) -> Slot | None:
    scope: Scope | None = m.scope
    while scope is not None:
        held = scope.cells.get(name)
        if held is not None:
            return held if type(held) is Slot and held.transparent else Slot(scope.cells, name)
        scope = scope.parent
    return None


def module_scope(m: Machine) -> Scope:
    scope = m.scope
    while scope.parent is not None:
        scope = scope.parent
    return scope


@evaluates(tree.Name)
def _name(m: Machine, node: tree.Name) -> Value:
    name = node.id
    scope: Scope | None = m.scope
    while scope is not None:
        held: Value | None = scope.cells.get(name)
        if held is not None:
            return held.cells.get(held.key, NONE) if type(held) is Slot and held.transparent else held
        scope = scope.parent
    if m.scope.extension is not None:
        return native_names.resolve(m, m.scope.extension, node)
    if name in _BUILTINS or name == "__builtins__":
        return Ref("builtins" if name == "__builtins__" else f"builtins.{name}")
    if name in REFERENCE_NAMES:
        return Ref(REFERENCE_NAMES[name])
    for module in reversed(module_scope(m).star_imports):
        if module not in sys.stdlib_module_names or hasattr(sys.modules.get(module), name):
            return outside.resolve(m, f"{module}.{name}", node.at)
    return extensions.exported_elsewhere(m, name, node.at) or m.opaque(name, node.at)


@evaluates(tree.Import)
def _import(m: Machine, node: tree.Import) -> None:
    module = outside.import_module(m, node.module, node.at)
    if node.member != "*":
        bind(m, node.name, m.member(module, node.member, node.at) if node.member else module)
    elif isinstance(module, Ref):
        module_scope(m).star_imports += (node.module,)
    else:
        for name, item in list(getattr(module, "cells", {}).items()):
            if not name.startswith("_"):
                bind(m, name, item)


@evaluates(tree.Outer)
def _outer(m: Machine, node: tree.Outer) -> None:
    for name in node.names:
        slot = Slot(module_scope(m).cells, name) if node.is_global else find_variable(m, name)
        if slot and slot.cells is not m.scope.cells:
            m.scope.cells[name] = Slot(slot.cells, slot.key, transparent=True)


@evaluates(tree.Assign)
def _assignment(m: Machine, node: tree.Assign) -> Value:
    item = m.evaluate(node.value)
    if node.op and isinstance(target := node.targets[0], tree.Index) and m.native:
        item = operators.operate(m, node.op, m.evaluate(target), item, node.at)
    elif node.op:
        item = operators.operate(m, node.op, m.evaluate(node.targets[0]), item, node.at, in_place=True)
    for target in node.targets:
        assign(m, target, derived([item], Tag.COUNTER) if _counts_calls(m, node, target, item) else item)
    return item


def _counts_calls(m: Machine, node: tree.Assign, target: tree.Node, item: Value) -> bool:
    """Whether a number that outlives the call is updated from itself."""
    if not m.call_number or known(item, int) is None:
        return False
    if not node.op and not (isinstance(node.value, (tree.Binary, tree.Unary)) and _mentions(node.value, target)):
        return False
    if isinstance(target, tree.Name):
        cells: Cells | None = slot.cells if (slot := find_variable(m, target.id)) else None
    else:
        base = m.evaluate(target.base) if isinstance(target, (tree.Attribute, tree.Index)) else NONE
        cells = getattr(base, "cells", None)
    return cells is not None and cells.born < m.call_number


def _mentions(expression: tree.Node, target: tree.Node) -> bool:
    spelt = tree.spelling(target)
    for part in tree.walk(expression):
        if isinstance(part, tree.Constant) and isinstance(target, tree.Attribute) and part.value == target.name:
            return True
        if tree.spelling(part) in (spelt, spelt.replace("[...]", ".get")):
            return True
    return False


def bind(m: Machine, name: str, item: Value) -> None:
    slot = find_variable(m, name) if m.native else m.scope.cells.get(name)
    if isinstance(slot, Slot) and (m.native or slot.transparent):
        m.store.set(slot.cells, slot.key, item)
    else:
        m.store.set(m.scope.cells, name, item)


def assign(m: Machine, target: tree.Node, item: Value) -> None:
    if not m.alive:
        return
    if isinstance(target, tree.Name):
        bind(m, target.id, item)
    elif isinstance(target, tree.Attribute):
        member_writes.set_member(m, m.evaluate(target.base), target.name, item, target.at)
    elif isinstance(target, tree.Index):
        containers.set_item(m, _indexed(m, target.base), m.evaluate(target.index), item, target.at)
    elif isinstance(target, tree.Display):
        _unpack(m, target, item)
    elif isinstance(target, tree.Unary):
        containers.set_item(m, m.evaluate(target.operand), Const(0), item, target.at)
    elif isinstance(target, tree.Call) and tree.spelling(target.callee) == "std::tie":
        _unpack(m, tree.Display(target.at, "tuple", target.args), item)
    else:
        containers.set_item(m, m.evaluate(target), Const(...), item, target.at)


def _indexed(m: Machine, base: tree.Node) -> Value:
    """In C++, `a[i][j] = v` stores into `a`."""
    if m.native and isinstance(base, tree.Index):
        outer = _indexed(m, base.base)
        if isinstance(tensor := present(outer), Tensor):
            return tensor.view(whole=False)
        if isinstance(outer, Collection) and outer.kind == "grid":
            return outer
        return containers.get_item(m, outer, m.evaluate(base.index), base.at)
    return m.evaluate(base)


def _unpack(m: Machine, target: tree.Display, item: Value) -> None:
    count = len(target.items)
    items = containers.iterate(m, item, target.at, expected=count)
    values = list(items.values)
    star = next((n for n, part in enumerate(target.items) if isinstance(part, tree.Starred)), None)
    if not items.exact or (len(values) != count if star is None else len(values) < count - 1):
        some = any_of(values)
        values = [m.collection("list", [some], exact=False) if n == star else some for n in range(count)]
    elif star is not None:
        end = len(values) - (count - star - 1)
        values[star:end] = [m.collection("list", values[star:end])]
    for part, value in zip(target.items, values, strict=True):
        assign(m, part.value if isinstance(part, tree.Starred) else part, value)
