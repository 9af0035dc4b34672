"""Count the baskets that contain each pair of items, in memory that does not grow with the pairs.

This is Gustavson's (1978) sparse product of the basket matrix with itself. Each antecedent item
is one row of the product. Rows are counted in blocks of a bounded size, on several threads, and
the caller reduces each block to the pairs that it needs.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np

from paras_db.model.recommendation_constants import SIZE_EXPONENT, WEIGHT_SCALE
from paras_db.runtime.arrays import Bools, Int32s, Int64s, UInt32s, compute_offsets
from paras_db.runtime.intrinsics import prefetch
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order

Result = TypeVar("Result")

_MAX_BLOCK_PAIRS = 500_000
_MAX_BLOCK_POSTINGS = 500_000
_PREFETCH_DISTANCE = 8


@dataclass(frozen=True)
class BasketMatrix:
    """Baskets by row and by column. Items are numbered from 0, and no basket repeats one.

    Basket `b` contains `items[offsets[b]:offsets[b + 1]]`. Item `i` is in the baskets
    `postings[posting_offsets[i]:posting_offsets[i + 1]]`.
    """

    offsets: Int64s
    items: Int32s
    posting_offsets: Int64s
    postings: UInt32s

    @classmethod
    def from_rows(cls, offsets: Int64s, items: Int32s, item_count: int) -> Self:
        """Add the columns to the rows `offsets` and `items`."""
        return cls(offsets, items, *_transpose_rows(offsets, items, item_count))

    @classmethod
    def from_batches(cls, batches: Iterable[tuple[Int64s, Int32s]], item_count: int) -> Self:
        """Concatenate batches of offsets and items."""
        sizes, items = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
        for batch_offsets, batch_items in batches:
            sizes.append(np.diff(batch_offsets).astype(np.int32))
            items.append(batch_items)
        all_items = np.concatenate(items)
        items.clear()
        return cls.from_rows(compute_offsets(np.concatenate(sizes)), all_items, item_count)

    @property
    def basket_count(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def item_counts(self) -> Int64s:
        """The number of baskets that contain each item."""
        return np.diff(self.posting_offsets)

    @cached_property
    def size_counts(self) -> Int64s:
        """The number of baskets of each size, from 0 to the largest."""
        return np.bincount(np.diff(self.offsets), minlength=1)

    @property
    def mean_weight(self) -> float:
        """The mean weight of a basket, in units of 1 / `WEIGHT_SCALE`."""
        weights = compute_size_weights(len(self.size_counts) - 1)
        return int(weights @ self.size_counts) / max(self.basket_count, 1)

    def select_items(self, is_selected: Bools) -> Self:
        """Return the baskets without the other items. Item numbers stay, but weights change."""
        entries = np.flatnonzero(is_selected[self.items])
        offsets = np.searchsorted(entries, self.offsets)
        return self.from_rows(offsets, self.items[entries], len(is_selected))


@dataclass(frozen=True)
class PairCounts:
    """The pairs of a block of antecedent items. Weights are multiples of 1 / `WEIGHT_SCALE`.

    The pairs of `antecedents[k]` are at `offsets[k]:offsets[k + 1]` of the last three arrays, in
    no particular order. No item is paired with itself.
    """

    antecedents: Int32s
    antecedent_weights: Int64s
    """The total weight of the baskets that contain each antecedent."""
    offsets: Int64s
    consequents: Int32s
    counts: Int64s
    """The number of baskets that contain both items."""
    weights: Int64s
    """The total weight of those baskets."""


def compute_size_weights(max_size: int) -> Int64s:
    """Return the weight of a basket of each size from 0 to `max_size`.

    A basket of k items has k(k - 1) pairs, so without weights the largest baskets dominate.
    """
    weights = WEIGHT_SCALE * np.arange(1.0, max_size) ** SIZE_EXPONENT
    return np.append([0, 0], np.rint(weights).astype(np.int64))[: max_size + 1]


def map_pair_counts(
    reduce_block: Callable[[PairCounts], Result],
    matrix: BasketMatrix,
    antecedents: Int32s,
    min_count: int,
    threads: int,
) -> Iterator[Result]:
    """Yield `reduce_block` of each block of `antecedents`, in order. It runs on a worker thread.

    A block has the pairs that at least `min_count` (>= 1) baskets contain. There is at least one.
    """
    antecedents = antecedents.astype(np.int32)
    item_counts = matrix.item_counts
    size_weights = compute_size_weights(len(matrix.size_counts) - 1)
    posting_counts = item_counts[antecedents]
    max_pair_counts = np.minimum(
        posting_counts * len(size_weights) // min_count, np.count_nonzero(item_counts >= min_count)
    )
    costs = np.maximum(max_pair_counts / _MAX_BLOCK_PAIRS, posting_counts / _MAX_BLOCK_POSTINGS)
    boundaries = np.flatnonzero(np.diff(np.floor(np.cumsum(costs)))) + 1

    def process_block(bounds: tuple[int, int]) -> Result:
        block = slice(*bounds)
        arrays = _count_pairs(
            matrix.offsets,
            matrix.items,
            matrix.posting_offsets,
            matrix.postings,
            size_weights,
            antecedents[block],
            min_count,
            int(max_pair_counts[block].sum()),
        )
        return reduce_block(PairCounts(antecedents[block], *arrays))

    blocks = pairwise([0, *boundaries.tolist(), len(antecedents)])
    return map_in_order(process_block, blocks, threads, ahead=threads)


@compile_kernel
def _transpose_rows(offsets: Int64s, items: Int32s, item_count: int) -> tuple[Int64s, UInt32s]:
    """Return the `posting_offsets` and `postings` of `BasketMatrix`, by a counting sort."""
    # Entry i + 1 is the start of item i after the second loop, and its end after the third.
    posting_offsets = np.zeros(item_count + 2, np.int64)
    for item in items:
        posting_offsets[item + 2] += 1
    for item in range(item_count):
        posting_offsets[item + 2] += posting_offsets[item + 1]
    postings = np.empty(len(items), np.uint32)
    for basket in range(len(offsets) - 1):
        for entry in range(offsets[basket], offsets[basket + 1]):
            postings[posting_offsets[items[entry] + 1]] = basket
            posting_offsets[items[entry] + 1] += 1
    return posting_offsets[:-1], postings


@compile_kernel
def _count_pairs(
    offsets: Int64s,
    items: Int32s,
    posting_offsets: Int64s,
    postings: UInt32s,
    size_weights: Int64s,
    antecedents: Int32s,
    min_count: int,
    max_pair_count: int,
) -> tuple[Int64s, Int64s, Int32s, Int64s, Int64s]:
    """Return the fields of `PairCounts` that follow `antecedents`.

    Indexes in the inner loop are unsigned, which spares Numba's check for negative ones.
    """
    item_count = len(posting_offsets) - 1
    totals = np.zeros((item_count, 2), np.int64)  # The count and the weight share a cache line.
    visited_items = np.empty(item_count + 1, np.uint32)
    antecedent_weights = np.zeros(len(antecedents), np.int64)
    pair_offsets = np.zeros(len(antecedents) + 1, np.int64)
    consequents = np.empty(max_pair_count, np.int32)
    counts = np.empty(max_pair_count, np.int64)
    weights = np.empty(max_pair_count, np.int64)
    pair_count = 0
    for row in range(len(antecedents)):
        antecedent = antecedents[row]
        visited_count = np.uint64(0)
        end = posting_offsets[antecedent + 1]
        for posting in range(posting_offsets[antecedent], end):
            if posting + 2 * _PREFETCH_DISTANCE < end:
                prefetch(offsets, postings[posting + 2 * _PREFETCH_DISTANCE])
                next_entry = offsets[postings[posting + _PREFETCH_DISTANCE]]
                prefetch(items, next_entry)
                prefetch(items, next_entry + 15)
            start, stop = offsets[postings[posting]], offsets[postings[posting] + 1]
            weight = size_weights[stop - start]
            for entry in range(np.uint64(start), np.uint64(stop)):
                item = np.uint32(items[entry])
                visited_items[visited_count] = item
                visited_count += np.uint64(totals[item, 0] == 0)
                totals[item, 0] += 1
                totals[item, 1] += weight
        antecedent_weights[row] = totals[antecedent, 1]
        for index in range(visited_count):
            item = visited_items[index]
            if totals[item, 0] >= min_count and item != antecedent:
                consequents[pair_count] = item
                counts[pair_count] = totals[item, 0]
                weights[pair_count] = totals[item, 1]
                pair_count += 1
            totals[item, 0] = 0
            totals[item, 1] = 0
        pair_offsets[row + 1] = pair_count
    return (
        antecedent_weights,
        pair_offsets,
        consequents[:pair_count],
        counts[:pair_count],
        weights[:pair_count],
    )
