"""The error for a missing package of the `explore` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from paras_db.errors import ParasError


class MissingExtraError(ParasError, ModuleNotFoundError):
    """A package of the `explore` extra is not installed."""


@contextmanager
def require_explore_extra() -> Iterator[None]:
    """Convert a failed import in the block to a `MissingExtraError` with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            "Plots, reports and the explorer need {module}, which is not installed.",
            hint='In a clone of paras-db, run: pip install ".[explore]"',
            code="missing_extra",
            module=error.name,
        ) from None
