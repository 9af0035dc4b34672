"""Count the itemsets of a prefix tree in the baskets of one stratum.

Baskets are taken in blocks. Each item of the tree gets a bitset over the block, and a depth-first
walk intersects them, visiting only the 64-bit words in which the parent itemset occurs.
"""

from typing import NamedTuple, Self

import numpy as np

from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, UInt64s
from paras_db.runtime.intrinsics import popcount, prefetch
from paras_db.runtime.jit import compile_helper, compile_kernel

_BLOCK_WORDS = 128
_BLOCK_BASKETS = 64 * _BLOCK_WORDS
_PREFETCH_DISTANCE = 8


class CodedBaskets(NamedTuple):
    """Basket `b` has the distinct items `items[offsets[b]:offsets[b + 1]]`."""

    offsets: Int64s
    items: Int32s


class CountingTree(NamedTuple):
    """A prefix tree in breadth-first order, whose node 0 is the empty itemset.

    Items are numbered so that those of the tree come first, and node `i + 1` is item `i` alone.

    Attributes:
        items: The last item of each node.
        children: The children of node `n` are the nodes from `children[n]` to `children[n + 1]`.
        max_depth: The size of the largest itemset.
    """

    items: UInt32s
    children: UInt32s
    max_depth: int


class StratumCounts(NamedTuple):
    """The counts of one stratum, with lists of the non-zero ones, so that clearing is quick.

    Attributes:
        node_counts: The number of baskets that contain each node's itemset.
        item_counts: The same for every item, in the tree or not.
        present_nodes, present_items: Start with the indexes of the non-zero counts.
        lengths: The number of entries in `present_nodes`, and in `present_items`.
        bitsets: Scratch space for a block, which is all zero between calls.
    """

    node_counts: Int64s
    item_counts: Int64s
    present_nodes: Int64s
    present_items: Int64s
    lengths: Int64s
    bitsets: UInt64s

    @classmethod
    def allocate_for(cls, tree: CountingTree, item_count: int) -> Self:
        """Return zero counts for `tree` and for `item_count` items."""
        node_count, tree_item_count = len(tree.items), int(tree.children[1]) - 1
        return cls(
            node_counts=np.zeros(node_count, np.int64),
            item_counts=np.zeros(item_count, np.int64),
            present_nodes=np.empty(node_count, np.int64),
            present_items=np.empty(item_count, np.int64),
            lengths=np.zeros(2, np.int64),
            bitsets=np.zeros(tree_item_count * _BLOCK_WORDS, np.uint64),
        )


@compile_kernel
def count_stratum(
    baskets: CodedBaskets, members: Int64s, tree: CountingTree, counts: StratumCounts
) -> None:
    """Replace `counts` by those of the baskets whose indexes are in `members`."""
    for index in range(counts.lengths[0]):
        counts.node_counts[counts.present_nodes[index]] = 0
    for index in range(counts.lengths[1]):
        counts.item_counts[counts.present_items[index]] = 0
    counts.lengths[0] = counts.lengths[1] = 0
    counts.node_counts[0] = len(members)
    for start in range(0, len(members), _BLOCK_BASKETS):
        block = members[start : start + _BLOCK_BASKETS]
        word_count = (len(block) + 63) // 64
        _fill_bitsets(baskets, block, word_count, int(np.int64(tree.children[1]) - 1), counts)
        _count_nodes(tree, word_count, counts)


@compile_helper
def _fill_bitsets(
    baskets: CodedBaskets,
    block: Int64s,
    word_count: int,
    tree_item_count: int,
    counts: StratumCounts,
) -> None:
    """Count every item of the baskets in `block`, and set the bits of the tree's items."""
    offsets, items = baskets
    item_counts, present_items, bitsets = counts.item_counts, counts.present_items, counts.bitsets
    present_count = counts.lengths[1]
    for position in range(len(block)):
        if position + 2 * _PREFETCH_DISTANCE < len(block):  # A stratum's baskets are scattered.
            prefetch(offsets, block[position + 2 * _PREFETCH_DISTANCE])
            prefetch(items, offsets[block[position + _PREFETCH_DISTANCE]])
        word, bit = position >> 6, np.uint64(1) << np.uint64(position & 63)
        # Unsigned indexes spare Numba's check for negative ones.
        basket = np.uint64(block[position])
        for entry in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + np.uint64(1)])):
            item = np.uint32(items[entry])
            if item_counts[item] == 0:
                present_items[present_count] = item
                present_count += 1
            item_counts[item] += 1
            if item < tree_item_count:
                bitsets[np.uint64(np.int64(item) * word_count + word)] |= bit
    counts.lengths[1] = present_count


@compile_helper
def _count_nodes(tree: CountingTree, word_count: int, counts: StratumCounts) -> None:
    """Add each node's count in the block that `counts.bitsets` describes, then clear those."""
    node_items, children, max_depth = tree
    node_counts, present_nodes, bitsets = counts.node_counts, counts.present_nodes, counts.bitsets
    present_count, tree_item_count = counts.lengths[0], np.int64(children[1]) - 1
    # For each depth: the non-zero words of the current node's bitset, and its unvisited children.
    words = np.empty((max_depth + 1, _BLOCK_WORDS), np.uint64)
    word_indexes = np.empty((max_depth + 1, _BLOCK_WORDS), np.uint64)
    lengths = np.empty(max_depth + 1, np.int64)
    next_child, child_end = np.empty(max_depth + 1, np.int64), np.empty(max_depth + 1, np.int64)
    for word in range(word_count):
        words[0, word], word_indexes[0, word] = ~np.uint64(0), word
    lengths[0] = word_count
    for index in range(counts.lengths[1]):
        first_item = counts.present_items[index]
        if first_item >= tree_item_count:
            continue
        depth, next_child[0], child_end[0] = 0, first_item + 1, first_item + 2
        while depth >= 0:
            node = next_child[depth]
            if node == child_end[depth]:
                depth -= 1
                continue
            next_child[depth] += 1
            bitset_start = np.uint64(np.int64(node_items[node]) * word_count)
            length, basket_count = np.uint64(0), 0
            is_leaf = children[node] == children[node + 1]
            if is_leaf and depth == 1:  # Two whole bitsets intersect with vector instructions.
                first_start = np.uint64(first_item * word_count)
                for offset in range(np.uint64(word_count)):
                    common = bitsets[first_start + offset] & bitsets[bitset_start + offset]
                    basket_count += popcount(common)
            elif is_leaf:
                for slot in range(np.uint64(lengths[depth])):
                    common = words[depth, slot] & bitsets[bitset_start + word_indexes[depth, slot]]
                    basket_count += popcount(common)
            else:
                for slot in range(np.uint64(lengths[depth])):
                    word_index = word_indexes[depth, slot]
                    common = words[depth, slot] & bitsets[bitset_start + word_index]
                    words[depth + 1, length], word_indexes[depth + 1, length] = common, word_index
                    length += np.uint64(common != 0)
                    basket_count += popcount(common)
            if basket_count == 0:
                continue
            if node_counts[node] == 0:
                present_nodes[present_count] = node
                present_count += 1
            node_counts[node] += basket_count
            if is_leaf:
                continue
            depth += 1
            lengths[depth] = length
            next_child[depth], child_end[depth] = children[node], children[node + 1]
    counts.lengths[0] = present_count
    for index in range(counts.lengths[1]):
        item = counts.present_items[index]
        if item < tree_item_count:
            for word in range(word_count):
                bitsets[item * word_count + word] = 0
