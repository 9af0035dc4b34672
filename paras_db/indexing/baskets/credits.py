"""Subtract returns from the same customer's latest earlier purchases of the item.

A credit is the negative total of an item that its own order does not have after netting.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from paras_db.indexing.baskets.order_rows import (
    decode_orders,
    encode_orders,
    filter_rows,
    find_rows_with_listed_lines,
    replace_rows,
)
from paras_db.indexing.baskets.store import unpack_basket_rows, unpack_item_lists
from paras_db.messages import Message
from paras_db.model.index_features import IndexFeatures
from paras_db.model.netting import find_first_lines, net_orders
from paras_db.model.orders import NO_DATE, OrderBatch
from paras_db.readers.layouts.order_merging import to_microseconds
from paras_db.readers.values.lookup import find_string_indexes
from paras_db.readers.values.strings import MISSING
from paras_db.runtime.arrays import (
    Floats,
    Int64s,
    combine_chunks,
    compute_offsets,
    to_arrow,
    to_numpy,
)
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.searching import find_sorted_indexes


class _Events(NamedTuple):
    """Parallel arrays of purchases or credits. A time is a date, or else a basket number."""

    basket_numbers: Int64s
    items: Int64s
    times: Int64s
    amounts: Floats


class CreditMatcher:
    """Collects the credits of all rows, matches them with purchases, and updates the rows."""

    def __init__(self, features: IndexFeatures) -> None:
        self._features = features
        self._credits: list[_Events] = []
        self._customers: list[pa.Array] = []
        self._has_old_credits = False
        # The matched amount for each basket and item, sorted by `_pack_keys` of the two.
        self._matched_keys = np.zeros(0, np.int64)
        self._matched_amounts = np.zeros(0)

    @property
    def changes_amounts(self) -> bool:
        """Whether `apply_credits` can change any row."""
        return self._has_old_credits or len(self._matched_keys) > 0

    def add_orders(self, rows: pa.Table, orders: OrderBatch) -> None:
        """Collect the credits of `orders`, which are the decoded `rows`."""
        if not self._features.has_amounts:
            return
        net = net_orders(orders)
        _, _, stored_amounts = unpack_basket_rows(rows)
        assert stored_amounts is not None
        self._has_old_credits |= not np.array_equal(stored_amounts, net.line_totals[net.is_entry])
        lines = np.flatnonzero(net.is_credit)
        line_orders = orders.compute_line_orders()[lines]
        times = basket_numbers = to_numpy(rows["basket_no"])[line_orders]
        if self._features.has_dates:
            times = _find_latest_return_dates(orders)[lines]
        items = orders.lines.items[lines].astype(np.int64)
        self._credits.append(_Events(basket_numbers, items, times, net.line_totals[lines]))
        self._customers.append(combine_chunks(rows["customer"]).take(to_arrow(line_orders)))

    def match_purchases(self, batches: Iterable[pa.Table]) -> None:
        """Match the collected credits with the purchases in `batches`, which are all baskets."""
        if not (self._features.has_customers and self._compute_credit_total()):
            return
        credits, customers = _concatenate_events(self._credits), pa.concat_arrays(self._customers)
        distinct_customers = customers.drop_null().unique()
        credit_keys = _pack_keys(find_string_indexes(customers, distinct_customers), credits.items)
        sorted_keys = np.unique(credit_keys)
        keys, purchases = zip(
            *(self._find_purchases(rows, distinct_customers, sorted_keys) for rows in batches),
            strict=True,
        )
        events, event_keys = (
            _concatenate_events([*purchases, credits]),
            np.hstack([*keys, credit_keys]),
        )
        # At equal times, purchases come first.
        order = np.lexsort((events.basket_numbers, events.amounts < 0, events.times, event_keys))
        matched = _match_credits(event_keys[order], events.amounts[order])
        matched_keys = _pack_keys(events.basket_numbers, events.items)[order][matched > 0]
        key_order = np.argsort(matched_keys)
        self._matched_keys = matched_keys[key_order]
        self._matched_amounts = matched[matched > 0][key_order]

    def apply_credits(self, rows: pa.Table) -> pa.Table:
        """Return the baskets `rows` with the matched credits, in place of any earlier ones."""
        numbers = to_numpy(rows["basket_no"])
        is_matched = find_sorted_indexes(self._matched_keys >> 32, numbers) >= 0
        is_affected = is_matched | find_rows_with_listed_lines(rows)
        if not is_affected.any():
            return rows
        numbers = numbers[is_affected]
        orders = decode_orders(filter_rows(rows, is_affected), self._features)
        keys = _pack_keys(numbers[orders.compute_line_orders()], orders.lines.items)
        indexes = find_sorted_indexes(self._matched_keys, keys)
        credits = np.append(self._matched_amounts, 0)[indexes]
        return replace_rows(
            rows, numbers, encode_orders(orders, numbers, self._features, credits).baskets
        )

    def describe_credits(self) -> list[str]:
        """Return a note on the matched and the unmatched amount, if there are credits."""
        total, matched = self._compute_credit_total(), float(self._matched_amounts.sum())
        if not total:
            return []
        if not self._features.has_customers:
            return [
                Message(
                    "Returns of {total:,.2f} have no purchase in their own order, and do not "
                    "reduce the revenue. An ingest with {option.customer:COLUMN} matches them with "
                    "earlier purchases.",
                    total=total,
                )
            ]
        note = f"Subtracted returns of {matched:,.2f} from their customers' earlier purchases."
        if round(total - matched, 2) > 0:
            note += f" Another {total - matched:,.2f} match none, and do not reduce the revenue."
        return [note]

    def _compute_credit_total(self) -> float:
        return -float(sum(credits.amounts.sum() for credits in self._credits))

    def _find_purchases(
        self, rows: pa.Table, customers: pa.Array, credit_keys: Int64s
    ) -> tuple[Int64s, _Events]:
        """Return the keys and the purchases in `rows` whose customer and item have a credit."""
        customer_codes = find_string_indexes(rows["customer"], customers)
        offsets, items = unpack_item_lists(rows)
        entry_customers = np.repeat(customer_codes, np.diff(offsets))
        has_credit = entry_customers != MISSING
        entry_keys = _pack_keys(entry_customers[has_credit], items[has_credit])
        has_credit[has_credit] = find_sorted_indexes(credit_keys, entry_keys) >= 0
        is_candidate = np.diff(compute_offsets(has_credit)[offsets]) > 0

        # The stored amounts may be net of earlier credits, so take them from the lines.
        rows = filter_rows(rows, is_candidate)
        orders = decode_orders(rows, self._features)
        net, line_orders = net_orders(orders), orders.compute_line_orders()
        keys = _pack_keys(customer_codes[is_candidate][line_orders], orders.lines.items)
        has_credit = find_sorted_indexes(credit_keys, keys) >= 0
        lines = np.flatnonzero(net.is_entry & (net.line_totals > 0) & has_credit)
        times = basket_numbers = to_numpy(rows["basket_no"])[line_orders[lines]]
        if self._features.has_dates:
            times = to_microseconds(rows["date"])[line_orders[lines]]
        purchased_items = orders.lines.items[lines].astype(np.int64)
        return keys[lines], _Events(basket_numbers, purchased_items, times, net.line_totals[lines])


def _pack_keys(first: np.ndarray, items: np.ndarray) -> Int64s:
    """Return a key for each pair of a basket number or customer code and an item."""
    keys: Int64s = first.astype(np.int64) << 32 | items + 1
    return keys


def _concatenate_events(parts: list[_Events]) -> _Events:
    return _Events(*map(np.concatenate, zip(*parts, strict=True)))


def _find_latest_return_dates(orders: OrderBatch) -> Int64s:
    """Return for the first line of each order and item the latest date of its returns."""
    lines = orders.lines
    first_lines = find_first_lines(orders.offsets, lines.items)
    dates = np.full(len(lines), -NO_DATE)
    np.maximum.at(dates, first_lines[lines.is_return], lines.return_dates[lines.is_return])
    return dates


@compile_kernel
def _match_credits(keys: Int64s, amounts: Floats) -> Floats:
    """Return the amount that credits take from each purchase, the latest first.

    The events are sorted by key and time. A credit is an event with a negative amount.
    """
    matched = np.zeros(len(keys))
    open_purchases = np.empty(len(keys), np.int64)
    open_count = 0
    for event in range(len(keys)):
        if event and keys[event] != keys[event - 1]:
            open_count = 0
        if amounts[event] > 0:
            open_purchases[open_count] = event
            open_count += 1
        credit = -amounts[event]
        while credit > 1e-9 and open_count:
            purchase = open_purchases[open_count - 1]
            remainder = amounts[purchase] - matched[purchase]
            matched[purchase] += min(credit, remainder)
            if credit >= remainder:
                open_count -= 1
            credit -= remainder
    return matched
