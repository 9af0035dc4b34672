"""Find the itemsets of a prefix tree that one basket contains, with their items' amounts."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Floats, Int32s, Int64s, UInt32s, to_arrow, to_numpy
from paras_db.runtime.jit import compile_helper

AMOUNT_SCALE = 1e6
"""Amounts are scaled by this and rounded to integers, so a sum does not depend on its order."""


class TreeBaskets(NamedTuple):
    """Basket `b` has the entries `offsets[b]:offsets[b + 1]`.

    Attributes:
        ranks: By entry: its item in the tree's numbering, or -1 if it is not in the tree.
        amounts: By entry: its amount times `AMOUNT_SCALE`.
    """

    offsets: Int64s
    ranks: Int32s
    amounts: Floats

    @classmethod
    def from_batch(cls, batch: BasketBatch, tree_item_names: pa.Array) -> Self:
        """Convert `batch` to the numbering of `tree_item_names`. Missing amounts are 0."""
        name_indexes = pc.index_in(
            batch.names.cast("large_string"), tree_item_names.cast("large_string")
        )
        unknown_rank = to_arrow(np.array([-1], np.int32))[0]  # `pa.scalar` would import pandas.
        ranks = to_numpy(pc.coalesce(name_indexes, unknown_rank))[batch.items]
        amounts = np.zeros(len(ranks)) if batch.amounts is None else batch.amounts
        return cls(batch.offsets, ranks, np.rint(amounts * AMOUNT_SCALE))


class TreeWalk(NamedTuple):
    """A breadth-first prefix tree whose node `i + 1` is item `i` alone, with scratch space.

    Attributes:
        items, child_offsets: The last item of each node, and where its children start.
        nodes, node_amounts: Start with the result of `find_basket_nodes`.
    """

    items: UInt32s
    child_offsets: UInt32s
    last_basket_by_rank: Int64s
    amount_by_rank: Floats
    nodes: UInt32s
    node_amounts: Floats

    @classmethod
    def allocate_for(cls, items: UInt32s, child_offsets: UInt32s) -> Self:
        """Return a walk for one thread and one `TreeBaskets`."""
        item_count = int(child_offsets[1]) - 1
        return cls(
            items,
            child_offsets,
            np.full(item_count, -1, np.int64),
            np.empty(item_count),
            np.empty(len(items), np.uint32),
            np.empty(len(items)),
        )


@compile_helper
def find_basket_nodes(walk: TreeWalk, baskets: TreeBaskets, basket: int) -> int:
    """Write the nodes that `basket` contains, and their amounts, to `walk`. Return their number."""
    items, child_offsets, last_basket_by_rank, amount_by_rank, nodes, node_amounts = walk
    offsets, ranks, amounts = baskets
    node_count = 0
    for entry in range(offsets[basket], offsets[basket + 1]):
        rank = ranks[entry]
        if rank < 0:
            continue
        if last_basket_by_rank[rank] == basket:  # A repeated item counts once, with both amounts.
            amount_by_rank[rank] += amounts[entry]
        else:
            last_basket_by_rank[rank] = basket
            amount_by_rank[rank] = amounts[entry]
            nodes[node_count] = rank + 1
            node_count += 1
    for index in range(node_count):
        node_amounts[index] = amount_by_rank[nodes[index] - 1]
    index = 0
    while index < node_count:
        node = nodes[index]
        for child in range(child_offsets[node], child_offsets[node + 1]):
            child_rank = items[child]
            if last_basket_by_rank[child_rank] == basket:
                nodes[node_count] = child
                node_amounts[node_count] = node_amounts[index] + amount_by_rank[child_rank]
                node_count += 1
        index += 1
    return node_count
