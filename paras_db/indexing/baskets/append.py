"""Compare incoming orders with those that an index keeps, and apply the differences."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from paras_db.indexing.baskets.collector import BasketCollector
from paras_db.indexing.baskets.order_rows import (
    decode_orders,
    encode_orders,
    filter_rows,
    replace_rows,
)
from paras_db.indexing.baskets.store import (
    ROW_SCHEMA,
    BasketRows,
    StoredBaskets,
    create_empty_table,
    iter_relation_rows,
)
from paras_db.model.orders import OrderBatch
from paras_db.readers.layouts.order_conflicts import make_conflict_error, resolve_conflicts
from paras_db.runtime.arrays import Bools, Int64s, to_arrow, to_numpy
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session


class OrderAppender:
    """Passes new orders to `collector`, and holds the new versions of stored ones.

    Attributes:
        skipped_count: The incoming orders that changed nothing.
        updated_numbers: The `basket_no` of each stored order that has a new version.
    """

    def __init__(self, session: Session, collector: BasketCollector, policy: str | None) -> None:
        """`policy` is the value of `on_conflict`."""
        self.skipped_count = 0
        self.updated_numbers: Int64s = np.zeros(0, np.int64)
        self._session = session
        self._collector = collector
        self._policy = policy
        self._updated_baskets = self._updated_credit_notes = create_empty_table(ROW_SCHEMA)

    def add_orders(self, orders: OrderBatch) -> None:
        """Add a result of the collector's `iter_orders`. Raises DataError for a conflict."""
        if orders.ids is not None:
            is_stored = self._update_stored_orders(orders)
            if is_stored.any():
                orders = orders.take_orders(np.flatnonzero(~is_stored))
        self._collector.add_orders(orders)

    def merge_baskets(self, added: StoredBaskets, rows: BasketRows) -> StoredBaskets:
        """Write to `rows` the stored baskets in their new versions, and then those of `added`."""
        pending = self._updated_baskets
        with self._session.open_relation("FROM _paras_store.baskets") as relation:
            for batch in iter_relation_rows(relation):
                is_due = to_numpy(pending["basket_no"]) <= batch["basket_no"][-1].as_py()
                rows.add_rows(
                    replace_rows(batch, self.updated_numbers, filter_rows(pending, is_due))
                )
                pending = filter_rows(pending, ~is_due)
        rows.add_rows(pending)
        for batch in added.rows.iter_with_lines():
            rows.add_rows(batch)
        credit_notes = replace_rows(
            self._session.fetch_table("FROM _paras_store.credit_notes"),
            self.updated_numbers,
            pa.concat_tables([self._updated_credit_notes, added.credit_notes]),
        )
        return replace(added, rows=rows, credit_notes=credit_notes)

    def _update_stored_orders(self, orders: OrderBatch) -> Bools:
        """Resolve the `orders` whose id the index has, and return which those are."""
        is_stored = np.zeros(len(orders), np.bool_)
        indexes, stored_rows = self._fetch_stored_versions(orders)
        if not len(indexes):
            return is_stored
        is_stored[indexes] = True
        features = self._session.info
        stored, incoming = decode_orders(stored_rows, features), orders.take_orders(indexes)
        if stored.attributes is not None and incoming.attributes is not None:
            # The input may spell the name of a column in another letter case.
            attributes = incoming.attributes.rename_columns(stored.attributes.column_names)
            incoming = replace(incoming, attributes=attributes)
        resolution = resolve_conflicts(stored, incoming, self._policy, is_one_input=False)

        # Outside the orders layout, baskets may share an id. One equal version is then enough.
        differs = resolution.is_changed | resolution.is_unresolved
        is_skipped = np.zeros(len(orders), np.bool_)
        is_skipped[indexes[~differs]] = True
        self.skipped_count += int(is_skipped.sum())
        pairs = np.flatnonzero(~is_skipped[indexes])
        if resolution.is_unresolved[pairs].any():
            order_id = stored_rows["id"][int(pairs[resolution.is_unresolved[pairs].argmax()])]
            raise make_conflict_error(order_id.as_py(), self._session.path, "the input")
        if len(pairs):
            pairs = pairs[np.unique(indexes[pairs], return_index=True)[1]]
            numbers = to_numpy(stored_rows["basket_no"])[pairs]
            numbers, distinct_pairs = np.unique(numbers, return_index=True)
            self._record_versions(resolution.orders.take_orders(pairs[distinct_pairs]), numbers)
        return is_stored

    def _fetch_stored_versions(self, orders: OrderBatch) -> tuple[Int64s, pa.Table]:
        """Return the index in `orders` and the stored row of each pair that has the same id."""
        incoming = pa.Table.from_arrays(
            [to_arrow(np.arange(len(orders))), orders.ids], ["index", "id"]
        )
        matches = self._session.fetch_table(
            load_statement("match_stored_orders"), incoming=incoming
        )
        numbers = to_numpy(matches["basket_no"])
        if not len(numbers):
            return numbers, create_empty_table(ROW_SCHEMA)
        bounds = {"first_number": int(numbers[0]), "last_number": int(numbers[-1])}
        rows = self._session.fetch_table(
            load_statement("fetch_stored_orders"), bounds, matches=matches
        )
        row_indexes = np.searchsorted(to_numpy(rows["basket_no"]), numbers)
        return to_numpy(matches["index"]), rows.take(to_arrow(row_indexes))

    def _record_versions(self, orders: OrderBatch, numbers: Int64s) -> None:
        """Record `orders` as the new versions of the stored orders `numbers`."""
        self.updated_numbers = np.union1d(self.updated_numbers, numbers)
        indexes = np.flatnonzero(~self._collector.find_large_orders(orders))
        encoded = encode_orders(orders.take_orders(indexes), numbers[indexes], self._session.info)
        self._updated_baskets = replace_rows(self._updated_baskets, numbers, encoded.baskets)
        self._updated_credit_notes = replace_rows(
            self._updated_credit_notes, numbers, encoded.credit_notes
        )
