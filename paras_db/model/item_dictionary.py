"""A hash table from item names to ids. Arrow cannot keep its own between batches."""

import numpy as np
import pyarrow as pa

from paras_db.runtime.arrays import Int32s, Int64s, UInt8s, UInt64s, ensure_capacity
from paras_db.runtime.intrinsics import prefetch
from paras_db.runtime.jit import compile_helper, compile_kernel

_MAX_INLINE_BYTES = 7
"""A name this short is its own key. A longer one is hashed, and compared when the keys match."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PREFETCH_DISTANCE = 16


class ItemDictionary:
    """Assigns consecutive ids from 0 to distinct names, with open addressing."""

    def __init__(self) -> None:
        self._size = 0
        # Pairs of a key and an id. No key is 0, which marks a free pair.
        self._slots = np.zeros(2, np.uint64)
        # Name i is the UTF-8 text `_text[_offsets[i]:_offsets[i + 1]]`.
        self._offsets = np.zeros(1, np.int64)
        self._text = np.empty(0, np.uint8)

    def __len__(self) -> int:
        return self._size

    def get_names(self) -> pa.Array:
        """Return the names in id order, without copying them."""
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.large_string(), self._size, buffers)

    def lookup_ids(self, names: pa.Array) -> Int32s:
        """Return the id of each name, or -1 for one that has none."""
        return self._resolve_ids(*_unpack_strings(names), insert=False)

    def assign_ids(self, names: pa.Array) -> Int32s:
        """Return the id of each name, giving each new one the next id."""
        offsets, text = _unpack_strings(names)
        max_size = self._size + len(names)
        if 3 * max_size >= len(self._slots):
            self._rebuild_slots(1 << (3 * max_size).bit_length())
        self._offsets = ensure_capacity(self._offsets, max_size + 1)
        self._text = ensure_capacity(self._text, self._offsets[self._size] + len(text))
        return self._resolve_ids(offsets, text, insert=True)

    def _rebuild_slots(self, slot_count: int) -> None:
        """Insert the stored names into an empty table. Each one's text is copied onto itself."""
        stored_offsets = self._offsets[: self._size + 1]
        self._slots = np.zeros(slot_count, np.uint64)
        self._size = 0
        self._resolve_ids(stored_offsets, self._text, insert=True)

    def _resolve_ids(self, offsets: Int64s, text: UInt8s, insert: bool) -> Int32s:
        ids = np.empty(len(offsets) - 1, np.int32)
        self._size = _lookup_names(
            offsets, text, self._slots, self._offsets, self._text, self._size, insert, ids
        )
        return ids


def _unpack_strings(names: pa.Array) -> tuple[Int64s, UInt8s]:
    """Return writable copies of the offsets and the bytes of a string array."""
    strings = names.cast(pa.large_string())
    _, offset_buffer, text_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1].copy()
    return offsets, np.frombuffer(text_buffer or b"", np.uint8)[: offsets[-1]].copy()


@compile_helper
def _compute_first_slot(key: np.uint64, slots: UInt64s) -> int:
    """Return the even index in `slots` at which the search for `key` starts."""
    return 2 * (int(np.int64((key * _HASH_MULTIPLIER) >> np.uint64(33))) * len(slots) >> 32)


@compile_kernel
def _lookup_names(
    offsets: Int64s,
    text: UInt8s,
    slots: UInt64s,
    stored_offsets: Int64s,
    stored_text: UInt8s,
    stored_count: int,
    insert: bool,
    ids: Int32s,
) -> int:
    """Fill `ids` for the names in `offsets` and `text`, and return the new `stored_count`.

    A name that is not stored yet is added if `insert` is true, and otherwise gets -1.
    """
    keys = np.empty(len(ids), np.uint64)
    for name in range(len(ids)):
        is_hashed = offsets[name + 1] - offsets[name] > _MAX_INLINE_BYTES
        key = np.uint64(1)
        for index in range(offsets[name], offsets[name + 1]):
            key = key * (_HASH_MULTIPLIER if is_hashed else np.uint64(256)) + np.uint64(text[index])
        keys[name] = key | np.uint64(is_hashed) << np.uint64(63)

    for name in range(len(ids)):
        if name + _PREFETCH_DISTANCE < len(ids):
            prefetch(slots, _compute_first_slot(keys[name + _PREFETCH_DISTANCE], slots))
        start, length = offsets[name], offsets[name + 1] - offsets[name]
        slot = _compute_first_slot(keys[name], slots)
        while slots[slot]:
            if slots[slot] == keys[name]:
                if length <= _MAX_INLINE_BYTES:
                    break
                stored_id = np.int64(slots[slot + 1])
                stored_start = stored_offsets[stored_id]
                stored_length = stored_offsets[stored_id + 1] - stored_start
                matched = 0
                while (
                    matched < length == stored_length
                    and stored_text[stored_start + matched] == text[start + matched]
                ):
                    matched += 1
                if matched == length:
                    break
            slot = (slot + 2) & (len(slots) - 1)
        if insert and not slots[slot]:
            slots[slot], slots[slot + 1] = keys[name], stored_count
            for index in range(length):
                stored_text[stored_offsets[stored_count] + index] = text[start + index]
            stored_offsets[stored_count + 1] = stored_offsets[stored_count] + length
            stored_count += 1
        ids[name] = np.int64(slots[slot + 1]) if slots[slot] else -1
    return stored_count
