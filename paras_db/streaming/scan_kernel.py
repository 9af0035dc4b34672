"""CARMA's loop over baskets, for both phases.

A basket's subsets are visited level by level, in order of length. The terms used here are:

- *pairable item*: an item of the basket whose count is high enough to be in a stored pair;
- *rank*: the index of a pairable item among those of the basket, in order of item number;
- *entry*: a subset of the basket that was stored before this basket;
- *links* of an entry: the indexes of the entries that have one item less;
- *mask* of an entry: a bit set of the ranks that extend it to another entry;
- *candidate*: an entry plus one item, such that all proper subsets are entries.

The intersection of the masks of an entry's links gives exactly its candidates, so the hash table
is searched for nothing else. Indexes are unsigned, which spares Numba's check for negative ones.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from paras_db.model.thresholds import compute_min_count
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, UInt64s
from paras_db.runtime.intrinsics import popcount, prefetch
from paras_db.runtime.jit import compile_helper, compile_kernel
from paras_db.streaming.lattice import (
    Integer,
    Lattice,
    Records,
    compute_bucket,
    find_in_bucket,
    prune_lattice,
)

_MAX_WORK_PER_CALL = 4_000_000
"""Some hundredths of a second, after which the caller can redraw or handle Ctrl-C."""
_PREFETCH_DISTANCE = 32
"""In nodes, ahead of the last insertion."""

_ENTRY = np.dtype(
    [
        ("node", np.uint32),
        ("rank", np.uint32),  # Of its last item.
        ("count_high", np.int64),  # A copy of the node's, including this basket.
    ],
    align=True,
)
_CANDIDATE = np.dtype(
    [
        ("entry", np.uint32),  # The entry that it extends.
        ("rank", np.uint32),  # Of the item that it adds.
        ("bucket", np.uint32),
        ("bucket_head", np.uint32),  # The first node of the bucket before this level's insertions.
    ]
)
_ONE = np.uint64(1)
_ALL_BITS = ~np.uint64(0)

_compute_min_count = compile_helper(compute_min_count)


class ScanBuffers(NamedTuple):
    """Working memory for one basket. Below, `capacity` and `max_items` follow from `max_work`."""

    entries: Records
    """Shape (capacity,), dtype _ENTRY, level by level. Entry 0 is the empty itemset."""
    links: UInt32s
    """Shape (2 * capacity,): k consecutive values for each entry of k items."""
    masks: UInt64s
    """Shape (capacity,): `Level.word_count` consecutive words for each entry."""
    first_children: UInt32s
    """Parallel to `masks`: the entry for the lowest set bit. Those for higher bits follow it."""
    candidates: Records
    """Shape (capacity,), dtype _CANDIDATE: those of the current level."""
    items_by_rank: UInt32s
    """Shape (max_items,)."""
    pairable: UInt32s
    """Shape (2, max_items): pairable items in basket order, and their nodes."""

    @classmethod
    def allocate(cls, max_work: int) -> Self:
        """Return buffers for any basket whose work is at most `max_work`."""
        max_items = math.isqrt(2 * max_work) + 2  # The pairs of this many items exceed `max_work`.
        capacity = max_work + 2 * max_items
        return cls(
            entries=np.empty(capacity, _ENTRY),
            links=np.empty(2 * capacity, np.uint32),
            masks=np.empty(capacity, np.uint64),
            first_children=np.empty(capacity, np.uint32),
            candidates=np.empty(capacity, _CANDIDATE),
            items_by_rank=np.empty(max_items, np.uint32),
            pairable=np.empty((2, max_items), np.uint32),
        )


class ScanSettings(NamedTuple):
    """The parameters of one call of `scan_baskets`."""

    support: float
    """The threshold of Phase I, which is Hidber's sigma."""
    prune_interval: int
    """In baskets."""
    max_itemsets: int
    max_work: int
    recount_min_count: int
    """0 in Phase I. In Phase II, the minimum count of the result."""


class BasketContext(NamedTuple):
    """The values that are constant while one basket is scanned."""

    number: int
    """Starts at 1."""
    min_count: int
    """The lowest count that meets the threshold, including this basket."""
    ceiling_sum: int
    """floor(S) before this basket; see `ceiling.py`."""
    is_recount: bool
    """True in Phase II."""


class Level(NamedTuple):
    """The entries `start:end`, which have `length` items and links from `first_link` on."""

    length: np.uint64
    start: np.uint64
    end: np.uint64
    first_link: np.uint64
    word_count: np.uint64
    """The number of 64-bit words in each mask."""


@compile_kernel
def scan_baskets(
    lattice: Lattice,
    buffers: ScanBuffers,
    settings: ScanSettings,
    offsets: Int64s,
    items: Int32s,
    ceiling_sums: Int64s,
) -> None:
    """Count a prefix of the baskets into `lattice`, whose `basket_count` shows how many.

    Basket i is `items[offsets[i]:offsets[i + 1]]`, and `ceiling_sums[i]` is floor(S) before it. At
    least one basket is counted if `lattice` has capacity for `max_work` nodes plus that basket's
    items. The scan stops when the capacity or `_MAX_WORK_PER_CALL` is exhausted.
    """
    state = lattice.state[0]
    is_recount = settings.recount_min_count > 0
    total_work = 0
    for index in range(len(offsets) - 1):
        start, end = offsets[index], offsets[index + 1]
        free_capacity = len(lattice.nodes) - state["node_count"]
        if total_work > _MAX_WORK_PER_CALL or free_capacity < settings.max_work + end - start:
            return
        state["basket_count"] += 1
        number = state["basket_count"]
        min_count = settings.recount_min_count or _compute_min_count(settings.support, number)
        state["min_pair_count"] = min(state["min_pair_count"], min_count)
        state["peak_min_count"] = max(state["peak_min_count"], min_count)
        basket = BasketContext(number, min_count, ceiling_sums[index], is_recount)
        pairable_count = _count_items(lattice, buffers.pairable, basket, items, start, end)
        length_cap, work = _count_subsets(
            lattice, buffers, basket, pairable_count, settings.max_work
        )
        total_work += work + end - start

        is_pruning_due = number - state["pruned_at"] >= settings.prune_interval
        is_cap_lowered = length_cap < state["length_cap"]
        bucket_count = np.int64(_ONE << (np.uint64(64) - state["hash_shift"]))
        if is_cap_lowered:
            state["length_cap"], state["cap_lowered_at"] = length_cap, number
        if is_pruning_due:
            state["pruned_at"], state["min_pair_count"] = number, min_count
            prune_lattice(lattice, min_count)
        elif is_cap_lowered or state["node_count"] > bucket_count:
            prune_lattice(lattice, np.int64(0))  # Applies the cap and resizes the hash table.
        while state["node_count"] - 1 - lattice.count_by_length[1] > settings.max_itemsets:
            _drop_longest_itemsets(lattice)


@compile_helper
def _drop_longest_itemsets(lattice: Lattice) -> None:
    """Lower the length cap to one less than the longest stored itemset, and apply it."""
    state = lattice.state[0]
    max_length = state["length_cap"]
    while lattice.count_by_length[max_length] == 0:
        max_length -= 1
    state["length_cap"], state["cap_lowered_at"] = max_length - 1, state["basket_count"]
    prune_lattice(lattice, np.int64(0))


@compile_helper
def _count_items(
    lattice: Lattice, pairable: UInt32s, basket: BasketContext, items: Int32s, start: int, end: int
) -> int:
    """Count or insert each distinct item of `items[start:end]`.

    Writes the pairable items to the buffer `pairable`, as far as they fit. Returns their number.
    """
    nodes, buckets, state = lattice.nodes, lattice.buckets, lattice.state[0]
    root, one = np.uint32(0), np.int64(1)
    pairable_count = 0
    for index in range(np.uint64(start), np.uint64(end)):
        item = np.uint32(items[index])
        previous_basket = lattice.last_basket[item]
        lattice.last_basket[item] = basket.number
        if previous_basket == basket.number:  # The basket repeats the item.
            continue
        bucket = compute_bucket(root, item, state["hash_shift"])
        if previous_basket == 0:
            new_node = state["node_count"]
            _write_node(nodes[new_node], root, item, buckets[bucket], one, one, basket.number)
            buckets[bucket] = new_node
            state["node_count"] += 1
            lattice.count_by_length[1] += 1
            continue
        node = find_in_bucket(nodes, buckets[bucket], root, item)
        if not basket.is_recount:
            nodes[node]["count_high"] += 1
        is_pairable = nodes[node]["count_high"] >= state["min_pair_count"]
        if is_pairable and pairable_count < pairable.shape[1]:
            pairable[0, pairable_count], pairable[1, pairable_count] = item, node
            pairable_count += 1
    return pairable_count


@compile_helper
def _count_subsets(
    lattice: Lattice,
    buffers: ScanBuffers,
    basket: BasketContext,
    pairable_count: int,
    max_work: int,
) -> tuple[Integer, Integer]:
    """Count or insert the basket's subsets of two or more items, as far as `max_work` allows.

    Returns the length cap that the work allows, and the work done. A candidate of k items costs
    k (k - 1) / 2, and an entry costs 1 for each word of its mask after the first. So the work does
    not depend on the order of the items.
    """
    length_cap = lattice.state[0]["length_cap"]
    if length_cap == 1 or pairable_count < 2:
        return length_cap, 0
    if pairable_count * (pairable_count - 1) // 2 > max_work:
        return 1, 0
    level, work = _create_first_level(lattice.nodes, buffers, pairable_count), np.int64(0)
    # A candidate of k + 1 items needs k + 1 entries of k items.
    while np.int64(level.length) < length_cap and level.end - level.start > level.length:
        length = np.int64(level.length)
        work += np.int64((level.end - level.start) * (level.word_count - _ONE))
        work_per_candidate = length * (length + 1) // 2
        max_candidates = (max_work - work) // work_per_candidate
        if max_candidates < 0:
            return length, max_work
        candidate_count = _list_candidates(lattice, buffers, level, np.uint64(max_candidates))
        if candidate_count > np.uint64(max_candidates):
            return length, max_work
        work += np.int64(candidate_count) * work_per_candidate
        level = _count_candidates(lattice, buffers, level, candidate_count, basket)
    return length_cap, work


@compile_helper
def _create_first_level(nodes: Records, buffers: ScanBuffers, pairable_count: int) -> Level:
    """Create an entry for each pairable item, in rank order, and the mask of the empty itemset."""
    pairable = buffers.pairable
    for index in range(np.uint64(pairable_count)):
        item, node, rank = pairable[0, index], pairable[1, index], np.uint32(0)
        # For a few items, counting the smaller ones is faster than sorting: it has no branches.
        for other in range(np.uint64(pairable_count)):
            rank = np.uint32(rank + (pairable[0, other] < item))
        entry = buffers.entries[rank + _ONE]
        entry["node"], entry["rank"], entry["count_high"] = node, rank, nodes[node]["count_high"]
        buffers.items_by_rank[rank] = item
        buffers.links[index] = 0
    word_count = (pairable_count + 63) // 64
    for word in range(word_count):
        unused_bit_count = max(0, 64 * (word + 1) - pairable_count)
        buffers.masks[word] = _ALL_BITS >> np.uint64(unused_bit_count)
        buffers.first_children[word] = 1 + 64 * word
    return Level(_ONE, _ONE, np.uint64(pairable_count + 1), np.uint64(0), np.uint64(word_count))


@compile_helper
def _list_candidates(
    lattice: Lattice, buffers: ScanBuffers, level: Level, max_candidates: np.uint64
) -> np.uint64:
    """Write the candidates that extend `level` to `buffers`, and clear the masks of its entries.

    Returns their number, or `max_candidates` + 1 if there are more than `max_candidates`.
    """
    length, start, end, first_link, word_count = level
    links, masks, hash_shift = buffers.links, buffers.masks, lattice.state[0]["hash_shift"]
    candidate_count = np.uint64(0)
    for index in range(start, end):
        entry, entry_links = buffers.entries[index], first_link + (index - start) * length
        higher_ranks = (_ALL_BITS << _ONE) << np.uint64(entry["rank"] & 63)
        for word in range(np.uint64(entry["rank"] >> 6), word_count):
            extensions = higher_ranks
            higher_ranks = _ALL_BITS  # For the following words.
            for link in range(entry_links, entry_links + length):
                extensions &= masks[links[link] * word_count + word]
            masks[index * word_count + word] = 0
            if candidate_count + np.uint64(popcount(extensions)) > max_candidates:
                return max_candidates + _ONE
            while extensions:
                trailing_zero_count = np.uint64(popcount(~extensions & (extensions - _ONE)))
                rank = word * np.uint64(64) + trailing_zero_count
                extensions &= extensions - _ONE  # Clears the lowest set bit.
                bucket = compute_bucket(entry["node"], buffers.items_by_rank[rank], hash_shift)
                prefetch(lattice.buckets, np.int64(bucket))
                candidate = buffers.candidates[candidate_count]
                candidate["entry"], candidate["rank"], candidate["bucket"] = index, rank, bucket
                candidate_count += _ONE
    return candidate_count


@compile_helper
def _count_candidates(
    lattice: Lattice,
    buffers: ScanBuffers,
    level: Level,
    candidate_count: np.uint64,
    basket: BasketContext,
) -> Level:
    """Count the candidates that are stored, and return them as the next level.

    In Phase I, also insert each other candidate whose subsets all have `basket.min_count`.
    """
    length, start, end, first_link, word_count = level
    nodes, buckets, state = lattice.nodes, lattice.buckets, lattice.state[0]
    entries, links, masks, first_children, candidates, items_by_rank, _ = buffers
    # Searching from the old heads skips this level's insertions, which may overload the table.
    for index in range(candidate_count):
        candidates[index]["bucket_head"] = buckets[candidates[index]["bucket"]]
        prefetch(nodes, np.int64(candidates[index]["bucket_head"]))
    next_first_link = first_link + (end - start) * length
    next_entry, next_link, next_node = end, next_first_link, np.uint64(state["node_count"])
    next_length = np.int64(length + _ONE)
    for index in range(candidate_count):
        candidate = candidates[index]
        prefix, rank, bucket = candidate["entry"], candidate["rank"], candidate["bucket"]
        word, bit = np.uint64(rank >> 6), _ONE << np.uint64(rank & 63)
        parent, item = entries[prefix]["node"], items_by_rank[rank]

        # The candidate's subsets are the prefix, and each link of the prefix plus the new item.
        min_subset_count = entries[prefix]["count_high"]
        prefix_links = first_link + (prefix - start) * length
        for link in range(length):
            mask_index = links[prefix_links + link] * word_count + word
            lower_bit_count = np.uint64(popcount(masks[mask_index] & (bit - _ONE)))
            subset = first_children[mask_index] + lower_bit_count
            links[next_link + link] = subset
            min_subset_count = min(min_subset_count, entries[subset]["count_high"])

        node = find_in_bucket(nodes, candidate["bucket_head"], parent, item)
        if node != 0:
            record = nodes[node]
            if not basket.is_recount:
                record["count_high"] += 1
            elif basket.number < record["first_basket"]:
                record["max_missed"] -= 1  # Raises the lower bound.
            entry, mask_index = entries[next_entry], prefix * word_count + word
            entry["node"], entry["rank"], entry["count_high"] = node, rank, record["count_high"]
            first_children[mask_index] = next_entry - np.uint64(popcount(masks[mask_index]))
            masks[mask_index] |= bit
            links[next_link + length] = prefix
            next_entry += _ONE
            next_link += length + _ONE
        elif min_subset_count >= basket.min_count and not basket.is_recount:
            count_high = min(basket.ceiling_sum + next_length, min_subset_count)
            record, head = nodes[next_node], buckets[bucket]
            _write_node(record, parent, item, head, next_length, count_high, basket.number)
            buckets[bucket] = next_node
            prefetch(nodes, np.int64(next_node) + _PREFETCH_DISTANCE)
            next_node += _ONE
    lattice.count_by_length[next_length] += np.int64(next_node) - state["node_count"]
    state["node_count"] = next_node
    return Level(length + _ONE, end, next_entry, next_first_link, word_count)


@compile_helper
def _write_node(
    node: np.void,
    parent: np.uint32,
    item: np.uint32,
    next_in_bucket: np.uint32,
    length: Integer,
    count_high: Integer,
    basket_number: int,
) -> None:
    """Fill the record `node` for a new itemset, whose count is between 1 and `count_high`."""
    node["parent"], node["item"], node["length"] = parent, item, length
    node["next_in_bucket"] = next_in_bucket
    node["count_high"], node["max_missed"] = count_high, count_high - 1
    node["first_basket"] = basket_number
