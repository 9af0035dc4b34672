"""The itemset lattice: a prefix tree in which each itemset also links to its immediate subsets.

Node numbers and itemset ids depend only on the itemsets, not on the order in which a miner
produced them. Kernels index with unsigned integers, so that Numba omits its check for negative
indexes.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from paras_db.errors import DataError
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.model.prefix_tree import compute_child_offsets
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s, compute_offsets, to_arrow, to_numpy
from paras_db.runtime.formatting import format_itemset
from paras_db.runtime.jit import compile_helper, compile_kernel

Columns = dict[str, NDArray[Any]]
"""A batch of table rows: arrays of equal length, keyed by column name."""


class Nodes(NamedTuple):
    """A prefix tree in breadth-first order. Node 0 is the empty itemset.

    Items are ranks, and ascend along each path. The itemset {r} is node r + 1.
    """

    counts: Int64s
    """By node: the number of baskets that contain the itemset."""
    items: UInt32s
    """By node: the itemset's last item."""
    child_offsets: UInt32s
    """The children of v, in item order, are nodes `child_offsets[v]:child_offsets[v + 1]`."""
    link_ends: Int64s
    """By node: the end of its range of `links`, which has one entry for each of its items."""
    links: UInt32s
    """`links[link_ends[v] - k]` is v without its k-th item from the end. k = 1 gives the parent."""
    sizes: UInt32s
    """By node: the number of items."""


@dataclass(frozen=True)
class Lattice:
    """Linked itemsets, with their ids and the counts that determine redundancy.

    Ids are assigned by descending count, then ascending size, then items. Id 0 is node 0. A level
    is an index into the distinct counts.
    """

    nodes: Nodes
    names: pa.Array
    """The item names, by rank."""
    min_subset_counts: Int64s
    """By node: the minimum count of the itemset minus one item, or 0 for a single item.

    For an antecedent, this gives the simple dominating location of Theorem 1.
    """
    max_superset_counts: Int64s
    """By node: the maximum count of the itemset plus one item, or 0 if it has no superset here.

    For a rule's full itemset, this gives the strict dominating location of Theorem 1.
    """
    node_by_id: UInt32s
    id_by_node: Int32s
    level_counts: Int64s
    """The distinct counts, in descending order."""
    level_by_node: UInt32s
    source_indexes: UInt32s
    """Node v is itemset `source_indexes[v - 1]` of the `ItemsetCounts` that it was built from."""

    @property
    def basket_count(self) -> int:
        """The number of baskets."""
        return int(self.nodes.counts[0])

    def __len__(self) -> int:
        """Return the number of non-empty itemsets."""
        return len(self.node_by_id) - 1

    def get_sorted_items(self) -> tuple[pa.Array, Int64s, Int32s]:
        """Return the sorted item names, and the offsets and item ids of the itemsets from id 1.

        An item id is a 1-based index into the sorted names. Ids ascend within each itemset.
        """
        sorted_names, item_id_by_rank = assign_item_ids(self.names)
        offsets, item_ids = self.get_node_items(self.node_by_id[1:], item_id_by_rank)
        return sorted_names, offsets, item_ids

    def get_itemset_columns(self) -> Columns:
        """Return the scalar columns of the stored itemsets, in id order from id 1."""
        nodes = self.node_by_id[1:]
        return {
            "itemset_id": self.id_by_node[nodes],
            "size": self.nodes.sizes[nodes],
            "support_count": self.nodes.counts[nodes],
            "superset_count": self.max_superset_counts[nodes],
        }

    def get_node_items(self, nodes: UInt32s, item_id_by_rank: Int32s) -> tuple[Int64s, Int32s]:
        """Return the offsets and item ids of `nodes`, with ascending ids within each itemset."""
        offsets = compute_offsets(self.nodes.sizes[nodes])
        return offsets, _collect_item_ids(self.nodes, nodes, item_id_by_rank, offsets)


def assign_item_ids(names: pa.Array) -> tuple[pa.Array, Int32s]:
    """Return `names` sorted, and for each input name its 1-based index in the sorted array."""
    order = to_numpy(pc.array_sort_indices(names))
    item_ids = np.empty(len(order), np.int32)
    item_ids[order] = np.arange(1, len(order) + 1)
    return names.take(to_arrow(order)), item_ids


def build_lattice(itemsets: ItemsetCounts) -> Lattice:
    """Link `itemsets` to their subsets, and assign their ids and levels.

    Items without a one-item itemset are dropped, and the remaining ranks are made consecutive.

    Raises:
        DataError: A subset is missing, or has a lower count than its superset.
    """
    present_ranks = np.sort(itemsets.items[itemsets.sizes == 1])
    dense_ranks = np.zeros(len(itemsets.names), np.uint32)
    dense_ranks[present_ranks] = np.arange(len(present_ranks))
    names = itemsets.names.take(to_arrow(present_ranks))

    order, parents = _sort_breadth_first(itemsets)
    sizes = np.append(np.uint32(0), itemsets.sizes[order].astype(np.uint32))
    node_count = len(sizes)
    link_ends = np.cumsum(sizes, dtype=np.int64)
    nodes = Nodes(
        counts=np.append(itemsets.basket_count, itemsets.counts[order].astype(np.int64)),
        items=np.append(np.uint32(0), dense_ranks[itemsets.items[order]]),
        child_offsets=compute_child_offsets(parents, node_count),
        link_ends=link_ends,
        links=np.empty(link_ends[-1], np.uint32),
        sizes=sizes,
    )
    min_subset_counts, max_superset_counts = np.zeros((2, node_count), np.int64)
    invalid_node, index_from_end = _link_subsets(
        nodes, parents, min_subset_counts, max_superset_counts
    )
    if invalid_node:
        raise _make_invalid_link_error(nodes, parents, names, invalid_node, index_from_end)

    node_by_id = _sort_by_descending_count(nodes.counts)
    id_by_node = np.empty(node_count, np.int32)
    id_by_node[node_by_id] = np.arange(node_count, dtype=np.int32)
    count_by_id = nodes.counts[node_by_id]
    is_level_start = np.append(True, count_by_id[1:] != count_by_id[:-1])
    level_by_id = np.cumsum(is_level_start, dtype=np.uint32) - 1
    return Lattice(
        nodes=nodes,
        names=names,
        min_subset_counts=min_subset_counts,
        max_superset_counts=max_superset_counts,
        node_by_id=node_by_id,
        id_by_node=id_by_node,
        level_counts=count_by_id[is_level_start],
        level_by_node=level_by_id[id_by_node],
        source_indexes=order.astype(np.uint32),
    )


def _sort_by_descending_count(counts: Int64s) -> UInt32s:
    """Return the indexes that sort `counts` stably in descending order. `counts[0]` is the maximum.

    This is an LSD radix sort with 16-bit digits, which NumPy's stable sort handles in linear time.
    """
    keys = counts[0] - counts
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    for shift in range(16, int(keys.max()).bit_length(), 16):
        digits = (keys >> shift).astype(np.uint16)
        order = order[np.argsort(digits[order], kind="stable")]
    return order.astype(np.uint32)


def _sort_breadth_first(itemsets: ItemsetCounts) -> tuple[Int64s, Int64s]:
    """Return, for each node from 1, its index in `itemsets` and its parent node.

    Nodes are ordered by size, then parent node, then last item.
    """
    order = np.argsort(itemsets.sizes.astype(np.uint16), kind="stable")
    # The extra last element maps the parent index -1 to node 0.
    node_by_index = np.zeros(len(itemsets) + 1, np.int64)
    size_ends = np.cumsum(np.bincount(itemsets.sizes))
    for start, end in pairwise(size_ends):
        indexes = order[start:end]  # A view: assigning to it updates `order`.
        keys = node_by_index[itemsets.parents[indexes]] * len(itemsets.names)
        keys += itemsets.items[indexes]
        indexes[:] = indexes[np.argsort(keys, kind="stable")]
        node_by_index[indexes] = np.arange(start + 1, end + 1)
    return order, node_by_index[itemsets.parents[order]]


def _make_invalid_link_error(
    nodes: Nodes, parents: Int64s, names: pa.Array, node: int, index_from_end: int
) -> DataError:
    """Build the error for a subset of `node` that is missing or has a lower count.

    The subset omits the item at the 1-based `index_from_end`.
    """
    reversed_names = []
    ancestor = node
    while ancestor:
        reversed_names.append(names[int(nodes.items[ancestor])].as_py())
        ancestor = parents[ancestor - 1]
    itemset_text = format_itemset(reversed_names)
    subset_text = format_itemset(
        reversed_names[: index_from_end - 1] + reversed_names[index_from_end:]
    )
    subset = nodes.links[nodes.link_ends[node] - index_from_end]
    if subset == 0 and len(reversed_names) > 1:
        return make_missing_subset_error(itemset_text, subset_text)
    if subset == 0:
        return DataError(
            "{itemset} has the count {count:,}, but the number of baskets is only "
            "{basket_count:,}.",
            hint="Correct the counts or {option.baskets}.",
            code="count_exceeds_baskets",
            itemset=itemset_text,
            count=int(nodes.counts[node]),
            basket_count=int(nodes.counts[0]),
        )
    return DataError(
        "{itemset} has the count {count:,}, but its subset {subset} has only {subset_count:,}.",
        hint="Correct the counts.",
        code="count_exceeds_subset",
        itemset=itemset_text,
        count=int(nodes.counts[node]),
        subset=subset_text,
        subset_count=int(nodes.counts[subset]),
    )


def make_missing_subset_error(itemset_text: str, subset_text: str) -> DataError:
    """Build the error for input that lists an itemset but not one of its subsets."""
    return DataError(
        "{itemset} is listed without its subset {subset}.",
        hint="List every frequent itemset, not only the closed or maximal ones.",
        code="missing_subset",
        itemset=itemset_text,
        subset=subset_text,
    )


@compile_helper
def find_child(
    child_offsets: UInt32s, items: UInt32s, node: np.uint32, item: np.uint32
) -> np.uint32:
    """Return the child of `node` that adds `item`, or 0 if there is none.

    `item` must be greater than every item of `node`. The arrays are the fields of `Nodes`.
    """
    if node == 0:
        return np.uint32(item + 1)
    low = np.uint64(child_offsets[node])
    length = child_offsets[node + np.uint32(1)] - low
    if length == 0:
        return np.uint32(0)
    # Binary search. Multiplying by the comparison avoids an unpredictable branch.
    while length > 1:
        half = length >> np.uint64(1)
        low += half * np.uint64(items[low + half] <= item)
        length -= half
    return np.uint32(low if items[low] == item else np.uint64(0))


@compile_kernel
def _link_subsets(
    nodes: Nodes, parents: Int64s, min_subset_counts: Int64s, max_superset_counts: Int64s
) -> tuple[int, int]:
    """Fill `nodes.links`, and the two zero-initialized count arrays of `Lattice`.

    `parents[v - 1]` is the parent of node v. Returns (0, 0) on success. If a subset is missing or
    has a lower count, returns the node and the omitted item's 1-based index from the end.
    """
    counts, items, child_offsets, link_ends, links, sizes = nodes
    for node in range(1, len(counts)):
        parent = parents[node - 1]
        min_subset_count = counts[0]
        for index_from_end in range(1, np.int64(sizes[node]) + 1):
            subset = np.uint32(parent)
            if index_from_end > 1:
                # Omit the same item from the parent, which is already linked; add the last item.
                prefix = links[link_ends[parent] - index_from_end + 1]
                subset = find_child(child_offsets, items, prefix, items[node])
            links[link_ends[node] - index_from_end] = subset
            if (subset == 0 and parent != 0) or counts[subset] < counts[node]:
                return node, index_from_end
            min_subset_count = min(min_subset_count, counts[subset])
            max_superset_counts[subset] = max(max_superset_counts[subset], counts[node])
        min_subset_counts[node] = min_subset_count if parent else 0
    return 0, 0


@compile_kernel
def _collect_item_ids(
    nodes: Nodes, selected_nodes: UInt32s, item_id_by_rank: Int32s, offsets: Int64s
) -> Int32s:
    """Return an array with the sorted item ids of `selected_nodes[i]` at `offsets[i]`."""
    item_ids = np.empty(offsets[-1], np.int32)
    items, link_ends, links = nodes.items, nodes.link_ends, nodes.links
    for index in range(len(selected_nodes)):
        node = selected_nodes[index]
        start = offsets[index]
        # Follow the parents to the root, and insertion-sort each item.
        for end in range(start, offsets[index + 1]):
            item_id = item_id_by_rank[items[node]]
            insert_index = end
            while insert_index > start and item_ids[insert_index - 1] > item_id:
                item_ids[insert_index] = item_ids[insert_index - 1]
                insert_index -= 1
            item_ids[insert_index] = item_id
            node = links[link_ends[node] - 1]
    return item_ids
