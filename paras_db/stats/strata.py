"""Divide baskets into strata by size, period and segment, for the stratified tests."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.runtime.arrays import Int64s, to_arrow, to_numpy

SIZE = "size"
PERIOD = "period"

MIN_STRATUM_BASKETS = 10
"""A smaller stratum would explain whatever it contains, so it is pooled within its size class."""
MAX_EXACT_SIZE = 8
"""Each basket size up to this one is a size class of its own."""
SIZE_CLASS_RATIO = 1.25
"""The ratio between the upper bounds of consecutive size classes above `MAX_EXACT_SIZE`."""
SIZE_CLASS_TOLERANCE = 1e-9
"""Keeps a size on a class boundary, such as 10, in the lower class despite rounding."""
MIN_MONTHS = 3
"""If the dates span fewer months, the periods are weeks."""


@dataclass(frozen=True)
class Stratification:
    """A way to divide baskets into strata.

    Attributes:
        name: `SIZE`, `PERIOD` or the name of a segment.
        unit: What the baskets of a stratum share: "size", "month", "week" or "segment".
        by_size: Whether each stratum lies within one size class.
    """

    name: str
    unit: str
    by_size: bool


def compute_size_classes(basket_sizes: Int64s) -> Int64s:
    """Return the class of each size: the size itself up to 8, then one class for each 25% more."""
    sizes = np.arange(basket_sizes.max(initial=0) + 1)
    ratios = np.maximum(sizes, MAX_EXACT_SIZE) / MAX_EXACT_SIZE
    exponents = np.log(ratios) / math.log(SIZE_CLASS_RATIO)
    steps = np.ceil(exponents - SIZE_CLASS_TOLERANCE).astype(np.int64)
    classes: Int64s = np.minimum(sizes, MAX_EXACT_SIZE) + steps
    return classes[basket_sizes]


def choose_period(dates: pa.ChunkedArray) -> str | None:
    """Return "month", or "week" if `dates` span under three months, or None if all are null."""
    first, last = pc.min(dates).as_py(), pc.max(dates).as_py()
    if first is None:
        return None
    month_count = 12 * (last.year - first.year) + last.month - first.month - (last.day < first.day)
    return "month" if month_count >= MIN_MONTHS else "week"


def build_stratifications(
    basket_sizes: Int64s,
    attributes: pa.Table | None,
    *,
    is_table: bool,
    include_single_size: bool = False,
) -> dict[Stratification, Int64s]:
    """Return each basket's stratum, numbered from 0, for every stratification that applies.

    Size is ignored in a table, whose rows have an item for each column, and where all baskets
    have one size, unless `include_single_size` is set. `attributes` are as in `BasketBatch`; a
    null is a value of its own.
    """
    by_size = not is_table and (
        include_single_size or bool(basket_sizes.min() < basket_sizes.max())
    )
    size_classes = compute_size_classes(basket_sizes) if by_size else np.zeros_like(basket_sizes)
    strata = {}
    if by_size:
        strata[Stratification(SIZE, "size", by_size)] = _renumber_codes(size_classes)
    if attributes is None:
        return strata
    for name, values in zip(attributes.column_names, attributes.columns, strict=True):
        if not pa.types.is_timestamp(values.type):
            strata[Stratification(name, "segment", by_size)] = _build_crossed_strata(
                size_classes, values
            )
        elif unit := choose_period(values):
            periods = pc.floor_temporal(values, unit=unit)
            strata[Stratification(PERIOD, unit, by_size)] = _build_crossed_strata(
                size_classes, periods
            )
    return strata


def encode_values(values: pa.Array | pa.ChunkedArray) -> Int64s:
    """Number the distinct `values` from 0. A null is -1."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    null_code = to_arrow(np.array([-1], np.int32))[0]  # `pa.scalar` would import pandas.
    return to_numpy(pc.coalesce(values.dictionary_encode().indices, null_code)).astype(np.int64)


def _build_crossed_strata(size_classes: Int64s, values: pa.ChunkedArray) -> Int64s:
    """Return a stratum for each pair of a size class and a value, pooling the small ones."""
    encoded = values.combine_chunks().dictionary_encode(null_encoding="encode")
    class_count = int(size_classes.max()) + 1
    # Code 0 is reserved for the pooled stratum of each size class.
    cells = (to_numpy(encoded.indices).astype(np.int64) + 1) * class_count + size_classes
    is_small = np.bincount(cells)[cells] < MIN_STRATUM_BASKETS
    return _renumber_codes(np.where(is_small, size_classes, cells))


def _renumber_codes(codes: Int64s) -> Int64s:
    """Renumber non-negative `codes` from 0 without gaps, keeping their order."""
    new_codes: Int64s = np.cumsum(np.bincount(codes) > 0) - 1
    return new_codes[codes]
