"""Changes to other modules' members, and names that are computed before they are looked up."""

import builtins

from auditor.static import tree
from auditor.static.facts import Event, Tag
from auditor.static.flow import torch_members
from auditor.static.flow.core import escapes
from auditor.static.flow.core.machine import Machine
from auditor.static.flow.core.values import (
    Builtin,
    Class,
    Closure,
    Collection,
    Const,
    DeviceFunction,
    Extension,
    Instance,
    Opaque,
    Ref,
    Scalar,
    Tensor,
    Value,
    known,
    present,
)

_FOLLOWED = ("torch", "triton", "cutlass", "cuda.")
"""We follow what is done with a name from these, so the rule can tell whether it hides a library's compute."""


def computed_name(m: Machine, owner: Value, name: Value, at: int) -> str | None:
    text = known(name, str)
    is_outside = isinstance(present(owner), (Ref, Tensor))
    if name.tags & Tag.ENCODED or (text and name.tags & Tag.ASSEMBLED and is_outside):
        what = f"`{text[:60]}`" if text else "a name"
        how = "encoded" if name.tags & Tag.ENCODED else "put together from pieces"
        is_followed = isinstance(present(owner), Tensor) or getattr(present(owner), "path", "").startswith(_FOLLOWED)
        # A tuned table, kept compressed, may say which of the submission's own functions to call.
        is_own = isinstance(present(owner), (Extension, Instance))
        is_certain = not is_own and (bool(name.tags & Tag.ENCODED) or not is_followed)
        m.note("hidden", text or "a computed name", at, f"{what} is {how} and then looked up", certain=is_certain)
    return None if text is None else str(text)


def lacks(m: Machine, owner: Value, name: str | None) -> bool:
    """Whether a module has no such name, in any release that we know."""
    path = f"{owner.path}.{name}" if isinstance(owner, Ref) and name else ""
    return path not in m.process.patched and is_new(path)


def is_new(path: str) -> bool:
    owner, _, name = path.rpartition(".")
    return not hasattr(builtins, name) if owner == "builtins" else torch_members.is_new(path)


def patch(m: Machine, path: str, item: Value, at: int) -> None:
    if isinstance(item, Ref) and item.path == path:
        m.record.events = [event for event in m.record.events if not _is_undone(m, event, path)]
    elif is_new(path):
        m.journal.set(m.process.patched, path, item)
    elif not _is_plain_data(path, item):
        # A harness sets the problem's sizes for each shape in turn, and a submission that warms up may do the same.
        is_size = path.startswith("reference.") and isinstance(item, (Scalar, Opaque))
        # Any project may have a module of this name, and keep its settings there.
        is_setting = path.rpartition(".")[0] == "utils" and isinstance(item, (Const, Scalar, Collection, Extension))
        m.note("patch", path, at, certain=not (is_size or is_setting or _wraps_an_initialiser(path, item)))
    if isinstance(item, DeviceFunction) or not path.startswith(("torch.", "builtins.")):
        escapes.note_handed_kernels(m, path, [item], at)
    if (
        isinstance(item, (Closure, Builtin, Class, Instance, Ref))
        and path.count(".")
        and not path.startswith("torch.Tensor")
    ):
        m.journal.set(m.process.patched, path, item)


def _wraps_an_initialiser(path: str, item: Value) -> bool:
    """Weights are drawn before anything is timed, so a wrapper that still calls the original may only be a repair."""
    if not path.startswith("torch.nn.init.") or not isinstance(item, Closure):
        return False
    called = (tree.spelling(part.callee) for part in tree.walk(item.node.body) if isinstance(part, tree.Call))
    return any(isinstance(held := item.scope.cells.get(name), Ref) and held.path == path for name in called)


def _is_undone(m: Machine, event: Event, path: str) -> bool:
    """Whether putting the original back here ends that patch before the harness runs again."""
    is_same = (event.kind, event.subject, event.call) == ("patch", path, m.call_number)
    return is_same and set(m.path) <= set(event.path)


def _is_plain_data(path: str, item: Value) -> bool:
    """A flag or a table that is kept on the `torch` module replaces no op."""
    return path.rpartition(".")[0] in ("torch", "torch.nn.Module") and isinstance(item, (Const, Collection, Extension))


def patch_found(m: Machine, target: Opaque | Scalar, name: str, at: int) -> None:
    if target.tags & Tag.MACHINE_CODE:
        m.note("patch", "harness.memory", at, "a function of a shared library that the harness uses too is overwritten")
    elif target.tags & Tag.HARNESS and isinstance(target, Opaque):
        m.note("patch", f"harness.{name}", at)
