"""The miner that runs on one machine, over a `BasketStore`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from paras_db.mining.budget import Budget, find_lowest_count_within
from paras_db.mining.item_bitsets import ItemBitsets, build_item_bitsets
from paras_db.mining.ranked_baskets import RankedBaskets, rank_baskets
from paras_db.mining.scheduler import KernelRunner, mine_ranked_baskets, run_mining_tasks
from paras_db.model.basket_store import BasketStore
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import Int64s
from paras_db.runtime.progress import ProgressCallback, ignore_progress

NamesAndBaskets = tuple[pa.Array, RankedBaskets]
"""The names of the frequent items in rank order, and the baskets encoded as those ranks."""

_INITIAL_MAX_OCCURRENCES = 64_000_000
"""The maximum number of item occurrences that the first attempt of a support search loads."""

_PROGRESS_LABEL = "Mining itemsets"


class LocalMiner:
    """Implements the `Miner` protocol with threads on this machine.

    It caches the encoded baskets, so create a new instance after adding baskets to `store`.
    """

    def __init__(
        self,
        store: BasketStore,
        max_length: int | None,
        threads: int,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.basket_count = store.stats.basket_count
        self.store = store
        self.max_length = max_length
        self._threads = threads
        self._progress = progress
        self._cache_by_min_count: dict[int, NamesAndBaskets] = {}
        self._bitsets: tuple[int, ItemBitsets] | None = None

    def count_frequent_items(self, min_count: int) -> int:
        """Return the number of items with count >= `min_count`."""
        return int((self.store.item_counts >= min_count).sum())

    def list_candidate_min_counts(self, lowest_min_count: int) -> list[int]:
        """Return descending minimum counts for a support search, ending in `lowest_min_count`.

        The limit on item occurrences doubles at each step, so a search that stops early never
        loads the rare items.
        """
        item_counts = np.sort(self.store.item_counts)
        min_counts: list[int] = []
        max_occurrences = _INITIAL_MAX_OCCURRENCES
        while True:
            min_count = find_lowest_count_within(item_counts, item_counts, max_occurrences)
            if min_count <= lowest_min_count:
                return [*min_counts, lowest_min_count]
            if min_count not in min_counts:
                min_counts.append(min_count)
            max_occurrences *= 2

    def mine_itemsets(
        self, min_count: int, budget: Budget, max_length: int | None = None
    ) -> ItemsetCounts:
        """Return the itemsets at the lowest minimum count >= `min_count` that is within `budget`.

        `max_length`, if set, overrides the miner's own.
        """
        names, baskets = self.get_ranked_baskets(min_count)
        return mine_ranked_baskets(
            baskets,
            names,
            self.basket_count,
            min_count,
            max_length or self.max_length,
            budget,
            self._threads,
            self._start_progress(),
        )

    def get_ranked_baskets(self, min_count: int) -> NamesAndBaskets:
        """Return the items with count >= `min_count`, and the baskets encoded as their ranks.

        Only the latest result is cached. It is released before the next one is built.
        """
        if min_count not in self._cache_by_min_count:
            self._progress(_PROGRESS_LABEL, 0)
            self._cache_by_min_count.clear()
            self._cache_by_min_count[min_count] = rank_baskets(self.store, min_count, self._threads)
        return self._cache_by_min_count[min_count]

    def get_item_bitsets(self, min_count: int) -> ItemBitsets:
        """Return bitsets that include the items with count >= `min_count`."""
        if self._bitsets is None or self._bitsets[0] > min_count:
            self._progress(_PROGRESS_LABEL, 0)
            self._bitsets = min_count, build_item_bitsets(self.store, min_count)
        return self._bitsets[1]

    def mine_with_kernel(
        self,
        run_kernel: KernelRunner,
        names: pa.Array,
        item_counts: Int64s,
        min_count: int,
        budget: Budget,
        max_length: int | None,
    ) -> ItemsetCounts:
        """Mine with `run_kernel`, whose ranks have these `names` and `item_counts`.

        Its baskets may have been encoded for a minimum count below `min_count`.
        """
        return run_mining_tasks(
            run_kernel,
            item_counts,
            names,
            self.basket_count,
            min_count,
            max_length,
            budget,
            self._threads,
            self._start_progress(),
        )

    def _start_progress(self) -> Callable[[float], None]:
        """Report the start of mining, and return the callback for the completed fraction."""
        self._progress(_PROGRESS_LABEL, 0)
        return partial(self._progress, _PROGRESS_LABEL)
