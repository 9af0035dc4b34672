"""Arrange the itemsets that the stratified tests count as one prefix tree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from paras_db.model.prefix_tree import build_prefix_tree
from paras_db.runtime.arrays import Floats, Int64s, compute_offsets, to_arrow
from paras_db.stats.soundness import ItemsetTable
from paras_db.stats.strata import Stratification
from paras_db.stats.stratified import ParentTests
from paras_db.stats.stratum_counts import CountingTree


@dataclass(frozen=True)
class CountingPlan:
    """The itemsets to count in each stratum for a list of tests, as a prefix tree.

    Attributes:
        item_names: The name of each of the tree's items, from the rarest.
        tree: The itemsets.
        tests: The tests, sorted by antecedent node.
        test_order: For each of `tests`, its index in the caller's list.
        node_by_id: The node of each itemset that the plan was made for.
    """

    item_names: pa.Array
    tree: CountingTree
    tests: ParentTests
    test_order: Int64s
    node_by_id: Int64s

    @classmethod
    def from_itemset_ids(
        cls,
        itemsets: ItemsetTable,
        item_names: pa.Array,
        antecedent_ids: Int64s,
        parent_ids: Int64s,
        parent_rule_ids: Int64s,
        *other_ids: Int64s,
    ) -> Self:
        """Plan a test of P + {j} => {b} against P => {b} for each index of the three id arrays.

        They are the itemsets P + {j}, P, and P + {b}, in that order. `other_ids` are counted too.
        """
        all_sizes = np.diff(itemsets.offsets)
        is_needed = np.zeros(len(all_sizes), np.bool_)
        is_needed[np.concatenate([antecedent_ids, parent_ids, parent_rule_ids, *other_ids])] = True
        is_needed[0] = False
        sizes, items = all_sizes[is_needed], itemsets.items[is_needed.repeat(all_sizes)]

        # With the rarest item first, the walk of the tree visits the fewest words.
        item_counts = np.zeros(len(item_names), np.int64)
        singletons = np.flatnonzero(all_sizes == 1)
        item_counts[itemsets.items[itemsets.offsets[singletons]]] = itemsets.counts[singletons]
        tree_items = np.flatnonzero(np.bincount(items))
        tree_items = tree_items[np.argsort(item_counts[tree_items], kind="stable")]
        ranks = np.zeros(len(item_names), np.int64)
        ranks[tree_items] = np.arange(len(tree_items))
        sort_keys = np.arange(len(sizes)).repeat(sizes) * len(tree_items) + ranks[items]
        sorted_ranks = np.sort(sort_keys) % len(tree_items)

        # `CountingTree` needs a node for every item alone.
        node_items, children, itemset_nodes = build_prefix_tree(
            compute_offsets(np.append(sizes, np.ones(len(tree_items), np.int64))),
            np.append(sorted_ranks, np.arange(len(tree_items))),
            len(tree_items),
        )
        node_by_id = np.zeros(len(all_sizes), np.int64)
        node_by_id[is_needed] = itemset_nodes[: len(sizes)]
        order = np.argsort(node_by_id[antecedent_ids], kind="stable")
        tests = ParentTests(
            compute_offsets(np.bincount(node_by_id[antecedent_ids], minlength=len(node_items))),
            node_by_id[parent_ids[order]],
            node_by_id[parent_rule_ids[order]],
            all_sizes[parent_ids[order]],
        )
        tree = CountingTree(node_items, children, int(sizes.max()))
        return cls(item_names.take(to_arrow(tree_items)), tree, tests, order, node_by_id)

    def restore_order(
        self, moments: Mapping[Stratification, Floats]
    ) -> dict[Stratification, Floats]:
        """Return `moments`, whose rows follow `tests`, with the rows in the caller's order."""
        rows = np.empty_like(self.test_order)
        rows[self.test_order] = np.arange(len(rows))
        return {stratification: values[rows] for stratification, values in moments.items()}
