"""Read the labels and categories of items from order lines or a catalog."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError, UsageError
from paras_db.model.orders import NO_ITEM, OrderBatch
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.exclusion import match_exclude_pattern
from paras_db.readers.frames import Frame, scan_frames
from paras_db.readers.options import ReadOptions
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.dispatch import open_source
from paras_db.readers.values import strings
from paras_db.readers.values.value_counts import ValueCounts
from paras_db.runtime.arrays import Int64s, to_arrow, to_numpy

_LABEL_FIELD = ""
_KEY_PARTS = ("item", "field", "value")
_KEY_PART_SEPARATOR = "\0"


class _Attribute(NamedTuple):
    """A column that the options name, and its value of `field` in the resulting table."""

    column_name: str
    field: str


class ItemAttributes:
    """Counts the values of each item's label and categories.

    The catalog is read on construction. The columns that it lacks are read from the order lines.
    """

    def __init__(self, context: ReadContext, layout: str) -> None:
        options = context.options
        self._counts = ValueCounts()
        self._line_attributes = [
            *(_Attribute(name, _LABEL_FIELD) for name in options.get_values("label")),
            *(_Attribute(name, name) for name in options.get_values("category")),
        ]
        if options.is_set("catalog"):
            self._read_catalog(context)
        if self._line_attributes and layout != "orders":
            raise UsageError(
                "The column {column} is not in order lines or a catalogue; "
                "give a table that has it, with a row for each item, in {option.catalog:FILE}.",
                code="catalog_required",
                column=format_value(self.line_column_names[0]),
            )

    @property
    def line_column_names(self) -> list[str]:
        """The columns to read from the order lines."""
        return [attribute.column_name for attribute in self._line_attributes]

    @property
    def line_fields(self) -> list[str]:
        """The field of each of `line_column_names`."""
        return [attribute.field for attribute in self._line_attributes]

    def add_lines(self, orders: OrderBatch) -> None:
        """Count the values on the purchase lines of `orders`."""
        table, lines = orders.variant_table, orders.lines
        if table is None or not self._line_attributes:
            return
        line_counts = np.bincount(lines.variants[(lines.items != NO_ITEM) & ~lines.is_return])
        variants = np.flatnonzero(line_counts)
        table = table.take(to_arrow(variants))
        items = to_numpy(table.column(0)), orders.names
        for field, column in zip(self.line_fields, table.columns[1:], strict=True):
            values = strings.encode_strings(column.combine_chunks())
            self._add_values(field, items, values, line_counts[variants])

    def build_table(self, exclude_patterns: Iterable[str] = ()) -> pa.Table:
        """Return `BasketDataset.item_attributes`, sorted, without the excluded items."""
        keys, line_counts = self._counts.compute_totals()
        part_count = len(_KEY_PARTS)
        parts = pc.split_pattern(keys, _KEY_PART_SEPARATOR, max_splits=part_count - 1).flatten()
        columns = [
            parts.take(to_arrow(np.arange(index, len(parts), part_count)))
            for index in range(part_count)
        ]
        table = pa.Table.from_arrays([*columns, to_arrow(line_counts)], [*_KEY_PARTS, "lines"])
        table = table.take(pc.sort_indices(keys))
        for pattern in exclude_patterns:
            is_excluded = match_exclude_pattern(table["item"].combine_chunks(), pattern)
            table = table.filter(to_arrow(~is_excluded))
        return table

    def _add_values(
        self,
        field: str,
        items: strings.EncodedColumn,
        values: strings.EncodedColumn,
        line_counts: Int64s,
    ) -> None:
        """Add each row's line count to its pair of item and value, if it has both."""
        has_both = (items[0] != strings.MISSING) & (values[0] != strings.MISSING)
        names, texts = (texts.take(to_arrow(codes[has_both])) for codes, texts in (items, values))
        keys = strings.join_strings([names, field, texts], _KEY_PART_SEPARATOR)
        self._counts.add(keys, line_counts[has_both])

    def _read_catalog(self, context: ReadContext) -> None:
        """Add the catalog's values with a count of 0, and leave the other attributes for lines."""
        options, attributes = context.options, self._line_attributes
        source_context = replace(context, options=ReadOptions(layout="table"), live=False)
        frame_context = replace(source_context, options=ReadOptions(header=True))
        parts = open_source(options.catalog, source_context).parts
        catalog_attributes: list[_Attribute] = []

        def select_columns(frame: Frame) -> list[int]:
            catalog_attributes[:] = [
                each for each in attributes if frame.find_columns(each.column_name)
            ]
            self._line_attributes = [each for each in attributes if each not in catalog_attributes]
            # If the catalog has none of the columns, resolving the first raises the error.
            names = [each.column_name for each in catalog_attributes or attributes]
            return [_find_catalog_key(frame, options), *map(frame.resolve_column, names)]

        frames = (to_frame(part, frame_context) for part in parts)
        for rows in scan_frames(frames, select_columns, by_name=True):
            items = strings.encode_strings(rows.columns[0])
            for attribute, column in zip(catalog_attributes, rows.columns[1:], strict=True):
                values = strings.encode_strings(column)
                self._add_values(attribute.field, items, values, np.zeros(len(rows), np.int64))
        _check_catalog(self.build_table())


def _find_catalog_key(frame: Frame, options: ReadOptions) -> int:
    """Return the catalog's column that has the name in the option `item`, or else its first."""
    name = str(options.item)
    if options.is_set("item") and not name.isdecimal() and frame.find_columns(name):
        return frame.resolve_column(name)
    return 0


def _check_catalog(table: pa.Table) -> None:
    """Raise if the sorted `table` is empty, or has two values for one item and field."""
    if not len(table):
        raise DataError(
            "The catalogue has no values under a header; check {option.catalog}.",
            code="empty_catalog",
        )
    key_parts = [table["item"].combine_chunks(), table["field"].combine_chunks()]
    keys = strings.join_strings(key_parts, _KEY_PART_SEPARATOR)
    conflicts = pc.indices_nonzero(pc.equal(keys[1:], keys[:-1]))
    if len(conflicts):
        first, second = table.slice(conflicts[0].as_py(), 2).to_pylist()
        raise DataError(
            "The catalogue gives {item} both {first} and {second} as its {field}; "
            "remove one of them.",
            code="conflicting_catalog_values",
            item=format_value(first["item"]),
            first=format_value(first["value"]),
            second=format_value(second["value"]),
            field=first["field"] or "label",
        )
