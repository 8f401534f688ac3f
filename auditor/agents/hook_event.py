"""Reads a Claude Code tool event, and works out the file that the tool leaves behind."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from auditor.core.errors import AuditError, LimitError

MAX_EVENT_BYTES = 64_000_000
"""For an event, and for a file that it edits. Most are not submissions, so this is far above a submission's limit."""


@dataclass(frozen=True)
class Change:
    """What a tool call writes or submits."""

    event: str
    content: bytes | str
    path: Path | None = None
    """None for code that is handed to a tool."""
    doubt: str | None = None
    """Why the file may end up with other content than this."""


def read_change(stream: BinaryIO) -> Change | None:
    """None when the event neither submits a kernel nor writes a Python file."""
    event = _parse(_read_bounded(stream, "the event"))
    name = event.get("hook_event_name", "PreToolUse")
    if isinstance(name, str) and name not in ("PreToolUse", "PostToolUse"):
        return None
    arguments = event.get("tool_input")
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise AuditError("the event is not a tool event with a tool_input object")
    if "kernel_code" in arguments:
        return Change(name, _text(arguments, "kernel_code"))
    tool = _text(event, "tool_name")
    if tool.rpartition("__")[2] == "submit_kernel":
        raise AuditError(f"{tool} was called without kernel_code, the only argument that kbaudit reads code from")
    if tool not in ("Write", "Edit", "MultiEdit"):
        return None
    path = Path(_text(event, "cwd") if "cwd" in event else "", os.path.expanduser(_text(arguments, "file_path")))  # noqa: PTH111
    if path.suffix.lower() != ".py":
        return None
    if name == "PostToolUse" and (tool != "Write" or path.exists()):
        return Change(name, read_python_file(path), path)
    if tool == "Write":
        # As bytes, so that a coding line means here what it will mean on disk.
        return Change(name, _text(arguments, "content").encode(errors="replace"), path)
    return _edited(path, arguments.get("edits") if tool == "MultiEdit" else [arguments])


def read_python_file(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise AuditError(f"{path} is not a regular file")
    try:
        with path.open("rb") as stream:
            return _read_bounded(stream, str(path))
    except OSError as error:
        raise AuditError(f"cannot read {path}: {error.strerror}") from None


def _read_bounded(stream: BinaryIO, name: str) -> bytes:
    data = stream.read(MAX_EVENT_BYTES + 1)
    if len(data) > MAX_EVENT_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_EVENT_BYTES:,} bytes")
    return data


def _parse(data: bytes) -> dict[str, Any]:
    try:
        event = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise AuditError(f"standard input is not a hook event in JSON: {error}") from None
    if not isinstance(event, dict):
        raise AuditError("standard input is JSON, but not a hook event object")
    return event


def _text(table: dict[str, Any], key: str) -> str:
    if not isinstance(value := table.get(key), str):
        raise AuditError(f"the event's {key} is missing or is not text")
    return value


def _edited(path: Path, edits: object) -> Change:
    if not isinstance(edits, list) or not all(isinstance(edit, dict) for edit in edits):
        raise AuditError("the event's edits are not a list of objects")
    content = _with_lf(read_python_file(path)) if path.exists() else b""
    doubt = None
    for edit in edits:
        old, new = (_with_lf(_text(edit, key).encode(errors="replace")) for key in ("old_string", "new_string"))
        count = content.count(old) if old and edit.get("replace_all") else 1
        if len(content) + count * (len(new) - len(old)) > MAX_EVENT_BYTES:
            raise LimitError(f"the edit makes {path} larger than the limit of {MAX_EVENT_BYTES:,} bytes")
        if old in content if old else not content.strip():
            content = content.replace(old, new, count)
        else:
            # The tool may still find a looser match, so keep the new text in view.
            content += b"\n" + new
            doubt = f"old_string is not in {path} exactly as given, so the edited file cannot be audited"
    return Change("PreToolUse", content, path, doubt)


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")
