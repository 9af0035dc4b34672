"""Schedule a mining kernel on threads, and raise the minimum count to stay within a budget.

The work is partitioned by an itemset's first (rarest) item, and first items are processed from the
most frequent to the rarest. Removing the first item from an itemset leaves one that is already
mined, so each first item at most doubles the result. Time and memory are therefore bounded by the
budget, however many itemsets the requested minimum count would produce.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from paras_db.mining.budget import Budget, OverBudgetError, count_possible_rules
from paras_db.mining.eclat import COUNT, ITEM, MAX_SIZE, PARENT, SIZE, mine_first_items
from paras_db.mining.ranked_baskets import RankedBaskets
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import Int64s, UInt32s, compute_offsets
from paras_db.runtime.parallel import map_in_order

_TASKS_PER_THREAD = 24

_EXTRA_CAPACITY = 500_000
"""The number of itemsets by which each task's output buffer exceeds its estimated size."""

_MAX_BUDGET_USAGE = 1.25
"""Raising the minimum count scans the entire result, so it is deferred until this usage ratio."""

KernelRunner = Callable[[Int64s, Int64s, int, int], tuple[int, UInt32s, pa.Array | None]]
"""Runs a mining kernel for one task.

The arguments are `first_items`, `shared_min_count`, `max_length` (see `mine_first_items`) and the
capacity of the output buffer in itemsets. The result is the number of completed first items, the
itemset table with shape (4, itemset count), and the value for `ItemsetCounts.extras`.
"""


class BufferOverflowError(Exception):
    """The itemsets of one first item overflow the output buffer.

    The buffer is sized from the itemsets mined so far, which is too small an estimate if
    `first_items` excludes the more frequent items.
    """


def mine_ranked_baskets(
    baskets: RankedBaskets,
    names: pa.Array,
    basket_count: int,
    min_count: int,
    max_length: int | None,
    budget: Budget,
    threads: int,
    report_progress: Callable[[float], None] = lambda fraction: None,
    first_items: range | None = None,
) -> ItemsetCounts:
    """Mine all frequent itemsets of `baskets`. `run_mining_tasks` describes the arguments."""
    return run_mining_tasks(
        partial(_run_eclat_kernel, baskets),
        np.diff(baskets.starts),
        names,
        basket_count,
        min_count,
        max_length,
        budget,
        threads,
        report_progress,
        first_items,
    )


def run_mining_tasks(
    run_kernel: KernelRunner,
    item_counts: Int64s,
    names: pa.Array,
    basket_count: int,
    min_count: int,
    max_length: int | None,
    budget: Budget,
    threads: int,
    report_progress: Callable[[float], None],
    first_items: range | None = None,
) -> ItemsetCounts:
    """Return the itemsets at the lowest minimum count >= `min_count` that is within `budget`.

    Args:
        run_kernel: The kernel, bound to its baskets.
        item_counts: The number of those baskets that contain each rank.
        names: The item names in rank order.
        basket_count: The number of baskets in the entire dataset.
        min_count: The lowest minimum count to mine at.
        max_length: The maximum itemset size, or None for no limit.
        budget: The limits on the result.
        threads: The number of worker threads.
        report_progress: Called with the completed fraction after each task.
        first_items: Mine only the itemsets whose first item has one of these ranks. The kernel may
            then lack the baskets without these items, and the resulting minimum count is at most
            the one that mining all itemsets would need.

    Raises:
        OverBudgetError: `budget` is exceeded and does not allow raising the minimum count.
        NoRoomError: The itemsets of one first item overflow the output buffer.
    """
    if first_items is None:
        first_items = range(len(names))
    # The default is above MAX_SIZE, so a longer itemset is reported as an overflow, not omitted.
    kernel_max_length = max_length or MAX_SIZE + 1
    occurrence_offsets = compute_offsets(item_counts)

    # The tasks read these variables while the loop below updates them.
    shared_min_count = np.array([min_count], np.int64)
    itemset_count = 0
    pending_stop = first_items.stop  # The ranks from `first_items.start` up to this are pending.

    def run_task(ranks: Int64s) -> tuple[ItemsetCounts, int, bool]:
        """Return the itemsets, the number of completed `ranks`, and whether all are completed."""
        # Only the earliest pending task must be able to progress. Later ones share the budget.
        capacity = int(min(2 * itemset_count, budget.max_itemsets / (2 * threads)))
        is_earliest_task = len(ranks) > 0 and ranks[0] == pending_stop - 1
        if is_earliest_task:
            capacity = max(capacity, itemset_count)
        capacity += 2 * len(names) + _EXTRA_CAPACITY
        completed_count, table, extras = run_kernel(
            ranks, shared_min_count, kernel_max_length, capacity
        )
        itemsets = ItemsetCounts(
            basket_count,
            min_count,
            names,
            parents=table[PARENT].view(np.int32),  # The view turns END into -1.
            items=table[ITEM].view(np.int32),
            counts=table[COUNT],
            sizes=table[SIZE].view(np.int32),
            extras=extras,
        )
        return itemsets, completed_count, completed_count == len(ranks)

    def has_pending_frequent_item() -> bool:
        highest_count = item_counts[first_items.start : pending_stop].max(initial=0)
        return bool(highest_count >= max(shared_min_count[0], 1))

    # An empty task loads the kernel, and gives the result its array types if nothing is frequent.
    empty_part, _, _ = run_task(np.zeros(0, np.int64))
    parts = [empty_part]
    rule_count = 0.0
    try:
        while has_pending_frequent_item():
            tasks = _partition_ranks(
                item_counts[:pending_stop], first_items.start, threads * _TASKS_PER_THREAD
            )
            previous_pending_stop = pending_stop
            for part, completed_count, is_task_complete in map_in_order(
                run_task, tasks, threads, ahead=2 * threads
            ):
                parts.append(part)
                pending_stop -= completed_count
                itemset_count += len(part)
                rule_count += count_possible_rules(part)
                budget_usage = max(
                    itemset_count / budget.max_itemsets, rule_count / budget.max_rules
                )
                if budget_usage > 1 and budget.raise_if_exceeded:
                    raise OverBudgetError
                if budget_usage > _MAX_BUDGET_USAGE:
                    parts = [merge_within_budget(parts, budget)]
                    shared_min_count[0] = parts[0].min_count
                    itemset_count = len(parts[0])
                    rule_count = count_possible_rules(parts[0])
                report_progress(1 - occurrence_offsets[pending_stop] / occurrence_offsets[-1])
                if not is_task_complete:
                    break  # Discard the later tasks, and partition the pending ranks again.
            if pending_stop == previous_pending_stop:
                raise BufferOverflowError
    finally:
        shared_min_count[0] = np.iinfo(np.int64).max  # Stops the kernels that are still running.
    if itemset_count > budget.max_itemsets or rule_count > budget.max_rules:
        return merge_within_budget(parts, budget)
    return ItemsetCounts.merge_trees(parts)


def merge_within_budget(parts: list[ItemsetCounts], budget: Budget) -> ItemsetCounts:
    """Merge `parts`, and raise the minimum count until the result is within `budget`.

    This clears `parts` to release their memory before filtering.
    """
    itemsets = ItemsetCounts.merge_trees(parts)
    parts.clear()
    return itemsets.filter_by_count(budget.find_feasible_min_count(itemsets))


def _run_eclat_kernel(
    baskets: RankedBaskets,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    capacity: int,
) -> tuple[int, UInt32s, None]:
    """With `baskets` bound, the `KernelRunner` that mines all frequent itemsets."""
    table = np.empty((SIZE + 1, capacity), np.uint32)
    completed_count, itemset_count = mine_first_items(
        baskets.rows,
        baskets.starts,
        baskets.positions,
        first_items,
        shared_min_count,
        max_length,
        table,
    )
    return completed_count, table[:, :itemset_count].copy(), None


def _partition_ranks(item_counts: Int64s, lowest_rank: int, max_tasks: int) -> list[Int64s]:
    """Split the ranks, descending to `lowest_rank`, into runs with about equal total counts."""
    descending_ranks = np.arange(len(item_counts) - 1, lowest_rank - 1, -1)
    cumulative_counts = np.cumsum(item_counts[descending_ranks])
    task_indexes = cumulative_counts * max_tasks // (cumulative_counts[-1] + 1)
    task_starts = np.flatnonzero(np.diff(task_indexes)) + 1
    return np.split(descending_ranks, task_starts)
