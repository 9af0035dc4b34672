"""Read Arrow, pandas, Polars and DuckDB objects as frames, without importing their libraries."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError
from paras_db.readers.context import ReadContext, trim_error_message
from paras_db.readers.frames import (
    CONVERSION_ERRORS,
    Frame,
    SourceBatch,
    attach_row_locators,
    choose_batch_size,
    convert_column,
    make_arrow_frame,
    normalize_column_name,
    sample_python_columns,
)
from paras_db.readers.options import COLUMN_OPTIONS, ITEM_ATTRIBUTE_OPTIONS, ReadOptions
from paras_db.readers.sources.time_zones import convert_time_zone
from paras_db.readers.values import strings
from paras_db.readers.values.lists import convert_python_column, to_item_text

_ColumnConverter: TypeAlias = Callable[[Any], pa.Array]


def open_dataframe(source: Any, context: ReadContext) -> Frame | None:
    """Return `source` as a frame, or None if it is neither a table nor a column."""
    name = type(source).__name__
    libraries = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    if "pandas" in libraries and hasattr(source, "iloc"):
        return _open_pandas(source.to_frame() if source.ndim == 1 else source, name, context)
    if "polars" in libraries and hasattr(source, "collect"):
        source = source.collect()
    if "polars" in libraries and hasattr(source, "to_frame"):
        source = source.to_frame()
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = pa.Table.from_arrays([source], ["items"])
    if not hasattr(source, "__arrow_c_stream__"):
        return None
    if "polars" in libraries:
        convert = _choose_converter(_convert_polars_series, context.options)
        return _open_series(source.columns, source.get_columns(), name, convert)
    stream = _read_arrow_stream(source, name)
    frame = make_arrow_frame(name, next(stream), stream)
    # A relation labels TIMESTAMPTZ with its session's zone, which defaults to the machine's.
    return convert_time_zone(frame, "UTC") if name == "DuckDBPyRelation" else frame


def _read_arrow_stream(source: Any, name: str) -> Iterator[Any]:
    """Yield the schema of an object that exports an Arrow stream, then its batches."""
    try:
        reader = pa.RecordBatchReader.from_stream(source)
        yield reader.schema
        yield from reader
    except Exception as error:  # The producer may be any library, with errors of its own.
        raise DataError(
            "Cannot read the {source_name} ({reason}).",
            hint="Correct it.",
            code="unreadable_dataframe",
            source_name=name,
            reason=trim_error_message(error),
        ) from error


def _open_pandas(table: Any, name: str, context: ReadContext) -> Frame:
    options = context.options
    table = _reset_requested_levels(table, options)
    # Unstacking gives columns two levels: the name of the values, then the items.
    header = [str(label[-1] if isinstance(label, tuple) else label) for label in table.columns]
    # With `sql`, `date` names a column of the result, not of this table.
    date_names = [] if options.sql else list(map(normalize_column_name, options.get_values("date")))
    series = [
        _remove_offsets(values) if normalize_column_name(label) in date_names else values.array
        for label, (_, values) in zip(header, table.items(), strict=True)
    ]
    return _open_series(header, series, name, _choose_converter(_convert_pandas_array, options))


def _reset_requested_levels(table: Any, options: ReadOptions) -> Any:
    """Turn into columns the index levels that options name, unless a column has that name."""
    requested_names = options.get_values(*COLUMN_OPTIONS, *ITEM_ATTRIBUTE_OPTIONS)
    missing_names = set(map(normalize_column_name, requested_names))
    missing_names -= {normalize_column_name(str(column)) for column in table.columns}
    levels = [
        level
        for level in table.index.names
        if level and normalize_column_name(str(level)) in missing_names
    ]
    return table.reset_index(levels) if levels else table


def _remove_offsets(series: Any) -> Any:
    """Keep each datetime's wall-clock value. Arrow would shift all to the first one's offset."""
    if series.dtype != object:
        return series.array
    values = (
        value.replace(tzinfo=None) if isinstance(value, datetime) and value.tzinfo else value
        for value in series
    )
    return np.fromiter(values, object, len(series))


def _choose_converter(convert: _ColumnConverter, options: ReadOptions) -> _ColumnConverter:
    """Return `convert`, with a fallback to strings if `sql` loads every column, used or not."""

    def convert_or_format(values: Any) -> pa.Array:
        try:
            return convert(values)
        except CONVERSION_ERRORS:
            return strings.to_normalized_strings(
                strings.to_strings(list(map(to_item_text, values))), missing_as_null=True
            )

    return convert if options.sql is None else convert_or_format


def _open_series(
    header: list[str], series: list[Any], name: str, convert: _ColumnConverter
) -> Frame:
    """Return a frame that calls `convert` on slices of the scanned columns only."""
    row_count = len(series[0]) if series else 0

    def iter_arrays(columns: list[int]) -> Iterator[list[pa.Array]]:
        batch_size = choose_batch_size(len(columns))
        for start in range(0, row_count, batch_size):
            rows = slice(start, start + batch_size)
            yield [
                convert_column(series[column][rows], header[column], name, convert)
                for column in columns
            ]

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        return attach_row_locators(iter_arrays(columns), name)

    return Frame(name, header, lambda: sample_python_columns(series, convert), scan_columns)


def _convert_polars_series(values: Any) -> pa.Array:
    if values.dtype.is_object():  # Arrow would receive memory addresses.
        return convert_python_column(values.to_list())
    if str(values.dtype) in ("Int128", "UInt128"):  # Arrow has no such types.
        values = values.cast(str)
    return pa.chunked_array(values.rechunk()).combine_chunks()


def _convert_pandas_array(values: Any) -> pa.Array:
    """Convert to Arrow. Sparse, categorical and interval arrays are decoded through NumPy."""
    has_arrow_conversion = hasattr(values, "__arrow_array__")
    column = convert_python_column(values if has_arrow_conversion else np.asarray(values))
    if isinstance(column.type, pa.BaseExtensionType):
        return convert_python_column(np.asarray(values, object))
    return column
