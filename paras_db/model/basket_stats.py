"""Statistics of basket sizes and item counts, and the ingest summary's notes on them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.messages import Message, Option
from paras_db.model.dataset import BasketBatch
from paras_db.model.itemset_counts import sort_items_by_name
from paras_db.model.ranges import RANGE_ITEM_PATTERN, parse_range_item
from paras_db.runtime.arrays import Int32s, Int64s, ensure_capacity, to_arrow, to_numpy
from paras_db.runtime.formatting import format_count, format_itemset
from paras_db.runtime.jit import compile_kernel

_MAX_SAMPLE_ITEMS = 8
_SAMPLE_SEARCH_BASKETS = 1000
_TOP_ITEM_COUNT = 3
_MAX_LARGE_BASKET_SHARE = 0.05
_SIZE_LIMITS = [digit * 10**power for power in range(1, 9) for digit in (1, 2, 5)]
"""The values of `max_basket_size` that a note may suggest."""


@dataclass
class BasketStats:
    """Statistics of the baskets read so far.

    Attributes:
        size_histogram: The number of baskets with each number of distinct items.
        repeated_item_count: The number of entries that repeat an item of their basket.
        sample: The first basket with several items, or else the first with one.
    """

    size_histogram: Int64s = field(default_factory=lambda: np.zeros(0, np.int64))
    repeated_item_count: int = 0
    sample: list[str] = field(default_factory=list)

    @property
    def basket_count(self) -> int:
        return int(self.size_histogram.sum())

    def merge_stats(self, later: "BasketStats") -> None:
        """Add the statistics of baskets that follow these."""
        self.size_histogram = ensure_capacity(self.size_histogram, len(later.size_histogram))
        self.size_histogram[: len(later.size_histogram)] += later.size_histogram
        self.repeated_item_count += later.repeated_item_count
        if len(self.sample) < min(len(later.sample), 2):
            self.sample = later.sample

    def describe_baskets(
        self, names: pa.Array, item_counts: Int64s, labels: Mapping[str, str] | None = None
    ) -> list[str]:
        """Return the notes for an ingest's summary.

        Args:
            names: The name of each item.
            item_counts: The number of baskets that contain each item.
            labels: The text to show in place of an item's name.
        """
        label_by_name = labels or {}
        label_counts = Counter(label_by_name.values())

        def get_display_label(name: str) -> str:
            label = label_by_name.get(name, name)
            return f"{label} [{name}]" if label_counts[label] > 1 else label

        sample = format_itemset(map(get_display_label, self.sample[:_MAX_SAMPLE_ITEMS]))
        if len(self.sample) > _MAX_SAMPLE_ITEMS:
            sample += f" and {len(self.sample) - _MAX_SAMPLE_ITEMS:,} more"
        notes = [f"Distinct items: {(item_counts > 0).sum():,}. A sample basket: {sample}"]
        if item_counts.any():
            notes.append(self._describe_sizes())
            if warning := self._describe_large_baskets():
                notes.append(warning)
            notes.append(self._describe_top_items(names, item_counts, get_display_label))
        if self.repeated_item_count:
            notes.append(
                f"Repeats of an item in a basket, each counted once: {self.repeated_item_count:,}."
            )
        return notes

    def _describe_sizes(self) -> str:
        minimum, median, maximum = np.searchsorted(
            np.cumsum(self.size_histogram), [1, self.basket_count / 2, self.basket_count]
        ).tolist()
        if minimum == maximum:
            return f"Every basket has {format_count(maximum, 'item')}."
        return f"Items in a basket: {minimum:,} to {maximum:,}, with a median of {median:,}."

    def _describe_large_baskets(self) -> Message | None:
        """Return a warning if a few large baskets contain most of the item pairs."""
        sizes = np.arange(len(self.size_histogram), dtype=np.float64)
        pair_counts = self.size_histogram * sizes * (sizes - 1)
        max_large_count = _MAX_LARGE_BASKET_SHARE * self.basket_count
        pair_shares = {
            limit: pair_counts[limit + 1 :].sum() / pair_counts.sum()
            for limit in _SIZE_LIMITS
            if 0 < self.size_histogram[limit + 1 :].sum() <= max_large_count
        }
        # Take the highest limit that removes nearly as many pairs as the lowest one would.
        min_share = max(0.5, 0.9 * max(pair_shares.values(), default=0))
        limits = [limit for limit, share in pair_shares.items() if share > min_share]
        if not limits:
            return None
        limit = max(limits)
        large_count = int(self.size_histogram[limit + 1 :].sum())
        return Message(
            "{pair_share} of all item pairs come from {baskets} ({basket_share}) of over "
            "{limit:,} items, which can shape the rules. {suggestion} leaves such baskets out.",
            pair_share=_format_share(pair_shares[limit]),
            baskets=format_count(large_count, "basket"),
            basket_share=_format_share(large_count / self.basket_count),
            limit=limit,
            suggestion=Option("max_basket_size", limit),
        )

    def _describe_top_items(
        self, names: pa.Array, item_counts: Int64s, get_display_label: Callable[[str], str]
    ) -> str:
        """Return a note on the most frequent items, with ties broken by name."""
        if parse_range_item(names[int(item_counts.argmax())].as_py()):
            # The outer bounds of a numeric column are in nearly every row by construction.
            is_range_item = pc.match_substring_regex(names, RANGE_ITEM_PATTERN).cast(pa.uint8())
            other_counts = np.where(to_numpy(is_range_item), 0, item_counts)
            item_counts = other_counts if other_counts.any() else item_counts
        min_count = max(np.sort(item_counts)[-_TOP_ITEM_COUNT:][0], 1)
        top_items = sort_items_by_name(names, np.flatnonzero(item_counts >= min_count))
        top_items = top_items[np.argsort(-item_counts[top_items], kind="stable")[:_TOP_ITEM_COUNT]]
        top_names = names.take(to_arrow(top_items)).to_pylist()
        shares = item_counts[top_items] / self.basket_count
        items = ", ".join(
            f"{format_itemset([get_display_label(name)])} {_format_share(share)}"
            for name, share in zip(top_names, shares, strict=True)
        )
        note = f"Commonest items: {items}."
        if shares[0] <= 0.5:
            return note
        return Message(
            "{note} An item in most baskets joins many rules; {option.exclude:PATTERN} leaves it "
            "out.",
            note=note,
        )


def _format_share(share: float) -> str:
    """Return `share` as a short percentage, which is 0% or 100% only if it is exact."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def compute_basket_stats(batch: BasketBatch) -> tuple[Int64s, BasketStats]:
    """Return the number of baskets that contain each of `batch.names`, and the statistics."""
    item_counts, last_basket_ends = np.zeros((2, len(batch.names)), np.int64)
    sizes = np.empty(len(batch), np.int64)
    _count_items(batch.offsets, batch.items, item_counts, last_basket_ends, sizes)
    sample = []
    if len(batch):
        basket = int(np.argmax(sizes[:_SAMPLE_SEARCH_BASKETS].clip(max=2)))
        sample_items = batch.items[batch.offsets[basket] : batch.offsets[basket + 1]]
        sample = batch.names.take(to_arrow(sample_items)).unique().to_pylist()
    repeated_item_count = int(batch.offsets[-1] - item_counts.sum())
    return item_counts, BasketStats(np.bincount(sizes), repeated_item_count, sample)


@compile_kernel
def _count_items(
    offsets: Int64s, items: Int32s, item_counts: Int64s, last_basket_ends: Int64s, sizes: Int64s
) -> None:
    """Fill `item_counts` and `sizes`, counting an item once in each basket.

    `last_basket_ends` starts at zero, and records the end offset of each item's latest basket.
    """
    for basket in range(len(sizes)):
        end, size = offsets[basket + 1], 0
        # Unsigned indexes spare Numba's check for negative ones.
        for entry in range(np.uint64(offsets[basket]), np.uint64(end)):
            item = np.uint32(items[entry])
            is_new = last_basket_ends[item] != end
            item_counts[item] += is_new
            size += is_new
            last_basket_ends[item] = end
        sizes[basket] = size
