"""Search in sorted arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paras_db.runtime.arrays import Int64s


def find_sorted_indexes(sorted_values: NDArray[Any], values: NDArray[Any]) -> Int64s:
    """Return the first index of each of `values` in `sorted_values`, or -1 if it has none."""
    if not len(sorted_values):
        return np.full(len(values), -1)
    indexes = np.searchsorted(sorted_values, values)
    return np.where(sorted_values.take(indexes, mode="clip") == values, indexes, -1)
