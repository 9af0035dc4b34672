"""Build the rules of the target scope: the productive rules whose consequent is a target item."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.rules.lattice import Columns, build_lattice
from paras_db.rules.materialized import (
    ITEMSET_COLUMNS,
    ItemsetPool,
    MaterializedRuleSet,
    build_rule_set,
    concatenate_columns,
    select_lists,
)
from paras_db.runtime.arrays import Bools, Int32s, Int64s, compute_offsets, to_numpy


@dataclass(frozen=True)
class TargetAntecedents:
    """The antecedents of one target's rules, and all their non-empty subsets.

    The subsets are needed to explain the rules and to test their significance.
    """

    target_rank: int
    offsets: Int64s
    """Itemset i is `items[offsets[i]:offsets[i + 1]]`."""
    items: Int32s
    """The miner's ranks, ascending within each itemset."""
    positive_counts: Int64s
    """By itemset: the number of baskets that contain it and the target."""
    counts: Int64s
    """By itemset: the number of baskets that contain it."""
    is_rule: Bools
    """By itemset: whether it is the antecedent of a rule, and not only a subset of one."""
    max_rule_counts: Int64s
    """By itemset: the greatest support count of a rule whose antecedent contains it."""


def select_target_antecedents(
    candidates: ItemsetCounts, target_rank: int, target_count: int, min_confidence: float
) -> TargetAntecedents:
    """Select the antecedents of the productive rules with confidence >= `min_confidence`.

    `candidates` must be closed under subsets. Its `counts` are over the baskets with the target,
    of which there are `target_count`, and its `extras` are counts over the other baskets.
    """
    lattice = build_lattice(candidates)
    nodes = lattice.nodes
    positive_counts = np.append(target_count, nodes.counts[1:])
    negative_counts = to_numpy(candidates.extras)[lattice.source_indexes]
    counts = np.append(candidates.basket_count, positive_counts[1:] + negative_counts)
    confidences = positive_counts / counts

    # A layer is a size, the nodes of that size, and their immediate subsets (`size` per node).
    layers = []
    size_ends = np.cumsum(np.bincount(nodes.sizes))
    for size, (start, end) in enumerate(pairwise(size_ends), start=1):
        subsets = nodes.links[nodes.link_ends[start - 1] : nodes.link_ends[end - 1]]
        layers.append((size, slice(start, end), subsets))

    # By ascending size: a rule is productive if its confidence exceeds that of every subset.
    max_confidences = confidences.copy()  # The maximum over each node and all its subsets.
    is_rule = np.zeros(len(counts), np.bool_)
    for size, layer, subsets in layers:
        max_subset_confidences = max_confidences[subsets].reshape(-1, size).max(axis=1)
        is_productive = confidences[layer] > max_subset_confidences
        is_rule[layer] = is_productive & (confidences[layer] >= min_confidence)
        max_confidences[layer] = np.maximum(max_confidences[layer], max_subset_confidences)

    # By descending size: propagate each rule's support count to the subsets of its antecedent.
    max_rule_counts = np.where(is_rule, positive_counts, 0)
    for size, layer, subsets in reversed(layers):
        np.maximum.at(max_rule_counts, subsets, max_rule_counts[layer].repeat(size))

    selected_nodes = (np.flatnonzero(max_rule_counts[1:]) + 1).astype(np.uint32)
    miner_ranks = to_numpy(pc.index_in(lattice.names, candidates.names))
    offsets, items = lattice.get_node_items(selected_nodes, miner_ranks)
    return TargetAntecedents(
        target_rank,
        offsets,
        items,
        positive_counts[selected_nodes],
        counts[selected_nodes],
        is_rule[selected_nodes],
        max_rule_counts[selected_nodes],
    )


def build_target_rules(
    basket_count: int,
    names: pa.Array,
    item_counts: Int64s,
    antecedents_by_target: list[TargetAntecedents],
    min_count: int,
) -> MaterializedRuleSet:
    """Build the rule set of all targets, with support counts >= `min_count`.

    `names` and `item_counts` are indexed by rank. Every frequent item is stored as an itemset,
    even if no rule uses it. These rules have one-item consequents and are productive, so none
    has a dominating location.
    """
    # Ranks ascend by count, so the infrequent items are a prefix. The pool's ranks omit them.
    infrequent_count = int(np.searchsorted(item_counts, min_count))
    pool = ItemsetPool(names[infrequent_count:])
    frequent_count = len(pool.names)
    # The itemset {r} gets pool index r.
    pool.add_itemsets(
        np.arange(frequent_count + 1), np.arange(frequent_count), item_counts[infrequent_count:]
    )

    # The empty batch defines the columns if there is no target.
    batches: list[Columns] = [{name: np.zeros(0, np.int32) for name in ITEMSET_COLUMNS}]
    for antecedents in antecedents_by_target:
        target_rank = antecedents.target_rank - infrequent_count
        selected = np.flatnonzero(antecedents.max_rule_counts >= min_count)
        offsets, items = select_lists(
            antecedents.offsets, antecedents.items - infrequent_count, selected
        )
        antecedent_indexes = pool.add_itemsets(offsets, items, antecedents.counts[selected])

        # Insert the target into each antecedent, after the ranks that are lower.
        lower_rank_counts = np.diff(compute_offsets(items < target_rank)[offsets])
        full_items = np.insert(items, offsets[:-1] + lower_rank_counts, target_rank)
        full_offsets = offsets + np.arange(len(offsets))
        itemset_indexes = pool.add_itemsets(
            full_offsets, full_items, antecedents.positive_counts[selected]
        )

        is_rule = antecedents.is_rule[selected]
        batches.append(
            {
                "itemset": itemset_indexes[is_rule],
                "antecedent_id": antecedent_indexes[is_rule],
                "consequent_id": np.full(is_rule.sum(), target_rank, np.int32),
            }
        )
    rules = concatenate_columns(batches)
    rule_count = len(rules["itemset"])
    rules["simple_count"] = np.zeros(rule_count, np.int64)
    rules["productive"] = np.ones(rule_count, np.bool_)
    superset_counts = np.zeros(len(pool), np.int64)
    return build_rule_set(basket_count, pool, superset_counts, rules)
