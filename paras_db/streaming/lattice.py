"""CARMA's lattice: a prefix tree of itemsets, indexed by a chained hash table.

Node 0 is the empty itemset. Every other node is its parent's itemset plus one item with a higher
number, and has a higher index than its parent. Every subset of a stored itemset is stored, with
count bounds at least as high.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, compute_offsets
from paras_db.runtime.jit import compile_helper, compile_kernel

Records: TypeAlias = NDArray[Any]
"""A one-dimensional array with a structured dtype."""
Integer: TypeAlias = int | np.int64

MAX_LENGTH_CAP = 63
"""Stands for no cap: a basket would have to visit all subsets of 63 items to reach it."""

NODE = np.dtype(
    [
        ("parent", np.uint32),  # The node of this itemset without `item`.
        ("item", np.uint32),  # The highest item number in the itemset.
        ("next_in_bucket", np.uint32),  # The next node in the hash bucket, or 0.
        ("length", np.uint32),
        ("count_high", np.int64),  # Hidber's count + maxMissed.
        ("max_missed", np.int64),  # Hidber's maxMissed: a bound on occurrences before insertion.
        ("first_basket", np.int64),  # Hidber's firstTrans: the basket that inserted the node.
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("node_count", np.int64),  # Includes the root.
        ("basket_count", np.int64),
        ("pruned_at", np.int64),  # The basket number of the last periodic pruning.
        ("min_pair_count", np.int64),  # No item with a lower count is in a stored pair.
        ("peak_min_count", np.int64),  # Only itemsets with a lower count were pruned or rejected.
        ("length_cap", np.int64),
        ("cap_lowered_at", np.int64),  # The last basket that lowered `length_cap`, or 0.
        ("hash_shift", np.uint64),  # The table is the first 2 ** (64 - hash_shift) buckets.
    ],
    align=True,
)
_BUCKETS_PER_NODE = 8
"""Allocated buckets. `prune_lattice` uses between 4 and 8 for each node."""


class Lattice(NamedTuple):
    """The arrays of a lattice. Spare capacity is never written, so it uses no physical memory."""

    nodes: Records
    """Shape (capacity,), dtype NODE. The first `node_count` are in use."""
    buckets: UInt32s
    """Shape (8 * capacity,): the first node of each hash bucket, or 0."""
    state: Records
    """Shape (1,), dtype STATE. It is an array so that kernels can modify it."""
    count_by_length: Int64s
    """Shape (MAX_LENGTH_CAP + 1,): the number of stored itemsets of each length."""
    last_basket: Int64s
    """By item number: the last basket that contained it, -1 if unknown, or 0 if it has no node."""

    @classmethod
    def create_empty(cls, length_cap: int) -> Self:
        """Return a lattice that has only the root."""
        state = np.zeros(1, STATE)
        state["length_cap"] = length_cap
        return cls.from_nodes(np.zeros(1, NODE), state, 0)

    @classmethod
    def from_nodes(cls, nodes: Records, state: Records, item_count: int) -> Self:
        """Return a lattice with copies of `nodes` and `state`, for `item_count` item numbers."""
        last_basket = np.zeros(item_count, np.int64)
        last_basket[nodes["item"][nodes["length"] == 1]] = -1
        lattice = cls(
            nodes=nodes.copy(),
            buckets=np.empty(_BUCKETS_PER_NODE * len(nodes), np.uint32),
            state=state.copy(),
            count_by_length=np.zeros(MAX_LENGTH_CAP + 1, np.int64),
            last_basket=last_basket,
        )
        lattice.state["node_count"] = len(nodes)
        prune_lattice(lattice, 0)  # Builds the hash table and `count_by_length`.
        return lattice

    def get_state(self, field: str) -> int:
        """Return the value of one field of STATE."""
        return int(self.state[field][0])

    @property
    def stored_nodes(self) -> Records:
        """A view of the nodes in use, including the root."""
        return self.nodes[: self.get_state("node_count")]

    @property
    def max_stored_length(self) -> int:
        """The length of the longest stored itemset."""
        return int(np.flatnonzero(self.count_by_length).max(initial=0))

    def ensure_capacity(self, extra_node_count: int, item_count: int) -> Self:
        """Return a lattice that fits `extra_node_count` more nodes and `item_count` item numbers.

        The result shares arrays with this lattice, and replaces it.
        """
        lattice, node_count = self, self.get_state("node_count")
        if item_count > len(self.last_basket):
            lattice = lattice._replace(last_basket=np.pad(self.last_basket, (0, item_count)))
        if node_count + extra_node_count > len(self.nodes):
            capacity = 1 << (node_count + extra_node_count).bit_length()
            nodes = np.empty(capacity, NODE)
            nodes[:node_count] = self.stored_nodes
            buckets = np.empty(_BUCKETS_PER_NODE * capacity, np.uint32)
            bucket_count = 1 << (64 - self.get_state("hash_shift"))
            buckets[:bucket_count] = self.buckets[:bucket_count]
            lattice = lattice._replace(nodes=nodes, buckets=buckets)
        return lattice

    def copy_for_recount(self) -> Self:
        """Return a copy with the same itemsets and bounds, and a basket count of 0."""
        copy = self.from_nodes(self.stored_nodes, self.state, len(self.last_basket))
        copy.state["basket_count"] = copy.state["pruned_at"] = 0
        return copy

    def needs_recovery(self, min_count: int) -> bool:
        """Return whether a lowered cap or a higher threshold dropped itemsets with `min_count`."""
        is_cap_lowered = self.get_state("cap_lowered_at") > 0
        return is_cap_lowered or self.get_state("peak_min_count") > min_count

    def can_lack_itemset(self, min_count: int, missed_counts: Int64s) -> bool:
        """Return whether an itemset with `min_count` may be absent although no recovery is needed.

        `missed_counts` has, for each stored node, a bound on its occurrences before its insertion.
        The last basket that contained an absent frequent itemset skipped it because a subset was
        not stored yet. That basket inserted the subset, which had occurred at least
        `min_count` - 1 times before, and is still stored.
        """
        lengths = self.stored_nodes["length"][missed_counts >= min_count - 1]
        return bool(((lengths > 0) & (lengths < self.get_state("length_cap"))).any())

    def get_node_items(self, node_indexes: NDArray[Any]) -> tuple[Int64s, Int32s]:
        """Return `(offsets, items)`; `items[offsets[i]:offsets[i + 1]]` are those of node i.

        `node_indexes` has shape (n,) and excludes the root. Item numbers descend within a node.
        """
        offsets = compute_offsets(self.nodes["length"][node_indexes])
        items = np.empty(offsets[-1], np.int32)
        positions = offsets[:-1]
        while len(node_indexes):
            items[positions] = self.nodes["item"][node_indexes]
            parents = self.nodes["parent"][node_indexes]
            has_more_items = parents > 0
            node_indexes, positions = parents[has_more_items], positions[has_more_items] + 1
        return offsets, items


def to_length_cap(max_length: int | None) -> int:
    """Return the value of `length_cap` for the option `max_length`."""
    return min(max_length or MAX_LENGTH_CAP, MAX_LENGTH_CAP)


@compile_helper
def compute_bucket(parent: np.uint32, item: np.uint32, hash_shift: np.uint64) -> np.uint64:
    """Return the hash bucket of the child of `parent` that adds `item`."""
    key = (np.uint64(parent) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(item)
    return (key * np.uint64(0xD6E8FEB86659FD93)) >> hash_shift


@compile_helper
def find_in_bucket(
    nodes: Records, node: np.uint32, parent: np.uint32, item: np.uint32
) -> np.uint32:
    """Return the child of `parent` that adds `item`, or 0. The bucket starts at `node`."""
    while node != 0 and (nodes[node]["parent"] != parent) | (nodes[node]["item"] != item):
        node = nodes[node]["next_in_bucket"]
    return node


@compile_kernel
def prune_lattice(lattice: Lattice, min_count: Integer) -> UInt32s:
    """Drop itemsets of two or more items that exceed the length cap or cannot have `min_count`.

    The other nodes keep their order. Returns the new index of each old node, or 0 if it is dropped.
    """
    nodes, state = lattice.nodes, lattice.state[0]
    old_count, length_cap = state["node_count"], state["length_cap"]
    new_indexes = np.empty(old_count, np.uint32)
    new_indexes[0], new_count = 0, np.uint64(1)
    for index in range(np.uint64(1), np.uint64(old_count)):
        node = nodes[index]
        parent, length = new_indexes[node["parent"]], node["length"]
        # The outcome is unpredictable, so avoid branches: copy each node, and advance if it stays.
        qualifies = (node["count_high"] >= min_count) & (length <= length_cap) & (parent != 0)
        is_retained = np.uint64((length == 1) | qualifies)
        new_indexes[index] = new_count * is_retained
        nodes[new_count] = node
        nodes[new_count]["parent"] = parent
        new_count += is_retained
    state["node_count"] = new_count
    _rebuild_hash_table(lattice)
    return new_indexes


@compile_helper
def _rebuild_hash_table(lattice: Lattice) -> None:
    """Size the hash table for the stored nodes, insert them, and recompute `count_by_length`."""
    nodes, buckets, state = lattice.nodes, lattice.buckets, lattice.state[0]
    count_by_length = lattice.count_by_length
    bucket_count, hash_shift = 2, np.uint64(63)
    while bucket_count < 4 * state["node_count"]:
        bucket_count, hash_shift = 2 * bucket_count, hash_shift - np.uint64(1)
    state["hash_shift"] = hash_shift
    # Loops compile much faster than slice assignments.
    for index in range(bucket_count):
        buckets[index] = 0
    for length in range(len(count_by_length)):
        count_by_length[length] = 0
    for index in range(np.uint64(1), np.uint64(state["node_count"])):
        node = nodes[index]
        bucket = compute_bucket(node["parent"], node["item"], hash_shift)
        node["next_in_bucket"], buckets[bucket] = buckets[bucket], index
        count_by_length[node["length"]] += 1
