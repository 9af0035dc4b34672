"""Tests for pairs of items that share fewer baskets than expected.

The formulas of `stats.stratified` overestimate the expected count of small baskets, which is safe
only in the upper tail: with 30 independent items in 100,000 baskets of two, the lower tail would
report about 10 pairs. So here the pair's own two items are left out of d, which has no minimum:

    expected count = sum over the strata of n max(p q - v / d, 0)

That is 0 for baskets of one item.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from paras_db.runtime.arrays import Floats, Int32s, Int64s, compute_offsets
from paras_db.runtime.jit import compile_kernel
from paras_db.stats.fisher import can_reach_level, compute_upper_tail
from paras_db.stats.soundness import compute_log_corrections
from paras_db.stats.stratified import compute_deviance_statistic, sum_over_strata
from paras_db.stats.stratum_counts import CodedBaskets, CountingTree, StratumCounts

_LOG_TOLERANCE = 1e-6
"""Keeps every pair that a query could accept, despite rounding in either calculation."""
_EMPTY_TREE = CountingTree(np.zeros(1, np.uint32), np.ones(2, np.uint32), 0)


class PairSearch(NamedTuple):
    """The pairs that a query can report. Items are identified by rank, from the most frequent.

    A query examines the pairs within each group of one *grouping*: either all items together, or
    the values of a category. Its bound on a pair's p-value is loosest at alpha = 1 and the support
    of the pair's rarer item. A pair that passes that bound in no grouping is never reported.

    Attributes:
        items, counts: By rank: the item's number and its number of baskets.
        column_ids: By rank. Items that share one exclude each other, and are not examined.
        group_ids: Shape (groupings, ranks). It is -1 for an item without a group.
        log_corrections: The same shape. The negated log of the loosest bound for a rarer item.
        partner_ends: By rank: no rarer item from this rank on can pass with this item.
    """

    basket_count: int
    items: Int64s
    counts: Int64s
    column_ids: Int64s
    group_ids: Int64s
    log_corrections: Floats
    partner_ends: Int64s

    @classmethod
    def from_item_counts(
        cls, basket_count: int, item_counts: Int64s, column_ids: Int64s, category_ids: list[Int64s]
    ) -> Self:
        """Rank the items that occur. The arrays are by item number."""
        items = np.argsort(-item_counts, kind="stable")[: np.count_nonzero(item_counts)]
        counts, column_ids = item_counts[items], column_ids[items]
        group_ids = np.array([np.zeros_like(items), *(ids[items] for ids in category_ids)])
        last_tied_ranks = np.searchsorted(-counts, -counts, "right") - 1
        pair_counts = np.array([_count_examined_pairs(ids, column_ids) for ids in group_ids])
        log_corrections = np.log(pair_counts[:, last_tied_ranks].clip(min=1), order="C")
        log_corrections += compute_log_corrections(2, 2)[2] - _LOG_TOLERANCE

        # With counts a <= b, the p-value is at least exp(-a b / (n - a - b + 1)), and 1 / C(n, a).
        # The first bound gives the least b for each a.
        t = np.where(group_ids >= 0, log_corrections, log_corrections[0]).min(axis=0)
        min_partner_counts = t * (basket_count - counts + 1) / (counts + t)
        max_log_combinations = np.minimum(counts, basket_count - counts) * math.log(basket_count)
        min_partner_counts[max_log_combinations < t] = np.inf
        suffix_minimums = np.minimum.accumulate(min_partner_counts[::-1])[::-1]
        partner_ends = np.searchsorted(suffix_minimums, counts, "right")
        return cls(
            basket_count, items, counts, column_ids, group_ids, log_corrections, partner_ends
        )

    def list_ranks_with_partners(self) -> Int64s:
        """Return the ranks of the items that can be the more frequent one of a passing pair."""
        return np.flatnonzero(self.partner_ends > np.arange(len(self.items)) + 1)


class NegativePairs(NamedTuple):
    """Pairs of item numbers that have passed each test so far.

    Attributes:
        log_corrections: The negated log of the pair's loosest bound.
        expected_counts, p_values: The smallest and the largest over those tests.
    """

    frequent_items: Int64s
    rare_items: Int64s
    counts: Int64s
    log_corrections: Floats
    expected_counts: Floats
    p_values: Floats

    @classmethod
    def from_parts(cls, parts: list[Self]) -> Self:
        """Return the pairs of all `parts`, which may be none."""
        no_pairs = (*np.zeros((3, 0), np.int64), *np.zeros((3, 0)))
        return cls._make(map(np.concatenate, zip(no_pairs, *parts, strict=True)))

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the pairs that `rows` selects, as indexes or as a mask."""
        return type(self)(*(column[rows] for column in self))


def run_fisher_tests(
    search: PairSearch, ranks: Int64s, offsets: Int64s, partners: Int32s, pair_counts: Int64s
) -> NegativePairs:
    """Return the pairs of each of `ranks` with a rarer item that pass Fisher's lower tail.

    The item of `ranks[k]` shares `pair_counts[i]` baskets with the item number `partners[i]`, for
    each `i` in `offsets[k]:offsets[k + 1]`, and none with any other item.
    """
    rows = _test_pairs(search, int(search.items.max()) + 1, ranks, offsets, partners, pair_counts)
    frequent_items, rare_items, counts = rows[:, :3].T.astype(np.int64)
    return NegativePairs(frequent_items, rare_items, counts, *rows[:, 3:].T.copy())


def run_stratified_test(
    pairs: NegativePairs,
    baskets: CodedBaskets,
    item_count: int,
    stratum_ids: Int64s,
    by_size: bool,
    threads: int,
) -> NegativePairs:
    """Return those of `pairs` that also pass within the strata of `stratum_ids`."""
    pairs = pairs.select_rows(np.argsort(pairs.rare_items, kind="stable"))
    first_pairs = compute_offsets(np.bincount(pairs.rare_items, minlength=item_count))

    def add_moments(counts: StratumCounts, free_item_count: float, moments: Floats) -> None:
        _add_pair_moments(counts, free_item_count, first_pairs, pairs.frequent_items, moments)

    moments = sum_over_strata(
        add_moments,
        len(pairs.counts),
        baskets,
        item_count,
        stratum_ids,
        by_size,
        _EMPTY_TREE,
        threads,
    )
    p_values = np.maximum(pairs.p_values, _compute_lower_tail_p_values(pairs.counts, moments))
    pairs = pairs._replace(
        expected_counts=np.minimum(pairs.expected_counts, moments[:, 0]), p_values=p_values
    )
    return pairs.select_rows(p_values <= np.exp(-pairs.log_corrections))


def _count_examined_pairs(group_ids: Int64s, column_ids: Int64s) -> Int64s:
    """Return, for each rank, the pairs of items up to it that share a group and not a column."""
    cell_ids = group_ids * (column_ids.max(initial=0) + 1) + column_ids
    partner_counts = _count_earlier_occurrences(group_ids) - _count_earlier_occurrences(cell_ids)
    return np.cumsum(np.where(group_ids >= 0, partner_counts, 0))


def _count_earlier_occurrences(values: Int64s) -> Int64s:
    """Return, for each element of `values`, the number of equal ones before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty_like(values)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


@compile_kernel
def _test_pairs(
    search: PairSearch,
    item_count: int,
    ranks: Int64s,
    offsets: Int64s,
    partners: Int32s,
    pair_counts: Int64s,
) -> Floats:
    """Return a row with the fields of `NegativePairs` for each pair that passes."""
    n, items, counts, column_ids, group_ids, log_corrections, partner_ends = search
    max_row_count = 0
    for rank in ranks:
        max_row_count += partner_ends[rank] - rank
    rows, row_count = np.empty((max_row_count, 6)), 0
    shared_counts = np.zeros(item_count, np.int64)
    for index in range(len(ranks)):
        rank = ranks[index]
        for pair in range(offsets[index], offsets[index + 1]):
            shared_counts[partners[pair]] = pair_counts[pair]
        for rare_rank in range(rank + 1, partner_ends[rank]):
            x, a, b = shared_counts[items[rare_rank]], counts[rare_rank], counts[rank]
            expected_count = a * (b / n)
            if x >= expected_count or b == n or column_ids[rank] == column_ids[rare_rank]:
                continue
            log_correction = log_corrections[0, rare_rank]
            for grouping in range(1, len(group_ids)):
                if 0 <= group_ids[grouping, rank] == group_ids[grouping, rare_rank]:
                    log_correction = min(log_correction, log_corrections[grouping, rare_rank])
            # The lower tail is the upper tail of the rarer item without the other one.
            if not can_reach_level(a - x, a, n - b, n, log_correction):
                continue
            p_value = compute_upper_tail(a - x, a, n - b, n)
            if p_value <= math.exp(-log_correction):
                row = rows[row_count]
                row[0], row[1], row[2] = items[rank], items[rare_rank], x
                row[3], row[4], row[5] = log_correction, expected_count, p_value
                row_count += 1
        for pair in range(offsets[index], offsets[index + 1]):
            shared_counts[partners[pair]] = 0
    return rows[:row_count]


@compile_kernel
def _add_pair_moments(
    counts: StratumCounts,
    free_item_count: float,
    first_pairs: Int64s,
    frequent_items: Int64s,
    moments: Floats,
) -> None:
    """Add one stratum's terms. Item i is the rarer one of the pairs from `first_pairs[i]` on."""
    item_counts, n = counts.item_counts, float(counts.node_counts[0])
    bessel_factor = n / max(n - 1, 1.0)
    for index in range(counts.lengths[1]):
        item = counts.present_items[index]
        p = item_counts[item] / n
        for pair in range(first_pairs[item], first_pairs[item + 1]):
            q = item_counts[frequent_items[pair]] / n
            v = p * (1 - p) * q * (1 - q)
            d = free_item_count - (p * (1 - p) + q * (1 - q)) * bessel_factor
            if v == 0:
                moments[pair, 0] += n * p * q
            elif d * p * q > v:
                moments[pair, 0] += n * (p * q - v / d)
            moments[pair, 1] += v * n * bessel_factor


@compile_kernel
def _compute_lower_tail_p_values(observed_counts: Int64s, moments: Floats) -> Floats:
    """Return the p-value of each observed count, which is 1 unless it is below the expected one."""
    p_values = np.ones(len(observed_counts))
    for pair in range(len(observed_counts)):
        if observed_counts[pair] < moments[pair, 0]:
            z = compute_deviance_statistic(
                observed_counts[pair], moments[pair, 0], moments[pair, 1]
            )
            p_values[pair] = math.erfc(-z / math.sqrt(2)) / 2
    return p_values
