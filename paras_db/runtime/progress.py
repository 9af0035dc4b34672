"""The callback through which long jobs report their progress."""

from collections.abc import Callable
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[str, float | None], None]
"""Called with a stage, and the share of it that is done, or None where that is unknown."""


def ignore_progress(stage: str, share: float | None) -> None:
    """The default `ProgressCallback`, which does nothing."""
