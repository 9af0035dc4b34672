"""Mine association rules once into a DuckDB file, then query any support and confidence."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from paras_db.errors import (
    BelowFloorError,
    DataError,
    DerivedWarning,
    IndexFileError,
    LimitError,
    ParasError,
    UsageError,
)
from paras_db.runtime.signals import propagate_interrupts
from paras_db.version import __version__

if TYPE_CHECKING:
    from paras_db.index import Index
    from paras_db.indexing.upgrade import upgrade
    from paras_db.ingestion import ingest
    from paras_db.query.recommender import Recommendation, Recommender
    from paras_db.stream import Stream, StreamWarning

__all__ = [
    "BelowFloorError",
    "DataError",
    "DerivedWarning",
    "Index",
    "IndexFileError",
    "LimitError",
    "ParasError",
    "Recommendation",
    "Recommender",
    "Stream",
    "StreamWarning",
    "UsageError",
    "__version__",
    "ingest",
    "open",
    "upgrade",
]

_LAZY_MODULE_BY_NAME = {
    "Index": "paras_db.index",
    "Recommendation": "paras_db.query.recommender",
    "Recommender": "paras_db.query.recommender",
    "Stream": "paras_db.stream",
    "StreamWarning": "paras_db.stream",
    "ingest": "paras_db.ingestion",
    "upgrade": "paras_db.indexing.upgrade",
}
"""These import DuckDB, Numba or Alembic, each of which takes far longer than a query."""


@propagate_interrupts
def open(
    path: str | os.PathLike[str] | None = None, *, memory_limit: int | str | None = None
) -> "Index":
    """Open an index read-only.

    Args:
        path: The index file. The default is $PARAS_DB, then paras.duckdb.
        memory_limit: The size at which sorts and joins spill to disk, in bytes or as text such as
            "4GB". The default is 1.5GB.
    """
    from paras_db.index import Index
    from paras_db.storage.session import open_session

    return Index(open_session(path, memory_limit))


# A type checker that saw `__getattr__` would accept every misspelt attribute of the package.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a public name on first use."""
        if name not in _LAZY_MODULE_BY_NAME:
            raise AttributeError(f"module 'paras_db' has no attribute {name!r}")
        return getattr(import_module(_LAZY_MODULE_BY_NAME[name]), name)
