"""Write rows as an Excel workbook."""

import math
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
import xlsxwriter

from paras_db.errors import LimitError
from paras_db.messages import Message
from paras_db.query.lazy_query import LazyQuery
from paras_db.runtime.formatting import format_item_list

MAX_ROWS = 1_048_575
"""Excel's limit, less the header row."""
_MAX_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_DIGITS = 15
_MIN_COLUMN_WIDTH = 10
_MAX_COLUMN_WIDTH = 60
_WIDTH_SAMPLE_SIZE = 200


def check_row_limit(query: LazyQuery) -> None:
    """Raise LimitError before any row is written, if a cheap count exceeds `MAX_ROWS`."""
    if (query.count_rows_if_cheap() or 0) > MAX_ROWS:
        remedy = Message("Raise the thresholds, add {option.limit}")
        raise _make_limit_error(MAX_ROWS, "rows", remedy)


def write_workbook(batches: Iterator[pa.Table], file: BinaryIO, temp_directory: str) -> None:
    """Write `batches` to one sheet. A string never becomes a formula, a number or a date."""
    first_batch = next(batches)
    if first_batch.num_columns > _MAX_COLUMNS:
        raise _make_limit_error(_MAX_COLUMNS, "columns", "Select fewer columns")
    workbook = xlsxwriter.Workbook(
        file,
        {
            "constant_memory": True,
            "tmpdir": temp_directory,
            "use_zip64": True,
            "remove_timezone": True,
        },
    )
    sheet = workbook.add_worksheet()
    header_format = workbook.add_format({"bold": True})
    format_by_type: dict[type, Any] = {
        date: workbook.add_format({"num_format": "yyyy-mm-dd"}),
        datetime: workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    for column_index, name in enumerate(first_batch.column_names):
        width = _estimate_column_width(name, first_batch[column_index])
        sheet.set_column(column_index, column_index, width)
        sheet.write_string(0, column_index, name, header_format)

    row_index = 0
    for batch in chain([first_batch], batches):
        if row_index + len(batch) > MAX_ROWS:
            raise _make_limit_error(MAX_ROWS, "rows", "Select fewer rows")
        columns = [map(_to_cell_value, column.to_pylist()) for column in batch.columns]
        for values in zip(*columns, strict=True):
            row_index += 1
            for column_index, value in enumerate(values):
                if isinstance(value, str):
                    sheet.write_string(row_index, column_index, value)
                elif value is not None:
                    sheet.write(row_index, column_index, value, format_by_type.get(type(value)))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, row_index, first_batch.num_columns - 1)
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that XlsxWriter wrapped.


def _estimate_column_width(name: str, column: pa.ChunkedArray) -> int:
    """Return a width in characters for the heading and the first values. Excel rounds floats."""
    values = map(_to_cell_value, column[:_WIDTH_SAMPLE_SIZE].to_pylist())
    texts = [name, *(str(value) for value in values if not isinstance(value, float))]
    padded_width = max(map(len, texts)) + 3
    return min(max(padded_width, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)


def _to_cell_value(value: Any) -> Any:
    """Return `value` if Excel stores it without loss, and otherwise its text."""
    match value:
        case None | bool() | date():
            return value
        case float() if math.isfinite(value):
            return value
        case int() | Decimal() if abs(value) < 10**_MAX_EXACT_DIGITS:
            return value
    text = format_item_list(map(str, value)) if isinstance(value, list) else str(value)
    if len(text) > _MAX_CELL_LENGTH:
        raise _make_limit_error(_MAX_CELL_LENGTH, "characters in a cell", "Shorten the names")
    return text


def _make_limit_error(maximum: int, unit: str, remedy: str) -> LimitError:
    return LimitError(
        "Excel takes at most {maximum:,} {unit}.",
        hint="{remedy}, or write a .csv or .parquet file.",
        code="excel_limit",
        maximum=maximum,
        unit=unit,
        remedy=remedy,
    )
