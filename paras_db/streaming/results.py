"""The itemsets and rules of a lattice at one moment, as Arrow tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.mining.precomputed import build_itemset_tree
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import to_arrow
from paras_db.streaming.item_filter import FilterMasks
from paras_db.streaming.item_names import decode_itemsets, to_name_lists
from paras_db.streaming.lattice import Lattice
from paras_db.streaming.rules import ANTECEDENT, CERTAIN, CONSEQUENT, ITEMSET, MEASURES, find_rules

_ITEMSETS_PER_CHUNK = 1 << 16
"""Names are decoded in chunks, because one Arrow string array holds at most 2 GB."""


@dataclass(frozen=True)
class LatticeView:
    """A lattice with its item names and thresholds. Valid until the stream counts a basket."""

    lattice: Lattice
    names: pa.Array
    """Indexed by item number."""
    min_count: int
    min_confidence: float

    def list_itemsets(self) -> pa.Table:
        """Return the table of `Stream.itemsets`, in order of insertion."""
        nodes = self.lattice.stored_nodes
        # Single items are inserted in the order of their basket, which is arbitrary for a set.
        item_order = np.where(nodes["length"] == 1, nodes["item"], 0)
        order = np.lexsort((item_order, nodes["length"], nodes["first_basket"]))[1:]  # No root.
        nodes = nodes[order]
        count_high = nodes["count_high"]
        count_low = count_high - nodes["max_missed"]
        return pa.table(
            {
                "items": self._decode_nodes(order),
                "count_low": to_arrow(count_low),
                "count_high": to_arrow(count_high),
                "first_basket": to_arrow(nodes["first_basket"]),
                "certain": to_arrow(count_low >= self.min_count),
                "possible": to_arrow(count_high >= self.min_count),
            }
        )

    def list_rules(self, masks: FilterMasks, sort: str | None, limit: int | None) -> pa.Table:
        """Return the table of `Stream.rules`. The parameters are those of `find_rules`."""
        rules, bounds = find_rules(
            self.lattice, self.min_count, self.min_confidence, masks, sort, limit
        )
        count_high = self.lattice.nodes["count_high"][rules[:, ITEMSET]]
        max_missed = self.lattice.nodes["max_missed"][rules[:, ITEMSET]]
        columns = {
            "antecedent": self._decode_nodes(rules[:, ANTECEDENT]),
            "consequent": self._decode_nodes(rules[:, CONSEQUENT]),
            "count_low": to_arrow(count_high - max_missed),
            "count_high": to_arrow(count_high),
        }
        for index, measure in enumerate(MEASURES):
            columns[f"{measure}_low"] = to_arrow(bounds[:, 2 * index])
            columns[f"{measure}_high"] = to_arrow(bounds[:, 2 * index + 1])
        columns["certain"] = to_arrow(rules[:, CERTAIN] == 1)
        return pa.table(columns)

    def to_itemset_counts(self) -> ItemsetCounts:
        """Return the frequent itemsets as a miner would. The lattice must be exact."""
        counts = self.lattice.stored_nodes["count_high"]
        frequent_nodes = np.flatnonzero(counts >= self.min_count)
        itemsets = decode_itemsets(self.names, *self.lattice.get_node_items(frequent_nodes))
        basket_count = self.lattice.get_state("basket_count")
        return build_itemset_tree(itemsets, counts[frequent_nodes], basket_count).filter_by_count(
            self.min_count
        )

    def _decode_nodes(self, node_indexes: NDArray[Any]) -> pa.ChunkedArray:
        """Return the sorted list of item names of each node."""
        chunks = []
        for start in range(0, len(node_indexes), _ITEMSETS_PER_CHUNK):
            chunk = node_indexes[start : start + _ITEMSETS_PER_CHUNK]
            itemsets = decode_itemsets(self.names, *self.lattice.get_node_items(chunk))
            chunks.append(to_name_lists(itemsets))
        return pa.chunked_array(chunks, pa.list_(pa.string()))
