"""Derive from the stored lines all that depends on more than one order.

That is the items and their numbers, their labels and categories, and the amounts net of credits.
The result depends only on the orders that are present, not on how they got there.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from paras_db.indexing.baskets.catalog import build_catalog
from paras_db.indexing.baskets.credits import CreditMatcher
from paras_db.indexing.baskets.order_rows import (
    decode_orders,
    filter_rows,
    find_rows_with_listed_lines,
    renumber_row_items,
    unpack_entry_values,
)
from paras_db.indexing.baskets.store import StoredBaskets, unpack_item_lists
from paras_db.indexing.baskets.variants import VariantCounter, list_fields, list_line_attributes
from paras_db.model.itemset_counts import sort_items_by_name
from paras_db.model.orders import NO_ITEM, OrderLines
from paras_db.runtime.arrays import Int64s, to_arrow, to_numpy

_NOT_SEEN = np.iinfo(np.int64).max
_ONLY_IN_LINES = _NOT_SEEN - 1


def derive_baskets(baskets: StoredBaskets, *, match_credits: bool = True) -> StoredBaskets:
    """Return `baskets` with the catalog and amounts that its lines give, and no unused value.

    Without `match_credits`, the amounts stay as they are.
    """
    features = baskets.features
    usage, matcher = _ItemUsage(baskets), CreditMatcher(features)

    def scan_listed_lines(rows: pa.Table) -> None:
        if len(rows):
            orders = decode_orders(rows, features)
            usage.add_lines(orders.lines)
            if match_credits:
                matcher.add_orders(rows, orders)

    for rows in baskets.rows.iter_with_lines():
        usage.add_baskets(rows)
        scan_listed_lines(filter_rows(rows, find_rows_with_listed_lines(rows)))
    scan_listed_lines(baskets.credit_notes)
    matcher.match_purchases(baskets.rows.iter_with_lines())

    used_items = usage.sort_used_items()
    new_numbers = np.full(len(baskets.catalog), NO_ITEM, np.int32)
    new_numbers[used_items] = np.arange(len(used_items))
    is_renumbered = bool((used_items != np.arange(len(used_items))).any())
    new_rows = baskets.rows
    if is_renumbered or matcher.changes_amounts:
        new_rows = baskets.rows.create_empty_copy()
        for rows in baskets.rows.iter_with_lines():
            if matcher.changes_amounts:
                rows = matcher.apply_credits(rows)
            new_rows.add_rows(renumber_row_items(rows, new_numbers) if is_renumbered else rows)

    variants, line_counts = usage.variant_counter.get_used_variants()
    item_attributes = None
    if features.has_labels or features.categories:
        value_rows = baskets.catalog_values
        value_rows = value_rows.append_column(
            "lines", to_arrow(np.zeros(len(value_rows), np.int64))
        )
        line_attributes = list_line_attributes(variants, line_counts, list_fields(features))
        item_attributes = pa.concat_tables([value_rows, line_attributes])
    names = baskets.item_names.take(to_arrow(used_items))
    return replace(
        baskets,
        rows=new_rows,
        credit_notes=renumber_row_items(baskets.credit_notes, new_numbers),
        catalog=build_catalog(names, item_attributes, features.categories),
        variants=variants,
        notes=baskets.notes + matcher.describe_credits(),
    )


class _ItemUsage:
    """Records the first basket of each item, and counts the lines of each variant."""

    def __init__(self, baskets: StoredBaskets) -> None:
        self._names = baskets.item_names
        self._first_baskets = np.full(len(self._names), _NOT_SEEN)
        self._has_variants = len(baskets.variants) > 0
        self.variant_counter = VariantCounter(baskets.variants, self._names)

    def add_baskets(self, rows: pa.Table) -> None:
        """Record the items of `rows`, and the lines of those that have no `order_lines`."""
        offsets, items = unpack_item_lists(rows)
        new_entries = np.flatnonzero((self._first_baskets >= _ONLY_IN_LINES)[items])
        new_rows = np.searchsorted(offsets, new_entries, "right") - 1
        np.minimum.at(
            self._first_baskets, items[new_entries], to_numpy(rows["basket_no"])[new_rows]
        )
        if self._has_variants:
            is_line = np.repeat(~find_rows_with_listed_lines(rows), np.diff(offsets))
            variants = unpack_entry_values(rows["variant_nos"], offsets, np.int32(0))
            self.variant_counter.add_purchases(items[is_line], variants[is_line])

    def add_lines(self, lines: OrderLines) -> None:
        has_item = lines.items != NO_ITEM
        np.minimum.at(self._first_baskets, lines.items[has_item], _ONLY_IN_LINES)
        if self._has_variants:
            is_return = lines.is_return
            is_purchase = has_item & ~is_return
            self.variant_counter.add_purchases(
                lines.items[is_purchase], lines.variants[is_purchase]
            )
            self.variant_counter.add_returns(lines.items[is_return], lines.variants[is_return])

    def sort_used_items(self) -> Int64s:
        """Return the items that some line has, by first basket and then by name."""
        items = sort_items_by_name(self._names, np.flatnonzero(self._first_baskets != _NOT_SEEN))
        return items[np.argsort(self._first_baskets[items], kind="stable")]
