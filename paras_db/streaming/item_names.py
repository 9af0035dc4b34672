"""The names of a stream's item numbers."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.itemset_counts import sort_items_by_name
from paras_db.readers.values.strings import to_strings
from paras_db.runtime.arrays import Int32s, Int64s, to_arrow


def decode_itemsets(names: pa.Array, offsets: Int64s, items: Int32s) -> BasketBatch:
    """Return the itemsets `items[offsets[i]:offsets[i + 1]]`, each sorted by name.

    `items` are indexes into `names`. The result has only the names that they use, sorted.
    """
    used_items = sort_items_by_name(names, np.flatnonzero(np.bincount(items)))
    name_ranks = np.empty(len(names), np.int64)
    name_ranks[used_items] = np.arange(len(used_items))
    # Giving each itemset its own range of keys lets a single sort order all of them.
    key_offsets = np.arange(len(offsets) - 1).repeat(np.diff(offsets)) * len(used_items)
    sorted_ranks = np.sort(key_offsets + name_ranks[items]) - key_offsets
    used_names = names.take(to_arrow(used_items)).cast(pa.string())
    return BasketBatch(offsets, sorted_ranks.astype(np.int32), used_names)


def rename_entries(dictionary: ItemDictionary, new_names: Mapping[str, str]) -> ItemDictionary:
    """Return a dictionary with the same numbers and `new_names`, by old name, which are unused."""
    renamed = ItemDictionary()
    renamed.assign_ids(
        to_strings([new_names.get(name, name) for name in dictionary.get_names().to_pylist()])
    )
    return renamed


def to_name_lists(itemsets: BasketBatch) -> pa.Array:
    """Return an Arrow array with the list of item names of each itemset."""
    names = itemsets.names.take(to_arrow(itemsets.items))
    return pa.ListArray.from_arrays(to_arrow(itemsets.offsets.astype(np.int32)), names)
