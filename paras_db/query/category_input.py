"""Read order lines as baskets of categories, with returns netted by item as in an ingest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from paras_db.model.basket_filters import drop_baskets, drop_items, drop_unused_names
from paras_db.model.dataset import BasketBatch, BasketDataset, Conventions
from paras_db.model.netting import net_orders
from paras_db.model.orders import OrderBatch
from paras_db.readers import ReadOptions, read_dataset
from paras_db.readers.values import strings


def read_category_baskets(
    source: Any, options: ReadOptions, conventions: Conventions, item_column: str
) -> Iterator[BasketBatch]:
    """Return baskets of the categories in the column `options.item`.

    Only a return of the same value of `item_column` cancels a purchase, so an exchange within a
    category leaves that category in the basket.
    """
    line_options = replace(options, item=item_column, category=options.item)
    dataset = read_dataset(source, line_options, conventions=conventions, keep_lines=True)
    assert isinstance(dataset, BasketDataset) and dataset.orders is not None
    return (_to_category_baskets(orders, options.max_basket_size) for orders in dataset.orders)


def _to_category_baskets(orders: OrderBatch, max_basket_size: int | None) -> BasketBatch:
    assert orders.variant_table is not None
    net = net_orders(orders)
    codes, names = strings.encode_strings(orders.variant_table.column(1).combine_chunks())
    categories = codes[orders.lines.variants[net.is_entry]]
    baskets = BasketBatch(net.offsets, categories, names, orders.ids, orders.attributes)
    baskets = drop_items(baskets, categories == strings.MISSING)
    is_dropped = ~net.is_basket
    if max_basket_size is not None:
        is_dropped |= np.diff(net.offsets) > max_basket_size
    return drop_unused_names(drop_baskets(baskets, is_dropped))
