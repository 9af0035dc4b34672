"""Build the rules of the non-redundant scope: A => X - A for a generator A within a closed X.

Every other rule is dominated by one of these that has the same support and confidence, so it is
redundant at every setting (Theorem 1 of PARAS). The regions equal those of the full index.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from paras_db.model.itemset_counts import ItemsetCounts
from paras_db.rules.closed import ClosedItemsets, find_closed_itemsets, find_generator_subsets
from paras_db.rules.consequents import ConsequentBatch, compute_consequents
from paras_db.rules.lattice import Columns, Lattice, Nodes, build_lattice
from paras_db.rules.materialized import (
    ItemsetPool,
    MaterializedRuleSet,
    ScopeLimitError,
    build_rule_set,
    concatenate_columns,
)
from paras_db.runtime.arrays import Int32s, Int64s, UInt32s
from paras_db.runtime.jit import compile_kernel, grow_array
from paras_db.runtime.parallel import map_in_order

MAX_MEAN_ITEMSET_SIZE = 10
"""A limit of n itemsets also limits the sum of their sizes, to n times this value."""

_MAX_TASKS = 32
_CLOSURES_PER_TASK = 1000
_CONSEQUENT_ITEMS_PER_TASK = 1_000_000


@dataclass(frozen=True)
class GeneratorClosurePairs:
    """The (antecedent, closed itemset) pair of each rule, before its consequent is computed."""

    lattice: Lattice
    """The lattice of the generators."""
    closed: ClosedItemsets
    pool: ItemsetPool
    """Starts with the closed itemsets, at their closure indexes."""
    closures: Int32s
    """By rule: the closure index of its full itemset, in ascending order."""
    antecedents: UInt32s
    """By rule: the node of its antecedent."""
    superset_counts: Int64s
    """By closure index: the maximum count of a frequent proper superset, or 0."""


def find_generator_closure_pairs(
    generators: ItemsetCounts,
    min_confidence: float,
    max_rules: int,
    threads: int,
    report_progress: Callable[[float], None],
) -> GeneratorClosurePairs:
    """Pair each closed itemset with the generators that give a rule at `min_confidence` or above.

    `generators.extras` must have each itemset's closure. The callback receives the completed
    fraction after each task.

    Raises:
        ScopeLimitError: There are more than `max_rules` pairs.
    """
    lattice = build_lattice(generators)
    closed, pool = find_closed_itemsets(generators, lattice)
    closure_count = len(pool)
    closures = np.arange(closure_count, dtype=np.int32)

    def run_task(task_closures: Int32s) -> tuple[UInt32s, Int64s, Int64s]:
        task_rule_counts = np.zeros(len(task_closures), np.int64)
        task_superset_counts = np.zeros(closure_count, np.int64)
        antecedents = _find_antecedents(
            lattice.nodes,
            closed,
            task_closures,
            min_confidence,
            max_rules,
            task_rule_counts,
            task_superset_counts,
        )
        return antecedents, task_rule_counts, task_superset_counts

    antecedent_parts = []
    rule_counts = np.zeros(0, np.int64)  # By closure index, for the completed tasks.
    superset_counts = np.zeros(closure_count, np.int64)
    tasks = np.array_split(closures, min(_MAX_TASKS, 1 + closure_count // _CLOSURES_PER_TASK))
    for antecedents, task_rule_counts, task_superset_counts in map_in_order(
        run_task, tasks, threads
    ):
        antecedent_parts.append(antecedents)
        report_progress(len(antecedent_parts) / len(tasks))
        rule_counts = np.append(rule_counts, task_rule_counts)
        np.maximum(superset_counts, task_superset_counts, out=superset_counts)
        if rule_counts.sum() > max_rules:
            first_over_limit = np.searchsorted(np.cumsum(rule_counts), max_rules, "right")
            raise ScopeLimitError(int(closed.counts[first_over_limit]) + 1, is_rule_limit=True)
    return GeneratorClosurePairs(
        lattice=lattice,
        closed=closed,
        pool=pool,
        closures=closures.repeat(rule_counts),
        antecedents=np.concatenate(antecedent_parts),
        superset_counts=superset_counts,
    )


def build_non_redundant_rules(
    pairs: GeneratorClosurePairs, max_itemsets: int, threads: int
) -> MaterializedRuleSet:
    """Compute the consequents of `pairs`, and return the scope's rule set.

    The rule set also has what findings need: the productive rules with a one-item consequent,
    and the itemsets of their parent rules. This adds itemsets to `pairs.pool`.

    Raises:
        ScopeLimitError: The itemsets to store exceed `max_itemsets`.
    """
    lattice, closed, pool = pairs.lattice, pairs.closed, pairs.pool
    generator_nodes = np.flatnonzero(closed.is_generator).astype(np.uint32)
    ranks = np.arange(len(lattice.names), dtype=np.int32)
    generator_offsets, generator_items = lattice.get_node_items(generator_nodes, ranks)
    pool_index_by_node = np.zeros(len(lattice.nodes.counts), np.int32)
    pool_index_by_node[generator_nodes] = pool.add_itemsets(
        generator_offsets, generator_items, lattice.nodes.counts[generator_nodes]
    )

    max_closure_size = int(np.diff(closed.offsets).max(initial=1))
    rules_per_task = 1 + _CONSEQUENT_ITEMS_PER_TASK // max_closure_size

    def run_task(start: int) -> tuple[int, ConsequentBatch]:
        rows = slice(start, start + rules_per_task)
        batch = compute_consequents(lattice, closed, pairs.closures[rows], pairs.antecedents[rows])
        return start, batch

    # At least one task runs, so that the columns exist even if there are no rules.
    task_starts = range(0, max(len(pairs.closures), 1), rules_per_task)
    rule_batches: list[Columns] = []
    single_rule_batches: list[Columns] = []
    for start, batch in map_in_order(run_task, task_starts, threads):
        consequent_indexes = pool.add_itemsets(*batch.consequents)
        rule_batches.append({"consequent_id": consequent_indexes, "productive": batch.productive})
        single_itemset_indexes = pool.add_itemsets(*batch.single_itemsets)
        single_rule_batches.append(
            {
                "itemset": single_itemset_indexes[batch.single_full_indexes],
                "antecedent_id": pool_index_by_node[batch.single_antecedents],
                "consequent_id": pool_index_by_node[batch.single_items + 1],
            }
        )
        if max(len(pool), pool.entry_count // MAX_MEAN_ITEMSET_SIZE) > max_itemsets:
            raise ScopeLimitError(
                int(closed.counts[pairs.closures[start]]) + 1, is_rule_limit=False
            )
    rules = concatenate_columns(rule_batches)
    rules["itemset"] = pairs.closures
    rules["antecedent_id"] = pool_index_by_node[pairs.antecedents]
    rules["simple_count"] = lattice.min_subset_counts[pairs.antecedents]

    # The itemsets after the closed ones are not closed, so each has a superset with its own count.
    closure_count = len(pairs.superset_counts)
    superset_counts = np.append(pairs.superset_counts, pool.counts[closure_count:])
    single_rules = concatenate_columns(single_rule_batches)
    rule_set = build_rule_set(lattice.basket_count, pool, superset_counts, rules, single_rules)
    return replace(rule_set, queryable_itemset_count=closure_count)


@compile_kernel
def _find_antecedents(
    nodes: Nodes,
    closed: ClosedItemsets,
    closures: Int32s,
    min_confidence: float,
    max_rules: int,
    rule_counts: Int64s,
    superset_counts: Int64s,
) -> UInt32s:
    """Return the antecedent nodes of the rules of each of `closures`, concatenated.

    Args:
        nodes: The lattice of the generators.
        closed: The closed itemsets.
        closures: Ascending closure indexes, which is descending order of count.
        min_confidence: The minimum confidence of a rule.
        max_rules: The kernel stops after the closure at which the total exceeds this.
        rule_counts: Zeroed output, parallel to `closures`. The number of antecedents of each.
        superset_counts: Zeroed output, by closure index. The maximum count of a proper superset
            among `closures`. Each closed subset is visited through its generators, and the first
            superset to visit it has the maximum count.
    """
    counts, sizes, closure_by_node = nodes.counts, nodes.sizes, closed.closure_by_node
    subsets = np.empty(len(counts), np.uint32)
    sibling_ends = np.empty(len(counts), np.uint32)
    antecedents = np.empty(0, np.uint32)
    rule_count = 0
    for index in range(len(closures)):
        closure = closures[index]
        first_rule = rule_count
        itemset = closed.items[closed.offsets[closure] : closed.offsets[closure + 1]]
        subset_count = find_generator_subsets(
            nodes, closed.is_generator, itemset, subsets, sibling_ends
        )
        if rule_count + subset_count > len(antecedents):
            antecedents = grow_array(antecedents, rule_count, rule_count + subset_count)
        count = closed.counts[closure]
        for subset_index in range(subset_count):
            node = subsets[subset_index]
            subset_closure = np.uint32(closure_by_node[node])
            if subset_closure != closure and superset_counts[subset_closure] == 0:
                superset_counts[subset_closure] = count
            # Always write the node, but advance only if it is the antecedent of a rule.
            antecedents[rule_count] = node
            is_rule = count / counts[node] >= min_confidence and sizes[node] < len(itemset)
            rule_count += is_rule
        rule_counts[index] = rule_count - first_rule
        if rule_count > max_rules:
            break
    return antecedents[:rule_count]
