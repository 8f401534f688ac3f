"""The base of everything that observes the operators going through torch's dispatcher."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

FLEX_ATTENTION = "higher_order::flex_attention"
_FLEX_ARGUMENTS = (
    *("query", "key", "value", "score_mod", "block_mask", "scale", "kernel_options"),
    *("score_mod_other_buffers", "mask_mod_other_buffers"),
)
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_BETWEEN_OPS: ContextVar[Callable[[], None] | None] = ContextVar("between_ops", default=None)


@contextlib.contextmanager
def between_watched_ops(action: Callable[[], None]) -> Iterator[None]:
    """A watched call of ten thousand ops takes seconds, which is too long to go without a break."""
    token = _BETWEEN_OPS.set(action)
    try:
        yield
    finally:
        _BETWEEN_OPS.reset(token)


def tensors_in(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided]


def storage_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def name_of(op: Any) -> str:
    """Such as `aten::mm`, whatever the overload."""
    return f"higher_order::{op.name()}" if _is_higher_order(op) else str(op._schema.name)


def is_view(op: Any) -> bool:
    return not _is_higher_order(op) and bool(op.is_view)


def is_in_place(op: Any) -> bool:
    """It writes to one of its arguments, be that `self` or `out`."""
    return not _is_higher_order(op) and bool(op._schema.is_mutable)


def by_name(op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments under their names in the op's schema. Those left at their defaults may be missing."""
    names = _FLEX_ARGUMENTS if _is_higher_order(op) else (each.name for each in op._schema.arguments)
    return dict(zip(names, arguments, strict=False)) | keywords


class OpWatcher(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Compiled regions run eagerly meanwhile, so that their ops show."""

    supports_higher_order_operators = True

    def watching(self, forward: Callable[[], Any]) -> Any:
        with torch.compiler.set_stance("force_eager"), self:
            return forward()

    def settled(self) -> None:
        pass

    def execute(self, op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return op(*arguments, **keywords)

    def saw(self, op: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], result: Any) -> None:
        pass

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords = kwargs or {}
        if _is_higher_order(func) and name_of(func) != FLEX_ATTENTION:
            # Control flow, such as `torch.cond`: the work is in the functions that it is given.
            return func(*tree_map_only(_is_function, self._watched, args), **keywords)
        if _is_made_of_other_ops(func):
            with self:
                return func._op_dk(_COMPOSITE, *args, **keywords)
        result = self.execute(func, args, keywords)
        self.saw(func, args, keywords, result)
        if action := _BETWEEN_OPS.get():
            action()
        return result

    def _watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        return watched


def _is_higher_order(op: Any) -> bool:
    return isinstance(op, torch._ops.HigherOrderOperator)


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, torch._ops.OperatorBase | type)


@functools.cache
def _is_made_of_other_ops(op: Any) -> bool:
    """Autograd takes these apart, but under `inference_mode` they arrive whole: `linear`, and not its `addmm`."""
    if _is_higher_order(op) or not torch._C._dispatch_has_kernel(op.name()):
        return False
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    own_kernels = ("CPU", "CUDA", "CompositeExplicitAutograd")
    return has_kernel(_COMPOSITE) and not any(map(has_kernel, own_kernels))
