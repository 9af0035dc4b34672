"""Convert between orders and the rows of `_paras_store.baskets` and `_paras_store.credit_notes`.

Most orders have one purchase line for each item, so the net basket holds their lines once it has
`quantities` and `variant_nos`. Only the others list all their lines in `order_lines`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.indexing.baskets.store import (
    BASKET_COLUMNS,
    ORDER_LINE_TYPE,
    ROW_SCHEMA,
    unpack_attributes,
    unpack_basket_rows,
    unpack_item_lists,
)
from paras_db.model.index_features import IndexFeatures
from paras_db.model.netting import net_orders
from paras_db.model.orders import CUSTOMER_ATTRIBUTE, DECIMAL_DIGITS, OrderBatch, OrderLines
from paras_db.readers.layouts.order_merging import to_microseconds, to_timestamps
from paras_db.readers.values.strings import to_numpy_mask, to_strings
from paras_db.runtime.arrays import (
    Bools,
    Floats,
    Int32s,
    Int64s,
    combine_chunks,
    compute_offsets,
    to_arrow,
    to_numpy,
)

_FRACTION_DIVISOR = 1000
_NO_NAMES = to_strings([])


@dataclass(frozen=True)
class EncodedOrders:
    """Orders as rows, and the number of purchase lines that repeat an item of their basket."""

    baskets: pa.Table
    credit_notes: pa.Table
    repeated_item_count: int


def encode_orders(
    orders: OrderBatch,
    basket_numbers: Int64s,
    features: IndexFeatures,
    credits: Floats | None = None,
) -> EncodedOrders:
    """Return the rows of `orders`, whose items and variants have the numbers of an index.

    `credits` has for each line the amount that other orders returned. Only the value at the first
    line of each item counts.
    """
    lines, net = orders.lines, net_orders(orders)
    totals = net.line_totals
    sizes = np.diff(orders.offsets)
    is_known = orders.count_lines(~np.isnan(lines.quantities)) > 0
    quantities, divisors, is_exact = _scale_quantities(orders)
    is_irregular = ~net.is_entry | lines.is_return | (~is_exact & np.repeat(is_known, sizes))
    if credits is not None:
        totals = (totals - credits).round(DECIMAL_DIGITS)
        is_irregular |= credits > 0
    lists_lines = orders.count_lines(is_irregular) > 0
    has_quantities = ~lists_lines & is_known
    has_variants = ~lists_lines & (orders.count_lines(lines.variants > 0) > 0)
    columns = {
        "basket_no": to_arrow(basket_numbers),
        **_pack_attributes(orders, features),
        "item_nos": _pack_lists(net.offsets, to_arrow(lines.items[net.is_entry] + np.int32(1))),
        "amounts": pa.nulls(len(orders), ROW_SCHEMA.field("amounts").type),
        "quantities": _pack_selected_lists(sizes, quantities, has_quantities),
        "quantity_divisor": to_arrow(divisors),
        "variant_nos": _pack_selected_lists(sizes, lines.variants, has_variants),
        "order_lines": _pack_lists(
            compute_offsets(sizes * lists_lines),
            _pack_lines(lines[np.flatnonzero(np.repeat(lists_lines, sizes))]),
            lists_lines,
        ),
    }
    if features.has_amounts:
        columns["amounts"] = _pack_lists(net.offsets, to_arrow(totals[net.is_entry]))
    rows = pa.Table.from_arrays([columns[name] for name in ROW_SCHEMA.names], schema=ROW_SCHEMA)
    repeated_item_count = int(np.count_nonzero(net.is_repeat))
    return EncodedOrders(
        filter_rows(rows, net.is_basket), filter_rows(rows, ~net.is_basket), repeated_item_count
    )


def decode_orders(rows: pa.Table, features: IndexFeatures) -> OrderBatch:
    """Invert `encode_orders`. The result has no `names`."""
    offsets, items, amounts = unpack_basket_rows(rows)
    quantities = unpack_entry_values(rows["quantities"], offsets, np.nan)
    if rows["quantities"].null_count < len(rows):
        quantities /= np.repeat(to_numpy(rows["quantity_divisor"]), np.diff(offsets))
    variants = unpack_entry_values(rows["variant_nos"], offsets, np.int32(0))
    entries = OrderLines.from_items(
        items, variants=variants, quantities=quantities, amounts=amounts
    )
    listed = OrderBatch(*unpack_listed_lines(rows), _NO_NAMES)
    versions = np.arange(len(rows)) + len(rows) * find_rows_with_listed_lines(rows)
    orders = OrderBatch(offsets, entries, _NO_NAMES).append_orders(listed).take_orders(versions)

    attributes = unpack_attributes(rows, features)
    if features.has_customers:
        columns, names = [rows["customer"]], [CUSTOMER_ATTRIBUTE]
        if attributes is not None:
            columns, names = attributes.columns + columns, attributes.column_names + names
        attributes = pa.Table.from_arrays(columns, names)
    return replace(orders, ids=combine_chunks(rows["id"]), attributes=attributes)


def find_rows_with_listed_lines(rows: pa.Table) -> Bools:
    """Return whether each row has its lines in `order_lines`."""
    return to_numpy_mask(rows["order_lines"].is_valid())


def unpack_listed_lines(rows: pa.Table) -> tuple[Int64s, OrderLines]:
    """Return the offsets and the elements of `order_lines`, in which null counts as empty."""
    lists = combine_chunks(rows["order_lines"])
    item_nos, variant_nos, quantities, amounts, dates = lists.flatten().flatten()
    lines = OrderLines(
        to_numpy(item_nos) - np.int32(1),
        to_numpy(variant_nos),
        to_numpy(quantities),
        to_numpy(amounts),
        to_microseconds(dates),
    )
    sizes = np.zeros(len(lists), np.int64)
    sizes[find_rows_with_listed_lines(rows)] = to_numpy(lists.value_lengths().drop_null())
    return compute_offsets(sizes), lines


def unpack_entry_values(column: pa.ChunkedArray, offsets: Int64s, default: Any) -> NDArray[Any]:
    """Flatten lists that are parallel to `item_nos`. A null list has `default` for each item."""
    values = np.full(offsets[-1], default)
    if column.null_count < len(column):
        is_stored = np.repeat(to_numpy_mask(column.is_valid()), np.diff(offsets))
        values[is_stored] = to_numpy(combine_chunks(column).flatten())
    return values


def renumber_row_items(rows: pa.Table, new_numbers: Int32s) -> pa.Table:
    """Replace each item number k in `rows` by `new_numbers[k]`."""
    offsets, items = unpack_item_lists(rows)
    line_offsets, lines = unpack_listed_lines(rows)
    lines = replace(lines, items=np.append(new_numbers, np.int32(-1))[lines.items])
    listed = _pack_lists(line_offsets, _pack_lines(lines), find_rows_with_listed_lines(rows))
    rows = _replace_column(rows, "order_lines", listed)
    return _replace_column(rows, "item_nos", _pack_lists(offsets, to_arrow(new_numbers[items] + 1)))


def list_returned_items(credit_notes: pa.Table) -> pa.Table:
    """Return `credit_notes` as a predicate sees them: with their lines' items, and no amounts."""
    offsets, lines = unpack_listed_lines(credit_notes)
    item_lists = _pack_lists(offsets, to_arrow(lines.items + np.int32(1)))
    rows = _replace_column(credit_notes, "item_nos", item_lists).select(list(BASKET_COLUMNS))
    return rows.drop_columns("amounts")


def filter_rows(rows: pa.Table, keep_mask: Bools) -> pa.Table:
    """Return the `rows` for which `keep_mask` is true, without copying if that is all of them."""
    return rows if keep_mask.all() else rows.filter(to_arrow(keep_mask))


def replace_rows(rows: pa.Table, removed_numbers: Int64s, new_rows: pa.Table) -> pa.Table:
    """Remove the `rows` with a `basket_no` in `removed_numbers`, and insert `new_rows` in order."""
    rows = filter_rows(rows, ~np.isin(to_numpy(rows["basket_no"]), removed_numbers))
    if not len(new_rows):
        return rows
    rows = pa.concat_tables([rows.cast(ROW_SCHEMA), new_rows.cast(ROW_SCHEMA)])
    return rows.take(to_arrow(np.argsort(to_numpy(rows["basket_no"]), kind="stable")))


def _scale_quantities(orders: OrderBatch) -> tuple[Int32s, NDArray[np.int16], Bools]:
    """Return the quantities as integers, each order's divisor, and which quotients are exact.

    DuckDB packs small integers into a few bits, but needs several bytes for each float.
    """
    quantities = orders.lines.quantities
    divisors = np.ones(len(orders), np.int16)
    with np.errstate(invalid="ignore"):  # NaN or a huge quantity gives an inexact integer.
        scaled = quantities.astype(np.int32)
        is_exact = scaled == quantities
        if not is_exact.all():
            divisors[orders.count_lines(~is_exact & ~np.isnan(quantities)) > 0] = _FRACTION_DIVISOR
            line_divisors = np.repeat(divisors, np.diff(orders.offsets))
            scaled = np.rint(quantities * line_divisors).astype(np.int32)
            is_exact = scaled / line_divisors == quantities
    return scaled, divisors, is_exact


def _replace_column(rows: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, column)


def _pack_attributes(orders: OrderBatch, features: IndexFeatures) -> dict[str, Any]:
    """Return the columns `id`, `date`, `segments` and `customer`."""
    columns = {
        name: pa.nulls(len(orders), ROW_SCHEMA.field(name).type)
        for name in ("id", "date", "segments", "customer")
    }
    attributes = [] if orders.attributes is None else orders.attributes.columns
    if orders.ids is not None:
        columns["id"] = orders.ids
    if features.has_dates:
        columns["date"] = attributes.pop(0)
    if features.has_customers:
        columns["customer"] = attributes.pop()
    if attributes:
        cells = pa.concat_arrays([each.cast(pa.string()).combine_chunks() for each in attributes])
        row_major_order = np.arange(len(cells)).reshape(len(attributes), -1).T.ravel()
        offsets = np.arange(0, len(cells) + 1, len(attributes))
        columns["segments"] = _pack_lists(offsets, cells.take(to_arrow(row_major_order)))
    return columns


def _pack_lists(offsets: Int64s, values: pa.Array, is_valid: Bools | None = None) -> pa.Array:
    null_mask = None if is_valid is None else to_arrow(~is_valid)
    return pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32)), values, mask=null_mask)


def _pack_selected_lists(sizes: Int64s, values: NDArray[Any], is_selected: Bools) -> pa.Array:
    """Return the lists of `values` that have these `sizes`, with null for those not selected."""
    selected_values = to_arrow(values[np.repeat(is_selected, sizes)])
    return _pack_lists(compute_offsets(sizes * is_selected), selected_values, is_selected)


def _pack_lines(lines: OrderLines) -> pa.Array:
    arrays = [lines.items + np.int32(1), lines.variants, lines.quantities, lines.amounts]
    return pa.StructArray.from_arrays(
        [*map(to_arrow, arrays), to_timestamps(lines.return_dates)], fields=list(ORDER_LINE_TYPE)
    )
