"""Find the stable regions that own rules, and count the rules of each.

All rules that a region owns have the same support count and the same antecedent count.
"""

from dataclasses import dataclass

import numpy as np

from paras_db.rules.lattice import Lattice, Nodes
from paras_db.rules.splits import allocate_splits, split_itemset
from paras_db.runtime.arrays import Int64s, UInt32s, compute_offsets
from paras_db.runtime.jit import compile_kernel, grow_array
from paras_db.runtime.parallel import map_in_order

_SPLITS_PER_TASK = 500_000

_MAX_ESTIMATED_SIZE = 10
"""Caps the 2^size estimate of an itemset's splits: confidence prunes most splits of a long one."""


@dataclass(frozen=True)
class Regions:
    """The regions that own rules, ordered by descending support, then descending confidence.

    Counts are stored as levels, which are indexes into the descending `level_counts`.
    """

    support_levels: UInt32s
    """By region: the level of its support count."""
    antecedent_levels: UInt32s
    """By region: the level of its antecedent count."""
    rule_offsets: Int64s
    """Offsets into the rules, which are in region order: one per region, then the rule count."""

    def __len__(self) -> int:
        """Return the number of regions."""
        return len(self.support_levels)

    @property
    def rule_count(self) -> int:
        """The total number of rules."""
        return int(self.rule_offsets[-1])


def find_regions(lattice: Lattice, min_confidence: float, max_rules: int, threads: int) -> Regions:
    """Group the rules of `lattice` with confidence >= `min_confidence` into regions.

    Itemsets are processed by descending count, and counting stops soon after `max_rules` is
    exceeded. The result then has more than `max_rules` rules, but may be incomplete.
    """
    level_count = len(lattice.level_counts)

    def count_task_rules(itemsets: UInt32s) -> Int64s:
        """Return (region key, rule count) rows for the nodes `itemsets`, sorted by key."""
        counter_indexes = np.zeros(level_count, np.int64)
        pairs = _count_rules_by_region(
            lattice.nodes,
            lattice.level_by_node,
            counter_indexes,
            itemsets,
            min_confidence,
            max_rules,
        ).reshape(-1, 2)
        return pairs[np.argsort(pairs[:, 0])]

    capped_sizes = np.minimum(lattice.nodes.sizes[lattice.node_by_id], _MAX_ESTIMATED_SIZE)
    cumulative_splits = np.cumsum(1 << capped_sizes, dtype=np.int64)
    task_boundaries = np.arange(_SPLITS_PER_TASK, cumulative_splits[-1], _SPLITS_PER_TASK)
    tasks = np.split(lattice.node_by_id, np.searchsorted(cumulative_splits, task_boundaries))
    parts = []
    rule_count = 0
    for part in map_in_order(count_task_rules, tasks, threads):
        parts.append(part)
        rule_count += int(part[:, 1].sum())
        if rule_count > max_rules:
            break
    keys, rule_counts = np.concatenate(parts).T
    del parts  # Lowers peak memory.
    order = np.argsort(keys, kind="stable")
    return build_regions(keys[order], compute_offsets(rule_counts[order]), level_count)


def encode_region_keys(
    support_levels: Int64s, antecedent_levels: Int64s, level_count: int
) -> Int64s:
    """Pack pairs of levels into keys that sort by descending support, then confidence."""
    return (support_levels + 1) * level_count - 1 - antecedent_levels


def build_regions(keys: Int64s, run_offsets: Int64s, level_count: int) -> Regions:
    """Merge runs of rules that have the same region key into regions.

    `keys` is ascending, and `keys[i]` is the key of the rules `run_offsets[i]:run_offsets[i + 1]`.
    """
    is_region_start = np.ones(len(keys), np.bool_)
    is_region_start[1:] = keys[1:] != keys[:-1]
    support_levels, reversed_antecedent_levels = np.divmod(keys[is_region_start], level_count)
    return Regions(
        support_levels.astype(np.uint32),
        (level_count - 1 - reversed_antecedent_levels).astype(np.uint32),
        run_offsets[np.append(is_region_start, True)],
    )


@compile_kernel
def _count_rules_by_region(
    nodes: Nodes,
    level_by_node: UInt32s,
    counter_indexes: Int64s,
    itemsets: UInt32s,
    min_confidence: float,
    max_rules: int,
) -> Int64s:
    """Count the rules of `itemsets` by region, stopping once there are more than `max_rules`.

    Args:
        nodes, level_by_node: The fields of the `Lattice`.
        counter_indexes: Zeroed scratch, shape (level count,). Maps an antecedent level to the
            index of its latest rule counter in the result.
        itemsets: Nodes, by descending count.
        min_confidence: The minimum confidence of a rule.
        max_rules: The rule count above which to stop.

    Returns:
        A flat array of (region key, rule count) pairs, with keys as in `encode_region_keys`.
    """
    splits = allocate_splits(nodes)
    antecedents = splits[0]
    level_count = len(counter_indexes)
    pairs = np.empty(0, np.int64)
    length = 0
    support_level_start = 0  # The index of the first pair of the current support level.
    rule_count = 0
    support_level = np.int64(-1)
    for node in itemsets:
        if level_by_node[node] != support_level:
            support_level = np.int64(level_by_node[node])
            support_level_start = length
        split_count = split_itemset(nodes, node, min_confidence, splits, False)
        if length + 2 * split_count > len(pairs):
            pairs = grow_array(pairs, length, length + 2 * split_count)
        for split in range(1, split_count):
            antecedent_level = level_by_node[antecedents[split]]
            if counter_indexes[antecedent_level] <= support_level_start:
                # The counter is unset or belongs to an earlier support level: start a new pair.
                pairs[length] = (support_level + 1) * level_count - 1 - antecedent_level
                pairs[length + 1] = 0
                counter_indexes[antecedent_level] = length + 1
                length += 2
            pairs[counter_indexes[antecedent_level]] += 1
        rule_count += split_count - 1
        if rule_count > max_rules:
            break
    return pairs[:length]
