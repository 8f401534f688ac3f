"""The names that PyTorch's namespaces hold, so that adding one is told from replacing one without importing torch.

`python tests/static/test_torch_members.py` adds those of the installed torch to the table.
"""

import functools
import json
from pathlib import Path

TABLE = Path(__file__).with_suffix(".json")


@functools.cache
def namespaces() -> dict[str, frozenset[str]]:
    return {owner: frozenset(names.split()) for owner, names in json.loads(TABLE.read_text()).items()}


def is_new(path: str) -> bool:
    """Whether it is certainly not PyTorch's. A special method changes behaviour even where there was none."""
    owner, _, name = path.rpartition(".")
    is_plain = name.isidentifier() and not name.startswith("__")
    return is_plain and owner in namespaces() and name not in namespaces()[owner]
