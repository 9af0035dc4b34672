"""The encoding of the shuffled data: each basket from its first item in a group onward.

A suffix is the gaps between its ranks as variable-length integers (seven bits to a byte, lowest
first), then a zero byte. Most gaps take one byte, because frequent items have neighboring ranks.
"""

import numpy as np

from paras_db.mining.eclat import END
from paras_db.runtime.arrays import Int32s, Int64s, UInt8s, UInt32s
from paras_db.runtime.jit import compile_kernel, grow_array

_CONTINUATION_BIT = 0x80
_VALUE_MASK = 0x7F
_MAX_GAP_BYTES = 5
_MIN_SUFFIX_BYTES = 3


@compile_kernel
def pack_suffixes(rows: UInt32s, positions: UInt32s, first_rank: int) -> UInt8s:
    """Encode the suffixes of one group. Those of one item are omitted, as its count is known.

    Unsigned values are cast to `int64` before arithmetic, so that Numba infers signed types.

    Args:
        rows: `RankedBaskets.rows`.
        positions: The part of `RankedBaskets.positions` for the group. Each is the index in `rows`
            that follows an occurrence of one of its ranks.
        first_rank: The lowest rank of the group.
    """
    packed = np.empty(8 * len(positions), np.uint8)
    byte_count = 0
    for position in positions:
        start = int(np.int64(position)) - 1
        # Skip the last item of a basket, and an item that follows another of the group.
        if rows[position] == END or (start > 0 and first_rank <= rows[start - 1] < END):
            continue
        end = start
        while rows[end] != END:
            end += 1
        required_capacity = byte_count + _MAX_GAP_BYTES * (end - start) + 1
        if required_capacity > len(packed):
            packed = grow_array(packed, byte_count, required_capacity)
        previous_rank = first_rank - 1  # So no gap is 0.
        for index in range(start, end):
            gap = int(np.int64(rows[index])) - previous_rank
            previous_rank += gap
            while gap >= _CONTINUATION_BIT:
                packed[byte_count] = gap & _VALUE_MASK | _CONTINUATION_BIT
                byte_count += 1
                gap >>= 7
            packed[byte_count] = gap
            byte_count += 1
        packed[byte_count] = 0
        byte_count += 1
    return packed[:byte_count]


@compile_kernel
def unpack_suffixes(packed: UInt8s, first_rank: int) -> tuple[Int64s, Int32s]:
    """Return `offsets` and `ranks`, where suffix i is `ranks[offsets[i]:offsets[i + 1]]`."""
    offsets = np.empty(len(packed) // _MIN_SUFFIX_BYTES + 1, np.int64)
    ranks = np.empty(len(packed), np.int32)
    suffix_count = rank_count = shift = offsets[0] = 0
    rank = first_rank - 1
    for byte in packed:
        if byte == 0:
            suffix_count += 1
            offsets[suffix_count] = rank_count
            rank = first_rank - 1
        else:
            rank += (int(np.int64(byte)) & _VALUE_MASK) << shift
            shift += 7
            if byte < _CONTINUATION_BIT:
                ranks[rank_count] = rank
                rank_count += 1
                shift = 0
    return offsets[: suffix_count + 1], ranks[:rank_count]
