"""The kernel that mines generators, for the non-redundant scope and the target scope.

A generator is an itemset whose count is lower than that of each non-empty proper subset. Without
a target, the kernel mines the frequent generators and computes the closure of each.

With a target, a basket is positive if it contains the target, and negative otherwise. The kernel
mines the itemsets that are frequent among the positive baskets and are generators among the
negative ones. An item that excludes no negative basket cannot raise the confidence of the itemset
or of any superset, so that branch is pruned.

An itemset is compared only with the two subsets that it is joined from. The result therefore has
some non-generators, but it is closed under subsets, so the lattice can identify them afterwards.

The Numba conventions of `eclat.py` apply here too.
"""

import numpy as np

from paras_db.mining.eclat import COUNT, END, ITEM, MAX_SIZE, PARENT, SIZE
from paras_db.runtime.arrays import Bools, Int64s, UInt32s, UInt64s
from paras_db.runtime.intrinsics import popcount, prefetch
from paras_db.runtime.jit import compile_helper, compile_kernel, grow_array

NEGATIVE_COUNT = 4
"""A fifth row of the itemset table: the count in negative baskets, or COUNT without a target."""

EXCLUDED = -1
"""The value in `item_negative_counts` for an item that no itemset may contain."""

_MAX_CLOSURE_ITEMS_PER_CALL = 30_000_000
"""Past this total, the kernel returns before the next first item so that the budget is checked."""

_PREFETCH_DISTANCE = 16
"""The number of rows by which prefetching runs ahead of a scan."""

_WORDS_PER_BLOCK = np.uint64(32)
"""A subset test compares this many words without branching, so that the loop vectorizes."""

_ONE = np.uint64(1)


@compile_kernel
def mine_generators(
    rows: UInt32s,
    starts: Int64s,
    positions: UInt32s,
    is_positive: Bools,
    item_negative_counts: Int64s,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    table: UInt32s,
    closure_offsets: Int64s,
) -> tuple[int, int, UInt32s]:
    """Write to `table` the frequent generators that start with each of `first_items`.

    Args:
        rows, starts, positions, first_items, shared_min_count, max_length: As for
            `eclat.mine_first_items`.
        is_positive: For each index of `rows`: whether its basket contains the target. Empty if
            there is no target, in which case every basket counts as positive.
        item_negative_counts: By rank: the item's NEGATIVE_COUNT, or EXCLUDED.
        table: Output, shape (5, capacity). The itemset table, with COUNT over positive baskets.
        closure_offsets: Output, shape (capacity + 1,). Without a target, the closure of node v
            is `closure_items[closure_offsets[v]:closure_offsets[v + 1]]`, as ascending ranks.

    Returns:
        The number of completed first items, the number of their nodes in `table`, and
        `closure_items`. On overflow, the kernel discards the nodes of the current first item and
        returns early.
    """
    computes_closures = len(is_positive) == 0
    rank_counts = np.empty(len(starts), np.int64)
    slot_by_rank = np.empty(len(starts), np.int64)
    closure_stamps = np.empty(len(starts), np.int64)
    mismatch_words = np.empty(len(starts), np.uint64)
    for rank in range(len(starts)):
        rank_counts[rank] = 0
        slot_by_rank[rank] = 0
        closure_stamps[rank] = -1
    ranks = np.empty(len(starts), np.int64)
    bitsets = np.empty(0, np.uint64)
    closure_items = np.empty(0, np.uint32)
    # For each depth: the range of sibling nodes that remain to be visited, and the next one's slot.
    next_node = np.empty(MAX_SIZE + 2, np.int64)
    end_node = np.empty(MAX_SIZE + 2, np.int64)
    next_slot = np.empty(MAX_SIZE + 2, np.int64)
    node_count = 0
    closure_offsets[0] = 0
    for completed_count in range(len(first_items)):
        item = first_items[completed_count]
        completed_node_count = node_count
        min_count = shared_min_count[0]
        if item_negative_counts[item] < 0:
            continue
        if (
            node_count + len(starts) > table.shape[1]
            or closure_offsets[node_count] > _MAX_CLOSURE_ITEMS_PER_CALL
        ):
            return completed_count, node_count, closure_items

        # Project the baskets on `item`, and assign a bitset slot to each frequent rank.
        suffix_starts = positions[starts[item] : starts[item + 1]]
        row_starts = np.empty(len(suffix_starts), np.uint32)
        positive_count, candidate_count = _count_positive_ranks(
            rows, suffix_starts, is_positive, row_starts, rank_counts, ranks
        )
        # Each bitset has the words of the positive rows, followed by those of the negative rows.
        positive_word_count = (positive_count + 63) // 64
        word_count = positive_word_count + (len(suffix_starts) - positive_count + 63) // 64
        slot_count, extension_count = _assign_slots(
            item, item_negative_counts, min_count, rank_counts, ranks, candidate_count, slot_by_rank
        )
        if positive_count >= min_count:
            stack_slot_count = extension_count * min(extension_count + 1, MAX_SIZE)
            required_words = (slot_count + 2 + stack_slot_count) * word_count
            if required_words > len(bitsets):
                bitsets = np.empty(2 * required_words, np.uint64)
            _fill_bitsets(
                rows, row_starts, positive_count, slot_by_rank, slot_count, word_count, bitsets
            )
            table[PARENT, node_count] = END
            table[ITEM, node_count] = item
            table[SIZE, node_count] = 1
            table[COUNT, node_count] = positive_count
            table[NEGATIVE_COUNT, node_count] = item_negative_counts[item]
            node_count += 1
            closure_offsets[node_count] = closure_offsets[node_count - 1]
            for slot in range(slot_count):
                mismatch_words[ranks[slot]] = 0

            # Depth -1 is the first item itself. Its bitset has all rows, and its later siblings
            # are the single items in slots 1 to `extension_count`, which have no nodes here.
            depth = -1
            slot = slot_count + 1
            node = completed_node_count
            sibling_count = extension_count
            first_child_slot = slot_count + 2
            while True:
                child_size = np.int64(table[SIZE, node]) + 1
                node_offset = np.uint64(slot * word_count)
                if computes_closures and depth < 0:
                    closure_items = _ensure_capacity(
                        closure_items, closure_offsets[node], slot_count
                    )
                    closure_offsets[node_count] = _append_closure(
                        rows,
                        row_starts,
                        bitsets,
                        node_offset,
                        np.uint64(word_count),
                        slot_by_rank,
                        closure_stamps,
                        mismatch_words,
                        node,
                        closure_items,
                        closure_offsets[node],
                    )
                if (
                    child_size > max_length
                    or table[COUNT, node] < min_count
                    or table[NEGATIVE_COUNT, node] == 0  # The confidence is already 1.
                ):
                    sibling_count = 0
                if sibling_count and (
                    node_count + sibling_count > table.shape[1] or child_size > MAX_SIZE
                ):
                    return completed_count, completed_node_count, closure_items

                # Join `node` with each later sibling.
                first_child = node_count
                for sibling_index in range(sibling_count):
                    sibling = node + 1 + sibling_index
                    if depth < 0:
                        added_rank = ranks[sibling_index]
                        sibling_offset = np.uint64((sibling_index + 1) * word_count)
                        sibling_negative_count = item_negative_counts[added_rank]
                    else:
                        added_rank = np.int64(table[ITEM, sibling])
                        sibling_offset = np.uint64((slot + 1 + sibling_index) * word_count)
                        sibling_negative_count = np.int64(table[NEGATIVE_COUNT, sibling])
                    child_slot = first_child_slot + node_count - first_child
                    child_offset = np.uint64(child_slot * word_count)
                    positive_words = np.uint64(positive_word_count)
                    count = _intersect_bitsets(
                        bitsets, node_offset, sibling_offset, child_offset, positive_words
                    )
                    if count < min_count:
                        continue
                    negative_count = count
                    if not computes_closures:
                        negative_count = _intersect_bitsets(
                            bitsets,
                            node_offset + positive_words,
                            sibling_offset + positive_words,
                            child_offset + positive_words,
                            np.uint64(word_count) - positive_words,
                        )
                    if (
                        negative_count == table[NEGATIVE_COUNT, node]
                        or negative_count == sibling_negative_count
                    ):
                        continue  # Neither this itemset nor any superset is a generator.
                    table[PARENT, node_count] = node
                    table[ITEM, node_count] = added_rank
                    table[SIZE, node_count] = child_size
                    table[COUNT, node_count] = count
                    table[NEGATIVE_COUNT, node_count] = negative_count
                    if computes_closures:
                        # The child's closure contains the closures of both joined subsets.
                        closure_stamps[added_rank] = node_count
                        other_subset = node if depth < 0 else sibling
                        for subset in (node, other_subset):
                            for entry in range(
                                closure_offsets[subset], closure_offsets[subset + 1]
                            ):
                                closure_stamps[closure_items[entry]] = node_count
                        closure_items = _ensure_capacity(
                            closure_items, closure_offsets[node_count], slot_count
                        )
                        closure_offsets[node_count + 1] = _append_closure(
                            rows,
                            row_starts,
                            bitsets,
                            child_offset,
                            np.uint64(word_count),
                            slot_by_rank,
                            closure_stamps,
                            mismatch_words,
                            node_count,
                            closure_items,
                            closure_offsets[node_count],
                        )
                    node_count += 1
                if node_count - first_child > 1:
                    depth += 1
                    next_node[depth] = first_child
                    end_node[depth] = node_count
                    next_slot[depth] = first_child_slot

                # Advance to the next node. A last sibling has no extensions, so it is skipped.
                while depth >= 0 and next_node[depth] == end_node[depth] - 1:
                    depth -= 1
                if depth < 0:
                    break
                node = next_node[depth]
                slot = next_slot[depth]
                min_count = shared_min_count[0]
                next_node[depth] += 1
                next_slot[depth] += 1
                sibling_count = end_node[depth] - node - 1
                first_child_slot = slot + sibling_count + 1
        for slot in range(slot_count):
            slot_by_rank[ranks[slot]] = 0
    return len(first_items), node_count, closure_items


@compile_helper
def _count_positive_ranks(
    rows: UInt32s,
    suffix_starts: UInt32s,
    is_positive: Bools,
    row_starts: UInt32s,
    rank_counts: Int64s,
    candidate_ranks: Int64s,
) -> tuple[int, int]:
    """Count the ranks of a projection's positive rows into `rank_counts`, which must be all zero.

    Writes the distinct ranks to `candidate_ranks`, and the index in `rows` at which each row
    starts to `row_starts`, positive rows first. With a target a row is a suffix. Without one it
    is the entire basket, because a closure can contain earlier ranks.

    Returns the number of positive rows and the number of distinct ranks.
    """
    positive_count = 0
    first_negative = len(suffix_starts)
    candidate_count = 0
    for index in range(len(suffix_starts)):
        if index + _PREFETCH_DISTANCE < len(suffix_starts):
            prefetch(rows, np.int64(suffix_starts[index + _PREFETCH_DISTANCE]))
        position = np.uint64(suffix_starts[index])
        if len(is_positive) == 0:
            while position > 0 and rows[position - _ONE] != END:
                position -= _ONE
        elif not is_positive[position]:
            first_negative -= 1
            row_starts[first_negative] = position
            continue
        row_starts[positive_count] = position
        positive_count += 1
        while rows[position] != END:
            rank = rows[position]
            rank_counts[rank] += 1
            if rank_counts[rank] == 1:
                candidate_ranks[candidate_count] = rank
                candidate_count += 1
            position += _ONE
    return positive_count, candidate_count


@compile_helper
def _assign_slots(
    first_item: int,
    item_negative_counts: Int64s,
    min_count: int,
    rank_counts: Int64s,
    ranks: Int64s,
    candidate_count: int,
    slot_by_rank: Int64s,
) -> tuple[int, int]:
    """Assign a bitset slot, from 1, to each frequent, non-excluded rank among the candidates.

    On entry the candidates are `ranks[:candidate_count]`, and `slot_by_rank` is all zero. On
    return `ranks[i]` has slot i + 1, and `rank_counts` is all zero. The extensions (ranks above
    `first_item`) come first, in ascending order. The other ranks are needed only for closures.

    Returns the number of slots and the number of extensions.
    """
    # Flag all selected ranks, and compact those up to `first_item` at the front of `ranks`.
    earlier_count = 0
    for index in range(candidate_count):
        rank = ranks[index]
        if rank_counts[rank] >= min_count and item_negative_counts[rank] >= 0:
            slot_by_rank[rank] = 1
            if rank <= first_item:
                ranks[earlier_count] = rank
                earlier_count += 1
        rank_counts[rank] = 0
    extension_count = 0
    for rank in range(first_item + 1, len(item_negative_counts)):
        extension_count += slot_by_rank[rank]
    # Shift the earlier ranks back, and list the extensions before them by scanning the flags.
    for index in range(earlier_count - 1, -1, -1):
        ranks[extension_count + index] = ranks[index]
    rank = first_item
    for index in range(extension_count):
        rank += 1
        while not slot_by_rank[rank]:
            rank += 1
        ranks[index] = rank
    slot_count = extension_count + earlier_count
    for index in range(slot_count):
        slot_by_rank[ranks[index]] = index + 1
    return slot_count, extension_count


@compile_helper
def _fill_bitsets(
    rows: UInt32s,
    row_starts: UInt32s,
    positive_count: int,
    slot_by_rank: Int64s,
    slot_count: int,
    word_count: int,
    bitsets: UInt64s,
) -> None:
    """Convert a projection to `bitsets`, a flattened matrix with `word_count` words per slot.

    Slots 1 to `slot_count` have a bit for each row that contains the slot's rank, and the next
    slot has a bit for every row. The negative rows start in a new word.
    """
    slot_words = np.empty(slot_count + 2, np.uint64)  # Index 0 receives the ranks without a slot.
    first_row = 0
    for word in range(word_count):
        group_end = positive_count if first_row < positive_count else len(row_starts)
        end_row = min(first_row + 64, group_end)
        for slot in range(slot_count + 2):
            slot_words[slot] = 0
        for row in range(first_row, end_row):
            if row + _PREFETCH_DISTANCE < len(row_starts):
                prefetch(rows, np.int64(row_starts[row + _PREFETCH_DISTANCE]))
            position = np.uint64(row_starts[row])
            row_bit = _ONE << np.uint64(row - first_row)
            slot_words[slot_count + 1] |= row_bit
            while rows[position] != END:
                slot_words[np.uint64(slot_by_rank[rows[position]])] |= row_bit
                position += _ONE
        for slot in range(1, slot_count + 2):
            bitsets[slot * word_count + word] = slot_words[slot]
        first_row = end_row


@compile_helper
def _intersect_bitsets(
    bitsets: UInt64s,
    left_offset: np.uint64,
    right_offset: np.uint64,
    output_offset: np.uint64,
    word_count: np.uint64,
) -> int:
    """Write the AND of two ranges of `bitsets` at `output_offset`, and return its popcount."""
    count = 0
    for word in range(word_count):
        intersection = bitsets[left_offset + word] & bitsets[right_offset + word]
        bitsets[output_offset + word] = intersection
        count += popcount(intersection)
    return count


@compile_helper
def _ensure_capacity(values: UInt32s, length: int, extra_length: int) -> UInt32s:
    """Return `values`, or a larger copy of `values[:length]` if `extra_length` more do not fit."""
    if length + extra_length <= len(values):
        return values
    return grow_array(values, length, length + extra_length)


@compile_helper
def _append_closure(
    rows: UInt32s,
    row_starts: UInt32s,
    bitsets: UInt64s,
    node_offset: np.uint64,
    word_count: np.uint64,
    slot_by_rank: Int64s,
    closure_stamps: Int64s,
    mismatch_words: UInt64s,
    node: int,
    closure_items: UInt32s,
    closure_end: int,
) -> int:
    """Write the closure of `node` to `closure_items[closure_end:]`, and return its new end.

    The closure is the set of ranks that are in every row of the node's bitset, at `node_offset`.
    The candidates are the ranks of its first row, and each gets a bitset subset test.

    `closure_stamps[rank] == node` marks a rank that is in the closure without a test.
    `mismatch_words[rank]` is the index of the word at which the rank last failed a test. That word
    is checked first, because it usually fails again.
    """
    first_word = np.uint64(0)
    while bitsets[node_offset + first_word] == 0:
        first_word += _ONE
    first_bits = bitsets[node_offset + first_word]
    trailing_zero_count = popcount((first_bits - _ONE) & ~first_bits)
    position = np.uint64(row_starts[64 * np.int64(first_word) + trailing_zero_count])
    while rows[position] != END:
        rank = rows[position]
        position += _ONE
        if slot_by_rank[rank] == 0:
            continue
        rank_offset = np.uint64(slot_by_rank[rank]) * word_count
        missing_bits = np.uint64(0)  # Nonzero once a row of `node` without `rank` is detected.
        if closure_stamps[rank] != node:
            hint_word = mismatch_words[rank]
            missing_bits = bitsets[node_offset + hint_word] & ~bitsets[rank_offset + hint_word]
            scan_word = first_word
            while missing_bits == 0 and scan_word < word_count:
                for word in range(scan_word, min(scan_word + _WORDS_PER_BLOCK, word_count)):
                    missing_bits |= bitsets[node_offset + word] & ~bitsets[rank_offset + word]
                if missing_bits:
                    while bitsets[node_offset + scan_word] & ~bitsets[rank_offset + scan_word] == 0:
                        scan_word += _ONE
                    mismatch_words[rank] = scan_word
                scan_word += _WORDS_PER_BLOCK
        if missing_bits == 0:
            closure_items[closure_end] = rank
            closure_end += 1
    return closure_end
