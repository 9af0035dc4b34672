"""Convert a result's columns to types that every database has, and define a table for them."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from duckdb import DuckDBPyRelation
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.types import TypeEngine

from paras_db.errors import UsageError
from paras_db.output.writers import (
    build_json_text,
    has_nested_float,
    is_nested_type,
    map_columns,
    replace_non_finite_constants,
)
from paras_db.query.lazy_query import LazyQuery
from paras_db.runtime.database_urls import MYSQL_DIALECTS

_COMPATIBLE_TYPES: dict[type, tuple[type, ...]] = {
    bool: (int,),
    int: (float, Decimal),
    float: (Decimal,),
    Decimal: (float,),
    str: (dict,),  # A JSON column.
}
"""The Python types of other columns that can store the values of each Python type."""


def iter_portable_batches(query: LazyQuery, dialect_name: str) -> Iterator[pa.Table]:
    """Yield at least one batch of `query`, with nested values as JSON text and times in UTC."""
    nested_float_indexes: set[int] = set()

    def convert_relation(relation: DuckDBPyRelation) -> DuckDBPyRelation:
        for index, column_type in enumerate(relation.types):
            if has_nested_float(str(column_type)):
                nested_float_indexes.add(index)
        return map_columns(relation, _build_portable_value)

    for batch in query.iter_batches(convert_relation):
        columns = []
        for index, values in enumerate(batch.columns):
            if index in nested_float_indexes:
                texts = [text and replace_non_finite_constants(text) for text in values.to_pylist()]
                values = pa.array(texts, pa.string())
            elif pa.types.is_timestamp(values.type):
                values = values.cast(pa.timestamp("us"), safe=False)
            elif pa.types.is_floating(values.type) and dialect_name in (*MYSQL_DIALECTS, "mssql"):
                values = pc.if_else(pc.is_finite(values), values, None)
            columns.append(values)
        yield pa.Table.from_arrays(columns, batch.column_names)


def define_table(name: str, schema: pa.Schema, dialect: sa.Dialect) -> sa.Table:
    """Return the table `name` for batches with `schema`. The column keys are c0, c1 and so on.

    Raises UsageError for a name that the database would truncate or could not tell from another.
    """
    for identifier in [name, *schema.names]:
        if len(identifier.encode()) > dialect.max_identifier_length:
            raise UsageError(
                "The name {identifier!r} is longer than this database's {max_length} bytes.",
                hint="Use a shorter name.",
                code="identifier_too_long",
                identifier=identifier,
                max_length=dialect.max_identifier_length,
            )
    lowercase_names = [column_name.lower() for column_name in schema.names]
    for column_name in lowercase_names:
        if lowercase_names.count(column_name) > 1:
            raise UsageError(
                "The result has two columns named {column!r}.",
                hint="Rename one with AS.",
                code="duplicate_column_name",
                column=column_name,
            )
    columns = [
        sa.Column(field.name, _choose_column_type(field.type, dialect.name), key=f"c{index}")
        for index, field in enumerate(schema)
    ]
    # MySQL's defaults may be a character set without all of Unicode, and no transactions.
    options: dict[str, Any] = {}
    if dialect.name in MYSQL_DIALECTS:
        options = {f"{dialect.name}_charset": "utf8mb4", f"{dialect.name}_engine": "InnoDB"}
    return sa.Table(name, sa.MetaData(), *columns, **options)


def find_reusable_columns(table: sa.Table, existing_columns: Sequence[ReflectedColumn]) -> set[str]:
    """Return the names of the `existing_columns` that can stay when `table` is written to them.

    Such a column can store the column of `table` with its name, or the database fills it itself.
    """
    type_by_name = {column.name: column.type.python_type for column in table.columns}
    reusable_names = set()
    for column in existing_columns:
        if value_type := type_by_name.get(column["name"]):
            is_reusable = _can_store_type(column["type"], value_type)
        else:
            is_reusable = any(map(column.get, ("default", "autoincrement", "identity", "computed")))
        if is_reusable:
            reusable_names.add(column["name"])
    return reusable_names


def _can_store_type(column_type: TypeEngine[Any], value_type: type) -> bool:
    try:
        stored_type = column_type.python_type
    except NotImplementedError:  # The user chose a type that SQLAlchemy does not know.
        return True
    return stored_type in (object, value_type, *_COMPATIBLE_TYPES.get(value_type, ()))


def _build_portable_value(column: str, type_name: str) -> str:
    """Return the SQL expression that converts `column` to a type of `_choose_column_type`."""
    if is_nested_type(type_name):
        return build_json_text(column)
    if re.fullmatch(r"\w*INT(EGER)?", type_name):
        return f"{column}::BIGINT"
    if re.fullmatch(r"DOUBLE|FLOAT|DECIMAL.*|BOOLEAN|DATE|TIMESTAMP.*", type_name):
        return column
    return f"{column}::VARCHAR"


def _choose_column_type(arrow_type: pa.DataType, dialect_name: str) -> TypeEngine[Any]:
    from sqlalchemy.dialects import mysql

    is_mysql = dialect_name in MYSQL_DIALECTS
    if pa.types.is_boolean(arrow_type):
        return sa.Boolean()
    if pa.types.is_integer(arrow_type):
        return sa.BigInteger()
    if pa.types.is_floating(arrow_type):
        return sa.Double()
    if pa.types.is_decimal(arrow_type):
        return sa.Numeric(arrow_type.precision, arrow_type.scale)
    if pa.types.is_date(arrow_type):
        return sa.Date()
    if pa.types.is_timestamp(arrow_type):
        return mysql.DATETIME(fsp=6) if is_mysql else sa.DateTime()
    return mysql.LONGTEXT() if is_mysql else sa.Text()
