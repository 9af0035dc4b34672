"""Limits on the size of a mining result, and the minimum count that satisfies them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import to_numpy

_SIZE_RADIX = 64
"""An exclusive upper bound on itemset sizes, used to pack a count and a size into one key."""

_RULE_COUNT_BY_SIZE = np.maximum(2.0 ** np.arange(_SIZE_RADIX) - 2, 0)
"""An itemset of k items has 2^k - 2 rules: one for each non-empty proper subset."""


class OverBudgetError(Exception):
    """Mining exceeded a budget that does not allow raising the minimum count."""


@dataclass(frozen=True)
class Budget:
    """Upper limits on a mining result. By default, a miner raises its minimum count to fit."""

    max_itemsets: float = math.inf
    """The maximum number of itemsets."""
    max_rules: float = math.inf
    """The maximum number of rules of any confidence, which depends only on the itemset sizes.

    For itemsets that carry closures, this limits the total number of closure items instead.
    """
    raise_if_exceeded: bool = False
    """Whether to raise OverBudgetError instead of raising the minimum count."""

    def find_feasible_min_count(self, itemsets: ItemsetCounts) -> int:
        """Return the lowest minimum count at which `itemsets` is within both limits.

        Raises:
            OverBudgetError: A limit is exceeded, and this budget forbids a higher minimum count.
        """
        if len(itemsets) <= self.max_itemsets and count_possible_rules(itemsets) <= self.max_rules:
            return itemsets.min_count
        if self.raise_if_exceeded:
            raise OverBudgetError
        if isinstance(itemsets.extras, pa.LargeListArray):
            order = np.argsort(itemsets.counts)
            counts = itemsets.counts[order]
            closure_sizes = np.diff(to_numpy(itemsets.extras.offsets))[order]
            return max(
                find_lowest_count_within(counts, np.ones(len(counts)), self.max_itemsets),
                find_lowest_count_within(counts, closure_sizes, self.max_rules),
            )

        # Group the itemsets by (count, size). The keys are built and sorted in place, because
        # memory use peaks here and np.unique would sort a copy.
        keys = itemsets.counts.astype(np.int64)
        keys *= _SIZE_RADIX
        keys += itemsets.sizes
        keys.sort()
        group_last_indexes = np.append(np.flatnonzero(keys[1:] != keys[:-1]), len(keys) - 1)
        itemsets_per_group = np.diff(group_last_indexes, prepend=-1)
        counts, sizes = np.divmod(keys[group_last_indexes], _SIZE_RADIX)
        rules_per_group = itemsets_per_group * _RULE_COUNT_BY_SIZE[sizes]
        return max(
            find_lowest_count_within(counts, itemsets_per_group, self.max_itemsets),
            find_lowest_count_within(counts, rules_per_group, self.max_rules),
        )

    def find_safe_max_length(self, item_count: int) -> int:
        """Return the greatest `max_length` that is within both limits for any data, or 0.

        The worst case is that every combination of the `item_count` items is frequent.
        """
        itemset_count = 0
        rule_count = 0
        for length in range(1, item_count + 1):
            combination_count = math.comb(item_count, length)
            itemset_count += combination_count
            rule_count += combination_count * (2**length - 2)
            if itemset_count > self.max_itemsets or rule_count > self.max_rules:
                return length - 1
        return item_count


def count_possible_rules(itemsets: ItemsetCounts) -> float:
    """Count the rules of any confidence in `itemsets`, or its closure items if it has closures."""
    if isinstance(itemsets.extras, pa.LargeListArray):
        return len(itemsets.extras.values)
    return float(_RULE_COUNT_BY_SIZE.take(itemsets.sizes).sum())


def find_lowest_count_within(counts: NDArray[Any], weights: NDArray[Any], limit: float) -> int:
    """Return the lowest `min_count` >= 1 with `weights[counts >= min_count].sum() <= limit`.

    `counts` must be ascending, and `weights` has one value for each count.
    """
    suffix_sums = np.cumsum(weights[::-1])[::-1]
    counts_over_limit = counts[suffix_sums > limit]
    if len(counts_over_limit) == 0:
        return 1
    return int(counts_over_limit[-1]) + 1
