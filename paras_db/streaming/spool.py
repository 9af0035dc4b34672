"""Temporary storage for the baskets that a stream has counted, up to a size limit."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from weakref import finalize

import numpy as np
import pyarrow as pa

from paras_db.model.basket_filters import drop_unused_names
from paras_db.model.basket_store import BasketStore
from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import compute_offsets
from paras_db.runtime.signals import defer_interrupts
from paras_db.runtime.spill import SpillBuffer
from paras_db.streaming.item_names import rename_entries

_MEMORY_BYTES = 4 << 20
"""Batches beyond this size go to disk."""
_FLUSH_ENTRY_COUNT = 1 << 18
"""Buffered chunks are merged into one batch once they have this many baskets and items."""
_ENTRY_OVERHEAD_PER_CHUNK = 256
"""Added to each chunk's entries, so that many tiny chunks also cause a flush."""
_BYTES_PER_NAME = 8
_OVERHEAD_BYTES_PER_BATCH = 2048


class Spool:
    """Baskets in their original order. The files are unnamed, so none outlives the process.

    When it exceeds its limit or the disk is full, a spool closes: it discards all baskets, and
    ignores later ones.
    """

    def __init__(self, max_megabytes: int | None, directory: str | Path | None) -> None:
        """`max_megabytes` is None for no limit. `directory` is None for the temporary directory."""
        self.has_ids = True
        """Whether every stored basket has an id."""
        self._bytes_remaining = math.inf if max_megabytes is None else max_megabytes * 10**6
        self._directory = None if directory is None else Path(directory)
        self._buffered_chunks: list[BasketBatch] = []
        self._buffered_entry_count = 0
        self._store = BasketStore(_MEMORY_BYTES, self._directory)
        self._ids = SpillBuffer(_MEMORY_BYTES, self._directory)
        self._finalizers = [finalize(self, part.close) for part in (self._store, self._ids)]
        if max_megabytes == 0:
            self.close()

    def close(self) -> None:
        """Discard all baskets and release the files."""
        self._buffered_chunks.clear()
        for finalizer in self._finalizers:
            finalizer()

    @property
    def is_open(self) -> bool:
        """False once the baskets have been discarded."""
        return self._finalizers[0].alive

    def add_chunk(self, chunk: BasketBatch) -> None:
        """Buffer `chunk`, whose `names` must start with the names of all earlier chunks."""
        if not self.is_open:
            return
        self._buffered_chunks.append(chunk)
        self._buffered_entry_count += len(chunk) + len(chunk.items) + _ENTRY_OVERHEAD_PER_CHUNK
        if self._buffered_entry_count >= _FLUSH_ENTRY_COUNT:
            self._flush_chunks()

    def add_batch(self, batch: BasketBatch) -> None:
        """Store `batch`, which may have any `names`. No chunk may be buffered."""
        self.has_ids &= batch.ids is not None
        id_arrays: list[pa.Array] = [batch.ids] if self.has_ids else []
        self._bytes_remaining -= (
            batch.offsets.nbytes
            + batch.items.nbytes
            + sum(ids.nbytes for ids in id_arrays)
            + _BYTES_PER_NAME * len(batch.names)
            + _OVERHEAD_BYTES_PER_BATCH
        )
        if self._bytes_remaining < 0:
            self.close()
            return
        try:
            self._store.add_batches([batch])
            self._ids.add_batch(id_arrays)
        except OSError:  # A full disk acts as a lower limit: Phase I continues without the baskets.
            self.close()

    def get_basket_store(self) -> BasketStore | None:
        """Flush, and return the store of all baskets, or None if the spool is closed."""
        if self._buffered_chunks:
            with defer_interrupts():
                self._flush_chunks()
        return self._store if self.is_open else None

    def iterate_batches(self) -> Iterator[BasketBatch]:
        """Yield all batches, with their ids if `has_ids`. A closed spool yields none."""
        store = self.get_basket_store()
        if store is None:
            return
        id_arrays = self._ids if self.has_ids else repeat([None])
        for batch, (ids,) in zip(store.iter_baskets(), id_arrays, strict=False):
            yield replace(batch, ids=ids)

    def rename_items(self, new_names: Mapping[str, str]) -> None:
        """Apply `new_names`, by old name, to all baskets. The batches hold numbers, and stay."""
        if store := self.get_basket_store():
            store.dictionary = rename_entries(store.dictionary, new_names)

    def _flush_chunks(self) -> None:
        """Merge the buffered chunks into one batch, and store it."""
        chunks = self._buffered_chunks
        self._buffered_chunks, self._buffered_entry_count = [], 0
        offsets = compute_offsets(np.concatenate([np.diff(chunk.offsets) for chunk in chunks]))
        items = np.concatenate([chunk.items for chunk in chunks])
        id_arrays = [chunk.ids.cast(pa.string()) for chunk in chunks if chunk.ids is not None]
        ids = pa.concat_arrays(id_arrays) if len(id_arrays) == len(chunks) else None
        self.add_batch(drop_unused_names(BasketBatch(offsets, items, chunks[-1].names, ids)))
