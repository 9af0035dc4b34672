"""Enumerate all rules of a lattice in region order, in batches of bounded size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from paras_db.rules.lattice import Columns, Lattice, Nodes
from paras_db.rules.regions import Regions
from paras_db.rules.rule_set import PrefixTree
from paras_db.rules.splits import allocate_splits, is_productive, split_itemset
from paras_db.runtime.arrays import Bools, Int32s, Int64s, UInt32s
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order

_MAX_BATCHES_PER_PASS = 32
"""A support level with more rules than these batches hold is enumerated in several passes."""
_MAX_PASSES_PER_LEVEL = 6

_ITEMSET_ID_BATCH_SIZE = 1 << 20


@dataclass(frozen=True)
class LatticeRuleSet:
    """The `RuleSet` of a full index: all rules of `lattice` at `min_confidence`.

    The rules are not stored, but enumerated on each iteration.
    """

    lattice: Lattice
    regions: Regions
    min_confidence: float

    @property
    def names(self) -> pa.Array:
        return self.lattice.names

    @property
    def basket_count(self) -> int:
        return self.lattice.basket_count

    @property
    def level_counts(self) -> Int64s:
        return self.lattice.level_counts

    @property
    def queryable_itemset_count(self) -> int:
        return len(self.lattice)

    def get_max_truncated_count(self, max_length: int | None) -> int:
        nodes = self.lattice.nodes
        return int(nodes.counts[nodes.sizes == max_length].max(initial=0))

    def get_sorted_items(self) -> tuple[pa.Array, Int64s, Int32s]:
        return self.lattice.get_sorted_items()

    def get_itemset_columns(self) -> Columns:
        return self.lattice.get_itemset_columns()

    def get_itemset_counts(self) -> Int64s:
        return self.lattice.nodes.counts[self.lattice.node_by_id]

    def get_prefix_tree(self) -> PrefixTree:
        nodes = self.lattice.nodes
        return PrefixTree(nodes.items, nodes.child_offsets, self.lattice.node_by_id)

    def get_rule_itemset_ids(self, threads: int) -> Int32s:
        batches = self.iterate_rules(_ITEMSET_ID_BATCH_SIZE, threads)
        return np.concatenate([np.zeros(0, np.int32), *(batch["itemset"] for batch in batches)])

    def iterate_rules(self, batch_size: int, threads: int) -> Iterator[Columns]:
        lattice = self.lattice
        for batch in iterate_rules(lattice, self.regions, self.min_confidence, batch_size, threads):
            yield batch | {"itemset": lattice.id_by_node.take(batch["itemset"])}

    def iterate_single_rules(self, batch_size: int) -> Iterator[Columns]:
        """Yield nothing: the rules include all that have a one-item consequent."""
        return iter(())


def iterate_rules(
    lattice: Lattice, regions: Regions, min_confidence: float, batch_size: int, threads: int
) -> Iterator[Columns]:
    """Yield the rules of `lattice` in id order, at most `batch_size` at a time.

    `regions` must be the complete regions of `lattice` at `min_confidence`. A batch has the
    columns of the `rules` table, the counts of the two dominating locations (`simple_count` and
    `strict_count`), and the node of each rule's full itemset (`itemset`).

    Each task computes a window of consecutive rules, and must enumerate every support level that
    the window overlaps in full.
    """
    levels = np.arange(len(lattice.level_counts) + 1, dtype=np.uint32)
    level_itemset_offsets = np.searchsorted(lattice.level_by_node[lattice.node_by_id], levels)
    level_region_offsets = np.searchsorted(regions.support_levels, levels)
    windows = _plan_windows(regions.rule_offsets[level_region_offsets], batch_size)

    def find_region_slice(start: int, end: int) -> slice:
        """Return the regions that own the rules `start:end`."""
        first, last = np.searchsorted(regions.rule_offsets, [start, end - 1], side="right") - 1
        return slice(first, last + 1)

    def compute_window(window: range) -> tuple[int, UInt32s, Bools]:
        """Return the start of `window`, and the nodes and productivity of its rules."""
        start, rule_count = window.start, len(window)
        support_levels = regions.support_levels[find_region_slice(start, window.stop)]
        first_id = level_itemset_offsets[support_levels[0]]
        end_id = level_itemset_offsets[support_levels[-1] + 1]
        rule_nodes = np.empty((3, rule_count), np.uint32)
        productive = np.empty(rule_count, np.bool_)
        _fill_rule_window(
            lattice.nodes,
            lattice.level_by_node,
            lattice.min_subset_counts,
            lattice.node_by_id[first_id:end_id],
            min_confidence,
            level_region_offsets,
            regions.antecedent_levels,
            regions.rule_offsets,
            start,
            rule_nodes,
            productive,
        )
        return start, rule_nodes, productive

    def build_batch(start: int, rule_nodes: UInt32s, productive: Bools) -> Columns:
        """Return the columns of the consecutive rules from index `start`."""
        itemsets, antecedents, consequents = rule_nodes.astype(np.intp)
        end = start + len(productive)
        region_slice = find_region_slice(start, end)
        rule_offsets = regions.rule_offsets[region_slice.start : region_slice.stop + 1]
        rules_per_region = np.diff(rule_offsets.clip(start, end))
        region_ids = np.arange(region_slice.start + 1, region_slice.stop + 1, dtype=np.int32)
        support_counts = lattice.level_counts[regions.support_levels[region_slice]]
        antecedent_counts = lattice.level_counts[regions.antecedent_levels[region_slice]]
        return {
            "rule_id": np.arange(start + 1, end + 1, dtype=np.int32),
            "region_id": region_ids.repeat(rules_per_region),
            "antecedent_id": lattice.id_by_node.take(antecedents),
            "consequent_id": lattice.id_by_node.take(consequents),
            "support_count": support_counts.repeat(rules_per_region),
            "antecedent_count": antecedent_counts.repeat(rules_per_region),
            "consequent_count": lattice.nodes.counts.take(consequents),
            "simple_count": lattice.min_subset_counts.take(antecedents),
            "strict_count": lattice.max_superset_counts.take(itemsets),
            "productive": productive,
            "itemset": itemsets,
        }

    for start, rule_nodes, productive in map_in_order(compute_window, windows, threads):
        for offset in range(0, len(productive), batch_size):
            rows = slice(offset, offset + batch_size)
            yield build_batch(start + offset, rule_nodes[:, rows], productive[rows])


def _plan_windows(level_offsets: Int64s, batch_size: int) -> Iterator[range]:
    """Yield consecutive ranges of rule indexes, which split a support level only if it is large.

    `level_offsets` has the index of each level's first rule, and then the number of rules.
    """
    start, rule_count = 0, int(level_offsets[-1])
    while start < rule_count:
        min_end = min(start + batch_size, rule_count)
        end = int(level_offsets[np.searchsorted(level_offsets, min_end)])
        window_size = max(
            _MAX_BATCHES_PER_PASS * batch_size, math.ceil((end - start) / _MAX_PASSES_PER_LEVEL)
        )
        for window_start in range(start, end, window_size):
            yield range(window_start, min(window_start + window_size, end))
        start = end


@compile_kernel
def _fill_rule_window(
    nodes: Nodes,
    level_by_node: UInt32s,
    min_subset_counts: Int64s,
    itemsets: UInt32s,
    min_confidence: float,
    level_region_offsets: Int64s,
    antecedent_levels: UInt32s,
    region_rule_offsets: Int64s,
    window_start: int,
    rule_nodes: UInt32s,
    productive: Bools,
) -> None:
    """Enumerate the rules of `itemsets`, and write those in the window at their final indexes.

    This is the scatter step of a counting sort by region.

    Args:
        nodes, level_by_node, min_subset_counts: The fields of the `Lattice`.
        itemsets: All nodes of the support levels that overlap the window, in id order.
        min_confidence: The minimum confidence of a rule.
        level_region_offsets: Shape (level count + 1,). The first region of each support level.
        antecedent_levels: By region: the level of its antecedent count.
        region_rule_offsets: By region: the index of its first rule.
        window_start: The index of the window's first rule.
        rule_nodes: Output, shape (3, window size). Full itemset, antecedent and consequent nodes.
        productive: Output, shape (window size,). Whether each rule is productive.
    """
    splits = allocate_splits(nodes)
    queue = allocate_splits(nodes)
    antecedents, consequents, masks = splits
    # By antecedent level: the window index of its next rule at the current support level.
    rule_cursors = np.empty(len(level_region_offsets), np.int64)
    level = np.int64(-1)
    for itemset in itemsets:
        if level_by_node[itemset] != level:
            level = np.int64(level_by_node[itemset])
            for region in range(level_region_offsets[level], level_region_offsets[level + 1]):
                rule_cursors[antecedent_levels[region]] = region_rule_offsets[region] - window_start
        split_count = split_itemset(nodes, itemset, min_confidence, splits, True)
        for split in range(1, split_count):
            antecedent = antecedents[split]
            rule = rule_cursors[level_by_node[antecedent]]
            rule_cursors[level_by_node[antecedent]] = rule + 1
            if 0 <= rule < len(productive):
                rule_nodes[0, rule] = itemset
                rule_nodes[1, rule] = antecedent
                rule_nodes[2, rule] = consequents[split]
                # If a subset of the antecedent has its count, it also gives its confidence.
                is_generator = min_subset_counts[antecedent] != nodes.counts[antecedent]
                productive[rule] = is_generator and is_productive(
                    nodes, itemset, antecedent, masks[split], queue
                )
