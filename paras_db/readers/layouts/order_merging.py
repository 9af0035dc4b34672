"""Merge the parts of each order, and determine its date, segments and customer."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.model.orders import CUSTOMER_ATTRIBUTE, NO_DATE, OrderBatch
from paras_db.readers.context import format_value
from paras_db.readers.values import strings
from paras_db.runtime.arrays import Bools, Int64s, to_arrow, to_numpy


def merge_order_parts(parts: OrderBatch, part_offsets: Int64s) -> OrderBatch:
    """Merge the parts from `part_offsets[o]` to before `part_offsets[o + 1]` into order `o`.

    An order has the earliest date of its purchases, and their segments and customer, in which a
    missing value agrees with any other. Only a credit note takes them from its returns.

    Raises:
        DataError: The purchases of an order have different segment values or customers.
    """
    if len(part_offsets) == len(parts.offsets):
        return replace(parts, source_indexes=None)
    assert parts.ids is not None
    ids = parts.ids.take(to_arrow(part_offsets[:-1]))
    attributes = None
    if parts.attributes is not None:
        is_credit = parts.find_credit_notes()
        is_credit_note = np.logical_and.reduceat(is_credit, part_offsets[:-1])
        is_relevant = is_credit == np.repeat(is_credit_note, np.diff(part_offsets))
        columns = []
        for name in parts.attributes.column_names:
            values = parts.attributes[name].combine_chunks()
            if pa.types.is_timestamp(values.type):
                columns.append(_find_earliest_dates(values, is_relevant, part_offsets))
            else:
                columns.append(_find_common_values(name, values, is_relevant, part_offsets, ids))
        attributes = pa.Table.from_arrays(columns, parts.attributes.column_names)
    offsets = parts.offsets[part_offsets]
    return replace(parts, offsets=offsets, ids=ids, attributes=attributes, source_indexes=None)


def to_microseconds(dates: pa.Array | pa.ChunkedArray) -> Int64s:
    """Return timestamps as integers, with `NO_DATE` for null."""
    return to_numpy(pc.coalesce(dates.cast(pa.int64()), to_arrow(np.array([NO_DATE]))[0]))


def to_timestamps(microseconds: Int64s) -> pa.Array:
    """Invert `to_microseconds`."""
    no_dates = pa.nulls(len(microseconds), pa.int64())
    values = pc.if_else(to_arrow(microseconds == NO_DATE), no_dates, to_arrow(microseconds))
    return values.cast(pa.timestamp("us"))


def _find_earliest_dates(dates: pa.Array, is_relevant: Bools, part_offsets: Int64s) -> pa.Array:
    microseconds = np.where(is_relevant, to_microseconds(dates), NO_DATE)
    return to_timestamps(np.minimum.reduceat(microseconds, part_offsets[:-1]))


def _find_common_values(
    name: str, values: pa.Array, is_relevant: Bools, part_offsets: Int64s, ids: pa.Array
) -> pa.Array:
    """Return the value of the column `name` that the relevant parts of each order share."""
    has_value = is_relevant & strings.to_numpy_mask(values.is_valid())
    null_index = len(values)
    part_indexes = np.where(has_value, np.arange(len(values)), null_index)
    first_parts = np.minimum.reduceat(part_indexes, part_offsets[:-1])
    common = pa.concat_arrays([values, pa.nulls(1, values.type)]).take(to_arrow(first_parts))

    part_orders = np.repeat(np.arange(len(ids)), np.diff(part_offsets))
    other_parts = np.flatnonzero(has_value & (part_indexes != first_parts[part_orders]))
    expected = common.take(to_arrow(part_orders[other_parts]))
    conflicts = pc.indices_nonzero(pc.not_equal(values.take(to_arrow(other_parts)), expected))
    if len(conflicts):
        part = int(other_parts[conflicts[0].as_py()])
        order = int(part_orders[part])
        first, second = sorted([common[order].as_py(), values[part].as_py()])
        raise _make_conflicting_values_error(name, ids[order].as_py(), first, second)
    return common


def _make_conflicting_values_error(name: str, order_id: str, first: str, second: str) -> DataError:
    fields = {
        "basket_id": format_value(order_id),
        "first": format_value(first),
        "second": format_value(second),
    }
    if name == CUSTOMER_ATTRIBUTE:
        return DataError(
            "The lines of basket {basket_id} have both {first} and {second} as their customer; "
            "correct them, or add the column of {option.customer} to {option.id}.",
            code="conflicting_customers",
            **fields,
        )
    return DataError(
        "The lines of basket {basket_id} have both {first} and {second} in {column}; "
        "correct them, add that column to {option.id}, or leave it out of {option.segment}.",
        code="conflicting_segment_values",
        column=format_value(name),
        **fields,
    )
