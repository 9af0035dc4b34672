"""Assign item ids that do not depend on how the baskets were divided into batches."""

import numpy as np

from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.itemset_counts import sort_items_by_name
from paras_db.runtime.arrays import Int32s, to_arrow


def assign_item_ids(dictionary: ItemDictionary, batch: BasketBatch) -> Int32s:
    """Return the id in `dictionary` of each entry of `batch.items`.

    New items are added in the order of their first basket, and then of their names.
    """
    item_ids = dictionary.lookup_ids(batch.names)
    if (item_ids < 0).any():
        basket_of_entry = np.arange(len(batch)).repeat(np.diff(batch.offsets))
        first_baskets = np.full(len(item_ids), len(batch))
        np.minimum.at(first_baskets, batch.items, basket_of_entry)
        is_new = (item_ids < 0) & (first_baskets < len(batch))
        new_codes = sort_items_by_name(batch.names, np.flatnonzero(is_new))
        new_codes = new_codes[np.argsort(first_baskets[new_codes], kind="stable")]
        item_ids[new_codes] = dictionary.assign_ids(batch.names.take(to_arrow(new_codes)))
    return item_ids[batch.items]
