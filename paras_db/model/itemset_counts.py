"""Itemset counts, which every miner returns and every index is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paras_db.runtime.arrays import Int32s, Int64s, compute_offsets, to_arrow, to_numpy


def sort_items_by_name(names: pa.Array, items: Int64s) -> Int64s:
    """Return `items`, which are indexes into `names`, in the order of their names."""
    return items.take(to_numpy(pc.array_sort_indices(names.take(to_arrow(items)))).view(np.int64))


def rank_items(names: pa.Array, counts: Int64s, min_count: int) -> Int64s:
    """Return the items with `min_count` by ascending count and name, the order of all miners."""
    frequent = sort_items_by_name(names, np.flatnonzero(counts >= min_count))
    return frequent[np.argsort(counts[frequent], kind="stable")]


@dataclass(frozen=True)
class ItemsetCounts:
    """A prefix tree in any order: itemset i is itemset `parents[i]` (-1 for none) plus `items[i]`.

    `names` is in the order of `rank_items`, and each itemset's item outranks its parent's.
    All itemsets that occur `min_count` times or more are here, up to the length cap, if any,
    unless a scope needs fewer. Every subset of each is here in any case.
    """

    basket_count: int
    min_count: int
    names: pa.Array
    parents: Int32s
    items: Int32s
    counts: NDArray[np.integer[Any]]
    sizes: Int32s
    extras: pa.Array | None = None
    """For a scope: each itemset's closure, or the number of its baskets without the target."""

    def __len__(self) -> int:
        return len(self.counts)

    def filter_by_count(self, min_count: int) -> Self:
        """Return the itemsets that occur at least `min_count` times."""
        if min_count <= self.min_count:
            return self
        return replace(self.filter_by_mask(self.counts >= min_count), min_count=min_count)

    def filter_by_mask(self, keep_mask: NDArray[np.bool_]) -> Self:
        """Return the itemsets selected by `keep_mask`, which must select their parents too."""
        new_indexes = np.append(np.cumsum(keep_mask, dtype=np.int32) - 1, np.int32(-1))
        return replace(
            self,
            parents=new_indexes[self.parents[keep_mask]],
            items=self.items[keep_mask],
            counts=self.counts[keep_mask],
            sizes=self.sizes[keep_mask],
            extras=None if self.extras is None else _filter_extras(self.extras, keep_mask),
        )

    @classmethod
    def merge_trees(cls, parts: Sequence[Self]) -> Self:
        """Merge trees that have different first items, at the highest of their `min_count`s."""
        min_count = max(part.min_count for part in parts)
        parts = [part.filter_by_count(min_count) for part in parts]
        lengths = np.array([len(part) for part in parts])
        parents = np.concatenate([part.parents for part in parts])
        for start, length in zip(compute_offsets(lengths).tolist(), lengths, strict=False):
            shifted = parents[start : start + length]
            np.add(shifted, start, out=shifted, where=shifted >= 0)
        extras = [part.extras for part in parts if part.extras is not None]
        return replace(
            parts[0],
            extras=pa.concat_arrays(extras) if extras else None,
            parents=parents,
            items=np.concatenate([part.items for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
            sizes=np.concatenate([part.sizes for part in parts]),
        )


def _filter_extras(extras: pa.Array, keep_mask: NDArray[np.bool_]) -> pa.Array:
    """Filter `extras`. For lists, Arrow's own filter would allocate an index for every item."""
    if not isinstance(extras, pa.LargeListArray):
        return extras.filter(to_arrow(keep_mask))
    sizes = np.diff(to_numpy(extras.offsets))
    items = extras.flatten().filter(to_arrow(keep_mask.repeat(sizes)))
    return pa.LargeListArray.from_arrays(to_arrow(compute_offsets(sizes[keep_mask])), items)
