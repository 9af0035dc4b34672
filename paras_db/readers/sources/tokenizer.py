"""Numba kernels that validate and tokenize blocks of delimited UTF-8 text.

CSV libraries need rows of equal width, which baskets are not, and they let an unclosed quote
consume the following lines. The separator `SPACE` stands for any run of spaces and tabs.
"""

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Int32s, Int64s, UInt8s, UInt64s
from paras_db.runtime.jit import compile_kernel

TAB, NEWLINE, SPACE, QUOTE = b'\t\n "'
_MAX_EXACT_HASH_BYTES = 7
"""The base-257 hash of at most 7 bytes does not overflow 64 bits, so it identifies the name."""
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2**64 divided by the golden ratio. The top bits of its product with a hash are the slot."""
_MAX_INITIAL_SLOT_BITS = 15
_SLOT_BITS_INCREMENT = 4


@compile_kernel
def scan_quotes(text: UInt8s, separator: int) -> tuple[int, int]:
    """Validate the quoted cells of `text`, which ends with a newline.

    An opening quote that follows spaces is moved in place to the start of its cell, since the
    parsers recognize it only there.

    Returns:
        The offset after the last complete record, and the offset of the first cell that has text
        after its closing quote, or -1.
    """
    second_separator = TAB if separator == SPACE else separator
    records_end = cell_start = offset = 0
    while offset < len(text):
        cell_start = offset
        while offset < len(text) and text[offset] == SPACE and separator != SPACE:
            offset += 1
        if offset < len(text) and text[offset] == QUOTE:
            text[offset] = text[cell_start]
            text[cell_start] = QUOTE
            offset += 1
            # Advance to the closing quote. Two quotes are an escaped one.
            while offset + 1 < len(text) and (text[offset] != QUOTE or text[offset + 1] == QUOTE):
                offset += 2 if text[offset] == QUOTE else 1
            offset += 1
            while offset < len(text) and text[offset] == SPACE and separator != SPACE:
                offset += 1
            if offset < len(text) and text[offset] != separator and text[offset] != NEWLINE:  # noqa: SIM102
                if text[offset] != second_separator:
                    return records_end, cell_start
        # Advance to the end of the cell.
        while offset < len(text) and text[offset] != separator and text[offset] != NEWLINE:
            if text[offset] == second_separator:
                break
            offset += 1
        if offset < len(text) and text[offset] == NEWLINE:
            records_end = offset + 1
        offset += 1
    return records_end, -1


def split_baskets(block_text: bytearray, separator: str, keep_empty: bool) -> BasketBatch:
    """Return each record that `scan_quotes` has validated as a basket of untrimmed names.

    With `keep_empty`, an empty cell is an item too, unless the separator is a space.
    """
    text = np.frombuffer(block_text, np.uint8)
    min_name_size = int(separator == " " or not keep_empty)
    # Each item takes at least `min_name_size` bytes and a separator.
    basket_offsets = np.empty(len(text) // (1 + min_name_size) + 2, np.int64)
    items = np.empty(len(basket_offsets), np.int32)
    name_bytes = np.empty(len(text), np.uint8)
    # The hash table starts small enough for the CPU cache. If it fills, the block is read again.
    slot_bits = min(_MAX_INITIAL_SLOT_BITS, len(text).bit_length() + 2)
    while True:
        slots = np.zeros(1 << slot_bits, np.int32)
        name_hashes = np.empty(len(slots) // 2, np.uint64)
        name_offsets = np.zeros(len(name_hashes) + 1, np.int32)
        basket_count, name_count = _tokenize_records(
            text,
            ord(separator),
            min_name_size,
            basket_offsets,
            items,
            slots,
            64 - slot_bits,
            name_hashes,
            name_offsets,
            name_bytes,
        )
        if basket_count >= 0:
            break
        slot_bits += _SLOT_BITS_INCREMENT
    name_buffers = [
        None,
        pa.py_buffer(name_offsets[: name_count + 1]),
        pa.py_buffer(name_bytes[: name_offsets[name_count]].copy()),
    ]
    return BasketBatch(
        basket_offsets[: basket_count + 1].copy(),
        items[: basket_offsets[basket_count]],
        pa.Array.from_buffers(pa.string(), name_count, name_buffers),
    )


@compile_kernel
def _tokenize_records(
    text: UInt8s,
    separator: int,
    min_name_size: int,
    basket_offsets: Int64s,
    items: Int32s,
    slots: Int32s,
    hash_shift: int,
    name_hashes: UInt64s,
    name_offsets: Int32s,
    name_bytes: UInt8s,
) -> tuple[int, int]:
    """Split `text` into cells and dictionary-encode them in one pass.

    The hot indices are `uint64`, which spares Numba's check for negative indices. Each operand
    beside them is cast too, such as `one`, because `uint64` with a signed integer gives a float.

    Args:
        text: Complete records, so the last byte is a newline and ends every loop.
        separator: The byte between cells.
        min_name_size: Cells with fewer bytes are skipped.
        basket_offsets: Output. Basket b is `items[basket_offsets[b]:basket_offsets[b + 1]]`.
        items: Output. The code of each cell's name.
        slots: A zeroed hash table with linear probing, which holds each code plus 1.
        hash_shift: 64 minus the base-2 logarithm of `len(slots)`.
        name_hashes: Output. The hash of each name. Its length is the capacity for names.
        name_offsets: Output. Name n is `name_bytes[name_offsets[n]:name_offsets[n + 1]]`.
        name_bytes: Output. The distinct names, unquoted.

    Returns:
        The numbers of baskets and of names, or (-1, -1) if `name_hashes` is full.
    """
    second_separator = TAB if separator == SPACE else separator
    one, slot_mask = np.uint64(1), np.uint64(len(slots) - 1)
    offset = name_start = item_count = np.uint64(0)
    basket_count = name_count = basket_offsets[0] = 0
    while offset < np.uint64(len(text)):
        # Each cell is hashed while it is copied to the end of `name_bytes`. It stays if it is new.
        name_hash, name_end, byte = np.uint64(0), name_start, text[offset]
        is_quoted = byte == QUOTE
        if is_quoted:
            offset += one
            byte = text[offset]
        # `|` instead of `or` makes the three comparisons one branch.
        while is_quoted or not (
            (byte == separator) | (byte == NEWLINE) | (byte == second_separator)
        ):
            offset += one
            if is_quoted and byte == QUOTE:
                # A second quote makes it an escaped one. Any other byte follows the closing quote.
                byte = text[offset]
                is_quoted = byte == QUOTE
                if not is_quoted:
                    continue
                offset += one
            name_bytes[name_end] = byte
            name_end += one
            name_hash = name_hash * np.uint64(257) + np.uint64(byte) + one
            byte = text[offset]
        offset += one
        size = np.int64(name_end - name_start)
        if size >= min_name_size:
            slot = (name_hash * _FIBONACCI_MULTIPLIER) >> np.uint64(hash_shift)
            while slots[slot]:
                code = np.uint64(slots[slot] - 1)
                if (
                    name_hashes[code] == name_hash
                    and name_offsets[code + one] - name_offsets[code] == size
                ):
                    # Only a long name needs its bytes compared.
                    equal_size = np.int64(size if size <= _MAX_EXACT_HASH_BYTES else 0)
                    start = np.int64(name_start)
                    while (
                        equal_size < size
                        and name_bytes[name_offsets[code] + equal_size]
                        == name_bytes[start + equal_size]
                    ):
                        equal_size += 1
                    if equal_size == size:
                        break
                slot = (slot + one) & slot_mask
            if not slots[slot]:
                if name_count == len(name_hashes):
                    return -1, -1
                name_hashes[name_count] = name_hash
                name_count += 1
                slots[slot] = name_count
                name_offsets[name_count] = name_start = name_end
            items[item_count] = slots[slot] - 1
            item_count += one
        if byte == NEWLINE and np.int64(item_count) > basket_offsets[basket_count]:
            basket_count += 1
            basket_offsets[basket_count] = item_count
    return basket_count, name_count
