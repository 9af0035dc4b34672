"""Convert a reader's baskets or orders to the rows of an index."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from paras_db.indexing.baskets.catalog import merge_catalog_values
from paras_db.indexing.baskets.order_rows import encode_orders
from paras_db.indexing.baskets.store import (
    ROW_SCHEMA,
    StoredBaskets,
    build_name_only_catalog,
    create_empty_table,
)
from paras_db.indexing.baskets.variants import assign_variant_numbers, list_fields
from paras_db.model.basket_filters import drop_items
from paras_db.model.dataset import BasketBatch, BasketDataset
from paras_db.model.index_features import check_column_names
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.item_ids import assign_item_ids
from paras_db.model.netting import find_first_lines
from paras_db.model.orders import CUSTOMER_ATTRIBUTE, NO_ITEM, OrderBatch, OrderLines
from paras_db.readers.context import MessageLog
from paras_db.readers.layouts.filters import find_large_orders
from paras_db.runtime.arrays import Int32s


class BasketCollector:
    """Numbers the items and variants of an input, and collects its orders as rows.

    Args:
        initial: Its items and variants keep their numbers, and its `rows` receive the orders.
            The input completes its `features`.
        max_basket_size: Orders with more items are left out.
        first_number: The `basket_no` of the first order.
    """

    def __init__(
        self, initial: StoredBaskets, max_basket_size: int | None = None, first_number: int = 1
    ) -> None:
        self.features = initial.features
        self.notes = MessageLog()
        self._initial = initial
        self._max_basket_size = max_basket_size
        self._next_number = first_number
        self._credit_notes = [create_empty_table(ROW_SCHEMA)]
        self._repeated_item_count = 0
        self._dictionary = ItemDictionary()
        self._dictionary.assign_ids(initial.item_names)
        self._variants = initial.variants
        self._variant_numbers: Int32s | None = None

    def iter_orders(self, dataset: BasketDataset) -> Iterator[OrderBatch]:
        """Yield the input as orders whose items and variants have the numbers of the index."""
        batches = dataset.orders or map(self._convert_to_orders, dataset.batches)
        for orders in batches:
            self._update_features(orders)
            lines = orders.lines
            has_item = lines.items != NO_ITEM
            batch = drop_items(BasketBatch(orders.offsets, lines.items, orders.names), ~has_item)
            items = lines.items.copy()
            items[has_item] = assign_item_ids(self._dictionary, batch)
            lines = replace(lines, items=items, variants=self._assign_variant_numbers(orders))
            yield replace(orders, lines=lines, variant_table=None)

    def find_large_orders(self, orders: OrderBatch) -> np.ndarray:
        """Return whether each order exceeds `max_basket_size`, and count those in `notes`."""
        if self._max_basket_size is None:
            return np.zeros(len(orders), np.bool_)
        return find_large_orders(orders, self._max_basket_size, self.notes)

    def add_orders(self, orders: OrderBatch) -> None:
        """Add a result of `iter_orders`, or a part of one."""
        if (is_too_large := self.find_large_orders(orders)).any():
            orders = orders.take_orders(np.flatnonzero(~is_too_large))
        if not len(orders):
            return
        encoded = encode_orders(orders, self._next_number + np.arange(len(orders)), self.features)
        self._next_number += len(orders)
        self._initial.rows.add_rows(encoded.baskets)
        self._credit_notes.append(encoded.credit_notes)
        self._repeated_item_count += encoded.repeated_item_count

    def build_baskets(self, dataset: BasketDataset) -> StoredBaskets:
        """Return what was collected from `dataset`. `derive_baskets` completes its catalog."""
        return replace(
            self._initial,
            features=self.features,
            catalog=build_name_only_catalog(self._dictionary.get_names()),
            credit_notes=pa.concat_tables(self._credit_notes).combine_chunks(),
            variants=self._variants,
            catalog_values=merge_catalog_values(
                self._initial.catalog_values, dataset.item_attributes
            ),
            notes=self.notes.messages,
            repeated_item_count=self._repeated_item_count,
        )

    def _convert_to_orders(self, batch: BasketBatch) -> OrderBatch:
        """Return an order for each basket, with a line of unknown quantity for each item."""
        is_repeat = find_first_lines(batch.offsets, batch.items) != np.arange(len(batch.items))
        self._repeated_item_count += int(np.count_nonzero(is_repeat))
        batch = drop_items(batch, is_repeat)
        attributes = batch.attributes
        if batch.customers is not None and attributes is None:
            attributes = pa.Table.from_arrays([batch.customers], [CUSTOMER_ATTRIBUTE])
        elif batch.customers is not None and attributes is not None:
            attributes = attributes.append_column(CUSTOMER_ATTRIBUTE, batch.customers)
        unknown = np.broadcast_to(np.nan, len(batch.items))
        lines = OrderLines.from_items(batch.items, quantities=unknown)
        return OrderBatch(batch.offsets, lines, batch.names, batch.ids, attributes)

    def _update_features(self, orders: OrderBatch) -> None:
        names = [] if orders.attributes is None else orders.attributes.column_names
        names = names[1:] if self.features.has_dates else names
        segments = [name for name in names if name != CUSTOMER_ATTRIBUTE]
        self.features = replace(self.features, has_ids=orders.ids is not None, segments=segments)
        check_column_names(self.features)

    def _assign_variant_numbers(self, orders: OrderBatch) -> Int32s:
        """Return each line's variant number. All batches of an input share one variant table."""
        features = self.features
        if orders.variant_table is None or not (features.has_labels or features.categories):
            return np.zeros(len(orders.lines), np.int32)
        if self._variant_numbers is None:
            numbers, self._variants = assign_variant_numbers(
                self._variants, orders.names, orders.variant_table, list_fields(features)
            )
            self._variant_numbers = np.append(numbers, np.int32(0))  # For lines without an item.
        return self._variant_numbers[orders.lines.variants]


def collect_baskets(
    dataset: BasketDataset, initial: StoredBaskets, max_basket_size: int | None = None
) -> StoredBaskets:
    """Read all of `dataset`. `BasketCollector` describes the other arguments."""
    collector = BasketCollector(initial, max_basket_size)
    for orders in collector.iter_orders(dataset):
        collector.add_orders(orders)
    return collector.build_baskets(dataset)
