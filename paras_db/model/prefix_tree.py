"""Build a prefix tree from a list of itemsets, to count them all in one pass over baskets."""

import numpy as np
from numpy.typing import NDArray

from paras_db.runtime.arrays import Int64s, UInt32s, compute_offsets


def compute_child_offsets(parents: NDArray[np.integer], node_count: int) -> UInt32s:
    """Return where each node's children start in a breadth-first tree whose root is node 0.

    `parents` has the parent of each node after the root.
    """
    return (compute_offsets(np.bincount(parents, minlength=node_count)) + 1).astype(np.uint32)


def build_prefix_tree(
    offsets: Int64s, items: NDArray[np.integer], item_count: int
) -> tuple[UInt32s, UInt32s, Int64s]:
    """Build a breadth-first prefix tree of the itemsets `items[offsets[i]:offsets[i + 1]]`.

    Each itemset has one or more ascending items below `item_count`. Returns the last item of each
    node, the offsets of each node's children, and the node of each itemset.
    """
    sizes = np.diff(offsets)
    node_keys = [np.zeros(0, np.int64)]  # For each depth: packed (parent, item) of its nodes.
    prefix_nodes = np.zeros(len(sizes), np.int64)  # The node that each itemset has reached.
    active_itemsets = np.arange(len(sizes))
    node_count = 1
    depth = 0
    while len(active_itemsets):
        keys = prefix_nodes[active_itemsets] * item_count + items[offsets[active_itemsets] + depth]
        distinct_keys, key_indexes = np.unique(keys, return_inverse=True)
        node_keys.append(distinct_keys)
        prefix_nodes[active_itemsets] = node_count + key_indexes
        node_count += len(distinct_keys)
        depth += 1
        active_itemsets = active_itemsets[sizes[active_itemsets] > depth]
    parents, node_items = np.divmod(np.concatenate(node_keys), max(item_count, 1))
    return (
        np.append(0, node_items).astype(np.uint32),
        compute_child_offsets(parents, node_count),
        prefix_nodes,
    )
