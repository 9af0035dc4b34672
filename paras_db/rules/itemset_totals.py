"""Count known itemsets in arbitrary baskets, and sum the amounts of their items."""

from collections.abc import Iterable, Iterator

import numpy as np

from paras_db.model.dataset import BasketBatch
from paras_db.model.tree_walk import AMOUNT_SCALE, TreeBaskets, TreeWalk, find_basket_nodes
from paras_db.rules.rule_set import RuleSet
from paras_db.runtime.arrays import Floats, Int64s
from paras_db.runtime.jit import compile_kernel
from paras_db.runtime.parallel import map_in_order

_BASKETS_PER_TASK = 8192

_COUNT, _AMOUNT = range(2)
"""The column indexes of a totals array."""


def compute_totals_by_itemset(
    rule_set: RuleSet, batches: Iterable[BasketBatch], threads: int
) -> tuple[Int64s, Floats]:
    """Return each itemset's count in `batches`, and its items' total amount in those baskets.

    The results are indexed by itemset id, and are 0 for the empty itemset.
    """
    items, child_offsets, node_by_id = rule_set.get_prefix_tree()

    def iterate_tasks() -> Iterator[TreeBaskets]:
        for batch in batches:
            baskets = TreeBaskets.from_batch(batch, rule_set.names)
            for start in range(0, len(batch), _BASKETS_PER_TASK):
                yield baskets._replace(offsets=batch.offsets[start : start + _BASKETS_PER_TASK + 1])

    def run_task(baskets: TreeBaskets) -> Floats:
        return _accumulate_totals(TreeWalk.allocate_for(items, child_offsets), baskets)

    totals = np.zeros((len(items), 2))
    for task_totals in map_in_order(run_task, iterate_tasks(), threads):
        totals += task_totals
    counts = totals[node_by_id, _COUNT].astype(np.int64)
    return counts, totals[node_by_id, _AMOUNT] / AMOUNT_SCALE


@compile_kernel
def _accumulate_totals(walk: TreeWalk, baskets: TreeBaskets) -> Floats:
    """Return each node's basket count and total amount, with shape (node count, 2)."""
    nodes, node_amounts = walk.nodes, walk.node_amounts
    totals = np.zeros((len(nodes), 2))
    for basket in range(len(baskets.offsets) - 1):
        for index in range(find_basket_nodes(walk, baskets, basket)):
            totals[nodes[index], _COUNT] += 1
            totals[nodes[index], _AMOUNT] += node_amounts[index]
    return totals
