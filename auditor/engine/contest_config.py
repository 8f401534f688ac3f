"""Reads the `config.toml` in which an entry to FlashInfer's contest names its entry point."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from auditor.core.conventions import defines
from auditor.core.decoding import source_for_display
from auditor.core.errors import AuditError
from auditor.core.inputs import read_file
from auditor.engine.policies import read_toml

_FOLDERS = 3
"""The starter kit keeps it above `solution/LANGUAGE/`."""
_ENTRY_KEY = re.compile(r"\bentry_point\b")


class EntryPoint(NamedTuple):
    file: tuple[str, ...]
    function: str

    def is_in(self, path: Path, text: str) -> bool:
        """The kit has a `kernel.py` for each language, and the others need not have this function."""
        if path.absolute().parts[-len(self.file) :] != self.file:
            return False
        if path.suffix == ".py":
            return defines(text, [self.function], imported=True)
        return bool(re.search(rf"\b{self.function}\b", text))


def configured_entry(submission: Path) -> EntryPoint | None:
    """What the nearest `config.toml` names, which may be in another file.

    Raises `AuditError` if that file speaks of an entry point and cannot be parsed.
    """
    try:
        folders = (submission.parent.resolve() / submission.name).parents[:_FOLDERS]
        config = next(filter(Path.is_file, (folder / "config.toml" for folder in folders)), None)
        # Many other programs have a file of this name.
        if config is None or not _ENTRY_KEY.search(source_for_display(read_file(config))):
            return None
    except (AuditError, OSError):
        return None
    try:
        build = read_toml(config).get("build")
    except AuditError as error:
        raise AuditError(f"{error}; correct it, or name the entry point with --entry", kind="input") from None
    stated = build.get("entry_point") if isinstance(build, dict) else None
    file, _, function = stated.partition("::") if isinstance(stated, str) else ("", "", "")
    parts = PurePosixPath(file).parts
    return EntryPoint(parts, function) if parts and function.isidentifier() else None
