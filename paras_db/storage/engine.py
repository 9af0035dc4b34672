"""A SQLAlchemy engine over sandboxed DuckDB connections."""

from collections.abc import Callable

from duckdb import DuckDBPyConnection
from duckdb_sqlalchemy import ConnectionWrapper
from sqlalchemy import Engine, NullPool, create_engine


def create_sandboxed_engine(open_connection: Callable[[], DuckDBPyConnection]) -> Engine:
    """Return an engine that calls `open_connection` for each of its connections.

    It has no pool, because connecting is cheap and pooled connections would outlive the index.
    """
    # The driver is named because duckdb-engine, if it is installed, also registers duckdb://.
    return create_engine(
        "duckdb+duckdb_sqlalchemy://",
        creator=lambda: ConnectionWrapper(open_connection()),
        poolclass=NullPool,
    )
