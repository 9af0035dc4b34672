"""Hashes of the orders that a stream has counted, so that overlapping inputs count each once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paras_db.errors import DataError
from paras_db.model.dataset import BasketBatch
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.runtime.arrays import Bools, Int32s, Int64s, UInt64s
from paras_db.runtime.hashing import hash_segments, hash_strings


class OrderHistory:
    """For each basket that had an id: a hash of the id, and a checksum of its item numbers.

    `id_hashes` is sorted, and `checksums` is parallel to it. Checksums are compared at the width
    of their dtype.
    """

    def __init__(
        self, id_hashes: UInt64s | None = None, checksums: NDArray[Any] | None = None
    ) -> None:
        self._id_hashes = np.zeros(0, np.uint64) if id_hashes is None else id_hashes
        self._checksums = np.zeros(0, np.uint32) if checksums is None else checksums
        # The orders of the current input, as uint64 values in the order of arrival.
        self._pending_id_hashes, self._pending_checksums = bytearray(), bytearray()

    def record_orders(self, batch: BasketBatch) -> None:
        """Record the baskets of `batch`, whose `items` are the stream's item numbers."""
        if batch.ids is not None:
            self._pending_id_hashes += hash_strings(batch.ids).tobytes()
            self._pending_checksums += _hash_item_sets(batch.offsets, batch.items).tobytes()

    def start_input(self) -> None:
        """Make all recorded orders visible to `find_duplicates`.

        Rows of a single input may share an id, as they may in an ingest.
        """
        self._id_hashes, self._checksums = self._merge_pending()
        self._pending_id_hashes, self._pending_checksums = bytearray(), bytearray()

    def find_duplicates(self, batch: BasketBatch, dictionary: ItemDictionary) -> Bools:
        """Return a mask of the baskets that an earlier input had, with the same id and items.

        Raises DataError if an earlier input had one of the ids with other items.
        """
        if batch.ids is None or not len(self._id_hashes):
            return np.zeros(len(batch), np.bool_)
        id_hashes = hash_strings(batch.ids)
        starts = np.searchsorted(self._id_hashes, id_hashes, "left")
        ends = np.searchsorted(self._id_hashes, id_hashes, "right")
        is_duplicate: Bools = starts < ends
        item_numbers = dictionary.lookup_ids(batch.names)[batch.items]
        checksums = _hash_item_sets(batch.offsets, item_numbers).astype(self._checksums.dtype)
        rows = np.flatnonzero(is_duplicate)
        for row in rows[self._checksums[starts[rows]] != checksums[rows]]:
            if checksums[row] not in self._checksums[starts[row] : ends[row]]:
                raise DataError(
                    "The stream has counted the order {order_id!r} with other items, and cannot "
                    "change it.",
                    hint="Remove it from the input, or if ids are reused, add a date or store "
                    "column to {option.id}. Orders already counted will be skipped.",
                    code="order_changed",
                    order_id=batch.ids[row].as_py(),
                )
        return is_duplicate

    def to_arrays(self, hide_items: bool) -> list[NDArray[Any]]:
        """Return the constructor's arguments.

        With `hide_items`, checksums keep 8 bits: enough to notice reused ids, but too few to
        identify a basket by trying candidates.
        """
        id_hashes, checksums = self._merge_pending()
        return [id_hashes, checksums.astype(np.uint8) if hide_items else checksums]

    def _merge_pending(self) -> tuple[UInt64s, NDArray[Any]]:
        """Return the id hashes and checksums of all orders, sorted by id hash."""
        if not self._pending_id_hashes:
            return self._id_hashes, self._checksums
        id_hashes = np.frombuffer(bytes(self._pending_id_hashes), np.uint64)
        checksums = np.frombuffer(bytes(self._pending_checksums), np.uint64)
        order = np.lexsort((checksums, id_hashes))
        indexes = np.searchsorted(self._id_hashes, id_hashes[order])
        return (
            np.insert(self._id_hashes, indexes, id_hashes[order]),
            np.insert(self._checksums, indexes, checksums[order].astype(self._checksums.dtype)),
        )


def _hash_item_sets(offsets: Int64s, item_numbers: Int32s) -> UInt64s:
    """Return a hash of each basket that ignores the order and repetition of its items."""
    basket_keys = np.arange(len(offsets), dtype=np.int64) << 32
    entries = np.sort(basket_keys[:-1].repeat(np.diff(offsets)) | item_numbers.astype(np.uint32))
    entries = entries[np.diff(entries, prepend=-1) != 0]
    items = (entries & 0xFFFFFFFF).astype(np.uint64)
    return hash_segments(items, np.searchsorted(entries, basket_keys))
