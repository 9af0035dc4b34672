"""A bitset of baskets for each item, and the kernel that mines a target's antecedents from them.

A table with range items is dense: each row has half of all items. A bit for each item and row then
needs far less memory and time than the lists of `RankedBaskets`.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from paras_db.mining.eclat import COUNT, END, ITEM, MAX_SIZE, PARENT, SIZE
from paras_db.mining.generators import NEGATIVE_COUNT
from paras_db.model.basket_store import BasketStore
from paras_db.model.itemset_counts import rank_items
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, UInt64s, to_arrow
from paras_db.runtime.intrinsics import popcount
from paras_db.runtime.jit import compile_helper, compile_kernel

_MIN_DENSITY = 1 / 32
"""From this share of set bits, a bitset is smaller than a list of 32-bit positions."""


@dataclass(frozen=True)
class ItemBitsets:
    """The frequent items by rank: their names, their counts, and a row of `words` for each."""

    names: pa.Array
    counts: Int64s
    words: UInt64s


def is_dense(store: BasketStore, min_count: int) -> bool:
    """Return whether bitsets suit the items of `store` with count >= `min_count`."""
    counts = store.item_counts[store.item_counts >= min_count]
    return bool(counts.sum() >= _MIN_DENSITY * len(counts) * store.stats.basket_count)


def build_item_bitsets(store: BasketStore, min_count: int) -> ItemBitsets:
    """Return the bitsets of the items with count >= `min_count`."""
    names = store.dictionary.get_names()
    item_by_rank = rank_items(names, store.item_counts, min_count)
    rank_by_item = np.full(len(names), -1, np.int32)
    rank_by_item[item_by_rank] = np.arange(len(item_by_rank))
    words = np.zeros((len(item_by_rank), -(-store.stats.basket_count // 64)), np.uint64)
    first_basket = 0
    for offsets, items, item_ids, _ in store.batches:
        set_item_bits(offsets, items, rank_by_item[item_ids], first_basket, words)
        first_basket += len(offsets) - 1
    return ItemBitsets(names.take(to_arrow(item_by_rank)), store.item_counts[item_by_rank], words)


@compile_kernel
def set_item_bits(
    offsets: Int64s, codes: Int32s, row_by_code: Int32s, first_basket: int, words: UInt64s
) -> None:
    """Set bit `first_basket + b` in the row of each item of basket b. A row of -1 is skipped."""
    for basket in range(len(offsets) - 1):
        word = np.uint64((first_basket + basket) >> 6)
        bit = np.uint64(1) << np.uint64((first_basket + basket) & 63)
        for entry in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            row = row_by_code[np.uint32(codes[entry])]
            if row >= 0:
                words[np.uint32(row), word] |= bit


@compile_kernel
def count_positive_baskets(words: UInt64s, target_rank: int) -> Int64s:
    """Return, for each rank, the number of its baskets that also contain `target_rank`."""
    counts = np.empty(len(words), np.int64)
    for rank in range(len(words)):
        counts[rank] = _count_intersection(words[rank], words[target_rank], words[target_rank])[0]
    return counts


@compile_kernel
def mine_dense_antecedents(
    words: UInt64s,
    target_rank: int,
    item_positive_counts: Int64s,
    item_negative_counts: Int64s,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    table: UInt32s,
) -> tuple[int, int]:
    """Write to `table` the itemsets that `generators.mine_generators` finds for a target.

    Args:
        words: Shape (ranks, words). The bitset of each rank.
        target_rank: The item whose baskets are positive.
        item_positive_counts: By rank: the item's count in the positive baskets.
        item_negative_counts, first_items, shared_min_count, max_length, table: As for
            `mine_generators`.

    Returns:
        The number of completed first items, and the number of their nodes in `table`.
    """
    rank_count, word_count = words.shape
    depth_count = min(max_length, MAX_SIZE) + 1
    # For each depth: the bitset of the current node, and the siblings that remain to be visited.
    node_words = np.empty((depth_count, word_count), np.uint64)
    next_node = np.empty(depth_count, np.int64)
    end_node = np.empty(depth_count, np.int64)
    node_count = 0
    for completed_count in range(len(first_items)):
        item = first_items[completed_count]
        completed_node_count = node_count
        if item_negative_counts[item] < 0 or item_positive_counts[item] < shared_min_count[0]:
            continue
        if node_count == table.shape[1]:
            return completed_count, node_count
        table[PARENT, node_count] = END
        table[ITEM, node_count] = item
        table[SIZE, node_count] = 1
        table[COUNT, node_count] = item_positive_counts[item]
        table[NEGATIVE_COUNT, node_count] = item_negative_counts[item]
        depth = 0
        next_node[0], end_node[0] = node_count, node_count + 1
        node_count += 1
        while depth >= 0:
            node = next_node[depth]
            if node == end_node[depth]:
                depth -= 1
                continue
            next_node[depth] += 1
            min_count = shared_min_count[0]
            # The siblings of the first item are the later ranks, which have no nodes here.
            sibling_count = end_node[depth] - node - 1 if depth else rank_count - item - 1
            is_certain = table[NEGATIVE_COUNT, node] == 0
            if depth + 2 > max_length or table[COUNT, node] < min_count or is_certain:
                continue
            if sibling_count == 0:
                continue
            if node_count + sibling_count > table.shape[1] or depth + 2 > MAX_SIZE:
                return completed_count, completed_node_count
            item_words, own_words = words[table[ITEM, node]], node_words[depth]
            parent_words = node_words[depth - 1] if depth else item_words
            for word in range(word_count):
                own_words[word] = parent_words[word] & item_words[word]

            first_child = node_count
            for offset in range(1, sibling_count + 1):
                if depth:
                    rank = np.int64(table[ITEM, node + offset])
                    sibling_negative_count = np.int64(table[NEGATIVE_COUNT, node + offset])
                else:
                    rank = item + offset
                    sibling_negative_count = item_negative_counts[rank]
                if sibling_negative_count <= 0:
                    continue
                count, positive_count = _count_intersection(
                    own_words, words[rank], words[target_rank]
                )
                negative_count = count - positive_count
                if (
                    positive_count < min_count
                    or negative_count == table[NEGATIVE_COUNT, node]
                    or negative_count == sibling_negative_count
                ):
                    continue
                table[PARENT, node_count] = node
                table[ITEM, node_count] = rank
                table[SIZE, node_count] = depth + 2
                table[COUNT, node_count] = positive_count
                table[NEGATIVE_COUNT, node_count] = negative_count
                node_count += 1
            depth += 1
            next_node[depth], end_node[depth] = first_child, node_count
    return len(first_items), node_count


@compile_helper
def _count_intersection(left: UInt64s, right: UInt64s, target: UInt64s) -> tuple[int, int]:
    """Return the number of bits in both `left` and `right`, and the number of those in `target`."""
    count, target_count = 0, 0
    for word in range(len(left)):
        intersection = left[word] & right[word]
        count += popcount(intersection)
        target_count += popcount(intersection & target[word])
    return count, target_count
