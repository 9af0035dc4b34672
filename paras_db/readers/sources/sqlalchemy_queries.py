"""Run a query through SQLAlchemy, and return its result as a frame. Nothing is ever committed."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers import limits
from paras_db.readers.context import ReadContext, trim_error_message
from paras_db.readers.frames import (
    Frame,
    SourceBatch,
    attach_row_locators,
    choose_batch_size,
    convert_column,
    make_unreadable_column_error,
    peek_first,
    sample_python_columns,
)
from paras_db.readers.sources.sql_validation import (
    READ_ONLY_DIALECTS,
    check_query,
    remove_semicolons,
)
from paras_db.runtime.database_urls import connect_engine, describe_driver_error
from paras_db.runtime.transient_errors import is_transient_error, make_unavailable_error

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

RESULT_NAME = "the query's result"
_LIVE_BATCH_ROWS = 1024
# MySQL and MariaDB return a TIMESTAMP without an offset, in the session's time zone.
_SET_UTC_STATEMENTS = {
    "postgresql": "SET LOCAL TIME ZONE 'UTC'",
    "mysql": "SET time_zone = '+00:00'",
    "mariadb": "SET time_zone = '+00:00'",
    "oracle": "ALTER SESSION SET TIME_ZONE = '+00:00'",
}
_Columns: TypeAlias = list[tuple[Any, ...]]


class _DecodeError(DataError):
    """The driver cannot represent a value in Python, such as a date of 'infinity'."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            "The query failed ({reason}).",
            hint="Cast that value in {option.sql}.",
            code="undecodable_query_value",
            reason=reason,
        )


def query_database(engine: "Engine", context: ReadContext) -> Frame:
    """Run the `sql` option in the database of `engine`. Only scanned columns are converted."""
    query, dialect = context.options.sql or "", engine.url.get_backend_name()
    check_query(query, dialect)
    if dialect == "postgresql":
        return _open_projected_query(engine, remove_semicolons(query, dialect), context)
    return _open_unprojected_query(engine, query, context)


def _open_unprojected_query(engine: "Engine", query: str, context: ReadContext) -> Frame:
    """Run `query` unchanged, as not every database keeps the ORDER BY of a subquery."""
    results = _execute_query(engine, query, context)
    header = next(results)
    first_batches, batches = peek_first(results)

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        selected = ([batch[column] for column in columns] for batch in batches)
        return _convert_batches(selected, [header[column] for column in columns])

    def read_sample() -> list[list[str]]:
        return sample_python_columns(first_batches[0] if first_batches else [])

    return Frame(RESULT_NAME, header, read_sample, scan_columns)


def _open_projected_query(engine: "Engine", query: str, context: ReadContext) -> Frame:
    """Select only the scanned columns, as PostgreSQL's drivers decode all that they receive."""
    # The newline ends a trailing comment.
    subquery = f"({query}\n) AS result"
    with closing(_execute_query(engine, f"SELECT * FROM {subquery} LIMIT 0", context)) as results:
        header = next(results)
    aliases = [f"c{column}" for column in range(len(header))]

    def select_batches(expressions: Sequence[str], limit: int | str = "ALL") -> Iterator[_Columns]:
        """Evaluate `expressions`, which refer to `aliases`, over the result of `query`."""
        sql = f"SELECT {', '.join(expressions)} FROM {subquery}({', '.join(aliases)}) LIMIT {limit}"
        batches = _execute_query(engine, sql, context)
        next(batches)  # Skip the column names.
        return batches

    def check_column(column: int) -> None:
        """Read only `column`, and raise an error that names it if it cannot be decoded."""
        try:
            for _ in select_batches([aliases[column]]):
                pass
        except _DecodeError as error:
            reason = error.fields["reason"]
            raise make_unreadable_column_error(header[column], RESULT_NAME, reason) from None

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        try:
            batches = select_batches([aliases[column] for column in columns])
            yield from _convert_batches(batches, [header[column] for column in columns])
        except _DecodeError:
            # The driver's message has no column name.
            for column in columns:
                check_column(column)
            raise

    @cache
    def read_sample() -> list[list[str]]:
        try:
            batches = list(select_batches(aliases, limits.SAMPLE_ROWS))
        except _DecodeError:
            batches = list(
                select_batches([f"{alias}::text" for alias in aliases], limits.SAMPLE_ROWS)
            )
        return sample_python_columns(batches[0] if batches else [])

    return Frame(RESULT_NAME, header, read_sample, scan_columns)


def _convert_batches(batches: Iterator[_Columns], names: list[str]) -> Iterator[SourceBatch]:
    """Convert batches of Python values, whose columns are called `names`, to Arrow."""

    def convert_batch(batch: _Columns) -> list[pa.Array]:
        named_columns = zip(batch, names, strict=True)
        return [convert_column(values, name, RESULT_NAME) for values, name in named_columns]

    return attach_row_locators(map(convert_batch, batches), RESULT_NAME)


def _execute_query(
    engine: "Engine", query: str, context: ReadContext
) -> Generator[Any, None, None]:
    """Yield the column names, then each batch as a list of columns of Python values."""
    import sqlalchemy

    try:
        with _connect_read_only(engine) as connection:
            connection.execution_options(stream_results=True, no_parameters=True)
            result = connection.exec_driver_sql(query)
            names = list(result.keys())
            batch_size = _LIVE_BATCH_ROWS if context.live else choose_batch_size(len(names))
            try:
                yield names
                for rows in result.partitions(batch_size):
                    yield list(zip(*rows, strict=True))
            finally:
                # An abandoned result is closed when it is collected, when the server may be gone.
                with suppress(engine.dialect.loaded_dbapi.Error, sqlalchemy.exc.SQLAlchemyError):
                    result.close()
    except (ValueError, OverflowError, RecursionError) as error:
        raise _DecodeError(trim_error_message(error)) from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        reason = describe_driver_error(error, engine.url)
        if is_transient_error(error):
            raise make_unavailable_error(reason) from None
        # An error from the server has a SQLSTATE.
        is_from_driver = getattr(getattr(error, "orig", None), "sqlstate", "unknown") is None
        if isinstance(error, sqlalchemy.exc.DataError) and is_from_driver:
            raise _DecodeError(reason) from None
        raise DataError(
            "The query failed ({reason}).",
            hint="Check the URL and {option.sql}.",
            code="query_failed",
            reason=reason,
        ) from None


@contextmanager
def _connect_read_only(engine: "Engine") -> Iterator["Connection"]:
    """Yield a connection that cannot write. No changed setting reaches the pool of `engine`."""
    dialect = engine.url.get_backend_name()
    with connect_engine(engine) as connection, ExitStack() as cleanup:
        if dialect in READ_ONLY_DIALECTS:
            cleanup.callback(connection.invalidate)  # Its time zone may outlast the transaction.
            # In autocommit mode, SET TRANSACTION would have no effect.
            connection.execution_options(isolation_level="READ COMMITTED")
            connection.exec_driver_sql(_SET_UTC_STATEMENTS[dialect])
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        elif dialect == "sqlite" and not connection.exec_driver_sql("PRAGMA query_only").scalar():
            connection.exec_driver_sql("PRAGMA query_only = ON")
            cleanup.callback(connection.exec_driver_sql, "PRAGMA query_only = OFF")
        yield connection
