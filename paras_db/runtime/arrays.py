"""Array types, and conversions between NumPy and Arrow that do not import pandas.

`pyarrow.array` and `Array.to_numpy` import pandas when it is installed, which takes longer than
most queries and small ingests.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integer: TypeAlias = int | np.int64
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
UInt8s: TypeAlias = NDArray[np.uint8]
UInt32s: TypeAlias = NDArray[np.uint32]
UInt64s: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Return a numeric or boolean array as an Arrow array, sharing its memory if possible."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def combine_chunks(values: pa.ChunkedArray) -> pa.Array:
    """Like the method of that name, which copies a single chunk and imports pandas for none."""
    if values.num_chunks > 1:
        return values.combine_chunks()
    return values.chunk(0) if values.num_chunks else pa.nulls(0, values.type)


def to_numpy(values: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Copy a numeric array without nulls. Numba would compile again for a read-only view."""
    if isinstance(values, pa.ChunkedArray):
        values = combine_chunks(values)
    return np.array(np.from_dlpack(values))


def compute_offsets(sizes: NDArray[Any]) -> Int64s:
    """Return the start of each run with these `sizes`, followed by the end of the last."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def ensure_capacity(array: NDArray[Any], capacity: int) -> NDArray[Any]:
    """Return `array`, padded with zeros to twice `capacity` if it is shorter than `capacity`."""
    return array if capacity <= len(array) else np.pad(array, (0, 2 * capacity - len(array)))


def concatenate_fields(parts: Sequence[Any]) -> list[NDArray[Any]]:
    """Return each field, concatenated over `parts`: one or more dataclasses of parallel arrays."""
    return [
        np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(parts[0])
    ]
