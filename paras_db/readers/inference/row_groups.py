"""A partition of sampled rows by a key, and statistics of how the rows of each group relate."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from paras_db.readers.values.strings import MISSING
from paras_db.runtime.arrays import Bools, Floats, Int64s


class RowGroups:
    """Rows grouped by equal codes. A row with the code `MISSING` is in no group.

    Attributes:
        codes: The number of each row's group, or `MISSING`.
        sizes: The number of rows in each group.
        first_rows, last_rows: The first and the last row of each group.
        earlier_rows, later_rows: The pairs of rows that follow each other within a group.
    """

    def __init__(self, codes: NDArray[np.integer]) -> None:
        rows = np.flatnonzero(codes != MISSING)
        self._sorted_rows = rows = rows[np.argsort(codes[rows], kind="stable")]
        is_start = np.diff(codes[rows], prepend=MISSING) != 0
        self._starts = np.flatnonzero(is_start)
        self.codes = np.full(len(codes), MISSING, np.int64)
        self.codes[rows] = np.cumsum(is_start) - 1
        self.sizes = np.diff(self._starts, append=len(rows))
        self.first_rows = rows[self._starts]
        self.last_rows = rows[self._starts + self.sizes - 1]
        self.earlier_rows, self.later_rows = rows[:-1][~is_start[1:]], rows[1:][~is_start[1:]]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def pair_count(self) -> int:
        """The number of rows that are not the first of their group."""
        return len(self.later_rows)

    @property
    def run_count(self) -> int:
        """The number of runs of consecutive rows with one code."""
        return 1 + int(np.count_nonzero(np.diff(self.codes)))

    @property
    def reliability(self) -> float:
        """A weight from 0 to 1 for statistics of the pairs, which is low if there are few."""
        return self.pair_count / (self.pair_count + 1.5 + 0.005 * len(self.codes))

    @cached_property
    def collision_probability(self) -> float:
        """The probability that two random rows are in the same group."""
        row_count = int(self.sizes.sum())
        return float((self.sizes * (self.sizes - 1)).sum() / max(1, row_count * (row_count - 1)))

    def intersect(self, other: "RowGroups") -> "RowGroups":
        """Return the groups of the compound key of both."""
        is_missing = (self.codes == MISSING) | (other.codes == MISSING)
        return RowGroups(np.where(is_missing, MISSING, self.codes * len(other) + other.codes))

    def find_fragmented(self, max_gap: int = 1) -> Bools:
        """Return which groups have consecutive rows that are more than `max_gap` rows apart."""
        return self._find_groups(self.later_rows[self.later_rows - self.earlier_rows > max_gap])

    def find_varying(self, other: "RowGroups") -> Bools:
        """Return which groups have rows in several groups of `other`."""
        return self._find_groups(self.intersect(other).first_rows, min_count=2)

    def measure_agreement(self, other: "RowGroups") -> float:
        """Return Cohen's kappa for a pair of rows being in one group of `other` too, or 0."""
        rows, partner_rows = self._distant_pairs
        earlier, later = other.codes[rows], other.codes[partner_rows]
        is_known = (earlier != MISSING) & (later != MISSING)
        chance = other.collision_probability
        if not is_known.any() or chance > 0.95:
            return 0
        return max(0, float(((earlier == later)[is_known].mean() - chance) / (1 - chance)))

    def measure_subdivision(self, other: "RowGroups") -> float:
        """Return the evidence, from 0 to 1, that each group consists of several runs of `other`.

        If the lines of a group are in random sequence, its first and last lines agree as often as
        consecutive ones. If it is several orders, they agree less on an attribute of the order.
        """
        has_pairs = self.sizes > 1
        if not has_pairs.any():
            return 0
        is_equal = other.codes[self.earlier_rows] == other.codes[self.later_rows]
        equal_counts = np.bincount(self.codes[self.later_rows], is_equal, len(self))
        are_ends_equal = other.codes[self.first_rows] == other.codes[self.last_rows]
        excess = equal_counts[has_pairs] / (self.sizes[has_pairs] - 1) - are_ends_equal[has_pairs]
        return max(0, float(excess.mean() - excess.std() / np.sqrt(len(excess))))

    def reduce_values(self, operation: np.ufunc, values: Floats) -> Floats:
        """Return the result of `operation`, such as `np.fmax`, over the `values` of each group."""
        if not len(self):
            return np.zeros(0)
        reduced: Floats = operation.reduceat(values[self._sorted_rows], self._starts)
        return reduced

    @cached_property
    def _distant_pairs(self) -> tuple[Int64s, Int64s]:
        """Each row of a group of several, and the row half a group away.

        Consecutive rows of any group would agree on a column by which the file is sorted.
        """
        sizes, starts = np.repeat(self.sizes, self.sizes), np.repeat(self._starts, self.sizes)
        partners = starts + (np.arange(len(sizes)) - starts + sizes // 2) % sizes
        return self._sorted_rows[sizes > 1], self._sorted_rows[partners[sizes > 1]]

    def _find_groups(self, rows: NDArray[np.integer], min_count: int = 1) -> Bools:
        """Return which groups have at least `min_count` of `rows`."""
        return np.bincount(self.codes[rows], minlength=len(self)) >= min_count
