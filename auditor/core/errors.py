"""The errors that stop an audit. Their messages are written for the user."""

from auditor.core.vocabulary import ErrorKind

UNNAMED_ENTRY = "cannot tell which function to audit"
"""How an error starts that `--entry` would mend."""


class AuditError(Exception):
    """The audit could not be done: our fault, the problem's or the machine's."""

    kind: ErrorKind = "machine"

    def __init__(self, *message: object, kind: ErrorKind | None = None) -> None:
        super().__init__(*message)
        self.kind = kind or self.kind


class LimitError(AuditError):
    """The input is past one of the limits in `auditor.core.limits`."""

    kind: ErrorKind = "analysis-limit"


class UsageError(AuditError):
    """An option, policy or settings file is wrong."""

    kind: ErrorKind = "usage"


class ProblemError(AuditError):
    """The problem cannot be found, read or run."""

    kind: ErrorKind = "problem"
