"""The baseline of Aggarwal and Yu: store itemsets, and make non-redundant rules at query time.

It returns the same columns as `Index.rules`, with item names and measures. It uses compiled code,
the lattice of paras-db, and a file of plain arrays that needs no decoding.
"""

import numba
import numpy as np
import pyarrow as pa

from paras_db.model.thresholds import compute_min_count
from paras_db.rules.lattice import Nodes, build_lattice
from paras_db.rules.splits import allocate_splits, split_itemset


def save_lattice(itemsets, path):
    """Write the lattice of `itemsets` to `path` as NumPy arrays."""
    lattice = build_lattice(itemsets)
    names, offsets, item_ids = lattice.get_sorted_items()
    ids = {"node_by_id": lattice.node_by_id, "id_by_node": lattice.id_by_node}
    item_arrays = {"names": np.array(names.to_pylist()), "offsets": offsets, "item_ids": item_ids}
    np.savez(path, **lattice.nodes._asdict(), **ids, **item_arrays)


class AdjacencyLattice:
    """A lattice of itemsets, loaded from a file that `save_lattice` wrote."""

    def __init__(self, path):
        with np.load(path) as arrays:
            self.nodes = Nodes(*(arrays[name] for name in Nodes._fields))
            self.node_by_id, self.id_by_node = arrays["node_by_id"], arrays["id_by_node"]
            self.names = pa.array(arrays["names"])
            self.itemsets = pa.LargeListArray.from_arrays(arrays["offsets"], arrays["item_ids"] - 1)
        self.descending_counts = self.nodes.counts[self.node_by_id]

    def find_non_redundant_rules(self, support, confidence):
        """Return a table of the non-redundant rules at these thresholds."""
        counts = self.nodes.counts
        infrequent_count = np.searchsorted(
            self.descending_counts[::-1], compute_min_count(support, counts[0])
        )
        frequent_nodes = self.node_by_id[1 : len(counts) - infrequent_count]
        itemset_nodes, *sides = _find_boundary_rules(self.nodes, frequent_nodes, confidence)
        item_id_lists = (self.itemsets.take(self.id_by_node[side] - 1) for side in sides)
        name_lists = (
            pa.LargeListArray.from_arrays(item_lists.offsets, self.names.take(item_lists.values))
            for item_lists in item_id_lists
        )
        measures = _compute_measures(
            counts[itemset_nodes], counts[sides[0]], counts[sides[1]], counts[0]
        )
        return pa.table(dict(zip(["antecedent", "consequent"], name_lists, strict=True)) | measures)


@np.errstate(divide="ignore")
def _compute_measures(x, a, b, n):
    """Return the measure columns from the itemset, antecedent, consequent and basket counts."""
    excess, expected_misses = x * n - a * b, a * (n - b)
    return {
        "support": x / n,
        "confidence": x / a,
        "lift": x * n / (a * b),
        "support_count": x,
        "antecedent_count": a,
        "consequent_count": b,
        "antecedent_support": a / n,
        "consequent_support": b / n,
        "leverage": excess / (n * n),
        "conviction": np.where(x == a, np.inf, expected_misses / (n * (a - x))),
        "jaccard": x / (a + b - x),
        "cosine": x / np.sqrt(a * b),
        "kulczynski": x * (a + b) / (2 * a * b),
        "certainty": excess / expected_misses.clip(1),
        "zhangs_metric": excess / np.maximum(x * (n - a), a * (b - x)).clip(1),
    }


@numba.njit
def _find_boundary_rules(nodes, frequent_nodes, confidence):
    """Return the itemset, antecedent and consequent nodes of the non-redundant rules.

    A rule is kept if no subset of its antecedent and no superset of its itemset meets `confidence`.
    """
    counts, link_ends, links, sizes = nodes.counts, nodes.link_ends, nodes.links, nodes.sizes
    max_superset_counts = np.zeros(len(counts), np.int64)
    for node in frequent_nodes:
        for subset in links[link_ends[node] - sizes[node] : link_ends[node]]:
            max_superset_counts[subset] = max(max_superset_counts[subset], counts[node])
    splits, itemsets = allocate_splits(nodes), []
    antecedents, consequents = [], []
    for node in frequent_nodes:
        for split in range(1, split_itemset(nodes, node, confidence, splits, np.bool_(True))):
            antecedent = splits[0][split]
            is_boundary = (
                max_superset_counts[node] == 0
                or max_superset_counts[node] / counts[antecedent] < confidence
            )
            for link in range(link_ends[antecedent] - sizes[antecedent], link_ends[antecedent]):
                is_boundary = is_boundary and (
                    links[link] == 0 or counts[node] / counts[links[link]] < confidence
                )
            if is_boundary:
                itemsets.append(node)
                antecedents.append(antecedent)
                consequents.append(splits[1][split])
    return np.array(itemsets), np.array(antecedents), np.array(consequents)
