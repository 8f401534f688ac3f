"""A file's top-level statements, for questions that are asked before the static stage reads it."""

import ast
import functools
import warnings


@functools.lru_cache(maxsize=1)
def statements_of(text: str) -> tuple[ast.stmt, ...]:
    """Empty if it is not Python. Reading or running it will say what is wrong."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return tuple(ast.parse(text).body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()
