"""Sum the lines of each order and item, so that returns cancel purchases."""

from dataclasses import dataclass

import numpy as np

from paras_db.model.orders import DECIMAL_DIGITS, NO_ITEM, OrderBatch
from paras_db.runtime.arrays import Bools, Floats, Int32s, Int64s, compute_offsets
from paras_db.runtime.jit import compile_kernel


@dataclass(frozen=True)
class NetOrders:
    """The result of netting a batch of orders. An entry is an item that an order still has.

    Attributes:
        is_entry: For each line, whether it is the first of an entry.
        line_totals: For the first line of each order and item, the sum of their amounts.
        is_credit: For each line, whether it is the first of an item that is no entry and has a
            negative total. That return refers to another order.
        is_repeat: For each line, whether it is a later purchase of an entry's item.
        offsets: The start of each order's entries, followed by the end of the last.
        is_basket: For each order, whether a purchase remains, even one without an item.
    """

    is_entry: Bools
    line_totals: Floats
    is_credit: Bools
    is_repeat: Bools
    offsets: Int64s
    is_basket: Bools


def net_orders(orders: OrderBatch) -> NetOrders:
    """Keep the items of each order whose net quantity is above 0.

    If the purchased quantity is unknown, a returned item is kept if its net amount is above 0.
    """
    lines = orders.lines
    first_lines = find_first_lines(orders.offsets, lines.items)
    is_first = first_lines == np.arange(len(lines))
    totals = sum_by_first_line(lines.amounts, first_lines, is_first)
    has_item = lines.items != NO_ITEM
    is_entry = is_first & has_item
    is_credit = np.zeros(len(lines), np.bool_)
    is_basket = np.ones(len(orders), np.bool_)
    if lines.is_return.any():
        returned = first_lines[lines.is_return]
        quantities = sum_by_first_line(lines.quantities, first_lines, is_first)[returned]
        is_entry[returned] = np.where(np.isnan(quantities), totals[returned], quantities) > 0
        is_credit = is_first & ~is_entry & (totals < 0)
        is_basket = (orders.count_lines(is_entry | ~has_item) > 0) | (np.diff(orders.offsets) == 0)
    offsets = compute_offsets(is_entry)[orders.offsets]
    first_purchases = first_lines
    if lines.is_return[is_first].any():  # A purchase that follows only returns is no repeat.
        purchased_items = np.where(lines.is_return, np.int32(NO_ITEM), lines.items)
        first_purchases = find_first_lines(orders.offsets, purchased_items)
    is_repeat = (first_purchases != np.arange(len(lines))) & ~lines.is_return
    is_repeat[is_repeat] = is_entry[first_lines[is_repeat]]
    return NetOrders(is_entry, totals, is_credit, is_repeat, offsets, is_basket)


def find_first_lines(offsets: Int64s, items: Int32s) -> Int64s:
    """Return for each line the index of the first line that has the same order and item."""
    return _find_first_lines(offsets, items, np.full(int(items.max(initial=0)) + 2, -1))


def sum_by_first_line(values: Floats, first_lines: Int64s, is_first: Bools) -> Floats:
    """Return a copy of `values` in which each first line has the sum of its order and item."""
    totals = values.copy()
    repeats = np.flatnonzero(~is_first)
    targets = first_lines[repeats]
    np.add.at(totals, targets, values[repeats])
    totals[targets] = totals[targets].round(DECIMAL_DIGITS)
    return totals


@compile_kernel
def _find_first_lines(offsets: Int64s, items: Int32s, first_line_by_item: Int64s) -> Int64s:
    """`first_line_by_item` starts at -1, and is indexed by the item plus 1 to hold `NO_ITEM`."""
    first_lines = np.empty(len(items), np.int64)
    for order in range(len(offsets) - 1):
        for line in range(offsets[order], offsets[order + 1]):
            slot = items[line] + 1
            if first_line_by_item[slot] < offsets[order]:
                first_line_by_item[slot] = line
            first_lines[line] = first_line_by_item[slot]
    return first_lines
