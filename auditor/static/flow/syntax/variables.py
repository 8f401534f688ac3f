"""Names, imports and assignment statements."""

import builtins
import sys

from auditor.static import tree
from auditor.static.facts import Tag
from auditor.static.flow.core import scopes
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine, evaluates
from auditor.static.flow.core.scopes import REFERENCE_NAMES
from auditor.static.flow.core.values import NONE, Cells, Const, Ref, Scope, Value, VariableRef, known
from auditor.static.flow.libraries import python_names
from auditor.static.flow.native import cpp_names, exports
from auditor.static.flow.semantics import assignment, imports, operators

_BUILTINS = frozenset(vars(builtins))


@evaluates(tree.Name)
def _name(m: Machine, node: tree.Name) -> Value:
    name = node.id
    scope: Scope | None = m.scope
    while scope is not None:
        held: Value | None = scope.cells.get(name)
        if held is not None:
            return held.cells.get(held.key, NONE) if type(held) is VariableRef and held.transparent else held
        scope = scope.parent
    if m.scope.extension is not None:
        return cpp_names.resolve(m, m.scope.extension, node)
    if name in _BUILTINS or name == "__builtins__":
        return Ref("builtins" if name == "__builtins__" else f"builtins.{name}")
    if name in REFERENCE_NAMES:
        return Ref(REFERENCE_NAMES[name])
    for module in reversed(scopes.module_scope(m).star_imports):
        if module not in sys.stdlib_module_names or hasattr(sys.modules.get(module), name):
            return python_names.resolve(m, f"{module}.{name}", node.at)
    return exports.exported_elsewhere(m, name, node.at) or m.opaque(name, node.at)


@evaluates(tree.Import)
def _import(m: Machine, node: tree.Import) -> None:
    module = imports.import_module(m, node.module, node.at)
    if node.member != "*":
        assignment.bind(
            m, node.name, imports.import_member(m, node.module, node.member, node.at) if node.member else module
        )
    elif isinstance(module, Ref):
        scopes.module_scope(m).star_imports += (node.module,)
    else:
        for name, item in list(getattr(module, "cells", {}).items()):
            if not name.startswith("_"):
                assignment.bind(m, name, item)


@evaluates(tree.Outer)
def _outer(m: Machine, node: tree.Outer) -> None:
    for name in node.names:
        slot = VariableRef(scopes.module_scope(m).cells, name) if node.is_global else scopes.find_variable(m, name)
        if slot and slot.cells is not m.scope.cells:
            m.scope.cells[name] = VariableRef(slot.cells, slot.key, transparent=True)


@evaluates(tree.Assign)
def _assignment(m: Machine, node: tree.Assign) -> Value:
    item = m.evaluate(node.value)
    if node.op and isinstance(target := node.targets[0], tree.Index) and m.native:
        item = operators.operate(m, node.op, m.evaluate(target), item, node.at)
    elif node.op:
        item = operators.operate(m, node.op, m.evaluate(node.targets[0]), item, node.at, in_place=True)
    if m.call_number > 1 and item.tags & Tag.COUNTER and (node.op or _mentions(node.value, node.targets[0])):
        m.note("count", "", node.at)
    for target in node.targets:
        assignment.assign(m, target, _as_count(m, node, item) if _counts_calls(m, node, target, item) else item)
    return item


def _as_count(m: Machine, node: tree.Assign, number: Value) -> Value:
    """The first call's count is known. The second call stands for all the later ones."""
    if m.call_number > 1:
        return derived([number], Tag.COUNTER)
    # One that starts far from zero, as a countdown does, gets there in a later call than the first.
    counts_up = (node.op or getattr(node.value, "op", None)) == "+"
    starts_at_zero = known(number) in ((0, 1, 2) if counts_up else (0,))
    return Const(known(number), number.tags | Tag.COUNTER | (0 if starts_at_zero else Tag.AIMED))


def _counts_calls(m: Machine, node: tree.Assign, target: tree.Node, item: Value) -> bool:
    """Whether a number that outlives the call is updated from itself."""
    if not m.call_number or known(item, int) is None:
        return False
    if not node.op and not (isinstance(node.value, (tree.Binary, tree.Unary)) and _mentions(node.value, target)):
        return False
    if isinstance(target, tree.Name):
        cells: Cells | None = slot.cells if (slot := scopes.find_variable(m, target.id)) else None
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
