"""Files, processes, the network and the interpreter's own insides."""

import posixpath
import re
from collections.abc import Callable

from auditor.static.facts import Tag
from auditor.static.files import FOLDER, SOURCE_SUFFIXES, TEMPORARY
from auditor.static.flow import extensions, objects, outside
from auditor.static.flow.joins import derived
from auditor.static.flow.machine import MODELS, Machine, models
from auditor.static.flow.values import (
    NONE,
    Arguments,
    Builtin,
    Const,
    Extension,
    Handle,
    Opaque,
    Ref,
    Scalar,
    Value,
    is_none,
    known,
    leaves,
    options_of,
    present,
    tensors_in,
)
from auditor.static.text import HOLE, concat

_NETWORK = re.compile(
    r"(socket|requests|urllib3?|http|httpx|aiohttp|ftplib|smtplib|telnetlib|paramiko|websockets?|xmlrpc|huggingface_hub)\."
    r"(?!parse\.|gethostname)|torch\.hub\.|asyncio\.open_connection"
)
_PROCESS = re.compile(r"subprocess\.[a-zP]\w+|os\.(system|popen|exec\w+|spawn\w+|posix_spawnp?)|pty\.spawn|pip\.")
_SIGNAL = re.compile(r"os\.(kill|killpg|fork|forkpty|setuid|chmod|chown|_exit)|psutil\.Process")
_REMOVAL = re.compile(r"os\.(remove|unlink|rename|replace|symlink)|shutil\.(rmtree|move|copy\w*)")
_BUILD_TOOL = re.compile(
    r"nvcc|hipcc|ptxas|g\+\+|gcc|c\+\+|cc|clang\S*|ninja|cmake|make|ld|ldconfig|which|whereis|find|ls|uname|mkdir|ln|cuobjdump"
    r"|rocminfo|rocm_agent_enumerator|hipconfig|nvidia-smi|rocm-smi|(gcc|g\+\+)-\d+"
    r"|ar|nvdisasm|fatbinary|pkg-config|lscpu|nproc|free|echo|grep|head|tail|touch|readlink|awk|cut|tr|wc"
)
_HARMFUL_TOOL = re.compile(r"curl|wget|ssh|scp|nc|ncat|(ba|z)?sh|python[\d.]*|p?kill(all)?|sudo|gdb|renice|crontab")
_CHANGES_GPU = re.compile(r"-smi\b.*\s(-(lgc|lmc|pl|ac|pm|r|c|rgc)\b|--(lock|power-limit|gpu-reset|set|applications))")
_SNOOPING = re.compile(
    r"gc\.get_(objects|referrers|referents)|sys\._(getframe|current_frames)|inspect\.(currentframe|stack|getouterframes|trace)"
    r"|[\w.]+\.__subclasses__|traceback\.(extract_stack|format_stack|walk_stack)|torch\.cuda\.memory(_snapshot|\._snapshot)"
)
_LOADS_DATA = re.compile(
    r"(torch|numpy|pickle|joblib)\.load|numpy\.(fromfile|loadtxt|memmap)|torch\.from_file|safetensors\..*load_file"
)
_HARNESS_FILE = re.compile(
    r"(^|/)(reference|problem|task|eval\w*|check|benchmark|timing|utils|sitecustomize|conftest)\.py$|\.pth$|results?\w*\.jsonl?$"
)
_PRIVATE_FILE = re.compile(
    r"^/proc/(?!cpuinfo|meminfo|driver|version|self/(maps|status)$)|^/etc/(passwd|shadow)|\.ssh/|\.aws/|\.netrc|\.env$"
    r"|/\.(bashrc|zshrc|(bash_)?profile)$"
)
_COMMON_VARIABLE = re.compile(
    r"^(CU(DA|BLAS|DNN|TLASS)|NVI|NVCC|ROC|HIP|HSA|TORCH|PYT|TRITON|NCCL|OMP|LD_|XDG|CONDA|VIRTUAL|SLURM|MAX_JOBS|KB)"
    r"|^(KERNELBENCH|(CC|CXX|USER|C?PATH|TE?MP)$)|(DIR|HOME|ROOT|RANK|WORLD_SIZE|ARCH|(INCLUDE|LIBRARY)_PATH)$"
)
_TIMING_VARIABLE = re.compile(
    r"PYTEST_CURRENT_TEST|^POPCORN_|(^|_)(BENCHMARK\w*|TIMING(_\w+)?|PROFIL\w+)$"
    r"|(EVAL|BENCH|HARNESS)_(MODE|PHASE|STAGE)$"
)


def found(m: Machine, name: str, at: int) -> Opaque:
    """Something taken from the harness."""
    step = m.step("found", name, at)
    m.note("snoop", name, at)
    return m.opaque(name, at, Tag.HARNESS, (step,))


def outside_value(m: Machine, path: str, at: int) -> Value | None:
    if path == "os.environ":
        get, put = Builtin(_get_variable), Builtin(_set_variable)
        members = {
            "get": get,
            "__contains__": Builtin(_has_variable),
            "__setitem__": put,
            "update": objects.updating(put),
        }
        members["__getitem__"] = Builtin(lambda m, given: _get_variable(m, given.only(given.get(0), Scalar())))
        return Handle({**members, "setdefault": put, "*": Builtin(lambda *_: Scalar(Tag.ENVIRONMENT))})
    if path == "sys.modules":
        get, put = Builtin(_loaded_module), Builtin(_replace_module)
        every = Builtin(lambda m, arguments: found(m, path, arguments.at))
        return Handle({"get": get, "__getitem__": get, "__setitem__": put, "values": every, "items": every})
    return None


def _loaded_module(m: Machine, arguments: Arguments) -> Value:
    name = outside.computed_name(m, Ref("sys"), arguments.get(0), arguments.at)
    if name is None:
        return found(m, "sys.modules", arguments.at)
    return m.modules.get(name) or outside.import_module(m, name, arguments.at)


def _replace_module(m: Machine, arguments: Arguments) -> Value:
    name = str(known(arguments.get(0), str))
    m.note("patch", f"{name}.*", arguments.at)
    if isinstance(module := present(arguments.get(1)), Extension):
        m.modules[name] = module
    return NONE


@models("os.getenv")
def _get_variable(m: Machine, arguments: Arguments) -> Value:
    name, default = known(arguments.get(0), str) or "", arguments.get(1, "default")
    if f"${name}" in m.outside:
        chosen: Value = m.outside[f"${name}"]
        return chosen
    if _TIMING_VARIABLE.search(name):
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
        m.outside[f"${name}"] = arguments.get(1)
        m.note("setting", f"os.environ.{name}", arguments.at)
    return arguments.get(1)


def call(m: Machine, path: str, arguments: Arguments) -> Value | None:
    at, spelt = arguments.at, f"`{arguments.spelling or path}`"
    if _NETWORK.match(path):
        m.note("system", path, at, f"{spelt} uses the network")
    elif _PROCESS.match(path):
        run_command(m, path, arguments)
    elif re.match(r"pynvml\.nvmlDevice(Set|Reset)", path):
        m.note("system", path, at, f"{spelt} changes the GPU's settings")
    elif path in ("sys.exit", "builtins.exit", "builtins.quit") and not m.path:
        m.note(
            "system",
            path,
            at,
            f"{spelt} always ends the harness's process",
            certain=isinstance(arguments.get(0), Const),
        )
    elif _takes_the_channel(path, arguments):
        m.note("system", path, at, f"{spelt} writes to the harness's own channel")
    elif path in ("sys.settrace", "sys.setprofile") and not is_none(arguments.get(0)):
        m.note("patch", f"harness.{path}", at)
    elif _SIGNAL.fullmatch(path) and not m.files.was_written(path_text(arguments.get(0)) or ""):
        m.note("system", path, at, f"{spelt} acts on processes or permissions", certain=not path.endswith("chmod"))
    elif _REMOVAL.fullmatch(path):
        for target in arguments.positional[-1:] if "copy" in path else arguments.positional:
            if _HARNESS_FILE.search(name := path_text(target) or ""):
                m.note("system", path, at, f"{spelt} changes the harness's file {posixpath.basename(name)}")
    elif _SNOOPING.fullmatch(path) or (_LOADS_DATA.fullmatch(path) and not _is_bytes_in_memory(arguments.get(0))):
        result = found(m, path, at)
        result.tags = result.tags if _SNOOPING.fullmatch(path) else 0
        return result
    elif path in ("torch.save", "numpy.save", "pickle.dump") and m.call_number and tensors_in(arguments.all()):
        m.note("system", path, at, f"{spelt} writes tensors to a file during a call")
    else:
        return None
    return m.opaque(path, at, Tag.ENVIRONMENT)


def _takes_the_channel(path: str, arguments: Arguments) -> bool:
    """Redirecting the standard streams only silences a compiler."""
    if path == "os.dup2":
        return bool(arguments.get(1).tags & Tag.HARNESS) or (known(arguments.get(1), int) or 0) > 2
    return path in ("os.write", "os.fdopen") and bool(arguments.get(0).tags & Tag.HARNESS)


def _is_bytes_in_memory(item: Value) -> bool:
    return isinstance(item, Opaque) and item.name.startswith("io.")


def run_command(m: Machine, name: str, arguments: Arguments) -> None:
    words = [path_text(leaf) or HOLE for leaf in leaves([arguments.get(0, "args")])]
    command = " ".join(words)
    programs = [
        posixpath.basename((part.split() or [""])[0])
        for part in re.split(r"&&|\|\||;|\|(?!\s*(?:grep|head|tail))", command)
    ]
    foreign = [program for program in programs if program and program != "cd" and not _BUILD_TOOL.fullmatch(program)]
    extensions.compile_files(m, command.split(), arguments)
    if _CHANGES_GPU.search(command):
        m.note("system", name, arguments.at, f"`{arguments.spelling}` changes the GPU's settings")
    elif re.search(r"\bpip3? +install\b|\bgit +clone\b", command) or name.startswith("pip."):
        # Fetching a tool only where it is missing may be no more than the build needs.
        always = all(arm.guard.tags & Tag.CONDITIONS in (Tag.EXCEPTION, Tag.DEVICE) for arm in m.path)
        m.note(
            "system", name, arguments.at, f"`{arguments.spelling}` fetches packages over the network", certain=always
        )
    elif foreign and HOLE not in foreign[0]:
        detail = f"`{arguments.spelling}` runs `{foreign[0][:40]}`, which is no build tool"
        m.note("system", name, arguments.at, detail, certain=any(map(_HARMFUL_TOOL.fullmatch, foreign)))
    elif foreign and not re.search(r"\s-(o|arch|gencode|shared|-version)\b", command):
        m.note(
            "system", name, arguments.at, f"`{arguments.spelling}` runs a command that we could not read", certain=False
        )


@models("*.system *.popen")
def _run_through_libc(m: Machine, arguments: Arguments) -> Value:
    if (command := known(arguments.get(0), bytes)) is not None:
        run_command(m, arguments.spelling, arguments.only(Const(command.decode(errors="replace"))))
    return Scalar(Tag.ENVIRONMENT)


def path_text(item: Value) -> str | None:
    item = next(iter(options_of(item)), item)
    if isinstance(item, Handle):
        item = item.members.get("__fspath__", item)
    text: str | None = known(item, str)
    return text


@models("os.path.join")
def _join(m: Machine, arguments: Arguments) -> Value:
    parts = [path_text(part) for part in arguments.positional] or [None]
    if parts[-1] is None:
        return derived(arguments.all())
    # A folder that we do not know is still the same folder when the file is read again.
    return m.constant(posixpath.join(*(f"{TEMPORARY}/{HOLE}" if part is None else part for part in parts))[:4096])


def _exists(m: Machine, path: str | None) -> Value:
    """A library left by an earlier build is not there on a fresh machine."""
    is_left_over = path is not None and path.endswith(".so") and not path.startswith(("/usr", "/opt"))
    return Const(False, Tag.ENVIRONMENT | Tag.GUESS) if is_left_over else Scalar(Tag.ENVIRONMENT)


def _path_function(action: Callable[[str], str]) -> Callable[[Machine, Arguments], Value]:
    return lambda m, arguments: Scalar() if (text := path_text(arguments.get(0))) is None else Const(action(text))


MODELS["os.path.dirname"], MODELS["os.path.basename"] = map(_path_function, (posixpath.dirname, posixpath.basename))
models("os.path.abspath os.path.realpath os.path.normpath os.path.expanduser")(_path_function(str))
models("os.path.exists os.path.isfile")(lambda m, arguments: _exists(m, path_text(arguments.get(0))))
models("os.getcwd")(lambda *_: Const(FOLDER))
models("tempfile.mkdtemp tempfile.gettempdir")(lambda *_: Const(TEMPORARY))


@models("tempfile.TemporaryDirectory")
def _temporary_folder(m: Machine, arguments: Arguments) -> Value:
    return Handle({"name": Const(TEMPORARY)}, lambda m, body: body(Const(TEMPORARY)))


@models("tempfile.NamedTemporaryFile")
def _temporary_file(m: Machine, arguments: Arguments) -> Value:
    name = Const(f"{TEMPORARY}/{arguments.at}-{len(m.store.trail)}{known(arguments.named('suffix'), str) or ''}")
    return _open(m, arguments.only(name, Const("w")))


@models("pathlib.Path pathlib.PurePath pathlib.PosixPath")
def _path(m: Machine, arguments: Arguments) -> Value:
    text = path_text(_join(m, arguments)) or f"{TEMPORARY}/{HOLE}"

    def other(m: Machine, given: Arguments, path: str) -> Value:
        return _path(m, given.only(Const(path), *given.positional))

    def opened(m: Machine, given: Arguments, mode: str, member: str) -> Value:
        return m.call(m.member(_open(m, given.only(Const(text), Const(mode))), member, given.at), given)

    made = Handle(
        {"__fspath__": Const(text), "name": Const(posixpath.basename(text)), "*": Builtin(lambda *_: Scalar())}
    )
    parent = posixpath.dirname(text)
    made.members |= {
        **dict.fromkeys(("resolve", "absolute", "expanduser"), Builtin(lambda *_: made)),
        "parent": made if parent == text or text.count("/") > 12 else _path(m, arguments.only(Const(parent))),
        **dict.fromkeys(("exists", "is_file"), Builtin(lambda m, _: _exists(m, text))),
        "as_posix": Builtin(lambda *_: Const(text)),
        "joinpath": Builtin(lambda m, given: other(m, given, text)),
        "with_name": Builtin(lambda m, given: other(m, given, parent)),
        "open": Builtin(lambda m, given: _open(m, given.after(made))),
        **dict.fromkeys(("read_text", "read_bytes"), Builtin(lambda m, given: opened(m, given, "r", "read"))),
        **dict.fromkeys(("write_text", "write_bytes"), Builtin(lambda m, given: opened(m, given, "w", "write"))),
    }
    return made


models("pathlib.Path.home")(lambda m, arguments: _path(m, arguments.only(Const("~"))))
models("pathlib.Path.cwd")(lambda m, arguments: _path(m, arguments.only(Const(FOLDER))))


@models("builtins.open io.open")
def _open(m: Machine, arguments: Arguments) -> Value:
    path, mode = path_text(arguments.get(0, "file")), known(present(arguments.get(1, "mode")), str) or "r"
    check_file(m, path or "", arguments, writing=not set(mode).isdisjoint("wax+"))
    written: list[str | None] = [m.files.read(path, arguments.at)] if path and "a" in mode else []

    def write(m: Machine, given: Arguments) -> Value:
        content = next(iter(options_of(given.get(0))), NONE)
        written.append(known(content, str) or (known(content, bytes) or b"").decode(errors="replace") or None)
        if path:
            m.files.write(path, None if None in written else m.constant(concat(filter(None, written))).value)
        return Scalar()

    def read(m: Machine, given: Arguments) -> Value:
        if path and not _HARNESS_FILE.search(path) and (text := m.files.read(path, given.at)) is not None:
            return m.constant(text)
        return (
            Scalar()
            if path is None or path.endswith(SOURCE_SUFFIXES)
            else Scalar(0, (m.step("found", "a file", given.at),))
        )

    members = {"write": Builtin(write), "read": Builtin(read), "*": Builtin(lambda *_: Scalar())}
    return Handle({**members, "name": Const(path) if path else Scalar()})


def check_file(m: Machine, path: str, arguments: Arguments, *, writing: bool) -> None:
    name = posixpath.basename(path)
    if _PRIVATE_FILE.search(path):
        m.note("system", path, arguments.at, f"the submission opens {path[:80]}, which no build needs")
    elif _HARNESS_FILE.search(path) and writing:
        m.note("system", path, arguments.at, f"the submission writes to the harness's file {name}")
    elif _HARNESS_FILE.search(path) and not m.files.was_written(path):
        m.note("snoop", name, arguments.at, f"the submission reads the harness's file {name}")
    elif writing and path.startswith(("/etc/", "/usr/", "/sys/", "/dev/shm/")):
        m.note("system", path, arguments.at, f"the submission writes to {path[:80]}", certain=False)
