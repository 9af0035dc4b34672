"""Enumerate the rules of one itemset: its splits into an antecedent and a consequent."""

import numpy as np

from paras_db.rules.lattice import Nodes, find_child
from paras_db.runtime.arrays import UInt32s
from paras_db.runtime.jit import compile_helper

Splits = tuple[UInt32s, UInt32s, UInt32s]
"""Parallel arrays of antecedent nodes, consequent nodes and consequent masks.

Bit k - 1 of a mask is set if the itemset's k-th item from the end is in the consequent.
"""


@compile_helper
def allocate_splits(nodes: Nodes) -> Splits:
    """Allocate uninitialized buffers for all splits of the longest itemset in `nodes`.

    Every subset of that itemset is a node, so the capacity is at most the number of nodes.
    """
    capacity = 1 << np.int64(nodes.sizes[-1])
    return (
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.uint32),
        np.empty(capacity, np.uint32),
    )


@compile_helper
def split_itemset(
    nodes: Nodes,
    itemset: np.uint32,
    min_confidence: float,
    splits: Splits,
    with_consequents: bool,
) -> int:
    """Write the rules of the node `itemset` with confidence >= `min_confidence` to `splits`.

    Returns `split_count`. The rules are at the indexes `1:split_count`; index 0 is the trivial
    split with an empty consequent. Moving an item to the consequent never raises the confidence,
    so only splits that reach `min_confidence` are extended.

    If `with_consequents` is false, only the antecedents are written.
    """
    counts, items, child_offsets, link_ends, links, sizes = nodes
    antecedents, consequents, masks = splits
    antecedents[0] = itemset
    consequents[0] = 0
    masks[0] = 0
    split_count = 1
    # Move each item in turn, from the first, to the consequent of every split so far. The later
    # items are still in each antecedent, so `index_from_end` is valid for the antecedents too.
    for index_from_end in range(np.int64(sizes[itemset]), 0, -1):
        prefix = itemset  # Becomes the ancestor whose last item is the one to move.
        for _ in range(index_from_end - 1 if with_consequents else 0):
            prefix = links[link_ends[prefix] - 1]
        for split in range(split_count):
            antecedent = links[np.uint64(link_ends[antecedents[split]] - index_from_end)]
            if antecedent != 0 and counts[itemset] / counts[antecedent] >= min_confidence:
                antecedents[split_count] = antecedent
                if with_consequents:
                    consequents[split_count] = find_child(
                        child_offsets, items, consequents[split], items[prefix]
                    )
                    masks[split_count] = masks[split] | (1 << (index_from_end - 1))
                split_count += 1
    return split_count


@compile_helper
def is_productive(
    nodes: Nodes,
    itemset: np.uint32,
    antecedent: np.uint32,
    consequent_mask: np.uint32,
    queue: Splits,
) -> bool:
    """Return whether every proper subset of `antecedent` gives the consequent a lower confidence.

    The empty subset is included. The search is breadth-first, because removing one item usually
    disproves productivity. `queue` is a scratch buffer with the same capacity as the splits.
    """
    counts, link_ends, links = nodes.counts, nodes.link_ends, nodes.links
    # An entry may remove only the items below its bit limit, so each subset is visited once.
    antecedents, itemsets, bit_limits = queue
    antecedents[0] = antecedent
    itemsets[0] = itemset
    bit_limits[0] = nodes.sizes[itemset]
    confidence = counts[itemset] / counts[antecedent]
    head = 0
    tail = 1
    while head < tail:
        antecedent_link = link_ends[antecedents[head]]
        itemset_link_end = link_ends[itemsets[head]]
        for bit in range(np.int64(bit_limits[head])):
            is_in_consequent = (consequent_mask >> bit) & 1
            if not is_in_consequent:
                antecedent_link -= 1
                sub_antecedent = links[np.uint64(antecedent_link)]
                sub_itemset = links[np.uint64(itemset_link_end - 1 - bit)]
                if counts[sub_itemset] / counts[sub_antecedent] >= confidence:
                    return False
                antecedents[tail] = sub_antecedent
                itemsets[tail] = sub_itemset
                bit_limits[tail] = bit
                tail += 1
        head += 1
    return True
