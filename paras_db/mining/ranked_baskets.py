"""Encode baskets for the mining kernels: frequent items only, as ascending ranks.

An item's rank is its index among the frequent items, ordered from the rarest to the most frequent.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from paras_db.errors import LimitError
from paras_db.mining.eclat import END
from paras_db.model.basket_store import BasketStore
from paras_db.model.itemset_counts import rank_items
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, compute_offsets, to_arrow
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order


@dataclass(frozen=True)
class RankedBatch:
    """A batch of dictionary-encoded baskets, with a rank for each item in its dictionary."""

    offsets: Int64s
    """Basket b is `items[offsets[b]:offsets[b + 1]]`."""
    items: Int32s
    """Indexes into the batch's dictionary. A basket may repeat an item."""
    ranks: Int32s
    """By dictionary index: the item's rank, or -1 if it is infrequent."""
    counts: Int32s | Int64s
    """By dictionary index: the number of baskets in this batch that contain the item."""

    def get_counts_by_rank(self, frequent_item_count: int) -> Int64s:
        """Return, for each rank, the number of baskets in this batch that contain it."""
        is_frequent = self.ranks >= 0
        counts_by_rank = np.zeros(frequent_item_count, np.int64)
        counts_by_rank[self.ranks[is_frequent]] = self.counts[is_frequent]
        return counts_by_rank


@dataclass(frozen=True)
class RankedBaskets:
    """Baskets encoded as ranks, with an inverted index from each rank to its occurrences."""

    rows: UInt32s
    """For each basket in turn: its distinct ranks in ascending order, then END."""
    starts: Int64s
    """The occurrences of rank r are `positions[starts[r]:starts[r + 1]]`."""
    positions: UInt32s
    """For each occurrence: the index in `rows` just after it, where the basket's suffix starts."""


def rank_baskets(
    store: BasketStore, min_count: int, threads: int
) -> tuple[pa.Array, RankedBaskets]:
    """Return the names of items with count >= `min_count` by rank, and the encoded baskets."""
    names = store.dictionary.get_names()
    item_by_rank = rank_items(names, store.item_counts, min_count)
    rank_by_item = np.full(len(names), -1, np.int32)
    rank_by_item[item_by_rank] = np.arange(len(item_by_rank))
    batches = (
        RankedBatch(offsets, items, rank_by_item[item_ids], counts)
        for offsets, items, item_ids, counts in store.batches
    )
    baskets = build_ranked_baskets(
        batches, store.stats.basket_count, store.item_counts[item_by_rank], threads
    )
    return names.take(to_arrow(item_by_rank)), baskets


def build_ranked_baskets(
    batches: Iterable[RankedBatch], basket_count: int, rank_counts: Int64s, threads: int
) -> RankedBaskets:
    """Encode `batches` in parallel. `basket_count` and `rank_counts` are totals over all of them.

    Raises:
        LimitError: The encoded baskets would be too long for 32-bit positions.
    """
    starts = compute_offsets(rank_counts)
    occurrence_count = starts[-1]
    if occurrence_count + basket_count >= END:
        raise LimitError(
            "The frequent items occur {occurrence_count:,} times; the limit on one machine is "
            "4 billion.",
            hint="Raise {option.min_support}, or mine with {option.spark}.",
            code="too_many_occurrences",
            occurrence_count=int(occurrence_count),
        )
    rows = np.empty(occurrence_count + basket_count, np.uint32)
    positions = np.empty(occurrence_count, np.uint32)

    def iterate_tasks() -> Iterator[tuple[RankedBatch, Int64s, Int64s, int]]:
        """Assign each batch its own disjoint ranges of `rows` and `positions`."""
        position_cursors = starts[:-1]
        row_cursor = 0
        for batch in batches:
            batch_counts = batch.get_counts_by_rank(len(rank_counts))
            yield batch, compute_offsets(batch_counts), position_cursors, row_cursor
            # Not `+=`: a running task still reads the previous array.
            position_cursors = position_cursors + batch_counts
            batch_basket_count = len(batch.offsets) - 1
            row_cursor += int(batch_counts.sum()) + batch_basket_count

    def encode_batch(task: tuple[RankedBatch, Int64s, Int64s, int]) -> None:
        batch, batch_starts, position_cursors, row_cursor = task
        _encode_baskets(
            batch.offsets,
            batch.items,
            batch.ranks,
            batch_starts,
            position_cursors,
            row_cursor,
            rows,
            positions,
        )

    for _ in map_in_order(encode_batch, iterate_tasks(), threads):
        pass
    return RankedBaskets(rows, starts, positions)


@compile_kernel
def _encode_baskets(
    offsets: Int64s,
    items: Int32s,
    ranks: Int32s,
    batch_starts: Int64s,
    position_cursors: Int64s,
    row_cursor: int,
    rows: UInt32s,
    positions: UInt32s,
) -> None:
    """Write one batch into `rows` and `positions`, with each basket sorted and deduplicated.

    Transposing twice (baskets to per-rank lists, and back) sorts without comparisons. Indexes are
    cast to unsigned types so that Numba omits its check for negative indexes.

    Args:
        offsets, items, ranks: The fields of the `RankedBatch`.
        batch_starts: Shape (rank count + 1,). Offsets of the batch's own counts by rank.
        position_cursors: Shape (rank count,). The batch's first index in `positions`, by rank.
        row_cursor: The batch's first index in `rows`.
        rows, positions: Output. The encoded baskets of all batches, and their inverted index.
    """
    baskets_by_rank = np.empty(batch_starts[-1], np.uint32)
    rank_cursors = np.empty(len(position_cursors), np.uint32)
    last_basket = np.empty(len(position_cursors), np.uint32)
    for rank in range(len(position_cursors)):
        rank_cursors[rank] = batch_starts[rank]
        last_basket[rank] = END

    # Pass 1: list the baskets of each rank, and reserve each basket's range of `rows`.
    basket_cursors = np.empty(len(offsets) - 1, np.uint32)
    for basket in range(len(basket_cursors)):
        basket_cursors[basket] = row_cursor
        for entry in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            signed_rank = ranks[np.uint32(items[entry])]
            unsigned_rank = np.uint32(signed_rank)
            if signed_rank >= 0 and last_basket[unsigned_rank] != basket:
                last_basket[unsigned_rank] = basket
                baskets_by_rank[rank_cursors[unsigned_rank]] = basket
                rank_cursors[unsigned_rank] += 1
                row_cursor += 1
        rows[row_cursor] = END
        row_cursor += 1

    # Pass 2: append each rank, in ascending order, to its baskets.
    for rank in range(len(position_cursors)):
        position_shift = np.uint64(position_cursors[rank] - batch_starts[rank])
        for entry in range(np.uint64(batch_starts[rank]), np.uint64(batch_starts[rank + 1])):
            position = basket_cursors[baskets_by_rank[entry]]
            rows[position] = rank
            basket_cursors[baskets_by_rank[entry]] = position + 1
            positions[entry + position_shift] = position + 1
