"""The three stages of a round of mining: partition suffixes, mine each group, merge the groups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from paras_db.errors import LimitError
from paras_db.mining.eclat import END, MAX_SIZE
from paras_db.mining.ranked_baskets import RankedBaskets, RankedBatch, build_ranked_baskets
from paras_db.mining.scheduler import BufferOverflowError, merge_within_budget, mine_ranked_baskets
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.readers.context import format_value
from paras_db.readers.frames import peek_first
from paras_db.runtime.arrays import Int32s
from paras_db.runtime.spill import pack_arrays, unpack_arrays
from paras_db.spark.basket_cache import iter_ranked_batches
from paras_db.spark.batches import iter_chunks, iter_values, make_batch
from paras_db.spark.dense_itemsets import (
    allocate_subset_counts,
    build_dense_itemsets,
    count_subsets,
)
from paras_db.spark.plan import MiningPlan
from paras_db.spark.stage_runner import make_stage_schema
from paras_db.spark.suffixes import pack_suffixes, unpack_suffixes

SUFFIX_SCHEMA = make_stage_schema({"group": pa.int32(), "packed": pa.binary()})
"""An index into `MiningPlan.groups`, with packed suffixes, or subset counts for the dense group."""
ITEMSET_SCHEMA = make_stage_schema({"itemsets": pa.binary()})
"""The packed minimum count and prefix tree of an `ItemsetCounts`."""


def partition_suffixes(
    plan: MiningPlan, cached_rows: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the suffixes of each batch for each group, then the counts for the dense group."""
    sparse_groups = plan.groups[:-1]
    subset_counts = allocate_subset_counts(plan)
    for batch in iter_ranked_batches(cached_rows, plan.names):
        rank_counts = batch.get_counts_by_rank(len(plan.names))
        baskets = build_ranked_baskets([batch], len(batch.offsets) - 1, rank_counts, 1)
        subset_counts += count_subsets(baskets, plan)
        for group_index, group in enumerate(sparse_groups):
            positions = baskets.positions[baskets.starts[group.start] : baskets.starts[group.stop]]
            if packed := pack_suffixes(baskets.rows, positions, group.start).tobytes():
                yield make_batch(SUFFIX_SCHEMA, group=[group_index], packed=[packed])
    yield make_batch(SUFFIX_SCHEMA, group=[len(sparse_groups)], packed=[subset_counts.tobytes()])


def mine_group(plan: MiningPlan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the itemsets of the one group whose rows from `partition_suffixes` are `batches`."""
    first_batches, batches = peek_first(batch for batch in batches if batch.num_rows)
    if not first_batches:
        return
    group = plan.groups[first_batches[0]["group"][0].as_py()]
    packed_values = iter_values(batches, "packed")
    if group == plan.dense_group:
        subset_counts = allocate_subset_counts(plan)
        for packed in packed_values:
            subset_counts += np.frombuffer(packed, np.int64)
        yield _pack_itemsets(build_dense_itemsets(subset_counts, plan))
    else:
        suffixes = _load_suffixes(packed_values, group, plan)
        yield _pack_itemsets(_mine_suffixes(suffixes, group, plan))


def merge_groups(plan: MiningPlan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Run `merge_itemsets` as a stage, so that the driver receives one result."""
    yield _pack_itemsets(merge_itemsets(plan, batches))


def merge_itemsets(plan: MiningPlan, batches: Iterable[pa.RecordBatch]) -> ItemsetCounts:
    """Merge the groups' itemsets incrementally, raising the minimum count to stay in budget."""
    ranks = np.arange(len(plan.names), dtype=np.int32)
    single_items = ItemsetCounts(
        plan.basket_count,
        plan.min_count,
        plan.names,
        parents=np.full_like(ranks, -1),
        items=ranks,
        counts=plan.item_counts,
        sizes=np.ones_like(ranks),
    )
    merged = single_items.filter_by_mask(np.zeros(len(ranks), np.bool_))
    for chunk in iter_chunks(iter_values(batches, "itemsets"), len):
        group_itemsets = [_unpack_itemsets(packed, plan) for packed in chunk]
        merged = merge_within_budget([merged, *group_itemsets], plan.budget)
    # An item that is last in all of its baskets is in no suffix of its own group.
    is_absent = ~np.isin(ranks, merged.items[merged.sizes == 1])
    return merge_within_budget([merged, single_items.filter_by_mask(is_absent)], plan.budget)


def _load_suffixes(packed_values: Iterable[bytes], group: range, plan: MiningPlan) -> RankedBaskets:
    """Return the suffixes of `group` as baskets.

    They are unpacked twice, to count and then to index them, so that only the packed form is held.
    """
    ranks = np.arange(len(plan.names), dtype=np.int32)

    def unpack_batch(packed: bytearray) -> RankedBatch:
        offsets, items = unpack_suffixes(np.frombuffer(packed, np.uint8), group.start)
        return RankedBatch(offsets, items, ranks, np.bincount(items, minlength=len(ranks)))

    packed_chunks: list[bytearray] = []
    rank_counts = np.zeros(len(ranks), np.int64)
    suffix_count = 0
    for chunk in iter_chunks(packed_values, len):
        packed_chunks.append(bytearray().join(chunk))
        batch = unpack_batch(packed_chunks[-1])
        rank_counts += batch.counts
        suffix_count += len(batch.offsets) - 1
        if rank_counts.sum() + suffix_count >= END:
            raise LimitError(
                "The baskets with {item} exceed the 4 billion entries that one task takes.",
                hint="Leave out the most frequent items, or mine a sample.",
                code="spark_group_too_large",
                item=format_value(plan.names[group[-1]].as_py()),
            )
    return build_ranked_baskets(map(unpack_batch, packed_chunks), suffix_count, rank_counts, 1)


def _mine_suffixes(suffixes: RankedBaskets, group: range, plan: MiningPlan) -> ItemsetCounts:
    """Return the frequent itemsets whose first item is in `group`."""

    def mine_ranks(first_items: range) -> ItemsetCounts:
        return mine_ranked_baskets(
            suffixes,
            plan.names,
            plan.basket_count,
            plan.min_count,
            plan.max_length,
            plan.budget,
            threads=1,
            first_items=first_items,
        )

    try:
        itemsets = mine_ranks(group)
    except BufferOverflowError:
        # The kernel sizes its buffer by the itemsets of the higher ranks, so mine those too.
        itemsets = mine_ranks(range(group.start, len(plan.names)))
        itemsets = itemsets.filter_by_mask(_find_first_items(itemsets) < group.stop)
    # Suffixes of one item were not sent, so single items take their counts from the plan.
    counts = np.where(itemsets.sizes == 1, plan.item_counts[itemsets.items], itemsets.counts)
    return replace(itemsets, counts=counts)


def _find_first_items(itemsets: ItemsetCounts) -> Int32s:
    """Return the first item of each itemset, by pointer jumping to its root in the prefix tree."""
    ancestors = np.where(itemsets.parents < 0, np.arange(len(itemsets)), itemsets.parents)
    for _ in range(MAX_SIZE.bit_length()):
        ancestors = ancestors[ancestors]
    return itemsets.items[ancestors]


def _pack_itemsets(itemsets: ItemsetCounts) -> pa.RecordBatch:
    prefix_tree = itemsets.parents, itemsets.items, itemsets.counts, itemsets.sizes
    packed = pack_arrays([np.array([itemsets.min_count]), *prefix_tree])
    return make_batch(ITEMSET_SCHEMA, itemsets=[packed])


def _unpack_itemsets(packed: bytes, plan: MiningPlan) -> ItemsetCounts:
    [min_count], *prefix_tree = unpack_arrays(packed)
    return ItemsetCounts(plan.basket_count, int(min_count), plan.names, *prefix_tree)
