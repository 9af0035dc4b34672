"""Write a query's rows as CSV, JSON, Parquet or XLSX, one batch at a time."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast

from duckdb import DuckDBPyRelation

from paras_db.errors import UsageError
from paras_db.output.terminal import escape_control_characters
from paras_db.query.lazy_query import Conversion, LazyQuery
from paras_db.runtime.sql_quoting import quote_identifier

if TYPE_CHECKING:
    import pyarrow as pa

_BatchSource: TypeAlias = Callable[[Conversion | None], Iterator["pa.Table"]]
"""Runs the query, and yields at least one batch, each after the given conversion."""

_FORMULA_PREFIXES = "=+\\-@\uff1d\uff0b\uff0d\uff20"
"""A regex character class. Some spreadsheets also accept the full-width forms."""
_FORMULA_PATTERN = f'(^|[;\t\r\n])([\\s"]*[{_FORMULA_PREFIXES}]|^[\t\r\n])'
"""In locales whose list separator is ";", a cell also starts after ";" or a line break."""
_SIGNED_NUMBER_PATTERN = r"[-+]\d+(\.\d+)?"
_SYSTEM_SCHEMA = "system.main"
"""Qualifies built-in functions, which a macro in the index file could shadow."""


class _EscapingWriter(io.RawIOBase):
    """Forwards UTF-8 text to a terminal with its control characters escaped."""

    def __init__(self, terminal: BinaryIO) -> None:
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = self._decoder.decode(bytes(data))
        self._terminal.write(escape_control_characters(text, keep="\n").encode())
        return len(data)


def write_rows(
    query: LazyQuery,
    format_name: str,
    file: BinaryIO,
    is_terminal: bool = False,
    on_progress: Callable[[int], None] = lambda row_count: None,
) -> int:
    """Write all rows of `query` to `file`, and return their number.

    Args:
        query: The query to run.
        format_name: "csv", "json", "parquet" or "xlsx".
        file: The destination.
        is_terminal: Whether to escape control characters.
        on_progress: Called after each batch with the number of rows written so far.
    """
    row_count = 0

    def iter_batches(convert: Conversion | None) -> Iterator["pa.Table"]:
        nonlocal row_count
        for batch in query.iter_batches(convert):
            yield batch
            row_count += len(batch)
            on_progress(row_count)

    if format_name == "xlsx":
        from paras_db.output.xlsx import check_row_limit, write_workbook

        check_row_limit(query)
        write_workbook(iter_batches(None), file, query.session.spill_directory)
    else:
        writers = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}
        destination = cast(BinaryIO, _EscapingWriter(file)) if is_terminal else file
        writers[format_name](iter_batches, destination)
    return row_count


def to_json_rows(relation: DuckDBPyRelation) -> DuckDBPyRelation:
    """Return each row as the text of a JSON object. Non-finite float columns become null."""

    def replace_non_finite(column: str, type_name: str) -> str:
        if type_name in ("DOUBLE", "FLOAT"):
            return f"CASE WHEN {_SYSTEM_SCHEMA}.isfinite({column}) THEN {column} END"
        return column

    finite_rows = map_columns(relation, replace_non_finite).set_alias("json_row")
    return finite_rows.project(build_json_text("json_row"))


def build_json_text(column: str) -> str:
    """Return the SQL expression that converts `column` to JSON text."""
    return f"{_SYSTEM_SCHEMA}.to_json({column})::VARCHAR"


def is_nested_type(type_name: str) -> bool:
    """Return whether the DuckDB type `type_name` is a list, array, struct, map or union."""
    return re.search(r"\]$|^(STRUCT|MAP|UNION)", type_name) is not None


def has_nested_float(type_name: str) -> bool:
    """Return whether the DuckDB type `type_name` has a float inside a nested type."""
    return re.search(r"(DOUBLE|FLOAT).", type_name) is not None


def _write_parquet(iter_batches: _BatchSource, file: BinaryIO) -> None:
    from pyarrow import ArrowNotImplementedError

    from paras_db.storage.export import write_parquet

    try:
        write_parquet(iter_batches(None), file)
    except ArrowNotImplementedError as error:
        raise UsageError(
            "Parquet cannot store the type {type_name}.",
            hint="Cast that column to VARCHAR.",
            code="unsupported_parquet_type",
            type_name=str(error).rpartition("conversion: ")[2],
        ) from None


def _write_json(iter_batches: _BatchSource, file: BinaryIO) -> None:
    """Write one JSON array with an object on each line."""
    has_nested_floats = False

    def convert_to_json(relation: DuckDBPyRelation) -> DuckDBPyRelation:
        nonlocal has_nested_floats
        has_nested_floats = any(map(has_nested_float, map(str, relation.types)))
        return to_json_rows(relation)

    is_empty = True
    for batch in iter_batches(convert_to_json):
        objects = batch.column(0).to_pylist()
        if not objects:
            continue
        if has_nested_floats:
            objects = [replace_non_finite_constants(text) for text in objects]
        prefix = "[" if is_empty else ",\n"
        file.write((prefix + ",\n".join(objects)).encode())
        is_empty = False
    file.write(b"[]\n" if is_empty else b"]\n")


def replace_non_finite_constants(json_text: str) -> str:
    """Replace NaN and Infinity, which are invalid in JSON, with null at any depth."""
    return json.dumps(json.loads(json_text, parse_constant=lambda _: None))


def _write_csv(iter_batches: _BatchSource, file: BinaryIO) -> None:
    """Write CSV with nested values as JSON, and an apostrophe before any possible formula."""
    import pyarrow.csv

    def escape_column_name(name: str) -> str:
        return re.sub(_FORMULA_PATTERN, r"\1'\2", name)

    batches = iter_batches(lambda rows: map_columns(rows, _build_csv_cell, escape_column_name))
    first_batch = next(batches)
    with pyarrow.csv.CSVWriter(file, first_batch.schema) as writer:
        writer.write_table(first_batch)
        for batch in batches:
            writer.write_table(batch)


def _build_csv_cell(column: str, type_name: str) -> str:
    """Return the SQL expression that converts `column` to a CSV cell that is never a formula."""
    if is_nested_type(type_name):
        return rf"{_SYSTEM_SCHEMA}.replace({build_json_text(column)}, ';', '\u003b')"
    if re.fullmatch(r"\w*INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*|BOOLEAN", type_name):
        return column
    text = f"{column}::VARCHAR"
    is_number = f"{_SYSTEM_SCHEMA}.regexp_full_match({text}, '{_SIGNED_NUMBER_PATTERN}')"
    escaped = rf"{_SYSTEM_SCHEMA}.regexp_replace({text}, '{_FORMULA_PATTERN}', '\1''\2', 'g')"
    return f"CASE WHEN {is_number} THEN {text} ELSE {escaped} END"


def map_columns(
    relation: DuckDBPyRelation,
    build_expression: Callable[[str, str], str],
    rename_column: Callable[[str], str] = str,
) -> DuckDBPyRelation:
    """Replace each column with `build_expression(reference, type_name)`.

    References are positional, because a statement may return two columns with the same name.
    """
    expressions = []
    columns = zip(relation.columns, relation.types, strict=True)
    for position, (name, column_type) in enumerate(columns, start=1):
        expression = build_expression(f"#{position}", str(column_type))
        expressions.append(f"{expression} AS {quote_identifier(rename_column(name))}")
    return relation.project(", ".join(expressions))
