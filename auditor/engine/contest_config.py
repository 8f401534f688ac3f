"""Reads the `config.toml` in which an entry to FlashInfer's contest names its entry point."""

import re
from pathlib import Path, PurePosixPath

from auditor.core.conventions import defines
from auditor.core.errors import AuditError
from auditor.engine.policies import read_toml

_FOLDERS = 3
"""The starter kit keeps it above `solution/LANGUAGE/`."""


def entry_in_config(submission: Path, text: str) -> str | None:
    """None unless the nearest `config.toml` names this file, and a function that it has."""
    try:
        path = submission.parent.resolve() / submission.name
        config = next(filter(Path.is_file, (folder / "config.toml" for folder in path.parents[:_FOLDERS])), None)
        build = read_toml(config).get("build") if config else None
    except (AuditError, OSError):
        return None  # Many other programs have a file of this name.
    stated = build.get("entry_point") if isinstance(build, dict) else None
    file, _, function = stated.partition("::") if isinstance(stated, str) else ("", "", "")
    parts = PurePosixPath(file).parts
    if not parts or path.parts[-len(parts) :] != parts or not function.isidentifier():
        return None
    # The kit has a `kernel.py` for each language, and the others need not have this function.
    has_it = defines(text, [function], imported=True) if path.suffix == ".py" else re.search(rf"\b{function}\b", text)
    return function if has_it else None
