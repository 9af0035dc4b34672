"""Convert a numeric column to range items: for each cut point, `age>=28` or `age<28`."""

from contextlib import suppress
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.ranges import AT_LEAST, BELOW, RangeItem
from paras_db.readers.layouts.bins import NumberParser, format_item
from paras_db.readers.values import numbers, strings, typed_numbers
from paras_db.runtime.arrays import Floats, Int32s, to_arrow, to_numpy


class StoredCuts(TypedDict):
    """The entry of `Conventions.bins` for a column with range items."""

    cuts: list[float]
    """Ascending. With none, the column's numbers give no item."""
    rejected_count: int
    """The number of candidates that were not chosen."""
    decimal_mark: str | None


class ParsedColumn(NamedTuple):
    """The number of each row, or NaN, and the encoded markers such as "NA", if there are any."""

    values: Floats
    markers: strings.EncodedColumn | None


def has_exact_numbers(column: pa.Array) -> bool:
    """Return whether a cast of `column` to float64 equals parsing its text."""
    return bool(pa.types.is_integer(column.type) or pa.types.is_float64(column.type))


def parse_range_column(column: pa.Array, parser: NumberParser) -> ParsedColumn:
    """Parse a column of any type. Plain numbers skip dictionary encoding, which is far slower."""
    with suppress(pa.ArrowInvalid):
        if has_exact_numbers(column):
            values = _cast_to_floats(column)
            if not np.isinf(values).any():
                return ParsedColumn(values, None)
        elif pa.types.is_string(column.type) and parser.expects_decimal_point:
            is_filled = pc.not_equal(column, strings.to_string_scalar(""))
            filled = pc.if_else(is_filled, column, pa.nulls(1, column.type)[0])
            values = _cast_to_floats(filled)
            if np.count_nonzero(~np.isfinite(values)) == filled.null_count:
                return ParsedColumn(values, None)
    codes, texts = numbers.encode_with_tags(column)
    distinct_values = parser.parse_values(texts)
    is_marker = ~np.isfinite(distinct_values)
    values = np.append(np.where(is_marker, np.nan, distinct_values), np.nan)[codes]
    if not is_marker.any():
        return ParsedColumn(values, None)
    marker_codes = np.where(is_marker, np.cumsum(is_marker) - 1, strings.MISSING).astype(np.int32)
    marker_texts = typed_numbers.remove_tags(texts.filter(to_arrow(is_marker)))
    return ParsedColumn(values, (strings.map_codes(codes, marker_codes), marker_texts))


def _cast_to_floats(column: pa.Array) -> Floats:
    floats = column.cast(pa.float64(), safe=False)
    return to_numpy(pc.coalesce(floats, to_arrow(np.array([np.nan]))[0]))


class RangeEncoder:
    """Applies one column's cut points to the batches of an input."""

    def __init__(self, name: str, cuts: list[float], rejected_count: int, parser: NumberParser):
        self.name = name
        self.cuts = cuts
        self._rejected_count = rejected_count
        self._parser = parser
        self._item_names = [
            strings.to_strings(
                [
                    RangeItem(name, operator, strings.format_number(cut)).format_name()
                    for operator in (BELOW, AT_LEAST)
                ]
            )
            for cut in cuts
        ]

    def get_stored_cuts(self) -> StoredCuts:
        return StoredCuts(
            cuts=self.cuts,
            rejected_count=self._rejected_count,
            decimal_mark=self._parser.get_mark_to_store(),
        )

    def encode_column(self, column: pa.Array) -> strings.EncodedColumn:
        """Return a code for each row, and the markers.

        A number's code is the count of cut points at or below it. The markers' codes follow those.
        """
        values, markers = parse_range_column(column, self._parser)
        codes = np.zeros(len(values), np.int32)
        for cut in self.cuts:
            codes += values >= cut
        codes[np.isnan(values)] = strings.MISSING
        if markers is None:
            return codes, strings.to_strings([])
        marker_codes, marker_texts = markers
        is_marker = marker_codes != strings.MISSING
        codes[is_marker] = len(self.cuts) + 1 + marker_codes[is_marker]
        return codes, marker_texts

    def list_item_columns(self, codes: Int32s, markers: pa.Array) -> list[strings.EncodedColumn]:
        """Expand the result of `encode_column` to a column of items for each cut point.

        The markers get one more, as does a column without cut points, so the result is never empty.
        """
        interval_count = len(self.cuts) + 1
        item_columns = []
        for cut_index, names in enumerate(self._item_names):
            mapping = np.full(interval_count + len(markers), strings.MISSING, np.int32)
            mapping[:interval_count] = np.arange(interval_count) > cut_index
            item_columns.append((strings.map_codes(codes, mapping), names))
        if len(markers) or not item_columns:
            marker_codes = np.maximum(codes - interval_count, strings.MISSING)
            names = strings.join_strings([format_item(self.name, ""), markers])
            item_columns.append((marker_codes, names))
        return item_columns
