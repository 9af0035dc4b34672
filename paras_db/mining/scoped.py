"""Mine the itemsets that a scope needs, without enumerating all frequent itemsets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from paras_db.mining.budget import Budget
from paras_db.mining.eclat import END
from paras_db.mining.generators import EXCLUDED, NEGATIVE_COUNT, mine_generators
from paras_db.mining.item_bitsets import (
    ItemBitsets,
    count_positive_baskets,
    is_dense,
    mine_dense_antecedents,
)
from paras_db.mining.local import LocalMiner
from paras_db.mining.ranked_baskets import RankedBaskets
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import Bools, Int64s, UInt32s, to_arrow


def mine_generators_with_closures(
    miner: LocalMiner, min_count: int, budget: Budget
) -> ItemsetCounts:
    """Mine all frequent generators, with each itemset's closure in `extras`.

    The result may include some non-generators. The minimum count rises as `budget` requires.
    """
    names, baskets = miner.get_ranked_baskets(min_count)
    no_target_mask = np.zeros(0, np.bool_)
    item_counts = np.diff(baskets.starts)
    run_kernel = partial(_run_generator_kernel, baskets, no_target_mask, item_counts)
    return miner.mine_with_kernel(run_kernel, names, item_counts, min_count, budget, None)


@dataclass(frozen=True)
class EncodedItems:
    """The frequent items by rank, and their baskets in the form that a target is mined from."""

    names: pa.Array
    counts: Int64s
    baskets: RankedBaskets | ItemBitsets


def uses_item_bitsets(miner: LocalMiner, min_count: int) -> bool:
    """Return whether targets are mined from `ItemBitsets`.

    Projecting the baskets on each first item pays off only in sparse data or for long itemsets.
    """
    return miner.max_length is not None and is_dense(miner.store, min_count)


def encode_items_for_targets(miner: LocalMiner, min_count: int) -> EncodedItems:
    """Return at least the items with count >= `min_count`, for `mine_target_antecedents`."""
    if uses_item_bitsets(miner, min_count):
        bitsets = miner.get_item_bitsets(min_count)
        return EncodedItems(bitsets.names, bitsets.counts, bitsets)
    names, baskets = miner.get_ranked_baskets(min_count)
    return EncodedItems(names, np.diff(baskets.starts), baskets)


def mine_target_antecedents(
    miner: LocalMiner,
    items: EncodedItems,
    target_rank: int,
    excluded_ranks: Int64s,
    min_count: int,
    budget: Budget,
) -> ItemsetCounts:
    """Mine the candidate antecedents of productive rules that predict the item `target_rank`.

    No candidate contains one of `excluded_ranks`. In the result, `counts` is the number of
    positive baskets (with the target) that contain each itemset, and `extras` is the number of
    negative baskets (without the target) that contain it.
    """
    baskets = items.baskets
    run_kernel: Callable[..., tuple[int, UInt32s, pa.Array]]
    if isinstance(baskets, ItemBitsets):
        positive_counts = count_positive_baskets(baskets.words, target_rank)
        run_kernel = partial(_run_dense_kernel, baskets, target_rank, positive_counts)
    else:
        is_positive = _mark_positive_entries(baskets, target_rank)
        positive_counts = np.add.reduceat(
            is_positive[baskets.positions], baskets.starts[:-1], dtype=np.int64
        )
        run_kernel = partial(_run_generator_kernel, baskets, is_positive)
    negative_counts = items.counts - positive_counts
    # An item that is in every negative basket cannot raise the confidence of any rule.
    is_in_every_negative = negative_counts == miner.basket_count - positive_counts[target_rank]
    negative_counts[(positive_counts < min_count) | is_in_every_negative] = EXCLUDED
    negative_counts[excluded_ranks] = EXCLUDED

    # The miner's `max_length` includes the target.
    max_antecedent_size = miner.max_length - 1 if miner.max_length else None
    if max_antecedent_size == 0:
        negative_counts[:] = EXCLUDED
    return miner.mine_with_kernel(
        partial(run_kernel, negative_counts),
        items.names,
        items.counts,
        min_count,
        budget,
        max_antecedent_size,
    )


def _mark_positive_entries(baskets: RankedBaskets, target_rank: int) -> Bools:
    """Return, for each index of `baskets.rows`, whether its basket contains `target_rank`."""
    row_ends = np.flatnonzero(baskets.rows == END)
    first_occurrence, occurrence_stop = baskets.starts[target_rank : target_rank + 2]
    target_positions = baskets.positions[first_occurrence:occurrence_stop]
    basket_has_target = np.zeros(len(row_ends), np.bool_)
    basket_has_target[np.searchsorted(row_ends, target_positions)] = True
    return basket_has_target.repeat(np.diff(row_ends, prepend=-1))


def _run_dense_kernel(
    bitsets: ItemBitsets,
    target_rank: int,
    item_positive_counts: Int64s,
    item_negative_counts: Int64s,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    capacity: int,
) -> tuple[int, UInt32s, pa.Array]:
    """With its first four arguments bound, the `KernelRunner` for `mine_dense_antecedents`."""
    table = np.empty((NEGATIVE_COUNT + 1, capacity), np.uint32)
    completed_count, itemset_count = mine_dense_antecedents(
        bitsets.words,
        target_rank,
        item_positive_counts,
        item_negative_counts,
        first_items,
        shared_min_count,
        int(max_length),
        table,
    )
    extras = to_arrow(table[NEGATIVE_COUNT, :itemset_count].copy())
    return completed_count, table[:NEGATIVE_COUNT, :itemset_count].copy(), extras


def _run_generator_kernel(
    baskets: RankedBaskets,
    is_positive: Bools,
    item_negative_counts: Int64s,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    capacity: int,
) -> tuple[int, UInt32s, pa.Array]:
    """With its first three arguments bound, the `KernelRunner` for `mine_generators`.

    The extras are negative counts if there is a target, and closures otherwise.
    """
    table = np.empty((NEGATIVE_COUNT + 1, capacity), np.uint32)
    closure_offsets = np.empty(capacity + 1, np.int64)
    completed_count, itemset_count, closure_items = mine_generators(
        baskets.rows,
        baskets.starts,
        baskets.positions,
        is_positive,
        item_negative_counts,
        first_items,
        shared_min_count,
        max_length,
        table,
        closure_offsets,
    )
    # The results are copies, so that the unused capacity of the buffers is released.
    has_target = len(is_positive) > 0
    if has_target:
        extras = to_arrow(table[NEGATIVE_COUNT, :itemset_count].copy())
    else:
        offsets = closure_offsets[: itemset_count + 1].copy()
        items = closure_items[: offsets[-1]].copy()
        extras = pa.LargeListArray.from_arrays(to_arrow(offsets), to_arrow(items))
    return completed_count, table[:NEGATIVE_COUNT, :itemset_count].copy(), extras
