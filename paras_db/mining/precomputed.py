"""Precomputed itemset counts: validation, conversion to a prefix tree, and a miner over them."""

import numpy as np

from paras_db.errors import DataError
from paras_db.mining.budget import Budget
from paras_db.model.dataset import BasketBatch
from paras_db.model.itemset_counts import ItemsetCounts, rank_items
from paras_db.rules.lattice import build_lattice, make_missing_subset_error
from paras_db.runtime.arrays import Int64s, to_arrow
from paras_db.runtime.formatting import format_itemset


class PrecomputedMiner:
    """Implements the `Miner` protocol by filtering precomputed itemset counts."""

    def __init__(self, itemsets: ItemsetCounts, max_length: int | None) -> None:
        self.basket_count = itemsets.basket_count
        self.max_length = max_length
        self._itemsets = itemsets

    def count_frequent_items(self, min_count: int) -> int:
        """Return the number of items with count >= `min_count`."""
        item_counts = self._itemsets.counts[self._itemsets.sizes == 1]
        return int((item_counts >= min_count).sum())

    def list_candidate_min_counts(self, lowest_min_count: int) -> list[int]:
        """Return one minimum count: `lowest_min_count`, or the itemsets' own if that is higher."""
        return [max(lowest_min_count, self._itemsets.min_count)]

    def mine_itemsets(
        self, min_count: int, budget: Budget, max_length: int | None = None
    ) -> ItemsetCounts:
        """Return the itemsets at the lowest minimum count >= `min_count` that is within `budget`.

        `max_length`, if set, overrides the miner's own.
        """
        itemsets = self._itemsets.filter_by_count(min_count)
        max_length = max_length or self.max_length
        if max_length:
            itemsets = itemsets.filter_by_mask(itemsets.sizes <= max_length)
        return itemsets.filter_by_count(budget.find_feasible_min_count(itemsets))


def build_itemset_tree(itemsets: BasketBatch, counts: Int64s, basket_count: int) -> ItemsetCounts:
    """Convert a list of itemsets and their counts to a validated prefix tree.

    Repeated items, repeated itemsets, the empty itemset and itemsets with count 0 are dropped.

    Args:
        itemsets: One row for each itemset, with its items in any order.
        counts: The count of each row.
        basket_count: The number of baskets in which the itemsets were counted.

    Raises:
        DataError: A subset is missing, an itemset has two different counts, or a count exceeds
            a subset's count or `basket_count`.
    """
    # Deduplicate the items of each row by sorting packed (row, item) keys.
    item_count = len(itemsets.names)
    entry_rows = np.arange(len(itemsets)).repeat(np.diff(itemsets.offsets))
    entry_keys = np.sort(entry_rows * item_count + itemsets.items)
    entry_keys = entry_keys[np.diff(entry_keys, prepend=-1) != 0]
    entry_rows, entry_items = np.divmod(entry_keys, max(item_count, 1))
    sizes = np.bincount(entry_rows, minlength=len(itemsets))
    row_starts = np.cumsum(sizes) - sizes

    # Replace the items by their ranks, ascending within each row.
    item_counts = np.zeros(item_count, np.int64)
    item_counts[entry_items[sizes[entry_rows] == 1]] = counts[sizes == 1]
    item_by_rank = rank_items(itemsets.names, item_counts, 0)
    rank_by_item = np.argsort(item_by_rank)
    names = itemsets.names.take(to_arrow(item_by_rank))
    row_bases = entry_rows * item_count
    ranks = np.sort(row_bases + rank_by_item[entry_items]) - row_bases

    def format_prefix(row: int, length: int) -> str:
        prefix_ranks = ranks[row_starts[row] : row_starts[row] + length]
        return format_itemset(names.take(to_arrow(prefix_ranks)).to_pylist())

    # Descend the tree with all rows at once, one item per iteration. A node is identified by the
    # first row that lists its itemset, and `prefix_nodes` has the node that each row has reached.
    prefix_nodes = np.full(len(itemsets), -1)
    parents = np.full(len(itemsets), -1)
    is_node = np.zeros(len(itemsets), np.bool_)
    active_rows = np.flatnonzero(sizes)
    for size in range(1, int(sizes.max(initial=0)) + 1):
        next_ranks = ranks[row_starts[active_rows] + size - 1]
        prefix_keys = (prefix_nodes[active_rows] + 1) * item_count + next_ranks
        is_complete = sizes[active_rows] == size
        node_keys, first_indexes = np.unique(prefix_keys[is_complete], return_index=True)
        nodes = active_rows[is_complete][first_indexes]

        node_indexes = np.searchsorted(node_keys, prefix_keys)
        # The appended -1 matches no key, and keeps an index past the last node in bounds.
        is_prefix_missing = np.append(node_keys, -1)[node_indexes] != prefix_keys
        if is_prefix_missing.any():
            row = active_rows[is_prefix_missing][0]
            raise make_missing_subset_error(
                format_prefix(row, sizes[row]), format_prefix(row, size)
            )
        parents[active_rows] = prefix_nodes[active_rows]
        prefix_nodes[active_rows] = nodes[node_indexes]

        has_conflict = is_complete & (counts[active_rows] != counts[prefix_nodes[active_rows]])
        if has_conflict.any():
            itemset_text = format_prefix(active_rows[has_conflict][0], size)
            raise DataError(
                "{itemset} is listed with two counts.",
                hint="Keep one of them.",
                code="conflicting_counts",
                itemset=itemset_text,
            )
        is_node[nodes] = True
        active_rows = active_rows[~is_complete]

    # The appended 0 keeps the index of an empty row in bounds.
    last_ranks = np.append(ranks, 0)[row_starts + sizes - 1]
    tree = ItemsetCounts(
        basket_count,
        min_count=0,
        names=names,
        parents=parents.astype(np.int32),
        items=last_ranks.astype(np.int32),
        counts=counts,
        sizes=sizes.astype(np.int32),
    ).filter_by_mask(is_node)
    build_lattice(tree)  # Validates the subsets that are not prefixes, and all the counts.
    return tree.filter_by_count(1)
