"""Run the `sql` option in DuckDB, a database file or a database URL, and return a frame."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

import pyarrow as pa

from paras_db.errors import DataError, LimitError
from paras_db.readers.context import ReadContext, trim_error_message
from paras_db.readers.duckdb_connection import connect_reader_database, load_input
from paras_db.readers.frames import (
    Frame,
    choose_batch_size,
    make_arrow_frame,
    peek_first,
    scan_frames,
)
from paras_db.readers.sources.sql_validation import make_not_a_query_error
from paras_db.readers.sources.sqlalchemy_queries import (
    RESULT_NAME,
    query_database,
)
from paras_db.readers.sources.time_zones import convert_time_zone, find_time_zone
from paras_db.readers.values import strings, typed_numbers
from paras_db.readers.values.query_tags import QueryTagTracker
from paras_db.runtime.database import open_batch_stream
from paras_db.runtime.database_urls import FILE_DIALECTS, create_unpooled_engine, parse_database_url
from paras_db.runtime.redaction import MASK, can_contain_credentials, redact_credentials
from paras_db.runtime.sql_quoting import quote_literal
from paras_db.runtime.transient_errors import is_transient_error, make_unavailable_error

if TYPE_CHECKING:
    import sqlite3

    from duckdb import DuckDBPyConnection

# These table functions write to a file from within a SELECT.
_LOGGING_FUNCTIONS = r"(?i)\benable_(logging|profiling)\b"


def query_duckdb(
    context: ReadContext, database: Path | None = None, inputs: Iterable[Frame] | None = None
) -> Frame:
    """Run the `sql` option in the DuckDB file `database`, or with `inputs` as the table `input`."""
    import duckdb

    query = context.options.sql or ""
    connection = connect_reader_database(context.threads, context.memory_limit)
    tag_tracker = QueryTagTracker()
    time_zone = "UTC"
    with _translate_query_errors():
        statement_types = [statement.type for statement in connection.extract_statements(query)]
        if statement_types != [duckdb.StatementType.SELECT] or re.search(_LOGGING_FUNCTIONS, query):
            raise make_not_a_query_error()
        if database:
            quoted_path = quote_literal(str(database.resolve()))
            connection.execute(f"ATTACH {quoted_path} AS source (READ_ONLY); USE source")
        if inputs is not None:
            time_zone = _load_tables(connection, map(tag_tracker.remove_tags, _iter_tables(inputs)))
        # A WITH clause may hold a COPY or a DELETE, but not below the top level.
        relation = connection.sql(f"FROM query({quote_literal(query)})")
        schema, reader = open_batch_stream(connection, relation, choose_batch_size(1))

    def iter_batches() -> Iterator[pa.RecordBatch]:
        with connection, closing(reader), _translate_query_errors():
            yield from map(tag_tracker.restore_tags, reader)

    return convert_time_zone(make_arrow_frame(RESULT_NAME, schema, iter_batches()), time_zone)


def _load_tables(connection: "DuckDBPyConnection", tables: Iterable[pa.Table]) -> str:
    """Load the table `input`. Set and return the session's time zone, which is that of the input.

    So a timestamp has the same date with the `sql` option as without it.
    """
    first_tables, tables = peek_first(tables)
    if not first_tables:
        raise DataError(
            "The input has no rows for {option.sql}.",
            hint="Check that it is the right input.",
            code="empty_query_input",
        )
    time_zone = find_time_zone(first_tables[0].schema)
    # ICU's name for a fixed offset is GMT+05:30.
    icu_name = f"GMT{time_zone}" if time_zone[0] in "+-" else time_zone
    connection.execute(f"SET TimeZone = {quote_literal(icu_name)}")
    load_input(connection, tables)
    return time_zone


def _iter_tables(frames: Iterable[Frame]) -> Iterator[pa.Table]:
    """Yield all columns of `frames` in batches, in the column order of the first frame."""
    for rows in scan_frames(frames, lambda frame: list(range(len(frame.header))), by_name=True):
        yield pa.Table.from_arrays(list(map(_convert_for_duckdb, rows.columns)), rows.names)


def _convert_for_duckdb(values: pa.Array) -> pa.Array:
    """Convert the Arrow types that DuckDB rejects, even in a column that the query ignores."""
    if pa.types.is_decimal256(values.type):
        return typed_numbers.add_tags(strings.to_normalized_strings(values, missing_as_null=True))
    return values.cast(pa.float32()) if pa.types.is_float16(values.type) else values


@contextmanager
def _translate_query_errors() -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException:
        raise LimitError(
            "The query ran out of memory.",
            hint="Raise {option.memory_limit}.",
            code="query_out_of_memory",
        ) from None
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        reason = trim_error_message(Exception(redact_credentials(str(error))))
        if is_transient_error(error):
            raise make_unavailable_error(reason) from None
        raise DataError(
            "The query failed ({reason}).",
            hint="Correct {option.sql}.",
            code="query_failed",
            reason=reason,
        ) from None


def describe_url(url: str) -> str:
    """Return a name such as "postgresql query", without the host, path or credentials."""
    dialect = url.partition("://")[0].partition("+")[0]
    return f"{dialect} query"


def query_url(url: str, context: ReadContext) -> Frame:
    """Run the `sql` option in the database that a SQLAlchemy URL names."""
    from urllib.request import url2pathname

    parsed_url = parse_database_url(url)
    dialect = parsed_url.get_backend_name()
    path = parsed_url.database or ":memory:"
    if dialect == "duckdb" and path == ":memory:":
        return query_duckdb(context)
    if dialect not in FILE_DIALECTS or path == ":memory:":
        return query_database(create_unpooled_engine(parsed_url), context)
    if "uri" in parsed_url.query:
        path = url2pathname(urlsplit(path).path)
    if not Path(path).is_file():
        raise DataError(
            "There is no database {path}.",
            hint="Check the path in the URL.",
            code="database_not_found",
            path=MASK if can_contain_credentials(path) else path,
        )
    return query_file(Path(path), dialect, context)


def query_file(path: Path, file_format: str, context: ReadContext) -> Frame:
    """Run the `sql` option in a "duckdb" or "sqlite" file, which is opened read-only."""
    if file_format == "duckdb":
        return query_duckdb(context, database=path)
    import sqlalchemy

    connect = partial(_connect_sqlite, path.resolve())
    engine = create_unpooled_engine(sqlalchemy.make_url("sqlite://"), creator=connect)
    return query_database(engine, context)


def _connect_sqlite(path: Path) -> "sqlite3.Connection":
    import sqlite3

    connection = sqlite3.connect(format_sqlite_uri(path), uri=True, check_same_thread=False)
    # Invalid UTF-8 then fails in the conversion to Arrow, which skips unused columns.
    connection.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
    return connection


def format_sqlite_uri(path: PurePath) -> str:
    """Return the URI that opens the absolute `path` read-only.

    SQLite accepts no host in a URI, so the server of a Windows share is part of the path.
    """
    posix_path = path.as_posix()
    if not posix_path.startswith("/"):
        posix_path = f"/{posix_path}"
    return f"file://{quote(os.fsencode(posix_path), '/:')}?mode=ro"
