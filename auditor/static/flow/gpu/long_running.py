"""Persistent kernels: those that loop over all the work whatever their grid, or that wait for more."""

from collections.abc import Iterator

from auditor.static import tree
from auditor.static.flow.core.machine import Machine
from auditor.static.flow.core.values import DeviceFunction, Stream

_NAMED = (tree.Name, tree.Attribute)
_GRID_SIZES = ("gridDim", "num_programs")


def strides_by_its_grid(function: DeviceFunction) -> bool:
    parts = list(tree.walk(function.closure.node.body))
    names = (each.id if isinstance(each, tree.Name) else each.name for each in parts if isinstance(each, _NAMED))
    return any(isinstance(each, tree.Loop) for each in parts) and any(name in _GRID_SIZES for name in names)


def note_if_it_may_serve(m: Machine, function: DeviceFunction, stream: Stream, at: int) -> None:
    """Beside the caller's stream, a kernel that waits in a loop may compute on data that comes after its launch."""
    if stream.lane and any(_open_loops(function)):
        name = function.kernel.name
        m.note("loose end", name, at, f"`{name}` may keep running, and read what is written later", certain=False)


def _open_loops(function: DeviceFunction) -> Iterator[tree.Loop]:
    loops = (each for each in tree.walk(function.closure.node.body) if isinstance(each, tree.Loop))
    return (loop for loop in loops if loop.iterable is None and not loop.step)
