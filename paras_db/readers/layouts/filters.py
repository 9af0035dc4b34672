"""Apply the options `exclude` and `max_basket_size` to baskets."""

import numpy as np
import pyarrow as pa

from paras_db.model.basket_filters import drop_baskets, drop_items, drop_unused_names
from paras_db.model.dataset import BasketBatch
from paras_db.model.netting import net_orders
from paras_db.model.orders import NO_ITEM, OrderBatch, OrderLines
from paras_db.readers.context import MessageLog, ReadContext, format_value
from paras_db.readers.exclusion import match_exclude_pattern
from paras_db.runtime.arrays import Bools, Int32s


def apply_basket_filters(baskets: BasketBatch, context: ReadContext) -> BasketBatch:
    """Drop the excluded items, and then the baskets that still have too many distinct items."""
    if context.options.is_set("exclude"):
        is_counted = np.ones(len(baskets.items), np.bool_)
        items = remove_excluded_items(baskets.items, baskets.names, is_counted, context)
        baskets = drop_unused_names(drop_items(baskets, items == NO_ITEM))
    max_size = context.options.max_basket_size
    if max_size is not None:
        orders = OrderBatch(baskets.offsets, OrderLines.from_items(baskets.items), baskets.names)
        baskets = drop_baskets(baskets, find_large_orders(orders, max_size, context.notes))
    return baskets


def remove_excluded_items(
    items: Int32s, names: pa.Array, is_counted: Bools, context: ReadContext
) -> Int32s:
    """Return `items` with `NO_ITEM` for the excluded ones. Notes count those in `is_counted`."""
    for pattern in context.options.get_values("exclude"):
        is_excluded = np.append(match_exclude_pattern(names, pattern), False)[items]
        items = np.where(is_excluded, np.int32(NO_ITEM), items)
        # The first match replaces the note that there is none, as both have one topic.
        topic, quoted_pattern = f"exclude {pattern}", format_value(pattern)
        context.notes.add_message(
            f"No item matches {quoted_pattern}, so it left nothing out.", topic
        )
        context.notes.add_count(
            "Left out {count} of items that match {pattern}.",
            int((is_excluded & is_counted).sum()),
            "occurrence",
            topic=topic,
            pattern=quoted_pattern,
        )
    return items


def find_large_orders(orders: OrderBatch, max_size: int, notes: MessageLog) -> Bools:
    """Return whether each order has more than `max_size` distinct items after netting."""
    is_too_large = np.diff(orders.offsets) > max_size
    if is_too_large.any():
        candidates = np.flatnonzero(is_too_large)
        sizes = np.diff(net_orders(orders.take_orders(candidates)).offsets)
        is_too_large[candidates] = sizes > max_size
    notes.add_count(
        "Left out {count} of more than {max_size:,} items.",
        int(is_too_large.sum()),
        "basket",
        max_size=max_size,
    )
    return is_too_large
