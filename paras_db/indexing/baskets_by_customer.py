"""Merge the baskets of each customer into one, for `group_by="customer"`."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import UsageError
from paras_db.indexing.baskets.store import (
    BasketRows,
    StoredBaskets,
    build_item_lists,
    unpack_basket_rows,
)
from paras_db.model.index_features import check_group_by
from paras_db.runtime.arrays import Bools, Int64s, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.formatting import format_count

_ENTRIES_PER_PASS = 4_000_000
"""Each pass over the baskets merges the customers that have about this many items together."""


def group_baskets(baskets: StoredBaskets, group_by: str | None) -> StoredBaskets:
    """Return one basket for each customer, or `baskets` if `group_by` is None or applied already.

    An anonymous basket is its own customer. Amounts are summed, and order ids and dates are
    dropped. A segment is null unless all baskets of the customer agree on it.
    """
    check_group_by(group_by)
    features = baskets.features
    if group_by is None or features.group_by == group_by:
        return baskets
    if not features.has_customers:
        raise UsageError(
            "{option.group_by} needs the customer of each basket.",
            hint="Ingest the order lines with {option.customer:COLUMN}.",
            code="customers_not_kept",
        )
    groups, anonymous_count = _assign_groups(baskets.rows)
    grouped_rows = baskets.rows.create_empty_copy()
    for first_group, end_group in _partition_groups(baskets.rows, groups):
        is_selected = (groups >= first_group) & (groups < end_group)
        selected_groups = groups[is_selected] - first_group
        rows = _filter_rows(baskets.rows, is_selected)
        rows = rows.take(to_arrow(np.argsort(selected_groups, kind="stable")))
        group_offsets = compute_offsets(np.bincount(selected_groups))
        grouped_rows.add_rows(_merge_rows(rows, group_offsets, first_group, len(features.segments)))
    notes = list(baskets.notes)
    if anonymous_count:
        anonymous_baskets = format_count(anonymous_count, "anonymous basket")
        notes.append(f"Counted {anonymous_baskets} as one customer each.")
    return replace(
        baskets.replace_baskets(grouped_rows),
        features=replace(features, group_by=group_by, has_ids=False, has_dates=False),
        notes=notes,
        repeated_item_count=0,
    )


def _assign_groups(rows: BasketRows) -> tuple[Int64s, int]:
    """Return each basket's group number, and the number of anonymous baskets, which come last."""
    customers = pa.concat_arrays([batch["customer"].combine_chunks() for batch in rows])
    encoded = customers.dictionary_encode()
    is_anonymous = to_numpy(customers.is_null().cast(pa.int8())).astype(np.bool_)
    groups = np.empty(len(customers), np.int64)
    groups[~is_anonymous] = to_numpy(encoded.indices.drop_null())
    groups[is_anonymous] = len(encoded.dictionary) + np.arange(customers.null_count)
    return groups, customers.null_count


def _partition_groups(rows: BasketRows, groups: Int64s) -> list[tuple[int, int]]:
    """Return consecutive ranges of group numbers, each with about `_ENTRIES_PER_PASS` entries."""
    basket_sizes = [to_numpy(pc.list_value_length(batch["item_nos"])) for batch in rows]
    group_ends = np.cumsum(np.bincount(groups, np.concatenate(basket_sizes)))
    starts = np.flatnonzero(np.diff(group_ends // _ENTRIES_PER_PASS, prepend=-1)).tolist()
    return list(zip(starts, [*starts[1:], len(group_ends)], strict=True))


def _filter_rows(rows: BasketRows, is_selected: Bools) -> pa.Table:
    batches, start = [], 0
    for batch in rows:
        batches.append(batch.filter(to_arrow(is_selected[start : start + len(batch)])))
        start += len(batch)
    return pa.concat_tables(batches)


def _merge_rows(
    rows: pa.Table, group_offsets: Int64s, first_group: int, segment_count: int
) -> pa.Table:
    """Return one row for each range of `rows` between two of `group_offsets`."""
    first_rows = to_arrow(group_offsets[:-1])
    group_count = len(first_rows)
    offsets, item_numbers, amounts = unpack_basket_rows(rows)
    item_lists, amount_lists = build_item_lists(offsets[group_offsets], item_numbers, amounts)
    columns = {
        "basket_no": to_arrow(first_group + 1 + np.arange(group_count)),
        "id": pa.nulls(group_count, rows["id"].type),
        "date": pa.nulls(group_count, rows["date"].type),
        "segments": _merge_segments(rows["segments"], group_offsets, segment_count)
        if segment_count
        else rows["segments"].take(first_rows),
        "customer": rows["customer"].take(first_rows),
        "item_nos": item_lists,
        "amounts": amount_lists,
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _merge_segments(
    segment_lists: pa.ChunkedArray, group_offsets: Int64s, segment_count: int
) -> pa.Array:
    """Return each group's list of segment values, with null where its baskets differ."""
    encoded = pc.list_flatten(segment_lists).combine_chunks().dictionary_encode("encode")
    codes = to_numpy(encoded.indices).reshape(-1, segment_count)
    min_codes = np.minimum.reduceat(codes, group_offsets[:-1]).ravel()
    max_codes = np.maximum.reduceat(codes, group_offsets[:-1]).ravel()
    no_value = pa.nulls(len(min_codes), encoded.dictionary.type)
    values = pc.if_else(
        to_arrow(min_codes == max_codes), encoded.dictionary.take(to_arrow(min_codes)), no_value
    )
    list_offsets = np.arange(len(group_offsets)) * segment_count
    return pa.LargeListArray.from_arrays(to_arrow(list_offsets), values)
