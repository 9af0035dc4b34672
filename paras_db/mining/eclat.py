"""The kernel that mines all frequent itemsets with a specified first item.

Items are ranked from the rarest, and an itemset's first item is its rarest. The search is
depth-first over projected databases. An itemset's projection has, for each basket that contains
the itemset, the suffix of ranks after the itemset's last item. A sparse projection is stored as
copied rows. A dense one is converted to one bitset per item and mined with Eclat (Zaki, 2000).

Conventions for Numba:

- Indexes in inner loops are unsigned, which removes the check for negative indexes. They are
  incremented by `_ONE`, because the sum of a uint64 and a signed integer is not a uint64.
- Arguments are cast with `np.int64(...)` to give each helper a single signature, because Numba
  compiles a helper again for each integer type. An outer `int(...)` is for the type checker.
- Arrays are cleared by loops, which compile faster than `np.zeros`.
"""

import numpy as np

from paras_db.runtime.arrays import Int64s, Integer, UInt32s, UInt64s
from paras_db.runtime.intrinsics import popcount, prefetch
from paras_db.runtime.jit import compile_helper, compile_kernel, grow_array

END = np.uint32(0xFFFFFFFF)
"""The sentinel that terminates a row of ranks. It is also the parent of a one-item itemset."""

PARENT, ITEM, COUNT, SIZE = range(4)
"""The row indexes of an itemset table, a prefix tree with one column (node) for each itemset.

A node's itemset is that of the node PARENT plus the rank ITEM. It has SIZE items, and occurs in
COUNT baskets.
"""

MAX_SIZE = 32
"""The maximum itemset size. A longer frequent itemset has more subsets than an index can store."""

_OVERFLOW = -1
"""Returned instead of a node count if the table is full or an itemset would exceed MAX_SIZE."""

_PREFETCH_DISTANCE = 24
"""The number of rows by which prefetching runs ahead of a scan."""

_MAX_SINGLE_PASS_RANKS = 1500
"""With at most this many candidate ranks, counting them and building bitsets share one scan."""

# The empirically tuned weights of the cost model in `_are_bitsets_cheaper`.
_WORDS_PER_ROW_STEP = 8.0
_ROW_OVERHEAD_STEPS = 10
_PAIR_OVERHEAD_WORDS = 4.0

_ONE = np.uint64(1)


@compile_kernel
def mine_first_items(
    rows: UInt32s,
    starts: Int64s,
    positions: UInt32s,
    first_items: Int64s,
    shared_min_count: Int64s,
    max_length: int,
    table: UInt32s,
) -> tuple[int, int]:
    """Write to `table` each of `first_items` and all frequent itemsets that start with it.

    Args:
        rows: For each basket in turn: its ranks in ascending order, then END.
        starts: Shape (rank count + 1,). The offsets of each rank's range of `positions`.
        positions: For each occurrence of a rank: the index in `rows` just after it.
        first_items: The ranks to process, in order.
        shared_min_count: Shape (1,). The minimum count, which another thread may raise.
        max_length: The maximum itemset size.
        table: Output, shape (4, capacity). The itemset table.

    Returns:
        The number of completed first items, and the number of their nodes in `table`. On
        overflow, the kernel discards the nodes of the current first item and returns early.
    """
    rank_counts = np.empty(len(starts), np.uint32)
    for rank in range(len(rank_counts)):
        rank_counts[rank] = 0
    slot_by_rank = np.empty(len(starts), np.uint32)
    candidate_ranks = np.empty(len(starts), np.uint32)
    arena = np.empty(0, np.uint32)  # The stack of projections that are stored as copied rows.
    bitsets = np.empty(0, np.uint64)
    interleaved_bitsets = np.empty(0, np.uint64)
    # For each projection on the stack: the range of sibling nodes that remain to be visited, the
    # arena index of the next sibling's suffix starts, and the end of the projection in the arena.
    next_node = np.empty(MAX_SIZE + 2, np.int64)
    end_node = np.empty(MAX_SIZE + 2, np.int64)
    next_position = np.empty(MAX_SIZE + 2, np.int64)
    arena_end = np.empty(MAX_SIZE + 2, np.int64)
    arena_end[0] = 0
    node_count = 0
    for completed_count in range(len(first_items)):
        item = first_items[completed_count]
        node = node_count
        if node_count == table.shape[1]:
            return completed_count, node_count
        # The projection of `node` is the suffixes of `source_rows` that begin at `suffix_starts`.
        source_rows = rows
        suffix_starts = positions[starts[item] : starts[item + 1]]
        completed_node_count = node_count
        node_count = _append_node(
            table, node_count, np.int64(END), item, len(suffix_starts), np.int64(1)
        )
        depth = 0
        while True:
            size = np.int64(table[SIZE, node])
            if size < max_length and len(suffix_starts) >= shared_min_count[0]:
                # Count the ranks in the projection, and append a child for each frequent one.
                word_count = (len(suffix_starts) + 63) // 64
                later_rank_count = len(starts) - 2 - item
                is_single_pass = size == 1 and later_rank_count <= _MAX_SINGLE_PASS_RANKS
                if is_single_pass:
                    if later_rank_count * word_count > len(interleaved_bitsets):
                        interleaved_bitsets = np.empty(2 * later_rank_count * word_count, np.uint64)
                    candidate_count = _count_suffix_ranks_with_bitsets(
                        source_rows,
                        suffix_starts,
                        item + 1,
                        rank_counts,
                        candidate_ranks,
                        interleaved_bitsets,
                    )
                else:
                    candidate_count = _count_suffix_ranks(
                        source_rows, suffix_starts, rank_counts, candidate_ranks
                    )
                first_child = node_count
                node_count = _append_frequent_children(
                    table,
                    node_count,
                    node,
                    shared_min_count[0],
                    rank_counts,
                    slot_by_rank,
                    candidate_ranks,
                    candidate_count,
                )
                child_count = node_count - first_child
                if node_count != _OVERFLOW and child_count > 1 and size + 1 < max_length:
                    entry_count = _sum_counts(table, first_child, node_count)
                    if _are_bitsets_cheaper(
                        child_count, word_count, entry_count, len(suffix_starts)
                    ):
                        # Dense: mine all descendants of the children with Eclat.
                        required_words = (child_count + 1) * word_count * min(child_count, MAX_SIZE)
                        if required_words > len(bitsets):
                            bitsets = np.empty(2 * required_words, np.uint64)
                        if is_single_pass:
                            _extract_bitsets(
                                interleaved_bitsets,
                                later_rank_count,
                                item + 1,
                                candidate_ranks[:child_count],
                                word_count,
                                bitsets,
                            )
                        else:
                            _fill_bitsets(
                                source_rows,
                                suffix_starts,
                                slot_by_rank,
                                child_count,
                                word_count,
                                bitsets,
                            )
                        node_count = _run_eclat(
                            bitsets,
                            word_count,
                            first_child,
                            node_count,
                            shared_min_count,
                            max_length,
                            table,
                        )
                    else:
                        # Sparse: push a copy of the projection, and visit the children next.
                        arena_start = arena_end[depth]
                        depth += 1
                        next_node[depth] = first_child
                        end_node[depth] = node_count
                        next_position[depth] = arena_start
                        # Each entry needs a suffix start and a rank, and each row needs an END.
                        arena_end[depth] = arena_start + 2 * entry_count + len(suffix_starts) + 1
                        if arena_end[depth] > len(arena):
                            arena = grow_array(arena, arena_start, arena_end[depth])
                        _copy_projection(
                            source_rows,
                            suffix_starts,
                            slot_by_rank,
                            table[COUNT, first_child:node_count],
                            arena,
                            arena_start,
                        )
                if node_count == _OVERFLOW:
                    return completed_count, completed_node_count
            # Advance to the next node. A last sibling has no extensions, so it is skipped.
            while depth > 0 and next_node[depth] == end_node[depth] - 1:
                depth -= 1
            if depth == 0:
                break
            node = next_node[depth]
            arena_start = next_position[depth]
            next_node[depth] += 1
            next_position[depth] += table[COUNT, node]
            source_rows = arena
            suffix_starts = arena[arena_start : next_position[depth]]
    return len(first_items), node_count


@compile_helper
def _sum_counts(table: UInt32s, first_node: int, end_node: int) -> int:
    """Return the sum of `table[COUNT, first_node:end_node]`."""
    total = 0
    for node in range(first_node, end_node):
        total += table[COUNT, node]
    return total


@compile_helper
def _are_bitsets_cheaper(
    child_count: int, word_count: int, entry_count: int, row_count: int
) -> bool:
    """Return whether bitsets would mine the next level of a projection faster than copied rows.

    Costs are in operations on a 64-bit word. Eclat intersects `word_count` words for each pair of
    children. Copied rows need a scan from each entry to the end of its row, whose mean length is
    `entry_count / row_count`, with a random write at each step.
    """
    row_steps = entry_count * (entry_count / row_count + _ROW_OVERHEAD_STEPS)
    bitset_cost = child_count * child_count * (word_count + _PAIR_OVERHEAD_WORDS)
    return bitset_cost < row_steps * _WORDS_PER_ROW_STEP


@compile_helper
def _append_node(
    table: UInt32s, node_count: int, parent: Integer, item: Integer, count: Integer, size: Integer
) -> int:
    """Write a node to column `node_count` of `table`, and return the new node count."""
    table[PARENT, node_count] = parent
    table[ITEM, node_count] = item
    table[COUNT, node_count] = count
    table[SIZE, node_count] = size
    return node_count + 1


@compile_helper
def _count_suffix_ranks(
    rows: UInt32s, suffix_starts: UInt32s, rank_counts: UInt32s, candidate_ranks: UInt32s
) -> int:
    """Count the ranks of a projection into `rank_counts`, which must be all zero.

    Writes the distinct ranks to `candidate_ranks`, and returns their number.
    """
    candidate_count = np.uint64(0)
    for index in range(len(suffix_starts)):
        if index + _PREFETCH_DISTANCE < len(suffix_starts):
            prefetch(rows, np.int64(suffix_starts[index + _PREFETCH_DISTANCE]))
        position = np.uint64(suffix_starts[index])
        while rows[position] != END:
            rank = rows[position]
            count = rank_counts[rank]
            rank_counts[rank] = count + 1
            if count == 0:
                candidate_ranks[candidate_count] = rank
                candidate_count += _ONE
            position += _ONE
    return int(np.int64(candidate_count))


@compile_helper
def _count_suffix_ranks_with_bitsets(
    rows: UInt32s,
    suffix_starts: UInt32s,
    lowest_rank: int,
    rank_counts: UInt32s,
    candidate_ranks: UInt32s,
    interleaved_bitsets: UInt64s,
) -> int:
    """Like `_count_suffix_ranks`, but also build a bitset for every rank >= `lowest_rank`.

    All of those ranks become candidates. If they are few, this is cheaper than a second scan for
    the frequent ones. `interleaved_bitsets` is a flattened (word count, candidate count) matrix.
    """
    candidate_count = len(rank_counts) - 1 - lowest_rank
    for word in range((len(suffix_starts) + 63) // 64):
        candidate_words = interleaved_bitsets[word * candidate_count : (word + 1) * candidate_count]
        for candidate in range(candidate_count):
            candidate_words[candidate] = 0
        for index in range(64 * word, min(64 * word + 64, len(suffix_starts))):
            if index + _PREFETCH_DISTANCE < len(suffix_starts):
                prefetch_position = np.int64(suffix_starts[index + _PREFETCH_DISTANCE])
                prefetch(rows, prefetch_position)
                prefetch(rows, prefetch_position + 8)  # The suffix may cross a cache line.
            position = np.uint64(suffix_starts[index])
            row_bit = _ONE << np.uint64(index & 63)
            while rows[position] != END:
                candidate_words[rows[position] - np.uint64(lowest_rank)] |= row_bit
                position += _ONE
        candidate_counts = rank_counts[lowest_rank:]
        for candidate in range(candidate_count):
            candidate_counts[candidate] += popcount(candidate_words[candidate])
    for candidate in range(candidate_count):
        candidate_ranks[candidate] = lowest_rank + candidate
    return candidate_count


@compile_helper
def _extract_bitsets(
    interleaved_bitsets: UInt64s,
    candidate_count: int,
    lowest_rank: int,
    ranks: UInt32s,
    word_count: int,
    bitsets: UInt64s,
) -> None:
    """Copy the interleaved bitset of each `ranks[i]` to slot i + 1 of `bitsets`."""
    for word in range(word_count):
        for index in range(len(ranks)):
            source_index = word * candidate_count + ranks[index] - lowest_rank
            bitsets[(index + 1) * word_count + word] = interleaved_bitsets[source_index]


@compile_helper
def _append_frequent_children(
    table: UInt32s,
    node_count: int,
    parent: int,
    min_count: int,
    rank_counts: UInt32s,
    slot_by_rank: UInt32s,
    candidate_ranks: UInt32s,
    candidate_count: int,
) -> int:
    """Append a child of `parent` for each candidate with count >= `min_count`, in rank order.

    Afterwards `candidate_ranks` starts with the frequent ranks, `slot_by_rank` numbers them from 1
    (0 for the other candidates), and `rank_counts` is all zero. Returns the new node count, or
    `_OVERFLOW`.
    """
    child_count = 0
    for index in range(candidate_count):
        rank = candidate_ranks[index]
        if rank_counts[rank] >= min_count:
            candidate_ranks[child_count] = rank
            child_count += 1
        else:
            rank_counts[rank] = 0
            slot_by_rank[rank] = 0
    size = np.int64(table[SIZE, parent]) + 1
    if node_count + child_count > table.shape[1] or (child_count and size > MAX_SIZE):
        return _OVERFLOW
    _sort_prefix(candidate_ranks, child_count)
    for index in range(child_count):
        rank = candidate_ranks[index]
        node_count = _append_node(
            table, node_count, parent, np.int64(rank), np.int64(rank_counts[rank]), size
        )
        rank_counts[rank] = 0
        slot_by_rank[rank] = index + 1
    return node_count


@compile_helper
def _sort_prefix(values: UInt32s, length: int) -> None:
    """Sort `values[:length]` in place with Shell sort. Numba's sort takes seconds to compile."""
    gap = length
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(gap, length):
            value = values[index]
            insert_index = index
            while insert_index >= gap and values[insert_index - gap] > value:
                values[insert_index] = values[insert_index - gap]
                insert_index -= gap
            values[insert_index] = value


@compile_helper
def _copy_projection(
    rows: UInt32s,
    suffix_starts: UInt32s,
    slot_by_rank: UInt32s,
    child_counts: UInt32s,
    arena: UInt32s,
    arena_start: int,
) -> None:
    """Copy a projection to `arena[arena_start:]`, without infrequent ranks and empty rows.

    The layout is the suffix starts of each child in turn (`child_counts[i]` values for child i),
    followed by the END-terminated rows that they index.
    """
    slot_cursors = np.empty(len(child_counts) + 1, np.int64)
    rows_start = arena_start
    for index in range(len(child_counts)):
        slot_cursors[index + 1] = rows_start
        rows_start += child_counts[index]
    row_end = np.uint64(rows_start)
    for index in range(len(suffix_starts)):
        position = np.uint64(suffix_starts[index])
        row_start = row_end
        while rows[position] != END:
            # Branchless filter: always write the rank, but advance only if it is frequent.
            rank = rows[position]
            arena[row_end] = rank
            row_end += np.uint64(slot_by_rank[rank] != 0)
            position += _ONE
        for entry in range(row_start, row_end):
            slot = slot_by_rank[arena[entry]]
            arena[slot_cursors[slot]] = entry + _ONE
            slot_cursors[slot] += 1
        arena[row_end] = END
        row_end += np.uint64(row_end != row_start)  # An empty row is overwritten by the next.


@compile_helper
def _fill_bitsets(
    rows: UInt32s,
    suffix_starts: UInt32s,
    slot_by_rank: UInt32s,
    child_count: int,
    word_count: int,
    bitsets: UInt64s,
) -> None:
    """Convert a projection to `bitsets`, a flattened (slot count, `word_count`) matrix.

    Bit i of a slot is set if suffix i contains the slot's rank. Infrequent ranks are written to
    slot 0, which is never read; that avoids a branch.
    """
    for word in range((child_count + 1) * word_count):
        bitsets[word] = 0
    stride = np.uint64(word_count)
    for index in range(len(suffix_starts)):
        if index + _PREFETCH_DISTANCE < len(suffix_starts):
            prefetch(rows, np.int64(suffix_starts[index + _PREFETCH_DISTANCE]))
        position = np.uint64(suffix_starts[index])
        row_word = np.uint64(index >> 6)
        row_bit = _ONE << np.uint64(index & 63)
        while rows[position] != END:
            rank = rows[position]
            bitsets[slot_by_rank[rank] * stride + row_word] |= row_bit
            position += _ONE


@compile_helper
def _run_eclat(
    bitsets: UInt64s,
    word_count: int,
    first_child: int,
    node_count: int,
    shared_min_count: Int64s,
    max_length: int,
    table: UInt32s,
) -> int:
    """Append all frequent descendants of the sibling nodes `first_child:node_count` to `table`.

    The siblings' bitsets start at slot 1 of `bitsets`, and later slots serve as a stack. A node's
    children come from intersecting its bitset with that of each later sibling.

    A node with the same count as its parent (a perfect extension) is in all of the parent's rows,
    so intersecting it with a sibling gives the sibling's bitset. That is the usual case in dense
    data, and needs no copy: `bitset_offsets[slot]` may point to the words of an earlier slot.

    Returns the new node count, or `_OVERFLOW`.
    """
    # For each depth: the range of sibling nodes that remain to be visited, and the next one's slot.
    next_node = np.empty(MAX_SIZE + 2, np.int64)
    end_node = np.empty(MAX_SIZE + 2, np.int64)
    next_slot = np.empty(MAX_SIZE + 2, np.int64)
    sibling_count = node_count - first_child
    bitset_offsets = np.empty((sibling_count + 1) * min(sibling_count, MAX_SIZE), np.uint64)
    for slot in range(sibling_count + 1):
        bitset_offsets[slot] = slot * word_count
    depth = 0
    next_node[0] = first_child
    end_node[0] = node_count
    next_slot[0] = 1
    stride = np.uint64(word_count)
    while depth >= 0:
        node = next_node[depth]
        siblings_end = end_node[depth]
        slot = next_slot[depth]
        next_node[depth] += 1
        next_slot[depth] += 1
        child_size = np.int64(table[SIZE, node]) + 1
        min_count = shared_min_count[0]
        if node == siblings_end - 1:
            depth -= 1
        elif table[COUNT, node] >= min_count:
            if node_count + siblings_end - node - 1 > table.shape[1] or child_size > MAX_SIZE:
                return _OVERFLOW
            first_child = node_count
            node_offset = bitset_offsets[slot]
            parent_count = table[COUNT, table[PARENT, node]]
            first_child_slot = slot + siblings_end - node
            for sibling in range(node + 1, siblings_end):
                child_slot = np.uint64(first_child_slot + node_count - first_child)
                sibling_offset = bitset_offsets[np.uint64(slot + sibling - node)]
                child_offset = child_slot * stride
                if table[COUNT, np.uint64(sibling)] == parent_count:
                    count = np.int64(table[COUNT, node])
                    child_offset = node_offset
                elif table[COUNT, node] == parent_count:
                    count = np.int64(table[COUNT, sibling])
                    child_offset = sibling_offset
                else:
                    count = np.int64(0)
                    for word in range(stride):
                        intersection = bitsets[node_offset + word] & bitsets[sibling_offset + word]
                        bitsets[child_offset + word] = intersection
                        count += popcount(intersection)
                if count >= min_count:
                    bitset_offsets[child_slot] = child_offset
                    node_count = _append_node(
                        table, node_count, node, np.int64(table[ITEM, sibling]), count, child_size
                    )
            if node_count - first_child > 1 and child_size < max_length:
                depth += 1
                next_node[depth] = first_child
                end_node[depth] = node_count
                next_slot[depth] = first_child_slot
    return node_count
