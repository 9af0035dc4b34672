"""The sum S, which bounds how often an itemset can have occurred without being stored.

With sigma_j the support threshold at basket j, S after i baskets is the sum over j <= i of
max(sigma_j, ..., sigma_i). Hidber calls that running maximum the ceiling of the thresholds.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from paras_db.runtime.arrays import Int64s


@lru_cache(64)
def to_fraction(threshold: float) -> Fraction:
    """Return a simple fraction that rounds to `threshold`, such as 1/10 for 0.1.

    Any fraction that rounds to it keeps the bounds valid.
    """
    simplest = Fraction(threshold).limit_denominator(10**7)
    return simplest if float(simplest) == threshold else Fraction(repr(threshold))


class _Segment(NamedTuple):
    """A run of baskets over which the ceiling is `support`."""

    support: Fraction
    baskets_before: int
    sum_before: Fraction


class CeilingSum:
    """S in exact fractions: in floating point, ten thresholds of 0.1 would sum to less than 1."""

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        """In basket order, so `support` descends."""
        self._last_change = (0, Fraction(0))
        """The basket count when the threshold last changed, and S just before that change."""

    @classmethod
    def from_constant_support(cls, support: Fraction, basket_count: int) -> Self:
        """Return the sum after `basket_count` baskets that all had the threshold `support`."""
        result = cls()
        result._segments = [_Segment(support, 0, Fraction(0))]
        result._last_change = basket_count, support * basket_count
        return result

    @classmethod
    def from_json(cls, rows: list[list[str]]) -> Self:
        """Restore the result of `to_json`."""
        (basket_count, total), *segment_rows = rows
        result = cls()
        result._last_change = int(basket_count), Fraction(total)
        result._segments = [
            _Segment(Fraction(support), int(baskets_before), Fraction(sum_before))
            for support, baskets_before, sum_before in segment_rows
        ]
        return result

    def to_json(self) -> list[list[str]]:
        """Return the last change and then each segment, with the numbers as strings."""
        return [[str(value) for value in row] for row in (self._last_change, *self._segments)]

    def set_support(self, support: Fraction, basket_count: int) -> None:
        """Make `support` the threshold for the baskets after the first `basket_count`."""
        if self._segments and self._segments[-1].support == support:
            return
        current_sum = self._compute_sum(basket_count)
        higher_segments = [segment for segment in self._segments if segment.support > support]
        if len(higher_segments) < len(self._segments):
            # The new threshold becomes the ceiling of all baskets since the last higher one.
            new_segment = self._segments[len(higher_segments)]._replace(support=support)
        else:
            new_segment = _Segment(support, basket_count, current_sum)
        self._segments = [*higher_segments, new_segment]
        self._last_change = basket_count, current_sum

    def compute_floor(self, basket_count: int) -> int:
        """Return floor(S) after `basket_count` baskets, which is not before the last change."""
        return math.floor(self._compute_sum(basket_count))

    def compute_floors(self, basket_count: int, batch_size: int) -> Int64s:
        """Return `compute_floor(basket_count + i)` for each i below `batch_size`, vectorized."""
        support, baskets_before, sum_before = self._segments[-1]
        numerator, denominator = support.as_integer_ratio()
        scaled_sum = math.floor(sum_before * denominator)
        scaled_sum += numerator * (basket_count - baskets_before)
        quotient, remainder = divmod(scaled_sum, denominator)
        fits_int64 = denominator * batch_size < 2**62
        steps = np.arange(batch_size, dtype=np.int64 if fits_int64 else object)
        increments = (remainder + numerator * steps) // denominator
        floors: Int64s = (quotient + increments).astype(np.int64)
        floors[0] = self.compute_floor(basket_count)
        return floors

    def _compute_sum(self, basket_count: int) -> Fraction:
        """Return S. A raised threshold affects earlier baskets only once a basket has had it."""
        change_count, sum_at_change = self._last_change
        if basket_count == change_count:
            return sum_at_change
        support, baskets_before, sum_before = self._segments[-1]
        return sum_before + support * (basket_count - baskets_before)
