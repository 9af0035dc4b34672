"""Look up strings in an array."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.values.strings import MISSING
from paras_db.runtime.arrays import Int32s, to_arrow, to_numpy


def find_string_indexes(
    values: pa.Array | pa.ChunkedArray, candidates: pa.Array | pa.ChunkedArray
) -> Int32s:
    """Return the first index of each of `values` in `candidates`, or `MISSING`, as for null."""
    if not len(values):
        return np.zeros(0, np.int32)
    indexes = pc.index_in(values, candidates.cast(values.type), skip_nulls=True)
    return to_numpy(pc.coalesce(indexes, to_arrow(np.array([MISSING], np.int32))[0]))
