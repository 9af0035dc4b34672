"""The `Miner` for baskets that are cached on Spark."""

from functools import partial

import numpy as np

from paras_db.mining.budget import Budget, OverBudgetError, find_lowest_count_within
from paras_db.model.itemset_counts import ItemsetCounts, rank_items
from paras_db.runtime.arrays import to_arrow
from paras_db.runtime.progress import ProgressCallback, ignore_progress
from paras_db.spark import stages
from paras_db.spark.basket_cache import SparkBasketCache
from paras_db.spark.plan import MAX_GROUP_ENTRIES, MiningPlan, partition_ranks
from paras_db.spark.stage_runner import collect_table, run_stage

_MAX_DRIVER_GROUPS = 4
"""Each group may fill the budget, so more than this many are merged on an executor."""


class SparkMiner:
    """Mines `cache` with one shuffle for each minimum count that is tried."""

    def __init__(
        self,
        cache: SparkBasketCache,
        core_count: int,
        max_length: int | None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.basket_count = cache.stats.basket_count
        self.max_length = max_length
        self._cache = cache
        self._core_count = core_count
        self._progress = progress

    def count_frequent_items(self, min_count: int) -> int:
        return int((self._cache.item_counts >= min_count).sum())

    def list_candidate_min_counts(self, lowest_min_count: int) -> list[int]:
        """Return descending minimum counts, each admitting four times as many item occurrences.

        Every attempt costs a shuffle, so the first is already large enough to use every core.
        """
        counts = np.sort(self._cache.item_counts)
        min_counts = {lowest_min_count}
        for occurrence_limit in self._core_count * MAX_GROUP_ENTRIES * 4.0 ** np.arange(8):
            min_count = find_lowest_count_within(counts, counts, occurrence_limit)
            min_counts.add(max(lowest_min_count, min_count))
        return sorted(min_counts, reverse=True)

    def mine_itemsets(
        self, min_count: int, budget: Budget, max_length: int | None = None
    ) -> ItemsetCounts:
        """Return the itemsets at the lowest minimum count >= `min_count` within `budget`."""
        self._progress("Mining itemsets", None)
        plan = self._build_plan(min_count, budget, max_length or self.max_length)
        if not plan.groups:
            return stages.merge_itemsets(plan, [])
        suffixes = run_stage(
            self._cache.select_batches(),
            partial(stages.partition_suffixes, plan),
            stages.SUFFIX_SCHEMA,
        )
        # A failure row has no group.
        groups = suffixes.fillna({"group": 0}).repartitionById(len(plan.groups), "group")
        results = run_stage(groups, partial(stages.mine_group, plan), stages.ITEMSET_SCHEMA)
        if len(plan.groups) > _MAX_DRIVER_GROUPS:
            merge_groups = partial(stages.merge_groups, plan)
            results = run_stage(results.repartition(1), merge_groups, stages.ITEMSET_SCHEMA)
        itemsets = stages.merge_itemsets(plan, collect_table(results).to_batches())
        if budget.raise_if_exceeded and itemsets.min_count > min_count:
            raise OverBudgetError
        return itemsets

    def _build_plan(self, min_count: int, budget: Budget, max_length: int | None) -> MiningPlan:
        items_by_rank = rank_items(self._cache.names, self._cache.item_counts, min_count)
        item_counts = self._cache.item_counts[items_by_rank]
        return MiningPlan(
            basket_count=self.basket_count,
            names=self._cache.names.take(to_arrow(items_by_rank)),
            item_counts=item_counts,
            min_count=min_count,
            max_length=max_length,
            # Without `raise_if_exceeded`: Spark would retry a task that raised `OverBudgetError`.
            budget=Budget(budget.max_itemsets, budget.max_rules),
            groups=partition_ranks(item_counts, self.basket_count, self._core_count),
        )
