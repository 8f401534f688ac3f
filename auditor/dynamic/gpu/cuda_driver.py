"""The few CUDA driver calls that torch does not offer.

Memory is shared through a file descriptor, not CUDA IPC: that works across namespaces, and it shares exactly one
allocation, where torch's IPC shares the whole cached segment round a tensor.
"""

import contextlib
import ctypes
import functools
import weakref
from typing import Any

import torch

_PINNED = _POSIX_FD = _ON_DEVICE = 1
_READ_WRITE = 3
_OUT_OF_MEMORY = 2
_u64 = ctypes.c_uint64


class DriverError(RuntimeError):
    pass


class _Properties(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("handle_types", ctypes.c_int),
        ("location_type", ctypes.c_int),
        ("location_id", ctypes.c_int),
        ("windows_metadata", ctypes.c_void_p),
        ("flags", _u64),
    )


@functools.cache
def _driver() -> ctypes.CDLL:
    # Makes torch's context current in this thread.
    torch.cuda.synchronize()
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise DriverError(f"CUDA error{': out of memory' if status == _OUT_OF_MEMORY else f' {status}'} from {name}")


def allocate_shareable(size: int) -> tuple[int, int]:
    """A descriptor for at least `size` bytes of GPU memory, and the size that it really has."""
    properties = ctypes.byref(_Properties(_PINNED, _POSIX_FD, _ON_DEVICE, 0))
    granule, handle, fd = _u64(), _u64(), ctypes.c_int()
    _call("cuMemGetAllocationGranularity", ctypes.byref(granule), properties, 0)
    size = -(-size // granule.value) * granule.value
    _call("cuMemCreate", ctypes.byref(handle), _u64(size), properties, _u64(0))
    try:
        _call("cuMemExportToShareableHandle", ctypes.byref(fd), handle, _POSIX_FD, _u64(0))
    finally:
        _call("cuMemRelease", handle)
    return fd.value, size


def fill(address: int, size: int, byte: int) -> None:
    """After the work that torch's current stream holds."""
    stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(0))
    _call("cuMemsetD8Async", _u64(address), ctypes.c_ubyte(byte), _u64(size), stream)


def unpin_l2() -> None:
    """Lines that a kernel has marked as persisting would outlive a flush. Some GPUs have no such lines."""
    with contextlib.suppress(DriverError):
        _call("cuCtxResetPersistingL2Cache")


def function_name(handle: int) -> bytes:
    """Mangled. A driver from before CUDA 12.3 cannot say."""
    name = ctypes.c_char_p()
    if not hasattr(_driver(), "cuFuncGetName"):
        raise DriverError("this driver has no cuFuncGetName")
    _call("cuFuncGetName", ctypes.byref(name), ctypes.c_void_p(handle))
    return name.value or b""


class PlainMemory:
    """Outside torch's allocator, where it would pin a large cached segment. Freed with its last tensor."""

    def __init__(self, size: int) -> None:
        address = _u64()
        _call("cuMemAlloc_v2", ctypes.byref(address), _u64(size))
        weakref.finalize(self, _driver().cuMemFree_v2, address).atexit = False
        self.__cuda_array_interface__ = _as_bytes(address.value, size)

    def as_tensor(self) -> torch.Tensor:
        return torch.as_tensor(self, device="cuda")


def _as_bytes(address: int, size: int) -> dict[str, Any]:
    return {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}


class SharedMemory:
    """A mapping of such a descriptor, which `torch.as_tensor` takes as bytes."""

    def __init__(self, fd: int, size: int) -> None:
        self._address, self._size, handle = _u64(), _u64(size), _u64()
        _call("cuMemImportFromShareableHandle", ctypes.byref(handle), ctypes.c_void_p(fd), _POSIX_FD)
        _call("cuMemAddressReserve", ctypes.byref(self._address), self._size, _u64(0), _u64(0), _u64(0))
        _call("cuMemMap", self._address, self._size, _u64(0), handle, _u64(0))
        _call("cuMemRelease", handle)
        _call("cuMemSetAccess", self._address, self._size, (ctypes.c_int * 3)(_ON_DEVICE, 0, _READ_WRITE), _u64(1))
        self.__cuda_array_interface__ = _as_bytes(self._address.value, size)

    def close(self) -> None:
        _call("cuMemUnmap", self._address, self._size)
        _call("cuMemAddressFree", self._address, self._size)
