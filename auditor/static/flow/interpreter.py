"""Importing this module fills the machine's tables."""

from auditor.static.flow import (  # noqa: F401
    cuda_runtime,
    dynamic_code,
    expressions,
    extensions,
    graphs,
    kernel_decorators,
    native_variables,
    python_library,
    statements,
    threads,
    torch_library,
    wrappers,
)
from auditor.static.flow.machine import Machine

__all__ = ["Machine"]
