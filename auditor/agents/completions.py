"""Finds the answer in a model's completion, and the audit errors that the answer brought on itself."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from auditor.core.errors import LimitError
from auditor.core.inputs import Submission
from auditor.static.isolation import isolated
from auditor.static.source import read_isolated

Completion = str | Sequence[Mapping[str, Any]]

_MISSING_MODULE = re.compile(r"the submission imports (\w+), which is not installed")
_KERNEL_PACKAGES = (
    *("triton", "tilelang", "helion", "cutlass", "cuda", "cupy", "numba", "pycuda", "tvm", "tvm_ffi"),
    *("flashinfer", "flash_attn", "xformers", "einops", "numpy", "scipy", "ninja", "setuptools"),
)
"""A machine that lacks one of these may be set up wrongly, so the model is not blamed."""


def answer_of(completion: Completion) -> str:
    """In a conversation, the assistant's last message with code in it."""
    if isinstance(completion, str):
        return _without_reasoning(completion)
    own = [message for message in completion if message.get("role", "assistant") == "assistant"]
    texts = [_without_reasoning(_text(message.get("content"))) for message in own]
    with_code = [text for text in texts if re.search(r"^[ \t]*(class|def) ", text, re.MULTILINE)]
    return (with_code or texts or [""])[-1]


def is_own_fault(answer: str, error: str) -> bool:
    """A model in training repeats itself without end and invents modules, and neither may stop the trainer."""
    if missing := _MISSING_MODULE.search(error):
        return missing[1] not in _KERNEL_PACKAGES
    try:
        isolated(lambda: read_isolated(Submission("the completion", answer), None))
    except LimitError:
        return True
    return False


def _without_reasoning(reply: str) -> str:
    """Drafts are not the answer, even when the reply was cut off before the reasoning ended."""
    answer = reply.rpartition("</think>")[2].partition("<think>")[0]
    return re.sub(r"</?answer>", "\n", answer)


def _text(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content or ())
