"""Insert one batch of rows, through the bulk interface of the driver if it has one."""

import io
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

_ROWS_PER_STATEMENT = 10_000
"""The number of rows that exist as Python objects at a time."""
_PLACEHOLDER_BY_DRIVER = {"pysqlite": "?", "pymysql": "%s", "mysqldb": "%s"}


def insert_batch(connection: sa.Connection, table: sa.Table, batch: pa.Table) -> None:
    """Insert `batch`, whose columns are those of `table`, in the transaction of `connection`."""
    if connection.dialect.name == "duckdb":
        _insert_arrow_table(connection, table, batch)
    elif connection.dialect.driver in ("psycopg", "psycopg2"):
        _copy_csv(connection, table, batch)
    else:
        for rows in batch.to_batches(_ROWS_PER_STATEMENT):
            if rows.num_rows:
                _insert_parameters(connection, table, rows)


def _insert_arrow_table(connection: sa.Connection, table: sa.Table, batch: pa.Table) -> None:
    driver_connection: Any = connection.connection.driver_connection
    view_name, keys = f"{table.name}_batch", table.columns.keys()
    driver_connection.register(view_name, batch.rename_columns(keys))
    view = sa.table(view_name, *map(sa.column, keys))
    connection.execute(table.insert().from_select(keys, view.select()))
    driver_connection.unregister(view_name)


def _copy_csv(connection: sa.Connection, table: sa.Table, batch: pa.Table) -> None:
    """Use PostgreSQL's COPY. Arrow quotes every string, so only a null is an unquoted blank."""
    csv_file = io.BytesIO()
    pyarrow.csv.write_csv(batch, csv_file, pyarrow.csv.WriteOptions(include_header=False))
    statement = f"COPY {_format_target(connection, table)} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
    # The preparer doubles each % for the driver's parameter substitution, which COPY skips.
    statement = statement.replace("%%", "%")
    with closing(connection.connection.cursor()) as cursor:
        if connection.dialect.driver == "psycopg2":
            csv_file.seek(0)
            cursor.copy_expert(statement, csv_file)
        else:
            with cursor.copy(statement) as copy:
                copy.write(csv_file.getbuffer())


def _insert_parameters(connection: sa.Connection, table: sa.Table, rows: pa.RecordBatch) -> None:
    """Use `executemany`, with tuples where possible, which is several times faster than dicts."""
    dialect = connection.dialect
    placeholder = _PLACEHOLDER_BY_DRIVER.get(dialect.driver)
    if placeholder is None:
        connection.execute(table.insert(), rows.rename_columns(table.columns.keys()).to_pylist())
        return
    columns = []
    for column, array in zip(table.columns, rows.columns, strict=True):
        values = array.to_pylist()
        convert_value = column.type.dialect_impl(dialect).bind_processor(dialect)
        columns.append(map(convert_value, values) if convert_value else values)
    placeholders = ", ".join([placeholder] * len(columns))
    statement = f"INSERT INTO {_format_target(connection, table)} VALUES ({placeholders})"
    connection.exec_driver_sql(statement, list(zip(*columns, strict=True)))


def _format_target(connection: sa.Connection, table: sa.Table) -> str:
    """Return the quoted name of `table`, followed by the list of its columns."""
    preparer = connection.dialect.identifier_preparer
    column_names = ", ".join(preparer.quote(column.name) for column in table.columns)
    return f"{preparer.format_table(table)} ({column_names})"
