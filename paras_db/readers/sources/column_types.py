"""Reject a used column whose type cannot be read, with an error that names the column."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from paras_db.readers.frames import Frame, SourceBatch, convert_column
from paras_db.readers.options import BASKET_ATTRIBUTE_OPTIONS, ITEM_ATTRIBUTE_OPTIONS, ReadOptions
from paras_db.readers.values import strings

_SCALAR_OPTIONS = (
    *BASKET_ATTRIBUTE_OPTIONS,
    *ITEM_ATTRIBUTE_OPTIONS,
    "quantity",
    "price",
    "amount",
)
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def check_column_types(frame: Frame, options: ReadOptions) -> Frame:
    """Return `frame` with a scan that checks nested and binary columns."""

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        scalar_names = options.get_values(*_SCALAR_OPTIONS)
        scalar_columns = {column for name in scalar_names for column in frame.find_columns(name)}
        # In these layouts, no cell may be a list.
        if options.explicit_layout in ("table", "onehot"):
            scalar_columns = set(columns)
        for arrays, describe_row in frame.scan_columns(columns):
            for column, values in zip(columns, arrays, strict=True):
                if strings.is_list(values.type) and column not in scalar_columns:
                    values = values if pa.types.is_map(values.type) else values.flatten()
                if _can_fail_conversion(values.type):
                    convert_column(
                        values, frame.get_label(column), frame.name, strings.to_normalized_strings
                    )
            yield arrays, describe_row

    return replace(frame, scan_columns=scan_columns)


def _can_fail_conversion(data_type: pa.DataType) -> bool:
    """Return whether a conversion of `data_type` to strings can fail."""
    is_binary = data_type in _BINARY_TYPES or pa.types.is_fixed_size_binary(data_type)
    return bool(is_binary or pa.types.is_nested(data_type) or pa.types.is_interval(data_type))
