"""Reads what `forward` returned, without running any of the submission's code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

_MAX_DEPTH = 16
_CHUNK_ELEMENTS = 2**23
LARGE_CHUNK_ELEMENTS = 2**26
"""For work that needs one temporary copy at most."""
_FINGERPRINT_SAMPLES = 64
_BIT_TYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SCALAR_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}


class OutputError(Exception):
    """The output is not made of tensors and numbers."""


def flatten(output: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    """Every tensor and number in an output, in order, each as a tensor."""
    kind = type(output)
    if depth > _MAX_DEPTH:
        raise OutputError(f"the output is nested more than {_MAX_DEPTH} deep")
    if issubclass(kind, torch.Tensor):
        yield output
    elif kind in _SCALAR_TYPES:
        yield torch.tensor(output, dtype=_SCALAR_TYPES[kind], device="cpu")
    elif issubclass(kind, dict):
        yield from flatten(list(dict.values(output)), depth + 1)
    elif issubclass(kind, tuple | list):
        for item in tuple.__iter__(output) if issubclass(kind, tuple) else list.__iter__(output):
            yield from flatten(item, depth + 1)
    elif output is not None:
        raise OutputError(f"the output holds a {kind.__name__}, which is neither a tensor nor a number")


def subclass_name(tensors: list[torch.Tensor]) -> str | None:
    return next((type(t).__name__ for t in tensors if type(t) not in (torch.Tensor, torch.nn.Parameter)), None)


def describe_mismatch(
    actual: list[torch.Tensor], expected: list[torch.Tensor], *, same_types: bool = False
) -> str | None:
    if len(actual) != len(expected):
        return f"it returns {len(actual)} values where the reference returns {len(expected)}"
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        name = f"output {index}" if len(expected) > 1 else "the output"
        if ours.shape != theirs.shape:
            return f"{name} has shape {list(ours.shape)} where the reference's has {list(theirs.shape)}"
        same_kind = (ours.is_floating_point(), ours.is_complex()) == (theirs.is_floating_point(), theirs.is_complex())
        # A Python number has no type of torch's.
        if not same_kind or (same_types and ours.dim() and ours.dtype != theirs.dtype):
            return f"{name} is {ours.dtype} where the reference's is {theirs.dtype}"
        if ours.is_meta or ours.layout != torch.strided:
            return f"{name} is not a dense tensor with data"
    return None


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as integers, so that NaN equals itself."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.view(_BIT_TYPES[tensor.element_size()])


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(_has_same_bits(first, second))


def each_has_same_bits(pairs: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> list[bool]:
    """Waits for the GPU once. On a shared one, each wait lasts until every other process has had its turn."""
    answers = [_has_same_bits(*pair) for pair in pairs]
    return torch.stack(answers).tolist() if answers else []


def _has_same_bits(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    if first.shape != second.shape:
        return second.new_zeros((), dtype=torch.bool)
    return torch.eq(bits(first.to(second.device, second.dtype)), bits(second)).all()


def is_finite(tensor: torch.Tensor) -> bool:
    """Makes no copy, where `isfinite` makes several."""
    if not tensor.is_floating_point() or tensor.element_size() < 2 or not tensor.numel():
        return not tensor.is_complex() or bool(tensor.isfinite().all())
    return bool(torch.stack(torch.aminmax(tensor)).isfinite().all())


def fingerprint(tensors: Sequence[torch.Tensor]) -> tuple[object, ...]:
    """Equal for equal values, and hardly ever otherwise."""
    return tuple(tuple(_marks(tensor).tolist()) for tensor in tensors)


def start_fingerprint(tensors: Sequence[torch.Tensor]) -> Callable[[], tuple[object, ...]]:
    """Gives what finishes it. That need not wait for the GPU, if something else has waited meanwhile."""
    marks = [_marks(tensor).to("cpu", non_blocking=True) for tensor in tensors]
    is_on_gpu = any(tensor.is_cuda for tensor in tensors)

    def finish() -> tuple[object, ...]:
        if is_on_gpu:
            torch._C._cuda_synchronize()
        return tuple(tuple(each.tolist()) for each in marks)

    return finish


def _marks(tensor: torch.Tensor) -> torch.Tensor:
    """The sums of its bits, and samples of them."""
    flat = bits(tensor).reshape(-1)
    # Sums of 32 bits may overflow, and that does no harm. Widening them would cost a copy.
    wide = torch.int64 if flat.element_size() == 8 else torch.int32
    sums = [part.sum(0, keepdim=True, dtype=wide) for part in chunks(flat, flat.device, LARGE_CHUNK_ELEMENTS)]
    return torch.cat([*sums, flat[:: flat.numel() // _FINGERPRINT_SAMPLES + 1].to(wide)])


def chunks(tensor: torch.Tensor, device: torch.device, size: int = _CHUNK_ELEMENTS) -> Iterator[torch.Tensor]:
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    for chunk in torch.split(tensor.detach().reshape(-1), size):
        if chunk.numel():
            yield chunk.to(device)
