"""Count the itemsets of the dense group, the few most frequent items, without a shuffle.

Their baskets would overload any one task. They have so few subsets that each batch can count them
all, and the counts are added in 64 bits. An array of subset counts is indexed by a bit mask, in
which bit b stands for the rank `plan.dense_group.start + b`. Index 0, the empty subset, holds a
checksum of the item counts.
"""

import numpy as np

from paras_db.mining.budget import Budget
from paras_db.mining.ranked_baskets import RankedBaskets
from paras_db.mining.scheduler import mine_ranked_baskets
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import Int64s
from paras_db.spark.basket_cache import make_input_changed_error
from paras_db.spark.plan import MiningPlan


def allocate_subset_counts(plan: MiningPlan) -> Int64s:
    """Return a count of 0 for each subset of the dense group."""
    return np.zeros(1 << len(plan.dense_group), np.int64)


def count_subsets(baskets: RankedBaskets, plan: MiningPlan) -> Int64s:
    """Return the subset counts of one batch of `baskets`."""
    group = plan.dense_group
    itemsets = mine_ranked_baskets(
        baskets, plan.names, plan.basket_count, 1, plan.max_length, Budget(), 1, first_items=group
    )
    # Each mask starts as the bit of the last item, and gains one ancestor in each pass. The parent
    # -1 of a single item selects the appended 0.
    masks = np.append(1 << (itemsets.items - group.start), 0)
    for _ in group:
        masks[:-1] |= masks[itemsets.parents]
    subset_counts = allocate_subset_counts(plan)
    subset_counts[masks[:-1]] = itemsets.counts
    subset_counts[0] = _compute_checksum(np.diff(baskets.starts))
    return subset_counts


def build_dense_itemsets(subset_counts: Int64s, plan: MiningPlan) -> ItemsetCounts:
    """Return the frequent itemsets in `subset_counts`, the sum over all batches."""
    if subset_counts[0] != _compute_checksum(plan.item_counts):
        raise make_input_changed_error()
    # The itemset with mask m is row m - 1, and its parent is m without its highest bit.
    masks = np.arange(1, len(subset_counts), dtype=np.int32)
    highest_bits = np.frexp(masks)[1] - 1
    itemsets = ItemsetCounts(
        plan.basket_count,
        0,
        plan.names,
        parents=masks - (1 << highest_bits) - 1,
        items=highest_bits + plan.dense_group.start,
        counts=subset_counts[1:],
        sizes=np.bitwise_count(masks).astype(np.int32),
    )
    return itemsets.filter_by_count(plan.min_count)


def _compute_checksum(item_counts: Int64s) -> int:
    """Return a weighted sum. It is linear, so the batches' checksums add up to the input's."""
    return int(item_counts @ np.arange(1, len(item_counts) + 1))
