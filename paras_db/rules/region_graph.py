"""Compute the support and confidence levels, lower bounds and direct lenders of stored regions.

Here a level is a distinct support, or a distinct confidence, among the stored regions. Levels are
numbered from the highest value, so a lower level is a stricter threshold. A region's direct
lenders are the stored regions at or above it on both axes, with no stored region in between.
"""

from collections.abc import Iterator

import numpy as np

from paras_db.rules.lattice import Columns
from paras_db.rules.regions import Regions
from paras_db.runtime.arrays import Int32s, Int64s
from paras_db.runtime.jit import compile_helper, compile_kernel


class RegionGraph:
    """Produces the tables `support_levels`, `confidence_levels`, `regions` and `neighbor_edges`."""

    def __init__(self, regions: Regions, level_counts: Int64s) -> None:
        """`level_counts` is the descending array of distinct counts that `regions` indexes."""
        self._regions = regions
        self._level_counts = level_counts
        support_counts = level_counts[regions.support_levels]
        confidences = support_counts / level_counts[regions.antecedent_levels]
        # Because of the region order, a level's first region is also its highest on the other axis.
        self._first_region_by_support, self._support_level_by_region = _rank_values(-support_counts)
        self._first_region_by_confidence, self._confidence_level_by_region = _rank_values(
            -confidences
        )

    def get_support_levels(self) -> Columns:
        """Return each distinct support count, with the highest confidence at that support."""
        support_counts, antecedent_counts = self._get_counts(self._first_region_by_support)
        return {
            "support_count": support_counts,
            "best_confidence": support_counts / antecedent_counts,
        }

    def get_confidence_levels(self) -> Columns:
        """Return each distinct confidence, with the highest support count at that confidence."""
        first_regions = np.sort(self._first_region_by_confidence)
        support_counts, antecedent_counts = self._get_counts(first_regions)
        return {
            "confidence": support_counts / antecedent_counts,
            "best_support_count": support_counts,
        }

    def iterate_regions(self, batch_size: int) -> Iterator[Columns]:
        """Yield the columns of the `regions` table, `batch_size` regions at a time.

        The lower bounds are those of query Q2 at the region's upper corner. The lower confidence
        is the next lower one that has a rule with at least the region's support. The lower support
        is the next lower one that has a rule above that lower confidence. Where there is no such
        level, the count is 0, which represents the index's floor.
        """
        best_support_tree = _build_minimum_tree(
            self._support_level_by_region[self._first_region_by_confidence]
        )
        best_confidence_tree = _build_minimum_tree(
            self._confidence_level_by_region[self._first_region_by_support]
        )
        region_count = len(self._regions)
        for start in range(0, region_count, batch_size):
            end = min(start + batch_size, region_count)
            support_levels = self._support_level_by_region[start:end]
            confidence_levels = self._confidence_level_by_region[start:end]

            lower_confidence_levels = _find_next_at_most(
                best_support_tree, confidence_levels, support_levels
            )
            has_lower_confidence = lower_confidence_levels >= 0
            # Without a lower confidence, every confidence level qualifies.
            max_confidence_levels = np.where(
                has_lower_confidence, lower_confidence_levels - 1, region_count
            )
            lower_support_levels = _find_next_at_most(
                best_confidence_tree, support_levels, max_confidence_levels
            )
            has_lower_support = lower_support_levels >= 0

            support_counts, antecedent_counts = self._get_counts(slice(start, end))
            lower_support_counts, _ = self._get_counts(
                self._first_region_by_support[lower_support_levels]
            )
            lower_numerators, lower_denominators = self._get_counts(
                self._first_region_by_confidence[lower_confidence_levels]
            )
            yield {
                "region_id": np.arange(start + 1, end + 1, dtype=np.int32),
                "support_count": support_counts,
                "antecedent_count": antecedent_counts,
                "own_rules": np.diff(self._regions.rule_offsets[start : end + 1]),
                "lower_support_count": np.where(has_lower_support, lower_support_counts, 0),
                "lower_confidence_count": np.where(has_lower_confidence, lower_numerators, 0),
                "lower_confidence_total": lower_denominators,
            }

    def iterate_edges(self, batch_size: int) -> Iterator[Columns]:
        """Yield the edges from each region to its direct lenders, about `batch_size` at a time."""
        latest_region_tree = np.zeros(2 * len(self._first_region_by_confidence), np.int32)
        # A batch ends only between regions, and a region has at most one lender per support level.
        capacity = batch_size + len(self._first_region_by_support)
        next_region = 0
        while next_region < len(self._regions):
            edges = np.empty((2, capacity), np.int32)
            next_region, edge_count = _find_lenders(
                self._confidence_level_by_region, latest_region_tree, next_region, batch_size, edges
            )
            yield {"region_id": edges[0, :edge_count], "lender_id": edges[1, :edge_count]}

    def _get_counts(self, region_indexes: Int64s | slice) -> tuple[Int64s, Int64s]:
        """Return the support counts and the antecedent counts of the selected regions."""
        return (
            self._level_counts[self._regions.support_levels[region_indexes]],
            self._level_counts[self._regions.antecedent_levels[region_indexes]],
        )


def _rank_values(values: np.ndarray) -> tuple[Int64s, Int32s]:
    """Return the first index of each distinct value, by ascending value, and all dense ranks."""
    order = np.argsort(values)
    values = values[order]
    is_new_value = np.ones(len(values), np.bool_)
    is_new_value[1:] = values[1:] != values[:-1]
    dense_ranks = np.empty(len(values), np.int32)
    dense_ranks[order] = np.cumsum(is_new_value, dtype=np.int32) - 1
    first_indexes = np.minimum.reduceat(order, np.flatnonzero(is_new_value))
    return first_indexes, dense_ranks


def _build_minimum_tree(leaves: Int32s) -> Int32s:
    """Build a segment tree in which node v is the minimum of nodes 2v and 2v + 1.

    Its second half is `leaves`, padded to a power of two with the maximum int32.
    """
    width = 1 << len(leaves).bit_length()
    tree = np.full(2 * width, np.iinfo(np.int32).max, np.int32)
    tree[width : width + len(leaves)] = leaves
    while width > 1:
        left_children = tree[width : 2 * width : 2]
        right_children = tree[width + 1 : 2 * width : 2]
        tree[width // 2 : width] = np.minimum(left_children, right_children)
        width //= 2
    return tree


@compile_kernel
def _find_next_at_most(tree: Int32s, start_leaves: Int32s, bounds: Int32s) -> Int32s:
    """For each i, return the first leaf after `start_leaves[i]` with value <= `bounds[i]`, or -1.

    `tree` is a result of `_build_minimum_tree`.
    """
    width = len(tree) // 2
    results = np.empty(len(start_leaves), np.int32)
    for query in range(len(start_leaves)):
        node = width + start_leaves[query]
        bound = bounds[query]
        # Ascend to the first left child (an even node) whose right sibling has a match.
        while node > 1 and (node & 1 or tree[node + 1] > bound):
            node >>= 1
        results[query] = -1
        if node > 1:
            # Descend that sibling to its leftmost match. The comparison adds 1 to go right.
            node += 1
            while node < width:
                node = 2 * node + (tree[2 * node] > bound)
            results[query] = node - width
    return results


@compile_kernel
def _find_lenders(
    confidence_level_by_region: Int32s,
    latest_region_tree: Int32s,
    next_region: int,
    batch_size: int,
    edges: Int32s,
) -> tuple[int, int]:
    """Write the edges of the regions from index `next_region` until there are `batch_size` or more.

    This is a sweep by descending support, so every region seen so far has at least the current
    region's support. Among those with at least its confidence, the latest is a direct lender.
    Further direct lenders must have a lower confidence than that one, so the search repeats over
    the remaining confidence levels.

    Args:
        confidence_level_by_region: The confidence level of each region.
        latest_region_tree: The sweep's state, initially zero. A maximum segment tree whose leaves
            have the 1-based id of the latest region at each confidence level.
        next_region: The 0-based index of the first region to process.
        batch_size: The edge count at which to stop, after completing the current region.
        edges: Output, shape (2, capacity). Region ids and lender ids.

    Returns:
        The index of the next unprocessed region, and the number of edges written.
    """
    width = len(latest_region_tree) // 2
    edge_count = 0
    while next_region < len(confidence_level_by_region) and edge_count < batch_size:
        node = width + confidence_level_by_region[next_region]
        next_region += 1
        region_id = next_region
        lender_id = _find_range_maximum(latest_region_tree, width, node + 1)
        while lender_id:
            edges[0, edge_count] = region_id
            edges[1, edge_count] = lender_id
            edge_count += 1
            lender_leaf = width + confidence_level_by_region[lender_id - 1]
            lender_id = _find_range_maximum(latest_region_tree, lender_leaf + 1, node + 1)
        # Ids ascend, so this one is the new maximum of its leaf and of all the leaf's ancestors.
        while node:
            latest_region_tree[node] = region_id
            node >>= 1
    return next_region, edge_count


@compile_helper
def _find_range_maximum(tree: Int32s, start: int, end: int) -> int:
    """Return the maximum of the leaves `tree[start:end]` of a maximum segment tree, or 0."""
    maximum = 0
    while start < end:
        # A boundary node counts only if its index is odd. Multiplying avoids a branch.
        maximum = max(maximum, tree[np.uint64(start)] * (start & 1))
        maximum = max(maximum, tree[np.uint64(end - 1)] * (end & 1))
        start = (start + 1) >> 1
        end >>= 1
    return maximum
