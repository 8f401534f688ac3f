"""The tree of modules, as code sees it that walks a model and swaps its layers for its own."""

from auditor.static.flow import containers
from auditor.static.flow.joins import any_of
from auditor.static.flow.machine import Machine
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Closure,
    Collection,
    Const,
    Instance,
    Layer,
    Scalar,
    Value,
    fixed,
    known,
    leaves,
    options_of,
    present,
)

WALKS = ("children", "named_children", "modules", "named_modules")
_MOST_MODULES = 200


def is_composite(layer: Layer) -> bool:
    """A library's module that is made of others, which we do not know."""
    return not layer.name.startswith("torch.") or "Transformer" in layer.name


def part_of(m: Machine, layer: Layer) -> Layer:
    part = Layer(layer.name, m.cells(), Arguments([]))
    part.cells["'whole"] = _whole(layer)
    return part


def _whole(layer: Layer) -> Layer:
    whole: Layer = layer.cells.get("'whole", layer)
    return whole


def _is_module(item: Value) -> bool:
    if isinstance(item, Collection):
        return item.kind == "sequential" or "'holds modules" in item.cells
    return isinstance(item, (Layer, Instance))


def _children(m: Machine, module: Value) -> list[tuple[Value, Value]]:
    if isinstance(module, Layer) and is_composite(module):
        return [(Scalar(), part_of(m, module))]
    if not isinstance(module, Collection):
        members = [(name, present(item)) for name, item in getattr(module, "cells", {}).items() if name[0] != "'"]
        return [(Const(name), item) for name, item in members if _is_module(item)]
    if module.kind == "dict":
        return [containers.split_pair(pair) for pair in module.items.values]
    return [(Const(str(n)) if module.items.exact else Scalar(), item) for n, item in enumerate(module.items.values)]


def walk(m: Machine, module: Value, method: str) -> Value:
    """One of `WALKS`."""
    found = _children(m, module)
    if method.endswith("modules"):
        seen = {module}
        for name, child in found:
            if child not in seen and isinstance(name, Const) and len(found) < _MOST_MODULES:
                found += [(_dotted(name, inner), item) for inner, item in _children(m, child)]
            seen.add(child)
        found.insert(0, (Const(""), module))
    m.spend(len(found))
    items = [fixed("tuple", pair) if method.startswith("named") else pair[1] for pair in found]
    return fixed("list", items, exact=all(isinstance(name, Const) for name, _ in found))


def _dotted(outer: Value, inner: Value) -> Value:
    names = known(outer, str), known(inner, str)
    return Scalar() if None in names else Const(".".join(names))


def named(m: Machine, module: Value, arguments: Arguments) -> Value:
    """`get_submodule`."""
    path = known(arguments.get(0), str)
    if path is None:
        return any_of(containers.iterate(m, walk(m, module, "modules"), arguments.at).values)
    for name in filter(None, path.split(".")):
        module = m.member(module, name, arguments.at)
    return module


def attach(m: Machine, owner: Value, name: str, item: Value) -> None:
    """What setting a member means to a module that calls its parts by itself."""
    if isinstance(owner, Layer) and is_composite(owner) and (name != "forward" or "'whole" in owner.cells):
        graft(m, owner, item)
    stages = owner.cells.get("'base") if isinstance(owner, Instance) and name not in owner.cells else None
    if isinstance(stages, Collection) and stages.kind == "sequential" and _is_module(item):
        containers.append(m, stages, item)


def graft(m: Machine, layer: Layer, item: Value) -> Value:
    """Put something in place of a part of a composite layer."""
    cells = _whole(layer).cells
    for own in options_of(item):
        earlier = _grafts(layer)
        if isinstance(own, (Instance, Closure, Builtin)) and not any(_kind(own) is _kind(each) for each in earlier):
            m.store.set(cells, "'grafts", fixed("tuple", [*earlier, own], exact=False))
    return NONE


def _grafts(layer: Layer) -> list[Value]:
    return list(leaves([_whole(layer).cells.get("'grafts", fixed("tuple", []))]))


def _kind(item: Value) -> Value:
    return item.cls if isinstance(item, Instance) else item


def run_grafts(m: Machine, layer: Layer, flowing: Value, arguments: Arguments) -> list[Value]:
    """We cannot see where the library calls them, so each is given the data that flows through it."""
    cells = _whole(layer).cells
    grafts, results, path = _grafts(layer), [], m.path
    if not grafts:
        return []
    # A graft may itself call a part that it replaced.
    m.store.set(cells, "'grafts", fixed("tuple", []))
    for own in grafts:
        with m.setting(handler=None):
            results.append(m.call(own, arguments.only(flowing)))
        m.alive, m.path = True, path
    m.store.set(cells, "'grafts", fixed("tuple", grafts, exact=False))
    return results
