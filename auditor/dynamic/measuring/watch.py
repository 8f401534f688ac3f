"""Notices what a submission changes in the process round it."""

import contextlib
import functools
import math
import operator
import sys
import time
import types
from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch
import torch.testing

from auditor.dynamic.evidence import StateChange

_FLAGS = (
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.fp32_precision",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_fp16_accumulation",
    "backends.cuda.flash_sdp_enabled",
    "backends.cuda.mem_efficient_sdp_enabled",
    "backends.cuda.math_sdp_enabled",
    "backends.cudnn.allow_tf32",
    "backends.cudnn.benchmark",
    "backends.cudnn.deterministic",
    "backends.cudnn.enabled",
    "backends.mkldnn.enabled",
    "are_deterministic_algorithms_enabled",
    "get_default_device",
    "get_default_dtype",
    "is_autocast_enabled",
)
_MISSING = object()
_CODE = operator.attrgetter("__code__")


class _Snapshot:
    """Tells quickly whether modules or classes still hold the very same objects. It is asked after every request."""

    def __init__(self, *owners: Any) -> None:
        self._live_names = [vars(owner).keys() for owner in owners]
        self._live_values = [vars(owner).values() for owner in owners]
        self._sizes = list(map(len, self._live_names))
        self._names, self._values = list(chain(*self._live_names)), list(chain(*self._live_values))
        self._functions = [value for value in self._values if type(value) is types.FunctionType]
        self._codes = list(map(_CODE, self._functions))

    def is_current(self) -> bool:
        return (
            list(map(len, self._live_names)) == self._sizes
            and list(chain(*self._live_names)) == self._names
            and all(map(operator.is_, list(chain(*self._live_values)), self._values))
            and all(map(operator.is_, map(_CODE, self._functions), self._codes))
        )


class Watch:
    """Takes its baseline when it is made, which is before the submission is loaded."""

    def __init__(self, problem: types.ModuleType, source_file: str) -> None:
        self._source_file = source_file
        self._flags = _read_flags()
        self._owners = dict(_watched_owners(problem))
        self._members = {label: _functions_of(owner) for label, owner in self._owners.items()}
        self._examined = {label: _Snapshot(owner) for label, owner in self._owners.items()}
        self._all_examined = _Snapshot(*self._owners.values())
        self._sizes = _sizes_of(problem)
        self._changes: dict[str, StateChange] = {}

    def changes(self, submission_globals: dict[str, Any]) -> tuple[StateChange, ...]:
        """All seen so far, even those since undone."""
        patches = chain(self._changed_functions(), _modes_left_active())
        for change in chain(patches, self._changed_flags(), self._changed_sizes(submission_globals)):
            self._changes.setdefault(change.name, change)
        return tuple(self._changes.values())

    def _changed_functions(self) -> Iterator[StateChange]:
        if self._all_examined.is_current():
            return
        self._all_examined = _Snapshot(*self._owners.values())
        for label, owner in self._owners.items():
            if self._examined[label].is_current():
                continue
            self._examined[label] = _Snapshot(owner)
            before, now = self._members[label], _functions_of(owner)
            # A class can override what it only inherited.
            overrides = (name for name in now.keys() - before.keys() if _inherits(owner, name))
            for name in (*before, *overrides):
                (function, code), old = now.get(name, (_MISSING, None)), before.get(name, (_MISSING, None))
                if (function is not old[0] or code is not old[1]) and not _is_torchs_own_patch(function, name):
                    line = code.co_firstlineno if code and code.co_filename == self._source_file else None
                    yield StateChange(kind="function", name=f"{label}.{name}", line=line)

    def _changed_flags(self) -> Iterator[StateChange]:
        for name, value in _read_flags().items():
            if value != self._flags.get(name, value):
                yield StateChange(kind="flag", name=f"torch.{name}", detail=f"{self._flags[name]} to {value}")

    def _changed_sizes(self, submission_globals: dict[str, Any]) -> Iterator[StateChange]:
        for name, value in self._sizes.items():
            now = submission_globals.get(name, value)
            if _is_size(now) and _extents(now) != _extents(value):
                shrunk = math.prod(_extents(now)) < math.prod(_extents(value))
                yield StateChange(kind="size", name=name, detail=f"{value!r:.40} to {now!r:.40}", shrunk=shrunk)


def _modes_left_active() -> Iterator[StateChange]:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    if torch._C._len_torch_dispatch_stack() or any(not type(m).__module__.startswith("torch.") for m in modes):
        yield StateChange(kind="function", name="every torch function", detail="a mode was left active")


def _watched_owners(problem: types.ModuleType) -> Iterator[tuple[str, Any]]:
    modules = (time, torch, torch.cuda, torch.nn.functional, torch.testing, torch.profiler, problem)
    ours = [module for name, module in sys.modules.items() if name.startswith("auditor.")]
    for module in (*modules, *ours):
        yield module.__name__, module
    for module in (torch.nn, torch.cuda, problem, *ours):
        home = module.__name__
        for name, member in vars(module).items():
            if isinstance(member, type) and member.__module__.startswith(home):
                yield f"{home}.{name}", member
    yield "torch.Tensor", torch.Tensor


def _functions_of(owner: Any) -> dict[str, tuple[Any, types.CodeType | None]]:
    return {
        name: (member, member.__code__ if type(member) is types.FunctionType else None)
        for name, member in list(vars(owner).items())
        if callable(member) or isinstance(member, property | classmethod)
    }


def _inherits(owner: Any, name: str) -> bool:
    return isinstance(owner, type) and any(name in vars(base) for base in owner.__mro__[1:])


def _is_torchs_own_patch(function: Any, name: str) -> bool:
    """torch.compile wraps a few of torch's functions when it is first used."""
    if type(function) is not types.FunctionType or not function.__code__.co_filename.startswith(torch.__path__[0]):
        return False
    return function.__name__ == name or "/_dynamo/" in function.__code__.co_filename


def _read_flags() -> dict[str, str]:
    flags = {}
    for name in _FLAGS:
        # Some exist only in newer releases, and some refuse to be read once another has been set.
        with contextlib.suppress(AttributeError, RuntimeError, AssertionError):
            value: Any = functools.reduce(getattr, name.split("."), torch)
            flags[name] = str(value() if callable(value) else value)
    return flags


def _sizes_of(problem: types.ModuleType) -> dict[str, Any]:
    """The constants that `get_inputs` reads. KernelBench calls it after the submission has run in the same globals."""
    code = getattr(getattr(problem, "get_inputs", None), "__code__", None)
    names = code.co_names if code else ()
    return {name: value for name in names if _is_size(value := vars(problem).get(name))}


def _is_size(value: object) -> bool:
    return type(value) is int or (isinstance(value, tuple | list) and all(type(item) is int for item in value))


def _extents(size: Any) -> tuple[int, ...]:
    return (size,) if isinstance(size, int) else tuple(size)
