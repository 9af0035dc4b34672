"""Recovery: an exact lattice mined from the spooled baskets, after Phase I has dropped itemsets."""

import numpy as np

from paras_db.mining.budget import Budget, OverBudgetError
from paras_db.mining.local import LocalMiner
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.runtime.arrays import Int32s
from paras_db.streaming.lattice import NODE, Lattice, Records, to_length_cap


def mine_lattice(
    running: Lattice, dictionary: ItemDictionary, miner: LocalMiner, min_count: int, budget: Budget
) -> Lattice | None:
    """Return an exact lattice of all items and all itemsets with at least `min_count`.

    `running` is the lattice of Phase I, whose single items are always exact, and `miner` has the
    same baskets. Returns None if mining exceeds `budget`.
    """
    try:
        itemsets = miner.mine_itemsets(min_count, budget)
    except OverBudgetError:
        return None
    item_nodes = running.stored_nodes[running.stored_nodes["length"] == 1]
    item_nodes = item_nodes[np.argsort(item_nodes["item"])]
    nodes = _convert_to_nodes(item_nodes, itemsets, dictionary.lookup_ids(itemsets.names))
    state = running.state.copy()
    state["length_cap"], state["cap_lowered_at"] = to_length_cap(miner.max_length), 0
    state["pruned_at"] = state["basket_count"]
    state["min_pair_count"] = state["peak_min_count"] = min_count
    return Lattice.from_nodes(nodes, state, len(dictionary))


def _convert_to_nodes(item_nodes: Records, itemsets: ItemsetCounts, numbers: Int32s) -> Records:
    """Return NODE records: the root, `item_nodes`, and the longer `itemsets` in order of length.

    `item_nodes` is sorted by item number, and `numbers` maps the miner's ranks to item numbers.
    The miner's prefix tree orders an itemset's items by rank and the lattice orders them by number,
    so parents differ. Let the miner have an itemset as P + x, and the lattice have P as Q + y. If
    x > y, the lattice has the itemset as P + x too. Otherwise it has it as (Q + x) + y, and Q + x
    is in the miner's tree.
    """
    # A key identifies a mined itemset by its parent (-1 for none) and its last rank.
    keys = (itemsets.parents + np.int64(1)) * len(numbers) + itemsets.items
    key_order = np.argsort(keys)
    sorted_keys = keys[key_order]
    added_items = numbers[itemsets.items]

    # For each mined itemset: its lattice parent (as a mined itemset), highest item and node index.
    # They start as the values for single items, and are corrected one length at a time.
    parents, highest_items = itemsets.parents.astype(np.int64), added_items.copy()
    node_indexes = 1 + np.searchsorted(item_nodes["item"], added_items)
    levels, node_count = [np.zeros(1, NODE), item_nodes], 1 + len(item_nodes)
    for length in range(2, int(itemsets.sizes.max(initial=0)) + 1):
        level = np.flatnonzero(itemsets.sizes == length)
        reordered = level[added_items[level] < highest_items[parents[level]]]  # x < y
        prefixes = parents[reordered]  # P
        parent_keys = (parents[prefixes] + 1) * len(numbers) + itemsets.items[reordered]  # Q + x
        parents[reordered] = key_order[np.searchsorted(sorted_keys, parent_keys)]
        highest_items[reordered] = highest_items[prefixes]

        level = level[np.lexsort((highest_items[level], node_indexes[parents[level]]))]
        node_indexes[level] = node_count + np.arange(len(level))
        nodes = np.zeros(len(level), NODE)
        nodes["parent"], nodes["item"] = node_indexes[parents[level]], highest_items[level]
        nodes["length"], nodes["first_basket"] = length, 1
        nodes["count_high"] = itemsets.counts[level]
        levels.append(nodes)
        node_count += len(nodes)
    return np.concatenate(levels, dtype=NODE)
