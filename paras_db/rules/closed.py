"""Closed itemsets, and closure lookups that give the count of any frequent itemset.

An itemset's closure is the set of items in every basket that contains the itemset, so both have
the same count. A closed itemset is its own closure. A generator has a lower count than each of
its non-empty proper subsets.
"""

from typing import NamedTuple

import numpy as np

from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.rules.lattice import Lattice, Nodes, find_child
from paras_db.rules.materialized import ItemsetPool
from paras_db.runtime.arrays import (
    Bools,
    Int32s,
    Int64s,
    Integer,
    UInt32s,
    UInt64s,
    to_arrow,
    to_numpy,
)
from paras_db.runtime.jit import compile_helper

_MAX_CACHE_SIZE = 1 << 23


class ClosedItemsets(NamedTuple):
    """The closed itemsets by descending count, followed by an entry for the empty itemset.

    A closure index is an index into this sequence.
    """

    offsets: Int64s
    """Closed itemset c is `items[offsets[c]:offsets[c + 1]]`."""
    items: UInt32s
    """The lattice's ranks, ascending within each itemset."""
    counts: Int64s
    """By closure index: the count."""
    generators: UInt32s
    """By closure index: the node of one of its shortest generators."""
    closure_by_node: Int32s
    """By lattice node: the index of its closure."""
    is_generator: Bools
    """By lattice node: whether it is a generator."""
    extension_cache: UInt64s
    """A direct-mapped cache of the results of `compute_extended_closure`.

    The key is `closure * item_count + item`. An entry has a tag (the key's high bits plus 1, so 0
    is empty) in its upper half and the result in its lower half. It is a single word, so threads
    can share the cache without a lock.
    """


def find_closed_itemsets(
    generators: ItemsetCounts, lattice: Lattice
) -> tuple[ClosedItemsets, ItemsetPool]:
    """Return the distinct closures of `generators`, and a pool with the same indexes.

    `generators.extras` must have each itemset's closure, and `lattice` must be built from
    `generators`.
    """
    assert generators.extras is not None
    nodes = lattice.nodes
    is_generator = (lattice.min_subset_counts > nodes.counts) | (nodes.sizes == 1)

    # The lattice drops the infrequent items, which are the miner's lowest ranks.
    infrequent_count = len(generators.names) - len(lattice.names)
    sorted_nodes = lattice.node_by_id[1:]
    closures = generators.extras.take(to_arrow(lattice.source_indexes[sorted_nodes - 1]))
    pool = ItemsetPool(lattice.names)
    closure_indexes = pool.add_itemsets(
        to_numpy(closures.offsets),
        to_numpy(closures.values) - infrequent_count,
        nodes.counts[sorted_nodes],
    )
    closure_by_node = np.full(len(nodes.counts), len(pool), np.int32)
    closure_by_node[sorted_nodes] = closure_indexes

    # Ids ascend by size within a count, so a closure first occurs at a shortest generator.
    is_first_occurrence = np.diff(np.maximum.accumulate(closure_indexes), prepend=-1) > 0
    offsets, items = pool.get_itemsets()
    cache_key_count = (len(pool) + 1) * len(lattice.names)
    cache_size = min(_MAX_CACHE_SIZE, 1 << cache_key_count.bit_length())
    closed = ClosedItemsets(
        offsets=np.append(offsets, offsets[-1]),
        items=items,
        counts=np.append(pool.counts, lattice.basket_count),
        generators=np.append(sorted_nodes[is_first_occurrence], np.uint32(0)),
        closure_by_node=closure_by_node,
        is_generator=is_generator,
        extension_cache=np.zeros(cache_size, np.uint64),
    )
    return closed, pool


@compile_helper
def find_generator_subsets(
    nodes: Nodes, is_generator: Bools, itemset: UInt32s, subsets: UInt32s, sibling_ends: UInt32s
) -> int:
    """Write the nodes of all generators within `itemset` to `subsets`, and return their number.

    `itemset` is ascending ranks. Generators are closed under subsets, so a breadth-first search
    only has to extend each one by the items of its later siblings. `sibling_ends` is scratch for
    the end of each entry's siblings in `subsets`. Both buffers need one element per node.
    """
    items, child_offsets = nodes.items, nodes.child_offsets
    subset_count = np.uint64(len(itemset))
    for item_index in range(subset_count):
        subsets[item_index] = itemset[item_index] + 1
        sibling_ends[item_index] = subset_count
    index = np.uint64(0)
    while index < subset_count:
        node = subsets[index]
        first_child = subset_count
        next_index = index + np.uint64(1)
        if child_offsets[node] != child_offsets[node + np.uint32(1)]:
            for sibling in range(next_index, np.uint64(sibling_ends[index])):
                # Branchless filter: always write the child, but advance only for a generator.
                # A missing child is node 0, which is not a generator.
                child = find_child(child_offsets, items, node, items[subsets[sibling]])
                subsets[subset_count] = child
                subset_count += np.uint64(is_generator[child])
            for child_index in range(first_child, subset_count):
                sibling_ends[child_index] = subset_count
        index = next_index
    return int(np.int64(subset_count))


@compile_helper
def get_cached_closure(extension_cache: UInt64s, key: Integer) -> int:
    """Return the cached closure index for `key`, or -1. See `ClosedItemsets.extension_cache`.

    Callers try this before `compute_extended_closure`, so that a cache hit does not pay for
    passing that function's many arrays.
    """
    entry = extension_cache[np.uint64(key & (len(extension_cache) - 1))]
    is_hit = entry >> np.uint64(32) == np.uint64(key // _MAX_CACHE_SIZE + 1)
    return int(np.int64(entry & np.uint64(0xFFFFFFFF))) if is_hit else -1


@compile_helper
def compute_extended_closure(
    nodes: Nodes, closed: ClosedItemsets, closure: int, item: Integer, scratch: UInt32s
) -> int:
    """Return and cache the closure index of the closed itemset `closure` plus `item`.

    The union must be frequent. Its closure is that of G + `item` for any generator G of
    `closure`, which in turn is that of the generator with the lowest count within G + `item`.
    `scratch` has shape (3, node count).
    """
    counts, items, child_offsets, link_ends, links, sizes = nodes
    item_count = np.int64(child_offsets[1]) - 1
    key = closure * item_count + item
    result = -1
    for entry in range(closed.offsets[closure], closed.offsets[closure + 1]):
        if closed.items[entry] == item:
            result = closure
    if result < 0:
        # Write G + `item` to `scratch[0]` in ascending order: greater items shift right by one.
        node = closed.generators[closure]
        size = np.int64(sizes[node])
        insert_index = size
        for index in range(size - 1, -1, -1):
            is_greater = items[node] > item
            scratch[0, index + is_greater] = items[node]
            insert_index -= is_greater
            node = links[link_ends[node] - 1]
        scratch[0, insert_index] = item

        # `node` is now the root. Descend to G + `item`, which may itself be in the lattice.
        for index in range(size + 1):
            node = find_child(child_offsets, items, node, scratch[0, index])
            if node == 0:
                break
        if node == 0:
            subset_count = find_generator_subsets(
                nodes, closed.is_generator, scratch[0, : size + 1], scratch[1], scratch[2]
            )
            for index in range(subset_count):
                if counts[scratch[1, index]] <= counts[node]:
                    node = scratch[1, index]
        result = closed.closure_by_node[node]
    tag = np.uint64(key // _MAX_CACHE_SIZE + 1)
    cache_entry = (tag << np.uint64(32)) | np.uint64(result)
    closed.extension_cache[key & (len(closed.extension_cache) - 1)] = cache_entry
    return result
