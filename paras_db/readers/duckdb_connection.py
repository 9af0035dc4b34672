"""In-memory DuckDB connections, which readers use to parse, group and query input."""

import uuid
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from paras_db.runtime.database import connect_duckdb
from paras_db.runtime.sql_quoting import quote_identifier
from paras_db.runtime.temp_directories import create_spill_directory

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_get_spill_root = cache(create_spill_directory)


def connect_reader_database(
    threads: int = 1, memory_limit: int | None = None
) -> "DuckDBPyConnection":
    """Open an in-memory database with its own spill directory. `memory_limit` is in bytes."""
    spill_directory = Path(_get_spill_root().name, uuid.uuid4().hex)
    config: dict[str, Any] = {"threads": threads, "temp_directory": str(spill_directory)}
    if memory_limit:
        config["memory_limit"] = f"{memory_limit}B"
    return connect_duckdb(config)


# Opening a database for each batch would take as long as evaluating the batch.
_get_shared_database = cache(connect_reader_database)


def evaluate_expression(expression: str, texts: pa.Array) -> pa.Array:
    """Evaluate a SQL expression for each of `texts`, which it refers to as `cell`."""
    with _get_shared_database().cursor() as connection:
        connection.register("cells", pa.Table.from_arrays([texts], ["cell"]))
        result: pa.Table = connection.sql(f"SELECT {expression} FROM cells").to_arrow_table()
    return result[0].combine_chunks()


def load_input(connection: "DuckDBPyConnection", tables: Iterable[pa.Table]) -> None:
    """Copy `tables` into the temporary table `input`, which a query may scan more than once."""
    previous_schema = None
    for table in tables:
        connection.register("batch", table)
        if previous_schema is None:
            connection.execute("CREATE TEMP TABLE input AS FROM batch")
        else:
            if table.schema != previous_schema:
                _widen_input_columns(connection)
            connection.execute("INSERT INTO input FROM batch")
        previous_schema = table.schema


def _widen_input_columns(connection: "DuckDBPyConnection") -> None:
    """Give `input` types that also hold `batch`, since INSERT would round 1.5 to an integer."""
    table = connection.table("input")
    common_types = connection.sql("FROM input UNION ALL FROM batch").types
    for name, old_type, new_type in zip(table.columns, table.types, common_types, strict=True):
        # As VARCHAR, the number 1.234 would be subject to the `decimal` option.
        is_fractional = old_type.id in ("float", "double", "decimal")
        if new_type != old_type and not (is_fractional and new_type.id == "varchar"):
            connection.execute(f"ALTER TABLE input ALTER {quote_identifier(name)} TYPE {new_type}")
