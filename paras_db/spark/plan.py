"""Divide a round of mining among tasks, by the first item of each itemset."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from paras_db.mining.budget import Budget
from paras_db.runtime.arrays import Int64s

DENSE_GROUP_SIZE = 12
"""The number of most frequent items whose itemsets `dense_itemsets` counts."""
MAX_GROUP_ENTRIES = 100_000_000
"""A task needs about 10 bytes for each entry, and the kernel takes 4 billion at most."""


@dataclass(frozen=True)
class MiningPlan:
    """The parameters of one round of mining, which every task receives.

    Attributes:
        names: The frequent items in rank order, from the least frequent.
        item_counts: For each of `names`, the number of baskets that contain it.
        groups: For each task, the ranks of the first items of its itemsets.
    """

    basket_count: int
    names: pa.Array
    item_counts: Int64s
    min_count: int
    max_length: int | None
    budget: Budget
    groups: list[range]

    @property
    def dense_group(self) -> range:
        """The last group, which has the most frequent items."""
        return self.groups[-1]


def partition_ranks(item_counts: Int64s, basket_count: int, core_count: int) -> list[range]:
    """Return ranges of ranks with about equally many entries, followed by the dense group.

    An item's entries are those of the basket suffixes that start with it. Their number is
    estimated as if items were independent.
    """
    dense_start = max(len(item_counts) - DENSE_GROUP_SIZE, 0)
    # A suffix has its first item, the higher ranks in its basket, and a terminator.
    mean_suffix_lengths = 2 + (item_counts.sum() - np.cumsum(item_counts)) / basket_count
    cumulative_entries = np.cumsum((item_counts * mean_suffix_lengths)[:dense_start])
    entry_count = cumulative_entries.max(initial=0)
    group_count = max(core_count, math.ceil(entry_count / MAX_GROUP_ENTRIES))
    quantiles = np.arange(1, group_count) * entry_count / group_count
    split_ranks = np.searchsorted(cumulative_entries, quantiles).tolist()
    boundaries = sorted({0, *split_ranks, dense_start, len(item_counts)})
    return [range(start, stop) for start, stop in pairwise(boundaries)]
