"""Turns a submission's content into the Python text that would run."""

import codecs
import io
import re
import tokenize
from dataclasses import dataclass, field, replace

from auditor.core.errors import LimitError
from auditor.core.inputs import Submission
from auditor.core.limits import MAX_SOURCE_BYTES
from auditor.static.markdown import code_blocks, keep_only
from auditor.static.python.syntax import check_syntax
from auditor.static.solution import Solution, SolutionError, read_solution

ENTRY_POINTS = ("ModelNew", "Model", "custom_kernel")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CPP_LINE = re.compile(r"^[ \t]*(?:#[ \t]*include[ \t]*[<\"]|__global__\b|template[ \t]*<)", re.MULTILINE)
_PYTHON_LINE = re.compile(r"^(?:import \w|from [\w.]+ import |def \w+\(|class \w+(?:\([\w., ]*\))?:)", re.MULTILINE)
_CUT_SHORT = ("was never closed", "unterminated triple-quoted", "unexpected EOF", "EOF while")


@dataclass(frozen=True)
class Invalid:
    """Why the content is no submission at all."""

    reason: str
    line: int | None = None
    column: int | None = None


@dataclass(frozen=True)
class Source:
    text: str
    """Runnable, with LF line ends, and every line at its number in the submitted file."""
    notes: tuple[str, ...] = ()
    invalid: Invalid | None = None
    solution: Solution | None = field(default=None, repr=False)
    """Set for a solution in JSON. `text` is then its entry file."""


def defines_entry(text: str, entry: str | None = None) -> bool:
    """A quick look at the spelling, with no parsing: might this text be a submission?"""
    names = "|".join(map(re.escape, [entry] if entry else ENTRY_POINTS))
    return bool(re.search(rf"^[ \t]*(?:(?:class|def)[ \t]+(?:{names})\b|(?:{names})[ \t]*=(?!=))", text, re.MULTILINE))


def read_isolated(submission: Submission, entry: str | None) -> Source:
    if len(submission.content) > MAX_SOURCE_BYTES:
        raise LimitError(f"{submission.name} is larger than the limit of {MAX_SOURCE_BYTES:,} bytes")
    source = decode(submission.content)
    if source.invalid:
        return source
    text = source.text
    if not text.strip():
        return replace(source, invalid=Invalid("the file is empty"))
    try:
        if solution := read_solution(text):
            return _from_solution(solution)
    except SolutionError as fault:
        return replace(source, invalid=Invalid(str(fault)))
    error = check_syntax(text)
    if error is None:
        return source
    return _from_reply(source, entry, error) or replace(source, invalid=_diagnosis(text, error))


def decode(content: bytes | str) -> Source:
    """As Python would, where it would. Otherwise as the editor that saved the file meant."""
    notes: tuple[str, ...] = ()
    if isinstance(content, bytes):
        try:
            content, notes = _decode_bytes(content)
        except (SyntaxError, UnicodeError, LookupError) as error:
            return Source("", invalid=Invalid(f"the file cannot be decoded: {error}"))
    if "\0" in content:
        return Source("", invalid=Invalid("the file is binary, not Python source: it holds NUL bytes"))
    text = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Source(text if text.isascii() else text.encode(errors="replace").decode(), notes)


def _decode_bytes(data: bytes) -> tuple[str, tuple[str, ...]]:
    wide = next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked_utf16(data)
    if wide:
        return data.decode(wide), (f"The file is {wide.upper()}, which Python itself does not read.",)
    if b"\0" in data:
        return "\0", ()
    # Only the coding line matters here, and other bytes on those lines must not stop us from finding it.
    head = re.sub(rb"[\x80-\xff]", b"?", data.removeprefix(codecs.BOM_UTF8)[:4096]).replace(b"\r\n", b"\n")
    encoding, _ = tokenize.detect_encoding(io.BytesIO(head.replace(b"\r", b"\n")).readline)
    try:
        return data.decode("utf-8" if data.startswith(codecs.BOM_UTF8) else encoding), ()
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise
        note = "The file is not UTF-8 and has no coding line, so it was read as Windows-1252."
        return data.decode("cp1252", errors="replace"), (note,)


def _unmarked_utf16(data: bytes) -> str | None:
    head = data[:64]
    if len(head) < 8 or len(data) % 2:
        return None
    even, odd = head[::2], head[1::2]
    if not any(odd) and all(even):
        return "utf-16-le"
    return "utf-16-be" if not any(even) and all(odd) else None


def _from_solution(solution: Solution) -> Source:
    text = decode(solution.files[solution.entry_file]).text
    note = f"The file is a solution in JSON. Lines and columns are those of its {solution.entry_file}."
    error = check_syntax(text) if solution.is_python else None
    return Source(text, (note,), _diagnosis(text, error) if error else None, solution)


def _from_reply(source: Source, entry: str | None, whole_error: SyntaxError) -> Source | None:
    """The last block that defines the entry point: a later draft replaces an earlier one."""
    lines = source.text.split("\n")
    blocks = code_blocks(lines)
    if not blocks or (
        (whole_error.lineno or 0) > blocks[0].first and _PYTHON_LINE.search("\n".join(lines[: blocks[0].first]))
    ):
        # Python read past the first fence, so that fence is inside a string of a broken Python file.
        return None
    for name in [entry] if entry else ENTRY_POINTS:
        if defining := [block for block in blocks if defines_entry(block.code(lines), name)]:
            break
    else:
        wanted = entry or " or ".join(ENTRY_POINTS)
        return replace(source, invalid=Invalid(f"the file is a markdown reply, and no code block defines {wanted}"))
    chosen = defining[-1]
    note = f"The file is a markdown reply. The code block at lines {chosen.first + 1}-{chosen.end} was audited."
    if len(defining) > 1:
        note += f" It is the last of {len(defining)} that define {name}."
    text = keep_only(lines, chosen)
    error = check_syntax(text)
    return Source(text, (*source.notes, note), _diagnosis(text, error) if error else None)


def _diagnosis(text: str, error: SyntaxError) -> Invalid:
    if _CPP_LINE.search(text) and not _PYTHON_LINE.search(text):
        return Invalid("the file is C++ or CUDA source, not Python: a submission builds it with load_inline or load")
    reason = f"not valid Python: {error.msg}"
    at_end = (error.lineno or 0) >= text.rstrip().count("\n") + 1
    if any(sign in error.msg for sign in _CUT_SHORT) or (at_end and _PYTHON_LINE.search(text)):
        reason += "; the file may be truncated"
    return Invalid(reason, error.lineno or None, max(error.offset or 1, 1) if error.lineno else None)
