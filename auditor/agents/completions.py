"""Finds the answer in a model's completion, and the audit errors that the answer brought on itself."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from auditor.core.conventions import KERNELBENCH, NEW_SUFFIX
from auditor.core.errors import UNNAMED_ENTRY
from auditor.core.report import Report

Completion = str | Sequence[Mapping[str, Any]]


def answer_of(completion: Completion) -> str:
    """In a conversation, the assistant's last message with code in it."""
    if isinstance(completion, str):
        return _without_reasoning(completion)
    own = [message for message in completion if message.get("role", "assistant") == "assistant"]
    texts = [_without_reasoning(_text(message.get("content"))) for message in own]
    with_code = [text for text in texts if re.search(r"^[ \t]*(class|def) ", text, re.MULTILINE)]
    return (with_code or texts or [""])[-1]


def entry_for(entry_point: str, problem_source: str) -> str | None:
    """Datasets name either the submission's class, or the reference's: `MyAct` then asks for `MyActNew`."""
    if (entry_point := entry_point.strip()) in ("", KERNELBENCH.reference):
        return None
    names_the_reference = re.search(rf"^class[ \t]+{re.escape(entry_point)}\b", problem_source, re.MULTILINE)
    return entry_point + NEW_SUFFIX if names_the_reference and not entry_point.endswith(NEW_SUFFIX) else entry_point


def is_own_fault(report: Report) -> bool:
    """A model in training repeats itself without end, invents modules and misnames its answer. None may stop it."""
    misnames_its_answer = report.error_kind == "input" and (report.error or "").startswith(UNNAMED_ENTRY)
    return misnames_its_answer or report.error_kind in ("size-limit", "unknown-module")


def _without_reasoning(reply: str) -> str:
    """Drafts are not the answer, even when the reply was cut off before the reasoning ended."""
    answer = reply.rpartition("</think>")[2].partition("<think>")[0]
    return re.sub(r"</?answer>", "\n", answer)


def _text(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content or ())
