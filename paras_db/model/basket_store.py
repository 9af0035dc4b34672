"""Store baskets that were read once, with their item counts, for later passes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from paras_db.model.basket_stats import BasketStats, compute_basket_stats
from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.runtime.arrays import Int32s, Int64s, ensure_capacity, to_arrow
from paras_db.runtime.parallel import map_in_order
from paras_db.runtime.spill import SpillBuffer


class BasketStore:
    """Batches of baskets, which spill to `directory` past `memory_bytes`.

    Each batch keeps its own item codes, which saves a pass over its items.

    Attributes:
        batches: Four arrays for each batch: its offsets, its items, and for each of its codes
            the id in `dictionary` and the number of baskets that contain it.
        dictionary: The item names of all batches.
        stats: The statistics of all batches.
    """

    def __init__(self, memory_bytes: int, directory: Path | None = None) -> None:
        self.batches = SpillBuffer(memory_bytes, directory)
        self.dictionary = ItemDictionary()
        self.stats = BasketStats()
        self._item_counts = np.zeros(0, np.int64)

    def close(self) -> None:
        self.batches.close()

    @property
    def item_counts(self) -> Int64s:
        """The number of baskets that contain each item of `dictionary`."""
        return self._item_counts[: len(self.dictionary)]

    def add_batches(
        self,
        batches: Iterable[BasketBatch],
        threads: int = 1,
        on_batch: Callable[[BasketBatch, Int32s], object] | None = None,
    ) -> None:
        """Count and store `batches`. `on_batch` receives each, with the ids of its names."""
        for batch, (counts, batch_stats) in map_in_order(
            lambda batch: (batch, compute_basket_stats(batch)), batches, threads
        ):
            self.stats.merge_stats(batch_stats)
            item_ids = self.dictionary.assign_ids(batch.names)
            self._item_counts = ensure_capacity(self._item_counts, len(self.dictionary))
            self._item_counts[item_ids] += counts
            self.batches.add_batch((batch.offsets, batch.items, item_ids, counts.astype(np.int32)))
            if on_batch is not None:
                on_batch(batch, item_ids)

    def iter_baskets(self) -> Iterator[BasketBatch]:
        """Yield the batches in the order of adding, without ids, attributes and amounts."""
        names = self.dictionary.get_names()
        for offsets, items, item_ids, _ in self.batches:
            yield BasketBatch(offsets, items, names.take(to_arrow(item_ids)))

    def describe_baskets(self, labels: Mapping[str, str] | None = None) -> list[str]:
        """Return the notes for an ingest's summary, showing `labels` in place of item names."""
        return self.stats.describe_baskets(self.dictionary.get_names(), self.item_counts, labels)
