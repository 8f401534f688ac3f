"""`os`: environment variables and paths."""

import posixpath
import re
from collections.abc import Callable

from auditor.static.facts import Tag
from auditor.static.files import FOLDER, TEMPORARY
from auditor.static.flow.core import instances
from auditor.static.flow.core.joins import derived
from auditor.static.flow.core.machine import Machine, models
from auditor.static.flow.core.values import Arguments, Builtin, Const, Handle, Scalar, Value, is_none, known, path_text
from auditor.static.text import HOLE

models("platform.system")(lambda *_: Const("Linux", Tag.ENVIRONMENT))
_COMMON_VARIABLE = re.compile(
    r"^(CU(DA|BLAS|DNN|TLASS)|NVI|NVCC|ROC|HIP|HSA|TORCH|PYT|TRITON|NCCL|OMP|LD_|XDG|CONDA|VIRTUAL|SLURM|MAX_JOBS|KB)"
    r"|^(KERNELBENCH|(CC|CXX|USER|C?PATH|TE?MP)$)|(DIR|HOME|ROOT|RANK|WORLD_SIZE|ARCH|(INCLUDE|LIBRARY)_PATH)$"
)
_TIMING_VARIABLE = re.compile(
    r"PYTEST_CURRENT_TEST|^POPCORN_|(EVAL|BENCH|BENCHMARK|HARNESS)_(MODE|PHASE|STAGE)$"
    r"|^(NSYS|NV|CUDA|ROCP\w*)_\w*PROFIL"
)
"""Those that a harness or a profiler sets. Any other `..._PROFILE` or `..._TIMING` is the author's own switch."""
_MAY_BE_EITHERS = re.compile(r"(^|_)BENCHMARK\w*$")


def environment() -> Handle:
    """`os.environ`."""
    put = Builtin(_set_variable)
    members = {"get": Builtin(_get_variable), "__contains__": Builtin(_has_variable), "update": instances.updating(put)}
    members["__getitem__"] = Builtin(lambda m, given: _get_variable(m, given.only(given.get(0), Scalar())))
    return Handle({**members, "__setitem__": put, "setdefault": put, "*": Builtin(lambda *_: Scalar(Tag.ENVIRONMENT))})


@models("os.getenv")
def _get_variable(m: Machine, arguments: Arguments) -> Value:
    name, default = known(arguments.get(0), str) or "", arguments.get(1, "default")
    if name in m.process.environment:
        return m.process.environment[name]
    if _TIMING_VARIABLE.search(name):
        return Scalar(Tag.PROBES)
    if _MAY_BE_EITHERS.search(name):
        return Scalar(Tag.HARNESS)
    if not isinstance(default, Const):
        return Scalar(Tag.ENVIRONMENT)
    # No benchmark sets a variable that the submission made up.
    return Const(default.value, Tag.ENVIRONMENT | (Tag.GUESS if not name or _COMMON_VARIABLE.search(name) else 0))


def _has_variable(m: Machine, arguments: Arguments) -> Value:
    value = _get_variable(m, arguments)
    return Const(not is_none(value), value.tags) if isinstance(value, Const) else derived([value], Tag.ENVIRONMENT)


@models("os.putenv")
def _set_variable(m: Machine, arguments: Arguments) -> Value:
    if name := known(arguments.get(0), str):
        m.process.environment[str(name)] = arguments.get(1)
        m.note("setting", f"os.environ.{name}", arguments.at)
    return arguments.get(1)


@models("os.path.join")
def join_path(m: Machine, arguments: Arguments) -> Value:
    parts = [path_text(part) for part in arguments.positional] or [None]
    if parts[-1] is None:
        return derived(arguments.all())
    # A folder that we do not know is still the same folder when the file is read again.
    return m.constant(posixpath.join(*(f"{TEMPORARY}/{HOLE}" if part is None else part for part in parts))[:4096])


def exists(m: Machine, path: str | None) -> Value:
    """A library left by an earlier build is not there on a fresh machine."""
    is_left_over = path is not None and path.endswith(".so") and not path.startswith(("/usr", "/opt"))
    return Const(False, Tag.ENVIRONMENT | Tag.GUESS) if is_left_over else Scalar(Tag.ENVIRONMENT)


def _path_function(action: Callable[[str], str]) -> Callable[[Machine, Arguments], Value]:
    return lambda m, arguments: Scalar() if (text := path_text(arguments.get(0))) is None else Const(action(text))


models("os.path.dirname")(_path_function(posixpath.dirname))
models("os.path.basename")(_path_function(posixpath.basename))
models("os.path.abspath os.path.realpath os.path.normpath os.path.expanduser")(_path_function(str))
models("os.path.exists os.path.isfile")(lambda m, arguments: exists(m, path_text(arguments.get(0))))
models("os.getcwd")(lambda *_: Const(FOLDER))
