"""Choose the cut points of a numeric column that best separate the classes of a target.

The method is Fayyad and Irani's (IJCAI 1993): split where the class entropy falls most, for as long
as the split shortens the description of the classes (MDL). It departs from the paper in four ways:

- The candidates are round numbers between quantiles, so their number is bounded.
- The split with the largest saving is made first, up to `MAX_CUTS` cut points.
- If no single cut point passes, each interval is tested against the rest. A narrow interval in the
  middle of a column changes the class shares on either side of one cut point too little.
- A cut point that no longer passes between its final neighbors is removed.

A *cell* is the range between two adjacent candidates, and `counts[cell, class]` is a row count.
"""

import math
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paras_db.runtime.arrays import Floats, Int64s

MAX_CUTS = 7
_MIN_CANDIDATES = 20
_MAX_CANDIDATES = 500


class _Split(NamedTuple):
    """The bits that a split saves, and the first cell after each of its one or two cut points."""

    saved_bits: float
    boundaries: tuple[int, ...]


def list_candidate_cuts(sample: Floats, row_count: int) -> Floats:
    """Return ascending candidates from the finite values `sample` of a table of `row_count` rows.

    Each candidate widens the layered correction, so a small table gets few.
    """
    limit = int(np.clip(2 * math.sqrt(row_count), _MIN_CANDIDATES, _MAX_CANDIDATES))
    values, counts = np.unique(sample, return_counts=True)
    if len(values) > limit + 1:
        # A very common value, such as 0, weighs as one quantile and gets a cell of its own.
        common_indexes = np.flatnonzero(counts > len(sample) / limit)
        weights = np.cumsum(np.minimum(counts, len(sample) / limit))
        quantile_indexes = np.searchsorted(weights, np.linspace(0, weights[-1], limit + 1))
        indexes = [quantile_indexes, common_indexes - 1, common_indexes, common_indexes + 1]
        values = values[np.unique(np.concatenate(indexes).clip(0, len(values) - 1))]
    return np.array(list(map(find_roundest_number, values[:-1].tolist(), values[1:].tolist())))


def find_roundest_number(lower: float, upper: float) -> float:
    """Return a number with the fewest significant digits in the interval (`lower`, `upper`]."""
    if lower < 0 <= upper:
        return 0.0
    exact_upper = Decimal(repr(upper))
    # The interval contains at most one multiple of a power of 10 that exceeds its width.
    exponent = (exact_upper - Decimal(repr(lower))).adjusted() + 1
    while True:
        number = float(exact_upper.quantize(Decimal(1).scaleb(exponent), ROUND_FLOOR))
        if number > lower:
            return number
        exponent -= 1


def choose_cuts(counts: Int64s, extra_bits: float = 0.0) -> list[int]:
    """Return the ascending indexes of the chosen candidates. Candidate i precedes cell i + 1.

    Args:
        counts: Shape (candidates + 1, classes).
        extra_bits: Added to the cost of each split, for a choice that preceded this one.
    """
    occupied_cells = np.flatnonzero(counts.sum(axis=1))
    totals = np.cumsum(counts[occupied_cells], axis=0)
    totals = np.vstack([np.zeros(counts.shape[1], np.int64), totals])
    boundaries = [0, len(occupied_cells)]
    split_by_segment: dict[tuple[int, int], _Split] = {}
    while (remaining_count := MAX_CUTS + 2 - len(boundaries)) > 0:
        splits = []
        for segment in pairwise(boundaries):
            if segment not in split_by_segment:
                split_by_segment[segment] = _find_split(totals, *segment, extra_bits)
            if 0 < len(split_by_segment[segment].boundaries) <= remaining_count:
                splits.append(split_by_segment[segment])
        if not splits:
            break
        boundaries = sorted([*boundaries, *max(splits).boundaries])
    boundaries = _remove_superseded_boundaries(totals, boundaries)
    return [int(occupied_cells[boundary]) - 1 for boundary in boundaries[1:-1]]


def choose_cuts_in_best_group(counts: Int64s) -> list[int]:
    """Return `choose_cuts` for the group of rows in which one cut point saves the most bits.

    This finds a column that predicts the target only together with another one.

    Args:
        counts: Shape (groups, candidates + 1, classes). The groups may overlap.
    """
    totals = np.cumsum(counts, axis=1)
    saved_bits = _compute_saved_bits(totals[:, :-1], totals[:, -1:], cut_count=1).max(axis=1)
    return choose_cuts(counts[saved_bits.argmax()], extra_bits=2 * math.log2(len(counts)))


def _find_split(totals: Int64s, start: int, stop: int, extra_bits: float) -> _Split:
    """Return the best split of the cells from `start` to `stop`; it has no boundary if none passes.

    `totals[i]` has the class counts of the cells before cell i.
    """
    parent = totals[stop] - totals[start]
    inner = np.arange(start + 1, stop)
    if len(inner) >= 1:
        saved_bits = _compute_saved_bits(totals[inner] - totals[start], parent, cut_count=1)
        best = saved_bits.argmax()
        if saved_bits[best] > extra_bits:
            return _Split(saved_bits[best], (int(inner[best]),))
    if len(inner) >= 2:
        lower, upper = _list_intervals(start + 1, stop)
        saved_bits = _compute_saved_bits(totals[upper] - totals[lower], parent, cut_count=2)
        best = saved_bits.argmax()
        if saved_bits[best] > extra_bits:
            return _Split(saved_bits[best], (int(lower[best]), int(upper[best])))
    return _Split(0.0, ())


def _remove_superseded_boundaries(totals: Int64s, boundaries: list[int]) -> list[int]:
    """Remove inner boundaries, the weakest first, until each passes between its two neighbors.

    An early cut point may lie near a change that a later one locates exactly.
    """
    while len(boundaries) > 2:
        counts = np.diff(totals[boundaries], axis=0)
        saved_bits = _compute_saved_bits(counts[:-1], counts[:-1] + counts[1:], cut_count=1)
        if saved_bits.min() > 0:
            break
        boundaries = np.delete(boundaries, saved_bits.argmin() + 1).tolist()
    return boundaries


def _list_intervals(start: int, stop: int) -> tuple[Int64s, Int64s]:
    """Return pairs of boundaries in `range(start, stop)`, at widths that grow by about a tenth."""
    step_count = math.ceil(math.log(stop - start) / math.log(1.1)) + 1
    widths = np.unique(np.geomspace(1, stop - start - 1, step_count).round().astype(np.int64))
    lower = np.tile(np.arange(start, stop), len(widths))
    upper = lower + widths.repeat(stop - start)
    return lower[upper < stop], upper[upper < stop]


def _compute_saved_bits(part: Int64s, parent: Int64s, cut_count: int) -> Floats:
    """Return the gain, less the cost, of dividing the counts `parent` into `part` and the rest.

    The last axis of both is the class. The paper's criterion accepts a result above 0.
    """
    parent_bits, parent_model_bits = _compute_code_lengths(parent)
    part_bits, part_model_bits = _compute_code_lengths(part)
    rest_bits, rest_model_bits = _compute_code_lengths(parent - part)
    class_count = np.maximum(np.count_nonzero(parent, axis=-1), 1)
    cost = (
        cut_count * np.log2(np.maximum(parent.sum(axis=-1) - 1, 1))
        + np.log2(3.0**class_count - 2)
        + (part_model_bits + rest_model_bits - parent_model_bits)
    )
    saved_bits: Floats = parent_bits - part_bits - rest_bits - cost
    return saved_bits


def _compute_code_lengths(counts: Int64s) -> tuple[Floats, Floats]:
    """Return the class entropy times the number of rows, and times the number of classes."""
    # The class axis is short, so a loop over it is faster than a reduction.
    columns = np.moveaxis(counts, -1, 0)
    row_counts: Any = sum(columns)
    bits = _compute_n_log_n(row_counts) - sum(map(_compute_n_log_n, columns))
    class_counts: Any = sum(column > 0 for column in columns)
    return bits, class_counts * bits / np.maximum(row_counts, 1)


def _compute_n_log_n(counts: NDArray[Any]) -> Floats:
    """Return n log2(n), which is 0 for n = 0."""
    products: Floats = counts * np.log2(np.maximum(counts, 1))
    return products
