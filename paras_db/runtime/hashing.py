"""Vectorized 64-bit hashes. Saved streams hold their results, so the formulas must not change."""

import numpy as np
import pyarrow as pa

from paras_db.runtime.arrays import Int64s, UInt64s

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_integers(values: UInt64s) -> UInt64s:
    """Return a hash of each value. Distinct values have distinct hashes, and 0 hashes to 0."""
    products = values * _MULTIPLIER
    hashes: UInt64s = (products ^ (products >> np.uint64(29))) * _MULTIPLIER
    return hashes


def hash_segments(values: UInt64s, offsets: Int64s) -> UInt64s:
    """Return a hash of each segment `values[offsets[i]:offsets[i + 1]]`, whatever its order."""
    hashes = hash_integers(hash_integers(values + np.uint64(1)))
    prefix_sums = np.cumsum(np.append(np.uint64(0), hashes))
    return np.diff(prefix_sums[offsets])


def hash_strings(strings: pa.Array) -> UInt64s:
    """Return a hash of each string in an Arrow array."""
    strings = strings.cast(pa.large_string())
    _, offset_buffer, text_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset :][: len(strings) + 1]
    text = np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    positions = np.arange(len(text)) - offsets[:-1].repeat(np.diff(offsets))
    return hash_segments((positions * 256 + text).astype(np.uint64), offsets)
