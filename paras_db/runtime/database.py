"""Open DuckDB connections whose behaviour does not depend on the machine or the front end."""

from collections.abc import Generator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from paras_db.runtime.signals import run_interruptibly

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection, DuckDBPyRelation


def connect_duckdb(config: Mapping[str, str | int | bool] | None = None) -> "DuckDBPyConnection":
    """Return a connection to a new in-memory database with the DuckDB settings in `config`.

    The connection and its cursors use UTC and the Gregorian calendar, and show no progress bar.
    """
    import duckdb

    connection = duckdb.connect(config=dict(config or {}))
    # The defaults follow the machine's time zone and locale. Cursors inherit GLOBAL settings.
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    # DuckDB enables its progress bar in interactive sessions, but never on a cursor. In a Jupyter
    # kernel without ipywidgets the bar is already disabled, and any change to the setting raises.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def open_batch_stream(
    connection: "DuckDBPyConnection", relation: "DuckDBPyRelation", batch_rows: int
) -> tuple["pa.Schema", Generator["pa.RecordBatch", None, None]]:
    """Run `relation` on its `connection`, and return its schema and a generator of its batches.

    Unlike with DuckDB's own reader, Ctrl-C stops the query while it waits for any batch.
    Close the generator before `connection`, to cancel a query that is still running.
    """
    import duckdb

    def read_schema_and_batches() -> Generator[Any, None, None]:
        reader: Any = run_interruptibly(connection, lambda: relation.to_arrow_reader(batch_rows))
        try:
            yield reader.schema
            while (batch := run_interruptibly(connection, lambda: next(reader, None))) is not None:
                yield batch
        except BaseException:
            # The reader's destructor waits for worker threads, which may be computing a batch.
            with suppress(duckdb.Error):
                connection.interrupt()
            raise

    results = read_schema_and_batches()
    return next(results), results
