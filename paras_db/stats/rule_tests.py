"""Test rules against each of their parents, without strata and under each stratification."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from paras_db.model.dataset import BasketBatch
from paras_db.runtime.arrays import Floats, Int64s, compute_offsets
from paras_db.stats.counting_plan import CountingPlan
from paras_db.stats.fisher import compute_upper_tail_p_values
from paras_db.stats.soundness import ItemsetTable, find_sound_rules
from paras_db.stats.strata import Stratification
from paras_db.stats.stratified import compute_stratified_p_values
from paras_db.stats.stratified_baskets import StratifiedBaskets

MomentFunction: TypeAlias = Callable[[CountingPlan], Mapping[Stratification, Floats]]
"""Counts a plan in all baskets. It returns a row of moments for each of `plan.tests`."""
NamedRule: TypeAlias = tuple[Sequence[str], Sequence[str]]
"""The item names of an antecedent and of a consequent."""


@dataclass(frozen=True)
class RuleTestResults:
    """The results for some rules. Each value is the largest over the rule's parents.

    Attributes:
        stratifications: Those that the baskets allow, in the order of testing.
        support_counts: The observed count of each rule.
        expected_counts: Shape (rules, 1 + stratifications). Column 0 is without strata.
        p_values: The same shape. Column 0 is from Fisher's exact test.
    """

    stratifications: list[Stratification]
    support_counts: Int64s
    expected_counts: Floats
    p_values: Floats


def make_moment_function(
    iterate_batches: Callable[[], Iterable[BasketBatch]], *, is_table: bool, threads: int
) -> MomentFunction:
    """Return a `MomentFunction` for baskets on this machine."""

    def compute_moments(plan: CountingPlan) -> Mapping[Stratification, Floats]:
        # Size does not apply to a table, so one without attributes has no strata.
        if is_table and all(batch.attributes is None for batch in islice(iterate_batches(), 1)):
            return {}
        baskets = StratifiedBaskets.from_batches(
            iterate_batches(), plan, is_table=is_table, threads=threads
        )
        return baskets.compute_moments(threads)

    return compute_moments


def run_tests_on_sound_rules(
    itemsets: ItemsetTable,
    item_names: pa.Array,
    antecedent_ids: Int64s,
    consequent_ids: Int64s,
    support_counts: Int64s,
    compute_moments: MomentFunction | None,
) -> tuple[Int64s, RuleTestResults]:
    """Find the sound rules among productive ones with a one-item consequent, and test them.

    Returns their indexes in the three arrays, and their results. Without `compute_moments`, as
    for an index whose baskets are gone, there are only the results without strata.
    """
    rows = find_sound_rules(
        itemsets, len(item_names), antecedent_ids, consequent_ids, support_counts
    )
    moments: dict[Stratification, Floats] = {}
    if compute_moments is not None and len(rows.rules):
        plan = CountingPlan.from_itemset_ids(
            itemsets, item_names, antecedent_ids[rows.rules], rows.parent_ids, rows.parent_rule_ids
        )
        moments = plan.restore_order(compute_moments(plan))
    rules, first_rows = np.unique(rows.rules, return_index=True)
    parent_confidences = itemsets.counts[rows.parent_rule_ids] / itemsets.counts[rows.parent_ids]
    expected_counts = itemsets.counts[antecedent_ids[rows.rules]] * parent_confidences
    return rules, _combine_parents(
        first_rows, support_counts[rows.rules], expected_counts, rows.p_values, moments
    )


def run_tests_on_named_rules(
    rules: Sequence[NamedRule], batches: Iterable[BasketBatch], *, is_table: bool, threads: int
) -> tuple[Int64s, RuleTestResults]:
    """Count and test one or more rules in any baskets, whether or not they are sound there.

    Returns the count of each rule's antecedent, and the results.
    """
    id_by_itemset: dict[frozenset[str], int] = {frozenset(): 0}

    def get_itemset_id(items: Iterable[str]) -> int:
        return id_by_itemset.setdefault(frozenset(items), len(id_by_itemset))

    parent_rows = []
    for antecedent, consequent in rules:
        for removed_item in antecedent:
            parent = [item for item in antecedent if item != removed_item]
            table = ([*antecedent, *consequent], antecedent, [*parent, *consequent], parent)
            parent_rows.append(list(map(get_itemset_id, table)))
    rule_ids, antecedent_ids, parent_rule_ids, parent_ids = np.array(parent_rows, np.int64).T

    itemsets, names = ItemsetTable.from_named_itemsets(id_by_itemset)
    plan = CountingPlan.from_itemset_ids(
        itemsets, names, antecedent_ids, parent_ids, parent_rule_ids, rule_ids
    )
    baskets = StratifiedBaskets.from_batches(batches, plan, is_table=is_table, threads=threads)
    counts = baskets.count_nodes()[plan.node_by_id]
    x, a, b, n = (counts[ids] for ids in (rule_ids, antecedent_ids, parent_rule_ids, parent_ids))
    first_rows = compute_offsets(np.array([len(antecedent) for antecedent, _ in rules]))[:-1]
    return a[first_rows], _combine_parents(
        first_rows,
        x,
        a * (b / np.maximum(n, 1)),
        compute_upper_tail_p_values(x, a, b, n),
        plan.restore_order(baskets.compute_moments(threads)),
    )


def _combine_parents(
    first_rows: Int64s,
    support_counts: Int64s,
    expected_counts: Floats,
    p_values: Floats,
    moments: Mapping[Stratification, Floats],
) -> RuleTestResults:
    """Reduce a row for each parent to a row for each rule, whose rows start at `first_rows`."""
    expected_columns, p_value_columns = [expected_counts], [p_values]
    for values in moments.values():
        expected_columns.append(values[:, 0])
        p_value_columns.append(compute_stratified_p_values(support_counts, values))
    return RuleTestResults(
        list(moments),
        support_counts[first_rows],
        np.maximum.reduceat(np.column_stack(expected_columns), first_rows),
        np.maximum.reduceat(np.column_stack(p_value_columns), first_rows),
    )
