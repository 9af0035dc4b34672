"""Attribute a warning to the line of user code that called the package."""

import inspect


def get_caller_stack_level() -> int:
    """Return the `stacklevel` for `warnings.warn` of the nearest frame outside the package."""
    frame = inspect.currentframe()
    stack_level = 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("paras_db."):
        frame = frame.f_back
        stack_level += 1
    return stack_level
