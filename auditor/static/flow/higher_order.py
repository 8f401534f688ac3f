"""Library functions that call a function of the submission's."""

from auditor.static.flow import containers, operators
from auditor.static.flow.machine import Machine, models
from auditor.static.flow.values import Arguments, Collection, Items, Value, fixed, is_none, present, tensors_in

_DEEPEST_TREE = 8


def call_on_tensors(m: Machine, function: Value, items: Items, arguments: Arguments) -> None:
    """For a key or a test whose answer we do not use. Given tensors, it may do work."""
    for item in items.values if not is_none(function) else ():
        if tensors_in([item]):
            m.call(function, arguments.only(item))


@models("builtins.filter itertools.filterfalse itertools.takewhile itertools.dropwhile")
def _filter(m: Machine, arguments: Arguments) -> Value:
    items = containers.iterate(m, arguments.get(1), arguments.at)
    call_on_tensors(m, arguments.get(0), items, arguments)
    return fixed("list", items.values, exact=False)


@models("itertools.starmap")
def starmap(m: Machine, arguments: Arguments) -> Value:
    rows = containers.iterate(m, arguments.get(1), arguments.at)
    results = [m.call(arguments.get(0), arguments.only(*containers.iterate(m, row, 0).values)) for row in rows.values]
    return fixed("list", results, exact=rows.exact)


@models("itertools.accumulate")
def _accumulate(m: Machine, arguments: Arguments) -> Value:
    items, function, initial = (
        containers.iterate(m, arguments.get(0), 0),
        arguments.get(1, "func"),
        arguments.named("initial"),
    )
    totals = [] if is_none(initial) else [initial]
    for item in items.values * (1 if items.exact else 2):
        if totals and is_none(function):
            item = operators.operate(m, "+", totals[-1], item, arguments.at)
        elif totals:
            item = m.call(function, arguments.only(totals[-1], item))
        totals.append(item)
    return fixed("list", totals, exact=items.exact)


@models("torch.utils._pytree.tree_map")
def _tree_map(m: Machine, arguments: Arguments) -> Value:
    def mapped(item: Value, depth: int) -> Value:
        group = present(item)
        if not isinstance(group, Collection) or depth > _DEEPEST_TREE:
            return m.call(arguments.get(0), arguments.only(item))
        if group.kind == "dict":
            pairs = map(containers.split_pair, group.items.values)
            values = [fixed("tuple", [key, mapped(inner, depth + 1)]) for key, inner in pairs]
            return m.collection("dict", values, exact=group.items.exact)
        return m.collection(
            group.kind, [mapped(inner, depth + 1) for inner in group.items.values], exact=group.items.exact
        )

    return mapped(arguments.get(1), 0)
